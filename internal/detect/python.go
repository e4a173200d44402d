package detect

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/orchestrator/orchestrator/internal/lazy"
)

var (
	pythonManifests   = []string{"pyproject.toml", "setup.py", "pytest.ini", "requirements.txt", "Pipfile"}
	requirementsFiles = strings.Fields(`requirements.txt requirements-dev.txt requirements-test.txt requirements_dev.txt
		dev-requirements.txt test-requirements.txt requirements/test.txt requirements/tests.txt tests/requirements.txt`)
	// testGroupNames are the names of an extra or a group with the test dependencies, in order of precedence.
	testGroupNames = []string{"test", "tests", "testing", "dev"}

	pythonTestFile = lazy.Regexp(`^(tests?(_.*)?|.*_test)\.py$`)
	pytestOnlyCode = lazy.Regexp(`(?m)^((async )?def test|class Test\w*:|(import|from) pytest)`)
)

// A pythonProject is a directory with Python tests.
type pythonProject struct {
	tree
	// manifest gives the keys of pyproject.toml.
	manifest     toml.MetaData
	requirements []string
	usesPytest   bool
}

func detectPython(root tree) Commands {
	p := pythonProject{tree: root}
	p.requirements = slices.DeleteFunc(slices.Clone(requirementsFiles), func(name string) bool { return !root.has(name) })
	p.manifest, _ = toml.Decode(root.readText("pyproject.toml"), new(struct{})) // the installer reports a syntax error
	tests := p.listTests()
	// A stray test script does not make a repository in another language a Python project.
	isStray := !root.has(pythonManifests...) && len(p.requirements) == 0 && root.has("go.mod", "package.json", "Cargo.toml", "pom.xml")
	if len(tests) == 0 || isStray {
		return Commands{}
	}

	runner := p.selectUnittestCommand(tests)
	p.usesPytest = runner == "" || root.has("pytest.ini", "conftest.py", "tests/conftest.py") ||
		strings.Contains(root.readText(append(p.requirements, "pyproject.toml", "setup.cfg", "tox.ini", "Pipfile")...), "pytest")
	if p.usesPytest {
		runner = "pytest -q"
		if len(tests) == 1 && (tests[0] == "test.py" || tests[0] == "tests.py") { // pytest does not collect these names
			runner += " " + tests[0]
		}
	}
	setup, environment := p.detectInstaller()
	if len(setup) == 0 {
		return Commands{Checks: []string{"python3 -m " + runner}}
	}
	return Commands{Setup: setup, Checks: []string{path.Join(environment, "bin/python") + " -m " + runner}}
}

// listTests returns the test files in the top levels of the project. A root that only configures
// tools does not own the tests of the projects below it.
func (p pythonProject) listTests() (tests []string) {
	ownsSubprojects := p.isPackage() || p.has("uv.lock", "poetry.lock", "pytest.ini") || len(p.requirements) > 0
	var subprojects []string
	p.walk(maxProjectDepth+1, func(name string, isDirectory bool) {
		isNested := slices.ContainsFunc(subprojects, func(directory string) bool { return strings.HasPrefix(name, directory+"/") })
		switch {
		case isDirectory && name != "." && !ownsSubprojects && p.enter(name).has("pyproject.toml", "setup.py"):
			subprojects = append(subprojects, name)
		case !isDirectory && !isNested && pythonTestFile().MatchString(path.Base(name)):
			tests = append(tests, name)
		}
	})
	return tests
}

func (p pythonProject) isPackage() bool {
	return p.manifest.IsDefined("project", "name") || p.manifest.IsDefined("build-system") || p.has("setup.py")
}

// selectUnittestCommand returns the unittest command that finds all of tests, or "" if there is none.
func (p pythonProject) selectUnittestCommand(tests []string) string {
	inPackages, inOneDirectory := true, true
	for _, name := range tests {
		if !strings.HasPrefix(path.Base(name), "test") || pytestOnlyCode().MatchString(p.readText(name)) {
			return ""
		}
		for directory := path.Dir(name); directory != "."; directory = path.Dir(directory) {
			inPackages = inPackages && p.has(directory+"/__init__.py")
		}
		inOneDirectory = inOneDirectory && path.Dir(name) == path.Dir(tests[0])
	}
	switch directory := path.Dir(tests[0]); {
	case inPackages:
		return "unittest"
	case inOneDirectory && (directory == "tests" || directory == "test"):
		return "unittest discover -s " + directory
	}
	return ""
}

// formatTestOption returns format with %s replaced by the name of the extra or group, under the
// table with the key path table, that holds the test dependencies. It returns "" if there is none.
func (p pythonProject) formatTestOption(format string, table ...string) string {
	for _, name := range testGroupNames {
		if p.manifest.IsDefined(slices.Concat(table, []string{name})...) {
			return strings.Replace(format, "%s", name, 1)
		}
	}
	return ""
}

// detectInstaller returns the setup commands of the project's own installer, and the directory of
// the virtual environment that they create.
func (p pythonProject) detectInstaller() (setup []string, environment string) {
	const venv = ".venv"
	extra := p.formatTestOption(" --extra %s", "project", "optional-dependencies")
	group := p.formatTestOption(" --group %s", "dependency-groups")
	uvRoot := p.findUp("uv.lock")
	isUVMember := uvRoot != "" && strings.Contains(p.enter(uvRoot).readText("pyproject.toml"), "[tool.uv.workspace]")
	var command, lockFile string
	switch {
	case uvRoot == "." && isUVMember:
		return p.appendPytest("uv sync --frozen --all-packages --all-extras --all-groups", "uv.lock", "uv pip install"), venv
	case isUVMember: // the test tools are usually a group of the workspace's root
		command = "uv sync --frozen --all-packages --all-extras --all-groups --project " + uvRoot
		return p.appendPytest(command, path.Join(uvRoot, "uv.lock"), "uv pip install"), path.Join(uvRoot, venv)
	case uvRoot == ".":
		return p.appendPytest("uv sync --frozen"+extra+group, "uv.lock", "uv pip install"), venv
	case p.has("poetry.lock") || p.manifest.IsDefined("tool", "poetry"):
		command, lockFile = "poetry install --no-interaction"+strings.Replace(extra, "extra", "extras", 1)+
			p.formatTestOption(" --extras %s", "tool", "poetry", "extras")+
			p.formatTestOption(" --with %s", "tool", "poetry", "group"), "poetry.lock"
		command = "POETRY_VIRTUALENVS_IN_PROJECT=true " + command
	case p.has("pdm.lock"):
		command, lockFile = "pdm sync"+strings.Replace(extra, "extra", "group", 1), "pdm.lock"
	case p.has("Pipfile.lock"):
		command, lockFile = "PIPENV_VENV_IN_PROJECT=1 pipenv sync --dev", "Pipfile.lock"
	default:
		return p.listPipCommands(group), venv
	}
	return p.appendPytest(command, lockFile, ".venv/bin/python -m ensurepip && .venv/bin/python -m pip install -q"), venv
}

// appendPytest returns command, followed by one that installs pytest if the project needs it and lockFile lacks it.
func (p pythonProject) appendPytest(command, lockFile, install string) []string {
	declared := p.readText(lockFile)
	if !p.has(lockFile) {
		declared = strings.ReplaceAll(p.readText("pyproject.toml"), "\npytest =", `"pytest"`)
	}
	if p.usesPytest && !strings.Contains(declared, `"pytest"`) {
		return []string{command, install + " pytest"}
	}
	return []string{command}
}

func (p pythonProject) listPipCommands(groupOption string) []string {
	const install = ".venv/bin/python -m pip install -q"
	setup, arguments := []string{"python3 -m venv .venv"}, ""
	if p.isPackage() { // editable, so that the checks test the changed code and not a copy
		arguments = " -e ."
		if extra := cmp.Or(p.formatTestOption("%s", "project", "optional-dependencies"), p.findSetuptoolsExtra()); extra != "" {
			arguments = " -e '.[" + extra + "]'"
		}
	}
	if groupOption != "" {
		setup = append(setup, install+" 'pip>=25.1'") // the first version with --group
		arguments += groupOption
	}
	for _, name := range p.requirements {
		arguments += " -r " + name
	}
	toxArguments := p.listToxArguments()
	for _, argument := range toxArguments {
		arguments += " " + argument
	}
	if p.usesPytest && !slices.Contains(toxArguments, "pytest") {
		arguments += " pytest"
	}
	if arguments == "" {
		return nil
	}
	return append(setup, install+arguments)
}
