package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/orchestrator/orchestrator/internal/process"
)

// gracePeriod limits the wait for a process to exit after its stdin closes, and for its
// background processes to close its output.
const gracePeriod = 2 * time.Second

// child is a started process of the program.
type child struct {
	stdin   io.WriteCloser
	stdout  *resultWriter
	stderr  *tailWriter
	cancel  context.CancelFunc
	exited  chan struct{}
	exitErr error // valid after exited is closed
}

func startChild(options Options, env []string) (*child, error) {
	ctx, cancel := context.WithCancel(context.Background())
	c := &child{stdout: newResultWriter(options), stderr: &tailWriter{}, cancel: cancel, exited: make(chan struct{})}
	cmd := exec.CommandContext(ctx, options.Args[0], options.Args[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = options.Dir, c.stdout, c.stderr, gracePeriod
	cmd.Env = append(cmd.Environ(), env...)
	closeGroup, err := c.startInGroup(cmd)
	if err != nil {
		cancel()
		return nil, fmt.Errorf("%w: %w%s", ErrCannotStart, err, suggestFix(options.Args[0], err))
	}
	go func() {
		if err := cmd.Wait(); !errors.Is(err, exec.ErrWaitDelay) {
			c.exitErr = err
		}
		closeGroup()
		cancel()
		c.stdout.flush()
		close(c.exited)
	}()
	return c, nil
}

// startInGroup starts cmd in a new process group, which closeGroup kills. The group also ends if
// this process is killed: its leader blocks on a pipe from this process, then kills the group.
func (c *child) startInGroup(cmd *exec.Cmd) (closeGroup func(), err error) {
	leader := exec.CommandContext(context.Background(), "/bin/sh", "-c", `trap "" HUP INT TERM; read _; kill -s KILL 0`)
	leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := leader.StdinPipe(); err != nil {
		return nil, err
	}
	if err := leader.Start(); err != nil {
		return nil, err
	}
	killGroup := func() { _ = syscall.Kill(-leader.Process.Pid, syscall.SIGKILL) }
	closeGroup = func() {
		killGroup()
		_ = leader.Wait() // reports the kill
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: leader.Process.Pid}
	cmd.Cancel = func() error {
		process.KillDescendants(cmd.Process.Pid) // they may be in other groups
		killGroup()
		return cmd.Process.Kill()
	}
	c.stdin, err = cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		closeGroup()
		return nil, err
	}
	return closeGroup, nil
}

// suggestFix returns a hint to append to err, the error from starting program.
func suggestFix(program string, err error) string {
	_, statErr := os.Stat(program)
	switch {
	case errors.Is(err, os.ErrPermission):
		return "; make it executable with chmod +x, or put its interpreter first"
	case statErr == nil && !strings.Contains(program, "/"):
		return "; write ./" + program + " for the file in this directory"
	case statErr == nil:
		return "; check its #! line, which must not end in CRLF, or put its interpreter first"
	case strings.Contains(program, " "):
		return "; pass its arguments without enclosing quotes, or use sh -c"
	}
	return ""
}

// writeRequest ignores errors, because a program may exit without reading its stdin.
func (c *child) writeRequest(request []byte, closeStdin bool) {
	_, _ = c.stdin.Write(append(slices.Clip(request), '\n'))
	if closeStdin {
		_ = c.stdin.Close()
	}
}

func (c *child) hasExited() bool {
	select {
	case <-c.exited:
		return true
	default:
		return false
	}
}

func (c *child) kill() {
	c.cancel()
	<-c.exited
}

func (c *child) stop() {
	_ = c.stdin.Close() // fails if the process has exited
	select {
	case <-c.exited:
	case <-time.After(gracePeriod):
		c.kill()
	}
}

func (c *child) newFailure(reason error) *Failure {
	return &Failure{Reason: reason.Error(), Stderr: c.stderr.String()}
}
