package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/orchestrator/orchestrator/internal/chart"
	"github.com/orchestrator/orchestrator/optimizer"
	"github.com/orchestrator/orchestrator/tuning"
)

// answer is the top of the report.
type answer struct {
	Headline string
	// IsChange reports that the headline recommends a change.
	IsChange bool
	// Reason explains why no change is recommended.
	Reason string
	// Metrics compare the configuration named After with the baseline, named Before. Without an alternative to show,
	// After is empty.
	Before, After string
	Metrics       []metric
	Certainty     string
	Changes       []setting
	Command       string
	// Alternatives describes the other configurations that showed a gain.
	Alternatives []string
}

// SplitCommand returns the words of the command, which the page keeps unbroken.
func (a answer) SplitCommand() []string { return strings.Fields(a.Command) }

type metric struct{ Name, Before, After string }

func (r Report) newAnswer() answer {
	recommendation, rows := r.Result.Recommendation, r.listRows()
	a := answer{Headline: "Keep the current configuration", Reason: recommendation.Reason, Before: "now"}
	if r.isComparison() {
		a.Headline, a.Before = "Keep "+r.BaselineName, r.BaselineName
	}
	if r.BaselineChangesModels {
		a.Headline, a.Before, a.Command = "Switch to trial 1", "trial 1", r.formatUseCommand(1)
		a.Reason = "Trial 1 is your settings with the first --model, and was the baseline instead of them. " +
			"No other configuration was shown to be better or cheaper."
	}
	if models := r.describeModels(r.getBaseline()); models != "" && !strings.Contains(a.Headline, models) {
		a.Headline += ", with model " + models
	}
	if recommendation.OverLimit {
		a.Headline, a.Reason, a.Command = "The current configuration exceeds the limits for a task", recommendation.Reason, ""
	}
	if stop := r.Result.Stop; stop == tuning.Running || stop == tuning.Interrupted || stop == tuning.Failed || stop == "" {
		a.Headline, a.Reason, a.Command = "No answer yet", recommendation.Reason, ""
	}
	row, found := r.findChallenger()
	if !found {
		if baseline, found := r.findTrial(1); found && baseline.Runs > 0 {
			a.Metrics = r.listMetrics(tuning.Row{Solved: baseline.Solved, Score: baseline.Score, Cost: baseline.Traits[tuning.CostTrait]}, nil)
		}
		return a
	}
	before := rows[0]
	if row.Tasks > 0 { // each row is compared with the baseline on its own tasks; an older saved archive has no such figures
		before.Solved, before.Score, before.Cost = row.BaselineSolved, row.BaselineScore, row.BaselineCost
	}
	a.Metrics, a.Certainty = r.listMetrics(before, &row), r.describeCertainty(row)
	if len(row.Steps) == 0 && (recommendation.Change || a.Command == "") { // a.Command must adopt the listed changes
		a.Changes = r.listChanges(row.Params)
	}
	if !recommendation.Change {
		a.After = "closest alternative: " + r.describeRow(row)
		return a
	}
	a.IsChange, a.Headline, a.Reason, a.After = true, "Switch to "+r.describeRow(row), "", "after"
	for _, other := range rows {
		if (other.Verdict == tuning.Better || other.Verdict == tuning.Cheaper) && !other.OverLimit && !r.isRecommended(other) {
			a.Alternatives = append(a.Alternatives, "Also a gain: "+r.describeRow(other)+". "+r.describeVerdict(other))
		}
	}
	if rows[0].OverLimit {
		a.Reason = recommendation.Reason
	}
	switch {
	case r.isComparison():
		a.After = row.Name
	case len(row.Steps) > 0:
		a.Command = fmt.Sprintf(`orchestrator run --cascade --study %s "IDEA"`, r.StudyID)
	default:
		a.Command = r.formatUseCommand(row.Trial)
	}
	return a
}

func (r Report) formatUseCommand(trialID int) string {
	return fmt.Sprintf("orchestrator archive use %d --study %s", trialID, r.StudyID)
}

// isRecommended reports whether row is the configuration that the study recommends.
func (r Report) isRecommended(row tuning.Row) bool {
	recommendation := r.Result.Recommendation
	return recommendation.Change && row.Role != tuning.BaselineRole &&
		(row.Name == recommendation.Name || row.Trial != 0 && row.Trial == recommendation.Trial)
}

// findChallenger returns the recommended row, or else the alternative with the highest lower bound on its gain.
func (r Report) findChallenger() (tuning.Row, bool) {
	rows := slices.DeleteFunc(slices.Clone(r.listRows()), func(row tuning.Row) bool { return r.getGain(row) == nil || row.Verdict == "" })
	if i := slices.IndexFunc(rows, r.isRecommended); i >= 0 {
		return rows[i], true
	}
	if len(rows) == 0 {
		return tuning.Row{}, false
	}
	return slices.MaxFunc(rows, func(a, b tuning.Row) int {
		return cmp.Or(cmp.Compare(r.getGain(a).Low, r.getGain(b).Low), cmp.Compare(b.Cost, a.Cost))
	}), true
}

// getGain returns the difference from the baseline on which the verdict of row rests, or nil for the baseline.
func (r Report) getGain(row tuning.Row) *tuning.Interval {
	if r.IsProgram {
		return row.ScoreGain
	}
	return row.SolvedGain
}

func (r Report) listMetrics(before tuning.Row, after *tuning.Row) (metrics []metric) {
	addMetric := func(name string, format func(tuning.Row) string) {
		m := metric{Name: name, Before: format(before)}
		if after != nil {
			m.After = format(*after)
		}
		metrics = append(metrics, m)
	}
	if r.hasCost() {
		addMetric("cost a task", func(row tuning.Row) string { return r.formatCost(row.Cost) })
	}
	if r.IsProgram {
		addMetric("mean score", func(row tuning.Row) string { return fmt.Sprintf("%.2f", row.Score) })
	}
	addMetric("tasks solved", func(row tuning.Row) string { return formatPercent(row.Solved) })
	return metrics
}

// getRowName returns the name of row without its models.
func (r Report) getRowName(row tuning.Row) string {
	if row.Role == tuning.BaselineRole && r.BaselineChangesModels {
		return "trial 1"
	}
	if row.Role == tuning.BaselineRole {
		return cmp.Or(r.BaselineName, "current")
	}
	return row.Name
}

// describeRowModels returns the models of row, or for a cascade its steps.
func (r Report) describeRowModels(row tuning.Row) string {
	if len(row.Steps) == 0 {
		return r.describeModels(row.Params)
	}
	var steps []string
	for _, id := range row.Steps {
		trial, _ := r.findTrial(id)
		steps = append(steps, strings.TrimSuffix("trial "+strconv.Itoa(id)+" on "+r.describeModels(trial.Params), " on "))
	}
	return strings.Join(steps, ", then ")
}

// describeRow returns the name of row with its models.
func (r Report) describeRow(row tuning.Row) string {
	name, models := r.getRowName(row), r.describeRowModels(row)
	if len(row.Steps) > 0 {
		return "a cascade: " + models
	}
	if strings.Contains(name, models) {
		return name
	}
	return name + ", with model " + models
}

func (r Report) countRowTasks(row tuning.Row) int { return cmp.Or(row.Tasks, r.Result.HeldOut.Tasks) }

// roundOutward returns the bounds of interval in whole points, rounded so that they still contain it.
func roundOutward(interval *tuning.Interval) (low, high float64) {
	const tolerance = 1e-9
	return math.Floor(100*interval.Low+tolerance) + 0, math.Ceil(100*interval.High-tolerance) + 0 // adding 0 turns -0 into 0
}

// describeVerdict returns the verdict of row as a sentence.
func (r Report) describeVerdict(row tuning.Row) string {
	switch {
	case row.Verdict == tuning.Better:
		return "It is better, beyond noise."
	case row.Verdict == tuning.Worse:
		return "It is worse, beyond noise."
	case row.Verdict != tuning.Cheaper || row.CostRatio == nil:
		return "The difference could be noise."
	}
	low, _ := roundOutward(r.getGain(row))
	loss := "at most " + chart.FormatCount(int(-low), "point") + " of solved rate"
	if low >= 0 {
		loss = "nothing"
	} else if r.IsProgram {
		loss = fmt.Sprintf("at most %.2f in score", -low/100)
	}
	return fmt.Sprintf("It costs %s%% as much, and loses %s.", formatRatio(100*row.CostRatio.Value), loss)
}

// describeCertainty returns the verdict of row with its confidence intervals.
func (r Report) describeCertainty(row tuning.Row) string {
	gain := r.getGain(row)
	low, high := roundOutward(gain)
	difference := fmt.Sprintf("solved rate changes by %+.0f to %+.0f points", low, high)
	if r.IsProgram {
		difference = fmt.Sprintf("score changes by %+.2f to %+.2f", low/100, high/100)
	}
	if ratio := row.CostRatio; ratio != nil && r.hasCost() {
		bounds := slices.Compact([]string{formatRatio(ratio.Low), formatRatio(ratio.High)})
		difference += ", at " + strings.Join(bounds, " to ") + " times the cost"
	}
	tasks := chart.FormatCount(r.countRowTasks(row), "task")
	if !r.isComparison() {
		tasks += " that the search never saw"
	}
	return fmt.Sprintf("%s Measured on %s, with %.3g%% confidence, the %s.", r.describeVerdict(row), tasks, 100*r.Result.HeldOut.Confidence,
		difference)
}

// DescribeEvidence returns what the held-out tasks showed of trial.
func (r Report) DescribeEvidence(trial tuning.Trial) string {
	i := slices.IndexFunc(r.listRows(), func(row tuning.Row) bool { return row.Trial == trial.ID && r.getGain(row) != nil })
	switch {
	case trial.Origin == tuning.FromBaseline:
		return "This is the configuration that the study began with."
	case i >= 0:
		return r.describeCertainty(r.listRows()[i])
	case trial.Rejected:
		return "Its new text showed no gain over its parent beyond noise, and was rejected."
	}
	return "It has not been evaluated on held-out tasks, so its gain may be noise."
}

// findText returns the text that value stands for in the parameter name, or "".
func (r Report) findText(name string, value optimizer.Value) string {
	for _, choice := range slices.Concat(r.Texts, r.Result.Choices) {
		if choice.Param == name && optimizer.Text(choice.Name) == value {
			return choice.Text
		}
	}
	return ""
}
