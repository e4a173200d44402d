package workspace

import (
	"context"
	"encoding/json"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/internal/lazy"
	"github.com/orchestrator/orchestrator/specs"
)

const testConfigNames = `conftest\.py \.?pytest\.(ini|toml) tox\.ini noxfile\.py setuptests\..* \.mocharc.* nextest\.toml \.rspec
	phpunit\.xml.* (jest|vitest|playwright|cypress|karma|ava)\.(conf|config|setup|workspace)\..*`

var (
	testConfigPath = matchNames(testConfigNames)
	dependencyPath = matchNames(`go\.sum package-lock\.json npm-shrinkwrap\.json pnpm-(lock|workspace)\.yaml
		(yarn|bun|cargo|poetry|uv|pdm|pipfile|gemfile|composer)\.lockb? (.*-)?(requirements|constraints)([-_./].*)?\.(txt|in)
		pipfile gemfile composer\.json environment\.ya?ml pom\.xml .*\.gradle(\.kts)? libs\.versions\.toml
		\.gitmodules (node_modules|\.venv)(/.*)?`)
	manifestPath = matchNames(`package\.json go\.mod pyproject\.toml cargo\.toml setup\.py`)
)

// protectedPaths match the paths, in lower case, to which any change is a concern.
var protectedPaths = []struct {
	pattern func() *regexp.Regexp
	kind    specs.ConcernKind
}{
	{lazy.Regexp(`(^|/)orchestrator\.ya?ml$|^\.orchestrator(/|$)`), specs.ChangesSettings},
	{lazy.Regexp(`^\.(github|gitea|forgejo)/(workflows|actions)(/|$)`), specs.ChangesCI},
	{lazy.Regexp(`^(\.?ci|\.circleci|\.buildkite|\.woodpecker|\.husky|\.githooks)(/|$)`), specs.ChangesCI},
	{matchNames(`\.gitlab-ci\.yml \.travis\.yml \.drone\.yml \.woodpecker\.yml azure-pipelines\.yml bitbucket-pipelines\.yml
		jenkinsfile codeowners \.pre-commit-config\.yaml \.gitattributes \.envrc`), specs.ChangesCI},
	{testConfigPath, specs.ChangesCheckConfig},
	{matchNames(`(gnu)?makefile .*\.mk \.?justfile taskfile\.ya?ml rakefile magefile\.go cmakelists\.txt gradlew mvnw
		setup\.cfg \.coveragerc \.?mypy\.ini \.?ruff\.toml \.flake8 \.?pylintrc (vite|babel|eslint)\.(conf|config|setup|workspace)\..*
		\.(babelrc|eslintrc|eslintignore|nycrc|npmrc|yarnrc).* tsconfig.*\.json \.golangci\..* go\.work
		build\.rs rust-toolchain.* \.?clippy\.toml \.cargo/config.* \.python-version \.nvmrc \.tool-versions`), specs.ChangesCheckConfig},
	{matchNames(`(site|user)customize(\.py|/.*) .*\.pth .*\.pyc .*\.(dist|egg)-info/entry_points\.txt __mocks__/.*`),
		specs.OverridesTestRunner},
	{matchNames(`_?pytest\.py _?pytest/__(init|main)__\.py unittest\.py unittest/__(init|main)__\.py`), specs.OverridesTestRunner},
	{lazy.Regexp(`^(src/|tests?/)?(doctest|pluggy|nose2?|coverage|mypy|ruff|flake8)(\.py|/__(init|main)__\.py)$`), specs.OverridesTestRunner},
	{dependencyPath, specs.ChangesDependencies},
	{lazy.Regexp(`^vendor/`), specs.ChangesDependencies},
}

// classifyProtectedPath returns the concern about any change to the file called name, or "".
func classifyProtectedPath(name string) specs.ConcernKind {
	name = strings.ToLower(name)
	for _, protected := range protectedPaths {
		if protected.pattern().MatchString(name) {
			return protected.kind
		}
	}
	return ""
}

// matchNames returns a regexp for paths that end in one of the space-separated patterns. In them, .* stops at a slash.
func matchNames(patterns string) func() *regexp.Regexp {
	return lazy.Regexp(`(^|/)(` + strings.ReplaceAll(strings.Join(strings.Fields(patterns), "|"), ".*", "[^/]*") + `)$`)
}

func isDependencyFile(name string) bool {
	name = strings.ToLower(name)
	return dependencyPath().MatchString(name) || manifestPath().MatchString(name)
}

// FindConcerns returns the reasons why a maintainer must review the change from the base to commit before it is merged:
// it deletes, skips or alters existing tests, or edits CI, orchestrator's settings, dependencies, or the scripts and
// configuration of checkCommands. Adding tests or test cases is not a concern. There is at most one concern for each file.
//
// It analyzes the text and runs nothing, so it prefers false positives, and cannot detect every way to defeat a test.
func (w *Workspace) FindConcerns(ctx context.Context, commit string, checkCommands []string) ([]specs.Concern, error) {
	changes, err := w.listChanges(ctx, w.base.commit, commit)
	if err != nil || len(changes) == 0 {
		return nil, err
	}
	baseEntries, err := w.listEntries(ctx, w.base.commit)
	if err != nil {
		return nil, err
	}
	scripts, _, err := w.findCheckScripts(ctx, checkCommands, baseEntries)
	if err != nil {
		return nil, err
	}
	var concerns []specs.Concern
	for _, c := range changes {
		if kind, detail := c.classifyChange(scripts, baseEntries); kind != "" {
			concerns = append(concerns, specs.Concern{Path: c.path, Kind: kind, Detail: detail})
		}
	}
	return concerns, nil
}

// classifyChange returns the concern about c, if any. scripts are the names that the checks run.
func (c *change) classifyChange(scripts []string, baseEntries []entry) (kind specs.ConcernKind, detail string) {
	if kind, detail := c.classifyConfig(); kind != "" {
		return kind, detail
	}
	if isInvoked(scripts, c.path) && (!IsTest(c.path) || !IsCode(c.path)) {
		return specs.ChangesCheckScript, ""
	}
	return c.classifyTestChange(baseEntries)
}

var (
	// metadataLine matches the lines of a manifest that affect neither checks nor dependencies.
	metadataLine   = lazy.Regexp(`(?m)^[ \t]*(#.*|//.*|(description|readme|license|keywords|authors) *=.*)?\r?\n`)
	projectVersion = lazy.Regexp(`(?m)^(\[(?:project|package|tool\.poetry)\]\r?\n(?:[^\[\n].*\n)*?)version *=.*\n`)
	// metadataKeys are the keys of package.json that affect neither checks nor dependencies.
	metadataKeys = strings.Fields(`name version description keywords author contributors license homepage repository bugs files bin private`)
)

// classifyConfig returns the concern about c if it changes a protected path or a manifest.
func (c *change) classifyConfig() (kind specs.ConcernKind, detail string) {
	if kind := classifyProtectedPath(c.path); kind != "" {
		return kind, ""
	}
	isNewEmptyModule := c.path == "go.mod" && c.isAdded() &&
		!strings.Contains(c.after.text, "require") && !strings.Contains(c.after.text, "ignore")
	switch {
	case !manifestPath().MatchString(strings.ToLower(c.path)) || isNewEmptyModule:
		return "", ""
	case path.Base(c.path) == "package.json":
		return c.classifyPackageJSON()
	case !c.isAdded() && !c.isDeleted() && stripMetadata(c.before.text) == stripMetadata(c.after.text):
		return "", ""
	}
	return specs.ChangesManifest, ""
}

func stripMetadata(manifest string) string {
	return projectVersion().ReplaceAllString(metadataLine().ReplaceAllString(manifest+"\n", ""), "$1")
}

func (c *change) classifyPackageJSON() (kind specs.ConcernKind, detail string) {
	keys, ok := c.listChangedKeys()
	if !ok {
		return specs.ChangesCheckConfig, ""
	}
	for _, key := range keys {
		switch {
		case slices.Contains(metadataKeys, key):
		case isDependencyKey(key):
			kind = specs.ChangesDependencies
		default:
			return specs.ChangesCheckConfig, key
		}
	}
	return kind, ""
}

func isDependencyKey(key string) bool { return strings.HasSuffix(strings.ToLower(key), "dependencies") }

func (c *change) changesNodeDependencies() bool {
	if path.Base(c.path) != "package.json" {
		return false
	}
	keys, _ := c.listChangedKeys()
	return slices.ContainsFunc(keys, isDependencyKey)
}

// listChangedKeys returns the top-level keys of a JSON object whose values differ. ok is false if a version is not an object.
func (c *change) listChangedKeys() (keys []string, ok bool) {
	var before, after map[string]json.RawMessage
	if !c.isAdded() && json.Unmarshal([]byte(c.before.text), &before) != nil || json.Unmarshal([]byte(c.after.text), &after) != nil {
		return nil, false
	}
	for _, key := range slices.Concat(slices.Sorted(maps.Keys(before)), slices.Sorted(maps.Keys(after))) {
		oldValue, _ := json.Marshal(before[key]) // only compacts valid JSON
		newValue, _ := json.Marshal(after[key])
		if string(oldValue) != string(newValue) {
			keys = append(keys, key)
		}
	}
	return keys, true
}
