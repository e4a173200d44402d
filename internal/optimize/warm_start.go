package optimize

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/internal/chart"
	"github.com/orchestrator/orchestrator/optimizer"
	"github.com/orchestrator/orchestrator/store"
)

// WarmStart appends to p.Imported the evaluations of source, which is the path of a CSV file or the
// ID of a search, and returns a line that reports their number. It skips evaluations that do not fit
// p's space, and fails if none does.
func (p *Plan) WarmStart(ctx context.Context, db *store.Store, source string) (report string, err error) {
	var evaluations []evaluation
	if _, statErr := os.Stat(source); statErr == nil || strings.ContainsAny(source, "./") {
		evaluations, err = readCSV(source, p.Space)
	} else {
		evaluations, err = loadEvaluations(ctx, db, source)
	}
	if err != nil {
		return "", fmt.Errorf("--warm-start: %w", err)
	}
	opt, err := p.Space.newOptimizer(p.Options)
	if err != nil {
		return "", err
	}
	var firstErr error
	importedCount, duplicateCount := 0, 0
	defaults, earlierCounts := p.Space.selectNewDefaults(evaluations), map[string]int{}
	for _, e := range p.Imported {
		earlierCounts[e.formatKey()]++
	}
	for _, e := range evaluations {
		e = p.Space.adaptEvaluation(e, defaults)
		if key := e.formatKey(); earlierCounts[key] > 0 { // a search's results include those that it imported
			earlierCounts[key]--
			duplicateCount++
			continue
		}
		if err := importEvaluation(opt, e); err != nil {
			firstErr = cmp.Or(firstErr, err)
			continue
		}
		p.Imported = append(p.Imported, e)
		importedCount++
	}
	if importedCount+duplicateCount == 0 {
		return "", fmt.Errorf("--warm-start: %s has no usable evaluation: %w", source, cmp.Or(firstErr, errors.New("it is empty")))
	}
	report = fmt.Sprintf("imported %s from %s", chart.FormatCount(importedCount, "evaluation"), source)
	if len(defaults) > 0 {
		report += "; assumed the default of " + strings.Join(slices.Sorted(maps.Keys(defaults)), ", ")
	}
	if duplicateCount > 0 {
		report += fmt.Sprintf("; skipped %d that an earlier source has too", duplicateCount)
	}
	if firstErr != nil {
		report += fmt.Sprintf("; skipped %d, the first because %v", len(evaluations)-importedCount-duplicateCount, firstErr)
	}
	return report, nil
}

// formatKey returns text that is equal for two evaluations of one point with the same objective.
func (e evaluation) formatKey() string {
	return fmt.Sprint(string(encodeJSON(e.Params)), e.Result.Objective, e.Result.Failure == nil)
}

// selectNewDefaults returns the defaults of the parameters that none of evaluations has.
func (s Space) selectNewDefaults(evaluations []evaluation) optimizer.Params {
	defaults := maps.Clone(s.Defaults)
	for _, e := range evaluations {
		for name := range e.Params {
			delete(defaults, name)
		}
	}
	return defaults
}

// loadEvaluations returns the imported and the finished evaluations of the search whose ID starts with prefix.
func loadEvaluations(ctx context.Context, db *store.Store, prefix string) ([]evaluation, error) {
	id, plan, err := loadPlan(ctx, db, prefix)
	if err != nil {
		return nil, fmt.Errorf("%q is neither a file nor the ID of a search: %w", prefix, err)
	}
	trials, err := db.Trials(ctx, id)
	if err != nil {
		return nil, err
	}
	evaluations := plan.Imported
	for _, t := range trials {
		e, err := decodeTrial(t)
		if err != nil {
			return nil, fmt.Errorf("read search %s: trial %d: %w", id, t.Number, err)
		}
		if t.State.Finished() {
			evaluations = append(evaluations, e)
		}
	}
	return evaluations, nil
}

// adaptEvaluation fills in what e lacks because s has grown: a new parameter takes its value in defaults, and a
// new descriptor the value that the command reported before it was declared.
func (s Space) adaptEvaluation(e evaluation, defaults optimizer.Params) evaluation {
	params := optimizer.Params{}
	maps.Copy(params, defaults)
	maps.Copy(params, e.Params)
	e.Params = params
	for _, d := range s.Descriptors {
		var value *float64
		if json.Unmarshal(e.Result.Extra[descriptorPrefix+d.Name], &value) != nil || value == nil {
			continue
		}
		descriptors := map[string]float64{d.Name: *value}
		maps.Copy(descriptors, e.Result.Descriptors)
		e.Result.Descriptors = descriptors
		delete(e.Result.Extra, descriptorPrefix+d.Name)
	}
	return e
}

// createOptimizer returns the initial state of p's search.
func (p *Plan) createOptimizer() (*optimizer.Optimizer, error) {
	opt, err := p.Space.newOptimizer(p.Options)
	if err != nil {
		return nil, err
	}
	for _, e := range p.Imported {
		if err := importEvaluation(opt, e); err != nil {
			return nil, err
		}
	}
	return opt, nil
}

func importEvaluation(opt *optimizer.Optimizer, e evaluation) error {
	if e.Result.Failure == nil {
		_, err := opt.Observe(e.Params, e.Result.Outcome)
		return err
	}
	trial, err := opt.Add(e.Params)
	if err != nil {
		return err
	}
	return opt.Fail(trial.ID)
}
