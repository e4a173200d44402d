package sandbox

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// supervisor is the first process in a sandbox. It reads scripts that end in NUL, runs each in
// a process group of its own with input from descriptor 4, and reports "number code" on
// descriptor 3. An empty script stops the last one, and killAllRequest kills all other processes of its
// PID namespace. When its input closes, as it does if the parent exits, it kills every script. $1 limits the
// thread count, which contains a fork bomb until the watchdog detects it, $2 limits the size of a file
// in KiB, and $3 is bash.
const supervisor = `
exec 5>&2 2>/dev/null
ulimit -c 0; ulimit -u "$1"; ulimit -f "$2"; echo 1000 >/proc/self/oom_score_adj
set -m; n=0; groups=
echo 0 0 >&3
while LC_ALL=C IFS= read -r -d '' script; do
	if [ -z "$script" ]; then kill -KILL -- "-$!"; echo "$n 137" >&3; continue; fi
	if [ "$$ $script" = "1 ` + killAllRequest + `" ]; then
		while kill -KILL -1; do wait; done; groups=; echo "-1 0" >&3; continue
	fi
	n=$((n+1))
	{
		trap : HUP INT QUIT TERM # outlive a script's "kill 0", to report it
		if [ "${#script}" -lt 30000 ]; then (exec -a bash "$3" -c -- "$script" <&4 2>&5 3>&- 4<&- 5>&-)
		else (exec <&4 2>&5 3>&- 4<&- 5>&-; eval "$script"); fi
		echo "$n $?" >&3
	} &
	groups="$groups -$!"
done
kill -KILL -- $groups
`

// killAllRequest is a comment, which is never sent as a script. The supervisor reports it under killAllNumber.
const (
	killAllRequest = "#"
	killAllNumber  = -1
)

const (
	exitTimeout    = 124
	exitKilled     = 137
	maxStdoutBytes = 16 << 20
	maxFileKB      = 4 << 20
)

// Session is one sandbox kept alive over several commands. They share its processes,
// loopback network and /tmp; each starts in Dir with the same environment.
type Session struct {
	cmd            *exec.Cmd
	timeout        time.Duration
	tempDir        string
	scripts        *os.File
	output, stdout *capture
	reports        chan report
	ended          chan struct{}
	stop           context.CancelCauseFunc
	alive          context.Context
	close          func() error
	isIdle         atomic.Bool // only the supervisor is running

	mu           sync.Mutex // one command at a time
	commandCount int
}

type report struct{ number, code int }

// Start opens a session in the environment that c describes; it does not run c.Script.
// The session lasts until [Session.Close] or the end of ctx.
func (s *Sandbox) Start(ctx context.Context, c Command) (*Session, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	if c.Dir == "" {
		return nil, errors.New("sandbox: Command.Dir is empty")
	}
	n := &Session{timeout: cmp.Or(c.Timeout, s.opts.Timeout), reports: make(chan report, 16), ended: make(chan struct{})}
	n.alive, n.stop = context.WithCancelCause(ctx)
	n.close = sync.OnceValue(n.releaseResources)
	if err := n.startSupervisor(s, c); err != nil {
		close(n.ended)
		return nil, errors.Join(fmt.Errorf("%w: %w", ErrUnavailable, err), n.Close())
	}
	go n.enforceLimits(s.opts)
	if _, ok := n.waitForExitCode(ctx, 0); !ok {
		err := context.Cause(ctx)
		if err == nil {
			err = fmt.Errorf("%w: %s did not start: %s", ErrUnavailable, s.Name(), strings.TrimSpace(n.output.takeOutput()))
		}
		return nil, errors.Join(err, n.Close())
	}
	n.output.takeOutput() // discards startup warnings
	if err := n.runPrelude(ctx, c.Prelude); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func (n *Session) runPrelude(ctx context.Context, script string) error {
	if script == "" {
		return nil
	}
	result, err := n.Run(ctx, script)
	if err == nil && result.ExitCode != 0 {
		return fmt.Errorf("%w: a service exited with %d: %s", ErrUnavailable, result.ExitCode, strings.TrimSpace(result.Output))
	}
	return err
}

// buildCommand returns the supervisor's command line and environment, with tempDir as its temporary directory.
func (s *Sandbox) buildCommand(c Command, tempDir string) (cmd *exec.Cmd, data []string, err error) {
	if c.Dir, err = filepath.Abs(c.Dir); err != nil {
		return nil, nil, err
	}
	if !s.Remaps() || c.At == "" {
		c.At = c.Dir
	}
	v, err := s.buildEnvironment(c, tempDir)
	if err != nil {
		return nil, nil, err
	}
	var line commandLine
	switch {
	case s.bwrap != "":
		line, err = s.buildBubblewrapCommand(c, v.binds)
	case s.seatbelt != "":
		line.args = s.buildSeatbeltArgs(c, v.binds)
	}
	line.add(s.bash, "--norc", "-c")
	if c.isReusable { // a non-dumpable process cannot set its own OOM score
		line.add(`{ echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null; exec "$0" --norc -c "$@"`, supervisorPath)
	}
	line.add(supervisor, "bash", strconv.Itoa(s.opts.Processes+8192), strconv.Itoa(maxFileKB), s.bash)
	cmd = exec.CommandContext(context.Background(), line.args[0], line.args[1:]...) // the watchdog kills it
	cmd.Dir, cmd.Env = c.Dir, v.env
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd, line.data, err
}

func (n *Session) startSupervisor(s *Sandbox, c Command) (err error) {
	if !s.Remaps() {
		if n.tempDir, err = os.MkdirTemp("", "orchestrator-tmp-"); err != nil {
			return err
		}
	}
	var data []string
	if n.cmd, data, err = s.buildCommand(c, n.tempDir); err != nil {
		return err
	}
	var scripts, output, stdout, input, status, reports *os.File
	defer func() {
		for _, childEnd := range []*os.File{scripts, output, stdout, input, status} {
			_ = childEnd.Close()
		}
	}()
	if scripts, n.scripts, err = os.Pipe(); err != nil {
		return err
	}
	if n.output, output, err = newCapture(s.opts.OutputBytes); err != nil {
		return err
	}
	stdout = output
	if c.SplitStdout {
		if n.stdout, stdout, err = newCapture(maxStdoutBytes); err != nil {
			return err
		}
	}
	if input, err = createInputPipe(c.Stdin); err != nil {
		return err
	}
	if reports, status, err = os.Pipe(); err != nil {
		return err
	}
	go n.readReports(reports)
	n.cmd.Stdin, n.cmd.Stdout, n.cmd.Stderr, n.cmd.ExtraFiles = scripts, stdout, output, []*os.File{status, input}
	for _, text := range data {
		pipe, err := createInputPipe(text)
		if err != nil {
			return err
		}
		defer func() { _ = pipe.Close() }()
		n.cmd.ExtraFiles = append(n.cmd.ExtraFiles, pipe)
	}
	started := make(chan error)
	go func() {
		// Linux sends the signal for --die-with-parent when the starting thread ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := n.cmd.Start()
		started <- err
		if err == nil {
			_ = n.cmd.Wait() // the supervisor reports the exit codes
			close(n.ended)
		}
	}()
	return <-started
}

func createInputPipe(text string) (*os.File, error) {
	r, w, err := os.Pipe()
	if err == nil {
		go func() {
			_, _ = io.WriteString(w, text) // a command need not read its input
			_ = w.Close()
		}()
	}
	return r, err
}

func (n *Session) readReports(pipe *os.File) {
	defer func() { _ = pipe.Close() }()
	for lines := bufio.NewScanner(pipe); lines.Scan(); {
		var r report
		if _, err := fmt.Sscan(lines.Text(), &r.number, &r.code); err != nil {
			continue
		}
		select {
		case n.reports <- r:
		case <-n.ended:
			return
		}
	}
}

// waitForExitCode returns the exit code of the command with the given number, unless ctx or the session ends first.
func (n *Session) waitForExitCode(ctx context.Context, number int) (code int, ok bool) {
	for {
		select {
		case r := <-n.reports:
			if r.number == number {
				return r.code, true
			}
		case <-ctx.Done():
			return 0, false
		case <-n.ended:
			return 0, false
		}
	}
}

// Run runs script and returns when it exits, without stopping its background processes,
// whose output is part of later results. A timeout kills only the script's process group.
// Exceeding the memory or process limit kills the whole session.
func (n *Session) Run(ctx context.Context, script string) (Result, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := context.Cause(n.alive); err != nil {
		return Result{}, fmt.Errorf("the sandbox session has ended: %w", err)
	}
	if strings.ContainsRune(script, 0) {
		return Result{ExitCode: 2, Output: "[not run: the command contains a NUL byte]\n"}, nil
	}
	timeoutCtx, cancel := context.WithTimeout(ctx, n.timeout)
	defer cancel()
	n.commandCount++
	if script == "" || script == killAllRequest {
		script = ":"
	}
	n.sendScript(script)
	code, finished := n.waitForExitCode(timeoutCtx, n.commandCount)
	if !finished {
		n.interruptCommand()
	}
	r := Result{ExitCode: code, Output: n.output.takeOutput(), Stdout: n.stdout.takeOutput()}
	cause := context.Cause(n.alive)
	switch _, overLimit := errors.AsType[limitError](cause); {
	case finished:
		r.appendNote(findHint(r))
	case ctx.Err() != nil:
		return Result{}, context.Cause(ctx)
	case overLimit:
		r.ExitCode = exitKilled
		r.appendNote("stopped: " + cause.Error())
	case timeoutCtx.Err() != nil:
		r.ExitCode, r.TimedOut = exitTimeout, true
		r.appendNote(fmt.Sprintf("timed out after %s; commands get no input, and a server must run in the background", n.timeout))
	default:
		return Result{}, cmp.Or(cause, errKilled)
	}
	return r, nil
}

var errKilled = fmt.Errorf("%w: it was killed while a command ran", ErrUnavailable)

func (n *Session) sendScript(script string) {
	_ = n.scripts.SetWriteDeadline(time.Now().Add(n.timeout + time.Second))
	_, _ = io.WriteString(n.scripts, script+"\x00") // waitForExitCode detects a supervisor that has exited
}

// interruptCommand kills the running command and waits until it has exited.
func (n *Session) interruptCommand() {
	n.sendScript("")
	ctx, cancel := context.WithTimeout(context.Background(), gracePeriod)
	defer cancel()
	n.waitForExitCode(ctx, n.commandCount)
}

// Close kills every process in the session. Further calls do nothing.
func (n *Session) Close() error { return n.close() }

func (n *Session) releaseResources() error {
	n.stop(os.ErrClosed)
	<-n.ended
	_ = n.scripts.Close()
	n.output.close()
	n.stdout.close()
	return RemoveAll(n.tempDir)
}

// RemoveAll is [os.RemoveAll] for a directory from which commands may have removed permissions.
func RemoveAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	RestorePermissions(dir)
	return os.RemoveAll(dir)
}

// RestorePermissions gives the owner full access to dir and its subdirectories. It follows no link.
func RestorePermissions(dir string) {
	_ = filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o755) // a later operation reports the missing permission
		}
		return nil
	})
}
