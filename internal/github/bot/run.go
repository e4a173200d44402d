package bot

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/orchestrator/orchestrator/agents"
	"github.com/orchestrator/orchestrator/agents/model"
	"github.com/orchestrator/orchestrator/internal/config"
	"github.com/orchestrator/orchestrator/internal/runs"
	"github.com/orchestrator/orchestrator/pipeline"
	"github.com/orchestrator/orchestrator/specs"
	"github.com/orchestrator/orchestrator/store"
)

const eventDocument = "github event"

// IsGitHubRun reports whether run was started for a GitHub issue or pull request, and must therefore resume through a
// [Handler].
func IsGitHubRun(run store.Run) bool { return strings.HasPrefix(run.Key, keyPrefix) }

// FindThread returns "owner/name#number" for a run that an event on GitHub started, and "" for any other run.
func FindThread(run store.Run) string {
	if !IsGitHubRun(run) || filepath.IsAbs(run.Repo) { // a terminal's run stores the path of its checkout
		return ""
	}
	thread, _, _ := strings.Cut(strings.TrimPrefix(run.Key, keyPrefix), " ")
	return thread
}

// LoadEvent returns the latest event for which a [IsGitHubRun] run was executed.
func LoadEvent(ctx context.Context, db *store.Store, run store.Run) (event Event, err error) {
	data, err := db.Document(ctx, run.ID, eventDocument)
	if err == nil {
		err = json.Unmarshal(data, &event)
	}
	return event, err
}

func (t *thread) newRunRecord(key string) store.NewRun {
	n := store.NewRun{Key: t.formatStoreKey(key), Repo: t.event.Repo}
	if t.event.Origin == FromTerminal {
		n.Repo = t.checkout.Root()
	}
	return n
}

// createRun sets t.run to the run stored under key, and creates it from request if there is none.
func (t *thread) createRun(ctx context.Context, key string, request runs.Request) error {
	host, err := t.Host(ctx)
	if err != nil {
		return err
	}
	request.Settings, request.Budget, request.Branch = t.settings, t.Budget, formatBranchName(t.number)
	request.MergesOnGitHub = t.settings.GitHub.Merge
	t.run, err = host.CreateDelivery(ctx, t.newRunRecord(key), request)
	if errors.Is(err, agents.ErrNoChecks) {
		return fmt.Errorf("%s is read from the base branch on GitHub, where %w", config.FileName, err)
	}
	return err
}

// executeDelivery executes t.run and returns the review of its last change, also with an error. A finished run is
// replayed from its journal, which reproduces the commit without model calls.
func (t *thread) executeDelivery(ctx context.Context) (review specs.Review, err error) {
	request, err := runs.DecodeRequest(t.run)
	if err != nil {
		return review, err
	}
	if request.Review == nil && request.Base != t.base { // the base branch moved after the run was created
		if _, err := t.checkout.Fetch(ctx, t.event.DefaultBranch, true); err != nil {
			return review, err
		}
	}
	deliver := func(ctx context.Context, host runs.Host, options runs.Options) (store.Run, error) {
		run, err := host.Deliver(ctx, t.run, t.checkout.Local, options.Caps, options.Watch)
		run.Result = []byte(host.Client.Redact(string(run.Result))) // its text is published in comments
		return run, err
	}
	err = t.runWithStatusUpdates(ctx, request.Budget, deliver)
	review = runs.DecodeReview(t.run)
	if errors.Is(err, runs.ErrPaused) && runs.NewView(t.run).PausedFor == runs.PausedForSetup {
		err = nil // the change is published as a draft, so that a maintainer can read its manifests
	}
	if err == nil {
		t.state.Status, t.state.Stage = t.run.Status, ""
	}
	return review, err
}

// runFunc executes the thread's run and returns its final record.
type runFunc func(context.Context, runs.Host, runs.Options) (store.Run, error)

// runWithStatusUpdates runs work under the daily budget, updates the status comment at each stage, and cancels on a stop
// command. runCaps are the caps stored with the run.
func (t *thread) runWithStatusUpdates(ctx context.Context, runCaps model.Limits, work runFunc) error {
	if t.run.Status == store.Cancelled && t.event.Origin != FromTerminal {
		return store.ErrCancelled
	}
	host, err := t.Host(ctx)
	if err != nil {
		return err
	}
	account, err := t.openDailyAccount(ctx)
	if err != nil {
		return err
	}
	event, err := json.Marshal(t.event)
	if err != nil {
		return err
	}
	if err := errors.Join(t.Store.Reopen(ctx, t.run.ID), t.Store.PutDocument(ctx, t.run.ID, eventDocument, event)); err != nil {
		return err
	}
	requested := config.OverrideCaps(t.Budget, runCaps)
	s := &t.state
	s.OnPull = t.event.OnPull && !t.isOwnPull()
	s.Warnings = append(t.collectWarnings(ctx, requested), t.warnings...)
	s.Status, s.Stage, s.Reason, s.Note = store.Running, "setup", "", ""
	s.Run, s.Since, s.Halted = t.run.ID, t.event.At, false
	if err := t.saveState(ctx); err != nil {
		return err
	}

	runCtx, cancel := context.WithCancelCause(model.WithAccount(ctx, account))
	defer cancel(nil)
	caps := config.ResolveCaps(requested, t.User.Budget, t.settings.Budget)
	t.run, err = work(runCtx, host, runs.Options{Caps: caps, Watch: func(event pipeline.Event, paid model.Usage) {
		if t.Watch != nil {
			t.Watch(event, paid)
		}
		if event.Kind != pipeline.Started {
			return
		}
		if t.isStopRequested(runCtx) {
			cancel(store.ErrCancelled)
			return
		}
		t.mu.Lock()
		s.Stage = event.Name
		if event.Round > 0 {
			s.Stage += fmt.Sprint(", round ", event.Round)
		}
		t.mu.Unlock()
		t.logIfFailed(runCtx, t.saveState(runCtx))
		if !t.queued { // the workers of serve share one store
			t.logIfFailed(runCtx, account.importSpending(runCtx))
		}
	}})
	if err == nil && t.isStopRequested(ctx) {
		return store.ErrCancelled
	}
	return err
}
