package optimizer_test

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	"gonum.org/v1/gonum/stat"

	"github.com/orchestrator/orchestrator/internal/testutil"
	"github.com/orchestrator/orchestrator/optimizer"
)

func TestSearchResolvesHeavyTailedMinimum(t *testing.T) {
	opt := requireValue(optimizer.New(cube, nil, optimizer.Options{Minimize: true}))
	runTrials(t, opt, 45, func(p optimizer.Params) optimizer.Outcome {
		return optimizer.Outcome{Objective: math.Exp(-30 * evaluateBowl(p).Objective)}
	})
	best := opt.Archive().Best
	if predicted := requireValue(opt.Predict(best.Params)).Objective; best.Objective > 1.001 || predicted.Mean != best.Objective {
		t.Errorf("best is %g, predicted as %+v; expected about 1 for both", best.Objective, predicted)
	}
}

func TestSearchLeavesConvergedLocalOptimum(t *testing.T) {
	opt := requireValue(optimizer.New(cube[:2], nil, optimizer.Options{}))
	runTrials(t, opt, 90, func(p optimizer.Params) optimizer.Outcome {
		x, y := p["x"].Float(), p["y"].Float()
		wide, narrow := math.Hypot(x-0.45, y-0.5)/0.3, math.Hypot(x-0.88, y-0.13)/0.07
		return optimizer.Outcome{Objective: max(math.Exp(-wide*wide), 2*math.Exp(-narrow*narrow))}
	})
	if best := opt.Archive().Best; best.Objective < 1.99 {
		t.Errorf("best is %+v, expected the narrow peak of 2", best)
	}
}

func TestPredictionIsAccurateFarFromTheOptimum(t *testing.T) {
	opt := requireValue(optimizer.New([]optimizer.Param{optimizer.Float("x", -5, 5)}, nil, optimizer.Options{Minimize: true, Budget: 15}))
	runTrials(t, opt, 15, func(p optimizer.Params) optimizer.Outcome {
		return optimizer.Outcome{Objective: math.Pow(p["x"].Float()-1, 2)}
	})
	if predicted := requireValue(opt.Predict(optimizer.Params{"x": optimizer.Number(-4)})).Objective; math.Abs(predicted.Mean-25) > 2 {
		t.Errorf("predicted %+v, expected 25", predicted)
	}
}

func TestEndOfTheBudgetRefinesTheBestResult(t *testing.T) {
	const budget, finalCount = 60, 9
	opt := requireValue(optimizer.New(cube, nil, optimizer.Options{Minimize: true, Budget: budget}))
	evaluateCone := func(p optimizer.Params) optimizer.Outcome {
		return optimizer.Outcome{Objective: math.Abs(p["x"].Float()-0.3) + math.Abs(p["y"].Float()-0.6) + math.Abs(p["z"].Float()-0.8)}
	}
	nearCount := 0
	for _, trial := range runTrials(t, opt, budget, evaluateCone)[budget-finalCount:] {
		if evaluateCone(trial.Params).Objective < 0.05 {
			nearCount++
		}
	}
	if nearCount < finalCount-2 {
		t.Errorf("%d of the last %d trials are near the minimum, expected nearly all", nearCount, finalCount)
	}
}

func TestParetoFrontApproachesTheTrueFront(t *testing.T) {
	opt := requireValue(optimizer.New(cube, []optimizer.Descriptor{{Name: "size", Max: 1, Bins: 2, Minimize: true}}, optimizer.Options{}))
	runTrials(t, opt, 40, func(p optimizer.Params) optimizer.Outcome {
		x, y, z := p["x"].Float(), p["y"].Float()-0.2, p["z"].Float()-0.7
		return optimizer.Outcome{Objective: math.Sqrt(x) - 2*y*y, Descriptors: map[string]float64{"size": x + z*z}}
	})
	volume, previousSize := 0.0, math.Inf(1)
	for _, e := range opt.Archive().Pareto {
		size := e.Descriptors["size"]
		if size >= previousSize {
			t.Errorf("%+v is dominated", e)
		}
		volume += max(e.Objective, 0) * (min(previousSize, 1) - min(size, 1))
		previousSize = size
	}
	if volume < 0.635 {
		t.Errorf("the hypervolume is %g, expected nearly 2/3", volume)
	}
}

// Most choices tie or nearly tie at 0.9, and one scores 0.21.
func TestReportedScoresAgreeWithEvaluations(t *testing.T) {
	params := []optimizer.Param{optimizer.Int("n", 0, 13)}
	descriptors := []optimizer.Descriptor{{Name: "n", Max: 14, Bins: 7}}
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		spread, noise := []float64{0, 1e-9, 1e-3}[seed%3], []float64{0, 1e-6, 0.05}[random.IntN(3)]
		badIndex, sign, hasErrs := random.IntN(14), []float64{1, -1}[seed%2], random.IntN(2) == 0
		opt := requireValue(optimizer.New(params, descriptors[:seed/2%2], optimizer.Options{Noisy: noise > 0 || seed%5 == 0, Minimize: sign < 0}))
		scores := make([][]float64, 14)
		for i := range 14 * (1 + random.IntN(3)) {
			n, score := i%14, 0.9+spread*math.Sin(float64(7*(i%14)))
			if n == badIndex {
				score = 0.21
			}
			outcome := optimizer.Outcome{Objective: sign * (score + noise*random.NormFloat64()), Descriptors: map[string]float64{"n": float64(n)}}
			if hasErrs {
				outcome.ObjectiveErr = noise
			}
			scores[n] = append(scores[n], outcome.Objective)
			requireValue(opt.Observe(optimizer.Params{"n": optimizer.Number(float64(n))}, outcome))
		}
		assertAgreement := func(n int, reported optimizer.Estimate) {
			if mean := stat.Mean(scores[n], nil); math.Abs(reported.Mean-mean) > 2*reported.Std+1e-12 {
				t.Errorf("seed %d: n = %d is reported as %+v, and its evaluations average %g", seed, n, reported, mean)
			}
		}
		archive := opt.Archive()
		for _, e := range archive.Elites {
			assertAgreement(e.Params["n"].Int(), optimizer.Estimate{Mean: e.Objective, Std: e.ObjectiveErr})
		}
		for n := range scores {
			assertAgreement(n, requireValue(opt.Predict(optimizer.Params{"n": optimizer.Number(float64(n))})).Objective)
		}
		if archive.Best.Params["n"].Int() == badIndex {
			t.Errorf("seed %d: the bad choice is reported as the best: %+v", seed, archive.Best)
		}
	}
}

func TestDefaultsRunFirstExactlyAsGiven(t *testing.T) {
	params := []optimizer.Param{optimizer.LogFloat("rate", 1e-5, 1), optimizer.Int("depth", 1, 5)}
	for _, strategy := range optimizer.Strategies() {
		opt := requireValue(optimizer.New(params, nil, optimizer.Options{Strategy: strategy, Defaults: optimizer.Params{"rate": optimizer.Number(3e-4)}}))
		trials := runTrials(t, opt, 2, evaluateBowl)
		if p := trials[0].Params; p["rate"].Float() != 3e-4 || p["depth"].Int() != 3 || trials[1].Params["rate"] == p["rate"] {
			t.Errorf("%s: the trials are %v, expected rate 0.0003 and depth 3 first, and only once", strategy, trials)
		}
	}
}

func TestArchiveAddKeepsTheBestOfEachCell(t *testing.T) {
	archive := optimizer.NewArchive([]optimizer.Axis{{Name: "u", Edges: []float64{0, 1, 2, 3, 4}}})
	for _, c := range []struct {
		u, objective float64
		isAdded      bool
	}{{2.5, 1, true}, {0, 2, true}, {2, 1, false}, {2.1, 5, true}} {
		if got := archive.Add(optimizer.Elite{Objective: c.objective, Descriptors: map[string]float64{"u": c.u}}); got != c.isAdded {
			t.Errorf("adding %+v returned %t", c, got)
		}
	}
	if e, _ := archive.At(2); e.Objective != 5 || archive.Best.Objective != 5 || archive.QDScore != 7 || archive.Coverage != 0.5 {
		t.Errorf("the archive is %+v, expected the objectives 2 and 5 in two of four cells", archive)
	}
}

// The first release wrote both files. The search has a failed, an abandoned and a pending trial, and an added choice.
func TestStateOfFirstReleaseLoadsAndResumes(t *testing.T) {
	opt := requireValue(optimizer.Load(requireValue(os.ReadFile("testdata/state_v1.json"))))
	var expected optimizer.Archive
	testutil.RequireNoError(t, json.Unmarshal(requireValue(os.ReadFile("testdata/state_v1_archive.json")), &expected))
	if diff := cmp.Diff(expected, opt.Archive(), sameValue); diff != "" {
		t.Errorf("the archive differs:\n%s", diff)
	}
	pending := opt.Trials()[21]
	if pending.Status != optimizer.Pending {
		t.Fatalf("trial 22 is %s, expected pending", pending.Status)
	}
	testutil.RequireNoError(t, opt.Tell(pending.ID, evaluateRidge(pending.Params)))
	if trials := runTrials(t, opt, 25, evaluateRidge); trials[0].ID != 23 || opt.Archive().QDScore < 24.5 {
		t.Errorf("resumed with trial %d and reached %g, expected 23 and nearly 25", trials[0].ID, opt.Archive().QDScore)
	}
}
