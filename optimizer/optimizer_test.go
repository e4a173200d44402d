package optimizer_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/orchestrator/orchestrator/internal/testutil"
	"github.com/orchestrator/orchestrator/optimizer"
)

var sameValue = cmp.Comparer(func(a, b optimizer.Value) bool { return a == b })

func TestBadDefinitionsNameTheCause(t *testing.T) {
	type params = []optimizer.Param
	type descriptors = []optimizer.Descriptor
	a, one := optimizer.Text("a"), optimizer.Number(1)
	for expected, c := range map[string]struct {
		params      params
		descriptors descriptors
		options     optimizer.Options
	}{
		"0 parameters":        {},
		"has no name":         {params: params{{Max: 1}}},
		`"x" is listed twice`: {params: params{cube[0], cube[0]}},
		"min below max":       {params: params{optimizer.Float("x", 1, 1)}},
		"finite numbers":      {params: params{optimizer.Float("x", 0, math.Inf(1))}},
		"log scale":           {params: params{optimizer.LogFloat("x", 0, 1)}},
		"integers":            {params: params{{Name: "x", Max: 1.5, Int: true}}},
		"choices is empty":    {params: params{optimizer.Choice("c")}},
		`"a" is listed twice`: {params: params{optimizer.Choice("c", "a", "a")}},
		"choices and a range": {params: params{{Name: "c", Max: 1, Choices: []optimizer.Value{a}}}},
		`no parameter "d"`:    {params: params{cube[0].If("d", a)}},
		`"y" is continuous`:   {params: params{cube[0].If("y", one), cube[1]}},
		"expected one of":     {params: params{optimizer.Choice("c", "b"), cube[0].If("c", a)}},
		"cycle":               {params: params{optimizer.Choice("c", "a").If("d", a), optimizer.Choice("d", "a").If("c", a)}},
		"bins is -1":          {params: cube, descriptors: descriptors{{Name: "u", Max: 1, Bins: -1}}},
		"ascending order":     {params: cube, descriptors: descriptors{{Name: "u", Edges: []float64{0, 2, 1}}}},
		"starts at 0":         {params: cube, descriptors: descriptors{{Name: "u", Max: 1, Log: true}}},
		"fewer bins":          {params: cube, descriptors: descriptors{{Name: "u", Max: 1, Bins: 999}, {Name: "v", Max: 1, Bins: 999}}},
		`strategy is "best"`:  {params: cube, options: optimizer.Options{Strategy: "best"}},
		"omega is 1":          {params: cube, options: optimizer.Options{Omega: new(1.0)}},
	} {
		if _, err := optimizer.New(c.params, c.descriptors, c.options); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("error is %v: expected one with %q", err, expected)
		}
	}
}

func TestTellHandlesLateRepeatedAndInvalidResults(t *testing.T) {
	opt := newRidgeOptimizer(optimizer.Options{})
	first, second, third := requireValue(opt.Ask(t.Context())), requireValue(opt.Ask(t.Context())), requireValue(opt.Ask(t.Context()))
	good, nan := evaluateRidge(first.Params), optimizer.Outcome{Objective: math.NaN()}
	testutil.RequireNoError(t, opt.Abandon(first.ID))
	testutil.RequireNoError(t, opt.Tell(second.ID, nan))
	testutil.RequireNoError(t, opt.Tell(first.ID, good))
	before := requireValue(opt.Save())

	testutil.RequireNoError(t, errors.Join(opt.Tell(first.ID, good), opt.Abandon(first.ID), opt.Fail(second.ID)))
	for _, c := range []struct{ got, expected error }{
		{opt.Tell(first.ID, evaluateRidge(second.Params)), optimizer.ErrConflict},
		{opt.Fail(first.ID), optimizer.ErrConflict},
		{opt.Tell(4, good), optimizer.ErrUnknownTrial},
		{opt.Abandon(0), optimizer.ErrUnknownTrial},
	} {
		if !errors.Is(c.got, c.expected) {
			t.Errorf("error is %v: expected %v", c.got, c.expected)
		}
	}
	if err := opt.Tell(third.ID, optimizer.Outcome{}); err == nil || err.Error() != `trial 3: descriptor "u" is missing` {
		t.Errorf("error is %v: expected the missing descriptor", err)
	}
	if _, err := opt.Observe(first.Params, optimizer.Outcome{Descriptors: good.Descriptors, Cost: -1}); err == nil {
		t.Error("a negative cost was accepted")
	}
	if _, err := opt.Observe(optimizer.Params{"x": optimizer.Number(2)}, good); err == nil {
		t.Error("a point outside the space was accepted")
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := opt.Ask(cancelled); !errors.Is(err, context.Canceled) {
		t.Errorf("error is %v: expected the context's", err)
	}
	if diff := cmp.Diff(string(before), string(requireValue(opt.Save()))); diff != "" {
		t.Errorf("the state changed:\n%s", diff)
	}
	if trials := opt.Trials(); fmt.Sprint([]optimizer.Status{trials[0].Status, trials[1].Status, trials[2].Status}) != "[done failed pending]" {
		t.Errorf("trials are %+v", trials)
	}
}

func TestFiniteSpaceIsExhaustedWithoutRepeats(t *testing.T) {
	params := []optimizer.Param{optimizer.Choice("c", "a", "b"), {Name: "n", Min: 1, Max: 15, Int: true, Log: true}, optimizer.Int("m", -1, 1).If("c", optimizer.Text("a"))}
	for _, s := range optimizer.Strategies() {
		opt := requireValue(optimizer.New(params, nil, optimizer.Options{Strategy: s}))
		seen := map[string]bool{}
		for _, trial := range runTrials(t, opt, 59, func(p optimizer.Params) optimizer.Outcome {
			return optimizer.Outcome{Objective: math.Sin(7*p["n"].Float() + p["m"].Float())}
		}) {
			seen[fmt.Sprint(trial.Params)] = true
		}
		last := requireValue(opt.Ask(t.Context()))
		if _, err := opt.Ask(t.Context()); !errors.Is(err, optimizer.ErrExhausted) || len(seen) != 59 {
			t.Errorf("%s: %d distinct points, then %v; expected 59, then ErrExhausted", s, len(seen), err)
		}
		testutil.RequireNoError(t, opt.Abandon(last.ID))
		if diff := cmp.Diff(last.Params, requireValue(opt.Ask(t.Context())).Params, sameValue); diff != "" {
			t.Errorf("%s: the abandoned point was not offered again:\n%s", s, diff)
		}
	}
}

func TestBinsCanBeChosenLater(t *testing.T) {
	opt := requireValue(optimizer.New(cube, nil, optimizer.Options{}))
	runTrials(t, opt, 12, evaluateRidge)
	if err := opt.SetDescriptors([]optimizer.Descriptor{{Name: "w", Max: 1}}); err == nil {
		t.Error("accepted a descriptor that the results lack")
	}
	testutil.RequireNoError(t, opt.SetDescriptors(axes))
	runTrials(t, opt, 28, evaluateRidge)
	if a := opt.Archive(); a.Coverage != 1 {
		t.Errorf("coverage is %g: expected 1", a.Coverage)
	}
}

func TestEdgesAndEliteJSON(t *testing.T) {
	opt := requireValue(optimizer.New(
		[]optimizer.Param{{Name: "c", Choices: []optimizer.Value{optimizer.Bool(true), optimizer.Text("1")}}, optimizer.Int("n", 0, 1e7)},
		[]optimizer.Descriptor{{Name: "u", Max: 1}}, optimizer.Options{}))
	for v, expected := range map[float64]int{-5: 0, 0: 0, 0.3: 3, 0.6: 6, 0.7: 7, 0.6999: 6, 1: 9, 5: 9} {
		if got := opt.Archive().Axes[0].Bin(v); got != expected {
			t.Errorf("%g is in bin %d: expected %d", v, got, expected)
		}
	}
	requireValue(opt.Observe(optimizer.Params{"c": optimizer.Bool(true), "n": optimizer.Number(1e7)}, optimizer.Outcome{Objective: 0.8, Descriptors: map[string]float64{"u": 0.3}}))
	const expected = `{"params":{"c":true,"n":10000000},"objective":0.8,"descriptors":{"u":0.3},"cell":[3],"trial":1,"evaluations":1}`
	if got := string(requireValue(json.Marshal(opt.Archive().Best))); got != expected {
		t.Errorf("got %s: expected %s", got, expected)
	}
}

func TestArchiveOfTheLargestPenaltiesIsJSON(t *testing.T) {
	for _, noisy := range []bool{false, true} {
		opt := requireValue(optimizer.New(cube[:1], []optimizer.Descriptor{{Name: "u", Max: 1, Bins: 4}}, optimizer.Options{Noisy: noisy, Budget: 16}))
		for n := range 16 {
			runTrials(t, opt, 1, func(p optimizer.Params) optimizer.Outcome {
				x := p["x"].Float()
				o := optimizer.Outcome{Objective: x, Descriptors: map[string]float64{"u": x}}
				if x > 0.5 {
					o.Objective = -math.MaxFloat64
				}
				return o
			})
			if _, err := json.Marshal(opt.Archive()); err != nil {
				t.Errorf("noisy %v, after %d results: %v", noisy, n+1, err)
			}
		}
	}
}

func TestCorruptStateIsAnError(t *testing.T) {
	opt := newRidgeOptimizer(optimizer.Options{})
	runTrials(t, opt, 12, evaluateRidge)
	saved := string(requireValue(opt.Save()))
	for _, edit := range [][2]string{
		{`"version":1`, `"version":2`}, {`"id":2`, `"id":9`}, {`"finished":[1,`, `"finished":[99,`}, {`"aim":-1`, `"aim":25`},
		{`"pool":[`, `"pool":[[1],`}, {`"trials":[`, `"trials":[null,`}, {`"name":"u"`, `"name":"w"`}, {`{`, ``}, {`"drawn":`, `"drawn":-`},
	} {
		if _, err := optimizer.Load([]byte(strings.Replace(saved, edit[0], edit[1], 1))); err == nil {
			t.Errorf("loaded a state with %s", edit[1])
		}
	}
}

func TestAskAndTellAreSafeForConcurrentUse(t *testing.T) {
	opt := newRidgeOptimizer(optimizer.Options{})
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for range 10 {
				trial := requireValue(opt.Ask(t.Context()))
				if err := opt.Tell(trial.ID, evaluateRidge(trial.Params)); err != nil || opt.Archive().Best == nil {
					t.Errorf("no elite after telling, or %v", err)
				}
			}
		})
	}
	group.Wait()
	if n := len(opt.Trials()); n != 40 {
		t.Errorf("there are %d trials: expected 40", n)
	}
}

// Two searches get the same calls. One is also read, saved and loaded at random moments.
func TestReadingAndResumingKeepTheSequence(t *testing.T) {
	params := []optimizer.Param{cube[0], cube[1], optimizer.Choice("c", "a", "b"), optimizer.Float("z", -3, 0.7).If("c", optimizer.Text("a")), optimizer.Int("n", 1, 5)}
	rapid.Check(t, func(t *rapid.T) {
		options := optimizer.Options{
			Seed: rapid.Uint64().Draw(t, "seed"), Strategy: rapid.SampledFrom(optimizer.Strategies()).Draw(t, "strategy"),
			Initial: 3, Budget: rapid.IntRange(0, 20).Draw(t, "budget"),
		}
		plain, resumed := requireValue(optimizer.New(params, axes, options)), requireValue(optimizer.New(params, axes, options))
		both := func(call func(*optimizer.Optimizer) error) {
			if a, b := call(plain), call(resumed); fmt.Sprint(a) != fmt.Sprint(b) || a != nil && !errors.Is(a, optimizer.ErrConflict) {
				t.Fatalf("errors are %v and %v", a, b)
			}
		}
		for id := 1; id <= 9; id++ {
			expected, got := requireValue(plain.Ask(t.Context())), requireValue(resumed.Ask(t.Context()))
			if diff := cmp.Diff(expected, got, sameValue); diff != "" {
				t.Fatal(diff)
			}
			if _, has := got.Params["z"]; has != (got.Params["c"].String() == "a") {
				t.Fatalf("%v breaks the condition", got.Params)
			}
			trial := plain.Trials()[max(id-1-rapid.IntRange(0, 1).Draw(t, "lag"), 0)]
			outcome := evaluateRidge(trial.Params)
			outcome.Cost = trial.Params["n"].Float()
			switch rapid.IntRange(0, 15).Draw(t, "event") {
			case 12:
				both(func(o *optimizer.Optimizer) error { return o.Fail(trial.ID) })
			case 13:
				both(func(o *optimizer.Optimizer) error { return o.Abandon(trial.ID) })
			case 14:
				both(func(o *optimizer.Optimizer) error { return o.AddChoice("c", optimizer.Number(float64(id))) })
			case 15:
				outcome.ObjectiveErr = 0.1
				fallthrough
			default:
				both(func(o *optimizer.Optimizer) error { return o.Tell(trial.ID, outcome) })
			}
			if rapid.Bool().Draw(t, "read") {
				if _, err := resumed.Acquisition(got.Params); err != nil && !errors.Is(err, optimizer.ErrNoResults) {
					t.Fatal(err)
				}
			}
			if rapid.Bool().Draw(t, "resume") {
				resumed = requireValue(optimizer.Load(requireValue(resumed.Save())))
			}
		}
		if diff := cmp.Diff(plain.Archive(), resumed.Archive(), sameValue); diff != "" {
			t.Fatal(diff)
		}
	})
}
