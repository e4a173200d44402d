package agents

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/agents/internal/coding"
	"github.com/orchestrator/orchestrator/agents/internal/verification"
	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/internal/lazy"
	"github.com/orchestrator/orchestrator/pipeline"
	"github.com/orchestrator/orchestrator/specs"
)

// The names of the steps that run commands.
const (
	ChecksStep  = "checks"
	HiddenStep  = "hidden tests"
	InstallStep = "install dependencies"
)

// IsCheckStep reports whether the step called name runs checks, and so has a []specs.Check as its output.
func IsCheckStep(name string) bool {
	return name == ChecksStep || name == HiddenStep || strings.HasPrefix(name, ChecksStep+" ")
}

// Inspect computes a PR from the Base, Commit and Plan of given, and ignores its other fields. It takes the diff,
// finds the concerns, runs the checks, and verifies their results with up to two more runs of each.
// A file that no longer parses is a failed check, and so is one that has a placeholder in place of a secret.
func (t Team) Inspect(ctx context.Context, given specs.PR) (pr specs.PR, err error) {
	err = t.Workspace.BatchChecks(ctx, func() error {
		pr, err = t.inspectCommit(ctx, given)
		return err
	})
	return pr, err
}

func (t Team) inspectCommit(ctx context.Context, given specs.PR) (specs.PR, error) {
	diff, err := t.Workspace.Diff(ctx, given.Base, given.Commit)
	pr := specs.PR{
		Base: given.Base, Commit: given.Commit, Plan: given.Plan,
		Diff: t.Client.Redact(diff.Text), Files: diff.Paths, Added: diff.Added, Deleted: diff.Deleted, TestLines: diff.TestLines,
	}
	if err != nil || pr.Empty() {
		return pr, err
	}
	if pr.Concerns, err = t.Workspace.FindConcerns(ctx, pr.Commit, t.Checks); err != nil {
		return pr, err
	}
	for i, concern := range pr.Concerns {
		pr.Concerns[i].Detail = t.redact(concern.Detail)
	}
	if pr.Checks, err = t.runChecks(ctx, ChecksStep, pr.Commit, t.Checks); err != nil {
		return pr, err
	}
	if failures := pr.NewFailures(); len(failures) > 0 {
		pr.Verification = specs.Unverified
		pr.NewDependencies, err = t.Workspace.FindNewDependencies(ctx, pr.Commit, failures)
		if err != nil || len(pr.NewDependencies) > 0 {
			return pr, err
		}
	}
	if pr, err = verification.Verify(ctx, t.Workspace, t.runChecks, pr, pr.Concerns); err != nil {
		return pr, err
	}
	syntaxErrors, err := coding.CheckFiles(ctx, t.Workspace, pr)
	if err != nil {
		return pr, err
	}
	placeholderErrors, err := t.checkPlaceholders(ctx, pr)
	if failures := slices.Concat(syntaxErrors, placeholderErrors); len(failures) > 0 {
		pr.Checks, pr.Verification = append(pr.Checks, t.redactChecks(failures)...), specs.Unverified
	}
	for i, reason := range pr.ReviewReasons {
		pr.ReviewReasons[i] = t.redact(reason)
	}
	return pr, err
}

// checkPlaceholders returns a failed check for each file of pr that would be merged with a placeholder in place of a secret.
func (t Team) checkPlaceholders(ctx context.Context, pr specs.PR) (failures []specs.Check, err error) {
	placeholders, err := t.Workspace.FindPlaceholders(ctx, pr.Base, pr.Commit, t.Client.Redact)
	for _, name := range slices.Sorted(maps.Keys(placeholders)) {
		output := fmt.Sprintf("%s contains %s: a placeholder for a secret, which would be committed instead of the value. "+
			"Remove it from this file. Keep the secret in its original file, under that file's original name, "+
			"and read it from there or from the environment at run time.", name, strings.Join(placeholders[name], ", "))
		failures = append(failures, specs.Check{Command: "find placeholders in " + name, ExitCode: 1, Output: output})
	}
	return failures, err
}

// recordIgnoredFiles returns pr with IgnoredFiles and a review reason for those of paths that it refers to and does not commit.
func recordIgnoredFiles(pr specs.PR, paths []string) specs.PR {
	pr.IgnoredFiles = coding.FindMissingFiles(pr, paths)
	if len(pr.IgnoredFiles) > 0 {
		reason := "the change refers to files that git ignores, so they are not committed: " + strings.Join(pr.IgnoredFiles, ", ")
		pr.ReviewReasons = append(slices.Clip(pr.ReviewReasons), reason)
	}
	return pr
}

func (t Team) runChecks(ctx context.Context, name, commit string, commands []string) ([]specs.Check, error) {
	t.Checks = commands
	return t.newCheckStep(name, nil)(ctx, commit)
}

// checkSettings is part of the journal key of a step that runs checks.
type checkSettings struct {
	Commands []string          `json:"Commands"`
	Overlay  map[string]string `json:"Overlay"`
	// Dependencies is the commit whose new dependencies are installed, if any.
	Dependencies string `json:"Dependencies,omitempty"`
}

// newCheckStep returns the step called name that runs the checks on a commit, with the files of overlay written over it.
func (t Team) newCheckStep(name string, overlay map[string]string) pipeline.Stage[string, []specs.Check] {
	settings := checkSettings{t.Checks, overlay, t.Workspace.UpdatedDependencies()}
	return pipeline.Step(name, settings, func(ctx context.Context, commit string) ([]specs.Check, error) {
		checks, err := t.Workspace.Check(ctx, commit, t.Checks, overlay)
		return t.redactChecks(checks), err
	})
}

func (t Team) redactChecks(checks []specs.Check) []specs.Check {
	for i := range checks {
		checks[i].Output = t.Client.Redact(checks[i].Output)
	}
	return checks
}

// InstallDependencies installs pr.NewDependencies, commits the updated lock files, and inspects the result.
// A command that fails is returned as a failed check. The installation runs the change's files with the
// network, so it needs the user's permission. On a replay it installs the recorded lock files again.
func (t Team) InstallDependencies(ctx context.Context, pr specs.PR) (specs.PR, error) {
	isReplay := true
	install := func(ctx context.Context, commit string) (workspace.Installation, error) {
		isReplay = false
		installation, err := t.Workspace.InstallDependencies(ctx, commit, pr.NewDependencies)
		installation.Failures = t.redactChecks(installation.Failures)
		return installation, err
	}
	installation, err := pipeline.Step(InstallStep, pr.NewDependencies, install)(ctx, pr.Commit)
	if err != nil {
		return pr, err
	}
	if !installation.Installed {
		pr.NewDependencies = nil
		pr.Checks = slices.Concat(installation.Failures, pr.Checks)
		return pr, nil
	}
	if pr.Commit, err = t.Workspace.CommitInstallation(ctx, pr.Commit, installation.Files); err != nil {
		return pr, err
	}
	if isReplay {
		if err := t.reinstallDependencies(ctx, pr); err != nil {
			return pr, err
		}
	}
	inspected, err := t.Inspect(ctx, pr)
	inspected.Fault, inspected.Summary, inspected.Blocked = pr.Fault, pr.Summary, pr.Blocked
	if !inspected.Reviewable() {
		inspected.Checks = slices.Concat(installation.Failures, inspected.Checks)
	}
	return recordIgnoredFiles(inspected, pr.IgnoredFiles), err
}

func (t Team) reinstallDependencies(ctx context.Context, pr specs.PR) error {
	installation, err := t.Workspace.InstallDependencies(ctx, pr.Commit, pr.NewDependencies)
	if err == nil && !installation.Installed {
		return &workspace.SetupError{Check: t.redactChecks(installation.Failures)[len(installation.Failures)-1]}
	}
	return err
}

// ErrNoProgram reports a check that cannot pass, regardless of the change.
var ErrNoProgram = errors.New("a check's program is not in the sandbox")

// leadingProgram captures the first program of a check, after any cd. A path is not matched, because the change may create that file.
var leadingProgram = lazy.Regexp(`^\s*(?:cd (?:'[^']*'|\S+) && \(?)?(\w[\w.+-]*)(\s+[^\s(]|\s*$)`)

// ValidatePrograms returns an error matching [ErrNoProgram] if a check starts with a program that the sandbox lacks.
// Call it before the first model call.
func (t Team) ValidatePrograms(ctx context.Context) error {
	var programs []string
	for _, check := range t.Checks {
		if match := leadingProgram().FindStringSubmatch(check); match != nil {
			programs = append(programs, match[1])
		}
	}
	if len(programs) == 0 {
		return nil
	}
	result, err := t.Workspace.Run(ctx, "for name in "+strings.Join(programs, " ")+`; do command -v "$name" >/dev/null || echo "$name"; done`)
	if missing := strings.Fields(result.Output); err == nil && len(missing) > 0 {
		return fmt.Errorf("%w: %s; install it, add a setup command, or list its directory under sandbox.read_only in your user settings",
			ErrNoProgram, strings.Join(missing, ", "))
	}
	return err
}
