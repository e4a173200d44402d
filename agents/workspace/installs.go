package workspace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/orchestrator/orchestrator/agents/sandbox"
)

// An unused install is removed after maxIdleTime, or sooner if there are more than
// maxInstallCount installs or the disk has less than minFreeBytes available.
const (
	maxIdleTime     = time.Hour
	maxInstallCount = 32
	minFreeBytes    = 10 << 30
)

// Installs lets workspaces with the same base and setup commands share one run of those commands. Each workspace
// still has its own checkout and commits. It has no effect if the sandbox cannot mount the shared files
// read-only. The zero value is ready to use, and is safe for concurrent use.
type Installs struct {
	mu          sync.Mutex
	installs    []*install // from the least recently used
	expiryTimer *time.Timer
}

// install is a workspace in which only the setup commands run.
type install struct {
	key       string
	userCount int
	idleSince time.Time

	lock     chan struct{} // held while template is created or copied
	template *Workspace
}

// attachInstall gives w the dependencies of the matching install, which it creates if necessary.
func (s *Installs) attachInstall(ctx context.Context, w *Workspace) (err error) {
	opts := w.opts
	i := s.acquireInstall(fmt.Sprintf("%q %q %t %q %q", w.base.commit, w.SandboxDir(), opts.Isolated, opts.Setup, opts.NotSecret))
	w.releaseInstall = func() error { return s.releaseInstall(i) }
	select {
	case i.lock <- struct{}{}:
		defer func() { <-i.lock }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if i.template == nil {
		opts.Installs, opts.Services, opts.Commit = nil, nil, w.base.commit
		if i.template, err = openWorkspace(ctx, opts); err != nil {
			return err
		}
	}
	w.deps = i.template.deps
	return errors.Join(w.writeExcludes(), w.restoreSetupFiles(ctx))
}

func (s *Installs) acquireInstall(key string) *install {
	s.mu.Lock()
	defer s.mu.Unlock()
	acquired := &install{key: key, lock: make(chan struct{}, 1)}
	if index := slices.IndexFunc(s.installs, func(i *install) bool { return i.key == key }); index >= 0 {
		acquired = s.installs[index]
		s.installs = slices.Delete(s.installs, index, index+1)
	}
	acquired.userCount++
	s.installs = append(s.installs, acquired)
	return acquired
}

func (s *Installs) releaseInstall(i *install) error {
	s.mu.Lock()
	i.userCount--
	i.idleSince = time.Now()
	if s.expiryTimer == nil {
		s.expiryTimer = time.AfterFunc(maxIdleTime, func() { _ = s.evictInstalls(maxInstallCount) }) // RemoveAbandoned removes any remainder
	}
	s.expiryTimer.Reset(maxIdleTime)
	s.mu.Unlock()
	return s.evictInstalls(maxInstallCount)
}

// evictInstalls removes the unused installs that have expired, that exceed maxCount, or whose disk is nearly full.
func (s *Installs) evictInstalls(maxCount int) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	count := len(s.installs)
	s.installs = slices.DeleteFunc(s.installs, func(i *install) bool {
		if i.userCount > 0 {
			return false
		}
		if i.template != nil {
			if count <= maxCount && sandbox.GetFreeBytes(i.template.root) >= minFreeBytes && time.Since(i.idleSince) < maxIdleTime {
				return false
			}
			err = errors.Join(err, i.template.Close())
		}
		count--
		return true
	})
	return err
}

// Close removes the installs. Close the workspaces that use them first.
func (s *Installs) Close() error { return s.evictInstalls(0) }
