package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/orchestrator/orchestrator/agents/model"
	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/internal/git"
	"github.com/orchestrator/orchestrator/pipeline"
)

// The defaults of [MineOptions].
const (
	DefaultCommits  = 500
	DefaultMaxLines = 300
)

const (
	maxCommitFiles = 50
	// maxConsecutiveFailures is the number of consecutive commits that may fail to build or pass before mining stops.
	maxConsecutiveFailures = 10
)

// ErrChecksBroken ends mining that has reached commits on which the checks do not work.
var ErrChecksBroken = fmt.Errorf("setup or the checks failed on %d commits in a row, so older ones were not tried", maxConsecutiveFailures)

// MineOptions configure [Mine].
type MineOptions struct {
	Options
	// Commits is the number of commits that change Project to examine, from HEAD backward. Zero means [DefaultCommits].
	Commits int
	// MaxLines bounds the lines that a commit adds and deletes outside tests. Zero means [DefaultMaxLines].
	MaxLines int
	// Issue returns the text of an issue, to be the idea of a commit that closes it. It is
	// called concurrently. If it is nil or fails, the commit message is the idea.
	Issue func(ctx context.Context, number int) (string, error)
	// Rewrite, if set, restates the idea of each task that passed verification. See [NewRewriter].
	Rewrite pipeline.Stage[SolvedIdea, string]
}

// Mine makes a task of each suitable commit of opts.Workspace.Source: its parent is the start,
// its message the idea, and the tests that it adds or changes are hidden. It calls
// report on each commit, newest first, and stops if that returns an error.
func Mine(ctx context.Context, opts MineOptions, report func(Verdict) error) error {
	if opts.Workspace.Source == "" || len(opts.Checks) == 0 {
		return errors.New("tasks: mining needs Workspace.Source and Checks")
	}
	opts.Workspace.Downloads = new(workspace.DownloadCache)
	defer opts.Workspace.Downloads.Close() // a later run removes any remains
	repository := git.User(opts.Workspace.Source).With("GIT_LITERAL_PATHSPECS=1")
	m := miner{opts, repository, &testClassifier{
		repository: repository, source: opts.Workspace.Source, project: opts.Project, isTestData: map[string]bool{},
	}}
	commits, err := m.listCommits(ctx)
	if err != nil {
		return err
	}
	failureCount := 0
	return examineAll(ctx, opts.Options, commits, m.examineCommit, func(v Verdict) error {
		if err := report(v); err != nil {
			return err
		}
		switch v.Reason {
		case SetupFails, FailsAfter:
			failureCount++
		case "", PassesBefore:
			failureCount = 0
		}
		if failureCount == maxConsecutiveFailures {
			return ErrChecksBroken
		}
		return nil
	})
}

type miner struct {
	MineOptions
	git        git.Repo
	classifier *testClassifier
}

type commit struct {
	hash, message string
	parents       []string
}

func (m miner) listCommits(ctx context.Context) (commits []commit, err error) {
	args := []string{
		"log", "-z", "--no-show-signature", "--no-follow", "--encoding=UTF-8", "--format=%H %P%n%B",
		"--max-count=" + strconv.Itoa(cmp.Or(m.Commits, DefaultCommits)), "HEAD", "--",
	}
	if m.Project != "" {
		args = append(args, m.Project)
	}
	out, err := m.git.Run(ctx, args...)
	for _, record := range git.SplitFields(out) {
		first, message, _ := strings.Cut(record, "\n")
		hashes := strings.Fields(first)
		commits = append(commits, commit{hashes[0], message, hashes[1:]})
	}
	return commits, err
}

// examineCommit examines c, with the cheapest checks first.
func (m miner) examineCommit(ctx context.Context, c commit) (v Verdict, err error) {
	v.Task = Task{ID: c.hash[:12], Idea: extractIdea(c.message)}
	switch {
	case len(c.parents) == 0:
		return v, reject(NoParent, "it is the first commit, or the clone is shallow")
	case len(c.parents) > 1:
		return v, reject(Merge, "")
	case strings.HasPrefix(c.message, `Revert "`): // what it asks for is in history that agents cannot see
		return v, reject(Revert, "")
	}
	v.Task.Commit = c.parents[0]
	code, tests, err := m.partitionFiles(ctx, c)
	if err != nil {
		return v, err
	}
	if number := findLinkedIssue(c.message); number > 0 && m.Issue != nil {
		if text, err := m.Issue(ctx, number); err != nil {
			v.Detail = fmt.Sprintf("the commit message is used because issue #%d cannot be read: %v", number, err)
		} else if !isVague(text) {
			v.Task.Idea = normalizeText(text)
		}
	}
	if isVague(v.Task.Idea) {
		return v, reject(Vague, "")
	}
	solution, err := m.diffCommit(ctx, c, code, "--patch", "--binary")
	if err != nil {
		return v, err
	}
	hidden, err := m.diffCommit(ctx, c, tests, "--patch", "--binary")
	if err != nil {
		return v, err
	}
	patches := patchPair{solution, hidden}
	if v.Task, err = v.Task.completeFromPatches(ctx, m.Options, patches, nil); err != nil {
		return v, err
	}
	err = v.Task.withWorkspace(ctx, m.withoutSandbox(), func(w *workspace.Workspace) (err error) {
		v.Task.Idea, err = m.completeIdea(ctx, w, v.Task.Idea, patches)
		return err
	})
	return v, err
}

// completeIdea returns idea, rewritten if m.Rewrite is set, with the interface that the hidden tests need.
func (m miner) completeIdea(ctx context.Context, w *workspace.Workspace, idea string, patches patchPair) (string, error) {
	var diffs [2]workspace.Diff // unlike the patches, they have no content of secret files
	for i, patch := range [][]byte{patches.solution, patches.tests} {
		commit, err := attempt{patch: patch}.commit(ctx, w)
		if err == nil {
			diffs[i], err = w.Diff(ctx, w.Base(), commit)
		}
		if err != nil {
			return idea, err
		}
	}
	if m.Rewrite != nil {
		rewritten, err := m.Rewrite(ctx, SolvedIdea{idea, diffs[0].Text})
		if errors.Is(err, model.ErrUnreadable) || errors.Is(err, model.ErrTooLong) {
			return idea, reject(NotRewritten, err.Error())
		} else if err != nil {
			return idea, err
		}
		idea = rewritten
	}
	items := findUnstatedInterface(idea, diffs[0].Text, diffs[1].Text, startTree{
		readFile: func(path string) (string, bool) {
			text, err := m.git.Run(ctx, "cat-file", "blob", w.Base()+":"+path)
			return text, err == nil
		},
		containsWord: func(word string) bool {
			found, _ := m.git.Test(ctx, "grep", "--quiet", "--word-regexp", "--fixed-strings", "-e", word, w.Base())
			return found
		},
	})
	if len(items) > maxInterfaceItems {
		return idea, reject(Unstated, fmt.Sprintf("%d, over %d", len(items), maxInterfaceItems))
	}
	return appendInterface(idea, items), ctx.Err()
}

// partitionFiles sorts a commit's files into tests and the rest, and rejects it if it lacks either or is too large.
func (m miner) partitionFiles(ctx context.Context, c commit) (code, tests []string, err error) {
	out, err := m.diffCommit(ctx, c, nil, "--numstat", "-z")
	if err != nil {
		return nil, nil, err
	}
	lines, maxLines := 0, cmp.Or(m.MaxLines, DefaultMaxLines)
	var names []string
	lineCounts := map[string]int{}
	for _, record := range git.SplitFields(string(out)) {
		fields := strings.SplitN(record, "\t", 3) // added, deleted, path
		names = append(names, fields[2])
		for _, count := range fields[:2] {
			n, _ := strconv.Atoi(count) // "-" for a binary file
			lineCounts[fields[2]] += n
		}
	}
	if code, tests, err = m.classifier.partitionPaths(ctx, names); err != nil {
		return nil, nil, err
	}
	for _, name := range code {
		lines += lineCounts[name]
	}
	switch files := len(code) + len(tests); {
	case len(tests) == 0:
		err = reject(NoTests, "")
	case !slices.ContainsFunc(tests, m.classifier.canReadTest):
		err = reject(NoTests, "in "+m.Project)
	case len(code) == 0:
		err = reject(NoChange, "")
	case lines > maxLines:
		err = reject(TooLarge, fmt.Sprintf("%d lines outside tests, over %d", lines, maxLines))
	case files > maxCommitFiles:
		err = reject(TooLarge, fmt.Sprintf("%d files, over %d", files, maxCommitFiles))
	}
	return code, tests, err
}

func (m miner) diffCommit(ctx context.Context, c commit, paths []string, options ...string) ([]byte, error) {
	return m.git.Pipe(ctx, nil, slices.Concat([]string{"diff-tree", "-r", "--no-renames"}, options, []string{c.parents[0], c.hash, "--"}, paths)...)
}
