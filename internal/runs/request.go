package runs

import (
	"cmp"
	"context"

	"github.com/orchestrator/orchestrator/agents"
	"github.com/orchestrator/orchestrator/agents/model"
	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/internal/config"
	"github.com/orchestrator/orchestrator/specs"
	"github.com/orchestrator/orchestrator/store"
)

// Request is the input of a delivery. It is stored with the run, so that any process can resume it.
type Request struct {
	// The delivery starts from Review if it is set, else from Spec, else from Idea.
	Idea   *specs.Idea   `json:"idea,omitempty"`
	Spec   *specs.Spec   `json:"spec,omitempty"`
	Review *specs.Review `json:"review,omitempty"`
	// AllowSetup permits the setup commands on Review's commit. That commit is then checked and reviewed before any new round.
	AllowSetup bool `json:"allow_setup,omitempty"`
	// Attachments are appended to the request that every agent sees.
	Attachments []Attachment `json:"attachments,omitempty"`
	// EarlierCommits are the results of the runs that this one continues, oldest first.
	EarlierCommits []string `json:"earlier_commits,omitempty"`

	Base     string            `json:"base"`
	Settings config.Repository `json:"settings"`
	// Lessons are the repository's lessons when the run was created, so that a resumed run sends the same prompts.
	Lessons agents.Lessons `json:"lessons,omitempty"`
	// Budget has the caps that the user gave for this run only.
	Budget model.Limits `json:"budget,omitzero"`
	// Fallbacks are the configurations of a cascade after Settings.Agents. Each starts again from Base.
	Fallbacks []agents.Settings `json:"fallbacks,omitempty"`
	// Branch receives the result. Empty means a name derived from the spec's title and the run's ID.
	Branch string `json:"branch,omitempty"`
	// MergeInto, if set, is the branch to fast-forward to a change that is [specs.Review.Mergeable].
	MergeInto string `json:"merge_into,omitempty"`
	// MergesOnGitHub means that the pull request of a mergeable change is merged, so its evidence must be confirmed.
	MergesOnGitHub bool `json:"merges_on_github,omitempty"`
	// Author is the author and the committer of the commits. Zero means orchestrator's own identity.
	Author workspace.Identity `json:"author,omitzero"`
	// JournalVersion is the [JournalVersion] of the release that created the run.
	JournalVersion int `json:"journal_version,omitempty"`
}

// mergesAutomatically reports whether the result may be merged without a maintainer, locally or on GitHub.
func (o Request) mergesAutomatically() bool { return o.MergeInto != "" || o.MergesOnGitHub }

// Title returns a one-line description of the request.
func (o Request) Title() string {
	switch {
	case o.Review != nil:
		return o.Review.PR.Plan.Spec.Title
	case o.Spec != nil:
		return o.Spec.Title
	}
	return o.Idea.Title()
}

// listConfigurations returns the agent settings in the order in which the delivery uses them.
func (o Request) listConfigurations() []agents.Settings {
	return append([]agents.Settings{o.Settings.Agents}, o.Fallbacks...)
}

// listModels returns the models of all configurations. defaultModel replaces an empty name.
func (o Request) listModels(defaultModel string) (models []string) {
	for _, settings := range o.listConfigurations() {
		models = append(models, settings.Models(defaultModel)...)
	}
	return models
}

// CreateDelivery validates request and stores it as a queued delivery, with the Repo, Key and Parent of record.
// It shortens request.Attachments to fit the smallest context window of the request's models.
func (h Host) CreateDelivery(ctx context.Context, record store.NewRun, request Request) (store.Run, error) {
	if _, err := h.NewTeam(request.Settings); err != nil {
		return store.Run{}, err
	}
	// A resumed run must not follow a change to ORCHESTRATOR_MODEL.
	request.Settings.Agents.Model = cmp.Or(request.Settings.Agents.Model, h.Client.Default())
	models := request.listModels(h.Client.Default())
	if err := config.CheckBudget(request.Budget, h.Client, models...); err != nil {
		return store.Run{}, err
	}
	window := h.Client.Info(request.Settings.Agents.Model).Window
	for _, name := range models {
		window = min(window, h.Client.Info(name).Window)
	}
	request.Attachments = fitAttachments(request.Attachments, window)
	lessons, err := h.LoadLessons(ctx, record.Repo)
	if err != nil {
		return store.Run{}, err
	}
	request.Lessons, request.JournalVersion = lessons, JournalVersion
	record.Kind, record.Title = KindRun, request.Title()
	return h.Create(ctx, record, request)
}

// DecodeRequest returns the request that [Host.CreateDelivery] stored for run.
func DecodeRequest(run store.Run) (Request, error) {
	request, err := DecodeInput[Request](run)
	if request.JournalVersion == 0 { // version 0.1 did not store MergesOnGitHub, and set Branch only for a GitHub issue
		request.MergesOnGitHub = request.Branch != "" && request.Settings.GitHub.Merge
	}
	return request, err
}
