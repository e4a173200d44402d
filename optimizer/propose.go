package optimizer

import (
	"cmp"
	"context"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
)

const (
	// publishedCandidates is the number of Sobol points that BOPElites scores.
	publishedCandidates   = 1000
	explorationCandidates = 256
	defaultInitialCount   = 10
	// resolution is the fraction of a range within which an exact result is not evaluated again.
	resolution = 5e-5
	// maxDraws limits the rejection sampling of a new point, and maxEnumerated the enumeration that follows it.
	maxDraws, maxEnumerated = 200, 1_000_000
)

// candidate is a point with its acquisition value.
type candidate struct {
	x          point
	value      float64
	targetCell int
	parent     int    // the index of the local search that generated it
	params     Params // if not nil, the exact values of x, which satisfy the known constraints
	region     region
	probeOf    int
}

func compareByValue(a, b candidate) int { return cmp.Compare(b.value, a.value) }

func listPoints(candidates []candidate) []point {
	points := make([]point, len(candidates))
	for i, c := range candidates {
		points[i] = c.x
	}
	return points
}

// countSpent counts the trials that are not abandoned.
func (o *Optimizer) countSpent() int { return len(o.finished) + len(o.listRecords(Pending)) }

// getInitialCount returns the number of trials before the models are used.
func (o *Optimizer) getInitialCount() int {
	switch {
	case o.options.Initial > 0:
		return o.options.Initial
	case o.options.Strategy == BOPElites:
		return 10 * len(o.space.params)
	case o.options.Budget > 0:
		return min(max(o.options.Budget/3, 3), defaultInitialCount)
	default:
		return defaultInitialCount
	}
}

// proposeCandidate chooses the next point. It changes o.searchState only if it succeeds.
func (o *Optimizer) proposeCandidate(ctx context.Context) (candidate, error) {
	p := &proposal{Optimizer: o, next: o.searchState, random: rand.New(rand.NewPCG(o.options.Seed, uint64(len(o.records))))}
	c, err := p.chooseCandidate(ctx)
	if err == nil {
		o.searchState = p.next
	}
	return c, err
}

// proposal is the state of one Ask.
type proposal struct {
	*Optimizer
	next     searchState
	random   *rand.Rand
	excluded map[string]bool // by the key of a point
	region   region          // the trust region of the running maximization
}

// canUseModels reports whether the initial design is complete and has something to model: two
// results, or one result and a failure.
func (p *proposal) canUseModels() bool {
	if p.options.Strategy == Sobol || p.options.Strategy == Random || p.countSpent() < p.getInitialCount() {
		return false
	}
	return len(p.listRecords(Done)) > 0 && len(p.finished) >= min(p.getInitialCount(), 2)
}

func (p *proposal) chooseCandidate(ctx context.Context) (candidate, error) {
	if c, ok := p.proposeStart(); ok {
		return c, nil
	}
	if !p.canUseModels() {
		return p.proposeWithoutModel()
	}
	s, err := p.buildSearchSurrogate()
	if err != nil {
		return candidate{}, err
	}
	p.saveFits(s)
	p.excludeEvaluated(s.hasNoise())
	candidates, err := p.generateCandidates(ctx, s)
	if err != nil {
		return candidate{}, err
	}
	slices.SortStableFunc(candidates, compareByValue)
	if i := slices.IndexFunc(candidates, p.isAvailable); i >= 0 {
		return candidates[i], nil
	}
	return p.proposeWithoutModel()
}

// saveFits stores the hyper-parameters of s for the next Ask.
func (p *proposal) saveFits(s *surrogate) {
	fits := map[string]fit{}
	maps.Copy(fits, p.next.Fits)
	for _, out := range s.outputs {
		if out.model != nil {
			fits[out.name] = out.fit
		}
	}
	p.next.Fits = fits
}

// generateCandidates returns scored points to choose from.
func (p *proposal) generateCandidates(ctx context.Context, s *surrogate) ([]candidate, error) {
	a, err := p.newAcquisition(s)
	if err != nil {
		return nil, err
	}
	if p.options.Strategy == BOPElites {
		return p.scoreFeasible(a, p.drawCandidates(publishedCandidates)), nil
	}
	if candidates := p.proposeAddedChoice(a); len(candidates) > 0 {
		return candidates, nil
	}
	if c, ok := p.proposeNoiseProbe(s); ok && p.isAvailable(c) {
		return []candidate{c}, nil
	}
	if c, ok := p.proposeReevaluation(a); ok {
		return []candidate{c}, nil
	}
	if p.usesTrustRegion(s.observations) && (len(p.records)%globalStepInterval != 0 || p.isFinalPhase()) {
		if candidates, err := p.proposeLocally(ctx, s); err != nil || len(candidates) > 0 {
			return candidates, err
		}
	}
	return p.proposeGlobally(ctx, a)
}

// proposeGlobally returns the local maxima of a or, at every second trial while a is stalled, points scored by uncertainty.
func (p *proposal) proposeGlobally(ctx context.Context, a *acquisition) ([]candidate, error) {
	candidates, err := p.maximizeAcquisition(ctx, a, a.listParents(), p.searchState.Pool)
	if err != nil {
		return nil, err
	}
	p.next.Pool = listPoints(candidates)
	if !a.hasNoise() {
		candidates = p.dropNearDuplicates(candidates)
	}
	if len(candidates) == 0 || len(p.records)%2 == 0 && a.isStalled(candidates[0]) {
		candidates = p.drawCandidates(explorationCandidates)
		a.scoreByUncertainty(candidates)
	}
	return candidates, nil
}

// dropNearDuplicates returns candidates from the first one that is not within resolution of a trial.
func (p *proposal) dropNearDuplicates(candidates []candidate) []candidate {
	for len(candidates) > 0 && p.isNearDuplicate(candidates[0]) {
		candidates = candidates[1:]
	}
	return candidates
}

func (p *proposal) isNearDuplicate(c candidate) bool {
	return slices.ContainsFunc(p.records, func(r *record) bool {
		for i, u := range c.x {
			if gap := math.Abs(u - r.x[i]); gap > resolution || gap > 0 && !p.space.params[i].isContinuous() {
				return false
			}
		}
		return r.Status != Abandoned
	})
}

// proposeAddedChoice returns promising points with an added choice that has had no trial, if there
// is one. A model that saw no effect of the earlier choices would never select it.
func (p *proposal) proposeAddedChoice(a *acquisition) []candidate {
	for _, added := range p.searchState.Added {
		choice := float64(added.Choice)
		if slices.ContainsFunc(p.records, func(r *record) bool { return r.Status != Abandoned && r.x[added.Param] == choice }) {
			continue
		}
		var candidates []candidate
		for _, x := range slices.Concat(a.listParents(), p.searchState.Pool) {
			x = p.space.setCoordinate(x, added.Param, choice, p.random.Float64)
			if p.space.satisfiesConstraints(x) {
				candidates = append(candidates, candidate{x: x})
			}
		}
		a.scoreCandidates(candidates)
		return candidates
	}
	return nil
}

// excludeEvaluated excludes the points of pending and failed trials and, unless allowRepeats is set, of results.
func (p *proposal) excludeEvaluated(allowRepeats bool) {
	p.excluded = make(map[string]bool, len(p.records))
	for _, r := range p.records {
		if r.Status != Abandoned && (r.Status != Done || !allowRepeats) {
			p.excluded[r.key] = true
		}
	}
}

func (p *proposal) isAvailable(c candidate) bool {
	return (c.params != nil || p.space.satisfiesConstraints(c.x)) && !p.excluded[p.space.getTrialKey(c.x)]
}

// drawCandidates returns the next count points of the space-filling design.
func (p *proposal) drawCandidates(count int) []candidate {
	candidates := make([]candidate, count)
	for i := range candidates {
		u := p.sequence.At(p.next.Drawn)
		p.next.Drawn++
		if p.options.Strategy == Random {
			for j := range u {
				u[j] = p.random.Float64()
			}
		}
		candidates[i] = candidate{x: p.space.mapFromCube(u), targetCell: noCell}
	}
	return candidates
}

// proposeWithoutModel returns a new point or, if there is none, the noisy point with the fewest results.
func (p *proposal) proposeWithoutModel() (candidate, error) {
	p.excludeEvaluated(false)
	if c, ok := p.findNewPoint(); ok {
		return c, nil
	}
	c := candidate{targetCell: noCell}
	if e := p.collectObservations(); e.hasNoise() {
		p.excludeEvaluated(true)
		fewest := math.MaxInt
		for _, r := range e.done {
			if count := len(e.repeats[r.key]); count < fewest && !p.excluded[r.key] {
				c.x, c.params, fewest = r.x, r.Params, count
			}
		}
	}
	if c.x == nil {
		return c, ErrExhausted
	}
	return c, nil
}

// findNewPoint returns an available point: by rejection sampling, then by repairing samples, then by enumeration.
func (p *proposal) findNewPoint() (c candidate, ok bool) {
	for draw := range 2 * maxDraws {
		c = p.drawCandidates(1)[0]
		if draw >= maxDraws {
			p.space.repairPoint(c.x, p.random)
		}
		if p.isAvailable(c) {
			return c, true
		}
	}
	count := 0
	p.space.enumeratePoints(p.random.Float64, func(x point) bool {
		c.x = x
		ok = p.isAvailable(c)
		count++
		return !ok && count < maxEnumerated
	})
	return c, ok
}
