package scale

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/orchestrator/orchestrator/agents/model/modeltest"
	"github.com/orchestrator/orchestrator/internal/queue"
	"github.com/orchestrator/orchestrator/internal/testutil"
	"github.com/orchestrator/orchestrator/internal/worker/workertest"
	"github.com/orchestrator/orchestrator/store"
	"github.com/orchestrator/orchestrator/store/storetest"
)

var (
	window = flag.Duration("window", 40*time.Second, "how long each number of workers is measured")
	queued = flag.Int("queued", 10_000, "the length of the long queue")
)

// BenchmarkWorkers compares the model calls that 1 and 8 workers complete in a study,
// at 1 s a call and one trial a worker. It counts from the end of the first evaluation.
func BenchmarkWorkers(b *testing.B) {
	binary, postgres := workertest.BuildBinary(b), storetest.StartPostgres(b)
	measureRate := func(workers int) float64 {
		r := workertest.New(b, binary, postgres.Database(b))
		r.SetReplyHook(func(_ workertest.Call, reply *modeltest.Reply) { reply.Delay = time.Second })
		var all []*workertest.Process
		for range workers {
			all = append(all, r.Start("", "worker", "--trials", "1", "--grace", "1ms"))
		}
		r.WaitForWorkers(workers)
		tune := r.Start(r.CreateRepository(8), "tune", "--tasks", "tasks.jsonl", "--trials", "500", "--workers-only")
		countDone := func() int { return len(r.ListRuns(store.Filter{Kind: "trial", Status: store.Done})) }
		workertest.WaitUntil(b, "an evaluation has ended", func() bool { return countDone() > 0 || tune.HasExited() })
		calls, evaluations := len(r.ListCalls("")), countDone()
		time.Sleep(*window)
		calls, evaluations = len(r.ListCalls(""))-calls, countDone()-evaluations
		if tune.HasExited() {
			b.Fatal(tune.ReadOutput())
		}
		for _, p := range append([]*workertest.Process{tune}, all...) {
			p.SendSignal(syscall.SIGTERM)
			p.Wait()
		}
		r.CheckNoRepeatedCalls() // repeated calls would inflate the rate
		b.Logf("%d workers: %d calls and %d evaluations in %v; CPU a call: %v in tune, %v in workers and their commands", workers, calls,
			evaluations, *window,
			computeCPUPerCall(r, tune), computeCPUPerCall(r, all...))
		return float64(calls) / window.Seconds()
	}
	for b.Loop() {
		b.ReportMetric(measureRate(8)/measureRate(1), "times-as-fast")
	}
}

func computeCPUPerCall(r *workertest.Cluster, ended ...*workertest.Process) (sum time.Duration) {
	for _, p := range ended {
		sum += p.CPUTime()
	}
	return (sum / time.Duration(len(r.ListCalls("")))).Round(100 * time.Microsecond)
}

// trialJob is a trial's job as a worker reads it.
type trialJob struct {
	Run string `json:"run"`
}

func (trialJob) Kind() string       { return "trial" }
func (trialJob) Queue() queue.Queue { return queue.Trials }

// BenchmarkQueue reads a worker's memory, on Linux, as it goes through a long queue. The
// runs belong to a study that has stopped, so each is taken and ended without a checkout or a call.
func BenchmarkQueue(b *testing.B) {
	binary := workertest.BuildBinary(b)
	storetest.Each(b, func(b *testing.B, location func(testing.TB) string) {
		for b.Loop() {
			r, ctx := workertest.New(b, binary, location(b)), b.Context()
			queue, err := queue.Open(ctx, r.DB)
			testutil.RequireNoError(b, err)
			study, _, err := r.DB.Create(ctx, store.NewRun{Kind: "tune"})
			testutil.RequireNoError(b, err)
			var group errgroup.Group
			group.SetLimit(50)
			for range *queued {
				group.Go(func() error {
					run, _, err := r.DB.Create(ctx,
						store.NewRun{Kind: "trial", Parent: study.ID, Input: fmt.Appendf(nil, `{"job": {"study": %q}}`, study.ID)})
					if err == nil {
						_, err = queue.Insert(ctx, run.ID, trialJob{run.ID})
					}
					return err
				})
			}
			testutil.RequireNoError(b, group.Wait())
			worker, startTime := r.Start("", "worker", "--trials", "16"), time.Now()
			for _, percent := range []int{10, 50, 100} {
				workertest.WaitUntil(b, "the queue shrinks", func() bool {
					time.Sleep(100 * time.Millisecond)
					depths, err := queue.Depths(ctx)
					return err == nil && depths[1].Waiting+depths[1].Running <= *queued*(100-percent)/100
				})
				b.ReportMetric(readResidentMB(b, worker), fmt.Sprintf("MB-at-%d%%", percent))
			}
			b.ReportMetric(float64(*queued)/time.Since(startTime).Seconds(), "runs/s")
			if ended := len(r.ListRuns(store.Filter{Status: store.Cancelled})); ended != *queued {
				b.Errorf("%d runs ended, expected %d", ended, *queued)
			}
		}
	})
}

func readResidentMB(b *testing.B, p *workertest.Process) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	testutil.RequireNoError(b, err)
	kB, err := strconv.ParseFloat(string(regexp.MustCompile(`VmRSS:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	testutil.RequireNoError(b, err)
	return kB * 1024 / 1e6
}

// BenchmarkList times runs list, from the start of its process to the end, on 100,000 runs of 2 kB.
func BenchmarkList(b *testing.B) {
	binary := workertest.BuildBinary(b)
	storetest.Each(b, func(b *testing.B, location func(testing.TB) string) {
		r := workertest.New(b, binary, location(b))
		dir := r.CreateRepository(0)
		_, _, err := r.DB.Create(b.Context(), store.NewRun{Kind: "run", Repo: dir, Input: fmt.Appendf(nil, "%2000d", 1)})
		testutil.RequireNoError(b, err)
		_, err = r.DB.Backend().DB.ExecContext(b.Context(), `WITH RECURSIVE n (i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < 100000)
			INSERT INTO runs (id, kind, repo, root, title, status, created, updated, finished, input)
			SELECT 'r' || i, kind, repo, 'r' || i, 'an idea', 'approved', created, updated, updated, input FROM n, runs`)
		testutil.RequireNoError(b, err)
		var durations, cpu []time.Duration
		for b.Loop() {
			for range 21 {
				startTime := time.Now()
				p := r.Start(dir, "runs", "list")
				output := p.ExpectExitCode(0)
				durations, cpu = append(durations, time.Since(startTime)), append(cpu, p.CPUTime())
				if rows := strings.Count(output, "an idea"); rows != 50 {
					b.Fatalf("%d rows, expected 50", rows)
				}
			}
		}
		b.ReportMetric(computeMedianMS(durations), "median-ms")
		b.ReportMetric(computeMedianMS(cpu), "median-CPU-ms")
	})
}

func computeMedianMS(times []time.Duration) float64 {
	slices.Sort(times)
	return times[len(times)/2].Seconds() * 1000
}
