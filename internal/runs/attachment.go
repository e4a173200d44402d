package runs

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/orchestrator/orchestrator/internal/lazy"
	"github.com/orchestrator/orchestrator/internal/secret"
	"github.com/orchestrator/orchestrator/internal/textfile"
	"github.com/orchestrator/orchestrator/specs"
)

const (
	// maxAttachmentFileBytes limits the size of one attached file.
	maxAttachmentFileBytes = 32 << 20
	// maxAttachmentBytes limits the text of all attachments of a request, which every agent's prompt repeats.
	maxAttachmentBytes = 96 << 10
	// maxAttachmentLineBytes limits one line of an attachment that does not fit whole.
	maxAttachmentLineBytes = 1000
	// errorContextLineCount is the number of lines that are kept before and after a line that reports an error.
	errorContextLineCount = 6
)

// Attachment is a log or a file that the user added to a request.
type Attachment struct {
	Name string `json:"name"`
	Text string `json:"text"`
	// Truncated is true if parts of the text were omitted.
	Truncated bool `json:"truncated,omitempty"`
}

// ReadAttachment reads the text file at path, or stdin if path is "-". It rejects a secret file, and a link to one.
func ReadAttachment(path string, stdin io.Reader) (attachment Attachment, err error) {
	target, _ := filepath.EvalSymlinks(path) // if this fails, reading the file reports it
	if secret.IsSecretPath(path) || target != "" && secret.IsSecretPath(target) {
		return attachment, fmt.Errorf("%s looks like a secret file, and is not sent to a model; attach a copy without the secrets", path)
	}
	if path == "-" {
		attachment.Name = "standard input"
		attachment.Text, err = textfile.ReadFrom(attachment.Name, stdin, maxAttachmentFileBytes)
	} else {
		attachment.Name = filepath.Base(path)
		attachment.Text, err = textfile.Read(path, maxAttachmentFileBytes)
	}
	if err == nil && strings.TrimSpace(attachment.Text) == "" {
		err = fmt.Errorf("%s is empty", attachment.Name)
	}
	return attachment, err
}

// fitAttachments removes terminal escape sequences from attachments, and shortens them so that together they take at
// most an eighth of window, a model's context size in tokens. The smallest attachments stay whole.
func fitAttachments(attachments []Attachment, window int) []Attachment {
	fitted := slices.Clone(attachments)
	bySize := make([]*Attachment, len(fitted))
	for index := range fitted {
		fitted[index].Text = ansi.Strip(fitted[index].Text)
		bySize[index] = &fitted[index]
	}
	slices.SortStableFunc(bySize, func(a, b *Attachment) int { return len(a.Text) - len(b.Text) })

	const bytesPerToken = 3 // logs have shorter tokens than prose
	available := min(window/8*bytesPerToken, maxAttachmentBytes)
	for index, attachment := range bySize {
		if limit := available / (len(bySize) - index); len(attachment.Text) > limit {
			attachment.Text, attachment.Truncated = excerptLog(attachment.Text, limit), true
		}
		available -= len(attachment.Text)
	}
	return fitted
}

// formatAttachments returns attachments as Markdown to append to a request.
func formatAttachments(attachments []Attachment) string {
	var text strings.Builder
	for _, attachment := range attachments {
		text.WriteString(specs.FormatAttachment(attachment.Name, attachment.Text))
	}
	return text.String()
}

// errorWords are the substrings, in lower case, of a log line that reports an error.
var errorWords = []string{"error", "fail", "panic", "fatal", "exception", "traceback"}

var digits = lazy.Regexp(`\d+`)

// excerptLog returns at most limit bytes of text, with a marker for each omitted range of lines. It selects the last
// lines, the first lines, and then the context of each distinct error line; the rest of limit extends the last lines.
func excerptLog(text string, limit int) string {
	const markerBytes = 32 // the maximum size of an omission marker
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	for index, line := range lines {
		if lineLimit := min(maxAttachmentLineBytes, limit/8); len(line) > lineLimit && len(lines) > 1 {
			lines[index] = cutMiddle(line, lineLimit)
		}
	}
	if len(lines) == 1 {
		return cutMiddle(lines[0], limit)
	}

	selected := make([]bool, len(lines))
	size := markerBytes
	// selectLines selects up to count lines from start in direction step, while size stays within sizeLimit.
	selectLines := func(start, step, count, sizeLimit int) {
		size += markerBytes
		for index := start; index >= 0 && index < len(lines) && count > 0; index, count = index+step, count-1 {
			if selected[index] {
				continue
			}
			if size+len(lines[index])+1 > sizeLimit {
				return
			}
			selected[index] = true
			size += len(lines[index]) + 1
		}
	}
	lastLineSize := 2*markerBytes + len(lines[len(lines)-1]) + 1
	selectLines(len(lines)-1, -1, len(lines), min(max(limit/4, lastLineSize), limit))
	selectLines(0, 1, len(lines), limit*3/8)
	seen := map[string]bool{}
	for index, line := range lines {
		if size+4*markerBytes > limit {
			break
		}
		line = strings.ToLower(line)
		if !slices.ContainsFunc(errorWords, func(word string) bool { return strings.Contains(line, word) }) {
			continue
		}
		if pattern := digits().ReplaceAllString(line, ""); !seen[pattern] { // repeats differ in timestamps and counters
			seen[pattern] = true
			selectLines(index, 1, 1+errorContextLineCount, limit)
			selectLines(index, -1, 1+errorContextLineCount, limit)
		}
	}
	selectLines(len(lines)-1, -1, len(lines), limit)

	var excerpt strings.Builder
	omittedCount := 0
	for index, line := range lines {
		if !selected[index] {
			omittedCount++
			continue
		}
		if omittedCount > 0 {
			fmt.Fprintf(&excerpt, "[… %d lines omitted]\n", omittedCount)
			omittedCount = 0
		}
		excerpt.WriteString(line + "\n")
	}
	return excerpt.String()
}

// cutMiddle returns the start and the end of line, which is longer than limit bytes, in at most limit bytes.
func cutMiddle(line string, limit int) string {
	const marker = "[…]"
	half := max(limit-len(marker), 0) / 2
	return strings.ToValidUTF8(line[:half]+marker+line[len(line)-half:], "")
}
