package study

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/agents"
	"github.com/orchestrator/orchestrator/agents/model"
	"github.com/orchestrator/orchestrator/agents/reply"
	"github.com/orchestrator/orchestrator/internal/config"
	"github.com/orchestrator/orchestrator/internal/report"
	"github.com/orchestrator/orchestrator/prompts"
	"github.com/orchestrator/orchestrator/tuning"
)

// Reflector is the name of the agent that rewrites texts.
const Reflector = "reflector"

const (
	// maxReflectionTokens limits the reflector's prompt if its context window is larger.
	maxReflectionTokens = 48_000
	// minFailureTokens is the minimum number of tokens for one failure. Fewer failures are shown instead of shorter ones.
	minFailureTokens = 1000
	// A request for rules shows at most maxRuleFailures failures, and gets at most maxRules rules.
	maxRuleFailures, maxRules = 3, 3
)

// textSource is the part of an evaluator that the reflector uses.
type textSource interface {
	// listTexts returns the texts of configuration that may be changed, the most influential first.
	listTexts(configuration tuning.Configuration) ([]text, error)
	// describeTask returns the task as the reflector may see it.
	describeTask(id string) string
	// formatExample returns a solved task as a worked example.
	formatExample(id string, details report.Details) workedExample
	// readField returns the value of the field name of a task, or "".
	readField(id, name string) string
	// quotesTask reports whether addition contains material that is specific to a task, such as its answer.
	// The reflector was shown the evaluations in shown.
	quotesTask(addition, original string, shown []evaluatedTask) bool
}

// evaluatedTask is the details of one evaluation.
type evaluatedTask struct {
	id      string
	score   float64
	details report.Details
}

// failure is an evaluation that did not solve its task. Success, if not nil, is one that did.
type failure struct {
	evaluatedTask
	success *evaluatedTask
}

// reflection is the state of one call of [Study.proposeTexts].
type reflection struct {
	*Study
	input    tuning.Reflection[string]
	texts    []text
	failures []failure
}

// proposes reports whether the study makes proposals of kind.
func (s *Study) proposes(kind config.Proposal) bool {
	tune := s.Settings.Tune
	hasTexts := s.Program == nil || len(s.Program.Texts) > 0
	return hasTexts && len(s.Compared) == 0 && tune.Reflector.IsEnabled() && (len(tune.Propose) == 0 || slices.Contains(tune.Propose, kind))
}

func (s *Study) validateReflector() error {
	if !s.proposes(config.ProposeInstructions) {
		return nil
	}
	library, err := prompts.New(s.Settings.Prompts)
	if err == nil {
		err = agents.Team{Client: s.Client, Prompts: library}.ValidateAgent(Reflector, s.Settings.Tune.Reflector.Agent)
	}
	if err != nil && s.Program != nil {
		return fmt.Errorf("rewriting a text parameter needs a model, and --propose examples needs none: %w", err)
	} else if err != nil {
		return fmt.Errorf("tune.reflector: %w", err)
	}
	return nil
}

// proposeTexts implements [tuning.Study.Propose]. The engine compares each choice with input.Parent.
func (s *Study) proposeTexts(ctx context.Context, input tuning.Reflection[string]) (proposal tuning.Proposal, err error) {
	ctx, meter := model.WithMeter(ctx)
	defer func() { proposal.Spent = convertUsage(meter.Paid()) }()

	r := reflection{Study: s, input: input}
	if r.texts, err = s.evaluator.listTexts(input.Parent); err != nil || len(r.texts) == 0 {
		return proposal, err
	}
	if r.failures, err = r.loadFailures(ctx); err != nil {
		return proposal, err
	}
	if input.Other != nil {
		proposal.Choices, err = r.mergeTexts(ctx)
	}
	if len(proposal.Choices) > 0 || err != nil {
		return proposal, err
	}
	if s.proposes(config.ProposeExamples) {
		if proposal.Choices, err = r.proposeExamples(ctx); err != nil {
			return proposal, err
		}
	}
	if !s.proposes(config.ProposeInstructions) || len(r.failures) == 0 {
		return proposal, nil
	}
	rewritten, err := r.rewriteText(ctx, r.texts, "")
	if errors.Is(err, errNoUsableText) && len(proposal.Choices) > 0 { // the engine discards every choice after an error
		err = nil
	}
	proposal.Choices = append(rewritten, proposal.Choices...)
	return proposal, err
}

func (r reflection) loadEvaluation(ctx context.Context, request tuning.Request, outcome tuning.Outcome) (evaluatedTask, error) {
	details, err := LoadDetails(ctx, r.Store, r.Record.ID, request.Key)
	if details == (report.Details{}) {
		details.Feedback = outcome.Note
	}
	return evaluatedTask{request.Task, outcome.Score, details}, err
}

func (r reflection) loadFailures(ctx context.Context) (failures []failure, err error) {
	for _, input := range r.input.Failures {
		var f failure
		if f.evaluatedTask, err = r.loadEvaluation(ctx, input.Request, input.Outcome); err != nil {
			return nil, err
		}
		if input.Success != nil {
			success, err := r.loadEvaluation(ctx, input.Success.Request, input.Success.Outcome)
			if err != nil {
				return nil, err
			}
			f.success = &success
		}
		failures = append(failures, f)
	}
	return failures, nil
}

// mergeTexts combines the first text in which the parent and r.input.Other differ.
func (r reflection) mergeTexts(ctx context.Context) ([]tuning.Choice, error) {
	others, err := r.evaluator.listTexts(*r.input.Other)
	if err != nil {
		return nil, err
	}
	for _, own := range r.texts {
		i := slices.IndexFunc(others, func(other text) bool { return other.param == own.param })
		if i < 0 || others[i].render() == own.render() {
			continue
		}
		other, isOwnParam := others[i], func(choice tuning.Choice) bool { return choice.Param == own.param }
		// If only the other configuration changed this text, and the parent changed another, both changes are kept.
		if j := slices.IndexFunc(r.input.Other.Choices, isOwnParam); j >= 0 && len(r.input.Parent.Choices) > 0 &&
			!slices.ContainsFunc(r.input.Parent.Choices, isOwnParam) {
			return r.input.Other.Choices[j : j+1], nil
		}
		merged := own.addExamples(other.examples)
		merged.responseField = cmp.Or(own.responseField, other.responseField)
		if other.instructions != own.instructions && r.proposes(config.ProposeInstructions) && len(r.failures) > 0 {
			return r.rewriteText(ctx, []text{merged}, other.instructions)
		}
		if merged.render() != own.render() && merged.render() != other.render() {
			return []tuning.Choice{merged.newChoice(examplesPrefix)}, nil
		}
	}
	return nil, nil
}

var errNoUsableText = errors.New("the reflector wrote no usable text")

// rulesResponse is the fallback for a model that cannot rewrite a whole text.
type rulesResponse struct {
	Rules []string `json:"rules"`
}

func (rulesResponse) Shape(s reply.Shape) { s.Field("rules").Items(1, maxRules) }

// rewriteText asks the model for a new version of one of texts. If mergeWith is not empty, the model is asked to
// combine it with texts[0]. It returns no choice and no error if the model keeps the text.
func (r reflection) rewriteText(ctx context.Context, texts []text, mergeWith string) ([]tuning.Choice, error) {
	data := prompts.Data{Instructions: map[string]string{}, Target: texts[0].name, Notes: mergeWith, Known: r.listRejected(texts)}
	for _, t := range texts {
		data.Instructions[t.name] = t.instructions
	}
	request, err := r.newRequest(data, r.failures)
	if err != nil {
		return nil, err
	}
	response, err := r.Client.Complete(ctx, request)
	if err != nil {
		return nil, err
	}
	target, instructions, rejection := parseRewrite(reply.StripReasoning(response.Text), texts)
	if rejection == nil && strings.TrimSpace(instructions) == strings.TrimSpace(target.instructions) {
		return nil, nil
	}
	if rejection == nil {
		rejection = r.validateRewrite(target, instructions)
	}
	if rejection != nil {
		data = prompts.Data{Instructions: map[string]string{target.name: target.instructions}, Target: target.name, RulesOnly: true}
		if instructions, err = r.askForRules(ctx, data, target); err != nil {
			return nil, err
		}
	}
	if instructions == target.instructions {
		return nil, fmt.Errorf("%w (%w); name a stronger model than %q under tune.reflector.model",
			errNoUsableText, rejection, r.Settings.Tune.Reflector.Model)
	}
	target.instructions = instructions
	return []tuning.Choice{target.newChoice(rewritePrefix)}, nil
}

// askForRules returns the instructions of target with the model's valid rules added, which may be none.
func (r reflection) askForRules(ctx context.Context, data prompts.Data, target text) (string, error) {
	request, err := r.newRequest(data, r.failures[:min(len(r.failures), maxRuleFailures)])
	if err != nil {
		return "", err
	}
	request.MaxAttempts = 2
	response, err := model.AskJSON[rulesResponse](ctx, r.Client, request, nil)
	if err != nil && !errors.Is(err, model.ErrUnreadable) {
		return "", err
	}
	const minRuleBytes, maxRuleBytes = 12, 300
	instructions := target.instructions
	for _, rule := range response.Rules[:min(len(response.Rules), maxRules)] {
		rule = strings.TrimLeft(strings.Join(strings.Fields(rule), " "), "-* ")
		extended := insertParagraph(instructions, "- "+rule, "\n")
		if len(rule) >= minRuleBytes && len(rule) <= maxRuleBytes && !strings.Contains(instructions, rule) &&
			r.validateRewrite(target, extended) == nil {
			instructions = extended
		}
	}
	return instructions, nil
}

// listRejected returns what the latest rejected rewrites of texts added, so that the model does not repeat them.
func (r reflection) listRejected(texts []text) (additions []string) {
	const maxRejected, maxBytes = 3, 1000
	for _, choice := range slices.Backward(r.input.Rejected) {
		i := slices.IndexFunc(texts, func(t text) bool { return t.param == choice.Param })
		if i >= 0 && strings.HasPrefix(choice.Name, rewritePrefix) && len(additions) < maxRejected {
			additions = append(additions, truncateMiddle(findAddedLines(texts[i].render(), choice.Text), maxBytes))
		}
	}
	return additions
}

// validateRewrite returns the reason why instructions cannot replace those of target, or nil.
func (r reflection) validateRewrite(target text, instructions string) error {
	if err := target.validateInstructions(instructions); err != nil {
		return err
	}
	var shown []evaluatedTask
	for _, f := range r.failures {
		shown = append(shown, f.evaluatedTask)
		if f.success != nil {
			shown = append(shown, *f.success)
		}
	}
	if r.evaluator.quotesTask(findAddedLines(target.instructions, instructions), target.instructions, shown) {
		return errors.New("it quoted a task or its answer")
	}
	return nil
}

// newRequest renders the reflector's prompt. Failures share the available tokens, and are truncated only if they exceed them.
func (r reflection) newRequest(data prompts.Data, failures []failure) (model.Request, error) {
	const bytesPerToken = 3
	reflector := r.Settings.Tune.Reflector
	request := model.Request{Agent: Reflector, Settings: reflector.Settings}
	library, err := prompts.New(r.Settings.Prompts)
	if err != nil {
		return request, err
	}
	render := func() error {
		prompt, err := library.Render(Reflector, reflector.Prompt, data)
		request.Messages = []model.Message{{Role: model.System, Content: prompt.System}, {Role: model.User, Content: prompt.User}}
		return err
	}
	if err := render(); err != nil {
		return request, err
	}
	availableBytes := bytesPerToken * (min(r.Client.AvailableTokens(request.Settings), maxReflectionTokens) - model.EstimatePromptTokens(request.Messages))
	for i, f := range failures {
		if i > 0 && availableBytes < bytesPerToken*minFailureTokens {
			break
		}
		description := r.describeFailure(f, min(max(availableBytes/(len(failures)-i), bytesPerToken*minFailureTokens), availableBytes))
		availableBytes -= len(description)
		data.Failures = append(data.Failures, description)
	}
	return request, render()
}

// describeFailure returns the task, the failure and the success of f in about maxBytes. Longer sections are truncated first.
func (r reflection) describeFailure(f failure, maxBytes int) string {
	sections := [][2]string{
		{"Task", r.evaluator.describeTask(f.id)}, {"Output", f.details.Transcript}, {"Change", f.details.Diff},
		{"Score", fmt.Sprintf("%.2g", f.score)}, {"Feedback", f.details.Feedback},
	}
	if success := f.success; success != nil && success.details.Diff != "" {
		sections = append(sections, [2]string{"A change that solved this task", success.details.Diff})
	} else if success != nil {
		output := strings.TrimSpace(success.details.Transcript + "\n" + success.details.Feedback)
		sections = append(sections, [2]string{"Another configuration solved this task", output})
	}
	var sizes []int
	for _, section := range sections {
		sizes = append(sizes, len(section[1]))
	}
	slices.Sort(sizes)
	limit := maxBytes
	for i, size := range sizes {
		limit = maxBytes / (len(sizes) - i)
		if size > limit {
			break
		}
		maxBytes -= size
	}
	var description strings.Builder
	for _, section := range sections {
		if section[1] != "" {
			fmt.Fprintf(&description, "%s:\n%s\n", section[0], strings.TrimSpace(truncateMiddle(section[1], limit)))
		}
	}
	return description.String()
}
