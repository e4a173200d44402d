package optimizer

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

const (
	// equalityTolerance is the relative difference within which the sides of == are equal.
	equalityTolerance = 1e-9
	// roundingTolerance is the same for an inequality. It makes 0.1 + 0.2 equal to 0.3, as in decimal arithmetic.
	roundingTolerance = 1e-14
	// repairStepsPerParam limits the steps of repairPoint.
	repairStepsPerParam = 8
)

// comparison is a known constraint on the parameters.
type comparison struct {
	text        string
	left, right expression
	operator    string
	params      []int // indices of the parameters in text
}

// isViolated reports whether values violate c. A side that is NaN violates any comparison.
func (c *comparison) isViolated(values []float64) bool {
	left, right := c.left(values), c.right(values)
	scale := min(math.Abs(left), math.Abs(right))
	if scale == 0 && len(c.params) > 1 { // as in a + b - c <= 0, whose rounding error is relative to the terms
		scale = math.Inf(1)
		for _, i := range c.params {
			scale = min(scale, math.Abs(values[i]))
		}
	}
	switch c.operator {
	case "<=":
		return !(left-right <= roundingTolerance*scale)
	case "<":
		return !(right-left > roundingTolerance*scale)
	case ">=":
		return !(right-left <= roundingTolerance*scale)
	case ">":
		return !(left-right > roundingTolerance*scale)
	case "==":
		return !(math.Abs(left-right) <= equalityTolerance*scale)
	}
	return !(math.Abs(left-right) > equalityTolerance*scale)
}

func (c *comparison) computeResidual(values []float64) float64 {
	return c.left(values) - c.right(values)
}

// addConstraints parses the constraints in texts.
func (s *space) addConstraints(texts []string) error {
	for _, text := range texts {
		comparisons, err := parseConstraint(s, text)
		if err != nil {
			return fmt.Errorf("invalid constraint %.80q: %w", text, err)
		}
		s.constraints = append(s.constraints, comparisons...)
	}
	return nil
}

// decodeNumbers returns the numeric value of each parameter at x, with 0 for an inactive one.
func (s *space) decodeNumbers(x point) []float64 {
	values := make([]float64, len(x))
	for i, u := range x {
		if u != inactive {
			values[i] = s.params[i].decodeCoordinate(u).number
		}
	}
	return values
}

// findViolation returns the first constraint that values, the numeric values of x, violate, or nil.
// A constraint does not apply while one of its parameters is inactive.
func (s *space) findViolation(x point, values []float64) *comparison {
	for k := range s.constraints {
		c := &s.constraints[k]
		if !slices.ContainsFunc(c.params, func(i int) bool { return x[i] == inactive }) && c.isViolated(values) {
			return c
		}
	}
	return nil
}

func (s *space) satisfiesConstraints(x point) bool {
	return len(s.constraints) == 0 || s.findViolation(x, s.decodeNumbers(x)) == nil
}

// checkConstraints returns an error if params, whose point is x, violate a constraint. It uses the
// values of params, because decoding x can round them across a boundary.
func (s *space) checkConstraints(x point, params Params) error {
	values := make([]float64, len(x))
	for i, p := range s.params {
		values[i] = params[p.Name].number
	}
	if c := s.findViolation(x, values); c != nil {
		return fmt.Errorf("the point violates the constraint %q", c.text)
	}
	return nil
}

// repairPoint moves x, in place, onto the boundary of each constraint that it violates, and reports
// whether x then satisfies all of them. Each step changes one random parameter of a violated
// constraint: a range by Newton's method, and a choice at random.
func (s *space) repairPoint(x point, random *rand.Rand) bool {
	if len(s.constraints) == 0 {
		return true
	}
	for range repairStepsPerParam * len(x) {
		values := s.decodeNumbers(x)
		c := s.findViolation(x, values)
		if c == nil {
			return true
		}
		i := c.params[random.IntN(len(c.params))]
		p := &s.params[i]
		root, ok := c.estimateRoot(values, i, p)
		if ok {
			x[i] = p.scaleToUnit(clamp(root, p.Min, p.Max))
		} else {
			x[i] = p.drawCoordinate(random.Float64())
		}
		s.normalizePoint(x, random.Float64)
	}
	return s.satisfiesConstraints(x)
}

// estimateRoot returns the value of p, the parameter with the index i, at which a linear
// approximation of c is just satisfied. It reports false if there is none.
func (c *comparison) estimateRoot(values []float64, i int, p *Param) (float64, bool) {
	if p.isCategorical() {
		return 0, false
	}
	start, residual := values[i], c.computeResidual(values)
	increment := max(p.getStep(), 1e-7*(p.Max-p.Min))
	values[i] += increment
	step := -residual * increment / (c.computeResidual(values) - residual)
	switch {
	case !p.isContinuous():
		step = math.Copysign(math.Ceil(math.Abs(step)/increment-1e-9)*increment, step)
	case c.operator != "==":
		step += math.Copysign(1e-9*(p.Max-p.Min), step) // a margin for rounding errors
	}
	return start + step, isFinite(step) && step != 0
}
