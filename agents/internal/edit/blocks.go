package edit

import (
	"path"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/internal/lazy"
)

var (
	definition  = lazy.Regexp(`^(?:package|func|def|async def|class|function|export|pub|fn|impl|public|type|interface|struct|module) `)
	definedName = lazy.Regexp(`^(?:(?:export|default|pub|async|public) )*(?:func|def|class|function|fn|type|struct) (?:\([^)]*\) )?(\w+)`)
	codeStart   = lazy.Regexp(`^(?:#!/|#include |import [\w("{*]|from [\w.]+ import )`)
	hunkHeader  = lazy.Regexp(`^@@ .*@@|^diff --git `)
)

// maxIllustrationLines is the size of the longest unnamed block that can be a usage example or an output.
const maxIllustrationLines = 8

// readEdits returns the edits of response, each with a path, and the blocks that only illustrate them.
func (s *transaction) readEdits(response string, known knownPaths, target string) (edits, skipped []block, err error) {
	mayBeSummary := s.options.MayBeSummary
	blocks, err := parseResponse(response, known, target, mayBeSummary)
	if err == nil && mayBeSummary {
		blocks, err = s.selectFromSummary(blocks)
	}
	if err != nil {
		return nil, nil, err
	}
	if lines := strings.Split(strings.TrimSpace(response), "\n"); len(blocks) == 0 && !mayBeSummary {
		switch {
		case slices.ContainsFunc(lines, hunkHeader().MatchString):
			return nil, nil, newDiffError(target)
		case target != "" && !isDocument(target) && (definition().MatchString(lines[0]) || codeStart().MatchString(lines[0])):
			blocks = []block{{path: target, inferred: true, lines: lines}}
		}
	}
	// A document that was sent without an outer fence has fences of its own.
	if isDocument(target) && strings.HasPrefix(strings.TrimSpace(response), "# ") && len(blocks) > 0 && blocks[0].action == writeWhole &&
		(blocks[0].path == "" || blocks[0].inferred) {
		return nil, nil, newUnclearEndError(target)
	}
	if err := assignTarget(blocks, known, target); err != nil {
		return nil, nil, err
	}
	edits, others, err := partitionBlocks(blocks)
	if err == nil && target != "" && !hasEditOf(edits, target) {
		edits, others, err = selectTargetBlock(edits, others, target)
	}
	if err != nil {
		return nil, nil, err
	}
	return edits, others, checkSkipped(edits, others, target)
}

// assignTarget gives target to the SEARCH blocks without a path, and to paths that differ from it only in case.
func assignTarget(blocks []block, known knownPaths, target string) error {
	for i, b := range blocks {
		isUnnamedSearch := b.action == replaceText && b.path == ""
		if isUnnamedSearch && target == "" {
			return newError(Malformed, "", "A SEARCH block names no file. Put the path on the line above it:\n%s", formatReplaceExample(""))
		}
		if isUnnamedSearch || strings.EqualFold(b.path, target) && !known[b.path] {
			blocks[i].path = target
		}
	}
	return nil
}

// partitionBlocks separates the blocks that have a path from the others. A block that only a
// sentence links to a file is an edit if no other block edits that file or any file before it.
func partitionBlocks(blocks []block) (edits, others []block, err error) {
	explicit := slices.DeleteFunc(slices.Clone(blocks), func(b block) bool { return b.action == writeWhole && (b.path == "" || b.inferred) })
	for _, b := range blocks {
		switch {
		case b.action != writeWhole, b.path != "" && !b.inferred && !b.isCommands(b.path):
			edits = append(edits, b)
		case b.path == "", b.isCommands(b.path), !b.matchesLanguage(b.path),
			hasEditOf(explicit, b.path), b.fromProse && hasEditOf(edits, b.path):
			others = append(others, b)
		case b.fromProse && len(edits) > 0:
			return nil, nil, newUnclearPathError(b.path)
		default:
			edits = append(edits, b)
		}
	}
	return edits, others, nil
}

func hasEditOf(edits []block, name string) bool {
	return slices.ContainsFunc(edits, func(b block) bool { return path.Clean(b.path) == path.Clean(name) })
}

// selectTargetBlock moves the one block that can be the content of target from others to edits.
func selectTargetBlock(edits, others []block, target string) (_, _ []block, err error) {
	isCandidate := func(b block) bool { return b.matchesLanguage(target) && !b.isCommands(target) }
	index := slices.IndexFunc(others, func(b block) bool { return isCandidate(b) && b.hasDefinition() })
	if index < 0 && len(edits) == 0 {
		index = slices.IndexFunc(others, isCandidate)
	}
	if index < 0 {
		if slices.ContainsFunc(edits, func(b block) bool { return b.fromProse }) {
			return nil, nil, newUnclearPathError(target)
		}
		return edits, others, nil
	}
	selected := others[index]
	others = slices.DeleteFunc(others, func(b block) bool { return slices.Equal(b.lines, selected.lines) })
	for _, b := range others {
		if isCandidate(b) && b.hasDefinition() == selected.hasDefinition() && !b.isUsageOf(selected, target) {
			return nil, nil, newError(Malformed, target, "Several blocks could be %s. Send just one:\n%s", target, formatWholeExample(target))
		}
	}
	return append(edits, block{path: target, inferred: true, lines: selected.lines}), others, nil
}

// checkSkipped returns an error if there are no edits, or if a skipped block could be an edit. When
// one target file was requested, its other blocks are not edits.
func checkSkipped(edits, skipped []block, target string) error {
	for _, b := range skipped {
		switch {
		case b.isDiff():
			return newDiffError(target)
		case b.path != "" && !b.inferred && !hasEditOf(edits, b.path):
			return newError(Malformed, b.path, "The block under %s is tagged as shell commands. Send the file's content:\n%s",
				b.path, formatWholeExample(b.path))
		case b.isCommands("") && !b.isScript(), len(edits) > 0 && (target != "" || b.isIllustration(edits)):
		default:
			return newError(Malformed, "", "The code block that starts with %q names no file. Leave it out, or put its path "+
				"alone on the line above it, in backticks if it has spaces:\n%s", b.getFirstLine(), formatWholeExample(target))
		}
	}
	if len(edits) == 0 {
		return newError(NoEdits, "", "The response has no edit. Write the path on a line, then the file in a fenced block:\n%s",
			formatWholeExample(target))
	}
	return nil
}

func newUnclearPathError(name string) error {
	return newError(Malformed, name, "It is unclear whether a block is the content of %s. Leave it out, or put the path alone on the line "+
		"above it:\n%s", name, formatWholeExample(name))
}

func newDiffError(path string) error {
	return newError(Malformed, path, "A diff cannot be applied. Send the whole file, or write:\n%s", formatReplaceExample(path))
}

// matchesLanguage reports whether the fence's tag allows the block to be the named file.
func (b block) matchesLanguage(name string) bool {
	return b.language == "" || b.language == "txt" || detectLanguage(name) == "" || b.language == detectLanguage(name)
}

// isCommands reports whether the block is terminal input or output, and not the content of the file name.
func (b block) isCommands(name string) bool {
	isShell := b.language == "sh" || b.language == "console"
	return isShell && (name == "" || !b.matchesLanguage(name) && detectLanguage(name) != "txt")
}

func (b block) hasDefinition() bool { return slices.ContainsFunc(b.lines, definition().MatchString) }

func (b block) getFirstLine() string {
	line, _, _ := strings.Cut(strings.TrimSpace(strings.Join(b.lines, "\n")), "\n")
	return truncateLine(line)
}

// isScript reports whether b, a block of shell code, is a file and not commands for the user to type.
func (b block) isScript() bool { return b.namesScript || strings.HasPrefix(b.getFirstLine(), "#!") }

// isIllustration reports whether b is short, defines nothing, and is plain text or code in the language of one of edits.
func (b block) isIllustration(edits []block) bool {
	isPlain := b.language == "" || b.language == "txt"
	isUsage := slices.ContainsFunc(edits, func(e block) bool { return detectLanguage(e.path) == b.language })
	return !b.hasUnclearPath && !b.isScript() && len(b.lines) <= maxIllustrationLines && !b.hasDefinition() && (isPlain || isUsage)
}

// isUsageOf reports whether b mentions the file name or a definition of content, and redefines none of them.
func (b block) isUsageOf(content block, name string) bool {
	defined, text := listDefinedNames(content.lines), strings.Join(b.lines, "\n")
	isMentioned := func(word string) bool { return len(findWords(text, word)) > 0 }
	return !hasCommonLine(defined, listDefinedNames(b.lines)) && slices.ContainsFunc(append(defined, path.Base(name)), isMentioned)
}

// mayBeFragment reports whether b, whose path was inferred, may be an addition to the file with the
// lines old and not its new content: it drops a definition, or shares no line with a file that has none,
// or a sentence introduces it and it is an excerpt or much shorter.
func (b block) mayBeFragment(old []string) bool {
	if b.fromProse && (2*countNonBlank(b.lines) <= countNonBlank(old) || isExcerpt(b.lines, old)) {
		return true
	}
	if before := listDefinedNames(old); len(before) > 0 {
		after := map[string]bool{}
		for _, name := range listDefinedNames(b.lines) {
			after[name] = true
		}
		return slices.ContainsFunc(before, func(name string) bool { return !after[name] })
	}
	return b.fromProse && !hasCommonLine(old, b.lines)
}

func listDefinedNames(lines []string) (names []string) {
	for _, line := range lines {
		if match := definedName().FindStringSubmatch(line); match != nil {
			names = append(names, match[1])
		}
	}
	return names
}

func hasCommonLine(a, b []string) bool {
	inA := map[string]bool{}
	for _, s := range a {
		inA[s] = !isBlank(s)
	}
	return slices.ContainsFunc(b, func(s string) bool { return inA[s] })
}

func (b block) isDiff() bool {
	return b.language == "diff" || slices.ContainsFunc(b.lines[:min(3, len(b.lines))], hunkHeader().MatchString)
}
