package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"

	"github.com/orchestrator/orchestrator/agents"
	"github.com/orchestrator/orchestrator/agents/forge"
	"github.com/orchestrator/orchestrator/agents/model"
	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/internal/config"
	"github.com/orchestrator/orchestrator/internal/git"
	"github.com/orchestrator/orchestrator/internal/github"
	"github.com/orchestrator/orchestrator/internal/tasks"
)

func (a *app) newTasksCommand() *cobra.Command {
	return newGroupCommand("tasks", "Make and check the tasks that tune works on", a.newMineCommand(), a.newImportCommand(), a.newCheckTasksCommand(),
		a.newExportTasksCommand())
}

// makeTasksOptions are the flags that mine and import share.
type makeTasksOptions struct {
	tasks.Options
	out   string
	force bool
}

func (o *makeTasksOptions) register(cmd *cobra.Command, limit int) {
	flags := cmd.Flags()
	flags.StringVar(&o.out, "out", "", "the tasks `FILE` to write")
	flags.BoolVar(&o.force, "force", false, "replace the file if it exists")
	flags.IntVar(&o.Limit, "limit", limit, "stop after `N` tasks are kept; 0 keeps all")
	flags.StringArrayVar(&o.Checks, "check", nil, "a `CMD` that runs the tests, instead of the repository's checks; may be repeated")
	addParallelTasksFlag(cmd, &o.Options)
	_ = cmd.MarkFlagRequired("out") // it was just defined
}

func addParallelTasksFlag(cmd *cobra.Command, opts *tasks.Options) {
	cmd.Flags().IntVar(&opts.Parallel, "parallel", 0, "try `N` at once (default one a processor, up to 4)")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		for _, name := range []string{"parallel", "limit", "shortest", "commits", "max-lines"} {
			minimum := 1
			if name == "limit" {
				minimum = 0
			}
			if n, _ := cmd.Flags().GetInt(name); cmd.Flags().Changed(name) && n < minimum {
				return newUsageError(cmd, fmt.Errorf("invalid --%s %d: expected %d or more", name, n, minimum))
			}
		}
		return nil
	}
}

func (a *app) newMineCommand() *cobra.Command {
	var shared makeTasksOptions
	var opts tasks.MineOptions
	var rewrite bool
	var rewriter model.Settings
	var budget config.BudgetFlag
	cmd := &cobra.Command{
		Use: "mine --out FILE", Short: "Make tasks from this repository's history", Args: cobra.NoArgs,
		Long: `Make tasks from this repository's history, newest first. A commit's parent is the
start, its message is the idea, and its tests are hidden. It is kept if those tests
fail before it and pass after it, twice in a row. Names and messages that the tests
need and the idea lacks are added to it. No model is called without --rewrite.
With GITHUB_TOKEN set, the issue that a commit closes is the idea instead.`,
		Example: "  orchestrator tasks mine --out tasks.jsonl",
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			if err := a.configureTaskRepository(ctx, &shared.Options); err != nil {
				return err
			}
			if err := a.configureIssueSource(ctx, &opts, shared.Workspace.Source); err != nil {
				return err
			}
			if rewrite {
				client, err := a.newClient()
				if err == nil {
					err = client.CheckSettings(rewriter)
				}
				if err != nil {
					return err
				}
				spending := model.NewBudget(a.resolveCaps(budget.Limits, config.Repository{}), model.Usage{})
				ctx, opts.Rewrite = model.WithAccount(ctx, spending), tasks.NewRewriter(client, rewriter)
			} else if cmd.Flags().Changed("model") || cmd.Flags().Changed("budget") {
				return newUsageError(cmd, errors.New("--model and --budget need --rewrite"))
			}
			return a.makeTasks(&shared, func(report func(tasks.Verdict) error) error {
				opts.Options = shared.Options
				return a.mineTasks(ctx, opts, report)
			})
		},
	}
	shared.register(cmd, 40)
	cmd.Flags().BoolVar(&rewrite, "rewrite", false, "have a model restate each idea as a symptom, without the fix")
	cmd.Flags().StringVar(&rewriter.Model, "model", "", "the model for --rewrite")
	cmd.Flags().Var(&budget, "budget", "caps on --rewrite, such as 2usd (default those of one run)")
	cmd.Flags().IntVar(&opts.Commits, "commits", tasks.DefaultCommits, "look at the newest `N` commits")
	cmd.Flags().IntVar(&opts.MaxLines, "max-lines", tasks.DefaultMaxLines, "drop a commit that changes more than `N` lines outside tests")
	return cmd
}

// mineTasks calls [tasks.Mine], and prints hints if that keeps fewer tasks than opts.Limit.
func (a *app) mineTasks(ctx context.Context, opts tasks.MineOptions, report func(tasks.Verdict) error) error {
	const kept tasks.DropReason = ""
	counts := map[tasks.DropReason]int{}
	err := tasks.Mine(ctx, opts, func(v tasks.Verdict) error {
		counts[v.Reason]++
		return report(v)
	})
	if errors.Is(err, tasks.ErrChecksBroken) {
		a.printProgress("%v", err)
	} else if err != nil || counts[kept] >= max(opts.Limit, 1) {
		return err
	}
	if counts[tasks.TooLarge] > 0 {
		a.printProgress("hint: raise --max-lines to try larger commits")
	}
	if counts[tasks.SetupFails]+counts[tasks.FailsAfter]+counts[tasks.Flaky] > 0 {
		a.printProgress("hint: orchestrator doctor shows whether setup and the checks work on HEAD; --check can exclude tests that do not")
	}
	return nil
}

func (a *app) newImportCommand() *cobra.Command {
	var shared makeTasksOptions
	var opts tasks.ImportOptions
	var shortest int
	cmd := &cobra.Command{
		Use: "import ROWS --out FILE", Short: "Make tasks from HumanEvalPack or SWE-bench rows", Args: cobra.ExactArgs(1),
		Long: `Make tasks from HumanEvalPack (Python, Go) or SWE-bench rows, in JSON Lines or a JSON
array. A row is kept if its solution passes in the sandbox and its start does not.
Import SWE-bench rows inside a clone of the repository that they come from.`,
		Example: "  orchestrator tasks import humanevalpack.jsonl --shortest 60 --out tasks.jsonl",
		RunE: func(cmd *cobra.Command, args []string) error {
			rows, err := tasks.ReadRows(args[0])
			if err != nil {
				return err
			}
			from, _ := os.Stat(args[0])
			if to, _ := os.Stat(shared.out); os.SameFile(from, to) {
				return fmt.Errorf("--out %s is the file to import; choose another", shared.out)
			}
			if slices.ContainsFunc(rows, tasks.Row.NeedsRepository) {
				if err := a.configureTaskRepository(cmd.Context(), &shared.Options); err != nil {
					return fmt.Errorf("SWE-bench rows are imported in a clone of their repository: %w", err)
				}
			} else if len(shared.Checks) > 0 {
				return errors.New("HumanEvalPack rows bring their own checks; leave out --check")
			}
			return a.makeTasks(&shared, func(report func(tasks.Verdict) error) error {
				opts.Options, opts.ShortestFirst = shared.Options, shortest > 0
				opts.Limit = cmp.Or(shortest, opts.Limit)
				return tasks.Import(cmd.Context(), rows, opts, report)
			})
		},
	}
	shared.register(cmd, 0)
	cmd.Flags().IntVar(&shortest, "shortest", 0, "keep the `N` with the shortest problem and solution")
	cmd.Flags().BoolVar(&opts.FromBuggy, "mend", false, "HumanEvalPack: fix the buggy function instead of writing a new one")
	cmd.MarkFlagsMutuallyExclusive("shortest", "limit")
	return cmd
}

// configureTaskRepository points opts at the repository around the current directory.
func (a *app) configureTaskRepository(ctx context.Context, opts *tasks.Options) error {
	local, repo, err := a.openRepository(ctx)
	if err == nil {
		_, err = local.Head(ctx)
	}
	if err != nil {
		return err
	}
	opts.Workspace = repo.WorkspaceOptions()
	opts.Workspace.Source, opts.Project = local.Root(), repo.Project
	if len(opts.Checks) == 0 {
		opts.Checks = repo.Checks
	}
	if len(opts.Checks) == 0 {
		return agents.ErrNoChecks
	}
	return nil
}

// configureIssueSource lets mining read issues, if the user has a token and the repository in dir is on that GitHub.
func (a *app) configureIssueSource(ctx context.Context, opts *tasks.MineOptions, dir string) error {
	githubConfig := github.ConfigFromEnv(os.Getenv)
	if githubConfig.Token == "" {
		return nil
	}
	name, err := github.FindRepositoryName(ctx, dir, os.Getenv)
	origin, _ := git.User(dir).Run(ctx, "config", "remote.origin.url")
	// A project of the same name on another forge has other issues under the same numbers.
	if err != nil || !strings.Contains(origin, "github") && githubConfig.APIURL == "" && os.Getenv("GITHUB_REPOSITORY") == "" {
		a.printProgress("origin is not on GitHub, so linked issues are not read; set GITHUB_REPOSITORY to owner/name if there are any")
		return nil //nolint:nilerr // commit messages will do
	}
	githubConfig.MaxRateLimitWait = time.Minute
	client, err := github.New(githubConfig)
	if err != nil {
		return err
	}
	repo, err := client.Repo(name, 0)
	opts.Issue = func(ctx context.Context, number int) (string, error) {
		issue, err := repo.GetIssue(ctx, number)
		if err == nil && issue.IsPull {
			err = errors.New("it is a pull request, which may give the solution away")
		}
		return issue.Text(), err
	}
	return err
}

// makeTasks writes each task that find keeps as soon as it is reported.
func (a *app) makeTasks(o *makeTasksOptions, find func(report func(tasks.Verdict) error) error) (err error) {
	if o.Workspace.Sandbox, err = a.openSandbox(); err != nil {
		return err
	}
	out, err := openTasksFile(o.out, o.force)
	if err != nil {
		return err
	}
	outcomes := newTaskSummary()
	err = find(func(v tasks.Verdict) error {
		if v.Reason == "" {
			if err := out.write(v.Task); err != nil {
				return err
			}
		}
		a.printProgress("%s", outcomes.addVerdict(v, "kept", "dropped"))
		return nil
	})
	err = errors.Join(err, out.close())
	summary := fmt.Sprintf("Kept none of %d, and wrote nothing.\n", len(outcomes.Dropped))
	if outcomes.Tasks > 0 {
		outcomes.File = o.out
		summary = fmt.Sprintf("Kept %d of %d in %s.\n", outcomes.Tasks, outcomes.Tasks+len(outcomes.Dropped), o.out)
	}
	if err = errors.Join(markRuntimeError(err), printResult(a, outcomes, summary+outcomes.formatReasons())); err == nil && outcomes.Tasks == 0 {
		return errUnsuccessful
	}
	return err
}

// tasksFile leaves the disk as it was until there is a task to write.
type tasksFile struct {
	file           *os.File
	created, stale bool
	written        bool
}

func openTasksFile(path string, force bool) (*tasksFile, error) {
	info, err := os.Stat(path)
	f := &tasksFile{created: errors.Is(err, fs.ErrNotExist), stale: err == nil && info.Mode().IsRegular() && info.Size() > 0}
	if f.stale && !force {
		return nil, fmt.Errorf("%s exists; choose another --out, or pass --force to replace it", path)
	}
	flags := os.O_WRONLY
	if f.created {
		flags |= os.O_CREATE | os.O_EXCL
	}
	if f.file, err = os.OpenFile(path, flags, 0o644); err != nil {
		return nil, fmt.Errorf("--out: %w", err)
	}
	return f, nil
}

func (f *tasksFile) write(task tasks.Task) error {
	if f.stale && !f.written {
		if err := f.file.Truncate(0); err != nil {
			return err
		}
	}
	f.written = true
	return tasks.Write(f.file, task)
}

func (f *tasksFile) close() error {
	if f.created && !f.written {
		return errors.Join(f.file.Close(), os.Remove(f.file.Name()))
	}
	return f.file.Close()
}

func (a *app) newCheckTasksCommand() *cobra.Command {
	var opts tasks.Options
	cmd := &cobra.Command{
		Use: "check FILE", Short: "Validate a tasks file, and see that its hidden tests fail on the start", Args: cobra.ExactArgs(1),
		Example: "  orchestrator tasks check tasks.jsonl",
		RunE:    func(cmd *cobra.Command, args []string) error { return a.checkTasks(cmd.Context(), args[0], opts) },
	}
	addParallelTasksFlag(cmd, &opts)
	return cmd
}

// getTaskWorkspace returns the options for opening all, the tasks in the file path.
func (a *app) getTaskWorkspace(ctx context.Context, path string, all []tasks.Task) (opts workspace.Options, err error) {
	if !slices.ContainsFunc(all, func(t tasks.Task) bool { return t.Commit != "" }) {
		return opts, nil
	}
	local, repo, err := a.openRepository(ctx)
	if errors.Is(err, forge.ErrNoRepository) {
		return opts, fmt.Errorf("%s has tasks that start from a commit, so use it in their repository: %w", path, err)
	} else if err != nil {
		return opts, err
	}
	opts = repo.WorkspaceOptions()
	opts.Source = local.Root()
	return opts, nil
}

func (a *app) checkTasks(ctx context.Context, path string, opts tasks.Options) error {
	all, err := tasks.Load(path)
	if err != nil {
		return err
	}
	if opts.Workspace, err = a.getTaskWorkspace(ctx, path, all); err != nil {
		return err
	}
	if opts.Workspace.Sandbox, err = a.openSandbox(); err != nil {
		return err
	}
	outcomes := newTaskSummary()
	err = tasks.Check(ctx, all, opts, func(v tasks.Verdict) error {
		a.printProgress("%s", outcomes.addVerdict(v, "ok", "FIX"))
		return nil
	})
	if err != nil {
		return markRuntimeError(err)
	}
	report := struct {
		OK       bool          `json:"ok"`
		Tasks    int           `json:"tasks"`
		Faults   []taskFinding `json:"faults"`
		Warnings []taskFinding `json:"warnings"`
	}{len(outcomes.Dropped) == 0, len(all), outcomes.Dropped, outcomes.Warnings}
	if err := printResult(a, report, fmt.Sprintf("Fit for tuning: %d of %d.\n%s", outcomes.Tasks, len(all), outcomes.formatReasons())); err != nil || report.OK {
		return err
	}
	return errUnsuccessful
}

// taskSummary collects verdicts.
type taskSummary struct {
	Tasks        int           `json:"tasks"`
	File         string        `json:"file,omitempty"`
	Dropped      []taskFinding `json:"dropped"`
	Warnings     []taskFinding `json:"warnings"`
	reasonCounts map[tasks.DropReason]int
}

type taskFinding struct {
	ID     string           `json:"id"`
	Reason tasks.DropReason `json:"reason,omitempty"`
	Detail string           `json:"detail,omitempty"`
	Output string           `json:"output,omitempty"`
}

func newTaskSummary() *taskSummary {
	return &taskSummary{Dropped: []taskFinding{}, Warnings: []taskFinding{}, reasonCounts: map[tasks.DropReason]int{}}
}

// addVerdict counts v and returns a line of progress. A command's output is shown once for each drop reason.
func (t *taskSummary) addVerdict(v tasks.Verdict, good, bad string) string {
	title, _, _ := strings.Cut(v.Task.Idea, "\n")
	title = ansi.Truncate(title, 50, "…")
	remark := taskFinding{v.Task.ID, v.Reason, v.Detail, v.Output}
	if v.Reason == "" {
		line := fmt.Sprintf("%-7s %s  %s", good, v.Task.ID, title)
		t.Tasks++
		if v.Detail != "" {
			t.Warnings = append(t.Warnings, remark)
			line += "\n        warning: " + v.Detail
		}
		return line
	}
	t.Dropped = append(t.Dropped, remark)
	line := fmt.Sprintf("%-7s %s  %q: %s", bad, v.Task.ID, title, v.Reason)
	if v.Detail != "" {
		line += " (" + v.Detail + ")"
	}
	t.reasonCounts[v.Reason]++
	if t.reasonCounts[v.Reason] == 1 && v.Output != "" {
		line += strings.ReplaceAll("\n"+v.Output, "\n", "\n        | ")
	}
	return line
}

// formatReasons lists the drop reasons, most frequent first.
func (t *taskSummary) formatReasons() string {
	var text strings.Builder
	byCount := func(a, b tasks.DropReason) int { return cmp.Or(t.reasonCounts[b]-t.reasonCounts[a], cmp.Compare(a, b)) }
	for _, reason := range slices.SortedFunc(maps.Keys(t.reasonCounts), byCount) {
		fmt.Fprintf(&text, "%5d  %s\n", t.reasonCounts[reason], reason)
	}
	return text.String()
}
