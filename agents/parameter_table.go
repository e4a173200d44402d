package agents

import (
	"slices"
	"strconv"

	"github.com/orchestrator/orchestrator/agents/model"
	"github.com/orchestrator/orchestrator/prompts"
)

// serverDefault is the value of an effort that is left to the server.
const serverDefault = "default"

// Parameters returns the table of all [Settings], each row after its Parent. It
// defines their defaults, their valid ranges, their schema and the default search space.
func Parameters() []Parameter {
	return slices.Concat(
		[]Parameter{{
			Name: "rounds", Description: "The maximum number of attempts at a change, the first included.",
			Kind: IntegerParameter, Min: 1, Max: 100, Default: "3", search: listValues("1", "2", "3"),
			field: func(s *Settings) field { return bindInteger(&s.Rounds) },
		}, {
			Name: "context", Description: "The maximum tokens of repository content in a prompt. A small window lowers it.",
			Kind: IntegerParameter, Min: 1, Max: 10_000_000, Default: strconv.Itoa(DefaultContext), search: listContextSizes,
			field: func(s *Settings) field { return bindInteger(&s.Context) },
		}},
		listAgentParameters(),
		[]Parameter{{
			Name: "coder.mode", Description: "How the coder edits: a built-in mode, or the name of an external coder.",
			Kind: TextParameter, Default: ModeAuto, search: listValues(ModeAuto, ModeWhole, ModeSearchReplace, ModeOneFile),
			field: func(s *Settings) field { return bindText(&s.Coder.Mode) },
		}, {
			Name: "coder.attempts", Description: "The number of parallel attempts in each round. The checks select one.",
			Kind: IntegerParameter, Min: 1, Max: 16, Default: "1", search: listValues("1", "2", "3"),
			field: func(s *Settings) field { return bindInteger(&s.Coder.Attempts) },
		}, {
			Name: "coder.steps", Description: "The maximum model calls in one attempt of the tool loop or an external coder.",
			Kind: IntegerParameter, Min: 1, Max: 1000, Default: "250", search: listLoopValues("15", "50", "250"),
			Parent: "coder.mode", isActive: isLoopMode,
			field: func(s *Settings) field { return bindInteger(&s.Coder.Steps) },
		}, {
			Name: "coder.tool_output", Description: "The maximum tokens of one command's output that the model sees.",
			Kind: IntegerParameter, Min: 100, Max: 100_000, Default: "2500", search: listLoopValues("1000", "2500", "8000"),
			Parent: "coder.mode", isActive: isLoopMode,
			field: func(s *Settings) field { return bindInteger(&s.Coder.ToolOutput) },
		}, {
			Name: "reviewer.threshold", Description: "The minimum score at which the verdict merge counts.",
			Kind: NumberParameter, Max: 1, Default: formatNumber(DefaultThreshold), search: listValues("0.4", "0.8"),
			Parent: "reviewer.enabled", isActive: isTrue,
			field: func(s *Settings) field { return bindNumber(&s.Reviewer.Threshold) },
		}},
	)
}

// deliveryAgents registers the agents of a delivery, in the order in which they run.
var deliveryAgents = []agentRegistration{
	{name: Productor, optional: func(s *Settings) *Optional { return &s.Productor }},
	{name: Planner, optional: func(s *Settings) *Optional { return &s.Planner }},
	{name: Coder, required: func(s *Settings) *Agent { return &s.Coder.Agent }},
	{name: Reviewer, optional: func(s *Settings) *Optional { return &s.Reviewer.Optional }},
	{name: Learner, optional: func(s *Settings) *Optional { return &s.Learner }},
}

// agentRegistration locates an agent's settings. Exactly one of optional and required is set.
type agentRegistration struct {
	name     string
	optional func(*Settings) *Optional
	required func(*Settings) *Agent
}

func (r agentRegistration) getAgent(s *Settings) *Agent {
	if r.optional != nil {
		return &r.optional(s).Agent
	}
	return r.required(s)
}

func listAgentParameters() (rows []Parameter) {
	for _, agent := range deliveryAgents {
		rows = append(rows, agent.listParameters()...)
	}
	return rows
}

// listParameters returns the rows that every agent has.
func (r agentRegistration) listParameters() []Parameter {
	rows := []Parameter{{
		Name: r.name + ".model", Description: "The agent's model. The default is agents.model.",
		Kind: TextParameter, search: func(_ Team, models []string) []string { return models },
		field: func(s *Settings) field { return bindText(&r.getAgent(s).Model) },
	}, {
		Name: r.name + ".temperature", Description: "The sampling temperature, for models that accept one.",
		Kind: NumberParameter, Max: 2, Default: formatNumber(DefaultTemperature), search: listValues("0", "0.7"),
		Parent: r.name + ".model", isActive: func(t Team, name string) bool { return t.Client.Info(name).UsesTemperature() },
		field: func(s *Settings) field { return bindNumber(&r.getAgent(s).Temperature) },
	}, {
		Name: r.name + ".effort", Description: "The reasoning effort, for models that accept one.",
		Kind: TextParameter, Default: serverDefault, search: listEfforts,
		Parent: r.name + ".model", isActive: func(t Team, name string) bool { return t.Client.Info(name).UsesEffort() },
		field: func(s *Settings) field { return bindText(&r.getAgent(s).Effort) },
	}, {
		Name: r.name + ".prompt", Description: "The name of the agent's prompt variant.",
		Kind: TextParameter, Default: prompts.Default, search: func(t Team, _ []string) []string { return t.Prompts.Variants(r.name) },
		field: func(s *Settings) field { return bindText(&r.getAgent(s).Prompt) },
	}, {
		Name: r.name + ".max_tokens", Description: "The maximum tokens of one response. 0 derives it from the model.",
		Kind: IntegerParameter, Max: 10_000_000, Default: "0", search: r.listOutputLimits,
		field: func(s *Settings) field { return bindInteger(&r.getAgent(s).MaxTokens) },
	}}
	if r.optional == nil {
		return rows
	}
	enabled := Parameter{
		Name: r.name + ".enabled", Description: "Whether the agent calls its model. A disabled agent passes its input on.",
		Kind: BooleanParameter, Default: "true", search: listValues("true", "false"),
		field: func(s *Settings) field { return bindBoolean(&r.optional(s).Enabled) },
	}
	switch r.name {
	case Reviewer: // without a reviewer nothing can be merged automatically
		enabled.search = listValues("true")
	case Learner:
		enabled.Parent = "rounds"
		enabled.isActive = func(_ Team, rounds string) bool { return parseNumber(rounds) > 1 }
	}
	for i := range rows {
		if rows[i].Parent == "" {
			rows[i].Parent, rows[i].isActive = enabled.Name, isTrue
		}
	}
	return append([]Parameter{enabled}, rows...)
}

func isTrue(_ Team, value string) bool { return value == "true" }

// isLoopMode reports whether mode can make more than one model call for a file.
func isLoopMode(_ Team, mode string) bool {
	return mode != ModeWhole && mode != ModeSearchReplace && mode != ModeOneFile
}

func listValues(values ...string) func(Team, []string) []string {
	return func(Team, []string) []string { return values }
}

// listLoopValues returns values only if the current mode or one of the models uses a loop.
func listLoopValues(values ...string) func(Team, []string) []string {
	return func(t Team, models []string) []string {
		mode := t.Settings.WithDefaults().Coder.Mode
		usesTools := func(name string) bool { return t.Client.Info(name).UsesTools() }
		if mode != ModeAuto && isLoopMode(t, mode) || slices.ContainsFunc(t.listCoderModels(models), usesTools) {
			return values
		}
		return nil
	}
}

// listOutputLimits searches the coder's max_tokens, if every model's window has space for the larger value.
func (r agentRegistration) listOutputLimits(t Team, models []string) []string {
	hasSmallWindow := func(name string) bool { return t.Client.Info(name).Window < 100_000 }
	if r.name != Coder || slices.ContainsFunc(t.listCoderModels(models), hasSmallWindow) {
		return nil
	}
	return []string{"4096", "32768"}
}

// listContextSizes omits the sizes that the coder's window would reduce to the current effective size.
func listContextSizes(t Team, models []string) (sizes []string) {
	availableTokens := 0
	for _, name := range t.listCoderModels(models) {
		availableTokens = max(availableTokens, t.Client.AvailableTokens(model.Settings{Model: name, MaxTokens: t.Settings.Coder.MaxTokens}))
	}
	for _, size := range []int{4000, DefaultContext, 48_000} {
		if min(size, availableTokens) != min(t.Settings.WithDefaults().Context, availableTokens) {
			sizes = append(sizes, strconv.Itoa(size))
		}
		if size >= availableTokens {
			break
		}
	}
	return sizes
}

// listEfforts returns the levels that all models accept. The levels above "high" need a catalogue entry.
func listEfforts(t Team, models []string) []string {
	levels := []string{"low", "medium", "high", "xhigh", "max"}
	for _, name := range models {
		info := t.Client.Info(name)
		switch {
		case len(info.Efforts) > 0:
			levels = slices.DeleteFunc(levels, func(level string) bool { return !slices.Contains(info.Efforts, level) })
		case info.UsesEffort():
			levels = slices.DeleteFunc(levels, func(level string) bool { return level == "xhigh" || level == "max" })
		}
	}
	return levels
}

// listCoderModels returns the coder's current model followed by candidates.
func (t Team) listCoderModels(candidates []string) []string {
	return append([]string{t.resolveAgent(t.Settings.Coder.Agent).Model}, candidates...)
}
