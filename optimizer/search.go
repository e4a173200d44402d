package optimizer

import (
	"context"
	"math"
	"slices"
)

const (
	sobolStarts      = 48
	neighbourStarts  = 160 // mutations of the parents
	poolSize         = 64
	maxSharedTargets = 12 // local searches that may share a target cell with a better one
	gradientSteps    = 6
)

// computeEffort returns the fraction of the full maximization to run. It falls once the models are so
// large that scoring is expensive, and once the pool changes little from one Ask to the next.
func computeEffort(modelPointCount, resultCount, paramCount int) float64 {
	const largeModel, resultsPerParam, minEffort, longSearch = 400, 25, 0.35, 300
	n := float64(resultCount)
	effort := max(resultsPerParam*float64(max(paramCount, 4))/n, minEffort*min(math.Sqrt(longSearch/n), 1))
	return min(1, largeModel/float64(modelPointCount), effort)
}

// In each round, the best searchCount local searches try stepCount random steps of up to
// stepSize, and the best gradientCount also follow the gradient.
var rounds = []struct {
	searchCount, stepCount int
	stepSize               float64
	gradientCount          int
}{{64, 1, 0.2, 12}, {32, 2, 0.15, 8}, {16, 3, 0.1, 6}, {8, 5, 0.1, 4}, {4, 6, 0.05, 3}, {4, 6, 0.03, 2}, {2, 8, 0.03, 2}, {2, 8, 0.01, 1}}

// maximizeAcquisition returns local maxima of a, the highest first. Local searches start from pool,
// from mutations of parents and from Sobol points, one for each promising cell. In each round, fewer
// of them take more and smaller steps.
func (p *proposal) maximizeAcquisition(ctx context.Context, a *acquisition, parents, pool []point) ([]candidate, error) {
	effort := computeEffort(len(a.outputs[0].data.X), len(a.done), len(p.space.params))
	stepScale := p.region.getStepScale()
	scaleCount := func(count int) int { return max(int(effort*float64(count)), 1) }
	starts := p.drawCandidates(scaleCount(sobolStarts))
	for _, x := range pool {
		starts = append(starts, candidate{x: slices.Clone(x)})
	}
	if a.hasNoise() {
		for _, x := range parents[max(len(parents)-poolSize, 0):] {
			starts = append(starts, candidate{x: slices.Clone(x)})
		}
	}
	for range scaleCount(neighbourStarts) {
		starts = append(starts, candidate{x: p.mutatePoint(parents[p.random.IntN(len(parents))], parents, 0.3*stepScale)})
	}
	starts = p.selectDiverse(p.scoreFeasible(a, starts), scaleCount(poolSize))
	parents = append(parents, listPoints(starts)...)
	for _, round := range rounds {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		var children []candidate
		for i, c := range starts[:min(scaleCount(round.searchCount), len(starts))] {
			for range round.stepCount {
				children = append(children, candidate{x: p.mutatePoint(c.x, parents, round.stepSize*stepScale), parent: i})
			}
		}
		for i, g := range a.estimateGradients(starts[:min(scaleCount(round.gradientCount), len(starts))], stepScale) {
			for _, x := range p.sampleAscentSteps(g, gradientSteps) {
				children = append(children, candidate{x: x, parent: i})
			}
		}
		p.replaceParents(starts, p.scoreFeasible(a, children))
		slices.SortStableFunc(starts, compareByValue)
	}
	if a.isSingleOptimum && len(a.constraintNames) > 0 && len(starts) > 0 {
		copy(starts, p.evolvePoint(a, starts[0].x))
	}
	return starts, nil
}

// replaceParents replaces each of parents by its best child, if that is better and not excluded.
func (p *proposal) replaceParents(parents, children []candidate) {
	for _, child := range children {
		if child.value > parents[child.parent].value && !p.excluded[child.x.getKey()] {
			parents[child.parent] = child
		}
	}
}

// scoreFeasible moves candidates into the trust region and the known constraints, drops those that
// cannot be repaired, and scores the others.
func (p *proposal) scoreFeasible(a *acquisition, candidates []candidate) []candidate {
	candidates = slices.DeleteFunc(candidates, func(c candidate) bool {
		p.confinePoint(c.x)
		return !p.space.repairPoint(c.x, p.random)
	})
	a.scoreCandidates(candidates)
	return candidates
}

// listParents returns the points of the leaders, then of the four best results.
func (a *acquisition) listParents() []point {
	var parents []point
	for _, e := range a.leaders {
		parents = append(parents, a.done[e.index].x)
	}
	for _, i := range a.rankResults()[:min(4, len(a.done))] {
		parents = append(parents, a.done[i].x)
	}
	return parents
}

// selectDiverse returns up to count distinct candidates that are not excluded, the best first: one
// for each target cell, and up to maxSharedTargets others.
func (p *proposal) selectDiverse(candidates []candidate, count int) []candidate {
	slices.SortStableFunc(candidates, compareByValue)
	var selected []candidate
	targetCells, keys, sharedCount := map[int]bool{}, map[string]bool{}, 0
	for _, c := range candidates {
		if len(selected) == count || targetCells[c.targetCell] && sharedCount == maxSharedTargets {
			continue
		}
		if key := c.x.getKey(); !keys[key] && !p.excluded[key] {
			if targetCells[c.targetCell] {
				sharedCount++
			}
			selected = append(selected, c)
			targetCells[c.targetCell], keys[key] = true, true
		}
	}
	return selected
}
