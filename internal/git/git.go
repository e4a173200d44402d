// Package git runs the host's git without hooks, prompts or background maintenance.
package git

import (
	"bytes"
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
)

// Name and Email are the author and committer of a commit for which no [Identity] is given.
const (
	Name  = "orchestrator"
	Email = "orchestrator@localhost"
)

// Identity is the author and committer of a commit.
type Identity struct {
	Name  string `json:"name"`
	Email string `json:"email"`
}

// timeout stops a git process that would block indefinitely, for example on a named pipe called .gitignore.
const timeout = 10 * time.Minute

// ErrMissing reports that git is not installed.
var ErrMissing = errors.New("git is not installed; install it (apt install git, brew install git) and try again")

var safeFlags = []string{
	"--no-pager", "--no-optional-locks",
	"-c", "core.hooksPath=" + os.DevNull,
	"-c", "core.fsmonitor=false",
	"-c", "core.quotePath=false",
	"-c", "gc.auto=0",
	"-c", "maintenance.auto=false",
	"-c", "submodule.recurse=false",
}

// Repo is the working directory and the environment of git commands. It is safe for concurrent use.
type Repo struct {
	dir         string
	env         []string
	replaceRefs bool
}

// User returns the repository that contains dir, with the user's configuration.
// It drops the variables that would select another repository, which are set inside a hook.
func User(dir string) Repo {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains([]string{
			"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX", "GIT_NAMESPACE",
			"GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_EXTERNAL_DIFF",
		}, name)
	})
	return Repo{dir: dir, env: env}.With("LC_ALL=C", "GIT_TERMINAL_PROMPT=0")
}

// Private returns a repository that reads only the configuration in gitDir.
// It never searches workTree for a git directory, because the content of workTree is untrusted.
func Private(gitDir, workTree string) Repo {
	return Repo{dir: workTree, env: []string{
		"PATH=" + os.Getenv("PATH"), "LC_ALL=C", "GIT_TERMINAL_PROMPT=0",
		"GIT_DIR=" + gitDir, "GIT_WORK_TREE=" + workTree,
		"GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull,
	}}
}

// With returns a copy of r with the NAME=value variables in env added.
func (r Repo) With(env ...string) Repo {
	r.env = slices.Concat(r.env, env)
	return r
}

// WithReplaceRefs returns a copy of r that applies refs/replace if enabled is true. By default they are ignored.
func (r Repo) WithReplaceRefs(enabled bool) Repo {
	r.replaceRefs = enabled
	return r
}

// Run runs git with args and returns its standard output without the final newline.
func (r Repo) Run(ctx context.Context, args ...string) (string, error) {
	out, err := r.Pipe(ctx, nil, args...)
	return strings.TrimSuffix(string(out), "\n"), err
}

// Test runs git with args and returns true for exit code 0 and false for exit code 1.
func (r Repo) Test(ctx context.Context, args ...string) (bool, error) {
	_, err := r.Run(ctx, args...)
	if Exited(err, 1) {
		return false, nil
	}
	return err == nil, err
}

// Pipe runs git with args and stdin, which may be nil, and returns its standard output unmodified.
func (r Repo) Pipe(ctx context.Context, stdin io.Reader, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	flags := safeFlags
	if !r.replaceRefs {
		flags = append([]string{"--no-replace-objects"}, flags...)
	}
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "git", slices.Concat(flags, args)...)
	cmd.Dir, cmd.Env = r.dir, r.env
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, &stdout, &stderr
	// Ctrl-C reaches git only through ctx, as SIGTERM, on which git removes its lock files.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 10 * time.Second
	switch err := cmd.Run(); {
	case err == nil:
		return stdout.Bytes(), nil
	case errors.Is(err, exec.ErrNotFound):
		return nil, ErrMissing
	case ctx.Err() != nil:
		return nil, fmt.Errorf("git %s: %w", args[0], context.Cause(ctx))
	default:
		return nil, fmt.Errorf("git %s: %s (%w)", args[0], strings.TrimSpace(stderr.String()), err)
	}
}

// IsSparse reports whether the work tree is a sparse checkout.
func (r Repo) IsSparse(ctx context.Context) bool {
	value, _ := r.Run(ctx, "config", "--type=bool", "core.sparseCheckout") // it fails if the key is not set
	return value == "true"
}

// Exited reports whether err comes from a git process that exited with code.
func Exited(err error, code int) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && exit.ExitCode() == code
}

// SplitFields splits the NUL-separated output of a command that was run with -z.
func SplitFields(out string) []string {
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 })
}
