package workspace_test

import (
	"errors"
	"os"
	"sync"
	"testing"

	"github.com/orchestrator/orchestrator/agents/sandbox"
	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/internal/testutil"
	"github.com/orchestrator/orchestrator/internal/testutil/gittest"
)

// writeStamps writes a new random number to each location in which a setup command can install.
const writeStamps = `mkdir node_modules ~/tools; echo $RANDOM$RANDOM | tee node_modules/stamp ~/tools/stamp >stamp`
const readStamps = `cat node_modules/stamp ~/tools/stamp stamp`

func newSharedOptions(t *testing.T, box sandbox.Options) workspace.Options {
	t.Helper()
	opts := workspace.Options{
		Source: gittest.New(t, files{"a.txt": "one\n"}), Isolated: true, Setup: []string{writeStamps},
		Sandbox: must(sandbox.New(box)), Installs: new(workspace.Installs), Root: t.TempDir(),
	}
	t.Cleanup(func() {
		testutil.RequireNoError(t, opts.Installs.Close())
		assertEqual(t, len(must(os.ReadDir(opts.Root))), 0)
	})
	return opts
}

func TestWorkspacesShareAnInstallAndNothingElse(t *testing.T) {
	for _, box := range []sandbox.Options{{}, {NoOverlay: true}} {
		opts := newSharedOptions(t, box)
		if !opts.Sandbox.Remaps() {
			t.Skip("this sandbox cannot share an install")
		}
		var first, second *workspace.Workspace
		var both sync.WaitGroup
		both.Go(func() { first = must(workspace.Open(t.Context(), opts)) })
		second = openWorkspace(t, opts)
		both.Wait()
		installed := runScript(t, first, readStamps)
		assertEqual(t, runScript(t, second, readStamps), installed)

		must(first.Run(t.Context(), `for f in node_modules/stamp ~/tools/stamp stamp; do echo corrupt >$f; done`))
		solution := commitFiles(t, first, files{"a.txt": "two\n"})
		assertEqual(t, len(must(first.Diff(t.Context(), first.Base(), solution)).Paths), 1)
		testutil.RequireNoError(t, first.Close())
		third := openWorkspace(t, opts)
		assertEqual(t, runScript(t, third, readStamps), installed)
		assertEqual(t, runScript(t, third, "cat a.txt; git cat-file -t "+solution+" 2>/dev/null || echo unseen"), "one\nunseen")

		opts.Setup = []string{writeStamps, "true"}
		if runScript(t, openWorkspace(t, opts), readStamps) == installed {
			t.Error("other setup commands were not run")
		}
	}
}

func TestAnInstallIsNotSharedWithoutASandbox(t *testing.T) {
	opts := newSharedOptions(t, sandbox.Options{Kind: sandbox.None})
	first, second := openWorkspace(t, opts), openWorkspace(t, opts)
	if runScript(t, first, readStamps) == runScript(t, second, readStamps) {
		t.Error("two workspaces have the same install, which either can change")
	}
}

func TestAFailedInstallIsRetried(t *testing.T) {
	opts := newSharedOptions(t, sandbox.Options{})
	opts.Setup = []string{"echo $RANDOM$RANDOM; false"}
	_, first := workspace.Open(t.Context(), opts)
	_, second := workspace.Open(t.Context(), opts)
	if !errors.Is(first, workspace.ErrSetup) || !errors.Is(second, workspace.ErrSetup) || first.Error() == second.Error() {
		t.Errorf("got %v, and then %v", first, second)
	}
}
