package tuning

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/orchestrator/orchestrator/internal/numeric"
	"github.com/orchestrator/orchestrator/optimizer"
)

// hasAutomaticBins reports whether trait gets its bins from the values of the trials.
func hasAutomaticBins(trait optimizer.Descriptor) bool {
	return trait.Min == 0 && trait.Max == 0 && len(trait.Edges) == 0
}

func (s *state) hasExplicitBins() bool {
	return slices.ContainsFunc(s.Traits, func(trait optimizer.Descriptor) bool { return !hasAutomaticBins(trait) })
}

// validateTraits returns traits with their defaults.
func validateTraits(traits []optimizer.Descriptor) ([]optimizer.Descriptor, error) {
	traits = slices.Clone(traits)
	if len(traits) == 0 {
		traits = []optimizer.Descriptor{{Name: CostTrait}}
	}
	ranged := slices.Clone(traits)
	for i := range traits {
		t := &traits[i]
		if t.Func != nil {
			return nil, fmt.Errorf("trait %q has a Func: put its value in the outcome instead", t.Name)
		}
		if hasAutomaticBins(*t) {
			t.Log = t.Log || t.Name == CostTrait
			t.Bins = cmp.Or(t.Bins, max(2, 6/len(traits)+min(len(traits)-1, 1)))
			ranged[i].Min, ranged[i].Max, ranged[i].Bins = 1, 2, t.Bins
		}
	}
	if _, err := buildAxes(ranged); err != nil {
		return nil, fmt.Errorf("traits: %w", err)
	}
	return traits, nil
}

// buildAxes validates traits and returns their bin edges.
func buildAxes(traits []optimizer.Descriptor) ([]optimizer.Axis, error) {
	opt, err := optimizer.New([]optimizer.Param{optimizer.Float("x", 0, 1)}, traits, optimizer.Options{})
	if err != nil {
		return nil, err
	}
	return opt.Archive().Axes, nil
}

// updateAxes sets s.Axes, with the automatic bins spread over the eligible trials.
func (s *state) updateAxes() (err error) {
	eligible, traits := s.listEligible(), slices.Clone(s.Traits)
	for i, trait := range traits {
		if hasAutomaticBins(trait) {
			values := make([]float64, len(eligible))
			for j, t := range eligible {
				values[j] = t.Traits[trait.Name]
			}
			traits[i] = spreadBins(trait, values)
			if trait.Name == CostTrait && traits[i].Log {
				traits[i].Edges = alignEdges(traits[i].Edges, eligible)
			}
		}
	}
	s.Axes, err = buildAxes(traits)
	return err
}

// spreadBins returns trait with round edges that span values. If values do not vary, there is one bin.
func spreadBins(trait optimizer.Descriptor, values []float64) optimizer.Descriptor {
	const tolerance = 1e-6
	binned := optimizer.Descriptor{Name: trait.Name, Edges: []float64{0, 1}}
	if len(values) == 0 {
		return binned
	}
	low, high := slices.Min(values), slices.Max(values)
	if high-low <= tolerance*math.Abs(high) {
		binned.Edges = []float64{low, low + cmp.Or(math.Abs(low), 1)}
		return binned
	}
	edges := floats.Span(make([]float64, trait.Bins+1), low, high)
	positive := slices.DeleteFunc(slices.Clone(values), func(value float64) bool { return value <= 0 })
	if trait.Log && low >= 0 && slices.Min(positive) < high*(1-tolerance) {
		binned.Log = true
		floats.LogSpan(edges, slices.Min(positive), high)
	}
	binned.Edges = slices.Clone(edges)
	for i := range edges {
		upper := max(i, 1)
		width := edges[upper] - edges[upper-1]
		if binned.Log {
			width = min(width, edges[i])
		}
		binned.Edges[i] = numeric.Round(edges[i], 1-int(math.Floor(math.Log10(width))))
	}
	return binned
}

// alignEdges returns as many cost edges as edges has, with the same range. Each trial that has the highest utility for
// one of taskValues gets an edge between it and the next trial of the Pareto set, so that it is an elite. Without that,
// a trial that costs twice as much for one more point would take its cell. The other edges divide the widest bins.
func alignEdges(edges []float64, trials []*trial) []float64 {
	paretoSet, aligned := findParetoSet(trials), []float64{edges[0], edges[len(edges)-1]}
	insertEdge := func(low, high float64) {
		edge := roundBetween(max(low, aligned[0]), high)
		i, isPresent := slices.BinarySearch(aligned, edge)
		if !isPresent && i > 0 && i < len(aligned) && len(aligned) < len(edges) {
			aligned = slices.Insert(aligned, i, edge)
		}
	}
	costs := make([]float64, len(trials))
	for i, t := range trials {
		costs[i] = t.getCost()
	}
	for _, costWeight := range listCostWeights(costs) {
		best := slices.MaxFunc(paretoSet, func(a, b *trial) int {
			return cmp.Compare(a.Objective.Mean-costWeight*a.getCost(), b.Objective.Mean-costWeight*b.getCost())
		})
		if next := slices.Index(paretoSet, best) + 1; next < len(paretoSet) {
			insertEdge(best.getCost(), paretoSet[next].getCost())
		}
	}
	for range edges {
		widest := 1
		for i := 2; i < len(aligned); i++ {
			if aligned[i]/aligned[i-1] > aligned[widest]/aligned[widest-1] {
				widest = i
			}
		}
		low, third := aligned[widest-1], math.Cbrt(aligned[widest]/aligned[widest-1])
		insertEdge(low*third, low*third*third)
	}
	return aligned
}

// roundBetween returns the geometric mean of low and high, rounded to as few digits as keep it between them.
func roundBetween(low, high float64) float64 {
	const maxDigits = 15
	middle := math.Sqrt(low * high)
	for digits := range maxDigits {
		if rounded := numeric.Round(middle, digits-int(math.Floor(math.Log10(middle)))); rounded > low && rounded <= high {
			return rounded
		}
	}
	return high
}

// computeObjectiveErr returns the error of t's objective: the posterior standard deviation, or the distance to the
// plain mean of t's scores if that is larger. An estimate that rests on other trials thus never contradicts t's own.
func computeObjectiveErr(t *trial) float64 {
	const rounding = 1e-12
	if distance := math.Abs(t.Objective.Mean - computeMean(t.evaluations, readScore)); distance > rounding {
		return max(t.Objective.Std, distance)
	}
	return t.Objective.Std
}

// addElite offers t to archive, if t is eligible. Elites share their maps with the trials.
func (s *state) addElite(archive *optimizer.Archive, t *trial) {
	if s.isEligible(t) {
		archive.Add(optimizer.Elite{
			Params: t.Params, Objective: t.Objective.Mean, Descriptors: t.Traits, Trial: t.ID, Evaluations: len(t.evaluations),
		})
	}
}

func (s *state) buildArchive() optimizer.Archive {
	archive := optimizer.NewArchive(s.Axes)
	for _, t := range s.Trials {
		s.addElite(&archive, t)
	}
	return archive
}

// exportArchive returns the archive with the errors of its objectives, for a caller to own.
func (s *state) exportArchive() optimizer.Archive {
	archive := optimizer.NewArchive(s.Axes)
	for _, elite := range s.buildArchive().Elites {
		elite.ObjectiveErr = computeObjectiveErr(s.Trials[elite.Trial-1])
		elite.Descriptors = maps.Clone(elite.Descriptors)
		maps.DeleteFunc(elite.Descriptors, func(name string, _ float64) bool {
			return !slices.ContainsFunc(s.Axes, func(axis optimizer.Axis) bool { return axis.Name == name })
		})
		archive.Add(elite)
		archive.Noisy = archive.Noisy || elite.ObjectiveErr > 0
	}
	return archive
}

func (s *state) listElites() (elites []*trial) {
	for _, elite := range s.buildArchive().Elites {
		elites = append(elites, s.Trials[elite.Trial-1])
	}
	return elites
}

// findParetoSet returns, cheapest first, the trials whose objective exceeds that of all cheaper ones.
func findParetoSet(trials []*trial) (paretoSet []*trial) {
	byCost := slices.SortedStableFunc(slices.Values(trials), func(a, b *trial) int {
		return cmp.Or(cmp.Compare(a.getCost(), b.getCost()), compareObjectives(b, a))
	})
	for _, t := range byCost {
		if len(paretoSet) == 0 || compareObjectives(t, paretoSet[len(paretoSet)-1]) > 0 {
			paretoSet = append(paretoSet, t)
		}
	}
	return paretoSet
}

func compareObjectives(a, b *trial) int { return cmp.Compare(a.Objective.Mean, b.Objective.Mean) }
