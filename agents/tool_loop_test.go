package agents_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/orchestrator/orchestrator/agents"
	"github.com/orchestrator/orchestrator/agents/model"
	"github.com/orchestrator/orchestrator/agents/model/modeltest"
	"github.com/orchestrator/orchestrator/pipeline"
)

// newCall returns a call of tool with string arguments, given as alternating keys and values.
func newCall(tool string, keysAndValues ...string) model.ToolCall {
	arguments := map[string]string{}
	for pair := range slices.Chunk(keysAndValues, 2) {
		arguments[pair[0]] = pair[1]
	}
	encoded, _ := json.Marshal(arguments)
	return modeltest.Call(tool, string(encoded))
}

func newTurn(calls ...model.ToolCall) modeltest.Reply { return modeltest.Reply{ToolCalls: calls} }

var (
	greetCall  = newCall("edit", "path", "greet.txt", "old_text", "bye", "new_text", "hello")
	finishCall = newCall("finish", "status", "done", "summary", "It says hello now.")
)

func newToolTeam(t *testing.T, files map[string]string, turns ...modeltest.Reply) (agents.Team, *modeltest.Server) {
	t.Helper()
	team, server := newTeam(t, files)
	team.Client = server.ToolClient()
	return team, server.Queue(agents.Coder, turns...)
}

func TestToolLoopDeliversOnEveryProtocol(t *testing.T) {
	for _, api := range []model.API{model.APIChat, model.APIResponses, model.APIMessages} {
		t.Run(string(api), func(t *testing.T) {
			t.Parallel()
			team, server := newToolTeam(t, nil,
				newTurn(newCall("bash", "command", "cat greet.txt"), newCall("read", "path", "greet.txt")), newTurn(greetCall, finishCall))
			server.Emulate(model.Price{Input: 2, Output: 10}) // rejects a history that a provider would reject
			team.Client, _ = model.New(server.ConfigFor(api))
			review, requests := deliverIdea(t, team), server.Requests(agents.Coder)
			if !review.Approved() || review.PR.Summary != "It says hello now." || len(requests) != 2 {
				t.Fatalf("after %d calls: %+v", len(requests), review)
			}
			if results := requests[1].Results(); results[0].Content != "Exit code 0\nbye" || results[1].Content != "greet.txt, lines 1-1 of 1\nbye" {
				t.Errorf("results %+v", results)
			}
		})
	}
}

func TestToolCallResults(t *testing.T) {
	t.Parallel()
	files := map[string]string{
		"long.txt": strings.Repeat("a line of several words\n", 5000) + "the end\n", "twice.txt": "x\ny\nx\n", "dos.txt": "a\r\nb\r\n",
		"data.json": `{"a": 1}`, ".gitignore": "lib/\n", ".env": "DB_PASSWORD=hunter2hunter2\n", "empty.txt": "", "directory/a.txt": "a",
		"latin1.txt": "caf\xe9\n", "line.txt": strings.Repeat("a", 99),
	}
	cases := []struct {
		call     model.ToolCall
		expected string
	}{
		{modeltest.Call("read", `{"path": "long.txt", "offset": 5000, "limit": 9}`), "lines 5000-5001 of 5001\na line of several words\nthe end"},
		{newCall("read", "path", "long.txt"), "continue with offset"},
		{modeltest.Call("read", `{"path": "twice.txt", "offset": 9}`), "has 3 lines"},
		{newCall("read", "path", "empty.txt"), "is empty"},
		{newCall("read", "path", "missing.txt"), "does not exist"},
		{newCall("read", "path", "directory"), "not a regular file"},
		{newCall("read", "path", "../outside.txt"), "outside the repository"},
		{newCall("read", "path", "/workspace/greet.txt"), "bye"},
		{newCall("read", "path", ".env"), "DB_PASSWORD="},
		{newCall("bash", "command", "cat .env; git show HEAD:.env"), "DB_PASSWORD="},
		{newCall("bash", "command", "seq 99999; exit 3"), "Exit code 3\n1\n"},
		{newCall("bash", "cmd", "ls"), `"command"`},
		{modeltest.Call("bash", `{"command": "ls`), "not valid JSON"},
		{newCall("search", "query", "x"), "expected one of bash, read, edit, write, finish"},
		{newCall("edit", "path", "twice.txt", "old_text", "x", "new_text", "z"), "first at line 1 and last at line 3"},
		{newCall("edit", "path", "twice.txt", "old_text", "  y\nq", "new_text", "z"), "at line 2"},
		{newCall("edit", "path", "twice.txt", "old_text", "y"), "new_text"},
		{newCall("edit", "path", "twice.txt", "old_text", "y\n", "new_text", ""), "Wrote twice.txt"},
		{newCall("edit", "path", "dos.txt", "old_text", "a\nb", "new_text", "a\nc"), "Wrote dos.txt"},
		{newCall("edit", "path", "data.json", "old_text", "}", "new_text", ",}"), "was valid JSON"},
		{newCall("write", "path", "data.json", "content", `{"a": 2}`), "Wrote data.json"},
		{newCall("write", "path", "long.txt", "content", "# rest unchanged\n"), "drops or abbreviates"},
		{newCall("write", "path", "latin1.txt", "content", "caf\ufffd\nb\n"), "is not UTF-8"},
		{newCall("write", "path", "line.txt", "content", "a[... omitted: 97 bytes of this line ...]b"), "left out"},
		{newCall("write", "path", "src/lib/util.ts", "content", "x"), "ignored by git"},
		{newCall("write", "path", "orchestrator.yaml", "content", "x"), "protected"},
		{newCall("write", "path", ".git/config", "content", "x"), ".git"},
		{newCall("write", "path", "new/__init__.py", "content", ""), "Wrote new/__init__.py"},
		{newCall("finish", "status", "finished"), "done"},
		{finishCall, "an earlier call in this response failed"},
	}
	var calls []model.ToolCall
	for _, c := range cases {
		calls = append(calls, c.call)
	}
	team, server := newToolTeam(t, files, newTurn(calls...), newTurn(greetCall, finishCall))
	pr, request := runCoder(t.Context(), t, team), server.Requests(agents.Coder)[1]
	for i, result := range request.Results() {
		if !strings.Contains(result.Content, cases[i].expected) {
			t.Errorf("%+v: result %.200q, expected %q", cases[i].call, result.Content, cases[i].expected)
		}
	}
	if strings.Contains(string(request.Body), "hunter2") {
		t.Error("the value in .env reached the model")
	}
	expectedFiles := []string{"data.json", "dos.txt", "greet.txt", "new/__init__.py", "twice.txt"}
	if !pr.Green() || !slices.Equal(pr.Files, expectedFiles) || !strings.Contains(pr.Diff, "+c\r\n") {
		t.Errorf("checks %+v, diff:\n%s", pr.Checks, pr.Diff)
	}
}

func TestFinishIsRejectedUntilTheChangeIsComplete(t *testing.T) {
	finish := newTurn(finishCall)
	for name, c := range map[string]struct {
		command, rejection string
		callCount          int
		isApproved         bool
	}{
		"no change":                     {"true", "no file has been changed", 2, false},
		"failed check":                  {"echo hi > greet.txt", "grep -q hello", 4, false},
		"invalid JSON":                  {"echo hello > greet.txt; echo { > data.json", "was valid JSON", 4, false},
		"ignored file":                  {`mkdir -p src/lib; touch src/lib/util.ts; echo 'hello "./lib/util"' > greet.txt`, "src/lib/util.ts", 2, false},
		"renamed, invalid JSON":         {"echo hello > greet.txt; mv list.json moved.json; sed -i '$d' moved.json", "was valid JSON", 4, false},
		"omitted lines":                 {"echo hello > greet.txt; echo '# ... rest unchanged' > long.py", "replaces a part of long.py", 4, false},
		"moved to build output":         {`mkdir dist; mv long.py dist; echo 'hello dist/long.py' > greet.txt`, "dist/long.py", 2, false},
		"moved to an ignored directory": {"mkdir lib; mv long.py lib; echo hello > greet.txt", "lib/long.py", 2, true},
		"converted file":                {`mkdir dist; cp long.py dist; mv long.py long.ts; echo 'hello "./long"' > greet.txt`, "", 1, true},
		"compiled file":                 {`touch a.ts a.js; echo 'hello "./a"' > greet.txt`, "", 1, true},
		"build output":                  {`mkdir dist; touch dist/app.js; echo 'hello dist/app.js' > greet.txt`, "", 1, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			files := map[string]string{
				"data.json": "{}", "list.json": "[\n\"first\",\n\"second\"\n]\n", "long.py": strings.Repeat("x = 1\n", 20), ".gitignore": "lib/\ndist/\n*.js\n",
			}
			team, server := newToolTeam(t, files, newTurn(newCall("bash", "command", c.command), finishCall), finish)
			team.Settings.Rounds = 1
			review, requests := deliverIdea(t, team), server.Requests(agents.Coder)
			if review.Approved() != c.isApproved || len(requests) != c.callCount {
				t.Errorf("approved %v after %d calls", review.Approved(), len(requests))
			}
			if message := getLastMessage(requests[len(requests)-1]); !strings.Contains(message, c.rejection) {
				t.Errorf("last message %q, expected %q", message, c.rejection)
			}
		})
	}
}

func TestTextResponseEndsTheToolLoop(t *testing.T) {
	for name, c := range map[string]struct {
		turns   []modeltest.Reply
		summary string
		isGreen bool
	}{
		"whole file":     {[]modeltest.Reply{{Text: formatFile("greet.txt", "hello")}}, "", true},
		"search/replace": {[]modeltest.Reply{{Text: formatReplacement("nope", "x")}, {Text: formatReplacement("bye", "hello")}}, "", true},
		"final message":  {[]modeltest.Reply{newTurn(greetCall), {Text: "Now:\n```\nhello\n```"}}, "Now:\n```\nhello\n```", true},
		"quoted file":    {[]modeltest.Reply{newTurn(greetCall), {Text: "`greet.txt`\n```\nhi\n```"}}, "`greet.txt`\n```\nhi\n```", true},
		"malformed edit after a call": {[]modeltest.Reply{
			newTurn(newCall("bash", "command", "touch a")), {Text: "greet.txt\n<<<<<<< SEARCH\nbye"}, {Text: formatReplacement("bye", "hello")},
		}, "", true},
		"no change": {[]modeltest.Reply{{Text: "I cannot find it."}}, "I cannot find it.", false},
		"truncated": {[]modeltest.Reply{{Text: "Let me", Finish: "length"}, newTurn(greetCall, finishCall)}, "It says hello now.", true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			team, server := newToolTeam(t, nil, c.turns...)
			pr := runCoder(t.Context(), t, team)
			if callCount := len(server.Requests(agents.Coder)); pr.Green() != c.isGreen || pr.Summary != c.summary || callCount != len(c.turns) {
				t.Errorf("after %d calls: %+v", callCount, pr)
			}
		})
	}
}

func TestBlockedCoderEndsTheDelivery(t *testing.T) {
	const reason = "The request contradicts the license."
	for mode, response := range map[string]modeltest.Reply{
		agents.ModeTools: newTurn(newCall("finish", "status", "blocked", "summary", reason)),
		agents.ModeShell: {Text: "BLOCKED: " + reason},
		agents.ModeWhole: {Text: "**BLOCKED:** " + reason},
	} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			team, server := newToolTeam(t, nil, response)
			team.Settings.Coder.Mode = mode
			delivery, err := team.Stages().Deliver()(t.Context(), idea)
			if err != nil || delivery.Blocked != reason || delivery.Rounds != 1 || delivery.Reviewed() || len(server.Requests()) != 3 {
				t.Errorf("after %d calls: %+v, %v", len(server.Requests()), delivery, err)
			}
		})
	}
}

func TestToolLoopStopsWithoutProgress(t *testing.T) {
	for fault, respond := range map[string]func(turn int) model.ToolCall{
		"stuck": func(turn int) model.ToolCall {
			return newCall("read", "path", "greet.txt", "limit", fmt.Sprint(turn%3+1))
		},
		"invalid": func(turn int) model.ToolCall { return newCall(fmt.Sprint("tool", turn)) },
		"its 9 steps": func(turn int) model.ToolCall {
			return newCall("read", "path", "greet.txt", "limit", fmt.Sprint(turn+1))
		},
	} {
		team, server := newToolTeam(t, nil)
		team.Settings.Coder.Steps = 9
		server.Handle(agents.Coder, func(request modeltest.Request) modeltest.Reply { return newTurn(respond(request.Turn())) })
		if pr := runCoder(t.Context(), t, team); !strings.Contains(pr.Fault, fault) {
			t.Errorf("fault %q, expected %q", pr.Fault, fault)
		}
	}
}

func TestToolLoopRestartsFromASummaryNearTheWindow(t *testing.T) {
	t.Parallel()
	const window, readCount = 12_000, 60
	team, server := newToolTeam(t, map[string]string{"long.txt": strings.Repeat("a line of several words\n", 5000)})
	team.Client = newClient(t, server, model.Info{Window: window, Tools: new(true)})
	offset := 0
	server.Handle(agents.Coder, func(request modeltest.Request) modeltest.Reply {
		if strings.Contains(getLastMessage(request), "about to be restarted") {
			return modeltest.Reply{Text: fmt.Sprint("Read up to ", offset)}
		}
		offset++
		if offset > readCount {
			return newTurn(greetCall, finishCall)
		}
		return newTurn(modeltest.Call("read", fmt.Sprintf(`{"path": "long.txt", "offset": %d, "limit": 50}`, offset)))
	})
	pr, requests, restartCount := runCoder(t.Context(), t, team), server.Requests(agents.Coder), 0
	for i, request := range requests[1:] {
		if size := len(request.Prompt())/4 + request.MaxTokens; size > window { // as the server counts
			t.Errorf("request %d has %d tokens", i+1, size)
		}
		if strings.HasPrefix(request.Prompt(), requests[i].Prompt()) {
			continue
		}
		restartCount++
		if request.Turn() != 0 || !strings.Contains(request.Prompt(), "Read up to") || !strings.Contains(request.Prompt(), idea.Text) {
			t.Errorf("request %d neither extends the history nor restarts from the task and a summary", i+1)
		}
	}
	if !pr.Green() || restartCount == 0 || restartCount > readCount/5 {
		t.Errorf("%d restarts, fault %q", restartCount, pr.Fault)
	}
}

func TestToolLoopResumesWithoutRepeatingACall(t *testing.T) {
	t.Parallel()
	random := newCall("bash", "command", `printf 'caf\xe9 %s\n' $RANDOM$RANDOM >> latin1.txt`)
	team, server := newToolTeam(t, nil, newTurn(random, random, newCall("read", "path", "latin1.txt")), newTurn(greetCall, finishCall))
	executedCount := 0
	ctx := pipeline.WithJournal(t.Context(), new(pipeline.MemoryJournal))
	interrupted, cancel := context.WithCancel(ctx)
	defer cancel()
	observe := func(event pipeline.Event) {
		if event.Name == agents.CommandStep && event.Kind == pipeline.Finished {
			executedCount++
			cancel()
		}
	}
	if _, err := team.Coder()(pipeline.WithObserver(interrupted, observe), plan); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	var commits []string
	for range 2 {
		team.Workspace = openWorkspace(t, map[string]string{"greet.txt": "bye\n"})
		commits = append(commits, runCoder(pipeline.WithObserver(ctx, observe), t, team).Commit)
	}
	content, err := team.Workspace.View(commits[1]).ReadFile(ctx, "latin1.txt")
	if err != nil || strings.Count(string(content), "caf\xe9 ") != 2 {
		t.Errorf("latin1.txt has %q, %v", content, err)
	}
	if callCount := len(server.Requests(agents.Coder)); commits[0] != commits[1] || callCount != 2 || executedCount != 4 {
		t.Errorf("commits %v after %d model calls and %d tool calls", commits, callCount, executedCount)
	}
}

func TestAutoModeAsksForEditsIfTheServerRejectsTools(t *testing.T) {
	t.Parallel()
	team, server := newToolTeam(t, nil)
	for agent, text := range map[string]string{agents.Planner: planResponse, agents.Coder: formatFile("greet.txt", "hello")} {
		server.Handle(agent, func(request modeltest.Request) modeltest.Reply {
			if len(request.Tools) > 0 {
				return modeltest.Reply{Status: 400, Text: "this model does not support tools"}
			}
			return modeltest.Reply{Text: text}
		})
	}
	if pr := runCoder(t.Context(), t, team); !pr.Green() {
		t.Errorf("PR %+v", pr)
	}
	team.Client = server.ToolClient()
	if review := deliverIdea(t, team); !review.Approved() {
		t.Errorf("review %+v", review)
	}
}

func TestPlannerAndReviewerUseReadOnlyTools(t *testing.T) {
	t.Parallel()
	source := "def first():\n    return 1\n\n\ndef greet():\n    start = 0\n" + strings.Repeat("    start += 1\n", 20) + "    return 'bye'\n"
	team, server := newToolTeam(t, map[string]string{"app.py": source},
		newTurn(greetCall, newCall("edit", "path", "app.py", "old_text", "bye", "new_text", "hello"), finishCall))
	inspection := newTurn(
		newCall("bash", "command", "cat greet.txt; echo overwritten > greet.txt; touch litter"), newCall("read", "path", "greet.txt"),
		newCall("write", "path", "litter", "content", "x"))
	for agent, text := range map[string]string{
		agents.Planner: planResponse, agents.Reviewer: `{"score": 9, "verdict": "merge", "summary": "Greets.\nA check covers it.\nMore."}`,
	} {
		server.Handle(agent, func(request modeltest.Request) modeltest.Reply {
			if request.Turn() == 0 {
				return inspection
			}
			return modeltest.Reply{Text: text}
		})
	}
	review := deliverIdea(t, team)
	if !review.Approved() || !slices.Equal(review.PR.Files, []string{"app.py", "greet.txt"}) || review.Summary != "Greets.\nA check covers it." {
		t.Errorf("review %+v", review)
	}
	for agent, expected := range map[string]string{agents.Planner: "bye", agents.Reviewer: "hello"} {
		results := server.Requests(agent)[1].Results()
		if !strings.HasSuffix(results[0].Content, expected) || !strings.Contains(results[1].Content, expected) ||
			!strings.Contains(results[2].Content, "Unknown tool") {
			t.Errorf("the %s's results: %+v", agent, results)
		}
	}
	prompt := server.Requests(agents.Reviewer)[0].Prompt()
	if !strings.Contains(prompt, "     start = 0") || strings.Contains(prompt, "return 1") || !strings.Contains(prompt, "Verification: fail_to_pass") {
		t.Errorf("the reviewer's prompt:\n%s", prompt)
	}
	if !strings.Contains(server.Requests(agents.Productor)[0].Prompt(), "def greet") {
		t.Error("the productor was not shown the matching file")
	}
}

func TestPlannerIsAskedWithoutToolsAfterItsStepLimit(t *testing.T) {
	t.Parallel()
	team, server := newToolTeam(t, nil)
	server.Handle(agents.Planner, func(request modeltest.Request) modeltest.Reply {
		if len(request.Tools) > 0 {
			return newTurn(newCall("read", "path", "greet.txt"))
		}
		return modeltest.Reply{Text: planResponse}
	})
	actual, err := team.Planner()(t.Context(), plan.Spec)
	requests := server.Requests(agents.Planner)
	if err != nil || len(actual.Files) != 1 || len(requests) != 10 || !strings.Contains(requests[9].Prompt(), "lines 1-1 of 1") {
		t.Errorf("after %d calls: %+v, %v", len(requests), actual, err)
	}
}
