package agents

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/agents/internal/prompting"
	"github.com/orchestrator/orchestrator/agents/model"
	"github.com/orchestrator/orchestrator/pipeline"
	"github.com/orchestrator/orchestrator/specs"
)

// Progress is the state of a product loop. The zero value starts one at the workspace's base commit.
type Progress struct {
	// App is the last change that was built, which is the base of the next cycle.
	App specs.App `json:"app"`
	// Notes are a maintainer's ideas, which the user agent sees in every cycle.
	Notes   string  `json:"notes,omitempty"`
	Backlog Backlog `json:"backlog"`
	Lessons Lessons `json:"lessons,omitempty"`
	// Checks are those that the loop created for a team that had none.
	Checks []string `json:"checks,omitempty"`
	Cycles []Cycle  `json:"cycles"`
	// Exhausted means that the loop stopped because nothing new was proposed.
	Exhausted bool `json:"exhausted,omitempty"`
}

// Cycle is the record of one idea's selection and delivery.
type Cycle struct {
	Number int `json:"number"`
	Findings
	Idea    specs.Idea `json:"idea"`
	Outcome Outcome    `json:"outcome"`
	// Reason says why Outcome is not Built.
	Reason string `json:"reason,omitempty"`
	// Waived are the concerns about new files that the first checks need.
	Waived []string `json:"waived,omitempty"`
	// Review is that of the cycle's [Delivery].
	Review specs.Review `json:"-"`
}

// Loop runs cycles until it reaches Settings.Cycles or nothing new is proposed:
//
//	client, marketing, improving → Brainstorm → user → Idea → deliver → App → client …
//
// It advances the workspace's base to each mergeable change, and builds on no other. A team without
// checks gets them in the first cycle that is built. An error is returned with the finished cycles.
func (s Studio) Loop() pipeline.Stage[Progress, Progress] {
	return func(ctx context.Context, p Progress) (Progress, error) {
		for len(p.Cycles) < cmp.Or(s.Settings.Cycles, DefaultCycles) {
			number := len(p.Cycles) + 1
			next, err := s.runCycle(pipeline.WithSample(ctx, number), p)
			p.Exhausted = errors.Is(err, ErrNothingNew)
			if p.Exhausted {
				p.Backlog = next.Backlog
				break
			}
			if err == nil && s.AfterCycle != nil {
				err = s.AfterCycle(ctx, next)
			}
			if err != nil {
				return p, fmt.Errorf("cycle %d: %w", number, err)
			}
			p = next
		}
		return p, nil
	}
}

func (s Studio) runCycle(ctx context.Context, p Progress) (Progress, error) {
	if err := s.Team.Workspace.Advance(ctx, cmp.Or(p.App.Commit, s.Team.Workspace.Base())); err != nil {
		return p, err
	}
	p.App.Commit = s.Team.Workspace.Base()
	s.Team.Lessons, s.Backlog = p.Lessons, p.Backlog
	if len(s.Team.Checks) == 0 {
		s.Team.Checks = p.Checks
	}

	findings, err := s.CollectFindings()(ctx, p.App)
	if err != nil {
		return p, err
	}
	p.Backlog = p.Backlog.With(findings)
	s.Backlog = p.Backlog
	brainstorm := p.buildBrainstorm()
	if brainstorm.Validate() != nil {
		return p, ErrNothingNew
	}
	cycle, err := s.User().Then(s.deliverIdea)(ctx, brainstorm)
	if err != nil {
		return p, err
	}
	cycle.Number, cycle.Findings = len(p.Cycles)+1, findings
	return p.withCycle(cycle, len(s.Team.Checks) == 0), nil
}

func (p Progress) buildBrainstorm() specs.Brainstorm {
	brainstorm, open := specs.Brainstorm{Notes: p.Notes}, p.Backlog.Open()
	for _, item := range open[:min(len(open), maxOpenItems)] {
		brainstorm.Ideas = append(brainstorm.Ideas, item.Idea)
	}
	return brainstorm
}

// deliverIdea delivers idea. An unparsable response rejects the idea and does not stop the loop.
func (s Studio) deliverIdea(ctx context.Context, idea specs.Idea) (Cycle, error) {
	cycle := Cycle{Idea: idea, Outcome: Rejected}
	var delivery Delivery
	var err error
	if len(s.Team.Checks) == 0 {
		delivery, cycle.Waived, err = s.Team.deliverWithFirstChecks(ctx, idea)
	} else {
		delivery, err = s.Team.Stages().Deliver()(ctx, idea)
	}
	isBroken := false
	if err == nil && delivery.Accepted() {
		isBroken, err = s.isExampleStillBroken(ctx, idea, delivery.PR.Commit)
	}
	if err == nil && !isBroken {
		delivery, err = delivery.ConfirmForMerge(ctx)
	}
	cycle.Review = delivery.Review
	switch {
	case errors.Is(err, model.ErrUnreadable):
		cycle.Reason = s.Team.redact(err.Error())
		return cycle, nil
	case delivery.Blocked != "":
		cycle.Reason = "the coder is blocked: " + prompting.Truncate(delivery.Blocked, 100)
	case isBroken:
		cycle.Reason = "the README's example still fails"
	case delivery.Mergeable():
		cycle.Outcome = Built
	case delivery.Accepted():
		cycle.Outcome = Held
		cycle.Reason = "the change needs manual review, so the loop does not build on it: " + strings.Join(delivery.MergeBlockers(), "; ")
	case len(delivery.Comments) > 0:
		cycle.Reason = "not approved: " + prompting.Truncate(delivery.Comments[0].String(), 100)
	}
	return cycle, err
}

// withCycle returns p with cycle recorded. The argument createsChecks means that the cycle's checks become the loop's.
func (p Progress) withCycle(cycle Cycle, createsChecks bool) Progress {
	p.Cycles = append(slices.Clip(p.Cycles), cycle)
	p.Backlog = p.Backlog.WithOutcome(cycle.Idea, cycle.Outcome)
	if cycle.Outcome != Built {
		return p
	}
	p.App.Commit, p.Lessons = cycle.Review.PR.Commit, p.Lessons.With(cycle.Review)
	if createsChecks {
		for _, check := range cycle.Review.PR.Checks {
			p.Checks = append(slices.Clip(p.Checks), check.Command)
		}
	}
	return p
}
