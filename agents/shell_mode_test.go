package agents_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/orchestrator/orchestrator/agents"
	"github.com/orchestrator/orchestrator/agents/model"
	"github.com/orchestrator/orchestrator/agents/model/modeltest"
	"github.com/orchestrator/orchestrator/agents/sandbox"
	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/pipeline"
	"github.com/orchestrator/orchestrator/specs"
)

var greet = formatCommand("echo hello > greet.txt")

func formatCommand(command string) string { return "```bash\n" + command + "\n```\n" }

func newShellTeam(t *testing.T, responses ...string) (agents.Team, *modeltest.Server) {
	t.Helper()
	team, server := newTeam(t)
	team.Settings.Coder.Mode = agents.ModeShell
	return team, server.Say(agents.Coder, responses...)
}

func formatReplacement(search, replacement string) string {
	return "greet.txt\n<<<<<<< SEARCH\n" + search + "\n=======\n" + replacement + "\n>>>>>>> REPLACE"
}

func TestShellModeHandlesMalformedResponses(t *testing.T) {
	for name, c := range map[string]struct{ response, feedback, inDiff string }{
		"entities":            {response: formatCommand("true &amp;&amp; true"), feedback: "HTML entities"},
		"prose":               {response: "Next I would run the tests. Shall I continue?", feedback: "Nobody will answer"},
		"function call":       {response: `<tool_call>{"name": "bash", "arguments": {"command": "touch x"}}</tool_call>`, feedback: "no functions"},
		"several":             {response: formatCommand("echo one\necho two") + "invented\n" + formatCommand("touch x") + "DONE", feedback: "one\ntwo\n"},
		"says so":             {response: formatCommand("true") + formatCommand("touch x"), feedback: "Only your first"},
		"inner fence":         {response: formatCommand("cat > R.md <<'E'\n```sh\nmake\n```\nBye\nE"), inDiff: "+```sh\n+make\n+```\n+Bye\n"},
		"cut short":           {response: formatCommand("cat > x <<'E'\nhalf"), feedback: "incomplete"},
		"no here-doc":         {response: formatCommand(`echo "cout << endl" $((1<<n))`), feedback: "cout << endl 1"},
		"input":               {response: formatCommand("read name"), feedback: "no terminal"},
		"pager":               {response: formatCommand("git log"), feedback: "Start"},
		"commit":              {response: formatCommand("git commit --allow-empty"), feedback: "committed for you"},
		"background":          {response: formatCommand("sleep 999 & echo started"), feedback: "started"},
		"huge":                {response: formatCommand("seq 999999; exit 3"), feedback: "999999"},
		"binary":              {response: formatCommand(`printf '\xff\x00\xfe'; exit 3`), feedback: "Exit code 3"},
		"secret":              {response: formatCommand("env | grep -c -e OPENAI -e sk-"), feedback: "\n0"},
		"empty":               {response: "All tests pass.", feedback: "no file has been changed"},
		"a whole file":        {response: "run.sh\n" + formatCommand("touch x"), inDiff: "+touch x"},
		"a command on a file": {response: "`greet.txt`\n" + formatCommand("cat greet.txt"), feedback: "bye"},
		"search, replace":     {response: "greet.txt\n<<<<<<< SEARCH\nbye\n=======\nhi\n>>>>>>> REPLACE", feedback: "Changed greet.txt"},
		"a bad edit":          {response: "greet.txt\n<<<<<<< SEARCH\nnope\n=======\nhi\n>>>>>>> REPLACE", feedback: "Nothing was written"},
		"a protected edit":    {response: formatFile("orchestrator.yaml", "checks: [true]"), feedback: "protected"},
		"protected paths": {
			response: formatCommand(`mkdir -p .github/workflows; touch orchestrator.yaml '.github/workflows/a "b".yml'; echo kept > k`),
			feedback: `reverted: .github/workflows/a "b".yml, orchestrator.yaml`, inDiff: "+kept",
		},
		"too large": {response: formatCommand("truncate -s 101M x"), feedback: "too large"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			team, server := newShellTeam(t, c.response, greet, "DONE")
			pr, requests := runCoder(t.Context(), t, team), server.Requests(agents.Coder)
			if actual := getLastMessage(requests[1]); !strings.Contains(actual, c.feedback) || !utf8.ValidString(actual) || model.EstimateTokens(actual) > 4000 {
				t.Errorf("feedback %.300q", actual)
			}
			files := 1 + min(len(c.inDiff), 1)
			if !pr.Green() || pr.Fault != "" || len(pr.Files) != files || !strings.Contains(pr.Diff, c.inDiff) {
				t.Errorf("fault %q, diff:\n%s", pr.Fault, pr.Diff)
			}
			if len(requests) != 3 {
				t.Errorf("%d calls, the last:\n%s", len(requests), requests[len(requests)-1].Prompt())
			}
		})
	}
}

func TestShellModeSummaryMayQuoteAFile(t *testing.T) {
	team, server := newShellTeam(t, formatCommand(`printf 'hello\nthere\n' > greet.txt`), "I changed:\n"+formatFile("**greet.txt**", "hello")+"\nDONE")
	if pr := runCoder(t.Context(), t, team); !strings.Contains(pr.Diff, "+there") || len(server.Requests(agents.Coder)) != 2 {
		t.Errorf("got %+v", pr)
	}
}

func TestShellModeRemovesLinesWithAWholeFile(t *testing.T) {
	team, _ := newShellTeam(t, formatCommand(`printf 'hello\nthere\n' > greet.txt`), formatFile("greet.txt", "hello"), "DONE")
	if pr := runCoder(t.Context(), t, team); !pr.Green() || strings.Contains(pr.Diff, "+there") {
		t.Errorf("got %+v", pr)
	}
}

func TestShellModeKillsACommandAtTheTimeout(t *testing.T) {
	team, server := newShellTeam(t, formatCommand("sleep 999"))
	box, err := sandbox.New(sandbox.Options{Timeout: 200 * time.Millisecond})
	if err != nil {
		t.Fatal(err)
	}
	if team.Workspace, err = workspace.Open(t.Context(), workspace.Options{Sandbox: box}); err != nil {
		t.Fatal(err)
	}
	defer team.Workspace.Close()
	team.Settings.Coder.Steps = 2
	pr := runCoder(t.Context(), t, team)
	if actual := getLastMessage(server.Requests(agents.Coder)[1]); !strings.Contains(actual, "timed out") || !strings.Contains(pr.Fault, "2 steps") {
		t.Errorf("feedback %q, fault %q", actual, pr.Fault)
	}
}

func TestShellModeStopsACycle(t *testing.T) {
	a, b := formatCommand("date +%N"), formatCommand("ls")
	for name, c := range map[string]struct {
		responses []string
		stuck     bool
	}{
		"A A A":             {[]string{greet, a, a, a, a}, true},
		"A B A B":           {[]string{greet, a, b, a, b, a}, true},
		"tests after edits": {[]string{formatCommand("echo hello >> greet.txt"), b, formatCommand("echo hello >> greet.txt"), b, formatCommand("echo hello >> greet.txt"), b, "DONE"}, false},
	} {
		team, server := newShellTeam(t, c.responses...)
		pr, requests := runCoder(t.Context(), t, team), server.Requests(agents.Coder)
		warned := strings.Contains(getLastMessage(requests[len(requests)-1]), "repeating")
		if !pr.Green() || len(requests) != len(c.responses) || warned != c.stuck || strings.Contains(pr.Fault, "stuck") != c.stuck {
			t.Errorf("%s: %d calls, warned %v, fault %q", name, len(requests), warned, pr.Fault)
		}
	}
}

func TestShellModeContinuesAfterFailedChecks(t *testing.T) {
	team, server := newShellTeam(t, formatCommand("echo hi > greet.txt; echo x > new"), "DONE", greet, "Done.")
	team.Checks = []string{"touch litter; cat greet.txt; grep -q hello greet.txt"}
	pr := runCoder(t.Context(), t, team)
	if actual := getLastMessage(server.Requests(agents.Coder)[2]); !strings.Contains(actual, "Not finished") || !strings.Contains(actual, "\nhi") {
		t.Errorf("feedback %q", actual)
	}
	if !pr.Green() || !slices.Equal(pr.Files, []string{"greet.txt", "new"}) {
		t.Errorf("got %+v", pr)
	}
}

func TestShellHistoryFitsTheWindowAndRarelyRestarts(t *testing.T) {
	var responses []string
	for i := range 30 {
		responses = append(responses, formatCommand(fmt.Sprintf("seq %d %d", i*100, i*100+30)))
	}
	team, server := newShellTeam(t, append(responses, greet, "DONE")...)
	team.Client = newClient(t, server, model.Info{Window: 4096})
	pr, requests, restartCount := runCoder(t.Context(), t, team), server.Requests(agents.Coder), 0
	for i, r := range requests[1:] {
		if len(r.Prompt())/4+r.MaxTokens > 4096 || !strings.HasPrefix(r.Messages[1].Content, requests[0].Messages[1].Content) {
			t.Errorf("request %d is too long, or starts differently", i+1)
		}
		if !strings.HasPrefix(r.Prompt(), requests[i].Prompt()) {
			restartCount++
		}
	}
	if !pr.Green() || restartCount == 0 || restartCount > len(requests)/4 {
		t.Errorf("%d restarts in %d calls", restartCount, len(requests))
	}
}

func TestShellModeResumesInAnotherWorkspace(t *testing.T) {
	team, server := newShellTeam(t,
		formatCommand("touch gone"), formatCommand("rm gone"), formatCommand("head -c 99 /dev/urandom > a; chmod +x a; ln -s a link"), formatFile("b.txt", "b"), "DONE",
		formatCommand("test -x link && cat b.txt && echo hello $RANDOM > greet.txt"), "DONE")
	ctx := pipeline.WithJournal(t.Context(), new(pipeline.MemoryJournal))
	interrupted, cancel := context.WithCancel(ctx)
	defer cancel()
	interrupted = pipeline.WithObserver(interrupted, func(e pipeline.Event) {
		if e.Name == agents.ChecksStep && e.Kind == pipeline.Finished {
			cancel()
		}
	})
	if _, err := team.Coder()(interrupted, plan); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	var commits []string
	for range 2 {
		team.Workspace = openWorkspace(t, map[string]string{"greet.txt": "bye\n"})
		pr := runCoder(ctx, t, team)
		if commits = append(commits, pr.Commit); !pr.Green() || !slices.Equal(pr.Files, []string{"a", "b.txt", "greet.txt", "link"}) {
			t.Errorf("got %+v", pr)
		}
	}
	if calls := len(server.Requests(agents.Coder)); commits[0] != commits[1] || calls != 7 {
		t.Errorf("commits %v after %d calls", commits, calls)
	}
}

func TestOversizedChangeEndsOnlyItsRound(t *testing.T) {
	team, server := newTeam(t)
	server.Say(agents.Learner, specResponse)
	team.Settings.Coder.Mode = "own"
	team.Editors = map[string]agents.Editor{"own": func(t agents.Team, _ context.Context, plan specs.Plan) error {
		path := filepath.Join(t.Workspace.Dir(), "greet.txt")
		if len(plan.Spec.Tries) == 0 {
			return os.Truncate(path, 101<<20)
		}
		return os.WriteFile(path, []byte("hello\n"), 0o644)
	}}
	review := deliverIdea(t, team)
	if tries := review.PR.Plan.Spec.Tries; !review.Approved() || len(tries) != 1 || !strings.Contains(tries[0].Comments[0].Body, "too large") {
		t.Errorf("got %+v", review)
	}
}
