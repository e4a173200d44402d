package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/orchestrator/orchestrator/internal/config"
	"github.com/orchestrator/orchestrator/internal/doctor"
	"github.com/orchestrator/orchestrator/internal/github"
	"github.com/orchestrator/orchestrator/internal/github/bot"
)

// writeWorkflow implements init --github for the repository at root. action is the value of --action.
// An existing workflow is replaced only if it is the unedited default, so that --action can be added later.
func (a *app) writeWorkflow(root, action string) error {
	files, path := os.DirFS(root), filepath.Join(root, bot.WorkflowPath)
	text, err := bot.RenderWorkflow(files, cmp.Or(action, bot.LocalAction))
	if err != nil {
		return fmt.Errorf("--action: %w", err)
	}
	defaultText, err := bot.RenderWorkflow(files, bot.LocalAction)
	if err != nil {
		return err
	}
	existing, _ := os.ReadFile(path) // an unreadable file differs from defaultText, and is kept
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) || string(existing) == defaultText {
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
			return markRuntimeError(err)
		}
		a.printProgress(`wrote %s
on GitHub: add the secret OPENAI_API_KEY or ANTHROPIC_API_KEY and the variable ORCHESTRATOR_MODEL, let Actions create pull requests
(Settings, Actions, General), push both files, and label an issue "orchestrator"`, path)
	} else {
		a.printProgress("%s exists already, and is unchanged: delete it to generate it again", path)
	}
	if err := bot.VerifyWorkflow(files); err != nil {
		a.printProgress("before you push: %v", err)
	}
	return nil
}

// diagnoseGitHub adds findings on the workflow of the repository at root, and on GITHUB_TOKEN if it is set.
func diagnoseGitHub(ctx context.Context, report *doctor.Report, root string, settings config.GitHub) {
	workflowErr := bot.VerifyWorkflow(os.DirFS(root))
	hasWorkflow := !errors.Is(workflowErr, fs.ErrNotExist)
	if hasWorkflow {
		report.Add("workflow", bot.WorkflowPath, workflowErr)
	}
	clientConfig := github.ConfigFromEnv(os.Getenv)
	name, err := github.FindRepositoryName(ctx, root, os.Getenv)
	if clientConfig.Token == "" || err != nil {
		return
	}
	clientConfig.MaxRateLimitWait = time.Second
	detail, err := diagnoseToken(ctx, clientConfig, name, settings)
	// The token may be set for another purpose, and origin may be on another forge.
	if err != nil && !errors.Is(err, github.ErrChecksForbidden) && !hasWorkflow && !settings.Merge {
		detail, err = "only run --issue and serve are affected: "+err.Error(), nil
	}
	report.Add("github", detail, err)
}

// diagnoseToken verifies the token's access to the repository name, and lists the branch rules that block a merge.
func diagnoseToken(ctx context.Context, clientConfig github.Config, name string, settings config.GitHub) (string, error) {
	client, err := github.New(clientConfig)
	if err != nil {
		return "", err
	}
	repo, err := client.Repo(name, 0)
	if err != nil {
		return "", err
	}
	branch, err := repo.VerifyToken(ctx)
	if err != nil {
		return "", err
	}
	lines := []string{"GITHUB_TOKEN can read " + name + " and its checks"}
	if client.HasFineGrainedToken() {
		lines = append(lines, "It is a fine-grained token, which cannot read the checks of a private repository.")
	}
	blockers, err := repo.ListMergeBlockers(ctx, branch, settings.Merge, settings.MergeMethod)
	return strings.Join(append(lines, blockers...), "\n"), err
}
