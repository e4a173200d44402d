package workspace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/agents/sandbox"
	"github.com/orchestrator/orchestrator/internal/git"
)

// ErrTooLarge reports that the total size of the changed files exceeds 100 MiB.
var ErrTooLarge = errors.New("the change is too large")

const (
	maxChangeBytes = 100 << 20
	// maxUncomparedBytes limits the files that count toward maxChangeBytes although they may only have been touched.
	maxUncomparedBytes = 1 << 20
)

// Commit commits all changes except new ignored files and native executables, and returns the new commit,
// or the current one if nothing changed. A tracked file that was moved is not new.
func (w *Workspace) Commit(ctx context.Context, message string) (string, error) {
	defer w.mu.Unlock()
	if err := w.lockFiles(ctx); err != nil {
		return "", err
	}
	previous, rev, status := w.head, w.head, w.scanTree()
	w.restorePermissions(status)
	tree, err := w.stageChanges(ctx, w.git, status)
	if err == nil && tree != w.head.tree {
		rev, err = w.createCommit(ctx, w.git, tree, message, w.head.commit)
	}
	if err != nil {
		// The index must match the head, or the next commit would miss these changes.
		_, resetErr := w.git.Run(context.WithoutCancel(ctx), "read-tree", w.head.tree)
		return "", errors.Join(err, resetErr)
	}
	stats := w.stats
	if !status.isKnown {
		stats = nil
	}
	err = w.setHead(rev)
	w.updateStats(ctx, stats, previous, status.modified)
	return rev.commit, err
}

// stageChanges records the files in repo's index and returns their tree. It avoids git add,
// which would run git inside a submodule, with a configuration that a command may have written.
func (w *Workspace) stageChanges(ctx context.Context, repo git.Repo, status treeStatus) (string, error) {
	if status.isClean() && !w.stats.hasSubmodules() {
		return w.head.tree, nil
	}
	records, err := w.listUnstagedFiles(ctx, repo, status)
	// Secret files are marked as unchanged, so they are removed from the index and staged again.
	removed := w.secrets.listPaths()
	if err != nil || len(records) == 0 && len(removed) == 0 {
		return w.head.tree, err
	}
	for _, name := range removed {
		records = append(records, "C "+name)
	}
	present := map[string]os.FileInfo{}
	var totalBytes int64
	for _, record := range records {
		tag, name, _ := strings.Cut(record, " ")
		switch info, err := statFile(w.Dir(), name); {
		case err != nil || info.Mode().Type()&^os.ModeSymlink != 0:
			removed = append(removed, name)
		case tag != "?" || !info.Mode().IsRegular() || !sandbox.IsNativeExecutable(filepath.Join(w.Dir(), name)):
			present[name] = info
			totalBytes += info.Size()
		}
		if totalBytes > maxChangeBytes {
			return "", fmt.Errorf("%w: with %q it exceeds %d MiB; add generated files to .gitignore", ErrTooLarge, name, maxChangeBytes>>20)
		}
	}
	foundNested, err := w.removeNestedRepos(removed)
	if err != nil {
		return "", err
	}
	if foundNested {
		return w.stageChanges(ctx, repo, status)
	}
	if err := w.addMovedFiles(ctx, repo, removed, present); err != nil {
		return "", err
	}
	// Removals are staged first, because a file may have replaced a directory or the reverse.
	if err := updateIndex(ctx, repo, "--force-remove", removed); err != nil {
		return "", err
	}
	if err := w.withTrustedIndex(w.stats, status, func() error { return w.stageFiles(ctx, repo, present) }); err != nil {
		return "", err
	}
	var tree string
	err = w.withTrustedIndex(w.stats, status, func() (err error) {
		tree, err = repo.Run(ctx, "write-tree")
		return err
	})
	return tree, err
}

// listUnstagedFiles returns the files that may differ from the index, as git ls-files -t prints them.
func (w *Workspace) listUnstagedFiles(ctx context.Context, repo git.Repo, status treeStatus) (records []string, err error) {
	args := append([]string{"ls-files", "-z", "-t", "--others", "--exclude-standard"}, w.deps.formatExcludeFlags()...)
	if !status.isKnown || w.stats.hasSubmodules() || status.countModifiedBytes() > maxUncomparedBytes {
		return listPaths(ctx, repo, append(args, "--modified")...)
	}
	if len(status.untracked) > 0 {
		records, err = listPaths(ctx, repo, args...)
	}
	for _, name := range slices.Sorted(maps.Keys(status.modified)) {
		records = append(records, "C "+name)
	}
	return records, err
}

func (w *Workspace) stageFiles(ctx context.Context, repo git.Repo, files map[string]os.FileInfo) error {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(files)) {
		staged, err := w.stageSecretFile(ctx, repo, name, files[name])
		if err != nil {
			return err
		}
		if !staged {
			names = append(names, name)
		}
	}
	return updateIndex(ctx, repo, "--add", names)
}

func updateIndex(ctx context.Context, repo git.Repo, flag string, names []string) error {
	if len(names) == 0 {
		return nil
	}
	_, err := repo.Pipe(ctx, strings.NewReader(strings.Join(names, "\x00")+"\x00"), "update-index", flag, "--replace", "-z", "--stdin")
	return err
}

// removeNestedRepos removes .git from each directory in names, such as one that cargo new created.
func (w *Workspace) removeNestedRepos(names []string) (found bool, err error) {
	for _, name := range names {
		nested := path.Join(name, ".git")
		if _, statErr := statFile(w.Dir(), nested); statErr == nil {
			found = true
			err = errors.Join(err, sandbox.RemoveAll(filepath.Join(w.Dir(), nested)))
		}
	}
	return found, err
}

// snapshotTree returns the tree that Commit would commit, without changing the index.
func (w *Workspace) snapshotTree(ctx context.Context, status treeStatus) (string, error) {
	// Git replaces an index and never rewrites it, so a hard link acts as a copy with the same modification time.
	index := filepath.Join(w.gitDir(), "index.snapshot")
	if err := os.Link(filepath.Join(w.gitDir(), "index"), index); err != nil && !errors.Is(err, os.ErrNotExist) {
		return "", err
	}
	defer func() { _ = os.Remove(index) }()
	return w.stageChanges(ctx, w.git.With("GIT_INDEX_FILE="+index), status)
}

// CreatePatch returns the difference between the commit from and the current files, committed or not, for [Workspace.Apply].
// It includes binary files, modes and links, has secrets redacted, and is empty if nothing differs.
func (w *Workspace) CreatePatch(ctx context.Context, from string) ([]byte, error) {
	defer w.mu.Unlock()
	if err := w.lockFiles(ctx); err != nil {
		return nil, err
	}
	rev, err := w.resolveCommit(ctx, from)
	if err != nil {
		return nil, err
	}
	return w.createPatch(ctx, rev, w.scanTree())
}

func (w *Workspace) createPatch(ctx context.Context, from revision, status treeStatus) ([]byte, error) {
	tree, err := w.snapshotTree(ctx, status)
	if err != nil || tree == from.tree {
		return nil, err
	}
	return w.git.Pipe(ctx, nil, "diff-tree", "-r", "--patch", "--binary", allSubmodules, from.tree, tree)
}

// Apply applies patch to the files atomically, and commits nothing.
func (w *Workspace) Apply(ctx context.Context, patch []byte) error {
	defer w.mu.Unlock()
	if err := w.lockFiles(ctx); err != nil {
		return err
	}
	return w.applyPatch(ctx, patch)
}

func (w *Workspace) applyPatch(ctx context.Context, patch []byte) error {
	if len(patch) == 0 {
		return nil
	}
	_, err := w.git.Pipe(ctx, bytes.NewReader(patch), "apply", "--whitespace=nowarn")
	return err
}
