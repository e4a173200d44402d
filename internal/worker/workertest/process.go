package workertest

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/orchestrator/orchestrator/internal/testutil"
)

// Process is one execution of the binary. Key is its API key, which identifies its calls.
type Process struct {
	Key string
	// Done is closed when the process has exited.
	Done chan struct{}

	cluster *Cluster
	cmd     *exec.Cmd
}

// Start starts the binary in dir, or outside any repository if dir is empty. It is killed when the test ends.
func (r *Cluster) Start(dir string, args ...string) *Process {
	p := &Process{Key: fmt.Sprintf("sk-process-%08d", r.serial.Add(1)), Done: make(chan struct{}), cluster: r}
	log, err := os.Create(filepath.Join(r.home, p.Key))
	testutil.RequireNoError(r.t, err)
	defer log.Close()
	p.cmd = exec.CommandContext(r.t.Context(), r.Command[0],
		slices.Concat(r.Command[1:], args)...) //nolint:gosec // the arguments come from the test
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = cmp.Or(dir, r.home), log, log
	p.cmd.Env = slices.Concat(r.server.Env(), r.Env, []string{
		"OPENAI_API_KEY=" + p.Key, "ORCHESTRATOR_STORE=" + r.location, "HOME=" + r.home, "TMPDIR=" + r.Temp, "PATH=" + os.Getenv("PATH"),
	})
	testutil.RequireNoError(r.t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // Process.Wait returns the exit code
		close(p.Done)
	}()
	r.t.Cleanup(func() { <-p.Done })
	return p
}

// SendSignal sends a signal, unless the process has exited.
func (p *Process) SendSignal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Pause sends SIGSTOP and waits until every thread has stopped, because the signal is delivered asynchronously.
func (p *Process) Pause() {
	p.cluster.t.Helper()
	p.SendSignal(syscall.SIGSTOP)
	_, err := syscall.Wait4(p.cmd.Process.Pid, nil, syscall.WUNTRACED, nil)
	testutil.RequireNoError(p.cluster.t, err)
}

// HasExited reports whether the process has exited.
func (p *Process) HasExited() bool {
	select {
	case <-p.Done:
		return true
	default:
		return false
	}
}

// Wait waits for the exit, and returns the exit code, or -1 after a kill.
func (p *Process) Wait() int {
	p.cluster.t.Helper()
	select {
	case <-p.Done:
	case <-time.After(timeout):
		p.cluster.t.Fatalf("%v did not exit:\n%s", p.cmd.Args, p.ReadOutput())
	}
	return p.cmd.ProcessState.ExitCode()
}

// ExpectExitCode waits for the exit, fails the test unless the exit code is code, and returns the output.
func (p *Process) ExpectExitCode(code int) string {
	p.cluster.t.Helper()
	if got := p.Wait(); got != code {
		p.cluster.t.Fatalf("%v exited with %d, expected %d:\n%s", p.cmd.Args, got, code, p.ReadOutput())
	}
	return p.ReadOutput()
}

// ReadOutput returns the process's stdout and stderr so far.
func (p *Process) ReadOutput() string {
	text, err := os.ReadFile(filepath.Join(p.cluster.home, p.Key))
	testutil.RequireNoError(p.cluster.t, err)
	return string(text)
}

// PID is the process's ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// CPUTime returns the CPU time of an exited process, including the children that it waited for.
func (p *Process) CPUTime() time.Duration {
	return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
}
