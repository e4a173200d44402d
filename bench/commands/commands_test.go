package commands

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/orchestrator/orchestrator/internal/github/githubtest"
	"github.com/orchestrator/orchestrator/internal/testutil/gittest"
)

// runAtEachSize runs measure at the usual size, where scale is 1, and at ten times that.
func runAtEachSize(b *testing.B, measure func(b *testing.B, scale int)) {
	b.Run("usual", func(b *testing.B) { measure(b, 1) })
	b.Run("tenfold", func(b *testing.B) { measure(b, 10) })
}

func (p *project) timeCommand(b *testing.B, name, line string) {
	b.Run(name, func(b *testing.B) {
		for b.Loop() {
			p.mustExecute(b, line)
		}
	})
}

func BenchmarkCommands(b *testing.B) {
	for _, line := range []string{"--help", "--version", "schema", "completion bash", "models"} {
		newProject(b, generateSources(0)).timeCommand(b, line, "orchestrator "+line)
	}
	b.Run("200 files", func(b *testing.B) { runAtEachSize(b, timeDelivery) })
	b.Run("200 files on GitHub", func(b *testing.B) { runAtEachSize(b, timeGitHub) })
	b.Run("5 tasks", func(b *testing.B) { runAtEachSize(b, timeTasks) })
	b.Run("5 trials", func(b *testing.B) { runAtEachSize(b, timeTuning) })
	b.Run("100 tasks of a program", func(b *testing.B) { runAtEachSize(b, timeProgram) })
	b.Run("30 evaluations", func(b *testing.B) { runAtEachSize(b, timeOptimize) })
}

var runID = regexp.MustCompile(`"id":"(\w+)"`)

func timeDelivery(b *testing.B, scale int) {
	p := newProject(b, generateSources(200*scale))
	p.timeCommand(b, "init", "rm orchestrator.yaml; orchestrator init --no-verify --check 'sh a_test.sh'")
	gittest.Git(b, p.dir, "checkout", "--quiet", ".")
	p.timeCommand(b, "doctor", "orchestrator doctor")
	p.timeCommand(b, "run", "orchestrator run 'Greet the tariff window'")
	p.writeFile(".git/build.log", strings.Repeat("error: the tariff window is closed\n", 3000*scale))
	p.timeCommand(b, "run --attach", "orchestrator run --attach .git/build.log 'Greet the tariff window'")
	id := runID.FindStringSubmatch(p.mustExecute(b, "orchestrator run --json Greet").output)[1]
	p.timeCommand(b, "runs diff", "orchestrator runs diff "+id)
	p.timeCommand(b, "run --continue", "orchestrator run --continue "+id+" 'Greet again'")
	p.timeCommand(b, "runs apply", "git checkout --quiet . && orchestrator runs apply "+id)
	p.writeFile("a.txt", "hello\n")
	p.timeCommand(b, "review", "orchestrator review")
	gittest.Git(b, p.dir, "checkout", "--quiet", ".")
	p.timeCommand(b, "run --merge", "orchestrator run --merge 'Greet the tariff window'")
	p.timeCommand(b, "stage", "echo Greet the tariff window | orchestrator stage productor | orchestrator stage planner | orchestrator stage coder")
	p.timeCommand(b, "loop", "orchestrator loop --cycles 1")
	p.timeCommand(b, "lessons", "orchestrator lessons")
	b.Run("runs resume", func(b *testing.B) {
		for b.Loop() {
			b.StopTimer()
			id := runID.FindStringSubmatch(p.mustExecute(b, "orchestrator run --json --pause spec Greet").output)[1]
			b.StartTimer()
			p.mustExecute(b, "orchestrator runs resume "+id)
		}
	})
}

func timeGitHub(b *testing.B, scale int) {
	files := generateSources(200 * scale)
	p, hub := newProject(b, files), githubtest.New(b, files)
	p.dir, p.env = hub.Clone(), append(p.env, hub.Env()...)
	open := func() int {
		return hub.Open(githubtest.Issue{Author: githubtest.Writer, Title: "Greet the tariff window"})
	}
	b.Run("run --issue", func(b *testing.B) {
		for b.Loop() {
			p.mustExecute(b, fmt.Sprint("orchestrator run --issue ", open()))
		}
	})
	b.Run("github", func(b *testing.B) {
		for b.Loop() {
			p.writeFile(".git/event.json", string(hub.Label(githubtest.Writer, open(), "orchestrator").Payload))
			p.mustExecute(b, "GITHUB_EVENT_NAME=issues GITHUB_EVENT_PATH=.git/event.json orchestrator github 2>&1 | grep approved")
		}
	})
}

func timeTasks(b *testing.B, scale int) {
	p := newProject(b, generateSources(200))
	var rows strings.Builder
	for i := range 5 * scale {
		p.writeFile("a.txt", strings.Repeat("line\n", i+2))
		p.writeFile("a_test.sh", fmt.Sprintf("test $(wc -l <a.txt) -ge %d\n", i+2))
		gittest.Git(b, p.dir, "commit", "--quiet", "--all", "--message", fmt.Sprint("Add line number ", i))
		fmt.Fprintf(&rows, `{"task_id": "Python/%[1]d", "entry_point": "f", "prompt": "def f():\n", "canonical_solution": "    return %[1]d\n", "buggy_solution": "    return -1\n", "test": "assert f() == %[1]d"}`+"\n", i)
	}
	p.writeFile("rows.jsonl", rows.String())
	kept := fmt.Sprintf(" | grep 'Kept %d '", 5*scale)
	p.timeCommand(b, "tasks mine", "orchestrator tasks mine --out mined.jsonl --force --limit 100"+kept)
	p.timeCommand(b, "tasks check", "orchestrator tasks check mined.jsonl")
	p.timeCommand(b, "tasks export", "rm -rf .git/harbor; orchestrator tasks export --format harbor --out .git/harbor mined.jsonl")
	p.timeCommand(b, "compare", "orchestrator compare --tasks mined.jsonl --fresh current rounds=1")
	p.timeCommand(b, "tasks import", "orchestrator tasks import rows.jsonl --out imported.jsonl --force"+kept)
}

func timeTuning(b *testing.B, scale int) {
	p := newProject(b, generateSources(20))
	p.writeFile("tasks.jsonl", formatTaskRows(3))
	tune := fmt.Sprintf("orchestrator tune --tasks tasks.jsonl --trials %d --seed 3 --json", 5*scale)
	p.timeCommand(b, "tune --estimate", tune+" --estimate")
	id := ""
	b.Run("tune", func(b *testing.B) {
		for b.Loop() {
			id = runID.FindStringSubmatch(p.mustExecute(b, tune+" --fresh").output)[1]
		}
	})
	for _, line := range []string{"runs list", "runs show " + id, "archive list", "archive show", "archive report --out report.html", "archive save", "archive use best", "runs prune --keep 1 --dry-run"} {
		p.timeCommand(b, strings.Join(strings.Fields(line)[:2], " "), "orchestrator "+line)
	}
	p.timeCommand(b, "run --cascade", "orchestrator run --cascade Greet")
}

func timeProgram(b *testing.B, scale int) {
	p := newProject(b, generateSources(0))
	var rows strings.Builder
	for i := range 100 * scale {
		fmt.Fprintf(&rows, `{"id": %d}`+"\n", i)
	}
	p.writeFile("tasks.jsonl", rows.String())
	p.writeFile("space.yaml", "params:\n  model: {choices: [large, medium, small]}\n  temperature: {min: 0.0, max: 1.0}\n")
	p.writeFile("score.sh", `while read -r _; do echo "{\"score\": $((RANDOM % 2)), \"cost_usd\": 0.001}"; done`)
	const options = " --tasks tasks.jsonl --space space.yaml --long-lived --fresh "
	p.timeCommand(b, "tune --space", fmt.Sprint("orchestrator tune", options, "--trials ", 20*scale, " -- bash score.sh"))
	p.timeCommand(b, "archive report", "orchestrator archive report --out report.html")
	p.timeCommand(b, "compare --space", "orchestrator compare"+options+"current model=small -- bash score.sh")
}

func timeOptimize(b *testing.B, scale int) {
	p := newProject(b, generateSources(0))
	p.writeFile("space.yaml", "params:\n  a: {min: 0, max: 1}\n  b: {min: 0, max: 1}\n  c: {min: 0, max: 1}\ndescriptors:\n  u: {min: 0, max: 1, bins: 20}\n")
	p.writeFile("score.awk", `{ gsub(/[^0-9.e,-]/, ""); split($0, x, ","); printf "{\"objective\": %f, \"descriptors\": {\"u\": %f}}\n", sin(5 * x[1]) * x[2] - (x[3] - 0.3) ^ 2, x[1] * x[3] }`)
	p.timeCommand(b, "optimize", fmt.Sprintf("orchestrator optimize space.yaml --evals %d --seed $RANDOM -- awk -f score.awk", 30*scale))
}
