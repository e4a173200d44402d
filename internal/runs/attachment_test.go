package runs

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestFitAttachmentsKeepsErrorsAndBothEnds(t *testing.T) {
	var log strings.Builder
	for index := range 100_000 {
		fmt.Fprintf(&log, "\x1b[32mline %d\x1b[0m: retry failed\n", index)
		if index == 50_000 {
			log.WriteString("panic: division by zero\n\tcalc.go:12\n")
		}
	}
	fitted := fitAttachments([]Attachment{{Name: "build.log", Text: log.String()}, {Name: "small.txt", Text: "small"}}, 8000)
	for _, expected := range []string{"line 0:", "line 99999:", "panic: division by zero\n\tcalc.go:12\n", "lines omitted]"} {
		if !strings.Contains(fitted[0].Text, expected) {
			t.Errorf("the excerpt lacks %q:\n%s", expected, fitted[0].Text)
		}
	}
	if expected := (Attachment{Name: "small.txt", Text: "small"}); !fitted[0].Truncated || fitted[1] != expected {
		t.Errorf("Truncated = %v and the second attachment = %+v, expected true and %+v", fitted[0].Truncated, fitted[1], expected)
	}
}

func TestSmallExcerptKeepsLongLastLine(t *testing.T) {
	text := "error one\nerror two\npanic\n" + strings.Repeat("\n", 20) + strings.Repeat("x", 600) + "end"
	if excerpt := excerptLog(text, 400); !strings.HasSuffix(excerpt, "end\n") {
		t.Errorf("excerpt = %q, expected the last line", excerpt)
	}
}

func TestExcerptLogStaysWithinLimit(t *testing.T) {
	piece := rapid.SampledFrom([]string{"\n", "error ", "é", "x", "panic\n", strings.Repeat("é", 300)})
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.IntRange(400, 4000).Draw(t, "limit")
		text := strings.Join(rapid.SliceOfN(piece, 1, 300).Draw(t, "pieces"), "")
		text = strings.Repeat(text, limit/len(text)+1) + "end"
		if excerpt := excerptLog(text, limit); len(excerpt) > limit || !utf8.ValidString(excerpt) || !strings.Contains(excerpt, "end") {
			t.Fatalf("excerpt = %q, expected valid UTF-8 of at most %d bytes that has the last line", excerpt, limit)
		}
	})
}
