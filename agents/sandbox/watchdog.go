package sandbox

import (
	"fmt"
	"math"
	"syscall"
	"time"

	"github.com/orchestrator/orchestrator/internal/process"
)

const (
	// maxReservedBytes is the disk space that a command may not use, or half of the free space if that is less.
	maxReservedBytes = 256 << 20
	watchInterval    = 200 * time.Millisecond
	// gracePeriod is the time that the supervisor has to exit before it is killed.
	gracePeriod = 5 * time.Second
)

type limitError string

func (e limitError) Error() string { return string(e) }

// enforceLimits kills the session when it is closed or exceeds limits. It samples the process tree,
// because control groups need privileges, and resource limits apply to single processes,
// exempt root, and break runtimes that reserve far more memory than they use.
func (n *Session) enforceLimits(limits Options) {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	minFreeBytes := min(maxReservedBytes, GetFreeBytes(n.cmd.Dir)/2)
	for {
		select {
		case <-n.ended:
			n.stop(errKilled)
			return
		case <-n.alive.Done():
			n.killProcesses()
			return
		case <-ticker.C:
			if n.isIdle.Load() {
				continue
			}
			tree, residentKB := process.ListDescendants(n.cmd.Process.Pid), 0
			for _, p := range tree {
				residentKB += p.ResidentKB
			}
			switch {
			case len(tree) > limits.Processes:
				n.stop(limitError(fmt.Sprintf("more than %d processes (the sandbox setting processes)", limits.Processes)))
			case residentKB>>10 > limits.MemoryMB:
				n.stop(limitError(fmt.Sprintf("more than %d MB of memory (the sandbox setting memory_mb)", limits.MemoryMB)))
			case GetFreeBytes(n.cmd.Dir) < minFreeBytes:
				n.stop(limitError("the disk is nearly full: " + syscall.ENOSPC.Error()))
			}
		}
	}
}

func (n *Session) killProcesses() {
	if n.tempDir != "" { // without a PID namespace, processes that left their group would survive
		process.KillDescendants(n.cmd.Process.Pid)
	}
	_ = n.scripts.Close()
	select {
	case <-n.ended:
	case <-time.After(gracePeriod):
		_ = n.cmd.Process.Kill()
	}
}

// GetFreeBytes returns the number of bytes available on the file system of dir, or [math.MaxUint64] if it is unknown.
func GetFreeBytes(dir string) uint64 {
	var stat syscall.Statfs_t
	if err := syscall.Statfs(dir, &stat); err != nil || stat.Blocks == 0 { // some file systems report no size
		return math.MaxUint64
	}
	return stat.Bavail * uint64(stat.Bsize) //nolint:gosec // the block size is positive
}
