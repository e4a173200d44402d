package agents

import (
	"context"
	"errors"
	"slices"

	"github.com/orchestrator/orchestrator/agents/model"
	"github.com/orchestrator/orchestrator/pipeline"
	"github.com/orchestrator/orchestrator/specs"
)

// Cascade runs deliveries in order, cheapest first, each from the same input. It
// stops at the first result that is [Delivery.AcceptedByCascade], or at an error
// other than [model.ErrUnreadable]. It confirms the evidence of such a result
// first, with the Confirmer of its [Stages]. The last delivery needs only approval.
//
// The result holds the latest non-empty change, and the rounds of all deliveries.
func Cascade[A any](deliveries ...pipeline.Stage[A, Delivery]) pipeline.Stage[A, Delivery] {
	return func(ctx context.Context, input A) (result Delivery, err error) {
		for i, deliver := range deliveries {
			var delivery Delivery
			delivery, err = deliver(ctx, input)
			isLast := i == len(deliveries)-1
			if err == nil && !isLast && delivery.AcceptedByCascade() {
				delivery, err = delivery.confirmEvidence(ctx)
			}
			if !isLast && delivery.Accepted() && !delivery.AcceptedByCascade() {
				delivery.Verdict = specs.VerdictComment
				delivery.Comments = append(slices.Clip(delivery.Comments), specs.Comment{Body: unverifiedComment})
			}
			result = result.withReview(delivery.Review)
			result.Rounds += delivery.Rounds
			result.Blocked, result.confirmer = delivery.Blocked, delivery.confirmer
			if delivery.Accepted() || err != nil && !errors.Is(err, model.ErrUnreadable) {
				break
			}
		}
		return result, err
	}
}

const unverifiedComment = "The cascade accepts this configuration's change only if a test fails without it (verification fail_to_pass)."

// AcceptedByCascade reports whether the change is approved and a test fails without it.
func (d Delivery) AcceptedByCascade() bool {
	return d.Approved() && d.PR.Verification == specs.FailToPass
}
