package optimizer

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// A model cannot distinguish noise from a rough function, and a repeat would waste an evaluation of an
// exact one. If noise is likely, the search therefore evaluates a probe: a point so close to an
// earlier one that only noise can make the results differ.
const (
	probeStep       = 1e-5 // in the unit cube
	maxProbes       = 4    // two noisy results can be equal by chance
	firstProbeAfter = 10   // results before the first probe; it doubles for each further one
	// These are fractions of an output's range.
	suspectNoiseFraction = 0.01
	exactTolerance       = 1e-4
	probeTolerance       = 0.003
)

// detectNoise reports for each output whether it is noisy: by Options.Noisy, by reported standard
// errors, or by different results at a repeat or a probe.
func (o *Optimizer) detectNoise(e *observations) []bool {
	noisy := make([]bool, len(e.values))
	for k, values := range e.values {
		if len(values) == 0 || o.options.Strategy == BOPElites || k > 0 && o.descriptors[k-1].Func != nil {
			continue
		}
		noisy[k] = o.options.Noisy || e.errs[k] != nil || o.differsAtRepeat(e, values)
	}
	return noisy
}

// detectNoisyConstraints returns the names of the measured constraints that differ at a repeat or a probe.
func (o *Optimizer) detectNoisyConstraints(e *observations) []string {
	return slices.DeleteFunc(slices.Clone(e.constraintNames), func(name string) bool {
		values := make([]float64, len(e.done))
		for i, r := range e.done {
			values[i] = r.Outcome.Constraints[name]
		}
		return o.options.Strategy == BOPElites || !o.differsAtRepeat(e, values)
	})
}

// differsAtRepeat reports whether values, one for each result, differ between a point and its repeat or its probe.
func (o *Optimizer) differsAtRepeat(e *observations, values []float64) bool {
	spread := floats.Max(values) - floats.Min(values)
	for i, r := range e.done {
		other, tolerance := e.repeats[r.key][0], 1e-9
		if r.ProbeOf > 0 && o.records[r.ProbeOf-1].Status == Done {
			other, tolerance = e.repeats[o.records[r.ProbeOf-1].key][0], probeTolerance
		}
		if math.Abs(values[i]-values[other]) > tolerance*spread {
			return true
		}
	}
	return false
}

// proposeNoiseProbe returns the next probe, if one is due.
func (o *Optimizer) proposeNoiseProbe(s *surrogate) (candidate, bool) {
	var probed []int
	for _, r := range o.records {
		if r.ProbeOf > 0 && r.Status != Abandoned {
			probed = append(probed, r.ProbeOf, r.ID)
		}
	}
	if !s.needsNoiseProbe(len(probed) / 2) {
		return candidate{}, false
	}
	// A result of medium rank is the least likely to be at a discontinuity or at a saturated maximum.
	ranked := s.rankResults()
	for _, index := range ranked[len(ranked)/3:] {
		r := s.done[index]
		for i, u := range r.x {
			if u != inactive && o.space.params[i].isContinuous() && !slices.Contains(probed, r.ID) {
				x := slices.Clone(r.x)
				x[i] += math.Copysign(probeStep, 0.5-u)
				return candidate{x: x, targetCell: noCell, probeOf: r.ID}, true
			}
		}
	}
	return candidate{}, false
}

// needsNoiseProbe reports whether, after probeCount probes, an output that counts as exact may still
// be noisy.
func (s *surrogate) needsNoiseProbe(probeCount int) bool {
	if probeCount >= maxProbes {
		return false
	}
	if probeCount == 0 && len(s.constraintNames) > 0 && len(s.done) >= firstProbeAfter { // measured limits are often timings
		return true
	}
	hasErrs := slices.ContainsFunc(s.errs, func(errs []float64) bool { return errs != nil })
	// With few results, a model interpolates noise. And if one output is noisy, another may have tied by
	// chance.
	isUndecided := !hasErrs && (probeCount == 0 && len(s.done) < 4*len(s.space.params) || probeCount == 1 && s.hasNoise())
	for k, values := range s.values {
		m := s.outputs[k].model
		if m == nil || s.noisy[k] || floats.Max(values) == floats.Min(values) || s.isProvenExact(k) {
			continue
		}
		spread := floats.Max(s.outputs[k].data.Y) - floats.Min(s.outputs[k].data.Y)
		if isUndecided && len(s.done) >= firstProbeAfter || len(s.done) >= firstProbeAfter<<probeCount && m.NoiseStd() > suspectNoiseFraction*spread {
			return true
		}
	}
	return false
}

// isProvenExact reports whether a probe changed output k by so little that noise is implausible.
// No change at all proves nothing, because noise with few possible values often ties.
func (e *observations) isProvenExact(k int) bool {
	values := e.values[k]
	for i, probe := range e.done {
		if probe.ProbeOf == 0 {
			continue
		}
		if original := slices.IndexFunc(e.done, func(r *record) bool { return r.ID == probe.ProbeOf }); original >= 0 {
			change := math.Abs(values[i] - values[original])
			if change > 0 && change < exactTolerance*(floats.Max(values)-floats.Min(values)) {
				return true
			}
		}
	}
	return false
}

// One in reevaluationInterval trials of a noisy search evaluates an elite again: at the end of the
// budget or, if that is unknown or exceeded, at regular intervals.
const reevaluationInterval = 15

// proposeReevaluation returns the elite with the most uncertain objective and cell, if a re-evaluation
// is due.
func (p *proposal) proposeReevaluation(a *acquisition) (candidate, bool) {
	spent, budget := p.countSpent(), p.options.Budget
	isDue := spent >= budget-budget/reevaluationInterval
	if spent >= budget {
		isDue = (spent-budget)%reevaluationInterval == reevaluationInterval-1
	}
	if !isDue || !a.hasNoise() {
		return candidate{}, false
	}
	selected := candidate{targetCell: noCell}
	for _, h := range a.elites {
		r, y := a.done[h.index], h.posterior[0]
		uncertainty := (y.Std + (1-a.cells.computeCellProbability(h.posterior, h.cell))*max(y.Mean-a.floor, 0)) / float64(len(a.repeats[r.key]))
		if uncertainty > selected.value && !p.excluded[r.key] {
			selected.x, selected.params, selected.value = r.x, r.Params, uncertainty
		}
	}
	return selected, selected.x != nil
}
