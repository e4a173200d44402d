package workspace

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/orchestrator/orchestrator/agents/sandbox"
	"github.com/orchestrator/orchestrator/specs"
)

// Check runs each of commands on exactly commit, with the files of overlay (path → text) written over it.
// A command that fails is a result; an error means that the commands could not be run. Afterwards the
// workspace has its previous commit and uncommitted edits, without the overlay or the commands' files.
func (w *Workspace) Check(ctx context.Context, commit string, commands []string, overlay map[string]string) ([]specs.Check, error) {
	var checks []specs.Check
	err := w.withCommit(ctx, commit, overlay, func() error {
		if err := sandbox.ExpireGoTestResults(w.goCacheDir()); err != nil {
			return err
		}
		for _, command := range commands {
			startTime := time.Now()
			result, err := w.runCommand(ctx, sandbox.Command{Script: command, Timeout: w.chooseTimeout(commit, command, overlay)})
			if err != nil {
				return err
			}
			if result.ExitCode == 0 {
				w.passDurations.store(command, time.Since(startTime))
			}
			checks = append(checks, newCheck(command, result))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return checks, nil
}

// On a commit that is defective on purpose, a check may take timeoutFactor times its usual duration plus timeoutMargin.
const (
	timeoutFactor = 5
	timeoutMargin = time.Minute
)

// chooseTimeout returns the timeout of command on commit, or zero for the sandbox's own.
// Tests often hang without the fix or on broken source, and verification must not wait for the full timeout.
func (w *Workspace) chooseTimeout(commit, command string, overlay map[string]string) time.Duration {
	isDefective, _ := w.defective.load(commit)
	duration, hasPassed := w.passDurations.load(command)
	if !isDefective || !hasPassed || len(overlay) > 0 {
		return 0
	}
	return min(w.opts.Sandbox.Timeout(), timeoutFactor*duration+timeoutMargin)
}

func newCheck(command string, result sandbox.Result) specs.Check {
	return specs.Check{Command: command, ExitCode: result.ExitCode, Output: result.Output, TimedOut: result.TimedOut}
}

// savedFiles is the state of a checkout before a check: a commit and the patch of the uncommitted edits.
type savedFiles struct {
	head  revision
	patch []byte
}

// withCommit calls action with commit and overlay checked out, and then restores the previous state of the checkout.
func (w *Workspace) withCommit(ctx context.Context, commit string, overlay map[string]string, action func() error) (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := ValidatePaths(overlay); err != nil {
		return err
	}
	rev, err := w.resolveCommit(ctx, commit)
	if err != nil {
		return err
	}
	status := w.scanTree()
	if w.saved == nil {
		patch, err := w.createPatch(ctx, w.head, status)
		if err != nil {
			return err
		}
		w.saved = &savedFiles{w.head, patch}
	}
	defer func() {
		if w.batchCount == 0 || len(overlay) > 0 {
			err = errors.Join(err, w.removeOverlay(overlay), w.restoreSavedFiles(ctx))
		}
	}()
	err = w.resetTree(ctx, rev, status)
	if err == nil && w.ranCommand {
		err = w.restoreSetupFiles(ctx)
	}
	if err != nil {
		return err
	}
	if err := writeFiles(w.Dir(), overlay); err != nil {
		return err
	}
	return action()
}

// BatchChecks calls action, during which the checkout goes directly from the commit of one [Workspace.Check] to that of
// the next. It is restored when action returns or another method needs it, so action must not access [Workspace.Dir].
func (w *Workspace) BatchChecks(ctx context.Context, action func() error) (err error) {
	w.mu.Lock()
	w.batchCount++
	w.mu.Unlock()
	defer func() {
		defer w.mu.Unlock()
		err = errors.Join(err, w.lockFiles(ctx))
		w.batchCount--
	}()
	return action()
}

// lockFiles locks w.mu, even if it returns an error, and restores the checkout if a batch has deferred that.
func (w *Workspace) lockFiles(ctx context.Context) error {
	w.mu.Lock()
	return w.restoreSavedFiles(ctx)
}

func (w *Workspace) restoreSavedFiles(ctx context.Context) error {
	saved := w.saved
	if saved == nil {
		return nil
	}
	w.saved, ctx = nil, context.WithoutCancel(ctx)
	return errors.Join(w.checkOutRevision(ctx, saved.head), w.applyPatch(ctx, saved.patch))
}

// removeOverlay removes the files of overlay, and the build output that a checkout would keep.
func (w *Workspace) removeOverlay(overlay map[string]string) error {
	if len(overlay) == 0 {
		return nil
	}
	var err error
	if !w.opts.KeepBuildOutput {
		err = errors.Join(sandbox.RemoveAll(w.goCacheDir()), w.removePaths(w.deps.buildDirs))
	}
	for name := range overlay {
		if _, statErr := statFile(w.Dir(), name); statErr == nil {
			_ = os.Remove(filepath.Join(w.Dir(), name)) // the next checkout restores the permissions and retries
		}
	}
	return err
}

// removePaths removes the named files and directories from the checkout, and follows no link.
func (w *Workspace) removePaths(names []string) (err error) {
	for _, name := range names {
		if _, statErr := statFile(w.Dir(), name); statErr == nil {
			err = errors.Join(err, sandbox.RemoveAll(filepath.Join(w.Dir(), name)))
		}
	}
	return err
}
