package edit_test

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/orchestrator/orchestrator/agents/internal/edit"
	"github.com/orchestrator/orchestrator/agents/internal/worktree"
	"github.com/orchestrator/orchestrator/internal/testutil"
)

// A tree maps paths to content; "-> target" is a link.
type tree map[string]string

const deleted = "(gone)"

// create writes the tree one level below a fresh directory, so that a write outside it would show.
func (files tree) create(t testing.TB) string {
	dir := filepath.Join(t.TempDir(), "repository")
	testutil.RequireNoError(t, os.Mkdir(dir, 0o755))
	for name, content := range files {
		name = filepath.Join(dir, name)
		testutil.RequireNoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			testutil.RequireNoError(t, os.Symlink(target, name))
		} else {
			testutil.RequireNoError(t, os.WriteFile(name, []byte(content), 0o644))
		}
	}
	return dir
}

func readTree(t testing.TB, dir string) tree {
	files := tree{}
	testutil.RequireNoError(t, filepath.WalkDir(filepath.Dir(dir), func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		relative, _ := filepath.Rel(dir, name)
		if target, err := os.Readlink(name); err == nil {
			files[relative] = "-> " + target
			return nil
		}
		data, err := os.ReadFile(name)
		files[relative] = string(data)
		return err
	}))
	return files
}

// expandFences lets tests write ~ for three backticks.
func expandFences(s string) string { return strings.NewReplacer("~/", "~/", "~", "```").Replace(s) }

func formatWholeFile(name, body string) string { return name + "\n~\n" + body + "~\n" }

func formatReplacement(name, search, replacement string) string {
	return name + "\n<<<<<<< SEARCH\n" + search + "=======\n" + replacement + ">>>>>>> REPLACE\n"
}

type responseCase struct {
	name      string
	before    tree
	options   edit.Options
	response  string
	changes   tree
	errorKind edit.Kind
	message   string
}

const (
	goFile = "package x\n\nfunc A() error {\n\tif bad {\n\t\treturn err\n\t}\n\tif worse {\n\t\tpanic(1)\n\t}\n\treturn nil\n}\n"
	pyFile = "def f():\n    return 1\n"
)

var (
	withGo       = tree{"x.go": goFile}
	withPy       = tree{"f.py": "def f(): ...\n"}
	withApp      = tree{"My App/Main.swift": "let a = 1\n", "Update Service/A.swift": ""}
	withLongFile = tree{"a.py": formatAssignments(0, 100)}
	withDB       = tree{"store/db.go": "package store\n"}
	newPy        = tree{"f.py": pyFile}
	asSummary    = edit.Options{MayBeSummary: true}
	targetPy     = edit.Options{Target: "f.py"}
)

func formatAssignments(from, to int) (text string) {
	for i := from; i < to; i++ {
		text += fmt.Sprintf("x%d = %[1]d\n", i)
	}
	return text
}

func newEditedGoTree(old, replacement string) tree {
	return tree{"x.go": strings.Replace(goFile, old, replacement, 1)}
}

var responseCases = []responseCase{
	{name: "decorated names", response: formatWholeFile("### cmd/x.go", "a\n") + formatWholeFile("2. **y.go** (new)", "b\n") + formatWholeFile("File: z.go:", "c\n") + formatWholeFile("**Path:** `w.go`", "d\n"),
		changes: tree{"cmd/x.go": "a\n", "y.go": "b\n", "z.go": "c\n", "w.go": "d\n"}},
	{name: "odd names", response: formatWholeFile("**__init__.py**", "") + formatWholeFile("app/(shop)/[id].ts", "b\n") + formatWholeFile("my notes.md", "c\n") + formatWholeFile("Makefile", "d\n") + formatWholeFile(".gitignore", "debug.txt\nx\n"),
		changes: tree{"__init__.py": "", "app/(shop)/[id].ts": "b\n", "my notes.md": "c\n", "Makefile": "d\n", ".gitignore": "debug.txt\nx\n"}},
	{name: "name inside the fence", response: "~go\nx.go\npackage x\n~", changes: tree{"x.go": "package x\n"}},
	{name: "name in a comment", response: "~python\n# f.py\n" + pyFile + "~", changes: newPy},
	{name: "name in a comment that the file has", before: tree{"f.py": "# f.py\n"}, response: "~python\n# f.py\n" + pyFile + "~", changes: tree{"f.py": "# f.py\n" + pyFile}},
	{name: "name on the fence", response: "~go x.go\na\n~\n~go:y.go\nb\n~\n~go title=\"z.go\"\nc\n~\n~w.go\nd\n~", changes: tree{"x.go": "a\n", "y.go": "b\n", "z.go": "c\n", "w.go": "d\n"}},
	{name: "name in a fence of its own", before: withPy, response: "~\nf.py\n~\n\n~python\n" + pyFile + "~", changes: newPy},
	{name: "name in a sentence", before: withPy, response: "Sure! Here is the updated `f.py`:\n\n~python\n" + pyFile + "~", changes: newPy},
	{name: "name above a sentence", response: "f.py\n\nHere is the code:\n~python\n" + pyFile + "~", changes: newPy},
	{name: "name in a sentence higher up", before: withPy, response: "The file to change is `f.py`.\n\nHere is the code:\n~python\n" + pyFile + "~", changes: newPy},
	{name: "no name", before: withGo, response: "~go\npackage x\n~", errorKind: edit.Malformed, message: "names no file"},
	{name: "second file with no name", response: formatWholeFile("a.go", "package a\n") + "And:\n~go\npackage b\n~", errorKind: edit.Malformed},
	{name: "only prose", response: "Shall I continue?", options: targetPy, errorKind: edit.NoEdits, message: "f.py\n```"},
	{name: "indented in a list", response: "1. f.py\n   ~python\n   def f():\n       return 1\n   ~", changes: newPy},

	{name: "usage after the file", before: withPy, changes: newPy,
		response: "I will do it.\nf.py\n~python\n" + pyFile + "~\nYou can use `f.py` like so:\n~python\nprint(f())\n~\nRun f.py:\n~bash\npython f.py\n~\nOutput:\n~\n1\n~"},
	{name: "usage that mentions another file", before: tree{"main.py": "keep\n"}, errorKind: edit.Malformed, message: "main.py",
		response: formatWholeFile("f.py", pyFile) + "Then call it from main.py:\n~python\nfrom f import f\n~"},
	{name: "usage that defines things in another file", before: tree{"main.py": "keep\n"}, errorKind: edit.Malformed,
		response: formatWholeFile("f.py", pyFile) + "For example, in main.py:\n~python\ndef main(): f()\n~"},
	{name: "output that mentions another file", before: tree{"data.txt": "keep\n"}, errorKind: edit.Malformed,
		response: formatWholeFile("f.py", pyFile) + "With data.txt it prints:\n~\n1\n~"},
	{name: "a fragment for a file", before: withPy, response: "Add this to `f.py`:\n~python\ndef g(): ...\n~", errorKind: edit.Incomplete},
	{name: "a file given twice", response: formatWholeFile("f.py", "a\n") + formatWholeFile("f.py", "b\n"), errorKind: edit.Malformed, message: "twice"},
	{name: "a file repeated", response: formatWholeFile("f.py", pyFile) + formatWholeFile("f.py", pyFile), changes: newPy},
	{name: "an unchanged file", before: newPy, response: formatWholeFile("f.py", pyFile)},
	{name: "target", before: withPy, options: targetPy, response: "Here you go:\n~python\n" + pyFile + "~\nThen:\n~python\nprint(f())\n~\n~sh\npytest\n~", changes: newPy},
	{name: "target with tests after it", options: targetPy, response: "~python\n" + pyFile + "~\nYou can test it with:\n~python\ndef test_f(): assert f()\n~", changes: newPy},
	{name: "target with no fence", options: targetPy, response: pyFile, changes: newPy},
	{name: "target in two versions", options: targetPy, response: "~\n" + pyFile + "~\nOr:\n~\ndef f(): ...\n~", errorKind: edit.Malformed},
	{name: "target with only commands", before: withPy, options: targetPy, response: "~sh\npytest\n~", errorKind: edit.NoEdits},
	{name: "target that is a script", options: edit.Options{Target: "run.sh"}, response: "~bash\nmake\n~\nTo run it:\n~bash\n./run.sh\n~", changes: tree{"run.sh": "make\n"}},
	{name: "target after prose about another file", before: tree{"test_f.py": "keep\n"}, options: targetPy, response: "This makes test_f.py pass:\n~python\n" + pyFile + "~", errorKind: edit.Malformed},
	{name: "target that loses all it defined", before: withPy, options: targetPy, response: "~\ndef g(): ...\n~", errorKind: edit.Incomplete},
	{name: "named file that loses all it defined", before: withPy, response: formatWholeFile("f.py", "def g(): ...\n"), changes: tree{"f.py": "def g(): ...\n"}},
	{name: "target with a search", before: withPy, options: targetPy, response: formatReplacement("", "def f(): ...\n", pyFile), changes: newPy},
	{name: "partly seen", before: withPy, options: edit.Options{Partial: []string{"f.py"}}, response: formatWholeFile("f.py", pyFile), errorKind: edit.Incomplete, message: "SEARCH"},
	{name: "partly seen and renamed", before: withPy, options: edit.Options{Partial: []string{"f.py"}}, response: "RENAME f.py -> g.py\n" + formatWholeFile("g.py", pyFile), errorKind: edit.Incomplete},
	{name: "partly seen through a link", before: tree{"f.py": "x\n", "g.py": "-> f.py"}, options: edit.Options{Partial: []string{"f.py", "g.py"}}, response: formatWholeFile("g.py", pyFile), errorKind: edit.Incomplete},
	{name: "partly seen and searched", before: withPy, options: edit.Options{Partial: []string{"f.py"}}, response: formatReplacement("f.py", "def f(): ...\n", pyFile), changes: newPy},

	{name: "directory left out", before: withDB, response: formatWholeFile("db.go", "a\n"), errorKind: edit.WrongPath, message: "store/db.go"},
	{name: "directory doubled", before: withDB, response: formatWholeFile("store/store/db.go", "a\n"), errorKind: edit.WrongPath, message: "mean store/db.go"},
	{name: "directory made up", before: withPy, response: formatWholeFile("src/f.py", "a\n"), errorKind: edit.WrongPath, message: "mean f.py"},
	{name: "placeholder directory", before: withDB, response: formatWholeFile("path/to/db.go", "a\n"), errorKind: edit.WrongPath, message: "store/db.go"},
	{name: "placeholder", response: formatWholeFile("path/to/file", "a\n"), errorKind: edit.WrongPath},
	{name: "echoed form", response: formatWholeFile("f.py", "(the whole file)\n"), errorKind: edit.Incomplete},
	{name: "search in a missing file", before: withDB, response: formatReplacement("db.go", "package store\n", "a\n"), errorKind: edit.WrongPath, message: "store/db.go"},
	{name: "namesakes", before: tree{"pkg/a/doc.go": "", "main.go": "", "store/db.go": ""},
		response: formatWholeFile("pkg/b/doc.go", "a\n") + formatWholeFile("doc.go", "b\n") + formatWholeFile("cmd/x/main.go", "c\n") + formatWholeFile("cache/db.go", "d\n"),
		changes:  tree{"pkg/b/doc.go": "a\n", "doc.go": "b\n", "cmd/x/main.go": "c\n", "cache/db.go": "d\n"}},
	{name: "planned namesake", before: withDB, options: edit.Options{Planned: []string{"db.go"}}, response: formatWholeFile("db.go", "a\n"), changes: tree{"db.go": "a\n"}},
	{name: "planned elsewhere", options: edit.Options{Planned: []string{"cmd/x/main.go"}}, response: formatWholeFile("main.go", "a\n"), errorKind: edit.WrongPath, message: "cmd/x/main.go"},
	{name: "namesake insisted on", before: withDB, response: formatReplacement("db.go", "", "a\n"), changes: tree{"db.go": "a\n"}},

	{name: "parent directory", response: formatWholeFile("a/../../x.go", "a\n"), errorKind: edit.Rejected},
	{name: "home directory", response: formatWholeFile("~/x", "a\n"), errorKind: edit.Rejected},
	{name: "absolute path outside", response: formatWholeFile("$DIR-other/x.go", "a\n"), errorKind: edit.Rejected},
	{name: "absolute path inside", response: formatWholeFile("$DIR/x.go", "a\n"), changes: tree{"x.go": "a\n"}},
	{name: "rename to outside", before: withGo, response: "RENAME x.go -> ../x", errorKind: edit.Rejected},
	{name: "git directory", options: edit.Options{Allow: []string{"*"}}, response: formatWholeFile(".git/config", "a\n"), errorKind: edit.Rejected},
	{name: "nested git directory", response: formatWholeFile("sub/.GIT/hooks/x", "a\n"), errorKind: edit.Rejected},
	{name: "workflow", response: formatWholeFile(".github/workflows/ci.yml", "a\n"), errorKind: edit.Rejected, message: "protected"},
	{name: "settings", before: tree{"orchestrator.yaml": "a\n"}, response: "DELETE orchestrator.yaml", errorKind: edit.Rejected},
	{name: "settings of a project", response: formatWholeFile("api/orchestrator.yaml", "a\n"), errorKind: edit.Rejected},
	{name: "settings by rename", before: withGo, response: "RENAME x.go -> .Orchestrator/x", errorKind: edit.Rejected},
	{name: "settings by link", before: tree{"a.yaml": "-> orchestrator.yaml"}, response: formatWholeFile("a.yaml", "a\n"), errorKind: edit.Rejected},
	{name: "a link renamed over the workflows", before: tree{"ci": "-> docs"}, response: "RENAME ci -> .github", errorKind: edit.Rejected},
	{name: "allowed", options: edit.Options{Allow: []string{".github/workflows/"}}, response: formatWholeFile(".github/workflows/ci.yml", "a\n"), changes: tree{".github/workflows/ci.yml": "a\n"}},
	{name: "link out", before: tree{"out": "-> .."}, response: formatWholeFile("out/x.go", "a\n"), errorKind: edit.Rejected},
	{name: "link into git", before: tree{"out": "-> .git", ".git/config": "a\n"}, response: formatReplacement("out/config", "b\n", "c\n"), errorKind: edit.Rejected},
	{name: "link inside", before: tree{"a.txt": "-> b.txt", "b.txt": "old\n"}, response: formatWholeFile("a.txt", "new\n"), changes: tree{"b.txt": "new\n"}},
	{name: "link deleted", before: tree{"a.txt": "-> b.txt", "b.txt": "old\n"}, response: "DELETE a.txt", changes: tree{"a.txt": deleted}},
	{name: "link renamed, then written", before: tree{"a.txt": "-> orchestrator.yaml"}, response: "RENAME a.txt -> c.txt\n" + formatWholeFile("c.txt", "new\n"), errorKind: edit.Rejected},

	{name: "nested fences", response: formatWholeFile("README.md", "Run:\n~sh\nmake\n~\nBye\n"), changes: tree{"README.md": expandFences("Run:\n~sh\nmake\n~\nBye\n")}},
	{name: "longer outer fence", response: "README.md\n~`\n~\nmake\n~\n~`", changes: tree{"README.md": expandFences("~\nmake\n~\n")}},
	{name: "unclear end", response: formatWholeFile("README.md", "Run:\n~\nmake\n~\nBye\n"), errorKind: edit.Malformed, message: "````"},
	{name: "unclear end of the target", options: edit.Options{Target: "README.md"}, response: "~\nRun it.\n~\nmake\n~\n~", errorKind: edit.Malformed, message: "````"},
	{name: "unclear end in a string", response: formatWholeFile("f.py", "\"\"\"Use:\n~\nf()\n~\n\"\"\"\n"), errorKind: edit.Malformed},
	{name: "target that is a document with no outer fence", before: tree{"README.md": "keep\n"}, options: edit.Options{Target: "README.md"}, response: "# App\n\nIt does this:\n\n~\nmake\n~\n", errorKind: edit.Malformed},
	{name: "cut short", response: "x.go\n~go\npackage x\n", errorKind: edit.Malformed, message: "never closed"},
	{name: "fences in a search", before: tree{"a.md": expandFences("~\nx\n~\n")}, response: "a.md\n~\n" + formatReplacement("", "x\n~\n", "y\n~\n") + "~", changes: tree{"a.md": expandFences("~\ny\n~\n")}},
	{name: "elided", before: withGo, response: formatWholeFile("x.go", "func A() {}\n// ... others as before ...\n"), errorKind: edit.Incomplete},
	{name: "elided in words", before: withPy, response: formatWholeFile("f.py", "# rest of the file unchanged\nx = 1\n"), errorKind: edit.Incomplete},
	{name: "a gap copied", before: withPy, response: formatWholeFile("f.py", "x = 1\n[... omitted: lines 2-9 ...]\n"), errorKind: edit.Incomplete},
	{name: "dots that are code", before: tree{"f.py": "# ...\n"}, response: formatWholeFile("f.py", "# ...\nf(xs...)\ngo test ./...\n...\n...rest,\n# Sum the remaining items\n"),
		changes: tree{"f.py": "# ...\nf(xs...)\ngo test ./...\n...\n...rest,\n# Sum the remaining items\n"}},

	{name: "not found", before: withGo, response: formatReplacement("x.go", "panic(2)\n", "a\n"), errorKind: edit.NotFound, message: "\t\tpanic(1)"},
	{name: "found twice", before: withGo, response: formatReplacement("x.go", "\t}\n", "a\n"), errorKind: edit.Ambiguous, message: "lines 6, 9"},
	{name: "a brace at several depths", before: withGo, response: formatReplacement("x.go", "}\n", "a\n"), errorKind: edit.Ambiguous, message: "lines 6, 9, 11"},
	{name: "spaces for tabs", before: withGo, response: formatReplacement("x.go", "    if bad {\n        return err\n", "    if bad {\n        for {\n            log(\"a\tb\")\n        }\n"),
		changes: newEditedGoTree("\t\treturn err\n", "\t\tfor {\n\t\t\tlog(\"a\tb\")\n\t\t}\n")},
	{name: "shifted left", before: newPy, response: formatReplacement("f.py", "return 1\n", "if x:\n    return 2\nreturn 1\n"), changes: tree{"f.py": "def f():\n    if x:\n        return 2\n    return 1\n"}},
	{name: "only the search shifted left", before: newPy, response: formatReplacement("f.py", "return 1\n", "    return 2\n"), changes: tree{"f.py": "def f():\n    return 2\n"}},
	{name: "part of a line", before: tree{"a.py": "f(limit = 5)\nlimit = 50\nlimit = 5.5\n"}, response: formatReplacement("a.py", "limit = 5\n", "limit = 6\n"), changes: tree{"a.py": "f(limit = 6)\nlimit = 50\nlimit = 5.5\n"}},
	{name: "part of a number", before: tree{"a.py": "limit = 50\n"}, response: formatReplacement("a.py", "limit = 5\n", "limit = 6\n"), errorKind: edit.NotFound},
	{name: "no final newline", before: tree{"a.py": "a\nb"}, response: formatReplacement("a.py", "b\n", "c\nd\n"), changes: tree{"a.py": "a\nc\nd"}},
	{name: "marker slips", before: withGo, response: "~go\nx.go\n<<<<< SEARCH>\n\treturn nil\n=====\n\treturn e\n>>>>> REPLACE\n>>>>>>> REPLACE\n~", changes: newEditedGoTree("return nil", "return e")},
	{name: "no divider", before: withGo, response: "x.go\n<<<<<<< SEARCH\npackage x\n>>>>>>> REPLACE", errorKind: edit.Malformed},
	{name: "two dividers", before: withGo, response: formatReplacement("x.go", "package x\n", "package y\n=======\n"), errorKind: edit.Malformed},
	{name: "no end marker", before: withGo, response: "x.go\n<<<<<<< SEARCH\npackage x\n=======\npackage y\n", errorKind: edit.Malformed},
	{name: "marker in a whole file", response: formatWholeFile("x.go", "package x\n>>>>>>> REPLACE\n"), errorKind: edit.Malformed},
	{name: "divider in a whole file", before: withGo, response: formatWholeFile("x.go", "package x\n=======\npackage y\n"), errorKind: edit.Malformed},
	{name: "unified diff", before: withGo, response: formatWholeFile("x.go", "--- a/x.go\n+++ b/x.go\n@@ -1 +1 @@\n-package x\n+package y\n"), errorKind: edit.Malformed, message: "diff"},
	{name: "underlined heading", before: tree{"a.rst": "Install\n=======\nold\n"}, response: formatReplacement("a.rst", "Install\n=======\nold\n", "Install\n=======\nnew\n"), changes: tree{"a.rst": "Install\n=======\nnew\n"}},
	{name: "any order, mixed", before: withGo, response: formatReplacement("x.go", "\treturn nil\n", "\treturn e\n") + formatReplacement("", "package x\n", "package y\n") + formatWholeFile("f.py", pyFile),
		changes: tree{"x.go": strings.NewReplacer("nil", "e", "package x", "package y").Replace(goFile), "f.py": pyFile}},
	{name: "one block of several fails", before: withGo, response: formatWholeFile("f.py", pyFile) + formatReplacement("x.go", "package x\n", "package y\n") + formatReplacement("x.go", "absent\n", "b\n") + "DELETE x.go", errorKind: edit.NotFound, message: "edit 3 of 4"},
	{name: "already applied", before: withGo, response: formatReplacement("x.go", "package w\n", "package x\n"), errorKind: edit.AlreadyApplied},
	{name: "already inserted", before: newPy, response: formatReplacement("f.py", "def f():\n", pyFile), errorKind: edit.AlreadyApplied},
	{name: "CRLF and BOM, searched", before: tree{"a.sh": "\ufeffa\r\nb\r\nc\n"}, response: formatReplacement("a.sh", "a\n", "x\ny\n"), changes: tree{"a.sh": "\ufeffx\r\ny\r\nb\r\nc\n"}},
	{name: "CRLF and BOM, whole", before: tree{"a.sh": "\ufeffa\r\nb\r\n"}, response: formatWholeFile("a.sh", "\ufeffa\nc\n"), changes: tree{"a.sh": "\ufeffa\r\nc\r\n"}},
	{name: "CRLF in the reply", response: strings.ReplaceAll(formatWholeFile("f.py", pyFile), "\n", "\r\n"), changes: newPy},

	{name: "new by empty search", response: formatReplacement("a/b/new.go", "", "package b\n"), changes: tree{"a/b/new.go": "package b\n"}},
	{name: "empty search in a full file", before: withGo, response: formatReplacement("x.go", "", "a\n"), errorKind: edit.WrongPath},
	{name: "ignored", options: edit.Options{Ignored: func(name string) bool { return name == "out/a.js" }}, response: formatWholeFile("out/a.js", "a\n"), errorKind: edit.WrongPath, message: "ignores"},
	{name: "a file as a directory", before: withGo, response: formatWholeFile("x.go/a.go", "a\n"), errorKind: edit.WrongPath},
	{name: "a new file as a directory", response: formatWholeFile("a.d", "a\n") + formatWholeFile("a.d/b.go", "a\n"), errorKind: edit.WrongPath},
	{name: "emptied", before: withGo, response: formatWholeFile("x.go", "\n"), errorKind: edit.Incomplete, message: "DELETE x.go"},
	{name: "delete and rename", before: tree{"a.txt": "a\n", "b.txt": "b\n"}, response: "DELETE `a.txt`\n~\nRENAME b.txt -> c/d.txt\n~\n" + formatReplacement("c/d.txt", "b\n", "d\n"), changes: tree{"a.txt": deleted, "b.txt": deleted, "c/d.txt": "d\n"}},
	{name: "rename onto a file", before: tree{"a.txt": "a\n", "b.txt": "b\n"}, response: "RENAME a.txt -> b.txt", errorKind: edit.Rejected},
	{name: "delete a missing file", response: "DELETE a.txt", errorKind: edit.WrongPath},
	{name: "delete a directory", before: withDB, response: formatWholeFile("f.py", pyFile) + "DELETE store/", errorKind: edit.Rejected},
	{name: "DELETE as content and prose", before: withGo, response: "DELETE /users/1\nDELETE FROM users\n" + formatWholeFile("a.txt", "DELETE x.go\n"), changes: tree{"a.txt": "DELETE x.go\n"}},
	{name: "text for an image", response: formatWholeFile("logo.png", "a\n"), errorKind: edit.Rejected},
	{name: "text for a binary", before: tree{"a.dat": "a\x00"}, response: formatWholeFile("a.dat", "a\n"), errorKind: edit.Rejected},
	{name: "binary renamed", before: tree{"a.png": "a\x00"}, response: "RENAME a.png -> b.png", changes: tree{"a.png": deleted, "b.png": "a\x00"}},
	{name: "Latin-1 searched", before: tree{"a.txt": "caf\xe9\nb\n"}, response: formatReplacement("a.txt", "b\n", "c\n"), changes: tree{"a.txt": "caf\xe9\nc\n"}},
	{name: "Latin-1 rewritten", before: tree{"a.txt": "caf\xe9\n"}, response: formatWholeFile("a.txt", "café\n"), errorKind: edit.Rejected},
	{name: "spaces in a known directory", before: withApp, response: formatWholeFile("My App/Helper.swift", "a\n") + formatWholeFile("### Update Service/A b.swift", "b\n"),
		changes: tree{"My App/Helper.swift": "a\n", "Update Service/A b.swift": "b\n"}},
	{name: "spaces in a sentence", before: withApp, response: "Here is My App/Main.swift:\n~\nlet a = 1\nlet b = 2\n~", changes: tree{"My App/Main.swift": "let a = 1\nlet b = 2\n"}},
	{name: "spaces in backticks", response: "Create `New Lib/Big Helper.swift` like this:\n~\na\n~", changes: tree{"New Lib/Big Helper.swift": "a\n"}},
	{name: "spaces in a new directory", response: formatWholeFile("New Lib/Helper.swift", "a\n"), errorKind: edit.Malformed, message: "backticks"},
	{name: "spaces in a second path", response: formatWholeFile("a.c", "a\n") + formatWholeFile("New Lib/b.c", "b\n"), errorKind: edit.Malformed},
	{name: "unclear path above a second search", before: tree{"a.c": "a\nb\n"}, errorKind: edit.Malformed,
		response: formatReplacement("a.c", "a\n", "x\n") + formatReplacement("New Lib/b.c", "b\n", "y\n")},
	{name: "unnamed data block", response: formatWholeFile("f.py", pyFile) + "To use it, set:\n~yaml\na: 1\n~", errorKind: edit.Malformed, message: "a: 1"},
	{name: "script with an unclear path", response: formatWholeFile("f.py", pyFile) + "My Scripts/run.sh\n~bash\nmake\n~", errorKind: edit.Malformed},
	{name: "script with no path", response: formatWholeFile("f.py", pyFile) + "And:\n~sh\n#!/bin/sh\nmake\n~", errorKind: edit.Malformed},
	{name: "delete with a remark", before: withGo, response: formatWholeFile("f.py", pyFile) + "DELETE x.go - unused", errorKind: edit.Malformed},
	{name: "diff after an edit", response: formatWholeFile("f.py", pyFile) + "~diff\n-a\n+b\n~", errorKind: edit.Malformed, message: "diff"},
	{name: "named block tagged as shell", response: formatWholeFile("f.py", pyFile) + "g.py\n~bash\nx = 1\n~", errorKind: edit.Malformed, message: "g.py"},
	{name: "most of a file lost", before: withLongFile, response: formatWholeFile("a.py", "# [Previous content remains the same]\n"+pyFile), errorKind: edit.Incomplete, message: "3 lines in place of 100"},
	{name: "part of a file replaced by a comment", before: withLongFile, errorKind: edit.Incomplete, message: "replaces 20 lines",
		response: formatWholeFile("a.py", formatAssignments(0, 40)+"# siehe oben\n"+formatAssignments(60, 100))},
	{name: "part of a file removed", before: withLongFile, response: formatWholeFile("a.py", formatAssignments(0, 70)), changes: tree{"a.py": formatAssignments(0, 70)}},
	{name: "deleted and rewritten, beside a longer path", before: tree{"a/x.py": "a = 1\n", "b/a/x.py": ""}, response: "DELETE a/x.py\n" + formatWholeFile("a/x.py", pyFile), changes: tree{"a/x.py": pyFile}},
	{name: "deleted and rewritten, CRLF and BOM", before: tree{"a.bat": "\ufeffa\r\nb\r\n"}, response: "DELETE a.bat\n" + formatWholeFile("a.bat", "c\n"), changes: tree{"a.bat": "\ufeffc\r\n"}},
	{name: "deleted and rewritten, UTF-16", before: tree{"a.ps1": "\xff\xfea\x00\n\x00"}, response: "DELETE a.ps1\n" + formatWholeFile("a.ps1", "b\n"), changes: tree{"a.ps1": "\xff\xfeb\x00\n\x00"}},
	{name: "deleted and rewritten to convert it", before: tree{"a.ps1": "\xff\xfea\x00\r\x00\n\x00"}, response: "DELETE a.ps1\n" + formatWholeFile("a.ps1", "a\n"), changes: tree{"a.ps1": "a\n"}},
	{name: "deleted and rewritten, binary", before: tree{"a.dat": "\x00\x01\x02"}, response: "DELETE a.dat\n" + formatWholeFile("a.dat", "a\n"), changes: tree{"a.dat": "a\n"}},
	{name: "summary with an excerpt", before: withGo, options: asSummary, response: "**x.go**\n~go\n\tif worse {\n\t\tpanic(1)\n\t// ...\n~", errorKind: edit.NoEdits},
	{name: "summary with an example", before: withGo, options: asSummary, response: "To try it, create a `a.json` such as:\n~json\n{}\n~", errorKind: edit.NoEdits},
	{name: "summary with a planned file", options: edit.Options{MayBeSummary: true, Planned: []string{"f.py"}}, response: "Now `f.py`:\n~\n" + pyFile + "~", changes: newPy},
	{name: "summary with a diff", before: withGo, options: asSummary, response: "x.go\n~diff\n-a\n+b\n~", errorKind: edit.NoEdits},
	{name: "summary with an inexact excerpt", before: withGo, options: asSummary, response: formatWholeFile("x.go", "package y\n"), errorKind: edit.Incomplete},
	{name: "summary with an edit", before: withGo, options: asSummary, response: formatWholeFile("f.py", pyFile), changes: newPy},
	{name: "summary with an edit and a quotation", before: withGo, options: asSummary, response: formatWholeFile("f.py", pyFile) + formatWholeFile("`x.go`", "package y\n"), errorKind: edit.Malformed},
	{name: "summary with an annotated quotation", before: withPy, options: asSummary, response: formatWholeFile("**f.py**", "def f():  # <- changed\n    pass\n"), errorKind: edit.NoEdits},
	{name: "summary with headings", before: withGo, options: asSummary, response: "- `DELETE /users/{id}` is in `x.go`\n" + formatWholeFile("### Before/After", "a\n"), errorKind: edit.NoEdits},
	{name: "lines removed from within a line", before: tree{"a.py": "def f():\n    x = g() + 1\n"}, response: formatReplacement("a.py", "def f():\n    x = g()\n", "def f():\n"), errorKind: edit.NotFound},
	{name: "excerpt after a sentence", before: tree{"a.ini": "a=1\nb=2\nc=3\n"}, response: "The fault is in `a.ini`:\n~\nb=2\nc=3\n~", errorKind: edit.Incomplete},
	{name: "fence in a string", response: formatWholeFile("a.py", "A = '''\n~\nanswer\n~\n'''\n"), errorKind: edit.Malformed, message: "four backticks"},
	{name: "fence in a here-document", response: formatWholeFile("a.sh", "cat <<'EOF'\n~\nanswer\n~\nEOF\n"), errorKind: edit.Malformed, message: "four backticks"},
	{name: "lines inserted into a line", before: tree{"a.py": "if x:\n    log(x)  # debug\n"}, response: formatReplacement("a.py", "log(x)\n", "log(x)\nsave(x)\n"), errorKind: edit.NotFound},
	{name: "match only in a comment", before: tree{"a.py": "# was: n = 10\nn = 100\n"}, response: formatReplacement("a.py", "n = 10\n", "n = 20\n"), errorKind: edit.NotFound},
	{name: "truncated line written back", before: tree{"a.py": "A = 'aaaa'\n"}, response: formatWholeFile("a.py", "A = 'a[... omitted: 2 bytes of this line ...]a'\n"), errorKind: edit.Incomplete},
	{name: "target of an unshown link", before: tree{"A.md": "a\n", "B.md": "-> A.md"}, options: edit.Options{Partial: []string{"B.md"}}, response: formatWholeFile("A.md", "b\n"), changes: tree{"A.md": "b\n"}},
	{name: "mixed line endings", before: tree{"a.txt": "a\nb\r\nc\n"}, response: formatWholeFile("a.txt", "A\nb\nC\n"), changes: tree{"a.txt": "A\nb\r\nC\n"}},
	{name: "rename of a name with to", before: tree{"How to run.md": "a\n"}, response: "RENAME How to run.md -> run.md", changes: tree{"How to run.md": deleted, "run.md": "a\n"}},
	{name: "most of a file removed on purpose", before: withLongFile, response: "DELETE a.py\n" + formatWholeFile("a.py", pyFile), changes: tree{"a.py": pyFile}},
	{name: "final newline, whole", before: tree{"a.py": "x = 1"}, response: formatWholeFile("a.py", "x = 1\n"), changes: tree{"a.py": "x = 1\n"}},
	{name: "final newline, searched", before: tree{"a.py": "x = 1"}, response: formatReplacement("a.py", "x = 1\n", "x = 1\n"), changes: tree{"a.py": "x = 1\n"}},
	{name: "final newline as a blank line", before: tree{"a.py": "x = 1"}, response: formatReplacement("a.py", "x = 1\n", "x = 1\n\n"), changes: tree{"a.py": "x = 1\n"}},
	{name: "UTF-16", before: tree{"a.ps1": "\xff\xfea\x00\r\x00\n\x00"}, response: formatReplacement("a.ps1", "a\n", "é\n"), changes: tree{"a.ps1": "\xff\xfe\xe9\x00\r\x00\n\x00"}},
	{name: "UTF-16 without a mark", before: tree{"a.ps1": "a\x00\n\x00"}, response: formatReplacement("a.ps1", "a\n", "b\n"), errorKind: edit.Rejected, message: "UTF-16"},
	{name: "notebook broken", before: tree{"a.ipynb": "[\n\"a\"\n]\n"}, response: formatReplacement("a.ipynb", "\"a\"\n", "\"a\"\n\"b\"\n"), errorKind: edit.Malformed, message: "line 3"},
	{name: "invalid between two edits", before: tree{"a.json": "[\n1\n]\n"}, changes: tree{"a.json": "{\"a\":\n1\n}\n"},
		response: formatReplacement("a.json", "[\n", "{\"a\":\n") + formatReplacement("a.json", "]\n", "}\n")},
	{name: "entities", response: formatWholeFile("a.html", "&lt; &amp;&amp;\n"), changes: tree{"a.html": "&lt; &amp;&amp;\n"}},
}

func TestApplyResponses(t *testing.T) {
	for _, c := range responseCases {
		t.Run(c.name, func(t *testing.T) {
			dir := c.before.create(t)
			c.options.Files = slices.Sorted(maps.Keys(c.before))
			changed, err := edit.Apply(dir, strings.ReplaceAll(expandFences(c.response), "$DIR", dir), c.options)
			if getErrorKind(t, err) != c.errorKind || err != nil && !strings.Contains(err.Error(), c.message) {
				t.Errorf("got %q, %v; expected %q with %q", getErrorKind(t, err), err, c.errorKind, c.message)
			}
			expected := tree{}
			maps.Copy(expected, c.before)
			maps.Copy(expected, c.changes)
			maps.DeleteFunc(expected, func(_, content string) bool { return content == deleted })
			if got := readTree(t, dir); !maps.Equal(got, expected) || !slices.Equal(changed, slices.Sorted(maps.Keys(c.changes))) {
				t.Errorf("changed %q\n got %q\nexpected %q", changed, got, expected)
			}
		})
	}
}

func getErrorKind(t testing.TB, err error) edit.Kind {
	if fault, ok := errors.AsType[*edit.ResponseError](err); ok {
		return fault.Kind
	}
	testutil.RequireNoError(t, err)
	return ""
}

func TestApplyReadsIgnoreRulesAfterTheEdits(t *testing.T) {
	newFile := formatWholeFile("src/lib/util.ts", "a\n")
	for response, expected := range map[string]tree{
		newFile + formatWholeFile(".gitignore", "/lib/\n"): {".gitignore": "/lib/\n", "src/lib/util.ts": "a\n"},
		newFile + "DELETE .gitignore":                      {"src/lib/util.ts": "a\n"},
		newFile + formatWholeFile(".gitignore", "src/\n"):  {".gitignore": "lib/\n"},
		newFile: {".gitignore": "lib/\n"},
	} {
		dir := tree{".gitignore": "lib/\n"}.create(t)
		_, err := edit.Apply(dir, expandFences(response), edit.Options{Ignored: func(name string) bool {
			rule, _ := os.ReadFile(filepath.Join(dir, ".gitignore"))
			return len(rule) > 0 && strings.Contains(name, strings.TrimSpace(string(rule))) && rule[0] != '/'
		}})
		if files := readTree(t, dir); !maps.Equal(files, expected) || (err == nil) != (expected["src/lib/util.ts"] != "") {
			t.Errorf("%q: files %q, error %v; expected %q", response, files, err, expected)
		}
	}
}

func TestApplyReportsSkippedBlocks(t *testing.T) {
	var skipped []string
	response := expandFences(formatWholeFile("f.py", pyFile) + "Then:\n~python\nprint(f())\n~\n~sh\npytest\n~")
	_, err := edit.Apply(t.TempDir(), response, edit.Options{OnSkipped: func(description string) { skipped = append(skipped, description) }})
	if err != nil || len(skipped) != 1 || !strings.Contains(skipped[0], "print(f())") {
		t.Errorf("skipped %q, error %v; expected the Python block", skipped, err)
	}
}

func TestCheckSyntax(t *testing.T) {
	for name, c := range map[string]struct{ valid, invalid string }{
		"a.json": {"\ufeff{}", "{,}"}, "a.jsonl": {"1\n\n2\n", "[\n]"}, "a.yml": {"a: 1\n---\nb: 2", "a: 1\n---\nb: [2"},
		"a.toml": {"a = 1", "a = 1\na = 2"}, "a.csproj": {`<?xml version="1.0" encoding="utf-16"?><a/>`, "<a><b></a>"},
		"a.csv": {"a,b\n1,2", "a,b\n1"}, "a.go": {"package a", "package a; func"}, "a.sh": {"if a; then b; fi", "if a; then b"},
	} {
		if edit.CheckSyntax(name, c.valid, c.invalid) == nil {
			t.Errorf("%s: %q was accepted", name, c.invalid)
		}
		err := errors.Join(edit.CheckSyntax(name, c.valid, c.valid), edit.CheckSyntax(name, c.invalid, c.invalid),
			edit.CheckSyntax("testdata/"+name, c.valid, c.invalid))
		if err != nil {
			t.Error(err)
		}
	}
}

func TestFindReferencedFiles(t *testing.T) {
	ignored := []string{"src/lib/util.ts", "dist/util.js", "build/pkg/a.go", "config.local.json", "lib/helper.py", "out.log", "a/.cache", "app/local.py", "instance/local.db"}
	added := `import {f} from "./lib/util"; import "example.com/build/pkg"; open("config.local.json"); from lib import helper; from .local import A`
	expected := []string{"src/lib/util.ts", "build/pkg/a.go", "config.local.json", "lib/helper.py", "app/local.py"}
	if found := edit.FindReferencedFiles(ignored, added); !slices.Equal(found, expected) {
		t.Errorf("found %q, expected %q", found, expected)
	}
}

func TestFindElision(t *testing.T) {
	for _, c := range []struct {
		name, after string
		expected    bool
	}{
		{"a.py", "# ... existing code ...\nc = 3\nd = 4\ne = 5\n", true},
		{"a.py", "# Other methods\na = 1\n", false},
		{"a.py", "a = 1\nb = 2\n# ...\n", false},
		{"a.md", "// ...\n", false},
		{"a.md", "a[... omitted: 9 bytes of this line ...]\n", true},
	} {
		if _, found := edit.FindElision(c.name, "a = 1\nb = 2\n", c.after); found != c.expected {
			t.Errorf("%s, %q: found is %v, expected %v", c.name, c.after, found, c.expected)
		}
	}
}

func TestApplySetsFileModes(t *testing.T) {
	dir := tree{"old.sh": "a\n", "replaced.sh": "a\n", "sourced.sh": "a\n"}.create(t)
	testutil.RequireNoError(t, errors.Join(os.Chmod(filepath.Join(dir, "old.sh"), 0o755), os.Chmod(filepath.Join(dir, "replaced.sh"), 0o755)))
	replacements := "DELETE replaced.sh\nDELETE sourced.sh\n" + formatWholeFile("replaced.sh", "b\n") + formatWholeFile("sourced.sh", "#!/bin/sh\n")
	_, err := edit.Apply(dir, expandFences(replacements+formatWholeFile("old.sh", "b\n")+formatWholeFile("new.sh", "#!/bin/sh\n")+formatWholeFile("a.txt", "a\n")), edit.Options{})
	testutil.RequireNoError(t, err)
	for name, expected := range map[string]bool{"old.sh": true, "new.sh": true, "a.txt": false, "replaced.sh": true, "sourced.sh": false} {
		info, err := os.Stat(filepath.Join(dir, name))
		testutil.RequireNoError(t, err)
		if info.Mode()&0o100 != 0 != expected {
			t.Errorf("%s has mode %v", name, info.Mode())
		}
	}
}

func TestApplyEnforcesLimits(t *testing.T) {
	dir := tree{"big.txt": strings.Repeat("a", worktree.MaxFileBytes+1)}.create(t)
	for _, response := range []string{strings.Repeat("a", edit.MaxResponseBytes+1), strings.Repeat("DELETE a.txt\n", edit.MaxEdits+1), formatReplacement("big.txt", "a\n", "b\n")} {
		if _, err := edit.Apply(dir, response, edit.Options{}); getErrorKind(t, err) != edit.TooLarge {
			t.Errorf("%.20q: got %v", response, err)
		}
	}
}

func TestApplyReturnsIOErrors(t *testing.T) {
	if _, err := edit.Apply(filepath.Join(t.TempDir(), "absent"), "DELETE a.txt", edit.Options{}); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}
