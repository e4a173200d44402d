package tasks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/agents/workspace"
)

// Row is a problem of a benchmark, with its solution.
type Row struct {
	humanEval *humanEvalRow
	swe       *sweRow
}

// sweRow has the columns of SWE-bench that we use.
type sweRow struct {
	ID        string `json:"instance_id"`
	Commit    string `json:"base_commit"`
	Problem   string `json:"problem_statement"`
	Patch     string `json:"patch"`
	TestPatch string `json:"test_patch"`

	FailToPass testList `json:"FAIL_TO_PASS"`
	PassToPass testList `json:"PASS_TO_PASS"`
}

// A testList is a JSON array of test names, or such an array encoded in a string, as SWE-bench publishes it.
type testList []string

func (l *testList) UnmarshalJSON(data []byte) error {
	if encoded, err := decodeText(data); err == nil {
		data = []byte(cmp.Or(encoded, "[]"))
	}
	return json.Unmarshal(data, (*[]string)(l))
}

// ID returns the benchmark's name for the problem.
func (r Row) ID() string {
	if r.swe != nil {
		return r.swe.ID
	}
	return r.humanEval.ID
}

// NeedsRepository reports whether the row starts from a commit, and so needs a Source and Checks.
func (r Row) NeedsRepository() bool { return r.swe != nil }

// Size is the length of the problem and its solution, which is what a model must read and write.
func (r Row) Size() int {
	if r.swe != nil {
		return len(r.swe.Problem) + len(r.swe.Patch)
	}
	return len(r.humanEval.Prompt) + len(r.humanEval.Canonical)
}

// ReadRows reads HumanEvalPack's rows for Python or Go, or rows in the form of SWE-bench's,
// from JSON Lines or a JSON array.
func ReadRows(path string) ([]Row, error) {
	var rows []Row
	seen := idLines{}
	err := forEachRow(path, func(line int, text []byte) error {
		row, err := decodeRow(text)
		if err != nil {
			return err
		}
		rows = append(rows, row)
		return seen.add(row.ID(), line)
	})
	if err != nil {
		return nil, err
	}
	return rows, nil
}

func decodeRow(text []byte) (Row, error) {
	h, s := new(humanEvalRow), new(sweRow)
	err := errors.Join(json.Unmarshal(text, h), json.Unmarshal(text, s))
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return Row{}, fmt.Errorf("%q: expected text in quotes, found a JSON %s", wrong.Field, wrong.Value)
	} else if err != nil {
		return Row{}, fmt.Errorf(`"FAIL_TO_PASS" or "PASS_TO_PASS" is not a list of tests: %w`, err)
	}
	switch {
	case s.ID != "":
		return Row{swe: s}, requireColumns("base_commit", s.Commit, "problem_statement", s.Problem, "patch", s.Patch, "test_patch", s.TestPatch)
	case h.ID == "":
		return Row{}, errors.New(`the row has neither "task_id", as in HumanEvalPack, nor "instance_id", as in SWE-bench; a tasks file needs no import`)
	case h.getLanguage() == nil:
		return Row{}, fmt.Errorf(`"task_id" is %q; only HumanEvalPack's Python/… and Go/… can be imported`, h.ID)
	}
	return Row{humanEval: h}, requireColumns("prompt", h.Prompt, "entry_point", h.Function, "canonical_solution", h.Canonical, "buggy_solution", h.Buggy, "test", h.Test)
}

// requireColumns takes pairs of a column's name and value.
func requireColumns(columns ...string) error {
	for column := range slices.Chunk(columns, 2) {
		if isBlank(column[1]) {
			return fmt.Errorf("%q is missing or empty; export the rows with all their columns", column[0])
		}
	}
	return nil
}

// ImportOptions configure [Import].
type ImportOptions struct {
	Options
	// ShortestFirst orders the rows by [Row.Size], so that a Limit keeps the shortest.
	ShortestFirst bool
	// FromBuggy makes a HumanEvalPack task start from the buggy function instead of from nothing.
	FromBuggy bool
}

// Import turns rows into tasks, and verifies each by running its solution. It calls
// report on each row in turn, and stops if that returns an error.
func Import(ctx context.Context, rows []Row, opts ImportOptions, report func(Verdict) error) error {
	opts.Workspace.Downloads = new(workspace.DownloadCache)
	defer opts.Workspace.Downloads.Close() // a later run removes any remains
	if opts.ShortestFirst {
		rows = slices.SortedStableFunc(slices.Values(rows), func(a, b Row) int { return cmp.Compare(a.Size(), b.Size()) })
	}
	return examineAll(ctx, opts.Options, rows, func(ctx context.Context, row Row) (v Verdict, err error) {
		if s := row.swe; s != nil {
			task := Task{ID: s.ID, Idea: normalizeText(s.Problem), Commit: s.Commit}
			patches := patchPair{terminatePatch(s.Patch), terminatePatch(s.TestPatch)}
			v.Task, err = task.completeFromPatches(ctx, opts.Options, patches, slices.Concat(s.FailToPass, s.PassToPass))
		} else {
			v.Task, err = row.humanEval.buildTask(ctx, opts)
		}
		return v, err
	}, report)
}

// terminatePatch restores a last newline, without which git calls a patch corrupt.
func terminatePatch(patch string) []byte { return []byte(strings.TrimSuffix(patch, "\n") + "\n") }

func normalizeText(text string) string {
	return strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n"))
}
