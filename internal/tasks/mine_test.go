package tasks_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/orchestrator/orchestrator/agents/sandbox"
	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/internal/tasks"
	"github.com/orchestrator/orchestrator/internal/testutil/gittest"
)

type files = map[string]string

// newSandboxOptions returns options for a repository whose tests are shell scripts in tests/.
func newSandboxOptions(t *testing.T, source string) tasks.Options {
	t.Helper()
	box, err := sandbox.New(sandbox.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return tasks.Options{
		Workspace: workspace.Options{Source: source, Sandbox: box},
		Checks:    []string{`for t in tests/*.sh; do . "$t" || exit 1; done`},
	}
}

func collectVerdicts(into *[]tasks.Verdict) func(tasks.Verdict) error {
	return func(v tasks.Verdict) error { *into = append(*into, v); return nil }
}

func mineTasks(t *testing.T, opts tasks.MineOptions) (verdicts []tasks.Verdict) {
	t.Helper()
	if err := tasks.Mine(t.Context(), opts, collectVerdicts(&verdicts)); err != nil {
		t.Fatal(err)
	}
	return verdicts
}

func newProject(t *testing.T) string {
	t.Helper()
	return gittest.New(t, files{"tests/base.sh": "true\n", "gone": "x"})
}

// newFeatureFiles is a file and a test that needs it.
func newFeatureFiles(name string) files {
	return files{name: "on\n", "tests/" + name + ".sh": "grep -q on " + name + "\n"}
}

func TestMineReportsDropReasons(t *testing.T) {
	t.Parallel()
	dir := newProject(t)
	expected := map[string]tasks.DropReason{gittest.Git(t, dir, "rev-parse", "HEAD")[:12]: tasks.NoParent}
	add := func(reason tasks.DropReason, message string, changed files) {
		expected[gittest.Commit(t, dir, message, changed)[:12]] = reason
	}
	add("", "Add the first feature", newFeatureFiles("a"))
	add("", "Add a word list", files{"words.txt": "on\n", "README": "words", "tests/words.sh": "grep -q on words.txt\n"})
	add(tasks.NoTests, "Explain the feature", files{"README": "text"})
	add(tasks.NoChange, "Test a little more", files{"tests/more.sh": "true\n"})
	add(tasks.Vague, "wip", newFeatureFiles("b"))
	add(tasks.Revert, `Revert "Remove c"`, newFeatureFiles("c"))
	add(tasks.PassesBefore, "Tidy up the text", files{"README": "tidy", "tests/more.sh": ":\n"})
	add(tasks.TooLarge, "Add a long table", files{"table": strings.Repeat("row\n", 301), "tests/table.sh": "test -f table\n"})
	add(tasks.NeedsReview, "Depend on something new", files{"requirements.txt": "x\n", "tests/needs.sh": "test -f requirements.txt\n"})
	add(tasks.Malformed, "Test with a picture", files{"d": "", "tests/picture.bin": "\x00\xff"})
	add("", "Turn the first feature off", files{"a": "off\n", "tests/a.sh": "grep -q off a\n"})
	add(tasks.FailsAfter, "Commit a broken test", files{"e": "", "tests/z.sh": "false\n"})
	add(tasks.NoChange, "Mend the broken test", files{"tests/z.sh": "true\n"})
	gittest.Git(t, dir, "rm", "gone", "tests/more.sh")
	add("", "Remove the unused file", files{"tests/gone.sh": "test ! -e gone\n"})
	add("", "Add a file with an odd name", files{":(x) *": "on\n", "tests/odd é.sh": "grep -q on ':(x) *'\n"})

	got := map[string]tasks.DropReason{}
	for _, v := range mineTasks(t, tasks.MineOptions{Options: newSandboxOptions(t, dir)}) {
		got[v.Task.ID] = v.Reason
	}
	if diff := cmp.Diff(expected, got); diff != "" {
		t.Error(diff)
	}
}

func TestMinedTaskHidesItsAnswer(t *testing.T) {
	t.Parallel()
	dir := newProject(t)
	parent := gittest.Git(t, dir, "rev-parse", "HEAD")
	answer := gittest.Commit(t, dir, "Merge pull request #7 from a/b\n\nSay the word (#7)\n\nNote: softly.\n\nFixes #3\nSigned-off-by: A <a@example.com>\n",
		files{"word": "xyzzy\n", "tests/word.sh": "grep -q xyzzy word\n"})
	gittest.Git(t, dir, "tag", "later")
	opts := newSandboxOptions(t, dir)
	opts.Limit = 1
	task := mineTasks(t, tasks.MineOptions{Options: opts})[0].Task
	expected := tasks.Task{
		ID: answer[:12], Idea: "Say the word\n\nNote: softly.", Checks: opts.Checks, Commit: parent,
		Hidden: files{"tests/word.sh": "grep -q xyzzy word\n"},
	}
	if diff := cmp.Diff(expected, task); diff != "" {
		t.Fatal(diff)
	}

	w, err := task.Open(t.Context(), opts.Workspace)
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	if _, err := w.Check(t.Context(), w.Base(), task.Checks, task.Hidden); err != nil { // as the judge does
		t.Fatal(err)
	}
	inspection, err := w.Run(t.Context(), fmt.Sprintf(`git log --all --patch; git cat-file --batch-all-objects --batch; git show %s; git show later
		git -C %q log --all --patch; grep -rs '' . %[2]q`, answer, dir))
	if err != nil || !strings.Contains(inspection.Output, "tests/base.sh") || strings.Contains(inspection.Output, "xyzzy") {
		t.Errorf("expected the start and nothing of the answer: %v\n%s", err, inspection.Output)
	}
	if err := w.Checkout(t.Context(), answer); err == nil {
		t.Error("the answer could be checked out")
	}
}

func TestLaterReleasesAreHidden(t *testing.T) {
	cache := t.TempDir()
	gittest.Write(t, cache, files{
		"example.com/!app@v1.0.0/app.go":                "xyzzy",
		"cache/download/example.com/!app/@v/v1.0.0.zip": "xyzzy",
		"example.com/other@v1.0.0/other.go":             "a dependency",
	})
	t.Setenv("GOMODCACHE", cache)
	opts := newSandboxOptions(t, gittest.New(t, files{"go.mod": "module example.com/App\n"}))
	w, err := tasks.Task{Commit: "HEAD"}.Open(t.Context(), opts.Workspace)
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	inspection, err := w.Run(t.Context(), `grep -rs '' "$GOMODCACHE"`)
	if err != nil || !strings.Contains(inspection.Output, "a dependency") || strings.Contains(inspection.Output, "xyzzy") {
		t.Errorf("expected the dependency alone: %v\n%s", err, inspection.Output)
	}
}

func TestMineTakesTheIdeaFromALinkedIssue(t *testing.T) {
	t.Parallel()
	dir := newProject(t)
	gittest.Commit(t, dir, "Add a, which closes #4", newFeatureFiles("a"))
	gittest.Commit(t, dir, "Fixes #5", newFeatureFiles("b"))
	got := mineTasks(t, tasks.MineOptions{Options: newSandboxOptions(t, dir), Issue: func(_ context.Context, number int) (string, error) {
		if number != 5 {
			return "", errors.New("not found")
		}
		return "We need b\r\n", nil
	}})
	if got[0].Reason != "" || got[0].Task.Idea != "We need b" || got[1].Task.Idea != "Add a, which closes #4" || !strings.Contains(got[1].Detail, "not found") {
		t.Errorf("%+v", got)
	}
}

func TestMineDropsAFlakyTest(t *testing.T) {
	t.Parallel()
	dir := newProject(t)
	// The test passes only once. It needs a memory to do so, which the sandbox would deny it.
	once := fmt.Sprintf("test -f a && mkdir %q\n", filepath.Join(t.TempDir(), "ran"))
	gittest.Commit(t, dir, "Add a feature", files{"a": "", "tests/a.sh": once})
	opts := newSandboxOptions(t, dir)
	var err error
	if opts.Workspace.Sandbox, err = sandbox.New(sandbox.Options{Kind: sandbox.None}); err != nil {
		t.Fatal(err)
	}
	if got := mineTasks(t, tasks.MineOptions{Options: opts})[0]; got.Reason != tasks.Flaky {
		t.Errorf("%+v", got)
	}
}

func TestMineStops(t *testing.T) {
	t.Parallel()
	dir := newProject(t)
	for i := range 11 {
		gittest.Commit(t, dir, fmt.Sprint("Add feature ", i), newFeatureFiles(fmt.Sprint("f", i)))
	}
	t.Run("at the limit", func(t *testing.T) {
		opts := newSandboxOptions(t, dir)
		opts.Limit, opts.Parallel = 2, 4
		if got := mineTasks(t, tasks.MineOptions{Options: opts}); len(got) != 2 || got[0].Task.Idea != "Add feature 10" || got[1].Task.Idea != "Add feature 9" {
			t.Errorf("%+v", got)
		}
	})
	t.Run("when interrupted", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		reports := 0
		err := tasks.Mine(ctx, tasks.MineOptions{Options: newSandboxOptions(t, dir)}, func(v tasks.Verdict) error {
			reports++
			if v.Reason != "" {
				t.Errorf("an interruption was reported as a drop reason: %+v", v)
			}
			cancel()
			return nil
		})
		if !errors.Is(err, context.Canceled) || reports == 0 {
			t.Errorf("%d reports, %v", reports, err)
		}
	})
	t.Run("when nothing builds", func(t *testing.T) {
		opts := newSandboxOptions(t, dir)
		opts.Workspace.Setup = []string{"echo no such package; false"}
		var got []tasks.Verdict
		err := tasks.Mine(t.Context(), tasks.MineOptions{Options: opts}, collectVerdicts(&got))
		if !errors.Is(err, tasks.ErrChecksBroken) || len(got) != 10 || got[0].Reason != tasks.SetupFails || got[0].Output != "no such package" {
			t.Errorf("%v: %+v", err, got)
		}
	})
}

func TestMineInAProjectDropsCommitsWithOnlyOtherProjectsTests(t *testing.T) {
	t.Parallel()
	dir := newProject(t)
	gittest.Commit(t, dir, "Add an API feature", files{"api/a": "", "web/tests/all.sh": "test -f ../api/a"})
	opts := newSandboxOptions(t, dir)
	opts.Project = "api"
	if got := mineTasks(t, tasks.MineOptions{Options: opts})[0]; got.Reason != tasks.NoTests {
		t.Errorf("%+v", got)
	}
}

func TestMineHidesDataThatOnlyTestsRead(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, data, mentionInSource string
		expected                    tasks.DropReason
	}{
		{"shared suite", "specification.yml", "", ""},
		{"shared test directory", "testdata/specification.yml", "", ""},
		{"a longer name in the source", "specification.yml", "my_specification.yml", ""},
		{"read by the source too", "specification.yml", "specification.yml", tasks.NoTests},
		{"a path that the source builds", "locales/en.json", "locales/{language}.json", tasks.NoTests},
		{"a name that the source builds", "en.json", "load('en')", tasks.NoTests},
		{"a manifest", "pyproject.toml", "", tasks.NoTests},
		{"another project's", "web/testdata/specification.yml", "", tasks.NoTests},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			dir := gittest.New(t, files{
				c.data: "1", "api/answer": "1", "api/main.py": "# " + c.mentionInSource, "api/tests/all.py": "# " + c.data,
				"api/README.md": c.data, "web/package.json": "{}", "web/build.js": "// " + c.data,
			})
			gittest.Commit(t, dir, "Change the answer to two", files{c.data: "2", "api/answer": "2"})
			opts := newSandboxOptions(t, dir)
			opts.Project, opts.Checks = "api", []string{`cd api && cmp answer "../$(cut -c3- tests/all.py)"`}
			got := mineTasks(t, tasks.MineOptions{Options: opts})[0]
			if got.Reason != c.expected || c.expected == "" && !cmp.Equal(got.Task.Hidden, files{c.data: "2"}) {
				t.Errorf("expected the drop reason %q: %+v", c.expected, got)
			}
		})
	}
}

func TestMineInAMonorepo(t *testing.T) {
	t.Parallel()
	dir := gittest.New(t, files{"api/tests/all.sh": "true", "my web/tests/all.sh": "true", "tests/all.sh": "true"})
	gittest.Commit(t, dir, "Add an API feature", files{"api/a": "", "NEWS": "a", "api/tests/all.sh": "test -f a"})
	gittest.Commit(t, dir, "Use it on the web", files{"api/b": "", "my web/tests/all.sh": "test -f ../api/b"})
	gittest.Commit(t, dir, "Add a shared feature", files{"c": "", "tests/all.sh": "test -f c"})
	const root, api, web = "sh tests/all.sh", "cd api && sh tests/all.sh", "cd 'my web' && sh tests/all.sh"
	for _, c := range []struct {
		project  string
		checks   []string
		expected [][]string
	}{
		{"", []string{root, api, web}, [][]string{{root, api, web}, {root, api, web}, {root, api}, nil}},
		{"my web", []string{web}, [][]string{{web}, nil}},
	} {
		opts := newSandboxOptions(t, dir)
		opts.Project, opts.Checks = c.project, c.checks
		var got [][]string
		for _, v := range mineTasks(t, tasks.MineOptions{Options: opts}) {
			if v.Reason != "" && v.Reason != tasks.NoParent {
				t.Errorf("dropped: %+v", v)
			}
			got = append(got, v.Task.Checks)
		}
		if diff := cmp.Diff(c.expected, got); diff != "" {
			t.Errorf("project %q: %s", c.project, diff)
		}
	}
}
