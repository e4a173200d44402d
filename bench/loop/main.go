// Loop runs orchestrator loop on a small app with an injected bug, with the model
// that the environment names, and counts how often the client finds the bug.
//
//	go -C bench run ./loop -runs 3
//
// The app's c2f adds 23 in place of 32. Its tests miss that; an example in its
// README shows it. So code that follows the README should always find it, and the
// model, which reads the README but not those results, is counted apart.
package main

import (
	"cmp"
	"embed"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/orchestrator/orchestrator/specs"
)

//go:embed app
var app embed.FS

const plantedLine = "celsius * 9 / 5 + 23"

type result struct {
	Status string
	Tokens int
	Cycles []struct {
		Feedback        []specs.Point
		Idea            specs.Idea
		Outcome, Commit string
	}
}

// tally counts the client sessions on an app that still had the bug.
type tally struct{ visits, byReadme, byModel, other, cycles, built, gone, tokens int }

func main() {
	runs := flag.Int("runs", 1, "loops to run, each on a fresh copy")
	cycles := flag.Int("cycles", 3, "cycles in each")
	binary := flag.String("orchestrator", "", "the program; by default it is built from the parent directory")
	flag.Parse()
	if err := measure(*binary, *runs, *cycles); err != nil {
		log.Fatal(err)
	}
}

func measure(binary string, runs, cycles int) error {
	scratch, err := os.MkdirTemp("", "loop-bench-")
	if err != nil {
		return err
	}
	if binary == "" {
		binary = filepath.Join(scratch, "orchestrator")
		if _, err := command("..", "go", "build", "-o", binary, "./cmd/orchestrator"); err != nil {
			return err
		}
	}
	if err := os.Setenv("ORCHESTRATOR_STORE", filepath.Join(scratch, "store.db")); err != nil {
		return err
	}
	var t tally
	start := time.Now()
	for run := range runs {
		if err := t.loop(binary, filepath.Join(scratch, "app"+strconv.Itoa(run+1)), cycles); err != nil {
			return err
		}
	}
	fmt.Printf(`visits while the fault was there      %d
  found by the README's commands      %d
  found by the model's own commands   %d
other complaints by the model         %d
cycles built                          %d of %d
loops that left the faulty line gone  %d of %d
%d tokens in %s; the repositories and the store are in %s
`, t.visits, t.byReadme, t.byModel, t.other, t.built, t.cycles, t.gone, runs, t.tokens, time.Since(start).Round(time.Second), scratch)
	return nil
}

func (t *tally) loop(binary, dir string, cycles int) error {
	files, _ := fs.Sub(app, "app") // the name is valid
	if err := os.CopyFS(dir, files); err != nil {
		return err
	}
	if _, err := command(dir, "sh", "-c", "git init -q && git add -A && git -c user.name=bench -c user.email=bench@localhost commit -qm Start"); err != nil {
		return err
	}
	out, failure := command(dir, binary, "loop", "--json", "--cycles", strconv.Itoa(cycles))
	var r result
	if err := json.Unmarshal(out, &r); err != nil || r.Status == "failed" { // an outage is no measurement
		return cmp.Or(failure, err)
	}
	t.tokens += r.Tokens
	faulty, heard := true, map[string]bool{}
	for _, cycle := range r.Cycles {
		if t.cycles++; faulty {
			t.visit(cycle.Feedback, heard)
		}
		if cycle.Outcome == "built" {
			t.built++
			source, _ := command(dir, "git", "show", cycle.Commit+":convert.py") // read, never run: a model wrote it
			faulty = strings.Contains(string(source), plantedLine)
		}
	}
	if !faulty {
		t.gone++
	}
	return nil
}

// visit counts each of the model's findings once, because later client sessions reproduce an open finding again.
func (t *tally) visit(feedback []specs.Point, heard map[string]bool) {
	var byReadme, byModel int
	for _, point := range feedback {
		switch {
		case point.Source == specs.FromReadme && showsFault(point):
			byReadme = 1
		case point.Source == specs.FromReadme || heard[point.Command]:
		case showsFault(point):
			byModel, heard[point.Command] = 1, true
		default:
			t.other, heard[point.Command] = t.other+1, true
		}
	}
	t.visits, t.byReadme, t.byModel = t.visits+1, t.byReadme+byReadme, t.byModel+byModel
}

var conversion = regexp.MustCompile(`c2f +(-?[\d.]+)`)

// showsFault reports whether a finding's output is the injected bug's result for its command.
func showsFault(point specs.Point) bool {
	match := conversion.FindStringSubmatch(point.Command)
	if match == nil {
		return false
	}
	celsius, err := strconv.ParseFloat(match[1], 64)
	return err == nil && strings.Contains(point.Output, fmt.Sprintf("%.1f", celsius*9/5+23))
}

func command(dir, name string, args ...string) ([]byte, error) {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	out, err := cmd.Output()
	if err != nil {
		err = errors.Join(errors.New(cmd.String()), err)
	}
	return out, err
}
