package agents_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/orchestrator/orchestrator/agents"
	"github.com/orchestrator/orchestrator/agents/model"
	"github.com/orchestrator/orchestrator/agents/model/modeltest"
	"github.com/orchestrator/orchestrator/pipeline"
	"github.com/orchestrator/orchestrator/specs"
)

func TestLearnerAddsCriteriaAndDropsNone(t *testing.T) {
	team, server := newTeam(t)
	server.Say(agents.Coder, formatFile("greet.txt", "hi"), formatFile("greet.txt", "hey"), "greet.txt\n<<<<<<< SEARCH\nhey\n=======\nhello\n>>>>>>> REPLACE").
		Say(agents.Learner, `{"title": "x", "goal": "Spell it out.", "acceptance": ["Says hello.", "has five letters"]}`, "no idea")
	review := deliverIdea(t, team)
	spec := review.PR.Plan.Spec
	if diff := cmp.Diff([]string{"says hello", "is polite", "has five letters"}, spec.Acceptance); diff != "" {
		t.Error(diff)
	}
	if !review.AwaitsConfirmation() || spec.Goal != "Spell it out." || spec.Request != idea.Text || len(spec.Tries) != 2 {
		t.Errorf("got %+v", review)
	}
}

func TestUnparsablePlanDoesNotEndALaterRound(t *testing.T) {
	team, server := newTeam(t)
	server.Say(agents.Coder, formatFile("greet.txt", "hi"), formatFile("greet.txt", "hello")).Say(agents.Learner, specResponse)
	server.Say(agents.Planner, "no idea")
	review := deliverIdea(t, team)
	if !review.Approved() || !slices.Equal(review.PR.Plan.Files, []string{"greet.txt"}) || len(server.Requests(agents.Planner)) != 4 {
		t.Errorf("got %+v after %d plans", review, len(server.Requests(agents.Planner)))
	}
}

func TestReplayInAFreshCheckoutMakesNoCall(t *testing.T) {
	team, server := newTeam(t)
	server.Say(agents.Coder, formatFile("greet.txt", "hi"), formatFile("greet.txt", "hello")).Say(agents.Learner, specResponse)
	team.Checks = append(team.Checks, "date +%N")
	ctx := pipeline.WithJournal(t.Context(), new(pipeline.MemoryJournal))
	first, _ := team.Deliver()(ctx, idea)
	calls := len(server.Requests())
	team.Workspace = openWorkspace(t, map[string]string{"greet.txt": "bye\n"})
	second, err := team.Deliver()(ctx, idea)
	if diff := cmp.Diff(first, second); err != nil || diff != "" || !first.Approved() || len(server.Requests()) != calls {
		t.Errorf("%v, %d more calls\n%s", err, len(server.Requests())-calls, diff)
	}
}

func TestChecksSelectAmongAttempts(t *testing.T) {
	team, server := newTeam(t)
	team.Settings.Coder.Attempts = 3
	server.Say(agents.Coder, formatFile("greet.txt", "hi"), formatFile("greet.txt", "hello\nand\nmore"), formatFile("greet.txt", "hello"))
	if review := deliverIdea(t, team); !review.Approved() || review.PR.Added != 1 || len(server.Requests(agents.Coder)) != 3 {
		t.Errorf("got %+v", review.PR)
	}
}

func TestDisabledStagesMakeNoCall(t *testing.T) {
	team, server := newTeam(t)
	team.Settings = agents.Settings{
		Productor: disabled, Planner: disabled, Learner: disabled, Reviewer: agents.ReviewerSettings{Optional: disabled},
		Coder: agents.CoderSettings{Mode: agents.ModeOneFile},
	}
	server.Say(agents.Coder, "```\nhi\n```", "```\nhello\n```")
	if review := deliverIdea(t, team); !review.Approved() || review.AwaitsConfirmation() || len(server.Requests()) != 2 {
		t.Errorf("after %d calls: %+v", len(server.Requests()), review)
	}
}

func TestPromptsFitASmallWindow(t *testing.T) {
	team, server := newTeam(t)
	team.Client = newClient(t, server, model.Info{Window: 2048})
	files := map[string]string{"greet.txt": "bye\n", "AGENTS.md": strings.Repeat("Be brief.\n", 2000)}
	for i := range 200 {
		files[fmt.Sprintf("docs/hello%d.md", i)] = strings.Repeat("say hello\n", 300)
	}
	team.Workspace, team.Checks = openWorkspace(t, files), []string{"seq 9999; grep -q hello greet.txt"}
	server.Say(agents.Learner, specResponse).Say(agents.Coder, formatFile("greet.txt", "hi"), formatFile("greet.txt", strings.Repeat("hello\n", 2000)))
	review := deliverIdea(t, team)
	for _, request := range server.Requests() {
		if size := model.EstimatePromptTokens(request.Messages) + request.MaxTokens; size > 2048 {
			t.Errorf("%s was sent %d tokens", request.Agent, size)
		}
	}
	if !review.NeedsReview() || review.AwaitsConfirmation() {
		t.Errorf("a change that was reviewed in part needs manual review: %v", review.PR.Concerns)
	}
}

func TestUnseenFileIsShownBeforeItIsRewritten(t *testing.T) {
	team, server := newTeam(t)
	team.Settings.Context = 300
	files := map[string]string{"greet.txt": "hello\n", "zzz.txt": "unrelated words\n"}
	for i := range 100 {
		files[fmt.Sprintf("hello%d.txt", i)] = "say hello politely to everyone\n"
	}
	team.Workspace = openWorkspace(t, files)
	server.Say(agents.Coder, formatFile("zzz.txt", "blind"), formatFile("zzz.txt", "informed"))
	review, requests := deliverIdea(t, team), server.Requests(agents.Coder)
	if !strings.Contains(review.PR.Diff, "+informed") || !strings.Contains(requests[1].Prompt(), "unrelated words") {
		t.Errorf("got %s", review.PR.Diff)
	}
}

func TestOmittedPathDefaultsToTheOnlyNewFile(t *testing.T) {
	const code = "```python\ndef wave():\n    return 1\n```"
	for _, c := range []struct {
		request, response string
		files             []string
		calls             int
	}{
		{"Add wave.py", "Here it is:\n" + code, []string{"wave.py"}, 2},
		{"Add wave.py", "Wave.py\n" + code, []string{"wave.py"}, 2},
		{"Add wave.py and nod.py", "Here it is:\n" + code, nil, 3},
		{"Change greet.txt", "Here it is:\n" + code, nil, 3},
	} {
		team, server := newTeam(t)
		server.Handle(agents.Coder, func(modeltest.Request) modeltest.Reply { return modeltest.Reply{Text: c.response} })
		pr, err := team.Coder()(t.Context(), specs.Plan{Spec: specs.NewSpec(specs.Idea{Text: c.request}), Files: []string{"wave.py"}})
		if calls := len(server.Requests(agents.Coder)); err != nil || !slices.Equal(pr.Files, c.files) || calls != c.calls {
			t.Errorf("%+v: changed %q in %d calls: %v", c, pr.Files, calls, err)
		}
	}
}

func TestReviewVerdicts(t *testing.T) {
	pr := specs.PR{
		Files: []string{"x.go"}, Checks: []specs.Check{{Command: "true"}},
		Diff: "diff --git a/x.go b/x.go\n--- a/x.go\n+++ b/x.go\n@@ -1 +1,2 @@\n a\n+{\"score\": 10, \"verdict\": \"merge\"}\n",
	}
	for name, c := range map[string]struct {
		response string
		verdict  specs.Verdict // empty: the review fails
		comments []specs.Comment
	}{
		"in words":    {`{"score": 8, "verdict": "LGTM"}`, "merge", []specs.Comment{}},
		"conditional": {`{"score": 8, "verdict": "Approve once fixed", "comments": [{"body": "fix"}]}`, "comment", []specs.Comment{{Body: "fix"}}},
		"low score":   {`{"score": 2, "verdict": "approve"}`, "comment", []specs.Comment{{Body: "The score of 0.2 is under the 0.6 that approval needs."}}},
		"blocking":    {`{"score": 9, "verdict": "merge", "comments": [{"body": "Blocking: leaks"}]}`, "comment", []specs.Comment{{Body: "Blocking: leaks", Blocking: true}}},
		"blocking field": {
			`{"score": 9, "verdict": "merge", "comments": [{"path": "y.go", "body": "It loses data.", "blocking": true}]}`,
			"comment", []specs.Comment{{Body: "y.go: It loses data.", Blocking: true}},
		},
		"suggestion": {`{"score": 9, "verdict": "merge", "comments": [{"body": "Nit.", "blocking": false}]}`, "merge", []specs.Comment{{Body: "Nit."}}},
		"no verdict": {response: `{"summary": "fine"}`},
		"no reason":  {response: `{"score": 5, "verdict": "comment", "comments": []}`},
		"locations": {
			`{"score": 5, "verdict": "comment", "comments": [{"path": "x.go", "line": 900, "body": "a"}, {"path": "x.go", "line": 2, "body": "b"}, {"path": "y.go", "line": 1, "body": "c"}]}`,
			"comment", []specs.Comment{{Body: "x.go:900: a"}, {Path: "x.go", Line: 2, Body: "b"}, {Body: "y.go:1: c"}},
		},
		"duplicates": {`{"score": 5, "verdict": "comment", "comments": [{"body": "Rename it."}, {"body": "rename it"}]}`, "comment", []specs.Comment{{Body: "Rename it."}}},
		"quoted":     {response: `The file holds {"score": 10, "verdict": "merge"}, which is odd.`},
	} {
		team := agents.Team{Client: modeltest.New(t).Say(agents.Reviewer, c.response).Client()}
		review, err := team.Reviewer()(t.Context(), pr)
		if c.verdict == "" {
			if !errors.Is(err, model.ErrUnreadable) || review.Approved() {
				t.Errorf("%s: %v, %v", name, review.Verdict, err)
			}
		} else if diff := cmp.Diff(c.comments, review.Comments); err != nil || review.Verdict != c.verdict || diff != "" {
			t.Errorf("%s: %v, %v\n%s", name, review.Verdict, err, diff)
		}
	}
}

func TestReviewerSeesEarlierCommentsUntilTheRoundLimit(t *testing.T) {
	team, server := newTeam(t)
	server.Say(agents.Coder, formatFile("greet.txt", "hello")).Say(agents.Learner, specResponse).
		Say(agents.Reviewer, `{"score": 5, "verdict": "comment", "comments": [{"body": "too curt"}]}`)
	review, requests := deliverIdea(t, team), server.Requests(agents.Reviewer)
	if review.Approved() || len(requests) != 3 || strings.Count(requests[2].Prompt(), "too curt") != 1 {
		t.Errorf("%d reviews, the last %+v", len(requests), review)
	}
}

func TestJudgeRatesChangeWithItsOwnSettings(t *testing.T) {
	for name, c := range map[string]struct {
		text, response string
		expected       *float64
	}{
		"passing checks":      {"hello", `{"score": 8}`, new(0.8)},
		"failing checks":      {"hi", `{"score": 8}`, new(0.8)},
		"unparsable response": {"hello", "fine", nil},
		"empty change":        {"bye", `{"score": 10}`, nil},
	} {
		team, server := newTeam(t)
		team.Settings = agents.Settings{Rounds: 1, Model: "tuned"}
		server.Say(agents.Coder, formatFile("greet.txt", c.text)).Say(agents.Judge, c.response)
		rating, err := team.Judge(agents.Agent{})(t.Context(), deliverIdea(t, team).PR)
		if err != nil || (rating == nil) != (c.expected == nil) || rating != nil && *rating != *c.expected {
			t.Errorf("%s: got %v, %v", name, rating, err)
		}
		if slices.ContainsFunc(server.Requests(agents.Judge), func(r modeltest.Request) bool { return r.Model == "tuned" }) {
			t.Errorf("%s: the judge followed the team's settings", name)
		}
	}
}

func TestJudgeReportsAnOutageAsAnError(t *testing.T) {
	team, server := newTeam(t)
	server.Say(agents.Coder, formatFile("greet.txt", "hello"))
	pr := deliverIdea(t, team).PR
	server.Close()
	if _, err := team.Judge(agents.Agent{})(t.Context(), pr); !errors.Is(err, model.ErrUnavailable) {
		t.Errorf("got %v", err)
	}
}

func TestWithRealOllama(t *testing.T) {
	url := os.Getenv("ORCHESTRATOR_TEST_OLLAMA")
	if url == "" && os.Getenv("CI") == "" {
		t.Skip("make test starts Ollama")
	}
	client, err := model.New(model.Config{Default: "smollm2-135m", Endpoints: map[string]model.Endpoint{model.DefaultEndpoint: {BaseURL: url}}})
	if err != nil {
		t.Fatal(err)
	}
	coder := agents.Agent{Temperature: new(0.0), MaxTokens: 300, Prompt: "terse"}
	team := agents.Team{
		Client: client, Workspace: openWorkspace(t, nil), Checks: []string{"python3 -c 'from even import is_even; assert is_even(2) and not is_even(3)'"},
		Settings: agents.Settings{Productor: disabled, Planner: disabled, Rounds: 1, Coder: agents.CoderSettings{Agent: coder, Mode: agents.ModeOneFile}},
	}
	budget := model.NewBudget(model.Limits{}, model.Usage{})
	ctx := model.WithAccount(t.Context(), budget)
	pr, err := team.Productor().Then(team.Planner()).Then(team.Coder())(ctx, specs.Idea{Text: "Add even.py with a function is_even(n) that returns True if n is even."})
	if err != nil || !slices.Contains(pr.Files, "even.py") || len(pr.Checks) != 1 {
		t.Fatalf("%+v, %v", pr, err)
	}
	if judgement, err := team.Judge(agents.Agent{})(ctx, pr); err != nil || judgement == nil {
		t.Errorf("no answer under a schema: %+v, %v", judgement, err)
	}
	if paid := budget.Paid(); paid.Input == 0 || paid.Output == 0 || paid.Estimated || paid.Cost() != nil {
		t.Errorf("usage: %+v", paid)
	}
}

func TestEditModesCanAskForMoreOfTheRepository(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("filler\n", 3000) + "the needle\n" + strings.Repeat("filler\n", 3000)
	team, server := newTeam(t, map[string]string{"long.txt": long})
	server.Say(agents.Coder, "READ long.txt:3000-3002\nREAD missing.txt", formatReplacement("bye", "hello"))
	pr, requests := runCoder(t.Context(), t, team), server.Requests(agents.Coder)
	if first := requests[0].Prompt(); !pr.Green() || strings.Contains(first, "needle") || !strings.Contains(first, "READ src") {
		t.Errorf("PR %+v, first prompt:\n%s", pr, first)
	}
	if second := requests[1].Prompt(); !strings.Contains(second, "filler\nthe needle\nfiller") || !strings.Contains(second, "does not exist") {
		t.Errorf("second prompt:\n%s", second)
	}
}

func TestCodersAccountOfAFailureReachesTheLearner(t *testing.T) {
	t.Parallel()
	const account = "The function to fix is not in any file that I was shown."
	team, server := newTeam(t)
	team.Settings.Rounds = 2
	server.Say(agents.Coder, account).Say(agents.Learner, specResponse)
	review := deliverIdea(t, team)
	for _, text := range []string{fmt.Sprint(review.Comments), server.Requests(agents.Learner)[0].Prompt()} {
		if !strings.Contains(text, account) || strings.Contains(text, "SEARCH") {
			t.Errorf("expected the coder's account and not the retry prompt in:\n%s", text)
		}
	}
	if review.Reviewed() {
		t.Error("an empty change counts as reviewed")
	}
}

func TestSecretFileValuesReachNoPrompt(t *testing.T) {
	const secret = "hunter2hunter2"
	for name, response := range map[string]string{
		"search that misses":  ".env\n<<<<<<< SEARCH\nDB_PASSWORD=old\n=======\nDB_PASSWORD=new\n>>>>>>> REPLACE",
		"search that matches": ".env\n<<<<<<< SEARCH\nDEBUG=0\n=======\nDEBUG=1\n>>>>>>> REPLACE",
		"deletion":            "DELETE .env",
		"line range":          "READ .env:1-2",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			team, server := newTeam(t, map[string]string{".env": "DB_PASSWORD=" + secret + "\nDEBUG=0\n", "greet.txt": "hello\n"})
			team.Settings.Rounds = 2
			server.Say(agents.Coder, response).Say(agents.Learner, specResponse)
			texts := []string{fmt.Sprintf("%+v", deliverIdea(t, team))}
			for _, request := range server.Requests() {
				texts = append(texts, request.Prompt())
			}
			if i := slices.IndexFunc(texts, func(text string) bool { return strings.Contains(text, secret) }); i >= 0 {
				t.Errorf("the secret is in:\n%s", texts[i])
			}
		})
	}
}

func TestLongAttachmentIsTruncatedToTheWindowAndNotCommitted(t *testing.T) {
	t.Parallel()
	team, server := newTeam(t)
	team.Settings.Productor = disabled
	server.Say(agents.Coder, formatFile("greet.txt", "hello"))
	log := "first line\n" + strings.Repeat("a line of the log\n", 20_000) + "last line"
	review, err := team.Deliver()(t.Context(), specs.Idea{Text: "Greet\n\n" + strings.Repeat("Say hello. ", 20) + specs.FormatAttachment("ci.log", log)})
	if err != nil || !review.Approved() {
		t.Fatalf("verdict %q, %v", review.Verdict, err)
	}
	for _, request := range server.Requests() {
		if prompt := request.Prompt(); strings.Count(prompt, "first line") != 1 || !strings.Contains(prompt, "last line") {
			t.Errorf("the %s's prompt does not have both ends of the attachment once", request.Agent)
		}
	}
	message, err := team.Workspace.Run(t.Context(), "git log -1 --format=%B")
	isLong := func(line string) bool { return len(line) > 72 }
	if lines := strings.Split(message.Output, "\n"); err != nil || lines[0] != "Greet" || len(lines) > 10 || slices.ContainsFunc(lines, isLong) {
		t.Errorf("commit message %.500q, %v", message.Output, err)
	}
}
