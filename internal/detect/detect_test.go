package detect_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/orchestrator/orchestrator/internal/detect"
)

func TestRepository(t *testing.T) {
	type files = map[string]string
	const (
		testCase = "import unittest\nclass T(unittest.TestCase):\n    def test_a(self): pass\n"
		testFunc = "def test_a(): pass\n"
		jest     = `{"scripts": {"test": "jest"}, "devDependencies": {"jest": "29"}}`
		built    = `{"name": "a", "exports": {".": "./dist/a.js"}, "scripts": {"build": "tsup", "test": "vitest"}}`
		venv     = "python3 -m venv .venv; "
		pip      = ".venv/bin/python -m pip install -q "
		pytest   = ".venv/bin/python -m pytest -q"
	)
	for _, c := range []struct {
		name          string
		files         files
		setup, checks string
	}{
		{"nothing", files{"README.md": ""}, "", ""},
		{"go", files{"go.mod": "", "go.sum": "", "Makefile": "test:\n", "tools/test_x.py": testFunc}, "go mod download", "go test ./..."},
		{"go, vendored", files{"go.mod": "", "go.sum": "", "vendor/modules.txt": ""}, "", "go test ./..."},
		{"unittest", files{"test_a.py": testCase}, "", "python3 -m unittest"},
		{"unittest in a package", files{"tests/__init__.py": "", "tests/test_a.py": testCase}, "", "python3 -m unittest"},
		{"unittest in a directory", files{"tests/test_a.py": testCase}, "", "python3 -m unittest discover -s tests"},
		{"unittest with requirements", files{"test_a.py": testCase, "requirements.txt": "six"}, venv + pip + "-r requirements.txt", ".venv/bin/python -m unittest"},
		{"tests that unittest would miss", files{"test_a.py": testCase, "tests/test_b.py": testCase}, venv + pip + "pytest", pytest},
		{"test functions", files{"test_a.py": testCase + testFunc}, venv + pip + "pytest", pytest},
		{"one file that pytest would miss", files{"test.py": testFunc}, venv + pip + "pytest", pytest + " test.py"},
		{"an extra", files{"test_a.py": testCase, "pyproject.toml": "[project]\nname='a'\n[project.optional-dependencies]\ndev=[]\ntest=['pytest']"}, venv + pip + "-e '.[test]' pytest", pytest},
		{"a group", files{"test_a.py": testFunc, "pyproject.toml": "[dependency-groups]\ndev=['six']"}, venv + pip + "'pip>=25.1'; " + pip + "--group dev pytest", pytest},
		{"uv", files{"test_a.py": testFunc, "uv.lock": `name = "pytest"`, "pyproject.toml": "[dependency-groups]\ntests=['pytest']"}, "uv sync --frozen --group tests", pytest},
		{"uv without pytest", files{"test_a.py": testFunc, "uv.lock": ""}, "uv sync --frozen; uv pip install pytest", pytest},
		{"only others' tests", files{"a.py": "", ".venv/test_a.py": testFunc}, "", ""},
		{"npm", files{"package.json": "\ufeff" + jest, "package-lock.json": ""}, "npm ci", "npm test"},
		{"npm, unlocked", files{"package.json": jest}, "npm install --no-package-lock", "npm test"},
		{"npm, no dependencies", files{"package.json": `{"scripts": {"test": "node --test"}}`}, "", "npm test"},
		{"npm, with an audit", files{"package.json": `{"scripts": {"pretest": "eslint .", "test": "tape", "posttest": "npm audit"}}`}, "", "npm run pretest && npm test --ignore-scripts"},
		{"npm's placeholder", files{"package.json": `{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}`}, "", ""},
		{"pnpm", files{"package.json": jest, "pnpm-lock.yaml": ""}, "pnpm install --frozen-lockfile", "pnpm test"},
		{"tests that import the built package", files{"package.json": built, ".gitignore": "/dist/\r\n", "test/a.ts": "import {a} from 'a/b'"}, "", "npm run build && npm test"},
		{"tests that import build output", files{"package.json": built, ".gitignore": "dist", "test.js": `require("./dist")`}, "", "npm run build && npm test"},
		{"tests that import source", files{"package.json": built, ".gitignore": "dist", "test/a.ts": "import '../lib/a'; import 'ab'"}, "", "npm test"},
		{"committed build output", files{"package.json": built, "test/a.ts": "import {a} from 'a'"}, "", "npm test"},
		{"a workspace whose members import build output", files{
			"package.json": `{"scripts": {"build": "pnpm -r build"}}`, "pnpm-workspace.yaml": "", ".gitignore": "packages/*/dist",
			"packages/a/package.json": built, "packages/b/package.json": `{"dependencies": {"a": "workspace:*"}}`,
		}, "pnpm install --no-lockfile", "pnpm run build && pnpm -r --if-present test"},
		{"yarn 1", files{"package.json": jest, "yarn.lock": ""}, "yarn install --frozen-lockfile", "yarn test"},
		{"yarn 4", files{"package.json": jest, "yarn.lock": "#\n__metadata:\n"}, "yarn install --immutable", "yarn test"},
		{"two languages", files{"go.mod": "", "Cargo.toml": ""}, "cargo fetch", "go test ./...; cargo test --offline --workspace"},
		{"maven", files{"pom.xml": ""}, "mvn -B -q test -Dmaven.test.failure.ignore", "mvn -B -q --offline test"},
		{"go workspace", files{"go.work": "go 1.27\nuse (\n./a\n./b\n./examples/c\n)", "examples/c/go.mod": "", "a/go.mod": "", "b/go.mod": "", "b/go.sum": ""}, "go mod download", "go test ./a/... ./b/..."},
		{"nested go module", files{"go.mod": "", "api/go.mod": "", "api/a_test.go": ""}, "", "go test ./...; cd api && go test ./..."},
		{"uv workspace", files{"pyproject.toml": "[tool.uv.workspace]", "uv.lock": `name = "pytest"`, "packages/a/pyproject.toml": "", "packages/a/tests/test_a.py": testFunc},
			"uv sync --frozen --all-packages --all-extras --all-groups", pytest},
		{"poetry", files{"pyproject.toml": "[tool.poetry]\npackage-mode=false\n[tool.poetry.group.dev.dependencies]\npytest='*'", "poetry.lock": `name = "pytest"`, "test_a.py": testFunc},
			"POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-interaction --with dev", pytest},
		{"bun", files{"package.json": jest, "bun.lock": ""}, "bun install --frozen-lockfile", "bun run test"},
		{"bun without a script", files{"package.json": "{}", "bun.lockb": "", "src/a.test.ts": ""}, "bun install --frozen-lockfile", "bun test"},
		{"pnpm workspace", files{"package.json": "{}", "pnpm-workspace.yaml": "", "pnpm-lock.yaml": "", "packages/a/package.json": jest},
			"pnpm install --frozen-lockfile", "pnpm -r --if-present test"},
		{"gradle", files{"build.gradle.kts": "", "gradlew": "#!/bin/sh", "gradle/wrapper/gradle-wrapper.jar": ""},
			"./gradlew --no-daemon -q test --continue || ./gradlew --no-daemon -q testClasses", "./gradlew --no-daemon --offline cleanTest test"},
		{"gradle, with a wrapper that lacks its jar", files{"build.gradle": "", "gradlew": "#!/bin/sh"},
			"gradle --no-daemon -q test --continue || gradle --no-daemon -q testClasses", "gradle --no-daemon --offline cleanTest test"},
		{"maven, with a wrapper that is not executable", files{"pom.xml": "", "mvnw": "", ".mvn/wrapper/maven-wrapper.properties": ""},
			"bash ./mvnw -B -q test -Dmaven.test.failure.ignore", "bash ./mvnw -B -q --offline test"},
		{"tox", files{"test_a.py": testFunc, "ci.txt": "", "tox.ini": "[testenv]\r\ndeps = pytest\r\n  # comment\r\n\tsix>=1.0  # why\r\n" +
			"  py38: mock\r\n  -r{toxinidir}/ci.txt\r\n  {[base]deps}\r\ncommands =\r\n  coverage\r\n[testenv:lint]\r\ndeps = black"},
			venv + pip + "pytest 'six>=1.0' -r ci.txt", pytest},
		{"an extra in setup.py", files{"test_a.py": testFunc, "setup.py": `setup(extras_require={"dev": [], 'tests': ["six"]})`}, venv + pip + "-e '.[tests]' pytest", pytest},
		{"an extra in setup.cfg", files{"test_a.py": testFunc, "setup.py": "", "setup.cfg": "[options.extras_require]\ntesting =\n  six"}, venv + pip + "-e '.[testing]' pytest", pytest},
		{"cmake", files{"CMakeLists.txt": "project(a)\noption(A_BUILD_TESTS \"\" OFF)\nenable_testing()"}, "cmake -S . -B build -DCMAKE_POLICY_VERSION_MINIMUM=3.5 -DA_BUILD_TESTS=ON",
			"cmake -S . -B build -DCMAKE_POLICY_VERSION_MINIMUM=3.5 -DA_BUILD_TESTS=ON -DFETCHCONTENT_UPDATES_DISCONNECTED=ON && cmake --build build --parallel 4 && " +
				"ctest --test-dir build --output-on-failure --no-tests=error"},
		{"projects in subdirectories", files{
			"services/my api/go.mod": "", "services/my api/tools/go.mod": "", "examples/a/go.mod": "", "web/package.json": jest, "web/yarn.lock": "",
			"pyproject.toml": "[tool.ruff]", "ml/setup.py": "", "ml/test_a.py": testFunc,
		}, "cd ml && " + venv + "cd ml && " + pip + "-e . pytest; cd web && yarn install --frozen-lockfile",
			"cd 'services/my api' && go test ./...; cd ml && " + pytest + "; cd web && yarn test"},
		{"make", files{"Makefile": "all:\r\nlint test: all\r\n"}, "", "make test"},
		{"make, no such target", files{"Makefile": "test := 1\nunit-test:\n.PHONY: test\n"}, "", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			tree := fstest.MapFS{}
			for name, text := range c.files {
				tree[name] = &fstest.MapFile{Data: []byte(text)}
				if strings.HasPrefix(text, "#!") {
					tree[name].Mode = 0o755
				}
			}
			got := detect.Repository(tree)
			if setup, checks := strings.Join(got.Setup, "; "), strings.Join(got.Checks, "; "); setup != c.setup || checks != c.checks {
				t.Errorf("setup %q and checks %q, expected %q and %q", setup, checks, c.setup, c.checks)
			}
		})
	}
}

func TestProjectUsesTheLockFileOfItsWorkspace(t *testing.T) {
	files := fstest.MapFS{
		"package.json": {Data: []byte("{}")}, "pnpm-lock.yaml": {}, "apps/web/package.json": {Data: []byte(`{"scripts": {"test": "vitest"}}`)},
		"apps/web/src/a.ts": {},
	}
	directory := detect.FindProject(files, "apps/web/src")
	commands := detect.Project(files, directory)
	if got := strings.Join(append(commands.Setup, commands.Checks...), "; "); directory != "apps/web" || got != "pnpm install --frozen-lockfile; pnpm test" {
		t.Errorf("directory %q with commands %q, expected apps/web with pnpm", directory, got)
	}
}

func TestPrefixDirectoryKeepsTheWholeCommandInTheDirectory(t *testing.T) {
	root := t.TempDir()
	if err := os.Mkdir(filepath.Join(root, "-a $b"), 0o755); err != nil {
		t.Fatal(err)
	}
	for _, command := range detect.PrefixDirectory("-a $b", []string{"pwd", "false || pwd", "true & pwd", "true\npwd # comment"}) {
		cmd := exec.CommandContext(t.Context(), "bash", "-c", command)
		cmd.Dir = root
		if output, err := cmd.Output(); err != nil || !strings.HasSuffix(string(output), "/-a $b\n") {
			t.Errorf("%q printed %q, error %v", command, output, err)
		}
	}
}

func TestServicesComeFromTheCIConfiguration(t *testing.T) {
	for text, expected := range map[string]string{
		"services:\n  db:\n    image: postgres:17\n  cache:\n    image: 'docker.io/library/redis'\n": "postgres redis",
		"services:\n  - redis-server\n":                      "redis",
		"steps:\n  - run: pip install redis\n  - redis-py\n": "",
	} {
		services := detect.Services(fstest.MapFS{".github/workflows/ci.yml": {Data: []byte(text)}})
		if strings.Join(services, " ") != expected {
			t.Errorf("%q: services %q, expected %q", text, services, expected)
		}
	}
}
