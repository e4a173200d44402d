package tuning

import (
	"math"
	"slices"

	"github.com/orchestrator/orchestrator/tuning/internal/latent"
)

// taskValues are the values of a solved task, as multiples of the median cost of a task, for which the search looks for
// the configuration with the highest utility: score − cost / value.
var taskValues = []float64{1, 3, 10, 30, 100}

// listCostWeights returns 1 / the value of a solved task for each of taskValues, given the costs of the configurations.
func listCostWeights(costs []float64) []float64 {
	weights := make([]float64, len(taskValues))
	if medianCost := slices.Sorted(slices.Values(costs))[len(costs)/2]; medianCost > 0 {
		for i, value := range taskValues {
			weights[i] = 1 / (value * medianCost)
		}
	}
	return weights
}

const (
	// The total weight of the cells, relative to that of taskValues. Explicit bins show that the caller wants each filled.
	automaticCellWeight = 0.2
	explicitCellWeight  = 2.0
	// displacedFraction is the fraction of a challenger's score that is gained if the leader turns out not to belong.
	displacedFraction = 0.05
)

// A contest is a choice of one trial that the search should get right: the elite of a cell, or the trial with the
// highest utility for one of taskValues.
type contest struct {
	// leader is the trial that would be chosen now. It is nil if no eligible trial is in the contest.
	leader *arm
	// leaderProbability is the probability that leader really lies in the cell and within the task limits.
	leaderProbability float64
	// costWeight is 1 / the value of a solved task, or 0 for a cell.
	costWeight float64
	weight     float64
}

type contestSet struct {
	utilities []*contest
	// cells has the contests of the filled cells, by the index that visitCells reports. emptyCell stands for the others.
	cells     map[int]*contest
	emptyCell *contest
}

func (e *engine) listContests() contestSet {
	var eligible []*arm
	var costs []float64
	for _, a := range e.arms {
		if a.trial != nil && e.isEligible(a.trial) {
			eligible = append(eligible, a)
		}
		if !a.isVacant {
			costs = append(costs, a.getCost())
		}
	}
	set := contestSet{cells: map[int]*contest{}}
	for _, costWeight := range listCostWeights(costs) {
		c := &contest{costWeight: costWeight, weight: 1 / float64(len(taskValues))}
		for _, a := range eligible {
			if c.leader == nil || c.computeUtility(a) > c.computeUtility(c.leader) {
				c.leader = a
			}
		}
		if c.leader != nil {
			c.leaderProbability = e.computeFeasibility(c.leader)
		}
		set.utilities = append(set.utilities, c)
	}
	archive, cellWeight := e.buildArchive(), automaticCellWeight
	if e.hasExplicitBins() {
		cellWeight = explicitCellWeight
	}
	set.emptyCell = &contest{weight: cellWeight / float64(archive.Cells)}
	for _, elite := range archive.Elites {
		leader, eliteCell := e.trialArms[e.Trials[elite.Trial-1]], 0
		if leader == nil {
			continue
		}
		for i, bin := range elite.Cell {
			eliteCell = eliteCell*e.Axes[i].Bins() + bin
		}
		c := &contest{leader: leader, weight: set.emptyCell.weight}
		e.visitCells(leader, func(cell int, probability float64) {
			if cell == eliteCell {
				c.leaderProbability = probability * e.computeFeasibility(leader)
			}
		})
		set.cells[eliteCell] = c
	}
	return set
}

// visitContests calls visit for each contest that a may win, with the probability that a is admitted to it.
func (e *engine) visitContests(set contestSet, a *arm, visit func(c *contest, probability float64)) {
	feasibility := e.computeFeasibility(a)
	for _, c := range set.utilities {
		visit(c, feasibility)
	}
	e.visitCells(a, func(cell int, probability float64) {
		c, isFilled := set.cells[cell]
		if !isFilled {
			c = set.emptyCell
		}
		visit(c, feasibility*probability)
	})
}

// visitCells calls visit for each cell in which a lies with a probability of at least minProbability.
// Cells are indexed with the last axis changing fastest.
func (e *engine) visitCells(a *arm, visit func(cell int, probability float64)) {
	const minProbability = 0.02
	var visitAxis func(axisIndex, cell int, probability float64)
	visitAxis = func(axisIndex, cell int, probability float64) {
		if axisIndex == len(e.Axes) {
			visit(cell, probability)
			return
		}
		axis, below := e.Axes[axisIndex], 0.0
		i := slices.IndexFunc(e.regressions, func(r *regression) bool { return r.name == axis.Name })
		for bin := 0; bin < axis.Bins() && probability*(1-below) >= minProbability; bin++ {
			upTo := 1.0
			if bin < axis.Bins()-1 {
				upTo = e.regressions[i].computeProbabilityBelow(a.traits[i], axis.Edges[bin+1])
			}
			if joint := probability * (upTo - below); joint >= minProbability {
				visitAxis(axisIndex+1, cell*axis.Bins()+bin, joint)
			}
			below = upTo
		}
	}
	visitAxis(0, 0, 1)
}

// computeFeasibility returns the probability that a is within the task limits.
func (e *engine) computeFeasibility(a *arm) float64 {
	const inclusive = 1 + 1e-9
	probability, limits := 1.0, e.Options.TaskLimits
	if limits.Cost > 0 {
		probability *= e.regressions[0].computeProbabilityBelow(a.traits[0], inclusive*limits.Cost)
	}
	if last := len(e.regressions) - 1; limits.Time > 0 {
		probability *= e.regressions[last].computeProbabilityBelow(a.traits[last], inclusive*limits.Time.Seconds())
	}
	return probability
}

func (c *contest) computeUtility(a *arm) float64 { return a.score - c.costWeight*a.getCost() }

// uncertainty is an arm's part of the variance of a difference between two arms, in log odds and in log cost.
type uncertainty struct{ score, cost float64 }

// computeVariances returns the variances of utility that u causes in a, through the score and through the cost.
func (c *contest) computeVariances(a *arm, u uncertainty) (score, cost float64) {
	return a.scoreSlope * a.scoreSlope * u.score, c.costWeight * c.costWeight * a.getCost() * a.getCost() * u.cost
}

// computeImprovement returns the expected amount by which the utility of challenger exceeds that of c.leader.
// A contest with no leader has a utility of 0.
func (c *contest) computeImprovement(challenger *arm, own, leading uncertainty) float64 {
	if c.leader == nil {
		return challenger.score
	}
	scoreVariance, costVariance := c.computeVariances(challenger, own)
	leaderScoreVariance, leaderCostVariance := c.computeVariances(c.leader, leading)
	variance := scoreVariance + leaderScoreVariance + leaderCostVariance
	improvement := 0.0
	if costVariance < variance/4 {
		improvement = computeExpectedExcess(c.computeUtility(challenger)-c.computeUtility(c.leader), variance+costVariance)
	} else {
		// A cost this uncertain is too skewed for a Gaussian, so integrate over its logarithm.
		for i, node := range latent.NormalNodes {
			cost := challenger.getCost() * math.Exp(node*math.Sqrt(own.cost)-own.cost/2)
			gap := challenger.score - c.costWeight*cost - c.computeUtility(c.leader)
			improvement += latent.NormalWeights[i] * computeExpectedExcess(gap, variance)
		}
	}
	return improvement + (1-c.leaderProbability)*displacedFraction*challenger.score
}

// computeExpectedExcess returns E[max(x, 0)] for a Gaussian x.
func computeExpectedExcess(mean, variance float64) float64 {
	const maxDeviations = 6
	deviation := math.Sqrt(variance)
	if math.Abs(mean) >= maxDeviations*deviation {
		return max(mean, 0)
	}
	z := mean / deviation
	return deviation * (z*computeNormalCDF(z) + math.Exp(-z*z/2)/(math.Sqrt2*math.SqrtPi))
}
