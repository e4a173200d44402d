package study

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/orchestrator/orchestrator/agents"
	"github.com/orchestrator/orchestrator/internal/config"
	"github.com/orchestrator/orchestrator/internal/testutil"
	"github.com/orchestrator/orchestrator/optimizer"
	"github.com/orchestrator/orchestrator/store/storetest"
	"github.com/orchestrator/orchestrator/tuning"
)

// newTestArchive returns an archive whose trial 2 changes rounds, and whose trial 3 changes coder.mode.
func newTestArchive() Archive {
	archive := Archive{Study: "abc", Agents: agents.Settings{Model: "large", Rounds: 2}, FileAgents: &agents.Settings{Rounds: 2}}
	archive.Result.Trials = []tuning.Trial{
		{ID: 1, Origin: tuning.FromBaseline},
		{ID: 2, Params: optimizer.Params{"rounds": optimizer.Number(1)}},
		{ID: 3, Params: optimizer.Params{"coder.mode": optimizer.Text("whole")}},
	}
	archive.Result.Best = &optimizer.Elite{Trial: 3}
	return archive
}

func TestBestIsTheRecommendation(t *testing.T) {
	archive := newTestArchive()
	for expectedID, recommendation := range map[int]tuning.Recommendation{
		1: {}, 2: {Change: true, Trial: 2}, 3: {Change: true, Steps: []int{3, 1}},
	} {
		archive.Result.Recommendation = recommendation
		trials, err := archive.SelectTrials("Best")
		if err != nil || trials[0].ID != expectedID || len(trials) != max(len(recommendation.Steps), 1) {
			t.Errorf("%+v: got %+v, %v", recommendation, trials, err)
		}
	}
}

func TestAdoptKeepsLaterEditsOrNamesConflicts(t *testing.T) {
	const edited = "agents:\n  rounds: 2 # enough\n  # stricter since the incident\n  reviewer: {threshold: 0.9}\n"
	db, archive := storetest.Open(t, storetest.SQLite(t)), newTestArchive()
	adopt := func(dir string, trialID int) (string, error) {
		current, err := config.Load(os.DirFS(dir))
		testutil.RequireNoError(t, err)
		_, adoptErr := archive.Adopt(t.Context(), db, dir, current, archive.Result.Trials[trialID-1])
		text, err := os.ReadFile(filepath.Join(dir, config.FileName))
		testutil.RequireNoError(t, err)
		return string(text), adoptErr
	}
	newRepository := func(settings string) string {
		dir := t.TempDir()
		testutil.RequireNoError(t, os.WriteFile(filepath.Join(dir, config.FileName), []byte(settings), 0o600))
		return dir
	}

	dir := newRepository(edited)
	if text, err := adopt(dir, 2); err != nil || text != strings.Replace(edited, "2", "1", 1)+"  model: large\n" {
		t.Errorf("trial 2: got %q, %v", text, err)
	}
	// The value that the first adoption wrote is not an edit by the user.
	if text, err := adopt(dir, 3); err != nil || text != edited+"  model: large\n  coder:\n    mode: whole\n" {
		t.Errorf("trial 3: got %q, %v", text, err)
	}
	const conflicting = "agents: {rounds: 5}\n"
	if text, err := adopt(newRepository(conflicting), 2); err == nil || !strings.Contains(err.Error(), "agents.rounds") ||
		text != conflicting {
		t.Errorf("got %q, %v; expected an error that names agents.rounds", text, err)
	}
}

func TestAdoptInProjectOverridesRootSettings(t *testing.T) {
	dir, db := t.TempDir(), storetest.Open(t, storetest.SQLite(t))
	const root = "agents:\n  model: small\n  coder: {model: big, mode: whole, effort: high, max_tokens: 900}\n"
	testutil.RequireNoError(t, os.Mkdir(filepath.Join(dir, "api"), 0o700))
	testutil.RequireNoError(t, os.WriteFile(filepath.Join(dir, config.FileName), []byte(root), 0o600))
	testutil.RequireNoError(t, os.WriteFile(filepath.Join(dir, "api", config.FileName), []byte("checks: [make]\n"), 0o600))
	current, err := config.LoadProject(os.DirFS(dir), "api")
	testutil.RequireNoError(t, err)
	archive := Archive{Study: "abc", Agents: current.Agents, FileAgents: new(current.Agents)}
	for _, params := range []optimizer.Params{{"coder.model": optimizer.Text("small"), "coder.mode": optimizer.Text("auto")}, {}} {
		trial := tuning.Trial{Params: params}
		_, err := archive.Adopt(t.Context(), db, dir, current, trial)
		testutil.RequireNoError(t, err)
		current, err = config.LoadProject(os.DirFS(dir), "api")
		testutil.RequireNoError(t, err)
		expected, err := archive.GetSettings(trial)
		testutil.RequireNoError(t, err)
		if !maps.Equal(getParams(current.Agents), getParams(expected)) || current.Agents.Coder.MaxTokens != expected.Coder.MaxTokens {
			t.Errorf("got %+v, expected %+v", current.Agents, expected)
		}
	}
}

func TestHeadlineNamesBaselineWithOtherModels(t *testing.T) {
	archive := newTestArchive()
	archive.Result.Stop = tuning.Finished
	for defaultModel, expected := range map[string]string{"large": "Keep the current", "small": "Switch to trial 1, with model large"} {
		archive.DefaultModel = defaultModel
		if summary := archive.Report("repo").RenderSummary(100); !strings.Contains(summary, expected) {
			t.Errorf("got %q, expected %q", summary, expected)
		}
	}
}
