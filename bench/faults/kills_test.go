package faults

import (
	"flag"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/orchestrator/orchestrator/agents/model/modeltest"
	"github.com/orchestrator/orchestrator/internal/github/githubtest"
	"github.com/orchestrator/orchestrator/internal/queue"
	"github.com/orchestrator/orchestrator/internal/testutil"
	"github.com/orchestrator/orchestrator/internal/testutil/gittest"
	"github.com/orchestrator/orchestrator/internal/worker/workertest"
	"github.com/orchestrator/orchestrator/store"
	"github.com/orchestrator/orchestrator/store/storetest"
)

var kills = flag.Int("kills", 200, "the number of processes to kill, half on each engine")

const (
	callTime = 100 * time.Millisecond
	trials   = 2
	secret   = "the-webhook-secret"
)

// BenchmarkKills has three stores on each engine: one for runs, one for studies without
// workers, and one for workers with the studies and GitHub events that enqueue jobs.
// The scenarios run concurrently, so that their waits for expired leases overlap.
func BenchmarkKills(b *testing.B) {
	binary, postgres := workertest.BuildBinary(b), storetest.StartPostgres(b)
	for b.Loop() {
		var all sync.WaitGroup
		for engine, location := range map[string]func(testing.TB) string{"SQLite": storetest.SQLite, "PostgreSQL": postgres.Database} {
			remainingKills := new(atomic.Int64)
			remainingKills.Store(int64(*kills / 2))
			for name, runScenario := range map[string]func(*scenario){"runs": killRuns, "studies": killStudies, "workers": killWorkers} {
				a := &scenario{Cluster: workertest.New(b, binary, location(b)), b: b, remainingKills: remainingKills, killed: map[string]int{}}
				a.SetReplyHook(func(_ workertest.Call, reply *modeltest.Reply) { reply.Delay = callTime })
				all.Go(func() {
					runScenario(a)
					a.checkLostCalls(engine + ", " + name)
				})
			}
		}
		all.Wait()
	}
}

type scenario struct {
	*workertest.Cluster
	b              *testing.B
	remainingKills *atomic.Int64

	mu       sync.Mutex
	killed   map[string]int // the maximum calls in flight, by the key of each killed process
	finished atomic.Int64
}

// killAtRandomTime kills a process at a random moment after its start or one of its first calls.
// It reports false if the process ended first, or if there are no kills remaining.
func (a *scenario) killAtRandomTime(p *workertest.Process, inFlight int) bool {
	for calls := rand.N(5); len(a.ListCalls(p.Key)) < calls && !p.HasExited() && a.remainingKills.Load() > 0; {
		time.Sleep(20 * time.Millisecond)
	}
	time.Sleep(rand.N(4 * callTime))
	if p.HasExited() || a.remainingKills.Add(-1) < 0 {
		return false
	}
	if p.SendSignal(syscall.SIGKILL); p.Wait() != -1 {
		a.remainingKills.Add(1)
		return false
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.killed[p.Key] = inFlight
	return true
}

// repeatUntilDone runs work on n goroutines until there are no kills remaining.
func (a *scenario) repeatUntilDone(group *sync.WaitGroup, n int, work func()) {
	for range n {
		group.Go(func() {
			for a.remainingKills.Load() > 0 && !a.b.Failed() {
				work()
				a.finished.Add(1)
			}
		})
	}
}

func (a *scenario) checkLostCalls(name string) {
	unsaved, killCount := a.CheckNoRepeatedCalls(), len(a.killed)
	for _, call := range unsaved {
		if a.killed[call.Key]--; a.killed[call.Key] < 0 {
			a.b.Errorf("%s: call %d, of the %s, was lost, and not by being in flight at a kill", name, call.Number, call.Agent)
		}
	}
	a.b.Logf("%s: %d kills, %d jobs finished, %d calls, %d of them in flight at a kill", name, killCount, a.finished.Load(),
		len(a.ListCalls("")), len(unsaved))
}

func killRuns(a *scenario) {
	var group sync.WaitGroup
	a.repeatUntilDone(&group, 4, a.completeRun)
	group.Wait()
}

func (a *scenario) completeRun() {
	dir, idea := a.CreateRepository(0), a.NewIdea()
	for {
		args := []string{"run", idea}
		if found := a.ListRuns(store.Filter{Repo: dir}); len(found) > 0 {
			args = []string{"runs", "resume", found[0].ID}
		}
		if p := a.Start(dir, args...); !a.killAtRandomTime(p, 1) {
			p.ExpectExitCode(0)
			break
		}
	}
	found, branches := a.ListRuns(store.Filter{Repo: dir}), strings.Fields(gittest.Git(a.b, dir, "branch", "--list", "orchestrator/*"))
	if len(found) != 1 || found[0].Status != "approved" || len(branches) != 1 {
		a.b.Errorf("runs %+v and branches %v, expected one of each, approved", found, branches)
	}
}

func killStudies(a *scenario) {
	var group sync.WaitGroup
	a.repeatUntilDone(&group, 2, func() { a.completeStudy("--parallel", "2") })
	group.Wait()
}

func (a *scenario) completeStudy(flags ...string) {
	dir := a.CreateRepository(1)
	for {
		p := a.Start(dir, append([]string{"tune", "--tasks", "tasks.jsonl", "--trials", strconv.Itoa(trials)}, flags...)...)
		if !a.killAtRandomTime(p, 2) {
			p.ExpectExitCode(0)
			break
		}
	}
	a.CheckStudy(dir, trials)
}

func killWorkers(a *scenario) {
	github := githubtest.New(a.b, workertest.NewFiles())
	a.Env = append(github.Env(), "GITHUB_WEBHOOK_SECRET="+secret)
	serve, webhook := a.Start("", "serve", "--addr", "127.0.0.1:0", "--jobs", "0"), ""
	workertest.WaitUntil(a.b, "serve listens", func() bool {
		webhook = regexp.MustCompile(`http://\S+/webhook`).FindString(serve.ReadOutput())
		return webhook != ""
	})
	var group sync.WaitGroup
	for range 3 {
		group.Go(func() {
			for a.killAtRandomTime(a.Start("", "worker", "--trials", "1", "--jobs", "1"), 2) {
			}
		})
	}
	a.repeatUntilDone(&group, 1, func() { a.completeStudy("--workers-only") })
	a.repeatUntilDone(&group, 3, func() { a.deliverIssue(github, webhook) })
	group.Wait()

	queueClient, err := queue.Open(a.b.Context(), a.DB)
	testutil.RequireNoError(a.b, err)
	workertest.WaitUntil(a.b, "the queue is empty", func() bool {
		depths, err := queueClient.Depths(a.b.Context())
		return err == nil && !slices.ContainsFunc(depths, func(d queue.Depth) bool { return d.Waiting+d.Running > 0 })
	})
	issues := github.Issues()
	pulls := slices.DeleteFunc(slices.Clone(issues), func(i githubtest.Issue) bool { return i.Branch == "" })
	if 2*len(pulls) != len(issues) {
		a.b.Errorf("%d pull requests for %d issues", len(pulls), len(issues)-len(pulls))
	}
	a.b.Logf("%d pull requests for %d issues", len(pulls), len(issues)-len(pulls))
}

// deliverIssue labels a new issue, sends that event twice as GitHub may, and waits for the pull request.
func (a *scenario) deliverIssue(github *githubtest.Server, webhook string) {
	number := github.Open(githubtest.Issue{Author: githubtest.Writer, Title: a.NewIdea()})
	event := github.Label(githubtest.Writer, number, "orchestrator")
	for accepted := 0; accepted < 2; {
		request, err := event.Request(webhook, secret)
		testutil.RequireNoError(a.b, err)
		response, err := http.DefaultClient.Do(request)
		testutil.RequireNoError(a.b, err)
		testutil.RequireNoError(a.b, response.Body.Close())
		if response.StatusCode < http.StatusMultipleChoices {
			accepted++
		} else if response.StatusCode != http.StatusServiceUnavailable {
			a.b.Fatal("the webhook responded with", response.Status)
		}
	}
	mention := regexp.MustCompile(`#` + strconv.Itoa(number) + `\b`)
	workertest.WaitUntil(a.b, "there is a pull request", func() bool {
		return slices.ContainsFunc(github.Issues(), func(i githubtest.Issue) bool { return i.Branch != "" && mention.MatchString(i.Body) })
	})
}
