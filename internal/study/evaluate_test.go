package study

import (
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/orchestrator/orchestrator/agents"
	"github.com/orchestrator/orchestrator/agents/model"
	"github.com/orchestrator/orchestrator/agents/model/modeltest"
	"github.com/orchestrator/orchestrator/agents/sandbox"
	"github.com/orchestrator/orchestrator/internal/runs"
	"github.com/orchestrator/orchestrator/internal/tasks"
	"github.com/orchestrator/orchestrator/internal/testutil"
	"github.com/orchestrator/orchestrator/pipeline"
	"github.com/orchestrator/orchestrator/store/storetest"
)

type script = map[string]modeltest.Reply

func newReply(text string) modeltest.Reply {
	return modeltest.Reply{Text: text, Input: 4000, Output: 1000}
}

func newSandbox(t *testing.T, options sandbox.Options) *sandbox.Sandbox {
	t.Helper()
	box, err := sandbox.New(options)
	testutil.RequireNoError(t, err)
	return box
}

// newGreetingJob returns a job, decoded from JSON, that takes one call each of the coder, the reviewer and the judge.
func newGreetingJob(t *testing.T, overrides script) (runs.Host, Job) {
	t.Helper()
	server := modeltest.New(t)
	for agent, reply := range (script{
		agents.Coder:    newReply("greet.txt\n```\nhello\n```"),
		agents.Reviewer: newReply(`{"score": 9, "verdict": "merge"}`),
		agents.Judge:    newReply(`{"score": 8}`),
	}) {
		if override, found := overrides[agent]; found {
			reply = override
		}
		server.Queue(agent, reply)
	}
	job := Job{Study: "study", Task: tasks.Task{
		ID: "greet", Idea: "Say hello.", Checks: []string{"sh test.sh"},
		Files: map[string]string{"test.sh": "test -s greet.txt"}, Hidden: map[string]string{"test.sh": "echo SECRET; grep -q hello greet.txt"},
	}}
	job.Settings.Agents.Rounds = 1
	job.Settings.Agents.Productor.Enabled, job.Settings.Agents.Planner.Enabled = new(false), new(false)
	data, err := json.Marshal(job)
	var decoded Job
	testutil.RequireNoError(t, errors.Join(err, json.Unmarshal(data, &decoded)))
	return runs.Host{Client: server.Client(), Sandbox: newSandbox(t, sandbox.Options{}),
		Store: storetest.Open(t, storetest.SQLite(t))}, decoded
}

func TestCostExcludesJudgeAndIncludesReusedSteps(t *testing.T) {
	t.Parallel()
	host, job := newGreetingJob(t, nil)
	ctx := pipeline.WithJournal(t.Context(), new(pipeline.MemoryJournal))
	for _, spentTokens := range []int{15_000, 0} {
		outcome, err := Evaluate(ctx, host, job)
		if err != nil || outcome.Score != 0.8 || !outcome.Solved || outcome.Cost.Tokens != 10_000 || outcome.Scoring.Tokens != 5000 ||
			outcome.Spent.Tokens != spentTokens || outcome.Traits[diffSizeTrait] != 1 || outcome.Traits[roundsTrait] != 1 || outcome.Duration <= 0 {
			t.Errorf("got %+v, %v; expected %d tokens spent", outcome, err, spentTokens)
		}
		details, err := LoadDetails(ctx, host.Store, job.Study, job.Key)
		if err != nil || !strings.Contains(details.Diff, "+hello") || !strings.Contains(details.Transcript, `"verdict": "merge"`) {
			t.Errorf("got the details %+v, %v; expected the diff and the reviewer's response", details, err)
		}
	}
}

func TestOnlyDeliveredChangesAreSolvedAndOutagesHaveNoScore(t *testing.T) {
	outage := modeltest.Reply{Status: http.StatusServiceUnavailable}
	rejection := newReply(`{"score": 2, "verdict": "comment", "comments": [{"body": "Rename it."}]}`)
	for name, c := range map[string]struct {
		script                      script
		deliveryTokens, studyTokens int
		hasLongIdea                 bool
		score                       float64
		err                         error
	}{
		"correct but rejected": {script: script{agents.Reviewer: rejection}, score: 0.1},
		"unparsable review":    {script: script{agents.Reviewer: newReply("hm")}, score: 0.1},
		"unparsable code":      {script: script{agents.Coder: newReply("hm")}},
		"wrong code":           {script: script{agents.Coder: newReply("greet.txt\n```\nbye\n```")}, score: 0.1},
		"delivery cap":         {deliveryTokens: 5000, score: 0.1},
		"prompt too long":      {hasLongIdea: true},
		"study cap":            {studyTokens: 5000, err: model.ErrBudget},
		"reviewer outage":      {script: script{agents.Reviewer: outage}, err: model.ErrUnavailable},
		"judge outage":         {script: script{agents.Judge: outage}, err: model.ErrUnavailable},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			host, job := newGreetingJob(t, c.script)
			job.Caps.Tokens = c.deliveryTokens
			if c.hasLongIdea {
				job.Task.Idea = strings.Repeat("Say hello. ", 200_000)
			}
			ctx := model.WithAccount(t.Context(), model.NewBudget(model.Limits{Tokens: c.studyTokens}, model.Usage{}))
			outcome, err := Evaluate(ctx, host, job)
			if !errors.Is(err, c.err) || outcome.Score != c.score || outcome.Solved || (outcome.Spent.Tokens == 0) != c.hasLongIdea {
				t.Errorf("got %+v, %v; expected an unsolved task with the score %v", outcome, err, c.score)
			}
			details, err := LoadDetails(ctx, host.Store, job.Study, job.Key)
			if err != nil || strings.Contains(details.Feedback+details.Transcript, "SECRET") {
				t.Errorf("got the details %+v, %v; expected no output of the hidden tests", details, err)
			}
		})
	}
}

func TestReviewerAloneSignalRequiresVerdict(t *testing.T) {
	for name, c := range map[string]struct {
		script                script
		isDisabled            bool
		hasSignal, isApproved bool
	}{
		"approves": {hasSignal: true, isApproved: true},
		"rejects": {script: script{agents.Reviewer: newReply(`{"score": 2, "verdict": "comment", "comments": [{"body": "No."}]}`)},
			hasSignal: true},
		"unparsable":   {script: script{agents.Reviewer: newReply("hm")}},
		"failed check": {script: script{agents.Coder: newReply("other.txt\n```\nhello\n```")}},
		"disabled":     {isDisabled: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			host, job := newGreetingJob(t, c.script)
			job.Settings.Agents.Reviewer.Enabled = new(!c.isDisabled)
			outcome, err := Evaluate(t.Context(), host, job)
			if isApproved, hasSignal := outcome.Signals[reviewerAloneSignal]; err != nil || hasSignal != c.hasSignal || isApproved != c.isApproved {
				t.Errorf("got %+v, %v", outcome.Signals, err)
			}
		})
	}
}

func TestJobHidesTasksFileFromChecks(t *testing.T) {
	t.Parallel()
	host, job := newGreetingJob(t, nil)
	directory := t.TempDir()
	host.Sandbox = newSandbox(t, sandbox.Options{ReadOnly: []string{directory}})
	path := filepath.Join(directory, "tasks.jsonl")
	testutil.RequireNoError(t, os.WriteFile(path, []byte("SECRET"), 0o600))
	for tasksFile, isReadable := range map[string]bool{"": true, path: false} {
		job.TasksFile = tasksFile
		w, err := job.openWorkspace(t.Context(), host)
		testutil.RequireNoError(t, err)
		result, err := w.Run(t.Context(), "cat "+path)
		testutil.RequireNoError(t, errors.Join(err, w.Close()))
		if strings.Contains(result.Output, "SECRET") != isReadable {
			t.Errorf("with TasksFile %q, cat printed %q", tasksFile, result.Output)
		}
	}
}

func TestFailedCallCountsOnlyAfterTimeCap(t *testing.T) {
	for limit, expectedCalls := range map[model.Duration]int{model.Duration(time.Minute): 1, model.DefaultTime: 0, model.Unlimited: 0} {
		budget := deliveryBudget{startTime: time.Now().Add(-time.Hour), Budget: model.NewBudget(model.Limits{Time: limit}, model.Usage{})}
		reservation, err := budget.Reserve(t.Context(), model.ReservationRequest{})
		testutil.RequireNoError(t, err)
		testutil.RequireNoError(t, reservation.Settle(t.Context(), model.Charge{Usage: model.Usage{Calls: 1}, Failed: true}))
		if budget.Total().Calls != expectedCalls {
			t.Errorf("one hour into a cap of %v: got %+v, expected %d calls", limit, budget.Total(), expectedCalls)
		}
	}
}

func TestTemperatureThatEndpointRejectedDoesNotStopStudy(t *testing.T) {
	t.Parallel()
	host, job := newGreetingJob(t, nil)
	server := modeltest.New(t).Say(agents.Reviewer, `{"score": 9, "verdict": "merge"}`).Say(agents.Judge, `{"score": 8}`)
	server.Handle(agents.Coder, func(request modeltest.Request) modeltest.Reply {
		if strings.Contains(string(request.Body), `"temperature"`) {
			return modeltest.Reply{Status: http.StatusBadRequest, Text: "Unsupported parameter: 'temperature' is not supported with this model."}
		}
		return newReply("greet.txt\n```\nhello\n```")
	})
	host.Client, job.Settings.Agents.Coder.Temperature = server.Client(), new(0.7)
	for range 2 {
		if outcome, err := Evaluate(t.Context(), host, job); err != nil || !outcome.Solved {
			t.Fatalf("got %+v, %v", outcome, err)
		}
	}
	if callCount := len(server.Requests(agents.Coder)); callCount != 3 {
		t.Errorf("the coder got %d requests, expected one rejected and two accepted", callCount)
	}
}

func TestEditsOfTestsAndBuildFilesAreGraded(t *testing.T) {
	const baseTest = "import calc\ndef test_zero():\n    assert calc.double(0) == 0, 'zero'\ntest_zero()\n"
	const newTest, build = "import calc\nassert calc.double(2) == 4\n", "project(calc)\n"
	updatedTest := strings.Replace(baseTest, "(0) == 0", "(0) == 1", 1)
	for name, c := range map[string]struct {
		change, hidden tree
		isSolved       bool
	}{
		"reworded test": {tree{"test_calc.py": strings.Replace(baseTest, "'zero'", "'0'", 1)}, tree{"test_hidden.py": newTest}, true},
		"emptied test":  {tree{"test_calc.py": "def test_zero():\n    pass\n"}, tree{"test_calc.py": baseTest + newTest}, false},
		"updated test": {tree{"calc.py": "def double(n): return 2 * n or 1\n", "test_calc.py": updatedTest},
			tree{"test_calc.py": updatedTest}, true},
		"registered test": {tree{"test_new.py": newTest, "CMakeLists.txt": build + "add_test(new test_new.py)\n"},
			tree{"test_hidden.py": newTest}, true},
		"replaced build file": {tree{"test_new.py": newTest, "CMakeLists.txt": "add_test(new test_new.py)\n"},
			tree{"test_hidden.py": newTest}, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			files, response := tree{"calc.py": "def double(n): return 2 * n\n"}, ""
			maps.Copy(files, c.change)
			for name, text := range files {
				response += name + "\n```\n" + text + "```\n\n"
			}
			host, job := newGreetingJob(t, script{agents.Coder: newReply(response)})
			job.Settings.Agents.Coder.Mode, job.Settings.Allow = agents.ModeWhole, []string{"CMakeLists.txt"}
			job.Task.Checks, job.Task.Hidden = []string{"cat test_*.py | python3 -B -"}, c.hidden
			job.Task.Files = tree{"calc.py": "def double(n): return n\n", "test_calc.py": baseTest, "CMakeLists.txt": build}
			if outcome, err := Evaluate(t.Context(), host, job); err != nil || outcome.Solved != c.isSolved {
				details, _ := LoadDetails(t.Context(), host.Store, job.Study, job.Key)
				t.Errorf("got %+v, %v: %s", outcome, err, details.Feedback)
			}
		})
	}
}

func TestZeroRunCapIsRejected(t *testing.T) {
	t.Parallel()
	host, job := newGreetingJob(t, nil)
	job.Settings.Agents.Model = "gpt-4o"
	for key, caps := range map[string]model.Limits{"budget.usd": {USD: model.NoUSD}, "budget.tokens": {Tokens: model.NoTokens}} {
		_, err := Tuner{Host: host}.Prepare(t.Context(), Plan{Tasks: []tasks.Task{job.Task}, Settings: job.Settings, RunCaps: caps})
		if err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("got %v, expected an error that names %s", err, key)
		}
	}
}
