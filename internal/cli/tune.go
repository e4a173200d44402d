package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/orchestrator/orchestrator/internal/config"
)

type tuneOptions struct {
	studyFlags
	models, propose []string
	heldOut         int
}

func (a *app) newTuneCommand() *cobra.Command {
	var options tuneOptions
	var seed uint64
	cmd := &cobra.Command{
		Use: "tune --tasks FILE [--space FILE -- CMD...]", Short: "Find the configuration that solves the most for the least",
		Long: `Search the models, prompts and settings of the pipeline, or of any program, and test the
finalists on tasks that the search never saw. Your checkout is not changed.

The same command resumes an interrupted study, and a higher --trials or --budget extends
it. Without --budget, a study stops at $10, 10M tokens or 12 hours.`,
		Example: `  orchestrator tune --tasks tasks.jsonl --budget 20usd
  orchestrator tune --tasks tasks.jsonl --model large --model small --max-loss 5
  orchestrator tune --tasks questions.jsonl --space space.yaml -- python3 answer.py`,
		RunE: func(cmd *cobra.Command, args []string) error {
			args, err := options.parseArgs(cmd, args)
			isGiven := cmd.Flags().Changed
			switch {
			case err != nil:
				return err
			case len(args) > 0:
				return newUsageError(cmd, fmt.Errorf("unexpected argument %q: a program's command goes after --", args[0]))
			case isGiven("trials") && options.Trials < 1, options.heldOut < 0:
				return newUsageError(cmd, errors.New("--trials must be at least 1, and --held-out at least 0"))
			case options.spaceFile != "" && len(options.models) > 1:
				return newUsageError(cmd, errors.New("with --space, --model names the one reflector: list the program's models in the space file"))
			case isGiven("held-out") && options.heldOut == 0:
				options.heldOut = -1
			}
			if isGiven("seed") {
				options.Seed = &seed
			}
			return a.runTune(cmd.Context(), options)
		},
	}
	a.addStudyFlags(cmd, &options.studyFlags)
	flags := cmd.Flags()
	flags.IntVar(&options.Trials, "trials", 0, "the total number of configurations (default 40, or as many as --budget pays for)")
	flags.Uint64Var(&seed, "seed", 0, "the seed of the search, which repeats exactly with --parallel 1")
	flags.IntVar(&options.heldOut, "held-out", 0,
		"the number of tasks that the search does not see (default half, a third of many, or none of fewer than 10)")
	flags.StringArrayVar(&options.models, "model", nil, "the `name` of the model for every agent; repeat it to let the search choose")
	flags.StringSliceVar(&options.propose, "propose", nil,
		"the `kinds` of text that the reflector proposes: instructions, examples (default both)")
	return cmd
}

func (a *app) runTune(ctx context.Context, options tuneOptions) error {
	plan, tuner, err := a.loadPlan(ctx, options.studyFlags)
	if err != nil {
		return err
	}
	plan.HeldOut = options.heldOut
	settings := &plan.Settings
	if len(options.models) > 0 && plan.Program != nil {
		settings.Tune.Reflector.Model = options.models[0]
	} else if len(options.models) > 0 {
		settings.Agents, settings.Tune.Models = settings.Agents.WithModel(options.models[0]), options.models
	}
	if len(options.propose) > 0 {
		settings.Tune.Propose = make([]config.Proposal, len(options.propose))
	}
	for i, kind := range options.propose {
		if err := settings.Tune.Propose[i].UnmarshalText([]byte(kind)); err != nil {
			return fmt.Errorf("--propose: %w", err)
		}
	}
	return a.startStudy(ctx, tuner, plan, options.studyFlags)
}
