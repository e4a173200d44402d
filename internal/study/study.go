package study

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/orchestrator/orchestrator/agents/model"
	"github.com/orchestrator/orchestrator/internal/config"
	"github.com/orchestrator/orchestrator/internal/runs"
	"github.com/orchestrator/orchestrator/store"
	"github.com/orchestrator/orchestrator/tuning"
)

// The defaults for a whole study.
const (
	defaultUSD    = 10
	defaultTokens = 10_000_000
	defaultTime   = model.Duration(12 * time.Hour)
	defaultTrials = 40
)

// Tuner prepares studies.
type Tuner struct {
	runs.Host
	// NewPool, if set, returns the worker pool for a session in which this process runs localSlots jobs at once.
	NewPool func(ctx context.Context, session *runs.Session, localSlots int) (Pool, error)
}

// Pool executes a study's jobs in any number of processes.
type Pool interface {
	// Evaluate is like the function [Evaluate], but returns the paid usage instead of setting the outcome's Spent.
	Evaluate(context.Context, Job) (tuning.Outcome, model.Usage, error)
	// CountSlots returns the number of jobs that can run concurrently now.
	CountSlots(context.Context) int
}

// evaluator is the system that a study measures: the standard pipeline or an external program.
type evaluator interface {
	textSource
	// define returns the tasks' IDs, the space, the baseline, the fingerprint and the evaluator's options.
	define() tuning.Study[string]
	// listModels returns the models that evaluations call through the study's client.
	listModels() []string
	// estimateEvaluation returns the expected usage of one evaluation of the baseline, or zero if it is unknown.
	estimateEvaluation() tuning.Budget
	// start sets engine.Evaluate for one session. The caller must call stop when the session ends.
	start(ctx context.Context, session *runs.Session, engine *tuning.Study[string]) (stop func(), err error)
}

// Study is a validated plan.
type Study struct {
	Tuner
	Plan
	// Record is the study's run in the store. It is zero until the study has been found or created.
	Record store.Run

	evaluator   evaluator
	fingerprint tuning.Fingerprint
	// ignoredChanges names the fingerprint parts that may differ from the stored study's.
	ignoredChanges []string
}

// Prepare returns every error in plan that can be found without an evaluation. It stores nothing.
func (t Tuner) Prepare(ctx context.Context, plan Plan) (*Study, error) {
	// The engine's space and baseline also depend on the options that an endpoint has rejected so far. That must not
	// start a new study, so the evaluators fingerprint what the user wrote instead.
	s := &Study{Tuner: t, Plan: plan, ignoredChanges: []string{"space", "baseline"}}
	var err error
	if s.Settings, err = redactValue(t.Client, plan.Settings); err != nil {
		return nil, err
	}
	// The default model is resolved once, so that a resumed study does not depend on the environment.
	settings := &s.Settings
	settings.Agents.Model = cmp.Or(settings.Agents.Model, t.Client.Default())
	settings.Tune.Judge.Model = cmp.Or(settings.Tune.Judge.Model, settings.Agents.Model)
	settings.Tune.Reflector.Model = cmp.Or(settings.Tune.Reflector.Model, settings.Tune.Judge.Model)

	if s.Program != nil {
		s.evaluator, err = newProgramEvaluator(s)
	} else {
		s.evaluator, err = newPipelineEvaluator(ctx, s)
	}
	if err != nil {
		return nil, err
	}
	if err := s.validateReflector(); err != nil {
		return nil, err
	}
	// A program reports its own dollars, and the default token cap limits a reflector that has no price.
	if s.Program == nil {
		if err := config.CheckBudget(s.Budget, t.Client, s.listModels()...); err != nil {
			return nil, err
		}
	}
	if err := s.validateRunCaps(); err != nil {
		return nil, err
	}
	if err := s.validateTaskLimits(); err != nil {
		return nil, err
	}
	s.fingerprint, err = s.newEngine().FullFingerprint()
	return s, err
}

// validateRunCaps rejects a cap of 0 in the settings. No delivery could start under it, but the judge and the
// reflector, which it does not limit, would still spend.
func (s *Study) validateRunCaps() error {
	caps, models := s.RunCaps, s.listModels()
	if s.Program != nil { // a program has no deliveries, so --budget replaces the caps
		caps = config.OverrideCaps(s.Budget, caps)
	}
	isPaid := func(name string) bool {
		price := s.Client.Info(name).Price
		return price != nil && *price != model.Price{}
	}
	var key string
	switch {
	case caps.USD == model.NoUSD && slices.ContainsFunc(models, isPaid):
		key = "usd"
	case caps.Tokens == model.NoTokens && len(models) > 0:
		key = "tokens"
	case caps.Time == model.NoTime:
		key = "time"
	default:
		return nil
	}
	return fmt.Errorf("budget.%s is 0 in %s or your own settings, which allows no model call: raise or remove it", key, config.FileName)
}

func (s *Study) validateTaskLimits() error {
	unpriced := s.findUnpriced(s.evaluator.listModels())
	switch {
	case s.TaskLimits.USD > 0 && unpriced != "":
		return fmt.Errorf("--task-limit cannot be in dollars, because model %q has no price: set its price, or give the limit in tokens",
			unpriced)
	case s.TaskLimits.Tokens > 0 && unpriced == "":
		return errors.New("--task-limit cannot be in tokens, because this study measures cost in dollars: give a limit such as 0.50usd")
	}
	return nil
}

// listModels returns every model that the study calls.
func (s *Study) listModels() []string {
	names := s.evaluator.listModels()
	if s.Program == nil {
		names = append(names, s.Settings.Tune.Judge.Model)
	}
	if s.proposes(config.ProposeInstructions) {
		names = append(names, s.Settings.Tune.Reflector.Model)
	}
	return names
}

// findUnpriced returns the first of models that has no price, or "".
func (s *Study) findUnpriced(models []string) string {
	if i := slices.IndexFunc(models, func(name string) bool { return s.Client.Info(name).Price == nil }); i >= 0 {
		return models[i]
	}
	return ""
}

// getCaps returns the limits on the whole study, including earlier sessions.
func (s *Study) getCaps() model.Limits {
	defaults := model.Limits{USD: defaultUSD, Tokens: defaultTokens, Time: defaultTime}
	if s.Budget.USD > 0 && s.findUnpriced(s.listModels()) == "" { // the dollar cap then limits every call
		defaults.Tokens = model.Unlimited
	}
	return config.OverrideCaps(s.Budget, defaults)
}

// GetBudget returns the limits on the whole study as the engine applies them.
func (s *Study) GetBudget() tuning.Budget {
	caps := s.getCaps()
	return tuning.Budget{USD: caps.USD, Tokens: float64(max(caps.Tokens, 0)), Time: time.Duration(caps.Time)}
}

// newEngine returns the study for package tuning, without a store. Its Evaluate fails until the evaluator starts.
func (s *Study) newEngine() tuning.Study[string] {
	engine := s.evaluator.define()
	engine.ID = func(id string) string { return id }
	engine.Evaluate = func(context.Context, tuning.Request, string) (tuning.Outcome, error) {
		return tuning.Outcome{}, errors.New("the evaluator has not been started")
	}
	engine.IgnoreChanges = s.ignoredChanges
	engine.Trials, engine.Slots, engine.Seed, engine.HeldOut = s.Trials, s.countSlots(), s.getSeed(), s.HeldOut
	engine.Budget = s.GetBudget()
	engine.Confirm, engine.MaxLoss = s.Settings.Tune.Confirm, s.MaxLoss
	engine.TaskLimits = tuning.TaskLimits{
		Cost: cmp.Or(s.TaskLimits.USD, float64(s.TaskLimits.Tokens)), Time: time.Duration(s.TaskLimits.Time),
	}
	if s.Trials == 0 && s.Budget == (model.Limits{}) {
		engine.Trials = defaultTrials
	}
	if s.proposes(config.ProposeInstructions) || s.proposes(config.ProposeExamples) {
		engine.Propose = s.proposeTexts
	}
	if len(s.Compared) > 0 {
		configureComparison(&engine, s.Compared)
	}
	return engine
}

// Estimate returns the expected cost of the rest of the study, and the smallest effects that it can detect.
func (s *Study) Estimate(ctx context.Context) (tuning.Estimate, error) {
	engine := s.newEngine()
	if s.Record.ID != "" {
		engine.Store = studyStore{db: s.Store, id: s.Record.ID}
	}
	engine.Guess = s.evaluator.estimateEvaluation()
	return engine.Estimate(ctx)
}

// Run executes a stored study until it ends, and calls watch after each evaluation with the total paid so far.
// With an error it also returns the partial archive, whose Result.Stop is empty if the engine did not start.
func (s *Study) Run(ctx context.Context, watch func(tuning.Progress, model.Usage)) (Archive, error) {
	caps := s.getCaps()
	caps.Time = model.Unlimited // the engine measures time across sessions
	var result tuning.Result
	var err error
	options := runs.Options{Caps: caps, Reopen: true}
	s.Record, err = s.Execute(ctx, s.Record, options, func(ctx context.Context, session *runs.Session) (runs.Outcome, error) {
		var err error
		result, err = s.runEngine(ctx, session, watch)
		if result.Best != nil {
			setScore := func(summary *runs.Summary) { summary.Score = result.Best.Objective }
			err = errors.Join(err, session.UpdateSummary(context.WithoutCancel(ctx), setScore))
		}
		if result.Stop == tuning.OverBudget {
			return runs.Outcome{Status: runs.OverBudget}, err
		}
		return runs.Outcome{}, err
	})
	return newArchive(s.Record, s.Plan, result), err
}

func (s *Study) runEngine(ctx context.Context, session *runs.Session, watch func(tuning.Progress, model.Usage)) (tuning.Result, error) {
	if err := s.savePlan(ctx); err != nil {
		return tuning.Result{}, err
	}
	engine := s.newEngine()
	engine.Store = studyStore{s.Store, s.Record.ID, session.Lease}
	engine.OnProgress = func(progress tuning.Progress) { watch(progress, session.Budget.Paid()) }
	stop, err := s.evaluator.start(ctx, session, &engine)
	if err != nil {
		return tuning.Result{}, err
	}
	defer stop()
	result, err := engine.Run(ctx)
	return result, errors.Join(err, session.ReconcileUsage(context.WithoutCancel(ctx)))
}

// convertUsage counts tokens as the token cap does, with cached tokens discounted.
func convertUsage(usage model.Usage) tuning.Cost {
	return tuning.Cost{Calls: usage.Calls, Tokens: usage.CappedTokens(), USD: usage.PricedUSD, Unpriced: usage.Unpriced}
}
