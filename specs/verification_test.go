package specs_test

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/orchestrator/orchestrator/specs"
)

func TestConcernsKeepTheirTextForm(t *testing.T) {
	concerns := []specs.Concern{
		{Path: "go.mod", Kind: specs.ChangesManifest},
		{Path: "a: b\n.py", Kind: specs.SkipsTest, Detail: `skip("x")`},
		{Kind: "the reviewer is switched off"},
	}
	const expected = `["go.mod: changes dependencies or build and test settings",` +
		`"\"a: b\\n.py\": can skip an existing test (\"skip(\\\"x\\\")\")","the reviewer is switched off"]`
	encoded, err := json.Marshal(concerns)
	if err != nil || string(encoded) != expected {
		t.Fatalf("got %s, %v", encoded, err)
	}
	var decoded []specs.Concern
	if err := json.Unmarshal(encoded, &decoded); err != nil || !slices.Equal(decoded, concerns) {
		t.Errorf("got %#v, %v", decoded, err)
	}
}

func TestMergeNeedsEvidenceUnlessOnlyDocumentationChanged(t *testing.T) {
	for _, c := range []struct {
		file            string
		verification    specs.Verification
		flaky, expected bool
	}{
		{"a.go", specs.FailToPass, true, true},
		{"a.go", specs.Covered, false, true},
		{"a.go", specs.Covered, true, false},
		{"a.go", specs.Unverified, false, false},
		{"a.go", "", false, false},
		{"docs/conf.py", specs.Unverified, false, false},
		{"requirements.txt", specs.Unverified, false, false},
		{"docs/guide.md", specs.Unverified, false, true},
	} {
		pr := specs.PR{Files: []string{c.file}, Verification: c.verification, Confirmed: true, Checks: []specs.Check{{}, {Flaky: c.flaky}}}
		if review := (specs.Review{Verdict: specs.VerdictMerge, PR: pr}); review.Mergeable() != c.expected {
			t.Errorf("%+v: got the blockers %q", c, review.MergeBlockers())
		}
	}
}
