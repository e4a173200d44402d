// Package detect infers from a repository's files the commands that install its dependencies and run
// its tests. It runs nothing.
package detect

import (
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/orchestrator/orchestrator/internal/lazy"
)

const (
	// maxProjectDepth is the number of directory levels that are searched for projects.
	maxProjectDepth = 3
	// maxProjects bounds the projects of one ecosystem. More are likely samples or fixtures.
	maxProjects = 20
)

// Commands are shell commands for one project.
type Commands struct {
	Setup  []string // install dependencies, with the network
	Checks []string // run the tests, without it
}

// An ecosystem is a family of build tools.
type ecosystem struct {
	// manifests are the files that mark a project's directory.
	manifests []string
	detect    func(tree) Commands
	// covers reports whether the commands of project also test the projects below it. Nil means that they do.
	covers func(project tree) bool
}

var ecosystems = []ecosystem{
	{[]string{"go.work", "go.mod"}, detectGo, func(project tree) bool { return project.has("go.work") }},
	{pythonManifests, detectPython, nil},
	{[]string{"package.json"}, detectNode, nil},
	{[]string{"Cargo.toml"}, detectCargo, nil},
	{jvmManifests, detectJVM, nil},
	{[]string{"CMakeLists.txt"}, detectCMake, nil},
}

// Repository is [Project] for the root of files.
func Repository(files fs.FS) Commands { return Project(files, ".") }

// Project returns the commands, to be run in directory, for the project there and for those in its
// subdirectories that its own commands do not cover. A Makefile's test target is the last resort,
// because it often installs something. Checks is empty if no tests are recognized. An unreadable
// file counts as absent.
func Project(files fs.FS, directory string) Commands {
	root := tree{files, directory}
	directories := root.listDirectories(maxProjectDepth)
	var all Commands
	for _, e := range ecosystems {
		found := e.detectAll(root, directories)
		all.Setup, all.Checks = append(all.Setup, found.Setup...), append(all.Checks, found.Checks...)
	}
	if len(all.Checks) == 0 {
		all.Checks = detectMakeChecks(root)
	}
	return all
}

// detectAll returns the commands of the outermost projects of e that have tests.
func (e ecosystem) detectAll(root tree, directories []string) (all Commands) {
	var projects []string
	for _, directory := range directories {
		isCovered := slices.ContainsFunc(projects, func(p string) bool {
			return (p == "." || strings.HasPrefix(directory, p+"/")) && (e.covers == nil || e.covers(root.enter(p)))
		})
		if isCovered || len(projects) == maxProjects || !root.enter(directory).has(e.manifests...) {
			continue
		}
		found := e.detect(root.enter(directory))
		if len(found.Checks) > 0 {
			projects = append(projects, directory)
			all.Setup = append(all.Setup, PrefixDirectory(directory, found.Setup)...)
			all.Checks = append(all.Checks, PrefixDirectory(directory, found.Checks)...)
		}
	}
	if len(projects) == 0 { // Python needs no manifest
		return e.detect(root)
	}
	return all
}

// FindProject returns the nearest directory of files, from directory upward, that has a build manifest, or ".".
func FindProject(files fs.FS, directory string) string {
	for ; directory != "."; directory = path.Dir(directory) {
		if slices.ContainsFunc(ecosystems, func(e ecosystem) bool { return tree{files, directory}.has(e.manifests...) }) {
			break
		}
	}
	return directory
}

// PrefixDirectory returns commands as they must be written to run in directory from its root.
func PrefixDirectory(directory string, commands []string) []string {
	if directory == "." {
		return commands
	}
	var prefixed []string
	for _, command := range commands {
		if strings.ContainsAny(strings.ReplaceAll(command, "&&", ""), ";&|\n#") { // && alone would bind only the first part
			command = "(" + command + "\n)"
		}
		prefixed = append(prefixed, "cd "+quotePath(directory)+" && "+command)
	}
	return prefixed
}

var directoryPrefix = lazy.Regexp(`^cd (?:([\w./-]+)|'([^']+)') && `)

// ParseDirectory returns the directory that [PrefixDirectory] has put before command, or ".".
func ParseDirectory(command string) string {
	if match := directoryPrefix().FindStringSubmatch(command); match != nil {
		return path.Clean(match[1] + match[2])
	}
	return "."
}

// quotePath returns name as one shell word that no command reads as an option.
func quotePath(name string) string {
	if strings.HasPrefix(name, "-") {
		name = "./" + name
	}
	quoted, _ := syntax.Quote(name, syntax.LangBash) // it fails only for NUL, which no path has
	return quoted
}

func detectMakeChecks(root tree) []string {
	for _, target := range []string{"test", "check"} {
		rule := regexp.MustCompile(`(?m)^([\w-]+ +)*` + target + `( +[\w-]+)* *::?([^:=]|$)`)
		if rule.MatchString(root.readText("GNUmakefile", "makefile", "Makefile")) {
			return []string{"make " + target}
		}
	}
	return nil
}
