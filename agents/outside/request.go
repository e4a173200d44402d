package outside

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/agents/model"
)

// api describes the requests that are forwarded for one protocol.
type api struct {
	protocol model.API
	// limitKeys are the names of the output limit. The first is the default.
	limitKeys []string
	// allowedKeys are the other members that are forwarded. Any other member could raise the price above the reservation,
	// read data stored in the account, or make the provider access the network.
	allowedKeys []string
}

var apis = map[string]api{
	"/v1/messages": {model.APIMessages, []string{"max_tokens"}, strings.Fields(`messages system tools tool_choice stream stop_sequences
		temperature top_p top_k thinking output_config context_management cache_control`)},
	"/v1/responses": {
		model.APIResponses,
		[]string{"max_output_tokens"},
		strings.Fields(`input instructions tools tool_choice parallel_tool_calls stream
		temperature top_p reasoning text include store truncation prompt_cache_key prompt_cache_options`),
	},
	"/v1/chat/completions": {
		model.APIChat,
		[]string{"max_tokens", "max_completion_tokens"},
		strings.Fields(`messages tools tool_choice parallel_tool_calls stream
		stop seed temperature top_p frequency_penalty presence_penalty reasoning_effort response_format prompt_cache_key
		prompt_cache_options cache_control`),
	},
}

// defaultOutput is the output limit if neither the request nor the model has one.
const defaultOutput = 32_000

// minThinkingBudget is the lowest budget_tokens that Anthropic accepts. The budget must also be below max_tokens.
const minThinkingBudget = 1024

// call is a validated request. It is decoded and encoded again, so the provider cannot parse it differently.
type call struct {
	api           api
	fields        map[string]any
	limit         string
	input, output int // the estimated prompt size and the requested output limit, in tokens
}

func (a api) parseRequest(body []byte, info model.Info, effort string) (*call, error) {
	c := &call{api: a, limit: a.limitKeys[0], output: cmp.Or(info.MaxOutput, defaultOutput)}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	if err := decoder.Decode(&c.fields); err != nil || c.fields == nil {
		return nil, errors.New("the request is not a JSON object")
	}
	// OpenAI's reasoning models reject both a temperature and max_tokens. Claude and Gemini take max_tokens.
	if !info.UsesTemperature() && !strings.Contains(info.Name, "claude") && !strings.Contains(info.Name, "gemini") {
		c.limit = a.limitKeys[len(a.limitKeys)-1]
	}
	for _, key := range a.limitKeys {
		if requested := parseCount(c.fields[key]); requested > 0 {
			c.output = requested
		}
	}
	maps.DeleteFunc(c.fields, func(key string, _ any) bool { return !slices.Contains(a.allowedKeys, key) })
	c.fields["model"] = info.Name
	if c.fields["stream"] == true && a.protocol == model.APIChat {
		c.fields["stream_options"] = map[string]bool{"include_usage": true}
	}
	if effort != "" {
		c.setEffort(effort)
	}
	if err := removeNetworkAccess(c.fields); err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(c.fields)
	c.input = model.EstimateTokens(string(encoded))
	return c, err
}

// setEffort sets the reasoning effort of the request, and keeps the other members of its parent object.
func (c *call) setEffort(effort string) {
	if c.api.protocol == model.APIChat {
		c.fields["reasoning_effort"] = effort
		return
	}
	key := map[model.API]string{model.APIResponses: "reasoning", model.APIMessages: "output_config"}[c.api.protocol]
	parent, ok := c.fields[key].(map[string]any)
	if !ok {
		parent = map[string]any{}
	}
	parent["effort"] = effort
	c.fields[key] = parent
}

// encodeWithLimit returns the request body with an output limit of output tokens.
func (c *call) encodeWithLimit(output int) ([]byte, error) {
	if thinking, ok := c.fields["thinking"].(map[string]any); ok && output < c.output && parseCount(thinking["budget_tokens"]) >= output {
		if output/2 < minThinkingBudget {
			return nil, fmt.Errorf(
				"%w: the coder's next call needs more than the %d tokens that the cap on tokens or money leaves; raise it to continue",
				model.ErrBudget,
				output,
			)
		}
		thinking["budget_tokens"] = output / 2
	}
	c.fields[c.limit] = output
	return json.Marshal(c.fields)
}

// removeNetworkAccess removes from value the tools that the provider would run, such as web search, and returns an error
// for content that it would fetch. Either would give the sandbox network access.
func removeNetworkAccess(value any) error {
	var inner []any
	switch v := value.(type) {
	case []any:
		inner = v
	case map[string]any:
		if isRemoteContent(v) {
			return errors.New("images and files must be sent as data, not by address or ID")
		}
		if tools, ok := v["tools"].([]any); ok {
			v["tools"] = slices.DeleteFunc(tools, isProviderTool)
		}
		for key, field := range v {
			// A tool's arguments and schemas are data, whatever they look like.
			if key != "parameters" && key != "input_schema" && key != "schema" && (key != "input" || v["type"] != "tool_use") {
				inner = append(inner, field)
			}
		}
	}
	for _, item := range inner {
		if err := removeNetworkAccess(item); err != nil {
			return err
		}
	}
	return nil
}

func isProviderTool(tool any) bool {
	fields, _ := tool.(map[string]any)
	switch fields["type"] {
	case nil, "custom", "function", "namespace", "local_shell", "apply_patch":
		return false
	}
	return fields["type"] != "tool_search" || fields["execution"] != "client"
}

func isRemoteContent(part map[string]any) bool {
	for _, key := range []string{"url", "image_url", "file_url", "file_data"} {
		if address, ok := part[key].(string); ok && !strings.HasPrefix(address, "data:") {
			return true
		}
	}
	return part["file_id"] != nil || part["type"] == "item_reference"
}

// parseCount returns value if it is an integer below 2^30, and otherwise 0.
func parseCount(value any) int {
	number, _ := value.(json.Number)
	if n, err := number.Int64(); err == nil && n < 1<<30 {
		return int(n)
	}
	return 0
}
