package workspace_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/orchestrator/orchestrator/agents/sandbox"
	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/internal/git"
	"github.com/orchestrator/orchestrator/internal/testutil"
	"github.com/orchestrator/orchestrator/internal/testutil/gittest"
)

const (
	password = "correct-horse-battery"
	envText  = "PORT=8080\nDB_PASSWORD=" + password + "\nAPI_KEY=public-default\n"
)

var filesWithSecrets = files{
	".env": envText, "certs/site.p12": "\x00" + password, "app.py": "KEY = 'public-default'\n",
	"tests/fixture.key": "fixture-material", "dev.key": "development-material", "fixtures/a.env": "TOKEN=sample-token",
}

func assertRedacted(t *testing.T, route, text string) {
	t.Helper()
	if strings.Contains(text, password) || !strings.Contains(text, "DB_PASSWORD=REDACTED_SECRET_") {
		t.Errorf("%s: got %q, expected a placeholder for the password", route, text)
	}
}

func TestSecretValuesAreUnreadableOnEveryRoute(t *testing.T) {
	repo := gittest.New(t, filesWithSecrets)
	exporter := openWorkspace(t, workspace.Options{Source: repo})
	for name, opts := range map[string]workspace.Options{
		"source": {Source: repo}, "files": {Files: filesWithSecrets}, "bundle": {Bundle: must(exporter.Export(t.Context(), exporter.Base()))},
	} {
		t.Run(name, func(t *testing.T) {
			opts.NotSecret = []string{"dev.*"}
			w := must(openWorkspace(t, opts).Fork(t.Context()))
			assertRedacted(t, "the checkout", string(must(os.ReadFile(filepath.Join(w.Dir(), ".env")))))
			assertRedacted(t, "ReadFile", string(must(w.View(w.Base()).ReadFile(t.Context(), ".env"))))
			assertRedacted(t, "Redact", w.Redact(envText))
			// The output is in upper case, so it shows what commands can read and not what Redact removes.
			assertRedacted(t, "git show", runScript(t, w, "git show HEAD:.env | tr a-z A-Z"))
			everything := runScript(t, w, "{ cat .env certs/*; git --no-replace-objects cat-file --batch-all-objects --batch; "+
				"} | tr -d '\\0' | tr a-z A-Z")
			assertEqual(t, strings.Contains(everything, strings.ToUpper(password)), false)
			assertEqual(t, runScript(t, w, "git status --short; grep -v DB_ .env; cat tests/fixture.key dev.key fixtures/a.env"),
				"PORT=8080\nAPI_KEY=public-default\nfixture-materialdevelopment-materialTOKEN=sample-token")
			assertEqual(t, must(w.Commit(t.Context(), "Nothing")), w.Base())

			runScript(t, w, "rm .env")
			assertRedacted(t, "Patch", string(must(w.CreatePatch(t.Context(), w.Base()))))
			deleted := commitFiles(t, w, nil)
			assertRedacted(t, "Diff", must(w.Diff(t.Context(), w.Base(), deleted)).Text)
			assertRedacted(t, "DiffFunctions", must(w.DiffFunctions(t.Context(), w.Base(), deleted)))
			assertRedacted(t, "Check", must(w.Check(t.Context(), w.Base(), []string{"cat .env"}, nil))[0].Output)
		})
	}
}

func TestEditedSecretFileIsCommittedWithItsValues(t *testing.T) {
	repo := gittest.New(t, filesWithSecrets)
	w, replay := openWorkspace(t, workspace.Options{Source: repo}), openWorkspace(t, workspace.Options{Source: repo})
	runScript(t, w, "echo DEBUG=1 >>.env; cp .env .env.local")
	testutil.RequireNoError(t, replay.Apply(t.Context(), must(w.CreatePatch(t.Context(), w.Base()))))
	edited := commitFiles(t, w, nil)
	assertEqual(t, commitFiles(t, replay, nil), edited)
	assertRedacted(t, "Diff", must(w.Diff(t.Context(), w.Base(), edited)).Text)
	assertRedacted(t, "git show", runScript(t, w, "git status --short; git show HEAD:.env.local | tr a-z A-Z"))

	pack, _, err := w.CreatePack(t.Context(), edited)
	testutil.RequireNoError(t, err)
	must(git.User(repo).Pipe(t.Context(), bytes.NewReader(pack), "index-pack", "--stdin"))
	assertEqual(t, gittest.Git(t, repo, "show", edited+":.env"), envText+"DEBUG=1")
	assertEqual(t, gittest.Git(t, repo, "show", edited+":.env.local"), envText+"DEBUG=1")
}

func TestSecretsOfLaterCommitsAndLinkTargetsAreRedacted(t *testing.T) {
	repo := gittest.New(t, files{"a": "1"})
	w := openWorkspace(t, workspace.Options{Source: repo})
	testutil.RequireNoError(t, os.Symlink("config/production", filepath.Join(repo, ".env")))
	later := gittest.Commit(t, repo, "Add settings", files{"config/production": envText})
	assertRedacted(t, "Diff", must(w.Diff(t.Context(), w.Base(), later)).Text)
	assertRedacted(t, "Exec", must(w.View(later).Exec(t.Context(), sandbox.Command{Script: "tr a-z A-Z <.env"})).Output)
}

func TestViewIgnoresTheStateOfTheCheckout(t *testing.T) {
	w := openWorkspace(t, workspace.Options{Files: files{"docs/guide": "base"}})
	runScript(t, w, "ln -s docs/guide inside; ln -s /etc/passwd outside")
	view := w.View(commitFiles(t, w, nil))
	commitFiles(t, w, files{"docs/guide": "changed", "new": ""})
	gittest.Write(t, w.Dir(), files{"docs/guide": "uncommitted"})

	assertEqual(t, string(must(view.ReadFile(t.Context(), "./inside"))), "base")
	assertEqual(t, len(must(view.ListFiles(t.Context()))), 3)
	for _, name := range []string{"new", "outside", "docs", "docs/missing", "../x", "docs/guide\nx"} {
		if _, err := view.ReadFile(t.Context(), name); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%q: got %v, expected fs.ErrNotExist", name, err)
		}
	}
	assertEqual(t, must(view.Exec(t.Context(), sandbox.Command{Script: "cat docs/guide; echo x | tee docs/guide >junk"})).Output, "base")
	assertEqual(t, runScript(t, w, "cat docs/guide; test ! -e junk"), "uncommitted")
}
