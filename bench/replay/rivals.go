package main

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
)

// race evaluates the surviving configurations task by task. Each rival runs one race for each value of a solved task,
// with the whole budget, so unlike the tuner it knows the value by which it is judged.
type race struct {
	*problem
	survivors []int
	// utilities has, for each configuration, its utility on each task that it was evaluated on.
	utilities [][]float64
	// spentFraction is the spent fraction of the budget.
	spentFraction float64
	halvingCount  int
}

// newRaceMethod returns the method that calls eliminate after each task.
func newRaceMethod(eliminate func(*race)) method {
	return func(_ context.Context, p *problem, budgets []float64) (picks [][]int, err error) {
		picks = make([][]int, len(budgets))
		for i, budget := range budgets {
			for _, value := range p.values {
				picks[i] = append(picks[i], runRace(p, budget, value, eliminate))
			}
		}
		return picks, nil
	}
}

// pickWithAllResults ignores the budgets, and evaluates every configuration on every task of p. Its regret is due to
// the difference between those tasks and the others, so no method can be expected to have less.
func pickWithAllResults(ctx context.Context, p *problem, budgets []float64) ([][]int, error) {
	return newRaceMethod(eliminateNone)(ctx, p, slices.Repeat([]float64{math.Inf(1)}, len(budgets)))
}

// runRace returns the surviving configuration with the highest mean utility once budget is spent.
func runRace(p *problem, budget, value float64, eliminate func(*race)) int {
	r := &race{problem: p, survivors: slices.Clone(p.order), utilities: make([][]float64, len(p.configurations))}
	for _, task := range p.tasks {
		for _, i := range r.survivors {
			if r.spentFraction >= 1 {
				return r.rankSurvivors()[0]
			}
			r.utilities[i] = append(r.utilities[i], p.scores[i][task]-p.costs[i][task]/value)
			r.spentFraction += p.costs[i][task] / budget
		}
		eliminate(r)
	}
	return r.rankSurvivors()[0]
}

// rankSurvivors returns the evaluated survivors in descending order of mean utility.
func (r *race) rankSurvivors() []int {
	evaluated := slices.DeleteFunc(slices.Clone(r.survivors), func(i int) bool { return len(r.utilities[i]) == 0 })
	slices.SortStableFunc(evaluated, func(a, b int) int {
		return cmp.Compare(stat.Mean(r.utilities[b], nil), stat.Mean(r.utilities[a], nil))
	})
	return evaluated
}

// eliminateNone is uniform allocation.
func eliminateNone(*race) {}

// eliminateHalf is successive halving: after each fifth of the budget it keeps the better half, and at least four.
func eliminateHalf(r *race) {
	const stageCount, minSurvivors = 5, 4
	if stage := int(stageCount * r.spentFraction); stage > r.halvingCount {
		r.halvingCount = stage
		r.survivors = r.rankSurvivors()[:min(max(len(r.survivors)/2, minSurvivors), len(r.survivors))]
	}
}

// eliminateDominated is arm elimination: it drops a configuration whose paired difference from the leader is below
// zero by more than one standard error. The variance is pooled with a prior, so that it works from the first tasks on.
func eliminateDominated(r *race) {
	const priorVariance = 0.25
	leader := r.utilities[r.rankSurvivors()[0]]
	r.survivors = slices.DeleteFunc(r.survivors, func(i int) bool {
		differences := slices.Clone(leader)
		for task, utility := range r.utilities[i] {
			differences[task] -= utility
		}
		count := float64(len(differences))
		mean, variance := stat.PopMeanVariance(differences, nil)
		return mean > math.Sqrt((priorVariance+count*variance)/count/count)
	})
}
