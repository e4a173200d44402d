package workspace

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// cacheDirNames are the directories of a home that hold only downloads, and packages built from them. Maven's
// repository is not among them, because mvn install puts the project's own artifacts there.
var cacheDirNames = strings.Fields(`
	.cache/pip .cache/uv .cache/pypoetry/cache .cache/pypoetry/artifacts .cache/pdm Library/Caches/pip
	.npm/_cacache .local/share/pnpm/store Library/pnpm/store .bun/install/cache .cache/yarn .yarn/berry/cache .caches/corepack
	.caches/go-modules .caches/cargo-registry .caches/cargo-git .m2/wrapper .gradle/wrapper .gradle/caches/modules-2`)

// DownloadCache passes the package managers' caches of a closed workspace to the setup commands of a later one.
// Setup on one commit can thereby affect another commit, so use it only for workspaces in which no agent works.
// The zero value is ready to use, and is safe for concurrent use.
type DownloadCache struct {
	mu   sync.Mutex
	idle []cacheRoot
}

// A cacheRoot is a locked directory that holds the caches of one home while no workspace has them.
type cacheRoot struct {
	dir  string
	lock *os.File
}

// restoreCaches moves an idle set of caches, if there is one, to home.
func (c *DownloadCache) restoreCaches(home string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.idle) == 0 {
		return nil
	}
	root := c.idle[0]
	c.idle = c.idle[1:]
	moveCaches(root.dir, home)
	return removeRoot(root.dir, root.lock)
}

// saveCaches moves the caches out of home, to a new directory in parent.
func (c *DownloadCache) saveCaches(home, parent string) error {
	dir, lock, err := createRoot(parent)
	if err != nil {
		return err
	}
	moveCaches(home, dir)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.idle = append(c.idle, cacheRoot{dir, lock})
	return nil
}

// moveCaches follows no link in source. A cache that cannot be moved is downloaded again.
func moveCaches(source, target string) {
	for _, name := range cacheDirNames {
		if info, err := statFile(source, name); err == nil && info.IsDir() {
			_ = os.MkdirAll(filepath.Dir(filepath.Join(target, name)), 0o755)
			_ = os.Rename(filepath.Join(source, name), filepath.Join(target, name))
		}
	}
}

// Close removes the caches. Close the workspaces that use them first.
func (c *DownloadCache) Close() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, root := range c.idle {
		err = errors.Join(err, removeRoot(root.dir, root.lock))
	}
	c.idle = nil
	return err
}
