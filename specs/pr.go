package specs

import (
	"errors"
	"slices"
)

// PR is a committed change, with the results of the checks on that commit.
type PR struct {
	Base    string   `json:"base"`
	Commit  string   `json:"commit"`
	Diff    string   `json:"diff"`
	Files   []string `json:"files"`
	Added   int      `json:"added"`
	Deleted int      `json:"deleted"`
	// TestLines counts the added and deleted lines in test files.
	TestLines int     `json:"test_lines"`
	Checks    []Check `json:"checks"`
	// Concerns are the reasons why only a maintainer may merge the change, such as a deleted test.
	Concerns []Concern `json:"concerns,omitempty"`
	// Verification is the evidence that the checks depend on the change.
	Verification Verification `json:"verification,omitempty"`
	// Confirmed means that the checks that are [Check.Evidence] had the same results in repeated runs.
	Confirmed bool `json:"confirmed,omitempty"`
	// ReviewReasons say why the change cannot be approved although it has no new failure: the base commit's tests
	// fail on it, are weakened, or still fail; it has IgnoredFiles; or the reviewer saw only a part. See [Review.NeedsReview].
	ReviewReasons []string `json:"review_reasons,omitempty"`
	// IgnoredFiles are the files that the coder created and the change refers to, but that git ignores.
	IgnoredFiles []string `json:"ignored_files,omitempty"`
	// NewDependencies are the files that declare or import dependencies which the checks need and which are not installed.
	NewDependencies []string `json:"new_dependencies,omitempty"`
	// Fault is the reason why the coder's response could not be used, if any.
	Fault string `json:"fault,omitempty"`
	// Summary is the coder's description of the change, or of why it is Blocked.
	Summary string `json:"summary,omitempty"`
	// Blocked means that the coder reported that it cannot complete the change.
	Blocked bool `json:"blocked,omitempty"`
	Plan    Plan `json:"plan"`
}

// Validate returns an error if Base or Commit is empty.
func (p PR) Validate() error {
	if p.Base == "" || p.Commit == "" {
		return errors.New(`a pull request needs "base" and "commit"`)
	}
	return nil
}

// Empty reports whether the PR changes no file.
func (p PR) Empty() bool { return len(p.Files) == 0 }

// Green reports whether checks ran and all of them passed.
func (p PR) Green() bool { return Passed(p.Checks) }

// NewFailures returns the failed checks that are not [Check.Preexisting].
func (p PR) NewFailures() []Check {
	return slices.DeleteFunc(slices.Clone(p.Checks), func(c Check) bool { return !c.Failed() || c.Preexisting })
}

// Reviewable reports whether the PR changes a file, checks ran, and none is a new failure.
func (p PR) Reviewable() bool { return !p.Empty() && len(p.Checks) > 0 && len(p.NewFailures()) == 0 }

// Check is the result of one command.
type Check struct {
	Command  string `json:"command"`
	ExitCode int    `json:"exit_code"`
	Output   string `json:"output,omitempty"`
	TimedOut bool   `json:"timed_out,omitempty"`
	// Flaky means that the command has both passed and failed on one commit, so its result is not evidence.
	Flaky bool `json:"flaky,omitempty"`
	// Evidence means that [PR.Verification] rests on this command.
	Evidence bool `json:"evidence,omitempty"`
	// FailsOnBase means that the command failed here, and fails on the base commit too.
	FailsOnBase bool `json:"fails_on_base,omitempty"`
	// Preexisting means FailsOnBase, with no newly failing test and no sign that the failure concerns the change.
	Preexisting bool `json:"preexisting,omitempty"`
}

// Failed reports whether the command timed out or returned a nonzero exit code.
func (c Check) Failed() bool { return c.ExitCode != 0 || c.TimedOut }

// Passed reports whether checks is not empty and none failed.
func Passed(checks []Check) bool {
	return len(checks) > 0 && !slices.ContainsFunc(checks, Check.Failed)
}
