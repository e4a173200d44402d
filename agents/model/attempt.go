package model

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/anthropics/anthropic-sdk-go/packages/ssestream"
	"github.com/tidwall/gjson"
)

const (
	maxBodyBytes = 8 << 20
	// maxStreamBytes is larger, because each token of a stream may be an event of several hundred bytes.
	maxStreamBytes = 128 << 20
	// reasoningTokensPerSecond estimates the reasoning, which is billed but not streamed, before a stream broke.
	reasoningTokensPerSecond = 100
)

var (
	errResponseTooLarge = errors.New("the response is larger than 8 MiB, or 128 MiB as a stream")
	errTimeout          = errors.New("timeout")
	errIdleTimeout      = errors.New("idle timeout")
)

// attempt is one HTTP request to a model, from the reservation of its cost to the settlement.
type attempt struct {
	client *Client
	target *target
	agent  string
	api    API
	// inputTokens is the estimated size of the prompt, and outputLimit is the limit that the accounts granted.
	inputTokens, outputLimit int
	deadline                 time.Time

	sent     bool // the server may have received the request
	streamed bool
	status   int
	header   http.Header
	body     []byte // of a response that was not streamed
	response wireResponse
	// complaint is the server's error in lower case, if it may be about an option of the request.
	complaint string

	usage     Usage
	settleErr error
}

// runReserved calls send within the endpoint's rate and a reservation of up to outputLimit tokens, and then settles a.usage.
func (a *attempt) runReserved(ctx context.Context, outputLimit int, send func(context.Context) error) error {
	endpoint := a.target.endpoint
	release, err := a.client.config.Limiter.Acquire(ctx, endpoint.name, Rate{endpoint.Concurrency, endpoint.RequestsPerMinute})
	if err != nil {
		return err
	}
	defer release()
	reservation, err := a.client.Reserve(ctx, ReservationRequest{Input: a.inputTokens, Output: outputLimit, Price: a.target.Price})
	if err != nil {
		return err
	}
	a.outputLimit, a.deadline = reservation.Output, reservation.Deadline

	startTime := time.Now()
	sendCtx, cancel := reservation.withDeadline(ctx)
	defer cancel()
	err = send(sendCtx)
	charge := Charge{Agent: a.agent, Model: a.target.alias, API: a.api, Usage: a.usage, Failed: err != nil, Elapsed: time.Since(startTime)}
	a.settleErr = reservation.Settle(ctx, charge)
	if err != nil && ctx.Err() == nil && reservation.isExpired() {
		return a.client.explainDeadline(ctx)
	}
	return err
}

// post sends body with the extra header, decodes the response into a.response, and sets a.usage, also after a failure.
// If relay is not nil, it receives the response and returns the writer to which the body is copied.
func (a *attempt) post(ctx context.Context, header http.Header, body []byte, relay func(*http.Response) io.Writer) error {
	endpoint, startTime := a.target.endpoint, time.Now()
	timedCtx, cancelTimeout := context.WithTimeoutCause(ctx, time.Duration(endpoint.Timeout), errTimeout)
	defer cancelTimeout()
	timedCtx, cancel := context.WithCancelCause(timedCtx)
	defer cancel(nil)
	idleTimer := time.AfterFunc(time.Duration(endpoint.IdleTimeout), func() { cancel(errIdleTimeout) })
	defer idleTimer.Stop()

	request, err := http.NewRequestWithContext(timedCtx, http.MethodPost, endpoint.BaseURL+protocols[a.api].path(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = endpoint.buildHeader(a.api, header)
	request.Header.Set(AgentHeader, a.agent)
	response, err := a.client.http.Do(request)
	a.sent = !isConnectionFailure(err)
	if err == nil {
		defer response.Body.Close()
		a.status, a.header = response.StatusCode, response.Header
		reader := io.Reader(&idleReader{reader: response.Body, timer: idleTimer, timeout: time.Duration(endpoint.IdleTimeout)})
		if relay != nil {
			reader = io.TeeReader(reader, relay(response))
		}
		err = a.readResponse(ctx, reader)
	}

	// The program that receives a relayed response decides whether it has a result.
	complete := a.response.complete || relay != nil && (err == nil || a.response.outputFinal)
	succeeded := a.status == http.StatusOK && complete && !a.response.failure.Exists()
	timedOut := timedCtx.Err() != nil && !errors.Is(ctx.Err(), context.Canceled)
	a.usage = a.computeUsage(succeeded, timedOut, time.Since(startTime))
	switch {
	case succeeded:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case timedOut:
		return a.explainFailure(context.Cause(timedCtx))
	}
	return a.explainFailure(err)
}

// buildHeader returns the header of a request in api: extra, the key, and the endpoint's configured headers.
func (e *endpoint) buildHeader(api API, extra http.Header) http.Header {
	header := http.Header{"Content-Type": {"application/json"}}
	if api == APIMessages {
		header.Set("Anthropic-Version", anthropicVersion)
	}
	maps.Copy(header, extra)
	// Anthropic's Messages API takes the key in X-Api-Key only. Gateways take either header.
	if e.key != "" && api == APIMessages {
		header.Set("X-Api-Key", e.key)
	}
	if e.key != "" && (api != APIMessages || e.provider != providerAnthropic) {
		header.Set("Authorization", "Bearer "+e.key)
	}
	maps.Copy(header, e.header)
	return header
}

// idleReader resets timer to timeout whenever reader returns data. It fails after maxStreamBytes.
type idleReader struct {
	reader    io.Reader
	timer     *time.Timer
	timeout   time.Duration
	byteCount int
}

func (r *idleReader) Read(buffer []byte) (int, error) {
	count, err := r.reader.Read(buffer)
	r.timer.Reset(r.timeout)
	r.byteCount += count
	if r.byteCount > maxStreamBytes {
		return count, errResponseTooLarge
	}
	return count, err
}

// readResponse decodes a JSON body or an event stream, whichever the server sent.
func (a *attempt) readResponse(ctx context.Context, reader io.Reader) error {
	buffered := bufio.NewReader(reader)
	decoder := protocols[a.api].newDecoder(&a.response)
	defer decoder.finish()
	a.streamed = a.status == http.StatusOK && isEventStream(buffered)
	if a.streamed {
		return a.readStream(ctx, buffered, decoder)
	}
	body, err := io.ReadAll(io.LimitReader(buffered, maxBodyBytes+1))
	if err != nil {
		return err
	}
	if len(body) > maxBodyBytes {
		return errResponseTooLarge
	}
	a.body = body
	if !json.Valid(body) {
		return errors.New("it is not valid JSON")
	}
	parsed := gjson.ParseBytes(body)
	a.response.failure = findError(parsed)
	decoder.decodeBody(parsed)
	return nil
}

// isEventStream skips leading white space and a byte order mark, and reports whether a field of a server-sent event follows.
// Servers do not set Content-Type reliably.
func isEventStream(reader *bufio.Reader) bool {
	for {
		first, _, err := reader.ReadRune()
		if err != nil {
			return false
		}
		if !strings.ContainsRune(" \t\r\n\ufeff", first) {
			_ = reader.UnreadRune() // cannot fail after ReadRune
			break
		}
	}
	start, _ := reader.Peek(len("event:")) // a shorter body is no stream
	name, _, found := strings.Cut(string(start), ":")
	return found && (name == "" || name == "data" || name == "event" || name == "id" || name == "retry")
}

func (a *attempt) readStream(ctx context.Context, reader io.Reader, decoder decoder) error {
	notify, _ := ctx.Value(progressKey{}).(func(Progress))
	var notifyTime time.Time
	// The blank line dispatches a final event that the server did not terminate.
	events := ssestream.NewDecoder(&http.Response{Body: io.NopCloser(io.MultiReader(reader, strings.NewReader("\n\n")))})
	for events.Next() {
		data := bytes.TrimSpace(events.Event().Data)
		if string(data) == "[DONE]" {
			break
		}
		if len(data) == 0 || events.Event().Type == "ping" {
			continue
		}
		if !json.Valid(data) {
			return errors.New("an event of the stream is not valid JSON")
		}
		event := gjson.ParseBytes(data)
		decoder.decodeEvent(event)
		a.response.failure = findError(event)
		if a.response.failure.Exists() {
			return nil
		}
		if notify != nil && a.response.generatedTokens > 0 && time.Since(notifyTime) >= progressInterval {
			notifyTime = time.Now()
			notify(Progress{Agent: a.agent, Model: a.target.alias, OutputTokens: a.response.generatedTokens})
		}
	}
	if err := events.Err(); err != nil {
		return err
	}
	if !a.response.complete {
		return fmt.Errorf("the stream ended early, after about %d tokens", a.response.generatedTokens)
	}
	return nil
}

// computeUsage prices the counts that the server reported, and estimates the others. A request that the server rejected
// costs nothing. One that timed out before any output costs its output limit, because the server may still generate it.
func (a *attempt) computeUsage(succeeded, timedOut bool, elapsed time.Duration) Usage {
	gatewayTimeout := a.status == http.StatusGatewayTimeout || a.status == statusOriginTimeout
	if !a.sent || a.status >= http.StatusMultipleChoices && !gatewayTimeout {
		return a.target.Cost(Usage{})
	}
	response := &a.response
	tokens := response.tokens
	if tokens.Input == 0 {
		tokens.Input, tokens.Estimated = a.inputTokens, true
	}
	if response.outputFinal {
		return a.target.Cost(tokens)
	}
	output := response.generatedTokens
	switch {
	case response.finishReason == finishLength, gatewayTimeout, timedOut && !a.streamed:
		output = a.outputLimit
	case !succeeded && a.streamed && isTrue(a.target.Reasoning):
		output = max(output, int(elapsed.Seconds()*reasoningTokensPerSecond))
	}
	tokens.Output = max(tokens.Output, min(output, a.outputLimit))
	tokens.Estimated = tokens.Estimated || tokens.Output > 0
	return a.target.Cost(tokens)
}
