package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/orchestrator/orchestrator/agents/sandbox"
	"github.com/orchestrator/orchestrator/internal/git"
)

// Identity is the author and committer of a commit.
type Identity = git.Identity

// Options configure a [Workspace]. Its base commit comes from Source, from Bundle, or else from Files.
type Options struct {
	Source string            // a directory in the repository to copy from
	Commit string            // the base commit in Source; zero means HEAD
	Bundle []byte            // the result of [Workspace.Export]
	Files  map[string]string // path → text of a new repository; may be empty

	// Isolated makes every other commit of Source inaccessible. Without it, a commit
	// that is passed to a method is copied. Commands can read only the copied commits.
	Isolated bool
	// NotSecret are [path.Match] patterns of files and directories that are not redacted although their names suggest secrets.
	NotSecret []string
	// KeepBuildOutput keeps what a check with an overlay has compiled, for later checks. Commands can read the overlay from it.
	KeepBuildOutput bool

	Sandbox   *sandbox.Sandbox     // runs the commands; without one, only the file and git methods work
	Setup     []string             // commands that install dependencies; they run on the base commit, with the network
	Services  []string             // servers that start with each command; see [ValidateServices]
	Installs  *Installs            // if set, workspaces share one run of Setup
	Downloads *DownloadCache       // if set, Setup starts with the caches of an earlier workspace
	Progress  func(message string) // if set, is called before and after each setup command

	Author Identity  // the author and committer of every commit; zero means orchestrator
	Time   time.Time // the date of every commit; zero means 2000-01-01
	Root   string    // the parent directory of workspaces; zero means the temporary directory
}

// Workspace is a checkout with its own git directory. Its methods are safe for concurrent
// use and are serialized; for parallel work, use [Workspace.Fork].
type Workspace struct {
	*origin
	root           string // contains git/ and tree/
	git            git.Repo
	lock           *os.File     // nil in a fork
	releaseInstall func() error // nil unless the dependencies belong to Options.Installs

	mu          sync.Mutex
	head        revision
	saved       *savedFiles // what to restore after a check; nil if the files are the caller's
	batchCount  int         // the calls of BatchChecks in progress
	deps        dependencies
	stats       statCache
	settledTime int64          // any change since stats was recorded has a later change time, in nanoseconds
	secretCount int            // the number of secret paths when stats was recorded
	shell       *sandbox.Shell // nil without a sandbox
	closed      bool
	ranCommand  bool // Exec or Start was called since the setup files were restored
}

// origin is the state that a workspace shares with its forks.
type origin struct {
	opts       Options
	originRoot string // the root of the workspace that Open returned
	source     source
	base       revision
	secrets    secretStore
	services   []service
	revisions  cache[revision]  // by commit
	entries    cache[[]entry]   // by commit
	isCreated  cache[bool]      // by commit; false for one that was imported
	changes    cache[[]*change] // by pair of commits
	rawChanges cache[[]change]  // the same, without their texts
	// passDurations is the duration of the latest successful run of each check, and defective marks the commits on which it may hang.
	passDurations cache[time.Duration]
	defective     cache[bool]
	importing     sync.Mutex
}

type revision struct{ commit, tree string }

// cache is a map that is safe for concurrent use.
type cache[V any] struct {
	mu     sync.Mutex
	values map[string]V
}

func (c *cache[V]) load(key string) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	value, ok := c.values[key]
	return value, ok
}

func (c *cache[V]) store(key string, value V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.values == nil {
		c.values = map[string]V{}
	}
	c.values[key] = value
}

// Open creates a workspace at the base commit and runs the setup commands. The caller must close it.
func Open(ctx context.Context, opts Options) (*Workspace, error) {
	w, err := openWorkspace(ctx, opts)
	if err != nil {
		return nil, fmt.Errorf("workspace: %w", err)
	}
	return w, nil
}

func openWorkspace(ctx context.Context, opts Options) (*Workspace, error) {
	if opts.Source != "" && (len(opts.Files) > 0 || opts.Bundle != nil) || len(opts.Files) > 0 && opts.Bundle != nil {
		return nil, errors.New("set only one of Source, Bundle and Files")
	}
	if opts.Time.IsZero() {
		opts.Time = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	}
	root, lock, err := createRoot(cmp.Or(opts.Root, os.TempDir()))
	if err != nil {
		return nil, err
	}
	w := newWorkspace(&origin{opts: opts, originRoot: root}, root)
	w.lock = lock
	if err := w.initialize(ctx); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

func (w *Workspace) initialize(ctx context.Context) error {
	if err := w.importBase(ctx); err != nil {
		return err
	}
	w.base = w.head
	opts := w.opts
	if opts.Sandbox == nil && len(opts.Setup)+len(opts.Services) > 0 {
		return errNoSandbox
	}
	if opts.Sandbox == nil {
		return nil
	}
	if err := w.prepareServices(ctx); err != nil {
		return err
	}
	if opts.Installs != nil && len(opts.Setup) > 0 && opts.Sandbox.Remaps() {
		return opts.Installs.attachInstall(ctx, w)
	}
	return w.installBaseDependencies(ctx)
}

func newWorkspace(o *origin, root string) *Workspace {
	w := &Workspace{origin: o, root: root}
	if o.opts.Sandbox != nil {
		w.shell = o.opts.Sandbox.NewShell()
	}
	w.git = git.Private(w.gitDir(), w.Dir()).WithReplaceRefs(true).With(formatAlternates(w.privateObjectsDir()))
	return w
}

// Base returns the commit against which changes are measured.
func (w *Workspace) Base() string { return w.base.commit }

// Head returns the current commit.
func (w *Workspace) Head() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.saved != nil {
		return w.saved.head.commit
	}
	return w.head.commit
}

// Dir returns the checkout's directory on the host. Commands can create symbolic links
// in it with any target, so access its files through [os.OpenRoot].
func (w *Workspace) Dir() string { return filepath.Join(w.root, "tree") }

func (w *Workspace) gitDir() string { return filepath.Join(w.root, "git") }

func (w *Workspace) reportProgress(format string, args ...any) {
	if w.opts.Progress != nil {
		w.opts.Progress(fmt.Sprintf(format, args...))
	}
}

// Advance checks out commit and makes it the base. The setup commands do not run again.
//
// Publish commit first, because [Workspace.CreatePack] omits the objects of the base.
// The workspace and its forks must not be in use during the call.
func (w *Workspace) Advance(ctx context.Context, commit string) error {
	if err := w.Checkout(ctx, commit); err != nil {
		return err
	}
	w.base = w.head
	return nil
}

// Fork returns a second checkout of the current commit, with the same dependencies.
// Each can check out the other's commits, even after the fork is closed.
// Closing the workspace that [Open] returned also removes its forks.
func (w *Workspace) Fork(ctx context.Context) (*Workspace, error) {
	defer w.mu.Unlock()
	if err := w.lockFiles(ctx); err != nil {
		return nil, err
	}
	return w.createFork(ctx, w.head, w.deps)
}

func (w *Workspace) createFork(ctx context.Context, rev revision, deps dependencies) (*Workspace, error) {
	root, err := os.MkdirTemp(w.originRoot, "fork-")
	if err != nil {
		return nil, err
	}
	fork := newWorkspace(w.origin, root)
	fork.deps = deps
	err = fork.initGit(rev.commit)
	if err == nil {
		err = fork.checkOutRevision(ctx, rev)
	}
	if err == nil {
		err = fork.restoreSetupFiles(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, fork.Close())
	}
	return fork, nil
}

// Close removes the workspace, in the background if it has thousands of files. Further calls do nothing.
func (w *Workspace) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return nil
	}
	w.closed = true
	err := w.closeShell()
	if w.opts.Downloads != nil && w.deps.home == filepath.Join(w.root, "home") { // a fork has the home of its origin
		err = errors.Join(err, w.opts.Downloads.saveCaches(w.deps.home, filepath.Dir(w.originRoot)))
	}
	err = errors.Join(err, removeRoot(w.root, w.lock))
	if w.releaseInstall != nil {
		err = errors.Join(err, w.releaseInstall())
	}
	return err
}
