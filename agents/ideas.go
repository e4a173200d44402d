package agents

import (
	"cmp"
	"context"
	"errors"

	"github.com/orchestrator/orchestrator/agents/internal/prompting"
	"github.com/orchestrator/orchestrator/agents/model"
	"github.com/orchestrator/orchestrator/pipeline"
	"github.com/orchestrator/orchestrator/specs"
)

// FindingsStep names the step that stores a cycle's [Findings].
const FindingsStep = "findings"

// Findings are the results of the client, marketing and improving agents for one app.
type Findings struct {
	Feedback []specs.Point `json:"feedback"`
	Proposed []specs.Idea  `json:"proposed"`
	// Failures are the errors of the agents that failed.
	Failures []string `json:"failures,omitempty"`
	// ClientFinished means that Feedback is complete.
	ClientFinished bool `json:"visited"`
}

// gatherSettings are part of the journal key of [FindingsStep].
type gatherSettings struct {
	Settings StudioSettings `json:"Settings"`
	Backlog  Backlog        `json:"Backlog"`
}

// CollectFindings runs the client, marketing and improving agents concurrently on the workspace's base
// commit. An agent's error is only recorded, unless the budget is spent or no work remains.
//
// The whole stage is one step. Otherwise a resumed run could get a result from
// an agent that failed before, which would change every later prompt.
func (s Studio) CollectFindings() pipeline.Stage[specs.App, Findings] {
	settings := gatherSettings{s.Settings, s.Backlog}
	settings.Settings.Cycles = 0 // adding a cycle invalidates no earlier one
	return pipeline.Step(FindingsStep, settings, func(ctx context.Context, app specs.App) (Findings, error) {
		all := Findings{Feedback: []specs.Point{}, Proposed: []specs.Idea{}}
		view, err := prompting.OpenView(ctx, s.Team.Workspace, s.Team.Workspace.Base())
		if err != nil || len(view.Files) == 0 { // there is no app yet
			return all, err
		}
		results, err := pipeline.Parallel(
			captureError(s.Settings.Client.Optional, s.collectFeedback),
			captureError(s.Settings.Marketing, collectProposal(s.Marketing())),
			captureError(s.Settings.Improving, collectProposal(s.Improving())),
		)(ctx, app)
		var firstFailure error
		for _, result := range results {
			all.Feedback = append(all.Feedback, result.Feedback...)
			all.Proposed = append(all.Proposed, result.Proposed...)
			all.ClientFinished = all.ClientFinished || result.ClientFinished
			if result.err != nil {
				all.Failures = append(all.Failures, s.Team.redact(result.err.Error()))
				firstFailure = cmp.Or(firstFailure, result.err)
			}
		}
		// If every agent failed, ErrNothingNew would be the wrong error.
		if err == nil && !all.ClientFinished && len(all.Proposed) == 0 && len(s.Backlog.With(all).Open()) == 0 {
			err = firstFailure
		}
		return all, err
	})
}

// sourceResult is the result of one of the agents that [Studio.CollectFindings] runs.
type sourceResult struct {
	Findings
	err error
}

// captureError runs stage if agent is enabled, and fails only if the budget is spent or ctx ends.
func captureError(agent Optional, stage pipeline.Stage[specs.App, Findings]) pipeline.Stage[specs.App, sourceResult] {
	return func(ctx context.Context, app specs.App) (result sourceResult, _ error) {
		if agent.IsEnabled() {
			result.Findings, result.err = stage(ctx, app)
		}
		if errors.Is(result.err, model.ErrBudget) {
			return result, result.err
		}
		return result, context.Cause(ctx)
	}
}

func (s Studio) collectFeedback(ctx context.Context, app specs.App) (Findings, error) {
	feedback, err := s.Client()(ctx, app)
	return Findings{Feedback: feedback.Points, ClientFinished: err == nil}, err
}

func collectProposal(proposer pipeline.Stage[struct{}, specs.Idea]) pipeline.Stage[specs.App, Findings] {
	return func(ctx context.Context, _ specs.App) (Findings, error) {
		idea, err := proposer(ctx, struct{}{})
		if err != nil {
			return Findings{}, err
		}
		return Findings{Proposed: []specs.Idea{idea}}, nil
	}
}
