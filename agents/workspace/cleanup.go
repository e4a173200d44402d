package workspace

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/orchestrator/orchestrator/agents/sandbox"
)

const rootPrefix = "orchestrator-workspace-"

// createRoot creates a workspace directory in parent and locks it. The kernel releases the lock when the process exits.
func createRoot(parent string) (root string, lock *os.File, err error) {
	if parent, err = filepath.Abs(parent); err != nil {
		return "", nil, err
	}
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", nil, err
	}
	if parent, err = filepath.EvalSymlinks(parent); err != nil {
		return "", nil, err
	}
	if root, err = os.MkdirTemp(parent, rootPrefix); err != nil {
		return "", nil, err
	}
	lock, err = lockDir(root, syscall.LOCK_EX)
	return root, lock, err
}

func lockDir(dir string, operation int) (*os.File, error) {
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), operation); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

// largeIndexBytes is the size of git's index at about 5000 files.
const largeIndexBytes = 400 << 10

// removeRoot removes the workspace directory root and releases lock, which may be nil.
// Removing a large directory is slow, so a detached process does it and inherits the lock.
func removeRoot(root string, lock *os.File) error {
	defer func() { _ = lock.Close() }()
	if index, err := os.Stat(filepath.Join(root, "git", "index")); err != nil || index.Size() < largeIndexBytes {
		return sandbox.RemoveAll(root)
	}
	cmd := exec.CommandContext(context.Background(), "sh", "-c", `rm -rf "$1" || { chmod -R u+rwX "$1"; rm -rf "$1"; }`, "sh", root)
	cmd.Env, cmd.ExtraFiles = []string{"PATH=" + os.Getenv("PATH")}, []*os.File{lock}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() { _ = cmd.Wait() }() // RemoveAbandoned removes any remainder
	return nil
}

// RemoveAbandoned removes the workspaces in root whose processes have exited. root has the meaning of Options.Root.
func RemoveAbandoned(root string) error {
	root = cmp.Or(root, os.TempDir())
	entries, err := os.ReadDir(root)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		dir := filepath.Join(root, entry.Name())
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), rootPrefix) {
			continue
		}
		if children, _ := os.ReadDir(dir); len(children) == 0 {
			continue // its owner may be about to lock it
		}
		if lock, lockErr := lockDir(dir, syscall.LOCK_EX|syscall.LOCK_NB); lockErr == nil {
			err = errors.Join(err, removeRoot(dir, lock))
		}
	}
	return err
}
