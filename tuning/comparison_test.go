package tuning_test

import (
	"context"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/orchestrator/orchestrator/tuning"
)

func TestVerdicts(t *testing.T) {
	_, heldOut, _ := tuning.Split(listIDs(newStudy(60)), 0)
	isHeldOut := func(task int) bool { return slices.Contains(heldOut, strconv.Itoa(task)) }
	withScore := func(out tuning.Outcome, score float64) tuning.Outcome { out.Score = score; return out }
	for _, c := range []struct {
		name     string
		new      func(task int) tuning.Outcome // against the even tasks for 100 tokens
		expected tuning.Verdict
	}{
		{"solves all", func(int) tuning.Outcome { return newOutcome(true, 200) }, tuning.Better},
		{"same for half", func(task int) tuning.Outcome { return newOutcome(task%2 == 0, 50) }, tuning.Cheaper},
		{"same for a little less", func(task int) tuning.Outcome { return newOutcome(task%2 == 0, 95) }, tuning.WithinNoise},
		{"fewer for half", func(task int) tuning.Outcome { return newOutcome(task%2 == 0 && task%10 > 0, 50) }, tuning.WithinNoise},
		{"only scores higher", func(task int) tuning.Outcome { return withScore(newOutcome(task%2 == 0, 100), 1) }, tuning.WithinNoise},
		{"fits the search tasks", func(task int) tuning.Outcome { return newOutcome(!isHeldOut(task), 10) }, tuning.Worse},
	} {
		r := runStudy(t, newChoiceStudy(60, func(name string, task int) tuning.Outcome {
			if name == "new" {
				return c.new(task)
			}
			return newOutcome(task%2 == 0, 100)
		}, "old", "new"))
		gain := c.expected == tuning.Better || c.expected == tuning.Cheaper
		if row := r.HeldOut.Rows[1]; row.Verdict != c.expected || r.Recommendation.Change != gain {
			t.Errorf("%s: verdict %s, expected %s; %+v", c.name, row.Verdict, c.expected, r.Recommendation)
		}
	}
}

func listIDs(s study) (all []string) {
	for _, task := range s.Tasks {
		all = append(all, s.ID(task))
	}
	return all
}

func TestFailingCheaplyIsNoGain(t *testing.T) {
	r := runStudy(t, newChoiceStudy(60, func(name string, _ int) tuning.Outcome { return newOutcome(false, len(name)) }, "expensive", "a"))
	if r.Recommendation.Change || r.HeldOut.Rows[1].CostRatio.High > 0.2 {
		t.Errorf("%+v", r.Recommendation)
	}
}

func TestEqualConfigurationsRarelyGiveAGain(t *testing.T) {
	claims := 0
	for seed := range 100 {
		s := newChoiceStudy(40, func(name string, task int) tuning.Outcome {
			return newOutcome(hashToUnit(seed, name, task) < 0.5, 1+int(100*hashToUnit(task, name, seed)))
		}, "a", "b", "c", "d")
		s.Store, s.Confirm, s.HeldOut = nil, 1, 36
		if runStudy(t, s).Recommendation.Change {
			claims++
		}
	}
	if claims > 5 {
		t.Errorf("a gain was claimed in %d of 100 studies", claims)
	}
}

func TestCascadeIsRecommendedAndContendersGetVerdicts(t *testing.T) {
	s := newChoiceStudy(120, func(name string, task int) tuning.Outcome {
		outcome := map[string]tuning.Outcome{
			"strong": newOutcome(task%10 > 0, 300), "cheap": newOutcome(task%10 > 3, 10), "alone": newOutcome(false, 1),
		}[name]
		outcome.Signals = map[string]bool{"checks": outcome.Solved, "judge": hashToUnit(name, task) < 0.5, "yes": true}
		return outcome
	}, "strong", "cheap")
	s.Contenders, s.CascadeSignal, s.HeldOutSamples = []tuning.Contender{{Name: "coder alone", Params: newParams("alone")}}, "checks", 2
	addHook(&s, func(_ context.Context, r tuning.Request) error {
		if r.Contender != "" && !r.HeldOut {
			t.Errorf("a contender ran on a search task: %+v", r)
		}
		return nil
	})
	r := runStudy(t, s)
	if rec := r.Recommendation; !slices.Equal(rec.Steps, []int{2, 1}) || rec.Verdict != tuning.Cheaper || rec.Name != "cascade" {
		t.Fatalf("the recommendation is %+v", rec)
	}
	cheap, contender, cascade := r.HeldOut.Rows[1], r.HeldOut.Rows[2], r.HeldOut.Rows[3]
	if cheap.Verdict != tuning.Worse || contender.Verdict != tuning.Worse || contender.Tasks > 12 {
		t.Errorf("the finalist is %+v, and the contender %+v", cheap, contender)
	}
	escalated := 0.0
	for _, id := range r.HeldOutTasks[:cascade.Tasks] {
		if task, _ := strconv.Atoi(id); task%10 <= 3 {
			escalated++
		}
	}
	expected := 10 + 300*escalated/float64(cascade.Tasks)
	if cascade.Solved != cascade.BaselineSolved || math.Abs(cascade.Tokens-expected) > 1e-9 {
		t.Errorf("the cascade is %+v, expected the baseline's solved rate for %g tokens", cascade, expected)
	}
	checks, judge, yes := r.Signals[0], r.Signals[1], r.Signals[2]
	if judge.BeatsChance || !checks.BeatsChance || checks.Disagreement != 0 || yes.BeatsChance || yes.FalseNo != 0 || yes.FalseYes == 0 {
		t.Errorf("signals are %+v", r.Signals)
	}
}

func TestSignalsAreComparedWithCorrect(t *testing.T) {
	r := runStudy(t, newChoiceStudy(3, func(string, int) tuning.Outcome {
		return tuning.Outcome{Correct: new(true), Signals: map[string]bool{"reviewer": false}}
	}, "a"))
	if signal := r.Signals[0]; signal.FalseNo != signal.Runs {
		t.Errorf("the signal is %+v, expected only false negatives", signal)
	}
}

// newComparison returns a study with no search that compares the other names with the first.
func newComparison(taskCount int, evaluate func(name string, task int) tuning.Outcome, names ...string) study {
	s := newChoiceStudy(taskCount, evaluate, names...)
	s.Space, s.NoSearch = nil, true
	for _, name := range names[1:] {
		s.Contenders = append(s.Contenders, tuning.Contender{Name: name, Params: newParams(name)})
	}
	return s
}

func TestComparisonStopsEachRowWhenItIsDecided(t *testing.T) {
	s := newComparison(200, func(name string, task int) tuning.Outcome {
		return newOutcome(name == "better" || name != "worse" && task%2 == 0, 100)
	}, "current", "better", "worse", "same")
	r := runStudy(t, s)
	for i, expected := range []tuning.Verdict{tuning.Better, tuning.Worse, tuning.WithinNoise} {
		if row := r.HeldOut.Rows[i+1]; row.Verdict != expected || (row.Tasks > 30) != (row.Name == "same") || row.Tasks == 200 {
			t.Errorf("%s: verdict %s after %d tasks, expected %s", row.Name, row.Verdict, row.Tasks, expected)
		}
	}
	if r.Recommendation.Name != "better" || len(r.SearchTasks) > 0 || r.Stop != tuning.Finished {
		t.Errorf("stop %s, %+v", r.Stop, r.Recommendation)
	}
	if again := runStudy(t, s); again.Spending.Evaluations != r.Spending.Evaluations {
		t.Errorf("a second run continued from %d to %d evaluations", r.Spending.Evaluations, again.Spending.Evaluations)
	}
}

func TestBetterAndCheaperIsReportedAsBetter(t *testing.T) {
	r := runStudy(t, newComparison(40, func(name string, task int) tuning.Outcome {
		return newOutcome(name == "new" || task%2 == 0, map[string]int{"new": 10, "old": 100}[name])
	}, "old", "new"))
	if r.Recommendation.Verdict != tuning.Better {
		t.Errorf("the recommendation is %+v", r.Recommendation)
	}
}

func TestFiveStraightWinsAreAGain(t *testing.T) {
	r := runStudy(t, newComparison(5, func(name string, _ int) tuning.Outcome { return newOutcome(name == "new", 1) }, "old", "new"))
	if r.Recommendation.Verdict != tuning.Better {
		t.Errorf("the recommendation is %+v", r.Recommendation)
	}
}

func TestMaxLossMustBeRuledOut(t *testing.T) {
	// The cheap configuration loses 10 points. Zero, the automatic value, accepts no loss of that size.
	for maxLoss, expected := range map[float64]tuning.Verdict{0: tuning.Worse, 0.05: tuning.Worse, 0.25: tuning.Cheaper} {
		s := newComparison(300, func(name string, task int) tuning.Outcome {
			return newOutcome(name == "current" || task%10 > 0, map[string]int{"cheap": 10, "current": 100}[name])
		}, "current", "cheap")
		s.MaxLoss = maxLoss
		r := runStudy(t, s)
		row := r.HeldOut.Rows[1]
		if row.Verdict != expected ||
			expected == tuning.Cheaper && (row.SolvedGain.Low < -maxLoss || !strings.Contains(r.Recommendation.Reason, "loses at most")) {
			t.Errorf("max loss %g: verdict %s with %+v, expected %s; %s",
				maxLoss, row.Verdict, row.SolvedGain, expected, r.Recommendation.Reason)
		}
	}
}

func TestVerdictOnScoreNeedsNoSolvedTasks(t *testing.T) {
	s := newChoiceStudy(80, func(name string, task int) tuning.Outcome {
		return tuning.Outcome{Score: map[string]float64{"old": 0.1, "new": 0.6}[name] + 0.2*hashToUnit(name, task)}
	}, "old", "new")
	s.VerdictOnScore = true
	if r := runStudy(t, s); r.Recommendation.Verdict != tuning.Better || !strings.Contains(r.Recommendation.Reason, "scored") {
		t.Errorf("the recommendation is %+v", r.Recommendation)
	}
}

func TestTaskLimitsExcludeConfigurations(t *testing.T) {
	for baseline, expected := range map[string]tuning.Verdict{"weak": tuning.Better, "expensive": tuning.Worse} {
		synctest.Test(t, func(t *testing.T) {
			s := newChoiceStudy(90, func(name string, task int) tuning.Outcome {
				outcome := newOutcome(task%10 < map[string]int{"weak": 1, "fair": 6, "expensive": 10, "slow": 10}[name], 100)
				switch name {
				case "expensive":
					outcome = newOutcome(outcome.Solved, 900)
				case "slow":
					time.Sleep(10 * time.Minute)
				}
				return outcome
			}, "weak", "fair", "expensive", "slow")
			s.Baseline, s.TaskLimits = newParams(baseline), tuning.TaskLimits{Cost: 0.5, Time: 5 * time.Minute}
			r := runStudy(t, s)
			if getName(r.Best.Params) != "fair" || getName(r.Recommendation.Params) != "fair" || r.Recommendation.Verdict != expected {
				t.Errorf("baseline %s: the best is %v, and %+v", baseline, r.Best.Params, r.Recommendation)
			}
			if !findTrial(t, r, "slow").OverLimit || !findTrial(t, r, "expensive").OverLimit {
				t.Errorf("baseline %s: trials are %+v", baseline, r.Trials)
			}
		})
	}
}

func TestBaselineOverTheLimitIsNotRecommended(t *testing.T) {
	for _, c := range []struct {
		taskCount int
		limit     float64
		expected  string
	}{{8, 0.5, "Trial 2 was the search's best"}, {40, 0.01, "No configuration was found"}} {
		s := newChoiceStudy(c.taskCount, func(name string, _ int) tuning.Outcome {
			return newOutcome(true, map[string]int{"expensive": 900, "fair": 100}[name])
		}, "expensive", "fair")
		s.Baseline, s.TaskLimits = newParams("expensive"), tuning.TaskLimits{Cost: c.limit}
		if r := runStudy(t, s).Recommendation; r.Change || !r.OverLimit || !strings.Contains(r.Reason, c.expected) {
			t.Errorf("%d tasks: got %+v, expected %q", c.taskCount, r, c.expected)
		}
	}
}

func BenchmarkComparisonOfThousandTasks(b *testing.B) {
	for b.Loop() {
		s := newChoiceStudy(1000, func(name string, task int) tuning.Outcome { return newOutcome(hashToUnit(name, task) < 0.5, 1) }, "a", "b")
		s.NoSearch, s.Contenders = true, []tuning.Contender{{Name: "b", Params: newParams("b")}}
		s.OnProgress = func(tuning.Progress) {}
		runStudy(b, s)
	}
}
