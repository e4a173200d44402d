package workspace

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/orchestrator/orchestrator/agents/sandbox"
)

var errNoSandbox = errors.New("the workspace cannot run commands: Options.Sandbox is nil")

// Sandbox returns Options.Sandbox, which may be nil.
func (w *Workspace) Sandbox() *sandbox.Sandbox { return w.opts.Sandbox }

// Run runs a bash script in the checkout, in the sandbox, with no network.
func (w *Workspace) Run(ctx context.Context, script string) (sandbox.Result, error) {
	return w.Exec(ctx, sandbox.Command{Script: script})
}

// Exec is [Workspace.Run] with the input, variables, binds and timeout of c. It sets the directories of c.
func (w *Workspace) Exec(ctx context.Context, c sandbox.Command) (sandbox.Result, error) {
	defer w.mu.Unlock()
	if err := w.lockFiles(ctx); err != nil {
		return sandbox.Result{}, err
	}
	w.ranCommand = true
	return w.runCommand(ctx, c)
}

// ExecInShell is [Workspace.Exec] in a [sandbox.Shell], which lasts until the next checkout or check.
func (w *Workspace) ExecInShell(ctx context.Context, c sandbox.Command) (sandbox.Result, error) {
	defer w.mu.Unlock()
	if err := w.lockFiles(ctx); err != nil {
		return sandbox.Result{}, err
	}
	w.ranCommand = true
	return w.runCommandWith(ctx, w.shell.Run, c)
}

func (w *Workspace) closeShell() error {
	if w.shell == nil {
		return nil
	}
	return w.shell.Close()
}

func (w *Workspace) runCommand(ctx context.Context, c sandbox.Command) (sandbox.Result, error) {
	return w.runCommandWith(ctx, w.opts.Sandbox.Run, c)
}

type commandRunner func(context.Context, sandbox.Command) (sandbox.Result, error)

func (w *Workspace) runCommandWith(ctx context.Context, run commandRunner, c sandbox.Command) (sandbox.Result, error) {
	c, err := w.configureCommand(ctx, c)
	if err != nil {
		return sandbox.Result{}, err
	}
	result, err := run(ctx, c)
	if err == nil && result.ExitCode != 0 {
		err = w.checkDiskSpace(result.Output)
	}
	result.Output, result.Stdout = w.Redact(result.Output), w.Redact(result.Stdout)
	return result, err
}

// Start opens a session in the checkout, in which a server outlives the command that started it.
// Close the session before calling any other method that reads or changes the files.
func (w *Workspace) Start(ctx context.Context) (*sandbox.Session, error) {
	defer w.mu.Unlock()
	if err := w.lockFiles(ctx); err != nil {
		return nil, err
	}
	w.ranCommand = true
	c, err := w.configureCommand(ctx, sandbox.Command{})
	if err != nil {
		return nil, err
	}
	return w.opts.Sandbox.Start(ctx, c)
}

// SandboxDir returns the checkout's path in the sandbox, which is the path of the user's checkout. This hides the
// user's files, and makes editable installs, the scripts of a virtual environment and Go's cache keys refer to ours.
func (w *Workspace) SandboxDir() string {
	if w.opts.Sandbox == nil || !w.opts.Sandbox.Remaps() {
		return w.Dir()
	}
	return cmp.Or(w.source.root, "/workspace")
}

// configureCommand makes c run in the checkout, with a read-only git directory, the dependencies and the services.
func (w *Workspace) configureCommand(ctx context.Context, c sandbox.Command) (_ sandbox.Command, err error) {
	if w.opts.Sandbox == nil {
		return c, errNoSandbox
	}
	c.Dir, c.At, c.Home, c.GoModule = w.Dir(), w.SandboxDir(), w.deps.home, w.deps.goModule
	if err := os.Chmod(c.Dir, 0o755); err != nil { // the previous command may have removed the permissions
		return c, err
	}
	if !c.Install {
		if c.GoWarm, err = w.getGoWarmSet(ctx); err != nil {
			return c, err
		}
		c = w.addServices(c)
	}
	if c.GoWarm != (sandbox.Warm{}) {
		c.GoCache = w.goCacheDir()
	}
	binds, err := w.mountDependencies()
	c.Binds = slices.Concat(binds, c.Binds, []sandbox.Bind{
		{Source: w.gitDir()},
		{Source: filepath.Join(w.originRoot, "git")},
		{Source: filepath.Join(c.Dir, ".git"), Target: filepath.Join(c.At, ".git")},
	})
	c.Env = append(w.buildDependencyEnv(), c.Env...)
	return c, err
}

func (w *Workspace) goCacheDir() string { return filepath.Join(w.root, "go-build") }
