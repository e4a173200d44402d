package workspace

import (
	"cmp"
	"crypto/sha256"
	"path"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/internal/lazy"
)

// scope identifies a line by its text and that of its enclosing lines, which indentation determines.
// A line keeps its scope when its function moves, and gets another when it is nested in a new block.
type scope [sha256.Size]byte

func (s scope) getChild(text string) scope { return sha256.Sum256(append(s[:], text...)) }

// line is a line of code in any language that is indented by convention.
type line struct {
	text   string // without comments or spacing; for an import, one word
	indent int
	parent scope
	owner  scope // the innermost function, class or test; zero for none

	isDefinition, isImport bool
	runsAtLoad             bool // runs whenever the file is loaded
	inMain, inRustTest     bool
}

var (
	definitionLine = lazy.Regexp(`^(export |pub |public |private |static |async )*(func|def|class|fn|function|mod|void) |` +
		`^(it|test|describe|context|suite|t\.Run|t\.test)(\.\w+)*[( ]|^(const|let) \w+ = .*(=>|function)`)
	importLine = lazy.Regexp(`^(import\b|from \S+ import\b|(pub )?use |(const|let|var) [^=]*= require\([^()]*\);?$)`)
	importWord = lazy.Regexp(`[\w./:@-]+`)
	// delimiter matches a single-line string, or the start of a comment or a multi-line string.
	delimiter = lazy.Regexp(`^(?:"""|'''|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|/\*|//)`)
	// caseList matches a line that contains a whole list of test cases, and captures the text before and after the list's end.
	caseList = lazy.Regexp(`^((?:@.*parametrize|for |.*\.each\(|(?i:\w*(?:cases|tests)) :?= ).*[^\[{ ,]),?([\]}][^\]}]*)$`)
)

// parseOutline returns the lines of text, the content of the file called name, that are neither blank nor comments.
func parseOutline(name, text string) (lines []line) {
	var ancestors, decorators []line
	for _, l := range splitCodeLines(name, text) {
		for len(ancestors) > 0 && ancestors[len(ancestors)-1].indent >= l.indent {
			ancestors = ancestors[:len(ancestors)-1]
		}
		l.runsAtLoad = true
		if len(ancestors) > 0 {
			enclosing := ancestors[len(ancestors)-1]
			l.parent, l.owner, l.isImport = enclosing.parent.getChild(stripCases(enclosing.text)), enclosing.owner, enclosing.isImport
			l.inRustTest, l.inMain = enclosing.inRustTest, enclosing.inMain || strings.HasPrefix(enclosing.text, "if __name__")
			l.runsAtLoad = enclosing.text == "func init() {"
		}
		l.isDefinition = definitionLine().MatchString(l.text)
		if l.isDefinition {
			l.owner = l.parent.getChild(l.text)
		}
		l.isImport = l.isImport || importLine().MatchString(l.text)
		l.inRustTest = l.inRustTest || slices.ContainsFunc(append(decorators, l), func(d line) bool {
			return strings.HasPrefix(d.text, "#[") && strings.Contains(d.text, "test")
		})
		ancestors = append(ancestors, l)
		switch {
		case strings.HasPrefix(l.text, "@") || strings.HasPrefix(l.text, "#["):
			decorators = append(decorators, l)
		case l.isImport && !strings.Contains(l.text, "; "):
			for _, word := range importWord().FindAllString(l.text, -1) {
				lines = append(lines, line{text: word, isImport: true})
			}
		case len(decorators) > 0 && (l.indent > decorators[0].indent || strings.Trim(l.text, ")]}") == ""):
			decorators = append(decorators, l) // a decorator's arguments
		default:
			for _, d := range decorators { // a decorator belongs to the next definition
				d.parent, d.owner = l.parent.getChild(l.text), l.owner
				lines = append(lines, d)
			}
			decorators = nil
			if strings.Trim(l.text, "()[]{};") != "" {
				lines = append(lines, l)
			}
		}
	}
	return lines
}

// stripCases returns the part of text before a list of test cases, which does not change when a case is added.
func stripCases(text string) string {
	if index := strings.IndexAny(text, "[{"); index > 0 && caseList().MatchString(text) {
		return text[:index]
	}
	return text
}

// splitCodeLines removes comments, and prefixes the lines of a multi-line string so that they differ from code.
func splitCodeLines(name, text string) (lines []line) {
	s := commentStripper{hashComments: slices.Contains([]string{".py", ".rb", ".exs"}, path.Ext(name))}
	indent, inOutput, isData := 0, false, !IsCode(name)
	for code := range strings.Lines(strings.TrimPrefix(text, "\uFEFF")) {
		if s.terminator == "" {
			indent = len(code) - len(strings.TrimLeft(code, " \t"))
		}
		l, prefix := line{indent: indent}, ""
		if s.terminator != "" && s.terminator != "*/" {
			l.indent, prefix = indent+1, "| "
		}
		// Two kinds of Go comment are significant: build constraints, and an example's output.
		inOutput = strings.HasPrefix(strings.TrimSpace(code), "//") && (inOutput || strings.Contains(strings.ToLower(code), "output:"))
		if !isData && !inOutput && !strings.HasPrefix(code, "//go:build") && !strings.HasPrefix(code, "// +build") {
			code = s.stripComments(code)
		}
		l.text = strings.TrimSuffix(strings.Join(strings.Fields(prefix+code), " "), ",")
		if l.text != "" {
			lines = append(lines, l)
		}
	}
	return lines
}

// commentStripper removes the comments from consecutive lines of a file.
type commentStripper struct {
	hashComments bool
	terminator   string // the delimiter that ends the current comment or string
}

func (s *commentStripper) stripComments(rest string) string {
	var code strings.Builder
	for rest != "" {
		if s.terminator != "" {
			inside, after, closed := strings.Cut(rest, s.terminator)
			rest = after
			if s.terminator != "*/" {
				code.WriteString(inside)
			}
			if closed {
				s.terminator = ""
			}
			continue
		}
		start := strings.IndexAny(rest, "\"'`/#") // much faster than the regexp, each of whose matches starts with one
		if start < 0 {
			break
		}
		code.WriteString(rest[:start])
		token := cmp.Or(delimiter().FindString(rest[start:]), rest[start:start+1])
		rest = rest[start+len(token):]
		switch {
		case token == "#" && s.hashComments, token == "//" && !s.hashComments:
			rest = ""
		case token == "/*" && !s.hashComments:
			s.terminator = "*/"
		case token == `"""`, token == "'''", token == "`":
			s.terminator = token
			code.WriteString(token)
		default:
			code.WriteString(token)
		}
	}
	return code.String() + rest
}

// diffLines returns the lines that occur only in before, and only in after. An extended list of cases is not removed.
func diffLines(before, after []line) (removed, added []line) {
	removed, added = subtractLines(before, after), subtractLines(after, before)
	removed = slices.DeleteFunc(removed, func(old line) bool {
		list := caseList().FindStringSubmatch(old.text)
		return list != nil && slices.ContainsFunc(added, func(l line) bool {
			return l.parent == old.parent && strings.HasPrefix(l.text, list[1]+",") && strings.HasSuffix(l.text, list[2])
		})
	})
	return removed, added
}

// subtractLines returns the multiset difference of a and b.
func subtractLines(a, b []line) (rest []line) {
	count := map[scope]int{}
	for _, l := range b {
		count[l.parent.getChild(l.text)]++
	}
	for _, l := range a {
		key := l.parent.getChild(l.text)
		if count[key] == 0 {
			rest = append(rest, l)
		} else if !l.isImport { // imports may be merged, so one match covers all duplicates
			count[key]--
		}
	}
	return rest
}
