package workertest

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/orchestrator/orchestrator/agents"
	"github.com/orchestrator/orchestrator/agents/model/modeltest"
	"github.com/orchestrator/orchestrator/internal/testutil"
	"github.com/orchestrator/orchestrator/store"
	"github.com/orchestrator/orchestrator/tuning"
)

// Model gives every agent a valid response, with a call number by which it can be found in the journal.
type Model struct {
	server *modeltest.Server
	mu     sync.Mutex
	calls  []Call
	hook   func(Call, *modeltest.Reply)
}

// SetReplyHook calls hook with each later reply before it is sent.
func (m *Model) SetReplyHook(hook func(Call, *modeltest.Reply)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hook = hook
}

// Call is a request that the model received.
type Call struct {
	Number     int
	Agent, Key string
	At         time.Time
	body       [sha256.Size]byte
}

func (m *Model) respond(request modeltest.Request) modeltest.Reply {
	m.mu.Lock()
	call := Call{len(m.calls), request.Agent, strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer "), time.Now(),
		sha256.Sum256(request.Body)}
	m.calls = append(m.calls, call)
	hook := m.hook
	m.mu.Unlock()

	// Each response depends on its request, so that later requests differ too.
	text := `{"score": 9, "verdict": "merge", "comments": [], "note": "%x call-%d"}`
	switch request.Agent {
	case agents.Productor, agents.Learner:
		text = `{"title": "Greet", "goal": "Say hello %x.", "acceptance": ["It greets."], "note": "call-%d"}`
	case agents.Planner:
		text = `{"steps": ["Write hello %x."], "files": ["greet.txt"], "note": "call-%d"}`
	case agents.Coder:
		text = "greet.txt\n```\nhello %x\n```\n\nThat was call-%d."
	}
	reply := modeltest.Reply{Text: fmt.Sprintf(text, call.body[:6], call.Number)}
	if hook != nil {
		hook(call, &reply)
	}
	return reply
}

// ListCalls returns the calls whose agent or key is agentOrKey, or all calls if it is empty.
func (m *Model) ListCalls(agentOrKey string) []Call {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(m.calls), func(c Call) bool {
		return agentOrKey != "" && c.Agent != agentOrKey && c.Key != agentOrKey
	})
}

var callNumber = regexp.MustCompile(`call-(\d+)`)

// CheckNoRepeatedCalls fails the test if a request was sent again after its response was saved.
// It returns the calls whose responses were never saved.
func (r *Cluster) CheckNoRepeatedCalls() (unsaved []Call) {
	r.t.Helper()
	saved := map[int]bool{}
	for _, run := range r.ListRuns(store.Filter{}) {
		steps, err := r.DB.ScopeTranscript(r.t.Context(), run.ID)
		testutil.RequireNoError(r.t, err)
		for _, step := range steps {
			if match := callNumber.FindSubmatch(step.Output); match != nil && len(step.Input) > 0 {
				number, _ := strconv.Atoi(string(match[1])) // the pattern matches only digits
				saved[number] = true
			}
		}
	}
	isSaved := map[[sha256.Size]byte]bool{}
	for _, call := range r.ListCalls("") {
		if isSaved[call.body] {
			r.t.Errorf("call %d, of the %s, was paid for twice", call.Number, call.Agent)
		}
		if saved[call.Number] {
			isSaved[call.body] = true
		} else {
			unsaved = append(unsaved, call)
		}
	}
	return unsaved
}

// CheckStudy fails the test unless the studies of dir evaluated trials configurations, stored each
// evaluation once, and scored all as solved. It returns the evaluations.
func (r *Cluster) CheckStudy(dir string, trials int) (evaluations []tuning.Evaluation) {
	r.t.Helper()
	studies := r.ListRuns(store.Filter{Kind: "tune", Repo: dir})
	stored, evaluated := map[tuning.Key]bool{}, map[int]bool{}
	for _, study := range studies {
		rows, err := r.DB.Trials(r.t.Context(), study.ID)
		testutil.RequireNoError(r.t, err)
		for i, row := range rows {
			var e tuning.Evaluation
			if row.State != store.Done || json.Unmarshal(row.Result, &e) != nil || e.Number != i+1 || stored[e.Key] || !e.Solved {
				r.t.Errorf("evaluation %d is missing, repeated or not solved: %s %s", i+1, row.State, row.Result)
			}
			stored[e.Key], evaluated[e.Trial], evaluations = true, true, append(evaluations, e)
		}
	}
	if len(evaluated) != trials {
		r.t.Errorf("%d trials were evaluated, expected %d", len(evaluated), trials)
	}
	return evaluations
}
