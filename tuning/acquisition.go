package tuning

import (
	"cmp"
	"math"
	"slices"
)

// minTrialValue is the reduction of expected regret below which a trial gets no further evaluation from the search.
const minTrialValue = 1e-6

// stake is the expected regret that is due to the uncertainty about one quantity of one arm.
type stake struct {
	// regret is the sum over the contests, and weightedVariance that of regret times the variance of the quantity.
	regret, weightedVariance float64
}

func (s *stake) addRegret(regret, variance float64) {
	s.regret += regret
	s.weightedVariance += regret * variance
}

// computeReduction returns the part of s.regret that one observation with the given noise variance removes, after
// runningCount such observations: the fraction of the variance that it removes.
func (s stake) computeReduction(noise float64, runningCount int) float64 {
	if s.weightedVariance <= 0 {
		return 0
	}
	variance := s.weightedVariance / s.regret
	computeFraction := func(count int) float64 { return float64(count) * variance / (float64(count)*variance + noise) }
	return s.regret * (computeFraction(runningCount+1) - computeFraction(runningCount))
}

// armStakes is what an evaluation of one arm can gain.
type armStakes struct {
	score, cost stake
	// admission is the expected gain from a candidate becoming a trial, which makes it available as it is.
	admission float64
}

// computeStakes returns the stakes of each arm. In each contest, a challenger's expected improvement on the leader is
// divided among the scores and costs of the two, in proportion to their variances.
func (e *engine) computeStakes() []armStakes {
	stakes, contests := make([]armStakes, len(e.arms)), e.listContests()
	// A leader gets the stakes of its strongest challenger only, since one evaluation cannot settle all of them.
	leaderStakes := map[*contest]armStakes{}
	var contested []*contest
	for _, a := range e.arms {
		if a.isVacant || a.trial != nil && (a.trial.Outside || a.trial.gated) {
			continue
		}
		e.visitContests(contests, a, func(c *contest, probability float64) {
			if c.leader == a {
				return
			}
			leading := e.addStakes(&stakes[a.index], c, a, c.weight*probability)
			strongest, isContested := leaderStakes[c]
			if !isContested {
				contested = append(contested, c)
			}
			if !isContested || leading.score.regret+leading.cost.regret > strongest.score.regret+strongest.cost.regret {
				leaderStakes[c] = leading
			}
		})
	}
	// A cell that the caller has defined is empty if its leader's cost lies in another one.
	if e.hasExplicitBins() {
		for _, c := range contests.cells {
			stakes[c.leader.index].cost.addRegret(c.weight*(1-c.leaderProbability)*c.leader.score, c.leader.traits[0].transformed.Variance)
		}
	}
	for _, c := range contested {
		if leading := leaderStakes[c]; c.leader != nil {
			s := &stakes[c.leader.index]
			s.score = stake{s.score.regret + leading.score.regret, s.score.weightedVariance + leading.score.weightedVariance}
			s.cost = stake{s.cost.regret + leading.cost.regret, s.cost.weightedVariance + leading.cost.weightedVariance}
		}
	}
	return stakes
}

// addStakes adds the stakes of challenger in c, times weight, to stakes, and returns those of c.leader.
func (e *engine) addStakes(stakes *armStakes, c *contest, challenger *arm, weight float64) (leaderStakes armStakes) {
	if c.leader == nil {
		stakes.cost.addRegret(weight*challenger.score, challenger.traits[0].transformed.Variance)
		if challenger.trial == nil {
			stakes.admission += weight * challenger.score / 2
		}
		return armStakes{}
	}
	own, leading := e.splitUncertainty(challenger, c.leader), e.splitUncertainty(c.leader, challenger)
	regret := weight * c.computeImprovement(challenger, own, leading)
	if challenger.trial == nil {
		stakes.admission += weight * max(c.computeUtility(challenger)-c.computeUtility(c.leader), 0)
	}
	ownScore, ownCost := c.computeVariances(challenger, own)
	leaderScore, leaderCost := c.computeVariances(c.leader, leading)
	total := ownScore + ownCost + leaderScore + leaderCost
	if total <= 0 {
		return armStakes{}
	}
	stakes.score.addRegret(regret*ownScore/total, own.score)
	stakes.cost.addRegret(regret*ownCost/total, own.cost)
	leaderStakes.score.addRegret(regret*leaderScore/total, leading.score)
	leaderStakes.cost.addRegret(regret*leaderCost/total, leading.cost)
	return leaderStakes
}

// splitUncertainty returns the part of the variance of a − other that is due to a.
func (e *engine) splitUncertainty(a, other *arm) uncertainty {
	return uncertainty{
		score: max(a.effect.Variance-e.scoreModel.Covariance(a.index, other.index), 0),
		cost:  max(a.traits[0].transformed.Variance-e.regressions[0].model.Covariance(a.index, other.index), 0),
	}
}

// plannedEvaluation is an evaluation that the search may start.
type plannedEvaluation struct {
	arm       *arm
	taskIndex int
	// usage is what to reserve for it.
	usage amounts
	// value is the expected reduction of regret, and efficiency that divided by the price.
	value, efficiency float64
}

// computePrice returns the expected expense of evaluating a on a task that costs taskFactor times the mean: the sum of
// its fractions of each limit of the budget or, if none applies, its relative cost.
func (e *engine) computePrice(u *usageModel, a *arm, taskFactor float64) float64 {
	// overhead is the fraction of the typical price that a free evaluation counts for.
	const overhead = 0.01
	usage := e.divideTime(u.predictUsage(a.getCost()*taskFactor, a.trial).addScaled(overhead, u.typical))
	price := 0.0
	for i, limit := range e.Options.Budget.toAmounts() {
		if limit > 0 && u.typical[i] > 0 {
			price += usage[i] / limit
		}
	}
	if price == 0 && u.meanCost > 0 {
		price = a.getCost()*taskFactor/u.meanCost + overhead
	}
	return cmp.Or(price, 1) * a.reuseFactor
}

// chooser picks evaluations for one state of the models.
type chooser struct {
	*engine
	usage     usageModel
	allowance allowance
	stakes    []armStakes
	// taskFactors has the cost of each search task as a multiple of the mean.
	taskFactors []float64
}

func (e *engine) newChooser() *chooser {
	c := &chooser{engine: e, usage: e.buildUsageModel(), stakes: e.computeStakes()}
	c.allowance = e.buildAllowance(e.computeReserve(&c.usage))
	for _, effect := range e.regressions[0].taskEffects {
		c.taskFactors = append(c.taskFactors, math.Exp(effect.Mean+effect.Variance/2-e.regressions[0].taskOffset))
	}
	return c
}

// planEvaluation returns the evaluation of a on the task at taskIndex, or nil if the budget does not cover it.
func (c *chooser) planEvaluation(a *arm, taskIndex int) *plannedEvaluation {
	// Below minTrialCount trials, a candidate's cost is little more than a copy of the baseline's. It then counts at its
	// lower bound, or an expensive baseline would leave the rest of the budget unused.
	const minTrialCount = 3
	cost, variance := a.getCost()*c.taskFactors[taskIndex], a.traits[0].transformed.Variance
	switch {
	case len(c.evaluations) == 0:
		cost = c.computePriorRatio(a.params)
	case a.trial == nil && len(c.Trials) < minTrialCount && len(c.running) == 0:
		cost *= math.Exp(-variance/2 - math.Sqrt(variance))
	case variance > 0:
		cost *= math.Exp(math.Sqrt(c.regressions[0].model.Dispersion()) / 2) // a margin for the noise
	}
	usage := c.usage.predictUsage(cost, a.trial)
	if !c.checkAllowance(&c.allowance, usage) {
		return nil
	}
	return &plannedEvaluation{arm: a, taskIndex: taskIndex, usage: usage}
}

// chooseTask returns the most efficient evaluation of a, or nil if the budget does not cover it.
// A task is repeated only after all tasks have been evaluated equally often.
func (c *chooser) chooseTask(a *arm) *plannedEvaluation {
	var startedCounts map[int]int
	repeatCount, runningCount := 0, 0
	if a.trial != nil {
		startedCounts, runningCount = a.trial.startedCounts, a.trial.runningCount
		repeatCount = math.MaxInt
		for i := range c.Search {
			repeatCount = min(repeatCount, startedCounts[i])
		}
	}
	// The price is affine in the task's factor.
	basePrice, cost := c.computePrice(&c.usage, a, 0), c.regressions[0]
	priceSlope := c.computePrice(&c.usage, a, 1) - basePrice
	best := plannedEvaluation{efficiency: -1}
	for i, effect := range c.scoreTaskEffects {
		if startedCounts[i] > repeatCount {
			continue
		}
		scoreNoise := c.scoreModel.PredictNoise(a.effect.Mean, effect, repeatCount)
		value := c.computeValue(a, scoreNoise, cost.model.PredictNoise(0, cost.taskEffects[i], repeatCount), runningCount)
		// The second term orders the tasks of an arm that has no stakes.
		if efficiency := (value + minTrialValue/scoreNoise/10) / (basePrice + priceSlope*c.taskFactors[i]); efficiency > best.efficiency {
			best = plannedEvaluation{taskIndex: i, value: value, efficiency: efficiency}
		}
	}
	planned := c.planEvaluation(a, best.taskIndex)
	if planned != nil {
		planned.value, planned.efficiency = best.value, best.efficiency
	}
	return planned
}

func (c *chooser) computeValue(a *arm, scoreNoise, costNoise float64, runningCount int) float64 {
	s := &c.stakes[a.index]
	return s.admission + s.score.computeReduction(scoreNoise, runningCount) + s.cost.computeReduction(costNoise, runningCount)
}

// chooseEvaluation returns the most efficient evaluation of an arm that satisfies isAllowed, or nil.
// It examines the tasks of an arm only if an optimistic estimate of the arm's efficiency exceeds the best so far.
func (c *chooser) chooseEvaluation(isAllowed func(*arm) bool) (best *plannedEvaluation) {
	const optimism = 1.2
	var arms []*arm
	bounds, minFactor := make([]float64, len(c.arms)), slices.Min(c.taskFactors)
	for _, a := range c.arms {
		if a.isVacant || !isAllowed(a) {
			continue
		}
		value := c.computeValue(a, c.scoreModel.MinNoise(), c.regressions[0].model.MinNoise(), 0)
		if a.trial == nil || value >= minTrialValue {
			arms, bounds[a.index] = append(arms, a), value/c.computePrice(&c.usage, a, minFactor)
		}
	}
	estimateEfficiency := func(a *arm) float64 { return bounds[a.index] * cmp.Or(a.boundFraction, 1) }
	slices.SortStableFunc(arms, func(a, b *arm) int { return cmp.Compare(estimateEfficiency(b), estimateEfficiency(a)) })
	for _, a := range arms {
		if best != nil && best.efficiency >= estimateEfficiency(a) {
			break
		}
		planned := c.chooseTask(a)
		if planned == nil {
			continue
		}
		a.boundFraction = min(optimism*planned.efficiency/bounds[a.index], 1)
		if (a.trial == nil || planned.value >= minTrialValue) && (best == nil || planned.efficiency > best.efficiency) {
			best = planned
		}
	}
	return best
}
