package forge

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/internal/git"
)

// ErrNotApplied reports that [Local.Apply] left the files unchanged.
var ErrNotApplied = errors.New("not applied")

// Diff returns the changes from base to commit as a patch for git apply, binary files included.
func (l *Local) Diff(ctx context.Context, base, commit string) ([]byte, error) {
	return l.git.Pipe(ctx, nil, "diff-tree", "--patch", "--binary", "--find-renames", base, commit, "--")
}

// Apply merges the changes from base to commit into the files of the work tree, and returns the paths that it changed.
// It changes neither the index nor a branch. Uncommitted edits are kept, also in the same files, and changes that
// the files already have are skipped. After a conflict or a failed write, the error matches [ErrNotApplied].
func (l *Local) Apply(ctx context.Context, base, commit string) (paths []string, err error) {
	defer l.lockWorkTree()()
	directory, removeDirectory, err := createIndexDirectory()
	if err != nil {
		return nil, err
	}
	defer removeDirectory()

	update, err := l.mergeIntoFiles(ctx, directory, base, commit)
	if err == nil {
		err = update.check(ctx)
	}
	if err == nil {
		err = update.apply(ctx)
	}
	if err != nil && l.git.IsSparse(ctx) {
		err = fmt.Errorf("%w; if a file is outside your sparse checkout, include its directory with git sparse-checkout add", err)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %s", ErrNotApplied, strings.Join(strings.Fields(err.Error()), " "))
	}
	return update.listPaths(), nil
}

// IsApplied reports whether the files already have the changes from base to commit, so that [Local.Apply] would do nothing.
func (l *Local) IsApplied(ctx context.Context, base, commit string) bool {
	directory, removeDirectory, err := createIndexDirectory()
	if err != nil {
		return false
	}
	defer removeDirectory()
	update, err := l.mergeIntoFiles(ctx, directory, base, commit)
	return err == nil && update.from == update.to
}

// createIndexDirectory creates a directory for temporary index files.
func createIndexDirectory() (directory string, remove func(), err error) {
	directory, err = os.MkdirTemp("", "orchestrator-index-")
	return directory, func() { _ = os.RemoveAll(directory) }, err
}

// mergeIntoFiles computes a three-way merge of the changes from base to commit with the current files.
// It works in temporary indexes in directory, and returns the update that would write the result.
func (l *Local) mergeIntoFiles(ctx context.Context, directory, base, commit string) (treeUpdate, error) {
	change, err := l.planUpdate(ctx, l.git, base, commit)
	if err != nil {
		return treeUpdate{}, err
	}
	paths := change.listPaths()
	files := slices.DeleteFunc(slices.Clone(paths), func(name string) bool {
		info, err := os.Lstat(filepath.Join(l.root, name))
		return err != nil || info.IsDir()
	})
	current := l.withIndex(directory, "current")
	if _, err := current.Pipe(ctx, joinPaths(files), "update-index", "--add", "-z", "--stdin"); err != nil {
		return treeUpdate{}, err
	}
	currentTree, err := current.Run(ctx, "write-tree")
	if err != nil {
		return treeUpdate{}, err
	}
	differing, err := l.git.Run(ctx, "diff-tree", "-r", "-z", "--name-only", currentTree, commit)
	if err != nil {
		return treeUpdate{}, err
	}
	pending := slices.DeleteFunc(git.SplitFields(differing), func(name string) bool {
		_, isChanged := slices.BinarySearch(paths, name)
		return !isChanged
	})
	mergedTree := currentTree
	if len(pending) > 0 {
		mergedTree, err = mergePaths(ctx, l.withIndex(directory, "merged"), currentTree, base, commit, pending)
	}
	if err != nil {
		return treeUpdate{}, err
	}
	return l.planUpdate(ctx, current, currentTree, mergedTree)
}

// mergePaths applies the changes to paths from base to commit onto tree, in the index of repo, and returns the new tree.
func mergePaths(ctx context.Context, repo git.Repo, tree, base, commit string, paths []string) (string, error) {
	patch, err := repo.Pipe(ctx, nil, append([]string{"diff-tree", "--patch", "--binary", base, commit, "--"}, paths...)...)
	if err != nil {
		return "", err
	}
	if _, err := repo.Run(ctx, "read-tree", tree); err != nil {
		return "", err
	}
	if _, err := repo.Run(ctx, "update-index", "-q", "--refresh"); err != nil { // git apply compares stat data for an added file
		return "", err
	}
	_, err = repo.Pipe(ctx, bytes.NewReader(patch), "apply", "--cached", "--3way", "--whitespace=nowarn")
	if err == nil {
		return repo.Run(ctx, "write-tree")
	}
	conflicts, _ := repo.Run(ctx, "diff-files", "-z", "--name-only", "--diff-filter=U") // without a list, err names the cause
	if conflicts != "" {
		return "", fmt.Errorf("the change conflicts with your version of %s", strings.Join(git.SplitFields(conflicts), ", "))
	}
	return "", err
}

// withIndex returns the repository with the index file name in directory. Its commands take paths literally,
// ignore sparse-checkout patterns, and write no shared index into the git directory.
func (l *Local) withIndex(directory, name string) git.Repo {
	return l.git.With("GIT_INDEX_FILE="+filepath.Join(directory, name), "GIT_LITERAL_PATHSPECS=1",
		"GIT_CONFIG_PARAMETERS='core.sparseCheckout=false' 'core.splitIndex=false'")
}
