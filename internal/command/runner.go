// Package command runs a user's program as an objective function: it writes a JSON request to the
// program's stdin, and reads a JSON result line from its stdout. The program runs once for each
// request or, if it is long-lived, serves many requests as JSON Lines.
package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

var (
	// ErrCannotStart means that the program is missing or cannot be executed, whatever the request.
	ErrCannotStart = errors.New("cannot start the command")
	// ErrExtraResult means that a long-lived program printed more result lines than it received
	// requests, so that results can no longer be matched to requests.
	ErrExtraResult = errors.New("the long-lived command printed more than one result line for a request; print other lines to stderr")
)

// Options describe a program and its protocol.
type Options struct {
	// Args has the program and its arguments.
	Args []string
	// Dir is the working directory. Empty means the current one.
	Dir string
	// Timeout limits one request, including the start of a process for it. Zero means no limit.
	Timeout time.Duration
	// LongLived reuses each process for later requests.
	LongLived bool
	// ResultKey distinguishes a result from a log line: a result is a JSON object with this key.
	ResultKey string
	// OnWarning, if set, is called concurrently when a long-lived program seems to have printed a result after other text.
	OnWarning func(message string)
}

// Failure explains why a request has no result: a crash, a timeout or invalid output.
type Failure struct { //nolint:errname // it is also stored and exported as data
	Reason string `json:"reason"`
	// Stderr is the end of the program's standard error.
	Stderr string `json:"stderr,omitempty"`
}

// Error returns Reason, followed by the last line of Stderr.
func (f *Failure) Error() string {
	if f.Stderr == "" {
		return f.Reason
	}
	return f.Reason + ": " + getLastLine(f.Stderr)
}

// Runner sends requests to a program. It is safe for concurrent use: each concurrent request has its own process.
type Runner struct {
	options Options
	mu      sync.Mutex
	idle    []*child
}

// NewRunner returns a runner, which the caller must close. It starts no process.
func NewRunner(options Options) *Runner { return &Runner{options: options} }

// Run sends request, which must be one line of JSON, and returns the result line as valid JSON, with
// NaN and infinity replaced by null. A one-shot program's result is its last result line, and its
// environment includes the KEY=VALUE entries of env.
//
// A crash, a timeout or invalid output is a [*Failure]. Other errors do not depend on the request:
// [ErrCannotStart], [ErrExtraResult] or the cause of ctx's cancellation.
func (r *Runner) Run(ctx context.Context, request []byte, env ...string) ([]byte, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	var timeout <-chan time.Time
	if r.options.Timeout > 0 {
		timeout = time.After(r.options.Timeout)
	}
	c, isReused, err := r.acquireChild(env)
	if err != nil {
		return nil, err
	}
	var hasResult <-chan struct{}
	if r.options.LongLived {
		hasResult = c.stdout.hasResult
	}
	go c.writeRequest(request, !r.options.LongLived)
	select {
	case <-ctx.Done():
		c.kill()
		return nil, context.Cause(ctx)
	case <-timeout:
		c.kill()
		reason := fmt.Errorf("timed out after %s", r.options.Timeout)
		if line := c.stdout.takeOutput().lastLine; r.options.LongLived && line != "" {
			reason = fmt.Errorf("%w, with the last line of output %.120q", reason, line)
		}
		return nil, c.newFailure(reason)
	case <-hasResult:
		defer r.releaseChild(c)
	case <-c.exited:
		hasResponded := r.options.LongLived && c.stdout.countResults() > 0
		if c.exitErr != nil && !hasResponded {
			return nil, c.newFailure(c.exitErr)
		}
		if isReused && !hasResponded { // it exited normally after its previous result
			return r.Run(ctx, request, env...)
		}
	}
	output := c.stdout.takeOutput()
	if r.options.LongLived && output.resultCount > 1 {
		return nil, ErrExtraResult
	}
	result, err := output.getResult(r.options.ResultKey)
	if err != nil {
		return nil, c.newFailure(err)
	}
	return result, nil
}

// acquireChild returns an idle process, or starts one.
func (r *Runner) acquireChild(env []string) (c *child, isReused bool, err error) {
	if r.options.LongLived {
		env = []string{"PYTHONUNBUFFERED=1"} // otherwise print() without flush=True would deadlock
	}
	for c = r.popIdle(); c != nil; c = r.popIdle() {
		if c.stdout.takeOutput().resultCount > 0 {
			c.kill()
			return nil, false, ErrExtraResult
		}
		if !c.hasExited() {
			c.stderr.reset()
			return c, true, nil
		}
	}
	c, err = startChild(r.options, env)
	return c, false, err
}

func (r *Runner) popIdle() *child {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.idle) == 0 {
		return nil
	}
	c := r.idle[0]
	r.idle = slices.Delete(r.idle, 0, 1)
	return c
}

func (r *Runner) releaseChild(c *child) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.idle = append(r.idle, c)
}

// Close closes the stdin of each long-lived process, and kills those that have not exited after
// gracePeriod. No call of Run may be in progress.
func (r *Runner) Close() {
	var group sync.WaitGroup
	for c := r.popIdle(); c != nil; c = r.popIdle() {
		group.Go(c.stop)
	}
	group.Wait()
}
