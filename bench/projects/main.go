// Command projects tries the first steps of a user on clones of real repositories, with no edit to
// the settings: init, doctor, tasks mine, and a run whose scripted coder replays a mined commit.
// It writes orchestrator.yaml and branches into the clones.
//
//	make build && go -C bench run ./projects CLONE...
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/orchestrator/orchestrator/agents/model/modeltest"
	"github.com/orchestrator/orchestrator/internal/git"
	"github.com/orchestrator/orchestrator/internal/tasks"
)

var taskLimit = flag.Int("limit", 3, "the number of tasks to mine")

func main() {
	binary := flag.String("binary", "../bin/orchestrator", "the program to try")
	logDirectory := flag.String("logs", "", "a `directory` for the output and the duration of each command, one file for each clone")
	flag.Parse()
	path, err := filepath.Abs(*binary)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("| repository | init | doctor | tasks mined | replayed commit |\n|---|---|---|---|---|")
	for _, directory := range flag.Args() {
		var transcript strings.Builder
		cells, err := tryRepository(context.Background(), path, directory, &transcript)
		if *logDirectory != "" {
			err = errors.Join(err, os.WriteFile(filepath.Join(*logDirectory, filepath.Base(directory)+".log"), []byte(transcript.String()), 0o644))
		}
		if err != nil {
			cells = append(cells, "failed")
			log.Printf("%s: %v", directory, err)
		}
		fmt.Printf("| %s | %s |\n", filepath.Base(directory), strings.Join(cells, " | "))
	}
}

// A session runs commands in one clone, with a scripted model and a store of its own.
type session struct {
	binary, directory string
	environment       []string
	transcript        io.Writer
}

// commandOutput has the fields that are read from the JSON of any command.
type commandOutput struct {
	Path     string   `json:"path"`
	Checks   []string `json:"checks"`
	Setup    []string `json:"setup"`
	Findings []struct {
		OK     bool   `json:"ok"`
		Detail string `json:"detail"`
	} `json:"findings"`
	Status       string `json:"status"`
	Verification string `json:"verification"`
	Commit       string `json:"commit"`
}

func (s session) runCommand(ctx context.Context, args ...string) (output commandOutput, err error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, s.binary, append([]string{args[0], "--json"}, args[1:]...)...)
	cmd.Dir, cmd.Env, cmd.Stderr = s.directory, s.environment, &stderr
	startTime := time.Now()
	stdout, err := cmd.Output()
	fmt.Fprintf(s.transcript, "$ %s (%.1f s)\n%s%s\n", args[0], time.Since(startTime).Seconds(), stderr.String(), stdout)
	err = errors.Join(err, json.Unmarshal(stdout, &output))
	for _, finding := range output.Findings {
		if !finding.OK {
			err = errors.Join(err, errors.New(finding.Detail))
		}
	}
	if err != nil {
		return output, fmt.Errorf("%s: %w", args[0], err)
	}
	return output, nil
}

// repeatInit replaces the settings file at path with the one that init writes for the present checkout.
func (s session) repeatInit(ctx context.Context, path string) error {
	if err := os.Remove(path); err != nil {
		return err
	}
	_, err := s.runCommand(ctx, "init", "--no-verify")
	return err
}

// tryRepository returns a table cell for each step that succeeded.
func tryRepository(ctx context.Context, binary, directory string, transcript io.Writer) (cells []string, err error) {
	scratch, err := os.MkdirTemp("", "orchestrator-bench-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	const spec = `{"title": "Replay", "goal": "Make the change.", "acceptance": ["The checks pass."]}`
	server := modeltest.Start().Say("doctor", "OK").Say("productor", spec).Say("learner", spec).
		Say("planner", `{"steps": ["Edit."], "files": []}`).Say("reviewer", `{"score": 9, "verdict": "merge", "comments": []}`)
	defer server.Close()
	environment := slices.Concat(os.Environ(), server.Env(), []string{"ORCHESTRATOR_STORE=" + filepath.Join(scratch, "store.db")})
	s := session{binary, directory, environment, transcript}

	initialized, err := s.runCommand(ctx, "init")
	if err != nil {
		return nil, err
	}
	cells = append(cells, "`"+strings.Join(initialized.Checks, "`, `")+"`")
	diagnosis, err := s.runCommand(ctx, "doctor")
	if err != nil {
		return cells, err
	}
	cells = append(cells, "ok")
	if strings.Contains(fmt.Sprint(diagnosis.Findings), "fails on HEAD") {
		cells[1] = "ok, with a check that fails on HEAD"
	}
	tasksFile := filepath.Join(scratch, "tasks.jsonl")
	if _, err := s.runCommand(ctx, "tasks", "mine", "--limit", fmt.Sprint(*taskLimit), "--parallel", "1", "--out", tasksFile); err != nil {
		return cells, err
	}
	mined, err := tasks.Load(tasksFile)
	if err != nil {
		return cells, err
	}
	cells = append(cells, fmt.Sprint(len(mined)))

	root, err := git.User(directory).Run(ctx, "rev-parse", "--show-toplevel") // directory may be a project of a monorepo
	if err != nil {
		return cells, err
	}
	repository := git.User(root)
	response, err := formatCommit(ctx, repository, mined[0].ID)
	if err != nil {
		return cells, err
	}
	server.Say("coder", response)
	if _, err := repository.Run(ctx, "checkout", "--quiet", "--detach", mined[0].Commit); err != nil {
		return cells, err
	}
	var result commandOutput
	if !slices.Equal(mined[0].Setup, initialized.Setup) { // the commit predates the project's present installer
		err = s.repeatInit(ctx, initialized.Path)
	}
	if err == nil {
		result, err = s.runCommand(ctx, "run", "--", mined[0].Idea)
	}
	if result.Status != "" {
		cells, err = append(cells, result.Status+", "+result.Verification), nil
	}
	if result.Commit != "" {
		isIdentical, diffErr := repository.Test(ctx, "diff", "--quiet", mined[0].ID, result.Commit, "--")
		if !isIdentical {
			cells[len(cells)-1] += ", differs from the true commit"
		}
		err = errors.Join(err, diffErr)
	}
	_, checkoutErr := repository.Run(ctx, "checkout", "--quiet", "-")
	return cells, errors.Join(err, checkoutErr)
}

// formatCommit returns a coder's response that replaces each file that commit changes.
func formatCommit(ctx context.Context, repository git.Repo, commit string) (response string, err error) {
	changes, err := repository.Run(ctx, "diff-tree", "-r", "--no-renames", "--name-status", commit+"^", commit)
	for line := range strings.Lines(changes) {
		status, path, _ := strings.Cut(strings.TrimSpace(line), "\t")
		if status != "A" {
			response += "DELETE " + path + "\n"
		}
		if status != "D" {
			content, readErr := repository.Pipe(ctx, nil, "cat-file", "blob", commit+":"+path)
			response += fmt.Sprintf("`%s`\n``````\n%s\n``````\n", path, strings.TrimSuffix(string(content), "\n"))
			err = errors.Join(err, readErr)
		}
	}
	return response, err
}
