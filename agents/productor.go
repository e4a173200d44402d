package agents

import (
	"context"

	"github.com/orchestrator/orchestrator/agents/internal/prompting"
	"github.com/orchestrator/orchestrator/agents/reply"
	"github.com/orchestrator/orchestrator/pipeline"
	"github.com/orchestrator/orchestrator/prompts"
	"github.com/orchestrator/orchestrator/specs"
)

// productorContextTokens limits the repository content in the productor's prompt. It is
// independent of Settings.Context, so trials that differ only in that setting share their specs.
const productorContextTokens = 6000

// Productor states an idea's goal and its acceptance criteria. If the team has a workspace,
// the prompt includes the base commit's file listing and the files that best match the idea.
func (t Team) Productor() pipeline.Stage[specs.Idea, specs.Spec] {
	return pipeline.Named(Productor, func(ctx context.Context, idea specs.Idea) (specs.Spec, error) {
		if err := idea.Validate(); err != nil || !t.Settings.Productor.IsEnabled() {
			return specs.NewSpec(idea), err
		}
		builder := t.newBuilder(Productor, t.Settings.Productor.Agent, prompts.Data{Spec: specs.Spec{Request: idea.Text}})
		if err := t.addProductContext(ctx, builder); err != nil {
			return specs.Spec{}, err
		}
		response, err := builder.AskJSON(ctx, specResponse.validate)
		spec := response.toSpec()
		spec.Request = idea.Text
		return spec, err
	})
}

// productorScannedFiles limits the files that are read for the productor's context. The planner's search reads them all.
const productorScannedFiles = 5000

func (t Team) addProductContext(ctx context.Context, builder *prompting.Builder) error {
	if t.Workspace == nil {
		return builder.AddGuidance(ctx)
	}
	view, err := prompting.OpenView(ctx, t.Workspace, t.Workspace.Base())
	if err != nil {
		return err
	}
	view.MaxScanned = productorScannedFiles
	_, err = builder.AddRepository(ctx, view, nil, min(productorContextTokens, builder.AvailableTokens()/4))
	return err
}

type specResponse struct {
	Title      string   `json:"title"`
	Goal       string   `json:"goal"`
	Acceptance []string `json:"acceptance"`
}

func (specResponse) Shape(s reply.Shape) { s.Field("acceptance").Items(1, 6) }

func (r specResponse) toSpec() specs.Spec {
	return specs.Spec{Title: specs.Headline(r.Title), Goal: r.Goal}.Require(r.Acceptance...)
}

func (r specResponse) validate() error { return r.toSpec().Validate() }
