package report

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/orchestrator/orchestrator/internal/chart"
	"github.com/orchestrator/orchestrator/tuning"
)

// DescribeEstimate returns the expected cost of a study within caps, and the smallest effects that it can detect.
// The verdicts of a program's study, marked by isProgram, are on the score instead of the solved rate.
func DescribeEstimate(estimate tuning.Estimate, caps tuning.Budget, isProgram bool) string {
	lines := []string{fmt.Sprintf("%s to search on, %d held out", chart.FormatCount(estimate.SearchTasks, "task"), estimate.HeldOutTasks)}
	work := chart.FormatCount(estimate.Trials, "trial") + " to go, " + chart.FormatCount(estimate.Evaluations, "evaluation")
	if estimate.SearchTasks == 0 {
		lines[0], work = chart.FormatCount(estimate.HeldOutTasks, "task")+" to compare on", "up to "+chart.FormatCount(estimate.Evaluations, "evaluation")
	}
	switch {
	case estimate.Evaluations == 0:
	case estimate.Measured:
		lines = append(lines, "estimate: "+work+", "+formatBudget(estimate.Needs))
	case estimate.Needs == tuning.Budget{} && estimate.Trials == tuning.MaxTrials:
		lines = append(lines, "estimate: as many trials as the budget pays for; their cost is unknown until the first ones are measured")
	case estimate.Needs == tuning.Budget{}:
		lines = append(lines, "estimate: "+work+"; their cost is unknown until the first ones are measured")
	default:
		lines = append(lines, "a rough estimate, until the first evaluations are measured: "+work+", "+formatBudget(estimate.Needs))
	}
	if estimate.BudgetLimited && estimate.FullNeeds != (tuning.Budget{}) {
		lines = append(lines, "the budget limits this study; in full it would take "+formatBudget(estimate.FullNeeds))
	}
	lines = append(lines, describeDetectable(estimate.Detectable, isProgram)...)
	return strings.Join(append(lines, "caps on the whole study: "+formatBudget(caps)), "\n")
}

func describeDetectable(detectable tuning.Detectable, isProgram bool) (lines []string) {
	formatDifference := func(fraction float64) string { return fmt.Sprintf("%.0f points", 100*fraction) }
	if isProgram {
		formatDifference = func(difference float64) string { return fmt.Sprintf("%.2f in score", difference) }
	}
	var effects []string
	if detectable.Gain > 0 && detectable.Gain <= 1 {
		effects = append(effects, "a gain of "+formatDifference(detectable.Gain))
	}
	if detectable.Saving > 0 {
		effects = append(effects,
			fmt.Sprintf("a saving of %s that loses at most %s", formatPercent(detectable.Saving), formatDifference(detectable.MaxLoss)))
	}
	if !detectable.Reachable {
		lines = append(lines, strings.TrimSuffix("warning: this study cannot reach a verdict: "+detectable.Reason, ": "))
	} else if len(effects) > 0 {
		lines = append(lines, fmt.Sprintf("the smallest effect that %s can show: %s", chart.FormatCount(detectable.Tasks, "task"),
			strings.Join(effects, ", or ")))
	}
	if finer := detectable.Finer; finer != nil {
		line := fmt.Sprintf("to show a gain of %s takes %s", formatDifference(finer.Gain), chart.FormatCount(finer.Tasks, "held-out task"))
		if finer.Needs != (tuning.Budget{}) {
			line += ": " + formatBudget(finer.Needs)
		}
		lines = append(lines, line)
	}
	return lines
}

// formatBudget omits the amounts that are unknown or unlimited.
func formatBudget(budget tuning.Budget) string {
	var parts []string
	if budget.USD >= 0.01 {
		parts = append(parts, strings.TrimSuffix(fmt.Sprintf("$%.2f", budget.USD), ".00"))
	} else if budget.USD > 0 {
		parts = append(parts, "$"+chart.FormatNumber(budget.USD))
	}
	if budget.Tokens > 0 {
		parts = append(parts, strings.ReplaceAll(humanize.SIWithDigits(budget.Tokens, 1, ""), " ", "")+" tokens")
	}
	return strings.Join(append(parts, FormatDuration(budget.Time)), ", ")
}

// FormatDuration rounds duration to seconds, or from a minute on to minutes.
func FormatDuration(duration time.Duration) string {
	if duration < time.Minute {
		return duration.Round(time.Second).String()
	}
	return strings.Replace(strings.TrimSuffix(duration.Round(time.Minute).String(), "0s"), "h0m", "h", 1)
}
