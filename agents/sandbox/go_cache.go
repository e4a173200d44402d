package sandbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	goModules = "go-modules"
	// maxWarmAge is much less than the five days for which Go keeps an unused cache entry.
	maxWarmAge  = 24 * time.Hour
	writeAccess = 2 // W_OK of access(2)
)

// inspectGo finds Go's caches as the go command does, without the cost of running it.
func (h *host) inspectGo() {
	config, _ := os.UserConfigDir()
	h.goEnv = readGoEnv(cmp.Or(os.Getenv("GOENV"), filepath.Join(config, "go", "env")))
	gopath, _, _ := strings.Cut(cmp.Or(h.getVariable("GOPATH"), filepath.Join(h.home, "go")), ":")
	h.caches = map[string]string{goModules: cmp.Or(h.getVariable("GOMODCACHE"), filepath.Join(gopath, "pkg", "mod"))}
	cache, _ := os.UserCacheDir()
	if h.goCache = cmp.Or(h.getVariable("GOCACHE"), filepath.Join(cache, "go-build")); !filepath.IsAbs(h.goCache) {
		h.goCache = ""
	}
}

// readGoEnv parses a go env file. An unreadable file has no settings.
func readGoEnv(file string) map[string]string {
	settings := map[string]string{}
	text, _ := os.ReadFile(file)
	for line := range strings.Lines(string(text)) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), "="); ok {
			settings[name] = value
		}
	}
	return settings
}

// getGoProxy returns the user's GOPROXY, or else the toolchain's default. It returns "" if go is a shim.
func (h host) getGoProxy() string {
	program, _ := exec.LookPath("go")
	program, _ = filepath.EvalSymlinks(program)
	if proxy := h.getVariable("GOPROXY"); proxy != "" || !filepath.IsAbs(program) {
		return proxy
	}
	return readGoEnv(filepath.Join(filepath.Dir(program), "..", "go.env"))["GOPROXY"]
}

// addGoModules sets GOMODCACHE to modules. An install uses the user's cache as its first proxy.
func (s *Sandbox) addGoModules(v *environment, c Command, modules string) {
	v.setVariable("GOMODCACHE", modules)
	downloads := filepath.Join(s.host.caches[goModules], "cache", "download")
	target := downloads
	if s.Remaps() {
		target = "/run/go-modules"
		// A toolchain that go.mod requires is verified against these records on every use.
		sums := filepath.Join(filepath.Dir(s.host.caches[goModules]), "sumdb")
		if !c.Install {
			v.addBind(sums, sums, Throwaway)
		}
	}
	if !c.Install || !exists(downloads) {
		return
	}
	if proxy := s.host.getGoProxy(); proxy != "" {
		v.addBind(downloads, target, ReadOnly)
		v.setVariable("GOPROXY", "file://"+target+","+proxy)
	}
}

var capitalLetter = regexp.MustCompile(`[A-Z]`)

// listGoReleases returns the copies of a module's code in the user's cache, which escapes "A" as "!a".
// Their go.mod files are excluded, because a dependency can require the module.
func (h host) listGoReleases(module string) []string {
	if module == "" {
		return nil
	}
	cache, name := h.caches[goModules], strings.ToLower(capitalLetter.ReplaceAllString(module, "!$0"))
	return append(glob(cache, name+"@*"), glob(cache, "cache", "download", name, "@v", "*.zip")...)
}

// addGoCache lets a command read the user's build cache and write to a private one.
func (s *Sandbox) addGoCache(v *environment, c Command, tempDir string) error {
	switch {
	case s.overlay && exists(s.host.goCache):
		v.addBind(s.host.goCache, s.host.goCache, Throwaway)
		v.setVariable("GOCACHE", s.host.goCache)
	case c.GoCache != "":
		v.addBind(s.host.goCache, s.host.goCache, ReadOnly)
		v.addBind(c.GoCache, c.GoCache, Writable)
		v.setVariable("GOCACHE", c.GoCache)
		if !exists(c.GoCache) {
			return s.linkEntries(c)
		}
	default:
		v.setVariable("GOCACHE", filepath.Join(cmp.Or(tempDir, "/tmp"), "go-build"))
	}
	return nil
}

// linkEntries makes c.GoCache a build cache of links to the entries that [Sandbox.WarmGo] used.
// Linking every entry of a large cache would take seconds.
func (s *Sandbox) linkEntries(c Command) error {
	if err := os.MkdirAll(c.GoCache, 0o755); err != nil {
		return err
	}
	list, _ := os.ReadFile(c.GoWarm.list)
	for _, action := range cacheID.FindAllString(string(list), -1) {
		// An action's entry reads "v1 action output size time".
		entry, _ := os.ReadFile(filepath.Join(s.host.goCache, action[:2], action+"-a"))
		fields := strings.Fields(string(entry))
		if len(fields) != 5 || !cacheID.MatchString(fields[2]) {
			continue
		}
		for _, name := range []string{action + "-a", fields[2] + "-d"} {
			shard := filepath.Join(c.GoCache, name[:2])
			_ = os.Mkdir(shard, 0o755) // it may exist already
			err := os.Symlink(filepath.Join(s.host.goCache, name[:2], name), filepath.Join(shard, name))
			if err != nil && !errors.Is(err, os.ErrExist) {
				return err
			}
		}
	}
	return nil
}

// ExpireGoTestResults makes go test run again the tests whose results are in goCache, a Command.GoCache,
// as go clean -testcache does. A cached result would hide a flaky test.
func ExpireGoTestResults(goCache string) error {
	if !exists(goCache) {
		return nil
	}
	file := filepath.Join(goCache, "testexpire.txt")
	if err := RemoveAll(file); err != nil { // a command may have replaced it with a link
		return err
	}
	return os.WriteFile(file, fmt.Appendln(nil, time.Now().UnixNano()), 0o644)
}

var cacheID = regexp.MustCompile(`(?m)^[0-9a-f]{64}$`)

// getWarmListPath returns the file that lists the cache entries for this toolchain and the dependencies of c.Dir,
// or "" if Go is not in use. It is named like an entry, so Go removes it when it trims the cache.
func (s *Sandbox) getWarmListPath(c Command, modules []string) string {
	program, _ := exec.LookPath("go")
	info, err := os.Stat(program)
	if err != nil || s.host.goCache == "" || isWithin(program, cmp.Or(c.At, c.Dir)) {
		return ""
	}
	key := sha256.New()
	_, _ = fmt.Fprintln(key, program, info.ModTime().Unix(), s.host.getVariable("GOFLAGS"))
	names := []string{"go.mod", "go.sum", "go.work"}
	for _, module := range modules {
		names = append(names, filepath.Join(module, "go.mod"), filepath.Join(module, "go.sum"))
	}
	for _, name := range names {
		path := filepath.Join(c.Dir, name)
		if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() {
			text, _ := os.ReadFile(path)
			key.Write(text)
		}
	}
	return filepath.Join(s.host.goCache, "00", fmt.Sprintf("orchestrator-%x-a", key.Sum(nil)))
}

// warmScript builds the tests and runs true instead of them. The second module represents the first
// test in a module that has none yet. It prints the hashes that Go computed ("go help cache").
const warmScript = `
hashes() { GODEBUG=gocachehash=1 "$GO" "$@" 2>&1 | awk '/^HASH/ && length($NF) == 64 { print $NF }'; }
while IFS= read -r dir; do (cd "./$dir" && test -f go.mod && hashes test -exec=true ./...); done <<<"$MODULES"
cd "${TMPDIR:-/tmp}" && mkdir warm && cd warm || exit
echo 'module warm' >go.mod
echo 'package warm; import _ "testing"' >warm_test.go
hashes test -exec=true .
hashes vet .`

// Warm identifies the entries of the user's build cache that a Go module needs.
type Warm struct{ list string }

// WarmGo compiles the Go modules in c.Dir and in its subdirectories modules, with their tests, into the user's
// build cache, which later commands read but cannot change. Only the go command runs, none of a module's code,
// and only once a day for one set of dependencies. A module that does not compile is not an error.
func (s *Sandbox) WarmGo(ctx context.Context, c Command, modules ...string) (Warm, error) {
	list := s.getWarmListPath(c, modules)
	if list == "" || isFresh(list) {
		return Warm{list}, nil
	}
	select {
	case s.warmLock <- struct{}{}:
		defer func() { <-s.warmLock }()
	case <-ctx.Done():
		return Warm{}, context.Cause(ctx)
	}
	if isFresh(list) {
		return Warm{list}, nil
	}
	return Warm{list}, s.compileIntoCache(ctx, c, modules, list)
}

func isFresh(list string) bool {
	info, err := os.Stat(list)
	return err == nil && time.Since(info.ModTime()) < maxWarmAge
}

func (s *Sandbox) compileIntoCache(ctx context.Context, c Command, modules []string, list string) error {
	if os.MkdirAll(filepath.Dir(list), 0o755) != nil || syscall.Access(s.host.goCache, writeAccess) != nil {
		return nil //nolint:nilerr // checks work without a warm cache
	}
	program, _ := exec.LookPath("go")
	c.Script, c.SplitStdout = warmScript, true
	c.Env = []string{"GO=" + program, "GOCACHE=" + s.host.goCache, "PATH=" + s.BuildPath("", nil, nil)}
	c.Env = append(c.Env, "MODULES="+strings.Join(append([]string{"."}, modules...), "\n"))
	c.Binds = append([]Bind{{Source: s.host.goCache, Access: Writable}}, c.Binds...)
	c.GoCache, c.Network, c.Install = "", false, false
	result, err := s.Run(ctx, c)
	if err != nil || result.ExitCode != 0 {
		return err
	}
	actions := slices.DeleteFunc(cacheID.FindAllString(result.Stdout, -1), func(id string) bool {
		return !exists(filepath.Join(s.host.goCache, id[:2], id+"-a"))
	})
	slices.Sort(actions)
	return os.WriteFile(list, []byte(strings.Join(slices.Compact(actions), "\n")), 0o644)
}
