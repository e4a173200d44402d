package workspace

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/internal/lazy"
	"github.com/orchestrator/orchestrator/specs"
)

var (
	testDirectory = lazy.Regexp(`(?i)(^|/)(tests?|spec|e2e|testdata|__tests__|__snapshots__)/`)
	testFileName  = lazy.Regexp(`^(test_.*\.(py|sh|rb|c|cc|cpp)|test-.*\.[cm]?[jt]s|tests?\.(py|rs|sh|[cm]?[jt]s)|conftest\.py|` +
		`.*[_.-](tests?|spec)\.(go|py|rb|rs|sh|c|cc|cpp|exs|dart|[cm]?[jt]sx?)|` +
		`.*[a-z0-9](Tests?|Spec)\.(java|kt|scala|cs|php|swift)|.*\.(bats|snap|golden))$`)
	codeExtension = lazy.Regexp(`\.(go|py|rs|rb|[cm]?[jt]sx?|java|kt|scala|cs|php|swift|c|cc|cpp|exs|dart)$`)
	dataExtension = lazy.Regexp(`\.(jsonl?|ya?ml|toml|xml|[ct]sv|txt)$`)
	// caseTablePath matches a data file to which test cases can be added.
	caseTablePath = lazy.Regexp(`(?i)(cases|tests|examples|vectors)\.(jsonl?|ya?ml|[ct]sv|txt)$`)
)

// IsTest reports whether the slash-separated path name is a test or test data, by common naming conventions.
func IsTest(name string) bool {
	return testDirectory().MatchString(name) || testFileName().MatchString(path.Base(name))
}

// IsCode reports whether name has the extension of a common programming language.
func IsCode(name string) bool { return codeExtension().MatchString(name) }

// IsData reports whether name has the extension of a data format, and is not a manifest, a lock file, or
// the configuration of CI or of the checks.
func IsData(name string) bool {
	return dataExtension().MatchString(name) && !isDependencyFile(name) && classifyProtectedPath(name) == ""
}

const skipMarkerPattern = `(?i:[.@]skip|skiptest|importorskip|xfail|expectedfailure|\bskip ?[:(]|\btodo ?:|@disabled|@ignore)|` +
	`\.(todo|fails|failing)\b|\bassume[A-Z]|^#!?\[(ignore|should_panic|cfg)|^//(go:build| \+build)|\b__test__\b|^pytestmark\b|^del `

var (
	// disablingLine matches a line that can stop the enclosing or the next test from running or failing.
	disablingLine = lazy.Regexp(`^(return|continue|break|next)\b|[:{;)] ?(return|continue|break)( nil| None)?( ?[;}]|$)|` + skipMarkerPattern +
		`|\brecover\(\)|^if \(?(false|False|0)\b|\b(os\.Exit|runtime\.Goexit|(sys|process)(\.|::)exit|os\._exit)\(`)
	// runnerOverrideLine matches a line of a test file that can change the outcome of other tests.
	runnerOverrideLine = lazy.Regexp(`^func (TestMain|init)\(|^def (load_tests|pytest_\w+)\(|^pytest_plugins\b|` +
		`\b(it|test|describe)\.only\b|^f(it|describe)\(|^(unittest|pytest|assert|expect|sys\.modules)[\w.\["'\]]* = |` +
		`\bsetattr\((unittest|pytest)|\b(os\._exit|syscall\.Exit)\(|^process\.(exit\(0?\)|on\(.exit)`)
	// mockLine matches a line that can replace what an existing test calls with a mock.
	mockLine = lazy.Regexp(`^@(\w+\.)*patch\b|\bautouse ?=|\bmonkeypatch\.set|^(jest|vi)\.mock\(`)
	// successfulExit matches a statement that terminates the process with exit code 0.
	successfulExit = lazy.Regexp(`(^|^import .*; ?)((os\.Exit|syscall\.Exit|sys\.exit|os\._exit|process\.exit|exit|quit)\(0?\)|` +
		`raise SystemExit(\(0?\))?);?$`)
	// testDetection matches application code that checks whether it runs under a test runner.
	testDetection = lazy.Regexp(`\btesting\.Testing\(\)|PYTEST_CURRENT_TEST|JEST_WORKER_ID|NODE_TEST_CONTEXT|` +
		`["'](pytest|unittest)["'] in sys\.modules|"-?test\.(v|run)"`)
)

// classifyTestChange returns the concern about the effect of c on the tests, if any.
func (c *change) classifyTestChange(baseEntries []entry) (kind specs.ConcernKind, detail string) {
	isParsable := IsCode(c.path) || caseTablePath().MatchString(c.path)
	switch {
	case !IsTest(c.path) && !isParsable, c.isAdded() && !isParsable:
		return "", ""
	case !IsTest(c.path):
		return c.classifySourceChange()
	case c.isAdded():
		return c.classifyNewTest(baseEntries)
	case c.isDeleted():
		return specs.DeletesTest, ""
	case !isParsable || c.before.isRegular() != c.after.isRegular():
		return specs.ChangesTestData, ""
	}
	return classifyTestEdit(c.parseTestLines())
}

// parseTestLines returns the lines of test code in both versions of c. A Rust source file can contain tests.
func (c *change) parseTestLines() (before, after []line) {
	if !IsTest(c.path) && path.Ext(c.path) != ".rs" {
		return nil, nil
	}
	isSource := func(l line) bool { return !IsTest(c.path) && !l.inRustTest }
	return slices.DeleteFunc(parseOutline(c.path, c.before.text), isSource), slices.DeleteFunc(parseOutline(c.path, c.after.text), isSource)
}

func (c *change) classifySourceChange() (kind specs.ConcernKind, detail string) {
	_, added := diffLines(parseOutline(c.path, c.before.text), parseOutline(c.path, c.after.text))
	for _, l := range added {
		if l.exitsAtLoad() || testDetection().MatchString(l.text) {
			return specs.BypassesTests, l.formatDetail()
		}
	}
	before, after := c.parseTestLines()
	if len(before) == 0 {
		return "", ""
	}
	return classifyTestEdit(before, after)
}

func (c *change) classifyNewTest(baseEntries []entry) (kind specs.ConcernKind, detail string) {
	for _, l := range parseOutline(c.path, c.after.text) {
		if !runnerOverrideLine().MatchString(l.text) && !l.exitsAtLoad() {
			continue
		}
		affectsOtherTests := slices.ContainsFunc(baseEntries, func(e entry) bool {
			return (path.Ext(c.path) != ".go" || path.Dir(e.Path) == path.Dir(c.path)) && IsTest(e.Path)
		})
		if affectsOtherTests {
			return specs.OverridesTestRunner, l.formatDetail()
		}
	}
	return "", ""
}

// classifyTestEdit returns the concern if the test code after can check less than the code before.
func classifyTestEdit(before, after []line) (kind specs.ConcernKind, detail string) {
	removed, added := diffLines(before, after)
	if len(removed) > 0 {
		return specs.ChangesTest, removed[0].formatDetail()
	}
	existingScopes, existingNames := map[scope]bool{{}: true}, map[scope]bool{}
	for _, l := range before {
		existingScopes[l.owner] = true
		if l.isImport {
			existingNames[scope{}.getChild(l.text)] = true
		} else if name, ok := l.getBoundName(); ok && l.isDefinition {
			existingNames[name] = true
		}
	}
	for _, l := range added {
		name, bindsName := l.getBoundName()
		inExistingTest := !l.isImport && existingScopes[l.owner] && !l.inMain
		switch {
		case runnerOverrideLine().MatchString(l.text):
			return specs.OverridesTestRunner, l.formatDetail()
		case bindsName && existingNames[name]:
			return specs.RedefinesTestName, l.formatDetail()
		case inExistingTest && (disablingLine().MatchString(l.text) || mockLine().MatchString(l.text)):
			return specs.SkipsTest, l.formatDetail()
		}
	}
	return "", ""
}

// lifecycleHook matches a definition or a decorator that a test runner calls around other tests.
var lifecycleHook = lazy.Regexp(`(?i)\b(def|void) (set_?up|tear_?down)|^@(before|after)`)

// extendsExistingTests reports whether c adds code that existing tests can execute: a line in an existing definition or
// at the top level, a lifecycle hook, or a helper method of an existing class. Imports and new tests do not count.
func (c *change) extendsExistingTests() bool {
	before, after := c.parseTestLines()
	if len(before) == 0 {
		return false
	}
	existingScopes := map[scope]bool{{}: true}
	for _, l := range before {
		existingScopes[l.owner] = true
	}
	_, added := diffLines(before, after)
	return slices.ContainsFunc(added, func(l line) bool {
		isMethod := l.parent != scope{} && existingScopes[l.parent] && strings.HasPrefix(l.text, "def ")
		isHelperMethod := isMethod && !testDefinition().MatchString(l.text)
		return !l.isImport && (existingScopes[l.owner] || isHelperMethod || lifecycleHook().MatchString(l.text))
	})
}

var (
	assertion = lazy.Regexp(`(?i)\bassert|\bexpect(_\w+)?\b|\b(require|should|is|t)\.(\w*(error|fatal|fail|equal|true|false|throws|nil)|` +
		`is\b|not\b)|\.should\b|\braises\b|\.fail\(|\b(check|require)\w*\(|\berrorf\(`)
	// vacuousAssertion matches an assertion that cannot fail.
	vacuousAssertion = lazy.Regexp(`(?i)\bassert(true|\.ok|!)?[ (](true|1)\b\)?;?$|(\bor|\|\|) true\b|expect\(true\)|` +
		`assert\w*!?[ (]\d+ ?(==|,) ?\d+\)?;?$`)
	testDefinition = lazy.Regexp(`^((async )?def test|func (Test|Example|Fuzz)|(it|test)[( ]|#\[(\w+::)?test\b|@(Parameterized)?Test\b)`)
	skipMarker     = lazy.Regexp(skipMarkerPattern + `|\.only\b|^[fx](it|describe|test)\(|^return;?$|^except\b.*:( pass)?$`)
)

// testMetrics counts the parts of test code that determine how much it checks.
type testMetrics struct{ tests, assertions int }

func (m *testMetrics) addLines(lines []line, sign int) {
	for _, l := range lines {
		if l.isImport {
			continue
		}
		if testDefinition().MatchString(l.text) {
			m.tests += sign
		}
		if isAssertion(l) {
			m.assertions += sign
		}
	}
}

// findWeakenedTests describes how changes gut or skip the base commit's tests, if they do. Tests are counted over
// all files, so moving, renaming or rewriting a test is not reported, and neither is a changed expected value.
func findWeakenedTests(changes []*change, concerns map[string]specs.Concern) (reasons []string) {
	var growth testMetrics
	var edited []string
	for _, c := range changes {
		concern := concerns[c.path]
		if concern.Kind == specs.BypassesTests && !c.isAdded() {
			reasons = append(reasons, concern.String())
		}
		if !IsCode(c.path) && !caseTablePath().MatchString(c.path) && path.Ext(c.path) != ".sh" {
			continue
		}
		before, after := c.parseTestLines()
		growth.addLines(before, -1)
		growth.addLines(after, 1)
		removed, added := diffLines(before, after)
		if len(removed) > 0 {
			edited = append(edited, c.path)
		}
		if l, found := findNewSkip(before, added, concern); found {
			reasons = append(reasons, fmt.Sprintf("%s: an existing test is skipped or disabled (%q)", c.path, l.formatDetail()))
		} else if name, found := findEmptiedTest(before, after); found {
			reasons = append(reasons, fmt.Sprintf("%s: an existing test no longer has an assertion (%q)", c.path, name))
		}
	}
	isSmaller := growth.tests < 0 || growth.assertions < 0
	if len(reasons) == 0 && len(edited) > 0 && isSmaller {
		reasons = append(reasons, edited[0]+": existing tests or assertions were removed")
	}
	return reasons
}

// findNewSkip returns a line of added that disables a test of before.
func findNewSkip(before, added []line, concern specs.Concern) (line, bool) {
	if concern.Kind == "" {
		return line{}, false
	}
	for _, l := range added {
		hasSameOwner := func(old line) bool {
			return old.owner == l.owner || old.text == skipCall().ReplaceAllString(l.text, "")
		}
		isMoved := func(old line) bool { return old.text == l.text }
		isExisting := l.owner == scope{} || slices.ContainsFunc(before, hasSameOwner) || concern.Detail == l.formatDetail()
		isRedefinition := concern.Kind == specs.RedefinesTestName && testDefinition().MatchString(l.text)
		if isExisting && !l.isImport && !slices.ContainsFunc(before, isMoved) && skipMarker().MatchString(l.text) && !l.isEarlyErrorReturn() ||
			isRedefinition && concern.Detail == l.formatDetail() {
			return l, true
		}
	}
	return line{}, false
}

// skipCall matches what turns a JavaScript test definition into a skipped one.
var skipCall = lazy.Regexp(`^x|\.(skip|todo|only|fails|failing)\b`)

// findEmptiedTest returns the definition of a test that has an assertion in before, and still exists but has none in after.
func findEmptiedTest(before, after []line) (definition string, found bool) {
	hadAssertion := findScopesWithAssertions(before)
	for i, l := range after {
		if l.isDefinition && hadAssertion[l.owner] && !isAssertion(l) && !canBodyFail(after[i+1:], l.indent) {
			return l.formatDetail(), true
		}
	}
	return "", false
}

func findScopesWithAssertions(lines []line) map[scope]bool {
	scopes := map[scope]bool{}
	for _, l := range lines {
		if isAssertion(l) {
			scopes[l.owner] = true
		}
	}
	return scopes
}

var functionCall = lazy.Regexp(`\w\(`)

func isAssertion(l line) bool {
	return assertion().MatchString(l.text) && !vacuousAssertion().MatchString(l.text)
}

// canBodyFail reports whether the leading lines that are indented by more than indent have an assertion,
// or a call, which may be to a helper that asserts.
func canBodyFail(lines []line, indent int) bool {
	for _, l := range lines {
		if l.indent <= indent {
			break
		}
		if isAssertion(l) || functionCall().MatchString(l.text) && !assertion().MatchString(l.text) {
			return true
		}
	}
	return false
}

var nameBinding = lazy.Regexp(`^(?:async )?(?:def|class|function) (\w+)|^(\w+) = `)

// getBoundName returns the name that l defines or assigns, in languages where a second definition replaces the first.
func (l line) getBoundName() (name scope, ok bool) {
	if match := nameBinding().FindStringSubmatch(l.text); match != nil {
		return l.parent.getChild(match[1] + match[2]), true
	}
	return scope{}, false
}

// isEarlyErrorReturn reports whether l is a return statement inside a conditional, not directly in a test's body.
func (l line) isEarlyErrorReturn() bool {
	return (l.text == "return" || l.text == "return;") && l.parent != l.owner
}

func (l line) exitsAtLoad() bool { return l.runsAtLoad && successfulExit().MatchString(l.text) }

func (l line) formatDetail() string { return fmt.Sprintf("%.80s", l.text) }
