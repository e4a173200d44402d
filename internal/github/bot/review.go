package bot

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/agents"
	"github.com/orchestrator/orchestrator/agents/forge"
	"github.com/orchestrator/orchestrator/agents/model"
	"github.com/orchestrator/orchestrator/internal/github"
	"github.com/orchestrator/orchestrator/internal/runs"
	"github.com/orchestrator/orchestrator/pipeline"
	"github.com/orchestrator/orchestrator/specs"
	"github.com/orchestrator/orchestrator/store"
)

const (
	kindReview   = "github"
	reviewMarker = "<!-- " + botName + ":review -->\n"
)

// reviewPull reviews a pull request by any author. It reads the diff through the API, and never fetches or runs the
// code.
func (t *thread) reviewPull(ctx context.Context) error {
	if !t.pull.Open {
		return t.ignoreEvent("the pull request is closed")
	}
	earlier, err := t.repo.ListReviews(ctx, t.pull.Number)
	if err != nil {
		return err
	}
	earlier = slices.DeleteFunc(earlier, func(prior github.Review) bool {
		return !t.isSelf(prior.Author) || !strings.HasPrefix(prior.Body, reviewMarker)
	})
	if slices.ContainsFunc(earlier, func(prior github.Review) bool { return prior.Commit == t.pull.Head }) {
		t.state.Status, t.state.Stage, t.state.Reason = Reviewed, "", ""
		return t.declineEvent("%.7s has been reviewed already.", t.pull.Head)
	}
	if err := t.loadBase(ctx, t.pull.Base, false); err != nil {
		return err
	}
	pr, err := t.readChange(ctx)
	if err != nil {
		return err
	} else if pr.Diff == "" {
		return t.declineEvent("GitHub shows no diff for %.7s, so there is nothing to review.", t.pull.Head)
	}
	pr.Plan.Spec = t.currentSpec()
	review, err := t.runReviewer(ctx, pr)
	if err != nil {
		return err
	}

	approved := review.Verdict == specs.VerdictMerge
	summary := formatVerdict(runs.Rejected, review)
	if approved {
		summary = formatVerdict(runs.Approved, review)
	}
	body := fmt.Sprintf("**%s: %s.** The diff was read; nothing was run.", botName, summary)
	if review.Summary != "" {
		body += "\n\n" + formatQuote("Reviewer", review.Summary)
	}
	for _, concern := range specs.FormatConcerns(review.PR.Concerns) {
		body += "\n\nNote: " + concern + "."
	}
	comments := filterNewComments(review.Comments, earlier)
	if err := t.repo.AddReview(ctx, t.pull.Number, pr.Commit, reviewMarker+forge.Sanitize(body), comments); err != nil {
		return err
	}
	t.logIfFailed(ctx, t.repo.SetStatus(ctx, pr.Commit, botName, approved && len(review.PR.Concerns) == 0, summary))
	t.state.Status, t.state.Stage = Reviewed, ""
	if !approved && pr.Commit == t.state.Review.PR.Commit { // a later negative review blocks the merge
		t.state.Review.Verdict = review.Verdict
	}
	return nil
}

func (t *thread) runReviewer(ctx context.Context, pr specs.PR) (review specs.Review, err error) {
	n := t.newRunRecord("review " + pr.Commit + " " + t.event.Key)
	n.Kind, n.Title = kindReview, fmt.Sprintf("Review %s#%d", t.event.Repo, t.pull.Number)
	if t.run, _, err = t.Store.Create(ctx, n); err != nil {
		return review, err
	}
	err = t.runWithStatusUpdates(ctx, model.Limits{}, func(ctx context.Context, host runs.Host, options runs.Options) (store.Run, error) {
		team, err := host.NewTeam(t.settings)
		if err != nil && !errors.Is(err, agents.ErrNoChecks) {
			return t.run, err
		}
		pr.Diff = host.Client.Redact(pr.Diff)
		return host.Execute(ctx, t.run, options, func(ctx context.Context, session *runs.Session) (runs.Outcome, error) {
			review, err = pipeline.Named(agents.Reviewer, team.RequestReview)(ctx, pr)
			if err != nil {
				return runs.Outcome{}, err
			}
			return runs.Outcome{Status: Reviewed}, session.UpdateSummary(ctx, func(s *runs.Summary) { s.Score, s.Commit = review.Score, pr.Commit })
		})
	})
	return review, err
}

// filterNewComments sanitizes comments and removes those that duplicate a comment of an earlier review.
func filterNewComments(comments []specs.Comment, earlier []github.Review) (newComments []specs.Comment) {
	for _, comment := range comments {
		comment.Body = forge.Sanitize(comment.Body)
		same := func(old specs.Comment) bool {
			return old.Path == comment.Path && specs.IsSameText(old.Body, comment.Body)
		}
		if !slices.ContainsFunc(earlier, func(prior github.Review) bool {
			return strings.Contains(prior.Body+"\n", " "+comment.Body+"\n") || slices.ContainsFunc(prior.Comments, same)
		}) {
			newComments = append(newComments, comment)
		}
	}
	return newComments
}
