package study

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/orchestrator/orchestrator/agents"
	"github.com/orchestrator/orchestrator/agents/model"
	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/internal/config"
	"github.com/orchestrator/orchestrator/internal/report"
	"github.com/orchestrator/orchestrator/internal/runs"
	"github.com/orchestrator/orchestrator/internal/tasks"
	"github.com/orchestrator/orchestrator/pipeline"
	"github.com/orchestrator/orchestrator/specs"
	"github.com/orchestrator/orchestrator/tuning"
)

// The traits of an evaluation, in addition to [tuning.CostTrait].
const (
	diffSizeTrait  = "diff_size"
	roundsTrait    = "rounds"
	timeTrait      = "time"
	testShareTrait = "test_share"
)

// The signals of an evaluation, in addition to [agents.Reviewer] and [agents.Judge].
const (
	// reviewerAloneSignal is the reviewer's verdict on a change that passed the checks.
	reviewerAloneSignal = "reviewer_alone"
	// cascadeSignal reports that a cascade would accept the change without trying its next configuration.
	cascadeSignal = "verification"
)

// A solved task scores at least minSolvedScore and any other at most maxUnsolvedScore, whatever the judge's opinion.
const (
	minSolvedScore   = 0.25
	maxUnsolvedScore = 0.125
)

// Job is one evaluation of the pipeline. It can be encoded as JSON.
type Job struct {
	// Study is the ID of the study's run, and Key identifies the evaluation in it.
	Study string     `json:"study"`
	Key   tuning.Key `json:"key"`
	// Source is the repository that contains Task.Commit. Bundle, if set, is that commit's tree and replaces Source.
	Source string     `json:"source,omitempty"`
	Bundle []byte     `json:"-"`
	Task   tasks.Task `json:"task"`
	// TasksFile is the path of the file with the hidden tests, which the sandbox hides.
	TasksFile string            `json:"tasks_file,omitempty"`
	Settings  config.Repository `json:"settings"`
	// GuidanceFiles is [agents.Team.GuidanceFiles].
	GuidanceFiles map[string]string `json:"guidance_files,omitzero"`
	Lessons       agents.Lessons    `json:"lessons,omitempty"`
	Judge         agents.Agent      `json:"judge"`
	// Caps limit the delivery. Reaching one is a failure of the configuration, and is scored.
	Caps model.Limits `json:"caps"`
	// Weighted selects weighted tokens as the cost trait.
	Weighted bool `json:"weighted,omitempty"`
}

// Evaluate delivers job.Task in a new workspace, scores the result, and stores its diff and transcript. Steps and
// calls use the journal and the accounts of ctx, which must carry the sample number; see [tuning.Request.Context].
// An error means that there is no score, and only outcome.Spent is set.
func Evaluate(ctx context.Context, host runs.Host, job Job) (outcome tuning.Outcome, err error) {
	ctx, meter := model.WithMeter(runs.WithLowPriority(ctx))
	defer func() { outcome.Spent = convertUsage(meter.Paid()) }()

	job.Settings.Checks = job.Task.Checks
	dropRejectedOptions(host.Client, &job.Settings.Agents)
	team, err := host.NewTeam(job.Settings)
	if err != nil {
		return outcome, err
	}
	team.Lessons, team.GuidanceFiles = job.Lessons, job.GuidanceFiles
	if team.Workspace, err = job.openWorkspace(ctx, host); err != nil {
		return outcome, err
	}
	defer team.Workspace.Close() // a later sweep removes what remains
	if err := team.ValidatePrograms(ctx); err != nil {
		return outcome, err
	}

	var steps stepRecorder
	budget := deliveryBudget{startTime: time.Now(), Budget: model.NewBudget(job.Caps, model.Usage{})}
	deliveryCtx := budget.attachTo(pipeline.WithObserver(ctx, steps.recordEvent))
	delivery, failure := team.Stages().Deliver()(deliveryCtx, specs.Idea{Text: job.Task.Idea})
	if failure != nil && !isConfigurationFailure(failure) {
		return outcome, failure
	}
	correct, err := gradeChange(ctx, team.Workspace, job.Task, delivery.PR)
	if err != nil {
		return outcome, err
	}
	delivered := delivery.Approved() || delivery.NeedsReview() && isReviewExpected(ctx, team.Workspace, job.Task, delivery.PR)
	judgeCtx, judgeMeter := model.WithMeter(ctx)
	opinion, err := team.Judge(job.Judge)(judgeCtx, delivery.PR)
	if err != nil && !errors.Is(err, model.ErrTooLong) { // a change that is too long for the judge still has a test result
		return outcome, err
	}

	outcome = scoreDelivery(delivery, delivered, correct, opinion)
	outcome.Cost, outcome.Scoring = convertUsage(budget.Total()), convertUsage(judgeMeter.Total())
	outcome.Duration, outcome.Traits[timeTrait] = steps.duration, steps.duration.Seconds()
	if job.Weighted {
		outcome.Traits[tuning.CostTrait] = budget.Total().Weighted
	}
	details := report.Details{
		Feedback:   host.Client.Redact(describeDelivery(delivery, delivered, correct, failure)),
		Diff:       host.Client.Redact(delivery.PR.Diff),
		Transcript: host.Client.Redact(steps.transcript.String()),
	}
	return outcome, saveDetails(ctx, host.Store, job.Study, job.Key, details)
}

// dropRejectedOptions removes each temperature and effort that an endpoint has rejected since the space was built.
// Trials that differ only in those then share their steps, and cost nothing more.
func dropRejectedOptions(client *model.Client, settings *agents.Settings) {
	for _, agent := range settings.Agents() {
		resolved := agent.Settings
		resolved.Model = cmp.Or(agent.Model, settings.Model)
		resolved = client.AdaptSettings(resolved)
		if client.CheckSettings(resolved) != nil { // any other error is reported when the team is validated
			resolved.Effort = ""
		}
		agent.Temperature, agent.Effort = resolved.Temperature, resolved.Effort
	}
}

func (j Job) openWorkspace(ctx context.Context, host runs.Host) (*workspace.Workspace, error) {
	options := j.Settings.WorkspaceOptions()
	options.Source, options.Bundle, options.Sandbox, options.Installs = j.Source, j.Bundle, host.Sandbox, host.Installs
	if j.TasksFile != "" {
		var err error
		if options.Sandbox, err = host.Sandbox.WithHidden(j.TasksFile); err != nil {
			return nil, err
		}
	}
	return j.Task.Open(ctx, options)
}

// isConfigurationFailure reports whether err was caused by the configuration, as opposed to an outage.
func isConfigurationFailure(err error) bool {
	return errors.Is(err, model.ErrUnreadable) || errors.Is(err, model.ErrTooLong) || errors.Is(err, errDeliveryCap)
}

// scoreDelivery counts a task as solved only if the change is correct and the pipeline delivered it.
// The judge's opinion, from 0 to 1, may be nil.
func scoreDelivery(delivery agents.Delivery, delivered, correct bool, opinion *float64) tuning.Outcome {
	pr := delivery.PR
	lines := float64(pr.Added + pr.Deleted)
	outcome := tuning.Outcome{
		Solved: correct && delivered, Correct: &correct,
		Traits: map[string]float64{
			diffSizeTrait: lines, testShareTrait: float64(pr.TestLines) / max(lines, 1), roundsTrait: float64(delivery.Rounds),
		},
		Signals: map[string]bool{agents.Reviewer: delivered, cascadeSignal: delivery.AcceptedByCascade()},
	}
	if opinion != nil {
		outcome.Score = *opinion
	}
	if outcome.Solved {
		outcome.Score = max(outcome.Score, minSolvedScore)
	} else {
		outcome.Score *= maxUnsolvedScore
	}
	if delivery.Reviewed() && pr.Green() {
		outcome.Signals[reviewerAloneSignal] = delivery.Accepted()
	}
	if opinion != nil {
		outcome.Signals[agents.Judge] = *opinion >= agents.DefaultThreshold
	}
	return outcome
}

// stepRecorder observes the steps of a delivery.
type stepRecorder struct {
	mu         sync.Mutex
	transcript strings.Builder
	// duration sums the original duration of each step, so that reuse does not make a configuration appear fast.
	duration time.Duration
}

func (r *stepRecorder) recordEvent(event pipeline.Event) {
	if !event.Step {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.duration += event.Elapsed
	if text := describeStep(event); text != "" {
		const maxStepBytes = 8 << 10
		fmt.Fprintf(&r.transcript, "## %s, round %d\n%s\n\n", event.Name, max(event.Round, 1), truncateMiddle(text, maxStepBytes))
	}
}

// describeStep returns the output of a finished step as text: a model's response, or a command's output.
func describeStep(event pipeline.Event) string {
	if len(event.Output) == 0 {
		return ""
	}
	// An event has no input. FormatEntry needs one to recognize a model call, and does not print it.
	entry := pipeline.Entry{Name: event.Name, Input: []byte(`{"messages": [{}]}`), Output: event.Output}
	return strings.TrimSpace(runs.FormatEntry(entry, false))
}

// describeDelivery explains the result of a delivery. It contains only what the agents saw, and whether the
// hidden tests passed.
func describeDelivery(delivery agents.Delivery, delivered, correct bool, failure error) string {
	var text strings.Builder
	if failure != nil {
		fmt.Fprintf(&text, "The run stopped: %v\n", failure)
	}
	switch {
	case delivery.Blocked != "":
		fmt.Fprintf(&text, "The coder reported that it was blocked: %s\n", delivery.Blocked)
	case delivery.PR.Empty():
		text.WriteString("The coder made no change.\n")
	case correct && delivered:
		text.WriteString("The change was approved, and solved the task.\n")
	case correct:
		text.WriteString("The change was correct, but it was not approved.\n")
	case delivered:
		text.WriteString("The checks passed and the change was approved, but it did not do all that was asked.\n")
	}
	for _, reason := range delivery.PR.ReviewReasons {
		fmt.Fprintf(&text, "Needs manual review: %s\n", reason)
	}
	for _, comment := range delivery.Comments {
		fmt.Fprintf(&text, "Comment: %s\n", comment)
	}
	for _, check := range delivery.PR.Checks {
		if check.Failed() {
			fmt.Fprintf(&text, "%s failed:\n%s\n", check.Command, check.Output)
		}
	}
	return text.String()
}

var errDeliveryCap = errors.New("the cap on one run was reached")

// deliveryBudget limits one delivery and measures its cost. It counts reused steps, which a real run would pay for,
// and a call that the time cap cancelled. It does not count calls that failed in an outage.
type deliveryBudget struct {
	*model.Budget
	startTime time.Time
}

func (b deliveryBudget) isOverdue() bool {
	limit := b.Limits().Time
	return limit != model.Unlimited && time.Since(b.startTime) >= time.Duration(limit)
}

// attachTo returns a context whose calls are limited and counted by b.
func (b deliveryBudget) attachTo(ctx context.Context) context.Context {
	return model.WithChargeObserver(model.WithAccount(ctx, b), func(_ context.Context, charge model.Charge) error {
		if charge.Reused {
			b.Add(model.Charge{Usage: charge.Usage})
		}
		return nil
	})
}

// Reserve implements [model.Account].
func (b deliveryBudget) Reserve(ctx context.Context, request model.ReservationRequest) (model.Reservation, error) {
	reservation, err := b.Budget.Reserve(ctx, request)
	if rejection, ok := errors.AsType[*model.BudgetError](err); ok {
		err = fmt.Errorf("%w: %s", errDeliveryCap, rejection.Detail)
	}
	// Output stays zero: a response truncated by this cap would look like one truncated by the study's budget.
	return model.Reservation{Deadline: reservation.Deadline, Settle: func(ctx context.Context, charge model.Charge) error {
		if charge.Failed && !b.isOverdue() {
			charge = model.Charge{}
		}
		return reservation.Settle(ctx, charge)
	}}, err
}
