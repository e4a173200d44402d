package coding

import (
	"context"
	"fmt"

	"github.com/orchestrator/orchestrator/agents/internal/edit"
	"github.com/orchestrator/orchestrator/agents/internal/worktree"
	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/specs"
)

// CheckFiles returns a failed check for each file that parses in pr.Base but not in pr.Commit, and
// for each in which a remark such as "the rest is unchanged" replaces much of the content.
func CheckFiles(ctx context.Context, w *workspace.Workspace, pr specs.PR) (failures []specs.Check, err error) {
	files, err := w.ListEditedFiles(ctx, pr.Base, pr.Commit)
	for _, file := range files {
		before, _, errBefore := worktree.Decode([]byte(file.Before))
		after, _, errAfter := worktree.Decode([]byte(file.After))
		if errBefore != nil || errAfter != nil {
			continue
		}
		if err := edit.CheckSyntax(file.Path, before, after); err != nil {
			failures = append(failures, specs.Check{Command: "parse " + file.Path, ExitCode: 1, Output: w.Redact(err.Error())})
		} else if line, found := edit.FindElision(file.Path, before, after); found && edit.CheckLoss(file.Path, before, after) != nil {
			output := fmt.Sprintf("%q replaces a part of %s. Restore that part, or remove the remark.", line, file.Path)
			failures = append(failures, specs.Check{Command: "find omissions in " + file.Path, ExitCode: 1, Output: w.Redact(output)})
		}
	}
	return failures, err
}
