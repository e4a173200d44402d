package bot

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/orchestrator/orchestrator/internal/github"
	"github.com/orchestrator/orchestrator/internal/runs"
	"github.com/orchestrator/orchestrator/specs"
)

// fixOnCommand fixes all unprocessed reviews, comments and failed checks of a pull request by any author.
func (t *thread) fixOnCommand(ctx context.Context) error {
	switch {
	case !t.pull.Open:
		return t.ignoreEvent("the pull request is closed")
	case t.pull.Fork:
		return t.declineEvent("A fork's code is never run here, so it cannot be fixed. `/%s review` can read it.", botName)
	case t.pull.Branch == t.event.DefaultBranch:
		return t.declineEvent("A fix would be pushed directly to the default branch, so none is made. Open an issue instead.")
	}
	if err := t.finalizeFix(ctx); err != nil {
		return err
	}
	var pending feedback
	checks, err := t.listExternalChecks(ctx)
	t.logIfFailed(ctx, err)
	if err := cmp.Or(t.addReviews(ctx, &pending), t.addConversation(ctx, &pending)); err != nil {
		return err
	}
	t.addFailedChecks(ctx, checks, &pending)
	if last := t.state.Review; last.PR.Commit == t.pull.Head && !last.Approved() && !t.acted {
		cause := specs.Comment{Body: "The change has not been approved yet. " + strings.Join(last.PR.ReviewReasons, "; ")}
		pending.addComments(t.event.Key, append(last.Comments, cause)...)
	}
	if len(pending.comments) == 0 && t.acted {
		return nil
	} else if len(pending.comments) == 0 {
		return t.declineEvent("There is nothing new to fix. Describe the change after `/%s fix`.", botName)
	}
	return t.applyFeedback(ctx, pending)
}

// followPull fixes unprocessed reviews or failed checks on our own pull request, and otherwise tries to merge it.
func (t *thread) followPull(ctx context.Context) error {
	switch {
	case !t.isOwnPull() || !t.pull.Open:
		return t.ignoreEvent("there is no open pull request by orchestrator")
	case awaitsSetup(t.state.Review) && t.event.Origin == FromCI:
		return t.ignoreEvent("the new dependencies have not been allowed yet")
	case t.state.Halted && (t.event.Origin == FromCI || t.event.At.Before(t.state.Since)):
		return t.ignoreEvent("the run was stopped, and only a maintainer can restart it")
	}
	if err := t.finalizeFix(ctx); err != nil {
		return err
	}
	var pending feedback
	if err := t.addReviews(ctx, &pending); err != nil {
		return err
	}
	if err := t.loadBase(ctx, t.pull.Base, false); err != nil {
		return err
	}
	if len(pending.comments) == 0 && !t.state.isProcessed(ciKeyPrefix+t.pull.Head) {
		checks, err := t.listExternalChecks(ctx)
		if err != nil {
			return err
		}
		t.addFailedChecks(ctx, checks, &pending)
		if len(pending.comments) > 0 && t.state.countCIFixes() >= t.settings.GitHub.MostCIFixes() {
			return t.declineEvent("CI fails, and `github.ci_fixes` allows no more attempts. Comment `/%s fix` on the pull request to retry.",
				botName)
		}
	}
	if len(pending.comments) > 0 {
		return t.applyFeedback(ctx, pending)
	}
	return t.mergeIfReady(ctx)
}

func (s *state) countCIFixes() (count int) {
	for _, key := range s.ProcessedKeys {
		if strings.HasPrefix(key, ciKeyPrefix) {
			count++
		}
	}
	return count
}

// applyFeedback passes pending to the learner and the coder. If the branch moves during the run, it restarts from the
// new commit, up to three attempts in total.
func (t *thread) applyFeedback(ctx context.Context, pending feedback) (err error) {
	const maxAttempts = 3
	for range maxAttempts {
		if err = t.attemptFix(ctx, pending); !errors.Is(err, github.ErrMoved) {
			break
		}
	}
	return err
}

func (t *thread) attemptFix(ctx context.Context, pending feedback) error {
	if err := t.loadBase(ctx, t.pull.Base, true); err != nil {
		return err
	}
	head, err := t.checkout.Fetch(ctx, t.pull.Branch, true)
	if err != nil {
		return err
	}
	pr, err := t.readChange(ctx)
	if err != nil {
		return err
	}
	pr.Commit, pr.Plan.Spec = head, t.currentSpec()
	if pr.Base, err = t.checkout.FindMergeBase(ctx, t.base, head); err != nil {
		return err
	}
	if t.state.Review.PR.Commit == head {
		last := t.state.Review.PR
		pr.Checks, pr.NewDependencies, pr.Summary = last.Checks, last.NewDependencies, last.Summary
	}
	request := runs.Request{Review: &specs.Review{Verdict: specs.VerdictComment, Comments: pending.comments, PR: pr}, Base: pr.Base}
	request.AllowSetup = pending.allowedCommit == head
	if err := t.createRun(ctx, strings.Join(append([]string{"fix", head, t.event.Key}, pending.keys...), " "), request); err != nil {
		return err
	}
	review, failure := t.executeDelivery(ctx)
	switch {
	case !t.shouldPush(ctx, review, failure) && failure != nil:
		return failure
	case review.PR.Empty() || review.PR.Commit == head && !request.AllowSetup:
		t.state.Status, t.state.Reason = runs.Rejected, "the coder produced no change, so the review comments are unresolved"
		if view := runs.NewView(t.run); view.Status == runs.Rejected && review.PR.Blocked {
			t.state.Reason = view.Reason
		}
		if t.isOwnPull() && t.state.Review.Verdict != "" {
			t.state.Review.Verdict = specs.VerdictComment
		}
		t.state.markProcessed(pending.keys...)
		return failure
	case !t.isOwnPull() && awaitsSetup(review):
		t.state.Status = runs.Rejected
		t.state.Reason = "nothing was pushed; the change needs new dependencies in " + strings.Join(review.PR.NewDependencies, ", ")
		return failure
	case !t.isOwnPull() && !review.Approved(): // only an approved fix is pushed to another author's pull request
		t.state.Reason = "nothing was pushed; " + runs.NewView(t.run).Reason
		return failure
	}
	if err := t.pushChange(ctx, branchUpdate{t.pull.Branch, head, head, review, pending.keys}, failure); err != nil {
		return err
	}
	t.pull.Head = review.PR.Commit
	if err := t.finalizeFix(ctx); err != nil || failure != nil || !t.isOwnPull() {
		return cmp.Or(failure, err)
	}
	return t.mergeIfReady(ctx)
}

// finalizeFix updates the pull request and marks the feedback as processed after a fix was pushed, by this or an earlier
// process.
func (t *thread) finalizeFix(ctx context.Context) error {
	if len(t.state.AddressedKeys) == 0 || t.state.Review.PR.Commit != t.pull.Head {
		return nil
	}
	if t.run.ID == "" {
		t.state.Reason = ""
	}
	if t.isOwnPull() {
		if err := t.updatePull(ctx); err != nil {
			return err
		}
	}
	t.state.markProcessed(t.state.AddressedKeys...)
	t.acted, t.state.AddressedKeys, t.state.Status, t.state.Stage = true, nil, deriveStatus(t.state.Review), ""
	return nil
}

// currentSpec returns the stored spec, or one derived from the pull request's title and body.
func (t *thread) currentSpec() specs.Spec {
	if spec := t.state.Review.PR.Plan.Spec; spec.Title != "" {
		return spec
	}
	return specs.NewSpec(specs.Idea{Text: github.Issue{Title: t.pull.Title, Body: t.pull.Body}.Text()})
}
