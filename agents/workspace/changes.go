package workspace

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/internal/git"
)

// change is one file that differs between two commits.
type change struct {
	path          string
	before, after version
}

// version is the state of a file in one commit.
type version struct{ mode, blob, text string }

func (c *change) isAdded() bool   { return c.before.mode == absentMode }
func (c *change) isDeleted() bool { return c.after.mode == absentMode }

func (v version) isRegular() bool { return v.mode == regularMode || v.mode == executableMode }

func (v version) asEdit() treeEdit { return treeEdit{mode: v.mode, blob: v.blob} }

func (v version) isFile() bool { return v.isRegular() || v.mode == symlinkMode }

// listChangedPaths returns the paths that differ between from and to, each with whether it is a file in to.
func (w *Workspace) listChangedPaths(ctx context.Context, from, to revision) (isPresent map[string]bool, err error) {
	changes, isReversed := w.rawChanges.load(to.commit + " " + from.commit)
	if !isReversed {
		changes, err = w.listRawChanges(ctx, from.commit, to.commit)
	}
	isPresent = map[string]bool{}
	for _, c := range changes {
		isPresent[c.path] = isReversed && c.before.isFile() || !isReversed && c.after.isFile()
	}
	return isPresent, err
}

// listRawChanges is listChanges without the texts. to is a commit ID.
func (w *Workspace) listRawChanges(ctx context.Context, from, to string) ([]change, error) {
	key := from + " " + to
	if changes, ok := w.rawChanges.load(key); ok {
		return changes, nil
	}
	out, err := w.diffTree(ctx, w.git, from, to, "--raw", "--no-renames")
	if err != nil {
		return nil, err
	}
	var changes []change
	for record := range slices.Chunk(git.SplitFields(out), 2) {
		fields := strings.Fields(record[0][1:]) // old mode, new mode, old blob, new blob, status
		changes = append(changes, change{record[1], version{mode: fields[0], blob: fields[2]}, version{mode: fields[1], blob: fields[3]}})
	}
	w.rawChanges.store(key, changes)
	return changes, nil
}

// EditedFile is a regular file whose content differs between two commits.
type EditedFile struct{ Path, Before, After string }

// ListEditedFiles returns the files that the commits from and to both have and that differ, with secrets redacted.
// A file that was renamed is listed under its new path.
func (w *Workspace) ListEditedFiles(ctx context.Context, from, to string) (files []EditedFile, err error) {
	changes, err := w.listChanges(ctx, from, to)
	if err != nil {
		return nil, err
	}
	oldVersions, oldPaths := map[string]version{}, map[string]string{}
	for _, c := range changes {
		oldVersions[c.path] = c.before
	}
	if slices.ContainsFunc(changes, (*change).isDeleted) {
		out, err := w.diffTree(ctx, w.git, from, to, "--name-status", "--diff-filter=R")
		if err != nil {
			return nil, err
		}
		for record := range slices.Chunk(git.SplitFields(out), 3) { // status, old path, new path
			oldPaths[record[2]] = record[1]
		}
	}
	for _, c := range changes {
		if before := oldVersions[cmp.Or(oldPaths[c.path], c.path)]; before.isRegular() && c.after.isRegular() {
			files = append(files, EditedFile{c.path, before.text, c.after.text})
		}
	}
	return files, nil
}

// listChanges returns the files that differ between the commits from and to. A rename is a deletion and an addition.
// The caller must not modify the result.
func (w *Workspace) listChanges(ctx context.Context, from, to string) ([]*change, error) {
	rev, err := w.resolveCommit(ctx, to)
	if err != nil {
		return nil, err
	}
	key := from + " " + rev.commit
	if changes, ok := w.changes.load(key); ok {
		return changes, nil
	}
	rawChanges, err := w.listRawChanges(ctx, from, rev.commit)
	if err != nil {
		return nil, err
	}
	var changes []*change
	var blobs []string
	for _, c := range rawChanges {
		changes, blobs = append(changes, &c), append(blobs, c.before.blob, c.after.blob)
	}
	texts, err := readObjects(ctx, w.git, blobs)
	if err != nil {
		return nil, err
	}
	for i, c := range changes {
		c.before.text, c.after.text = texts[2*i], texts[2*i+1]
	}
	w.changes.store(key, changes)
	return changes, nil
}
