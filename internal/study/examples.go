package study

import (
	"context"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/internal/report"
	"github.com/orchestrator/orchestrator/tuning"
)

// A proposal adds examplesPerProposal examples or, if the responses are at most maxLabelCount labels, one for each.
const examplesPerProposal, maxLabelCount = 3, 6

// proposeExamples adds search tasks to a text as worked examples. It calls no model.
func (r reflection) proposeExamples(ctx context.Context) ([]tuning.Choice, error) {
	isRewrite := func(choice tuning.Choice) bool { return !strings.HasPrefix(choice.Name, examplesPrefix) }
	rejected := slices.DeleteFunc(slices.Clone(r.input.Rejected), isRewrite)
	targets := slices.DeleteFunc(slices.Clone(r.texts), func(t text) bool { return len(rejected) >= t.maxExampleRejections })
	if len(targets) == 0 {
		return nil, nil
	}
	offset := len(rejected) * examplesPerProposal
	examples, err := r.listSolvedExamples(ctx, offset)
	if err != nil || len(examples) == 0 {
		return nil, err
	}
	target := targets[len(rejected)%len(targets)]
	extended, responseField := target, examples[0].responseField
	// The request for a bare response harms a program that has its model reason first, so every second attempt omits it.
	if len(target.examples) == 0 && len(rejected)%2 == 0 {
		extended.responseField = responseField
	}
	examples = slices.DeleteFunc(examples, func(e workedExample) bool { return slices.Contains(target.examples, e.content) })
	count := examplesPerProposal
	// Examples that share a response bias a model toward it, and a label that it never gives has no solved task.
	labelled, _ := splitByResponse(slices.Concat(examples, r.listSpareExamples(responseField, offset)))
	if responseField != "" && len(labelled) > 1 && len(labelled) <= maxLabelCount {
		examples, count = labelled, len(labelled)
	} else {
		distinct, repeated := splitByResponse(examples)
		examples = slices.Concat(distinct, repeated)
	}
	for i := 0; i < len(examples) && len(extended.examples) < len(target.examples)+count; i++ {
		extended = extended.addExamples([]string{examples[i].content})
	}
	isSameSet := func(choice tuning.Choice) bool {
		other := text{}.withContent(choice.Text)
		return other.instructions == extended.instructions && other.responseField == extended.responseField &&
			slices.Equal(slices.Sorted(slices.Values(other.examples)), slices.Sorted(slices.Values(extended.examples)))
	}
	if len(extended.examples) == len(target.examples) || slices.ContainsFunc(rejected, isSameSet) {
		return nil, nil
	}
	return []tuning.Choice{extended.newChoice(examplesPrefix)}, nil
}

// listSolvedExamples returns the solved tasks, with those that the parent failed first, rotated by offset.
func (r reflection) listSolvedExamples(ctx context.Context, offset int) (examples []workedExample, err error) {
	var solved []tuning.Example[string]
	for _, f := range r.input.Failures {
		if f.Success != nil {
			solved = append(solved, *f.Success)
		}
	}
	solved = append(solved, r.input.Solved...)
	for i := range solved {
		success := solved[(i+offset)%len(solved)]
		evaluation, err := r.loadEvaluation(ctx, success.Request, success.Outcome)
		if err != nil {
			return nil, err
		}
		examples = append(examples, r.evaluator.formatExample(evaluation.id, evaluation.details))
	}
	return examples, nil
}

// listSpareExamples returns the spare tasks, rotated by offset, with the value of responseField as their response.
func (r reflection) listSpareExamples(responseField string, offset int) (examples []workedExample) {
	for i := range r.input.Spare {
		id := r.input.Spare[(i+offset)%len(r.input.Spare)]
		if response := r.evaluator.readField(id, responseField); response != "" {
			examples = append(examples, r.evaluator.formatExample(id, report.Details{Transcript: response}))
		}
	}
	return examples
}

// splitByResponse returns the first of examples with each response, and the others. An empty response is always distinct.
func splitByResponse(examples []workedExample) (distinct, repeated []workedExample) {
	seen := map[string]bool{}
	for _, example := range examples {
		if example.response != "" && seen[example.response] {
			repeated = append(repeated, example)
		} else {
			distinct, seen[example.response] = append(distinct, example), true
		}
	}
	return distinct, repeated
}
