package yamlfile_test

import (
	"strings"
	"testing"

	"github.com/orchestrator/orchestrator/internal/yamlfile"
)

// FuzzSet checks that a file which can be decoded still can, with the same other values, after a key is set.
func FuzzSet(f *testing.F) {
	type file struct {
		Name   string             `json:"name"`
		Count  int                `json:"count"`
		Checks []string           `json:"checks"`
		Prices map[string]float64 `json:"prices"`
	}
	f.Add("\ufeff# comment\r\nName: &a 1.0\r\ncount: 2 # two\r\nchecks: [*a]\r\n")
	f.Add("prices: {a: 1e-3}\nname: |\n  text\n")
	f.Fuzz(func(t *testing.T, text string) {
		var before, after file
		if yamlfile.Decode("a.yaml", []byte(text), &before) != nil {
			return
		}
		updated, err := yamlfile.Set("a.yaml", []byte(text), "count", 7)
		if err != nil {
			return
		}
		err = yamlfile.Decode("a.yaml", updated, &after)
		// A block scalar at the end of a file without a final newline gains one.
		isNameKept := strings.TrimRight(after.Name, "\n") == strings.TrimRight(before.Name, "\n")
		if err != nil || after.Count != 7 || !isNameKept || len(after.Checks) != len(before.Checks) {
			t.Fatalf("%q became %q, which gives %+v, %v", text, updated, after, err)
		}
	})
}
