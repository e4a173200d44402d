package bot_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/orchestrator/orchestrator/internal/testutil/gittest"
)

func TestSecretFilesReachNoModel(t *testing.T) {
	w := newFixture(t, "")
	longToken := "API_TOKEN=" + strings.Repeat("longvalue7", 500) + "\n"
	w.PushCommit("main", map[string]string{".env": "DB_PASSWORD=basevalue7\n" + longToken})
	w.deliverIssue()
	w.PushCommit(branch, map[string]string{".env": "DB_PASSWORD=headvalue7\n" + longToken})
	w.AddComment(writer, 2, "Check the configuration.")
	reviewCount := w.countCalls("reviewer")
	_, err := w.handleDelivery(w.AddComment(writer, 2, "/orchestrator review"))
	w.requireNoError(err)
	assertEqual(t, "reviewer calls", w.countCalls("reviewer"), reviewCount+1)

	output := "login failed: basevalue7 headvalue7\n" + longToken
	w.SetCheckRun(branch, "lint", "failure", output)
	_, err = w.handleDelivery(w.FailJob(branch, "test", "##[group]Run make\n"+output+"##[error]exit code 1\n"))
	w.requireNoError(err)
	w.assertContains(w.lastPrompt("coder"), "login failed", "exit code 1")
	for _, request := range w.model.Requests() {
		w.assertContains(request.Prompt(), "!basevalue7", "!headvalue7", "!longvalue7")
	}
}

func TestTargetsOfSecretLinksReachNoReviewer(t *testing.T) {
	w := newFixture(t, "")
	pushLink := func(branch, name, target string) {
		clone := w.Clone()
		gittest.Git(t, clone, "checkout", "--quiet", branch)
		w.requireNoError(os.Symlink(target, filepath.Join(clone, name)))
		gittest.Git(t, clone, "add", name)
		gittest.Git(t, clone, "commit", "--quiet", "--message=Add a link")
		gittest.Git(t, clone, "push", "--quiet", w.Dir, branch)
	}
	pushLink("main", ".env", "production")
	w.deliverIssue()
	pushLink(branch, ".env.local", "staging")
	w.PushCommit(branch, map[string]string{"production": "DB_PASSWORD=basevalue7\n", "staging": "DB_PASSWORD=headvalue7\n"})
	_, err := w.handleDelivery(w.AddComment(writer, 2, "/orchestrator review"))
	w.requireNoError(err)
	w.assertContains(w.lastPrompt("reviewer"), "3 of the files contain secrets", "!basevalue7", "!headvalue7")
}
