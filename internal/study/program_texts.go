package study

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/orchestrator/orchestrator/internal/report"
	"github.com/orchestrator/orchestrator/tuning"
)

func (e *programEvaluator) listTexts(configuration tuning.Configuration) (texts []text, err error) {
	const maxExampleRejections = 4
	for _, name := range slices.Sorted(maps.Keys(e.Program.Texts)) {
		content := e.Program.resolveText(name, configuration.Params, configuration.Choices)
		texts = append(texts, text{param: name, name: name, maxExampleRejections: maxExampleRejections}.withContent(content))
	}
	return texts, nil
}

// taskField is a member of a task's JSON object, formatted by [formatJSON].
type taskField struct{ name, value string }

// listFields returns the members of the task id in file order, without its id.
func (e *programEvaluator) listFields(id string) (fields []taskField) {
	decoder := json.NewDecoder(bytes.NewReader(e.tasksByID[id]))
	_, err := decoder.Token() // the opening brace
	for err == nil && decoder.More() {
		var name json.Token
		var value json.RawMessage
		if name, err = decoder.Token(); err == nil {
			err = decoder.Decode(&value)
		}
		if name != "id" {
			fields = append(fields, taskField{fmt.Sprint(name), formatJSON(value)})
		}
	}
	return fields
}

func (e *programEvaluator) readField(id, name string) string {
	for _, field := range e.listFields(id) {
		if field.name == name {
			return field.value
		}
	}
	return ""
}

func (e *programEvaluator) describeTask(id string) string {
	var lines []string
	for _, field := range e.listFields(id) {
		lines = append(lines, field.name+": "+field.value)
	}
	return strings.Join(lines, "\n")
}

// formatExample returns the task's fields, and the program's output unless a field has that value, apart from letter
// case and surrounding punctuation.
func (e *programEvaluator) formatExample(id string, details report.Details) workedExample {
	normalizeText := func(text string) string { return strings.ToLower(strings.Trim(text, " \t\r\n.\"'`*")) }
	example, fields := workedExample{content: e.describeTask(id), response: normalizeText(details.Transcript)}, e.listFields(id)
	if example.response == "" {
		return example
	}
	if i := slices.IndexFunc(fields, func(field taskField) bool { return normalizeText(field.value) == example.response }); i >= 0 {
		example.responseField = fields[i].name
	} else {
		example.content = strings.TrimSpace(example.content + "\noutput: " + strings.TrimSpace(details.Transcript))
	}
	return example
}

// quotesTask detects the value of a task's field. A field with few distinct values is exempt, because instructions
// must be able to list class labels.
func (e *programEvaluator) quotesTask(addition, original string, shown []evaluatedTask) bool {
	const minValueBytes, minDistinctiveBytes, minTasksPerLabel = 3, 10, 2
	valuesByField := map[string]map[string]string{} // field → value → task ID
	taskCounts := map[string]int{}
	for _, id := range e.taskIDs {
		for _, field := range e.listFields(id) {
			if valuesByField[field.name] == nil {
				valuesByField[field.name] = map[string]string{}
			}
			valuesByField[field.name][strings.ToLower(strings.TrimSpace(field.value))] = id
			taskCounts[field.name]++
		}
	}
	addition, original = strings.ToLower(addition), strings.ToLower(original)
	for name, values := range valuesByField {
		if minTasksPerLabel*len(values) <= taskCounts[name] {
			continue
		}
		for value, id := range values {
			// A short word or number from a task that the reflector did not see can only be a coincidence.
			isMixed := strings.ContainsFunc(value, unicode.IsDigit) && strings.ContainsFunc(value, unicode.IsLetter)
			isSuspect := len(value) >= minDistinctiveBytes || isMixed || slices.ContainsFunc(shown, func(t evaluatedTask) bool { return t.id == id })
			if len(value) >= minValueBytes && isSuspect && containsWord(addition, value) && !containsWord(original, value) {
				return true
			}
		}
	}
	return false
}

// containsWord reports whether text contains word with no letter or digit directly before or after it.
func containsWord(text, word string) bool {
	isWordByte := func(i int) bool {
		return i >= 0 && i < len(text) && text[i] <= unicode.MaxASCII && (unicode.IsLetter(rune(text[i])) || unicode.IsDigit(rune(text[i])))
	}
	for start := 0; ; start++ {
		i := strings.Index(text[start:], word)
		if i < 0 {
			return false
		}
		start += i
		if !isWordByte(start-1) && !isWordByte(start+len(word)) {
			return true
		}
	}
}
