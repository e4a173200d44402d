// Package doctor checks the repository, the settings, the store, the sandbox and the models that a run needs.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/agents"
	"github.com/orchestrator/orchestrator/agents/forge"
	"github.com/orchestrator/orchestrator/agents/model"
	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/internal/config"
	"github.com/orchestrator/orchestrator/internal/loop"
	"github.com/orchestrator/orchestrator/internal/runs"
	"github.com/orchestrator/orchestrator/internal/testoutput"
	"github.com/orchestrator/orchestrator/specs"
)

// Report is the list of findings. OK is true if there are findings and all of them are OK.
type Report struct {
	OK       bool      `json:"ok"`
	Findings []Finding `json:"findings"`
}

// Finding is the result of one check. If OK is false, Detail has the error and a hint.
type Finding struct {
	Subject string `json:"subject"`
	OK      bool   `json:"ok"`
	Detail  string `json:"detail"`
}

// Add appends a finding on subject, with err if it is not nil and otherwise with detail.
// It replaces an earlier finding with the same error, as when a missing model also invalidates the settings.
func (r *Report) Add(subject, detail string, err error) {
	if err != nil {
		detail = err.Error()
	}
	r.OK = err == nil && (r.OK || len(r.Findings) == 0)
	r.Findings = slices.DeleteFunc(r.Findings, func(earlier Finding) bool { return err != nil && earlier.Detail == detail })
	r.Findings = append(r.Findings, Finding{Subject: subject, OK: err == nil, Detail: detail})
}

// CheckSettings reports the errors in settings for which a run or a loop would be rejected. host needs a Client.
func (r *Report) CheckSettings(host runs.Host, settings config.Repository) {
	_, err := host.NewTeam(settings)
	if err == nil {
		_, err = loop.NewStudio(host, settings)
	}
	if errors.Is(err, agents.ErrNoChecks) {
		err = fmt.Errorf("%w: run orchestrator init, or list them under checks in %s", err, config.FileName)
	}
	r.Add("settings", config.FileName, err)
	if _, isExternal := host.ExternalCoders[settings.Agents.Coder.Mode]; isExternal && err == nil {
		r.Add("coder", settings.Agents.Coder.Mode+" is installed", nil)
	}
}

// RunChecks runs the setup commands and the checks of settings on HEAD of local, in host's sandbox.
// A check that fails because a program is missing is an error; any other failure is only described.
func (r *Report) RunChecks(ctx context.Context, host runs.Host, local *forge.Local, settings config.Repository) {
	w, err := host.OpenWorkspace(ctx, local, settings.WorkspaceOptions())
	if failure, ok := errors.AsType[*workspace.SetupError](err); ok {
		err = describeSetupFailure(failure)
	}
	if err != nil {
		r.Add("checks", "", err)
		return
	}
	defer w.Close() // a later run removes any remains

	// A run starts with this test. It also finds a missing program whose failure the check hides, as in "tool | tee log".
	readyErr := agents.Team{Workspace: w, Checks: settings.Checks}.ValidatePrograms(ctx)
	checks, err := w.Check(ctx, w.Base(), settings.Checks, nil)
	for _, check := range checks {
		detail, checkErr := describeCheck(check)
		r.Add("checks", detail, checkErr)
		if checkErr != nil {
			readyErr = nil // the cause is reported already
		}
	}
	if err := errors.Join(readyErr, err); err != nil {
		r.Add("checks", "", err)
	}
}

// describeSetupFailure returns the output of the failed setup command, with a hint for its cause.
func describeSetupFailure(failure *workspace.SetupError) error {
	_, hint := findCause(failure.Output, setupCauses)
	return fmt.Errorf("%w\n%s", failure, cmp.Or(hint, "Fix setup in "+config.FileName+". Setup has your PATH, but no files from your home "+
		"directory and no keys: see sandbox.read_only and pass_env in docs/security.md."))
}

// describeCheck returns the detail of the finding on check, or an error if no change could make check pass.
func describeCheck(check specs.Check) (string, error) {
	if !check.Failed() {
		return check.Markdown(), nil
	}
	if line, found := findMissingProgram(check); found {
		return "", errors.New(formatFailure(check, line) + missingProgramHint)
	}
	if check.TimedOut {
		return "", errors.New(formatFailure(check, "") + "The check times out on HEAD: use a faster command, or raise sandbox.timeout.")
	}
	tests := slices.Compact(testoutput.ListFailedTests(check.Output))
	if line, hint := findCause(check.Output, startCauses); hint != "" && len(tests) == 0 {
		return "", errors.New(formatFailure(check, line) + "The check cannot start. " + hint)
	}
	line, hint := findCause(check.Output, checkCauses)
	if len(tests) > 0 {
		line = cmp.Or(line, fmt.Sprintf("failed tests (%d): %.300s", len(tests), strings.Join(tests, ", ")))
		hint = cmp.Or(hint, "Fix the failing tests, or exclude them in "+config.FileName+".")
	}
	return formatFailure(check, line) + "This check fails on HEAD, so a change that does not fix it ends as needs_review at best. " +
		cmp.Or(hint, "Its output names no failed test, so it may not have started: correct the command or setup in "+config.FileName+"."), nil
}

// formatFailure returns the result of check and the last lines of its output, preceded by causeLine if they lack it.
func formatFailure(check specs.Check, causeLine string) string {
	const tailLineCount = 8
	lines := strings.Split(strings.TrimSpace(check.Output), "\n")
	tail := strings.Join(lines[max(len(lines)-tailLineCount, 0):], "\n")
	if !strings.Contains(tail, causeLine) {
		tail = causeLine + "\n…\n" + tail
	}
	return check.Markdown() + "\n" + tail + "\n"
}

// CheckModels makes one short call to each model in settings, and adds the warnings about its price and its shutdown.
func (r *Report) CheckModels(ctx context.Context, client *model.Client, settings config.Repository) {
	for _, name := range settings.Agents.Models(client.Default()) {
		request := model.Request{
			Agent:    "doctor",
			Settings: model.Settings{Model: name, MaxTokens: 16},
			Messages: []model.Message{{Role: model.User, Content: "Say OK."}},
		}
		err := client.CheckSettings(request.Settings)
		if err == nil {
			_, err = client.Complete(ctx, request)
		}
		info := client.Info(name)
		price := "no price, so capped in tokens"
		if info.Price != nil {
			price = fmt.Sprintf("$%g input and $%g output per million tokens", info.Price.Input, info.Price.Output)
		}
		r.Add("model", fmt.Sprintf("%s responds; window %d; %s", name, info.Window, price), err)
		for _, warning := range client.Warnings(name) {
			r.Add("model", "warning: "+warning, nil)
		}
	}
}
