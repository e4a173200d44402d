package tasks

import (
	"regexp"
	"strconv"
	"strings"
)

const closing = `(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? +`

var (
	// trailerLine matches the lines of a commit message that do not describe the change.
	// Git's own rule for trailers would also take a last paragraph such as "Note: …".
	trailerLine = regexp.MustCompile(`(?im)^[ \t]*(` +
		`([\w-]+-(by|to|on|id|url|rev|revid|request|session)|cc|refs?|link|differential revision): .*|` +
		`\(cherry picked from commit \w+\)|(` + closing + `(#\d+|https?://\S+)[ ,.]*)+|-{5,})[ \t]*(\n|$)`)
	pullNumber = regexp.MustCompile(`^(.*\S) +\(#\d+\)(\n|$)`)
	// mergeSubject matches GitHub's subject for a merge, which a squashed commit may keep. The title follows it.
	mergeSubject = regexp.MustCompile(`^Merge pull request #\d+ from \S+\s*`)
	blankLines   = regexp.MustCompile(`\n{3,}`)
	closedIssue  = regexp.MustCompile(`(?i)\b` + closing + `#(\d+)\b`)
)

// extractIdea returns a commit message without its trailers and its pull request's number.
func extractIdea(message string) string {
	subject, body, _ := strings.Cut(mergeSubject.ReplaceAllString(normalizeText(message), ""), "\n")
	message = pullNumber.ReplaceAllString(subject, "$1") + "\n" + trailerLine.ReplaceAllString(body, "")
	return normalizeText(blankLines.ReplaceAllString(message, "\n\n"))
}

// findLinkedIssue returns the number of the first issue that a message closes, or 0.
func findLinkedIssue(message string) (number int) {
	if match := closedIssue.FindStringSubmatch(message); match != nil {
		number, _ = strconv.Atoi(match[1]) // one that is out of range is just not found
	}
	return number
}

// isVague reports whether an idea is no more than "wip", "fix bug" or "Fixes #12".
func isVague(idea string) bool {
	idea = closedIssue.ReplaceAllString(idea, "")
	return len(strings.Fields(idea)) < 3 && len(strings.TrimSpace(idea)) < 8
}
