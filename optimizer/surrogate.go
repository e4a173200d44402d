package optimizer

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/floats"

	"github.com/orchestrator/orchestrator/optimizer/gp"
)

const (
	// maxModelPoints limits the results in a model, and thereby its time and memory.
	maxModelPoints = 2048
	// The models for Ask have at most minSearchPoints results or, if that is more, searchPointsPerParam
	// for each parameter or two for each elite. Noise doubles the limit.
	minSearchPoints, searchPointsPerParam = 256, 32
	reselectionInterval                   = 16
	// minPointsForParallel is the number of training points from which each output gets a goroutine.
	minPointsForParallel = 400
	// cellTransformPenalty is the log likelihood for each point that a transform of the objective must
	// gain if there are descriptors. Elites span the objective's range, so a mild transform loses accuracy.
	cellTransformPenalty = 0.7
	// floorDepth is the fraction of the results' range by which an empty cell is below the worst result.
	floorDepth = 0.3
)

// surrogate holds the models of the finished trials. It depends only on those and on
// searchState.Fits, so a loaded search rebuilds an identical one.
type surrogate struct {
	*observations
	space       *space
	descriptors []Descriptor
	bins        grid       // on the models' scale
	outputs     []output   // the objective, the descriptors, log cost, success, then the constraints
	floor       float64    // the objective of an empty cell
	estimates   []estimate // of the feasible results; like floor, without the objective's transform
	elites      []estimate
}

func (s *surrogate) getCostIndex() int            { return len(s.values) }
func (s *surrogate) getSuccessIndex() int         { return len(s.values) + 1 }
func (s *surrogate) getFirstConstraintIndex() int { return len(s.values) + 2 }

// getTransform returns the transform of the objective.
func (s *surrogate) getTransform() transform { return s.outputs[0].fit.Transform }

// buildSurrogate returns the models for predictions and reports, with up to maxModelPoints results.
func (o *Optimizer) buildSurrogate() (*surrogate, error) {
	return o.updateSurrogate(&o.reporting, false)
}

// buildSearchSurrogate returns the models for Ask, which have fewer results in a long search.
func (o *Optimizer) buildSearchSurrogate() (*surrogate, error) {
	return o.updateSurrogate(&o.searching, o.options.Strategy != BOPElites)
}

// cachedSurrogate is the last surrogate built, whose factorizations the next one reuses.
type cachedSurrogate struct {
	latest  *surrogate
	isValid bool
}

func (o *Optimizer) invalidateSurrogates() { o.reporting.isValid, o.searching.isValid = false, false }

func (o *Optimizer) updateSurrogate(cache *cachedSurrogate, isLimited bool) (*surrogate, error) {
	if cache.isValid {
		return cache.latest, nil
	}
	s := &surrogate{observations: o.collectObservations(), space: o.space, descriptors: o.descriptors, bins: o.grid.toModelScale()}
	if len(s.done) == 0 {
		return nil, ErrNoResults
	}
	indices := s.selectTrainingSet(isLimited)
	isRestored := !isLimited && o.options.Strategy != BOPElites && s.restoreModerateOutliers()
	s.outputs = o.prepareOutputs(s, indices)
	if isRestored {
		s.outputs[0].name = "unclipped objective" // the search's hyper-parameters do not fit it
	}
	if o.options.Strategy != BOPElites {
		s.outputs[s.getSuccessIndex()] = s.prepareSuccessOutput(o.listRecords(Failed), 2*max(len(indices), minSearchPoints))
	}
	errs := make([]error, len(s.outputs))
	s.forEachOutput(func(k int) {
		var previous *gp.Model
		if cache.latest != nil && k < len(cache.latest.outputs) {
			previous = cache.latest.outputs[k].model
		}
		errs[k] = o.trainOutput(&s.outputs[k], previous)
	})
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	s.floor = o.computeFloor(s.values[0])
	s.estimates = s.listObserved(s.values)
	if s.hasNoise() {
		if isLimited {
			s.estimates = slices.DeleteFunc(s.estimates, func(e estimate) bool {
				_, isModelled := slices.BinarySearch(indices, e.index)
				return !isModelled
			})
		}
		s.estimates = s.dropDoubtfulEstimates(s.denoiseEstimates(s.estimates))
	}
	s.elites = s.selectEstimatedElites(s.estimates)
	*cache = cachedSurrogate{s, true}
	return s, nil
}

// computeFloor returns the objective that the search assigns to an empty cell.
func (o *Optimizer) computeFloor(objectives []float64) float64 {
	switch {
	case o.options.Floor != nil:
		return o.options.applyDirection(*o.options.Floor)
	case o.options.Strategy == BOPElites && !o.options.Minimize:
		return 0
	}
	lo, hi := floats.Min(objectives), floats.Max(objectives)
	return lo - floorDepth*cmp.Or(hi-lo, 1)
}

// newData returns training data without values at the points of records.
func (s *surrogate) newData(records []*record) gp.Data {
	data := gp.Data{Groups: s.space.groups, Standardize: true, FitMean: true, X: make([][]float64, len(records))}
	for i, r := range records {
		data.X[i] = s.space.encodeFeatures(r.x)
	}
	return data
}

// newPartialData returns training data from those records for which getValue reports a value.
func (s *surrogate) newPartialData(records []*record, getValue func(Outcome) (float64, bool)) gp.Data {
	data := s.newData(nil)
	for _, r := range records {
		if value, ok := getValue(r.Outcome); ok {
			data.X, data.Y = append(data.X, s.space.encodeFeatures(r.x)), append(data.Y, value)
		}
	}
	return data
}

// prepareOutputs returns untrained outputs, except for success, from the results with the given indices.
func (o *Optimizer) prepareOutputs(s *surrogate, indices []int) []output {
	records, isDefault := selectItems(s.done, indices), o.options.Strategy == Default
	data := s.newData(records)
	data.FitMean = o.options.Strategy != BOPElites
	outputs := make([]output, s.getFirstConstraintIndex()+len(s.constraintNames))
	for k := range s.values {
		name := "objective"
		if k > 0 {
			if s.descriptors[k-1].Func != nil {
				continue
			}
			name = "descriptor " + s.descriptors[k-1].Name
		}
		data.Y, data.Variances = selectItems(s.values[k], indices), computeVariances(selectItems(s.errs[k], indices))
		outputs[k] = output{name: name, data: data, noisy: s.noisy[k] && s.errs[k] == nil}
	}
	outputs[0].isTransformed = isDefault && !s.noisy[0] && (len(s.grid) == 0 || hasHeavyTail(outputs[0].data.Y))
	if len(s.grid) > 0 {
		outputs[0].transformPenalty = cellTransformPenalty * float64(min(len(records), maxTransformPoints))
	}
	costs := s.newPartialData(records, func(outcome Outcome) (float64, bool) { return math.Log(outcome.Cost), outcome.Cost > 0 })
	if o.options.Strategy != BOPElites && len(costs.Y) > 0 && floats.Min(costs.Y) < floats.Max(costs.Y) {
		outputs[s.getCostIndex()] = output{name: "cost", data: costs, noisy: true}
	}
	for c, name := range s.constraintNames {
		values := s.newPartialData(records, func(outcome Outcome) (float64, bool) {
			value, ok := outcome.Constraints[name]
			return value, ok
		})
		if len(values.Y) > 0 {
			separateFromBoundary(values.Y)
			isNoisy := slices.Contains(s.noisyConstraints, name)
			outputs[s.getFirstConstraintIndex()+c] = output{
				name: "constraint " + name, data: values, noisy: isNoisy, isTransformed: !isNoisy, isConstraint: true,
			}
		}
	}
	return outputs
}

// separateFromBoundary makes the zeros among a constraint's values negative, in place, if there are no negative ones.
// A constraint such as max(0, x) or a Boolean is 0 wherever it is satisfied, which a model would take for its boundary.
func separateFromBoundary(values []float64) {
	if floats.Min(values) != 0 || floats.Max(values) == 0 {
		return
	}
	margin := slices.Min(slices.DeleteFunc(slices.Clone(values), func(value float64) bool { return value == 0 }))
	for i := range values {
		values[i] = cmp.Or(values[i], -margin)
	}
}

// prepareSuccessOutput returns an output that is 1 at the results and 0 at failed, with at most limit points.
func (s *surrogate) prepareSuccessOutput(failed []*record, limit int) output {
	if len(failed) == 0 {
		return output{}
	}
	data := s.newData(slices.Concat(s.done, failed))
	data.Y = slices.Concat(slices.Repeat([]float64{1}, len(s.done)), make([]float64, len(failed)))
	return output{name: "chance of success", data: subsampleData(data, min(limit, maxModelPoints)), noisy: true}
}

// selectTrainingSet returns the sorted indices of the results to model. If there are too many, it
// keeps the elites, an even sample of the whole search, and the latest results.
func (s *surrogate) selectTrainingSet(isLimited bool) []int {
	indices := s.listIndices()
	if len(s.grid) == 0 && !s.hasNoise() {
		// A probe and its original would rule out explaining fine structure by the noise term.
		withoutProbes := slices.DeleteFunc(slices.Clone(indices), func(i int) bool { return s.done[i].ProbeOf > 0 })
		if len(withoutProbes) > 0 {
			indices = withoutProbes
		}
	}
	if len(indices) <= minSearchPoints {
		return indices
	}
	// The selection changes only every reselectionInterval results, so that models reuse their factorization in between.
	split := len(indices) - len(indices)%reselectionInterval
	older, newer := indices[:split], indices[split:]
	results := slices.DeleteFunc(s.listObserved(s.values), func(e estimate) bool { return e.index > older[split-1] })
	elites, limit := s.selectObservedElites(results), maxModelPoints
	if isLimited {
		limit = max(minSearchPoints, searchPointsPerParam*len(s.space.params), 2*len(elites))
		if s.hasNoise() {
			limit *= 2
		}
		limit = min(limit, maxModelPoints)
	}
	if len(older) <= limit {
		return indices
	}
	selected := map[int]bool{}
	for _, e := range subsampleItems(elites, limit/2) {
		selected[e.index] = true
	}
	for _, i := range subsampleItems(older, limit/3) {
		selected[i] = true
	}
	for i := split - 1; len(selected) < limit; i-- {
		selected[older[i]] = true
	}
	return append(slices.Sorted(maps.Keys(selected)), newer...)
}

// computeVariances squares standard errors in place. An unknown one becomes the mean of the others.
func computeVariances(errs []float64) []float64 {
	knownCount := 0.0
	for i, err := range errs {
		errs[i] = min(err*err, math.MaxFloat64/maxModelPoints)
		if err > 0 {
			knownCount++
		}
	}
	mean := floats.Sum(errs) / max(knownCount, 1)
	for i := range errs {
		errs[i] = cmp.Or(errs[i], mean)
	}
	return errs
}

// forEachOutput calls work with the index of each modelled output, concurrently if the models are large.
func (s *surrogate) forEachOutput(work func(k int)) {
	var group sync.WaitGroup
	for k, out := range s.outputs {
		switch {
		case out.name == "":
		case len(out.data.X) < minPointsForParallel:
			work(k)
		default:
			group.Go(func() { work(k) })
		}
	}
	group.Wait()
}

// predictPoints returns the posterior at each of points.
func (s *surrogate) predictPoints(points []point) []posterior {
	width := len(s.outputs)
	features, posteriors, all := make([][]float64, len(points)), make([]posterior, len(points)), make(posterior, len(points)*width)
	for i, x := range points {
		features[i], posteriors[i] = s.space.encodeFeatures(x), all[i*width:(i+1)*width]
		var params Params
		for j, d := range s.descriptors {
			if d.Func != nil {
				if params == nil {
					params = s.space.decodePoint(x)
				}
				posteriors[i][1+j].Mean = s.grid[j].toModelScale(d.Func(params))
			}
		}
	}
	s.forEachOutput(func(k int) {
		means, stds := s.outputs[k].model.PredictAll(features)
		for i := range points {
			posteriors[i][k] = Estimate{means[i], stds[i]}
		}
	})
	return posteriors
}

// estimateSuccessRate returns the probability that an evaluation gives a result. It is squared,
// because the other models remain optimistic about a region that only fails.
func (s *surrogate) estimateSuccessRate(b posterior) float64 {
	if s.outputs[s.getSuccessIndex()].model == nil {
		return 1
	}
	e := b[s.getSuccessIndex()]
	p := clamp(e.Mean, 0.01, 1) * gp.IntervalProbability((0.5-e.Mean)/max(e.Std, 0.05), math.Inf(1))
	return p * p
}

// estimateLogFeasibility returns the log probability that all measured constraints are satisfied,
// assuming that they are independent (Gardner et al., "Bayesian optimization with inequality constraints", 2014).
func (s *surrogate) estimateLogFeasibility(b posterior) float64 {
	sum := 0.0
	for k := s.getFirstConstraintIndex(); k < len(s.outputs); k++ {
		out := &s.outputs[k]
		if out.model == nil {
			continue
		}
		z := (out.fit.Transform.apply(0) - b[k].Mean) / math.Hypot(b[k].Std, out.model.NoiseStd())
		switch {
		case z < -30: // the asymptotic form, because the probability underflows
			sum -= min(z*z/2, 1e300) + math.Log(-z*math.Sqrt(2*math.Pi))
		case z < 8:
			sum += math.Log(gp.IntervalProbability(math.Inf(-1), z))
		}
	}
	return sum
}

// estimateFeasibility returns the probability of a result that satisfies the measured constraints.
func (s *surrogate) estimateFeasibility(b posterior) float64 {
	if len(s.constraintNames) == 0 {
		return s.estimateSuccessRate(b)
	}
	return s.estimateSuccessRate(b) * math.Exp(s.estimateLogFeasibility(b))
}

// conditionOnPending returns a copy of s that has observed the means of posteriors at points, which
// removes the uncertainty near them (Ginsbourger's kriging believer).
func (s *surrogate) conditionOnPending(points []point, posteriors []posterior) (*surrogate, error) {
	next := *s
	next.outputs = slices.Clone(s.outputs)
	for k := range next.outputs {
		out := &next.outputs[k]
		if out.model == nil || len(points) == 0 || k == s.getCostIndex() || k == s.getSuccessIndex() {
			continue
		}
		d := &out.data
		d.X, d.Y, d.Variances = slices.Clone(d.X), slices.Clone(d.Y), slices.Clone(d.Variances)
		for i, x := range points {
			d.X, d.Y = append(d.X, s.space.encodeFeatures(x)), append(d.Y, posteriors[i][k].Mean)
			if d.Variances != nil {
				d.Variances = append(d.Variances, 0)
			}
		}
		var err error
		if out.model, err = conditionModel(out.model, out.model.Hyper(), *d); err != nil {
			return nil, err
		}
	}
	return &next, nil
}
