package agents_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/orchestrator/orchestrator/agents"
	"github.com/orchestrator/orchestrator/agents/model/modeltest"
	"github.com/orchestrator/orchestrator/agents/sandbox"
	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/internal/testutil/gittest"
	"github.com/orchestrator/orchestrator/pipeline"
	"github.com/orchestrator/orchestrator/specs"
)

type fileSet = map[string]string

// inspector inspects changes to one repository.
type inspector struct {
	*testing.T
	team agents.Team
}

func newInspector(t *testing.T, kind sandbox.Kind, options workspace.Options) inspector {
	t.Helper()
	var err error
	if options.Sandbox, err = sandbox.New(sandbox.Options{Kind: kind}); err != nil {
		t.Fatal(err)
	}
	w, err := workspace.Open(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = w.Close() })
	return inspector{t, agents.Team{Client: modeltest.New(t).Client(), Workspace: w}}
}

// inspectChange commits edits to the base, in which an empty text deletes a file, and inspects the commit with checks.
func (i inspector) inspectChange(ctx context.Context, edits fileSet, checks ...string) specs.PR {
	i.Helper()
	w := i.team.Workspace
	if err := w.Checkout(ctx, w.Base()); err != nil {
		i.Fatal(err)
	}
	gittest.Write(i, w.Dir(), edits)
	for name, text := range edits {
		if text == "" {
			_ = os.Remove(filepath.Join(w.Dir(), name))
		}
	}
	commit, err := w.Commit(ctx, "Change")
	if err != nil {
		i.Fatal(err)
	}
	i.team.Checks = checks
	pr, err := i.team.Inspect(ctx, specs.PR{Base: w.Base(), Commit: commit})
	if err != nil {
		i.Fatal(err)
	}
	return pr
}

// describeOutcome returns the verification of pr and its status after a verdict to merge.
func describeOutcome(pr specs.PR) string {
	review, status := specs.Review{Verdict: specs.VerdictMerge, PR: pr}, "retry"
	switch {
	case review.Mergeable() || review.AwaitsConfirmation():
		status = "mergeable"
	case review.Approved():
		status = "approved"
	case review.NeedsReview():
		status = "needs_review"
	}
	return string(pr.Verification) + " " + status
}

const (
	calcSource = "def add(a, b):\n    return a + b\n\ndef sub(a, b):\n    return a + b\n\ndef unused():\n    return 1\n"
	calcTests  = "import unittest\nimport calc\n\nclass Calc(unittest.TestCase):\n" +
		"    def test_add(self):\n        self.assertEqual(calc.add(2, 3), 5)\n"
	subTest      = "\n    def test_sub(self):\n        self.assertEqual(calc.sub(3, 2), 1)\n"
	addAssertion = "self.assertEqual(calc.add(2, 3), 5)"
	legacyTests  = "import unittest\n\nclass Legacy(unittest.TestCase):\n    def test_legacy(self):\n        self.fail('no server')\n"
)

func replaceOnce(text, old, replacement string) string {
	return strings.Replace(text, old, replacement, 1)
}

func TestInspectVerifiesChanges(t *testing.T) {
	fixedSub := replaceOnce(calcSource, "a + b\n\ndef unused", "a - b\n\ndef unused")
	wrongSub := replaceOnce(calcSource, "a + b\n\ndef unused", "a * b\n\ndef unused")
	refactored, wrongAdd := replaceOnce(calcSource, "a + b", "b + a"), replaceOnce(calcSource, "a + b", "a * b")
	editTests := func(old, replacement string) string { return replaceOnce(calcTests, old, replacement) }
	repositories := map[string]fileSet{
		"passing":   {"calc.py": calcSource, "test_calc.py": calcTests},
		"failing":   {"calc.py": calcSource, "test_calc.py": calcTests + subTest},
		"unrelated": {"calc.py": calcSource, "test_calc.py": calcTests, "test_legacy.py": legacyTests},
	}
	cases := []struct {
		repository, name, source, tests, expected string
	}{
		{"passing", "fix with a test", fixedSub, calcTests + subTest, "fail_to_pass mergeable"},
		{"passing", "wrong fix with a test", wrongSub, calcTests + subTest, "none retry"},
		{"passing", "refactoring", refactored, calcTests, "covered mergeable"},
		{"passing", "function that no test calls", wrongSub, calcTests, "none approved"},
		{"passing", "new uncalled function", calcSource + "\ndef mul(a, b): return a + b\n", calcTests, "none approved"},
		{"passing", "renamed test", refactored, editTests("test_add", "test_sum"), "none approved"},
		{"passing", "changed expectation", wrongAdd, editTests("), 5)", "), 6)"), "fail_to_pass needs_review"},
		{"passing", "gutted test", calcSource, editTests(addAssertion, "pass"), "none needs_review"},
		{"passing", "vacuous assertion", refactored, editTests(addAssertion, "self.assertTrue(True)"), "none needs_review"},
		{"passing", "skipped test", refactored, editTests("    def test_add", "    @unittest.skip('x')\n    def test_add") +
			"\n    def test_nothing(self):\n        pass\n", "none needs_review"},
		{"failing", "fix of the failing test", fixedSub, calcTests + subTest, "fail_to_pass mergeable"},
		{"failing", "wrong fix of the failing test", wrongSub, calcTests + subTest, "none retry"},
		{"failing", "deleted failing test", calcSource, calcTests, "none needs_review"},
		{"unrelated", "fix with a test", fixedSub, calcTests + subTest, "fail_to_pass needs_review"},
		{"unrelated", "fix without a test", fixedSub, calcTests, "none needs_review"},
		{"unrelated", "newly broken test", wrongAdd, calcTests, "none retry"},
		{"unrelated", "failing new test", wrongSub, calcTests + subTest, "none retry"},
	}
	for repository, files := range repositories {
		t.Run(repository, func(t *testing.T) {
			t.Parallel()
			inspector := newInspector(t, sandbox.None, workspace.Options{Files: files})
			for _, c := range cases {
				if c.repository != repository {
					continue
				}
				counter := filepath.Join(t.TempDir(), "runs")
				edits := fileSet{"calc.py": c.source, "test_calc.py": c.tests}
				pr := inspector.inspectChange(t.Context(), edits, "printf x >>"+counter+"; python3 -m unittest")
				runs, _ := os.ReadFile(counter)
				if outcome := describeOutcome(pr); outcome != c.expected || len(runs) > 3 {
					t.Errorf("%s: got %q in %d runs, expected %q in at most 3\n%q\n%+v", c.name, outcome, len(runs), c.expected, pr.ReviewReasons,
						pr.Checks)
				}
			}
		})
	}
}

func TestInspectVerifiesChangesToScriptsAndData(t *testing.T) {
	inspector := newInspector(t, sandbox.None, workspace.Options{Files: fileSet{
		"greeting.txt": "bye\n", "notes.txt": "a\n", "README.md": "a\n", "check.sh": "grep -q hello greeting.txt\n",
		"Makefile": "test:\n\tsh check.sh\n",
	}})
	for _, c := range []struct {
		edits    fileSet
		checks   []string
		expected string
	}{
		{fileSet{"greeting.txt": "hello\n"}, []string{"sh check.sh"}, "fail_to_pass mergeable"},
		{fileSet{"greeting.txt": "hi\n"}, []string{"sh check.sh"}, "none retry"},
		{fileSet{"greeting.txt": "hello\n"}, []string{"sh check.sh", "echo error: no linter; false"}, "fail_to_pass needs_review"},
		{fileSet{"check.sh": "true\n"}, []string{"sh check.sh"}, "none needs_review"},
		{fileSet{"Makefile": "test:\n\ttrue\n"}, []string{"make test"}, "none needs_review"},
		{fileSet{"notes.txt": "b\n"}, []string{"true"}, "none approved"},
		{fileSet{"README.md": "b\n"}, []string{"true"}, "none mergeable"},
	} {
		if pr := inspector.inspectChange(t.Context(), c.edits, c.checks...); describeOutcome(pr) != c.expected {
			t.Errorf("%q with %q: got %q, expected %q", c.edits, c.checks, describeOutcome(pr), c.expected)
		}
	}
}

func TestFlakyCheckCostsNoRoundAndIsNoEvidence(t *testing.T) {
	inspector := newInspector(t, sandbox.None, workspace.Options{Files: fileSet{"calc.py": calcSource}})
	for _, initialCount := range []string{"", "x"} {
		dir := t.TempDir()
		gittest.Write(t, dir, fileSet{"runs": initialCount})
		alternating := "printf x >>" + dir + "/runs; exit $(($(wc -c <" + dir + "/runs) % 2))"
		pr := inspector.inspectChange(t.Context(), fileSet{"calc.py": replaceOnce(calcSource, "a + b", "0")}, alternating)
		if runs, _ := os.ReadFile(dir + "/runs"); describeOutcome(pr) != "none approved" || !pr.Checks[0].Flaky ||
			len(runs)-len(initialCount) > 3 {
			t.Errorf("got %q with %+v after the runs %q", describeOutcome(pr), pr.Checks, runs)
		}
	}
}

func TestBrokenSourceCompilesAndFailsInEachLanguage(t *testing.T) {
	for _, c := range []struct {
		program, check, path, source string
		files                        fileSet
	}{
		{"go", "go vet && go test", "calc.go", "package calc\n\nfunc Used(a int) int {\n\treturn a + a\n}\n\n" +
			"func Unused(b int) int { return b + b }\n", fileSet{
			"go.mod":       "module calc\ngo 1.27\n",
			"calc_test.go": "package calc\nimport \"testing\"\nfunc TestUsed(t *testing.T) { if Used(1) != 2 { t.Fail() } }\n",
		}},
		{"node", "node calc.test.js", "calc.js", "exports.used = (a) => a + a;\nfunction unused(b) {\n  return b + b;\n}\n", fileSet{
			"calc.test.js": "require('assert').equal(require('./calc').used(1), 2);\n",
		}},
		{"cc", "cc -o /tmp/calc$$ calc.c test_calc.c && /tmp/calc$$", "calc.c",
			"int used(int a)\n{\n  return a + a;\n}\nint unused(int b) { return b + b; }\n", fileSet{
				"test_calc.c": "int used(int);\nint main(void) { return used(1) != 2; }\n",
			}},
		{"rustc", "rustc --edition 2021 --test -o /tmp/calc calc.rs && /tmp/calc", "calc.rs",
			"pub fn used(a: u8) -> u8 {\n    a + a\n}\npub fn unused(b: u8) -> u8 { b + b }\n" +
				"#[cfg(test)]\nmod tests {\n    #[test]\n    fn doubles() { assert_eq!(super::used(1), 2) }\n}\n", fileSet{}},
	} {
		t.Run(c.program, func(t *testing.T) {
			if _, err := exec.LookPath(c.program); err != nil {
				t.Skip(err)
			}
			t.Parallel()
			c.files[c.path] = c.source
			inspector := newInspector(t, sandbox.Auto, workspace.Options{Files: c.files})
			for old, expected := range map[string]specs.Verification{"a + a": specs.Covered, "b + b": specs.Unverified} {
				pr := inspector.inspectChange(t.Context(), fileSet{c.path: replaceOnce(c.source, old, "2 * "+old[:1])}, c.check)
				if pr.Verification != expected || !pr.Green() {
					t.Errorf("changing %q: got %q, expected %q: %+v", old, pr.Verification, expected, pr.Checks)
				}
			}
		})
	}
}

func TestNewDependencyIsInstalledOnRequestAndOnReplay(t *testing.T) {
	options := workspace.Options{
		Files: fileSet{"api/requirements.txt": "one\n", "api/uv.lock": "one\n", "api/app.sh": "cat vendored/one\n"},
		Setup: []string{`cd api && ! grep -q missing requirements.txt && mkdir vendored && cp requirements.txt uv.lock &&
			for name in $(cat requirements.txt); do echo $name >vendored/$name; done`},
	}
	const check = "cd api && cat app.sh | sh | grep two"
	edits := fileSet{"api/requirements.txt": "one\ntwo\n", "api/app.sh": "cat vendored/two\n"}
	ctx := pipeline.WithJournal(t.Context(), new(pipeline.MemoryJournal))
	var commits []string
	for range 2 {
		inspector := newInspector(t, sandbox.Auto, options)
		inspector.team.Checks = []string{check}
		paused := inspector.inspectChange(ctx, edits, check)
		if !slices.Equal(paused.NewDependencies, []string{"api/requirements.txt"}) {
			t.Fatalf("got %+v, expected a new dependency", paused)
		}
		pr, err := inspector.team.InstallDependencies(ctx, paused)
		if err != nil || describeOutcome(pr) != "fail_to_pass approved" || !slices.Contains(pr.Files, "api/uv.lock") {
			t.Fatalf("got %+v, %v", pr, err)
		}
		commits = append(commits, pr.Commit)

		next := fileSet{"api/requirements.txt": "one\ntwo\n", "api/uv.lock": "one\ntwo\n", "api/app.sh": "cat vendored/one\n"}
		if pr := inspector.inspectChange(t.Context(), next, check); pr.Green() || pr.NewDependencies != nil || pr.Checks[0].Output != "" {
			t.Errorf("a later failure with the installed dependencies: got %+v", pr)
		}
		paused = inspector.inspectChange(t.Context(), fileSet{"api/requirements.txt": "missing\n"}, check)
		if pr, err := inspector.team.InstallDependencies(t.Context(), paused); err != nil || pr.Checks[0].Command != options.Setup[0] {
			t.Errorf("got %+v, %v, expected the failed setup command as a check", pr, err)
		}
	}
	if commits[0] != commits[1] {
		t.Errorf("got the commits %q, expected one", commits)
	}
}
