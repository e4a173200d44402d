package coding

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/internal/lazy"
	"github.com/orchestrator/orchestrator/specs"
)

const (
	// maxTargets limits the model calls in one round of [ModeOneFile].
	maxTargets = 4
	// maxRequestedPaths limits the names in a request that are compared with every tracked path.
	maxRequestedPaths = 64
)

// NormalizePaths returns one clean copy of each of names that is inside a repository.
func NormalizePaths(names []string) (paths []string) {
	for _, name := range names {
		name = path.Clean(strings.TrimPrefix(strings.Trim(name, "` "), "/path/to/")) // small models write this prefix for the root
		if name != "." && filepath.IsLocal(name) && !slices.Contains(paths, name) {
			paths = append(paths, name)
		}
	}
	return paths
}

var sourcePath = lazy.Regexp(`[\w./-]*\w\.(py|go|[cm]?[jt]sx?|rs|java|kt|rb|php|cs|swift|c|h|cc|cpp|` +
	`sh|sql|html|css|md|txt|toml|ya?ml|json)\b`)

// productName matches a name such as Node.js, which is a path only if it is quoted, planned or tracked.
var productName = lazy.Regexp(`^[A-Z]\w*\.js$`)

// findRequestedPaths returns the paths in the request of plan, without those in its attachments and in URLs.
func findRequestedPaths(plan specs.Plan, tracked []string) (paths []string) {
	request := specs.StripAttachments(plan.Spec.Request)
	for _, span := range sourcePath().FindAllStringIndex(request, maxRequestedPaths) {
		if name := completePath(request[:span[1]], span[0], plan.Files, tracked); name != "" {
			paths = append(paths, name)
		}
	}
	return NormalizePaths(paths)
}

// completePath returns the path that text[start:] is or ends, or "" if it is none or may be several. That is a
// known path at the end of text, else the only known path that ends in it, else its quoted or its plain form.
func completePath(text string, start int, planned, tracked []string) string {
	word := text[start:]
	known := slices.Concat(tracked, planned)
	if index := slices.IndexFunc(known, func(name string) bool { return len(name) > len(word) && strings.HasSuffix(text, name) }); index >= 0 {
		return known[index]
	}
	if slices.Contains(known, path.Clean(word)) {
		return word
	}
	selectMatches := func(names []string) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.HasSuffix(name, "/"+word) })
	}
	matches := selectMatches(tracked)
	if plannedMatches := selectMatches(planned); len(matches) > 0 && len(plannedMatches) > 0 {
		matches = plannedMatches
	}
	quoted := text[strings.LastIndexByte(text, '`')+1:]
	isQuoted := strings.Count(text, "`")%2 == 1 && !strings.Contains(quoted, "\n")
	switch {
	case len(matches) > 1:
		return ""
	case len(matches) == 1:
		return matches[0]
	case isQuoted && hasDirectory(known, quoted):
		return quoted
	case strings.HasPrefix(word, "//"), productName().MatchString(word) && !isQuoted:
		return ""
	}
	return word
}

// hasDirectory reports whether one of known is in the top-level directory of name.
func hasDirectory(known []string, name string) bool {
	top, _, isNested := strings.Cut(name, "/")
	return isNested && slices.ContainsFunc(known, func(other string) bool { return strings.HasPrefix(other, top+"/") })
}

// findSoleNewFile returns the file that the request names, if it names exactly one and tracked has no file of that name.
func findSoleNewFile(plan specs.Plan, tracked []string) string {
	paths := findRequestedPaths(plan, tracked)
	hasSameName := func(name string) bool { return strings.EqualFold(path.Base(name), path.Base(paths[0])) }
	if len(paths) != 1 || slices.ContainsFunc(tracked, hasSameName) {
		return ""
	}
	return paths[0]
}

// selectTargets prefers the request's paths to the plan's, which a small model invents. It selects a test file only if the
// request asks for a new one, or there is no other file. omitted are the other files of the request and the plan.
func selectTargets(plan specs.Plan, tracked []string) (targets, omitted []string) {
	requested := findRequestedPaths(plan, tracked)
	removeTests := func(paths []string) []string { return slices.DeleteFunc(slices.Clone(paths), workspace.IsTest) }
	newTests := slices.DeleteFunc(slices.Clone(requested), func(name string) bool { return !workspace.IsTest(name) || slices.Contains(tracked, name) })
	for _, paths := range [][]string{removeTests(requested), removeTests(plan.Files), requested, plan.Files} {
		if len(paths) > 0 {
			targets = NormalizePaths(slices.Concat(paths, newTests))
			break
		}
	}
	targets = targets[:min(len(targets), maxTargets)]
	return targets, slices.DeleteFunc(NormalizePaths(slices.Concat(requested, plan.Files)), func(name string) bool { return slices.Contains(targets, name) })
}
