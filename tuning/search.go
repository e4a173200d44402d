package tuning

import (
	"cmp"
	"context"
	"errors"
	"slices"
)

// meanEvaluationsPerTrial is the number of search evaluations that a study plans for each of Options.Trials, before it
// confirms the elites. The search divides them among the trials as it sees fit.
const meanEvaluationsPerTrial = 6

// searchEnd records how a search ended. It is resumed only if its limits change.
type searchEnd struct {
	Limits searchLimits `json:"limits"`
	Stop   Stop         `json:"stop"`
}

// searchLimits are the options that determine when a search ends.
type searchLimits struct {
	Trials      int        `json:"trials"`
	Budget      Budget     `json:"budget"`
	Confirm     int        `json:"confirm"`
	NoEarlyStop bool       `json:"no_early_stop,omitempty"`
	TaskLimits  TaskLimits `json:"task_limits,omitzero"`
}

func (s *state) getSearchLimits() searchLimits {
	o := s.Options
	return searchLimits{o.Trials, o.Budget, o.Confirm, o.NoEarlyStop, o.TaskLimits}
}

// runSearch evaluates on the search tasks until a limit is reached, and sets e.SearchEnd.
func (e *engine) runSearch(ctx context.Context) error {
	if len(e.Trials) == 0 {
		e.addTrial(e.Queue[0])
		e.Queue = e.Queue[1:]
	}
	if e.Options.NoSearch {
		e.SearchEnd = &searchEnd{Limits: e.getSearchLimits(), Stop: Finished}
	}
	if e.SearchEnd != nil {
		return e.updateAxes()
	}
	if err := errors.Join(e.buildSurrogate(), e.saveCheckpoint()); err != nil {
		return err
	}
	initialCount := len(e.evaluations)
	var err error
	// The last fit may make another trial an elite, which then needs its confirmation.
	for count := -1; err == nil && count < len(e.evaluations); {
		count = len(e.evaluations)
		err = errors.Join(e.runJobs(ctx, e.nextSearchJob), e.refitModels())
	}
	if len(e.evaluations) > initialCount {
		e.Finalists, e.Cascade, e.FixedSample = nil, nil, false
	}
	stop := Finished
	switch {
	case e.isBudgetLimited:
		stop = OverBudget
	case e.isExhausted() && len(e.Trials) < e.Options.Trials:
		stop = Exhausted
	}
	e.updateImportance()
	if err == nil {
		e.SearchEnd = &searchEnd{Limits: e.getSearchLimits(), Stop: stop}
	}
	return err
}

// isExhausted reports whether every configuration of the space has been tried.
func (e *engine) isExhausted() bool { return e.pool.isCurrent && e.countCandidates() == 0 }

func (e *engine) hasTrialsLeft() bool { return len(e.Trials) < e.Options.Trials }

// nextSearchJob returns the most useful job for a free slot, or nil.
func (e *engine) nextSearchJob(ctx context.Context) (job, error) {
	if e.hasTrialsLeft() {
		if err := e.refreshCandidates(ctx); err != nil {
			return nil, err
		}
		if err := e.addQueuedArms(); err != nil {
			return nil, err
		}
	}
	c := e.newChooser()
	var proposal job
	planned := c.planRequired()
	if planned == nil {
		proposal, planned = c.planProposal(false)
		if proposal != nil {
			return proposal, nil
		}
	}
	if planned == nil {
		planned = c.planSearch()
	}
	if planned == nil {
		proposal, planned = c.planProposal(true)
		if proposal != nil {
			return proposal, nil
		}
	}
	if planned == nil {
		planned = c.planConfirmation()
	}
	if planned == nil {
		return nil, nil
	}
	return e.startEvaluation(planned)
}

// addQueuedArms makes each queued configuration a candidate.
func (e *engine) addQueuedArms() error {
	hasAdded := false
	for _, queued := range e.Queue {
		if e.findCandidate(queued.Params) == nil {
			e.addArm(queued.Params, nil)
			hasAdded = true
		}
	}
	if !hasAdded {
		return nil
	}
	return e.refitModels()
}

// startEvaluation returns the job for planned. If its arm is a candidate, it first stores it as a trial.
func (e *engine) startEvaluation(planned *plannedEvaluation) (job, error) {
	a := planned.arm
	if a.trial == nil {
		configuration := start{Params: a.params, Origin: FromSearch}
		if i := slices.IndexFunc(e.Queue, func(queued start) bool { return e.findCandidate(queued.Params) == a }); i >= 0 {
			configuration = e.Queue[i]
			e.Queue = slices.Delete(e.Queue, i, i+1)
		}
		a.trial = e.addTrial(configuration)
		e.trialArms[a.trial] = a
		e.markTextTrials()
		if err := e.saveCheckpoint(); err != nil {
			return nil, err
		}
	}
	key := Key{Trial: a.trial.ID, Task: e.Search[planned.taskIndex]}
	for e.isStarted(key) {
		key.Sample++
	}
	return e.newEvaluationJob(key, planned.usage), nil
}

// planRequired returns an evaluation that precedes the search's own choice, or nil: the first of a trial, one of a
// paired batch, one that NoEarlyStop demands, or the first of a queued configuration.
func (c *chooser) planRequired() *plannedEvaluation {
	minCount := 1
	if c.Options.NoEarlyStop {
		minCount = len(c.Search)
	}
	if planned := c.planTextTest(); planned != nil {
		return planned
	}
	for _, t := range c.Trials {
		if a := c.trialArms[t]; a != nil && t.countStarted() < max(minCount, t.MinEvaluations) && !t.gated {
			if planned := c.chooseTask(a); planned != nil {
				return planned
			}
		}
	}
	for i := 0; i < len(c.Queue) && c.hasTrialsLeft(); i++ {
		if planned := c.chooseTask(c.findCandidate(c.Queue[i].Params)); planned != nil {
			return planned
		}
	}
	return nil
}

func (s *state) countEvaluationsPerTrial() int {
	if s.Options.NoEarlyStop {
		return len(s.Search)
	}
	return min(len(s.Search), meanEvaluationsPerTrial)
}

func (s *state) countSearchEvaluations() (count int) {
	for _, t := range s.Trials {
		count += t.countStarted()
	}
	return count
}

// computeBudgetFraction returns the used fraction of the part of the budget that the search may spend.
func (c *chooser) computeBudgetFraction() (fraction float64) {
	for i, used := range c.getUsed() {
		if c.allowance.limit[i] > 0 && used > 0 {
			fraction = max(fraction, used/(used+max(c.allowance.remaining[i], 0)))
		}
	}
	return fraction
}

// planSearch returns the most efficient evaluation that the trial limit allows, or nil.
func (c *chooser) planSearch() *plannedEvaluation {
	// If the space is larger than Options.Trials, the first minTrials start at once, and the others evenly over the
	// first openingFraction of the search, so that later ones profit from the results of earlier ones.
	const minTrials, openingFraction = 4, 0.75
	if c.Trials[0].countStarted() == 0 {
		return nil // the budget does not cover the baseline
	}
	trialsLeft, startedCount := c.Options.Trials-len(c.Trials), c.countSearchEvaluations()
	plannedCount := c.Options.Trials * c.countEvaluationsPerTrial()
	progress := max(float64(startedCount)/float64(plannedCount), c.computeBudgetFraction())
	isPaced := !c.pool.isComplete || c.countCandidates() > trialsLeft
	canOpen := trialsLeft > 0 && (!isPaced || float64(len(c.Trials)) < minTrials+float64(c.Options.Trials)*progress/openingFraction)
	// A space that is too large to enumerate never runs out of untried configurations that look promising, so a fraction
	// of the evaluations, and the end of the budget, are kept for checking the tried ones.
	isBehind := 2*startedCount < (len(c.Trials)-2*minTrials)*c.countEvaluationsPerTrial()
	if !c.pool.isComplete && (isBehind || c.computeBudgetFraction() > openingFraction) {
		canOpen = false
	}
	canRepeat := startedCount+min(max(trialsLeft, 0), c.countCandidates()) < plannedCount
	maxCount := max(len(c.Search), c.Options.Confirm)
	// With fewer trials than configurations, every choice is tried once before any finer variation.
	isPreferred := (*arm).isCandidate
	if isPaced {
		hasUntried := c.newUntriedChoiceTest()
		isUntried := func(a *arm) bool { return a.isCandidate() && hasUntried(a.params) }
		if slices.ContainsFunc(c.arms, isUntried) {
			isPreferred = isUntried
		}
	}
	planned := c.chooseEvaluation(func(a *arm) bool {
		if a.trial == nil {
			return canOpen && isPreferred(a)
		}
		return canRepeat && a.trial.countStarted() < maxCount
	})
	if planned == nil && trialsLeft > 0 {
		planned = c.chooseEvaluation(isPreferred)
	}
	if planned == nil && trialsLeft > 0 {
		return c.chooseEvaluation((*arm).isCandidate)
	}
	return planned
}

// listUnconfirmed returns the elites that have fewer than Options.Confirm evaluations, those with the fewest first.
// The baseline counts as an elite if there are held-out tasks, since finalists are selected against it.
func (s *state) listUnconfirmed() []*trial {
	trials := s.listElites()
	if len(s.HeldOut) > 0 && len(s.Trials) > 0 && !slices.Contains(trials, s.Trials[0]) {
		trials = append(trials, s.Trials[0])
	}
	trials = slices.DeleteFunc(trials, func(t *trial) bool { return t.countStarted() >= s.Options.Confirm })
	slices.SortStableFunc(trials, func(a, b *trial) int { return cmp.Or(a.countStarted()-b.countStarted(), compareObjectives(b, a)) })
	return trials
}

func (c *chooser) planConfirmation() *plannedEvaluation {
	for _, t := range c.listUnconfirmed() {
		if a := c.trialArms[t]; a != nil {
			if planned := c.chooseTask(a); planned != nil {
				return planned
			}
		}
	}
	return nil
}
