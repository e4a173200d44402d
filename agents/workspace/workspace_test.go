package workspace_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/orchestrator/orchestrator/agents/sandbox"
	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/internal/testutil"
	"github.com/orchestrator/orchestrator/internal/testutil/gittest"
)

type files = map[string]string

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func assertEqual[T comparable](t testing.TB, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Errorf("got %#v, expected %#v", actual, expected)
	}
}

func openWorkspace(t testing.TB, opts workspace.Options) *workspace.Workspace {
	t.Helper()
	if opts.Sandbox == nil {
		opts.Sandbox = must(sandbox.New(sandbox.Options{}))
	}
	w, err := workspace.Open(t.Context(), opts)
	testutil.RequireNoError(t, err)
	t.Cleanup(func() { testutil.RequireNoError(t, w.Close()) })
	return w
}

// runScript returns the output of a script that must succeed.
func runScript(t testing.TB, w *workspace.Workspace, script string) string {
	t.Helper()
	r := must(w.Run(t.Context(), "set -e\n"+script))
	if r.ExitCode != 0 {
		t.Fatalf("%s: exit %d\n%s", script, r.ExitCode, r.Output)
	}
	return strings.TrimSpace(r.Output)
}

func commitFiles(t testing.TB, w *workspace.Workspace, edits files) string {
	t.Helper()
	gittest.Write(t, w.Dir(), edits)
	return must(w.Commit(t.Context(), "Edit"))
}

func exists(elem ...string) bool {
	_, err := os.Lstat(filepath.Join(elem...))
	return err == nil
}

func TestEditCommitCheck(t *testing.T) {
	repo := gittest.New(t, files{"a.txt": "one\n", "old.txt": "kept\n", ".gitignore": "*.log\n"})
	w := openWorkspace(t, workspace.Options{Source: repo})
	assertEqual(t, w.Base(), gittest.Git(t, repo, "rev-parse", "HEAD"))
	assertEqual(t, must(w.Commit(t.Context(), "Nothing")), w.Base())

	assertEqual(t, runScript(t, w, "echo two >a.txt; mv old.txt new.txt; echo x >a_test.go; touch x.log; git status --short; "+
		"git diff --stat >/dev/null; git log >/dev/null"),
		"M a.txt\n D old.txt\n?? a_test.go\n?? new.txt")
	commitID := must(w.Commit(t.Context(), "Edit"))
	d := must(w.Diff(t.Context(), w.Base(), commitID))
	assertEqual(t, strings.Join(d.Paths, " "), "a.txt a_test.go old.txt new.txt")
	assertEqual(t, [3]int{d.Added, d.Deleted, d.TestLines}, [3]int{2, 1, 1})
	assertEqual(t, strings.HasPrefix(d.Text, "diff --git a/a.txt") && strings.Contains(d.Text, "-one\n+two\n"), true)
	assertEqual(t, must(w.ListFiles(t.Context()))[1], workspace.File{Path: "a.txt", Size: 4})
	assertEqual(t, must(w.IsIgnored(t.Context(), "sub/y.log")), true)
	assertEqual(t, must(w.IsIgnored(t.Context(), "a.txt")), false)

	checks := must(w.Check(t.Context(), commitID, []string{"exit 3", "cat a.txt; test ! -e x.log"}, nil))
	assertEqual(t, checks[0].ExitCode, 3)
	assertEqual(t, checks[1].ExitCode, 0)
	assertEqual(t, checks[1].Output, "two\n")
	assertEqual(t, gittest.Git(t, repo, "status", "--porcelain", "--ignored"), "")
}

func TestCommitsAreDeterministic(t *testing.T) {
	build := func(when time.Time) string {
		return commitFiles(t, openWorkspace(t, workspace.Options{Time: when}), files{"a": "text\r\n", ".gitattributes": "* text=auto\n"})
	}
	first := build(time.Unix(1e9, 0))
	t.Setenv("GIT_AUTHOR_NAME", "someone")
	assertEqual(t, build(time.Unix(1e9, 0).In(time.FixedZone("", 3600))), first)
	assertEqual(t, build(time.Unix(2e9, 0)) == first, false)
}

func TestUnusualEditsSurvivePatchAndCommit(t *testing.T) {
	start := files{"file": "a", "dir/x": "b", "gone": "c", "linked/y": "d", "same": "one"}
	w, replica := openWorkspace(t, workspace.Options{Files: start}), openWorkspace(t, workspace.Options{Files: start})
	assertEqual(t, len(must(w.CreatePatch(t.Context(), w.Base()))), 0)
	runScript(t, w, `rm -r file dir gone linked; mkdir file; echo 1 >file/in; echo 2 >dir; ln -s file linked; printf two >same
		printf '\0\377' >binary; printf 'caf\351 \r\n' >latin; echo x >$'new\nline'; echo y >'-a *'; chmod +x dir; touch empty
		git init -q nested; echo z >nested/z; mkdir __pycache__; touch __pycache__/m.pyc; cp /bin/sh built`)
	testutil.RequireNoError(t, replica.Apply(t.Context(), must(w.CreatePatch(t.Context(), w.Base()))))
	assertEqual(t, commitFiles(t, replica, nil), commitFiles(t, w, nil))
	var names []string
	for _, f := range must(w.ListFiles(t.Context())) {
		names = append(names, f.Path)
	}
	assertEqual(t, strings.Join(names, ","), "-a *,binary,dir,empty,file/in,latin,linked,nested/z,new\nline,same")
	assertEqual(t, utf8.ValidString(must(w.Diff(t.Context(), w.Base(), w.Head())).Text), true)
}

func TestCheckoutRemovesUntrackedFiles(t *testing.T) {
	w := openWorkspace(t, workspace.Options{Files: files{"d/a": "1", ".gitignore": "out\n"}})
	runScript(t, w, "echo 2 >d/a; mkdir -p out locked/deep; touch out/x locked/deep/y; chmod 0 locked d")
	testutil.RequireNoError(t, w.Checkout(t.Context(), w.Base()))
	assertEqual(t, runScript(t, w, "cat d/a; ls"), "1d")
}

func TestCheckSeesOnlyItsCommitAndLeavesNothing(t *testing.T) {
	outside := t.TempDir()
	w := openWorkspace(t, workspace.Options{Files: files{"a": "base"}})
	runScript(t, w, "printf first >a; ln -s "+outside+" tests; ln -s "+outside+"/file hidden")
	first := commitFiles(t, w, nil)
	second := commitFiles(t, w, files{"a": "second"})
	gittest.Write(t, w.Dir(), files{"draft": "unsaved"})

	checks := must(w.Check(t.Context(), first, []string{"cat a tests/t hidden; test ! -e draft", "echo junk | tee a junk"},
		files{"tests/t": "-t", "hidden": "-h"}))
	assertEqual(t, checks[0].Output, "first-t-h")
	assertEqual(t, checks[0].ExitCode, 0)
	assertEqual(t, w.Head(), second)
	assertEqual(t, runScript(t, w, "git status --short --ignored; cat a draft"), "?? draft\nsecondunsaved")
	assertEqual(t, len(must(os.ReadDir(outside))), 0)

	for _, name := range []string{"../x", "/x", ".git/config", "a/.GIT/x", ""} {
		if _, err := w.Check(t.Context(), first, nil, files{name: ""}); err == nil {
			t.Errorf("overlay %q was accepted", name)
		}
	}
}

func TestHostGitRunsNothingFromTheSandbox(t *testing.T) {
	markerFile := filepath.Join(t.TempDir(), "ran")
	repo := gittest.New(t, files{"a": "1"})
	gittest.Git(t, repo, "update-index", "--add", "--cacheinfo", "160000,"+gittest.Git(t, repo, "rev-parse", "HEAD")+",module")
	gittest.Git(t, repo, "commit", "-m", "Add a submodule")
	w := openWorkspace(t, workspace.Options{Source: repo})
	assertEqual(t, commitFiles(t, w, nil), w.Base())
	runScript(t, w, `if git config core.x y || rm .git || echo >.git; then exit 1; fi
		echo '* filter=x diff=x' >.gitattributes; echo 2 >a
		for dir in module nested; do
			git init -q $dir; cd $dir; echo '* filter=x' >.gitattributes; git add .; git -c user.name=n -c user.email=e commit -qm m
			for key in core.fsmonitor filter.x.clean diff.x.textconv; do git config $key 'touch `+markerFile+`'; done
			touch .gitattributes; cd ..
		done`)
	must(w.CreatePatch(t.Context(), w.Base()))
	commitID := commitFiles(t, w, nil)
	must(w.Diff(t.Context(), w.Base(), commitID))
	must(w.Check(t.Context(), w.Base(), []string{"true"}, nil))
	assertEqual(t, exists(markerFile), false)
}

func TestAttributesCannotHideADiff(t *testing.T) {
	w := openWorkspace(t, workspace.Options{})
	d := must(w.Diff(t.Context(), w.Base(), commitFiles(t, w, files{".gitattributes": "* binary\n", "a": "visible\n"})))
	assertEqual(t, strings.Contains(d.Text, "+visible"), true)
}

func TestOtherCommitsAndStagedFilesAreInaccessible(t *testing.T) {
	repo := gittest.New(t, files{"sub/a": "1"})
	base := gittest.Commit(t, repo, "Base", files{"b": "2"})
	later := gittest.Commit(t, repo, "Later", files{"answer": "secret"})
	gittest.Write(t, repo, files{".env": "secret"})
	gittest.Git(t, repo, "add", ".env")

	w := openWorkspace(t, workspace.Options{Source: filepath.Join(repo, "sub"), Commit: base, Isolated: true})
	assertEqual(t, runScript(t, w, "git cat-file --batch-all-objects --batch >objects; ! grep -rs secret . "+repo+"; "+
		"git log --all --format=%s"), "Base")
	assertEqual(t, w.Checkout(t.Context(), later) == nil, false)

	w = openWorkspace(t, workspace.Options{Source: repo, Commit: base})
	testutil.RequireNoError(t, w.Checkout(t.Context(), later))
	assertEqual(t, runScript(t, w, "git fsck --no-dangling 2>/dev/null; cat answer"), "secret")
}

func TestForksShareCommitsAndDependencies(t *testing.T) {
	w := openWorkspace(t, workspace.Options{Source: gittest.New(t, files{"a": "0"}),
		Setup: []string{"mkdir gen node_modules; printf g >gen/g; printf n >node_modules/n"}})
	commits := make([]string, 3)
	var group sync.WaitGroup
	for i := range commits {
		group.Go(func() {
			fork := must(w.Fork(t.Context()))
			must(fork.Run(t.Context(), fmt.Sprintf("git status && git log && (printf %d; cat gen/g node_modules/n) >a", i)))
			commits[i] = must(fork.Commit(t.Context(), "Try"))
			assertEqual(t, fork.Close(), nil)
		})
	}
	group.Wait()
	for i, commitID := range commits {
		testutil.RequireNoError(t, w.Checkout(t.Context(), commitID))
		assertEqual(t, runScript(t, w, "cat a"), fmt.Sprint(i, "gn"))
	}
}

func TestBundleKeepsTheCommit(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		t.Setenv("GIT_DEFAULT_HASH", format)
		repo := gittest.New(t, files{"a": "1"})
		gittest.Commit(t, repo, "More", files{"run": "#!/bin/sh\necho ran"})
		w := openWorkspace(t, workspace.Options{Source: repo})
		bundle := must(w.Export(t.Context(), w.Base()))
		worker := openWorkspace(t, workspace.Options{Bundle: bundle})
		assertEqual(t, runScript(t, worker, "./run"), "ran")
		assertEqual(t, commitFiles(t, worker, files{"a": "2"}), commitFiles(t, w, files{"a": "2"}))
		_, err := workspace.Open(t.Context(), workspace.Options{Bundle: bundle[:len(bundle)-9]})
		assertEqual(t, err == nil, false)
	}
}

func TestFailedOpenLeavesNothing(t *testing.T) {
	root, repo := t.TempDir(), gittest.New(t, nil)
	for expected, opts := range map[string]workspace.Options{
		`cannot find commit "nope"`:   {Source: repo, Commit: "nope"},
		"does not name a commit":      {Source: repo, Commit: "--all"},
		"not a git repository":        {Source: t.TempDir()},
		"only one of":                 {Source: repo, Files: files{"a": ""}},
		"must be relative":            {Files: files{"../a": ""}},
		"exited with 2:\nno registry": {Setup: []string{"echo no registry; exit 2"}, Sandbox: must(sandbox.New(sandbox.Options{}))},
	} {
		opts.Root = root
		if _, err := workspace.Open(t.Context(), opts); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
	assertEqual(t, len(must(os.ReadDir(root))), 0)
}

func TestSweepKeepsActiveWorkspaces(t *testing.T) {
	root := t.TempDir()
	w := openWorkspace(t, workspace.Options{Root: root})
	gittest.Write(t, root, files{"orchestrator-workspace-1/tree/a": "", "other/a": ""})
	testutil.RequireNoError(t, workspace.RemoveAbandoned(root))
	assertEqual(t, [3]bool{exists(w.Dir()), exists(root, "other"), exists(root, "orchestrator-workspace-1")}, [3]bool{true, true, false})
}

func TestOversizedChangeIsRejectedAndEditsAreKept(t *testing.T) {
	w := openWorkspace(t, workspace.Options{Files: files{"a": "1"}})
	runScript(t, w, "echo 2 >a; dd of=huge bs=1 count=0 seek=200000000 </dev/null")
	_, err := w.Commit(t.Context(), "Edit")
	assertEqual(t, errors.Is(err, workspace.ErrTooLarge), true)
	runScript(t, w, "rm huge")
	assertEqual(t, strings.Join(must(w.Diff(t.Context(), w.Base(), commitFiles(t, w, nil))).Paths, " "), "a")
}

func TestSubmoduleIsMountedAsCommitted(t *testing.T) {
	repo := gittest.New(t, nil)
	gittest.Git(t, repo, "-c", "protocol.file.allow=always", "submodule", "add", gittest.New(t, files{"lib": "committed"}), "third/party")
	gittest.Commit(t, repo, "Add a submodule", nil)
	gittest.Write(t, repo, files{"third/party/lib": "edited", "third/party/.env": "secret"})
	w := openWorkspace(t, workspace.Options{Source: repo})
	assertEqual(t, runScript(t, w, "git status --short; cat third/party/lib; test ! -e third/party/.env"), "committed")
	assertEqual(t, commitFiles(t, w, nil), w.Base())
	assertEqual(t, must(w.Check(t.Context(), w.Base(), []string{"cat third/party/lib"}, nil))[0].Output, "committed")
}

func TestRemovalOfUnmountedSubmoduleIsCommitted(t *testing.T) {
	repo := gittest.New(t, nil)
	gittest.Git(t, repo, "-c", "protocol.file.allow=always", "submodule", "add", gittest.New(t, files{"lib": "committed"}), "library")
	gittest.Commit(t, repo, "Add a submodule", nil)
	w := must(workspace.Open(t.Context(), workspace.Options{Source: repo}))
	defer func() { testutil.RequireNoError(t, w.Close()) }()
	testutil.RequireNoError(t, os.Remove(filepath.Join(w.Dir(), "library")))
	commit := must(w.Commit(t.Context(), "Remove the submodule"))
	assertEqual(t, strings.Join(must(w.Diff(t.Context(), w.Base(), commit)).Paths, " "), "library")
}

func TestLargeWorkspaceIsRemovedInTheBackground(t *testing.T) {
	root := t.TempDir()
	gittest.Write(t, root, files{"orchestrator-workspace-1/git/index": strings.Repeat("x", 1<<20)})
	testutil.RequireNoError(t, workspace.RemoveAbandoned(root))
	for deadline := time.Now().Add(time.Minute); exists(root, "orchestrator-workspace-1"); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the workspace is still there")
		}
	}
}
