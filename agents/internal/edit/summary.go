package edit

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
)

// selectFromSummary returns the blocks of a response that may be a summary, or nil if none is an edit. A summary's blocks
// have no heading, or one in Markdown. An edit has the path and nothing else, or is for a planned file that does not exist yet.
func (s *transaction) selectFromSummary(blocks []block) ([]block, error) {
	isMissing := func(b block) bool {
		_, err := s.root.Lstat(b.path)
		return b.path != "" && errors.Is(err, fs.ErrNotExist)
	}
	isEdit := func(b block) bool {
		isNamed := b.hasPlainHeading || slices.Contains(s.expected, b.path) && isMissing(b)
		return b.action != writeWhole || isNamed && !b.isDiff() && !b.isCommands(b.path)
	}
	hasEdit := slices.ContainsFunc(blocks, isEdit)
	for _, b := range blocks {
		switch {
		case b.path == "" || isEdit(b) || b.isCommands(b.path):
		case hasEdit:
			return nil, newUnclearPathError(b.path)
		case isMissing(b) && detectLanguage(b.path) != "" && s.options.OnSkipped != nil:
			s.options.OnSkipped("the code block for " + b.path + " was taken for an example")
		}
	}
	if !hasEdit {
		return nil, nil
	}
	return blocks, nil
}

// isExcerpt reports whether lines are a part of file: fewer of its lines, in order, with any comments in place of the others.
func isExcerpt(lines, file []string) bool {
	quoted, rest := listNonBlankLines(strings.Join(lines, "\n")), listNonBlankLines(strings.Join(file, "\n"))
	if len(quoted) >= len(rest) {
		return false
	}
	for _, line := range quoted {
		if index := slices.Index(rest, line); index >= 0 {
			rest = rest[index+1:]
		} else if !nonCodeLine().MatchString(line) {
			return false
		}
	}
	return true
}

func countNonBlank(lines []string) int { return len(slices.DeleteFunc(slices.Clone(lines), isBlank)) }
