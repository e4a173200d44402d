package tuning_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/orchestrator/orchestrator/tuning"
)

// newTextStudy returns a study of one text, which solves the tasks whose last digit it contains. Propose returns
// texts in turn, and appends its input to reflections.
func newTextStudy(reflections *[]tuning.Reflection[int], baseline string, texts ...string) study {
	s := newChoiceStudy(60, func(name string, task int) tuning.Outcome {
		return newOutcome(strings.Contains(name, strconv.Itoa(task%10)), 1)
	}, baseline)
	s.Propose = func(_ context.Context, reflection tuning.Reflection[int]) (proposal tuning.Proposal, err error) {
		if i := len(*reflections); i < len(texts) {
			proposal.Choices = []tuning.Choice{{Param: "name", Name: texts[i], Text: "Text " + texts[i]}}
		}
		*reflections = append(*reflections, reflection)
		return proposal, nil
	}
	return s
}

func TestTextsMustBeatTheirParents(t *testing.T) {
	var reflections []tuning.Reflection[int]
	r := runStudy(t, newTextStudy(&reflections, "012", "none", "012 reworded", "012345678"))
	for i, expected := range []tuning.TextStatus{tuning.TextRejected, tuning.TextRejected, tuning.TextAccepted} {
		text := r.Texts[i]
		trial, isAccepted := r.Trials[text.Trial-1], expected == tuning.TextAccepted
		if text.Status != expected || text.Parent != 1 || text.ParentValue != "012" || (text.Gain.Value > 0) != isAccepted {
			t.Errorf("text %d is %+v with a gain of %+v, expected %s", i, text, text.Gain, expected)
		}
		if trial.Rejected == isAccepted || !isAccepted && trial.Runs > 18 || trial.Origin != tuning.FromProposal {
			t.Errorf("the trial of text %d is %+v", i, trial)
		}
	}
	if getName(r.Recommendation.Params) != "012345678" || len(r.HeldOut.Rows) != 2 || r.Stop != tuning.Exhausted {
		t.Errorf("stop %s, %+v, rows %+v", r.Stop, r.Recommendation, r.HeldOut.Rows)
	}
	if len(reflections) != 6 || len(reflections[2].Rejected) != 2 {
		t.Errorf("Propose was called %d times, expected 3 with a text and 3 without", len(reflections))
	}
}

func TestHarmfulTextIsRejectedAtItsFirstUnrecoverableLoss(t *testing.T) {
	var reflections []tuning.Reflection[int]
	r := runStudy(t, newTextStudy(&reflections, "01234", "none"))
	failureCount := len(reflections[0].Failures)
	for _, task := range reflections[0].Spare {
		isTested := func(e tuning.Evaluation) bool { return e.Trial == 2 && e.Task == strconv.Itoa(task) }
		if !slices.Contains(r.SearchTasks, strconv.Itoa(task)) || slices.ContainsFunc(r.Evaluations, isTested) {
			t.Errorf("spare task %d is held out, or was used to test the text", task)
		}
	}
	if text := r.Texts[0]; text.Status != tuning.TextRejected || text.Tasks != failureCount+1 || text.Tasks >= 6 {
		t.Errorf("got %+v, expected a rejection after the parent's %d failures and one more task", text, failureCount)
	}
}

func TestTextWithoutGainIsNotRecommendedEvenIfCheaper(t *testing.T) {
	var reflections []tuning.Reflection[int]
	s := newTextStudy(&reflections, "long", "short")
	s.Evaluate = func(_ context.Context, r tuning.Request, task int) (tuning.Outcome, error) {
		return newOutcome(task%2 == 0, map[string]int{"long": 100, "short": 10}[getName(r.Params)]), nil
	}
	if r := runStudy(t, s); r.Recommendation.Change || len(r.Elites) != 1 || r.Texts[0].Status != tuning.TextRejected {
		t.Errorf("%+v with the texts %+v", r.Recommendation, r.Texts)
	}
}

func TestReflectionsRotateParentsAndMerge(t *testing.T) {
	var reflections []tuning.Reflection[int]
	r := runStudy(t, newTextStudy(&reflections, "01", "2345678"))
	parents, mergeCount := map[int]bool{}, 0
	for _, reflection := range reflections {
		parents[reflection.Parent.Trial] = true
		if reflection.Other != nil {
			mergeCount++
		}
		for _, f := range reflection.Failures {
			if f.Outcome.Solved || f.Request.Trial != reflection.Parent.Trial || slices.Contains(r.HeldOutTasks, strconv.Itoa(f.Task)) {
				t.Errorf("invalid failure %+v", f)
			}
			if reflection.Other != nil && (f.Success == nil || f.Success.Request.Trial != reflection.Other.Trial) {
				t.Errorf("the failure %+v has no success of trial %d", f, reflection.Other.Trial)
			}
			if f.Success != nil && (f.Success.Task != f.Task || !f.Success.Outcome.Solved) {
				t.Errorf("the failure on task %d has the success %+v", f.Task, f.Success)
			}
		}
		for _, example := range reflection.Solved {
			if !example.Outcome.Solved || example.Request.HeldOut {
				t.Errorf("invalid example %+v", example)
			}
		}
	}
	if len(parents) != 2 || mergeCount == 0 || len(reflections[len(reflections)-1].Solved) == 0 {
		t.Errorf("parents are %v, with %d merges in %d calls", parents, mergeCount, len(reflections))
	}
}

func TestProposedChoicesSurviveAnOutage(t *testing.T) {
	s := newChoiceStudy(20, func(name string, _ int) tuning.Outcome { return newOutcome(name == "new", 1) }, "a", "b")
	s.Propose = func(context.Context, tuning.Reflection[int]) (tuning.Proposal, error) {
		choices := []tuning.Choice{{Param: "name", Name: "new", Text: "Try harder."}, {Param: "typo", Name: "x"}}
		return tuning.Proposal{Choices: choices, Spent: tuning.Cost{Tokens: 1000}}, nil
	}
	failing := s
	addHook(&failing, func(_ context.Context, r tuning.Request) error {
		if len(r.Choices) > 0 {
			return errOutage
		}
		return nil
	})
	if _, err := failing.Run(t.Context()); !errors.Is(err, errOutage) {
		t.Fatalf("the new choice was not tried: %v", err)
	}
	s.Propose = nil
	addHook(&s, func(_ context.Context, r tuning.Request) error {
		if r.Trial == 3 && r.Choices[0].Text != "Try harder." {
			return fmt.Errorf("the request has no text: %+v", r)
		}
		return nil
	})
	r := runStudy(t, s)
	if getName(r.Recommendation.Params) != "new" {
		t.Errorf("the recommendation is %+v", r.Recommendation)
	}
	if len(r.Warnings) != 1 || !strings.Contains(r.Warnings[0], "typo") || r.Spending.Spent.Tokens != 1000+r.Spending.Evaluations {
		t.Errorf("warnings are %q, and spending is %+v", r.Warnings, r.Spending)
	}
}
