package workspace

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/agents/sandbox"
	"github.com/orchestrator/orchestrator/internal/git"
)

// maxRestoredPaths limits the paths of git restore, which compares each with every entry of the index.
const maxRestoredPaths = 200

// ListFiles is [View.ListFiles] of the current commit.
func (w *Workspace) ListFiles(ctx context.Context) ([]File, error) {
	return w.View(w.Head()).ListFiles(ctx)
}

// Checkout makes the files exactly those of commit. It discards uncommitted edits and untracked
// files, including ignored ones, and keeps what the setup commands installed.
func (w *Workspace) Checkout(ctx context.Context, commit string) error {
	defer w.mu.Unlock()
	if err := w.lockFiles(ctx); err != nil {
		return err
	}
	rev, err := w.resolveCommit(ctx, commit)
	if err != nil {
		return err
	}
	return w.checkOutRevision(ctx, rev)
}

func (w *Workspace) checkOutRevision(ctx context.Context, rev revision) error {
	return w.resetTree(ctx, rev, w.scanTree())
}

// resetTree makes the files those of rev, and does only the work that status, their current state, requires.
func (w *Workspace) resetTree(ctx context.Context, rev revision, status treeStatus) error {
	if err := w.closeShell(); err != nil { // its mount points may be replaced
		return err
	}
	stats, previous := w.stats, w.head
	w.stats = nil // until the files equal the head again
	w.restorePermissions(status)
	var err error
	if names, ok := w.listRestorablePaths(ctx, rev, status); ok {
		err = w.withTrustedIndex(stats, status, func() error { return w.restorePaths(ctx, rev, names) })
	} else {
		stats, status = nil, treeStatus{}
		err = w.readTree(ctx, w.git, rev)
	}
	if err != nil {
		return err
	}
	err = w.setHead(rev)
	if !status.isClean() {
		err = errors.Join(err, w.removeUntracked(ctx))
	}
	w.updateStats(ctx, stats, previous, nil)
	return err
}

// restorePermissions resets the permissions of the directories that may have changed, according to status.
func (w *Workspace) restorePermissions(status treeStatus) {
	if !status.isKnown {
		sandbox.RestorePermissions(w.Dir())
	}
	for _, name := range status.untracked {
		sandbox.RestorePermissions(filepath.Join(w.Dir(), name))
	}
}

// listRestorablePaths returns the paths that differ between the head and rev, and whether writing only those checks out rev.
// It does not if a file is modified or redacted, or replaces a directory or the reverse.
func (w *Workspace) listRestorablePaths(ctx context.Context, rev revision, status treeStatus) (names []string, ok bool) {
	secretPaths := w.secrets.listPaths()
	if !status.isUnmodified() || len(secretPaths) != w.secretCount { // a file that is checked out may have become secret
		return nil, false
	}
	changes, err := w.listChangedPaths(ctx, w.head, rev)
	if err != nil || len(changes) > maxRestoredPaths {
		return nil, false
	}
	names = slices.Collect(maps.Keys(changes))
	return names, !hasOverlap(names) && !slices.ContainsFunc(secretPaths, func(name string) bool { return slices.Contains(names, name) })
}

// hasOverlap reports whether one of names equals or contains another on a file system that ignores case.
func hasOverlap(names []string) bool {
	prefixes := make([]string, len(names))
	for i, name := range names {
		prefixes[i] = strings.ToLower(name) + "/"
	}
	slices.Sort(prefixes)
	for i := 1; i < len(prefixes); i++ {
		if strings.HasPrefix(prefixes[i], prefixes[i-1]) {
			return true
		}
	}
	return false
}

// restorePaths makes the named paths those of rev, in the index and in the checkout.
func (w *Workspace) restorePaths(ctx context.Context, rev revision, names []string) error {
	if len(names) == 0 {
		return nil
	}
	_, err := w.git.With("GIT_LITERAL_PATHSPECS=1").Pipe(ctx, strings.NewReader(strings.Join(names, "\x00")),
		"restore", "--source="+rev.tree, "--staged", "--worktree", "--pathspec-from-file=-", "--pathspec-file-nul")
	return err
}

// updateStats sets w.stats to the metadata of the tracked files, which must equal the head. stats is nil, or is
// valid for the commit previous except for the files in modified. After any error w.stats is nil.
func (w *Workspace) updateStats(ctx context.Context, stats statCache, previous revision, modified map[string]fileStat) {
	var names []string
	var err error
	if stats == nil {
		var entries []entry
		entries, err = w.listEntries(ctx, w.head.commit)
		for _, e := range entries {
			names = append(names, e.Path)
		}
		stats = statCache{}
	} else {
		var isPresent map[string]bool
		isPresent, err = w.listChangedPaths(ctx, previous, w.head)
		for name := range modified {
			if _, isChanged := isPresent[name]; !isChanged {
				names = append(names, name)
			}
		}
		for name := range isPresent {
			stats.removeFile(name)
			if isPresent[name] {
				names = append(names, name)
			}
		}
	}
	w.stats, w.secretCount = nil, len(w.secrets.listPaths())
	if latestChange, recordErr := stats.recordFiles(w.Dir(), names); err == nil && recordErr == nil && waitForClock(w.root, latestChange) {
		w.stats, w.settledTime = stats, max(w.settledTime, latestChange)
	}
}

// readTree resets the index and the tracked files to rev.
func (w *Workspace) readTree(ctx context.Context, repo git.Repo, rev revision) error {
	// Git does not overwrite a modified file that is marked as unchanged.
	if err := updateIndex(ctx, repo, "--force-remove", w.secrets.listPaths()); err != nil {
		return err
	}
	if _, err := repo.Run(ctx, "read-tree", "--reset", "-u", rev.tree); err != nil {
		return err
	}
	return w.markSecretsUnchanged(ctx, repo)
}

func (w *Workspace) removeUntracked(ctx context.Context) error {
	_, err := w.git.Run(ctx, append([]string{"clean", "-ffdxq"}, w.deps.formatExcludeFlags()...)...)
	return err
}

func (w *Workspace) setHead(rev revision) error {
	w.head = rev
	w.revisions.store(rev.commit, rev)
	temporary := filepath.Join(w.gitDir(), "HEAD.next")
	if err := os.WriteFile(temporary, []byte(rev.commit+"\n"), 0o644); err != nil {
		return err
	}
	return os.Rename(temporary, filepath.Join(w.gitDir(), "HEAD"))
}
