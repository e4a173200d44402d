package detect

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"

	"github.com/orchestrator/orchestrator/internal/lazy"
)

var goTestFile = lazy.Regexp(`_test\.go$`)

func detectGo(root tree) Commands {
	if root.enter("..").findUp("go.mod") != "" && !root.hasFileMatching(goTestFile()) { // a nested module of tools
		return Commands{}
	}
	modules := []string{"."}
	if work, err := modfile.ParseWork("go.work", []byte(root.readText("go.work")), nil); err == nil && len(work.Use) > 0 {
		modules = nil
		for _, use := range work.Use {
			modules = append(modules, path.Clean(use.Path))
		}
	}
	var found Commands
	var patterns []string
	for _, module := range modules {
		top, _, _ := strings.Cut(module, "/")
		if !root.enter(module).has("go.mod") || slices.Contains(skippedDirectories, top) {
			continue
		}
		patterns = append(patterns, quotePath("./"+path.Join(module, "...")))
		if root.enter(module).has("go.sum") && !root.has("vendor/modules.txt") {
			found.Setup = []string{"go mod download"}
		}
	}
	if len(patterns) > 0 {
		found.Checks = []string{"go test " + strings.Join(patterns, " ")}
	}
	return found
}

func detectCargo(root tree) Commands {
	if !root.has("Cargo.toml") {
		return Commands{}
	}
	check := "cargo test --offline"
	if isMember := root.enter("..").findUp("Cargo.toml") != ""; !isMember {
		check += " --workspace"
	}
	return Commands{Setup: []string{"cargo fetch"}, Checks: []string{check}}
}

var jvmManifests = []string{"pom.xml", "settings.gradle", "settings.gradle.kts", "build.gradle", "build.gradle.kts"}

// detectJVM returns setup commands that run the tests, because Maven and Gradle download their test
// runners only then.
func detectJVM(root tree) Commands {
	switch {
	case root.has("pom.xml"):
		mvn := selectWrapper(root, "mvnw", ".mvn/wrapper/maven-wrapper.properties", "mvn") + " -B -q"
		return Commands{Setup: []string{mvn + " test -Dmaven.test.failure.ignore"}, Checks: []string{mvn + " --offline test"}}
	case root.has(jvmManifests...):
		gradle := selectWrapper(root, "gradlew", "gradle/wrapper/gradle-wrapper.jar", "gradle") + " --no-daemon"
		return Commands{
			// The second command makes setup fail for a build error, and not for a failing test.
			Setup:  []string{gradle + " -q test --continue || " + gradle + " -q testClasses"},
			Checks: []string{gradle + " --offline cleanTest test"},
		}
	}
	return Commands{}
}

// selectWrapper returns the command that runs the nearest script called wrapper, or installed if there
// is none or it lacks supportFile. A script that was committed on Windows is not executable.
func selectWrapper(project tree, wrapper, supportFile, installed string) string {
	directory := project.findUp(wrapper)
	if directory == "" || !project.enter(directory).has(supportFile) {
		return installed
	}
	if !project.enter(directory).isExecutable(wrapper) {
		return "bash " + directory + "/" + wrapper
	}
	return directory + "/" + wrapper
}

var (
	cmakeProject    = lazy.Regexp(`(?im)^\s*project\s*\(`)
	cmakeTesting    = lazy.Regexp(`(?i)\b(enable_testing|add_test)\s*\(|include\s*\(\s*CTest|add_subdirectory\s*\(\s*"?tests?\b`)
	cmakeTestOption = lazy.Regexp(`(?m)^\s*(?i:option)\s*\(\s*(\w*(?:BUILD|ENABLE|WITH)_(?:UNIT_?)?TEST(?:S|ING)?)\s`)
)

func detectCMake(root tree) Commands {
	text := root.readText("CMakeLists.txt")
	if !cmakeProject().MatchString(text) || !cmakeTesting().MatchString(text) {
		return Commands{}
	}
	// Without the variable, CMake 4 rejects a project or a dependency that declares a minimum version below 3.5.
	configure := []string{"cmake -S . -B build -DCMAKE_POLICY_VERSION_MINIMUM=3.5"}
	for _, match := range cmakeTestOption().FindAllStringSubmatch(text, -1) {
		configure = append(configure, "-D"+match[1]+"=ON")
	}
	// Configuring in setup downloads what FetchContent declares. The check configures again to see new files.
	command := strings.Join(slices.Compact(configure), " ")
	return Commands{
		Setup: []string{command},
		Checks: []string{command + " -DFETCHCONTENT_UPDATES_DISCONNECTED=ON && cmake --build build --parallel 4" +
			" && ctest --test-dir build --output-on-failure --no-tests=error"},
	}
}
