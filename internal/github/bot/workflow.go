package bot

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"go.yaml.in/yaml/v4"
)

const (
	// WorkflowPath is the path, in a repository, of the workflow that [RenderWorkflow] returns.
	WorkflowPath = ".github/workflows/" + botName + ".yml"
	// LocalAction is the default source of the action: a copy of orchestrator's source in the user's own repository.
	LocalAction = "./.github/actions/" + botName
)

//go:embed workflow.yml.tmpl
var workflowTemplate string

var (
	// patternEscaper escapes a workflow name, which GitHub parses as a pattern. An unescaped "C++ CI" is a syntax error.
	patternEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `+`, `\+`, `?`, `\?`, `!`, `\!`, `[`, `\[`, `]`, `\]`)
	pinnedAction   = regexp.MustCompile(`^(?:\w[\w-]*(?:/[\w.-]+)+@[0-9a-f]{40}|\./[\w./-]*)$`)
)

// validateAction rejects a source that its publisher could change, because the action receives the model's API key.
func validateAction(action string) error {
	if pinnedAction.MatchString(action) {
		return nil
	}
	return fmt.Errorf("invalid action source %q: expected OWNER/REPO@COMMIT with a full 40-digit commit hash, or ./PATH in this repository. "+
		"The action receives your API key, and a branch or a tag can be moved", action)
}

// RenderWorkflow returns the workflow for the repository in files. action is the source of the action, as OWNER/REPO@COMMIT or ./PATH.
// The workflow lists the repository's other workflows by name, because GitHub sends no check events for Actions jobs.
func RenderWorkflow(files fs.FS, action string) (string, error) {
	if err := validateAction(action); err != nil {
		return "", err
	}
	paths, _ := fs.Glob(files, path.Dir(WorkflowPath)+"/*.y*ml") // the pattern is valid
	var names []string
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return path == WorkflowPath }) {
		var workflow struct{ Name string }
		if data, err := fs.ReadFile(files, path); err == nil {
			_ = yaml.Unmarshal(data, &workflow) // GitHub also names an unparsable workflow by its path
		}
		names = append(names, patternEscaper.Replace(cmp.Or(workflow.Name, path)))
	}
	slices.Sort(names)
	data := struct{ Action, Path, Workflows string }{Action: action, Path: WorkflowPath}
	if len(names) > 0 {
		list, _ := json.Marshal(slices.Compact(names)) // strings always encode
		data.Workflows = string(list)
	}
	var text strings.Builder
	err := template.Must(template.New("").Delims("[[", "]]").Parse(workflowTemplate)).Execute(&text, data)
	return text.String(), err
}

// VerifyWorkflow checks that each step of the workflow in files that passes an API key uses a pinned action, and that
// a local action exists. If there is no workflow, the error matches [fs.ErrNotExist].
func VerifyWorkflow(files fs.FS) error {
	data, err := fs.ReadFile(files, WorkflowPath)
	if err != nil {
		return err
	}
	var workflow struct {
		Jobs map[string]struct {
			Steps []struct {
				Uses string
				With map[string]string
			}
		}
	}
	if err := yaml.Unmarshal(data, &workflow); err != nil {
		return fmt.Errorf("%s: %w", WorkflowPath, err)
	}
	for _, step := range workflow.Jobs[botName].Steps {
		if step.With["api_key"] == "" && step.With["anthropic_api_key"] == "" {
			continue
		}
		if err := validateAction(step.Uses); err != nil {
			return fmt.Errorf("%s: %w", WorkflowPath, err)
		}
		if _, err := fs.Stat(files, path.Join(step.Uses, "action.yml")); err != nil && strings.HasPrefix(step.Uses, "./") {
			return fmt.Errorf("%s uses %s, which has no action.yml: copy orchestrator's source there, "+
				"or run orchestrator init --github --action OWNER/REPO@COMMIT", WorkflowPath, step.Uses)
		}
	}
	return nil
}
