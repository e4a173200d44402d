package workspace

import (
	"errors"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// statCache holds the metadata that the tracked files had when they equalled the head commit, by directory. Comparing
// it with the checkout takes one pass, where git takes one for each of ls-files, read-tree and clean. It is kept in
// memory and includes change times, which a command cannot set. A nil cache knows nothing.
type statCache map[string]*cachedDirectory

type cachedDirectory struct {
	mode           uint32
	files          map[string]fileStat // by base name
	subdirectories map[string]bool     // the base names of those with tracked files
	// cleanStat is the metadata with which the directory was last found to have exactly the tracked entries.
	cleanStat fileStat
}

type fileStat struct {
	inode                     uint64
	size, modTime, changeTime int64
	mode                      uint32
}

func newFileStat(stat *unix.Stat_t) fileStat {
	return fileStat{stat.Ino, stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano(), uint32(stat.Mode)} //nolint:unconvert // uint16 on macOS
}

// treeStatus is how the checkout differs from the head commit.
type treeStatus struct {
	// isKnown is false if only git can tell, as after a deletion. The other fields are then empty.
	isKnown bool
	// modified are the tracked files whose metadata changed. Their content may be the same.
	modified map[string]fileStat
	// untracked are the topmost untracked paths, including ignored ones, but not the dependencies.
	untracked []string
}

func (s treeStatus) isUnmodified() bool { return s.isKnown && len(s.modified) == 0 }

func (s treeStatus) isClean() bool { return s.isUnmodified() && len(s.untracked) == 0 }

func (s treeStatus) countModifiedBytes() (total int64) {
	for _, stat := range s.modified {
		total += stat.size
	}
	return total
}

var errStaleCache = errors.New("the checkout's directories differ from the stat cache")

// scanTree compares the checkout with w.stats.
func (w *Workspace) scanTree() treeStatus {
	status := treeStatus{isKnown: true, modified: map[string]fileStat{}}
	excluded := append(w.deps.listPaths(), ".git")
	var mu sync.Mutex
	err := visitDirectories(w.Dir(), slices.Collect(maps.Keys(w.stats)), func(name string, dir *os.File) error {
		return w.stats[name].scanEntries(dir, w.settledTime, func(base string, modified *fileStat) {
			mu.Lock()
			defer mu.Unlock()
			if child := path.Join(name, base); modified != nil {
				status.modified[child] = *modified
			} else if !slices.Contains(excluded, child) {
				status.untracked = append(status.untracked, child)
			}
		})
	})
	if err != nil || w.stats == nil {
		return treeStatus{}
	}
	return status
}

// scanEntries calls report for each tracked file of dir whose metadata differs from d, and with nil for each untracked entry.
// Any later change to dir has a change time after settledTime.
func (d *cachedDirectory) scanEntries(dir *os.File, settledTime int64, report func(base string, modified *fileStat)) error {
	var stat unix.Stat_t
	descriptor, trackedCount := int(dir.Fd()), 0
	if unix.Fstat(descriptor, &stat) != nil || newFileStat(&stat).mode != d.mode || d.mode&0o700 != 0o700 {
		return errStaleCache
	}
	directoryStat := newFileStat(&stat)
	names, err := d.listNames(dir, directoryStat)
	if err != nil {
		return err
	}
	for _, base := range names {
		switch expected, isFile := d.files[base]; {
		case d.subdirectories[base]:
		case !isFile:
			report(base, nil)
			continue
		case unix.Fstatat(descriptor, base, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil || stat.Mode&unix.S_IFMT == unix.S_IFDIR:
			return errStaleCache
		case newFileStat(&stat) != expected:
			report(base, new(newFileStat(&stat)))
		}
		trackedCount++
	}
	if trackedCount != len(d.files)+len(d.subdirectories) {
		return errStaleCache
	}
	if trackedCount == len(names) && directoryStat.changeTime <= settledTime {
		d.cleanStat = directoryStat
	}
	return nil
}

// listNames returns the base names of the entries of dir, whose metadata is stat. It reads dir only if that has changed.
func (d *cachedDirectory) listNames(dir *os.File, stat fileStat) ([]string, error) {
	if stat != d.cleanStat {
		return dir.Readdirnames(0)
	}
	names := make([]string, 0, len(d.files)+len(d.subdirectories))
	return slices.AppendSeq(slices.AppendSeq(names, maps.Keys(d.files)), maps.Keys(d.subdirectories)), nil
}

// visitDirectories opens each of the named directories under root and calls visit, concurrently. A link is an error.
func visitDirectories(root string, names []string, visit func(name string, dir *os.File) error) error {
	var group errgroup.Group
	for chunk := range slices.Chunk(names, len(names)/runtime.GOMAXPROCS(0)+1) {
		group.Go(func() error {
			for _, name := range chunk {
				descriptor, err := unix.Open(root+"/"+name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
				if err != nil {
					return err
				}
				dir := os.NewFile(uintptr(descriptor), name)
				if err := errors.Join(visit(name, dir), dir.Close()); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// hasSubmodules reports whether .gitmodules is tracked. The cache omits submodules, so only git detects that one was removed.
func (c statCache) hasSubmodules() bool {
	if c == nil {
		return false
	}
	_, found := c["."].files[".gitmodules"]
	return found
}

// addDirectory returns the entry of the directory called name, which it adds with its parents if necessary.
func (c statCache) addDirectory(name string) *cachedDirectory {
	if c[name] == nil {
		c[name] = &cachedDirectory{files: map[string]fileStat{}, subdirectories: map[string]bool{}}
		if name != "." {
			c.addDirectory(path.Dir(name)).subdirectories[path.Base(name)] = true
		}
	}
	return c[name]
}

// removeFile removes the file called name, and the directories that it leaves empty.
func (c statCache) removeFile(name string) {
	dir := path.Dir(name)
	if c[dir] == nil {
		return
	}
	delete(c[dir].files, path.Base(name))
	c[dir].cleanStat = fileStat{}
	for ; dir != "." && len(c[dir].files)+len(c[dir].subdirectories) == 0; dir = path.Dir(dir) {
		delete(c, dir)
		delete(c[path.Dir(dir)].subdirectories, path.Base(dir))
		c[path.Dir(dir)].cleanStat = fileStat{}
	}
}

// recordFiles stores the metadata of the named files under root, and returns the latest of their change times.
func (c statCache) recordFiles(root string, names []string) (latestChange int64, err error) {
	basesByDirectory := map[string][]string{".": nil}
	c.addDirectory(".")
	for _, name := range names {
		dir := path.Dir(name)
		basesByDirectory[dir] = append(basesByDirectory[dir], path.Base(name))
	}
	for _, dir := range slices.Collect(maps.Keys(basesByDirectory)) {
		for c.addDirectory(dir); dir != "."; dir = path.Dir(dir) {
			basesByDirectory[dir] = slices.Clip(basesByDirectory[dir]) // adds each parent, whose mode is recorded too
		}
	}
	var mu sync.Mutex
	err = visitDirectories(root, slices.Collect(maps.Keys(basesByDirectory)), func(name string, dir *os.File) error {
		var stat unix.Stat_t
		var latest int64
		descriptor := int(dir.Fd())
		err := unix.Fstat(descriptor, &stat)
		c[name].mode = newFileStat(&stat).mode
		for _, base := range basesByDirectory[name] {
			err = errors.Join(err, unix.Fstatat(descriptor, base, &stat, unix.AT_SYMLINK_NOFOLLOW))
			c[name].files[base], latest = newFileStat(&stat), max(latest, stat.Ctim.Nano())
		}
		mu.Lock()
		defer mu.Unlock()
		latestChange = max(latestChange, latest)
		return err
	})
	return latestChange, err
}

// waitForClock reports whether the clock of the file system of dir passes timestamp, in nanoseconds, within a few ticks.
// Until it does, a write could leave a file's timestamps unchanged.
func waitForClock(dir string, timestamp int64) bool {
	const maxAttempts = 25
	marker := filepath.Join(dir, "clock")
	for attempt := range maxAttempts {
		if attempt > 1 { // since Linux 6.13 a write after a stat gets a precise timestamp
			time.Sleep(time.Millisecond)
		}
		var stat unix.Stat_t
		if os.WriteFile(marker, []byte{0}, 0o600) == nil && unix.Stat(marker, &stat) == nil && stat.Ctim.Nano() > timestamp {
			return true
		}
	}
	return false
}
