package edit

import (
	"cmp"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/internal/lazy"
)

type action int

const (
	writeWhole action = iota
	replaceText
	deleteFile
	renameFile
)

// A block is one piece of a response that may be an edit.
type block struct {
	action  action
	path    string
	newPath string   // of a rename
	lines   []string // between the fences, or between the outer markers

	inferred        bool   // the path has no heading of its own: it comes from the prose, the body or the request
	hasPlainHeading bool   // the line before the fence is the path, with no Markdown or label
	fromProse       bool   // the path comes from a sentence
	hasUnclearPath  bool   // the prose before the block names several files, or one that cannot be delimited
	namesScript     bool   // the prose before a block without a path names a shell script that does not exist
	nameComment     string // the first line, if it was taken off for being the name
	language        string // from the fence's tag
}

var (
	searchMarker  = lazy.Regexp(`^\s*(?:<{3,}|-{5,}) ?SEARCH\s*>*\s*$`)
	replaceMarker = lazy.Regexp(`^\s*(?:>{3,}|\+{5,}) ?REPLACE\s*<*\s*$`)
	bareEndMarker = lazy.Regexp(`^>{7}\s*$`)
	command       = lazy.Regexp("^(?:[-*] |\\d+\\. )?[*`]*(DELETE|RENAME):?\\**\\s+(.+)$")
	renameArrow   = lazy.Regexp(`\s*(?:->|=>|→)\s*`)
)

type fence struct {
	indent, marks, info string
}

func parseFence(line string) (fence, bool) {
	text := strings.TrimLeft(line, " \t")
	if !strings.HasPrefix(text, "```") && !strings.HasPrefix(text, "~~~") {
		return fence{}, false
	}
	info := strings.TrimLeft(text, text[:1])
	f := fence{indent: getIndent(line), marks: text[:len(text)-len(info)], info: strings.TrimSpace(info)}
	return f, !strings.Contains(info, "`")
}

// couldClose reports whether other is long enough, and far enough left, to end f.
func (f fence) couldClose(other fence) bool {
	return strings.HasPrefix(other.marks, f.marks) && len(other.indent) <= len(f.indent)+1
}

type parser struct {
	known    knownPaths
	target   string
	lines    []string // not read yet
	prose    []string // the lines since the last block, without blank ones
	blocks   []block
	wrapped  bool // inside a fence that only wraps search/replace blocks
	lastPath string
	// mayBeSummary means that a line such as "DELETE /users, in api.py" is more likely prose than a malformed command.
	mayBeSummary bool
}

func parseResponse(response string, known knownPaths, target string, mayBeSummary bool) ([]block, error) {
	p := parser{known: known, target: target, mayBeSummary: mayBeSummary, lines: strings.Split(response, "\n")}
	for len(p.lines) > 0 {
		line := p.lines[0]
		p.lines = p.lines[1:]
		if err := p.readLine(line); err != nil {
			return nil, err
		}
		if len(p.blocks) > MaxEdits {
			return nil, newError(TooLarge, "", "The response has more than %d edits. Send fewer.", MaxEdits)
		}
	}
	return p.blocks, nil
}

func (p *parser) readLine(line string) error {
	f, isFence := parseFence(line)
	switch {
	case isBlank(line):
	case isFence && p.wrapped && f.info == "":
		p.wrapped = false
	case isFence:
		return p.readFenced(f)
	case searchMarker().MatchString(line):
		return p.readReplacement()
	case replaceMarker().MatchString(line):
		// A doubled end marker is harmless; one after other text ends an edit that would be lost.
		if len(p.prose) > 0 {
			return newError(Malformed, "", "A REPLACE marker has no SEARCH marker before it. Write:\n%s", formatReplaceExample(p.lastPath))
		}
	default:
		if b, ok := p.parseCommand(line); ok {
			p.addBlock(b)
		} else if !p.mayBeSummary && command().MatchString(strings.TrimSpace(line)) && len(p.known.findKnownFiles(strings.ReplaceAll(line, "`", ""))) > 0 {
			return newError(Malformed, "", "%q is not a usable command. Write one line for each file, with nothing else on it:\n"+
				"DELETE path\nRENAME old -> new", truncateLine(line))
		} else {
			p.prose = append(p.prose, line)
		}
	}
	return nil
}

func (p *parser) addBlock(b block) {
	p.blocks = append(p.blocks, b)
	p.prose = nil
}

func (p *parser) parseCommand(line string) (block, bool) {
	match := command().FindStringSubmatch(strings.TrimSpace(line))
	if match == nil {
		return block{}, false
	}
	if match[1] == "DELETE" {
		name := p.parseOperand(match[2])
		isRoute := strings.HasPrefix(name, "/") && !extension().MatchString(name) // as in "DELETE /users/1"
		return block{action: deleteFile, path: name}, name != "" && !isRoute
	}
	names := renameArrow().Split(match[2], 2)
	if len(names) == 1 {
		names = strings.SplitN(match[2], " to ", 2)
	}
	if len(names) == 1 {
		if names = strings.Fields(match[2]); len(names) != 2 {
			return block{}, false
		}
	}
	b := block{action: renameFile, path: p.parseOperand(names[0]), newPath: p.known.stripDecoration(names[1])}
	return b, b.path != ""
}

// parseOperand reads the path after DELETE or RENAME, where any single word is one.
func (p *parser) parseOperand(text string) string {
	if name := p.known.stripDecoration(text); !strings.ContainsAny(name, " \t") {
		return name
	}
	return p.known.parseWholeLine(text)
}

// parseHeading starts a block with what the prose before it says of its name.
func (p *parser) parseHeading() block {
	if len(p.prose) == 0 {
		return block{}
	}
	previous := p.prose[len(p.prose)-1]
	if name := p.known.parseWholeLine(previous); name != "" {
		return block{path: name, hasPlainHeading: strings.TrimSpace(previous) == name}
	}
	if name := p.known.findInSentence(previous); name != "" {
		return block{path: name, inferred: true, fromProse: true}
	}
	if isFileName(p.known.stripDecoration(previous)) { // a path that cannot be delimited: an earlier one is not a substitute
		return block{hasUnclearPath: true}
	}
	b := block{inferred: true}
	// A name may be up to three lines earlier, unless it is one of several.
	for _, line := range p.prose[max(0, len(p.prose)-4):] {
		name := p.known.parseWholeLine(line)
		if name == "" && p.target == "" && len(p.blocks) == 0 {
			name = p.known.findInSentence(line)
		}
		if name != "" && b.path != "" && name != b.path {
			return block{hasUnclearPath: true}
		}
		b.path = cmp.Or(name, b.path)
	}
	b.fromProse = b.path != ""
	return b
}

func (p *parser) readReplacement() error {
	b := p.parseHeading()
	b.action = replaceText
	if b.path == "" && !b.hasUnclearPath {
		b.path = p.lastPath
	}
	end := slices.IndexFunc(p.lines, func(line string) bool {
		return replaceMarker().MatchString(line) || bareEndMarker().MatchString(line) || searchMarker().MatchString(line)
	})
	if end < 0 || searchMarker().MatchString(p.lines[end]) {
		return newError(Malformed, b.path, "A SEARCH block has no end marker. Write:\n%s", formatReplaceExample(b.path))
	}
	b.lines, p.lines = p.lines[:end], p.lines[end+1:]
	p.lastPath = b.path
	p.addBlock(b)
	return nil
}

func (p *parser) readFenced(open fence) error {
	language, nameOnFence := p.parseFenceInfo(open.info)
	if nameOnFence != "" {
		p.prose = append(p.prose, nameOnFence)
	}
	p.wrapped = p.isAtReplacement()
	if p.wrapped {
		return nil
	}
	b := p.parseHeading()
	b.language = language
	b.namesScript = b.path == "" && len(p.prose) > 0 && p.known.namesNewScript(p.prose[len(p.prose)-1])
	end := findClosingFence(open, p.lines)
	if end < 0 {
		return newError(Malformed, b.path, "A fenced block is never closed. Send the complete file; if it holds ``` itself, fence it with ````:\n%s", formatWholeExample(b.path))
	}
	for _, line := range p.lines[:end] {
		b.lines = append(b.lines, strings.TrimPrefix(line, open.indent))
	}
	p.lines = p.lines[end+1:]
	if (b.path == "" || b.inferred) && p.readCommands(b.lines) {
		return nil
	}
	if b.path == "" && len(b.lines) == 1 && p.known.isLikelyPath(b.lines[0]) && b.language != "sh" && p.isAtFence() {
		p.prose = b.lines // the name of the next block, in a fence of its own
		return nil
	}
	p.readNameFromBody(&b)
	if p.mayContinue(open, b) {
		return newUnclearEndError(cmp.Or(b.path, p.target))
	}
	p.lastPath = ""
	p.addBlock(b)
	return nil
}

func newUnclearEndError(name string) error {
	return newError(Malformed, name, "It is unclear where the file ends, since it holds ``` itself. Fence it with four backticks:\n%s",
		strings.ReplaceAll(formatWholeExample(name), "```", "````"))
}

// parseFenceInfo reads tags such as "go", "go x.go", "go:x.go" and `go title="x.go"`.
func (p *parser) parseFenceInfo(info string) (language, name string) {
	tag, rest := info, ""
	if i := strings.IndexAny(info, " :"); i >= 0 {
		tag, rest = info[:i], info[i+1:]
	}
	if name = p.known.parseWholeLine(rest); name == "" && strings.ContainsAny(tag, "./") && p.known.isLikelyPath(tag) {
		name = tag
	}
	return languages[strings.ToLower(tag)], name
}

func (p *parser) isAtFence() bool {
	i := slices.IndexFunc(p.lines, func(line string) bool { return !isBlank(line) })
	if i < 0 {
		return false
	}
	_, ok := parseFence(p.lines[i])
	return ok
}

// isAtReplacement reports whether a search marker comes next, perhaps after a name.
func (p *parser) isAtReplacement() bool {
	for i, line := range p.lines[:min(4, len(p.lines))] {
		if searchMarker().MatchString(line) {
			return true
		}
		if name := p.known.findInComment(line); name != "" && i+1 < len(p.lines) && searchMarker().MatchString(p.lines[i+1]) {
			p.lines[i] = name
		} else if !isBlank(line) && p.known.parseWholeLine(line) == "" {
			break
		}
	}
	return false
}

// findClosingFence finds the end of a block, skipping inner blocks that open with a tag.
func findClosingFence(open fence, lines []string) int {
	inner := false
	for i, line := range lines {
		f, ok := parseFence(line)
		switch {
		case !ok || !open.couldClose(f):
		case f.info != "":
			inner = true
		case inner:
			inner = false
		default:
			return i
		}
	}
	return -1
}

// mayContinue reports whether the fence that ended b may instead have opened an untagged block inside it.
func (p *parser) mayContinue(open fence, b block) bool {
	if len(open.marks) > 3 {
		return false
	}
	before := ""
	for _, line := range p.lines {
		f, ok := parseFence(line)
		if !ok {
			if !isBlank(line) {
				before = line
			}
			continue
		}
		if f.info != "" || !open.couldClose(f) {
			return false
		}
		body := strings.Join(b.lines, "\n")
		nextIsNamed := p.known.parseWholeLine(before) != ""
		if isDocument(cmp.Or(b.path, p.target)) || b.language == "md" {
			return !nextIsNamed || strings.HasSuffix(body, "\n") || strings.HasSuffix(body, ":")
		}
		return !nextIsNamed && endsInLiteral(body)
	}
	return false
}

var hereDocumentStart = lazy.Regexp(`<<[-~]? ?['"]?([A-Z_]{2,})\b`)

// endsInLiteral reports whether code ends inside a multi-line string, a comment or a here-document.
func endsInLiteral(code string) bool {
	isOpen := func(quote string) bool { return strings.Count(code, quote)%2 == 1 }
	isUnterminated := func(match []string) bool { return len(findWords(code, match[1])) == 1 }
	return isOpen(`"""`) || isOpen("'''") || isOpen("`") || strings.Count(code, "\n/*") > strings.Count(code, "*/") ||
		slices.ContainsFunc(hereDocumentStart().FindAllStringSubmatch(code, maxMatches), isUnterminated)
}

// readCommands takes a fenced block that holds only DELETE and RENAME lines.
func (p *parser) readCommands(lines []string) bool {
	var commands []block
	for _, line := range lines {
		if b, ok := p.parseCommand(line); ok {
			commands = append(commands, b)
		} else if !isBlank(line) {
			return false
		}
	}
	for _, b := range commands {
		p.addBlock(b)
	}
	return len(commands) > 0
}

// readNameFromBody takes a name from the first line inside the fence.
func (p *parser) readNameFromBody(b *block) {
	if len(b.lines) < 2 {
		return
	}
	first := b.lines[0]
	if b.path != "" && !b.inferred {
		if strings.TrimSpace(first) == b.path && detectLanguage(b.path) != "" {
			b.lines = b.lines[1:]
		}
		return
	}
	if name := p.known.findInComment(first); name != "" {
		b.path, b.inferred, b.fromProse, b.nameComment, b.lines = name, true, false, first, b.lines[1:]
		return
	}
	isListing := p.known.isLikelyPath(strings.TrimSpace(b.lines[1]))
	if name := p.known.parseWholeLine(first); name != "" && p.known.isLikelyPath(name) && !isListing {
		b.path, b.inferred, b.fromProse, b.lines = name, true, false, b.lines[1:]
	}
}

func isBlank(line string) bool { return strings.TrimSpace(line) == "" }

func getIndent(line string) string { return line[:len(line)-len(strings.TrimLeft(line, " \t"))] }
