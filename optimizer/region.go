package optimizer

import (
	"cmp"
	"context"
	"math"
	"slices"
)

// A search for the single optimum of an exact objective alternates global steps with local ones
// (Diouane et al., "TREGO: a trust-region framework for efficient global optimization", 2023). A
// local step maximizes the expected improvement in a box around the best result, with models of the
// nearest results only. Once the box converges, a new one starts from the best result elsewhere.
const (
	// globalStepInterval is the number of trials from one global step to the next.
	globalStepInterval = 4
	// The radius is multiplied by growthFactor after a local step that improves, and by shrinkFactor after one that does not.
	initialRadius, minRadius, maxRadius = 0.2, 1e-3, 0.4
	growthFactor, shrinkFactor          = 1.5, 0.7
	// A region has converged once minClusterSize results are within convergedDistance of its center.
	minClusterSize, convergedDistance = 3, 3e-3
	// The last finalFraction of the budget, up to maxFinalStepsPerParam trials for each parameter, has only local
	// steps around the best result, even if its region has converged.
	finalFraction, maxFinalStepsPerParam = 0.15, 4
	// basinRadius is the distance within which a result belongs to a converged optimum.
	basinRadius = 0.15
	// maxNeighbours limits the extra maximizations of a local step: see sampleDiscreteNeighbours.
	maxNeighbours = 4
	// A local model has localPointsPerParam results for each parameter, within these limits.
	localPointsPerParam, minLocalPoints, maxLocalPoints = 7, 20, 128
)

// region is a trust region: a box in the unit cube. The zero value is the whole space.
type region struct {
	// Center is the ID of the trial in the middle of the box.
	Center int `json:"center"`
	// Radius is half the side of the box.
	Radius float64 `json:"radius"`
}

// usesTrustRegion reports whether the search takes local steps.
func (o *Optimizer) usesTrustRegion(e *observations) bool {
	hasContinuous := slices.ContainsFunc(o.space.params, func(p Param) bool { return p.isContinuous() })
	return o.options.Strategy == Default && len(o.grid) == 0 && !e.hasNoise() && hasContinuous
}

// isFinalPhase reports whether so little of the budget remains that a new region could not catch up with the best result.
func (o *Optimizer) isFinalPhase() bool {
	remaining := o.options.Budget - o.countSpent()
	return remaining > 0 && remaining <= min(int(finalFraction*float64(o.options.Budget)), maxFinalStepsPerParam*len(o.space.params))
}

// proposeLocally returns scored candidates in the trust region, or none if it has converged.
func (p *proposal) proposeLocally(ctx context.Context, global *surrogate) ([]candidate, error) {
	centerIndex, ok := p.selectCenter(global.observations)
	if !ok {
		return nil, nil
	}
	center := global.done[centerIndex]
	trusted := region{Center: center.ID, Radius: p.updateRadius(global.observations, centerIndex)}
	if p.isFinalPhase() {
		trusted.Radius = max(trusted.Radius, minRadius)
	}
	p.region = trusted
	defer func() { p.region = region{} }()
	if trusted.Radius < minRadius {
		p.markConverged(center)
		return nil, nil
	}
	local, err := p.buildLocalSurrogate(global, centerIndex)
	if err != nil {
		return nil, err
	}
	a, err := p.newAcquisition(local)
	if err != nil {
		return nil, err
	}
	candidates, err := p.maximizeAcquisition(ctx, a, []point{center.x}, nil)
	if err != nil {
		return nil, err
	}
	p.region.Radius = maxRadius
	for _, neighbour := range p.sampleDiscreteNeighbours(local, center.x) {
		candidates = append(candidates, p.evolvePoint(a, neighbour)...)
	}
	slices.SortStableFunc(candidates, compareByValue)
	candidates = p.dropNearDuplicates(candidates)
	for i := range candidates {
		candidates[i].region = trusted
	}
	if len(candidates) == 0 || !p.isFinalPhase() && p.isConverged(global.observations, center.x, candidates[0].x) {
		p.markConverged(center)
		return nil, nil
	}
	return candidates, nil
}

// sampleDiscreteNeighbours returns up to maxNeighbours points that differ from center by one step in one
// discrete range, or none without measured constraints. On a constraint's boundary, a discrete step improves
// only together with a precise continuous one, which may be long, so each neighbour gets its own maximization.
func (p *proposal) sampleDiscreteNeighbours(s *surrogate, center point) (neighbours []point) {
	if len(s.constraintNames) == 0 {
		return nil
	}
	for i, u := range center {
		param := &p.space.params[i]
		if param.getStep() == 0 || u == inactive {
			continue
		}
		for _, step := range []float64{-1, 1} {
			x := slices.Clone(center)
			if x[i] = param.scaleToUnit(param.getLevel(param.findLevel(param.decodeCoordinate(u).number) + step)); x[i] != u {
				neighbours = append(neighbours, x)
			}
		}
	}
	p.random.Shuffle(len(neighbours), func(i, j int) { neighbours[i], neighbours[j] = neighbours[j], neighbours[i] })
	return neighbours[:min(len(neighbours), maxNeighbours)]
}

// isConverged reports whether next, the best local candidate, and minClusterSize results are all
// within convergedDistance of center.
func (p *proposal) isConverged(e *observations, center, next point) bool {
	clusterSize := 0
	for _, r := range e.done {
		if r.ProbeOf == 0 && p.space.measureDistance(r.x, center) < convergedDistance {
			clusterSize++
		}
	}
	return clusterSize >= minClusterSize && p.space.measureDistance(next, center) < convergedDistance
}

func (p *proposal) markConverged(center *record) {
	p.next.Converged = append(slices.Clip(p.next.Converged), center.ID)
}

// selectCenter returns the index of the best result that is not in the basin of a converged optimum.
func (p *proposal) selectCenter(e *observations) (index int, ok bool) {
	var optima []point
	for _, i := range e.rankResults() {
		r := e.done[i]
		if slices.Contains(p.next.Converged, r.ID) && !p.isFinalPhase() {
			optima = append(optima, r.x)
		} else if !slices.ContainsFunc(optima, func(x point) bool { return p.space.measureDistance(x, r.x) < basinRadius }) {
			return i, true
		}
	}
	return 0, false
}

// updateRadius returns the radius around the result centerIndex, given the last finished local step.
func (p *proposal) updateRadius(e *observations, centerIndex int) float64 {
	center := e.done[centerIndex]
	for _, id := range slices.Backward(p.finished) {
		last := p.records[id-1]
		switch {
		case last.Region.Radius == 0:
			continue
		case last == center:
			return min(growthFactor*last.Region.Radius, maxRadius)
		case last.Region.Center != center.ID:
			return max(last.Region.Radius, min(2*p.space.measureDistance(last.x, center.x), initialRadius))
		case last.Status == Done && e.compareResults(e.repeats[last.key][0], centerIndex) < 0:
			return 0 // it improved, but is not the center, so it descended into a converged basin
		}
		return shrinkFactor * last.Region.Radius
	}
	return initialRadius
}

// buildLocalSurrogate returns a copy of global with the result centerIndex as its only elite, and
// with the objective and the constraints trained on the results nearest to it.
func (p *proposal) buildLocalSurrogate(global *surrogate, centerIndex int) (*surrogate, error) {
	distances := make([]float64, len(global.done))
	for i, r := range global.done {
		distances[i] = p.space.measureDistance(r.x, global.done[centerIndex].x)
	}
	nearest := slices.DeleteFunc(global.listIndices(), func(i int) bool { return global.done[i].ProbeOf > 0 && i != centerIndex })
	slices.SortStableFunc(nearest, func(a, b int) int { return cmp.Compare(distances[a], distances[b]) })
	count := min(max(localPointsPerParam*len(p.space.params), minLocalPoints), maxLocalPoints, len(nearest))
	nearest = nearest[:count]

	local := *global
	local.outputs = slices.Clone(global.outputs)
	local.elites = slices.DeleteFunc(slices.Clone(global.estimates), func(e estimate) bool { return e.index != centerIndex })
	for k, out := range p.prepareOutputs(global, nearest) {
		if out.name == "" || k == global.getCostIndex() {
			continue
		}
		out.name, out.extent = "local "+out.name, clamp(2.5*distances[nearest[count-1]], minRadius, 1)
		if err := p.trainOutput(&out, nil); err != nil {
			return nil, err
		}
		local.outputs[k] = out
	}
	p.saveFits(&local)
	return &local, nil
}

// confinePoint moves x, in place, into the trust region. A discrete range may always move by one step.
func (p *proposal) confinePoint(x point) {
	if p.region.Radius == 0 {
		return
	}
	for i, center := range p.records[p.region.Center-1].x {
		param, radius := &p.space.params[i], p.region.Radius
		if param.isCategorical() || center == inactive || x[i] == inactive {
			continue
		}
		lo, hi := center-radius, center+radius
		if step := param.getStep(); step > 0 {
			value := param.decodeCoordinate(center).number
			lo, hi = min(lo, param.scaleToUnit(max(value-step, param.Min))), max(hi, param.scaleToUnit(value+step))
		}
		x[i] = clamp(x[i], lo, hi)
	}
	p.space.normalizePoint(x, p.random.Float64)
}

// getStepScale returns the factor by which the trust region scales the steps of the acquisition's maximization.
func (r region) getStepScale() float64 { return min(cmp.Or(3*r.Radius, 1), 1) }

// measureDistance returns the root mean square difference of the coordinates of a and b. A
// different choice, or a parameter that is active in only one, differs by 1.
func (s *space) measureDistance(a, b point) float64 {
	sum := 0.0
	for i := range a {
		difference := min(math.Abs(a[i]-b[i]), 1)
		sum += difference * difference
	}
	return math.Sqrt(sum / float64(len(a)))
}
