package workspace

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/internal/git"
	"github.com/orchestrator/orchestrator/internal/lazy"
	"github.com/orchestrator/orchestrator/specs"
)

// resolver is a command that updates a lock file for a changed manifest and downloads the new dependencies.
type resolver struct {
	manifest string
	marker   string // the command runs in the nearest directory, from the manifest's upward, that has this file
	command  string
}

var resolvers = []resolver{
	{"go.mod", "go.mod", "go mod tidy && { test ! -f vendor/modules.txt || go mod vendor; }"},
	{"Cargo.toml", "Cargo.toml", "cargo fetch"},
	{"package.json", "pnpm-lock.yaml", "pnpm install --no-frozen-lockfile"},
	{"package.json", "yarn.lock", "YARN_ENABLE_IMMUTABLE_INSTALLS=false yarn install"},
	{"package.json", "bun.lock", "bun install"},
	{"package.json", "bun.lockb", "bun install"},
	{"package.json", "package-lock.json", "npm install"},
	{"pyproject.toml", "uv.lock", "uv sync"},
	{"pyproject.toml", "poetry.lock", "poetry lock"},
	{"pyproject.toml", "pdm.lock", "pdm lock --update-reuse"},
	{"Gemfile", "Gemfile.lock", "bundle lock"},
}

// listResolverCommands returns the commands that resolve the dependencies of manifests.
func listResolverCommands(entries []entry, manifests []string) (commands []string) {
	for _, manifest := range manifests {
		for _, r := range resolvers {
			if r.manifest != path.Base(manifest) {
				continue
			}
			marker, found := findNearestFile(entries, manifest, r.marker)
			if !found {
				continue
			}
			command := r.command
			if dir := path.Dir(marker); dir != "." {
				command = "cd " + quoteWord("./"+dir) + " && " + command
			}
			commands = append(commands, command)
			break
		}
	}
	slices.Sort(commands)
	return slices.Compact(commands)
}

// findNearestFile returns the path of the file called name in the innermost directory that contains start.
func findNearestFile(entries []entry, start, name string) (string, bool) {
	for dir := path.Dir(start); ; dir = path.Dir(dir) {
		if _, found := findEntry(entries, path.Join(dir, name)); found || dir == "." {
			return path.Join(dir, name), found
		}
	}
}

var (
	missingDependency = lazy.Regexp(`(?i)ModuleNotFoundError|ImportError|No module named|GOPROXY=off|go\.sum|updates to go\.mod|` +
		`inconsistent vendoring|offline|no matching package|lock ?file|not found|PackageNotFound|could not resolve`)
	missingGoPackage = lazy.Regexp(`(?:no required module provides|module providing) package ([\w-]+\.[\w./~-]+)`)
)

// FindNewDependencies returns the manifests of commit whose dependencies are not installed and can explain failures,
// which are failed checks of commit. It returns nil if [Workspace.InstallDependencies] has no command to install them.
func (w *Workspace) FindNewDependencies(ctx context.Context, commit string, failures []specs.Check) ([]string, error) {
	w.mu.Lock()
	installed := cmp.Or(w.deps.commit, w.base.commit)
	w.mu.Unlock()
	changes, err := w.listChanges(ctx, installed, commit)
	if err != nil {
		return nil, err
	}
	rev, entries, err := w.View(commit).loadEntries(ctx)
	if err != nil {
		return nil, err
	}
	var output strings.Builder
	for _, failure := range failures {
		output.WriteString(failure.Output)
	}
	var manifests []string
	for _, c := range changes {
		switch kind, _ := c.classifyConfig(); {
		case c.isDeleted():
		case kind == specs.ChangesDependencies, c.changesNodeDependencies():
			manifests = append(manifests, c.path)
		case kind == specs.ChangesManifest && missingDependency().MatchString(output.String()):
			manifests = append(manifests, c.path)
		case path.Ext(c.path) == ".go": // go mod tidy derives go.mod from the imports
			manifest, found := findNearestFile(entries, c.path, "go.mod")
			modulePath, err := w.readModulePath(ctx, rev.commit, manifest)
			if err != nil {
				return nil, err
			}
			if found && importsMissingModule(c.after.text, modulePath, output.String()) {
				manifests = append(manifests, manifest)
			}
		}
	}
	if len(w.opts.Setup) == 0 && len(listResolverCommands(entries, manifests)) == 0 {
		return nil, nil
	}
	slices.Sort(manifests)
	return slices.Compact(manifests), nil
}

// importsMissingModule reports whether output names a missing package that source imports from outside modulePath.
func importsMissingModule(source, modulePath, output string) bool {
	return slices.ContainsFunc(missingGoPackage().FindAllStringSubmatch(output, -1), func(match []string) bool {
		return strings.Contains(source, `"`+match[1]+`"`) && !strings.HasPrefix(match[1], modulePath+"/")
	})
}

// Installation is the result of [Workspace.InstallDependencies].
type Installation struct {
	// Files are the manifests, lock files and vendored files that the commands changed. A deleted file is nil.
	Files map[string][]byte `json:"files,omitempty"`
	// Failures are the commands that failed.
	Failures []specs.Check `json:"failures,omitempty"`
	// Installed means that the workspace now uses the new dependencies.
	Installed bool `json:"installed"`
}

// InstallDependencies updates the lock files of manifests and runs Options.Setup on commit, with the network. The files
// of commit can run code during the installation, so call it only with the user's permission. If it succeeds, later
// commands and forks of w use the new dependencies. Pass Installation.Files to [Workspace.CommitInstallation].
func (w *Workspace) InstallDependencies(ctx context.Context, commit string, manifests []string) (Installation, error) {
	rev, entries, err := w.View(commit).loadEntries(ctx)
	if err != nil {
		return Installation{}, err
	}
	defer w.mu.Unlock()
	if err := w.lockFiles(ctx); err != nil {
		return Installation{}, err
	}
	// The installer's directory holds the new dependencies, so it is removed only with the origin.
	installer, err := w.createFork(ctx, rev, dependencies{isUpdated: true})
	if err != nil {
		return Installation{}, err
	}
	installation, err := installer.runInstallation(ctx, listResolverCommands(entries, manifests))
	if err != nil || !installation.Installed {
		return installation, errors.Join(err, installer.Close())
	}
	if err := w.removePaths(w.deps.setupFiles); err != nil {
		return installation, err
	}
	w.deps = installer.deps
	return installation, errors.Join(w.writeExcludes(), w.restoreSetupFiles(ctx))
}

// runInstallation runs resolverCommands and then Options.Setup, which can succeed even if a resolver failed.
func (w *Workspace) runInstallation(ctx context.Context, resolverCommands []string) (installation Installation, err error) {
	if err := w.addSubmodules(ctx); err != nil {
		return installation, err
	}
	for _, commands := range [][]string{resolverCommands, w.opts.Setup} {
		if len(commands) == 0 {
			continue
		}
		err := w.runSetupCommands(ctx, commands)
		installation.Installed = err == nil
		if failure, ok := errors.AsType[*SetupError](err); ok {
			installation.Failures = append(installation.Failures, failure.Check)
		} else if err != nil {
			return installation, err
		}
	}
	if !installation.Installed {
		return installation, nil
	}
	if installation.Files, err = w.readChangedDependencyFiles(ctx); err != nil {
		return installation, err
	}
	if err := w.collectSetupFiles(ctx); err != nil {
		return installation, err
	}
	w.deps.setupFiles = slices.DeleteFunc(w.deps.setupFiles, isGoDependencyFile)
	return installation, w.completeDependencies(ctx, true)
}

func isGoDependencyFile(name string) bool {
	return path.Base(name) == "go.sum" || strings.Contains("/"+name, "/vendor/")
}

// readChangedDependencyFiles returns the modified manifests and lock files, and the new files that Go requires.
func (w *Workspace) readChangedDependencyFiles(ctx context.Context) (map[string][]byte, error) {
	out, err := w.git.Run(ctx, "ls-files", "-z", "-t", "--modified", "--others", "--exclude-standard")
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	for _, record := range git.SplitFields(out) {
		tag, name, _ := strings.Cut(record, " ")
		isTrackedManifest := tag != "?" && isDependencyFile(name)
		if !isTrackedManifest && !isGoDependencyFile(name) {
			continue
		}
		switch info, err := statFile(w.Dir(), name); {
		case err != nil:
			files[name] = nil
		case info.Mode().IsRegular():
			if files[name], err = os.ReadFile(filepath.Join(w.Dir(), name)); err != nil {
				return nil, err
			}
		}
	}
	return files, nil
}

// UpdatedDependencies returns the commit that [Workspace.InstallDependencies] last installed, or "" if there is none.
func (w *Workspace) UpdatedDependencies() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.deps.isUpdated {
		return ""
	}
	return w.deps.commit
}

// CommitInstallation returns a child of commit with files, which is Installation.Files, or commit if files is empty.
func (w *Workspace) CommitInstallation(ctx context.Context, commit string, files map[string][]byte) (string, error) {
	rev, err := w.resolveCommit(ctx, commit)
	if err != nil {
		return "", err
	}
	edits := map[string]treeEdit{}
	for name, content := range files {
		edits[name] = treeEdit{mode: regularMode, content: string(content)}
		if content == nil {
			edits[name] = treeEdit{mode: absentMode}
		}
	}
	locked, err := w.deriveCommit(ctx, rev, edits, "Update the lock files for the new dependencies")
	w.mu.Lock()
	defer w.mu.Unlock()
	if err == nil && w.deps.commit == rev.commit {
		w.deps.commit = locked
	}
	return locked, err
}
