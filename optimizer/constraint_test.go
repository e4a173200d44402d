package optimizer_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/orchestrator/orchestrator/internal/testutil"
	"github.com/orchestrator/orchestrator/optimizer"
)

func TestConstraintSyntax(t *testing.T) {
	params := []optimizer.Param{optimizer.Float("a", -9, 9), optimizer.Float("a-b", -9, 9), optimizer.Int("type", 0, 9)}
	point := optimizer.Params{"a": optimizer.Number(2), "a-b": optimizer.Number(-3), "type": optimizer.Number(6)}
	for constraint, isSatisfied := range map[string]bool{
		"a + type * 2 == 14": true, "type - a - 1 == 3": true, "type / a / 3 == 1": true, "-a^2 == -4": true, "a ** 3 ** 2 == 512": true,
		"a-b == -3": true, "abs(a-b) <= 3e0": true, "(a + 1) * 2 == type": true, "type % 4 == 2": true, "1 < a < type": true,
		"a < 2": false, "a > 2": false, "a != 2": false, "1 < type < 5": false, "sqrt(a-b) >= 0": false,
	} {
		opt, err := optimizer.New(params, nil, optimizer.Options{Constraints: []string{constraint}})
		testutil.RequireNoError(t, err)
		if _, err := opt.Add(point); (err == nil) != isSatisfied {
			t.Errorf("%s: got %v, expected satisfied to be %t", constraint, err, isSatisfied)
		}
	}
	params = append(params, optimizer.Choice("mode", "x", "y"))
	for constraint, expected := range map[string]string{
		"": "at the end", "a + 1": "one of <=", "a = 1": `at "= 1"`, "ab < 1": `at "ab < 1"`, "(a < 1": `expected ")"`, "1 < 2": "names no parameter",
		"a < 1 and a > 0": `at "and a > 0"`, "mode == 1": "text choices", "a > 10": "found no point", strings.Repeat("(", 5000): "at most 2000",
	} {
		if _, err := optimizer.New(params, nil, optimizer.Options{Constraints: []string{constraint}}); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%.20s: got %v, expected %q", constraint, err, expected)
		}
	}
}

func TestKnownConstraintsAreNeverViolated(t *testing.T) {
	for _, c := range []struct {
		constraint  string
		isSatisfied func(x, y, z float64) bool
		optimum     float64
	}{
		{"x + y + z <= 1.1", func(x, y, z float64) bool { return x+y+z <= 1.1 }, -0.12},
		{"x + y + z == 1.1", func(x, y, z float64) bool { return math.Abs(x+y+z-1.1) < 1e-8 }, -0.12},
		{"x + y + z < 0.02", func(x, y, z float64) bool { return x+y+z < 0.02 }, -1.0584},
	} {
		for _, strategy := range optimizer.Strategies() {
			opt := requireValue(optimizer.New(cube, nil, optimizer.Options{Strategy: strategy, Initial: 8, Constraints: []string{c.constraint}}))
			for _, trial := range runTrials(t, opt, 24, evaluateBowl) {
				if p := trial.Params; !c.isSatisfied(p["x"].Float(), p["y"].Float(), p["z"].Float()) {
					t.Errorf("%s: %v violates %s", strategy, p, c.constraint)
				}
			}
			best := requireValue(optimizer.Load(requireValue(opt.Save()))).Archive().Best.Objective
			if strategy == optimizer.Default && best < c.optimum-1e-3 {
				t.Errorf("%s: best is %g, expected %g", c.constraint, best, c.optimum)
			}
		}
	}
}

func TestConstrainedStepsAreExhausted(t *testing.T) {
	params := []optimizer.Param{{Name: "x", Min: 0.1, Max: 0.45, Step: 0.1}, {Name: "y", Min: 2, Max: 10, Step: 4, Int: true}}
	opt := requireValue(optimizer.New(params, nil, optimizer.Options{Initial: 3, Constraints: []string{"x * y < 2"}}))
	seen := map[string]bool{}
	for _, trial := range runTrials(t, opt, 8, evaluateBowl) {
		seen[fmt.Sprint(trial.Params["x"], trial.Params["y"])] = true
	}
	const expected = "map[0.1 10:true 0.1 2:true 0.1 6:true 0.2 2:true 0.2 6:true 0.3 2:true 0.3 6:true 0.4 2:true]"
	if _, err := opt.Ask(t.Context()); !errors.Is(err, optimizer.ErrExhausted) || fmt.Sprint(seen) != expected {
		t.Errorf("got %v, then %v; expected %s, then ErrExhausted", seen, err, expected)
	}
}

// The feasible region is a ball with 0.4% of the volume, which the initial design misses.
func TestMeasuredConstraintIsModelled(t *testing.T) {
	opt := requireValue(optimizer.New(cube, nil, optimizer.Options{Minimize: true}))
	requireValue(opt.Observe(optimizer.Params{"x": optimizer.Number(0), "y": optimizer.Number(0), "z": optimizer.Number(0)}, optimizer.Outcome{}))
	runTrials(t, opt, 35, func(p optimizer.Params) optimizer.Outcome {
		return optimizer.Outcome{Objective: p["z"].Float(), Constraints: map[string]float64{"distance": -evaluateBowl(p).Objective - 0.01}}
	})
	if best := opt.Archive().Best; best == nil || best.Constraints["distance"] > 0 || math.Abs(best.Objective-0.7) > 2e-3 {
		t.Errorf("best is %+v, expected the feasible minimum of 0.7", best)
	}
}

func TestSearchFollowsACurvedConstraint(t *testing.T) {
	params := []optimizer.Param{optimizer.Int("replicas", 1, 40), optimizer.Float("cores", 0.1, 8), optimizer.Float("memory", 0.1, 8)}
	minCost := 2 * (3 + 2*math.Sqrt(50)) // one replica is infeasible
	for seed := range uint64(3) {
		opt := requireValue(optimizer.New(params, nil, optimizer.Options{Minimize: true, Budget: 40, Seed: seed}))
		runTrials(t, opt, 40, func(p optimizer.Params) optimizer.Outcome {
			replicas, cores, memory := p["replicas"].Float(), p["cores"].Float(), p["memory"].Float()
			return optimizer.Outcome{
				Objective:   replicas * (3 + cores + memory),
				Constraints: map[string]float64{"throughput": 100 - replicas*cores*memory},
			}
		})
		if best := opt.Archive().Best; math.Abs(best.Objective-minCost) > 1e-3 {
			t.Errorf("seed %d: best is %+v, expected %g", seed, best, minCost)
		}
	}
}

func TestKnownConstraintsUseDecimalArithmetic(t *testing.T) {
	for constraint, expected := range map[string]bool{
		"x + y <= 0.3": true, "x + y - 0.3 <= 0": true, "x + y > 0.3": false, "x + y < 0.3": false, "x + y <= 0.2999999999": false,
	} {
		opt := requireValue(optimizer.New(cube[:2], nil, optimizer.Options{Constraints: []string{constraint}}))
		if _, err := opt.Add(optimizer.Params{"x": optimizer.Number(0.1), "y": optimizer.Number(0.2)}); (err == nil) != expected {
			t.Errorf("%s at 0.1 and 0.2: got %v, expected satisfied to be %v", constraint, err, expected)
		}
	}
}

// searchDisc returns the best point of x + 2y, whose maximum is √3 where x² + y² ≤ 0.6. measure turns that excess into the constraint.
func searchDisc(t *testing.T, seed uint64, measure func(excess float64) float64) (x, y float64) {
	t.Helper()
	opt := requireValue(optimizer.New(cube[:2], nil, optimizer.Options{Budget: 40, Seed: seed}))
	runTrials(t, opt, 40, func(p optimizer.Params) optimizer.Outcome {
		x, y := p["x"].Float(), p["y"].Float()
		return optimizer.Outcome{Objective: x + 2*y, Constraints: map[string]float64{"disc": measure(x*x + y*y - 0.6)}}
	})
	best := opt.Archive().Best.Params
	return best["x"].Float(), best["y"].Float()
}

func TestBestSatisfiesANoisyConstraint(t *testing.T) {
	for seed := range uint64(3) {
		random := rand.New(rand.NewPCG(seed, 1))
		x, y := searchDisc(t, seed, func(excess float64) float64 { return excess + 0.05*random.NormFloat64() })
		if x*x+y*y > 0.6 || x+2*y < 1.6 {
			t.Errorf("seed %d: the best is (%g, %g), expected a feasible point near the maximum", seed, x, y)
		}
	}
}

func TestConstraintMayBeZeroWhereItIsSatisfied(t *testing.T) {
	if x, y := searchDisc(t, 0, func(excess float64) float64 { return max(excess, 0) }); math.Sqrt(3)-x-2*y > 2e-3 {
		t.Errorf("the best is (%g, %g), expected the maximum", x, y)
	}
}

func TestEliteHasTheMeanOfItsConstraints(t *testing.T) {
	opt := requireValue(optimizer.New(cube[:1], nil, optimizer.Options{}))
	for _, value := range []float64{1, -4} {
		requireValue(opt.Observe(optimizer.Params{"x": optimizer.Number(0)}, optimizer.Outcome{Constraints: map[string]float64{"c": value}}))
	}
	if best := opt.Archive().Best; best == nil || best.Constraints["c"] != -1.5 {
		t.Errorf("best is %+v, expected the constraint -1.5", best)
	}
}

func TestSearchExpandsFromOneResultAmongFailures(t *testing.T) {
	opt := requireValue(optimizer.New(cube, nil, optimizer.Options{}))
	resultCount := 0
	runTrials(t, opt, 90, func(p optimizer.Params) optimizer.Outcome {
		if evaluateBowl(p).Objective < -0.04 {
			return optimizer.Outcome{Objective: math.NaN()}
		}
		resultCount++
		return evaluateBowl(p)
	})
	if best := opt.Archive().Best; resultCount < 10 || best.Objective < -1e-3 {
		t.Errorf("%d results, and best is %+v; expected at least 10 where sampling gives 3, and about 0", resultCount, best)
	}
}
