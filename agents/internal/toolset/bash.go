package toolset

import (
	"context"
	"strings"
	"time"

	"github.com/orchestrator/orchestrator/agents/sandbox"
	"github.com/orchestrator/orchestrator/internal/lazy"
	"github.com/orchestrator/orchestrator/specs"
)

// maxCommandDuration limits one command. The sandbox's timeout applies if it is shorter.
const maxCommandDuration = 5 * time.Minute

func (e Executor) runCommand(ctx context.Context, arguments BashArguments) (Result, error) {
	script := strings.ReplaceAll(arguments.Command, "\x00", "")
	if strings.TrimSpace(script) == "" {
		return Reject(Bash, `"command" is empty.`), nil
	}
	timeout := min(maxCommandDuration, e.Workspace.Sandbox().Timeout())
	execute := e.Workspace.ExecInShell
	if e.DiscardsWrites {
		execute = e.Workspace.View(e.Workspace.Head()).Exec
	}
	result, err := execute(ctx, sandbox.Command{Script: script, Timeout: timeout})
	return Result{Command: script, ExitCode: result.ExitCode, Output: result.Output, TimedOut: result.TimedOut, IsShell: true}, err
}

var (
	interactiveCommand = lazy.Regexp(`(?m)(^|[;&|])\s*(vim?|nano|emacs|less|more|read)\b`)
	htmlEntity         = lazy.Regexp(`&(amp|lt|gt|quot);`)
)

// findHint explains a failure that the sandbox or the command's encoding caused. It returns "" for any other result.
func findHint(result specs.Check) string {
	switch {
	case result.TimedOut:
		return "The command timed out and was killed. No process outlives a command: start a server with &, and use it in the same command."
	case result.Failed() && interactiveCommand().MatchString(result.Command):
		return "There is no terminal and no input."
	case result.Failed() && htmlEntity().MatchString(result.Command):
		return "The command contains HTML entities. Write &, <, > and \" literally."
	}
	return ""
}
