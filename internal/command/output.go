package command

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"sync"

	"github.com/orchestrator/orchestrator/internal/lazy"
)

const (
	maxLineBytes   = 1 << 20
	maxStderrBytes = 2000
)

// nonFinitePattern matches a JSON string, or NaN or infinity as Python and C print them.
var nonFinitePattern = lazy.Regexp(`"(?:[^"\\]|\\.)*"|(?i:[-+]?\b(?:nan|inf|infinity)\b)`)

// output summarizes the lines that a process printed for one request.
type output struct {
	lastLine    string // the last line that is not blank
	resultLine  string // the last result line
	resultCount int
}

// getResult returns the result line as valid JSON, or an error that explains why there is none.
func (o output) getResult(key string) ([]byte, error) {
	expected := fmt.Sprintf(`expected a line of JSON such as {%q: 0.7}`, key)
	result := replaceNonFinite(o.resultLine)
	switch {
	case json.Valid(result):
		return result, nil
	case len(o.resultLine) >= maxLineBytes:
		return nil, fmt.Errorf("the result line is longer than %d bytes", maxLineBytes)
	case o.resultCount > 0:
		return nil, fmt.Errorf("the result line %.120q is not valid JSON: %s", o.resultLine, expected)
	case o.lastLine == "":
		return nil, fmt.Errorf("the command printed nothing: %s", expected)
	}
	return nil, fmt.Errorf("%q is missing: the last line of output is %.120q; %s", key, o.lastLine, expected)
}

func replaceNonFinite(line string) []byte {
	if json.Valid([]byte(line)) {
		return []byte(line)
	}
	return nonFinitePattern().ReplaceAllFunc([]byte(line), func(match []byte) []byte {
		if match[0] == '"' {
			return match
		}
		return []byte("null")
	})
}

// isResultLine reports whether line is a JSON object with key. A malformed object that mentions key
// also counts, so that an earlier progress line is never mistaken for the result.
func isResultLine(line, key string) bool {
	if !strings.HasPrefix(line, "{") {
		return false
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal(replaceNonFinite(line), &fields) != nil {
		return strings.Contains(strings.ToLower(line), key)
	}
	for name := range fields {
		if strings.EqualFold(name, key) {
			return true
		}
	}
	return false
}

// ParseNumber returns the finite number in raw, a field of a result line. Errors start with name.
func ParseNumber(name string, raw json.RawMessage) (value float64, err error) {
	switch {
	case raw == nil:
		return 0, fmt.Errorf("%s is missing from the result line", name)
	case string(raw) == "null":
		return 0, fmt.Errorf("%s is NaN, infinite or null", name)
	case json.Unmarshal(raw, &value) != nil:
		return 0, fmt.Errorf("%s is %.40s: expected a number", name, raw)
	}
	return value, nil
}

// resultWriter receives stdout, and keeps its summary in constant memory.
type resultWriter struct {
	key       string
	hasResult chan struct{} // signalled by each result line

	mu        sync.Mutex
	onWarning func(message string) // nil after the first warning
	partial   []byte               // the unterminated line, truncated to maxLineBytes
	output    output
}

func newResultWriter(options Options) *resultWriter {
	w := &resultWriter{key: options.ResultKey, hasResult: make(chan struct{}, 1)}
	if options.LongLived { // it would wait for the result indefinitely
		w.onWarning = options.OnWarning
	}
	return w
}

func (w *resultWriter) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, b := range data {
		if b == '\n' || b == '\r' {
			w.endLine()
		} else if len(w.partial) < maxLineBytes {
			w.partial = append(w.partial, b)
		}
	}
	return len(data), nil
}

func (w *resultWriter) flush() { _, _ = w.Write([]byte("\n")) }

func (w *resultWriter) endLine() {
	line := string(bytes.Trim(w.partial, " \t\ufeff"))
	w.partial = w.partial[:0]
	if line == "" {
		return
	}
	w.output.lastLine = line
	if isResultLine(line, w.key) {
		w.output.resultLine = line
		w.output.resultCount++
		select {
		case w.hasResult <- struct{}{}:
		default:
		}
	} else if start := strings.IndexByte(line, '{'); w.onWarning != nil && start > 0 && isResultLine(line[start:], w.key) {
		w.onWarning(fmt.Sprintf("%.120q counts as a log line, because a result must start its line", line))
		w.onWarning = nil
	}
}

func (w *resultWriter) countResults() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.output.resultCount
}

// takeOutput returns the summary of the lines since the previous call.
func (w *resultWriter) takeOutput() output {
	w.mu.Lock()
	defer w.mu.Unlock()
	taken := w.output
	w.output = output{}
	return taken
}

// tailWriter keeps the last maxStderrBytes bytes written to it.
type tailWriter struct {
	mu   sync.Mutex
	data []byte
}

func (w *tailWriter) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.data = append(w.data, data...)
	w.data = append(w.data[:0], w.data[max(len(w.data)-maxStderrBytes, 0):]...)
	return len(data), nil
}

func (w *tailWriter) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.TrimSpace(string(w.data))
}

func (w *tailWriter) reset() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.data = nil
}

func getLastLine(text string) string {
	text = strings.TrimSpace(text)
	return strings.TrimSpace(text[strings.LastIndexAny(text, "\r\n")+1:])
}
