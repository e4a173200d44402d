package cli_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/orchestrator/orchestrator/agents/model/modeltest"
	"github.com/orchestrator/orchestrator/internal/testutil/gittest"
	"github.com/orchestrator/orchestrator/internal/worker/workertest"
	"github.com/orchestrator/orchestrator/store"
	"github.com/orchestrator/orchestrator/store/storetest"
)

// workerFixture is a cluster in which the first call of the coder blocks until release is closed.
type workerFixture struct {
	*workertest.Cluster
	t       *testing.T
	dir     string
	release chan struct{}
}

func newWorkerFixture(t *testing.T, location string, tasks int) workerFixture {
	f := workerFixture{workertest.New(t, "orchestrator", location), t, "", make(chan struct{})}
	f.dir = f.CreateRepository(tasks)
	var held atomic.Bool
	f.SetReplyHook(func(call workertest.Call, reply *modeltest.Reply) {
		if call.Agent == "coder" && !held.Swap(true) {
			reply.Wait = f.release
		}
	})
	return f
}

func (f workerFixture) startTune(args ...string) *workertest.Process {
	return f.Start(f.dir, append([]string{"tune", "--tasks", "tasks.jsonl", "--trials", "1"}, args...)...)
}

// startUntilCoderCall starts tune and one worker, and returns them once the worker has called the coder.
func (f workerFixture) startUntilCoderCall(args ...string) (tune, worker *workertest.Process) {
	tune, worker = f.startTune("--workers-only"), f.Start("", append([]string{"worker"}, args...)...)
	workertest.WaitUntil(f.t, "the coder is called", func() bool {
		return len(f.ListCalls("coder")) > 0 || tune.HasExited() || worker.HasExited()
	})
	if tune.HasExited() || worker.HasExited() {
		f.t.Fatal(tune.ReadOutput(), worker.ReadOutput())
	}
	return tune, worker
}

// expectSuccess expects tune to exit with 0, and exactly lostCount responses, all the coder's, to be unsaved.
func (f workerFixture) expectSuccess(tune *workertest.Process, lostCount int) {
	f.t.Helper()
	tune.ExpectExitCode(0)
	f.CheckStudy(f.dir, 1)
	if unsaved := f.CheckNoRepeatedCalls(); len(unsaved) != lostCount || lostCount > 0 && unsaved[0].Number != f.ListCalls("coder")[0].Number {
		f.t.Errorf("unsaved calls: %+v, expected the coder's first %d", unsaved, lostCount)
	}
}

func TestWorkersOnPostgres(t *testing.T) {
	t.Parallel()
	server := storetest.StartPostgres(t)
	for name, test := range map[string]func(*testing.T, string){
		"killed": testKilledWorker, "paused": testPausedWorker, "no worker": testWithoutWorker, "shared limits": testSharedLimits,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, server.Database(t))
		})
	}
}

func testKilledWorker(t *testing.T, location string) {
	f := newWorkerFixture(t, location, 1)
	tune, worker := f.startUntilCoderCall()
	worker.SendSignal(syscall.SIGKILL)
	worker.Wait()
	replacement := f.Start("", "worker")
	f.expectSuccess(tune, 1)
	if left, _ := os.ReadDir(f.Temp); len(left) > 0 || len(f.ListCalls(tune.Key)) > 0 || f.ListCalls(replacement.Key)[0].Agent != "coder" {
		t.Errorf("checkouts left: %v; calls: %+v", left, f.ListCalls(""))
	}
}

func testPausedWorker(t *testing.T, location string) {
	f := newWorkerFixture(t, location, 1)
	tune, worker := f.startUntilCoderCall()
	worker.Pause()
	close(f.release)
	f.Start("", "worker")
	tune.ExpectExitCode(0)
	before := f.ListRuns(store.Filter{Kind: "trial"})[0]
	worker.SendSignal(syscall.SIGCONT)
	worker.SendSignal(syscall.SIGTERM)
	worker.ExpectExitCode(0)
	f.expectSuccess(tune, 1)
	if after := f.ListRuns(store.Filter{Kind: "trial"})[0]; !after.Updated.Equal(before.Updated) || after.Status != store.Done {
		t.Errorf("the run was %+v, and is %+v", before, after)
	}
}

func testWithoutWorker(t *testing.T, location string) {
	f := newWorkerFixture(t, location, 1)
	close(f.release)
	f.expectSuccess(f.startTune(), 0)
	record := f.ListRuns(store.Filter{Kind: "tune"})[0]
	if spent, err := f.DB.Spent(t.Context(), record.ID); err != nil || spent.Tokens == 0 || spent.Tokens != record.Tokens {
		t.Errorf("the study shows %d tokens, and its account %+v (%v)", record.Tokens, spent, err)
	}
}

func testSharedLimits(t *testing.T, location string) {
	f := newWorkerFixture(t, location, 3)
	f.ConfigureEndpoint("concurrency: 1")
	settings := strings.Replace(workertest.NewFiles()["orchestrator.yaml"], "confirm: 1", "confirm: 3", 1) // evaluates all three tasks
	gittest.Commit(t, f.dir, "Confirm on every task", map[string]string{"orchestrator.yaml": settings})
	var busy atomic.Int64
	f.SetReplyHook(func(_ workertest.Call, _ *modeltest.Reply) {
		defer busy.Add(-1)
		if busy.Add(1) > 1 {
			t.Error("two calls at once")
		}
		time.Sleep(50 * time.Millisecond)
	})
	first, second := f.Start("", "worker", "--trials", "1"), f.Start("", "worker", "--trials", "1")
	f.WaitForWorkers(2)
	f.expectSuccess(f.startTune("--workers-only"), 0)
	if len(f.ListCalls(first.Key)) == 0 || len(f.ListCalls(second.Key)) == 0 {
		t.Errorf("a worker was idle: %+v", f.ListCalls(""))
	}

	// A budget for part of one run stops in the middle of it.
	budget := f.ListRuns(store.Filter{Kind: "tune"})[0].Tokens / 5
	f.startTune("--workers-only", "--fresh", "--budget", fmt.Sprint(budget, "tokens")).ExpectExitCode(1)
	if record := f.ListRuns(store.Filter{Kind: "tune"})[0]; record.Status != "over_budget" || record.Tokens == 0 || record.Tokens > budget {
		t.Errorf("%s with %d tokens, expected over_budget within %d", record.Status, record.Tokens, budget)
	}
}

func TestEvaluationSurvivesDatabaseRestart(t *testing.T) {
	t.Parallel()
	server := storetest.StartPostgres(t)
	f := newWorkerFixture(t, server.Database(t), 1)
	tune, _ := f.startUntilCoderCall()
	server.Stop()
	close(f.release)
	time.Sleep(7 * time.Second) // every lease expires
	server.Start(t)
	f.expectSuccess(tune, 0)
}

func TestStoppedWorkerRequeuesEvaluation(t *testing.T) {
	t.Parallel()
	f := newWorkerFixture(t, storetest.SQLite(t), 1)
	tune, worker := f.startUntilCoderCall("--grace", "10ms")
	worker.SendSignal(syscall.SIGTERM)
	worker.ExpectExitCode(0)
	f.Start("", "worker")
	f.expectSuccess(tune, 1)
}

func TestEvaluationIsRetriedAfterModelOutage(t *testing.T) {
	t.Parallel()
	f := newWorkerFixture(t, storetest.SQLite(t), 1)
	f.ConfigureEndpoint("attempts: 1")
	f.SetReplyHook(func(call workertest.Call, reply *modeltest.Reply) {
		if call.Agent == "coder" && len(f.ListCalls("coder")) <= 2 {
			*reply = modeltest.Reply{Status: http.StatusServiceUnavailable, Text: "down"}
		}
	})
	f.Start("", "worker")
	f.expectSuccess(f.startTune("--workers-only"), 2)

	// An endpoint that never responds is reported.
	unreachable := newWorkerFixture(t, storetest.SQLite(t), 1)
	unreachable.ConfigureEndpoint("attempts: 1")
	unreachable.SetReplyHook(func(_ workertest.Call, reply *modeltest.Reply) { reply.Status = http.StatusServiceUnavailable })
	unreachable.Start("", "worker")
	unreachable.startTune("--workers-only").ExpectExitCode(3)
	unreachable.CheckStudy(unreachable.dir, 0)
}

func TestWorkersStopSpendingForKilledStudy(t *testing.T) {
	t.Parallel()
	f := newWorkerFixture(t, storetest.SQLite(t), 1)
	tune, _ := f.startUntilCoderCall()
	tune.SendSignal(syscall.SIGKILL)
	f.waitForOrphanedEvaluation()
	if calls := f.ListCalls("reviewer"); len(calls) > 0 {
		t.Errorf("calls after the kill: %+v", calls)
	}
	f.expectSuccess(f.startTune("--workers-only"), 0)
}

func TestPausedStudyResubmitsCancelledEvaluation(t *testing.T) {
	t.Parallel()
	f := newWorkerFixture(t, storetest.StartPostgres(t).Database(t), 1)
	tune, _ := f.startUntilCoderCall()
	tune.Pause()
	f.waitForOrphanedEvaluation()
	tune.SendSignal(syscall.SIGCONT)
	f.expectSuccess(tune, 0)
}

// waitForOrphanedEvaluation releases the coder's call once the study's lease has expired, and waits for the cancellation.
func (f workerFixture) waitForOrphanedEvaluation() {
	workertest.WaitUntil(f.t, "the study's lease expires", func() bool { return len(f.ListRuns(store.Filter{Status: store.Interrupted})) > 0 })
	close(f.release)
	workertest.WaitUntil(f.t, "the trial is cancelled", func() bool { return len(f.ListRuns(store.Filter{Status: store.Cancelled})) > 0 })
}

func TestFullDiskIsNoScore(t *testing.T) {
	t.Parallel()
	f := newWorkerFixture(t, storetest.SQLite(t), 1)
	close(f.release)
	smallDisk := []string{"bwrap", "--dev-bind", "/", "/", "--size", "8000000", "--tmpfs", f.Temp}
	if exec.CommandContext(t.Context(), smallDisk[0], append(smallDisk[1:], "true")...).Run() != nil {
		t.Skip("a size-limited tmpfs needs bubblewrap 0.7")
	}
	gittest.Commit(t, f.dir, "Fill the disk", map[string]string{"test.sh": "head -c 9000000 /dev/zero >big; ok=$?; rm big; exit $ok\n"})
	f.Command = slices.Concat(smallDisk, []string{"orchestrator", "--sandbox", "none"})
	if output := f.startTune().ExpectExitCode(3); !strings.Contains(output, "no space left on device") {
		t.Error(output)
	}
	f.CheckStudy(f.dir, 0)
	f.Command = []string{"orchestrator"}
	f.expectSuccess(f.startTune(), 0)
}

func TestTaskWithLocalDependenciesIsNotEnqueued(t *testing.T) {
	t.Parallel()
	f := newWorkerFixture(t, storetest.SQLite(t), 1)
	gittest.Commit(t, f.dir, "Depend", map[string]string{"go.mod": "module app\n", "go.sum": "\n"})
	if output := f.startTune("--workers-only").ExpectExitCode(3); !strings.Contains(output, `add setup: ["go mod download"]`) {
		t.Error(output)
	}
}
