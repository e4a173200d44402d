package coding

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/agents/internal/edit"
	"github.com/orchestrator/orchestrator/agents/internal/prompting"
	"github.com/orchestrator/orchestrator/agents/internal/toolset"
	"github.com/orchestrator/orchestrator/agents/model"
	"github.com/orchestrator/orchestrator/specs"
)

// readOutputRatio is the token limit of a file read, as a multiple of that of a command's output.
const readOutputRatio = 4

// turn holds the results of one response's calls.
type turn struct {
	results []model.ToolResult
	// log has one line for each call.
	log []string
	// hasEffect means that at least one call was valid.
	hasEffect bool
	// fingerprint is equal for turns that made the same calls with the same results.
	fingerprint string
}

// describeLast returns the turn's last call on one line or, if it made none, the first of notes.
func (t turn) describeLast(notes []string) string {
	if len(t.log) == 0 {
		return specs.Headline(strings.Join(notes, "\n"))
	}
	return t.log[len(t.log)-1]
}

func hasCommand(calls []model.ToolCall) bool {
	return slices.ContainsFunc(calls, func(call model.ToolCall) bool { return call.Name == toolset.Bash })
}

// executeCalls runs calls in order, until one finishes the attempt.
func (l *loop) executeCalls(ctx context.Context, calls []model.ToolCall) (t turn, err error) {
	maxTokens := l.history.getTurnLimit() / max(len(calls), 1)
	hasRejection := false
	for _, call := range calls {
		result, err := l.executeCall(ctx, call, min(maxTokens, readOutputRatio*l.OutputTokens), hasRejection)
		if err != nil || l.isFinished {
			return t, err
		}
		hasRejection = hasRejection || result.Rejected
		content := strings.TrimRight(result.Format(min(maxTokens, l.OutputTokens))+"\n"+result.Reverted, "\n")
		t.results = append(t.results, model.ToolResult{CallID: call.ID, Content: l.Workspace.Redact(content), IsError: result.Rejected})
		t.log = append(t.log, describeResult(result.Result))
		t.hasEffect = t.hasEffect || !result.Rejected || call.Name == toolset.Finish && result.ExitCode == exitCodeUnfinished
		t.fingerprint += fmt.Sprintf("%q%q%q", call.Name, call.Arguments, removeNumbers(content))
	}
	return t, nil
}

func describeResult(result toolset.Result) string {
	switch command := specs.Headline(result.Command); {
	case result.IsShell:
		return fmt.Sprintf("%s (exit code %d)", command, result.ExitCode)
	case result.Rejected:
		return fmt.Sprintf("%s (%s)", command, specs.Headline(result.Output))
	default:
		return command
	}
}

func (l *loop) executeCall(ctx context.Context, call model.ToolCall, readTokens int, hasRejection bool) (effect, error) {
	executor := toolset.Executor{Workspace: l.Workspace, Allow: l.Allow, ReadTokens: readTokens}
	execute := func(ctx context.Context) (effect, error) {
		result, err := executor.Execute(ctx, call)
		return effect{Result: result}, err
	}
	var result effect
	var err error
	switch input := call.Name + " " + call.Arguments; call.Name {
	case toolset.Finish:
		result.Result, err = l.finish(ctx, call, hasRejection)
	case textEdits:
		result, err = l.applyTextEdits(ctx, executor, call.Arguments)
	case toolset.Read:
		result, err = l.draft.runStep(ctx, toolset.Step, fmt.Sprint(input, " ", readTokens), execute)
	default:
		result, err = l.draft.runChange(ctx, toolset.Step, input, execute)
	}
	l.accessed.WriteString(result.Command + "\n" + result.ShownPath + "\n")
	return result, err
}

// applyTextEdits applies the edits in text. In [ModeTools] such a response ends the attempt, unless its edits are invalid.
func (l *loop) applyTextEdits(ctx context.Context, executor toolset.Executor, text string) (effect, error) {
	options, accessed := l.editOptions, l.accessed.String()
	isAccessed := func(path string) bool { return strings.Contains(accessed, path) }
	options.Partial = slices.DeleteFunc(slices.Clone(options.Partial), isAccessed)
	isLast := l.usesTools || claimsCompletion(text)
	options.MayBeSummary = isLast && l.draft.patch != ""
	var skipped string
	options.OnSkipped = func(description string) { skipped += "\n" + skippedPrefix + description }
	result, err := l.draft.runChange(ctx, toolset.Step, text, func(ctx context.Context) (effect, error) {
		changed, err := edit.Apply(l.Workspace.Dir(), text, options)
		fault, isFault := errors.AsType[*edit.ResponseError](err)
		switch {
		case !isFault:
			return effect{Command: "edit", Output: "Changed " + cmp.Or(strings.Join(changed, ", "), "nothing") + ". No command was run." + skipped}, err
		case fault.Kind == edit.NoEdits && isLast:
			return effect{Command: finalMessage, Output: toSummary(text) + skipped}, nil // a fenced block in it is an illustration
		}
		rejected := effect{Result: toolset.Reject("edit", prompting.Truncate(fault.Error(), executor.ReadTokens))}
		if fault.Kind != edit.Incomplete || !slices.Contains(options.Partial, fault.Path) {
			return rejected, nil
		}
		content, err := executor.ReadFile(ctx, toolset.ReadArguments{Path: fault.Path})
		rejected.Output += "\n\n" + content.Output
		if content.IsWholeFile {
			rejected.ShownPath = fault.Path
		}
		return rejected, err
	})
	if err == nil && !l.usesTools && result.Command == finalMessage {
		result.Result, err = l.finish(ctx, newDoneCall(text), false)
	}
	if err != nil || !l.usesTools || result.Rejected {
		return result, err
	}
	if result.Command == finalMessage || strings.Contains(result.Output, skippedPrefix) {
		l.report.Summary = result.Output
	}
	l.isFinished = true
	_, err = l.collectIgnoredFiles(ctx)
	return result, err
}

// skippedPrefix starts the line that reports a code block or a file that was left out.
const skippedPrefix = "Not applied: "

// finalMessage is the Command of a response that has neither tool calls nor edits.
const finalMessage = "final message"
