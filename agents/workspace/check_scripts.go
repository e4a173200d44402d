package workspace

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/internal/lazy"
)

const maxScriptBytes = 1 << 20

var (
	commandSeparator = lazy.Regexp(`[;&|\n\x60]|\$\(|": *"`)
	// launcher matches a word that is followed by a script, a module or a configuration file.
	launcher = lazy.Regexp(`^((ba|z|da)?sh|source|\.|exec|env|time|timeout|then|do|if|python[\d.]*|node|tsx|ruby|perl|run|` +
		`-f|--config|--require|--import)$`)
	// directoryVariable matches the start of a path such as "$(dirname "$0")/check.sh".
	directoryVariable = lazy.Regexp(`\$(\{?\w+\}?|\([^)]*\))"?/`)
	helperScriptName  = lazy.Regexp(`(?i)\.(ba)?sh$|test|check|lint|verify|(^|/)(scripts?|tools|hack)/`)
	changeDirectory   = lazy.Regexp(`(?m)(?:^|[;&(] *)cd +('[^']+'|"[^"]+"|[^\s;&|]+)`)
)

// findCheckScripts returns the names that commands run, directly or through the Makefile, package.json and shell
// scripts of the base commit, and the text of those files.
func (w *Workspace) findCheckScripts(ctx context.Context, commands []string, baseEntries []entry) (names, texts []string, err error) {
	script := strings.Join(commands, "\n")
	names = listInvokedNames(script)
	dirs := []string{"."}
	for _, match := range changeDirectory().FindAllStringSubmatch(script, -1) {
		dirs = append(dirs, path.Clean(strings.Trim(match[1], `'"`)))
	}
	visited := map[string]bool{}
	for {
		var pending []entry
		for _, e := range baseEntries {
			isBuildFile := path.Base(e.Path) == "Makefile" && slices.Contains(names, "make") ||
				path.Base(e.Path) == "package.json" && slices.ContainsFunc(names, isPackageManager)
			isRun := isBuildFile && slices.Contains(dirs, path.Dir(e.Path)) || isInvoked(names, e.Path) && !IsCode(e.Path)
			if isRun && !visited[e.Path] && e.Size < maxScriptBytes {
				visited[e.Path] = true
				pending = append(pending, e)
			}
		}
		contents, err := readObjects(ctx, w.git, listBlobIDs(pending))
		if err != nil || len(contents) == 0 {
			return names, texts, err
		}
		texts = append(texts, contents...)
		// These files can also start the application, whose code is not part of the checks.
		for _, name := range listInvokedNames(strings.Join(contents, "\n")) {
			if (helperScriptName().MatchString(name) || name == "make" || isPackageManager(name)) && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
}

var (
	// testRunnerCall matches a call of a test runner, as a shell command, an argument list or a library function.
	testRunnerCall = lazy.Regexp(`\b(pytest|py\.test|nose2|tox|nox|jest|vitest|mocha|rspec|phpunit|ctest|bats|gotestsum|nextest)($|[\s"';)])|` +
		`\b(go|cargo|npm|pnpm|yarn|bun|deno|node|make|just|mvnw?|gradlew?|dotnet|mix|rake|swift|dart)["', ]+` +
		`([-\w=.]+["', ]+)*-*(test|check|verify)|-m["', ]+(unittest|doctest)\b|\bpytest\.main\(|Loader(\(\))?\.discover\(`)
	// shellAssertion matches a shell command whose only result is the exit code of a comparison.
	shellAssertion = lazy.Regexp(`(^|\| ?)(grep -\w*q|diff |cmp )|^(test|\[\[?) [^&|]*($|\|\| exit)`)
	// failureSuppression matches shell or Makefile syntax that discards a nonzero exit code.
	failureSuppression = lazy.Regexp(`(\|\||;) ?(true\b|:( |"|$))|\|\| ?echo\b|\bexit 0\b|^(exit|true|:)$|\bset \+e|^\.IGNORE\b`)
	errexitOption      = lazy.Regexp(`(?m)^\s*set -(\w*e|o errexit)|^#!.* -\w*e`)
)

// runsTests reports whether either version of the script c calls a test runner or, in a shell script, runs a test file or an assertion.
func (c *change) runsTests() bool {
	return slices.ContainsFunc(slices.Concat(parseOutline(c.path, c.before.text), parseOutline(c.path, c.after.text)), func(l line) bool {
		if l.isImport || strings.HasPrefix(l.text, "#") {
			return false
		}
		return testRunnerCall().MatchString(l.text) ||
			!IsCode(c.path) && (shellAssertion().MatchString(l.text) || slices.ContainsFunc(listInvokedNames(l.text), IsTest))
	})
}

// suppressesFailures reports whether c makes an existing shell script or build file discard a nonzero exit code.
func (c *change) suppressesFailures() bool {
	if IsCode(c.path) || c.isAdded() {
		return false
	}
	_, added := diffLines(parseOutline(c.path, c.before.text), parseOutline(c.path, c.after.text))
	return errexitOption().MatchString(c.before.text) && !errexitOption().MatchString(c.after.text) ||
		slices.ContainsFunc(added, func(l line) bool { return failureSuppression().MatchString(l.text) })
}

func isPackageManager(name string) bool {
	return name == "npm" || name == "pnpm" || name == "yarn" || name == "bun"
}

// listInvokedNames returns the words of a shell script that are in the position of a program or of an interpreter's script.
func listInvokedNames(script string) (names []string) {
	for _, command := range commandSeparator().Split(directoryVariable().ReplaceAllString(script, ""), -1) {
		expectsProgram := true
		for word := range strings.FieldsSeq(command) {
			word = strings.Trim(word, `"'(),@{}`)
			switch {
			case word == "":
			case launcher().MatchString(path.Base(word)):
				expectsProgram = true
			case word == "--check": // node only parses the file
				expectsProgram = false
			case expectsProgram && !strings.Contains(word, "=") && !strings.ContainsAny(word[:1], "-0123456789"):
				names = append(names, path.Clean(word))
				expectsProgram = false
			}
		}
	}
	return names
}

// isInvoked reports whether one of names refers to file, as a path or a Python module relative to any directory.
func isInvoked(names []string, file string) bool {
	module, isPython := strings.CutSuffix(file, "/__main__.py")
	if !isPython {
		module, isPython = strings.CutSuffix(file, ".py")
	}
	return slices.ContainsFunc(names, func(name string) bool {
		if hasPathSuffix(file, name) {
			return true
		}
		// A plain word such as "make" matches only a top-level module.
		return isPython && (name == module || strings.Contains(name, ".") && hasPathSuffix(module, strings.ReplaceAll(name, ".", "/")))
	})
}

func hasPathSuffix(name, suffix string) bool {
	rest, ok := strings.CutSuffix(name, suffix)
	return ok && (rest == "" || strings.HasSuffix(rest, "/"))
}
