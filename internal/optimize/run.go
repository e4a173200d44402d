package optimize

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/orchestrator/orchestrator/internal/command"
	"github.com/orchestrator/orchestrator/optimizer"
	"github.com/orchestrator/orchestrator/store"
)

// ErrKeepsFailing means that no evaluation gave a result, or that Limits.MaxFailures was reached.
var ErrKeepsFailing = errors.New("the command keeps failing")

// Limits apply to one call of Run. They may differ each time that a search is resumed.
type Limits struct {
	// Evals is the total number of evaluations, including earlier and failed ones but not imported ones. It must be at least 1.
	Evals int
	// Parallel is the number of concurrent evaluations. Zero means 1.
	Parallel int
	// Timeout limits each evaluation. Zero means no limit.
	Timeout time.Duration
	// MaxFailures is the number of consecutive failures that stops the search. Zero means no limit.
	MaxFailures int
	// LongLived sends many evaluations to each process of the command.
	LongLived bool
	// OnWarning is [command.Options.OnWarning].
	OnWarning func(message string)
}

// storedLimits is the part of Limits that a search remembers.
type storedLimits struct {
	Evals int `json:"evals"`
}

// PlannedEvals returns Limits.Evals of the last run, or 0 for a new search.
func (s *Search) PlannedEvals() int {
	var limits storedLimits
	_ = json.Unmarshal(s.lease.Run().Summary, &limits) // a new search has no summary
	return limits.Evals
}

// Event reports a finished evaluation.
type Event struct {
	TrialID int
	Params  json.RawMessage // as the command received them
	Outcome optimizer.Outcome
	Failure *command.Failure // nil for a result
}

// Run evaluates until the limits are reached or the space is exhausted, then releases the lease.
// Whatever it returns, finished evaluations are stored, and interrupted ones run first after
// [Resume]. It calls report from the caller's goroutine.
func (s *Search) Run(limits Limits, report func(Event)) error {
	ctx, cancel := context.WithCancelCause(s.lease.Context())
	defer cancel(nil)
	runner := command.NewRunner(command.Options{
		Args: s.plan.Command, Timeout: limits.Timeout, LongLived: limits.LongLived, ResultKey: "objective", OnWarning: limits.OnWarning,
	})
	defer runner.Close()
	r := scheduler{Search: s, limits: limits, runner: runner, report: report, completions: make(chan completion)}
	for _, t := range s.opt.Trials()[len(s.plan.Imported):] {
		if t.Status == optimizer.Pending {
			r.interrupted = append(r.interrupted, t.Trial)
		} else {
			r.startedCount++
			r.hasResult = r.hasResult || t.Status == optimizer.Done
		}
	}
	s.opt.SetBudget(len(s.plan.Imported) + limits.Evals)

	err := s.lease.Report(ctx, store.Progress{Summary: encodeJSON(storedLimits{limits.Evals})})
	for {
		if err == nil {
			err = r.startEvaluations(ctx)
		}
		if err != nil {
			cancel(err)
		}
		if r.runningCount == 0 {
			break
		}
		err = cmp.Or(err, r.collectResult(ctx))
	}
	if err == nil && !r.hasResult && r.startedCount > 0 {
		err = r.newFailureError("no evaluation gave a result")
	}
	return s.finishRun(ctx, err)
}

func (s *Search) finishRun(ctx context.Context, cause error) error {
	status := store.Done
	switch {
	case s.lease.Context().Err() != nil:
		status = store.Interrupted
	case cause != nil:
		status = store.Failed
	}
	checkpoint, err := s.opt.Save()
	if err == nil {
		err = s.lease.SaveCheckpoint(ctx, checkpoint)
	}
	return cmp.Or(cause, cmp.Or(err, s.lease.Finish(ctx, status, nil)))
}

// scheduler is the state of one call of Run. Only evaluateTrial runs on other goroutines.
type scheduler struct {
	*Search
	limits      Limits
	runner      *command.Runner
	report      func(Event)
	completions chan completion
	interrupted []optimizer.Trial // pending trials of an earlier process

	startedCount, runningCount int
	hasResult                  bool
	consecutiveFailures        int
}

// completion is the end of an evaluation. If err is not nil, the trial has no result and has not failed.
type completion struct {
	trial  optimizer.Trial
	result result
	err    error
}

// startEvaluations starts evaluations until limits.Parallel are running or limits.Evals have started.
func (r *scheduler) startEvaluations(ctx context.Context) error {
	for r.runningCount < max(r.limits.Parallel, 1) && r.startedCount < r.limits.Evals {
		trial, err := r.getNextTrial(ctx)
		if errors.Is(err, optimizer.ErrExhausted) {
			return nil
		}
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		r.startedCount++
		r.runningCount++
		go func() { r.completions <- r.evaluateTrial(ctx, trial) }()
	}
	return nil
}

func (r *scheduler) getNextTrial(ctx context.Context) (trial optimizer.Trial, err error) {
	if len(r.interrupted) == 0 {
		return r.askTrial(ctx)
	}
	trial, r.interrupted = r.interrupted[0], r.interrupted[1:]
	return trial, nil
}

func (r *scheduler) evaluateTrial(ctx context.Context, trial optimizer.Trial) completion {
	line, err := r.runner.Run(ctx, r.plan.Space.EncodeParams(trial.Params), fmt.Sprint("ORCHESTRATOR_TRIAL=", trial.ID))
	if failure, ok := errors.AsType[*command.Failure](err); ok {
		return completion{trial: trial, result: result{Failure: failure}}
	}
	if err != nil {
		return completion{trial: trial, err: err}
	}
	parsed, err := parseResult(line, r.plan.Space.Descriptors)
	if err != nil {
		parsed = result{Failure: &command.Failure{Reason: err.Error()}}
	}
	return completion{trial: trial, result: parsed}
}

// collectResult waits for an evaluation to end, and records it.
func (r *scheduler) collectResult(ctx context.Context) error {
	c := <-r.completions
	r.runningCount--
	if c.err != nil {
		return c.err
	}
	if err := r.recordResult(ctx, c.trial.ID, c.result); err != nil {
		return err
	}
	recorded := r.results[c.trial.ID]
	r.report(Event{c.trial.ID, r.plan.Space.EncodeParams(c.trial.Params), recorded.Outcome, recorded.Failure})
	if recorded.Failure == nil {
		r.hasResult, r.consecutiveFailures = true, 0
		return nil
	}
	r.consecutiveFailures++
	if r.consecutiveFailures != r.limits.MaxFailures {
		return nil
	}
	return r.newFailureError(fmt.Sprintf("%d evaluations in a row gave no result (see --max-failures)", r.consecutiveFailures))
}

// newFailureError returns ErrKeepsFailing with summary, and with the reason and stderr of the latest failed trial.
func (r *scheduler) newFailureError(summary string) error {
	lastID := 0
	for id, result := range r.results {
		if result.Failure != nil {
			lastID = max(lastID, id)
		}
	}
	failure := r.results[lastID].Failure
	return fmt.Errorf("%w: %s; the last: %s", ErrKeepsFailing, summary, strings.TrimSpace(failure.Reason+"\n"+failure.Stderr))
}
