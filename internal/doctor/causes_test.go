package doctor

import (
	"strings"
	"testing"

	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/specs"
)

func TestFindMissingProgram(t *testing.T) {
	for output, expected := range map[string]bool{
		"/bin/sh: 1: gcc: not found\nmake: *** [all] Error 127": true,
		"gcc: not found":                         true,
		"make[1]: cc: No such file or directory": true,
		`cgo: C compiler "gcc" not found: exec: "gcc": executable file not found`: true,
		"error: linker `cc` not found":                                            true,
		"/usr/bin/env: 'node': No such file or directory":                         true,
		"/usr/bin/python3: No module named pytest":                                true,
		"grep: greet.txt: No such file or directory":                              false,
		"    user_test.go:12: user: not found":                                    false,
		"ModuleNotFoundError: No module named 'feature'\nFAILED (errors=1)":       false,
		"AssertionError: 404 != 200 : page not found":                             false,
	} {
		if _, found := findMissingProgram(specs.Check{ExitCode: 2, Output: output}); found != expected {
			t.Errorf("found = %v for %q, expected %v", found, output, expected)
		}
	}
}

func TestSetupFailureNamesItsFix(t *testing.T) {
	for output, expected := range map[string]string{
		"bash: line 1: pnpm: command not found":                         "Install the program",
		"error: lockfile had changes, but lockfile is frozen":           "The lock file does not match",
		"npm error code E401":                                           "without credentials",
		"java.net.UnknownHostException: downloads.example.com":          "is unreachable",
		"error: GET https://registry.example.com/a/-/a-1.4.0.tgz - 404": "does not have a version",
		"ERROR: No matching distribution found for a==9":                "does not have a version",
		"setup.py:404: SyntaxError":                                     "Fix setup in orchestrator.yaml",
	} {
		err := describeSetupFailure(&workspace.SetupError{ExitCode: 1, Output: output})
		if !strings.Contains(err.Error(), output) || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %q, expected the output and %q", err, expected)
		}
	}
}

func TestCheckFailureNamesItsFix(t *testing.T) {
	for line, expected := range map[string]string{
		"dial tcp 127.0.0.1:6379: connect: connection refused": "add redis",
		"Error: connect ECONNREFUSED 127.0.0.1:5432":           "add postgres",
		"npm error code ENOTCACHED":                            "move the download to setup",
	} {
		detail, err := describeCheck(specs.Check{ExitCode: 1, Output: line + strings.Repeat("\nmore output", 20)})
		if err != nil || !strings.Contains(detail, line) || !strings.Contains(detail, expected) {
			t.Errorf("got %q and error %v, expected %q and %q", detail, err, line, expected)
		}
	}
}

func TestCheckWithAMissingModuleMayNotHaveStarted(t *testing.T) {
	output := "ModuleNotFoundError: No module named 'django'" + strings.Repeat("\nmore output", 20)
	if detail, err := describeCheck(specs.Check{ExitCode: 1, Output: output}); err != nil || !strings.Contains(detail, "may not have started") {
		t.Errorf("got %q and error %v", detail, err)
	}
}

func TestCheckThatCannotStartIsAnError(t *testing.T) {
	for output, expected := range map[string]string{
		"make: ./run.sh: Permission denied":                                            "chmod +x",
		"go: go.mod requires go >= 1.99 (running go 1.27.1; GOTOOLCHAIN=local)":        "version of Go",
		"pattern ./...: directory prefix . does not contain modules listed in go.work": "GOWORK=off",
		"npm error enoent Could not read package.json":                                 "commit the project's files",
		"Error: Cannot find module '/work/node_modules/mocha/bin/mocha.js'":            "not installed",
	} {
		if _, err := describeCheck(specs.Check{ExitCode: 1, Output: output}); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q: got %v, expected %q", output, err, expected)
		}
	}
}

func TestCheckFailureNamesTheFailedTests(t *testing.T) {
	detail, err := describeCheck(specs.Check{ExitCode: 1, Output: "--- FAIL: TestA (0.00s)" + strings.Repeat("\nok other", 20)})
	if expected := "failed tests (1): TestA"; err != nil || !strings.Contains(detail, expected) {
		t.Errorf("got %q and error %v, expected %q", detail, err, expected)
	}
}
