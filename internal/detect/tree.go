package detect

import (
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/internal/textfile"
)

const maxFileSize = 8 << 20

// skippedDirectories hold dependencies, build output or samples, and no project or test of the repository's own.
var skippedDirectories = strings.Fields(`node_modules vendor third_party external venv env build dist target
	testdata fixtures examples example samples demo docs doc website templates benchmarks bench fuzz`)

// A tree is a directory of a repository. Its methods take paths relative to that directory.
type tree struct {
	files     fs.FS
	directory string
}

func (t tree) enter(directory string) tree { return tree{t.files, path.Join(t.directory, directory)} }

// has reports whether any of the named files exists.
func (t tree) has(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		_, err := fs.Stat(t.files, path.Join(t.directory, name))
		return err == nil
	})
}

func (t tree) isExecutable(name string) bool {
	info, err := fs.Stat(t.files, path.Join(t.directory, name))
	return err == nil && info.Mode()&0o100 != 0
}

// findUp returns the relative path, such as "." or "../..", of the nearest directory from t upward
// that has any of the named files, or "" if none has.
func (t tree) findUp(names ...string) string {
	for relative := "."; fs.ValidPath(path.Join(t.directory, relative)); relative = path.Join(relative, "..") {
		if t.enter(relative).has(names...) {
			return relative
		}
	}
	return ""
}

// readText concatenates those of the named files that can be read as text.
func (t tree) readText(names ...string) string {
	var all string
	for _, name := range names {
		name = path.Join(t.directory, name)
		if info, err := fs.Stat(t.files, name); err != nil || !info.Mode().IsRegular() {
			continue
		}
		file, err := t.files.Open(name)
		if err != nil {
			continue
		}
		if text, err := textfile.ReadFrom(name, file, maxFileSize); err == nil {
			all += text + "\n"
		}
		file.Close()
	}
	return all
}

// walk calls visit, in lexical order, for each entry that is at most maxDepth directories below t.
func (t tree) walk(maxDepth int, visit func(name string, isDirectory bool)) {
	sub, _ := fs.Sub(t.files, t.directory)                                           // the path is valid
	_ = fs.WalkDir(sub, ".", func(name string, entry fs.DirEntry, err error) error { // an unreadable directory counts as empty
		if err != nil {
			return fs.SkipDir
		}
		isSkipped := strings.HasPrefix(entry.Name(), ".") || slices.Contains(skippedDirectories, entry.Name())
		if name != "." && entry.IsDir() && (isSkipped || strings.Count(name, "/") >= maxDepth) {
			return fs.SkipDir
		}
		visit(name, entry.IsDir())
		return nil
	})
}

func (t tree) hasFileMatching(pattern *regexp.Regexp) (found bool) {
	t.walk(maxProjectDepth, func(name string, _ bool) { found = found || pattern.MatchString(name) })
	return found
}

// listDirectories returns "." and the directories up to maxDepth levels below it, parents first,
// without test directories, whose manifests belong to fixtures.
func (t tree) listDirectories(maxDepth int) (directories []string) {
	t.walk(maxDepth, func(name string, isDirectory bool) {
		isTest := func(element string) bool { return element == "test" || element == "tests" || element == "__tests__" }
		if isDirectory && !slices.ContainsFunc(strings.Split(name, "/"), isTest) {
			directories = append(directories, name)
		}
	})
	return directories
}
