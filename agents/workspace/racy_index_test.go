package workspace_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/internal/testutil"
	"github.com/orchestrator/orchestrator/internal/testutil/gittest"
)

func TestNoEditOfTheSameSizeIsMissed(t *testing.T) {
	t.Parallel()
	for _, delay := range []time.Duration{0, 1100 * time.Millisecond} {
		w, err := workspace.Open(t.Context(), workspace.Options{Files: map[string]string{"a": "", "z": "old"}, Root: t.TempDir()})
		testutil.RequireNoError(t, err)
		// Each of these replaces the index, or may, in the second in which z was written.
		gittest.Write(t, w.Dir(), map[string]string{"a": "longer"})
		_, err = w.CreatePatch(t.Context(), w.Base())
		testutil.RequireNoError(t, err)
		_, err = w.Commit(t.Context(), "Edit a")
		testutil.RequireNoError(t, errors.Join(err, w.Checkout(t.Context(), w.Base())))

		time.Sleep(delay)
		gittest.Write(t, w.Dir(), map[string]string{"z": "new"})
		time.Sleep(1100*time.Millisecond - delay)
		patch, err := w.CreatePatch(t.Context(), w.Base())
		testutil.RequireNoError(t, err)
		commit, err := w.Commit(t.Context(), "Edit z")
		testutil.RequireNoError(t, err)
		diff, err := w.Diff(t.Context(), w.Base(), commit)
		if err != nil || !slices.Equal(diff.Paths, []string{"z"}) || !strings.Contains(string(patch), "+new") {
			t.Errorf("an edit after %v: %v, %v\n%s", delay, diff.Paths, err, patch)
		}
		testutil.RequireNoError(t, w.Close())
	}
}
