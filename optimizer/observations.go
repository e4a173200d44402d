package optimizer

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
)

// posterior has an estimate for each output at one point, in the order of surrogate.outputs and on the models' scale.
type posterior []Estimate

// observations are the results, arranged for the models. The objective is negated if it is minimized.
type observations struct {
	grid             grid
	done             []*record
	descriptorValues [][]float64      // by result, then descriptor, in the original units
	measured         [][]float64      // by output (objective, then descriptors), then result, on the models' scale
	values           [][]float64      // measured, with outliers clipped
	errs             [][]float64      // the reported standard errors, or nil for an output with none
	repeats          map[string][]int // the indices of the results at each point
	noisy            []bool           // by output
	constraintNames  []string         // sorted
	noisyConstraints []string         // the names of those that differ between evaluations of one point
	violations       []float64        // by result; 0 if it is feasible
}

func (o *Optimizer) collectObservations() *observations {
	done := o.listRecords(Done)
	e := &observations{grid: o.grid, done: done, repeats: make(map[string][]int, len(done))}
	e.measured, e.errs = make([][]float64, 1+len(o.grid)), make([][]float64, 1+len(o.grid))
	for i, r := range done {
		descriptorValues := r.getDescriptorValues(o.descriptors)
		e.descriptorValues = append(e.descriptorValues, descriptorValues)
		e.repeats[r.key] = append(e.repeats[r.key], i)
		e.measured[0] = append(e.measured[0], o.options.applyDirection(r.Outcome.Objective))
		e.errs[0] = append(e.errs[0], r.Outcome.ObjectiveErr)
		for j, a := range o.grid {
			value, err := a.toModelScale(descriptorValues[j]), r.Outcome.DescriptorErrs[a.Name]
			if a.Log {
				err /= a.fromModelScale(value)
			}
			e.measured[1+j], e.errs[1+j] = append(e.measured[1+j], value), append(e.errs[1+j], err)
		}
	}
	for k, errs := range e.errs {
		e.values = append(e.values, slices.Clone(e.measured[k]))
		if !slices.ContainsFunc(errs, func(v float64) bool { return v > 0 }) {
			e.errs[k] = nil
		}
	}
	if o.options.Strategy != BOPElites {
		clipOutliers(e.values[0], computeMedian(e.errs[0]), searchOutlierDistance)
		for j, a := range o.grid.toModelScale() {
			clipDescriptors(e.values[1+j], a)
		}
	}
	e.noisy = o.detectNoise(e)
	e.measureViolations()
	e.noisyConstraints = o.detectNoisyConstraints(e)
	return e
}

// computeMedian returns the lower median of values, or 0 if there are none.
func computeMedian(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	return stat.Quantile(0.5, stat.Empirical, slices.Sorted(slices.Values(values)), nil)
}

// measureViolations sets constraintNames and violations. A point's violation sums, over the
// constraints, the positive part of its mean value, in units of the constraint's median magnitude.
func (e *observations) measureViolations() {
	magnitudes := map[string][]float64{}
	for _, r := range e.done {
		for name, value := range r.Outcome.Constraints {
			magnitudes[name] = append(magnitudes[name], math.Abs(value))
		}
	}
	e.constraintNames, e.violations = slices.Sorted(maps.Keys(magnitudes)), make([]float64, len(e.done))
	for _, name := range e.constraintNames {
		unit := cmp.Or(computeMedian(magnitudes[name]), 1)
		for i, r := range e.done {
			sum := 0.0
			for _, repeat := range e.repeats[r.key] {
				sum += e.done[repeat].Outcome.Constraints[name]
			}
			if sum > 0 {
				e.violations[i] += max(sum/float64(len(e.repeats[r.key]))/unit, math.SmallestNonzeroFloat64)
			}
			if r.IsImported && len(r.Outcome.Constraints) == 0 { // it predates the constraints
				e.violations[i] = math.Inf(1)
			}
		}
	}
}

func (e *observations) hasNoise() bool {
	return slices.Contains(e.noisy, true) || len(e.noisyConstraints) > 0
}

// restoreModerateOutliers undoes the clipping of an exact objective that has no extreme value, and reports whether that changed it.
func (e *observations) restoreModerateOutliers() bool {
	if e.noisy[0] {
		return false
	}
	clipped := e.values[0]
	e.values[0] = slices.Clone(e.measured[0])
	clipOutliers(e.values[0], 0, reportOutlierDistance)
	return !slices.Equal(clipped, e.values[0])
}

// computeMeanConstraints returns the mean of each constraint that was reported at the point of the result with the given index.
func (e *observations) computeMeanConstraints(index int) (means map[string]float64) {
	repeats := e.repeats[e.done[index].key]
	for _, repeat := range repeats {
		for name, value := range e.done[repeat].Outcome.Constraints {
			if means == nil {
				means = map[string]float64{}
			}
			means[name] += value / float64(len(repeats))
		}
	}
	return means
}

// estimate is the posterior at the result with the given index, and the cell that contains it.
type estimate struct {
	cell, index int
	posterior   posterior
}

// listObserved returns each feasible result as a posterior with no uncertainty. The parameter
// values is e.values or e.measured.
func (e *observations) listObserved(values [][]float64) []estimate {
	estimates, all := make([]estimate, 0, len(e.done)), make(posterior, len(e.done)*len(values))
	for i := range e.done {
		if e.violations[i] > 0 {
			continue
		}
		b := all[i*len(values) : (i+1)*len(values)]
		for k := range b {
			b[k].Mean = values[k][i]
		}
		estimates = append(estimates, estimate{e.grid.locateCell(e.descriptorValues[i]), i, b})
	}
	return estimates
}

// selectObservedElites returns the estimate with the best measured objective in each cell.
func (e *observations) selectObservedElites(estimates []estimate) []estimate {
	return selectElites(estimates, func(result estimate) float64 { return e.measured[0][result.index] })
}

// selectElites returns the first estimate with the highest score in each cell, ordered by cell.
func selectElites(estimates []estimate, computeScore func(estimate) float64) []estimate {
	elites, scores := map[int]estimate{}, map[int]float64{}
	for _, result := range estimates {
		score := computeScore(result)
		if best, isFilled := scores[result.cell]; !isFilled || score > best {
			elites[result.cell], scores[result.cell] = result, score
		}
	}
	return slices.SortedFunc(maps.Values(elites), func(a, b estimate) int { return a.cell - b.cell })
}

// compareResults orders the results with the indices a and b by violation, then best objective first.
func (e *observations) compareResults(a, b int) int {
	return cmp.Or(cmp.Compare(e.violations[a], e.violations[b]), cmp.Compare(e.measured[0][b], e.measured[0][a]))
}

// rankResults returns the indices of the results in the order of compareResults.
func (e *observations) rankResults() []int {
	order := e.listIndices()
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(e.compareResults(a, b), a-b) })
	return order
}

func (e *observations) listIndices() []int {
	indices := make([]int, len(e.done))
	for i := range indices {
		indices[i] = i
	}
	return indices
}
