package prompting

import (
	"context"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/agents/internal/relevance"
	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/pipeline"
	"github.com/orchestrator/orchestrator/specs"
)

// SearchStep names the step that ranks the files of a large repository against a spec.
const SearchStep = "search"

// largeFileCount is the number of files above which a scan is slow enough to be shared.
const largeFileCount = 2000

// View is read access to one commit. What it shows does not depend on the commit
// that an earlier stage left checked out.
type View struct {
	Commit string
	// Files lists the paths in Commit.
	Files []string
	// MaxScanned is [relevance.Query.MaxScanned] for the context that is chosen from this view.
	MaxScanned int

	workspace *workspace.Workspace
	shortlist []string // the result of SearchStep; nil in a small repository
}

// OpenView returns a view of commit in w.
func OpenView(ctx context.Context, w *workspace.Workspace, commit string) (View, error) {
	view := View{Commit: commit, workspace: w}
	if err := view.Checkout(ctx); err != nil {
		return view, err
	}
	view.Commit = w.Head()
	files, err := w.ListFiles(ctx)
	for _, file := range files {
		view.Files = append(view.Files, file.Path)
	}
	return view, err
}

// OpenSpecView returns a view of the commit that work on spec continues from. In a large repository
// it ranks the files in a step, so the planner, the coder's attempts and a resumed run share one scan.
func OpenSpecView(ctx context.Context, w *workspace.Workspace, spec specs.Spec) (View, error) {
	commit := w.Base()
	if last := spec.LastTry(); last != nil {
		commit = last.Commit
	}
	view, err := OpenView(ctx, w, commit)
	if err != nil || len(view.Files) <= largeFileCount {
		return view, err
	}
	view.shortlist, err = pipeline.Step(SearchStep, commit, func(ctx context.Context, text string) ([]string, error) {
		return relevance.Search(ctx, w.Dir(), view.Files, text)
	})(ctx, buildSearchText(spec, nil))
	return view, err
}

// WithWorkspace returns the same view in fork, a fork of its workspace.
func (v View) WithWorkspace(fork *workspace.Workspace) View {
	v.workspace = fork
	return v
}

// Checkout moves the workspace to the view's commit, unless it is there already.
func (v View) Checkout(ctx context.Context) error {
	if v.workspace.Head() == v.Commit {
		return nil
	}
	return v.workspace.Checkout(ctx, v.Commit)
}

// ReadFile returns the content of the file name in the view's commit.
func (v View) ReadFile(ctx context.Context, name string) ([]byte, error) {
	return v.workspace.View(v.Commit).ReadFile(ctx, name)
}

// buildSearchText returns the text that the files relevant to spec should match.
func buildSearchText(spec specs.Spec, steps []string) string {
	return strings.Join(slices.Concat([]string{spec.Request, spec.Goal}, spec.Acceptance, steps), "\n")
}
