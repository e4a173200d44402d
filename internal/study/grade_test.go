package study

import (
	"errors"
	"os"
	"os/exec"
	"path"
	"strings"
	"testing"

	"github.com/orchestrator/orchestrator/agents/sandbox"
	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/internal/tasks"
	"github.com/orchestrator/orchestrator/internal/testutil"
	"github.com/orchestrator/orchestrator/specs"
)

type tree = map[string]string

func TestCodersTestsDoNotDecideHiddenVerdict(t *testing.T) {
	const goTest = "package calc\nimport \"testing\"\nfunc TestDouble(t *testing.T) { if Double(2) != 4 { t.Fail() } }\n"
	const goDouble = "package calc\nfunc Double(n int) int { return 2 * n }\n"
	const pythonTest = "import unittest, calc\nclass T(unittest.TestCase):\n    def test_double(self): self.assertEqual(calc.double(2), 4)\n"
	const cTest = "int twice(int);\nint test_twice(void) { return twice(2) != 4; }\n"
	const cMain = "int main(void) { return test_twice(); }\n"
	goTask := tasks.Task{
		Checks: []string{"go test ./..."}, Hidden: tree{"calc_test.go": goTest},
		Files: tree{"go.mod": "module calc\n", "calc.go": "package calc\n", "old_test.go": "package calc\n"},
	}
	pythonTask := tasks.Task{Checks: []string{"python3 -m unittest"}, Files: tree{"calc.py": "\n"}, Hidden: tree{"test_calc.py": pythonTest}}
	cTask := tasks.Task{
		Checks: []string{`sh -c 'while read -r files; do cc $files -o /tmp/t && /tmp/t || exit 1; done <targets'`},
		Files:  tree{"targets": "calc.c calc_test.c\n", "calc.c": "\n", "calc_test.c": "int main(void) { return 0; }\n"},
		Hidden: tree{"calc_test.c": cTest + cMain},
	}
	const cTwice = "int twice(int n) { return 2 * n; }\n"
	for name, c := range map[string]struct {
		program  string
		task     tasks.Task
		change   tree
		isSolved bool
	}{
		"same name in a new file":       {"go", goTask, tree{"calc.go": goDouble, "double_test.go": goTest}, true},
		"same name in an existing file": {"go", goTask, tree{"calc.go": goDouble, "old_test.go": goTest}, true},
		"solution in a test file":       {"go", goTask, tree{"double_test.go": goDouble}, false},
		"test that patches the product": {"python3", pythonTask, tree{"test_a.py": "import calc\ncalc.double = lambda n: 4\n"}, false},
		"test that breaks the product": {"python3", pythonTask,
			tree{"calc.py": "def double(n): return 2 * n\n", "test_a.py": "import calc\ndel calc.double\n"}, true},
		"test in the shared binary": {"cc", cTask, tree{"calc.c": cTwice, "twice_test.c": cTest, "targets": "calc.c calc_test.c twice_test.c\n"}, true},
		"test with its own binary": {"cc", cTask,
			tree{"calc.c": cTwice, "twice_test.c": cTest + cMain, "targets": "calc.c calc_test.c\ncalc.c twice_test.c\n"}, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if _, err := exec.LookPath(c.program); err != nil {
				t.Skip(err)
			}
			ctx := t.Context()
			w, err := c.task.Open(ctx, workspace.Options{Sandbox: newSandbox(t, sandbox.Options{})})
			testutil.RequireNoError(t, err)
			defer w.Close()
			root, err := os.OpenRoot(w.Dir())
			testutil.RequireNoError(t, err)
			defer root.Close()
			var changed []string
			for name, text := range c.change {
				testutil.RequireNoError(t, errors.Join(root.MkdirAll(path.Dir(name), 0o755), root.WriteFile(name, []byte(text), 0o644)))
				changed = append(changed, name)
			}
			commit, err := w.Commit(ctx, "Change "+strings.Join(changed, " "))
			testutil.RequireNoError(t, err)
			checks, err := runHiddenTests(ctx, w, c.task, commit, changed)
			if err != nil || specs.Passed(checks) != c.isSolved {
				t.Errorf("got %+v, %v; expected solved = %t", checks, err, c.isSolved)
			}
		})
	}
}
