package sandbox_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/orchestrator/orchestrator/agents/sandbox"
)

// openShell returns a shell, and a function that runs a command in it and returns the result.
func openShell(t *testing.T, options sandbox.Options) (*sandbox.Shell, func(sandbox.Command) sandbox.Result) {
	t.Helper()
	box, err := sandbox.New(options)
	if err != nil {
		t.Fatal(err)
	}
	if !box.Remaps() {
		t.Skip("only bubblewrap keeps a sandbox between commands")
	}
	shell, dir := box.NewShell(), t.TempDir()
	t.Cleanup(func() { _ = shell.Close() })
	return shell, func(c sandbox.Command) sandbox.Result {
		t.Helper()
		c.Dir = dir
		result, err := shell.Run(t.Context(), c)
		if err != nil {
			t.Fatalf("%q: %v", c.Script, err)
		}
		return result
	}
}

// listProcesses prints the names of all processes but the supervisor and the command's own shells.
const listProcesses = `for file in /proc/[0-9]*/comm; do read -r name <$file; case $name in bash|orchestrator*) ;; *) echo $name;; esac; done`

func TestShellKeepsTheSandboxButNoProcess(t *testing.T) {
	t.Parallel()
	_, run := openShell(t, sandbox.Options{})
	run(sandbox.Command{Script: "echo kept >/tmp/file; export NAME=value; cd /"})
	for _, c := range []sandbox.Command{
		{Script: "sleep 100 &"},
		{Script: "(setsid sleep 100 &); (trap '' TERM HUP; while :; do echo output; sleep 0.01; done) &"},
		{Script: "setsid sleep 100 & sleep 100", Timeout: 100 * time.Millisecond},
		{Script: "#"},
		{Script: strings.Repeat(" ", 40_000) + "sleep 100 &"},
	} {
		if result := run(c); result.TimedOut != (c.Timeout != 0) {
			t.Errorf("%.50q: got %+v", c.Script, result)
		}
		if result := run(sandbox.Command{Script: listProcesses + "; cat /tmp/file; echo $NAME; ls"}); result.Output != "kept\n\n" {
			t.Errorf("after %.50q: got %q, expected only the file in /tmp", c.Script, result.Output)
		}
	}
	if result := run(sandbox.Command{Script: "test -e /tmp/file", Env: []string{"OTHER=1"}}); result.ExitCode != 1 {
		t.Errorf("got %+v, expected a new sandbox for another environment", result)
	}
}

func TestShellSupervisorIsInaccessible(t *testing.T) {
	t.Parallel()
	_, run := openShell(t, sandbox.Options{})
	script := `for file in /proc/{1,$PPID}/{mem,environ,fd/0,fd/3} /run/orchestrator-supervisor; do (: <$file) 2>/dev/null && echo $file; done`
	if result := run(sandbox.Command{Script: script}); result.Output != "" {
		t.Errorf("a command can open %q", result.Output)
	}
}

func TestShellRecoversFromLimitsAndCancellation(t *testing.T) {
	t.Parallel()
	shell, run := openShell(t, sandbox.Options{Processes: 10})
	if result := run(sandbox.Command{Script: "for i in {1..20}; do sleep 100 & done; wait"}); result.ExitCode != 137 {
		t.Errorf("got %+v, expected the process limit", result)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := shell.Run(ctx, sandbox.Command{Dir: t.TempDir(), Script: "sleep 100"}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, expected the context's error", err)
	}
	if result := run(sandbox.Command{Script: listProcesses}); result != (sandbox.Result{}) {
		t.Errorf("got %+v, expected no process", result)
	}
}

func TestShellHidesAFileThatTheHostReplaces(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	hidden := filepath.Join(dir, "tasks")
	_, run := openShell(t, sandbox.Options{ReadOnly: []string{dir}, Hidden: []string{hidden}})
	for range 2 {
		if err := errors.Join(os.WriteFile(hidden+".new", []byte("answers"), 0o600), os.Rename(hidden+".new", hidden)); err != nil {
			t.Fatal(err)
		}
		if result := run(sandbox.Command{Script: "cat " + hidden}); result.Output != "" {
			t.Errorf("got %q, expected an empty file", result.Output)
		}
	}
}
