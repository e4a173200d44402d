package tasks

import (
	"cmp"
	"context"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/internal/detect"
	"github.com/orchestrator/orchestrator/internal/git"
	"github.com/orchestrator/orchestrator/specs"
)

// testClassifier finds the tests of one project among a repository's files. It is safe for concurrent use.
type testClassifier struct {
	repository git.Repo
	// project is a directory of the repository, or empty for its root.
	project string
	// source is the root of the working copy.
	source string

	mu         sync.Mutex
	isTestData map[string]bool // by path
}

// partitionPaths sorts the paths that a commit changes into tests and the rest. A data file can be
// a test only beside a change to a program: otherwise the data is what the commit's tests are about.
func (c *testClassifier) partitionPaths(ctx context.Context, names []string) (code, tests []string, err error) {
	changesProgram := slices.ContainsFunc(names, func(name string) bool {
		return !workspace.IsTest(name) && !workspace.IsData(name) && !isDocumentation(name)
	})
	for _, name := range names {
		isTest := workspace.IsTest(name)
		if !isTest && changesProgram && workspace.IsData(name) {
			if isTest, err = c.isMentionedOnlyByTests(ctx, name); err != nil {
				return nil, nil, err
			}
		}
		if isTest {
			tests = append(tests, name)
		} else {
			code = append(code, name)
		}
	}
	return code, tests, nil
}

func isDocumentation(name string) bool { return specs.PR{Files: []string{name}}.IsDocumentationOnly() }

// isMentionedOnlyByTests reports whether only the project's tests mention the data file called name, as with a shared conformance suite.
func (c *testClassifier) isMentionedOnlyByTests(ctx context.Context, name string) (bool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if isTestData, ok := c.isTestData[name]; ok {
		return isTestData, nil
	}
	base := path.Base(name)
	readers, err := c.listMentions(ctx, base)
	isTestData := slices.ContainsFunc(readers, workspace.IsTest)
	if isTestData { // the source may build the path, or read the whole directory
		words := []string{strings.TrimSuffix(base, path.Ext(base))}
		if directory := path.Dir(name); directory != "." && directory != c.project {
			words = append(words, path.Base(directory))
		}
		readers, err = c.listMentions(ctx, words...)
		isTestData = !slices.ContainsFunc(readers, func(reader string) bool { return reader != name && !workspace.IsTest(reader) })
	}
	c.isTestData[name] = isTestData
	return isTestData, err
}

// listMentions returns the project's files at HEAD, other than documentation, that contain one of words.
func (c *testClassifier) listMentions(ctx context.Context, words ...string) (names []string, err error) {
	args := []string{"grep", "-I", "-z", "--files-with-matches", "--no-color", "--word-regexp", "--fixed-strings"}
	for _, word := range words {
		args = append(args, "-e", word)
	}
	out, err := c.repository.Run(ctx, append(args, "HEAD", "--", cmp.Or(c.project, "."))...)
	if err != nil && !git.Exited(err, 1) { // 1 means no match
		return nil, err
	}
	for _, match := range git.SplitFields(out) {
		if name := strings.TrimPrefix(match, "HEAD:"); !isDocumentation(name) {
			names = append(names, name)
		}
	}
	return names, nil
}

// canReadTest reports whether the project's checks can depend on the test called name: it is in the
// project's directory, or it is data that belongs to no project other than the repository's root.
func (c *testClassifier) canReadTest(name string) bool {
	return c.project == "" || strings.HasPrefix(name, c.project+"/") ||
		workspace.IsData(name) && detect.FindProject(os.DirFS(c.source), path.Dir(name)) == "."
}
