package agents

import (
	"context"

	"github.com/orchestrator/orchestrator/agents/internal/verification"
	"github.com/orchestrator/orchestrator/pipeline"
	"github.com/orchestrator/orchestrator/specs"
)

// Confirmer runs the checks that are the evidence for an approved change up to 12 more times, with no model call.
// It returns the change as [specs.PR.Confirmed], or as unverified if those checks are flaky. Any other review is
// returned unchanged. Each run is a journal step.
func (t Team) Confirmer() pipeline.Stage[specs.Review, specs.Review] {
	return t.newConfirmer(func(ctx context.Context, pr specs.PR) (verification.Control, error) {
		return verification.NewControl(ctx, t.Workspace, t.runChecks, pr)
	})
}

func (t Team) newConfirmer(newControl pipeline.Stage[specs.PR, verification.Control]) pipeline.Stage[specs.Review, specs.Review] {
	return func(ctx context.Context, review specs.Review) (specs.Review, error) {
		if !review.Approved() || review.PR.Confirmed || review.PR.Verification == specs.Unverified {
			return review, nil
		}
		control, err := newControl(ctx, review.PR)
		if err == nil {
			err = t.Workspace.BatchChecks(ctx, func() error {
				review.PR, err = verification.Confirm(ctx, t.runChecks, control, review.PR)
				return err
			})
		}
		return review, err
	}
}

// ConfirmForMerge returns d after the Confirmer of the [Stages] that delivered it, if only the
// confirmation of its evidence is missing for it to be mergeable. The workspace must still be open.
func (d Delivery) ConfirmForMerge(ctx context.Context) (Delivery, error) {
	if !d.AwaitsConfirmation() {
		return d, nil
	}
	return d.confirmEvidence(ctx)
}

func (d Delivery) confirmEvidence(ctx context.Context) (Delivery, error) {
	if d.confirmer == nil {
		return d, nil
	}
	review, err := d.confirmer(ctx, d.Review)
	if err == nil {
		d.Review = review
	}
	return d, err
}
