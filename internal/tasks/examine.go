package tasks

import (
	"cmp"
	"context"
	"errors"
	"runtime"

	"github.com/orchestrator/orchestrator/agents/workspace"
)

// Options configure the workspace and the number of tasks.
type Options struct {
	// Workspace is as for [Task.Open]. It needs a Sandbox.
	Workspace workspace.Options
	// Checks are given to new tasks that start from a commit.
	Checks []string
	// Project is the directory of the monorepo project that Checks test. Zero means the repository root.
	Project string
	// Limit is the number of kept tasks after which no more are examined. Zero means no limit.
	Limit int
	// Parallel is the number of tasks examined concurrently. Zero means one for each CPU, up to four.
	Parallel int
}

// Verdict is the result of examining a task.
type Verdict struct {
	// Task may have only its ID if Reason is set.
	Task Task
	// Reason is why the task is dropped, or empty.
	Reason DropReason
	// Detail names the file or command that caused Reason. Without a Reason, it is a warning.
	Detail string
	// Output is the end of what a failing command printed.
	Output string
}

// DropReason is why a task is unfit for tuning, as a message for the user.
type DropReason string

// The reasons that are found without running anything.
const (
	Merge    DropReason = "is a merge"
	NoParent DropReason = "has no parent here"
	Revert   DropReason = "is a revert"
	NoTests  DropReason = "adds or changes no test"
	NoChange DropReason = "changes only tests"
	TooLarge DropReason = "is too large"
	Vague    DropReason = "says too little to work from"
)

// The reasons that are found by applying or testing the known solution.
const (
	Malformed    DropReason = "cannot be made into a task"
	NoCommit     DropReason = "starts from a commit that is not here"
	NeedsReview  DropReason = "makes a change that agents may not"
	SetupFails   DropReason = "setup fails on the start"
	PassesBefore DropReason = "hidden tests already pass on the start"
	Hangs        DropReason = "hidden tests time out on the start"
	FailsAfter   DropReason = "its own solution fails the hidden tests"
	Unfair       DropReason = "its own solution fails the visible tests"
	PassesWrong  DropReason = "hidden tests pass on a wrong solution"
	Unstated     DropReason = "hidden tests need too many names that the idea does not give"
	NotRewritten DropReason = "the model did not restate it without the fix"
	Flaky        DropReason = "tests give another result the second time"
)

// rejectionError returns a drop reason from a function that examines a task.
type rejectionError struct {
	reason         DropReason
	detail, output string
}

func (r *rejectionError) Error() string { return string(r.reason) + ": " + r.detail }

func reject(reason DropReason, detail string) error {
	return &rejectionError{reason: reason, detail: detail}
}

// examineAll calls examine on items concurrently and report on the verdicts in the order of items, so
// the result does not depend on timing. It starts no item that opts.Limit might leave unused. After an
// error or an interruption it still reports the finished items.
func examineAll[T any](
	ctx context.Context, opts Options, items []T, examine func(context.Context, T) (Verdict, error), report func(Verdict) error,
) error {
	type outcome struct {
		index   int
		verdict Verdict
		err     error
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	parallel := max(cmp.Or(opts.Parallel, min(runtime.NumCPU(), 4)), 1)
	limit := cmp.Or(opts.Limit, len(items))
	finished, waiting := make(chan outcome), map[int]outcome{}
	var started, running, reported, kept int
	var reportErr error
	for {
		for ; started < len(items) && running < parallel && kept+running < limit && ctx.Err() == nil; started, running = started+1, running+1 {
			go func(index int) {
				v, err := examine(ctx, items[index])
				if r, ok := errors.AsType[*rejectionError](err); ok {
					v.Reason, v.Detail, v.Output, err = r.reason, r.detail, r.output, ctx.Err() // an interruption is not a drop reason
				}
				finished <- outcome{index, v, err}
			}(started)
		}
		if running == 0 {
			return cmp.Or(reportErr, context.Cause(ctx))
		}
		o := <-finished
		running, waiting[o.index] = running-1, o
		if o.err != nil {
			stop(o.err)
		} else if o.verdict.Reason == "" {
			kept++
		}
		for o, ok := waiting[reported]; ok; o, ok = waiting[reported] {
			delete(waiting, reported)
			reported++
			if o.err == nil && reportErr == nil {
				if reportErr = report(o.verdict); reportErr != nil {
					stop(reportErr)
				}
			}
		}
	}
}
