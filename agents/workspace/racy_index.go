package workspace

import (
	"errors"
	"os"
	"path"
	"path/filepath"
	"time"
)

// withTrustedIndex calls update, which runs one git command that replaces the index, and stops that command from
// rehashing the files that were written in the same second as the index ("racy git"). Git compares timestamps in whole
// seconds, so it cannot detect an edit later in that second; status can. The new index has its true timestamp.
// This is only an optimization, so an error in setting a timestamp leaves the index as it is.
func (w *Workspace) withTrustedIndex(stats statCache, status treeStatus, update func() error) error {
	index := filepath.Join(w.gitDir(), "index")
	original, err := os.Stat(index)
	if err != nil || !stats.isVisibleToGit(status) || os.Chtimes(index, time.Time{}, original.ModTime().Add(time.Second)) != nil {
		return update()
	}
	err = update()
	if current, statErr := os.Stat(index); statErr == nil && os.SameFile(original, current) && current.ModTime().After(original.ModTime()) {
		return errors.Join(err, os.Chtimes(index, time.Time{}, original.ModTime()))
	}
	return err
}

// isVisibleToGit reports whether git detects each modification in status from the metadata alone.
func (c statCache) isVisibleToGit(status treeStatus) bool {
	for name, stat := range status.modified {
		cached := c[path.Dir(name)].files[path.Base(name)]
		if stat.size == cached.size && stat.changeTime/int64(time.Second) <= cached.changeTime/int64(time.Second) {
			return false
		}
	}
	return status.isKnown
}
