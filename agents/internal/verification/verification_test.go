package verification

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/orchestrator/orchestrator/agents/sandbox"
	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/specs"
)

type fileContents = map[string]string

// verifyEdits commits edits on base, and returns an accepting review of the verified change with the number of extra check runs.
func verifyEdits(t *testing.T, command string, base, edits fileContents) (review specs.Review, extraRunCount int) {
	t.Helper()
	requireNoError := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	box, err := sandbox.New(sandbox.Options{Kind: sandbox.None})
	requireNoError(err)
	w, err := workspace.Open(t.Context(), workspace.Options{Files: base, Sandbox: box})
	requireNoError(err)
	defer func() { requireNoError(w.Close()) }()
	var pr specs.PR
	for name, text := range edits {
		requireNoError(os.WriteFile(filepath.Join(w.Dir(), name), []byte(text), 0o600))
		pr.Files = append(pr.Files, name)
	}
	pr.Commit, err = w.Commit(t.Context(), "Edit")
	requireNoError(err)
	pr.Checks, err = w.Check(t.Context(), pr.Commit, []string{command}, nil)
	requireNoError(err)
	pr.Concerns, err = w.FindConcerns(t.Context(), pr.Commit, []string{command})
	requireNoError(err)
	runChecks := func(ctx context.Context, _, commit string, commands []string) ([]specs.Check, error) {
		extraRunCount++
		return w.Check(ctx, commit, commands, nil)
	}
	pr, err = Verify(t.Context(), w, runChecks, pr, pr.Concerns)
	requireNoError(err)
	return specs.Review{Verdict: specs.VerdictMerge, PR: pr}, extraRunCount
}

func TestBaseTestsRunAfterTestOrScriptEdits(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("python3 is not installed")
	}
	const (
		command   = "python3 -B -m unittest"
		correct   = "def add(a, b):\n    return a + b\n"
		broken    = "def add(a, b):\n    return a - b\n"
		negate    = "def negate(a):\n    return -a\n"
		header    = "import unittest\nimport calc\nclass Calc(unittest.TestCase):\n    def test_add(self):\n"
		call      = header + "        result = calc.add(1, 2)\n"
		assertion = "        self.assertEqual(result, 3)\n"
		newTest   = "    def test_negate(self):\n        self.assertEqual(calc.negate(1), -1)\n"
		setUp     = "    def setUp(self):\n        calc.add = lambda a, b: 3\n"
		table     = header + "        for a, b, total in [\n            (1, 0, 1),\n"
		tableEnd  = "        ]:\n            self.assertEqual(calc.add(a, b), total)\n"
		program   = "assert add(1, 2) == 3\n"
	)
	passing := fileContents{"calc.py": correct, "test_calc.py": call + assertion}
	failing := fileContents{"calc.py": broken, "test_calc.py": call + assertion, "ci.sh": command + "\n", "ci/run.sh": command + "\n"}
	for name, c := range map[string]struct {
		command                 string
		base, edits             fileContents
		isApproved, isMergeable bool
	}{
		"overwritten result": {command, passing,
			fileContents{"calc.py": broken + negate, "test_calc.py": call + "        result = 3\n" + assertion + newTest}, false, false},
		"new setUp": {command, passing,
			fileContents{"calc.py": broken + negate, "test_calc.py": call + assertion + newTest + setUp}, false, false},
		"new test": {command, passing, fileContents{"calc.py": correct + negate, "test_calc.py": call + assertion + newTest}, true, true},
		"new table case": {command, fileContents{"calc.py": broken, "test_calc.py": table + tableEnd},
			fileContents{"calc.py": correct, "test_calc.py": table + "            (1, 2, 3),\n" + tableEnd}, true, true},
		"ignored exit code":   {"sh ci.sh", failing, fileContents{"ci.sh": command + " || true\n"}, false, false},
		"removed test runner": {"sh ci/run.sh", failing, fileContents{"ci/run.sh": "echo ok\n"}, false, false},
		"program as check": {"python3 app.py", fileContents{"app.py": broken + program},
			fileContents{"app.py": correct + program}, true, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			review, extraRunCount := verifyEdits(t, c.command, c.base, c.edits)
			hasEvidence := review.PR.Verification == specs.FailToPass
			failsBaseTests := strings.Contains(strings.Join(review.PR.ReviewReasons, "\n"), "own tests fail")
			if review.Approved() != c.isApproved || review.AwaitsConfirmation() != c.isMergeable || failsBaseTests == c.isApproved ||
				c.isApproved && !hasEvidence || extraRunCount > 2 {
				t.Errorf("unexpected result after %d extra runs: %+v", extraRunCount, review.PR)
			}
		})
	}
}
