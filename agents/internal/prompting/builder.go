// Package prompting assembles an agent's prompt within its model's window.
package prompting

import (
	"context"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/agents/internal/relevance"
	"github.com/orchestrator/orchestrator/agents/model"
	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/prompts"
	"github.com/orchestrator/orchestrator/specs"
)

// minLargeWindow is the smallest window of a [prompts.Data.LargeModel] that accepts no tools.
const minLargeWindow = 32_000

// Config selects the model, the template and the repository of a prompt.
type Config struct {
	Client   *model.Client
	Settings model.Settings
	Library  prompts.Library
	// Agent and Variant name the template.
	Agent, Variant string
	// Workspace may be nil. The prompt then has no repository content.
	Workspace *workspace.Workspace
	// GuidanceFiles, if not nil, replaces the base commit's guidance files. TeamNotes follow the guidance.
	GuidanceFiles map[string]string
	TeamNotes     string
	// ContextTokens limits the repository content of a prompt.
	ContextTokens int
}

// Builder is a prompt under construction. Required content goes into Data first.
// Each Add method then takes a fraction of the tokens that are still available.
type Builder struct {
	Config
	prompts.Data
}

// NewBuilder returns a builder for data. Attachments in the request are truncated to half of the window.
func NewBuilder(config Config, data prompts.Data) *Builder {
	request := data.Spec.Request
	data.Spec.Request = truncateAttachments(request, config.Client.AvailableTokens(config.Settings)/2)
	if data.Spec.Goal == request {
		data.Spec.Goal = data.Spec.Request
	}
	info := config.Client.Info(config.Settings.Model)
	data.LargeModel = info.UsesTools() || info.Window >= minLargeWindow
	return &Builder{Config: config, Data: data}
}

// truncateAttachments truncates the part of request from its first fenced block. The text before it is kept whole.
func truncateAttachments(request string, maxTokens int) string {
	text := specs.StripAttachments(request)
	return text + Truncate(request[len(text):], maxTokens)
}

// UsesTools reports whether the model accepts tool definitions.
func (b *Builder) UsesTools() bool { return b.Client.Info(b.Settings.Model).UsesTools() }

// Render fills the template. Every prompt of the standard agents passes through it.
func (b *Builder) Render() (prompts.Prompt, error) {
	prompt, err := b.Library.Render(b.Agent, b.Variant, b.Data)
	prompt.User = b.Workspace.Redact(prompt.User)
	return prompt, err
}

// BuildRequest renders the prompt as a request for one completion.
func (b *Builder) BuildRequest() (model.Request, error) {
	prompt, err := b.Render()
	return model.Request{Agent: b.Agent, Settings: b.Settings, Messages: []model.Message{
		{Role: model.System, Content: prompt.System},
		{Role: model.User, Content: prompt.User},
	}}, err
}

// AskJSON sends the prompt and decodes the response. The argument check is as in [model.AskJSON].
func (b *Builder) AskJSON[T any](ctx context.Context, check func(T) error) (response T, err error) {
	request, err := b.BuildRequest()
	if err != nil {
		return response, err
	}
	return model.AskJSON(ctx, b.Client, request, check)
}

// AvailableTokens returns how many more tokens fit in the window, less 10% for headings and fences.
func (b *Builder) AvailableTokens() int {
	request, _ := b.BuildRequest() // a template error is reported when the prompt is sent
	return max(b.Client.AvailableTokens(b.Settings)-model.EstimatePromptTokens(request.Messages), 0) * 9 / 10
}

// AddOutcome adds checks, with the output of those that failed, and comments.
func (b *Builder) AddOutcome(checks []specs.Check, comments []specs.Comment) {
	const passedOutputTokens = 60
	budget := min(b.AvailableTokens(), b.ContextTokens) / 4
	b.Checks, b.Comments = slices.Clone(checks), slices.Clone(comments)
	for i, check := range checks {
		maxTokens := budget / len(checks)
		if !check.Failed() {
			maxTokens = min(maxTokens, passedOutputTokens)
		}
		b.Checks[i].Output = Truncate(strings.TrimSpace(check.Output), maxTokens)
	}
	for i, comment := range comments {
		b.Comments[i].Body = Truncate(comment.Body, budget/len(comments))
	}
}

// AddLastOutcome adds the checks and comments of the spec's previous round, if it has one.
func (b *Builder) AddLastOutcome() {
	if last := b.Spec.LastTry(); last != nil {
		b.AddOutcome(last.Checks, last.Comments)
	}
}

// AddDiff adds up to maxTokens of diff, and reports whether all of it fitted.
func (b *Builder) AddDiff(diff string, maxTokens int) (complete bool) {
	b.Diff = ""
	b.Diff = Truncate(diff, min(b.AvailableTokens(), maxTokens))
	return b.Diff == diff
}

// AddReadme adds text as the product's README.
func (b *Builder) AddReadme(text string) {
	b.Readme = Truncate(strings.TrimSpace(text), min(b.AvailableTokens()/3, b.ContextTokens/8))
}

// AddRepository adds the previous round's outcome, the guidance, and up to maxTokens of view: its
// file listing, the files in paths, those of the previous round, and those that best match the spec.
func (b *Builder) AddRepository(ctx context.Context, view View, paths []string, maxTokens int) (relevance.Context, error) {
	b.AddLastOutcome()
	if last := b.Spec.LastTry(); last != nil {
		paths = slices.Concat(paths, last.Files)
	}
	if err := b.AddGuidance(ctx); err != nil {
		return relevance.Context{}, err
	}
	if err := view.Checkout(ctx); err != nil {
		return relevance.Context{}, err
	}
	query := relevance.Query{Paths: paths, Text: buildSearchText(b.Spec, b.Steps), Found: view.shortlist, MaxScanned: view.MaxScanned}
	selected, err := relevance.Choose(ctx, view.workspace.Dir(), view.Files, query, min(b.AvailableTokens(), maxTokens), model.EstimateTokens)
	b.Tree = strings.TrimSpace(selected.Listing)
	for _, excerpt := range selected.Excerpts {
		b.Files = append(b.Files, prompts.File(excerpt))
	}
	return selected, err
}
