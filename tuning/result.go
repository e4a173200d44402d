package tuning

import (
	"context"
	"maps"
	"math"
	"time"

	"github.com/orchestrator/orchestrator/optimizer"
)

// Result is the data for a report on a study. It encodes as JSON.
type Result struct {
	// Archive has the grid, the elites, the QD score and the coverage. An elite's Trial is its ID, and its Evaluations
	// are those on search tasks. Best is the search's estimate; Recommendation says what to adopt.
	optimizer.Archive
	// Trials has the configurations that were evaluated on search tasks, in order. Trial 1 is the baseline.
	Trials []Trial `json:"trials"`
	// Front lists the IDs of the Pareto set of objective and cost over all trials that may be adopted, cheapest first.
	Front []int `json:"front"`
	// Space includes the proposed Choices, and Texts has their parents and measured effects.
	Space   []optimizer.Param `json:"space"`
	Choices []Choice          `json:"choices,omitempty"`
	Texts   []TextEffect      `json:"texts,omitempty"`
	// Importance is each parameter's fraction of the variance of the score. It is computed when the search stops.
	Importance map[string]float64 `json:"importance,omitempty"`
	// CostUnit is "usd", "tokens" or "calls", or empty if outcomes have the [CostTrait].
	CostUnit string `json:"cost_unit,omitempty"`

	SearchTasks []string `json:"search_tasks"`
	// HeldOutTasks are in the order in which the comparison takes them.
	HeldOutTasks []string `json:"held_out_tasks,omitempty"`
	// HeldOut is nil until there are held-out evaluations to compare.
	HeldOut        *Comparison    `json:"held_out,omitempty"`
	Signals        []Signal       `json:"signals,omitempty"`
	Recommendation Recommendation `json:"recommendation"`
	// Evaluations has every evaluation in order of completion, without its Note.
	Evaluations []Evaluation `json:"evaluations,omitempty"`

	Spending    Spending    `json:"spending"`
	Stop        Stop        `json:"stop"`
	Warnings    []string    `json:"warnings,omitempty"`
	Options     Options     `json:"options"`
	Fingerprint Fingerprint `json:"fingerprint"`
}

// Trial is one configuration with its results on the search tasks.
type Trial struct {
	ID     int              `json:"id"`
	Params optimizer.Params `json:"params"`
	Origin Origin           `json:"origin"`
	// Outside marks a baseline that does not lie in the space, OverLimit a trial that exceeds [Options.TaskLimits], and
	// Rejected one that uses a proposed choice with no measured gain. Such trials are neither elites nor finalists.
	Outside   bool `json:"outside,omitempty"`
	OverLimit bool `json:"over_limit,omitempty"`
	Rejected  bool `json:"rejected,omitempty"`
	// Objective is the posterior mean of the score, corrected for the difficulty of the tasks. ObjectiveErr is its
	// standard deviation, or its distance from Score if that is larger.
	Objective    float64 `json:"objective"`
	ObjectiveErr float64 `json:"objective_err,omitempty"`
	// ScoreInterval and CostInterval are the 95% intervals of Objective and of Traits[CostTrait].
	ScoreInterval Interval `json:"score_interval,omitzero"`
	CostInterval  Interval `json:"cost_interval,omitzero"`
	// Traits always has the [CostTrait]. Cell has a bin for each axis.
	Traits map[string]float64 `json:"traits"`
	Cell   []int              `json:"cell"`
	// Seconds is the mean time of a task.
	Seconds float64 `json:"seconds,omitempty"`
	// Runs is the number of evaluations, and Score and Solved are plain means over them.
	Runs   int     `json:"runs"`
	Score  float64 `json:"score"`
	Solved float64 `json:"solved"`
	Spent  Cost    `json:"spent"`
	// StoppedEarly reports that some search task has no evaluation, and Trusted that Runs is at least [Options.Confirm].
	StoppedEarly bool `json:"stopped_early,omitempty"`
	Trusted      bool `json:"trusted,omitempty"`
	// QDScore is that of the trials up to this one, by the latest estimates.
	QDScore float64 `json:"qd_score"`
}

// Origin is the source of a trial's parameters.
type Origin string

// The origins.
const (
	FromBaseline Origin = "baseline"
	FromStart    Origin = "start"
	FromSearch   Origin = "search"
	FromProposal Origin = "proposal"
)

// Spending is the usage of a study, over all its runs.
type Spending struct {
	Evaluations int `json:"evaluations"`
	// Spent includes proposals, evaluations that gave no score, and HeldOut.
	Spent   Cost `json:"spent"`
	HeldOut Cost `json:"held_out"`
	// WithoutReuse is what Spent would have been with no journal.
	WithoutReuse Cost          `json:"without_reuse"`
	Elapsed      time.Duration `json:"elapsed"`
}

// Stop is the reason for which a study ended.
type Stop string

// The reasons. A study whose process was killed still reads as Running.
const (
	Running     Stop = "running"
	Finished    Stop = "finished"
	Exhausted   Stop = "exhausted" // every configuration of the space has been tried
	OverBudget  Stop = "over_budget"
	Interrupted Stop = "interrupted"
	Failed      Stop = "failed"
)

// Report returns the current result of the study in store, which may be running, or [ErrNoStudy].
func Report(ctx context.Context, store Store) (Result, error) {
	s, err := loadState(ctx, store)
	if err != nil {
		return Result{}, err
	}
	return s.buildResult(), nil
}

func (s *state) buildResult() Result {
	r := Result{
		Archive: s.exportArchive(), Trials: []Trial{}, Front: []int{},
		Space: s.Space, Choices: s.Choices, Texts: s.exportTexts(), Importance: s.Importance,
		SearchTasks: s.Search, HeldOutTasks: s.HeldOut, HeldOut: s.buildComparison(), Signals: summarizeSignals(s.evaluations),
		Spending: s.sumSpending(), Stop: s.Stop, Warnings: s.Warnings, Options: s.Options, Fingerprint: s.Fingerprint,
	}
	_, r.CostUnit = s.getCostMeasure()
	r.Recommendation = s.buildRecommendation(r.HeldOut, r.Best)
	partialArchive := optimizer.NewArchive(s.Axes)
	for _, t := range s.listEstimated() {
		s.addElite(&partialArchive, t)
		r.Trials = append(r.Trials, s.exportTrial(t, partialArchive.QDScore))
	}
	for _, t := range findParetoSet(s.listEligible()) {
		r.Front = append(r.Front, t.ID)
	}
	for _, e := range s.evaluations {
		evaluation := *e
		evaluation.Note = ""
		r.Evaluations = append(r.Evaluations, evaluation)
	}
	return r
}

func (s *state) exportTrial(t *trial, qdScore float64) Trial {
	exported := Trial{
		ID: t.ID, Params: t.Params, Origin: t.Origin, Outside: t.Outside, OverLimit: s.isOverLimit(t), Rejected: t.rejected,
		Objective: t.Objective.Mean, ObjectiveErr: computeObjectiveErr(t), Traits: maps.Clone(t.Traits), Seconds: t.Seconds,
		Runs: len(t.evaluations), Score: computeMean(t.evaluations, readScore), Solved: computeMean(t.evaluations, readSolved),
		Spent: t.totals.spent, StoppedEarly: len(t.evaluations) < len(s.Search), Trusted: len(t.evaluations) >= s.Options.Confirm,
		Cell: make([]int, len(s.Axes)), QDScore: qdScore,
	}
	// The posterior treats its estimated variances as known, so the intervals use Student's quantile for 8 degrees of freedom.
	const deviations = 2.3
	radius, costFactor := deviations*t.Objective.Std, math.Exp(deviations*t.LogCostStd)
	exported.ScoreInterval = Interval{
		Value: exported.Objective,
		Low:   max(min(exported.Objective-radius, exported.Score), 0),
		High:  min(max(exported.Objective+radius, exported.Score), 1),
	}
	exported.CostInterval = Interval{t.getCost(), t.getCost() / costFactor, t.getCost() * costFactor}
	for i, axis := range s.Axes {
		exported.Cell[i] = axis.Bin(t.Traits[axis.Name])
	}
	return exported
}

func (s *state) sumSpending() Spending {
	spending := Spending{
		Evaluations: len(s.evaluations), Spent: s.totals.spent.Plus(s.Overhead),
		WithoutReuse: s.totals.cost.Plus(s.totals.scoring).Plus(s.Overhead), Elapsed: s.Elapsed,
	}
	for _, e := range s.evaluations {
		if s.isHeldOut(e.Task) {
			spending.HeldOut = spending.HeldOut.Plus(e.Spent)
		}
	}
	return spending
}
