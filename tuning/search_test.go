package tuning_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/orchestrator/orchestrator/optimizer"
	"github.com/orchestrator/orchestrator/pipeline"
	"github.com/orchestrator/orchestrator/tuning"
)

func TestSearchFindsTheImportantParameter(t *testing.T) {
	s := newStudy(60)
	s.Trials = 25
	r := runStudy(t, s)
	if len(r.Trials) != 25 || r.Stop != tuning.Finished || r.Trials[0].Origin != tuning.FromBaseline {
		t.Fatalf("%d trials, the first from %s, stop %s", len(r.Trials), r.Trials[0].Origin, r.Stop)
	}
	if skill := r.Best.Params["skill"].Float(); skill < 0.8 || r.Importance["skill"] < 0.7 {
		t.Errorf("best skill is %g and importance is %v", skill, r.Importance)
	}
	for _, e := range r.Elites {
		if !r.Trials[e.Trial-1].Trusted || e.Evaluations < 30 {
			t.Errorf("elite %d has only %d runs", e.Trial, e.Evaluations)
		}
	}
	if !r.Axes[0].Log || len(r.Elites) < 4 || r.CostUnit != "usd" || r.Trials[24].QDScore != r.QDScore {
		t.Errorf("axes %v, %d elites, unit %q, QD score %g", r.Axes, len(r.Elites), r.CostUnit, r.QDScore)
	}
	if r.Recommendation.Verdict != tuning.Better {
		t.Errorf("recommendation is %+v", r.Recommendation)
	}
}

func TestSeedFixesTheSequence(t *testing.T) {
	sequence := func(seed uint64) string {
		s := newStudy(20)
		s.Seed, s.Trials = seed, 20
		trials := runStudy(t, s).Trials
		for i := range trials {
			trials[i].Seconds = 0
		}
		data, err := json.Marshal(trials)
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	if first := sequence(1); first != sequence(1) || first == sequence(2) {
		t.Error("the trials do not depend on the seed alone")
	}
}

func TestExactScoresAreReportedAsTheyAre(t *testing.T) {
	for _, tasks := range []int{1, 3} {
		s := newStudy(tasks)
		s.Traits = []optimizer.Descriptor{{Name: tuning.CostTrait}, {Name: "constant"}}
		s.Evaluate = func(_ context.Context, r tuning.Request, _ int) (tuning.Outcome, error) {
			out := newOutcome(false, r.Params["size"].Int())
			out.Score, out.Traits = hashToUnit(r.Params), map[string]float64{"constant": 0}
			return out, nil
		}
		r := runStudy(t, s)
		for _, e := range r.Elites {
			if expected := hashToUnit(e.Params); math.Abs(e.Objective-expected) > 1e-15*float64(tasks-1) || r.Noisy {
				t.Errorf("%d tasks: objective is %g ± %g, expected %g", tasks, e.Objective, e.ObjectiveErr, expected)
			}
		}
		if len(r.Elites) < 2 || r.Axes[1].Bins() != 1 || r.Recommendation.Change || r.HeldOut != nil {
			t.Errorf("%d tasks: %d elites, axes %v, %+v", tasks, len(r.Elites), r.Axes, r.Recommendation)
		}
	}
}

func TestBadTrialsStopEarly(t *testing.T) {
	s := newChoiceStudy(30, func(name string, task int) tuning.Outcome {
		return newOutcome(name == "good" && task%10 > 0, 1)
	}, "good", "bad", "worse", "worst")
	s.HeldOut = -1
	for _, trial := range runStudy(t, s).Trials[1:] {
		if trial.Runs > 8 || !trial.StoppedEarly {
			t.Errorf("%v got %d runs", trial.Params, trial.Runs)
		}
	}
	s.Store, s.NoEarlyStop = nil, true
	if r := runStudy(t, s); r.Spending.Evaluations != 4*30 || r.Stop != tuning.Exhausted {
		t.Errorf("with no early stop: %d evaluations, stop %s", r.Spending.Evaluations, r.Stop)
	}
}

func TestUpstreamStepsAreReusedButRepeatsAreNot(t *testing.T) {
	steps := func(upstream [][]string) (ran, samples int) {
		s := newStudy(2)
		s.Upstream, s.Trials = upstream, 20
		first := func(skill float64) pipeline.Stage[int, int] {
			return pipeline.Step("first", skill, pipeline.Pure(func(task int) int { ran++; return task }))
		}
		distinct := map[[3]any]bool{}
		addHook(&s, func(ctx context.Context, r tuning.Request) error {
			task, _ := strconv.Atoi(r.Task)
			distinct[[3]any{r.Params["skill"], task, r.Sample}], samples = true, max(samples, r.Sample+1)
			_, err := first(r.Params["skill"].Float())(ctx, task)
			return err
		})
		if _, err := s.Run(pipeline.WithJournal(t.Context(), new(pipeline.MemoryJournal))); err != nil || ran != len(distinct) {
			t.Errorf("the step ran %d times for %d distinct inputs: %v", ran, len(distinct), err)
		}
		return ran, samples
	}
	unaware, samples := steps(nil)
	if aware, _ := steps([][]string{{"skill"}}); aware >= unaware || samples < 2 {
		t.Errorf("the step ran %d times with Upstream and %d without, in %d samples", aware, unaware, samples)
	}
}

// The clock here is simulated, so this tests the schedule and not the machine.
func TestSlotsAreKeptBusy(t *testing.T) {
	for _, tasks := range []int{1, 20} {
		each := func(slots int) (d time.Duration) {
			synctest.Test(t, func(t *testing.T) {
				s := newStudy(tasks)
				s.Slots, s.Trials = slots, 64/min(tasks, 2)
				addHook(&s, func(context.Context, tuning.Request) error { time.Sleep(time.Second); return nil })
				spending := runStudy(t, s).Spending
				d = loadEvaluations(t, s)[63].At // the last seconds of a study cannot fill all slots
				t.Logf("%d tasks, %d slots: %d evaluations in %s", tasks, slots, spending.Evaluations, spending.Elapsed)
			})
			return d
		}
		if one, eight := each(1), each(8); one < 7*eight {
			t.Errorf("%d tasks: 64 evaluations take %s with one slot and %s with eight", tasks, one, eight)
		}
	}
}

func TestAnyOutcomesGiveAValidResult(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		s := newStudy(rapid.IntRange(1, 12).Draw(rt, "tasks"))
		s.Trials, s.Slots, s.Confirm = rapid.IntRange(1, 5).Draw(rt, "trials"), rapid.IntRange(1, 4).Draw(rt, "slots"),
			rapid.IntRange(0, 3).Draw(rt, "confirm")
		s.Traits = []optimizer.Descriptor{{Name: tuning.CostTrait}, {Name: "odd", Log: rapid.Bool().Draw(rt, "log")}}
		values := rapid.SliceOfN(rapid.SampledFrom([]float64{0, 0, 1, 1, -3, 1e-9, 1.00001, 1e12}), 1, 4).Draw(rt, "values")
		s.Evaluate = func(_ context.Context, r tuning.Request, _ int) (tuning.Outcome, error) {
			v := values[int(hashToUnit(r.Key)*float64(len(values)))]
			out := newOutcome(v > 0, int(math.Abs(v)))
			out.Traits, out.Signals = map[string]float64{"odd": v}, map[string]bool{"s": v == 1}
			return out, nil
		}
		r, err := s.Run(t.Context())
		if err != nil || len(r.Trials) != s.Trials || len(r.Elites) == 0 || r.Best.Objective > 1 || r.Best.Objective < 0 {
			rt.Fatalf("%v: %+v", err, r)
		}
		reported, err := tuning.Report(t.Context(), s.Store)
		if err != nil {
			rt.Fatal(err)
		}
		var decoded tuning.Result
		if err := json.Unmarshal([]byte(encodeResult(rt, r)), &decoded); err != nil {
			rt.Fatal(err)
		}
		if diff := cmp.Diff(encodeResult(rt, decoded), encodeResult(rt, reported)); diff != "" {
			rt.Fatal(diff)
		}
	})
}

func encodeResult(t rapid.TB, r tuning.Result) string {
	data, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestBadStudiesAreRejected(t *testing.T) {
	setOutcome := func(out tuning.Outcome) func(*study) {
		return func(s *study) {
			s.Evaluate = func(context.Context, tuning.Request, int) (tuning.Outcome, error) { return out, nil }
		}
	}
	for expected, invalidate := range map[string]func(*study){
		"no tasks":               func(s *study) { s.Tasks = nil },
		"non-empty ID":           func(s *study) { s.Tasks = []int{1, 1} },
		"leaves none":            func(s *study) { s.HeldOut = 3 },
		"invalid trials -1":      func(s *study) { s.Trials = -1 },
		"invalid budget":         func(s *study) { s.Budget.USD = math.NaN() },
		`"size" is missing`:      func(s *study) { delete(s.Baseline, "size") },
		"invalid max_loss 5":     func(s *study) { s.MaxLoss = 5 },
		"invalid task_limits":    func(s *study) { s.TaskLimits.Time = -1 },
		"has no contenders":      func(s *study) { s.NoSearch = true },
		"starting point 1":       func(s *study) { s.Starts = []optimizer.Params{newParams("x")} },
		`upstream parameter "x"`: func(s *study) { s.Upstream = [][]string{{"x"}} },
		"listed twice":           func(s *study) { s.Traits = []optimizer.Descriptor{{Name: "a"}, {Name: "a"}} },
		`no trait "lines"`:       func(s *study) { s.Traits = []optimizer.Descriptor{{Name: "lines"}} },
		"non-empty name":         func(s *study) { s.Contenders = []tuning.Contender{{}} },
		"invalid score 7":        setOutcome(tuning.Outcome{Score: 7}),
		"invalid cost":           setOutcome(tuning.Outcome{Cost: tuning.Cost{Tokens: -1}}),
	} {
		s := newStudy(3)
		invalidate(&s)
		if _, err := s.Run(t.Context()); err == nil || !strings.Contains(err.Error(), expected) || len(loadEvaluations(t, s)) > 0 {
			t.Errorf("error is %v, expected %q and nothing stored", err, expected)
		}
	}
}

func TestSplitIgnoresOrder(t *testing.T) {
	for tasks, expected := range map[int]int{1: 0, 9: 0, 10: 5, 60: 30, 70: 30, 300: 100} {
		ids := make([]string, tasks)
		for i := range ids {
			ids[i] = strconv.Itoa(i)
		}
		search, heldOut, err := tuning.Split(ids, 0)
		slices.Reverse(ids)
		_, again, _ := tuning.Split(ids, 0)
		if err != nil || len(heldOut) != expected || len(search) != tasks-expected || !slices.Equal(heldOut, again) {
			t.Errorf("%d tasks: held out %v, then %v, expected %d: %v", tasks, heldOut, again, expected, err)
		}
	}
}

func BenchmarkHundredTrials(b *testing.B) {
	for b.Loop() {
		s := newStudy(60)
		s.Trials = 100
		runStudy(b, s)
	}
}

func TestBaselineOutsideTheSpaceIsComparedButHoldsNoCell(t *testing.T) {
	s := newChoiceStudy(40, func(name string, _ int) tuning.Outcome {
		out := newOutcome(name != "a", len(name))
		out.Scoring = tuning.Cost{Calls: 1, Unpriced: true}
		return out
	}, "a", "b")
	s.Baseline = newParams("elsewhere")
	r := runStudy(t, s)
	if !r.Trials[0].Outside || len(r.Trials) != 3 || len(r.Elites) != 1 || r.Recommendation.Verdict != tuning.Cheaper {
		t.Errorf("trials are %+v, elites %+v, and %+v", r.Trials, r.Elites, r.Recommendation)
	}
	if r.Spending.WithoutReuse.Calls != 2*r.Spending.Evaluations || r.CostUnit != "usd" || r.HeldOut.Rows[0].Calls != 1 {
		t.Errorf("scoring counts wrongly: %+v in %s", r.Spending, r.CostUnit)
	}
	if again := runStudy(t, s); again.Stop != tuning.Exhausted || again.Spending.Evaluations != r.Spending.Evaluations {
		t.Errorf("a second run gives %s and %+v", again.Stop, again.Spending)
	}
}

func TestScoresAreCorrectedForTaskDifficulty(t *testing.T) {
	// A third of the tasks are always solved, and a third never.
	s := newStudy(24)
	s.Trials, s.HeldOut = 40, -1
	s.Evaluate = func(_ context.Context, r tuning.Request, task int) (tuning.Outcome, error) {
		outcome := newOutcome(false, r.Params["size"].Int())
		outcome.Score = []float64{0, 1, r.Params["skill"].Float()}[task%3]
		return outcome, nil
	}
	var plainError, correctedError float64
	for _, trial := range runStudy(t, s).Trials {
		expected := (1 + trial.Params["skill"].Float()) / 3
		plainError, correctedError = plainError+math.Abs(trial.Score-expected), correctedError+math.Abs(trial.Objective-expected)
	}
	if correctedError > plainError/2 {
		t.Errorf("the total error of the objectives is %g, and that of the plain means %g", correctedError, plainError)
	}
}

// Each study has configurations that tie or nearly tie at 0.9, with or without noise, and one that scores 0.21.
func TestReportedScoresAgreeWithEvaluations(t *testing.T) {
	for seed := range 48 {
		spread, noise, isBinary := []float64{0, 1e-9, 0.01}[seed%3], []float64{0, 0.1}[seed/3%2], seed/6%4 == 3
		choices := []string{"c0", "bad"}
		for i := range 1 + seed%9 {
			choices = append(choices, fmt.Sprint("c", i+1))
		}
		s := newChoiceStudy(4+seed%23, func(name string, task int) tuning.Outcome {
			score := 0.9 + spread*hashToUnit(seed, name)
			if name == "bad" {
				score = 0.21
			}
			outcome := newOutcome(hashToUnit(seed, name, task) < score, 10+int(40*hashToUnit(name, seed)))
			if !isBinary {
				outcome.Score = score + noise*(hashToUnit(task, name, seed)-0.5)
			}
			return outcome
		}, choices...)
		s.Seed, s.HeldOut, s.NoEarlyStop = uint64(seed), -1, seed%2 == 0
		r := runStudy(t, s)
		for _, trial := range r.Trials {
			interval := trial.ScoreInterval
			if math.Abs(trial.Objective-trial.Score) > trial.ObjectiveErr+1e-9 || trial.Score < interval.Low ||
				trial.Score > interval.High {
				t.Errorf("seed %d: %g ± %g (%+v) contradicts the mean %g", seed, trial.Objective, trial.ObjectiveErr, interval, trial.Score)
			}
		}
		bad := findTrial(t, r, "bad")
		if !isBinary && (r.Best.Trial == bad.ID || bad.Runs >= 4 && math.Abs(bad.Objective-0.21) > 0.1) {
			t.Errorf("seed %d: the bad trial is %+v, and the best is trial %d", seed, bad, r.Best.Trial)
		}
	}
}

// newPricedStudy returns a study of 20 equally good configurations, of which only "m13" is cheap.
func newPricedStudy() study {
	var choices []string
	for i := range 20 {
		choices = append(choices, fmt.Sprint("m", i))
	}
	s := newChoiceStudy(60, func(name string, task int) tuning.Outcome {
		if name == "m13" {
			return newOutcome(task%4 > 0, 20)
		}
		return newOutcome(task%4 > 0, 1000)
	}, choices...)
	s.Trials, s.HeldOut = 0, -1
	return s
}

func TestCostPriorLeadsToTheCheapConfiguration(t *testing.T) {
	s := newPricedStudy()
	s.Budget.USD = 4
	s.CostPrior = func(params optimizer.Params) float64 {
		if getName(params) == "m13" {
			return 0.3
		}
		return 9
	}
	r := runStudy(t, s)
	if getName(r.Trials[1].Params) != "m13" || r.Front[0] != 2 || r.Spending.Spent.USD > 4 {
		t.Errorf("trial 2 is %v, the Pareto set is %v, and spending is %+v", r.Trials[1].Params, r.Front, r.Spending)
	}
}

func TestSearchSpendsByCost(t *testing.T) {
	s := newPricedStudy()
	s.Budget.USD = 30
	r := runStudy(t, s)
	for _, trial := range r.Trials {
		if isCheap := getName(trial.Params) == "m13"; isCheap != (trial.Runs >= 20) {
			t.Errorf("%v has %d evaluations", trial.Params, trial.Runs)
		}
	}
	findTrial(t, r, "m13")
}

func TestStartsPrecedeTheSearch(t *testing.T) {
	s := newPricedStudy()
	s.Trials, s.Starts = 4, []optimizer.Params{newParams("m7"), newParams("m0"), newParams("m3")}
	r := runStudy(t, s)
	if getName(r.Trials[1].Params) != "m7" || getName(r.Trials[2].Params) != "m3" || r.Trials[3].Origin != tuning.FromSearch {
		t.Errorf("trials are %+v", r.Trials)
	}
}

func TestConstraintsAreNeverViolated(t *testing.T) {
	s := newStudy(4)
	s.Constraints, s.Trials = []string{"100*skill + size <= 90"}, 20
	for _, trial := range runStudy(t, s).Trials {
		if 100*trial.Params["skill"].Float()+trial.Params["size"].Float() > 90+1e-9 {
			t.Errorf("trial %d is %v", trial.ID, trial.Params)
		}
	}
}

func TestTrialsBeyondTheModelLimitKeepTheirEstimates(t *testing.T) {
	s := newStudy(1)
	s.Trials, s.Confirm, s.Store = 150, 1, nil
	r := runStudy(t, s)
	if len(r.Trials) != 150 || r.Best.Objective != 1 {
		t.Errorf("%d trials, and the best is %+v", len(r.Trials), r.Best)
	}
}

func TestEveryChoiceIsTriedBeforeFinerVariations(t *testing.T) {
	s := newStudy(12)
	s.Space, s.Trials = append(s.Space, optimizer.Choice("name", "a", "b", "c")), 3
	s.Baseline["name"] = optimizer.Text("a")
	for seed := range uint64(3) {
		s.Seed, s.Store = seed, nil
		r := runStudy(t, s)
		findTrial(t, r, "b")
		findTrial(t, r, "c")
	}
}

func TestEndOfBudgetChecksTheTriedConfigurations(t *testing.T) {
	const callCount = 200
	s := newStudy(20)
	s.Trials, s.HeldOut, s.Budget.Calls = 0, -1, callCount
	s.Traits = []optimizer.Descriptor{{Name: tuning.CostTrait, Edges: []float64{0.01, 0.03, 0.06, 0.1}}}
	r := runStudy(t, s)
	tried := map[int]bool{}
	for i, e := range r.Evaluations {
		if i > callCount*4/5 && !tried[e.Trial] {
			t.Errorf("trial %d started at evaluation %d of %d", e.Trial, i+1, len(r.Evaluations))
		}
		tried[e.Trial] = true
	}
	if len(r.Evaluations) < callCount-1 || len(r.Elites) != 3 {
		t.Errorf("got %d evaluations and %d elites, expected %d and 3", len(r.Evaluations), len(r.Elites), callCount)
	}
}
