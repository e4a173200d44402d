package specs

import (
	"slices"

	"github.com/orchestrator/orchestrator/internal/lazy"
)

// Verification is the evidence that the checks depend on a change. The zero value means that it was not computed.
type Verification string

// The levels of evidence, from the strongest.
const (
	// FailToPass means that a check or test fails on the base commit with the change's tests, and passes on the change.
	FailToPass Verification = "fail_to_pass"
	// Covered means that a check fails when the changed source is deliberately broken.
	Covered Verification = "covered"
	// Unverified means that no check was shown to depend on the change.
	Unverified Verification = "none"
)

// Describe explains v in a clause that starts in lower case.
func (v Verification) Describe() string {
	switch v {
	case FailToPass:
		return "a check fails without the change and passes with it"
	case Covered:
		return "a check fails when the changed code is deliberately broken"
	case Unverified:
		return "no check was shown to depend on the change"
	}
	return "the change was not verified"
}

var documentationPath = lazy.Regexp(`(?i)\.(md|markdown|rst|adoc)$|(^|/)(readme|changelog|changes|license|notice|authors)(\.txt)?$|` +
	`(^|/)docs?/.*\.(txt|mdx|png|jpe?g|gif|svg|webp)$`)

// IsDocumentationOnly reports whether every changed file is documentation.
func (p PR) IsDocumentationOnly() bool {
	return !p.Empty() && !slices.ContainsFunc(p.Files, func(name string) bool { return !documentationPath().MatchString(name) })
}

// Accepted reports whether the verdict is to merge a change that is [PR.Reviewable]. No further round is needed.
func (r Review) Accepted() bool { return r.Verdict == VerdictMerge && r.PR.Reviewable() }

// The prefixes of the [PR.ReviewReasons] that describe a failed check.
const (
	BaseTestsFailReason      = "the base commit's own tests fail on the change: "
	PreexistingFailureReason = "a check that fails on the base commit still fails: "
)

// Approved reports whether the change is accepted, all checks passed, and it has no [PR.ReviewReasons].
func (r Review) Approved() bool { return r.Accepted() && r.PR.Green() && len(r.PR.ReviewReasons) == 0 }

// NeedsReview reports whether the change is accepted but not approved.
func (r Review) NeedsReview() bool { return r.Accepted() && !r.Approved() }

// Mergeable reports whether the change can be merged without a maintainer.
func (r Review) Mergeable() bool { return len(r.MergeBlockers()) == 0 }

// AwaitsConfirmation reports whether the change would be mergeable if it were [PR.Confirmed], and is not yet.
func (r Review) AwaitsConfirmation() bool {
	return !r.PR.Confirmed && !r.PR.IsDocumentationOnly() && len(r.listBlockersBeforeConfirmation()) == 0
}

// MergeBlockers returns the reasons why the change cannot be merged without a maintainer.
func (r Review) MergeBlockers() []string {
	if r.AwaitsConfirmation() {
		return []string{"the checks were not repeated to confirm that they are not flaky"}
	}
	return r.listBlockersBeforeConfirmation()
}

func (r Review) listBlockersBeforeConfirmation() []string {
	pr := r.PR
	blockers := slices.Concat(pr.ReviewReasons, FormatConcerns(pr.Concerns))
	if !r.Approved() && len(pr.ReviewReasons) == 0 {
		return append(blockers, "the change is not approved")
	}
	if pr.Verification == FailToPass || pr.IsDocumentationOnly() {
		return blockers
	}
	if pr.Verification != Covered {
		blockers = append(blockers, pr.Verification.Describe())
	}
	for _, check := range pr.Checks {
		if check.Flaky {
			blockers = append(blockers, "the check "+Code(check.Command)+" is flaky")
		}
	}
	return blockers
}
