package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"charm.land/lipgloss/v2"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/orchestrator/orchestrator/internal/command"
	"github.com/orchestrator/orchestrator/internal/optimize"
	"github.com/orchestrator/orchestrator/optimizer"
)

const (
	defaultEvals = 100
	maxEvals     = 100_000
	maxParallel  = 1024
)

type optimizeOptions struct {
	optimizer.Options
	optimize.Limits
	resume, edited         bool
	warmStarts             []string
	csv, plots, plotFormat string
}

func (a *app) newOptimizeCommand() *cobra.Command {
	var o optimizeOptions
	cmd := &cobra.Command{
		Use:   "optimize FILE [flags] -- CMD [ARG...]",
		Short: "Search the parameters of any command with BOP-Elites",
		Long: `Search the parameters of any command with BOP-Elites.

CMD runs once for each evaluation. It gets the parameters as one JSON object on
stdin, and prints its result as a line of JSON. Only "objective" is required, and
a constraint is satisfied at 0 or less:

  {"objective": 0.7, "descriptors": {"u": 0.2}, "constraints": {"latency": -0.2}}

FILE declares the parameters, and the descriptors whose bins each keep their best
result. With no descriptors this is plain Bayesian optimisation.

  direction: minimize    # the default is maximize
  params:
    x: {min: 0, max: 1, step: 0.05, default: 0.5}
    rate: {min: 0.0001, max: 1, log: true}
    mode: {choices: [fast, careful]}
    depth: {min: 1, max: 8, int: true, when: {mode: careful}}
  constraints: ["x * depth <= 4"]
  descriptors:
    u: {min: 0, max: 1, bins: 10}    # add "minimize: true" for a Pareto front`,
		Example: `  orchestrator optimize space.yaml --evals 60 -- python3 score.py
  orchestrator optimize space.yaml --evals 200 --resume --plots plots -- python3 score.py
  orchestrator optimize wider.yaml --warm-start results.csv --long-lived -- python3 serve.py`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() != 1 || len(args) < 2 {
				return newUsageError(cmd, errors.New("expected one FILE, then -- and the command to run"))
			}
			if err := o.validate(cmd.Flags().Changed("evals")); err != nil {
				return newUsageError(cmd, err)
			}
			return a.runOptimize(cmd.Context(), args[0], args[1:], o)
		},
	}
	var strategies []string
	for _, s := range optimizer.Strategies() {
		strategies = append(strategies, string(s))
	}
	flags := cmd.Flags()
	flags.IntVar(&o.Evals, "evals", 0,
		fmt.Sprintf("total evaluations, including failed and resumed ones (default %d, or as before with --resume)", defaultEvals))
	flags.Uint64Var(&o.Seed, "seed", 0, "the same seed gives the same search")
	flags.StringVar((*string)(&o.Strategy), "strategy", string(optimizer.Default), "one of "+strings.Join(strategies, ", "))
	flags.BoolVar(&o.Noisy, "noisy", false, "results vary from run to run (detecting that needs a continuous parameter)")
	flags.IntVarP(&o.Parallel, "parallel", "j", 1, "number of concurrent evaluations")
	flags.DurationVar(&o.Timeout, "timeout", 0, "fail an evaluation that takes longer, such as 90s or 2h")
	flags.IntVar(&o.MaxFailures, "max-failures", 0, "stop after this many consecutive failures (default: no limit)")
	flags.BoolVar(&o.LongLived, "long-lived", false, "keep CMD running: it reads a line of parameters and prints a result line, repeatedly")
	flags.StringArrayVar(&o.warmStarts, "warm-start", nil, "import the results in a CSV `file` from --csv, or of the search with this ID")
	flags.BoolVar(&o.resume, "resume", false, "continue the last search of this file and command")
	flags.BoolVar(&o.edited, "edited", false, "resume although the command's script was edited")
	flags.StringVar(&o.csv, "csv", "", "write every evaluation to this `file`")
	flags.StringVar(&o.plots, "plots", "", "draw the search into this `directory`")
	flags.StringVar(&o.plotFormat, "plot-format", "png", "png or svg")
	return cmd
}

func (o optimizeOptions) validate(hasEvals bool) error {
	switch {
	case hasEvals && (o.Evals < 1 || o.Evals > maxEvals):
		return fmt.Errorf("--evals is %d: expected 1 to %d", o.Evals, maxEvals)
	case o.Parallel < 1 || o.Parallel > maxParallel:
		return fmt.Errorf("--parallel is %d: expected 1 to %d", o.Parallel, maxParallel)
	case o.Timeout < 0 || o.MaxFailures < 0:
		return errors.New("--timeout and --max-failures cannot be negative")
	case o.plotFormat != "png" && o.plotFormat != "svg":
		return fmt.Errorf("--plot-format is %q: expected png or svg", o.plotFormat)
	case o.edited && !o.resume:
		return errors.New("--edited requires --resume")
	}
	return nil
}

func (a *app) runOptimize(ctx context.Context, file string, args []string, o optimizeOptions) error {
	plan, err := optimize.NewPlan(file, args, o.Options)
	if err != nil {
		return err
	}
	if err := o.prepareOutputs(plan); err != nil {
		return err
	}
	search, err := a.openSearch(ctx, plan, o)
	if err != nil {
		return err
	}
	o.Evals = cmp.Or(o.Evals, search.PlannedEvals(), defaultEvals)
	progress := optimize.NewProgress(a.stderr, terminalWidth(a.stderr) > 0, search.Summary(), o.Evals)
	o.OnWarning = func(message string) { a.printProgress("note: %s", message) }
	runErr := search.Run(o.Limits, progress.Report)
	progress.Clear()
	if errors.Is(runErr, command.ErrCannotStart) {
		return runErr
	}

	summary := search.Summary()
	summary.Importance = search.EstimateImportance()
	err = errors.Join(styledResult(a, summary, summary.FormatText(terminalWidth(a.stdout))), o.writeOutputs(search))
	switch {
	case errors.Is(runErr, optimize.ErrKeepsFailing):
		a.printProgress("orchestrator: %v", errors.Join(runErr, err))
		return errUnsuccessful
	case runErr != nil || err != nil:
		a.printProgress("finished evaluations are kept; add --resume to continue")
	case summary.Best == nil && summary.Evals < o.Evals:
		a.printProgress("orchestrator: every point of the space has been tried, and none gave a feasible result")
		return errUnsuccessful
	case summary.Best == nil:
		a.printProgress("orchestrator: no result satisfies its constraints; add --resume with a larger --evals to continue")
		return errUnsuccessful
	case summary.Evals < o.Evals:
		a.printProgress("every point of the space has been tried")
	}
	return markRuntimeError(errors.Join(runErr, err))
}

func (a *app) openSearch(ctx context.Context, plan optimize.Plan, o optimizeOptions) (*optimize.Search, error) {
	db, err := a.openStore(ctx)
	if err != nil {
		return nil, err
	}
	if o.resume {
		return optimize.Resume(ctx, db, plan, o.edited)
	}
	for _, source := range o.warmStarts {
		report, err := plan.WarmStart(ctx, db, source)
		if err != nil {
			return nil, err
		}
		a.printProgress("%s", report)
	}
	return optimize.Start(ctx, db, plan)
}

// prepareOutputs reports an unwritable output path before the search starts.
func (o optimizeOptions) prepareOutputs(plan optimize.Plan) error {
	if o.plots != "" {
		if err := os.MkdirAll(o.plots, 0o777); err != nil {
			return fmt.Errorf("--plots expects a directory: %w", err)
		}
	}
	if o.csv == "" {
		return nil
	}
	if target, err := os.Stat(o.csv); err == nil {
		for _, input := range []string{plan.File, plan.Program} {
			if info, err := os.Stat(input); err == nil && os.SameFile(target, info) {
				return fmt.Errorf("--csv would overwrite %s; name another file", o.csv)
			}
		}
	}
	_ = os.MkdirAll(filepath.Dir(o.csv), 0o777) // opening the file reports it
	file, err := os.OpenFile(o.csv, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return fmt.Errorf("--csv: %w", err)
	}
	return file.Close()
}

func (o optimizeOptions) writeOutputs(search *optimize.Search) (err error) {
	if o.csv != "" {
		var table bytes.Buffer
		err = errors.Join(search.WriteCSV(&table), os.WriteFile(o.csv, table.Bytes(), 0o666))
	}
	if o.plots != "" {
		err = errors.Join(err, search.WritePlots(o.plots, o.plotFormat))
	}
	return err
}

// styledResult is [printResult] for text that chart or report has already escaped. It keeps the colours on a terminal.
func styledResult[T any](a *app, value T, text string) error {
	if a.json {
		return printResult(a, value, "")
	}
	_, err := lipgloss.Fprint(a.stdout, text)
	return markRuntimeError(err)
}

// terminalWidth returns 0 if w is not a terminal.
func terminalWidth(w io.Writer) int {
	file, ok := w.(*os.File)
	if !ok {
		return 0
	}
	width, _, err := term.GetSize(int(file.Fd()))
	if err != nil {
		return 0
	}
	return cmp.Or(width, 80)
}
