package model

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/agents/reply"
)

// UnreadableError reports that every reply to a request was invalid. It matches [ErrUnreadable] and Cause.
type UnreadableError struct {
	Agent, Model string
	// Attempts is the number of calls made.
	Attempts int
	// Cause is the error in Last, the last reply.
	Cause error
	Last  Reply

	summary string // Cause as one redacted line
}

func (e *UnreadableError) Error() string {
	hint := ""
	switch {
	case e.Last.Truncated():
		hint = "raise max_tokens or the model's window; "
	case e.Last.MaybeTruncated:
		hint = "the server may have truncated the prompt: " + windowHint + "; "
	}
	return fmt.Sprintf("%v from the %s (model %q) in %d attempts: %s; %sthe replies are in the run's transcript",
		ErrUnreadable, e.Agent, e.Model, e.Attempts, e.summary, hint)
}

func (e *UnreadableError) Unwrap() []error { return []error{ErrUnreadable, e.Cause} }

// Fatal marks err, from a parse or check function, as unrelated to the reply, such as a full disk.
// [Ask] returns it without another call.
func Fatal(err error) error {
	if err == nil {
		return nil
	}
	return fatalError{err}
}

// IsFatal reports whether err was marked by [Fatal].
func IsFatal(err error) bool {
	_, ok := errors.AsType[fatalError](err)
	return ok
}

type fatalError struct{ error }

func (e fatalError) Unwrap() error { return e.error }

// Ask calls the model and returns the result of parse for its reply, without leading reasoning. If the reply is empty
// or truncated, or parse fails, Ask sends the error to the model and calls again, so word parse's errors for the model.
// After [Request.MaxAttempts] calls it returns an [UnreadableError].
func Ask[T any](ctx context.Context, client *Client, request Request, parse func(text string) (T, error)) (T, error) {
	var zero T
	prompt, previous := request.Messages, ""
	for {
		response, err := client.Complete(ctx, request)
		if err == nil {
			err = client.checkRefusal(response)
		}
		if err != nil {
			return zero, err
		}
		answer := reply.StripReasoning(response.Text)
		value, replyErr := zero, validateAnswer(response, answer, request.Examples)
		if replyErr == nil {
			value, replyErr = parse(answer)
		}
		if replyErr == nil {
			return value, nil
		}
		if fatal, ok := errors.AsType[fatalError](replyErr); ok {
			return zero, fatal.error
		}
		if err := ctx.Err(); err != nil {
			return zero, err
		}
		request.corrections++
		if request.corrections >= cmp.Or(request.MaxAttempts, 3) {
			return zero, &UnreadableError{
				Agent: request.Agent, Model: response.Model, Attempts: request.corrections,
				Cause: replyErr, Last: response, summary: client.formatExcerpt(replyErr.Error()),
			}
		}
		quoted, repetitive := answer, reply.IsRepetitive(answer)
		if response.Truncated() || repetitive || answer == previous {
			quoted = "" // the model would continue or copy it
		}
		if response.Truncated() && !repetitive {
			request.truncations++
		}
		previous = answer
		request.Messages = client.appendCorrection(request.Settings, prompt, quoted, replyErr)
	}
}

// validateAnswer returns an error if answer, the text of response, is truncated, empty or one of examples.
func validateAnswer(response Reply, answer string, examples []string) error {
	answer = strings.TrimSpace(answer)
	switch {
	case response.Truncated() && answer == "":
		return errors.New("the output limit (max_tokens) was reached before any answer; think less, and answer at once")
	case response.Truncated() && reply.IsRepetitive(answer):
		return errors.New("the reply repeated itself up to the output limit; say each thing once, then stop")
	case response.Truncated():
		return errors.New("the reply was cut off at the output limit (max_tokens); send a shorter one")
	case answer == "":
		return errors.New("the reply was empty")
	case slices.ContainsFunc(examples, func(example string) bool { return strings.TrimSpace(example) == answer }):
		return reply.ErrEcho
	}
	return nil
}

// appendCorrection returns prompt followed by answer, if that fits the window, and by replyErr.
// Earlier answers are omitted, so the prompt does not grow with each attempt.
func (c *Client) appendCorrection(settings Settings, prompt []Message, answer string, replyErr error) []Message {
	const minCorrectionTokens = 128
	availableTokens := c.AvailableTokens(settings) - EstimatePromptTokens(prompt)
	correction := c.maskSecrets(replyErr.Error())
	for EstimateTokens(correction) > max(availableTokens, minCorrectionTokens) {
		correction = strings.ToValidUTF8(correction[:len(correction)*3/4], "")
	}
	correction = "Your last reply could not be used: " + correction + "\nAnswer again, in full and in the form asked for."
	turns := []Message{{Role: Assistant, Content: answer}, {Role: User, Content: correction}}
	if strings.TrimSpace(answer) != "" && EstimatePromptTokens(turns) <= availableTokens {
		return slices.Concat(prompt, turns)
	}
	// Some chat templates reject two consecutive user messages.
	messages := slices.Clone(prompt)
	messages[len(messages)-1].Content += "\n\n" + correction
	return messages
}

// AskJSON is [Ask] for a response of the struct type T, described by [reply.Schema] and parsed by [reply.Decode].
// If check is not nil, its error rejects a well-formed response.
func AskJSON[T any](ctx context.Context, client *Client, request Request, check func(T) error) (T, error) {
	var zero T
	schema, err := reply.Schema[T]()
	if err != nil {
		return zero, err
	}
	request.Schema, err = json.Marshal(schema)
	if err != nil {
		return zero, err
	}
	var sources []string
	for _, message := range request.Messages {
		if message.Role != Assistant {
			sources = append(sources, message.Content)
		}
	}
	return Ask(ctx, client, request, func(text string) (T, error) {
		value, err := reply.Decode[T](text, sources...)
		if err != nil {
			return zero, err
		}
		for _, example := range request.Examples {
			if sample, err := reply.Decode[T](example); err == nil && reflect.DeepEqual(sample, value) {
				return zero, reply.ErrEcho
			}
		}
		if !json.Valid([]byte(text)) {
			slog.DebugContext(ctx, "parsed a response that was not plain JSON", "agent", request.Agent)
		}
		if check == nil {
			return value, nil
		}
		return value, check(value)
	})
}
