// Package verification determines, without a model, what the results of the checks prove about a change.
//
// [Verify] runs each check at most two more times:
//
//	result on the change         first run                            second run
//	passed                       the base with the change's tests     the base's tests on the change, if it alters them;
//	                                                                  else the first run again, if that failed;
//	                                                                  else the change with its source broken
//	failed, no test changed      the change again                     the base
//	failed, tests changed        the base                             the change again, if the failure is new;
//	                                                                  else the base with the change's tests
//
// Two runs cannot rule out a flaky check, so [Confirm] makes more before the evidence is acted on without a maintainer.
package verification

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/internal/lazy"
	"github.com/orchestrator/orchestrator/internal/testoutput"
	"github.com/orchestrator/orchestrator/specs"
)

// The names of the additional runs.
const (
	RerunStep        = "checks again"
	BaseStep         = "checks on the base"
	OverlayStep      = "checks without the change"
	OverlayRerunStep = "checks without the change again"
	BaseTestsStep    = "checks with the base's tests"
	BrokenStep       = "checks on broken source"
)

// Runner runs commands on commit as the step called name, and returns one result for each command.
type Runner func(ctx context.Context, name, commit string, commands []string) ([]specs.Check, error)

// verifier holds the state of one verification. Checks are identified by their index in pr.Checks.
type verifier struct {
	workspace *workspace.Workspace
	run       Runner
	analysis  *workspace.Analysis
	pr        specs.PR
	// onBase are the base commit's results for the checks that failed on the change.
	onBase map[int]specs.Check
}

// Verify returns pr, which has the first results of its checks, with Verification, ReviewReasons and the flags of each check set.
func Verify(ctx context.Context, w *workspace.Workspace, run Runner, pr specs.PR, concerns []specs.Concern) (specs.PR, error) {
	analysis, err := w.Analyze(ctx, pr.Commit, concerns)
	if err != nil {
		return pr, err
	}
	pr.Checks = slices.Clone(pr.Checks)
	pr.Verification = specs.Unverified
	pr.ReviewReasons = analysis.WeakenedTests
	v := &verifier{workspace: w, run: run, analysis: analysis, pr: pr}
	v.markKnownFlakyChecks()
	if err := v.classifyFailures(ctx); err != nil {
		return pr, err
	}
	if err := v.findEvidence(ctx); err != nil {
		return pr, err
	}
	v.pr = discardWeakEvidence(v.pr)
	if err := v.runBaseTests(ctx); err != nil {
		return pr, err
	}
	err = v.reportPreexistingFailures(ctx)
	return v.pr, err
}

// selectChecks returns the indexes of the checks for which keep returns true.
func selectChecks(pr specs.PR, keep func(specs.Check) bool) (indexes []int) {
	for i, check := range pr.Checks {
		if keep(check) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func listCommands(pr specs.PR, indexes []int) (commands []string) {
	for _, i := range indexes {
		commands = append(commands, pr.Checks[i].Command)
	}
	return commands
}

// addEvidence records that the check at index supports level.
func (v *verifier) addEvidence(index int, level specs.Verification) {
	v.pr.Verification, v.pr.Checks[index].Evidence = level, true
}

func isStablePass(check specs.Check) bool { return !check.Failed() && !check.Flaky }

// runChecks runs the checks at indexes on commit as the step called name, and returns the results by index.
func (v *verifier) runChecks(ctx context.Context, name, commit string, indexes []int) (map[int]specs.Check, error) {
	results := map[int]specs.Check{}
	if len(indexes) == 0 {
		return results, nil
	}
	checks, err := v.run(ctx, name, commit, listCommands(v.pr, indexes))
	for i, check := range checks {
		results[indexes[i]] = check
	}
	return results, err
}

// markKnownFlakyChecks marks the checks that were flaky in an earlier round, or had another result on this commit.
func (v *verifier) markKnownFlakyChecks() {
	for _, try := range v.pr.Plan.Spec.Tries {
		for _, earlier := range try.Checks {
			for i, check := range v.pr.Checks {
				if check.Command == earlier.Command && (earlier.Flaky || try.Commit == v.pr.Commit && earlier.Failed() != check.Failed()) {
					v.pr.Checks[i].Flaky = true
				}
			}
		}
	}
}

// classifyFailures marks each failed check as flaky, preexisting, or neither.
func (v *verifier) classifyFailures(ctx context.Context) (err error) {
	// Without changed tests the base is also the reference for FailToPass, which leaves a run to spare for a retry.
	if !v.analysis.ChangesTests {
		if err := v.retryNewFailures(ctx); err != nil {
			return err
		}
	}
	v.onBase, err = v.runChecks(ctx, BaseStep, v.workspace.Base(), selectChecks(v.pr, specs.Check.Failed))
	if err != nil {
		return err
	}
	for i, onBase := range v.onBase {
		v.pr.Checks[i].FailsOnBase = onBase.Failed()
		v.pr.Checks[i].Preexisting = onBase.Failed() && !hasNewFailure(onBase, v.pr.Checks[i])
	}
	if v.analysis.ChangesTests {
		return v.retryNewFailures(ctx)
	}
	return nil
}

// retryNewFailures runs the new failures again, except timeouts. A check that now passes is flaky.
func (v *verifier) retryNewFailures(ctx context.Context) error {
	indexes := selectChecks(v.pr, func(c specs.Check) bool { return c.Failed() && !c.Preexisting && !c.TimedOut })
	results, err := v.runChecks(ctx, RerunStep, v.pr.Commit, indexes)
	for i, result := range results {
		if !result.Failed() {
			result.Flaky = true
			v.pr.Checks[i] = result
		}
	}
	return err
}

// needsBaseTests reports whether the second run of the passed checks is reserved for the base commit's tests.
func (v *verifier) needsBaseTests() bool {
	return v.analysis.AltersBaseTests && len(v.analysis.WeakenedTests) == 0 && v.pr.Reviewable()
}

// findEvidence sets pr.Verification to FailToPass or Covered if a run supports it.
func (v *verifier) findEvidence(ctx context.Context) error {
	if !v.pr.Reviewable() || !v.analysis.ChangesSource {
		return nil
	}
	overlay, err := v.analysis.OverlayTests(ctx)
	if err != nil {
		return err
	}
	indexes := selectChecks(v.pr, func(c specs.Check) bool { return isStablePass(c) || c.Preexisting && v.analysis.ChangesTests })
	results, err := v.runChecks(ctx, OverlayStep, overlay, indexes)
	if err != nil {
		return err
	}
	var fixed []int
	for i, check := range v.pr.Checks {
		before, ok := results[i]
		if !ok {
			before = v.onBase[i]
		}
		switch {
		case check.Flaky || !before.Failed():
		case !check.Failed() && !before.TimedOut && !v.needsBaseTests():
			fixed = append(fixed, i)
		case !check.Failed() || hasFixedTest(before, check):
			v.addEvidence(i, specs.FailToPass)
		}
	}
	if err := v.confirmFailures(ctx, overlay, fixed); err != nil || v.pr.Verification == specs.FailToPass || v.needsBaseTests() {
		return err
	}
	return v.runOnBrokenSource(ctx)
}

// confirmFailures repeats the checks at indexes, which failed on overlay. One that now passes is flaky.
func (v *verifier) confirmFailures(ctx context.Context, overlay string, indexes []int) error {
	results, err := v.runChecks(ctx, OverlayRerunStep, overlay, indexes)
	for i, result := range results {
		if result.Failed() {
			v.addEvidence(i, specs.FailToPass)
		} else {
			v.pr.Checks[i].Flaky = true
		}
	}
	return err
}

func (v *verifier) runOnBrokenSource(ctx context.Context) error {
	indexes := selectChecks(v.pr, func(c specs.Check) bool { return isStablePass(c) && !isStaticCheck(c.Command) })
	if len(indexes) == 0 {
		return nil
	}
	broken, ok, err := v.analysis.BreakSource(ctx)
	if err != nil || !ok {
		return err
	}
	results, err := v.runChecks(ctx, BrokenStep, broken, indexes)
	for i, result := range results {
		if isRuntimeFailure(result) {
			v.addEvidence(i, specs.Covered)
		}
	}
	return err
}

// runBaseTests adds a review reason for each check that fails on the change with the base commit's tests.
func (v *verifier) runBaseTests(ctx context.Context) error {
	if !v.needsBaseTests() {
		return nil
	}
	commit, err := v.analysis.RestoreBaseTests(ctx)
	if err != nil {
		return err
	}
	indexes := selectChecks(v.pr, isStablePass)
	results, err := v.runChecks(ctx, BaseTestsStep, commit, indexes)
	for _, i := range indexes {
		if results[i].Failed() {
			v.pr.ReviewReasons = append(v.pr.ReviewReasons, specs.BaseTestsFailReason+describeFailure(results[i]))
		}
	}
	return err
}

// reportPreexistingFailures adds a review reason for each preexisting failure. If there is no evidence for the change
// and a failure concerns it, the change was probably meant to fix that failure, so it counts as new.
func (v *verifier) reportPreexistingFailures(ctx context.Context) error {
	for _, i := range selectChecks(v.pr, func(c specs.Check) bool { return c.Preexisting }) {
		check := v.pr.Checks[i]
		if v.pr.Verification == specs.Unverified {
			isRelated, err := v.isRelatedFailure(ctx, v.onBase[i], check)
			if err != nil {
				return err
			}
			v.pr.Checks[i].Preexisting = !isRelated
		}
		if v.pr.Checks[i].Preexisting {
			v.pr.ReviewReasons = append(v.pr.ReviewReasons, specs.PreexistingFailureReason+describeFailure(check))
		}
	}
	return nil
}

// isRelatedFailure reports whether the failure of check changed since onBase, or mentions what the change is about.
func (v *verifier) isRelatedFailure(ctx context.Context, onBase, check specs.Check) (bool, error) {
	if hasNewErrorLine(onBase, check) {
		return true, nil
	}
	if tests := testoutput.ListFailedTests(check.Output); len(tests) > 0 {
		var testNames []string
		for _, test := range tests {
			testNames = append(testNames, testFunctionName().FindAllString(test, 1)...)
		}
		isCalled := func(name string) bool {
			return containsTerm(check.Output, []string{name}) && strings.Contains(check.Output, name+"(")
		}
		return containsTerm(v.pr.Plan.Spec.Request, testNames) || containsTerm(strings.Join(testNames, " "), v.analysis.Functions) ||
			slices.ContainsFunc(v.analysis.Functions, isCalled), nil
	}
	terms := slices.Clone(v.analysis.Functions)
	for _, name := range slices.Concat(v.pr.Files, v.pr.Plan.Files) {
		terms = append(terms, path.Base(name))
	}
	scripts, err := v.workspace.ReadCheckScripts(ctx, check.Command)
	return containsTerm(strings.Join(append(scripts, check.Command, check.Output), "\n"), terms), err
}

var (
	testFunctionName = lazy.Regexp(`\b(?:test_\w+|Test[A-Z_]\w*|test[A-Z]\w*)(?:$|[ \[/(])|[^:>]+$`)
	wordSeparator    = lazy.Regexp(`[^\pL\d]+`)
	camelBoundary    = lazy.Regexp(`([a-z\d])([A-Z])`)
)

// containsTerm reports whether the words of one of terms occur consecutively in text, in any case or naming style.
func containsTerm(text string, terms []string) bool {
	words := normalizeWords(text)
	return slices.ContainsFunc(terms, func(term string) bool {
		term = normalizeWords(term)
		return strings.TrimSpace(term) != "" && strings.Contains(words, term)
	})
}

func normalizeWords(text string) string {
	return strings.ToLower(wordSeparator().ReplaceAllString(" "+camelBoundary().ReplaceAllString(text, "$1 $2")+" ", " "))
}

// maxListedTests is the number of failed tests that a review reason names.
const maxListedTests = 3

// describeFailure returns the command of the failed check and the first names of its failed tests.
func describeFailure(check specs.Check) string {
	tests := slices.Compact(testoutput.ListFailedTests(check.Output))
	if len(tests) == 0 {
		return specs.Code(check.Command)
	}
	if len(tests) > maxListedTests {
		tests = append(tests[:maxListedTests], fmt.Sprintf("and %d more", len(tests)-maxListedTests))
	}
	return fmt.Sprintf("%s (%.300s)", specs.Code(check.Command), strings.Join(tests, ", "))
}
