package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

// ErrUnavailable reports that this machine cannot start the sandbox.
var ErrUnavailable = errors.New("the sandbox is unavailable")

// Kind selects the isolation mechanism.
type Kind string

const (
	// Auto is bubblewrap on Linux and Seatbelt on macOS.
	Auto Kind = "auto"
	// None keeps the limits and the clean environment but isolates nothing.
	// It is for a machine that is itself disposable.
	None Kind = "none"
)

// Options configure a [Sandbox]. They come from the user, never from a repository.
type Options struct {
	Kind        Kind          `json:"kind,omitempty"`         // zero means Auto
	Timeout     time.Duration `json:"timeout,omitempty"`      // for each command; zero means 10 minutes
	MemoryMB    int           `json:"memory_mb,omitempty"`    // resident, all processes together; zero means 8192
	Processes   int           `json:"processes,omitempty"`    // at one time; zero means 1024
	OutputBytes int           `json:"output_bytes,omitempty"` // kept of each command; zero means 32 KiB
	ReadOnly    []string      `json:"read_only,omitempty"`    // more host paths to mount; ~/ is the home directory
	PassEnv     []string      `json:"pass_env,omitempty"`     // more variables: NAME for the host's value, or NAME=value
	Hidden      []string      `json:"hidden,omitempty"`       // host paths to hide even inside a mounted directory
	NoOverlay   bool          `json:"no_overlay,omitempty"`   // disable overlay mounts even where they are supported
}

// Command is a bash script and its execution environment.
type Command struct {
	Dir         string        // the working directory, and writable; required
	At          string        // the mount point of Dir, if the sandbox [Sandbox.Remaps]; zero means Dir
	Script      string        // run by bash with no terminal
	Stdin       string        // zero means empty input
	Env         []string      // more NAME=value variables
	Network     bool          // share the host's network; never for model-written code
	Timeout     time.Duration // zero means Options.Timeout
	Binds       []Bind        // more host paths to mount
	SplitStdout bool          // return standard output in Result.Stdout, and keep up to 16 MiB of it
	// Prelude is a script that runs first in the same sandbox, to start servers. Its failure is an error.
	Prelude string
	// Unprivileged gives the command a user ID other than 0, which some servers require, if the sandbox [Sandbox.Remaps].
	Unprivileged bool

	// Home is a host directory that stores what commands with Install set write outside Dir,
	// such as pip's packages and Go's modules. Other commands can read it but not change it.
	Home    string
	Install bool
	// GoCache is a host directory for Go's build cache, used where there are no overlay mounts.
	// Commands that share it can affect each other's builds. Zero means an empty cache.
	GoCache string
	GoWarm  Warm // the initial entries of a new GoCache
	// GoModule is a module whose releases in the user's module cache are hidden.
	GoModule string

	isReusable bool // the session belongs to a [Shell]
}

// Access is the permission of a command on a [Bind].
type Access int

const (
	// ReadOnly rejects writes.
	ReadOnly Access = iota
	// Throwaway discards writes when the sandbox exits. Without overlay mounts it is ReadOnly.
	Throwaway
	// Writable persists writes on the host.
	Writable
)

// Bind mounts a host path in the sandbox. A Source that does not exist is skipped.
type Bind struct {
	Source string
	Target string // the mount point of Source, if the sandbox [Sandbox.Remaps]; zero means Source
	Access Access
}

// Result is the outcome of a command that ran.
type Result struct {
	ExitCode int    `json:"exit_code"` // 124 after a timeout, 137 after exceeding another limit
	Output   string `json:"output"`    // both streams as valid UTF-8; only the head and the tail of long output
	Stdout   string `json:"stdout,omitempty"`
	TimedOut bool   `json:"timed_out,omitempty"`
}

// Sandbox runs commands in isolation. It is safe for concurrent use.
type Sandbox struct {
	opts Options
	host host
	bash string
	// The path of the isolating program. Both are empty for [None].
	bwrap, seatbelt     string
	overlay, sizedTmpfs bool

	warmLock chan struct{} // makes parallel runs compile the standard library only once
}

// New checks that a sandbox starts on this machine. Otherwise the error
// matches [ErrUnavailable] and explains how to install one.
func New(opts Options) (*Sandbox, error) {
	opts.Kind = cmp.Or(opts.Kind, Auto)
	if opts.Kind != Auto && opts.Kind != None {
		return nil, fmt.Errorf("invalid sandbox kind %q: expected %q or %q", opts.Kind, Auto, None)
	}
	if opts.Timeout < 0 || min(opts.MemoryMB, opts.Processes, opts.OutputBytes) < 0 {
		return nil, errors.New("sandbox timeout, memory_mb, processes and output_bytes cannot be negative")
	}
	opts.Timeout = cmp.Or(opts.Timeout, 10*time.Minute)
	opts.MemoryMB = cmp.Or(opts.MemoryMB, 8192)
	opts.Processes = cmp.Or(opts.Processes, 1024)
	opts.OutputBytes = cmp.Or(opts.OutputBytes, 32<<10)
	s := &Sandbox{opts: opts, host: inspectHost(), warmLock: make(chan struct{}, 1)}
	var err error
	if s.opts.Hidden, err = s.host.expandPaths(opts.Hidden); err != nil {
		return nil, err
	}
	if s.opts.ReadOnly, err = s.host.expandPaths(opts.ReadOnly); err != nil {
		return nil, err
	}
	for _, path := range s.opts.ReadOnly {
		if !exists(path) {
			return nil, fmt.Errorf("sandbox read_only names %s, which does not exist", path)
		}
	}
	if opts.Kind == Auto {
		if err := s.findIsolation(); err != nil {
			return nil, err
		}
	}
	if s.bash, err = exec.LookPath("bash"); err != nil {
		return nil, fmt.Errorf("%w: bash is not installed; install it with your package manager", ErrUnavailable)
	}
	if opts.Kind == None {
		return s, nil
	}
	err = s.probeIsolation()
	if err != nil && s.overlay {
		s.overlay = false // bubblewrap has overlays, but the kernel or the file system may not
		err = s.probeIsolation()
	}
	if err != nil {
		return nil, fmt.Errorf("%w\nIt needs user namespaces, which Ubuntu 24.04 and most containers restrict: see docs/security.md. %s",
			err, disposableHint)
	}
	return s, nil
}

const disposableHint = "On a machine that is itself disposable, use --sandbox none"

func (s *Sandbox) findIsolation() (err error) {
	if runtime.GOOS == "darwin" {
		if s.seatbelt, err = exec.LookPath("/usr/bin/sandbox-exec"); err != nil {
			return fmt.Errorf("%w: %w. %s", ErrUnavailable, err, disposableHint)
		}
		return nil
	}
	if s.bwrap, err = exec.LookPath("bwrap"); err != nil {
		return fmt.Errorf("%w: bubblewrap is not installed. Install it: sudo apt install bubblewrap (or dnf install, pacman -S, apk add). %s",
			ErrUnavailable, disposableHint)
	}
	help, _ := exec.CommandContext(context.Background(), s.bwrap, "--help").Output() // a broken bwrap fails the probe
	s.overlay = !s.opts.NoOverlay && strings.Contains(string(help), "--tmp-overlay")
	s.sizedTmpfs = strings.Contains(string(help), "--size")
	return nil
}

func (s *Sandbox) probeIsolation() error {
	dir, err := os.MkdirTemp("", "orchestrator-probe-")
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	defer func() { _ = os.Remove(dir) }()
	minimal := *s
	if resolved, _ := filepath.EvalSymlinks(s.bash); s.host.isSystem(s.bash) && s.host.isSystem(resolved) {
		minimal.host.toolchains = func() toolchainSet { return toolchainSet{} } // the probe need not wait for them
	}
	session, err := minimal.Start(context.Background(), Command{Dir: dir, Binds: []Bind{{dir, "/probe", Throwaway}}})
	if err != nil {
		return err
	}
	return session.Close()
}

// Name returns "bubblewrap", "seatbelt" or "none".
func (s *Sandbox) Name() string {
	switch {
	case s.bwrap != "":
		return "bubblewrap"
	case s.seatbelt != "":
		return "seatbelt"
	}
	return string(None)
}

// WithHidden returns a copy of s that also hides paths, as Options.Hidden does. A path need not exist.
func (s *Sandbox) WithHidden(paths ...string) (*Sandbox, error) {
	expanded, err := s.host.expandPaths(paths)
	hiding := *s
	hiding.opts.Hidden = slices.Concat(s.opts.Hidden, expanded)
	return &hiding, err
}

// Timeout returns the timeout of a command whose Timeout is zero.
func (s *Sandbox) Timeout() time.Duration { return s.opts.Timeout }

// Remaps reports whether a path can be mounted at a different path, as Command.At and Bind.Target request.
func (s *Sandbox) Remaps() bool { return s.bwrap != "" }

// Run runs c and kills every process that it started. A failure of the sandbox
// itself is an error matching [ErrUnavailable], never a Result.
func (s *Sandbox) Run(ctx context.Context, c Command) (Result, error) {
	session, err := s.Start(ctx, c)
	if err != nil {
		return Result{}, err
	}
	result, err := session.Run(ctx, c.Script)
	return result, errors.Join(err, session.Close())
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// isWithin reports whether path is dir or is inside it.
func isWithin(path, dir string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

func glob(elem ...string) []string {
	matches, _ := filepath.Glob(filepath.Join(elem...)) // a malformed pattern matches nothing
	return matches
}
