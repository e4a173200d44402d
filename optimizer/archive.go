package optimizer

import (
	"maps"
	"math"
	"slices"
)

// Elite is the best point known in one cell. Where results are noisy, Objective
// and Descriptors are the models' estimates, not single measurements.
type Elite struct {
	Params      Params             `json:"params"`
	Objective   float64            `json:"objective"`
	Descriptors map[string]float64 `json:"descriptors"`
	// Constraints are the means of the measured constraints over the point's results.
	Constraints map[string]float64 `json:"constraints,omitempty"`
	// Cell has a bin for each axis.
	Cell []int `json:"cell"`
	// ObjectiveErr is the standard error of Objective: 0 for an exact result.
	ObjectiveErr float64 `json:"objective_err,omitempty"`
	// Trial is the ID of the point's first result, and Evaluations the number of
	// its results. Both are 0 for a point that is only predicted.
	Trial       int `json:"trial,omitempty"`
	Evaluations int `json:"evaluations,omitempty"`
}

// Archive is a snapshot of the elites, which the caller owns.
type Archive struct {
	Axes []Axis `json:"axes"`
	// Cells is the number of cells, filled or not.
	Cells int `json:"cells"`
	// Elites has an entry for each filled cell, in the order of the cells.
	Elites []Elite `json:"elites"`
	// QDScore is the sum of the elites' objectives. It saturates at the largest float64, because JSON has
	// no infinity.
	QDScore float64 `json:"qd_score"`
	// Coverage is the fraction of cells that are filled.
	Coverage float64 `json:"coverage"`
	// Best is the elite with the best objective, or nil if there is none.
	Best *Elite `json:"best"`
	// Pareto has the feasible results that no other result matches or beats in the objective and in
	// every descriptor with Minimize set, best objective first. It is nil without such a descriptor.
	Pareto []Elite `json:"pareto,omitempty"`
	// Minimize reports that a lower objective is better.
	Minimize bool `json:"minimize,omitempty"`
	// Noisy reports that the elites' figures are estimates.
	Noisy bool `json:"noisy,omitempty"`
}

// At returns the elite of the cell with the given bin on each axis.
func (a Archive) At(bins ...int) (Elite, bool) {
	i, ok := a.findElite(bins)
	if !ok {
		return Elite{}, false
	}
	return a.Elites[i], true
}

// Archive returns the best feasible point of each cell. Exact results are ranked by their values.
// Noisy ones are ranked by the models' estimates, which combine each result with its neighbours.
func (o *Optimizer) Archive() Archive {
	o.mu.Lock()
	defer o.mu.Unlock()
	e := o.collectObservations()
	results := e.listObserved(e.measured)
	selected := e.selectObservedElites(results)
	if e.hasNoise() {
		// If the models cannot represent the results, they are reported as measured.
		if s, err := o.buildSurrogate(); err == nil {
			if reported := s.listReported(); !slices.ContainsFunc(reported, estimate.hasOverflow) {
				results, selected = reported, s.selectEstimatedElites(reported)
			}
		}
	}
	elites := make(map[int]Elite, len(selected))
	for _, result := range selected {
		elites[result.cell] = o.exportResult(e, result)
	}
	a := o.buildArchive(o.grid, elites)
	a.Noisy = e.hasNoise()
	if costs := listMinimized(o.descriptors); len(costs) > 0 {
		for _, result := range selectFront(results, costs) {
			a.Pareto = append(a.Pareto, o.exportResult(e, result))
		}
	}
	return a
}

// exportResult converts result to the original units.
func (o *Optimizer) exportResult(e *observations, result estimate) Elite {
	r := e.done[result.index]
	elite := o.newElite(maps.Clone(r.Params), result.posterior)
	for j, value := range e.descriptorValues[result.index] {
		if result.posterior[1+j].Mean == e.measured[1+j][result.index] { // avoids the rounding of a log scale
			elite.Descriptors[o.grid[j].Name] = value
		}
	}
	elite.Cell, elite.Constraints = o.grid.decodeCell(result.cell), e.computeMeanConstraints(result.index)
	elite.Trial, elite.Evaluations = r.ID, len(e.repeats[r.key])
	return elite
}

func (o *Optimizer) newElite(params Params, b posterior) Elite {
	return Elite{
		Params: params, Objective: o.options.applyDirection(b[0].Mean), ObjectiveErr: b[0].Std,
		Descriptors: o.grid.nameValues(o.grid.getDescriptorMeans(b)),
	}
}

// NewArchive returns an empty archive with a copy of axes.
func NewArchive(axes []Axis) Archive {
	a := Archive{Axes: slices.Clone(axes), Cells: grid(axes).countCells(), Elites: []Elite{}}
	for j := range a.Axes {
		a.Axes[j].Edges = slices.Clone(axes[j].Edges)
	}
	return a
}

// Add makes e the elite of the cell that contains e.Descriptors, unless the cell's elite is at
// least as good, and reports whether it did. It sets e.Cell, and updates QDScore, Coverage and Best.
func (a *Archive) Add(e Elite) bool {
	e.Cell = make([]int, len(a.Axes))
	for j, axis := range a.Axes {
		e.Cell[j] = axis.Bin(e.Descriptors[axis.Name])
	}
	i, isFilled := a.findElite(e.Cell)
	switch {
	case !isFilled:
		a.Elites = slices.Insert(a.Elites, i, e)
	case a.IsBetter(e.Objective, a.Elites[i].Objective):
		a.Elites[i] = e
	default:
		return false
	}
	a.updateTotals()
	return true
}

// IsBetter reports whether objective is strictly better than other, in the direction of the search.
func (a Archive) IsBetter(objective, other float64) bool {
	if a.Minimize {
		return objective < other
	}
	return objective > other
}

func (a Archive) findElite(cell []int) (index int, isFilled bool) {
	return slices.BinarySearchFunc(a.Elites, cell, func(e Elite, cell []int) int { return slices.Compare(e.Cell, cell) })
}

func (a *Archive) updateTotals() {
	a.QDScore, a.Best = 0, nil
	for _, e := range a.Elites {
		a.QDScore = clamp(a.QDScore+e.Objective, -math.MaxFloat64, math.MaxFloat64)
		if a.Best == nil || a.IsBetter(e.Objective, a.Best.Objective) {
			a.Best = new(e)
		}
	}
	a.Coverage = float64(len(a.Elites)) / float64(a.Cells)
}

// buildArchive returns the archive of g with elites, which are keyed by cell.
func (o *Optimizer) buildArchive(g grid, elites map[int]Elite) Archive {
	a := NewArchive(g)
	a.Minimize = o.options.Minimize
	for _, cell := range slices.Sorted(maps.Keys(elites)) {
		e := elites[cell]
		e.Cell = g.decodeCell(cell)
		a.Elites = append(a.Elites, e)
	}
	a.updateTotals()
	return a
}
