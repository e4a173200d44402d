package optimizer

import "slices"

const (
	populationSize, generationCount = 16, 40
	// initialSpread is the standard deviation of the first population, in the unit cube.
	initialSpread = 0.1
	// The weight of a difference between two members is uniform between these bounds.
	minDifferenceWeight, maxDifferenceWeight = 0.4, 1.0
)

// evolvePoint returns, as a slice of at most one candidate, a maximum of a that differs from start only in the continuous
// parameters. Beside a measured constraint a is high only on a thin ridge, on which gradient steps stall. Differential evolution
// follows it, because its steps are differences between points on it (current-to-pbest, from Zhang and Sanderson, "JADE", 2009).
func (p *proposal) evolvePoint(a *acquisition, start point) []candidate {
	// moveContinuous returns a copy of x with getStep(i) added to each active continuous coordinate i.
	moveContinuous := func(x point, getStep func(i int) float64) point {
		x = slices.Clone(x)
		for i, u := range x {
			if u != inactive && p.space.params[i].isContinuous() {
				x[i] = clamp(u+getStep(i), 0, 1)
			}
		}
		return x
	}
	population := []candidate{{x: slices.Clone(start)}}
	for len(population) < populationSize {
		x := moveContinuous(start, func(int) float64 { return initialSpread * p.region.getStepScale() * p.random.NormFloat64() })
		population = append(population, candidate{x: x})
	}
	population = p.scoreFeasible(a, population)
	for range generationCount {
		slices.SortStableFunc(population, compareByValue)
		children := make([]candidate, len(population))
		for n, parent := range population {
			leader := population[p.random.IntN(len(population)/4+1)].x
			from, to := population[p.random.IntN(len(population))].x, population[p.random.IntN(len(population))].x
			weight := minDifferenceWeight + (maxDifferenceWeight-minDifferenceWeight)*p.random.Float64()
			x := moveContinuous(parent.x, func(i int) float64 { return weight * (leader[i] - parent.x[i] + to[i] - from[i]) })
			children[n] = candidate{x: x, parent: n}
		}
		p.replaceParents(population, p.scoreFeasible(a, children))
	}
	slices.SortStableFunc(population, compareByValue)
	return population[:min(len(population), 1)]
}
