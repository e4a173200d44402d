package tuning

import (
	"cmp"
	"fmt"
	"math"
	"sort"
	"time"
)

// Estimate is what the rest of a study should take, and what its comparison can show. A comparison that is decided
// early takes less.
type Estimate struct {
	// SearchTasks and HeldOutTasks count the tasks on each side of the split.
	SearchTasks  int `json:"search_tasks"`
	HeldOutTasks int `json:"held_out_tasks"`
	// Trials and Evaluations count those still to come. Trials is the number of configurations that Evaluations would
	// measure fully; under a budget, the search may instead try more of them briefly.
	Trials      int `json:"trials"`
	Evaluations int `json:"evaluations"`
	// Needs is the usage of Evaluations. It is based on the evaluations so far if Measured, else on [Options.Guess].
	Needs    Budget `json:"needs"`
	Measured bool   `json:"measured"`
	// BudgetLimited reports that the budget ends the study, rather than [Options.Trials] or the space.
	BudgetLimited bool `json:"budget_limited,omitempty"`
	// FullNeeds is what Needs would be with no budget: for [Options.Trials] if that is set, else for Trials.
	FullNeeds  Budget     `json:"full_needs"`
	Detectable Detectable `json:"detectable"`
}

// Detectable is what the held-out comparison shows with a probability of about 80%, for configurations that disagree on
// 15% of the tasks when they are equally good. All figures are fractions.
type Detectable struct {
	// Tasks is the number of held-out tasks that the budget covers.
	Tasks int `json:"tasks"`
	// Gain is the smallest gain that gets the verdict [Better].
	Gain float64 `json:"gain,omitempty"`
	// Saving is the smallest saving that gets the verdict [Cheaper], and MaxLoss the smallest loss that can be ruled out.
	Saving  float64 `json:"saving,omitempty"`
	MaxLoss float64 `json:"max_loss,omitempty"`
	// Reachable reports that some verdict is possible. If not, Reason says why, and what would make one possible.
	Reachable bool   `json:"reachable"`
	Reason    string `json:"reason,omitempty"`
	// Finer is what half of Gain would take or, if no verdict is reachable, what the coarsest one would.
	Finer *Requirement `json:"finer,omitempty"`
}

// Requirement is the number of held-out tasks that detect Gain, and the usage of the comparison on them.
type Requirement struct {
	Gain  float64 `json:"gain"`
	Tasks int     `json:"tasks"`
	Needs Budget  `json:"needs"`
}

func (e *engine) buildEstimate() Estimate {
	estimate := Estimate{SearchTasks: len(e.Search), HeldOutTasks: len(e.HeldOut), Measured: len(e.evaluations) > 0}
	usage, available := e.buildUsageModel(), e.getAvailable()
	isSearching := e.SearchEnd == nil && !e.Options.NoSearch
	plan := e.planComparison(&usage, available, !isSearching)
	eachUsage := e.divideTime(usage.typical)

	var needs amounts
	finishedCount := 0
	if isSearching {
		trialCount := e.countRemainingTrials()
		fullCount := e.countRemainingSearch(trialCount)
		count := e.countWithin(available.addScaled(-1, e.computeReserve(&usage)), eachUsage, fullCount)
		if count < fullCount {
			estimate.BudgetLimited = true
			coveredCount := sort.Search(trialCount, func(n int) bool { return e.countRemainingSearch(n+1) > count })
			trialCount = max(coveredCount, min(trialCount, count, 2-len(e.Trials)))
		}
		estimate.Trials, estimate.Evaluations = trialCount, count
		needs = eachUsage.scaleBy(float64(count))
	}
	if e.Finalists != nil && !isSearching || e.Options.NoSearch && len(e.Trials) > 0 {
		finishedCount = len(e.buildSeries(baselineEntrant).solved)
		usages, fullNeeds := map[Key]amounts{}, amounts{}
		for _, key := range e.listMissingKeys(math.MaxInt) {
			configuration := Key{Trial: key.Trial, Contender: key.Contender}
			if _, ok := usages[configuration]; !ok {
				usages[configuration] = e.divideTime(e.predictHeldOutUsage(key))
			}
			fullNeeds = fullNeeds.addScaled(1, usages[configuration])
			if e.countWithin(available, fullNeeds, 1) == 1 {
				needs, estimate.Evaluations = fullNeeds, estimate.Evaluations+1
			}
		}
		estimate.BudgetLimited = needs != fullNeeds
	} else {
		if isSearching && !e.isUseful(plan) {
			estimate.Detectable = e.buildDetectable(plan, plan.taskCount, false)
			plan.taskCount = 0
		}
		evaluationsPerTask := 1 + len(e.Contenders) + plan.claimCount
		if e.Options.NoSearch {
			evaluationsPerTask = 1 + len(e.Contenders)
		}
		estimate.Evaluations += plan.taskCount * evaluationsPerTask * e.Options.HeldOutSamples
		estimate.BudgetLimited = estimate.BudgetLimited || plan.taskCount < len(e.HeldOut)
		needs = needs.addScaled(float64(plan.taskCount), plan.taskUsage)
	}
	if estimate.Detectable.Reason == "" {
		estimate.Detectable = e.buildDetectable(plan, min(finishedCount+plan.taskCount, len(e.HeldOut)), true)
	}
	estimate.Needs, estimate.FullNeeds = needs.toBudget(), needs.toBudget()
	if e.Options.Budget != (Budget{}) {
		estimate.FullNeeds = e.estimateWithoutBudget(estimate.Trials).Needs
	}
	return estimate
}

// estimateWithoutBudget returns the estimate of the same study with no budget. If the budget alone limits the number of
// trials, coveredTrialCount more trials stand in for it.
func (e *engine) estimateWithoutBudget(coveredTrialCount int) Estimate {
	unlimited := *e
	unlimited.state = new(*e.state)
	unlimited.Options.Budget = Budget{}
	if e.Options.Trials == MaxTrials {
		unlimited.Options.Trials = len(e.Trials) + coveredTrialCount
	}
	return unlimited.buildEstimate()
}

// countRemainingTrials returns the number of trials that Options.Trials and the space still allow.
func (e *engine) countRemainingTrials() int {
	size := 1.0
	for _, p := range e.Space {
		switch {
		case len(p.Choices) > 0:
			size *= float64(len(p.Choices))
		case p.Int:
			size *= p.Max - p.Min + 1
		default:
			size = math.Inf(1)
		}
	}
	count := max(e.Options.Trials-len(e.Trials), 0)
	switch {
	case e.propose != nil:
		return count
	case e.pool.isComplete:
		return min(count, e.countCandidates())
	}
	return int(min(float64(count), max(size-float64(len(e.Trials)), 0)))
}

// countRemainingSearch returns the number of evaluations that the search would take with trialCount
// more trials: the planned ones, and those that confirm an elite for every fourth trial, up to one for each cell.
func (e *engine) countRemainingSearch(trialCount int) (evaluations int) {
	cellCount := 1
	for _, trait := range e.Traits {
		cellCount *= cmp.Or(trait.Bins, max(len(trait.Edges)-1, 0), 10)
	}
	totalTrials, perTrial := len(e.Trials)+trialCount, e.countEvaluationsPerTrial()
	eliteCount := min((totalTrials+3)/4+1, totalTrials, cellCount+1)
	planned := max(totalTrials*perTrial-e.countSearchEvaluations(), trialCount)
	if planned > 0 {
		return planned + eliteCount*max(e.Options.Confirm-perTrial, 0)
	}
	for _, t := range e.listUnconfirmed() {
		evaluations += e.Options.Confirm - t.countStarted()
	}
	return evaluations
}

// buildDetectable returns what the entrants of plan can show on taskCount tasks. isFunded says that the search leaves a
// budget for them.
func (e *engine) buildDetectable(plan comparisonPlan, taskCount int, isFunded bool) Detectable {
	confidence := computeConfidence(max(plan.claimCount, len(e.Compared)+len(e.ComparedCascades)))
	newRequirement := func(count int) *Requirement {
		gain := computeDetectableGain(count, confidence, powerQuantile)
		return &Requirement{Gain: gain, Tasks: count, Needs: plan.taskUsage.scaleBy(float64(count)).toBudget()}
	}
	d, minTasks := Detectable{Tasks: taskCount}, countMinTasks(computeConfidence(1))
	if e.Options.NoSearch {
		minTasks = countMinTasks(confidence)
	}
	switch {
	case len(e.HeldOut) < minTasks:
		d.Reason = fmt.Sprintf("a verdict takes at least %d held-out tasks, and there are %d: add tasks", minTasks, len(e.HeldOut))
		d.Finer = newRequirement(max(minTasks, minUsefulTasks))
	case !e.Options.NoSearch && e.Options.Trials < 2:
		d.Reason = "the only trial is the baseline: allow at least 2 trials"
	case !isFunded || taskCount < minTasks:
		if !isFunded {
			minTasks = min(len(e.HeldOut), minUsefulTasks)
		}
		d.Reason = fmt.Sprintf("the budget covers %d held-out tasks, and a verdict takes at least %d: raise the budget",
			taskCount, minTasks)
		d.Finer = newRequirement(minTasks)
	default:
		d.Reachable, d.Gain = true, computeDetectableGain(taskCount, confidence, powerQuantile)
		d.Saving, d.MaxLoss = computeDetectableSaving(taskCount, confidence), computeExcludableLoss(taskCount, confidence)
		const maxTaskFactor = 8
		d.Finer = newRequirement(taskCount + sort.Search(maxTaskFactor*taskCount, func(extra int) bool {
			return computeDetectableGain(taskCount+extra, confidence, powerQuantile) <= d.Gain/2
		}))
	}
	return d
}

// Phase is a part of a study.
type Phase string

// The phases, in order.
const (
	Searching Phase = "search"
	Comparing Phase = "held_out"
)

// Progress is the status of a running study.
type Progress struct {
	Phase Phase `json:"phase"`
	// Trials counts the trials that have a result.
	Trials int `json:"trials"`
	// Last is the evaluation that has just finished. Its Number is the count of evaluations.
	Last    Evaluation    `json:"last"`
	Elites  int           `json:"elites"`
	QDScore float64       `json:"qd_score"`
	Spent   Cost          `json:"spent"`
	Elapsed time.Duration `json:"elapsed"`
	// Left is the remaining work. The remaining time is Left.Needs.Time.
	Left Estimate `json:"left"`
}

func (e *engine) buildProgress(last Evaluation) Progress {
	// An estimate takes time in proportion to the tasks. After maxExactCount evaluations it is therefore renewed only when
	// their number has grown by 1/renewalDivisor, or the estimated ones have run.
	const maxExactCount, renewalDivisor = 500, 200
	left, age := e.lastProgress.Left, last.Number-e.lastProgress.Last.Number
	if last.Number <= maxExactCount || e.lastProgress.Phase != e.phase || age > last.Number/renewalDivisor || age >= left.Evaluations {
		left = e.buildEstimate()
		e.lastProgress = Progress{Phase: e.phase, Last: last, Left: left}
	}
	archive := e.buildArchive()
	return Progress{
		Phase: e.phase, Trials: len(e.listEstimated()), Last: last, Elites: len(archive.Elites), QDScore: archive.QDScore,
		Spent: e.totals.spent.Plus(e.Overhead), Elapsed: last.At, Left: left,
	}
}
