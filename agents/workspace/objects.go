package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/orchestrator/orchestrator/internal/git"
)

// The modes of git tree entries. absentMode stands for a file that does not exist.
const (
	regularMode    = "100644"
	executableMode = "100755"
	symlinkMode    = "120000"
	absentMode     = "000000"
)

// File is a tracked file.
type File struct {
	Path string `json:"path"`
	Size int64  `json:"size"`
}

// entry is a file in a git tree.
type entry struct {
	File
	mode, blob string
}

// listEntries returns the files of commit, sorted by path and without submodules. The caller must not modify the result.
func (w *Workspace) listEntries(ctx context.Context, commit string) ([]entry, error) {
	if entries, ok := w.entries.load(commit); ok {
		return entries, nil
	}
	if isCreated, _ := w.isCreated.load(commit); isCreated && commit != w.base.commit {
		return w.deriveEntries(ctx, commit)
	}
	out, err := w.withSource().Run(ctx, "ls-tree", "-r", "-l", "-z", commit)
	if err != nil {
		return nil, err
	}
	var entries []entry
	for _, record := range git.SplitFields(out) {
		header, name, _ := strings.Cut(record, "\t")
		fields := strings.Fields(header) // mode, type, ID, size
		if size, err := strconv.ParseInt(fields[3], 10, 64); err == nil {
			entries = append(entries, entry{File{name, size}, fields[0], fields[2]})
		}
	}
	w.entries.store(commit, entries)
	return entries, nil
}

// deriveEntries is listEntries from the entries of the base and the change to commit, which is faster than reading every size.
func (w *Workspace) deriveEntries(ctx context.Context, commit string) ([]entry, error) {
	baseEntries, baseErr := w.listEntries(ctx, w.base.commit)
	changes, err := w.listChanges(ctx, w.base.commit, commit)
	if err := errors.Join(baseErr, err); err != nil {
		return nil, err
	}
	isChanged := map[string]bool{}
	for _, c := range changes {
		isChanged[c.path] = true
	}
	entries := slices.DeleteFunc(slices.Clone(baseEntries), func(e entry) bool { return isChanged[e.Path] })
	for _, c := range changes {
		if c.after.isFile() {
			entries = append(entries, entry{File{c.path, int64(len(c.after.text))}, c.after.mode, c.after.blob})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.Path, b.Path) })
	w.entries.store(commit, entries)
	return entries, nil
}

func searchEntries(entries []entry, name string) (index int, found bool) {
	return slices.BinarySearchFunc(entries, name, func(e entry, name string) int { return strings.Compare(e.Path, name) })
}

func findEntry(entries []entry, name string) (entry, bool) {
	if index, found := searchEntries(entries, name); found {
		return entries[index], true
	}
	return entry{}, false
}

// isTracked reports whether name is a file or a directory in entries.
func isTracked(entries []entry, name string) bool {
	_, isFile := searchEntries(entries, name)
	index, _ := searchEntries(entries, name+"/")
	return isFile || index < len(entries) && strings.HasPrefix(entries[index].Path, name+"/")
}

func listBlobIDs(entries []entry) (ids []string) {
	for _, e := range entries {
		ids = append(ids, e.blob)
	}
	return ids
}

// readObjects returns the content of each of the named objects, and "" for one that does not exist.
func readObjects(ctx context.Context, repo git.Repo, names []string) ([]string, error) {
	if len(names) == 0 {
		return nil, nil
	}
	out, err := repo.Pipe(ctx, joinLines(names), "cat-file", "--batch=%(objectsize)")
	contents, rest := make([]string, len(names)), string(out)
	for i := range contents {
		var header string
		header, rest, _ = strings.Cut(rest, "\n")
		if size, err := strconv.Atoi(header); err == nil {
			contents[i], rest = rest[:size], rest[size+1:]
		}
	}
	return contents, err
}

func writeBlob(ctx context.Context, repo git.Repo, content string) (id string, err error) {
	out, err := repo.Pipe(ctx, strings.NewReader(content), "hash-object", "-w", "--stdin")
	return strings.TrimSpace(string(out)), err
}

// createCommit commits tree in repo. The commit's ID depends only on the arguments, Options.Author and Options.Time.
func (w *Workspace) createCommit(ctx context.Context, repo git.Repo, tree, message string, parents ...string) (revision, error) {
	author := w.opts.Author
	for _, role := range []string{"GIT_AUTHOR_", "GIT_COMMITTER_"} {
		repo = repo.With(
			role+"NAME="+cmp.Or(author.Name, git.Name), role+"EMAIL="+cmp.Or(author.Email, git.Email),
			fmt.Sprintf("%sDATE=@%d +0000", role, w.opts.Time.Unix()),
		)
	}
	args := []string{"commit-tree", tree}
	for _, parent := range parents {
		args = append(args, "-p", parent)
	}
	message = cmp.Or(strings.TrimSpace(strings.ReplaceAll(message, "\x00", "")), "Change files") + "\n"
	out, err := repo.Pipe(ctx, strings.NewReader(message), args...)
	if err != nil {
		return revision{}, err
	}
	rev := revision{strings.TrimSpace(string(out)), tree}
	w.revisions.store(rev.commit, rev)
	w.isCreated.store(rev.commit, len(parents) > 0)
	return rev, nil
}

// treeEdit is the new state of one file: the existing blob, or else content. With absentMode the file is deleted.
type treeEdit struct{ mode, blob, content string }

// deriveCommit returns a child of parent with edits (path → new state) applied, or parent if edits is empty.
// It changes neither the checkout nor its index.
func (w *Workspace) deriveCommit(ctx context.Context, parent revision, edits map[string]treeEdit, message string) (string, error) {
	if len(edits) == 0 {
		return parent.commit, nil
	}
	tree, err := w.deriveTree(ctx, parent, edits)
	if err != nil || tree == parent.tree {
		return parent.commit, err
	}
	rev, err := w.createCommit(ctx, w.git, tree, message, parent.commit)
	return rev.commit, err
}

// pathEscaper escapes a path for the double quotes of git fast-import.
var pathEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// deriveTree returns the tree of parent with edits applied. Unlike an index, git fast-import reads only the directories that change.
func (w *Workspace) deriveTree(ctx context.Context, parent revision, edits map[string]treeEdit) (string, error) {
	var deletions, modifications strings.Builder // a file may replace a directory or the reverse, so deletions come first
	for _, name := range slices.Sorted(maps.Keys(edits)) {
		switch edit, quoted := edits[name], `"`+pathEscaper.Replace(name)+`"`; {
		case edit.mode == absentMode:
			fmt.Fprintf(&deletions, "D %s\n", quoted)
		case edit.blob != "":
			fmt.Fprintf(&modifications, "M %s %s %s\n", edit.mode, edit.blob, quoted)
		default:
			fmt.Fprintf(&modifications, "M %s inline %s\ndata %d\n%s\n", edit.mode, quoted, len(edit.content), edit.content)
		}
	}
	// The reset leaves no ref to the commit, which exists only for its tree.
	const ref = "refs/derived"
	stream := fmt.Sprintf("commit %s\ncommitter <> 0 +0000\ndata 0\nM 040000 %s \"\"\n%s%sls \"\"\n\nreset %[1]s\n",
		ref, parent.tree, &deletions, &modifications)
	w.importing.Lock() // forks that write the same pack at once would conflict
	defer w.importing.Unlock()
	out, err := w.git.Pipe(ctx, strings.NewReader(stream), "fast-import", "--quiet")
	if err != nil {
		return "", err
	}
	return strings.Fields(string(out))[2], nil // mode, type, ID
}
