package runs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/orchestrator/orchestrator/agents/model"
	"github.com/orchestrator/orchestrator/specs"
	"github.com/orchestrator/orchestrator/store"
)

// The kinds of stored runs. The packages that implement the unexported ones declare the same values.
const (
	KindRun    = "run"
	KindLoop   = "loop"
	KindReview = "review"
	KindTrial  = "trial"

	kindStudy        = "tune"
	kindOptimize     = "optimize"
	kindGitHubReview = "github"
)

// The final statuses that this package adds to those of the store.
const (
	Approved store.Status = "approved"
	Merged   store.Status = "merged"
	// NeedsReview is the status of a change that the reviewer accepted, but that the checks do not support.
	NeedsReview store.Status = "needs_review"
	Rejected    store.Status = "rejected"
	OverBudget  store.Status = "over_budget"
)

// PausedForSetup is [Summary.PausedFor] for a run that waits for permission to install new dependencies.
const PausedForSetup = "setup"

// ClassifyError returns the status of a run whose work under ctx failed with err.
func ClassifyError(ctx context.Context, err error) store.Status {
	switch {
	case errors.Is(context.Cause(ctx), store.ErrCancelled):
		return store.Cancelled
	case errors.Is(context.Cause(ctx), model.ErrBudget):
		return OverBudget
	case ctx.Err() != nil:
		return store.Interrupted
	case errors.Is(err, ErrPaused):
		return store.Paused
	case errors.Is(err, model.ErrBudget):
		return OverBudget
	}
	return store.Failed
}

// Summary is the part of a run's result that is stored for listings.
type Summary struct {
	Branch string `json:"branch"`
	Commit string `json:"commit,omitempty"`
	// Verdict is the reviewer's verdict on Commit. It is empty if Commit was not reviewed.
	Verdict specs.Verdict `json:"verdict,omitempty"`
	// Score is the reviewer's score of Commit, from 0 to 1.
	Score  float64 `json:"score"`
	Rounds int     `json:"rounds"`
	// Verification is the evidence that the checks give for Commit.
	Verification specs.Verification `json:"verification,omitempty"`
	// FlakyChecks are the commands that both failed and passed on one commit.
	FlakyChecks []string `json:"flaky_checks,omitempty"`
	// ReviewSummary is the reviewer's description of Commit, and CoderSummary is the coder's.
	ReviewSummary string `json:"review_summary,omitempty"`
	CoderSummary  string `json:"coder_summary,omitempty"`
	// Comments are the reviewer's non-blocking comments on a Commit that it accepted.
	Comments []string `json:"comments,omitempty"`
	// Reason is why the run did not achieve what was requested.
	Reason string `json:"reason,omitempty"`
	// Concerns are the reasons why only a maintainer may merge Commit.
	Concerns []string `json:"concerns,omitempty"`
	// PausedFor is what a paused run waits for: approval of the "spec" or the "plan", or [PausedForSetup].
	PausedFor string `json:"paused_for,omitempty"`
	// SuggestedBudget is a value of --budget with which a run that is over budget can continue.
	SuggestedBudget string `json:"suggested_budget,omitempty"`
	// Usage is what the run has paid for, in all its executions.
	Usage model.Usage `json:"usage"`
}

// SetReview records the commit of review, its evidence, and the reviewer's verdict if there is one.
func (s *Summary) SetReview(review specs.Review) {
	s.Commit, s.Verification, s.Concerns = review.PR.Commit, review.PR.Verification, specs.FormatConcerns(review.PR.Concerns)
	s.Verdict, s.Score, s.ReviewSummary, s.Comments, s.FlakyChecks = "", 0, "", nil, nil
	for _, check := range review.PR.Checks {
		if check.Flaky {
			s.FlakyChecks = append(s.FlakyChecks, check.Command)
		}
	}
	if review.Reviewed() {
		s.Verdict, s.Score, s.ReviewSummary = review.Verdict, review.Score, review.Summary
	}
	if review.Accepted() { // otherwise they are in Reason
		for _, comment := range review.Comments {
			s.Comments = append(s.Comments, comment.String())
		}
	}
}

// FormatReview returns the verdict and the score, or "not reviewed".
func (s Summary) FormatReview() string {
	switch {
	case s.Verdict != "":
		return fmt.Sprintf("%s, score %.2g", s.Verdict, s.Score)
	case s.Score > 0: // version 0.1 stored no verdict
		return fmt.Sprintf("score %.2g", s.Score)
	}
	return "not reviewed"
}

// FormatVerification returns the verification with its meaning, or "" if there is none.
func (s Summary) FormatVerification() string {
	if s.Verification == "" {
		return ""
	}
	text := fmt.Sprintf("%s: %s", s.Verification, s.Verification.Describe())
	if len(s.FlakyChecks) > 0 {
		text += "; flaky: " + specs.Headline(strings.Join(s.FlakyChecks, ", "))
	}
	return text
}

// encode returns the summary as JSON, with redact applied to its free text, which is truncated to fit the store's limit.
func (s Summary) encode(redact func(string) string) (json.RawMessage, error) {
	const maxBytes, maxItems = 16 << 10, 20
	texts := []*string{&s.Reason, &s.ReviewSummary, &s.CoderSummary}
	for _, list := range []*[]string{&s.Concerns, &s.Comments, &s.FlakyChecks} {
		*list = slices.Clone(*list)
		if omitted := len(*list) - maxItems; omitted > 0 {
			*list = append((*list)[:maxItems], fmt.Sprintf("and %d more", omitted))
		}
		for index := range *list {
			texts = append(texts, &(*list)[index])
		}
	}
	for maxRunes := 4000; ; maxRunes /= 2 {
		for _, text := range texts {
			*text = fmt.Sprintf("%.*s", maxRunes, redact(*text))
		}
		data, err := json.Marshal(s)
		if err != nil || len(data) <= maxBytes || maxRunes == 0 {
			return data, err
		}
	}
}

// View is the form in which commands and pages show a run.
type View struct {
	ID     string       `json:"id"`
	Kind   string       `json:"kind"`
	Status store.Status `json:"status"`
	Title  string       `json:"title"`
	Stage  string       `json:"stage,omitempty"`
	Summary
	Tokens  int       `json:"tokens"`
	CostUSD *float64  `json:"cost_usd"`
	Created time.Time `json:"created"`
}

// NewView returns the view of run.
func NewView(run store.Run) View {
	view := View{ID: run.ID, Kind: run.Kind, Status: run.Status, Title: run.Title, Stage: run.Stage, Created: run.Created}
	_ = json.Unmarshal(run.Summary, &view.Summary) // a run that has not started has no summary
	view.Tokens, view.CostUSD = int(run.Tokens), run.USD
	return view
}

// FormatUsage formats usage as tokens and dollars. An unknown price is never shown as zero.
func FormatUsage(usage model.Usage) string {
	text := humanize.Comma(int64(usage.Tokens())) + " tokens"
	if usage.Estimated {
		text = "about " + text
	}
	switch cost := usage.Cost(); {
	case usage.Tokens() == 0:
		return text
	case cost == nil:
		return text + ", price unknown"
	case usage.Assumed:
		return fmt.Sprintf("%s, $%.4f at an assumed price", text, *cost)
	default:
		return fmt.Sprintf("%s, $%.4f", text, *cost)
	}
}
