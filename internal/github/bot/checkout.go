package bot

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/orchestrator/orchestrator/internal/config"
	"github.com/orchestrator/orchestrator/internal/github"
	"github.com/orchestrator/orchestrator/prompts"
	"github.com/orchestrator/orchestrator/specs"
)

// ErrSettings matches invalid settings on the repository's base branch.
var ErrSettings = errors.New("invalid settings")

// loadBase opens the checkout if necessary, fetches branch from origin, and loads the settings from its commit. If
// history is true, it also fetches the branch's history.
func (t *thread) loadBase(ctx context.Context, branch string, history bool) (err error) {
	if t.checkout == nil {
		if t.checkout, err = t.openCheckout(ctx); err != nil {
			return err
		}
	}
	if t.base, err = t.checkout.Fetch(ctx, branch, history); err != nil {
		return err
	}
	files, err := t.checkout.ReadFiles(ctx, t.base, config.FileName, "orchestrator.yml", config.NotesFile, prompts.Dir)
	if err != nil {
		return fmt.Errorf("on the branch %s: %w", branch, err)
	}
	if t.settings, err = config.Load(files); err != nil {
		return fmt.Errorf("%w on the branch %s: %w", ErrSettings, branch, err)
	}
	if t.Adjust != nil {
		t.Adjust(&t.settings)
	}
	return nil
}

// readChange returns the change of t.pull without its secret files. The base must have been loaded.
func (t *thread) readChange(ctx context.Context) (specs.PR, error) {
	targets, err := t.checkout.ListSecretLinkTargets(ctx, t.base)
	if err != nil {
		return specs.PR{}, err
	}
	return t.repo.GetChange(ctx, t.pull, targets...)
}

func (t *thread) openCheckout(ctx context.Context) (*github.Checkout, error) {
	if t.Checkout != "" {
		return t.repo.OpenCheckout(ctx, t.Checkout)
	}
	removeStaleClones()
	dir, err := os.MkdirTemp("", clonePattern)
	if err != nil {
		return nil, err
	}
	t.cleanups = append(t.cleanups, func() { t.logIfFailed(ctx, os.RemoveAll(dir)) })
	return t.repo.Clone(ctx, t.event.CloneURL, dir)
}

const clonePattern = "orchestrator-clone-*"

// removeStaleClones deletes clones that killed processes left, once they are seven days old.
func removeStaleClones() {
	dirs, _ := filepath.Glob(filepath.Join(os.TempDir(), clonePattern)) // the pattern is valid
	for _, dir := range dirs {
		if info, err := os.Lstat(dir); err == nil && time.Since(info.ModTime()) > 7*24*time.Hour {
			_ = os.RemoveAll(dir) // fails if another user owns it
		}
	}
}
