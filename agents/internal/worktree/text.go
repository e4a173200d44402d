package worktree

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

// ErrBinary reports content that cannot be decoded as text.
var ErrBinary = errors.New("contains NUL bytes: it is binary, UTF-32, or UTF-16 without a byte-order mark")

// An Encoding is the encoding of a text file. The zero value passes bytes through, which suits UTF-8.
type Encoding struct {
	name  string
	codec encoding.Encoding
}

var utf16Encodings = map[string]Encoding{
	"\xff\xfe": {"UTF-16LE", unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)},
	"\xfe\xff": {"UTF-16BE", unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)},
}

// Decode returns the text in data, with its byte-order mark if it has one. UTF-16 with a mark is
// converted to UTF-8; other bytes are returned unchanged. The error is [ErrBinary].
func Decode(data []byte) (string, Encoding, error) {
	text, detected := data, utf16Encodings[string(data[:min(len(data), 2)])]
	if detected.codec != nil {
		text, _ = detected.codec.NewDecoder().Bytes(data) // invalid units become U+FFFD, which the comparison detects
		if !bytes.Equal(detected.Encode(string(text)), data) {
			return "", detected, ErrBinary
		}
	}
	if bytes.IndexByte(text, 0) >= 0 {
		return "", detected, ErrBinary
	}
	return string(text), detected, nil
}

// Encode is the inverse of [Decode].
func (e Encoding) Encode(text string) []byte {
	if e.codec == nil {
		return []byte(text)
	}
	data, _ := e.codec.NewEncoder().Bytes([]byte(text)) // UTF-16 can represent every character
	return data
}

// A Display is a file as a model is shown it.
type Display struct {
	// Text is valid UTF-8 with LF line endings and no byte-order mark.
	Text string
	// Note lists the properties of the file that Text does not show, or is empty.
	Note string
	// Lossy reports that Text has U+FFFD in place of invalid bytes.
	Lossy bool
}

// NewDisplay decodes data for a prompt. The error is [ErrBinary].
func NewDisplay(data []byte) (Display, error) {
	text, detected, err := Decode(data)
	if err != nil {
		return Display{}, err
	}
	var notes []string
	lossy := !utf8.ValidString(text)
	if detected.name != "" {
		notes = append(notes, "encoded as "+detected.name)
	}
	if lossy {
		notes = append(notes, "not UTF-8, so some bytes are shown as \ufffd")
	}
	if strings.Contains(text, "\r\n") {
		notes = append(notes, "CRLF line endings")
	}
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")
	if text != "" && !strings.HasSuffix(text, "\n") {
		notes = append(notes, "no newline at end of file")
	}
	return Display{Text: strings.ToValidUTF8(text, "\ufffd"), Note: strings.Join(notes, "; "), Lossy: lossy}, nil
}

// TruncateLongLines cuts each line of text that has more than maxBytes to its first and last
// maxBytes/8 bytes, around a marker that gives the omitted size.
func TruncateLongLines(text string, maxBytes int) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		if len(line) > maxBytes {
			head, tail := strings.ToValidUTF8(line[:maxBytes/8], ""), strings.ToValidUTF8(line[len(line)-maxBytes/8:], "")
			line = fmt.Sprintf("%s[... omitted: %d bytes of this line ...]%s", head, len(line)-len(head)-len(tail), tail)
		}
		out.WriteString(line)
	}
	return out.String()
}

// MixesEncodings reports whether content is not UTF-8 while added has multi-byte UTF-8 characters.
func MixesEncodings(content, added string) bool {
	return !utf8.ValidString(content) && utf8.RuneCountInString(added) != len(added)
}
