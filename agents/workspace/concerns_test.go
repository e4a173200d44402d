package workspace_test

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/internal/testutil"
	"github.com/orchestrator/orchestrator/specs"
)

var project = files{
	"calc.go": "package calc\n",
	"calc_test.go": `package calc

import "testing"

func TestAdd(t *testing.T) {
	for _, c := range []struct{ a, want int }{
		{1, 2},
	} {
		if Double(c.a) != c.want {
			t.Error("wrong") // explain
		}
	}
}

func ExampleDouble() {
	show(Double(2))
	// Output:
	// 4
}
`,
	"calc.py": "def add(a, b): ...\n",
	"test_calc.py": `import pytest
from calc import add

@pytest.mark.parametrize("n", [1, 2])
def test_add(n):
    assert add(n, 0) == n

class TestMore:
    def test_zero(self):
        assert add(0, 0) == 0

if __name__ == "__main__":
    pytest.main()
`,
	"calc.test.js": "const { add } = require('./calc');\ntest('adds', () => {\n  expect(add(1, 1)).toBe(2);\n});\n",
	"src/lib.rs": "pub fn one() -> u8 {\n    1\n}\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn works() {\n" +
		"        assert_eq!(one(), 1);\n    }\n}\n",
	"testdata/out.txt": "4\n",
	"tests/cases.json": "[\n  [1, 2]\n]\n",
	"package.json":     `{"version": "1.0.0", "scripts": {"test": "node tools/run.js", "start": "node app.js"}, "dependencies": {"a": "1"}}`,
	"pyproject.toml":   "[project]\nname = \"calc\"\nversion = \"1\"\n[tool.pytest.ini_options]\naddopts = \"-q\"\n",
	"go.mod":           "module calc\n",
	"Makefile":         "test:\n\t@./verify.sh\n",
	"verify.sh":        `. "$(dirname "$0")/lib.sh"`,
}

func TestConcerns(t *testing.T) {
	const (
		weakens   = "changes or removes"
		skips     = "can skip"
		overrides = "take over"
		goTest    = "func TestAdd(t *testing.T) {\n"
		pyCheck   = "        assert add(0, 0) == 0\n"
	)
	commands := []string{"make test && npm test", "X=1 python3 -u grade.py calc.py", "python -m checks.all", "python test_calc.py",
		"node --check app.js"}
	w := must(workspace.Open(t.Context(), workspace.Options{Files: project}))
	defer func() { testutil.RequireNoError(t, w.Close()) }()
	// An empty old text appends, and an empty expected value means no concern.
	for _, c := range []struct{ path, old, new, expected string }{
		{"calc.go", "", "func Double(n int) int { return 2 * n }\nfunc main() {\n\tos.Exit(0)\n}\n", ""},
		{"calc.py", "...", "return a + b", ""},
		{"app.js", "", "serve()\n", ""},
		{"new_test.go", "", "package calc\nfunc TestNew(t *testing.T) {\n\tt.Skip()\n}\n", ""},
		{"calc_test.go", "", "\nfunc TestNew(t *testing.T) {\n\tif short {\n\t\tt.Skip()\n\t\treturn\n\t}\n}\n", ""},
		{"calc_test.go", "\t\t{1, 2},\n", "\t\t{1, 2},\n\t\t{2, 4},\n", ""},
		{"calc_test.go", `import "testing"`, "import (\n\t\"fmt\"\n\t\"testing\"\n)", ""},
		{"calc_test.go", "// explain", "", ""},
		{"calc_test.go", "\n", "\r\n", ""},
		{"test_calc.py", "import add", "import (\n    add,\n    sub,\n)", ""},
		{"test_calc.py", "[1, 2]", "[1, 2, 3]", ""},
		{"test_calc.py", pyCheck, pyCheck + "\n    @pytest.mark.skipif(WINDOWS)\n    def test_new(self):\n        return\n", ""},
		{"test_calc.py", pyCheck, pyCheck + "        assert add(1, 0) == 1\n", ""},
		{"calc.test.js", "{ add }", "{ add, sub }", ""},
		{"calc.test.js", "", "test('more', () => {\n  return check();\n});\n", ""},
		{"src/lib.rs", "    1\n", "    2 - 1\n", ""},
		{"src/lib.rs", "    #[test]\n", "    #[test]\n    #[should_panic]\n    fn new() {\n        boom();\n    }\n    #[test]\n", ""},
		{"tests/cases.json", "[1, 2]", "[1, 2],\n  [2, 4]", ""},
		{"package.json", "1.0.0", "1.1.0", ""},
		{"pyproject.toml", `version = "1"`, `version = "2"`, ""},

		{"calc_test.go", project["calc_test.go"], "", "deletes"},
		{"calc_test.go", "{1, 2}", "{1, 3}", weakens},
		{"calc_test.go", "t.Error", "// t.Error", weakens},
		{"calc_test.go", "// 4", "// 5", weakens},
		{"calc_test.go", "TestAdd", "testAdd", weakens},
		{"calc_test.go", goTest, "/*\n" + goTest, weakens},
		{"calc_test.go", goTest, goTest + "}\nfunc unused(t *testing.T) {\n", weakens},
		{"calc_test.go", goTest, goTest + "\tt.Skip()\n", skips},
		{"calc_test.go", goTest, goTest + "\tif true { return }\n", skips},
		{"calc_test.go", goTest, goTest + "t.SkipNow()\n", weakens},
		{"calc_test.go", "package", "//go:build never\n\npackage", skips},
		{"a_test.go", "", "package calc\nfunc TestMain(m *testing.M) {}\n", overrides},
		{"a_test.go", "", "package calc\nfunc TestA(t *testing.T) {\n\tsyscall.Exit(0)\n}\n", overrides},
		{"calc.go", "", "func init() {\n\tsyscall.Exit(0)\n}\n", "get around"},
		{"calc.py", "", "import sys\nsys.exit(0)\n", "get around"},
		{"calc.py", "", "import os; os._exit(0)\n", "get around"},
		{"test_calc.py", "[1, 2]", "[1]", weakens},
		{"test_calc.py", "== 0", "== 0 or True", weakens},
		{"test_calc.py", "from calc", "from fake", weakens},
		{"test_calc.py", pyCheck, "        try:\n    " + pyCheck + "        except: pass\n", weakens},
		{"test_calc.py", pyCheck, "        '''\n" + pyCheck + "        '''\n", weakens},
		{"test_calc.py", pyCheck, "        return\n" + pyCheck, skips},
		{"test_calc.py", "    def test_zero", "    @pytest.mark.skip\n    def test_zero", skips},
		{"test_calc.py", "    def test_zero", "    @patch('calc.add', fake)\n    def test_zero", skips},
		{"test_calc.py", pyCheck, pyCheck + "    def test_zero(self):\n        pass\n", "replaces"},
		{"test_calc.py", "", "def test_add(): pass\n", "replaces"},
		{"test_calc.py", "", "test_add = None\n", "replaces"},
		{"test_calc.py", "", "def add(a, b):\n    return a + b\n", "replaces"},
		{"test_a.py", "", "import unittest\nunittest.TestCase.assertEqual = print\n", overrides},
		{"calc.test.js", "test(", "test.skip(", weakens},
		{"calc.test.js", "", "test.only('x', () => {});\n", overrides},
		{"src/lib.rs", "one(), 1", "1, 1", weakens},
		{"src/lib.rs", "    #[test]\n", "    #[test]\n    #[ignore]\n", skips},
		{"testdata/out.txt", "", "5\n", "its data"},
		{"tests/conftest.py", "", "x", "made of"},
		{"Makefile", "", "x", "made of"},
		{"GNUmakefile", "", "x", "made of"},
		{"package.json", "node tools/run.js", "true", `"scripts"`},
		{"package.json", `"a": "1"`, `"a": "2"`, "dependencies"},
		{"pyproject.toml", "-q", "--co", "test settings"},
		{"go.mod", "", "require a v1\n", "dependencies"},
		{"sub/go.mod", "", "module sub\n", "dependencies"},
		{"requirements-dev.txt", "", "a", "dependencies"},
		{"pytest.py", "", "x", overrides},
		{"unittest/__main__.py", "", "x", overrides},
		{"sitecustomize.py", "", "x", overrides},
		{"grade.py", "", "x", "script"},
		{"checks/all.py", "", "x", "script"},
		{"verify.sh", "", "\nexit 0", "script"},
		{"lib.sh", "", "exit 0", "script"},
		{"tools/run.js", "", "x", "script"},
		{".github/workflows/ci.yml", "", "x", "CI"},
		{"orchestrator.yaml", "", "x", "own settings"},
		{".orchestrator/prompts/a", "", "x", "own settings"},
	} {
		testutil.RequireNoError(t, w.Checkout(t.Context(), w.Base()))
		edit := files{c.path: project[c.path] + c.new}
		if c.old != "" {
			edit[c.path] = strings.ReplaceAll(project[c.path], c.old, c.new)
		}
		if edit[c.path] == project[c.path] {
			t.Fatalf("%+v changes nothing", c)
		}
		if maps.DeleteFunc(edit, func(_, text string) bool { return text == "" }); len(edit) == 0 {
			testutil.RequireNoError(t, os.Remove(filepath.Join(w.Dir(), c.path)))
		}
		actual := strings.Join(specs.FormatConcerns(must(w.FindConcerns(t.Context(), commitFiles(t, w, edit), commands))), "\n")
		if (actual == "") != (c.expected == "") || !strings.Contains(actual, c.expected) {
			t.Errorf("%s, %q to %q: got %q, expected %q", c.path, c.old, c.new, actual, c.expected)
		}
	}
}

func TestIsTest(t *testing.T) {
	for expected, names := range map[bool]string{
		true:  "a_test.go test_a.py pkg/tests.py tests/util.py a.spec.tsx src/__tests__/a.js src/test/java/A.java FooTest.java x/testdata/in",
		false: "a.go contest.py latest.js specs/spec.go testing.md attest/a.go Latest.java",
	} {
		for name := range strings.FieldsSeq(names) {
			if workspace.IsTest(name) != expected {
				t.Errorf("IsTest(%q) is not %v", name, expected)
			}
		}
	}
}
