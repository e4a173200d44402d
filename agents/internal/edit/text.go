package edit

import (
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/internal/lazy"
)

const bom = "\ufeff"

// text is a file's content, split so that lines can change while all other bytes stay.
type text struct {
	bom     string
	lines   []string
	endings []string // one for each line; the last may be empty
	newline string   // the ending for new lines
}

func splitText(content string) text {
	t := text{newline: "\n"}
	if strings.HasPrefix(content, bom) {
		t.bom, content = bom, content[len(bom):]
	}
	if 2*strings.Count(content, "\r\n") > strings.Count(content, "\n") {
		t.newline = "\r\n"
	}
	for line := range strings.Lines(content) {
		bare, ended := strings.CutSuffix(line, "\n")
		if ended {
			bare = strings.TrimSuffix(bare, "\r")
		}
		t.lines, t.endings = append(t.lines, bare), append(t.endings, line[len(bare):])
	}
	return t
}

// withFinalNewline returns t with its last line terminated.
func (t text) withFinalNewline() text {
	if last := len(t.endings) - 1; last >= 0 && t.endings[last] == "" {
		t.endings = append(slices.Clone(t.endings[:last]), t.newline)
	}
	return t
}

// splice returns the content with lines[from:to] replaced.
func (t text) splice(from, to int, replacement []string) string {
	if from == 0 && len(replacement) > 0 {
		replacement = slices.Concat([]string{strings.TrimPrefix(replacement[0], bom)}, replacement[1:])
	}
	// Lines that stay the same keep their own endings.
	for from < to && len(replacement) > 0 && t.lines[from] == replacement[0] {
		from, replacement = from+1, replacement[1:]
	}
	for from < to && len(replacement) > 0 && t.lines[to-1] == replacement[len(replacement)-1] {
		to, replacement = to-1, replacement[:len(replacement)-1]
	}
	lines := slices.Concat(t.lines[:from], replacement, t.lines[to:])
	endingsByLine, newEndings := map[string]string{}, make([]string, len(replacement))
	for i := from; i < to; i++ {
		endingsByLine[t.lines[i]] = t.endings[i]
	}
	for i, line := range replacement {
		newEndings[i] = endingsByLine[line]
	}
	endings := slices.Concat(t.endings[:from], newEndings, t.endings[to:])
	isUnterminated := len(t.endings) > 0 && t.endings[len(t.endings)-1] == ""
	var out strings.Builder
	out.WriteString(t.bom)
	for i, line := range lines {
		out.WriteString(line)
		switch {
		case isUnterminated && i == len(lines)-1:
		case endings[i] == "":
			out.WriteString(t.newline)
		default:
			out.WriteString(endings[i])
		}
	}
	return out.String()
}

const (
	ellipsis      = `(?:\.\.\.|…)`
	commentOpen   = `(?://+|#|--|/\*+|\{/\*|<!--)`
	omissionWords = `\b(?:rest of|remaining|existing|unchanged|as before|as above|same as|previous|omitted|other (?:code|functions|methods|tests|imports)|others)\b`
)

// elision matches a line that explicitly marks omitted code. [CheckLoss] detects unmarked omissions.
var elision = lazy.Regexp(`(?i)\[\.\.\. omitted: (?:\d+ bytes of this line|lines \d+-\d+) \.\.\.\]|^\s*(?:\((?:the whole file|new lines)\)$|` +
	commentOpen + `\s*` + ellipsis + `\s*(?:\*/\}?|-->)?$|` +
	commentOpen + `\s*[(\[]?` + ellipsis + `.*` + omissionWords + `|` +
	`[(\[]?` + ellipsis + `\s+[(\[]?` + omissionWords + `|` +
	commentOpen + `\s*[(\[]?(?:\w+ ){0,2}` + omissionWords + `[\w ]{0,40}` + ellipsis + `\W*$|` +
	commentOpen + `\s*[(\[]?(?:the )?(?:rest of (?:the |your )?(?:code|file|class|function)|(?:existing|remaining|other|previous) (?:code|functions|methods|tests|imports))` +
	`(?: (?:remains?|stays?|is|are|goes|go|the|same|unchanged|here|as|before|omitted))*\W*$)`)

// certainElision matches those lines that [elision] matches and that are not also ordinary comments, such as "# Other methods".
var certainElision = lazy.Regexp(`(?i)` + ellipsis + `|\b(?:unchanged|omitted)\b`)

// FindElision returns a line that marks omitted text, if the content after of the file name gains one and loses a line of
// the content before. In a document, whose examples may omit code, only the markers of truncated context count.
func FindElision(name, before, after string) (line string, found bool) {
	newLines := listNonBlankLines(after)
	index := slices.IndexFunc(newLines, func(line string) bool {
		isMarker := certainElision().MatchString(line) && elision().MatchString(line)
		return isMarker && (!isDocument(name) || strings.Contains(line, "[... omitted: ")) && !strings.Contains(before, line)
	})
	if index < 0 {
		return "", false
	}
	isKept := map[string]bool{}
	for _, line := range newLines {
		isKept[line] = true
	}
	return truncateLine(newLines[index]), slices.ContainsFunc(listNonBlankLines(before), func(line string) bool { return !isKept[line] })
}

// checkNewLines returns an error if added, the new lines of the file name, has an edit marker or an elision
// that old lacks.
func checkNewLines(name string, old, added []string) error {
	var existing map[string]bool
	for _, line := range added {
		isMarker := searchMarker().MatchString(line) || replaceMarker().MatchString(line) ||
			line == "=======" && detectLanguage(name) != "" && !isDocument(name)
		if !isMarker && !elision().MatchString(line) {
			continue
		}
		if existing == nil {
			existing = map[string]bool{}
			for _, line := range old {
				existing[strings.TrimSpace(line)] = true
			}
		}
		switch line = strings.TrimSpace(line); {
		case existing[line]:
		case isMarker:
			return newError(Malformed, name, "The text for %s holds a stray %q. Send the whole file without markers, or only:\n%s", name, truncateLine(line), formatReplaceExample(name))
		default:
			return newError(Incomplete, name, "%q leaves out part of %s. Write every line, or change only some:\n%s", truncateLine(line), name, formatReplaceExample(name))
		}
	}
	return nil
}
