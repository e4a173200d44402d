package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/orchestrator/orchestrator/agents/sandbox"
	"github.com/orchestrator/orchestrator/internal/git"
	"github.com/orchestrator/orchestrator/specs"
)

// ErrSetup reports that a setup command ran and failed. The error is a [*SetupError].
var ErrSetup = errors.New("a setup command failed")

// SetupError is the result of a failed setup command.
type SetupError struct{ specs.Check }

func (e *SetupError) Error() string {
	return fmt.Sprintf("%v: %q exited with %d:\n%s", ErrSetup, e.Command, e.ExitCode, strings.TrimSpace(e.Output))
}

func (e *SetupError) Unwrap() error { return ErrSetup }

// installBaseDependencies runs Options.Setup on the base commit.
func (w *Workspace) installBaseDependencies(ctx context.Context) error {
	if err := w.addSubmodules(ctx); err != nil {
		return err
	}
	hasSetup := len(w.opts.Setup) > 0
	if hasSetup {
		if err := w.runSetupCommands(ctx, w.opts.Setup); err != nil {
			return err
		}
		if err := w.collectSetupFiles(ctx); err != nil {
			return err
		}
	}
	return w.completeDependencies(ctx, hasSetup)
}

// runSetupCommands runs commands with the network until one fails.
func (w *Workspace) runSetupCommands(ctx context.Context, commands []string) error {
	w.deps.home = filepath.Join(w.root, "home")
	if err := os.MkdirAll(w.deps.home, 0o755); err != nil {
		return err
	}
	if w.opts.Downloads != nil {
		if err := w.opts.Downloads.restoreCaches(w.deps.home); err != nil {
			return err
		}
	}
	for _, command := range commands {
		w.reportProgress("setup: %s", command)
		startTime := time.Now()
		result, err := w.runCommand(ctx, sandbox.Command{Script: command, Network: true, Install: true})
		if err != nil {
			return err
		}
		if result.ExitCode != 0 {
			return &SetupError{newCheck(command, result)}
		}
		w.reportProgress("setup: finished in %s", time.Since(startTime).Round(100*time.Millisecond))
	}
	return nil
}

// collectSetupFiles records the untracked paths in the checkout as dependencies.
func (w *Workspace) collectSetupFiles(ctx context.Context) error {
	out, err := w.git.Run(ctx, "ls-files", "-z", "--others", "--directory")
	if err != nil {
		return err
	}
	for _, name := range git.SplitFields(out) {
		name, isDir := strings.CutSuffix(name, "/")
		switch {
		case path.Base(name) == "__pycache__":
		case isDir && w.opts.Sandbox.Remaps() && (path.Base(name) == "node_modules" || isVenv(filepath.Join(w.Dir(), name))):
			if err := w.convertToMount(name); err != nil {
				return err
			}
		default:
			w.deps.setupFiles = append(w.deps.setupFiles, name)
		}
	}
	return nil
}

// convertToMount moves the directory called name out of the checkout, so that no command can change it for later checks.
func (w *Workspace) convertToMount(name string) error {
	target := filepath.Join(w.root, "installed", name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(target), 0o755), os.Rename(filepath.Join(w.Dir(), name), target)); err != nil {
		return err
	}
	if !isVenv(target) {
		for _, scratchDir := range sandbox.ListNodeScratchDirs() {
			_ = os.Mkdir(filepath.Join(target, scratchDir), 0o755) // it may exist already
		}
	}
	w.deps.mounts = append(w.deps.mounts, mount{name: name, source: target})
	return nil
}

// saveSetupFiles copies the paths that setup created in the checkout to a directory that commands cannot access.
func (w *Workspace) saveSetupFiles() error {
	w.deps.setupCopy = filepath.Join(w.root, "setup-files")
	for _, name := range w.deps.setupFiles {
		target := filepath.Join(w.deps.setupCopy, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(target), 0o755), copyTree(filepath.Join(w.Dir(), name), target)); err != nil {
			return err
		}
	}
	return nil
}

// restoreSetupFiles makes the paths that setup created equal to their saved copies, so that
// an uncommitted edit of a generated file cannot decide a check. It keeps tracked files.
func (w *Workspace) restoreSetupFiles(ctx context.Context) error {
	w.ranCommand = false
	for _, name := range w.deps.setupFiles {
		source, target := filepath.Join(w.deps.setupCopy, name), filepath.Join(w.Dir(), name)
		if parent, err := statFile(w.Dir(), path.Dir(name)); err != nil || !parent.IsDir() {
			continue // the change removed the parent directory
		}
		entries, err := w.listEntries(ctx, w.head.commit)
		if err != nil {
			return err
		}
		if isTracked(entries, name) || slices.Equal(listFileStates(source), listFileStates(target)) {
			continue
		}
		if err := errors.Join(sandbox.RemoveAll(target), copyTree(source, target)); err != nil {
			return err
		}
	}
	return nil
}
