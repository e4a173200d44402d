package coding

import (
	"context"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/agents/internal/edit"
	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/internal/lazy"
	"github.com/orchestrator/orchestrator/specs"
)

// findIgnoredFiles returns the files that commands created, that git ignores, and that the added lines refer to or that were moved.
func (d *draft) findIgnoredFiles(ctx context.Context) ([]string, error) {
	const maxFiles = 10
	if d.patch == "" {
		return nil, nil
	}
	return d.runStep(ctx, IgnoredStep, "", func(ctx context.Context) ([]string, error) {
		ignored, err := d.workspace.ListIgnored(ctx)
		addedText := extractAddedText(string(d.patch))
		referenced := edit.FindReferencedFiles(slices.DeleteFunc(slices.Clone(ignored), buildOutputPath().MatchString), addedText)
		referenced = slices.DeleteFunc(referenced, func(name string) bool {
			isCommitted := strings.Contains(string(d.patch), "\n+++ b/"+name+"\n") // it was tracked before it was moved
			return isCommitted || hasSourceFile(d.workspace.Dir(), name, ignored)
		})
		needed := NormalizePaths(slices.Concat(referenced[:min(len(referenced), maxFiles)], d.patch.findMoveTargets(ignored, addedText, maxFiles)))
		return needed[:min(len(needed), maxFiles)], err
	})
}

// findMoveTargets returns up to limit of the paths in ignored to which files that p deletes may have been moved:
// those with the base name of such a file, unless p adds one with its stem, and those with its extension that addedText names.
func (p patch) findMoveTargets(ignored []string, addedText string, limit int) (targets []string) {
	isDeleted, isAdded, base := map[string]bool{}, map[string]bool{}, ""
	for line := range strings.Lines(string(p)) {
		switch {
		case strings.HasPrefix(line, "diff --git "):
			base = path.Base(strings.TrimSpace(line))
		case strings.HasPrefix(line, "deleted file mode "):
			isDeleted[base] = true
		case strings.HasPrefix(line, "new file mode "):
			isAdded[trimExtension(base)] = true
		}
	}
	maps.DeleteFunc(isDeleted, func(base string, _ bool) bool { return isAdded[trimExtension(base)] })
	deletedExtensions := map[string]bool{}
	for base := range isDeleted {
		deletedExtensions[path.Ext(base)] = true
	}
	for _, name := range ignored {
		isNamed := deletedExtensions[path.Ext(name)] && !isAdded[trimExtension(path.Base(name))] && strings.Contains(addedText, path.Base(name))
		if len(targets) < limit && (isDeleted[path.Base(name)] || isNamed) {
			targets = append(targets, name)
		}
	}
	return targets
}

// FindMissingFiles returns, sorted, those of paths that the added lines of pr refer to and that pr does not commit.
func FindMissingFiles(pr specs.PR, paths []string) []string {
	getSuffix := func(name string) string { return path.Base(path.Dir(name)) + "/" + path.Base(name) }
	addedText := extractAddedText(pr.Diff)
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(paths))), func(name string) bool {
		text := addedText
		for _, committed := range pr.Files {
			if path.Base(committed) == path.Base(name) && getSuffix(committed) != getSuffix(name) {
				text = strings.ReplaceAll(text, getSuffix(committed), "") // a reference to the file after it was moved
			}
		}
		return slices.Contains(pr.Files, name) || len(edit.FindReferencedFiles([]string{name}, text)) == 0
	})
}

// extractAddedText returns the lines that diff adds.
func extractAddedText(diff string) string {
	var added strings.Builder
	for line := range strings.Lines(diff) {
		if strings.HasPrefix(line, "+") && !strings.HasPrefix(line, "+++ ") {
			added.WriteString(line[1:])
		}
	}
	return added.String()
}

// buildOutputPath matches the paths that a build or a test run creates, which are rightly ignored.
var buildOutputPath = lazy.Regexp(`^(dist|distribution|build|out|target|coverage)/|` +
	`(^|/)(__pycache__|node_modules|\.[^/]+|[^/]+\.egg-info)/|\.(pyc|o|a|so|class|map|log|tsbuildinfo)$`)

// hasSourceFile reports whether the file name, in the tree at root, is beside one with the same stem that is not in ignored,
// as a.js is beside the a.ts that it was compiled from.
func hasSourceFile(root, name string, ignored []string) bool {
	entries, _ := os.ReadDir(filepath.Join(root, path.Dir(name))) // an unreadable directory has none
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		sibling := path.Join(path.Dir(name), entry.Name())
		return trimExtension(sibling) == trimExtension(name) && workspace.IsCode(sibling) && workspace.IsCode(name) && !slices.Contains(ignored, sibling)
	})
}

func trimExtension(name string) string { return strings.TrimSuffix(name, path.Ext(name)) }
