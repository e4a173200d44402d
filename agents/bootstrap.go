package agents

import (
	"context"
	"slices"

	"github.com/orchestrator/orchestrator/agents/internal/bootstrap"
	"github.com/orchestrator/orchestrator/agents/internal/prompting"
	"github.com/orchestrator/orchestrator/agents/internal/verification"
	"github.com/orchestrator/orchestrator/specs"
)

// BrokenStep names the step that runs the first checks on a program whose functions do nothing.
const BrokenStep = "checks on a broken copy"

// buildManifests are the files without which no checks could be created.
var buildManifests = []string{"Makefile", "package.json", "pyproject.toml", "Cargo.toml"}

// deliverWithFirstChecks delivers idea for a team that has no checks: the change must bring its own.
// The concerns about a new build manifest are removed from an accepted change, and returned as waived.
func (t Team) deliverWithFirstChecks(ctx context.Context, idea specs.Idea) (_ Delivery, waived []string, err error) {
	base, err := prompting.OpenView(ctx, t.Workspace, t.Workspace.Base())
	if err != nil {
		return Delivery{}, nil, err
	}
	idea.Text += bootstrap.Request
	stages := t.Stages()
	stages.Coder, stages.Confirmer = stages.Coder.Then(t.runFirstChecks), t.newConfirmer(t.newStubControl)
	delivery, err := stages.Deliver()(ctx, idea)
	if !delivery.Accepted() {
		return delivery, nil, err
	}
	var remaining []specs.Concern
	for _, concern := range delivery.PR.Concerns {
		if slices.Contains(buildManifests, concern.Path) && !slices.Contains(base.Files, concern.Path) {
			waived = append(waived, concern.String())
		} else {
			remaining = append(remaining, concern)
		}
	}
	delivery.PR.Concerns = remaining
	return delivery, waived, err
}

// runFirstChecks runs the tests that pr adds. It adds a failed check unless they fail on a program that does nothing.
func (t Team) runFirstChecks(ctx context.Context, pr specs.PR) (specs.PR, error) {
	if pr.Empty() {
		return pr, nil
	}
	view, err := prompting.OpenView(ctx, t.Workspace, pr.Commit)
	if err != nil {
		return pr, err
	}
	if t.Checks, err = bootstrap.FindChecks(t.Workspace.Dir(), view.Files); err != nil {
		return pr, err
	}
	if len(t.Checks) == 0 {
		pr.Checks = []specs.Check{{Command: "find the tests", ExitCode: 1, Output: "No tests were found." + bootstrap.Request}}
		return pr, nil
	}
	overlay := bootstrap.BuildStubOverlay(t.Workspace.Dir(), view.Files)
	checks, err := t.newCheckStep(ChecksStep, nil)(ctx, pr.Commit)
	pr.Checks = slices.Concat(checks, pr.Checks)
	if err != nil || !pr.Green() {
		return pr, err
	}
	stubChecks, err := t.newCheckStep(BrokenStep, overlay)(ctx, pr.Commit)
	if specs.Passed(stubChecks) {
		pr.Checks = append(pr.Checks, specs.Check{
			Command: "test the tests", ExitCode: 1,
			Output: "The tests still pass when the program does nothing. Make them run it and compare its results.",
		})
		return pr, err
	}
	pr.Verification = specs.Covered
	for i, check := range stubChecks {
		pr.Checks[i].Evidence = check.Failed()
	}
	return pr, err
}

// newStubControl returns the control of runFirstChecks: pr with a program that does nothing.
func (t Team) newStubControl(ctx context.Context, pr specs.PR) (verification.Control, error) {
	view, err := prompting.OpenView(ctx, t.Workspace, pr.Commit)
	if err == nil {
		err = t.Workspace.Checkout(ctx, pr.Commit)
	}
	overlay := bootstrap.BuildStubOverlay(t.Workspace.Dir(), view.Files)
	return func(ctx context.Context, name string, commands []string) ([]specs.Check, error) {
		t.Checks = commands
		return t.newCheckStep(name, overlay)(ctx, pr.Commit)
	}, err
}
