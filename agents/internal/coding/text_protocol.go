package coding

import (
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/orchestrator/orchestrator/agents/internal/prompting"
	"github.com/orchestrator/orchestrator/agents/internal/toolset"
	"github.com/orchestrator/orchestrator/agents/model"
	"github.com/orchestrator/orchestrator/agents/reply"
	"github.com/orchestrator/orchestrator/internal/lazy"
)

// textEdits names the call that applies the edits in a response's text, which is its Arguments.
// A model cannot make it directly: tool names contain no space.
const textEdits = "text edits"

const (
	maxInnerFences   = 64 // each costs a parse of the command so far
	maxReadLines     = 8
	maxSummaryTokens = 600
)

var (
	fenceLine     = lazy.Regexp("^\\s*(`{3,})\\s*([^`]*?)\\s*$")
	shellLanguage = lazy.Regexp(`(?i)^(bash|sh|shell|zsh)$`)
	editLine      = lazy.Regexp(`(?m)^\s*<{3,} ?SEARCH\b|^(DELETE|RENAME) \S+( -> \S+)?\s*$`)
	pathLine      = lazy.Regexp("^[#*`\\s]*(?:File: *)?(?:[^\\s*`]*[./][\\w-]+|[A-Z]\\w+file|LICENSE)[*`:\\s]*$")
	readLine      = lazy.Regexp("(?m)^[*`]*READ +`?([^\n`]+?)`?(?:[: ] *(?:lines )?(\\d+) *- *(\\d+))?[*`]*\\s*$")
	blockedLine   = lazy.Regexp(`(?m)^\W*BLOCKED\b[*:\s]*`)
	doneLine      = lazy.Regexp(`(?m)^\W*DONE\b[*:.\s]*|(?i:^\W*done\W*$)`)
	successClaim  = lazy.Regexp(`(?im)^\W*all (the )?(tests|checks) (now )?pass`)

	errNoAction = errors.New("it contains no command. Nobody will answer questions, and there are no functions to call. " +
		"Send one command, as in\n```bash\nls\n```\nor, if the work is finished, the word DONE alone on a line")
	errIncompleteCommand = errors.New("the command is incomplete: a here-document, a quote or the fence is not closed. Nothing was run")
)

// textAction is what one response of [ModeShell] asks for.
type textAction struct {
	calls []model.ToolCall
	// hasExtraBlock means that a block follows the command. It is ignored: it was written without the command's output.
	hasExtraBlock bool
}

// parseTextAction converts the first command or the edits in response to a tool call. Without either, it looks for READ, BLOCKED and DONE.
func parseTextAction(response string) (textAction, error) {
	lines := strings.Split(strings.ReplaceAll(response, "\r\n", "\n"), "\n")
	heading, inBlock := "", false
	for i, line := range lines {
		fence := fenceLine().FindStringSubmatch(line)
		switch {
		case editLine().MatchString(line), fence != nil && !inBlock && pathLine().MatchString(heading) && !isCommandOnFile(heading, lines[i:]):
			return textAction{calls: []model.ToolCall{{Name: textEdits, Arguments: response}}}, nil
		case fence != nil && shellLanguage().MatchString(fence[2]):
			return parseCommand(lines[i:], fence[1])
		case fence != nil:
			inBlock = !inBlock
		}
		if strings.TrimSpace(line) != "" {
			heading = line
		}
	}
	var action textAction
	for _, read := range parseReadLines(response) {
		action.calls = append(action.calls, newCall(toolset.Read, read))
	}
	reason, isBlocked := parseBlockedLine(response)
	switch {
	case len(action.calls) > 0:
	case isBlocked:
		action.calls = []model.ToolCall{newCall(toolset.Finish, toolset.FinishArguments{Status: toolset.StatusBlocked, Summary: reason})}
	case claimsCompletion(response):
		action.calls = []model.ToolCall{newDoneCall(response)}
	default:
		return action, errNoAction
	}
	return action, nil
}

// isCommandOnFile reports whether the block that lines[0] opens, under the path in heading, is a command that names that file.
func isCommandOnFile(heading string, lines []string) bool {
	name := strings.Trim(strings.TrimPrefix(strings.Trim(heading, "#*`: \t"), "File:"), "*` ")
	return len(lines) > 1 && shellLanguage().MatchString(strings.Trim(lines[0], "` \t")) &&
		!strings.HasPrefix(strings.TrimSpace(lines[1]), "#") && strings.Contains(lines[1], name)
}

func claimsCompletion(response string) bool {
	return doneLine().MatchString(response) || successClaim().MatchString(response)
}

func newDoneCall(response string) model.ToolCall {
	return newCall(toolset.Finish, toolset.FinishArguments{Status: toolset.StatusDone, Summary: doneLine().ReplaceAllString(response, "")})
}

func newCall[A toolset.BashArguments | toolset.ReadArguments | toolset.FinishArguments](tool string, arguments A) model.ToolCall {
	encoded, _ := json.Marshal(arguments) // the fields are strings and integers
	return model.ToolCall{Name: tool, Arguments: string(encoded)}
}

// parseCommand reads the block that lines[0] opens with marks. The block ends at the
// first fence that is not inside a here-document or a quotation.
func parseCommand(lines []string, marks string) (textAction, error) {
	indent, _, _ := strings.Cut(lines[0], "`")
	var script strings.Builder
	for i, fenceCount := 1, 0; i < len(lines) && fenceCount < maxInnerFences; i++ {
		if fence := fenceLine().FindStringSubmatch(lines[i]); fence != nil && fence[2] == "" && len(fence[1]) >= len(marks) {
			command := strings.TrimSpace(script.String())
			if command == "" {
				return textAction{}, errNoAction
			}
			if !isIncomplete(command) {
				call := newCall(toolset.Bash, toolset.BashArguments{Command: command})
				hasExtraBlock := slices.ContainsFunc(lines[i+1:], fenceLine().MatchString)
				return textAction{calls: []model.ToolCall{call}, hasExtraBlock: hasExtraBlock}, nil
			}
			fenceCount++
		}
		script.WriteString(strings.TrimPrefix(lines[i], indent) + "\n")
	}
	return textAction{}, errIncompleteCommand
}

// isIncomplete reports whether an interactive bash would wait for more input. Other syntax errors are left to bash.
func isIncomplete(script string) bool {
	file, err := syntax.NewParser().Parse(strings.NewReader(script+"\n"), "")
	if err != nil {
		return syntax.IsIncomplete(err)
	}
	for node := range syntax.Preorder(file) {
		redirect, ok := node.(*syntax.Redirect)
		if ok && (redirect.Op == syntax.Hdoc || redirect.Op == syntax.DashHdoc) && !redirect.ClosePos.IsValid() {
			return true
		}
	}
	return false
}

// hasEditSyntax reports whether text has a fenced block or an edit marker. A keyword in such a text may be file content.
func hasEditSyntax(text string) bool {
	return strings.Contains(text, "```") || editLine().MatchString(text)
}

// parseReadLines returns the lines "READ path" and "READ path:first-last" of a response that has no edits.
func parseReadLines(text string) (reads []toolset.ReadArguments) {
	if lines := strings.Split(strings.TrimSpace(text), "\n"); len(lines) > 2 && fenceLine().MatchString(lines[0]) {
		if body := strings.Join(lines[1:len(lines)-1], "\n"); strings.TrimSpace(readLine().ReplaceAllString(body, "")) == "" {
			text = body // the model fenced its READ lines
		}
	}
	if hasEditSyntax(text) {
		return nil
	}
	for _, match := range readLine().FindAllStringSubmatch(text, maxReadLines) {
		read := toolset.ReadArguments{Path: strings.TrimPrefix(match[1], "./")}
		if first, err := strconv.Atoi(match[2]); err == nil {
			last, _ := strconv.Atoi(match[3]) // an overflow gives the maximum
			read.Offset, read.Limit = max(first, 1), last-max(first, 1)+1
		}
		reads = append(reads, read)
	}
	return reads
}

// parseBlockedLine returns the rest of a response in which a line starts with BLOCKED, before any edit.
func parseBlockedLine(text string) (reason string, found bool) {
	location := blockedLine().FindStringIndex(text)
	if location == nil || hasEditSyntax(text[:location[1]]) {
		return "", false
	}
	return toSummary(text[:location[0]] + text[location[1]:]), true
}

// toSummary shortens a model's text for [Report.Summary].
func toSummary(text string) string {
	return prompting.Truncate(strings.TrimSpace(reply.StripReasoning(text)), maxSummaryTokens)
}
