package tasks

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/internal/detect"
	"github.com/orchestrator/orchestrator/internal/testoutput"
	"github.com/orchestrator/orchestrator/specs"
)

// maxHiddenSize bounds the hidden tests that are taken from a patch.
const maxHiddenSize = 2 << 20

// withoutSandbox returns the options of a workspace that installs nothing and runs no command.
func (o Options) withoutSandbox() workspace.Options {
	return workspace.Options{Source: o.Workspace.Source, Root: o.Workspace.Root, NotSecret: o.Workspace.NotSecret}
}

// attempt is a change to a task's start: a patch, or whole files.
type attempt struct {
	patch []byte
	files map[string]string
}

// commit applies a to the start and commits it, leaving w at that commit.
func (a attempt) commit(ctx context.Context, w *workspace.Workspace) (string, error) {
	if err := w.Checkout(ctx, w.Base()); err != nil {
		return "", err
	}
	if err := w.Apply(ctx, a.patch); err != nil {
		return "", &rejectionError{Malformed, "a patch does not apply", getLastLines(err.Error())}
	}
	root, err := os.OpenRoot(w.Dir())
	if err != nil {
		return "", err
	}
	defer root.Close()
	for name, text := range a.files {
		if err := root.WriteFile(name, []byte(text), 0o644); err != nil {
			return "", err
		}
	}
	return w.Commit(ctx, "Attempt")
}

// expectation is what one run of the checks must show.
type expectation struct {
	commit  string
	overlay map[string]string
	passes  bool
	reason  DropReason
}

// verifySolutions rejects t unless its hidden tests pass on right, and fail on the start and on each
// of wrong. The start and right are tested twice, to detect flaky tests. It returns t with
// its KnownFailures; required is as for [Task.findKnownFailures].
func (t Task) verifySolutions(ctx context.Context, opts workspace.Options, required []string, right attempt, wrong ...attempt) (Task, error) {
	if err := t.Validate(); err != nil {
		return t, reject(Malformed, err.Error())
	}
	opts.KeepBuildOutput = true // no agent uses this workspace
	err := t.withWorkspace(ctx, opts, func(w *workspace.Workspace) error {
		solved, err := right.commit(ctx, w)
		if err != nil {
			return err
		}
		before, err := w.Check(ctx, w.Base(), t.Checks, t.Hidden)
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(before, func(c specs.Check) bool { return c.TimedOut }); i >= 0 {
			return rejectCheck(Hangs, &before[i])
		}
		if !t.Passes(before) {
			if t.KnownFailures, err = t.findKnownFailures(ctx, w, solved, required); err != nil {
				return err
			}
		}
		if t.Passes(before) { // possibly only because of the known failures
			return reject(PassesBefore, "")
		}
		expectations := []expectation{
			{commit: w.Base(), overlay: t.Hidden, reason: Flaky},
			{commit: solved, overlay: t.Hidden, passes: true, reason: Flaky},
		}
		// A real change may contradict the tests at its start. Its solver updates them, as its author did.
		if t.Commit == "" {
			expectations = append(expectations, expectation{commit: solved, passes: true, reason: Unfair})
		}
		for _, a := range wrong {
			commit, err := a.commit(ctx, w)
			if err != nil {
				return err
			}
			expectations = append(expectations, expectation{commit: commit, overlay: t.Hidden, reason: PassesWrong})
		}
		for _, e := range expectations {
			switch failure, err := t.findFirstFailure(ctx, w, e.commit, e.overlay); {
			case err != nil:
				return err
			case failure == nil && !e.passes:
				return reject(e.reason, "")
			case failure != nil && e.passes:
				return rejectCheck(e.reason, failure)
			case failure != nil && failure.TimedOut && e.commit == w.Base():
				return rejectCheck(Hangs, failure)
			}
		}
		return nil
	})
	return t, err
}

// findKnownFailures runs the hidden tests on the commit solved, and returns the tests that fail. It
// rejects t if one of them is in required or, if that is empty, does not also fail on the plain start.
func (t Task) findKnownFailures(ctx context.Context, w *workspace.Workspace, solved string, required []string) ([]string, error) {
	checks, err := w.Check(ctx, solved, t.Checks, t.Hidden)
	if err != nil || t.Passes(checks) {
		return nil, err
	}
	t.KnownFailures = slices.DeleteFunc(listFailedTests(checks), func(name string) bool {
		return slices.ContainsFunc(required, func(test string) bool { return isSameTest(name, test) })
	})
	if len(required) == 0 && t.Passes(checks) {
		onStart, err := w.Check(ctx, w.Base(), t.Checks, nil)
		if err != nil {
			return nil, err
		}
		unrelated := listFailedTests(onStart)
		t.KnownFailures = slices.DeleteFunc(t.KnownFailures, func(name string) bool { return !slices.Contains(unrelated, name) })
	}
	if i := slices.IndexFunc(checks, t.isFailure); i >= 0 {
		return nil, rejectCheck(FailsAfter, &checks[i])
	}
	return t.KnownFailures, nil
}

func listFailedTests(checks []specs.Check) (names []string) {
	for _, check := range checks {
		names = append(names, testoutput.ListFailedTests(check.Output)...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// isSameTest reports whether a runner's name for a failure denotes the test listed, or a module that
// contains it. Runners join the parts of a name differently, so the words are compared.
func isSameTest(printed, listed string) bool {
	a, b := commandWord().FindAllString(printed, -1), commandWord().FindAllString(listed, -1)
	isSubset := func(x, y []string) bool {
		return !slices.ContainsFunc(x, func(word string) bool { return word != "py" && !slices.Contains(y, word) })
	}
	return isSubset(a, b) || isSubset(b, a)
}

// A patchPair is the known solution of a task and the change to its tests, as git patches.
type patchPair struct{ solution, tests []byte }

// completeFromPatches fills in and verifies a task that starts from a commit. The files that
// patches.tests changes become the hidden files.
func (t Task) completeFromPatches(ctx context.Context, opts Options, patches patchPair, required []string) (Task, error) {
	project := cmp.Or(opts.Project, ".")
	var detectedSetup []string
	// These checks need no setup, so they come first.
	err := t.withWorkspace(ctx, opts.withoutSandbox(), func(w *workspace.Workspace) (err error) {
		t.Commit, detectedSetup = w.Base(), detect.PrefixDirectory(project, detect.Project(os.DirFS(w.Dir()), project).Setup)
		if t.Hidden, err = readPatchedFiles(ctx, w, patches.tests); err != nil {
			return err
		}
		solved, err := attempt{patch: patches.solution}.commit(ctx, w)
		if err != nil {
			return err
		}
		diff, err := w.Diff(ctx, w.Base(), solved)
		if err != nil {
			return err
		}
		t.Checks = selectChecks(opts.Checks, slices.Collect(maps.Keys(t.Hidden)), diff.Paths)
		concerns, err := w.FindConcerns(ctx, solved, t.Checks)
		if len(concerns) > 0 {
			return reject(NeedsReview, concerns[0].String())
		}
		return err
	})
	if err != nil {
		return t, err
	}
	t.Setup = opts.Workspace.Setup
	verified, err := t.verifySolutions(ctx, opts.Workspace, required, attempt{patch: patches.solution})
	// An old commit may predate the project's present installer or lock file.
	rejection, isRejected := errors.AsType[*rejectionError](err)
	if isRejected && rejection.reason == SetupFails && len(detectedSetup) > 0 && !slices.Equal(detectedSetup, t.Setup) {
		t.Setup = detectedSetup
		return t.verifySolutions(ctx, opts.Workspace, required, attempt{patch: patches.solution})
	}
	return verified, err
}

// selectChecks returns checks without those of the monorepo projects that have none of the paths tests and
// sources. It returns all of them if a test is in no project's directory, because any project may read it.
func selectChecks(checks, tests, sources []string) []string {
	contains := func(check, name string) bool { return strings.HasPrefix(name, detect.ParseDirectory(check)+"/") }
	for _, name := range tests {
		if !slices.ContainsFunc(checks, func(check string) bool { return contains(check, name) }) {
			return checks
		}
	}
	changedPaths := slices.Concat(tests, sources)
	return slices.DeleteFunc(slices.Clone(checks), func(check string) bool {
		isChanged := slices.ContainsFunc(changedPaths, func(name string) bool { return contains(check, name) })
		return detect.ParseDirectory(check) != "." && !isChanged
	})
}

// readPatchedFiles returns the text of each file that patch adds or changes.
func readPatchedFiles(ctx context.Context, w *workspace.Workspace, patch []byte) (map[string]string, error) {
	commit, err := attempt{patch: patch}.commit(ctx, w)
	if err != nil {
		return nil, err
	}
	diff, err := w.Diff(ctx, w.Base(), commit)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(w.Dir())
	if err != nil {
		return nil, err
	}
	defer root.Close()
	files, size := map[string]string{}, int64(0)
	for _, name := range diff.Paths {
		info, err := root.Lstat(name)
		if err != nil {
			continue // an overlay cannot delete a file
		}
		if size += info.Size(); size > maxHiddenSize {
			return nil, reject(TooLarge, "over 2 MiB of hidden tests")
		}
		data, err := fs.ReadFile(root.FS(), name)
		if err != nil || !info.Mode().IsRegular() || !utf8.Valid(data) || !utf8.ValidString(name) || strings.ContainsRune(string(data), 0) {
			return nil, reject(Malformed, name+" is not a text file")
		}
		files[name] = string(data)
	}
	if len(files) == 0 {
		return nil, reject(NoTests, "")
	}
	return files, nil
}
