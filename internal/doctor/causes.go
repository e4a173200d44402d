package doctor

import (
	"regexp"
	"strings"

	"github.com/orchestrator/orchestrator/internal/lazy"
	"github.com/orchestrator/orchestrator/specs"
)

// exitCodeNotFound is the shell's exit code for a command that does not exist.
const exitCodeNotFound = 127

// missingProgram matches the messages with which shells and build tools report a program that is not installed.
var missingProgram = lazy.Regexp(strings.Join([]string{
	`\S+: command not found`,                                     // bash
	`sh: (line )?\d+: (exec: )?\S+: not found`,                   // dash, BusyBox
	`^[\w.+-]+: not found$`,                                      // the same, without the shell's prefix
	`make(\[\d+\])?: [\w.+-]+: (No such file|Command not found)`, // GNU make
	`env: \S+: No such file or directory`,                        // a shebang line
	`executable file not found in \$PATH`,                        // Go
	`C compiler \S+ not found`,                                   // cgo
	`linker \S+ not found`,                                       // rustc
	`No CMAKE_\w+_COMPILER could be found`,                       // CMake
	`spawn(Sync)? [\w.+-]+ ENOENT`,                               // Node.js
	`python[\d.]*: No module named`,                              // python -m
	`error: no such command: `,                                   // Cargo
	`JAVA_HOME (is not set|environment variable is not defined)`, // Gradle, Maven
}, "|"))

// findMissingProgram reports whether check failed because a program is missing, and returns the line that says so, if any.
func findMissingProgram(check specs.Check) (line string, found bool) {
	line, _ = findCause(check.Output, []cause{{pattern: missingProgram}})
	return line, line != "" || check.ExitCode == exitCodeNotFound
}

// A cause is a kind of failure that is recognized in a command's output.
type cause struct {
	pattern func() *regexp.Regexp
	hint    string
}

const missingProgramHint = "Install the program, add a setup command, " +
	"or list its directory under sandbox.read_only in your user settings."

var unreachableHost = lazy.Regexp(`(?i)could not resolve host|name resolution|name or service not known|no such host|UnknownHostException|` +
	`\bENOTFOUND|EAI_AGAIN|dns error|network is unreachable|ENETUNREACH`)

// setupCauses and checkCauses are in order of precedence.
var (
	setupCauses = []cause{
		{missingProgram, missingProgramHint},
		{lazy.Regexp(`(?i)lockfile had changes|OUTDATED_LOCKFILE|lock ?file needs to be updated|lockfile would have been modified|` +
			`package-lock\.json.* in sync|changed significantly since poetry\.lock`),
			"The lock file does not match the manifest: update it with the package manager, and commit it."},
		{lazy.Regexp(`(?i)\b(E|FETCH_)40[13]\b|\b40[13]\b.*(unauthorized|forbidden)|terminal prompts disabled|permission denied \(publickey`),
			"The registry rejects a request without credentials. Setup has no keys and no files from your home directory: " +
				"see sandbox.pass_env and read_only in docs/security.md."},
		{unreachableHost, "A host that setup downloads from is unreachable. Set HTTPS_PROXY or the tool's mirror, " +
			"or replace a wrapper such as ./gradlew with the installed program."},
		{lazy.Regexp(`(?i)\b(E|FETCH_)404\b| - 404$|404 not found|no matching (version|distribution)|could not find artifact`),
			"The registry or its mirror does not have a version that the project requires: use one that has it, or update the dependency."},
	}
	// startCauses are those of a check that runs no test, whatever the change.
	startCauses = []cause{
		{lazy.Regexp(`^(make(\[\d+\])?|(/\S+/)?(ba)?sh)(: line \d+|: \d+)?: \S+: Permission denied`),
			"The script is not executable: run chmod +x on it, and commit that."},
		{lazy.Regexp(`go\.(mod|work) requires go >=|toolchain not available`), "Install the version of Go that the module requires."},
		{lazy.Regexp(`does not contain modules listed in go\.work|is not one of the workspace modules`),
			"Add the module to go.work, or start the check with GOWORK=off."},
		{lazy.Regexp(`Could not read package\.json|npm (error|ERR!) Missing script|go: cannot find main module|does not contain main module|` +
			`could not find .Cargo\.toml.|No rule to make target`), "Checks run on HEAD: commit the project's files, or correct the command."},
		{lazy.Regexp(`Cannot find module '[^']*/node_modules/`), "A dependency is not installed: declare it in package.json, or correct setup."},
	}
	checkCauses = []cause{
		{lazy.Regexp(`(?i)\b5432\b.*refused|refused.*\b5432\b|\.s\.PGSQL\.5432`),
			"The tests need PostgreSQL: add postgres, or its URL, to services."},
		{lazy.Regexp(`(?i)\b6379\b.*refused|refused.*\b6379\b`), "The tests need Redis: add redis, or its URL, to services."},
		{unreachableHost, noNetworkHint},
		{lazy.Regexp(`ENOTCACHED|in offline mode|GOPROXY=off|--offline was specified|[Nn]etwork connectivity is disabled`), noNetworkHint},
	}
)

const noNetworkHint = "Checks have no network: move the download to setup, or exclude the tests that need it."

// findCause returns the hint for the first of causes that output shows, and the line that shows it.
func findCause(output string, causes []cause) (line, hint string) {
	for _, c := range causes {
		for line := range strings.Lines(output) {
			if line = strings.TrimSpace(line); c.pattern().MatchString(line) {
				return line, c.hint
			}
		}
	}
	return "", ""
}
