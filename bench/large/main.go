// Command large times a whole `orchestrator run` on a small and on a large
// repository. The model is scripted and the check is `true`, so all the time is
// the program's own: clone, context, commit, checks and publishing.
//
//	go -C bench run ./large
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/orchestrator/orchestrator/agents"
	"github.com/orchestrator/orchestrator/agents/model/modeltest"
)

const idea = "Retry the request when refundInvoice hits the rate limit of an order"

func main() {
	sizes := flag.String("files", "200,50000", "the repositories' numbers of files")
	runs := flag.Int("runs", 3, "runs on each repository")
	binary := flag.String("binary", "", "the orchestrator to measure; by default it is built from this checkout")
	flag.Parse()
	if err := measure(context.Background(), *binary, strings.Split(*sizes, ","), *runs); err != nil {
		log.Fatal(err)
	}
}

func measure(ctx context.Context, binary string, sizes []string, runs int) error {
	dir, err := os.MkdirTemp("", "orchestrator-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if binary == "" {
		binary = filepath.Join(dir, "orchestrator")
		if out, err := exec.CommandContext(ctx, "go", "-C", "..", "build", "-o", binary, "./cmd/orchestrator").CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
	}
	if binary, err = filepath.Abs(binary); err != nil {
		return err
	}
	fmt.Println("| files | run | wall | CPU, with children |\n|---|---|---|---|")
	for _, size := range sizes {
		files, err := strconv.Atoi(size)
		if err != nil || files < 1 {
			return fmt.Errorf("-files has %q, expected a positive number", size)
		}
		repo := filepath.Join(dir, size)
		target, err := generateRepository(ctx, repo, files)
		if err != nil {
			return err
		}
		for run := range runs {
			wall, cpu, err := timeDelivery(ctx, binary, repo, target)
			if err != nil {
				return err
			}
			fmt.Printf("| %d | %d | %.2f s | %.2f s |\n", files, run+1, wall.Seconds(), cpu.Seconds())
		}
	}
	return nil
}

// timeDelivery times one run. The plan names no file, so target must be found by its content.
func timeDelivery(ctx context.Context, binary, repo, target string) (wall, cpu time.Duration, err error) {
	server := modeltest.Start().
		Say(agents.Productor, `{"title": "Retry refunds", "goal": "A refund survives a rate limit.", "acceptance": ["It is tried again."]}`).
		Say(agents.Planner, `{"steps": ["Add the retry."], "files": []}`).
		Say(agents.Coder, target+"\n<<<<<<< SEARCH\n"+needle+"\n=======\nfunc refundInvoice() { retry() }\n>>>>>>> REPLACE").
		Say(agents.Reviewer, `{"score": 9, "verdict": "merge", "comments": []}`)
	defer server.Close()
	home, err := os.MkdirTemp(filepath.Dir(repo), "home-")
	if err != nil {
		return 0, 0, err
	}
	cmd := exec.CommandContext(ctx, binary, "run", idea, "--check", "true")
	cmd.Dir, cmd.Env = repo, append(server.Env(), "PATH="+os.Getenv("PATH"), "HOME="+home, "TMPDIR="+filepath.Dir(repo))
	startTime := time.Now()
	out, err := cmd.CombinedOutput()
	if wall = time.Since(startTime); err != nil {
		return 0, 0, fmt.Errorf("%w: %s", err, out)
	}
	if slices.ContainsFunc(server.Requests(agents.Planner, agents.Coder), func(r modeltest.Request) bool { return !strings.Contains(r.Prompt(), needle) }) {
		return 0, 0, fmt.Errorf("the planner or the coder was not shown %s", target)
	}
	waitForRemoval(filepath.Dir(repo))
	return wall, cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), nil
}

// waitForRemoval keeps the removal of a large checkout, which outlives a run, from slowing the next.
func waitForRemoval(temp string) {
	for range 1200 {
		if left, _ := filepath.Glob(filepath.Join(temp, "orchestrator-workspace-*")); len(left) == 0 {
			return
		}
		time.Sleep(100 * time.Millisecond)
	}
}
