package optimizer_test

import (
	"testing"

	"github.com/orchestrator/orchestrator/internal/testutil"
	"github.com/orchestrator/orchestrator/optimizer"
)

type function = func(optimizer.Params) optimizer.Outcome

func requireValue[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// runTrials asks and tells n times, and returns the trials.
func runTrials(t testing.TB, opt *optimizer.Optimizer, n int, f function) []optimizer.Trial {
	t.Helper()
	trials := make([]optimizer.Trial, n)
	for i := range trials {
		trials[i] = requireValue(opt.Ask(t.Context()))
		testutil.RequireNoError(t, opt.Tell(trials[i].ID, f(trials[i].Params)))
	}
	return trials
}

var (
	cube = []optimizer.Param{optimizer.Float("x", 0, 1), optimizer.Float("y", 0, 1), optimizer.Float("z", 0, 1)}
	axes = []optimizer.Descriptor{{Name: "u", Max: 1, Bins: 5}, {Name: "v", Max: 1, Bins: 5}}
)

// evaluateRidge can reach 1 in each of its 25 cells.
func evaluateRidge(p optimizer.Params) optimizer.Outcome {
	x, y, z := p["x"].Float(), p["y"].Float(), p["z"].Float()
	off := z - (x+y)/2
	return optimizer.Outcome{Objective: 1 - 2*off*off, Descriptors: map[string]float64{"u": x * x, "v": y}}
}

// evaluateBowl is highest, at 0, where x, y and z are 0.3, 0.6 and 0.8.
func evaluateBowl(p optimizer.Params) optimizer.Outcome {
	x, y, z := p["x"].Float()-0.3, p["y"].Float()-0.6, p["z"].Float()-0.8
	return optimizer.Outcome{Objective: -x*x - y*y - z*z}
}

func newRidgeOptimizer(options optimizer.Options) *optimizer.Optimizer {
	return requireValue(optimizer.New(cube, axes, options))
}
