package optimizer

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
)

const (
	// conflictDeviations is the distance, in combined standard errors, from which a model's
	// estimate contradicts the measurements of its point.
	conflictDeviations = 3
	// coverageDeviations is the number of its standard errors within which a reported estimate
	// includes the mean of its measurements.
	coverageDeviations = 2
)

// denoiseEstimates returns the first of estimates at each distinct point, with the models'
// posterior in place of each noisy output's observed value.
func (s *surrogate) denoiseEstimates(estimates []estimate) []estimate {
	seen := map[string]bool{}
	estimates = slices.DeleteFunc(estimates, func(e estimate) bool {
		key := s.done[e.index].key
		isRepeat := seen[key]
		seen[key] = true
		return isRepeat
	})
	points := make([]point, len(estimates))
	for n, e := range estimates {
		points[n] = s.done[e.index].x
	}
	for n, b := range s.predictPoints(points) {
		for k, isNoisy := range s.noisy {
			if isNoisy {
				estimates[n].posterior[k] = b[k]
			}
		}
		estimates[n].cell = s.bins.locateMean(estimates[n].posterior)
	}
	return estimates
}

// dropDoubtfulEstimates returns the estimates whose noisy constraints are satisfied by one standard
// error of their models, or all of them if none is. The best point is otherwise often feasible only by chance.
func (s *surrogate) dropDoubtfulEstimates(estimates []estimate) []estimate {
	certain := slices.DeleteFunc(slices.Clone(estimates), func(e estimate) bool {
		return slices.ContainsFunc(s.outputs[s.getFirstConstraintIndex():], func(out output) bool {
			if !out.noisy {
				return false
			}
			mean, std := out.model.Predict(s.space.encodeFeatures(s.done[e.index].x))
			return mean+std > 0
		})
	})
	if len(certain) == 0 {
		return estimates
	}
	return certain
}

// selectEstimatedElites returns, for each cell, the estimate with the highest expected gain over
// the floor, which includes the probability that the point belongs to another cell.
func (s *surrogate) selectEstimatedElites(estimates []estimate) []estimate {
	if !s.hasNoise() {
		return s.selectObservedElites(estimates)
	}
	cells := newCellDistribution(s.bins)
	return selectElites(estimates, func(e estimate) float64 {
		gain := e.posterior[0].Mean - s.floor
		if gain > 0 {
			gain *= cells.computeCellProbability(e.posterior, e.cell)
		}
		return gain
	})
}

// listReported returns s.estimates, reconciled with their measurements.
func (s *surrogate) listReported() []estimate {
	reported := slices.Clone(s.estimates)
	for n, e := range reported {
		b := make(posterior, len(e.posterior))
		for k := range b {
			b[k] = s.reconcileEstimate(e.posterior[k], k, s.repeats[s.done[e.index].key])
			if k > 0 && b[k].Mean == e.posterior[k].Mean {
				b[k] = e.posterior[k] // a descriptor's error is not reported, and a wider one would bias the choice of elites
			}
		}
		reported[n].posterior, reported[n].cell = b, s.bins.locateMean(b)
	}
	return reported
}

// reconcileEstimate returns what to report for output k at a point, given the model's estimate
// and the indices of the point's results. It returns the measurements' mean if the output is exact,
// if the model saw them clipped, or if it contradicts them. Otherwise it returns modelled, with an
// error that is wide enough to cover that mean.
func (s *surrogate) reconcileEstimate(modelled Estimate, k int, indices []int) Estimate {
	values := selectItems(s.measured[k], indices)
	if !s.noisy[k] {
		return Estimate{Mean: values[0]}
	}
	count := float64(len(values))
	measured := Estimate{Mean: stat.Mean(values, nil), Std: floats.Norm(selectItems(s.errs[k], indices), 2) / count}
	if measured.Std == 0 {
		measured.Std = max(s.outputs[k].model.NoiseStd(), computeMedian(s.errs[k])) / math.Sqrt(count)
	}
	if count > 1 {
		measured.Std = max(measured.Std, stat.StdDev(values, nil)/math.Sqrt(count))
	}
	distance := math.Abs(modelled.Mean - measured.Mean)
	isClipped := !slices.Equal(values, selectItems(s.values[k], indices))
	if isClipped || distance > conflictDeviations*math.Hypot(modelled.Std, measured.Std) {
		return measured
	}
	modelled.Std = max(modelled.Std, distance/coverageDeviations)
	return modelled
}

func (e estimate) hasOverflow() bool {
	return slices.ContainsFunc(e.posterior, func(v Estimate) bool { return !isFinite(v.Mean) || !isFinite(v.Std) })
}
