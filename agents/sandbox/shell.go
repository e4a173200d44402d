package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
)

// supervisorPath is where a reusable session has a copy of bash that can be executed but not read. Linux makes a process
// that executes such a file non-dumpable, so that no command can trace it or open its memory or descriptors.
const supervisorPath = "/run/orchestrator-supervisor"

// protectionTest succeeds if commands cannot access the supervisor.
const protectionTest = "test -d /proc/1 && ! : 2>/dev/null </proc/1/environ"

// Shell runs a series of commands as [Sandbox.Run] does, but keeps the sandbox between them where that is safe, because
// starting one takes much longer than most commands. No process outlives a command. Files in /tmp and in the home
// directory may, so a Shell is not for commands that must be independent. It is not safe for concurrent use.
type Shell struct {
	sandbox *Sandbox
	session *Session
	// key identifies the environment of session.
	key string
	// isUnprotected means that this system does not protect the supervisor, which could then leave processes running.
	isUnprotected bool
}

// NewShell returns a shell that starts its sandbox on first use. The caller must close it.
func (s *Sandbox) NewShell() *Shell { return &Shell{sandbox: s} }

// Run runs c and kills every process that it started.
func (h *Shell) Run(ctx context.Context, c Command) (Result, error) {
	if err := cmp.Or(context.Cause(ctx), h.prepareSession(ctx, c)); err != nil {
		return Result{}, err
	}
	if h.session == nil {
		return h.sandbox.Run(ctx, c)
	}
	h.session.isIdle.Store(false)
	h.session.timeout = cmp.Or(c.Timeout, h.sandbox.opts.Timeout)
	result, err := h.session.Run(ctx, c.Script)
	if err != nil || !h.session.killLeftoverProcesses() {
		return result, errors.Join(err, h.Close())
	}
	return result, nil
}

// prepareSession sets h.session to a session with the environment of c, or to nil if c needs a sandbox of its own.
func (h *Shell) prepareSession(ctx context.Context, c Command) (err error) {
	key := h.formatKey(c)
	if h.session != nil && h.key == key && h.session.alive.Err() == nil {
		return nil
	}
	if err := h.Close(); err != nil || h.isUnprotected || !h.sandbox.Remaps() || c.Prelude != "" || c.Stdin != "" {
		return err
	}
	c.isReusable = true
	ctx = context.WithoutCancel(ctx) // the session outlives this command
	if h.session, err = h.sandbox.Start(ctx, c); err == nil {
		h.key = key
		if result, err := h.session.Run(ctx, protectionTest); err == nil && result.ExitCode == 0 {
			return nil
		}
	}
	h.isUnprotected = true // Sandbox.Run reports any failure that has another cause
	return h.Close()
}

// formatKey returns the environment of c as text. It includes the inodes of the hidden paths, because replacing one removes its mask.
func (h *Shell) formatKey(c Command) string {
	c.Script, c.Timeout = "", 0
	key := fmt.Sprintf("%#v", c)
	for _, path := range h.sandbox.opts.Hidden {
		var stat syscall.Stat_t
		_ = syscall.Stat(path, &stat) // a path that does not exist has inode 0
		key += fmt.Sprint(" ", stat.Ino)
	}
	return key
}

// Close ends the sandbox. The next command starts another.
func (h *Shell) Close() error {
	session := h.session
	if session == nil {
		return nil
	}
	h.session = nil
	return session.Close()
}

// addProtectedSupervisor makes the first process of line a copy of bash at supervisorPath.
func (s *Sandbox) addProtectedSupervisor(line *commandLine) error {
	program, err := os.ReadFile(s.bash)
	line.add("--perms", "0111")
	line.addFile(supervisorPath, string(program))
	return err
}

// killLeftoverProcesses kills every process but the supervisor, discards their output, and reports whether they have exited.
func (n *Session) killLeftoverProcesses() bool {
	ctx, cancel := context.WithTimeout(n.alive, gracePeriod)
	defer cancel()
	n.sendScript(killAllRequest)
	_, ok := n.waitForExitCode(ctx, killAllNumber)
	n.output.takeOutput()
	n.stdout.takeOutput()
	n.isIdle.Store(ok)
	return ok
}
