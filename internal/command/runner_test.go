package command_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/orchestrator/orchestrator/internal/command"
)

func newShellRunner(t *testing.T, script string, isLongLived bool) *command.Runner {
	t.Helper()
	runner := command.NewRunner(command.Options{Args: []string{"sh", "-c", script}, Dir: t.TempDir(), LongLived: isLongLived, ResultKey: "score"})
	t.Cleanup(runner.Close)
	return runner
}

func assertFailure(t *testing.T, err error, expected string) {
	t.Helper()
	if failure, ok := errors.AsType[*command.Failure](err); !ok || !strings.Contains(failure.Error(), expected) {
		t.Errorf("got %v, expected a failure with %q", err, expected)
	}
}

func TestRunReturnsTheLastResultLine(t *testing.T) {
	const result = `echo '{"score": 2, "note": "a, NaN, b", "losses": [NaN, NaN, -Infinity]}'`
	const expected = `{"score": 2, "note": "a, NaN, b", "losses": [null, null, null]}`
	for _, script := range []string{
		result,
		`echo '{"score": 9}'; ` + result + "; echo; echo ' '; echo done >&2",
		`printf '50%%\r'; ` + result,
		result + `; echo 'saved score'; echo '{"event": "exit", "data": {"score": 1}}'; head -c 3000000 /dev/zero`,
		`read request; test "$request$TRIAL" = '{}7' && ` + result + ` | tr -d '\n'`,
	} {
		got, err := newShellRunner(t, script, false).Run(t.Context(), []byte("{}"), "TRIAL=7")
		if err != nil || string(got) != expected {
			t.Errorf("%s: got %s, %v", script, got, err)
		}
	}
}

func TestRunReportsMissingResultAsFailure(t *testing.T) {
	for script, expected := range map[string]string{
		"true":      "printed nothing",
		"echo 0.5":  `the last line of output is "0.5"`,
		"echo '{}'": `"score" is missing`,
		`echo '{"score": 1}'; echo "{'score': 2}"`:     "is not valid JSON",
		`echo '{"score": 1}'; echo broken >&2; exit 4`: "exit status 4: broken",
	} {
		_, err := newShellRunner(t, script, false).Run(t.Context(), nil)
		assertFailure(t, err, expected)
	}
}

func TestRunReportsTimeout(t *testing.T) {
	for _, isLongLived := range []bool{false, true} {
		runner := command.NewRunner(command.Options{Args: []string{"sleep", "600"}, Timeout: time.Millisecond, LongLived: isLongLived})
		_, err := runner.Run(t.Context(), make([]byte, 1<<20))
		assertFailure(t, err, "timed out after 1ms")
	}
}

func TestLongLivedProcessIsReusedUntilItCrashes(t *testing.T) {
	const script = `while read x; do [ $x = 0 ] && echo broken >&2 && exit 3; n=$((n+1)); echo log; echo "{\"score\":$n}"; done`
	runner := newShellRunner(t, script, true)
	for i, expected := range []string{`{"score":1}`, `{"score":2}`, "", `{"score":1}`} {
		got, err := runner.Run(t.Context(), fmt.Append(nil, i-2))
		if expected == "" {
			assertFailure(t, err, "exit status 3: broken")
		} else if err != nil || string(got) != expected {
			t.Errorf("request %d: got %s, %v; expected %s", i, got, err, expected)
		}
	}
}

func TestLongLivedResultsMatchConcurrentRequests(t *testing.T) {
	for _, script := range []string{`while read x; do echo "{\"score\":$x}"; done`, `read x; echo "{\"score\":$x}"`} {
		runner := newShellRunner(t, script, true)
		var group sync.WaitGroup
		for worker := range 3 {
			group.Go(func() {
				for i := range 4 {
					got, err := runner.Run(t.Context(), fmt.Append(nil, 10*worker+i))
					if expected := fmt.Sprintf(`{"score":%d}`, 10*worker+i); err != nil || string(got) != expected {
						t.Errorf("%s: got %s, %v; expected %s", script, got, err, expected)
					}
				}
			})
		}
		group.Wait()
	}
}

func TestLongLivedRejectsExtraResultLine(t *testing.T) {
	runner := newShellRunner(t, `while read x; do printf '{"score":1}\n{"score":2}\n'; done`, true)
	if _, err := runner.Run(t.Context(), nil); !errors.Is(err, command.ErrExtraResult) {
		t.Errorf("got %v, expected ErrExtraResult", err)
	}
}

func TestLongLivedReportsAResultAfterOtherText(t *testing.T) {
	warnings := make(chan string, 1)
	runner := command.NewRunner(command.Options{
		Args:      []string{"sh", "-c", `read x; printf 'saving... {"score":1}\nagain {"score":1}\n{"score":2}\n'`},
		LongLived: true, ResultKey: "score", OnWarning: func(message string) { warnings <- message },
	})
	defer runner.Close()
	result, err := runner.Run(t.Context(), nil)
	if err != nil || string(result) != `{"score":2}` || len(warnings) != 1 || !strings.Contains(<-warnings, "saving") {
		t.Errorf("got %s, %v; expected the last line and one warning", result, err)
	}
}

func TestStartErrorNamesCRLFInShebang(t *testing.T) {
	script := filepath.Join(t.TempDir(), "score")
	if err := os.WriteFile(script, []byte("#!/bin/sh\r\necho\r\n"), 0o700); err != nil { //nolint:gosec // it must be executable
		t.Fatal(err)
	}
	_, err := command.NewRunner(command.Options{Args: []string{script}}).Run(t.Context(), nil)
	if !errors.Is(err, command.ErrCannotStart) || !strings.Contains(err.Error(), "CRLF") {
		t.Errorf("got %v", err)
	}
}

// Each descendant keeps a named pipe open, so end-of-file on the pipe shows that it has exited.
func TestRunKillsDescendants(t *testing.T) {
	for name, script := range map[string]string{
		"cancelled":  "sleep 600 >PIPE & wait",
		"own group":  `bash -c "set -m; sleep 600 >PIPE & wait"`,
		"background": `exec 3>PIPE; sleep 600 & echo '{"score": 1}'`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := filepath.Join(t.TempDir(), "pipe")
			if err := syscall.Mkfifo(path, 0o600); err != nil {
				t.Fatal(err)
			}
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			runner := newShellRunner(t, strings.ReplaceAll(script, "PIPE", "'"+path+"'"), false)
			go func() { _, _ = runner.Run(ctx, nil) }()
			pipe, err := os.Open(path)
			if err != nil {
				t.Fatal(err)
			}
			defer pipe.Close()
			if name != "background" {
				cancel()
			}
			_ = pipe.SetReadDeadline(time.Now().Add(time.Minute)) // if unsupported, the test timeout applies
			if _, err := io.ReadAll(pipe); err != nil {
				t.Errorf("the descendant is still running: %v", err)
			}
		})
	}
}
