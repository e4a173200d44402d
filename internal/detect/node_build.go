package detect

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/internal/lazy"
)

// maxScannedTests bounds the test files whose imports are read.
const maxScannedTests = 200

var (
	buildOutputPath = lazy.Regexp(`(?:^|["/])(dist|build|lib|out)(?:["/]|$)`)
	buildingScript  = lazy.Regexp(`\b(build|compile|turbo|nx)\b`)
	nodeTestPath    = lazy.Regexp(`(^|/)(tests?|__tests__)/.*\.[cm]?[jt]sx?$|(^|[./_])(test|spec)\.[cm]?[jt]sx?$`)
	importedModule  = lazy.Regexp(`\b(?:from|import|require)\s*\(?\s*["']([^"'\n]+)["']`)
)

// needsBuild reports whether the tests of project import the output of its build script, which its test script does not run.
func needsBuild(project tree, manifest packageJSON, isWorkspace bool) bool {
	if manifest.Scripts.Build == "" || buildingScript().MatchString(manifest.Scripts.Pretest+" "+manifest.Scripts.Test) {
		return false
	}
	directories := []string{"."}
	if isWorkspace {
		directories = project.listDirectories(maxProjectDepth)
	}
	var builtPackages, dependencies []string
	for _, directory := range directories {
		member, _ := readPackageJSON(project.enter(directory))
		if refersToBuildOutput(project.enter(directory), string(member.Main)+string(member.Exports)) {
			builtPackages = append(builtPackages, member.Name)
		}
		if directory != "." {
			dependencies = slices.AppendSeq(slices.AppendSeq(dependencies, maps.Keys(member.Dependencies)), maps.Keys(member.DevDependencies))
		}
	}
	isBuiltPackage := func(module string) bool {
		return slices.ContainsFunc(builtPackages, func(name string) bool { return name != "" && strings.HasPrefix(module+"/", name+"/") })
	}
	found, testCount := slices.ContainsFunc(dependencies, isBuiltPackage), 0
	project.walk(maxProjectDepth+1, func(name string, isDirectory bool) {
		if found || isDirectory || testCount == maxScannedTests || !nodeTestPath().MatchString(name) {
			return
		}
		testCount++
		for _, match := range importedModule().FindAllStringSubmatch(project.readText(name), -1) {
			module := match[1]
			found = found || isBuiltPackage(module) || module[0] == '.' && refersToBuildOutput(project.enter(path.Dir(name)), module)
		}
	})
	return found
}

// refersToBuildOutput reports whether paths names a usual output directory that a .gitignore in or above t lists.
func refersToBuildOutput(t tree, paths string) bool {
	for _, match := range buildOutputPath().FindAllStringSubmatch(paths, -1) {
		for directory := t.directory; ; directory = path.Dir(directory) {
			for line := range strings.Lines(tree{t.files, directory}.readText(".gitignore")) {
				if path.Base(strings.TrimRight(line, "/* \r\n")) == match[1] && line[0] != '!' && line[0] != '#' {
					return true
				}
			}
			if directory == "." {
				break
			}
		}
	}
	return false
}
