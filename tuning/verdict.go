package tuning

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/orchestrator/orchestrator/optimizer"
)

// Verdict is what the held-out evaluations show about a configuration, relative to the baseline.
type Verdict string

// The verdicts. The first two are gains.
const (
	Better      Verdict = "better"
	Cheaper     Verdict = "cheaper"
	WithinNoise Verdict = "within_noise"
	Worse       Verdict = "worse"
)

// Recommendation is the conclusion of a study. The best trial of the search is not one until held-out tasks confirm it.
type Recommendation struct {
	// Change reports that a configuration should replace the baseline. The other fields then describe its [Row].
	Change bool   `json:"change"`
	Name   string `json:"name,omitempty"`
	// Trial is 0 for a contender, and for a cascade, which has Steps and no Params.
	Trial   int              `json:"trial,omitempty"`
	Steps   []int            `json:"steps,omitempty"`
	Params  optimizer.Params `json:"params,omitempty"`
	Verdict Verdict          `json:"verdict,omitempty"`
	// OverLimit reports that the baseline exceeds [Options.TaskLimits], and that no replacement was confirmed.
	OverLimit bool `json:"over_limit,omitempty"`
	// Reason is a sentence for the user.
	Reason string `json:"reason"`
}

const (
	// maxCostRatio is the cost ratio that a Cheaper verdict must rule out.
	maxCostRatio = 0.9
	// maxEstimatedLoss is the largest estimated loss of a Cheaper verdict, if Options.MaxLoss is automatic.
	maxEstimatedLoss = 0.03
	// roundingError is the tolerance of comparisons with 0.
	roundingError = 1e-10
)

// getGain returns the gain on which the verdict of row is based.
func (s *state) getGain(row Row) *Interval {
	if s.Options.VerdictOnScore {
		return row.ScoreGain
	}
	return row.SolvedGain
}

// estimateGain returns the best estimate of row's gain: the mean of the held-out gain and, for a trial, of the
// difference of the objectives, weighted by their precisions.
func (s *state) estimateGain(row Row) float64 {
	gain := s.getGain(row).Value
	if row.Role != FinalistRole || s.FixedSample {
		return gain
	}
	own, baseline := s.Trials[row.Trial-1].Objective, s.Trials[0].Objective
	heldOutVariance := typicalDisagreement / float64(row.Tasks)
	// The search's estimate is of the score, and was selected for being high, so it never outweighs the held-out one.
	searchVariance := max(own.Std*own.Std+baseline.Std*baseline.Std, heldOutVariance)
	searchGain := min(own.Mean-baseline.Mean, maxEstimatedLoss)
	return gain + (searchGain-gain)*heldOutVariance/(heldOutVariance+searchVariance)
}

func (s *state) decideVerdict(row Row) Verdict {
	gain := s.getGain(row)
	switch {
	case row.Tasks < minHeldOut:
		return WithinNoise
	case gain.Low > roundingError:
		return Better
	case s.isCheaper(row):
		return Cheaper
	case gain.High < -roundingError:
		return Worse
	}
	return WithinNoise
}

func (s *state) isCheaper(row Row) bool {
	gain := s.getGain(row)
	if row.CostRatio == nil || row.CostRatio.High >= maxCostRatio || gain.Low <= -s.MaxLoss || !s.hasSuccess(row) {
		return false
	}
	switch {
	case s.FixedSample:
		return gain.Value > -roundingError && row.ScoreGain.High >= 0
	case s.Options.MaxLoss > 0:
		return row.ScoreGain.High > -s.MaxLoss
	}
	return gain.High >= 0 && row.ScoreGain.High >= 0 && s.estimateGain(row) >= -maxEstimatedLoss
}

// hasSuccess reports whether row solved or scored anything, since failing at a lower cost is no gain.
func (s *state) hasSuccess(row Row) bool {
	return row.Solved > 0 || s.Options.VerdictOnScore && row.Score > 0
}

// isDecided reports whether further held-out tasks are not worth their cost for row.
func (s *state) isDecided(row Row) bool {
	gain := s.getGain(row)
	mayBeCheaper := row.CostRatio == nil || row.CostRatio.Low < maxCostRatio
	switch {
	case s.Options.NoEarlyStop || s.FixedSample:
		return false
	case row.Verdict == Better:
		return true
	case row.Verdict == Cheaper:
		// A row that is on course for Better continues.
		return gain.Value < computeDetectableGain(len(s.HeldOut), s.getConfidence(), 0)
	case row.Verdict == Worse:
		return s.Options.MaxLoss == 0 || !mayBeCheaper || gain.Value < -s.MaxLoss
	}
	return gain.Low > -minAutomaticLoss && gain.High < minAutomaticLoss && !mayBeCheaper
}

// chooseRow returns the row to recommend: the Better one with the highest gain, else the Cheaper one with the best
// trade-off, else nil. If the baseline exceeds the task limits, any row within them qualifies.
func (s *state) chooseRow(c *Comparison) *Row {
	// costWeight is the gain that is worth as much as saving the baseline's whole cost.
	const costWeight = 0.1
	rows := slices.DeleteFunc(slices.Clone(c.Rows[1:]), func(row Row) bool {
		isGain := row.Verdict == Better || row.Verdict == Cheaper || c.Rows[0].OverLimit && s.hasSuccess(row)
		return !isGain || row.OverLimit || row.Role == ContenderRole && !s.Options.NoSearch
	})
	if len(rows) == 0 {
		return nil
	}
	computeUtility := func(row Row) float64 {
		if row.Verdict == Better {
			return 2 + s.getGain(row).Value
		}
		return s.estimateGain(row) - costWeight*min(row.Cost/cmp.Or(row.BaselineCost, 1), 1)
	}
	return new(slices.MaxFunc(rows, func(a, b Row) int {
		return cmp.Or(cmp.Compare(computeUtility(a), computeUtility(b)), cmp.Compare(b.Cost, a.Cost))
	}))
}

// buildRecommendation returns the conclusion from c, which may be nil. best is the best trial within the limits, or nil.
func (s *state) buildRecommendation(c *Comparison, best *optimizer.Elite) Recommendation {
	hasEnded := s.Stop != Running && s.Stop != Interrupted && s.Stop != Failed
	keepBaseline := func(reason string) Recommendation {
		if hasEnded && s.isBaselineOverLimit(c) {
			return Recommendation{OverLimit: true, Reason: describeAlternative(best)}
		}
		return Recommendation{Reason: "No gain is claimed: " + reason + "."}
	}
	switch {
	case len(s.HeldOut) == 0:
		return keepBaseline(fmt.Sprintf("no tasks were held out to check one on (by default that takes %d tasks)", 2*minHeldOut))
	case !hasEnded:
		return keepBaseline("the study has not ended")
	case len(s.Finalists) == 0 && !s.Options.NoSearch:
		return keepBaseline("no other configuration reached the held-out tasks")
	case c == nil || c.Tasks < minHeldOut:
		return keepBaseline(fmt.Sprintf("fewer than %d held-out tasks were run", minHeldOut))
	}
	row := s.chooseRow(c)
	if row == nil {
		return keepBaseline(fmt.Sprintf("on %d held-out tasks nothing beat the current settings beyond noise, so keep them", c.Tasks))
	}
	reason := s.describeRow(*row)
	if c.Rows[0].OverLimit {
		reason += " The current settings exceed the limits for a task."
	}
	return Recommendation{
		Change: true, Name: row.Name, Trial: row.Trial, Steps: row.Steps, Params: row.Params, Verdict: row.Verdict, Reason: reason,
	}
}

// isBaselineOverLimit reports whether the baseline exceeds the task limits: in c, or in the search if c has no tasks.
func (s *state) isBaselineOverLimit(c *Comparison) bool {
	if c != nil && c.Tasks > 0 {
		return c.Rows[0].OverLimit
	}
	return len(s.Trials) > 0 && s.isOverLimit(s.Trials[0])
}

// describeAlternative returns the sentence for a baseline that exceeds the task limits.
func describeAlternative(best *optimizer.Elite) string {
	if best == nil || best.Trial == 1 {
		return "No configuration was found within the limits for a task."
	}
	return fmt.Sprintf("Trial %d was the search's best within the limits for a task, but held-out tasks have not confirmed it.", best.Trial)
}

// describeRow returns the sentence that recommends row. It starts with the claim that the verdict proves.
func (s *state) describeRow(row Row) string {
	gain := s.getGain(row)
	quality := fmt.Sprintf("solved %.0f%% against %.0f%%", 100*row.Solved, 100*row.BaselineSolved)
	if s.Options.VerdictOnScore {
		quality = fmt.Sprintf("scored %.2f against %.2f", row.Score, row.BaselineScore)
	}
	cost := ""
	if ratio := row.CostRatio; ratio != nil {
		cost = fmt.Sprintf("%.2f times the cost (%.2f to %.2f)", ratio.Value, ratio.Low, ratio.High)
	}
	if row.Verdict == Cheaper {
		return fmt.Sprintf("Adopt %s: it has %s, and loses at most %.0f points; on %d held-out tasks it %s.",
			row.Name, cost, math.Ceil(max(-100*gain.Low, 0)), row.Tasks, quality)
	}
	if cost != "" {
		cost = ", at " + cost
	}
	return fmt.Sprintf("Adopt %s: on %d held-out tasks it %s (a difference of %+.0f to %+.0f points)%s.",
		row.Name, row.Tasks, quality, 100*gain.Low, 100*gain.High, cost)
}
