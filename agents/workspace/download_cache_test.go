package workspace_test

import (
	"os"
	"testing"

	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/internal/testutil"
)

func TestDownloadCacheKeepsCachesAndNothingElse(t *testing.T) {
	opts := workspace.Options{
		Files: files{"a": ""}, Downloads: new(workspace.DownloadCache), Root: t.TempDir(),
		Setup: []string{`for d in ~/.cache/pip "$GOBIN" ~/.local/lib ~/.m2/repository ~/.cache/pypoetry/virtualenvs; do
			mkdir -p "$d"; printf x >>"$d/file"; cat "$d/file"; printf ,; done >seen`},
	}
	for _, expected := range []string{"x,x,x,x,x,", "xx,x,x,x,x,"} {
		w := openWorkspace(t, opts)
		assertEqual(t, string(must(os.ReadFile(w.Dir()+"/seen"))), expected)
		testutil.RequireNoError(t, w.Close())
	}
	testutil.RequireNoError(t, opts.Downloads.Close())
	assertEqual(t, len(must(os.ReadDir(opts.Root))), 0)
}
