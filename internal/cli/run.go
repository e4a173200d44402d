package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/orchestrator/orchestrator/agents/forge"
	"github.com/orchestrator/orchestrator/internal/config"
	"github.com/orchestrator/orchestrator/internal/github/bot"
	"github.com/orchestrator/orchestrator/internal/runs"
	"github.com/orchestrator/orchestrator/internal/textfile"
	"github.com/orchestrator/orchestrator/specs"
	"github.com/orchestrator/orchestrator/store"
)

// maxInputBytes limits an idea, a spec or a brainstorm.
const maxInputBytes = 1 << 20

// teamFlags override a repository's settings for one command.
type teamFlags struct {
	checks []string
	model  string
	rounds int
	budget config.BudgetFlag
}

func (f *teamFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.checks, "check", nil, "a `command` that the change must pass, instead of the configured checks; repeatable")
	flags.StringVar(&f.model, "model", "", "the `name` of the model for every agent, such as gpt-6.2-sol or claude-sonnet-5-5")
	flags.IntVar(&f.rounds, "rounds", 0, "the maximum number of attempts at a change (default 3)")
	addBudgetFlag(cmd, &f.budget)
}

func addBudgetFlag(cmd *cobra.Command, budget *config.BudgetFlag) {
	cmd.Flags().Var(budget, "budget", "caps on spending, such as 2usd, 500ktokens or 30m")
}

// applyTo overwrites the values in settings for which a flag is set.
func (f *teamFlags) applyTo(settings *config.Repository) {
	if len(f.checks) > 0 {
		settings.Checks = f.checks
	}
	if f.model != "" {
		settings.Agents = settings.Agents.WithModel(f.model)
		for _, agent := range settings.Loop.Agents() {
			agent.Model = ""
		}
	}
	if f.rounds != 0 {
		settings.Agents.Rounds = f.rounds
	}
}

type runOptions struct {
	teamFlags
	idea        string
	spec        string
	attachments []string
	previousRun string
	issue       int
	merge       bool
	pause       config.Pause
	elites      eliteFlags
}

func (a *app) newRunCommand() *cobra.Command {
	var options runOptions
	cmd := &cobra.Command{
		Use:   `run ["IDEA"]`,
		Short: "Turn an idea into a reviewed branch",
		Long:  "Turn an idea into a reviewed branch. The run starts from HEAD, in a private clone, and leaves your checkout unchanged.",
		Example: `  orchestrator run "add a --version flag"
  make test 2>&1 | orchestrator run "fix this failure" --attach -
  orchestrator run --continue 4f2a "also print the commit"
  orchestrator run --spec feature.md --merge
  orchestrator run --issue 42
  orchestrator run --pause spec --budget 2usd "cache the parsed config"`,
		RunE: func(cmd *cobra.Command, args []string) error {
			options.idea = strings.TrimSpace(strings.Join(args, " "))
			if err := options.validate(cmd); err != nil {
				return err
			}
			if options.issue != 0 {
				return a.runIssue(cmd.Context(), options)
			}
			return a.startDelivery(cmd.Context(), options)
		},
	}
	options.addTo(cmd)
	options.elites.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&options.spec, "spec", "", "start from the spec in this Markdown or JSON `file`; - is standard input")
	flags.StringArrayVar(&options.attachments, "attach", nil, "add a log or a text `file` to the request; - is standard input; repeatable")
	flags.StringVar(&options.previousRun, "continue", "", "make a follow-up change on the branch of the run with this `ID`")
	flags.IntVar(&options.issue, "issue", 0, "turn the GitHub issue with this `number` into a pull request")
	flags.BoolVar(&options.merge, "merge", false, "fast-forward the current branch to an approved change, if that overwrites nothing")
	flags.TextVar(&options.pause, "pause", config.Pause(""), "stop after this `stage`, spec or plan, and write its output to a file to edit")
	return cmd
}

// validate returns an error for a missing request, and for flags that contradict each other.
func (o runOptions) validate(cmd *cobra.Command) error {
	isFollowUp := cmd.Flags().Changed("continue")
	inputs := append([]string{o.spec}, o.attachments...)
	switch {
	case o.issue != 0 && (isFollowUp || len(o.attachments) > 0):
		return errors.New("--issue cannot be combined with --continue or --attach: comment on the issue or its pull request instead")
	case o.issue != 0:
		return nil
	case isFollowUp && (o.previousRun == "" || o.idea == "" || o.spec != "" || o.pause != ""):
		return errors.New(`--continue takes an ID and an instruction, without --spec or --pause: orchestrator run --continue ID "INSTRUCTION"`)
	case o.idea != "" && o.spec != "":
		return errors.New("expected an idea or --spec, not both")
	case o.idea == "" && o.spec == "":
		return errors.New(`expected what to build: orchestrator run "add a --version flag", or --spec FILE`)
	case o.spec != "" && o.pause == config.PauseAfterSpec:
		return errors.New("--spec skips the stage that --pause spec would stop after: use --pause plan, or omit --pause")
	case slices.Contains(inputs[slices.Index(inputs, "-")+1:], "-"):
		return errors.New("standard input (-) can be read only once")
	}
	return nil
}

// startDelivery creates the run that options describe, and executes it.
func (a *app) startDelivery(ctx context.Context, options runOptions) error {
	if err := a.prepareSandbox(); err != nil {
		return err
	}
	local, settings, err := a.openRepository(ctx)
	if err != nil {
		return err
	}
	request, err := a.buildRequest(ctx, local, options)
	if err != nil {
		return err
	}
	user, err := a.loadUserSettings()
	if err != nil {
		return err
	}
	// A follow-up uses the current settings. What they lack was given to the previous run as a flag.
	if len(settings.Checks) == 0 {
		settings.Checks = request.Settings.Checks
	}
	if user.Default == "" {
		settings.Agents.Model = cmp.Or(settings.Agents.Model, request.Settings.Agents.Model)
	}
	options.applyTo(&settings)
	settings.Pause = cmp.Or(options.pause, settings.Pause)
	request.Settings, request.Budget, request.Author = settings, options.budget.Limits, local.LookUpAuthor(ctx)
	if err := a.applyEliteFlags(ctx, local.Root(), &request, options.elites, options.teamFlags); err != nil {
		return err
	}
	if options.merge {
		if request.MergeInto, err = local.Branch(ctx); err != nil {
			return markRuntimeError(err)
		}
		if request.MergeInto == "" {
			return errors.New("--merge needs a branch, and HEAD is detached: switch to a branch, or omit --merge")
		}
	}
	host, err := a.openHost(ctx)
	if err != nil {
		return err
	}
	run, err := host.CreateDelivery(ctx, store.NewRun{Repo: local.Root()}, request)
	if err != nil {
		return err
	}
	if err := a.announceRun(run); err != nil {
		return err
	}
	return a.executeDelivery(ctx, host, run, local, a.resolveCaps(request.Budget, settings))
}

// buildRequest returns the starting point and the attachments of the run that options describe.
func (a *app) buildRequest(ctx context.Context, local *forge.Local, options runOptions) (request runs.Request, err error) {
	switch {
	case options.previousRun != "":
		request, err = a.buildFollowUp(ctx, local, options.previousRun, options.idea)
	case options.spec != "":
		request.Spec, err = a.readSpec(options.spec)
	default:
		request.Idea = &specs.Idea{Text: options.idea}
	}
	if err != nil {
		return request, err
	}
	for _, name := range options.attachments {
		attachment, err := runs.ReadAttachment(name, a.stdin)
		if err != nil {
			return request, fmt.Errorf("--attach: %w", err)
		}
		request.Attachments = append(request.Attachments, attachment)
	}
	if request.Review == nil {
		request.Base, err = a.resolveBase(ctx, local)
	}
	return request, err
}

func (a *app) buildFollowUp(ctx context.Context, local *forge.Local, previousID, instruction string) (runs.Request, error) {
	previous, err := a.findRun(ctx, previousID)
	if err != nil {
		return runs.Request{}, err
	}
	if previous.Kind == runs.KindRun && bot.IsGitHubRun(previous) {
		return runs.Request{}, fmt.Errorf("run %s belongs to a GitHub issue: comment /orchestrator fix on its pull request", previous.ID)
	}
	return runs.NewFollowUp(ctx, local, previous, instruction)
}

// announceRun prints the ID and the starting commit of a new delivery, and the attachments that were shortened.
func (a *app) announceRun(run store.Run) error {
	request, err := runs.DecodeRequest(run)
	for _, attachment := range request.Attachments {
		if attachment.Truncated {
			a.printProgress("note: %s is too long for the prompts; its start, its end and its error lines are kept", attachment.Name)
		}
	}
	start := request.Base
	if request.Review != nil {
		start = request.Review.PR.Commit
	}
	a.printProgress("run %s, from %.7s", run.ID, start)
	return err
}

func (a *app) readSpec(name string) (*specs.Spec, error) {
	text, err := a.readInput(name)
	if err != nil {
		return nil, err
	}
	spec, err := specs.ParseSpec(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return &spec, nil
}

// readInput returns the text of the file name, or of standard input for "-".
func (a *app) readInput(name string) (string, error) {
	if name == "-" {
		return textfile.ReadFrom("standard input", a.stdin, maxInputBytes)
	}
	return textfile.Read(name, maxInputBytes)
}

// resolveBase returns the commit at HEAD, and prints a note if local has uncommitted changes.
func (a *app) resolveBase(ctx context.Context, local *forge.Local) (string, error) {
	a.background.Go(func() { // it is slow in a large repository, and the run does not depend on it
		if isDirty, _ := local.HasUncommittedChanges(ctx); isDirty {
			a.printProgress("note: the run starts from HEAD, without your uncommitted changes")
		}
	})
	head, err := local.Head(ctx)
	return head, markRuntimeError(err)
}
