// Package toolset defines the tools that agents offer to a model, and executes them on a workspace.
package toolset

import (
	"fmt"
	"strings"

	"github.com/orchestrator/orchestrator/agents/model"
)

// The names of the tools.
const (
	Bash   = "bash"
	Read   = "read"
	Edit   = "edit"
	Write  = "write"
	Finish = "finish"
)

// The statuses of [FinishArguments].
const (
	StatusDone    = "done"
	StatusBlocked = "blocked"
)

// BashArguments are the arguments of [Bash].
type BashArguments struct {
	Command string `json:"command"`
}

// ReadArguments are the arguments of [Read].
type ReadArguments struct {
	Path   string `json:"path"`
	Offset int    `json:"offset,omitempty" jsonschema:"first line, from 1"`
	Limit  int    `json:"limit,omitempty" jsonschema:"number of lines"`
}

type editArguments struct {
	Path    string `json:"path"`
	OldText string `json:"old_text"`
	NewText string `json:"new_text"`
}

type writeArguments struct {
	Path    string `json:"path"`
	Content string `json:"content"`
}

// FinishArguments are the arguments of [Finish].
type FinishArguments struct {
	Status  string `json:"status" jsonschema:"done or blocked"`
	Summary string `json:"summary,omitempty"`
}

func newReadTool() model.Tool {
	return model.NewTool[ReadArguments](Read, "Read a repository file, or a range of its lines.")
}

// ListCoderTools returns all five tools.
func ListCoderTools() []model.Tool {
	return []model.Tool{
		model.NewTool[BashArguments](Bash, "Run a command in a new shell at the repository root. /tmp may be emptied between commands; git is read-only."),
		newReadTool(),
		model.NewTool[editArguments](Edit, "Replace old_text, which must occur exactly once in the file, with new_text."),
		model.NewTool[writeArguments](Write, "Create or overwrite a file."),
		model.NewTool[FinishArguments](Finish, "End the work. done runs the checks; blocked means that the request cannot be met."),
	}
}

// ListReadOnlyTools returns [Read], and [Bash] if hasSandbox is set.
func ListReadOnlyTools(hasSandbox bool) []model.Tool {
	tools := []model.Tool{newReadTool()}
	if hasSandbox {
		const description = "Run a command, such as grep, at the repository root. No network. Changes to files are discarded."
		tools = append(tools, model.NewTool[BashArguments](Bash, description))
	}
	return tools
}

// RejectUnknown returns the result of a call to a tool that is not among tools.
func RejectUnknown(call model.ToolCall, tools []model.Tool) Result {
	var names []string
	for _, tool := range tools {
		names = append(names, tool.Name)
	}
	return Reject(call.Name, fmt.Sprintf("Unknown tool %q: expected one of %s.", call.Name, strings.Join(names, ", ")))
}
