package sandbox

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/orchestrator/orchestrator/internal/lazy"
	"github.com/orchestrator/orchestrator/internal/secret"
)

var (
	// installationMarkers identify a directory that contains an installation and nothing else, so all of it is mounted.
	installationMarkers = strings.Fields(`
		pyvenv.cfg conda-meta lib/python[23]* lib/pypy* lib/node_modules include/node pkg/tool lib/rustlib
		versions installs Cellar lib/jvm.cfg lib/ruby lib/*.jar tools/image`)
	// prefixPatterns match the subdirectories that are mounted of a prefix that has no installation marker.
	prefixPatterns = strings.Fields(`lib lib32 lib64 libexec share include *-linux-*`)
	// versionPatterns match the versions that pyenv, asdf, mise and rustup manage. Each can be a symbolic link.
	versionPatterns = strings.Fields(`versions/* installs/*/* toolchains/*`)
	// credentialFiles are the paths, relative to an installation, at which tools store credentials.
	credentialFiles = strings.Fields(`
		.env .netrc .npmrc etc/npmrc .condarc condarc .mambarc pip.conf .pypirc credentials credentials.toml
		conf/settings.xml gradle.properties init.d conda-meta/state etc/conda/activate.d .git/config var`)
)

const (
	// rehashHook makes pyenv fail a pip install when its shims are read-only, so it is masked like a credential file.
	rehashHook = "pyenv.d/exec/pip-rehash.bash"
	// maxWrapperBytes is the size of the largest script that is parsed as a wrapper.
	maxWrapperBytes = 12 << 10
	// maxPackagedWrapperBytes replaces it in /usr/bin and /usr/sbin, whose hundreds of longer scripts belong to the system.
	maxPackagedWrapperBytes = 1 << 10
	maxSymlinkDepth         = 40
)

// toolchainSet is what programs need from outside the system directories.
type toolchainSet struct {
	paths    []string          // directories and files to mount read-only
	symlinks map[string]string // path → target of each symbolic link on the way to them
	// secretFiles are the files beside the programs that are masked. redactedScripts maps the path
	// of each script that contains a credential to the text that is mounted in its place.
	secretFiles     []string
	redactedScripts map[string]string
}

// toolchainFinder follows symbolic links and wrapper scripts from a program to its installation.
type toolchainFinder struct {
	toolchainSet
	host     host
	realHome string
	visited  map[string]bool
	resolved map[string]string
}

// findToolchains returns what the programs in binDirs need, and the installations at roots.
func (h host) findToolchains(binDirs, roots []string) toolchainSet {
	f := toolchainFinder{
		host: h, symlinks: map[string]string{}, redactedScripts: map[string]string{}, visited: map[string]bool{}, resolved: map[string]string{},
	}
	f.realHome, _ = filepath.EvalSymlinks(h.home) // empty if the home directory does not exist
	for _, dir := range binDirs {
		f.addBinDir(dir)
	}
	for _, root := range roots {
		f.addInstallation(root)
	}
	// A link to a mounted directory is mounted too, because no link can be created inside another mount.
	for _, link := range slices.Sorted(maps.Keys(f.symlinks)) {
		if info, err := os.Stat(link); err == nil && info.IsDir() && f.visited["path "+f.resolvePath(link, 0)] {
			f.addPath(link)
		}
	}
	return f.toolchainSet
}

// FindInterpreterBinds returns the binds that the Python virtual environment at venv needs from outside itself.
func (s *Sandbox) FindInterpreterBinds(venv string) (binds []Bind) {
	for _, path := range s.host.findToolchains([]string{filepath.Join(venv, "bin")}, nil).paths {
		if !isWithin(path, venv) {
			binds = append(binds, Bind{Source: path})
		}
	}
	return binds
}

// markVisited records key and reports whether this is its first visit.
func (f *toolchainFinder) markVisited(key string) bool {
	first := !f.visited[key]
	f.visited[key] = true
	return first
}

// resolvePath is [filepath.EvalSymlinks] that records each link that it follows. It returns "" if path does not exist.
func (f *toolchainFinder) resolvePath(path string, depth int) string {
	if path == "/" {
		return path
	}
	if resolved, ok := f.resolved[path]; ok || depth > maxSymlinkDepth {
		return resolved
	}
	resolved := ""
	if parent := f.resolvePath(filepath.Dir(path), depth); parent != "" {
		resolved = filepath.Join(parent, filepath.Base(path))
		if target, err := os.Readlink(resolved); err == nil {
			f.symlinks[resolved] = target
			if !filepath.IsAbs(target) {
				target = filepath.Join(parent, target)
			}
			resolved = f.resolvePath(filepath.Clean(target), depth+1)
		} else if !errors.Is(err, syscall.EINVAL) { // EINVAL means that it exists and is not a link
			resolved = ""
		}
	}
	f.resolved[path] = resolved
	return resolved
}

// addPath mounts path under both its given and its resolved name.
func (f *toolchainFinder) addPath(path string) {
	resolved := f.resolvePath(path, 0)
	if resolved == "" || f.containsHome(resolved) {
		return
	}
	for _, name := range []string{path, resolved} {
		if !f.host.isSystem(name) && f.markVisited("path "+name) {
			f.paths = append(f.paths, name)
		}
	}
}

func (f *toolchainFinder) containsHome(dir string) bool {
	return isWithin(f.host.home, dir) || isWithin(f.realHome, dir)
}

// addBinDir adds a directory of PATH, its installation, and the targets of its links and wrapper scripts.
func (f *toolchainFinder) addBinDir(dir string) {
	resolved := f.resolvePath(dir, 0)
	if resolved == "" || f.containsHome(resolved) || exists(filepath.Join(dir, ".git")) {
		return
	}
	f.addPrefix(filepath.Dir(dir))
	f.addPrefix(filepath.Dir(resolved))
	f.addPath(dir)
	if !f.markVisited("bin " + resolved) {
		return
	}
	entries, _ := os.ReadDir(resolved) // an unreadable directory has no programs
	for _, entry := range entries {
		path := filepath.Join(resolved, entry.Name())
		if secret.IsSecretPath(entry.Name()) && !hasExecutableHeader(path) {
			f.secretFiles = append(f.secretFiles, path, filepath.Join(dir, entry.Name()))
		}
		if entry.Type().IsRegular() {
			f.resolved[path] = path
		}
		f.addProgram(path)
	}
}

// addProgram adds the executable at path, its installation and, if it is a wrapper script, the programs that it names.
func (f *toolchainFinder) addProgram(path string) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
		return
	}
	isPackaged := isWithin(path, "/usr/bin") || isWithin(path, "/usr/sbin")
	if (info.Size() <= maxPackagedWrapperBytes || info.Size() <= maxWrapperBytes && !isPackaged) && f.markVisited("wrapper "+path) {
		f.addWrappedPrograms(path)
	}
	f.addProgramFile(path)
}

// addProgramFile adds the file at path and the installation that contains it.
func (f *toolchainFinder) addProgramFile(path string) {
	resolved := f.resolvePath(path, 0)
	if resolved == "" || f.host.isSystem(resolved) || !f.markVisited("program "+resolved) {
		return
	}
	if project, _, ok := strings.Cut(resolved, "/node_modules/"); ok {
		f.addPath(project + "/node_modules")
	}
	dir := filepath.Dir(resolved)
	switch filepath.Base(dir) {
	case "bin", "sbin", "libexec":
		if f.addPrefix(filepath.Dir(dir)) {
			f.addBinDir(dir)
		}
	default:
		f.addPrefix(dir)
	}
	f.addPath(resolved)
}

// addPrefix adds all of prefix if it is an installation, and otherwise its library directories.
// It reports whether this call added either.
func (f *toolchainFinder) addPrefix(prefix string) bool {
	if !f.markVisited("prefix "+prefix) || !f.canBePrefix(prefix) {
		return false
	}
	if isInstallation(prefix) {
		f.addInstallation(prefix)
		return true
	}
	dirs := globAll(prefix, prefixPatterns)
	for _, dir := range dirs {
		f.addPath(dir)
	}
	return len(dirs) > 0
}

// canBePrefix rejects the system and home directories, and git repositories other than cloned version managers.
func (f *toolchainFinder) canBePrefix(dir string) bool {
	if f.host.isSystem(dir) || f.containsHome(dir) || filepath.Base(dir) == ".local" {
		return false
	}
	return !exists(filepath.Join(dir, ".git")) || len(globAll(dir, []string{"shims", "Cellar"})) > 0
}

func isInstallation(dir string) bool { return len(globAll(dir, installationMarkers)) > 0 }

// addInstallation adds root, and the versions in it that are links to other installations.
func (f *toolchainFinder) addInstallation(root string) {
	if !filepath.IsAbs(root) || !f.markVisited("installation "+root) {
		return
	}
	f.addPath(filepath.Clean(root))
	for _, version := range globAll(root, versionPatterns) {
		if resolved := f.resolvePath(version, 0); resolved != "" && !isWithin(resolved, f.resolvePath(root, 0)) {
			f.addBinDir(filepath.Join(resolved, "bin"))
		}
	}
}

// addWrappedPrograms adds the programs and installations that the script at path names. Data files are never added.
func (f *toolchainFinder) addWrappedPrograms(path string) {
	script, _ := os.ReadFile(path) // an unreadable file is not a script
	if !bytes.HasPrefix(script, []byte("#!")) {
		return
	}
	if redacted := redactScript(string(script)); redacted != string(script) {
		f.redactedScripts[f.resolvePath(path, 0)] = redacted
	}
	for _, target := range parseWrapper(string(script), f.resolvePath(path, 0), f.host.home) {
		isExcluded := slices.ContainsFunc([]string{"/etc", "/proc", "/dev", "/sys"}, func(dir string) bool { return isWithin(target, dir) })
		if isExcluded || !f.markVisited("word "+target) {
			continue
		}
		switch info, err := os.Stat(target); {
		case err != nil:
		case info.IsDir() && f.canBePrefix(target) && isInstallation(target):
			f.addInstallation(target)
		case !info.Mode().IsRegular():
		case interpretedProgram().MatchString(target):
			f.addProgramFile(target)
		case hasExecutableHeader(target):
			f.addProgram(target)
		}
	}
}

var (
	interpretedProgram = lazy.Regexp(`\.(jar|phar|pyz|[cm]js)$|/(bin|libexec|dist)/[^/]+\.(js|py|rb)$`)
	scriptDirectory    = lazy.Regexp(`\$\(dirname (-- )?(\$0|\$\{0\}|\$\(readlink -f \$0\)|\$\(realpath \$0\))\)|\$\{0%/\*\}`)
	quoteRemover       = strings.NewReplacer(`"`, "", "'", "")
	shellAssignment    = lazy.Regexp(`^\s*(?:export )?(\w+)=(\S+)\s*$`)
)

var credentialAssignment = lazy.Regexp(`((?:TOKEN|SECRET|PASSWORD|[A-Z]_KEY)=["']?|://[^/\s:@$]+:)[\w+][^\s"'$@;` + "`" + `]{5,}`)

// redactScript replaces the literal values of variables such as NPM_TOKEN, and the passwords in URLs.
func redactScript(script string) string {
	var redacted strings.Builder
	markers := []string{"TOKEN=", "SECRET=", "PASSWORD=", "_KEY=", "://"}
	for line := range strings.Lines(script) {
		// The substring search is much faster than the regexp, and rejects most lines.
		if slices.ContainsFunc(markers, func(marker string) bool { return strings.Contains(line, marker) }) {
			line = credentialAssignment().ReplaceAllString(line, "${1}REDACTED")
		}
		redacted.WriteString(line)
	}
	return redacted.String()
}

// parseWrapper returns the absolute paths in the text of a script that is stored at path. It expands
// ~, $HOME, the script's directory and variables with a literal value, and skips comments and sourced files.
func parseWrapper(script, path, home string) (paths []string) {
	variables := map[string]string{"HOME": home}
	lookUpVariable := func(name string) string {
		name, defaultValue, _ := strings.Cut(name, ":-")
		if value, ok := variables[name]; ok {
			return value
		}
		if strings.HasPrefix(defaultValue, "/") {
			return defaultValue
		}
		return "?" // makes the word a relative path
	}
	for line := range strings.Lines(strings.TrimPrefix(script, "#!")) {
		line = strings.TrimSpace(line)
		if !strings.Contains(line, "/") || line[0] == '#' || strings.HasPrefix(line, ". ") || strings.HasPrefix(line, "source ") {
			continue
		}
		line = strings.ReplaceAll(quoteRemover.Replace(line), "~/", home+"/")
		if strings.Contains(line, "$0") || strings.Contains(line, "${0") {
			line = scriptDirectory().ReplaceAllLiteralString(line, filepath.Dir(path))
		}
		line = os.Expand(line, lookUpVariable)
		if match := shellAssignment().FindStringSubmatch(line); match != nil {
			variables[match[1]] = match[2]
		}
		for word := range strings.FieldsFuncSeq(line, func(r rune) bool { return strings.ContainsRune(" \t=:;", r) }) {
			if filepath.IsAbs(word) {
				paths = append(paths, filepath.Clean(word))
			}
		}
	}
	return paths
}

// hasExecutableHeader reports whether the file at path is a script or a native executable.
func hasExecutableHeader(path string) bool {
	header := readHeader(path)
	return strings.HasPrefix(header, "#!") || isNativeHeader(header)
}

// IsNativeExecutable reports whether the file at path is in ELF or Mach-O format.
func IsNativeExecutable(path string) bool { return isNativeHeader(readHeader(path)) }

func isNativeHeader(header string) bool { return header == "\x7fELF" || header == "\xcf\xfa\xed\xfe" }

// readHeader returns the first four bytes of the file at path, or fewer if it is shorter or unreadable.
func readHeader(path string) string {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	header, _ := io.ReadAll(io.LimitReader(file, 4))
	return string(header)
}

// globAll returns the paths in dir that match one of patterns.
func globAll(dir string, patterns []string) (paths []string) {
	for _, pattern := range patterns {
		paths = append(paths, glob(dir, pattern)...)
	}
	return paths
}
