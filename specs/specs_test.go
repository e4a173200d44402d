package specs_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/orchestrator/orchestrator/specs"
)

func ExampleParseSpec() {
	spec, err := specs.ParseSpec("# Add --version\n\nPrint the version.\n\n## Done when\n- [ ] it exits with 0\n")
	fmt.Printf("%q %q %q %v\n", spec.Title, spec.Goal, spec.Acceptance, err)
	// Output: "Add --version" "Print the version." ["it exits with 0"] <nil>
}

func TestParseSpecAcceptsMarkdownVariants(t *testing.T) {
	for name, text := range map[string]string{
		"sections":   "# Title\n## Goal\nDo it.\n## Acceptance criteria\n- one\n- two words\n",
		"underlined": "Title\n=====\nDo it.\n\nACCEPTANCE:\n---\n1. one\n2) two\n   words",
		"one level":  "# Title\nDo it.\n# **Criteria**\none\n\ntwo words",
		"pasted":     "#\u00a0Title\nDo it.\n##\u00a0Acceptance\n-\u00a0one\n1.\u00a0two words",
		"json":       `{"title": "Title", "goal": "Do it.", "acceptance": ["one", "two words"]}`,
	} {
		actual, err := specs.ParseSpec(text)
		expected := specs.Spec{Title: "Title", Goal: "Do it.", Acceptance: []string{"one", "two words"}, Request: actual.Request}
		if diff := cmp.Diff(expected, actual); err != nil || diff != "" || !strings.Contains(actual.Request, "two words") {
			t.Errorf("%s: %v, request %q\n%s", name, err, actual.Request, diff)
		}
	}
}

func TestInformalSpecsKeepTitleAndCriteria(t *testing.T) {
	for _, text := range []string{
		"Do it.\n\nAcceptance criteria:\n- one\n- two\n  words\n\nThanks.",
		"# Do it.\n**Done when:**\n\n1. one\n\n2. two words",
		"---\ntags: [a]\n---\n\n# Do it.\n## Acceptance\n- one\n- two words",
		"# Goal\nDo it.\n## Acceptance\n- one\n- two words",
	} {
		spec, err := specs.ParseSpec(text)
		if err != nil || spec.Title != "Do it." || !cmp.Equal(spec.Acceptance, []string{"one", "two words"}) {
			t.Errorf("%q: got %+v, %v", text, spec, err)
		}
	}
}

func TestUnknownSectionsStayInTheGoal(t *testing.T) {
	spec, err := specs.ParseSpec("## Goal\nDo it.\n## Notes\nUse tabs.\n```\n# Acceptance\n```\n")
	if err != nil || spec.Title != "Do it." || spec.Goal != "Do it.\n\n## Notes\nUse tabs.\n```\n# Acceptance\n```" {
		t.Errorf("got %+v, %v", spec, err)
	}
}

func TestBadInputNamesItsCause(t *testing.T) {
	for text, expected := range map[string]string{" \n": "empty", `{"title": "x"}`: `"goal"`, `{"title": `: "JSON"} {
		if _, err := specs.ParseSpec(text); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("ParseSpec(%q) = %v, expected a mention of %s", text, err, expected)
		}
	}
}

func TestMarkdownRoundTrip(t *testing.T) {
	line := rapid.StringMatching(`[a-z]{1,6}( [a-z#*>]{0,4}[a-z]){0,3}`)
	markupText := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"text", "## Steps", "```", "===", "> q", "- item", "<!--"}), 1, 5),
		func(lines []string) string { return strings.Join(lines, "\n") })
	lines := rapid.SliceOfN(line, 1, 3)
	rapid.Check(t, func(t *rapid.T) {
		expected := specs.Review{Score: 0.5, Verdict: specs.VerdictComment, Comments: []specs.Comment{{Body: line.Draw(t, "comment")}}, PR: specs.PR{
			Base: "a1", Commit: "b2", Diff: markupText.Draw(t, "diff"),
			Plan: specs.Plan{Steps: lines.Draw(t, "steps"), Files: lines.Draw(t, "files"), Spec: specs.Spec{
				Title: line.Draw(t, "title"), Goal: markupText.Draw(t, "goal"), Request: markupText.Draw(t, "request"),
				Acceptance: lines.Draw(t, "acceptance"), Tries: []specs.Try{{Commit: "c3"}},
			}},
		}}
		actual, err := specs.ParseReview(expected.Markdown())
		expected.PR.Diff = ""
		if diff := cmp.Diff(expected, actual); err != nil || diff != "" {
			t.Fatalf("%v\n%s", err, diff)
		}
	})
}

func TestVerdictAcceptsSynonyms(t *testing.T) {
	for text, expected := range map[string]specs.Verdict{
		"LGTM": "merge", "**Approved.**": "merge", " Request-Changes ": "comment",
		"Not approved": "comment", "Approve once fixed": "comment", "I cannot approve": "", "": "",
	} {
		var actual specs.Verdict
		if err := actual.UnmarshalText([]byte(text)); actual != expected || (err != nil) != (expected == "") {
			t.Errorf("%q: got %q, %v; expected %q", text, actual, err, expected)
		}
	}
}

func TestApprovalNeedsChecksAndAChange(t *testing.T) {
	green, files := []specs.Check{{Command: "true"}}, []string{"a"}
	for name, c := range map[string]struct {
		pr                  specs.PR
		approved, mergeable bool
	}{
		"green":       {specs.PR{Files: files, Checks: green, Verification: specs.Covered, Confirmed: true}, true, true},
		"unconfirmed": {specs.PR{Files: files, Checks: green, Verification: specs.Covered}, true, false},
		"concern":     {specs.PR{Files: files, Checks: green, Concerns: []specs.Concern{{Path: "a", Kind: specs.DeletesTest}}}, true, false},
		"empty":       {pr: specs.PR{Checks: green}},
		"unchecked":   {pr: specs.PR{Files: files}},
		"timed out":   {pr: specs.PR{Files: files, Checks: []specs.Check{{TimedOut: true}}}},
	} {
		review := specs.Review{Verdict: specs.VerdictMerge, PR: c.pr}
		if review.Approved() != c.approved || review.Mergeable() != c.mergeable {
			t.Errorf("%s: approved %v, mergeable %v", name, review.Approved(), review.Mergeable())
		}
	}
}

func FuzzParseReview(f *testing.F) {
	f.Add("T\n=\n## Review\n- Verdict: merge\n- Score: 1\n## Change\n- Base: a\n- Commit: b\n## Last try\n- Commit: c\n#")
	f.Fuzz(func(t *testing.T, text string) {
		if review, err := specs.ParseReview(text); err == nil && review.Validate() != nil {
			t.Errorf("accepted %+v", review)
		}
	})
}
