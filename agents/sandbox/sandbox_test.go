package sandbox_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/orchestrator/orchestrator/agents/sandbox"
	"github.com/orchestrator/orchestrator/internal/testutil/gittest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func runCommand(t *testing.T, opts sandbox.Options, c sandbox.Command) sandbox.Result {
	t.Helper()
	if c.Dir == "" {
		c.Dir = t.TempDir()
	}
	r, err := must(sandbox.New(opts)).Run(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func forEachKind(t *testing.T, test func(*testing.T, sandbox.Options)) {
	for _, kind := range []sandbox.Kind{sandbox.Auto, sandbox.None} {
		t.Run(string(kind), func(t *testing.T) { test(t, sandbox.Options{Kind: kind}) })
	}
}

func requireLinux(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs bubblewrap")
	}
}

func TestRunReturnsOutputAndExitCode(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "dummy-key")
	forEachKind(t, func(t *testing.T, opts sandbox.Options) {
		for name, test := range map[string]struct {
			sandbox.Command
			expected sandbox.Result
		}{
			"both streams":  {sandbox.Command{Script: "echo a; echo b >&2; exit 7"}, sandbox.Result{ExitCode: 7, Output: "a\nb\n"}},
			"split streams": {sandbox.Command{Script: "echo a; echo b >&2", SplitStdout: true}, sandbox.Result{Output: "b\n", Stdout: "a\n"}},
			"empty script":  {},
			"input":         {sandbox.Command{Script: "wc -c | tr -d ' '", Stdin: strings.Repeat("x", 200000)}, sandbox.Result{Output: "200000\n"}},
			"no input":      {sandbox.Command{Script: "read name"}, sandbox.Result{ExitCode: 1}},
			"no terminal":   {sandbox.Command{Script: "test -t 0 || test -t 1"}, sandbox.Result{ExitCode: 1}},
			"no key":        {sandbox.Command{Script: "env | grep dummy-key"}, sandbox.Result{ExitCode: 1}},
			"variable":      {sandbox.Command{Script: "echo $A", Env: []string{"A=b"}}, sandbox.Result{Output: "b\n"}},
			"binary":        {sandbox.Command{Script: `printf 'a\0\377\033[31mb\a'`}, sandbox.Result{Output: "a\uFFFDb"}},
			"open pipe":     {sandbox.Command{Script: "sleep 999 & echo done"}, sandbox.Result{Output: "done\n"}},
			"kills itself":  {sandbox.Command{Script: "kill -9 $$"}, sandbox.Result{ExitCode: 137}},
			"kills group":   {sandbox.Command{Script: "trap 'kill 0' EXIT", Timeout: 20 * time.Second}, sandbox.Result{ExitCode: 143}},
			"long script": {sandbox.Command{Script: "#" + strings.Repeat("x", 140000) + "\necho end; exit 4"}, sandbox.Result{ExitCode: 4,
				Output: "end\n"}},
		} {
			if actual := runCommand(t, opts, test.Command); actual != test.expected {
				t.Errorf("%s: got %+v, expected %+v", name, actual, test.expected)
			}
		}
	})
}

func TestInteractiveCommandGetsAHint(t *testing.T) {
	r := runCommand(t, sandbox.Options{}, sandbox.Command{Script: "read name </dev/tty"})
	if r.ExitCode == 0 || !strings.Contains(r.Output, "no terminal") {
		t.Errorf("got %+v", r)
	}
}

func TestLongOutputKeepsHeadAndTail(t *testing.T) {
	r := runCommand(t, sandbox.Options{OutputBytes: 100}, sandbox.Command{Script: "echo start; yes é | head -c 3000000; echo end"})
	if !strings.HasPrefix(r.Output, "start\n") || !strings.HasSuffix(r.Output, "end\n") ||
		!strings.Contains(r.Output, "[2999910 bytes omitted]") || len(r.Output) > 140 || !utf8.ValidString(r.Output) {
		t.Errorf("got %q", r.Output)
	}
}

// watchPipe creates a named pipe in dir. The first channel closes when a process
// has opened it for writing, and the second when the last such process has exited.
func watchPipe(t *testing.T, dir string) (opened, closed chan struct{}) {
	path := filepath.Join(dir, "fifo")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	opened, closed = make(chan struct{}), make(chan struct{})
	go func() {
		pipe := must(os.Open(path))
		close(opened)
		_, _ = pipe.Read(make([]byte, 1))
		_ = pipe.Close()
		close(closed)
	}()
	return opened, closed
}

func waitUntilClosed(t *testing.T, description string, done <-chan struct{}) {
	t.Helper()
	select {
	case <-done:
	case <-time.After(time.Minute):
		t.Fatal("still waiting for", description)
	}
}

func TestTimeoutKeepsOutputAndKillsDescendants(t *testing.T) {
	forEachKind(t, func(t *testing.T, opts sandbox.Options) {
		t.Parallel()
		dir := t.TempDir()
		_, closed := watchPipe(t, dir)
		r := runCommand(t, opts, sandbox.Command{Dir: dir, Timeout: 2 * time.Second,
			Script: "echo begun; exec 9>fifo; trap '' TERM; sleep 999 & sleep 999"})
		if !r.TimedOut || r.ExitCode != 124 || !strings.HasPrefix(r.Output, "begun\n[timed out after 2s") {
			t.Errorf("got %+v", r)
		}
		waitUntilClosed(t, "the processes to end", closed)
	})
}

func TestDaemonIsKilledWithItsCommand(t *testing.T) {
	requireLinux(t)
	dir := t.TempDir()
	_, closed := watchPipe(t, dir)
	runCommand(t, sandbox.Options{}, sandbox.Command{Dir: dir, Script: "exec 9>fifo; setsid -f sleep 999"})
	waitUntilClosed(t, "the daemon to end", closed)
}

func TestCancellationIsAnError(t *testing.T) {
	forEachKind(t, func(t *testing.T, opts sandbox.Options) {
		dir := t.TempDir()
		opened, closed := watchPipe(t, dir)
		ctx, cancel := context.WithCancel(t.Context())
		go func() { <-opened; cancel() }()
		if _, err := must(sandbox.New(opts)).Run(ctx, sandbox.Command{Dir: dir, Script: "sleep 999 >fifo"}); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
		waitUntilClosed(t, "the process to end", closed)
	})
}

func TestCommandsExitWithTheParent(t *testing.T) {
	if dir := os.Getenv("SANDBOX_TEST_DIR"); dir != "" {
		runCommand(t, sandbox.Options{Kind: sandbox.Kind(os.Getenv("SANDBOX_TEST_KIND"))}, sandbox.Command{Dir: dir,
			Script: "exec 9>fifo; sleep 99 & sleep 99"})
		return
	}
	forEachKind(t, func(t *testing.T, opts sandbox.Options) {
		dir := t.TempDir()
		opened, closed := watchPipe(t, dir)
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestCommandsExitWithTheParent$")
		child.Env = append(os.Environ(), "SANDBOX_TEST_DIR="+dir, "SANDBOX_TEST_KIND="+string(opts.Kind), "TMPDIR="+t.TempDir())
		if err := child.Start(); err != nil {
			t.Fatal(err)
		}
		waitUntilClosed(t, "the command to start", opened)
		_ = child.Process.Kill()
		_ = child.Wait()
		waitUntilClosed(t, "the command to end", closed)
	})
}

func TestExceedingALimitKillsTheCommand(t *testing.T) {
	for expected, test := range map[string]struct {
		opts   sandbox.Options
		script string
	}{
		"more than 10 processes": {sandbox.Options{Processes: 10}, "for i in $(seq 20); do sleep 60 & done; wait"},
		"more than 40 MB of memory": {sandbox.Options{MemoryMB: 40},
			"head -c 60000000 /dev/zero | tr '\\0' x | { tail -c 60000000 | sleep 60; }"},
	} {
		if r := runCommand(t, test.opts, sandbox.Command{Script: test.script}); r.ExitCode != 137 || r.TimedOut ||
			!strings.Contains(r.Output, expected) {
			t.Errorf("got %+v, expected %q", r, expected)
		}
	}
}

func TestOnlyToolchainsAreVisible(t *testing.T) {
	home := must(filepath.EvalSymlinks(t.TempDir()))
	gittest.Write(t, home, map[string]string{
		".ssh/id": "secret", ".npmrc": "secret", ".cargo/credentials.toml": "secret", ".cargo/bin/one": "#!/bin/sh\necho one",
		".nvm/v1/bin/two": "#!/bin/sh\ncat ~/.nvm/v1/lib/node_modules/two", ".nvm/v1/lib/node_modules/two": "two\n",
		".nvm/v1/etc/npmrc":    "secret",
		"pipx/tool/pyvenv.cfg": "three\n", "pipx/tool/bin/three": "#!/bin/sh\ncat ~/pipx/tool/pyvenv.cfg",
		".local/bin/keep": "", ".local/share/store.db": "secret", "project/bin/x": "", "project/notes": "secret",
		"data/four": "four\n", "data/store/db": "secret",
	})
	if err := os.Symlink(home+"/pipx/tool/bin/three", home+"/.local/bin/three"); err != nil {
		t.Fatal(err)
	}
	t.Setenv("HOME", home)
	t.Setenv("PATH", strings.ReplaceAll("~:~/.cargo/bin:~/.nvm/v1/bin:~/.local/bin:~/project/bin:/usr/bin:/bin", "~", home))
	t.Setenv("ALLOWED", "five")
	requireLinux(t)
	opts := sandbox.Options{ReadOnly: []string{"~/data"}, Hidden: []string{"~/data/store"}, PassEnv: []string{"ALLOWED"}}
	r := runCommand(t, opts, sandbox.Command{Script: "one; two; three; cat ~/data/four; echo $ALLOWED; grep -rs secret ~; " +
		"touch ~/.cargo/bin/new 2>/dev/null"})
	if r.Output != "one\ntwo\nthree\nfour\nfive\n" || r.ExitCode == 0 {
		t.Errorf("got %+v", r)
	}
}

func TestWritesReachOnlyTheCommandDirectory(t *testing.T) {
	for _, noOverlay := range []bool{false, true} {
		dir, outside, boundDir := t.TempDir(), t.TempDir(), t.TempDir()
		gittest.Write(t, outside, map[string]string{"key": "dummy-key"})
		r := runCommand(t, sandbox.Options{NoOverlay: noOverlay}, sandbox.Command{
			Dir: dir, Binds: []sandbox.Bind{{Source: boundDir, Access: sandbox.Throwaway}},
			Script: fmt.Sprintf("cat %[1]s/key; mkdir -p %[1]s; touch %[1]s/new %[2]s/new new", outside, boundDir),
		})
		if strings.Contains(r.Output, "dummy-key") {
			t.Error("the key was readable")
		}
		if actual := [3]int{len(must(os.ReadDir(dir))), len(must(os.ReadDir(outside))),
			len(must(os.ReadDir(boundDir)))}; actual != [3]int{1, 1, 0} {
			t.Errorf("files in the checkout, outside and in the bind: %v", actual)
		}
	}
}

func TestSystemFilesAreReadOnly(t *testing.T) {
	requireLinux(t)
	r := runCommand(t, sandbox.Options{}, sandbox.Command{Script: "grep -c ^root: /etc/passwd; test -w /etc/passwd || test -w /etc"})
	if r.Output != "1\n" || r.ExitCode == 0 {
		t.Errorf("got %+v", r)
	}
}

func TestHostServerNeedsNetwork(t *testing.T) {
	requireLinux(t)
	server := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	defer func() { _ = server.Close() }()
	script := ": </dev/tcp/" + strings.Replace(server.Addr().String(), ":", "/", 1)
	for _, network := range []bool{false, true} {
		if r := runCommand(t, sandbox.Options{}, sandbox.Command{Script: script, Network: network}); (r.ExitCode == 0) != network {
			t.Errorf("network %v: got %+v", network, r)
		}
	}
}

func TestProxyPasswordIsNotPassed(t *testing.T) {
	t.Setenv("PIP_INDEX_URL", "https://user:dummy-key@index.invalid")
	if r := runCommand(t, sandbox.Options{}, sandbox.Command{Script: "env", Network: true}); strings.Contains(r.Output, "dummy-key") {
		t.Error(r.Output)
	}
}

func TestSessionKeepsAServer(t *testing.T) {
	forEachKind(t, func(t *testing.T, opts sandbox.Options) {
		t.Parallel()
		dir := t.TempDir()
		_, closed := watchPipe(t, dir)
		gittest.Write(t, dir, map[string]string{"server.py": `import socket
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], file=open("port", "w"), flush=True)
while True:
    server.accept()[0].sendall(b"hello\n")
`})
		session := must(must(sandbox.New(opts)).Start(t.Context(), sandbox.Command{Dir: dir}))
		must(session.Run(t.Context(), "python3 server.py 9>fifo & until test -s port; do sleep 0.05; done"))
		short, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		if _, err := session.Run(short, "sleep 999"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		if r := must(session.Run(t.Context(), "head -1 </dev/tcp/127.0.0.1/$(cat port)")); r != (sandbox.Result{Output: "hello\n"}) {
			t.Errorf("got %+v", r)
		}
		if err := session.Close(); err != nil {
			t.Error(err)
		}
		waitUntilClosed(t, "the server to end", closed)
		if _, err := session.Run(t.Context(), "true"); err == nil {
			t.Error("a closed session ran a command")
		}
	})
}

func TestStartFailureIsAnError(t *testing.T) {
	s := must(sandbox.New(sandbox.Options{}))
	if _, err := s.Run(t.Context(), sandbox.Command{Dir: filepath.Join(t.TempDir(), "gone"), Script: "true"}); !errors.Is(err,
		sandbox.ErrUnavailable) {
		t.Errorf("got %v", err)
	}
}

func TestNewFailsWithoutBubblewrap(t *testing.T) {
	requireLinux(t)
	bin := t.TempDir()
	for _, test := range [][2]string{{bin, "apt install bubblewrap"}, {bin + ":/usr/bin:/bin", "uid map: Permission denied"}} {
		t.Setenv("PATH", test[0])
		if _, err := sandbox.New(sandbox.Options{}); !errors.Is(err, sandbox.ErrUnavailable) || !strings.Contains(err.Error(), test[1]) {
			t.Errorf("got %v, expected %q", err, test[1])
		}
		gittest.Write(t, bin, map[string]string{"bwrap": "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1"})
	}
}

func TestNewRejectsInvalidOptions(t *testing.T) {
	for _, opts := range []sandbox.Options{{Kind: "docker"}, {MemoryMB: -1}, {ReadOnly: []string{filepath.Join(t.TempDir(), "gone")}}} {
		if _, err := sandbox.New(opts); err == nil || errors.Is(err, sandbox.ErrUnavailable) {
			t.Errorf("%+v: got %v", opts, err)
		}
	}
}

func BenchmarkRun(b *testing.B) {
	s, c := must(sandbox.New(sandbox.Options{})), sandbox.Command{Dir: b.TempDir(), Script: "true"}
	for b.Loop() {
		must(s.Run(b.Context(), c))
	}
}
