package workspace

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"

	"github.com/orchestrator/orchestrator/internal/git"
)

// Diff is the difference between two commits.
type Diff struct {
	Text      string   `json:"text"`       // unified, in valid UTF-8; binary files are only named
	Paths     []string `json:"paths"`      // every changed path, including both names of a renamed file
	Added     int      `json:"added"`      // lines
	Deleted   int      `json:"deleted"`    // lines
	TestLines int      `json:"test_lines"` // added and deleted lines in files for which [IsTest] holds
}

// Diff compares the commits from and to. Secrets are redacted.
func (w *Workspace) Diff(ctx context.Context, from, to string) (Diff, error) {
	out, err := w.diffAsText(ctx, w.git, from, to, "--numstat", "--patch")
	if err != nil {
		return Diff{}, err
	}
	// Each record is "added\tdeleted\tpath\0", or for a rename "added\tdeleted\t\0old\0new\0".
	// An empty record precedes the patch.
	cutField := func() (field string) {
		field, out, _ = strings.Cut(out, "\x00")
		return field
	}
	var d Diff
	for record := cutField(); record != ""; record = cutField() {
		parts := strings.SplitN(record, "\t", 3)
		name := parts[2]
		if name == "" {
			d.Paths = append(d.Paths, cutField())
			name = cutField()
		}
		added, _ := strconv.Atoi(parts[0]) // "-" for a binary file
		deleted, _ := strconv.Atoi(parts[1])
		d.Paths = append(d.Paths, name)
		d.Added += added
		d.Deleted += deleted
		if IsTest(name) {
			d.TestLines += added + deleted
		}
	}
	d.Text = sanitizePatch(out)
	return d, nil
}

// functionPattern is the xfuncname of git that matches a top-level declaration, or a method, in any language.
const functionPattern = `!^[[:space:]]*(if|elif|else|for|while|switch|catch|return|await|match|try|do)[ ({]
^[[:alpha:]_$].*
^[[:space:]]{1,4}((pub|pub\(crate\)|async) )*(def|fn|fun|func) .*
^[[:space:]]{1,4}(public|private|protected) [^=]*\(.*
^ {2,4}[[:alpha:]_$#][[:alnum:]_$#<> *]*\(.*\{$`

// DiffFunctions returns the unified diff between the commits from and to, with whole functions as context.
func (w *Workspace) DiffFunctions(ctx context.Context, from, to string) (string, error) {
	repo := w.git.With("GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=diff.function.xfuncname", "GIT_CONFIG_VALUE_0="+functionPattern)
	out, err := w.diffAsText(ctx, repo, from, to, "--patch", "--function-context")
	return sanitizePatch(out), err
}

func sanitizePatch(patch string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(patch, "\x00", "\uFFFD"), "\uFFFD")
}

// allSubmodules overrides the ignore entries of .gitmodules, which would omit a submodule's change from a diff.
const allSubmodules = "--ignore-submodules=none"

func (w *Workspace) diffTree(ctx context.Context, repo git.Repo, from, to string, options ...string) (string, error) {
	a, err := w.resolveCommit(ctx, from)
	if err != nil {
		return "", err
	}
	b, err := w.resolveCommit(ctx, to)
	if err != nil || a.tree == b.tree {
		return "", err
	}
	out, err := repo.Pipe(ctx, nil, append(append([]string{"diff-tree", "-r", "-z", "--find-renames", allSubmodules}, options...), a.tree, b.tree)...)
	return string(out), err
}

// diffAsText is diffTree with UTF-16 files, which git treats as binary, converted to UTF-8.
func (w *Workspace) diffAsText(ctx context.Context, repo git.Repo, from, to string, options ...string) (string, error) {
	out, err := w.diffTree(ctx, repo, from, to, options...)
	if err != nil || !strings.Contains(out, "\nBinary files ") {
		return out, err
	}
	fromRevision, fromErr := w.resolveCommit(ctx, from)
	toRevision, toErr := w.resolveCommit(ctx, to)
	changes, err := w.listChanges(ctx, fromRevision.commit, to)
	if err := errors.Join(fromErr, toErr, err); err != nil {
		return "", err
	}
	fromEdits, toEdits := map[string]treeEdit{}, map[string]treeEdit{}
	for _, c := range changes {
		before, wasUTF16 := decodeUTF16(c.before.text)
		after, isUTF16 := decodeUTF16(c.after.text)
		if before == after { // only the encoding differs, so the file stays a binary difference
			continue
		}
		if wasUTF16 {
			fromEdits[c.path] = treeEdit{mode: c.before.mode, content: before}
		}
		if isUTF16 {
			toEdits[c.path] = treeEdit{mode: c.after.mode, content: after}
		}
	}
	from, fromErr = w.deriveCommit(ctx, fromRevision, fromEdits, "Convert to UTF-8")
	to, toErr = w.deriveCommit(ctx, toRevision, toEdits, "Convert to UTF-8")
	if err := errors.Join(fromErr, toErr); err != nil {
		return "", err
	}
	return w.diffTree(ctx, repo, from, to, options...)
}

// decodeUTF16 converts content to UTF-8 if it is UTF-16 with a byte-order mark. Otherwise it returns content and false.
func decodeUTF16(content string) (text string, ok bool) {
	text, err := unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().String(content)
	if err != nil || content == "" {
		return content, false
	}
	return text, true
}
