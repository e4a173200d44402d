package workspace_test

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/orchestrator/orchestrator/agents/sandbox"
	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/internal/testutil"
	"github.com/orchestrator/orchestrator/internal/testutil/gittest"
)

// treeEdits are shell commands that change a checkout. Any of them may fail after the others.
var treeEdits = []string{
	"printf y | dd of=a conv=notrunc", "touch d/b", "chmod +x d/b", "rm d/e/c", "rm -r d", "echo new >d/e/new", "mkdir -p empty/empty",
	"mkdir -p n/m; echo new >n/m/file", "echo log >d/out.log", "rm a; ln -s d a", "rm a; mkdir a; echo x >a/file", "rm -r d/e; echo x >d/e",
	"mv d moved; ln -s moved d", "chmod 700 d", "cp a t; mv t d/b", "rm a; mkfifo a", "echo OTHER=1 >>.env", "rm -r n", ":", ":", ":",
}

// describeTree prints the type and the content of every path, and what git reports as changed.
const describeTree = `find . ! -name .git | sort | while read -r name; do
if [ -L $name ]; then echo $name link; elif [ -d $name ]; then ls -ld $name | cut -c1-10; echo $name
elif [ -x $name ]; then echo $name executable; else echo $name; fi; done; cat a d/b d/e/c .env 2>/dev/null; git status --short`

func TestChecksSeeExactlyTheCommitAfterRandomEdits(t *testing.T) {
	t.Parallel()
	box, err := sandbox.New(sandbox.Options{Kind: sandbox.None})
	testutil.RequireNoError(t, err)
	w, err := workspace.Open(t.Context(), workspace.Options{Sandbox: box, Files: map[string]string{
		"a": "x\n", "d/b": "b\n", "d/e/c": "c\n", ".gitignore": "*.log\n", ".env": "PASSWORD=h7Gq2Lx9Zr4t\n",
	}})
	testutil.RequireNoError(t, err)
	defer func() { testutil.RequireNoError(t, w.Close()) }()

	// describeFreshCheckout returns what describeTree prints in a new checkout of the head.
	describeFreshCheckout := func() string {
		fork, err := w.Fork(t.Context())
		testutil.RequireNoError(t, err)
		result, err := fork.Run(t.Context(), describeTree)
		testutil.RequireNoError(t, err)
		testutil.RequireNoError(t, fork.Close())
		return result.Output
	}
	random := rand.New(rand.NewPCG(3, 4))
	commits, expected := []string{w.Base()}, map[string]string{w.Base(): describeFreshCheckout()}
	var history []string
	for _, index := range random.Perm(len(treeEdits)) {
		testutil.RequireNoError(t, w.Checkout(t.Context(), commits[random.IntN(len(commits))]))
		history = append(history, treeEdits[index])
		_, err := w.Run(t.Context(), "test -p a || { "+treeEdits[index]+"; }")
		testutil.RequireNoError(t, err)
		commit, err := w.Commit(t.Context(), "Edit")
		testutil.RequireNoError(t, err)
		commits, expected[commit] = append(commits, commit), describeFreshCheckout()

		runChecks := func() error {
			for _, checked := range []string{commits[random.IntN(len(commits))], commit} {
				edit := treeEdits[random.IntN(len(treeEdits))]
				history = append(history, "check: "+edit)
				checks, err := w.Check(t.Context(), checked, []string{describeTree, edit}, nil)
				testutil.RequireNoError(t, err)
				if checks[0].Output != expected[checked] {
					t.Fatalf("after\n%s\ngot\n%s\nexpected\n%s", strings.Join(history, "\n"), checks[0].Output, expected[checked])
				}
			}
			return nil
		}
		if random.IntN(2) == 0 {
			testutil.RequireNoError(t, runChecks())
		} else {
			testutil.RequireNoError(t, w.BatchChecks(t.Context(), runChecks))
		}
	}
}

func TestBatchOfChecksKeepsUncommittedEdits(t *testing.T) {
	t.Parallel()
	box, err := sandbox.New(sandbox.Options{Kind: sandbox.None})
	testutil.RequireNoError(t, err)
	w, err := workspace.Open(t.Context(), workspace.Options{Sandbox: box, Files: map[string]string{"a": "base"}})
	testutil.RequireNoError(t, err)
	defer func() { testutil.RequireNoError(t, w.Close()) }()
	gittest.Write(t, w.Dir(), map[string]string{"a": "committed"})
	head, err := w.Commit(t.Context(), "Edit")
	testutil.RequireNoError(t, err)
	gittest.Write(t, w.Dir(), map[string]string{"a": "uncommitted"})

	var actual []string
	checkBase := func() {
		checks, err := w.Check(t.Context(), w.Base(), []string{"cat a; echo changed >a"}, nil)
		testutil.RequireNoError(t, err)
		actual = append(actual, checks[0].Output)
	}
	testutil.RequireNoError(t, w.BatchChecks(t.Context(), func() error {
		checkBase()
		actual = append(actual, w.Head())
		result, err := w.Run(t.Context(), "cat a")
		actual = append(actual, result.Output)
		checkBase()
		checkBase()
		return err
	}))
	content, err := os.ReadFile(filepath.Join(w.Dir(), "a"))
	testutil.RequireNoError(t, err)
	if diff := cmp.Diff([]string{"base", head, "uncommitted", "base", "base", "uncommitted"}, append(actual, string(content))); diff != "" {
		t.Error(diff)
	}
}
