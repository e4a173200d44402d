package coding

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/agents/internal/edit"
	"github.com/orchestrator/orchestrator/agents/internal/prompting"
	"github.com/orchestrator/orchestrator/agents/internal/toolset"
	"github.com/orchestrator/orchestrator/agents/model"
	"github.com/orchestrator/orchestrator/prompts"
)

const (
	// longFileLines is the length above which rewriting a file costs more than search/replace blocks.
	longFileLines = 150
	// maxReadRequests limits how often one edit request is repeated with more of the repository.
	maxReadRequests = 4
)

// RequestEdits asks for the edits in the form of mode: [ModeWhole], [ModeSearchReplace],
// [ModeAuto], which selects between those by file length, or [ModeOneFile].
func (a Attempt) RequestEdits(ctx context.Context, mode string) (report Report, err error) {
	var targets, omitted []string
	if mode == ModeOneFile {
		targets, omitted = selectTargets(a.Plan, a.View.Files)
	}
	if len(targets) == 0 {
		targets = []string{""}
	} else if len(omitted) > 0 {
		report.Summary = skippedPrefix + "mode " + ModeOneFile + " did not ask for " + strings.Join(omitted, ", ")
	}
	for _, target := range targets {
		request := editRequest{Attempt: a, mode: mode, target: target, report: &report}
		request.paths = NormalizePaths(append([]string{target}, a.Plan.Files...))
		if err := request.run(ctx); err != nil || report.Blocked || report.Fault != "" {
			return report, err
		}
	}
	return report, nil
}

// editRequest asks for all edits in one response, or only for the file target if that is set.
type editRequest struct {
	Attempt
	mode, target string
	// paths are the files to show first, and reads the ranges that the model asked for.
	paths  []string
	reads  []toolset.ReadArguments
	report *Report
}

// errMoreContext ends a question so that it can be repeated with more of the repository.
var errMoreContext = errors.New("the model needs more of the repository")

func (r *editRequest) run(ctx context.Context) error {
	err := r.ask(ctx, true)
	for requestCount := 1; errors.Is(err, errMoreContext); requestCount++ {
		err = r.ask(ctx, requestCount < maxReadRequests)
	}
	failure, ok := errors.AsType[*model.UnreadableError](err)
	if !ok {
		return err
	}
	switch fault, isFault := errors.AsType[*edit.ResponseError](failure.Cause); {
	case !isFault:
		r.report.Fault, _, _ = strings.Cut(failure.Cause.Error(), "; ") // the rest instructs the model
	case fault.Kind == edit.NoEdits:
		r.report.Fault, r.report.Summary = "the response contained no edits", toSummary(failure.Last.Text)
	default:
		r.report.Fault = "its edits could not be applied: " + describeFault(fault)
	}
	return nil
}

// describeFault returns the sentence of fault's message that names the file, without the instructions for the model.
func describeFault(fault *edit.ResponseError) string {
	sentences := strings.Split(strings.ReplaceAll(fault.Message, ". ", ".\n"), "\n")
	for _, sentence := range sentences {
		if fault.Path != "" && strings.Contains(sentence, fault.Path) && strings.TrimSpace(sentence) != fault.Path {
			return strings.TrimSpace(sentence)
		}
	}
	return sentences[0]
}

func (r *editRequest) ask(ctx context.Context, canRead bool) error {
	builder := r.newBuilder("")
	builder.Target = r.target
	if err := r.addReads(ctx, builder); err != nil {
		return err
	}
	selected, err := builder.AddRepository(ctx, r.View, r.paths, r.ContextTokens)
	if err != nil {
		return err
	}
	options := r.buildEditOptions(ctx, r.paths, builder.Files)
	options.Target = r.target
	builder.Mode, builder.CanRead = r.selectFormat(builder.Files), canRead && len(options.Partial) > 0
	request, err := builder.BuildRequest()
	if err != nil {
		return err
	}
	request.RestoreSecrets = true // the response is written to files

	missCount := 0
	_, err = model.Ask(ctx, r.Client, request, func(text string) (struct{}, error) {
		if reads := parseReadLines(text); len(reads) > 0 && canRead {
			r.requestReads(reads)
			return struct{}{}, model.Fatal(errMoreContext)
		}
		fault, err := r.applyResponse(text, options)
		if fault == nil {
			return struct{}{}, model.Fatal(err)
		}
		// A small model omits the path again when asked again, so its next response gets the only possible one.
		if options.Target == "" {
			options.Target = findSoleNewFile(r.Plan, r.View.Files)
		}
		isPartial := slices.Contains(options.Partial, fault.Path)
		switch {
		case fault.Kind == edit.Incomplete && isPartial && canRead && !slices.Contains(selected.Partial(), fault.Path):
			r.requestReads([]toolset.ReadArguments{{Path: fault.Path}})
			return struct{}{}, model.Fatal(errMoreContext)
		case fault.Kind == edit.NotFound && !isPartial:
			missCount++
			if missCount > 1 {
				return struct{}{}, errors.New("the search text was not found in " + fault.Path +
					" again; send it as a whole file: its path on a line, then a fenced block")
			}
		}
		return struct{}{}, fault
	})
	return err
}

// applyResponse applies the edits in text, or records its BLOCKED line. A fault is a mistake that the model can correct.
func (r *editRequest) applyResponse(text string, options edit.Options) (*edit.ResponseError, error) {
	if reason, found := parseBlockedLine(text); found {
		r.report.Blocked, r.report.Summary = true, reason
		return nil, nil
	}
	var skipped []string
	options.OnSkipped = func(description string) { skipped = append(skipped, skippedPrefix+description) }
	_, err := edit.Apply(r.Workspace.Dir(), text, options)
	if fault, ok := errors.AsType[*edit.ResponseError](err); ok {
		return fault, nil
	}
	r.report.Summary = strings.TrimSpace(r.report.Summary + "\n" + strings.Join(skipped, "\n"))
	return nil, err
}

// requestReads moves whole files to the front of r.paths, and records line ranges in r.reads.
func (r *editRequest) requestReads(reads []toolset.ReadArguments) {
	for _, read := range reads {
		if read.Offset == 0 && slices.Contains(r.View.Files, read.Path) {
			r.paths = NormalizePaths(append([]string{read.Path}, r.paths...))
		} else if !slices.Contains(r.reads, read) {
			r.reads = append(r.reads, read)
		}
	}
}

// addReads adds the requested line ranges, within half of the available tokens.
func (r *editRequest) addReads(ctx context.Context, builder *prompting.Builder) error {
	if len(r.reads) == 0 {
		return nil
	}
	executor := toolset.Executor{Workspace: r.Workspace, ReadTokens: min(builder.AvailableTokens()/2, r.ContextTokens) / len(r.reads)}
	for _, read := range r.reads {
		result, err := executor.ReadFile(ctx, read)
		if err != nil {
			return err
		}
		builder.Ranges = append(builder.Ranges, result.Output)
	}
	return nil
}

// selectFormat returns [ModeWhole] or [ModeSearchReplace].
func (r *editRequest) selectFormat(shown []prompts.File) string {
	if r.mode == ModeWhole || r.mode == ModeSearchReplace {
		return r.mode
	}
	for i, file := range shown {
		isLikelyEdited := slices.Contains(r.paths, file.Path) || len(r.paths) == 0 && i == 0
		if isLikelyEdited && (file.Partial || strings.Count(file.Text, "\n") > longFileLines) {
			return ModeSearchReplace
		}
	}
	if len(r.reads) > 0 {
		return ModeSearchReplace
	}
	return ModeWhole
}
