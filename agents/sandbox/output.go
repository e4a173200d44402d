package sandbox

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"unicode"
)

// capture drains a pipe and keeps the head and the tail of the data.
// It never waits for the pipe to close, which a background process can prevent.
type capture struct {
	pipe      *os.File
	raw       syscall.RawConn
	halfLimit int

	mu         sync.Mutex
	head, tail []byte
	totalBytes int
	chunk      [32 << 10]byte
}

func newCapture(limit int) (c *capture, writeEnd *os.File, err error) {
	c = &capture{halfLimit: (limit + 1) / 2}
	if c.pipe, writeEnd, err = os.Pipe(); err != nil {
		return nil, nil, err
	}
	if c.raw, err = c.pipe.SyscallConn(); err != nil {
		return c, writeEnd, err
	}
	go func() {
		for open := true; open; {
			if c.raw.Read(func(fd uintptr) bool {
				n, err := c.readChunk(fd)
				open = n != 0
				return err != syscall.EAGAIN //nolint:errorlint // a bare errno
			}) != nil {
				return
			}
		}
	}()
	return c, writeEnd, nil
}

// readChunk reads up to one chunk without blocking.
func (c *capture) readChunk(fd uintptr) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n, err := syscall.Read(int(fd), c.chunk[:])
	if n <= 0 {
		return n, err
	}
	headBytes := min(n, c.halfLimit-len(c.head))
	c.totalBytes += n
	c.head = append(c.head, c.chunk[:headBytes]...)
	c.tail = append(c.tail, c.chunk[headBytes:n]...)
	if len(c.tail) > 2*c.halfLimit {
		c.tail = append(c.tail[:0], c.tail[len(c.tail)-c.halfLimit:]...)
	}
	return n, nil
}

// takeOutput returns everything written before the call, and resets the capture.
func (c *capture) takeOutput() string {
	if c == nil {
		return ""
	}
	_ = c.raw.Control(func(fd uintptr) {
		const maxPipeBytes = 1 << 20
		for range maxPipeBytes / len(c.chunk) {
			if n, _ := c.readChunk(fd); n <= 0 {
				return
			}
		}
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	text, tail := string(c.head), c.tail[max(0, len(c.tail)-c.halfLimit):]
	if omitted := c.totalBytes - len(c.head) - len(tail); omitted > 0 {
		text += fmt.Sprintf("\n[%d bytes omitted]\n", omitted)
	}
	c.head, c.tail, c.totalBytes = nil, nil, 0
	return removeControlSequences(strings.ToValidUTF8(text+string(tail), "\uFFFD"))
}

func removeControlSequences(text string) string {
	// This search is much faster than the regexp, and most output has no match.
	if !strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }) {
		return text
	}
	return controlSequence.ReplaceAllString(text, "")
}

func (c *capture) close() {
	if c != nil {
		_ = c.pipe.Close()
	}
}

// controlSequence matches ANSI escape sequences and the control characters that terminals interpret or databases reject.
var controlSequence = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]`)

var hints = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{
		regexp.MustCompile(`(?i)not (to |from )?a (terminal|tty)|/dev/tty|problem with the editor|EOF when reading a line|` +
			`terminal prompts disabled`),
		"there is no terminal, editor or input here: use a non-interactive command",
	},
	{
		regexp.MustCompile(`index\.lock': (Read-only file system|Operation not permitted)`),
		"git is read-only here: edit the files, and they are committed for you",
	},
	{
		regexp.MustCompile(`(?i)network is unreachable|could not resolve host|failure in name resolution|EAI_AGAIN|GOPROXY=off`),
		"only setup commands have the network: a dependency that the manifest declares is installed once the user allows it",
	},
}

// findHint returns advice for a failure that the sandbox may have caused, or "".
func findHint(r Result) string {
	for _, h := range hints {
		if r.ExitCode != 0 && h.pattern.MatchString(r.Output) {
			return h.advice
		}
	}
	return ""
}

// appendNote appends text, unless it is empty, to the output as a line in brackets.
func (r *Result) appendNote(text string) {
	if text == "" {
		return
	}
	if r.Output != "" && !strings.HasSuffix(r.Output, "\n") {
		r.Output += "\n"
	}
	r.Output += "[" + text + "]\n"
}
