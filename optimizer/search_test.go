package optimizer_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/orchestrator/orchestrator/internal/testutil"
	"github.com/orchestrator/orchestrator/optimizer"
)

func TestModelsBeatSobol(t *testing.T) {
	score := func(s optimizer.Strategy) float64 {
		opt := newRidgeOptimizer(optimizer.Options{Seed: 1, Strategy: s})
		runTrials(t, opt, 50, evaluateRidge)
		return opt.Archive().QDScore
	}
	sobol, published, ours := score(optimizer.Sobol), score(optimizer.BOPElites), score(optimizer.Default)
	if !(sobol+2 < published && published < ours && ours > 24.9) {
		t.Errorf("QD scores are %.2f for Sobol, %.2f as published and %.2f by default; expected them rising to near 25", sobol, published, ours)
	}
}

func TestPlainOptimisationFindsTheMaximum(t *testing.T) {
	for _, s := range []optimizer.Strategy{optimizer.Default, optimizer.EI, optimizer.UCB} {
		opt := requireValue(optimizer.New(cube, nil, optimizer.Options{Strategy: s}))
		runTrials(t, opt, 35, evaluateBowl)
		if a := opt.Archive(); a.Cells != 1 || a.Best.Objective < -1e-4 {
			t.Errorf("%s: best of %d cells is %+v: expected one cell with about 0", s, a.Cells, a.Best)
		}
	}
}

func TestObjectiveMayHaveAnySignAndScale(t *testing.T) {
	for _, c := range []struct{ scale, shift float64 }{{1, -1000}, {1e-15, 0}, {1e200, -3e200}, {1, 1e9}} {
		opt := newRidgeOptimizer(optimizer.Options{})
		runTrials(t, opt, 45, func(p optimizer.Params) optimizer.Outcome {
			o := evaluateRidge(p)
			o.Objective = c.scale*o.Objective + c.shift
			return o
		})
		a := opt.Archive()
		if mean := (a.QDScore/25 - c.shift) / c.scale; a.Coverage != 1 || mean < 0.99 || a.Noisy {
			t.Errorf("%+v: coverage is %g, the mean elite %g and noisy is %t; expected 1, near 1 and false", c, a.Coverage, mean, a.Noisy)
		}
	}
}

func TestSearchToleratesObjectiveOutliers(t *testing.T) {
	opt := requireValue(optimizer.New(cube, nil, optimizer.Options{}))
	runTrials(t, opt, 60, func(p optimizer.Params) optimizer.Outcome {
		if p["x"].Float() > 0.8 {
			return optimizer.Outcome{Objective: -1e9}
		}
		return evaluateBowl(p)
	})
	if best := opt.Archive().Best.Objective; best < -2e-3 {
		t.Errorf("best is %g: expected about 0", best)
	}
}

func TestSearchToleratesDescriptorOutliers(t *testing.T) {
	opt := newRidgeOptimizer(optimizer.Options{})
	runTrials(t, opt, 70, func(p optimizer.Params) optimizer.Outcome {
		o := evaluateRidge(p)
		if p["z"].Float() > 0.9 {
			o.Descriptors["u"] = 1e9
		}
		return o
	})
	if a := opt.Archive(); a.QDScore < 24 {
		t.Errorf("QD score is %g: expected near 25", a.QDScore)
	}
}

func TestConstantFunctionGetsDistinctPoints(t *testing.T) {
	opt := newRidgeOptimizer(optimizer.Options{})
	seen := map[string]bool{}
	for _, trial := range runTrials(t, opt, 30, func(optimizer.Params) optimizer.Outcome {
		return optimizer.Outcome{Descriptors: map[string]float64{"u": 0, "v": 7}}
	}) {
		seen[fmt.Sprint(trial.Params)] = true
	}
	if _, ok := opt.Archive().At(0, 4); !ok || len(seen) != 30 {
		t.Errorf("got %d distinct points and %+v: expected 30 and an elite in the corner", len(seen), opt.Archive())
	}
}

func TestSearchFindsConditionalOptimum(t *testing.T) {
	opt := requireValue(optimizer.New([]optimizer.Param{
		optimizer.Int("depth", 1, 9).If("mode", optimizer.Text("deep")),
		optimizer.Choice("mode", "flat", "wide", "deep"),
		optimizer.LogFloat("rate", 1e-6, 1),
	}, nil, optimizer.Options{}))
	runTrials(t, opt, 40, func(p optimizer.Params) optimizer.Outcome {
		y := -math.Pow(math.Log10(p["rate"].Float())+4, 2) / 4
		if depth, ok := p["depth"]; ok {
			y += 2 - math.Pow(depth.Float()-7, 2)/10
		}
		return optimizer.Outcome{Objective: y}
	})
	if best := opt.Archive().Best; best.Params["depth"].Int() != 7 || best.Objective < 1.99 {
		t.Errorf("best is %+v: expected depth 7 and a rate near 1e-4", best)
	}
}

func TestSearchFillsComputedAndLogDescriptors(t *testing.T) {
	descriptors := []optimizer.Descriptor{
		{Name: "price", Min: 0.001, Max: 10, Bins: 4, Log: true},
		{Name: "y", Edges: []float64{0, 0.01, 0.02, 1}, Func: func(p optimizer.Params) float64 { return p["y"].Float() }},
	}
	opt := requireValue(optimizer.New(cube, descriptors, optimizer.Options{}))
	runTrials(t, opt, 25, func(p optimizer.Params) optimizer.Outcome {
		return optimizer.Outcome{Objective: p["z"].Float(), Descriptors: map[string]float64{"price": math.Pow(10, 4*p["x"].Float()-3)}}
	})
	if a := opt.Archive(); a.Coverage != 1 || fmt.Sprint(a.Axes[0].Edges) != "[0.001 0.01 0.1 1 10]" {
		t.Errorf("coverage is %g on %v: expected 1 on decades", a.Coverage, a.Axes)
	}
	saved := requireValue(opt.Save())
	if _, err := optimizer.Load(saved); err == nil {
		t.Error("loaded a search without its white-box function")
	}
	if got := requireValue(optimizer.Load(saved, descriptors...)).Archive().Coverage; got != 1 {
		t.Errorf("coverage after loading is %g: expected 1", got)
	}
}

func TestPendingTrialsSpreadOut(t *testing.T) {
	opt := newRidgeOptimizer(optimizer.Options{})
	runTrials(t, opt, 12, evaluateRidge)
	before := len(opt.Archive().Elites)
	var batch []optimizer.Trial
	for range 10 {
		batch = append(batch, requireValue(opt.Ask(t.Context())))
	}
	for _, trial := range batch {
		testutil.RequireNoError(t, opt.Tell(trial.ID, evaluateRidge(trial.Params)))
	}
	if gained := len(opt.Archive().Elites) - before; gained < 9 {
		t.Errorf("10 trials at once filled %d cells: expected at least 9", gained)
	}
}

func TestSearchAvoidsFailures(t *testing.T) {
	opt := newRidgeOptimizer(optimizer.Options{})
	failures := 0
	runTrials(t, opt, 70, func(p optimizer.Params) optimizer.Outcome {
		if p["y"].Float() > 0.6 {
			failures++
			return optimizer.Outcome{Objective: math.NaN()}
		}
		return evaluateRidge(p)
	})
	if a := opt.Archive(); failures > 24 || a.QDScore < 14.8 {
		t.Errorf("%d failures and a QD score of %g; expected fewer than the 28 of random search, and near 15", failures, a.QDScore)
	}
}

func TestCheapPointsComeFirst(t *testing.T) {
	spend := func(tell bool) (total float64) {
		opt := requireValue(optimizer.New(append(cube[:3:3], optimizer.Choice("machine", "small", "large")), axes, optimizer.Options{Budget: 60}))
		runTrials(t, opt, 40, func(p optimizer.Params) optimizer.Outcome {
			o, cost := evaluateRidge(p), 1.0
			if p["machine"].String() == "large" {
				cost = 20
			}
			if total += cost; tell {
				o.Cost = cost
			}
			return o
		})
		return total
	}
	if aware, isModelFree := spend(true), spend(false); aware > isModelFree/2 {
		t.Errorf("spent %g knowing the costs and %g not: expected under half", aware, isModelFree)
	}
}

func TestAddedChoiceIsTried(t *testing.T) {
	opt := requireValue(optimizer.New([]optimizer.Param{optimizer.Choice("prompt", "a", "b"), optimizer.Float("x", 0, 1), optimizer.Float("y", 0, 1)}, nil, optimizer.Options{}))
	f := func(p optimizer.Params) optimizer.Outcome {
		return optimizer.Outcome{Objective: evaluateBowl(p).Objective + map[string]float64{"c": 1}[p["prompt"].String()]}
	}
	runTrials(t, opt, 20, f)
	testutil.RequireNoError(t, opt.AddChoice("prompt", optimizer.Text("c")))
	runTrials(t, opt, 3, f)
	if best := opt.Archive().Best; best.Params["prompt"].String() != "c" {
		t.Errorf("best is %+v: expected the new prompt, although prompts made no difference before", best)
	}
}

func addNoise(f function, std float64, seed uint64) function {
	random := rand.New(rand.NewPCG(seed, 0))
	return func(p optimizer.Params) optimizer.Outcome {
		o := f(p)
		o.Objective += std * random.NormFloat64()
		return o
	}
}

func TestNoiseIsDetectedAndNotOverstated(t *testing.T) {
	var reported, truth float64
	for seed := range uint64(4) {
		opt := newRidgeOptimizer(optimizer.Options{Seed: seed, Budget: 90})
		runTrials(t, opt, 90, addNoise(evaluateRidge, 0.2, seed))
		a := opt.Archive()
		if !a.Noisy {
			t.Errorf("seed %d: noise was not detected", seed)
		}
		reported += a.QDScore
		for _, e := range a.Elites {
			truth += evaluateRidge(e.Params).Objective
		}
	}
	if reported > 1.05*truth || truth < 4*23.5 {
		t.Errorf("reported %.1f for a true %.1f: expected within 5%% and near 100", reported, truth)
	}
}

func TestRoughIsNotNoisy(t *testing.T) {
	rough := func(p optimizer.Params) optimizer.Outcome {
		o := evaluateRidge(p)
		o.Objective += 0.2*math.Sin(90*p["x"].Float())*math.Cos(70*p["z"].Float()) + math.Floor(3*p["y"].Float())
		return o
	}
	opt := newRidgeOptimizer(optimizer.Options{})
	seen := map[string]bool{}
	for _, trial := range runTrials(t, opt, 90, rough) {
		seen[fmt.Sprint(trial.Params)] = true
	}
	if len(seen) != 90 {
		t.Errorf("%d of 90 points are distinct", len(seen))
	}
	for _, e := range opt.Archive().Elites {
		if expected := rough(e.Params).Objective; e.Objective != expected {
			t.Errorf("elite has %g: expected the exact %g", e.Objective, expected)
		}
	}
}

func TestUncertainResultsCountLessAndAreRepeated(t *testing.T) {
	opt := requireValue(optimizer.New([]optimizer.Param{optimizer.Choice("c", "precise", "lucky", "poor", "worse")}, nil, optimizer.Options{Initial: 4}))
	observe := func(choice string, y, err float64) {
		requireValue(opt.Observe(optimizer.Params{"c": optimizer.Text(choice)}, optimizer.Outcome{Objective: y, ObjectiveErr: err}))
	}
	observe("precise", 0.8, 0.01)
	observe("lucky", 1, 0.6)
	observe("poor", 0.3, 0.01)
	observe("worse", 0.2, 0.01)
	if best := opt.Archive().Best.Params["c"].String(); best != "precise" {
		t.Errorf("best is %q: expected the precise one", best)
	}
	if next := requireValue(opt.Ask(t.Context())).Params["c"].String(); next != "lucky" {
		t.Errorf("next is %q: expected the uncertain one again", next)
	}
}

func TestPredictionsMatchTheFunction(t *testing.T) {
	opt := requireValue(optimizer.New(append(cube[:3:3], optimizer.Float("unused", 0, 1)), axes, optimizer.Options{}))
	trials := runTrials(t, opt, 50, evaluateRidge)

	fine := requireValue(opt.PredictedArchive(t.Context(), 2))
	if fine.Cells != 100 || fine.Coverage != 1 {
		t.Errorf("predicted %d elites in %d cells: expected 100", len(fine.Elites), fine.Cells)
	}
	for _, e := range fine.Elites {
		truth, p := evaluateRidge(e.Params), requireValue(opt.Predict(e.Params))
		if truth.Objective < 0.98 || math.Abs(p.Objective.Mean-truth.Objective) > 0.02 || math.Abs(p.Descriptors["u"].Mean-truth.Descriptors["u"]) > 0.01 {
			t.Errorf("predicted %+v at %v, and the truth is %+v", p, e.Params, truth)
		}
	}
	if importance := requireValue(opt.Importance()); importance["unused"] > 0.01 || importance["z"] < importance["x"] || math.Abs(importance["x"]+importance["y"]+importance["z"]-1) > 0.01 {
		t.Errorf("importance is %v: expected most for z and none for unused", importance)
	}
	next := requireValue(requireValue(optimizer.Load(requireValue(opt.Save()))).Ask(t.Context()))
	if fresh, known := requireValue(opt.Acquisition(next.Params)), requireValue(opt.Acquisition(trials[0].Params)); fresh <= known {
		t.Errorf("acquisition is %g at the next point and %g at a known one", fresh, known)
	}
	if prior, known := requireValue(opt.Prior()), requireValue(opt.Predict(trials[0].Params)); prior.Std < 100*known.Objective.Std {
		t.Errorf("the prior is %+v: expected far more uncertainty than %+v", prior, known.Objective)
	}
}
