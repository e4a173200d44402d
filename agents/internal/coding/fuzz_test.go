package coding

import (
	"encoding/json"
	"testing"
)

func FuzzTextAction(f *testing.F) {
	for _, seed := range []string{
		"```bash\ncat >a.md <<'END'\n```\nEND\n```", "READ `a.go` lines 3-90", "**BLOCKED:** no compiler", "a.go\n```go\nx\n```", "DONE",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, response string) {
		action, err := parseTextAction(response)
		if (err == nil) != (len(action.calls) > 0) {
			t.Fatalf("%q gave %d calls and the error %v", response, len(action.calls), err)
		}
		for _, call := range action.calls {
			if call.Name != textEdits && !json.Valid([]byte(call.Arguments)) {
				t.Fatalf("%q gave the arguments %q", response, call.Arguments)
			}
		}
	})
}
