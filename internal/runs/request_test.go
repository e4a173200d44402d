package runs

import (
	"testing"

	"github.com/orchestrator/orchestrator/store"
)

func TestReleasedGitHubRunIsConfirmedForMerge(t *testing.T) {
	for input, expected := range map[string]bool{
		`{"branch": "orchestrator/issue-1", "settings": {"github": {"merge": true}}}`:            true,
		`{"branch": "orchestrator/issue-1", "settings": {}}`:                                     false,
		`{"settings": {"github": {"merge": true}}}`:                                              false,
		`{"branch": "follow-up", "settings": {"github": {"merge": true}}, "journal_version": 1}`: false,
	} {
		request, err := DecodeRequest(store.Run{Input: []byte(input)})
		if err != nil || request.mergesAutomatically() != expected {
			t.Errorf("%s: got %+v, %v; expected mergesAutomatically() = %t", input, request, err, expected)
		}
	}
}
