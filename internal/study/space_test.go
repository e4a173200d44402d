package study

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/orchestrator/orchestrator/agents/model"
	"github.com/orchestrator/orchestrator/internal/config"
	"github.com/orchestrator/orchestrator/internal/tasks"
	"github.com/orchestrator/orchestrator/internal/testutil"
	"github.com/orchestrator/orchestrator/internal/yamlfile"
	"github.com/orchestrator/orchestrator/optimizer"
	"github.com/orchestrator/orchestrator/tuning"
)

// prepareStudy prepares a study with the settings in file. The model plain accepts a temperature, and thinker an effort.
func prepareStudy(t *testing.T, file string) (*Study, error) {
	t.Helper()
	client, err := model.New(model.Config{
		Default:   "plain",
		Endpoints: map[string]model.Endpoint{model.DefaultEndpoint: {BaseURL: "http://models.invalid/v1"}},
		Models: map[string]model.Info{
			"plain": {Window: 4096, Price: &model.Price{Input: 1, Output: 5}},
			"thinker": {Window: 200_000, Temperature: new(false), Effort: new(true), Efforts: []string{"low", "high", "max"},
				Price: &model.Price{Input: 10, Output: 50}},
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	plan := Plan{Tasks: []tasks.Task{{ID: "a", Idea: "x", Checks: []string{"true"}, Files: map[string]string{}}}}
	if err := yamlfile.Decode(config.FileName, []byte(file), &plan.Settings.File); err != nil {
		return nil, err
	}
	return Tuner{Client: client}.Prepare(t.Context(), plan)
}

func mustPrepareStudy(t *testing.T, file string) *Study {
	t.Helper()
	s, err := prepareStudy(t, file)
	if err != nil {
		t.Fatalf("%s: %v", file, err)
	}
	return s
}

func TestSpaceOmitsParametersWithoutEffect(t *testing.T) {
	for file, c := range map[string]struct{ has, lacks string }{
		"": {"coder.temperature planner.enabled reviewer.threshold notes",
			"coder.model coder.effort context reviewer.enabled"},
		"agents: {model: thinker}":  {"coder.effort context coder.mode coder.steps coder.tool_output coder.max_tokens", "coder.temperature"},
		"tune: {models: [thinker]}": {"coder.model coder.effort coder.temperature context", ""},
		"tune: {space: {rounds: 1, planner.enabled: off}, reflector: {enabled: false}}": {"rounds planner.enabled", "learner.enabled learner.prompt planner.prompt notes"},
		"tune: {space: {reviewer.enabled: [true, false]}}":                              {"reviewer.enabled", ""},
	} {
		params := mustPrepareStudy(t, file).newEngine().Space
		for name := range strings.FieldsSeq(c.has + " " + c.lacks) {
			actual := slices.ContainsFunc(params, func(p optimizer.Param) bool { return p.Name == name })
			if expected := slices.Contains(strings.Fields(c.has), name); actual != expected {
				t.Errorf("%q: has %s: %v, expected %v", file, name, actual, expected)
			}
		}
	}
}

func TestEveryConfigurationIsValidAndHasItsParameters(t *testing.T) {
	var studies []*Study
	for _, file := range []string{
		"",
		"{agents: {coder: {temperature: 1.1}, planner: {model: thinker, effort: high}}, tune: {models: [plain, thinker]}}",
		"{agents: {reviewer: {enabled: false}}, tune: {space: {rounds: {max: 2}, context: {min: 1000, max: 9000}, " +
			"coder.temperature: {min: 0.5, max: 1}, coder.model: [thinker, plain]}}}",
	} {
		studies = append(studies, mustPrepareStudy(t, file))
	}
	rapid.Check(t, func(r *rapid.T) {
		s := studies[rapid.IntRange(0, len(studies)-1).Draw(r, "study")]
		search, err := optimizer.New(s.newEngine().Space, nil,
			optimizer.Options{Strategy: optimizer.Random, Seed: rapid.Uint64().Draw(r, "seed")})
		if err != nil {
			r.Fatal(err)
		}
		trial, err := search.Ask(t.Context())
		if err != nil {
			r.Fatal(err)
		}
		repo := s.Settings
		if repo.Agents, err = applyParams(repo.Agents, trial.Params); err == nil {
			_, err = s.NewTeam(repo)
		}
		if err != nil {
			r.Fatal(err)
		}
		for name, actual := range getParams(repo.Agents) {
			if expected, found := trial.Params[name]; found && actual != expected {
				r.Fatalf("%s is %v, expected %v", name, actual, expected)
			}
		}
	})
}

func TestInvalidSpaceErrorNamesParameter(t *testing.T) {
	for space, expected := range map[string]string{
		"rounds: [0, 1]":             "rounds",
		"rounds: {min: 4, max: 2}":   "min is 4",
		"coder.attempts: 1.5":        "coder.attempts",
		"coder.mode: hole":           "whole",
		"coder.mode: {min: 1}":       "list its values",
		"coder.prompt: [nope]":       "no prompt",
		"coder.temperature: [0, 9]":  "coder.temperature",
		"planner.enabled: sometimes": "true or false",
		"reviewer.threshold: 7":      "0 to 1",
	} {
		if _, err := prepareStudy(t, "tune: {space: {"+space+"}}"); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: %v; expected a mention of %q", space, err, expected)
		}
	}
}

func TestBaselineMayLieOutsideSpace(t *testing.T) {
	study := mustPrepareStudy(t, "tune: {space: {rounds: [1, 2]}}").newEngine()
	if baseline, nearest := study.Baseline["rounds"].Int(), study.Starts[0]["rounds"].Int(); baseline != 3 || nearest != 2 {
		t.Errorf("the baseline has %d rounds and the first start %d, expected 3 and 2", baseline, nearest)
	}
}

func TestFingerprintNamesChangedParts(t *testing.T) {
	original := mustPrepareStudy(t, "").fingerprint
	for file, expected := range map[string]string{
		"tune: {reflector: {model: thinker}}": "",
		"tune: {judge: {model: thinker}}":     "judge",
		"tune: {space: {rounds: [2, 3]}}":     "search space",
		"tune: {traits: [cost, test_share]}":  "traits",
		"setup: [make]":                       "settings",
		"{checks: [other], tune: {confirm: 3, traits: [cost, {name: diff_size, edges: [0, 9, 99]}]}}": "",
	} {
		if actual := strings.Join(mustPrepareStudy(t, file).listChanges(original), " "); actual != expected {
			t.Errorf("%s changed %q, expected %q", file, actual, expected)
		}
	}
}

func TestFingerprintCoversEveryTemplateOfTheTunedAgents(t *testing.T) {
	e := mustPrepareStudy(t, "").evaluator.(*pipelineEvaluator)
	sources := e.listPromptSources()
	for name, isCovered := range map[string]bool{
		"parts.tmpl": true, "coder/task.tmpl": true, "judge/task.tmpl": true, "planner/default": true, "marketing/task.tmpl": false,
	} {
		if (sources[name] != "") != isCovered {
			t.Errorf("%s: expected covered = %t", name, isCovered)
		}
	}
	if !strings.HasPrefix(e.fingerprint["prompts"], computeDigest(sources)) {
		t.Error("the fingerprint does not contain the digest of the templates")
	}
}

func TestEveryModelStartsBeforeOtherSettings(t *testing.T) {
	engine := mustPrepareStudy(t, "tune: {models: [plain, thinker]}").newEngine()
	plain, thinker := engine.Starts[1], engine.Starts[2]
	if plain["coder.model"].String() != "plain" || thinker["coder.model"].String() != "thinker" || thinker["planner.enabled"] != enabled {
		t.Errorf("got the starts %v", engine.Starts)
	}
	if ratio := engine.CostPrior(thinker) / engine.CostPrior(plain); ratio < 10 {
		t.Errorf("the cost prior of a model with ten times the price is %v times the other's", ratio)
	}
	i := slices.IndexFunc(engine.Space, func(p optimizer.Param) bool { return p.Name == "coder.effort" })
	if efforts := engine.Space[i].Choices; !slices.Contains(efforts, optimizer.Text("max")) ||
		slices.Contains(efforts, optimizer.Text("medium")) {
		t.Errorf("got the efforts %v, expected those that the model accepts", efforts)
	}
}

func TestComparedConfigurationsSelectModelGuidanceAndLessons(t *testing.T) {
	s := mustPrepareStudy(t, "agents: {coder: {temperature: 0.5}}")
	plan := s.Plan
	plan.Lessons, plan.Settings.Notes = []string{"Run the formatter."}, "Notes."
	plan.Guidance = map[string]map[string]string{currentGuidance: {"AGENTS.md": "Be brief."}, noGuidance: {}}
	testutil.RequireNoError(t, plan.ParseCompared([]string{"current", "model=thinker, lessons=off", "guidance=none"}, "plain"))
	s, err := s.Prepare(t.Context(), plan)
	testutil.RequireNoError(t, err)
	for i, expected := range []string{"[plain] 1 1 Notes.", "[thinker] 0 1 Notes.", "[plain] 1 0 "} {
		request := tuning.Request{Contender: s.Compared[i].Name, Params: s.Compared[i].Params}
		job, err := s.evaluator.(*pipelineEvaluator).newJob(request, s.Tasks[0])
		actual := fmt.Sprintf("%v %d %d %s", job.Settings.Agents.Models(""), len(job.Lessons), len(job.GuidanceFiles), job.Settings.Notes)
		if err != nil || actual != expected || job.GuidanceFiles == nil {
			t.Errorf("%s: got %q, %v; expected %q", request.Contender, actual, err, expected)
		}
	}
}
