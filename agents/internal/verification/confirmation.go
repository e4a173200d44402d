package verification

import (
	"context"
	"fmt"
	"slices"

	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/specs"
)

// Confirm makes confirmationRunCount runs. The runs numbered controlRuns must fail, and the other ten, on the change, must
// pass: a check that fails half the time on the change does that with probability 2^-10. The control runs are interleaved,
// to detect a result that depends on the time, and irregular, so that no periodic result matches them.
const confirmationRunCount = 12

var controlRuns = []int{2, 5}

// Control runs commands, as the step called name, on the files on which the evidence for a change failed.
type Control func(ctx context.Context, name string, commands []string) ([]specs.Check, error)

// NewControl returns the [Control] of pr, which is a result of [Verify] with evidence.
func NewControl(ctx context.Context, w *workspace.Workspace, run Runner, pr specs.PR) (Control, error) {
	analysis, err := w.Analyze(ctx, pr.Commit, pr.Concerns)
	if err != nil {
		return nil, err
	}
	var commit string
	if pr.Verification == specs.FailToPass {
		commit, err = analysis.OverlayTests(ctx)
	} else {
		commit, _, err = analysis.BreakSource(ctx)
	}
	return func(ctx context.Context, name string, commands []string) ([]specs.Check, error) {
		return run(ctx, name, commit, commands)
	}, err
}

// Confirm repeats the checks that are the evidence for pr, on the change and on control. A check is marked as flaky at
// its first inconsistent result, and does not run again. The result is Confirmed if any evidence remains, and else unverified.
func Confirm(ctx context.Context, run Runner, control Control, pr specs.PR) (specs.PR, error) {
	pr.Checks = slices.Clone(pr.Checks)
	for number := 1; number <= confirmationRunCount && hasEvidence(pr); number++ {
		indexes := selectChecks(pr, isEvidence)
		commands, isControl := listCommands(pr, indexes), slices.Contains(controlRuns, number)
		position := fmt.Sprintf("(confirmation %d of %d)", number, confirmationRunCount)
		var results []specs.Check
		var err error
		if isControl {
			results, err = control(ctx, "checks that must fail "+position, commands)
		} else {
			results, err = run(ctx, RerunStep+" "+position, pr.Commit, commands)
		}
		if err != nil {
			return pr, err
		}
		for i, result := range results {
			if result.Failed() != isControl {
				pr.Checks[indexes[i]].Flaky, pr.Checks[indexes[i]].Evidence = true, false
			}
		}
		pr = discardWeakEvidence(pr)
	}
	pr.Confirmed = hasEvidence(pr)
	return pr, nil
}

func isEvidence(check specs.Check) bool { return check.Evidence }

func hasEvidence(pr specs.PR) bool { return slices.ContainsFunc(pr.Checks, isEvidence) }

// discardWeakEvidence returns pr, whose checks it modifies, as unverified if no evidence remains. A static check is
// evidence only if no check that executes the code is evidence or flaky: that a change compiles cannot outweigh its tests.
func discardWeakEvidence(pr specs.PR) specs.PR {
	if slices.ContainsFunc(pr.Checks, func(c specs.Check) bool { return (c.Evidence || c.Flaky) && !isStaticCheck(c.Command) }) {
		for i, check := range pr.Checks {
			pr.Checks[i].Evidence = check.Evidence && !isStaticCheck(check.Command)
		}
	}
	if !hasEvidence(pr) {
		pr.Verification = specs.Unverified
	}
	return pr
}
