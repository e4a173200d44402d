package model

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
)

// FuzzResponse reads each body with every protocol.
func FuzzResponse(f *testing.F) {
	for _, seed := range []string{
		`{"choices": [{"message": {"content": "a", "tool_calls": [{"id": "1", "function": {"name": "read", "arguments": "{}"}}]}}]}`,
		`{"status": "completed", "output": [{"type": "function_call", "call_id": "1", "name": "read"}], "usage": {"input_tokens": 5}}`,
		`{"content": [{"type": "tool_use", "id": "1", "name": "read", "input": {}}], "usage": {"cache_read_input_tokens": 5}}`,
		`data: {"choices": [{"delta": {"tool_calls": [{"index": 0, "function": {"arguments": "{"}}]}, "finish_reason": "stop"}]}` + "\n\n",
		`data: {"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use"}}` + "\n\n" +
			`data: {"type": "content_block_delta", "index": 0, "delta": {"type": "input_json_delta", "partial_json": "{}"}}` + "\n\n" +
			`data: {"type": "message_stop"}`,
		`data: {"type": "response.completed", "response": {"output": [{"type": "message", "content": [{"type": "output_text"}]}]}}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, body string) {
		for api := range protocols {
			a := attempt{api: api, status: http.StatusOK}
			err := a.readResponse(t.Context(), strings.NewReader(body))
			if tokens := a.response.tokens; tokens.Input < 0 || tokens.Output < 0 {
				t.Fatalf("%s: %q gave the usage %+v", api, body, tokens)
			}
			if raw := a.response.raw; err == nil && len(raw) > 0 && !json.Valid(raw) {
				t.Fatalf("%s: %q gave the history entry %q", api, body, raw)
			}
		}
	})
}
