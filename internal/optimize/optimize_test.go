package optimize_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/orchestrator/orchestrator/internal/command"
	"github.com/orchestrator/orchestrator/internal/optimize"
	"github.com/orchestrator/orchestrator/internal/testutil"
	"github.com/orchestrator/orchestrator/optimizer"
	"github.com/orchestrator/orchestrator/store"
	"github.com/orchestrator/orchestrator/store/storetest"
)

func writeSpace(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "space.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestBadSpaceNamesItsCause(t *testing.T) {
	const x = "params: {x: {min: 0, max: 1}}\n"
	for text, expected := range map[string]string{
		"":                                                "no parameters",
		"params: {x: {max: 1}}":                           `parameter "x": expected both min and max, or choices`,
		"params: {x: {min: 0, choices: [a]}}":             "has both choices and min or max",
		"params:\n  x:\n    choices: a, b":                ":3: params.x.choices: expected a list in brackets",
		"params: {x: {min: 0, mx: 1}}":                    `:1: unknown key "mx"`,
		"params: {x: {min: 0, max: 1, log: on}}":          "above 0 on a log scale",
		"params: {x: {choices: [a], when: {y: 1}}}":       `there is no parameter "y"`,
		"params: {x: {choices: [a], when: {y: 1, z: 2}}}": "when names 2 parameters",
		x + "descriptors: {u: {bins: 3}}":                 "expected both min and max, or edges",
		x + "descriptors: {u: {min: 0, max: 1, bins: 0}}": "bins is 0",
		x + "descriptors: {u: {edges: [2, 1]}}":           "order",
		x + "direction: down":                             `invalid direction "down"`,
		x + "constraints: ['x + y < 1']":                  `expected a number or the name of a parameter at "y < 1"`,
		x + "constraints: ['x > 2']":                      "found no point that satisfies",
		"params: {x: {min: low, max: 1}}":                 ":1: params.x.min: expected a number",
		"params: {x: {min: 0, max: 1, step: 0}}":          "step is 0",
		"params: {x: {min: 0, max: 1, default: 2}}":       `invalid default: parameter "x" is "2"`,
		"params: {x: {text: a, default: b}}":              "expected text alone",
	} {
		if _, err := optimize.LoadSpace(writeSpace(t, text)); err == nil || !strings.Contains(err.Error(), expected) || !strings.Contains(err.Error(), "space.yaml") {
			t.Errorf("%s: got %v, expected %q", text, err, expected)
		}
	}
}

// A search evaluates the same points, each once, however often it is interrupted.
func TestInterruptedSearchEqualsAnUninterruptedOne(t *testing.T) {
	const evals = 16
	db := storetest.Open(t, storetest.SQLite(t))
	file := writeSpace(t, "params: {x: {min: -1, max: 1}}\ndescriptors: {u: {min: -1, max: 1, bins: 3}}")
	script := `IFS=':}' read -r _ x _; [ $ORCHESTRATOR_TRIAL != 5 ] && echo "{\"objective\": $x, \"descriptors\": {\"u\": $x}}"`
	search := func(stops map[int]bool) string {
		plan, err := optimize.NewPlan(file, []string{"sh", "-c", script}, optimizer.Options{Seed: 3})
		if err != nil {
			t.Fatal(err)
		}
		var table bytes.Buffer
		for reported := 0; reported < evals; {
			ctx, cancel := context.WithCancel(context.Background())
			var s *optimize.Search
			if reported == 0 {
				s, err = optimize.Start(ctx, db, plan)
			} else {
				s, err = optimize.Resume(ctx, db, plan, false)
			}
			if err != nil {
				t.Fatal(err)
			}
			err = s.Run(optimize.Limits{Evals: evals}, func(e optimize.Event) {
				if reported++; e.TrialID != reported {
					t.Errorf("trial %d came as number %d", e.TrialID, reported)
				}
				if stops[reported] {
					cancel()
				}
			})
			cancel()
			table.Reset()
			if err = errors.Join(err, s.WriteCSV(&table)); err != nil && !errors.Is(err, context.Canceled) {
				t.Fatal(err)
			}
		}
		return table.String()
	}
	expected := search(nil)
	if !strings.Contains(expected, ",failed,") {
		t.Fatalf("no trial failed:\n%s", expected)
	}
	for _, stops := range []map[int]bool{{1: true, 2: true}, {9: true, 12: true, 15: true}} {
		if diff := cmp.Diff(expected, search(stops)); diff != "" {
			t.Errorf("stopped after %v:\n%s", stops, diff)
		}
	}
}

func TestProgressKeepsFailuresAsText(t *testing.T) {
	for _, terminal := range []bool{false, true} {
		var out strings.Builder
		p := optimize.NewProgress(&out, terminal, optimize.Summary{Evals: 2}, 5)
		p.Report(optimize.Event{Outcome: optimizer.Outcome{Objective: 0.5}})
		p.Report(optimize.Event{Failure: &command.Failure{Reason: "bad\x1b[2J"}})
		if got := out.String(); strings.Contains(got, "\x1b[2J") || !strings.Contains(got, "failed: bad") || strings.Contains(got, "\r") != terminal {
			t.Errorf("terminal %v: got %q", terminal, got)
		}
	}
}

func TestEncodeParamsKeepsNumberTypes(t *testing.T) {
	for entry, expected := range map[string]string{
		"{min: 0.1, max: 1.0}":           "1.0",
		"{min: 0, max: 1}":               "1.0",
		"{min: 0, max: 1, step: 0.5}":    "1.0",
		"{min: 0.0, max: 4.0, step: 1}":  "1.0",
		"{choices: [0.5, 1.0]}":          "1.0",
		"{choices: [1.0, 2.0]}":          "1.0",
		"{choices: [1e0, sqrt]}":         "1.0",
		"{choices: [0.5, 1]}":            "1",
		"{min: 1, max: 9, step: 2}":      "1",
		"{min: 1.0, max: 9, int: true}":  "1",
		"{min: '1', max: 1_0, int: yes}": "1",
	} {
		space, err := optimize.LoadSpace(writeSpace(t, "params: {x: "+entry+"}"))
		got := string(space.EncodeParams(optimizer.Params{"x": optimizer.Number(1), "prompt": optimizer.Text("1")}))
		if err != nil || got != `{"prompt":"1","x":`+expected+"}" {
			t.Errorf("%s: got %s, %v; expected x to be %s", entry, got, err, expected)
		}
	}
}

// runOnce returns the event of one evaluation that prints line.
func runOnce(t *testing.T, db *store.Store, line string) (event optimize.Event) {
	t.Helper()
	file := writeSpace(t, "params: {x: {min: 0, max: 1}}\ndescriptors: {u: {min: 0, max: 1}}")
	plan, err := optimize.NewPlan(file, []string{"echo", line}, optimizer.Options{})
	if err != nil {
		t.Fatal(err)
	}
	search, err := optimize.Start(t.Context(), db, plan)
	if err != nil {
		t.Fatal(err)
	}
	if err := search.Run(optimize.Limits{Evals: 1}, func(e optimize.Event) { event = e }); err != nil && !errors.Is(err, optimize.ErrKeepsFailing) {
		t.Fatal(err)
	}
	return event
}

func TestInvalidResultIsAFailure(t *testing.T) {
	db := storetest.Open(t, storetest.SQLite(t))
	const valid = `{"objective": 1, "descriptors": {"u": 0}, `
	for line, expected := range map[string]string{
		`{"objective": NaN}`:                           `"objective" is NaN`,
		`{"objective": "1"}`:                           "expected a number",
		`{"objective": 1e999}`:                         "expected a number",
		`{"objective": 1}`:                             `descriptor "u" is missing`,
		`{"objective": 1, "descriptors": {"u": -inf}}`: `descriptor "u" is NaN, infinite`,
		valid + `"cost": "3 usd"}`:                     `"cost" has a value of the wrong type (string)`,
		valid + `"cost": -1}`:                          "cost is -1",
		valid + `"constraints": {"g": NaN}}`:           `constraint "g" is NaN`,
		valid + `"constraints": {"g": true}}`:          `constraint "g" is true: expected a number`,
		valid + `"constraints": [1]}`:                  `"constraints" has a value of the wrong type (array)`,
	} {
		if failure := runOnce(t, db, line).Failure; failure == nil || !strings.Contains(failure.Reason, expected) {
			t.Errorf("%s: got %v, expected a failure with %q", line, failure, expected)
		}
	}
}

func TestWarmStartReadsSpreadsheetVariants(t *testing.T) {
	file := writeSpace(t, "params: {x: {min: 0, max: 1}, mode: {choices: [=a, true, 2.0]}}")
	importCSV := func(text string) (optimize.Plan, error) {
		plan, err := optimize.NewPlan(file, []string{"true"}, optimizer.Options{})
		if err == nil {
			_, err = plan.WarmStart(t.Context(), nil, writeSpace(t, text))
		}
		return plan, err
	}
	const original = "trial,status,objective,params.mode,params.x\n1,done,0.5,'=a,0.25\n2,failed,,true,1.0\n3,done,-1,2.0,0\n"
	expected, err := importCSV(original)
	if err != nil || len(expected.Imported) != 3 {
		t.Fatalf("imported %d evaluations: %v", len(expected.Imported), err)
	}
	for _, text := range []string{
		"\ufeff" + strings.ReplaceAll(original, "\n", "\r\n"),
		"Results\n" + strings.ReplaceAll(original, ",", ";") + ";;;;\n",
		strings.ReplaceAll(original, ",", "\t"),
		strings.NewReplacer("objective", " Objective", "params.", "", "true", "TRUE", "2.0", "2").Replace(original),
	} {
		got, err := importCSV(text)
		if diff := cmp.Diff(expected.Imported, got.Imported, cmpopts.EquateComparable(optimizer.Value{})); err != nil || diff != "" {
			t.Errorf("%q: %v\n%s", text, err, diff)
		}
	}
	for text, message := range map[string]string{
		"objective,x,mood\n1,0,2\n":   `the parameter "mode" has no column, and the column "mood" is unknown`,
		"x,mode\n":                    `no row has an "objective" column`,
		"objective;x;mode\n0,5;0;2\n": `:2: column "objective": invalid number "0,5"`,
		"objective,x,mode\n0,5,0,2\n": ":2: the row has 4 cells",
		"objective,x,mode\n,0,2\n":    "the objective is empty",
		"objective,x,mode\n1,7,2\n":   `no usable evaluation: parameter "x" is "7"`,
	} {
		if _, err := importCSV(text); err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("%q: got %v, expected %q", text, err, message)
		}
	}
}

func TestWarmStartImportsEachEvaluationOnceAndAsItWas(t *testing.T) {
	file := writeSpace(t, "params: {a: {min: 0, max: 1}, b: {min: 0, max: 1, default: 0.5}}")
	plan, err := optimize.NewPlan(file, []string{"true"}, optimizer.Options{})
	testutil.RequireNoError(t, err)
	for _, c := range []struct{ text, expected string }{
		{"objective,a,b\n5,0.1,\n1,0.2,0.3\n1,0.2,0.3\n", `skipped 1, the first because parameter "b" is missing`},
		{"objective,a,b\n1,0.2,0.3\n1,0.2,0.3\n2,0.2,0.3\n", "skipped 2 that an earlier source has too"},
		{"objective,a\n3,0.9\n", "assumed the default of b"},
	} {
		if report, err := plan.WarmStart(t.Context(), nil, writeSpace(t, c.text)); err != nil || !strings.HasSuffix(report, c.expected) {
			t.Errorf("%q: got %q, %v; expected %q", c.text, report, err, c.expected)
		}
	}
	if len(plan.Imported) != 4 {
		t.Errorf("imported %+v, expected 4 evaluations", plan.Imported)
	}
}
