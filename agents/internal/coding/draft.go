package coding

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/orchestrator/orchestrator/agents/internal/edit"
	"github.com/orchestrator/orchestrator/agents/internal/prompting"
	"github.com/orchestrator/orchestrator/agents/internal/toolset"
	"github.com/orchestrator/orchestrator/agents/model"
	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/pipeline"
)

// maxPatchBytes limits what one step stores in the journal.
const maxPatchBytes = 16 << 20

// IgnoredStep names the step that looks for new files which git ignores.
const IgnoredStep = "ignored files"

// draft is an uncommitted change that commands are making. Each command is a journal
// step that stores the patch so far, so a replay runs none of them.
type draft struct {
	workspace *workspace.Workspace
	allow     []string
	start     string // the commit that patches apply to
	stepCount int
	// patch is the change so far. During a replay the files lag behind it, and contain appliedPatch.
	patch, appliedPatch patch
	changes             changeDetector
}

// patch is a git patch. It is stored as text so that the journal can mask API keys in it.
type patch string

// MarshalText quotes a patch that is not valid UTF-8, which JSON would corrupt.
func (p patch) MarshalText() ([]byte, error) {
	if utf8.ValidString(string(p)) {
		return []byte(p), nil
	}
	return []byte(strconv.Quote(string(p))), nil
}

// UnmarshalText is the inverse of MarshalText. An unquoted patch starts with "diff".
func (p *patch) UnmarshalText(text []byte) error {
	if !strings.HasPrefix(string(text), `"`) {
		*p = patch(text)
		return nil
	}
	unquoted, err := strconv.Unquote(string(text))
	*p = patch(unquoted)
	return err
}

// effect is the stored result of one step.
type effect struct {
	toolset.Result
	// Patch is the whole change so far, if the step altered it.
	Patch *patch `json:"patch,omitempty"`
	// Reverted says which changes were reverted, and why.
	Reverted string `json:"undone,omitempty"`
	// ShownPath is a file whose content is in Output.
	ShownPath string `json:"shown_path,omitempty"`
	// Usage is what an external coder spent. Interrupted means that a cap or an outage stopped it.
	Usage       model.Usage `json:"usage,omitzero"`
	Interrupted bool        `json:"cut_short,omitempty"`
}

// stepSettings are the part of a step's journal key that identifies the state of the files.
type stepSettings struct {
	Start     string   `json:"start"`
	Index     int      `json:"index"`
	PatchHash string   `json:"patch_hash"`
	Allow     []string `json:"allow"`
}

func (a Attempt) newDraft() *draft {
	return &draft{workspace: a.Workspace, allow: a.Allow, start: a.View.Commit, changes: changeDetector{directory: a.Workspace.Dir()}}
}

// runStep runs action on the draft's files as a journal step. The argument input must determine what action does.
func (d *draft) runStep[T any](ctx context.Context, name, input string, action func(context.Context) (T, error)) (T, error) {
	d.stepCount++
	patchHash := fmt.Sprintf("%x", sha256.Sum256([]byte(d.patch)))
	settings := stepSettings{Start: d.start, Index: d.stepCount, PatchHash: patchHash, Allow: d.allow}
	return pipeline.Step(name, settings, func(ctx context.Context, _ string) (result T, err error) {
		if err := d.syncFiles(ctx); err != nil {
			return result, err
		}
		return action(ctx)
	})(ctx, input)
}

// runChange is runStep for an action that may change the files.
func (d *draft) runChange(ctx context.Context, name, input string, action func(context.Context) (effect, error)) (effect, error) {
	result, err := d.runStep(ctx, name, input, func(ctx context.Context) (effect, error) {
		result, err := action(ctx)
		if err != nil || result.Rejected || !d.changes.mayHaveChanged() {
			return result, err
		}
		current, reverted, err := d.collectPatch(context.WithoutCancel(ctx)) // the work may have been paid for
		result.Reverted = reverted
		if current != d.patch {
			result.Patch = &current
		}
		return result, err
	})
	if err == nil && result.Patch != nil {
		d.patch = *result.Patch
	}
	return result, err
}

// collectPatch reverts changes that are too large or touch protected paths, and returns the patch of the rest.
func (d *draft) collectPatch(ctx context.Context) (current patch, reverted string, err error) {
	data, err := d.workspace.CreatePatch(ctx, d.start)
	if err == nil && len(data) > maxPatchBytes {
		err = fmt.Errorf("%w: it exceeds %d MiB; generated files belong in .gitignore or /tmp", workspace.ErrTooLarge, maxPatchBytes>>20)
	}
	if errors.Is(err, workspace.ErrTooLarge) {
		return d.patch, "These changes were reverted, because " + err.Error(), d.restoreFiles(ctx, d.patch)
	}
	if err != nil {
		return "", "", err
	}
	d.appliedPatch = patch(data)
	current, protectedPaths := removeProtected(d.appliedPatch, d.allow)
	if len(protectedPaths) == 0 {
		return current, "", nil
	}
	names := prompting.Truncate(strings.Join(protectedPaths, ", "), 200)
	if err := d.restoreFiles(ctx, current); err != nil { // the rest depends on them, as when a file replaces their directory
		return d.patch, "These changes were reverted, because they touch protected paths: " + names, d.restoreFiles(ctx, d.patch)
	}
	return current, "The changes to protected paths were reverted: " + names, nil
}

// syncFiles makes the files contain d.patch.
func (d *draft) syncFiles(ctx context.Context) error {
	if d.patch == d.appliedPatch && d.workspace.Head() == d.start {
		return nil
	}
	return d.restoreFiles(ctx, d.patch)
}

func (d *draft) restoreFiles(ctx context.Context, target patch) error {
	if err := d.workspace.Checkout(ctx, d.start); err != nil {
		return err
	}
	d.appliedPatch = target
	d.changes.reset()
	return d.workspace.Apply(ctx, []byte(target))
}

// removeProtected removes from a patch without renames the sections that change protected paths, and returns those paths.
func removeProtected(original patch, allow []string) (_ patch, protectedPaths []string) {
	var kept strings.Builder
	isProtected := false
	for line := range strings.Lines(string(original)) {
		if names, ok := strings.CutPrefix(line, "diff --git "); ok {
			name := names[:len(names)/2-1] // "a/NAME b/NAME\n"
			if unquoted, err := strconv.Unquote(name); err == nil {
				name = unquoted
			}
			name = strings.TrimPrefix(name, "a/")
			isProtected = edit.IsProtected(name, allow)
			if isProtected {
				protectedPaths = append(protectedPaths, name)
			}
		}
		if !isProtected {
			kept.WriteString(line)
		}
	}
	return patch(kept.String()), protectedPaths
}
