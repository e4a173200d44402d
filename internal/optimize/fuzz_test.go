package optimize

import (
	"encoding/json"
	"testing"

	"github.com/orchestrator/orchestrator/optimizer"
)

// FuzzEvaluation checks that each accepted result line and CSV row can be stored.
func FuzzEvaluation(f *testing.F) {
	f.Add(`{"objective": 1.5, "descriptors": {"size": "2"}, "constraints": {"time": -1}, "cost": 2, "note": [1]}`)
	f.Add("Results\r\ntrial;Objective;param.x;param.mode;size;extra.note\r\n1;0.5;1e-3;'=a;4;\"{}\"\r\n")
	space := Space{
		Params:      []optimizer.Param{optimizer.Float("x", 0, 1), optimizer.Choice("mode", "=a", "b")},
		Descriptors: []optimizer.Descriptor{{Name: "size"}},
	}
	f.Fuzz(func(t *testing.T, text string) {
		requireEncodable := func(e evaluation, err error) {
			if _, encodeErr := json.Marshal(e); err == nil && encodeErr != nil {
				t.Fatalf("%q was accepted, but cannot be stored: %v", text, encodeErr)
			}
		}
		r, err := parseResult([]byte(text), space.Descriptors)
		requireEncodable(evaluation{Result: r}, err)
		reader, header := findHeader(text)
		if header == nil {
			return
		}
		for i, name := range header {
			header[i] = normalizeColumn(name, space)
		}
		for cells, err := reader.Read(); err == nil; cells, err = reader.Read() {
			requireEncodable(parseRow(header, cells, space))
		}
	})
}
