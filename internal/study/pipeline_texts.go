package study

import (
	"fmt"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/agents"
	"github.com/orchestrator/orchestrator/internal/report"
	"github.com/orchestrator/orchestrator/prompts"
	"github.com/orchestrator/orchestrator/tuning"
)

// listTexts returns the prompt of each agent that configuration uses, unless tune.space fixes it, and then the notes.
func (e *pipelineEvaluator) listTexts(configuration tuning.Configuration) (texts []text, err error) {
	const minPromptBytes, minNoteBytes = 40, 12
	library, err := prompts.New(addChoices(e.Settings, configuration.Choices).Prompts)
	if err != nil {
		return nil, err
	}
	for _, agent := range removeDuplicates(append([]string{agents.Coder}, tunedAgents...)) {
		param := agent + ".prompt"
		variant, isActive := configuration.Params[param]
		if !isActive || len(e.Settings.Tune.Space[param].Choices) == 1 {
			continue
		}
		source, err := library.Text(agent, variant.String())
		if err != nil {
			return nil, err
		}
		prompt, err := library.Render(agent, variant.String(), prompts.Data{})
		if err != nil {
			return nil, err
		}
		// The reviewer guards merges, and no score would fall if it lost its instructions.
		t := text{param: param, name: agent, isTemplate: true, appendOnly: agent == agents.Reviewer, minBytes: minPromptBytes}
		t = t.withContent(prompt.System)
		if start := strings.Index(source, "{{define"); start >= 0 {
			t.layout = source[start:]
		}
		if agent == agents.Coder && len(t.examples) == 0 { // each attempt costs a batch of whole deliveries
			t.maxExampleRejections = 1
		}
		texts = append(texts, t)
	}
	notes := text{param: notesParam, name: notesParam, minBytes: minNoteBytes}
	if i := slices.IndexFunc(configuration.Choices, func(c tuning.Choice) bool { return c.Param == notesParam }); i >= 0 {
		notes.instructions = configuration.Choices[i].Text
	}
	return append(texts, notes), nil
}

func (e *pipelineEvaluator) describeTask(id string) string { return e.tasksByID[id].Idea }

func (*pipelineEvaluator) readField(_, _ string) string { return "" }

func (e *pipelineEvaluator) formatExample(id string, details report.Details) workedExample {
	if details.Diff == "" {
		return workedExample{}
	}
	return workedExample{content: fmt.Sprintf("An earlier request: %s\nThe change that solved it, as a diff (not your response format):\n%s",
		e.describeTask(id), strings.TrimSpace(details.Diff))}
}

// quotesTask detects a request, a line of a change, or a copy of a failure's output.
func (e *pipelineEvaluator) quotesTask(addition, _ string, shown []evaluatedTask) bool {
	const minIdeaBytes, minCodeBytes = 12, 30
	return slices.ContainsFunc(shown, func(task evaluatedTask) bool {
		idea := e.describeTask(task.id)
		for line := range strings.Lines(task.details.Diff) {
			code, isAdded := strings.CutPrefix(line, "+")
			code = strings.TrimSpace(code)
			if isAdded && len(code) >= minCodeBytes && strings.Contains(addition, code) {
				return true
			}
		}
		return len(idea) >= minIdeaBytes && strings.Contains(addition, idea) || isMostlyFrom(idea+"\n"+task.details.Feedback, addition)
	})
}
