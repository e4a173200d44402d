package runs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/orchestrator/orchestrator/agents"
	"github.com/orchestrator/orchestrator/agents/forge"
	"github.com/orchestrator/orchestrator/agents/model"
	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/pipeline"
	"github.com/orchestrator/orchestrator/specs"
	"github.com/orchestrator/orchestrator/store"
)

// Deliver starts or resumes run, which [Host.CreateDelivery] created, and publishes its last change on a branch of local,
// approved or not. A finished run executes again from its journal. The results are those of [Host.Execute].
func (h Host) Deliver(ctx context.Context, run store.Run, local *forge.Local, caps model.Limits, watch Watcher) (store.Run, error) {
	request, err := DecodeRequest(run)
	if err != nil {
		return run, err
	}
	options := Options{Caps: caps, Watch: watch, Reopen: true}
	return h.Execute(ctx, run, options, func(ctx context.Context, session *Session) (Outcome, error) {
		return delivery{host: h, request: request, session: session, local: local}.execute(ctx)
	})
}

// delivery is one execution of a run of the kind [KindRun].
type delivery struct {
	host    Host
	request Request
	session *Session
	local   *forge.Local
}

// execute runs the pipeline and publishes its result. A change that was paid for is published even with an
// error, unless the user interrupted the run.
func (d delivery) execute(ctx context.Context) (Outcome, error) {
	run := d.session.Run()
	team, err := d.host.NewTeam(d.request.Settings)
	if err != nil {
		return Outcome{}, err
	}
	team = team.WithLessons(d.request.Lessons)
	options := d.request.Settings.WorkspaceOptions()
	options.Commit, options.Time, options.Author = d.request.Base, run.Created, d.request.Author
	team.Workspace, err = d.host.OpenWorkspace(ctx, d.local, options)
	if err != nil {
		return Outcome{}, err
	}
	defer team.Workspace.Close() // a later run removes any remains
	if err := team.ValidatePrograms(ctx); err != nil {
		return Outcome{}, err
	}
	ctx, err = d.host.WithStageReplay(ctx, run, d.request.JournalVersion, team)
	if err != nil {
		return Outcome{}, err
	}

	result, failure := d.composePipeline(team)(ctx, d.request)
	if failure == nil && d.request.mergesAutomatically() {
		result, failure = result.ConfirmForMerge(ctx)
	}
	if pause, ok := errors.AsType[*SetupRequiredError](failure); ok {
		result.Review, failure = specs.Review{PR: pause.pr}, pause // the user must be able to read the change first
	}
	var outcome Outcome
	if result.PR.Commit != "" {
		outcome.Result, _ = json.Marshal(result.Review) // the journal has encoded it before
	}
	if ctx.Err() != nil && !errors.Is(context.Cause(ctx), model.ErrBudget) {
		return outcome, context.Cause(ctx)
	}
	ctx = context.WithoutCancel(ctx) // the time cap must not prevent publishing
	err = errors.Join(d.publishResult(ctx, team.Workspace, result), d.host.SaveLessons(ctx, run.Repo, result.Review))
	if failure != nil || err != nil {
		return outcome, errors.Join(failure, err)
	}
	outcome.Status, outcome.Reason = d.concludeRun(ctx, result)
	return outcome, nil
}

// composePipeline returns the cascade of the request's configurations. Only the first one pauses for a draft.
func (d delivery) composePipeline(team agents.Team) pipeline.Stage[Request, agents.Delivery] {
	var deliveries []pipeline.Stage[Request, agents.Delivery]
	for index, settings := range d.request.listConfigurations() {
		team.Settings = settings
		stages := team.Stages().WithResumeRetry()
		install := pipeline.Then(d.requireSetupApproval, team.InstallDependencies)
		stages.Coder = stages.Coder.Then(pipeline.Branch(needsSetup, install, pipeline.Identity))
		if index == 0 {
			stages = d.withDraftPause(stages)
		}
		deliveries = append(deliveries, selectEntryPoint(team, stages))
	}
	return agents.Cascade(deliveries...)
}

// selectEntryPoint returns a stage that runs stages from the review, the spec or the idea of a request.
func selectEntryPoint(team agents.Team, stages agents.Stages) pipeline.Stage[Request, agents.Delivery] {
	return func(ctx context.Context, request Request) (agents.Delivery, error) {
		attachments := formatAttachments(request.Attachments)
		switch {
		case request.Review != nil:
			review := *request.Review
			review.PR.Plan.Spec.Request += attachments
			if review.PR.Commit != "" { // the comments can quote CI output that contains this commit's secrets
				if err := team.Workspace.LoadCommit(ctx, review.PR.Commit); err != nil {
					return agents.Delivery{}, err
				}
			}
			if request.AllowSetup {
				return reviseAfterSetup(ctx, team, stages, review.PR)
			}
			return stages.Revise()(ctx, review)
		case request.Spec != nil:
			spec := *request.Spec
			spec.Request += attachments
			return stages.Build()(ctx, spec)
		}
		idea := *request.Idea
		idea.Text += attachments
		return stages.Deliver()(ctx, idea)
	}
}

// publishResult puts a non-empty change on the run's branch, and records result in the run's summary.
func (d delivery) publishResult(ctx context.Context, w *workspace.Workspace, result agents.Delivery) (err error) {
	pr := result.PR
	var branch string
	if !pr.Empty() {
		run := d.session.Run()
		branch = cmp.Or(d.request.Branch, NewView(run).Branch, forge.FormatBranchName(pr.Plan.Spec.Title, run.ID))
		if branch, err = d.local.PublishOrFork(ctx, w, pr.Commit, branch); err != nil {
			return err
		}
	}
	return d.session.UpdateSummary(ctx, func(summary *Summary) {
		summary.CoderSummary = cmp.Or(result.Blocked, pr.Summary)
		if branch != "" {
			summary.Branch = branch
			summary.SetReview(result.Review)
		}
	})
}

// concludeRun returns the status and the reason for result, after merging it if the request asks for that.
func (d delivery) concludeRun(ctx context.Context, result agents.Delivery) (status store.Status, reason string) {
	if result.Blocked != "" {
		return Rejected, result.Blocked
	}
	if len(d.request.EarlierCommits) > 0 && d.request.Review != nil && result.PR.Commit == d.request.Review.PR.Commit {
		return Rejected, "the coder made no change for the follow-up"
	}
	status, reason = ClassifyReview(result.Review)
	if status != Approved || d.request.MergeInto == "" {
		return status, reason
	}
	if !result.Mergeable() {
		return Approved, "not merged: " + strings.Join(result.MergeBlockers(), "; ")
	}
	if err := d.local.Merge(ctx, d.request.Base, result.PR.Commit, d.request.MergeInto); err != nil {
		return Approved, err.Error()
	}
	return Merged, ""
}

// ClassifyReview returns [Approved], [NeedsReview] or [Rejected] for the final review of a change.
// The reason is empty for Approved.
func ClassifyReview(review specs.Review) (status store.Status, reason string) {
	if review.Approved() {
		return Approved, ""
	}
	if review.NeedsReview() {
		return NeedsReview, strings.Join(review.PR.ReviewReasons, "; ")
	}
	var causes []string
	for _, comment := range review.Comments {
		causes = append(causes, comment.String())
	}
	for _, check := range review.PR.Checks {
		if check.Failed() {
			output := strings.TrimSpace(check.Output)
			lastLine := output[strings.LastIndex(output, "\n")+1:]
			causes = append(causes, fmt.Sprintf("(%s, ending %.200q)", check.Markdown(), lastLine))
		}
	}
	return Rejected, fmt.Sprintf("not approved: %.1000s", strings.Join(causes, " "))
}

// DecodeReview returns the last review that run stored, or the zero review if there is none.
func DecodeReview(run store.Run) (review specs.Review) {
	_ = json.Unmarshal(run.Result, &review) // a run without a result has no review
	if review.Verdict == specs.VerdictComment && len(review.Comments) == 0 && review.Score == 0 {
		review.Verdict = "" // how version 0.1 stored a change that had not been reviewed
	}
	return review
}
