package coding

import (
	"context"
	"fmt"
	"strings"

	"github.com/orchestrator/orchestrator/agents/internal/prompting"
	"github.com/orchestrator/orchestrator/agents/internal/toolset"
	"github.com/orchestrator/orchestrator/agents/model"
	"github.com/orchestrator/orchestrator/specs"
)

// exitCodeUnfinished marks a valid call to finish that was rejected because work remains.
const exitCodeUnfinished = 2

// rejectionKind is a reason for which "done" is rejected.
type rejectionKind int

const (
	noChange rejectionKind = iota
	ignoredFiles
	failedChecks
)

// maxRejections limits how often each reason rejects "done". After that the attempt ends, and the reason is reported.
var maxRejections = map[rejectionKind]int{noChange: 1, ignoredFiles: 1, failedChecks: 3}

// finish ends the attempt, or returns why it must continue. The argument hasRejection reports a failed call earlier in the response.
func (l *loop) finish(ctx context.Context, call model.ToolCall, hasRejection bool) (toolset.Result, error) {
	arguments, err := call.Decode[toolset.FinishArguments]()
	if err != nil {
		return toolset.Reject(toolset.Finish, err.Error()), nil //nolint:nilerr // the model corrects its call
	}
	status := strings.ToLower(strings.TrimSpace(arguments.Status))
	switch {
	case status != toolset.StatusDone && status != toolset.StatusBlocked:
		return toolset.Reject(toolset.Finish, fmt.Sprintf("Invalid status %q: expected done or blocked.", arguments.Status)), nil
	case status == toolset.StatusDone && hasRejection:
		return toolset.Reject(toolset.Finish, "Not finished: an earlier call in this response failed."), nil
	}
	l.report = Report{Summary: toSummary(arguments.Summary), Blocked: status == toolset.StatusBlocked, IgnoredFiles: l.report.IgnoredFiles}
	objection := ""
	if !l.report.Blocked {
		objection, err = l.findObjection(ctx)
	}
	l.isFinished = objection == ""
	rejection := toolset.Reject(toolset.Finish, "Not finished: "+objection)
	rejection.ExitCode = exitCodeUnfinished
	return rejection, err
}

// findObjection returns why the change is not complete, or "" if the attempt may end.
func (l *loop) findObjection(ctx context.Context) (objection string, err error) {
	if l.draft.patch == "" {
		return l.countRejection(noChange, "no file has been changed. If the request cannot or should not be met, finish as blocked."), nil
	}
	names, err := l.collectIgnoredFiles(ctx)
	if err != nil {
		return "", err
	}
	if len(names) > 0 {
		objection = l.countRejection(ignoredFiles, "the change refers to, or moves a file to, "+strings.Join(names, ", ")+
			", which git ignores and will not commit. Move the file or edit .gitignore, unless it is generated.")
	}
	if objection != "" {
		return objection, nil
	}
	if err := l.draft.syncFiles(ctx); err != nil {
		return "", err
	}
	pr, err := l.Inspect(ctx)
	failures := pr.NewFailures()
	if err != nil || len(failures) == 0 || len(pr.NewDependencies) > 0 {
		return "", err
	}
	objection = "the checks fail on a clean checkout of your change."
	maxTokens := min(l.OutputTokens, l.history.getTurnLimit()) / len(failures)
	for _, check := range failures {
		output := prompting.Truncate(strings.TrimSpace(check.Output), maxTokens)
		objection += "\n\nCheck " + check.Markdown() + "\n" + specs.Fence("", output)
	}
	return l.countRejection(failedChecks, objection), nil
}

// collectIgnoredFiles returns the ignored files that the draft refers to, and adds them to the report.
// The report keeps earlier results, because running the checks deletes ignored files.
func (l *loop) collectIgnoredFiles(ctx context.Context) ([]string, error) {
	names, err := l.draft.findIgnoredFiles(ctx)
	l.report.IgnoredFiles = append(l.report.IgnoredFiles, names...)
	return names, err
}

// countRejection returns objection, or "" once kind has reached its limit.
func (l *loop) countRejection(kind rejectionKind, objection string) string {
	l.rejections[kind]++
	if l.rejections[kind] > maxRejections[kind] {
		return ""
	}
	return objection
}
