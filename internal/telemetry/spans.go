package telemetry

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0" // the last that has the GenAI names
	"go.opentelemetry.io/otel/trace"

	"github.com/orchestrator/orchestrator/agents"
	"github.com/orchestrator/orchestrator/agents/model"
	"github.com/orchestrator/orchestrator/pipeline"
	"github.com/orchestrator/orchestrator/store"
)

// toolSteps are the steps that run commands. The others are model calls, which the account reports.
var toolSteps = []string{agents.ChecksStep, agents.HiddenStep, agents.CommandStep, agents.ExternalCoderStep}

// spans turns one run's events into spans, by the GenAI semantic conventions.
type spans struct {
	tracer trace.Tracer
	run    trace.Span
	id     attribute.KeyValue
	outer  *spans
	// inner counts the active nested runs, whose events this run also receives.
	inner atomic.Int32

	mu   sync.Mutex
	open []stage
}

type stage struct {
	trace.Span
	name      string
	startTime time.Time
}

func beginSpans(tracer trace.Tracer, run store.Run, outer *spans) *spans {
	s := &spans{tracer: tracer, id: attribute.String("orchestrator.run.id", run.ID), outer: outer}
	var parent trace.Span
	if outer != nil {
		outer.inner.Add(1)
		parent = outer.run
	}
	s.run = s.startSpan(parent, semconv.GenAIOperationNameInvokeWorkflow, semconv.GenAIWorkflowName(run.Kind))
	if run.Parent != "" {
		s.run.SetAttributes(attribute.String("orchestrator.run.parent", run.Parent))
	}
	return s
}

// startSpan begins a span that is named, as the conventions ask, for an operation and its subject.
func (s *spans) startSpan(parent trace.Span, operation, subject attribute.KeyValue, options ...trace.SpanStartOption) trace.Span {
	name := operation.Value.AsString() + " " + subject.Value.AsString()
	_, span := s.tracer.Start(trace.ContextWithSpan(context.Background(), parent), name, append(options, trace.WithAttributes(operation, subject, s.id))...)
	return span
}

func (s *spans) end(status store.Status) {
	s.run.SetAttributes(attribute.String("orchestrator.run.status", string(status)))
	endSpan(s.run, status == store.Failed)
	if s.outer != nil {
		s.outer.inner.Add(-1)
	}
}

// endSpan ends span. It omits the error's text, which may quote a prompt or a response.
func endSpan(span trace.Span, failed bool) {
	if failed {
		span.SetAttributes(semconv.ErrorTypeOther)
		span.SetStatus(codes.Error, "")
	}
	span.End()
}

func (s *spans) observe(event pipeline.Event) {
	startTime, failed := time.Now().Add(-event.Elapsed), event.Kind == pipeline.Failed
	hasEnded, own := failed || event.Kind == pipeline.Finished, s.inner.Load() == 0
	switch {
	case event.Step:
		if hasEnded && own && slices.Contains(toolSteps, event.Name) {
			endSpan(s.startSpan(s.findParent(""), semconv.GenAIOperationNameExecuteTool, semconv.GenAIToolName(event.Name), trace.WithTimestamp(startTime)), failed)
		}
	case hasEnded:
		if span := s.removeStage(event.Name, startTime); span != nil {
			endSpan(span, failed)
		}
	case own:
		span := s.startSpan(s.run, semconv.GenAIOperationNameInvokeAgent, semconv.GenAIAgentName(sanitizeLabel(event.Name)),
			trace.WithAttributes(semconv.GenAIProviderNameOpenAI, attribute.Int("orchestrator.round", event.Round)))
		s.mu.Lock()
		defer s.mu.Unlock()
		s.open = append(s.open, stage{span, event.Name, startTime})
	}
}

// listOpenStages returns the open stages of a name, or all for "". The caller holds the lock.
func (s *spans) listOpenStages(name string) []stage {
	return slices.DeleteFunc(slices.Clone(s.open), func(open stage) bool { return name != "" && open.name != name })
}

// removeStage removes and returns the span of the stage name that started nearest to startTime, or nil
// if none is open.
func (s *spans) removeStage(name string, startTime time.Time) trace.Span {
	s.mu.Lock()
	defer s.mu.Unlock()
	matches := s.listOpenStages(name)
	if len(matches) == 0 {
		return nil
	}
	nearest := slices.MinFunc(matches, func(a, b stage) int {
		return cmp.Compare(a.startTime.Sub(startTime).Abs(), b.startTime.Sub(startTime).Abs())
	})
	i := slices.IndexFunc(s.open, func(open stage) bool { return open.name == name && open.startTime.Equal(nearest.startTime) })
	s.open = slices.Delete(s.open, i, i+1)
	return nearest.Span
}

// findParent returns the span of the open stage name, or that of the run unless exactly one such stage
// is open.
func (s *spans) findParent(name string) trace.Span {
	s.mu.Lock()
	defer s.mu.Unlock()
	if matches := s.listOpenStages(name); len(matches) == 1 {
		return matches[0].Span
	}
	return s.run
}

func (s *spans) recordCall(charge model.Charge) {
	provider := semconv.GenAIProviderNameOpenAI // the protocol, whoever serves it
	if charge.API == model.APIMessages {
		provider = semconv.GenAIProviderNameAnthropic
	}
	span := s.startSpan(s.findParent(charge.Agent), semconv.GenAIOperationNameChat, semconv.GenAIRequestModel(sanitizeLabel(charge.Model)),
		trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(time.Now().Add(-charge.Elapsed)), trace.WithAttributes(
			provider,
			semconv.GenAIAgentName(sanitizeLabel(charge.Agent)),
			semconv.GenAIUsageInputTokens(charge.Usage.Input),
			semconv.GenAIUsageOutputTokens(charge.Usage.Output),
			semconv.GenAIUsageCacheReadInputTokens(charge.Usage.Cached),
		))
	if cost := charge.Usage.Cost(); cost != nil {
		span.SetAttributes(attribute.Float64("orchestrator.cost_usd", *cost))
	}
	endSpan(span, charge.Failed)
}
