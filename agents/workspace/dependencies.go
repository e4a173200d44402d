package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/agents/sandbox"
	"github.com/orchestrator/orchestrator/internal/git"
	"github.com/orchestrator/orchestrator/internal/lazy"
)

// artifactPatterns match the by-products of tools. They are never committed, even without a .gitignore.
var artifactPatterns = strings.Fields(`
	__pycache__/ *.pyc .pytest_cache/ .mypy_cache/ .ruff_cache/ .hypothesis/ .tox/ *.egg-info/ .coverage
	node_modules .venv .DS_Store`)

// dependencies are the untracked files that checks need. Forks share the slices, which are immutable after the installation.
type dependencies struct {
	commit     string   // the commit whose dependencies these are
	isUpdated  bool     // InstallDependencies replaced those of Open
	home       string   // the directory of what setup installed outside the checkout
	setupFiles []string // the paths that setup created in the checkout
	setupCopy  string   // the directory that has an unmodified copy of setupFiles
	buildDirs  []string // build directories that are too slow to regenerate for each check
	mounts     []mount
	goWarm     sandbox.Warm
	// goModule is the module of an isolated workspace, of which the user's cache may have later releases.
	goModule string
}

// mount is a node_modules directory, virtual environment or submodule that is stored outside the checkout and mounted in it.
type mount struct {
	name, source string
	interpreter  []sandbox.Bind
	fromUser     bool // source is in the user's checkout
}

// completeDependencies mounts from the user's checkout what setup did not install, and warms Go's build cache.
func (w *Workspace) completeDependencies(ctx context.Context, ranSetup bool) error {
	entries, err := w.listEntries(ctx, w.head.commit)
	if err != nil {
		return err
	}
	w.deps.commit = w.head.commit
	w.addUserDependencies(entries)
	if err := w.writeExcludes(); err != nil {
		return err
	}
	if ranSetup {
		if err := w.checkOutRevision(ctx, w.head); err != nil {
			return err
		}
		if err := w.saveSetupFiles(); err != nil {
			return err
		}
	}
	if !slices.ContainsFunc(entries, func(e entry) bool { return path.Base(e.Path) == "go.mod" }) {
		return nil
	}
	if w.opts.Isolated && w.opts.Source != "" {
		if w.deps.goModule, err = w.readModulePath(ctx, w.head.commit, "go.mod"); err != nil {
			return err
		}
	}
	c, err := w.configureCommand(ctx, sandbox.Command{Install: true})
	if err == nil {
		w.deps.goWarm, err = w.opts.Sandbox.WarmGo(ctx, c, listNestedModules(entries)...)
	}
	return err
}

// maxWarmModules bounds the modules in subdirectories that are compiled before the first check.
const maxWarmModules = 20

var sampleDirectory = lazy.Regexp(`(^|/)(testdata|vendor|_?examples?|samples|bench|benchmarks)/`)

// listNestedModules returns the subdirectories that hold a Go module, other than samples and fixtures.
func listNestedModules(entries []entry) (modules []string) {
	for _, e := range entries {
		if dir, found := strings.CutSuffix(e.Path, "/go.mod"); found && len(modules) < maxWarmModules && !sampleDirectory().MatchString(e.Path) {
			modules = append(modules, dir)
		}
	}
	return modules
}

func (w *Workspace) writeExcludes() error {
	return os.WriteFile(filepath.Join(w.gitDir(), "info", "exclude"), []byte(w.deps.formatExcludes()), 0o644)
}

var moduleDirective = lazy.Regexp(`(?m)^module\s+"?([\w./~-]+)`)

// readModulePath returns the module path in the go.mod file called name, or "" if it has none.
func (w *Workspace) readModulePath(ctx context.Context, commit, name string) (string, error) {
	texts, err := readObjects(ctx, w.git, []string{commit + ":" + name})
	if match := moduleDirective().FindStringSubmatch(texts[0]); match != nil {
		return match[1], err
	}
	return "", err
}

// getGoWarmSet returns the entries of the user's Go build cache that commands start with. For a module that
// the change created, these are only the standard test packages, because its code must not write to that cache.
func (w *Workspace) getGoWarmSet(ctx context.Context) (sandbox.Warm, error) {
	if w.deps.goWarm != (sandbox.Warm{}) || !exists(filepath.Join(w.Dir(), "go.mod")) {
		return w.deps.goWarm, nil
	}
	emptyDir := filepath.Join(w.root, "empty")
	if err := os.MkdirAll(emptyDir, 0o755); err != nil {
		return sandbox.Warm{}, err
	}
	return w.opts.Sandbox.WarmGo(ctx, sandbox.Command{Dir: emptyDir})
}

// addSubmodules mounts each submodule that the user has fetched, at the commit that the index records.
func (w *Workspace) addSubmodules(ctx context.Context) error {
	if w.source.root == "" || !w.opts.Sandbox.Remaps() || !exists(filepath.Join(w.Dir(), ".gitmodules")) {
		return nil
	}
	out, err := w.git.Run(ctx, "ls-files", "--stage", "-z")
	for _, record := range git.SplitFields(out) {
		header, name, _ := strings.Cut(record, "\t")
		commit, isSubmodule := strings.CutPrefix(strings.TrimSuffix(header, " 0"), "160000 ")
		source := filepath.Join(w.source.root, name)
		if !isSubmodule || !exists(filepath.Join(source, ".git")) {
			continue
		}
		submodule, err := Open(ctx, Options{Source: source, Commit: commit, Root: w.root})
		if err != nil {
			return fmt.Errorf("submodule %s (try git submodule update): %w", name, err)
		}
		// The submodule is removed with w.root, and needs no git directory.
		if err := errors.Join(submodule.lock.Close(), os.Remove(filepath.Join(submodule.Dir(), ".git"))); err != nil {
			return err
		}
		w.deps.mounts = append(w.deps.mounts, mount{name: name, source: submodule.Dir()})
	}
	return err
}

func isVenv(dir string) bool { return exists(filepath.Join(dir, "pyvenv.cfg")) }

// addUserDependencies mounts the directories that the user has installed beside the manifests in entries.
func (w *Workspace) addUserDependencies(entries []entry) {
	venvNames := []string{".venv", "venv", "env"}
	names := append([]string{"node_modules"}, venvNames...)
	for _, e := range entries {
		switch dir, name := path.Split(e.Path); name {
		case "package.json":
			names = append(names, dir+"node_modules")
		case "pyproject.toml", "setup.py", "requirements.txt":
			for _, venv := range venvNames {
				names = append(names, dir+venv)
			}
		case "Cargo.toml":
			if !isTracked(entries, dir+"target") {
				w.deps.buildDirs = append(w.deps.buildDirs, dir+"target")
			}
		}
	}
	for _, name := range names {
		source := filepath.Join(w.source.root, name)
		isInstalled := w.source.root != "" && (isVenv(source) || path.Base(name) == "node_modules" && exists(source))
		if isInstalled && !slices.Contains(w.deps.listPaths(), name) && !isTracked(entries, name) {
			w.deps.mounts = append(w.deps.mounts, mount{name, source, w.opts.Sandbox.FindInterpreterBinds(source), true})
		}
	}
}

// mountDependencies returns the binds for the mounts. If the sandbox cannot remap paths, it creates symbolic links.
func (w *Workspace) mountDependencies() (binds []sandbox.Bind, err error) {
	for _, m := range w.deps.mounts {
		if info, err := statFile(w.Dir(), path.Dir(m.name)); err != nil || !info.IsDir() {
			continue // the change removed the parent directory
		}
		hostPath := filepath.Join(w.Dir(), m.name)
		if info, statErr := os.Lstat(hostPath); statErr == nil && (!info.IsDir() || !w.opts.Sandbox.Remaps()) {
			err = errors.Join(err, sandbox.RemoveAll(hostPath))
		}
		binds = append(binds, sandbox.Bind{Source: m.source, Target: filepath.Join(w.SandboxDir(), m.name), Access: sandbox.Throwaway})
		binds = append(binds, m.interpreter...)
		if !w.opts.Sandbox.Remaps() {
			err = errors.Join(err, os.Symlink(m.source, hostPath))
		}
	}
	return binds, err
}

// buildDependencyEnv puts the virtual environments that setup created at the start of PATH, and the user's at the end.
func (w *Workspace) buildDependencyEnv() []string {
	var prefix, suffix []string
	for _, name := range w.deps.setupFiles {
		if isVenv(filepath.Join(w.Dir(), name)) {
			prefix = append(prefix, filepath.Join(w.SandboxDir(), name, "bin"))
		}
	}
	for _, m := range w.deps.mounts {
		switch binDir := filepath.Join(w.SandboxDir(), m.name, "bin"); {
		case !isVenv(m.source):
		case m.fromUser:
			suffix = append(suffix, binDir)
		default:
			prefix = append(prefix, binDir)
		}
	}
	env := []string{"PATH=" + w.opts.Sandbox.BuildPath(w.deps.home, prefix, suffix)}
	if !w.opts.Sandbox.Remaps() { // an editable install refers to another checkout, so this one must precede it
		env = append(env, "PYTHONPATH="+filepath.Join(w.Dir(), "src")+":"+w.Dir())
	}
	return env
}

func (d *dependencies) listPaths() []string {
	names := slices.Concat(d.setupFiles, d.buildDirs)
	for _, m := range d.mounts {
		names = append(names, m.name)
	}
	return names
}

var patternMetacharacter = lazy.Regexp(`[\\*?\[ ]`)

func (d *dependencies) listPatterns() (patterns []string) {
	for _, name := range d.listPaths() {
		patterns = append(patterns, "/"+patternMetacharacter().ReplaceAllString(name, `\$0`))
	}
	return patterns
}

func (d *dependencies) formatExcludes() string {
	return strings.Join(slices.Concat(artifactPatterns, d.listPatterns()), "\n") + "\n"
}

// formatExcludeFlags returns the dependencies as --exclude flags, which no .gitignore can override.
func (d *dependencies) formatExcludeFlags() (flags []string) {
	for _, pattern := range d.listPatterns() {
		flags = append(flags, "--exclude="+pattern)
	}
	return flags
}
