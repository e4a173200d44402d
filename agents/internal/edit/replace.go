package edit

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/orchestrator/orchestrator/internal/lazy"
)

const (
	maxMatches  = 6 // matches that an error lists
	maxDividers = 8 // interpretations of one block that are tried
	maxQuoted   = 8 // lines that an error quotes
)

var divider = lazy.Regexp(`^\s*={4,12}\s*$`)

// splitAtDivider splits a block into its search text and replacement. In a document, where "=======" also
// underlines headings, the divider is the one that gives the longest search text found in the file.
func splitAtDivider(name string, lines []string, file text) (search, replacement []string, err error) {
	var dividers []int
	for i, line := range lines {
		if divider().MatchString(line) {
			dividers = append(dividers, i)
		}
	}
	isStandard := func(i int) bool { return strings.TrimSpace(lines[i]) == "=======" }
	if slices.ContainsFunc(dividers, isStandard) {
		dividers = slices.DeleteFunc(dividers, func(i int) bool { return !isStandard(i) })
	}
	if len(dividers) == 1 {
		return lines[:dividers[0]], lines[dividers[0]+1:], nil
	}
	if isDocument(name) && len(dividers) <= maxDividers {
		for n, at := range slices.Backward(dividers) {
			isStray := func(i int) bool {
				return i == at+1 || isBlank(lines[i-1]) || i == len(lines)-1 && len(lines[i-1]) != len(lines[i])
			}
			found := at == 0 || len(findLines(file.lines, lines[:at], strings.TrimSpace)) > 0
			if found && !slices.ContainsFunc(dividers[n+1:], isStray) {
				return lines[:at], lines[at+1:], nil
			}
		}
	}
	return nil, nil, newError(Malformed, name, "A SEARCH block needs exactly one ======= line:\n%s", formatReplaceExample(name))
}

// replaceMatch returns the file's content with the one match of search replaced.
func replaceMatch(name string, file text, search, replacement []string) (string, error) {
	verbatim := func(line string) string { return line }
	matches := findLines(file.lines, search, verbatim)
	if len(matches) == 0 || !slices.ContainsFunc(search, hasWord) { // indentation alone does not identify a brace
		search, replacement = trimBlankEdges(search, replacement)
		matches = findLines(file.lines, search, strings.TrimSpace)
	}
	if len(matches) > 1 {
		return "", newAmbiguousError(name, matches)
	}
	if len(matches) == 1 {
		from, to := matches[0], matches[0]+len(search)
		if isWithinReplacement(file.lines, from, search, replacement) {
			return "", newAlreadyAppliedError(name)
		}
		if to == len(file.lines) && slices.Equal(search, replacement) { // such an edit can only mean the final newline
			file = file.withFinalNewline()
		}
		if indented, ok := reindent(file.lines[from:to], search, replacement); ok {
			return file.splice(from, to, indented), nil
		}
		return "", newNotFoundError(name, file.lines, search)
	}

	whole, part := strings.Join(file.lines, "\n"), strings.Join(search, "\n")
	offsets := findWords(whole, part)
	for _, offset := range offsets {
		matches = append(matches, strings.Count(whole[:offset], "\n"))
	}
	switch {
	case len(matches) > 1:
		return "", newAmbiguousError(name, matches)
	case len(matches) == 1 && isDoubtfulPart(file.lines, matches[0], search, replacement):
	case len(matches) == 1:
		edited := whole[:offsets[0]] + strings.Join(replacement, "\n") + whole[offsets[0]+len(part):]
		return file.splice(0, len(file.lines), strings.Split(edited, "\n")), nil
	case slices.ContainsFunc(replacement, hasWord) && len(findLines(file.lines, replacement, strings.TrimSpace)) == 1:
		return "", newAlreadyAppliedError(name)
	}
	return "", newNotFoundError(name, file.lines, search)
}

// isDoubtfulPart reports whether search, which matches only a part of the lines from index, should not be replaced: the
// rest of a line would be joined to other code, or the match is in a comment and the code has similar text.
func isDoubtfulPart(lines []string, index int, search, replacement []string) bool {
	isInComment := nonCodeLine().MatchString(lines[index]) && !nonCodeLine().MatchString(search[0])
	return max(len(replacement), 1) != len(search) || isInComment && strings.Count(strings.Join(lines, "\n"), strings.Join(search, "\n")) > 1
}

// isWithinReplacement reports whether the match at from is part of an earlier insertion of the same text.
func isWithinReplacement(lines []string, from int, search, replacement []string) bool {
	if len(replacement) <= len(search) {
		return false
	}
	return slices.ContainsFunc(findLines(replacement, search, strings.TrimSpace), func(offset int) bool {
		start := from - offset
		return start >= 0 && start+len(replacement) <= len(lines) && slices.Equal(lines[start:start+len(replacement)], replacement)
	})
}

// trimBlankEdges drops the blank lines around search, and as many around replacement.
func trimBlankEdges(search, replacement []string) (_, _ []string) {
	for ; isBlank(search[0]); search = search[1:] {
		if len(replacement) > 0 && isBlank(replacement[0]) {
			replacement = replacement[1:]
		}
	}
	for ; isBlank(search[len(search)-1]); search = search[:len(search)-1] {
		if n := len(replacement); n > 0 && isBlank(replacement[n-1]) {
			replacement = replacement[:n-1]
		}
	}
	return search, replacement
}

// findLines returns the first few indexes at which lines contains expected, comparing lines in normal form.
func findLines(lines, expected []string, normal func(string) string) []int {
	join := func(lines []string) string {
		var out strings.Builder
		for _, line := range lines {
			out.WriteByte('\n')
			out.WriteString(normal(line))
		}
		out.WriteByte('\n')
		return out.String()
	}
	whole := join(lines)
	matches := findOffsets(whole, join(expected), func(int) bool { return true })
	for i, offset := range matches {
		matches[i] = strings.Count(whole[:offset], "\n")
	}
	return matches
}

// findWords returns the first few offsets at which whole holds part without splitting a word or number.
func findWords(whole, part string) []int {
	splits := func(at int) bool {
		before, _ := utf8.DecodeLastRuneInString(whole[:at])
		after, _ := utf8.DecodeRuneInString(whole[at:])
		isFraction := unicode.IsDigit(before) && after == '.' && at+1 < len(whole) && unicode.IsDigit(rune(whole[at+1]))
		return isFraction || isWordRune(before) && isWordRune(after)
	}
	return findOffsets(whole, part, func(at int) bool { return !splits(at) && !splits(at+len(part)) })
}

// findOffsets is Knuth, Morris and Pratt's search, which stays linear however often matches overlap.
func findOffsets(whole, part string, accept func(offset int) bool) (offsets []int) {
	border := make([]int, len(part))
	advance := func(matched int, c byte) int {
		for matched > 0 && (matched == len(part) || part[matched] != c) {
			matched = border[matched-1]
		}
		if part[matched] == c {
			matched++
		}
		return matched
	}
	for i := 1; i < len(part); i++ {
		border[i] = advance(border[i-1], part[i])
	}
	for i, matched := 0, 0; i < len(whole) && len(offsets) < maxMatches; i++ {
		if matched = advance(matched, whole[i]); matched == len(part) && accept(i+1-matched) {
			offsets = append(offsets, i+1-matched)
		}
	}
	return offsets
}

func isWordRune(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }

func hasWord(line string) bool { return strings.ContainsFunc(line, isWordRune) }

func newAmbiguousError(name string, matches []int) error {
	var numbers []string
	for _, match := range slices.Compact(matches) {
		numbers = append(numbers, strconv.Itoa(match+1))
	}
	return newError(Ambiguous, name, "The SEARCH text is in %s more than once (lines %s). Add the lines around the intended match.", name, strings.Join(numbers, ", "))
}

func newAlreadyAppliedError(name string) error {
	return newError(AlreadyApplied, name, "This edit is already applied: %s holds its new lines. Leave it out.", name)
}

// newNotFoundError quotes the lines of the file that share most words with search, weighted by rarity.
func newNotFoundError(name string, lines, search []string) error {
	words := func(line string) []string {
		return strings.FieldsFunc(line, func(r rune) bool { return !isWordRune(r) })
	}
	search = search[:min(len(search), maxQuoted)]
	uses := map[string]int{}
	for _, word := range words(strings.Join(search, " ")) {
		uses[word] = 1
	}
	for _, word := range words(strings.Join(lines, " ")) {
		if uses[word] > 0 {
			uses[word]++
		}
	}
	sums := make([]float64, len(lines)+1)
	best, bestScore := 0, 0.0
	for i, line := range lines {
		sums[i+1] = sums[i]
		for _, word := range words(line) {
			if uses[word] > 0 {
				sums[i+1] += 1 / float64(uses[word])
			}
		}
		if from := max(0, i+1-len(search)); sums[i+1]-sums[from] > bestScore+1e-9 {
			best, bestScore = from, sums[i+1]-sums[from]
		}
	}
	message := fmt.Sprintf("The SEARCH text is not in %s. Copy it exactly from the file.", name)
	if bestScore > 0 {
		from := max(0, best-1)
		message += fmt.Sprintf(" The closest lines, from line %d:", from+1)
		for _, line := range lines[from:min(len(lines), best+len(search)+1)] {
			message += "\n" + truncateLine(line)
		}
	}
	return &ResponseError{Kind: NotFound, Path: name, Message: message}
}
