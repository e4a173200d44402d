package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/orchestrator/orchestrator/agents/forge"
	"github.com/orchestrator/orchestrator/agents/outside"
	"github.com/orchestrator/orchestrator/internal/config"
	"github.com/orchestrator/orchestrator/internal/doctor"
	"github.com/orchestrator/orchestrator/internal/runs"
)

func (a *app) newDoctorCommand() *cobra.Command {
	return &cobra.Command{
		Use: "doctor", Short: "Check the setup, and print a fix for each problem", Args: cobra.NoArgs,
		Long: `Check the setup, and print a fix for each problem.

This makes one short call to each configured model, and runs the checks on HEAD
in the sandbox.`,
		Example: "  orchestrator doctor",
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.printReport(a.diagnoseSetup(cmd.Context())) },
	}
}

// diagnoseSetup opens each resource that a run needs. It skips the checks that depend on one that failed.
func (a *app) diagnoseSetup(ctx context.Context) (report doctor.Report) {
	var settings config.Repository
	var settingsErr error
	local, err := forge.OpenLocal(ctx, ".")
	if err != nil {
		report.Add("repository", "", err)
	} else {
		report.Add("repository", local.Root(), nil)
		settings, settingsErr = loadSettings(local.Root())
	}
	if settingsErr != nil {
		report.Add("settings", "", settingsErr)
	}
	user, err := a.loadUserSettings()
	if err != nil {
		report.Add("settings", "", err)
		return report
	}

	host := runs.Host{OnSetup: a.showSetupProgress, ExternalCoders: outside.AddBuiltInCoders(user.Coders)}
	if host.Client, err = a.newClient(); err != nil {
		report.Add("model", "", err)
	} else if local != nil && settingsErr == nil {
		report.CheckSettings(host, settings)
	}
	if db, err := a.openStore(ctx); err != nil {
		report.Add("store", "", err)
	} else {
		report.Add("store", db.String(), nil)
	}
	if host.Sandbox, err = a.openSandbox(); err != nil {
		report.Add("sandbox", "", err)
	} else {
		report.Add("sandbox", host.Sandbox.Name(), nil)
	}
	if host.Sandbox != nil && len(settings.Checks) > 0 {
		a.printProgress("running the checks on HEAD …")
		report.RunChecks(ctx, host, local, settings)
	}
	if local != nil {
		diagnoseGitHub(ctx, &report, local.Root(), settings.GitHub)
	}
	if host.Client != nil {
		report.CheckModels(ctx, host.Client, settings)
	}
	return report
}

func formatFindings(report doctor.Report) string {
	var text strings.Builder
	for _, finding := range report.Findings {
		mark := "ok"
		if !finding.OK {
			mark = "FIX"
		}
		detail := strings.ReplaceAll(strings.TrimSpace(finding.Detail), "\n", "\n"+strings.Repeat(" ", 15))
		fmt.Fprintf(&text, "%-4s%-11s%s\n", mark, finding.Subject, detail)
	}
	return text.String()
}

// printReport prints report, and returns errUnsuccessful unless it is OK.
func (a *app) printReport(report doctor.Report) error {
	if err := printResult(a, report, formatFindings(report)); err != nil || report.OK {
		return err
	}
	return errUnsuccessful
}
