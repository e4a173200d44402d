package workspace_test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/internal/testutil"
	"github.com/orchestrator/orchestrator/internal/testutil/gittest"
)

func TestCheckoutMovesAnIgnoredSubmodule(t *testing.T) {
	t.Parallel()
	source := gittest.New(t, files{"a": "", ".gitmodules": "[submodule \"library\"]\npath = library\nurl = ./library\nignore = all\n"})
	commitSubmodule := func(id string) string {
		gittest.Git(t, source, "update-index", "--add", "--cacheinfo", "160000", id, "library")
		return gittest.Git(t, source, "commit-tree", "-m", "Move the submodule", gittest.Git(t, source, "write-tree"))
	}
	oldID, newID := strings.Repeat("a", 40), strings.Repeat("b", 40)
	w := openWorkspace(t, workspace.Options{Source: source, Commit: commitSubmodule(oldID)})
	testutil.RequireNoError(t, w.Checkout(t.Context(), commitSubmodule(newID)))
	commitFiles(t, w, files{"a": "edited"})
	assertEqual(t, runScript(t, w, "git rev-parse HEAD:library"), newID)
}

func TestEqualVariantsCanBeDerivedConcurrently(t *testing.T) {
	t.Parallel()
	w := openWorkspace(t, workspace.Options{Files: files{"a.py": ""}})
	for round := range 10 {
		commit := commitFiles(t, w, files{"a.py": "x = 1", "test_a.py": fmt.Sprint("assert ", round)})
		analysis := must(w.Analyze(t.Context(), commit, nil))
		var group errgroup.Group
		for range 4 {
			group.Go(func() error {
				_, err := analysis.OverlayTests(t.Context())
				return err
			})
		}
		testutil.RequireNoError(t, group.Wait())
	}
}

func TestCommitKeepsMovedFilesThatWouldNotBeAdded(t *testing.T) {
	t.Parallel()
	w := openWorkspace(t, workspace.Options{Files: files{
		".gitignore": "*.log\n.env\noutput/\n", "old/data.txt": "a\n", "old/.env": "PASSWORD=h7Gq2Lx9Zr4t\n", "old/sample.log": "a\n", "old/tool": "\x7fELF",
	}})
	runScript(t, w, "mv old new; mkdir output; echo b >output/sample.log; cp new/data.txt output")
	must(w.Commit(t.Context(), "Move"))
	assertEqual(t, runScript(t, w, "git ls-tree -r --name-only HEAD"), ".gitignore\nnew/.env\nnew/data.txt\nnew/sample.log\nnew/tool")
	assertEqual(t, runScript(t, w, "git rev-parse HEAD:new/.env"), runScript(t, w, "git rev-parse HEAD~:old/.env"))
}
