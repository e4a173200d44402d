package workspace

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/internal/git"
)

// IsIgnored reports whether a new file called name would be excluded from commits.
func (w *Workspace) IsIgnored(ctx context.Context, name string) (bool, error) {
	return w.git.Test(ctx, "check-ignore", "--quiet", "--", "./"+name)
}

// ListIgnored returns the ignored files in the checkout, except those that the setup commands installed.
func (w *Workspace) ListIgnored(ctx context.Context) ([]string, error) {
	defer w.mu.Unlock()
	if err := w.lockFiles(ctx); err != nil {
		return nil, err
	}
	if status := w.scanTree(); status.isKnown && len(status.untracked) == 0 {
		return nil, nil
	}
	untracked, err := w.listUntracked(ctx, w.git)
	if err != nil {
		return nil, err
	}
	visible, err := listPaths(ctx, w.git, "ls-files", "-z", "--others", "--exclude-standard")
	isVisible := map[string]bool{}
	for _, name := range visible {
		isVisible[name] = true
	}
	var ignored []string
	for _, name := range untracked {
		if !isVisible[name] {
			ignored = append(ignored, name)
		}
	}
	return ignored, err
}

// exitCodeFatal is the exit code with which git rejects its input.
const exitCodeFatal = 128

// addMovedFiles adds to present the untracked files that have the base name and the content of one of removed, and are
// ignored only if that one is. Moving a directory would otherwise delete the ignored files and the executables that it tracks.
func (w *Workspace) addMovedFiles(ctx context.Context, repo git.Repo, removed []string, present map[string]os.FileInfo) error {
	removed = slices.DeleteFunc(slices.Clone(removed), func(name string) bool { return present[name] != nil })
	if len(removed) == 0 {
		return nil
	}
	entries, err := w.listEntries(ctx, w.head.commit)
	if err != nil {
		return err
	}
	sources := map[string][]entry{} // by base name
	for _, name := range removed {
		if e, found := findEntry(entries, name); found {
			sources[path.Base(name)] = append(sources[path.Base(name)], e)
		}
	}
	untracked, err := w.listUntracked(ctx, repo)
	if err != nil {
		return err
	}
	untracked = slices.DeleteFunc(untracked, func(name string) bool { return sources[path.Base(name)] == nil || present[name] != nil })
	if len(untracked) == 0 {
		return nil
	}
	isIgnored, err := selectIgnored(ctx, repo, slices.Concat(removed, untracked))
	if git.Exited(err, exitCodeFatal) { // a link has replaced the directory of one of removed, so no move is assumed
		return nil
	} else if err != nil {
		return err
	}
	for _, name := range untracked {
		// An ignored copy of a file that is not ignored is build output.
		candidates := slices.DeleteFunc(slices.Clone(sources[path.Base(name)]), func(e entry) bool { return isIgnored[name] && !isIgnored[e.Path] })
		texts, err := readObjects(ctx, repo, listBlobIDs(candidates))
		if err != nil {
			return err
		}
		info, err := statFile(w.Dir(), name)
		if err != nil || !info.Mode().IsRegular() || !slices.ContainsFunc(texts, func(text string) bool { return int64(len(text)) == info.Size() }) {
			continue
		}
		if content, err := os.ReadFile(filepath.Join(w.Dir(), name)); err == nil && slices.Contains(texts, string(content)) {
			present[name] = info
		}
	}
	return nil
}

// selectIgnored returns those of names that match the ignore rules, whether they are tracked or not.
func selectIgnored(ctx context.Context, repo git.Repo, names []string) (map[string]bool, error) {
	request := "./" + strings.Join(names, "\x00./") // the prefix disables pathspec magic
	out, err := repo.Pipe(ctx, strings.NewReader(request), "check-ignore", "--no-index", "-z", "--stdin")
	if err != nil && !git.Exited(err, 1) { // 1 means that none matches
		return nil, err
	}
	isIgnored := map[string]bool{}
	for _, name := range git.SplitFields(string(out)) {
		isIgnored[strings.TrimPrefix(name, "./")] = true
	}
	return isIgnored, nil
}

// listUntracked returns the untracked files, ignored or not, except those that the setup commands installed.
func (w *Workspace) listUntracked(ctx context.Context, repo git.Repo) ([]string, error) {
	return listPaths(ctx, repo, append([]string{"ls-files", "-z", "--others"}, w.deps.formatExcludeFlags()...)...)
}

// listPaths runs a git command that prints NUL-terminated paths.
func listPaths(ctx context.Context, repo git.Repo, arguments ...string) ([]string, error) {
	output, err := repo.Run(ctx, arguments...)
	return git.SplitFields(output), err
}
