package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/orchestrator/orchestrator/agents/forge"
	"github.com/orchestrator/orchestrator/internal/config"
	"github.com/orchestrator/orchestrator/internal/detect"
	"github.com/orchestrator/orchestrator/internal/doctor"
	"github.com/orchestrator/orchestrator/internal/git"
	"github.com/orchestrator/orchestrator/internal/runs"
	"github.com/orchestrator/orchestrator/internal/yamlfile"
)

const settingsHeader = `# A change must pass the checks, which run in a sandbox with no network.
# Setup commands install dependencies first, with the network.
`

type initResult struct {
	Path    string   `json:"path"`
	Written bool     `json:"written"`
	Checks  []string `json:"checks"`
	Setup   []string `json:"setup"`
	// Findings are the results of running Setup and Checks on HEAD.
	Findings []doctor.Finding `json:"findings,omitempty"`
}

type initOptions struct {
	checks             []string
	workflow, noVerify bool
	action             string
}

func (a *app) newInitCommand() *cobra.Command {
	var options initOptions
	cmd := &cobra.Command{
		Use: "init", Short: "Detect the checks, write them to orchestrator.yaml, and try them", Args: cobra.NoArgs,
		Long: `Detect the setup commands and the checks, write them to orchestrator.yaml, and run them on HEAD in the sandbox.

In the repository root this covers the projects in subdirectories too. Inside one project of a
monorepo it writes that project's own orchestrator.yaml.`,
		Example: "  orchestrator init\n  orchestrator init --check \"make test\"",
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.initProject(cmd.Context(), options) },
	}
	cmd.Flags().StringArrayVar(&options.checks, "check", nil, "a `command` to use in place of those detected; may be repeated")
	cmd.Flags().BoolVar(&options.noVerify, "no-verify", false, "do not run the setup commands and the checks")
	cmd.Flags().BoolVar(&options.workflow, "github", false, "also write a GitHub workflow that works on labelled issues")
	cmd.Flags().StringVar(&options.action, "action", "", "the `source` of the workflow's action, as OWNER/REPO@COMMIT or ./PATH; implies --github")
	return cmd
}

func (a *app) initProject(ctx context.Context, options initOptions) error {
	root, err := findRepositoryRoot(ctx)
	if err == nil && (options.workflow || options.action != "") {
		err = a.writeWorkflow(root, options.action)
	}
	if err != nil {
		return err
	}
	repo, err := loadSettings(root) // also rejects a misnamed file
	if err != nil {
		return err
	}
	project := detect.FindProject(os.DirFS(root), getRelativeWorkingDirectory(root))
	if len(repo.Project) > len(project) {
		project = repo.Project
	}
	path := filepath.Join(root, project, config.FileName)
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return printResult(a, initResult{Path: path, Checks: repo.Checks, Setup: repo.Setup}, path+" already exists and was not changed\n")
	}

	found := detect.Project(os.DirFS(root), project)
	if len(options.checks) > 0 {
		found.Checks = options.checks
	}
	file := config.File{Checks: append([]string{}, found.Checks...), Setup: found.Setup, Services: detect.Services(os.DirFS(root))}
	text, err := yamlfile.Marshal(file)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path, append([]byte(settingsHeader), text...), 0o644); err != nil {
		return markRuntimeError(err)
	}
	var report doctor.Report
	if git.User(root).IsSparse(ctx) {
		a.printProgress("note: projects outside your sparse checkout were not examined; git sparse-checkout add includes them")
	}
	if len(found.Checks) == 0 {
		a.printProgress("no tests were recognised: list the commands that test this repository under checks")
	} else if !options.noVerify {
		report = a.verifyChecks(ctx)
	}
	output := fmt.Sprintf("wrote %s\n\n%s\n%snext: orchestrator doctor\n", path, text, formatFindings(report))
	return printResult(a, initResult{path, true, found.Checks, found.Setup, report.Findings}, output)
}

// verifyChecks runs the setup commands and the checks of the current project on HEAD.
func (a *app) verifyChecks(ctx context.Context) (report doctor.Report) {
	local, settings, err := a.openRepository(ctx)
	var host runs.Host
	if err == nil {
		host.Sandbox, err = a.openSandbox()
	}
	if err != nil {
		report.Add("checks", "", fmt.Errorf("not tried: %w", err))
		return report
	}
	a.printProgress("running the setup commands and the checks on HEAD; --no-verify skips this …")
	report.RunChecks(ctx, host, local, settings)
	return report
}

// findRepositoryRoot returns the root of the repository around the working directory, which may have no commits.
func findRepositoryRoot(ctx context.Context) (string, error) {
	local, err := forge.OpenLocal(ctx, ".")
	if errors.Is(err, forge.ErrNoCommits) {
		return git.User(".").Run(ctx, "rev-parse", "--show-toplevel")
	}
	if err != nil {
		return "", err
	}
	return local.Root(), nil
}

func (a *app) newSchemaCommand() *cobra.Command {
	var user bool
	cmd := &cobra.Command{
		Use: "schema", Short: "Print the JSON Schema of orchestrator.yaml, for editors", Args: cobra.NoArgs,
		Example: "  orchestrator schema > orchestrator.schema.json",
		RunE: func(*cobra.Command, []string) error {
			getSchema := config.BuildFileSchema
			if user {
				getSchema = yamlfile.Schema[config.User]
			}
			schema, err := getSchema()
			if err != nil {
				return err
			}
			a.json = true
			return printResult(a, schema, "")
		},
	}
	cmd.Flags().BoolVar(&user, "user", false, "print that of the user's own settings file")
	return cmd
}
