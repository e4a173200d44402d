package cli

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/orchestrator/orchestrator/agents/forge"
	"github.com/orchestrator/orchestrator/agents/model"
	"github.com/orchestrator/orchestrator/agents/outside"
	"github.com/orchestrator/orchestrator/agents/sandbox"
	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/internal/config"
	"github.com/orchestrator/orchestrator/internal/runs"
	"github.com/orchestrator/orchestrator/store"
)

// app has the standard streams, the global flags, and the resources that commands open on first use.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer

	stderrLock     sync.Mutex // guards stderr and the next two fields
	hasStatusLine  bool
	lastOutputTime time.Time
	showsTokens    atomic.Bool
	isService      bool // the command runs until it is stopped, and writes a log instead of progress

	json        bool
	sandboxKind string
	workersOnly bool

	userSettings *config.User
	openedStore  *store.Store
	sandbox      func() (*sandbox.Sandbox, error) // see prepareSandbox
	installs     workspace.Installs
	background   sync.WaitGroup
	monitoring
}

func (a *app) close() {
	a.background.Wait()
	_ = a.installs.Close() // a later run removes any remains
	if a.flushTraces != nil {
		a.flushTraces()
	}
	if a.openedStore != nil {
		_ = a.openedStore.Close() // every write was synced
	}
}

// loadUserSettings loads the user's settings once. Changes to the result apply to resources that are opened later.
func (a *app) loadUserSettings() (*config.User, error) {
	if a.userSettings == nil {
		user, err := config.LoadUser(os.Getenv)
		if err != nil {
			return nil, err
		}
		if a.sandboxKind != "" {
			user.Sandbox.Kind = sandbox.Kind(a.sandboxKind)
		}
		a.userSettings = &user
	}
	return a.userSettings, nil
}

func (a *app) openStore(ctx context.Context) (*store.Store, error) {
	user, err := a.loadUserSettings()
	if err == nil && a.openedStore == nil {
		a.openedStore, err = store.Options{OnOutage: a.announceOutage}.Open(ctx, user.Store)
	}
	return a.openedStore, err
}

func (a *app) newClient() (*model.Client, error) {
	user, err := a.loadUserSettings()
	if err != nil {
		return nil, err
	}
	return model.New(user.Config)
}

// openSandbox returns the sandbox that the user's settings describe.
func (a *app) openSandbox() (*sandbox.Sandbox, error) {
	if err := a.prepareSandbox(); err != nil {
		return nil, err
	}
	return a.sandbox()
}

// prepareSandbox starts creating the sandbox in the background, once. Its error is from loading the user's settings.
func (a *app) prepareSandbox() error {
	user, err := a.loadUserSettings()
	if err != nil || a.sandbox != nil {
		return err
	}
	options := user.Sandbox
	for _, private := range []string{config.UserPath(os.Getenv), user.Store, user.Store + "-wal", user.GitHub.AppKeyFile} {
		if path, err := filepath.Abs(private); err == nil && private != "" && !strings.Contains(private, "://") {
			options.Hidden = append(options.Hidden, path)
		}
	}
	a.sandbox = sync.OnceValues(func() (*sandbox.Sandbox, error) {
		_ = workspace.RemoveAbandoned("") // the next command retries what cannot be removed now
		return sandbox.New(options)
	})
	a.background.Go(func() { _, _ = a.sandbox() }) // openSandbox returns the result
	return nil
}

// openHost opens the store, the model client and the sandbox.
func (a *app) openHost(ctx context.Context) (host runs.Host, err error) {
	if host.Store, err = a.openStore(ctx); err != nil {
		return host, err
	}
	if a.userSettings.Limiter == nil {
		a.userSettings.Limiter = &runs.Limiter{Store: host.Store}
	}
	if host.Client, err = a.newClient(); err != nil {
		return host, err
	}
	host.ExternalCoders, host.Installs = outside.AddBuiltInCoders(a.userSettings.Coders), &a.installs
	host.OnSetup = a.showSetupProgress
	host.Sandbox, err = a.openSandbox()
	return host, err
}

// openRepository opens the repository that contains the current directory, and the settings in its working copy.
func (a *app) openRepository(ctx context.Context) (*forge.Local, config.Repository, error) {
	local, err := forge.OpenLocal(ctx, ".")
	if err != nil {
		return nil, config.Repository{}, err
	}
	repo, err := loadSettings(local.Root())
	return local, repo, err
}

// resolveCaps returns the caps of one run, given its --budget flag. It prints a note if repo asks for higher ones.
func (a *app) resolveCaps(flag model.Limits, repo config.Repository) model.Limits {
	if note := config.DescribeIgnoredCaps(flag, a.userSettings.Budget, repo.Budget); note != "" {
		a.printProgress("note: %s", note)
	}
	return config.ResolveCaps(flag, a.userSettings.Budget, repo.Budget)
}

// loadSettings reads the settings of the repository at dir, for the project around the working directory.
func loadSettings(dir string) (config.Repository, error) {
	root, err := os.OpenRoot(dir) // a symbolic link must not put a file from outside dir into a prompt
	if err != nil {
		return config.Repository{}, err
	}
	defer root.Close()
	return config.LoadProject(root.FS(), getRelativeWorkingDirectory(dir))
}

// getRelativeWorkingDirectory returns the working directory as a slash-separated path within root, or "." if it is outside root.
func getRelativeWorkingDirectory(root string) string {
	working, _ := os.Getwd()
	working, _ = filepath.EvalSymlinks(working) // git reports root with its links resolved
	if relative, err := filepath.Rel(root, working); err == nil && filepath.IsLocal(relative) {
		return filepath.ToSlash(relative)
	}
	return "."
}
