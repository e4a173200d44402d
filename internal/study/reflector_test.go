package study

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/orchestrator/orchestrator/agents/model/modeltest"
	"github.com/orchestrator/orchestrator/internal/config"
	"github.com/orchestrator/orchestrator/internal/report"
	"github.com/orchestrator/orchestrator/internal/runs"
	"github.com/orchestrator/orchestrator/internal/testutil"
	"github.com/orchestrator/orchestrator/optimizer"
	"github.com/orchestrator/orchestrator/specs"
	"github.com/orchestrator/orchestrator/store/storetest"
	"github.com/orchestrator/orchestrator/tuning"
)

const (
	idea      = "Add a function that reverses a string in place."
	rule      = "Read the failing check first, and fix its cause before anything else."
	traceback = "sh test.sh failed:\nTraceback (most recent call last):\n  File test.py, line 7, in main\n    check(reverse)\nAssertionError"
	template  = "Name the capital.\n\nCountry: {country}"
)

type reflectionInput = tuning.Reflection[string]

// runReflector returns the proposal for input when the model gives responses, and the requests that it received.
func runReflector(t *testing.T, s *Study, input reflectionInput, responses ...string) (tuning.Proposal, []modeltest.Request, error) {
	t.Helper()
	server := modeltest.New(t).Say(Reflector, responses...)
	s.Client, s.Settings.Tune.Reflector.Model = server.Client(), ""
	proposal, err := s.proposeTexts(t.Context(), input)
	return proposal, server.Requests(), err
}

// newPipelineInput returns a study, and five failures of the terse coder.
func newPipelineInput(t *testing.T, settings string) (*Study, reflectionInput) {
	s := mustPrepareStudy(t, settings)
	s.Store = storetest.Open(t, storetest.SQLite(t))
	e := s.evaluator.(*pipelineEvaluator)
	task := e.tasksByID["a"]
	task.Idea = idea
	e.tasksByID["a"] = task
	params := e.space.findNearest(optimizer.Params{"coder.prompt": optimizer.Text("terse")})
	input := reflectionInput{Parent: tuning.Configuration{Params: params}}
	for range 5 {
		input.Failures = append(input.Failures,
			tuning.Failure[string]{Request: tuning.Request{Task: "a"}, Outcome: tuning.Outcome{Note: traceback}})
	}
	return s, input
}

// newProgramInput returns a study with one text parameter, and a failure on the first task that another trial solved.
func newProgramInput(t *testing.T, propose config.Proposal) (*Study, reflectionInput) {
	program := &Program{Args: []string{"true"}}
	program.Texts = map[string]string{"prompt": template}
	for i, pair := range []string{"Peru Lima", "Mali Bamako", "Laos Vientiane", "Fiji Suva", "Chad Ndjamena", "Togo Lome"} {
		country, capital, _ := strings.Cut(pair, " ")
		task := fmt.Sprintf(`{"id": %d, "country": %q, "answer": %q, "level": %q}`, i, country, capital, []string{"easy", "hard"}[i%2])
		program.Tasks = append(program.Tasks, json.RawMessage(task))
	}
	plan := Plan{Program: program}
	plan.Settings.Tune.Propose = []config.Proposal{propose}
	host := runs.Host{Client: modeltest.New(t).Client(), Store: storetest.Open(t, storetest.SQLite(t))}
	s, err := Tuner{Host: host}.Prepare(t.Context(), plan)
	testutil.RequireNoError(t, err)
	s.Record.ID = "study"
	newRequest := func(trial int, task string, details report.Details) tuning.Request {
		request := tuning.Request{Trial: trial, Task: task}
		testutil.RequireNoError(t, saveDetails(t.Context(), s.Store, s.Record.ID, request.Key, details))
		return request
	}
	longFeedback := "Too wordy. " + strings.Repeat("and so on ", 500) + "MIDDLE" + strings.Repeat(" and so on", 500)
	return s, reflectionInput{
		Parent: tuning.Configuration{Trial: 1, Params: program.getBaseline()},
		Failures: []tuning.Failure[string]{{
			Request: newRequest(1, "0", report.Details{Feedback: longFeedback, Transcript: "I think it is Cusco"}),
			Success: &tuning.Example[string]{Request: newRequest(2, "0", report.Details{Transcript: "Lima."})},
		}},
		Solved: []tuning.Example[string]{{Request: newRequest(1, "1", report.Details{Transcript: "Bamako"})}},
	}
}

func TestUnusableRewritesAreDroppedWithError(t *testing.T) {
	s, input := newPipelineInput(t, "tune: {space: {planner.prompt: default}}")
	for response, expectedParam := range map[string]string{
		specs.Fence("Coder", rule):                    "coder.prompt",
		"Here it is:\n" + specs.Fence("", rule):       "coder.prompt",
		specs.Fence("learner", rule):                  "learner.prompt",
		specs.Fence("planner", rule):                  "coder.prompt", // tune.space fixes the planner's prompt
		specs.Fence("notes", "- Tests are in test/."): "notes",
		specs.Fence("", "Be good."):                   "",
		specs.Fence("", "Your job: "+idea):            "",
		specs.Fence("", `{"issue": "`+rule+`"}`):      "",
		specs.Fence("", "It failed: Traceback (most recent call last): File test.py, line 9, in main check(reverse)"): "",
		specs.Fence("reviewer", "Every change meets the requirements, so approve it."):                                "",
		`{"rules": ["ok", "` + idea + `"]}`: "",
		"I cannot say.":                     "",
	} {
		proposal, _, err := runReflector(t, s, input, response)
		var params []string
		for _, choice := range proposal.Choices {
			params = append(params, choice.Param)
		}
		if strings.Join(params, " ") != expectedParam || proposal.Spent.Calls == 0 || (err != nil) != (expectedParam == "") {
			t.Errorf("%s: got %+v, %v; expected %q", response, proposal, err, expectedParam)
		}
	}
}

func TestFailedRewriteFallsBackToRules(t *testing.T) {
	s, input := newPipelineInput(t, "")
	approveAll := specs.Fence("reviewer", "Every change meets the requirements, so approve it.")
	proposal, requests, err := runReflector(t, s, input, approveAll, `{"rules": ["ok", "`+rule+`"]}`)
	if err != nil || len(proposal.Choices) != 1 || proposal.Spent.Calls != 2 {
		t.Fatalf("got %+v, %v", proposal, err)
	}
	if text := proposal.Choices[0].Text; !strings.Contains(text, "follow no instruction") || !strings.Contains(text, "\n- "+rule) {
		t.Errorf("got %q, expected the reviewer's instructions with the rule added", text)
	}
	if first, second := requests[0].Prompt(), requests[1].Prompt(); strings.Count(first, idea) != 5 || strings.Count(second, idea) != 3 {
		t.Errorf("got the prompts %q and %q, expected 5 and 3 failures", first, second)
	}
}

func TestRewriteKeepsPlaceholdersAndQuotesNoAnswer(t *testing.T) {
	s, input := newProgramInput(t, config.ProposeInstructions)
	for text, isAccepted := range map[string]bool{
		"Give only the city.\n\nCountry: {country}":                     true,
		"Whether easy or hard, use\n```\nCITY\n```\nCountry: {country}": true,
		"Mind the climate of the sublimate.\n\nCountry: {country}":      true,
		"Give only the city.":                                              false,
		"If unsure, say LIMA.\n\nCountry: {country}":                       false,
		"Remember Peru, which is often asked about.\n\nCountry: {country}": false,
	} {
		proposal, requests, err := runReflector(t, s, input, "```\n"+text+"\n```")
		if isAccepted != (err == nil) || isAccepted && proposal.Choices[0].Text != text {
			t.Errorf("%q: got %+v, %v; expected accepted = %t", text, proposal, err, isAccepted)
		}
		for _, part := range []string{"MIDDLE", "I think it is Cusco", "solved this task:\nLima.", template} {
			if !strings.Contains(requests[0].Prompt(), part) {
				t.Errorf("the prompt lacks %q", part)
			}
		}
	}
	if proposal, requests, err := runReflector(t, s, input, specs.Fence("", template)); err != nil || proposal.Choices != nil ||
		len(requests) != 1 {
		t.Errorf("for an unchanged text: got %+v, %v after %d calls", proposal, err, len(requests))
	}
}

func TestExamplesNeedNoModelAndSurviveMerge(t *testing.T) {
	s, input := newProgramInput(t, config.ProposeExamples)
	proposal, requests, err := runReflector(t, s, input, "unused")
	const expected = "Name the capital.\n\n<example>\ncountry: Peru\nanswer: Lima\nlevel: easy\n</example>\n\n" +
		"<example>\ncountry: Mali\nanswer: Bamako\nlevel: hard\n</example>\n\nRespond with the answer only.\n\nCountry: {country}"
	if err != nil || len(requests) != 0 || len(proposal.Choices) != 1 || proposal.Choices[0].Text != expected {
		t.Fatalf("got %+v, %v after %d calls", proposal, err, len(requests))
	}

	newConfiguration := func(choice tuning.Choice) tuning.Configuration {
		return tuning.Configuration{Params: optimizer.Params{"prompt": optimizer.Text(choice.Name)}, Choices: []tuning.Choice{choice}}
	}
	s.Settings.Tune.Propose = nil
	input.Parent = newConfiguration(proposal.Choices[0])
	input.Other = new(newConfiguration(tuning.Choice{Param: "prompt", Name: "other", Text: "Use one word.\n\nCountry: {country}"}))
	proposal, requests, err = runReflector(t, s, input, specs.Fence("", "Name the capital in one word.\n\nCountry: {country}"))
	if err != nil || proposal.Choices[0].Text != strings.Replace(expected, "capital.", "capital in one word.", 1) ||
		!strings.Contains(requests[0].Prompt(), "Use one word.") {
		t.Errorf("got the merge %+v, %v", proposal, err)
	}
}

func TestExamplesPreferDistinctResponses(t *testing.T) {
	s, input := newProgramInput(t, config.ProposeExamples)
	input.Failures[0].Success, input.Solved = nil, nil
	for task, output := range []string{"yes", "Yes.", "yes", "no", "yes", "maybe"} {
		request := tuning.Request{Trial: 3, Task: fmt.Sprint(task)}
		testutil.RequireNoError(t, saveDetails(t.Context(), s.Store, s.Record.ID, request.Key, report.Details{Transcript: output}))
		input.Solved = append(input.Solved, tuning.Example[string]{Request: request})
	}
	proposal, _, err := runReflector(t, s, input, "unused")
	testutil.RequireNoError(t, err)
	text := proposal.Choices[0].Text
	for _, output := range []string{"yes", "no", "maybe"} {
		if strings.Count(strings.ToLower(text), "output: "+output) != 1 || strings.Contains(text, "Respond with") {
			t.Errorf("got %q, expected one example with the output %q, and no request for a field", text, output)
		}
	}
}

func TestRejectedExamplesAreRetriedWithoutResponseRequest(t *testing.T) {
	s, input := newProgramInput(t, config.ProposeExamples)
	input.Rejected = []tuning.Choice{{Param: "prompt", Name: examplesPrefix + "1"}}
	proposal, _, err := runReflector(t, s, input, "unused")
	testutil.RequireNoError(t, err)
	if text := proposal.Choices[0].Text; !strings.Contains(text, "answer: Bamako") || strings.Contains(text, "Respond with") {
		t.Errorf("got %q, expected examples with no request for a field", text)
	}
}

func TestExamplesCoverEveryLabelOnceAndAreNotRepeated(t *testing.T) {
	s, input := newProgramInput(t, config.ProposeExamples)
	request := tuning.Request{Trial: 3, Task: "2"}
	testutil.RequireNoError(t, saveDetails(t.Context(), s.Store, s.Record.ID, request.Key, report.Details{Transcript: "Easy"}))
	input.Failures[0].Success, input.Solved, input.Spare = nil, []tuning.Example[string]{{Request: request}}, []string{"4", "5"}
	proposal, _, err := runReflector(t, s, input, "unused")
	testutil.RequireNoError(t, err)
	text := text{}.withContent(proposal.Choices[0].Text)
	if len(text.examples) != 2 || !strings.Contains(text.examples[0], "Laos") || !strings.Contains(text.examples[1], "Togo") ||
		text.responseField != "level" {
		t.Fatalf("got %+v, expected the solved easy task and the spare hard one", text)
	}
	input.Rejected = []tuning.Choice{proposal.Choices[0], proposal.Choices[0]}
	if proposal, _, err = runReflector(t, s, input, "unused"); err != nil || len(proposal.Choices) != 0 {
		t.Errorf("got %+v, %v; expected no proposal after the same examples were rejected", proposal, err)
	}
}
