package sandbox

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/orchestrator/orchestrator/internal/lazy"
)

// firstDataDescriptor is the descriptor of the first element of commandLine.data. The supervisor uses 3 and 4.
const firstDataDescriptor = 5

// unprivilegedID is the user ID to which root is mapped for Command.Unprivileged.
const unprivilegedID = "1000"

// commandLine is a program with its arguments, and the texts that it reads from inherited file descriptors.
type commandLine struct {
	args []string
	data []string
}

func (l *commandLine) add(args ...string) { l.args = append(l.args, args...) }

// addFile mounts a read-only file with the given content at target.
func (l *commandLine) addFile(target, content string) { l.addData("--ro-bind-data", target, content) }

func (l *commandLine) addData(option, target, content string) {
	l.add(option, strconv.Itoa(firstDataDescriptor+len(l.data)), target)
	l.data = append(l.data, content)
}

// addSystemPath copies the host's path if it is a file, and otherwise mounts it read-only.
// Bubblewrap parses the table of all earlier mounts for each mount, so a small copy is faster.
func (l *commandLine) addSystemPath(path string) {
	if content, err := os.ReadFile(path); err == nil {
		l.addData("--file", path, string(content))
	} else {
		l.add("--ro-bind-try", path, path)
	}
}

// buildBubblewrapCommand builds a root file system that contains only the system paths and binds.
func (s *Sandbox) buildBubblewrapCommand(c Command, binds []Bind) (line commandLine, err error) {
	// As process 1 the supervisor cannot be signalled from inside, and the kernel
	// kills every other process before it reports the supervisor's exit.
	line.add(s.bwrap, "--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session", "--as-pid-1")
	if c.Network {
		line.add("--share-net")
	}
	line.add("--proc", "/proc", "--dev", "/dev")
	for _, dir := range []string{"/tmp", "/var/tmp", "/dev/shm", s.host.home} {
		if s.sizedTmpfs {
			line.add("--size", strconv.Itoa(s.opts.MemoryMB<<20))
		}
		line.add("--tmpfs", dir)
	}
	line.add("--tmpfs", "/etc")
	changesUser := c.Unprivileged && os.Geteuid() == 0
	for _, path := range s.host.system {
		switch target, err := os.Readlink(path); {
		case changesUser && path == "/etc/passwd":
			line.add("--unshare-user", "--uid", unprivilegedID)
			line.addFile(path, fmt.Sprintf("sandbox:x:%s:0::%s:%s\n", unprivilegedID, s.host.home, s.bash))
		case err == nil && filepath.Dir(path) == "/":
			line.add("--symlink", target, path)
		default:
			line.addSystemPath(path)
		}
	}
	binds = sortBinds(binds)
	for i, b := range binds {
		outer, name, ok := findEnclosingBind(binds[:i], b.Target)
		if ok && outer.Access == Writable && containsSymlink(outer.Source, name) {
			return line, fmt.Errorf("cannot mount %s: its path contains a symbolic link", b.Target)
		}
		s.addMount(&line, b)
	}
	s.addSymlinks(&line, c, binds)
	for _, path := range s.listMaskedPaths(c, binds) {
		s.addMask(&line, binds, path)
	}
	for path, text := range s.host.toolchains().redactedScripts {
		for _, target := range s.listMountedPaths(binds, path) {
			line.add("--perms", "0555")
			line.addFile(target, text)
		}
	}
	if _, _, covered := findEnclosingBind(binds, c.Dir); !covered && !s.host.isSystem(c.Dir) && !isWithin(c.Dir, s.host.home) {
		line.add("--symlink", c.At, c.Dir)
	}
	if c.isReusable {
		err = s.addProtectedSupervisor(&line)
	}
	if c.At != "/etc" {
		line.add("--remount-ro", "/etc") // it has the copies of system files
	}
	line.add("--chdir", c.At, "--")
	return line, err
}

// addSymlinks recreates the symbolic links to toolchains that no mount contains or replaces.
func (s *Sandbox) addSymlinks(line *commandLine, c Command, binds []Bind) {
	for _, link := range slices.Sorted(maps.Keys(s.host.toolchains().symlinks)) {
		overlaps := func(b Bind) bool { return isWithin(link, b.Target) || isWithin(b.Target, link) }
		if !s.host.isSystem(link) && !isWithin(s.host.home, link) && !isWithin(c.Dir, link) && !slices.ContainsFunc(binds, overlaps) {
			line.add("--symlink", s.host.toolchains().symlinks[link], link)
		}
	}
}

func (s *Sandbox) addMount(line *commandLine, b Bind) {
	switch {
	case b.Access == Writable:
		line.add("--bind", b.Source, b.Target)
	case b.Access == Throwaway && s.overlay:
		line.add("--overlay-src", b.Source, "--tmp-overlay", b.Target)
	default:
		line.add("--ro-bind", b.Source, b.Target)
		for _, name := range b.listScratchDirs() {
			if info, err := os.Lstat(filepath.Join(b.Source, name)); err == nil && info.IsDir() {
				line.add("--tmpfs", filepath.Join(b.Target, name))
			}
		}
	}
}

// ListNodeScratchDirs returns the subdirectories of node_modules to which tools write at run time.
// In a [Throwaway] bind, those that exist stay writable even without overlay mounts.
func ListNodeScratchDirs() []string { return []string{".cache", ".tmp", ".vite", ".vite-temp"} }

func (b Bind) listScratchDirs() []string {
	if b.Access == Throwaway && filepath.Base(b.Target) == "node_modules" {
		return ListNodeScratchDirs()
	}
	return nil
}

// listMountedPaths returns the sandbox's paths at which a read-only mount exposes the host's path.
func (s *Sandbox) listMountedPaths(binds []Bind, path string) (targets []string) {
	if _, _, covered := findEnclosingBind(binds, path); !covered && s.host.isSystem(path) {
		targets = append(targets, path)
	}
	for _, b := range binds {
		if isWithin(path, b.Source) && b.Access != Writable {
			target := b.Target + strings.TrimPrefix(path, b.Source)
			if innermost, _, _ := findEnclosingBind(binds, target); innermost == b {
				targets = append(targets, target)
			}
		}
	}
	return targets
}

// addMask mounts an empty file or directory at each location where a mount would expose the host's path.
func (s *Sandbox) addMask(line *commandLine, binds []Bind, path string) {
	for _, target := range s.listMountedPaths(binds, path) {
		switch info, err := os.Lstat(path); {
		case err != nil || info.Mode()&os.ModeSymlink != 0: // a link exposes only what is mounted
		case info.IsDir():
			line.add("--tmpfs", target)
		case strings.HasSuffix(path, "/conf/settings.xml"):
			line.addFile(target, sanitizeMavenSettings(path))
		default:
			line.add("--dev-bind", os.DevNull, target)
		}
	}
}

var (
	xmlComment   = lazy.Regexp(`(?s)<!--.*?-->`)
	mavenMirrors = lazy.Regexp(`<mirrors>[^@]*</mirrors>`)
)

// sanitizeMavenSettings returns only the mirrors of the settings file at path, unless a mirror's URL has
// credentials. Maven rejects an empty settings file.
func sanitizeMavenSettings(path string) string {
	text, _ := os.ReadFile(path) // an unreadable file has no mirrors
	return "<settings>" + string(mavenMirrors().Find(xmlComment().ReplaceAll(text, nil))) + "</settings>\n"
}

// sortBinds orders binds from the outermost target to the innermost, and drops redundant ones.
// Of two binds with the same target, the later one is kept.
func sortBinds(binds []Bind) (sorted []Bind) {
	slices.SortStableFunc(binds, func(a, b Bind) int { return cmp.Compare(a.Target, b.Target) })
	for i, b := range binds {
		if i+1 < len(binds) && binds[i+1].Target == b.Target {
			continue
		}
		outer, name, ok := findEnclosingBind(sorted, b.Target)
		if !ok || outer.Access != b.Access || filepath.Join(outer.Source, name) != b.Source {
			sorted = append(sorted, b)
		}
	}
	return sorted
}

// findEnclosingBind returns the innermost of the sorted binds that contains target, and target's path relative to it.
func findEnclosingBind(binds []Bind, target string) (outer Bind, name string, ok bool) {
	for _, b := range slices.Backward(binds) {
		if isWithin(target, b.Target) {
			return b, strings.TrimPrefix(target[len(b.Target):], "/"), true
		}
	}
	return Bind{}, "", false
}
