package tuning

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/orchestrator/orchestrator/optimizer"
)

// engine runs a study. One goroutine owns it: jobs return their results as functions for that goroutine to call.
type engine struct {
	*state
	surrogate
	store       Store
	constraints []string
	upstream    [][]string
	costPrior   func(optimizer.Params) float64
	evaluate    func(context.Context, Request) (Outcome, error)
	propose     func(context.Context, Reflection[string]) (Proposal, error)
	onProgress  func(Progress)
	capacity    func() int

	// saveContext outlives an interrupt by saveTimeout, so that finished evaluations are stored.
	saveContext context.Context //nolint:containedctx // lives as long as one run
	// startTime is the current time minus the elapsed time of all runs.
	startTime time.Time
	phase     Phase
	// running has the usage that is reserved for each running evaluation.
	running     map[Key]amounts
	isProposing bool
	// isBudgetLimited reports that the last attempt to start a job skipped one that the budget did not cover.
	isBudgetLimited bool
	// savedEvaluationCount is the number of evaluations at the last checkpoint.
	savedEvaluationCount int
	// rowCache has the latest row of each entrant.
	rowCache map[rowKey]Row
	// lastProgress has the latest estimate for OnProgress, and when it was computed.
	lastProgress Progress
}

// A job runs on its own goroutine, and returns a function that records its result on the engine's goroutine.
type job func(context.Context) (record func() error)

// saveTimeout is how long the store may take after an interrupt.
const saveTimeout = 10 * time.Second

// restoreState loads the stored state, if there is one, and merges initial into it.
func (e *engine) restoreState(ctx context.Context, initial *state, ignoredParts []string) error {
	stored, err := loadState(ctx, e.store)
	if errors.Is(err, ErrNoStudy) {
		stored = new(*initial)
		stored.Queue, stored.Contenders = nil, nil
		stored.buildIndexes()
	} else if err != nil {
		return err
	}
	e.state, e.phase, e.startTime = stored, Searching, time.Now().Add(-stored.Elapsed)
	e.running, e.rowCache = map[Key]amounts{}, map[rowKey]Row{}
	return e.mergeState(initial, ignoredParts)
}

func (e *engine) runStudy(ctx context.Context) error {
	saveContext, cancelSave := context.WithCancel(context.WithoutCancel(ctx))
	defer cancelSave()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(saveTimeout, cancelSave) })()
	e.saveContext, e.Stop = saveContext, Running

	workContext := ctx
	if limit := e.Options.Budget.Time; limit > 0 {
		var cancel context.CancelFunc
		workContext, cancel = context.WithDeadline(ctx, e.startTime.Add(limit))
		defer cancel()
	}
	err := e.runSearch(workContext)
	if err == nil {
		err = e.runComparison(workContext)
	}
	switch {
	case err == nil:
	case ctx.Err() != nil:
		e.Stop, err = Interrupted, ctx.Err()
	case errors.Is(err, ErrBudget) || workContext.Err() != nil && errors.Is(err, workContext.Err()):
		e.Stop, err = OverBudget, nil
	default:
		e.Stop = Failed
	}
	return errors.Join(err, e.saveCheckpoint())
}

// runJobs keeps the slots busy until nextJob returns nil and all jobs have ended. After an error it starts no more
// jobs, but waits for the running ones, which are already paid for.
func (e *engine) runJobs(ctx context.Context, nextJob func(context.Context) (job, error)) error {
	var group errgroup.Group
	var firstErr error
	finished := make(chan func() error, e.Options.Slots)
	for activeCount := 0; ; activeCount-- {
		if e.capacity != nil {
			e.Options.Slots = max(e.capacity(), 1)
		}
		for firstErr == nil && activeCount < e.Options.Slots {
			var next job
			firstErr = ctx.Err()
			if firstErr == nil {
				e.isBudgetLimited = false
				next, firstErr = nextJob(ctx)
			}
			if next == nil || firstErr != nil {
				break
			}
			activeCount++
			group.Go(func() error {
				finished <- next(ctx)
				return nil
			})
		}
		if activeCount == 0 {
			return errors.Join(firstErr, group.Wait())
		}
		record := <-finished
		if err := record(); firstErr == nil {
			firstErr = err
		}
	}
}

// isStarted reports whether the evaluation with key is finished or running.
func (e *engine) isStarted(key Key) bool {
	_, isRunning := e.running[key]
	return isRunning || e.byKey[key] != nil
}

// newEvaluationJob returns the job that evaluates key, and reserves usage for it until it ends.
func (e *engine) newEvaluationJob(key Key, usage amounts) job {
	request := e.buildRequest(key)
	e.running[key] = usage
	e.addRunning(key, 1)
	return func(ctx context.Context) func() error {
		startTime := time.Now()
		outcome, err := e.evaluate(ctx, request)
		if ctx.Err() != nil {
			err = ctx.Err() // a canceled evaluation may look like one with a low score
		}
		duration := time.Since(startTime)
		return func() error {
			delete(e.running, key)
			e.addRunning(key, -1)
			if err == nil {
				err = e.storeEvaluation(key, outcome, duration)
			}
			if err != nil {
				e.addOverhead(outcome.Spent)
				return fmt.Errorf("%s, task %q: %w", key.formatName(), key.Task, err)
			}
			return e.processEvaluation(e.byKey[key])
		}
	}
}

// addRunning adds delta to the counts of running evaluations of the trial of key, if its task is a search task.
func (e *engine) addRunning(key Key, delta int) {
	if index, ok := e.taskIndexes[key.Task]; ok {
		t := e.Trials[key.Trial-1]
		t.runningCount += delta
		t.startedCounts[index] += delta
	}
}

func (e *engine) storeEvaluation(key Key, outcome Outcome, duration time.Duration) error {
	outcome, err := validateOutcome(outcome, e.Traits)
	if err != nil {
		return err
	}
	evaluation := Evaluation{Number: len(e.evaluations) + 1, Key: key, Outcome: outcome, Took: duration, At: time.Since(e.startTime)}
	if e.store != nil {
		if err := e.store.SaveEvaluation(e.saveContext, evaluation); err != nil {
			return fmt.Errorf("store the evaluation: %w", err)
		}
	}
	e.addEvaluation(&evaluation)
	return nil
}

// processEvaluation updates the estimates with a stored evaluation, and reports progress.
func (e *engine) processEvaluation(evaluation *Evaluation) error {
	const checkpointInterval = 8
	if !e.isHeldOut(evaluation.Task) {
		e.updateTexts()
		if err := e.observeEvaluation(evaluation); err != nil {
			return err
		}
		if len(e.evaluations) <= checkpointInterval || len(e.evaluations) >= e.savedEvaluationCount+checkpointInterval {
			if err := e.saveCheckpoint(); err != nil {
				return err
			}
		}
	}
	if e.onProgress != nil {
		e.onProgress(e.buildProgress(*evaluation))
	}
	return e.checkPrices()
}

func (e *engine) saveCheckpoint() error {
	e.Elapsed, e.savedEvaluationCount = time.Since(e.startTime), len(e.evaluations)
	if e.store == nil {
		return nil
	}
	checkpoint, err := json.Marshal(e.state)
	if err == nil {
		err = e.store.SaveCheckpoint(e.saveContext, checkpoint)
	}
	if err != nil {
		return fmt.Errorf("store the study: %w", err)
	}
	return nil
}
