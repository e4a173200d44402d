package agents

import (
	"context"
	"errors"

	"github.com/orchestrator/orchestrator/agents/model"
	"github.com/orchestrator/orchestrator/pipeline"
	"github.com/orchestrator/orchestrator/specs"
)

// Stages are the parts of a delivery. Each field may be replaced by any stage of
// its type, or extended with [pipeline.Stage.Then].
type Stages struct {
	Productor pipeline.Stage[specs.Idea, specs.Spec]
	Planner   pipeline.Stage[specs.Spec, specs.Plan]
	Coder     pipeline.Stage[specs.Plan, specs.PR]
	Reviewer  pipeline.Stage[specs.PR, specs.Review]
	Learner   pipeline.Stage[specs.Review, specs.Spec]
	// Confirmer runs only when a result is about to be used without a maintainer: see [Delivery.ConfirmForMerge] and [Cascade].
	Confirmer pipeline.Stage[specs.Review, specs.Review]
	// MaxRounds limits the rounds of planner, coder and reviewer, the first included.
	MaxRounds int
}

// Stages returns the standard agents, configured by t.Settings.
func (t Team) Stages() Stages {
	return Stages{
		Productor: t.Productor(), Planner: t.Planner(), Coder: t.Coder(), Reviewer: t.Reviewer(), Learner: t.Learner(),
		Confirmer: t.Confirmer(), MaxRounds: t.Settings.WithDefaults().Rounds,
	}
}

// Deliver is [Stages.Deliver] for the standard agents, with only the review as its result.
func (t Team) Deliver() pipeline.Stage[specs.Idea, specs.Review] {
	return func(ctx context.Context, idea specs.Idea) (specs.Review, error) {
		delivery, err := t.Stages().Deliver()(ctx, idea)
		return delivery.Review, err
	}
}

// Delivery is the result of a delivery. It is returned with an error too, so
// that a change which was paid for can still be published or scored.
type Delivery struct {
	// Review holds the latest non-empty change, or the latest change if all were
	// empty. Its Verdict is empty if the delivery stopped before the reviewer returned.
	specs.Review
	// Rounds counts the rounds that were started.
	Rounds int `json:"rounds"`
	// Blocked is the coder's summary if it finished with the status "blocked".
	Blocked string `json:"blocked,omitempty"`

	confirmer pipeline.Stage[specs.Review, specs.Review]
}

// withReview returns d with review, unless that would replace a non-empty change with an empty one.
func (d Delivery) withReview(review specs.Review) Delivery {
	if !review.PR.Empty() || d.PR.Empty() {
		d.Review = review
	}
	return d
}

// Deliver turns an idea into a reviewed commit. Reaching MaxRounds is not an
// error: check [specs.Review.Approved] on the result.
func (s Stages) Deliver() pipeline.Stage[specs.Idea, Delivery] {
	return s.Productor.Then(s.Build())
}

// Build is [Stages.Deliver] for an existing spec.
func (s Stages) Build() pipeline.Stage[specs.Spec, Delivery] {
	wrapSpec := func(spec specs.Spec) specs.Review { return specs.Review{PR: specs.PR{Plan: specs.Plan{Spec: spec}}} }
	return pipeline.Pure(wrapSpec).Then(s.Revise())
}

// Revise runs rounds from a review, such as a maintainer's, until the reviewer
// accepts the change, the coder is blocked, or MaxRounds is reached.
func (s Stages) Revise() pipeline.Stage[specs.Review, Delivery] {
	hasNoCommit := func(review specs.Review) bool { return review.PR.Commit == "" }
	getSpec := func(review specs.Review) specs.Spec { return review.PR.Plan.Spec }
	change := pipeline.Branch(hasNoCommit, pipeline.Pure(getSpec), s.Learner).Then(s.Planner).Then(s.Coder)

	return func(ctx context.Context, start specs.Review) (Delivery, error) {
		delivery := Delivery{confirmer: s.Confirmer}
		if start.Accepted() {
			delivery.Review = start
		}
		runRound := func(ctx context.Context, previous specs.Review) (specs.Review, error) {
			delivery.Rounds++
			pr, err := change(ctx, previous)
			if err != nil {
				return previous, err
			}
			delivery = delivery.withReview(specs.Review{PR: pr})
			if pr.Blocked {
				delivery.Blocked = pr.Summary
				return specs.Review{PR: pr}, nil
			}
			review, err := s.Reviewer(ctx, pr)
			if err == nil {
				delivery = delivery.withReview(review)
			}
			return review, err
		}
		isFinal := func(review specs.Review) bool { return review.Accepted() || delivery.Blocked != "" }
		_, err := pipeline.Loop(runRound, isFinal, s.MaxRounds)(ctx, start)
		if errors.Is(err, pipeline.ErrLimit) {
			err = nil
		}
		return delivery, err
	}
}

// WithResumeRetry returns s with stages that call the model again when they fail
// on unparsable responses replayed from the journal. Without it, a run that
// stopped on such responses stops there on every resume.
func (s Stages) WithResumeRetry() Stages {
	s.Productor, s.Planner, s.Reviewer = retryReplayed(s.Productor), retryReplayed(s.Planner), retryReplayed(s.Reviewer)
	return s
}

func retryReplayed[A, B any](stage pipeline.Stage[A, B]) pipeline.Stage[A, B] {
	return func(ctx context.Context, input A) (B, error) {
		output, err := stage(ctx, input)
		for sample := 1; isReplayedParseError(err); sample++ {
			output, err = stage(pipeline.WithSample(ctx, sample), input)
		}
		return output, err
	}
}

func isReplayedParseError(err error) bool {
	parseError, ok := errors.AsType[*model.UnreadableError](err)
	return ok && parseError.Last.Reused
}
