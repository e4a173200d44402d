package study

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/orchestrator/orchestrator/agents"
	"github.com/orchestrator/orchestrator/internal/report"
	"github.com/orchestrator/orchestrator/internal/runs"
	"github.com/orchestrator/orchestrator/optimizer"
	"github.com/orchestrator/orchestrator/prompts"
	"github.com/orchestrator/orchestrator/store"
	"github.com/orchestrator/orchestrator/tuning"
)

// ErrNoArchive reports a repository that has not been tuned.
var ErrNoArchive = errors.New("there is no archive here yet: create one with orchestrator tune --tasks FILE")

// Archive is the result of a study, with everything that is needed to adopt a trial. It contains no tasks.
type Archive struct {
	// Study is the ID of the study's run.
	Study string `json:"study"`
	// Project is the directory of the settings file, relative to the repository root.
	Project string `json:"project,omitempty"`
	// Agents are the settings to which each trial's parameters are applied.
	Agents agents.Settings `json:"agents"`
	// FileAgents is [Plan.FileAgents].
	FileAgents *agents.Settings `json:"file_agents,omitempty"`
	// DefaultModel is [Plan.DefaultModel].
	DefaultModel string `json:"default_model,omitempty"`
	// Prompts are the repository's prompt files when the study was created.
	Prompts map[string]string `json:"prompts,omitempty"`
	// Program has the parameters and the initial texts of a tuned program. It is nil for the pipeline.
	Program *Program `json:"program,omitempty"`
	// BaselineName is the name of the first configuration of a comparison. It is empty for a search.
	BaselineName string        `json:"baseline_name,omitempty"`
	Result       tuning.Result `json:"result"`
}

func newArchive(run store.Run, plan Plan, result tuning.Result) Archive {
	archive := Archive{Study: run.ID, Project: plan.Settings.Project, Result: result}
	if len(plan.Compared) > 0 {
		archive.BaselineName = plan.Compared[0].Name
	}
	if plan.Program != nil {
		archive.Program = &Program{Space: plan.Program.Space}
		return archive
	}
	archive.Agents, archive.FileAgents, archive.Prompts = plan.Settings.Agents, plan.FileAgents, plan.Settings.Prompts
	archive.DefaultModel = plan.DefaultModel
	// The run's usage includes evaluations that were killed before they reported to the engine.
	usage := runs.NewView(run).Usage
	archive.Result.Spending.Spent = convertUsage(usage)
	archive.Result.Spending.Spent.Tokens = usage.Tokens()
	if usage.Assumed {
		archive.Result.Warnings = append(slices.Clone(result.Warnings),
			"a model has no known price, so its costs are at an assumed one; see orchestrator doctor")
	}
	return archive
}

// LoadArchive returns the archive of the study run, which may still be running, or [ErrNoArchive].
func LoadArchive(ctx context.Context, db *store.Store, run store.Run) (Archive, error) {
	if run.Kind != Kind {
		return Archive{}, fmt.Errorf("run %s has the kind %q: expected a study", run.ID, run.Kind)
	}
	stored, err := loadDocument[storedPlan](ctx, db, run.ID, planDocument)
	if err != nil {
		return Archive{}, err
	}
	result, err := tuning.Report(ctx, studyStore{db: db, id: run.ID})
	if errors.Is(err, tuning.ErrNoStudy) {
		err = ErrNoArchive
	}
	if result.Stop == tuning.Running && run.Status == store.Interrupted {
		result.Stop = tuning.Interrupted
	}
	return newArchive(run, stored.Plan, result), err
}

// FindLatest returns the latest archive of the repository at dir that has a result and satisfies accept. If the store
// has none, it returns the archive that is saved in dir.
func FindLatest(ctx context.Context, db *store.Store, dir string, accept func(Archive) bool) (Archive, error) {
	studies, err := listStudies(ctx, db, dir)
	if err != nil {
		return Archive{}, err
	}
	for _, run := range studies {
		archive, err := LoadArchive(ctx, db, run)
		if err != nil && !errors.Is(err, ErrNoArchive) {
			return archive, err
		}
		hasResult := len(archive.Result.Elites) > 0 || archive.Result.Recommendation.OverLimit
		if hasResult && archive.BaselineName == "" && accept(archive) {
			return archive, nil
		}
	}
	archive, err := ReadArchive(dir)
	if err == nil && !accept(archive) {
		return Archive{}, ErrNoArchive
	}
	return archive, err
}

// baselineTrial is the ID of the trial with the settings that a study started from.
const baselineTrial = 1

// BaselineChangesModels reports whether --model gave the baseline of a search other models than the settings select.
func (a Archive) BaselineChangesModels() bool {
	if a.FileAgents == nil || a.BaselineName != "" {
		return false
	}
	configured, measured := a.FileAgents.Agents(), a.Agents.Agents()
	return slices.ContainsFunc(tunedAgents, func(name string) bool {
		return cmp.Or(configured[name].Model, a.FileAgents.Model, a.DefaultModel) != cmp.Or(measured[name].Model, a.Agents.Model)
	})
}

// SelectTrials returns the configuration that name selects: a trial's number, "cheapest" or "best". The cheapest is
// the elite of least cost that solved any task. The best is the study's recommendation: the baseline if no gain was
// shown, and several trials, in order, if a cascade is recommended.
func (a Archive) SelectTrials(name string) ([]tuning.Trial, error) {
	if len(a.Result.Trials) == 0 {
		return nil, errors.New("the archive has no trials yet: let orchestrator tune run for longer")
	}
	id, _ := strconv.Atoi(strings.TrimPrefix(name, "#")) // no trial has the ID 0
	ids := []int{id}
	switch recommendation := a.Result.Recommendation; {
	case strings.EqualFold(name, "best") && recommendation.OverLimit:
		return nil, fmt.Errorf("study %s recommends no trial, and the current settings exceed its --task-limit. %s", a.Study, recommendation.Reason)
	case strings.EqualFold(name, "best") && !recommendation.Change:
		ids = []int{baselineTrial}
	case strings.EqualFold(name, "best") && len(recommendation.Steps) > 0:
		ids = recommendation.Steps
	case strings.EqualFold(name, "best"):
		ids = []int{recommendation.Trial}
	case strings.EqualFold(name, "cheapest") && len(a.listElites()) > 0:
		elites := a.listElites()
		ids = []int{elites[max(slices.IndexFunc(elites, func(t tuning.Trial) bool { return t.Solved > 0 }), 0)].ID}
	}
	if trials := a.findTrials(ids); len(trials) > 0 {
		return trials, nil
	}
	return nil, fmt.Errorf("study %s has no trial %q: expected best, cheapest or a number from orchestrator archive list", a.Study, name)
}

// listElites returns the elites' trials in ascending order of cost.
func (a Archive) listElites() []tuning.Trial {
	var ids []int
	for _, elite := range a.Result.Elites {
		ids = append(ids, elite.Trial)
	}
	return slices.SortedStableFunc(slices.Values(a.findTrials(ids)), func(x, y tuning.Trial) int {
		return cmp.Compare(x.Traits[tuning.CostTrait], y.Traits[tuning.CostTrait])
	})
}

func (a Archive) findTrials(ids []int) (found []tuning.Trial) {
	for _, id := range ids {
		if i := slices.IndexFunc(a.Result.Trials, func(t tuning.Trial) bool { return t.ID == id }); i >= 0 {
			found = append(found, a.Result.Trials[i])
		}
	}
	return found
}

// SelectCascade returns the trials of a cascade, cheapest first: those that the held-out comparison measured, or else
// the cheapest, the median and the best of the Pareto set.
func (a Archive) SelectCascade() ([]tuning.Trial, error) {
	if a.Result.HeldOut != nil {
		for _, row := range a.Result.HeldOut.Rows {
			if trials := a.findTrials(row.Steps); row.Role == tuning.CascadeRole && len(trials) > 0 {
				return trials, nil
			}
		}
	}
	front := slices.DeleteFunc(a.findTrials(a.Result.Front), func(t tuning.Trial) bool { return t.Solved == 0 })
	switch n := len(front); {
	case n == 0:
		return a.SelectTrials("best")
	case n > 3:
		return []tuning.Trial{front[0], front[n/2], front[n-1]}, nil
	}
	return front, nil
}

// Report returns the presentation of the archive of the repository at dir, without the evaluations' details.
func (a Archive) Report(dir string) report.Report {
	r := report.Report{Title: "Tuning of " + filepath.Base(dir), StudyID: a.Study, BaselineName: a.BaselineName, Result: a.Result}
	if a.BaselineName != "" {
		r.Title = "Comparison in " + filepath.Base(dir)
	}
	if a.Program != nil {
		r.IsProgram = true
		for _, name := range slices.Sorted(maps.Keys(a.Program.Texts)) {
			r.Texts = append(r.Texts, tuning.Choice{Param: name, Name: prompts.Default, Text: a.Program.Texts[name]})
		}
		return r
	}
	r.FixedParams, r.BaselineChangesModels = getParams(a.Agents), a.BaselineChangesModels()
	library, _ := prompts.New(a.Prompts) // validated when the study was created
	for _, agent := range tunedAgents {
		for _, variant := range library.Variants(agent) {
			source, _ := library.Text(agent, variant) // the variant exists
			r.Texts = append(r.Texts, tuning.Choice{Param: agent + ".prompt", Name: variant, Text: source})
		}
	}
	return r
}

// LoadReport is [Archive.Report] with the evaluations' details from db, truncated to about maxBytes in total.
func (a Archive) LoadReport(ctx context.Context, db *store.Store, dir string, maxBytes int) (r report.Report, err error) {
	r = a.Report(dir)
	r.Details, err = a.loadAllDetails(ctx, db, maxBytes)
	return r, err
}

// Overview is an archive as commands print it in JSON. Trials is a count, and History has the trials.
type Overview struct {
	ID string `json:"id"`
	tuning.Result
	Trials  int               `json:"trials"`
	Elites  []optimizer.Elite `json:"elites"`
	History []tuning.Trial    `json:"history"`
	Tokens  int               `json:"tokens"`
	CostUSD *float64          `json:"cost_usd"`
}

// Overview returns the archive's JSON form.
func (a Archive) Overview() Overview {
	spent := a.Result.Spending.Spent
	overview := Overview{
		ID: a.Study, Result: a.Result, Trials: len(a.Result.Trials), History: a.Result.Trials,
		Elites: append([]optimizer.Elite{}, a.Result.Elites...), Tokens: spent.Tokens,
	}
	if !spent.Unpriced && (spent.Tokens > 0 || spent.USD > 0) {
		overview.CostUSD = &spent.USD
	}
	return overview
}
