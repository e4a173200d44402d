package workspace_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/orchestrator/orchestrator/agents/sandbox"
	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/internal/testutil"
	"github.com/orchestrator/orchestrator/internal/testutil/gittest"
)

func forEachSandbox(t *testing.T, program string, test func(*testing.T, *sandbox.Sandbox)) {
	if _, err := exec.LookPath(program); err != nil {
		t.Skip(err)
	}
	for name, opts := range map[string]sandbox.Options{"default": {}, "no overlay": {NoOverlay: true}, "none": {Kind: sandbox.None}} {
		t.Run(name, func(t *testing.T) { test(t, must(sandbox.New(opts))) })
	}
}

// assertFailToPass requires that check fails on the base and passes after fix, and returns its last output.
func assertFailToPass(t *testing.T, w *workspace.Workspace, check string, fix files) string {
	t.Helper()
	commitID := commitFiles(t, w, fix)
	assertEqual(t, len(must(w.Diff(t.Context(), w.Base(), commitID)).Paths), len(fix))
	before, after := must(w.Check(t.Context(), w.Base(), []string{check}, nil))[0], must(w.Check(t.Context(), commitID, []string{check},
		nil))[0]
	if before.ExitCode == 0 || after.ExitCode != 0 {
		t.Errorf("before: %+v\nafter: %+v", before, after)
	}
	return after.Output
}

func TestGoBuildsFromAWarmCacheThatItCannotChange(t *testing.T) {
	forEachSandbox(t, "go", func(t *testing.T, s *sandbox.Sandbox) {
		w := openWorkspace(t, workspace.Options{Sandbox: s, Files: files{
			"go.mod":    "module m\ngo 1.22\n",
			"m.go":      "package m\nconst N = 1\n",
			"m_test.go": "package m\nimport \"testing\"\nfunc TestN(t *testing.T) { if N != 2 { t.Fail() } }\n",
		}})
		out := assertFailToPass(t, w, "go test ./... && go build -v testing", files{"m.go": "package m\nconst N = 2\n"})
		assertEqual(t, strings.Count(out, "\n"), 1) // -v names each package that it has to compile
		runScript(t, w, "touch $GOCACHE/planted")
		cache := must(exec.CommandContext(t.Context(), "go", "env", "GOCACHE").Output())
		assertEqual(t, exists(strings.TrimSpace(string(cache)), "planted"), false)
	})
}

func TestGoModuleInASubdirectoryBuildsFromAWarmCache(t *testing.T) {
	w := openWorkspace(t, workspace.Options{Sandbox: must(sandbox.New(sandbox.Options{NoOverlay: true})), Files: files{
		"my api/go.mod":      "module api\ngo 1.22\n",
		"my api/a/a_test.go": "package a\nimport _ \"container/ring\"\n",
	}})
	check := must(w.Check(t.Context(), w.Base(), []string{"cd 'my api' && go build -v container/ring"}, nil))[0]
	if check.Failed() || check.Output != "" { // -v names each package that it has to compile
		t.Errorf("%+v", check)
	}
}

func TestEditableInstallTestsTheCheckout(t *testing.T) {
	repo := gittest.New(t, files{"src/calc.py": "N = 1\n"})
	if out, err := exec.CommandContext(t.Context(), "python3", "-m", "venv", "--without-pip", filepath.Join(repo,
		".venv")).CombinedOutput(); err != nil {
		t.Skip(err, string(out))
	}
	site := must(filepath.Glob(filepath.Join(repo, ".venv/lib/*/site-packages")))[0]
	gittest.Write(t, site, files{"calc.pth": repo + "/src\n", "dependency.py": ""})
	forEachSandbox(t, "python3", func(t *testing.T, s *sandbox.Sandbox) {
		w := openWorkspace(t, workspace.Options{Sandbox: s, Source: repo})
		assertFailToPass(t, w, ".venv/bin/python -c 'import calc, dependency; assert calc.N == 2'", files{"src/calc.py": "N = 2\n"})
	})
}

func TestNodeFindsTheUsersModules(t *testing.T) {
	repo := gittest.New(t, files{"package.json": "{}", "n.js": "exports.n = 1",
		"check.js": "require('assert').equal(require('./n').n, require('two'))"})
	gittest.Write(t, repo, files{"node_modules/two/index.js": "module.exports = 2"})
	forEachSandbox(t, "node", func(t *testing.T, s *sandbox.Sandbox) {
		w := openWorkspace(t, workspace.Options{Sandbox: s, Source: repo})
		if s.Remaps() {
			runScript(t, w, "rm -r node_modules/two || true")
		}
		assertFailToPass(t, w, "node check.js", files{"n.js": "exports.n = 2"})
		assertEqual(t, exists(repo, "node_modules/two/index.js"), true)
	})
}

func TestRustRebuildsWhatChanged(t *testing.T) {
	if err := exec.CommandContext(t.Context(), "cargo", "--version").Run(); err != nil {
		t.Skip(err)
	}
	const tests = "\n#[test]\nfn two() { assert_eq!(N, 2) }\n"
	w := openWorkspace(t, workspace.Options{Files: files{
		"Cargo.toml": "[package]\nname = \"m\"\nversion = \"0.1.0\"\nedition = \"2021\"\n", "src/lib.rs": "pub const N: u8 = 1;" + tests,
	}})
	assertFailToPass(t, w, "cargo test --lib", files{"src/lib.rs": "pub const N: u8 = 2;" + tests})
}

func TestSetupSurvivesAndIsNeverCommitted(t *testing.T) {
	forEachSandbox(t, "bash", func(t *testing.T, s *sandbox.Sandbox) {
		w := openWorkspace(t, workspace.Options{Sandbox: s, Files: files{"lock": "1"}, Setup: []string{
			`echo changed >lock; mkdir -p node_modules 'gen [1]' ~/.tool $GOBIN; printf a >node_modules/a; printf b >'gen [1]/b'`,
			`printf c >~/.tool/c; printf d >$GOMODCACHE/d; echo 'printf e' >$GOBIN/tool; chmod +x $GOBIN/tool`,
		}})
		assertEqual(t, commitFiles(t, w, nil), w.Base())
		if s.Remaps() {
			runScript(t, w, "echo poison | tee node_modules/a ~/.tool/c $GOMODCACHE/d || true; touch node_modules/.cache/x")
		}
		commitID := commitFiles(t, w, files{".gitignore": "!*\n"})
		assertEqual(t, strings.Join(must(w.Diff(t.Context(), w.Base(), commitID)).Paths, " "), ".gitignore")
		testutil.RequireNoError(t, w.Checkout(t.Context(), w.Base()))
		assertEqual(t, must(w.Check(t.Context(), commitID, []string{"cat lock node_modules/a gen*/b ~/.tool/c $GOMODCACHE/d; tool"},
			nil))[0].Output, "1abcde")
		assertEqual(t, exists(os.Getenv("HOME"), ".tool"), false)
	})
}
