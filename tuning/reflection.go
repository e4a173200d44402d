package tuning

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/orchestrator/orchestrator/optimizer"
)

// Reflection is the input of [Study.Propose]. It contains search tasks only.
type Reflection[T any] struct {
	// Parent is the trial to improve. Successive calls alternate between the best trial and other strong ones.
	Parent Configuration
	// Other, if not nil, is a trial to merge with Parent. It has solved the task of every failure.
	Other *Configuration
	// Failures are evaluations of Parent on distinct tasks. There is at least one.
	Failures []Failure[T]
	// Solved has evaluations that solved distinct tasks, those of Parent first.
	Solved []Example[T]
	// Spare has the search tasks that the comparison of a new choice with Parent does not use.
	Spare []T
	// Rejected has the earlier choices that did not beat their parents.
	Rejected []Choice
}

// Configuration is the parameters of a trial, with the proposed choices that they use.
type Configuration struct {
	Trial   int
	Params  optimizer.Params
	Choices []Choice
}

// Example is an evaluation that solved its task.
type Example[T any] struct {
	Request Request
	Task    T
	Outcome Outcome
}

// Failure is an evaluation that did not solve its task.
type Failure[T any] struct {
	Request Request
	Task    T
	Outcome Outcome
	// Success is an evaluation that solved the same task, or nil.
	Success *Example[T]
}

// Choice is a value for a parameter that has choices, such as a prompt.
type Choice struct {
	Param string `json:"param"`
	// Name is the parameter's value. It is added to the space if it is new.
	Name string `json:"name"`
	// Text is the content that Name stands for. It is stored with the study, and sent with each [Request] that uses it.
	Text string `json:"text,omitempty"`
}

func (c Choice) isUsedBy(params optimizer.Params) bool {
	return params[c.Param] == optimizer.Text(c.Name)
}

// Proposal is the result of [Study.Propose]. Each choice gives one new trial: the parent with that value.
// Spent is counted even with an error.
type Proposal struct {
	Choices []Choice
	Spent   Cost
}

const (
	// maxExamples bounds the lengths of Failures and Solved.
	maxExamples = 12
	// maxEmptyProposals is the number of consecutive proposals without a new trial after which an exhausted search ends.
	maxEmptyProposals = 3
	// Every mergeInterval-th proposal merges two trials, if two solve different tasks.
	mergeInterval = 3
)

// resolveTasks returns reflection with the tasks in place of their IDs.
func resolveTasks[T any](reflection Reflection[string], tasks map[string]T) Reflection[T] {
	resolved := Reflection[T]{Parent: reflection.Parent, Other: reflection.Other, Rejected: reflection.Rejected}
	resolveExample := func(e Example[string]) Example[T] { return Example[T]{e.Request, tasks[e.Task], e.Outcome} }
	for _, f := range reflection.Failures {
		failure := Failure[T]{Request: f.Request, Task: tasks[f.Task], Outcome: f.Outcome}
		if f.Success != nil {
			failure.Success = new(resolveExample(*f.Success))
		}
		resolved.Failures = append(resolved.Failures, failure)
	}
	for _, example := range reflection.Solved {
		resolved.Solved = append(resolved.Solved, resolveExample(example))
	}
	for _, id := range reflection.Spare {
		resolved.Spare = append(resolved.Spare, tasks[id])
	}
	return resolved
}

// isProposalDue reports whether Propose should be called. isIdle says that the search has nothing else to evaluate.
func (c *chooser) isProposalDue(isIdle bool) bool {
	// A choice that is proposed after closingFraction of the search budget could not be measured.
	const closingFraction = 0.8
	hasPending := slices.ContainsFunc(c.Texts, func(t *textTest) bool { return t.Status == TextPending })
	if c.propose == nil || c.isProposing || hasPending || len(c.Trials)+len(c.Queue) >= c.Options.Trials ||
		c.computeBudgetFraction() > closingFraction {
		return false
	}
	evaluationCount := len(c.evaluations) - c.ProposedAtEvaluation
	if c.isExhausted() {
		return c.EmptyProposals < maxEmptyProposals && (isIdle && len(c.running) == 0 || evaluationCount >= 3*c.getBatchSize())
	}
	return len(c.Trials) >= c.ProposedAt+c.Options.ProposeEvery && 2*evaluationCount >= c.Options.ProposeEvery*c.countEvaluationsPerTrial()
}

// planProposal returns the job that calls Propose if that is due, or an evaluation that the parent needs first.
func (c *chooser) planProposal(isIdle bool) (job, *plannedEvaluation) {
	if !c.isProposalDue(isIdle) {
		return nil, nil
	}
	for _, parent := range c.listParents() {
		hasFailed := slices.ContainsFunc(parent.evaluations, func(e *Evaluation) bool { return !e.Solved })
		if parent.countStarted() < c.getBatchSize() || !hasFailed && parent.countStarted() < len(c.Search) {
			return nil, c.chooseTask(c.trialArms[parent])
		}
		if hasFailed && c.checkAllowance(&c.allowance, c.usage.predictUsage(parent.getCost(), parent)) {
			return c.newProposalJob(c.buildReflection(parent)), nil
		}
	}
	return nil, nil
}

// listParents returns the possible parents in order of preference. Even-numbered proposals start from the best trial.
// The others start from the least used of the elites and of the trials that solved a task that the best one failed.
func (e *engine) listParents() []*trial {
	trials := slices.DeleteFunc(e.listEligible(), func(t *trial) bool { return e.trialArms[t] == nil })
	if len(trials) == 0 {
		return nil
	}
	slices.SortStableFunc(trials, func(a, b *trial) int { return compareObjectives(b, a) })
	best, elites := trials[0], e.listElites()
	others := slices.DeleteFunc(trials[1:], func(t *trial) bool {
		return !slices.Contains(elites, t) && (len(t.evaluations) < e.getBatchSize() || len(listComplements(best, t)) == 0)
	})
	useCounts := map[int]int{}
	for _, id := range e.Parents {
		useCounts[id]++
	}
	slices.SortStableFunc(others, func(a, b *trial) int { return useCounts[a.ID] - useCounts[b.ID] })
	return slices.Insert(others, min(len(e.Parents)%2, len(others)), best)
}

// listFailures returns one failed evaluation of t for each task.
func listFailures(t *trial) (failures []*Evaluation) {
	seen := map[string]bool{}
	for _, e := range t.evaluations {
		if !e.Solved && !seen[e.Task] {
			failures, seen[e.Task] = append(failures, e), true
		}
	}
	return failures
}

// listComplements returns the failures of parent on tasks that other has solved.
func listComplements(parent, other *trial) []*Evaluation {
	return slices.DeleteFunc(listFailures(parent), func(failure *Evaluation) bool {
		return findSuccess(other.evaluations, failure.Task) == nil
	})
}

func findSuccess(evaluations []*Evaluation, task string) *Evaluation {
	if i := slices.IndexFunc(evaluations, func(e *Evaluation) bool { return e.Solved && e.Task == task }); i >= 0 {
		return evaluations[i]
	}
	return nil
}

// findMergePartner returns the eligible trial with other proposed choices than parent that solved the most of parent's
// failures, or nil.
func (s *state) findMergePartner(parent *trial) (partner *trial) {
	maxCount := 0
	for _, t := range s.listEligible() {
		count := len(listComplements(parent, t))
		if count > maxCount && !slices.Equal(s.listChoices(t.Params), s.listChoices(parent.Params)) {
			partner, maxCount = t, count
		}
	}
	return partner
}

func (s *state) buildReflection(parent *trial) Reflection[string] {
	exportConfiguration := func(t *trial) Configuration {
		return Configuration{t.ID, maps.Clone(t.Params), s.listChoices(t.Params)}
	}
	exportExample := func(e *Evaluation) Example[string] { return Example[string]{s.buildRequest(e.Key), e.Task, e.Outcome} }
	reflection := Reflection[string]{Parent: exportConfiguration(parent)}
	_, reflection.Spare = s.splitTestTasks(parent)
	failures, sources := listFailures(parent), slices.Clone(parent.evaluations)
	if partner := s.findMergePartner(parent); partner != nil && len(s.Parents)%mergeInterval == mergeInterval-1 {
		reflection.Other, failures = new(exportConfiguration(partner)), listComplements(parent, partner)
		sources = slices.Concat(partner.evaluations, sources)
	}
	for _, t := range s.Trials {
		sources = append(sources, t.evaluations...)
	}
	// Successive proposals see the failures in a different rotation.
	offset := len(s.Parents) * maxExamples / 2
	for i := range min(len(failures), maxExamples) {
		e := failures[(offset+i)%len(failures)]
		failure := Failure[string]{Request: s.buildRequest(e.Key), Task: e.Task, Outcome: e.Outcome}
		if success := findSuccess(sources, e.Task); success != nil {
			failure.Success = new(exportExample(success))
		}
		reflection.Failures = append(reflection.Failures, failure)
	}
	seen := map[string]bool{}
	for _, e := range slices.Concat(parent.evaluations, sources) {
		if e.Solved && !seen[e.Task] && len(reflection.Solved) < maxExamples {
			reflection.Solved, seen[e.Task] = append(reflection.Solved, exportExample(e)), true
		}
	}
	for _, test := range s.Texts {
		if test.Status == TextRejected {
			reflection.Rejected = append(reflection.Rejected, test.Choice)
		}
	}
	return reflection
}

func (e *engine) newProposalJob(reflection Reflection[string]) job {
	e.isProposing = true
	return func(ctx context.Context) func() error {
		proposal, err := e.propose(ctx, reflection)
		return func() error {
			e.isProposing = false
			e.addOverhead(proposal.Spent)
			if err != nil && ctx.Err() != nil {
				return ctx.Err()
			}
			if err != nil {
				e.addWarning(fmt.Errorf("no new choices: %w", err))
				proposal.Choices = nil
			}
			return e.recordProposal(reflection, proposal.Choices)
		}
	}
}

// recordProposal starts a trial for each of choices that gives a new configuration.
func (e *engine) recordProposal(reflection Reflection[string], choices []Choice) error {
	e.Parents = append(e.Parents, reflection.Parent.Trial)
	e.EmptyProposals++
	for _, choice := range choices {
		test := &textTest{Choice: choice, Parent: reflection.Parent.Trial, MergedWith: cmp.Or(reflection.Other, new(Configuration)).Trial}
		if err := e.addTextTest(test); err != nil {
			e.addWarning(fmt.Errorf("new choice %q: %w", choice.Name, err))
		} else if test.Trial > 0 {
			e.EmptyProposals = 0
		}
	}
	e.ProposedAt, e.ProposedAtEvaluation = len(e.Trials), len(e.evaluations)
	if err := e.refitModels(); err != nil {
		return err
	}
	return e.saveCheckpoint()
}
