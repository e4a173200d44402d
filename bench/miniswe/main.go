// Command miniswe runs one scripted 30-step conversation through orchestrator's tool loop and through
// mini-swe-agent from PyPI, and compares their overhead per step and the input that a provider would bill.
//
//	go run ./miniswe -binary ../bin/orchestrator
//
// A step's overhead is the time between a response and the next request, less the duration of its command,
// which the command measures itself. It includes starting the shell and, for orchestrator, the sandbox.
// That start-up is also measured alone.
package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/orchestrator/orchestrator/agents/model"
	"github.com/orchestrator/orchestrator/agents/model/modeltest"
	"github.com/orchestrator/orchestrator/agents/sandbox"
	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/bench/internal/python"
)

//go:embed peer.py
var peerSource string

const (
	stepCount = 30
	task      = "Encoding a struct with an empty slice gives null. It should give an empty array."

	// The other agents are disabled, because the peer has only a coder.
	repositorySettings = `checks: ["true"]
agents: {rounds: 1, productor: {enabled: false}, planner: {enabled: false}, reviewer: {enabled: false}}
`
	userSettings = "models: {" + modeltest.Model + ": {tools: true, window: 200000}}\n"
)

var price = model.Price{Input: 2, Output: 10, Cached: 0.2}

func main() {
	log.SetFlags(0)
	binary := flag.String("binary", "orchestrator", "the orchestrator to measure")
	venv := flag.String("venv", filepath.Join(os.TempDir(), "orchestrator-bench-miniswe"), "the virtual environment for mini-swe-agent")
	runCount := flag.Int("runs", 5, "the number of runs of each coder")
	flag.Parse()
	if err := compareCoders(context.Background(), *binary, *venv, *runCount); err != nil {
		log.Fatal(err)
	}
}

// coder is a program under test. Each run has a fresh repository.
type coder struct {
	name       string
	finalCall  model.ToolCall
	newCommand func(server *modeltest.Server, directory string) []string
}

func compareCoders(ctx context.Context, binary, venv string, runCount int) error {
	interpreter, err := python.Install(ctx, venv, "mini-swe-agent")
	if err != nil {
		return err
	}
	if binary, err = exec.LookPath(binary); err != nil {
		return err
	}
	if binary, err = filepath.Abs(binary); err != nil {
		return err
	}
	finish := modeltest.Call("finish", `{"status": "done", "summary": "Done."}`)
	runOrchestrator := func(*modeltest.Server, string) []string { return []string{binary, "run", task} }
	runPeer := func(server *modeltest.Server, directory string) []string {
		return []string{interpreter, "-c", peerSource, server.URL, modeltest.Model, task, filepath.Join(directory, "trajectory.json")}
	}
	coders := []coder{
		{"orchestrator", finish, runOrchestrator},
		{"mini-swe-agent", newBashCall("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"), runPeer},
	}
	results := make([]measurement, len(coders))
	for range runCount {
		for i, c := range coders {
			if err := c.measureRun(ctx, &results[i]); err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
		}
	}
	fmt.Println("| coder | overhead a step | CPU a step: own | child processes | input tokens | cached | billed input |")
	fmt.Println("|---|---|---|---|---|---|---|")
	for i, result := range results {
		slices.Sort(result.overheads)
		steps, usage := float64(len(result.overheads)), result.usage
		cost := (float64(usage.Input-usage.Cached)*price.Input + float64(usage.Cached)*price.Cached) / 1e6
		fmt.Printf("| %s | %.1f ms | %.1f ms | %.1f ms | %d | %d | $%.4f |\n", coders[i].name,
			result.overheads[len(result.overheads)/2].Seconds()*1000, result.cpu.own/steps, result.cpu.children/steps,
			usage.Input, usage.Cached, cost)
	}
	return printStartupTimes(ctx)
}

// printStartupTimes prints the median duration of an empty command in the coder's sandbox and in a plain shell.
func printStartupTimes(ctx context.Context) error {
	box, err := sandbox.New(sandbox.Options{})
	if err != nil {
		return err
	}
	w, err := workspace.Open(ctx, workspace.Options{Sandbox: box})
	if err != nil {
		return err
	}
	defer w.Close()
	var inSandbox, inShell []time.Duration
	for range stepCount {
		start := time.Now()
		_, sandboxErr := w.ExecInShell(ctx, sandbox.Command{Script: "true"})
		inSandbox = append(inSandbox, time.Since(start))
		start = time.Now()
		if err := errors.Join(sandboxErr, exec.CommandContext(ctx, "sh", "-c", "true").Run()); err != nil {
			return err
		}
		inShell = append(inShell, time.Since(start))
	}
	slices.Sort(inSandbox)
	slices.Sort(inShell)
	fmt.Printf("\nOf that, starting the command takes %v in the sandbox and %v in a plain shell.\n",
		inSandbox[stepCount/2].Round(100*time.Microsecond), inShell[stepCount/2].Round(100*time.Microsecond))
	return nil
}

// buildCommand returns the command of a step: a search, a range of lines, a long output or an edit, in turn.
func buildCommand(step int) string {
	return []string{
		fmt.Sprintf("grep -n -m %d 'func ' encode.go decode.go", 5+step),
		fmt.Sprintf("sed -n '%d,%dp' encode.go", step*30, step*30+80),
		fmt.Sprintf("tail -n +%d decode.go", step),
		fmt.Sprintf("sed -n '%d,%dp' decode.go", step*30, step*30+60),
		fmt.Sprintf("echo '// step %d' >> encode.go; git diff --stat", step),
	}[step%5]
}

func newBashCall(command string) model.ToolCall {
	arguments, _ := json.Marshal(map[string]string{"command": command}) // strings always encode
	return modeltest.Call("bash", string(arguments))
}

// timedCommand runs a command and prints its duration in microseconds.
const timedCommand = `start=$(date +%%s%%N); %s; echo "microseconds=$(( ($(date +%%s%%N) - start) / 1000 ))"`

var durationLine = regexp.MustCompile(`microseconds=(\d+)`)

// measurement holds one coder's figures: the overheads and the CPU times of all runs, and the usage of one.
type measurement struct {
	overheads []time.Duration
	cpu       cpuTimes
	usage     model.Usage
}

// cpuTimes are in milliseconds. The children are the commands and, for orchestrator, the sandbox and git.
type cpuTimes struct{ own, children float64 }

// readCPUTimes reads Linux's /proc. The children include those that are still running. It returns zeros on other systems.
func readCPUTimes(pid int) cpuTimes {
	times := readProcessTimes(pid)
	children, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, file := range children {
		list, _ := os.ReadFile(file)
		for field := range strings.FieldsSeq(string(list)) {
			childPID, _ := strconv.Atoi(field) // digits
			child := readCPUTimes(childPID)
			times.children += child.own + child.children
		}
	}
	return times
}

// readProcessTimes returns the CPU times of the process pid and of its children that have exited.
func readProcessTimes(pid int) cpuTimes {
	const millisecondsPerTick = 10
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	_, rest, _ := strings.CutLast(string(stat), ") ")
	fields := strings.Fields(rest)
	if len(fields) < 15 {
		return cpuTimes{}
	}
	var user, system, childUser, childSystem float64
	_, _ = fmt.Sscan(strings.Join(fields[11:15], " "), &user, &system, &childUser, &childSystem) // four integers
	return cpuTimes{(user + system) * millisecondsPerTick, (childUser + childSystem) * millisecondsPerTick}
}

// measureRun runs the conversation once, and adds its figures to total.
func (c coder) measureRun(ctx context.Context, total *measurement) error {
	directory, err := os.MkdirTemp("", "miniswe-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(directory)
	if err := createRepository(ctx, directory); err != nil {
		return err
	}
	server := modeltest.Start()
	defer server.Close()
	provider := server.Emulate(price)
	arguments := c.newCommand(server, directory)
	cmd := exec.CommandContext(ctx, arguments[0], arguments[1:]...)
	cmd.Dir = filepath.Join(directory, "repository")
	cmd.Env = append(server.Env(), "PATH="+os.Getenv("PATH"), "HOME="+directory,
		"ORCHESTRATOR_CONFIG="+filepath.Join(directory, "user.yaml"), "LITELLM_LOCAL_MODEL_COST_MAP=True")
	var responseTime time.Time
	var overheads []time.Duration
	var cpuSamples []cpuTimes
	server.Handle(modeltest.Anyone, func(request modeltest.Request) modeltest.Reply {
		defer func() { responseTime = time.Now() }()
		cpuSamples = append(cpuSamples, readCPUTimes(cmd.Process.Pid))
		for _, result := range request.Results() {
			if match := durationLine.FindStringSubmatch(result.Content); match != nil {
				microseconds, _ := strconv.Atoi(match[1]) // digits
				overheads = append(overheads, time.Since(responseTime)-time.Duration(microseconds)*time.Microsecond)
			}
		}
		call := c.finalCall
		if request.Turn() < stepCount {
			call = newBashCall(fmt.Sprintf(timedCommand, buildCommand(request.Turn())))
		}
		return modeltest.Reply{Text: "Next step.", ToolCalls: []model.ToolCall{call}}
	})
	output, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w:\n%s", err, output)
	}
	if len(overheads) != stepCount {
		return fmt.Errorf("%d steps ran, expected %d:\n%s", len(overheads), stepCount, output)
	}
	total.overheads, total.usage = append(total.overheads, overheads...), provider.Billed()
	total.cpu.own += cpuSamples[stepCount].own - cpuSamples[0].own
	total.cpu.children += cpuSamples[stepCount].children - cpuSamples[0].children
	return nil
}

// createRepository commits the sources of Go's encoding/json to directory/repository.
func createRepository(ctx context.Context, directory string) error {
	const script = `mkdir repository; cd repository; cp "$(go env GOROOT)"/src/encoding/json/*.go .; chmod u+w *.go
printf %s "$1" > orchestrator.yaml; printf %s "$2" > ../user.yaml
git init -q; git add .; git -c user.name=bench -c user.email=bench@example.com commit -qm Start`
	cmd := exec.CommandContext(ctx, "sh", "-ec", script, "sh", repositorySettings, userSettings)
	cmd.Dir = directory
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("creating the repository: %w: %s", err, output)
	}
	return nil
}
