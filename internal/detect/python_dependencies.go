package detect

import (
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/orchestrator/orchestrator/internal/lazy"
)

// findSetuptoolsExtra returns the name of the extra with the test dependencies in setup.py or setup.cfg, or "".
func (p pythonProject) findSetuptoolsExtra() string {
	script := p.readText("setup.py")
	for _, name := range testGroupNames {
		key := regexp.MustCompile(`["']` + name + `["']\s*(:|\]\s*=)`)
		if strings.Contains(script, "extras_require") && key.MatchString(script) ||
			len(readINIList(p.readText("setup.cfg"), "options.extras_require", name)) > 0 {
			return name
		}
	}
	return ""
}

var (
	// toxRequirement matches a requirement with no condition, substitution or URL.
	toxRequirement      = lazy.Regexp(`^\w[\w.-]*(\[[\w, -]+\])?\s*([<>=!~][\w\s<>=!~.,*+]+)?(;.*)?$`)
	toxRequirementsFile = lazy.Regexp(`^-r\s*(?:\{tox(?:inidir|_root)\}/)?([\w./-]+)$`)
)

// listToxArguments returns the arguments of pip install for the dependencies of tox's default environment.
func (p pythonProject) listToxArguments() (arguments []string) {
	for _, line := range readINIList(p.readText("tox.ini"), "testenv", "deps") {
		if match := toxRequirementsFile().FindStringSubmatch(line); match != nil {
			if p.has(match[1]) && !slices.Contains(p.requirements, match[1]) {
				arguments = append(arguments, "-r "+quotePath(match[1]))
			}
		} else if quoted, err := syntax.Quote(line, syntax.LangBash); err == nil && toxRequirement().MatchString(line) {
			arguments = append(arguments, quoted)
		}
	}
	return arguments
}

// readINIList returns the lines of the value of key in section, without comments. Continuation lines are indented.
func readINIList(text, section, key string) (values []string) {
	var inSection, inValue bool
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		value := strings.TrimSpace(line)
		switch {
		case value == "" || value[0] == ';':
			continue
		case line[0] == '[':
			inSection, inValue = value == "["+section+"]", false
		case line[0] != ' ' && line[0] != '\t':
			name, rest, _ := strings.Cut(value, "=")
			inValue, value = inSection && strings.TrimSpace(name) == key, strings.TrimSpace(rest)
		}
		if inValue && value != "" {
			values = append(values, value)
		}
	}
	return values
}
