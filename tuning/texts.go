package tuning

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/orchestrator/orchestrator/optimizer"
)

// TextStatus is the result of comparing a proposed choice with its parent.
type TextStatus string

// The statuses. Only a trial whose proposed choices are all accepted can be an elite or a finalist.
const (
	TextPending  TextStatus = "pending"
	TextAccepted TextStatus = "accepted"
	TextRejected TextStatus = "rejected"
)

// TextEffect is the measured effect of a proposed choice.
type TextEffect struct {
	Choice Choice `json:"choice"`
	// Trial is the trial Parent with Choice in place of ParentValue. MergedWith is the ID of [Reflection.Other], or 0.
	Trial       int    `json:"trial,omitempty"`
	Parent      int    `json:"parent"`
	MergedWith  int    `json:"merged_with,omitempty"`
	ParentValue string `json:"parent_value"`
	// Gain is the mean score of Trial minus that of Parent, on the Tasks search tasks that both were evaluated on.
	// It is nil if there are none. Propose saw some of those tasks, so it is an upper estimate.
	Tasks  int        `json:"tasks"`
	Gain   *Interval  `json:"gain,omitempty"`
	Status TextStatus `json:"status"`
}

// textTest is the paired comparison that a proposed choice must pass before it gets more budget.
type textTest struct {
	Choice     Choice `json:"choice"`
	Trial      int    `json:"trial"`
	Parent     int    `json:"parent"`
	MergedWith int    `json:"merged_with,omitempty"`
	// IsNew reports that the proposal added Choice to the space.
	IsNew bool `json:"new,omitempty"`
	// Tasks has the task IDs of all batches, in order.
	Tasks  []string   `json:"tasks"`
	Status TextStatus `json:"status"`
}

// A text test ends with the first batch after which the two totals differ, and rejects a tie after maxBatchCount.
const maxBatchCount = 3

func (s *state) getBatchSize() int { return min(len(s.Search), meanEvaluationsPerTrial) }

// addTextTest adds test.Choice to the space, and starts its trial unless that exists or no trial is left.
func (e *engine) addTextTest(test *textTest) error {
	parent, value := e.Trials[test.Parent-1], optimizer.Text(test.Choice.Name)
	opt, err := optimizer.New(e.Space, nil, optimizer.Options{Constraints: e.constraints})
	if err != nil {
		return err
	}
	if err := opt.AddChoice(test.Choice.Param, value); err != nil {
		return err
	}
	if _, isActive := parent.Params[test.Choice.Param]; !isActive {
		return fmt.Errorf("parameter %q is inactive in trial %d", test.Choice.Param, parent.ID)
	}
	params := maps.Clone(parent.Params)
	params[test.Choice.Param] = value
	child, err := opt.Add(params)
	if err != nil || !e.hasTrialsLeft() || e.findTrial(child.Params) != nil || e.trialArms[parent] == nil {
		return err
	}
	test.IsNew = !slices.ContainsFunc(e.Space, func(p optimizer.Param) bool {
		return p.Name == test.Choice.Param && slices.Contains(p.Choices, value)
	})
	if test.IsNew {
		e.Space, e.Choices = opt.Space(), append(e.Choices, test.Choice)
	}
	if duplicate := e.findCandidate(child.Params); duplicate != nil {
		duplicate.isVacant = true
	}
	t := e.addTrial(start{Params: child.Params, Origin: FromProposal})
	e.addArm(t.Params, t)
	test.Tasks, _ = e.splitTestTasks(parent)
	test.Trial, test.Status = t.ID, TextPending
	e.Texts = append(e.Texts, test)
	e.markTextTrials()
	return nil
}

// splitTestTasks returns the search tasks on which a choice is compared with parent, and the others. Tasks on which
// parent has results come first, whatever those are, so that a pair costs one evaluation.
func (s *state) splitTestTasks(parent *trial) (tested, spare []string) {
	tasks := slices.SortedStableFunc(slices.Values(s.Search), func(a, b string) int {
		return min(parent.startedCounts[s.taskIndexes[b]], 1) - min(parent.startedCounts[s.taskIndexes[a]], 1)
	})
	count := min(len(tasks), maxBatchCount*s.getBatchSize())
	return tasks[:count:count], tasks[count:]
}

// runBatches returns the status of test by the evaluations so far. If it is pending, missing has the evaluations that
// the current batch lacks. A batch ends as soon as its remaining tasks cannot make up a loss.
func (s *state) runBatches(test *textTest) (status TextStatus, missing []Key) {
	const rounding = 1e-9
	// getScore returns the score of the trial with id on task, or bound if that evaluation is missing.
	getScore := func(id int, task string, bound float64) float64 {
		key := Key{Trial: id, Task: task}
		if e := s.byKey[key]; e != nil {
			return e.Score
		}
		missing = append(missing, key)
		return bound
	}
	maxGain := 0.0
	for batch := range slices.Chunk(test.Tasks, s.getBatchSize()) {
		// The parent's failures come first, since a text that fixes none of them is rejected by its first regression.
		for _, task := range slices.SortedStableFunc(slices.Values(batch), s.newScoreOrder(test.Parent)) {
			maxGain += getScore(test.Trial, task, 1) - getScore(test.Parent, task, 0)
		}
		switch {
		case maxGain < -rounding:
			return TextRejected, nil
		case len(missing) > 0:
			return TextPending, missing
		case maxGain > rounding:
			return TextAccepted, nil
		}
	}
	return TextRejected, nil
}

// newScoreOrder returns a function that compares two tasks by the score of the trial with id. A missing score counts as 0.
func (s *state) newScoreOrder(id int) func(a, b string) int {
	getScore := func(task string) float64 { return cmp.Or(s.byKey[Key{Trial: id, Task: task}], new(Evaluation)).Score }
	return func(a, b string) int { return cmp.Compare(getScore(a), getScore(b)) }
}

// planTextTest returns an evaluation that a pending test lacks, or nil.
func (c *chooser) planTextTest() *plannedEvaluation {
	for _, test := range c.Texts {
		if test.Status != TextPending {
			continue
		}
		_, missing := c.runBatches(test)
		if i := slices.IndexFunc(missing, func(key Key) bool { return !c.isStarted(key) }); i >= 0 {
			return c.planEvaluation(c.trialArms[c.Trials[missing[i].Trial-1]], c.taskIndexes[missing[i].Task])
		}
	}
	return nil
}

func (s *state) isUnderTest(t *trial) bool {
	return slices.ContainsFunc(s.Texts, func(test *textTest) bool {
		return test.Status == TextPending && (test.Trial == t.ID || test.Parent == t.ID)
	})
}

// updateTexts decides the pending tests whose batches are complete.
func (e *engine) updateTexts() {
	for _, test := range e.Texts {
		if test.Status == TextPending {
			test.Status, _ = e.runBatches(test)
			if test.Status == TextAccepted {
				e.pool.isCurrent = false
			}
		}
	}
	e.markTextTrials()
}

// listDifferences returns the mean score of test.Trial minus that of test.Parent, for each task that both have results on.
func (s *state) listDifferences(test *textTest) (differences []float64) {
	groupByTask := func(id int) map[string][]*Evaluation {
		groups := map[string][]*Evaluation{}
		for _, e := range s.Trials[id-1].evaluations {
			groups[e.Task] = append(groups[e.Task], e)
		}
		return groups
	}
	child, parent := groupByTask(test.Trial), groupByTask(test.Parent)
	for _, task := range slices.Sorted(maps.Keys(child)) {
		if len(parent[task]) > 0 {
			differences = append(differences, computeMean(child[task], readScore)-computeMean(parent[task], readScore))
		}
	}
	return differences
}

// getTextStatus returns test.Status, except that an accepted choice is rejected while its gain on all tasks is not positive.
func (s *state) getTextStatus(test *textTest) TextStatus {
	if test.Status == TextAccepted && floats.Sum(s.listDifferences(test)) <= 0 {
		return TextRejected
	}
	return test.Status
}

// markTextTrials sets the rejected and gated fields of every trial.
func (s *state) markTextTrials() {
	for _, t := range s.Trials {
		t.rejected, t.gated = false, false
	}
	for _, test := range s.Texts {
		if s.getTextStatus(test) == TextAccepted {
			continue
		}
		for _, t := range s.Trials {
			if t.ID == test.Trial || test.IsNew && test.Choice.isUsedBy(t.Params) {
				t.rejected, t.gated = true, t.gated || test.Status != TextAccepted
			}
		}
	}
}

// listSearchSpace returns the space without the proposed choices that have not passed their test.
func (s *state) listSearchSpace() []optimizer.Param {
	space := slices.Clone(s.Space)
	for i, p := range space {
		space[i].Choices = slices.DeleteFunc(slices.Clone(p.Choices), func(value optimizer.Value) bool {
			return slices.ContainsFunc(s.Texts, func(test *textTest) bool {
				return test.IsNew && test.Status != TextAccepted && test.Choice.isUsedBy(optimizer.Params{p.Name: value})
			})
		})
	}
	return space
}

func (s *state) exportTexts() (effects []TextEffect) {
	for _, test := range s.Texts {
		differences := s.listDifferences(test)
		effect := TextEffect{
			Choice: test.Choice, Trial: test.Trial, Parent: test.Parent, MergedWith: test.MergedWith,
			ParentValue: s.Trials[test.Parent-1].Params[test.Choice.Param].String(), Tasks: len(differences), Status: s.getTextStatus(test),
		}
		if len(differences) > 0 {
			effect.Gain = computeFixedGain(differences, reportedConfidence)
		}
		effects = append(effects, effect)
	}
	return effects
}
