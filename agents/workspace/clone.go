package workspace

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/orchestrator/orchestrator/internal/git"
	"github.com/orchestrator/orchestrator/internal/lazy"
)

// source locates the user's repository. root is empty if it is bare.
type source struct{ root, objectsDir string }

const gitConfig = `[core]
	repositoryformatversion = 1
	bare = false
	logAllRefUpdates = false
	protectHFS = true
	compression = 1
	fsync = none
[checkout]
	workers = %d
	thresholdForParallelism = 500
[pack]
	window = 0
[fastimport]
	unpackLimit = 0
[extensions]
	objectFormat = %s
`

// gitAttributes override the repository's, so that files are stored byte for byte and none is omitted from a diff.
const gitAttributes = "* -text -ident -filter -working-tree-encoding diff=function\n"

// minCheckoutWorkers keeps two CPUs busy although git gives its workers equal numbers of files, whatever their speed.
const minCheckoutWorkers = 4

const sha256HexLength = 64

// initGit writes a git directory with the object format of exampleID. A fork shares the objects and refs of its origin.
func (w *Workspace) initGit(exampleID string) error {
	format := "sha1"
	if len(exampleID) == sha256HexLength {
		format = "sha256"
	}
	err := writeFiles(w.root, map[string]string{
		"git/HEAD":            "ref: refs/heads/main\n",
		"git/config":          fmt.Sprintf(gitConfig, max(minCheckoutWorkers, runtime.GOMAXPROCS(0)), format),
		"git/info/attributes": gitAttributes,
		"git/info/exclude":    w.deps.formatExcludes(),
		"tree/.git":           "gitdir: " + w.gitDir() + "\n",
	})
	if w.root == w.originRoot {
		for _, dir := range []string{"git/objects/pack", "git/refs/replace", "private-objects/pack"} {
			err = errors.Join(err, os.MkdirAll(filepath.Join(w.root, dir), 0o755))
		}
		return err
	}
	for _, name := range []string{"objects", "refs", "shallow"} {
		err = errors.Join(err, os.Symlink(filepath.Join(w.originRoot, "git", name), filepath.Join(w.gitDir(), name)))
	}
	return err
}

// privateObjectsDir is an object directory that git on the host reads and that the sandbox never mounts.
func (w *Workspace) privateObjectsDir() string { return filepath.Join(w.originRoot, "private-objects") }

// writePrivately returns w's repository, writing new objects to the private directory.
func (w *Workspace) writePrivately() git.Repo {
	return w.git.With("GIT_OBJECT_DIRECTORY=" + w.privateObjectsDir())
}

// withSource returns w's repository, reading the user's objects as well.
func (w *Workspace) withSource() git.Repo {
	if w.source.objectsDir == "" {
		return w.git
	}
	return w.git.With(formatAlternates(w.privateObjectsDir(), w.source.objectsDir))
}

func formatAlternates(dirs ...string) string {
	var quoted []string
	for _, dir := range dirs {
		quoted = append(quoted, `"`+strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(dir)+`"`)
	}
	return "GIT_ALTERNATE_OBJECT_DIRECTORIES=" + strings.Join(quoted, ":")
}

// importBase creates the git directory, copies the base commit into it and checks it out.
func (w *Workspace) importBase(ctx context.Context) error {
	loadBase := w.loadFiles
	switch {
	case w.opts.Source != "":
		loadBase = w.loadSource
	case w.opts.Bundle != nil:
		loadBase = w.loadBundle
	}
	base, err := loadBase(ctx)
	if err != nil {
		return err
	}
	secretBlobs, err := w.redactSecrets(ctx, base.commit)
	if err != nil {
		return err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return w.copyCommit(groupCtx, base.commit, secretBlobs) })
	group.Go(func() error { return w.readTree(groupCtx, w.withSource(), base) })
	if err := group.Wait(); err != nil {
		return err
	}
	err = w.setHead(base)
	w.updateStats(ctx, nil, revision{}, nil)
	return err
}

// loadFiles commits Options.Files to the private object directory.
func (w *Workspace) loadFiles(ctx context.Context) (revision, error) {
	if err := errors.Join(ValidatePaths(w.opts.Files), w.initGit("")); err != nil {
		return revision{}, err
	}
	if err := writeFiles(w.Dir(), w.opts.Files); err != nil {
		return revision{}, err
	}
	// With a separate index, the checkout that follows overwrites every file, including the secret ones.
	repo := w.writePrivately().With("GIT_INDEX_FILE=" + filepath.Join(w.root, "initial-index"))
	if _, err := repo.Run(ctx, "add", "--all", "--force"); err != nil {
		return revision{}, err
	}
	tree, err := repo.Run(ctx, "write-tree")
	if err != nil {
		return revision{}, err
	}
	return w.createCommit(ctx, repo, tree, "Start")
}

// loadSource locates the user's repository and resolves the base commit in it.
func (w *Workspace) loadSource(ctx context.Context) (revision, error) {
	dir, err := filepath.Abs(w.opts.Source)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return revision{}, err
	}
	w.opts.Source = dir
	name := cmp.Or(w.opts.Commit, "HEAD")
	base, lines, err := parseRevision(ctx, git.User(dir), name, "--git-path", "objects", "--is-inside-work-tree", "--show-cdup")
	if err != nil {
		return revision{}, fmt.Errorf("cannot find commit %q in %s: %w", name, dir, err)
	}
	w.source.objectsDir = lines[0]
	if !filepath.IsAbs(lines[0]) {
		w.source.objectsDir = filepath.Join(dir, lines[0])
	}
	if lines[1] == "true" {
		w.source.root = filepath.Join(dir, lines[2])
	}
	return base, errors.Join(w.initGit(base.commit), w.fetchMissingObjects(ctx, base.commit))
}

var bundleHeader = lazy.Regexp(`^# v[23] git bundle\n(?:@.*\n)?([0-9a-f]{40}|[0-9a-f]{64}) HEAD\n\n`)

// loadBundle unpacks Options.Bundle to the private object directory.
func (w *Workspace) loadBundle(ctx context.Context) (revision, error) {
	header := bundleHeader().FindSubmatch(w.opts.Bundle)
	if header == nil {
		return revision{}, errors.New("invalid bundle: expected the result of Export")
	}
	commit, pack := string(header[1]), w.opts.Bundle[len(header[0]):]
	if err := errors.Join(w.initGit(commit), w.markShallow(commit)); err != nil {
		return revision{}, err
	}
	if _, err := w.writePrivately().Pipe(ctx, bytes.NewReader(pack), "index-pack", "--stdin"); err != nil {
		return revision{}, fmt.Errorf("the bundle is corrupt: %w", err)
	}
	base, _, err := parseRevision(ctx, w.git, commit)
	return base, err
}

// parseRevision resolves name in repo, and returns one output line for each of the further rev-parse options.
func parseRevision(ctx context.Context, repo git.Repo, name string, options ...string) (revision, []string, error) {
	if name == "" || strings.HasPrefix(name, "-") || strings.HasPrefix(name, "^") || strings.Contains(name, "..") {
		return revision{}, nil, fmt.Errorf("%q does not name a commit", name)
	}
	out, err := repo.Run(ctx, append([]string{"rev-parse", name + "^{commit}", name + "^{tree}"}, options...)...)
	if err != nil {
		return revision{}, nil, err
	}
	lines := strings.Split(out+"\n", "\n")
	return revision{lines[0], lines[1]}, lines[2:], nil
}

// copyCommit copies commit without its history, and writes secretBlobs to the private object directory.
// Sharing the user's objects would be faster, but commands could then read every stash, staged file and branch.
func (w *Workspace) copyCommit(ctx context.Context, commit string, secretBlobs []string) error {
	w.importing.Lock()
	defer w.importing.Unlock()
	request := formatSnapshotRequest(commit)
	if len(secretBlobs) > 0 {
		pack := filepath.Join(w.privateObjectsDir(), "pack", "pack")
		if _, err := w.withSource().Pipe(ctx, joinLines(secretBlobs), "pack-objects", "--quiet", pack); err != nil {
			return err
		}
		request += "^" + strings.Join(secretBlobs, "\n^") + "\n"
	}
	pack := filepath.Join(w.gitDir(), "objects", "pack", "pack")
	_, err := w.withSource().Pipe(ctx, strings.NewReader(request), "pack-objects", "--quiet", "--revs", "--delta-base-offset", pack)
	if err != nil {
		return err
	}
	return w.markShallow(commit)
}

func joinLines(lines []string) *strings.Reader {
	return strings.NewReader(strings.Join(lines, "\n") + "\n")
}

// formatSnapshotRequest returns the input with which pack-objects packs commit without its parents.
func formatSnapshotRequest(commit string) string { return "--shallow " + commit + "\n" + commit + "\n" }

func (w *Workspace) markShallow(commit string) error {
	file, err := os.OpenFile(filepath.Join(w.originRoot, "git", "shallow"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, commit)
	return errors.Join(err, file.Close())
}

// resolveCommit finds the commit called name in the workspace or, unless Options.Isolated is set, copies it from the source.
func (w *Workspace) resolveCommit(ctx context.Context, name string) (revision, error) {
	if rev, ok := w.revisions.load(name); ok {
		return rev, nil
	}
	rev, _, err := parseRevision(ctx, w.git, name)
	if err != nil && w.opts.Source != "" && !w.opts.Isolated {
		rev, err = w.importCommit(ctx, name)
	}
	if err != nil {
		return revision{}, fmt.Errorf("cannot find commit %q in the workspace: %w", name, err)
	}
	w.revisions.store(rev.commit, rev)
	return rev, nil
}

// LoadCommit imports commit from Options.Source without a checkout, so that [Workspace.Redact] covers the values of its secret files.
func (w *Workspace) LoadCommit(ctx context.Context, commit string) error {
	_, err := w.resolveCommit(ctx, commit)
	return err
}

func (w *Workspace) importCommit(ctx context.Context, name string) (revision, error) {
	rev, _, err := parseRevision(ctx, git.User(w.opts.Source), name)
	if err != nil {
		return rev, err
	}
	if err := w.fetchMissingObjects(ctx, rev.commit); err != nil {
		return rev, err
	}
	secretBlobs, err := w.redactSecrets(ctx, rev.commit)
	if err != nil {
		return rev, err
	}
	return rev, w.copyCommit(ctx, rev.commit, secretBlobs)
}

// Export returns commit and its files, without history and without redaction, as a git bundle for Options.Bundle.
func (w *Workspace) Export(ctx context.Context, commit string) ([]byte, error) {
	rev, err := w.resolveCommit(ctx, commit)
	if err != nil {
		return nil, err
	}
	pack, err := w.git.Pipe(ctx, strings.NewReader(formatSnapshotRequest(rev.commit)), "pack-objects", "--quiet", "--revs", "--stdout")
	if err != nil {
		return nil, err
	}
	header := "# v2 git bundle\n"
	if len(rev.commit) == sha256HexLength {
		header = "# v3 git bundle\n@object-format=sha256\n"
	}
	return append([]byte(header+rev.commit+" HEAD\n\n"), pack...), nil
}

// CreatePack returns a git pack of the objects of commit that a repository with the base lacks, and the full ID of commit.
func (w *Workspace) CreatePack(ctx context.Context, commit string) (pack []byte, id string, err error) {
	rev, err := w.resolveCommit(ctx, commit)
	if err != nil {
		return nil, "", err
	}
	request := []string{rev.commit}
	if w.opts.Source != "" || w.opts.Bundle != nil {
		request = append(request, "^"+w.base.commit)
	}
	pack, err = w.git.Pipe(ctx, joinLines(request), "pack-objects", "--quiet", "--revs", "--stdout")
	return pack, rev.commit, err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
