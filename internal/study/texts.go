package study

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/agents/reply"
	"github.com/orchestrator/orchestrator/internal/lazy"
	"github.com/orchestrator/orchestrator/prompts"
	"github.com/orchestrator/orchestrator/tuning"
)

// The name of a proposed text is one of these prefixes and a digest, so the same text is never evaluated twice.
const (
	rewritePrefix  = "tuned-"
	examplesPrefix = "examples-"
)

const (
	maxInstructionBytes = 8000
	maxExamples         = 9
	maxExampleBytes     = 2000
)

// text is the value of a text parameter, split into instructions and worked examples.
type text struct {
	// param is the parameter, and name is what the reflector calls it.
	param, name  string
	instructions string
	examples     []string
	// responseField, if not empty, is the field of the examples that the text then asks for as the whole response.
	// Without that request, a small model continues the examples instead of answering.
	responseField string
	// isTemplate marks a prompt variant. Its template definitions, in layout, are kept.
	isTemplate bool
	layout     string
	// appendOnly requires a rewrite to start with the current instructions.
	appendOnly bool
	minBytes   int
	// maxExampleRejections is the number of rejected example sets after which no more are proposed.
	maxExampleRejections int
}

// workedExample is a solved task as a text shows it.
type workedExample struct {
	content string
	// response is the program's normalized output, and responseField the task's field with that value. Either may be empty.
	response, responseField string
}

var (
	examplePattern = lazy.Regexp(`(?s)\n*<example>\n(.*?)\n</example>(?:\n\nRespond with the ([^\n]+) only\.)?`)
	// placeholderPattern matches {name}, {{name}} and ${name}, which a program fills in.
	placeholderPattern = lazy.Regexp(`\$?\{\{? ?[A-Za-z_][\w.]* ?\}\}?`)
	fencePattern       = lazy.Regexp("(?m)^[ \t]*(```+|~~~+)[ \t]*([^`\n]*)$")
)

// withContent returns t with the instructions and the examples of content.
func (t text) withContent(content string) text {
	t.instructions, t.examples = strings.TrimSpace(examplePattern().ReplaceAllString(content, "")), nil
	for _, match := range examplePattern().FindAllStringSubmatch(content, -1) {
		t.examples, t.responseField = append(t.examples, match[1]), match[2]
	}
	return t
}

// addExamples returns t with each of examples that is new and within the limits.
func (t text) addExamples(examples []string) text {
	t.examples = slices.Clone(t.examples)
	for _, example := range examples {
		isValid := example != "" && len(example) <= maxExampleBytes && !strings.Contains(example, "</example>")
		if isValid && len(t.examples) < maxExamples && !slices.Contains(t.examples, example) {
			t.examples = append(t.examples, example)
		}
	}
	return t
}

// render returns the instructions with the examples.
func (t text) render() string {
	if len(t.examples) == 0 {
		return t.instructions
	}
	examples := "<example>\n" + strings.Join(t.examples, "\n</example>\n\n<example>\n") + "\n</example>"
	if t.responseField != "" {
		examples += "\n\nRespond with the " + t.responseField + " only."
	}
	return insertParagraph(t.instructions, examples, "\n\n")
}

// insertParagraph adds paragraph to instructions after separator. It goes before the line of the first placeholder, if
// there is one, so that a prompt still ends with its input.
func insertParagraph(instructions, paragraph, separator string) string {
	end := len(instructions)
	if match := placeholderPattern().FindStringIndex(instructions); match != nil {
		end = strings.LastIndex(instructions[:match[0]], "\n") + 1
	}
	before, after := strings.TrimRight(instructions[:end], "\n"), instructions[end:]
	return strings.TrimSpace(before + separator + paragraph + "\n\n" + after)
}

func (t text) newChoice(prefix string) tuning.Choice {
	content := t.render()
	if t.isTemplate {
		content = prompts.Literal(content) + "\n" + t.layout
	}
	return tuning.Choice{Param: t.param, Name: prefix + computeDigest(content)[:6], Text: content}
}

// validateInstructions returns the reason why instructions cannot replace those of t, or nil.
func (t text) validateInstructions(instructions string) error {
	maxBytes := max(maxInstructionBytes, 2*len(t.instructions))
	switch {
	case len(instructions) < max(t.minBytes, 1) || len(instructions) > maxBytes:
		return fmt.Errorf("its length was not between %d and %d bytes", max(t.minBytes, 1), maxBytes)
	case json.Valid([]byte(instructions)) && !json.Valid([]byte(t.instructions)):
		return errors.New("it was JSON")
	case reply.IsRepetitive(instructions):
		return errors.New("it repeated itself")
	case t.appendOnly && !strings.HasPrefix(instructions, t.instructions):
		return fmt.Errorf("it removed instructions of the %s", t.name)
	}
	for _, placeholder := range placeholderPattern().FindAllString(t.instructions, -1) {
		if !t.isTemplate && !strings.Contains(instructions, placeholder) {
			return fmt.Errorf("it dropped the placeholder %s", placeholder)
		}
	}
	return nil
}

// parseRewrite returns the content between the first and the last fence of response, and the one of texts that the
// opening fence names. The default is texts[0].
func parseRewrite(response string, texts []text) (target text, instructions string, err error) {
	response = strings.ReplaceAll(response, "\r\n", "\n")
	fences := fencePattern().FindAllStringSubmatchIndex(response, -1)
	if len(fences) < 2 {
		return texts[0], "", errors.New("its response had no fenced block")
	}
	first, last := fences[0], fences[len(fences)-1]
	name := strings.Trim(response[first[4]:first[5]], ` "'`)
	i := slices.IndexFunc(texts, func(t text) bool { return strings.EqualFold(t.name, name) })
	return texts[max(i, 0)], strings.TrimSpace(response[first[1]:last[0]]), nil
}

// findAddedLines returns the lines of next that previous does not contain.
func findAddedLines(previous, next string) string {
	lines := slices.DeleteFunc(strings.Split(next, "\n"), func(line string) bool {
		return strings.Contains(previous, strings.TrimSpace(line))
	})
	return strings.Join(lines, "\n")
}

// isMostlyFrom reports whether source contains more than half of the word trigrams of candidate, ignoring white space.
func isMostlyFrom(source, candidate string) bool {
	source = strings.Join(strings.Fields(source), " ")
	words := strings.Fields(candidate)
	trigramCount, matchCount := len(words)-2, 0
	for i := range trigramCount {
		if strings.Contains(source, strings.Join(words[i:i+3], " ")) {
			matchCount++
		}
	}
	return matchCount > 0 && 2*matchCount > trigramCount
}
