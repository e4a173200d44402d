package edit

import (
	"errors"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"unicode"
	"unicode/utf8"

	"github.com/orchestrator/orchestrator/agents/internal/worktree"
	"github.com/orchestrator/orchestrator/internal/lazy"
)

var (
	protected = lazy.Regexp(`(?i)^(?:\.github/(?:workflows|actions)|\.orchestrator|(?:.*/)?orchestrator\.ya?ml|\.gitlab-ci\.yml|\.circleci)(?:/|$)`)
	// commonName matches names that a tree often has in several directories.
	commonName  = lazy.Regexp(`(?i)^(?:\..*|(?:doc|main|index|mod|lib|readme|license|changelog|__init__|__main__|conftest|example_test|main_test|go|package|cargo|pyproject|tsconfig|cmakelists|build|makefile|dockerfile|agents|claude|page|layout|route)(?:\.\w+)?)$`)
	placeholder = lazy.Regexp(`^/?path/to/`)
)

// resolvePath returns the path in the tree that name refers to. Unless follow is set, a link in the
// last element is not followed.
func (s *transaction) resolvePath(name string, follow bool) (string, error) {
	if len(name) > maxPathBytes || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) || strings.Contains(name, `\`) {
		return "", newError(WrongPath, "", "%q is not a usable path. Write it like src/app.py.", truncateLine(name))
	}
	if relative, err := filepath.Rel(s.root.Name(), name); err == nil && filepath.IsLocal(relative) {
		name = relative
	}
	if name = path.Clean(name); name == "~" || strings.HasPrefix(name, "~/") || !filepath.IsLocal(name) {
		return "", newPathError(name, worktree.ErrOutside)
	}
	if slices.ContainsFunc(strings.Split(name, "/"), func(element string) bool { return len(element) > 255 }) {
		return "", newPathError(name, syscall.ENAMETOOLONG)
	}
	resolved, err := worktree.Resolve(s.root, name)
	if err == nil && !follow {
		resolved, err = worktree.Resolve(s.root, path.Dir(name))
		resolved = path.Join(resolved, path.Base(name))
	}
	if err != nil {
		return "", newPathError(name, err)
	}
	for _, p := range []string{name, resolved} {
		if IsProtected(p, s.options.Allow) {
			return "", newError(Rejected, name, "%s is protected. Make the change without touching it.", name)
		}
	}
	return resolved, nil
}

// IsProtected reports whether a coder must not edit name, given the entries of [Options.Allow].
func IsProtected(name string, allow []string) bool {
	return protected().MatchString(name) && !slices.ContainsFunc(allow, func(pattern string) bool {
		for p := name; p != "."; p = path.Dir(p) {
			if matched, _ := path.Match(path.Clean(pattern), p); matched {
				return true
			}
		}
		return false
	})
}

// newPathError converts err to a [ResponseError] if the path name caused it, and otherwise returns it
// unchanged.
func newPathError(name string, err error) error {
	for _, rejection := range []error{worktree.ErrOutside, worktree.ErrGit, worktree.ErrNotRegular} {
		if errors.Is(err, rejection) {
			return newError(Rejected, name, "%s %v. Name a file of the repository, by its path from the root.", name, rejection)
		}
	}
	switch {
	case errors.Is(err, worktree.ErrTooLarge):
		return newError(TooLarge, name, "%s %v and cannot be edited.", name, worktree.ErrTooLarge)
	case errors.Is(err, syscall.ENOTDIR):
		return newError(WrongPath, name, "%s treats a file as a directory. Choose another path.", name)
	case errors.Is(err, syscall.ENAMETOOLONG):
		return newError(WrongPath, name, "The name %s is too long. Choose a shorter one.", truncateLine(name))
	}
	return err
}

// findSameBaseName returns the known files with the same last element as name, expected ones first.
func (s *transaction) findSameBaseName(name string) (found []string) {
	if s.byBase == nil {
		s.byBase = map[string][]string{}
		seen := map[string]bool{}
		for _, known := range slices.Concat(s.expected, s.options.Files) {
			if base := strings.ToLower(path.Base(known)); !seen[known] {
				seen[known], s.byBase[base] = true, append(s.byBase[base], known)
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(s.byBase[strings.ToLower(path.Base(name))]), func(known string) bool {
		return known == name || s.files[known] != nil && !s.files[known].exists && !slices.Contains(s.expected, known)
	})
}

// newMissingFileError returns the error for an edit of the nonexistent file name.
func (s *transaction) newMissingFileError(name string) error {
	if others := s.findSameBaseName(name); len(others) > 0 {
		return newError(WrongPath, name, "There is no file %s. Did you mean %s?", name, strings.Join(others[:min(3, len(others))], " or "))
	}
	return newError(WrongPath, name, "There is no file %s. To create it, write:\n%s", name, formatWholeExample(name))
}

// checkDirectory catches a new file that is most likely a known one with directories left out or made up.
func (s *transaction) checkDirectory(name string) error {
	if _, err := s.root.Lstat(name); err == nil || slices.Contains(s.expected, name) { // an earlier edit may delete or rename it
		return nil
	}
	others := s.findSameBaseName(name)
	for _, other := range others {
		extra, isLonger := strings.CutSuffix(name, "/"+other)
		_, err := s.root.Lstat(path.Dir(name))
		isShifted := strings.HasSuffix(other, "/"+name) || isLonger && err != nil
		isDoubled := isLonger && strings.HasPrefix(other, path.Base(extra)+"/")
		isCommon := len(others) > 1 || commonName().MatchString(path.Base(name))
		if isDoubled || strings.EqualFold(name, other) || placeholder().MatchString(name) || isShifted && (!isCommon || s.isExpectedButUnedited(other)) {
			return newError(WrongPath, name, "There is no file %s. Did you mean %s? If you do want a new file, send it with an empty SEARCH:\n%s",
				name, other, strings.Replace(formatReplaceExample(name), "(old lines)\n", "", 1))
		}
	}
	return nil
}

// isExpectedButUnedited reports whether a file was asked for and the response does not name it.
func (s *transaction) isExpectedButUnedited(name string) bool {
	return slices.Contains(s.expected, name) && !slices.ContainsFunc(s.edits, func(b block) bool { return path.Clean(b.path) == name })
}

// checkCreate returns an error if no file can be created at the unused path name.
func (s *transaction) checkCreate(name string) error {
	if placeholder().MatchString(name) && !slices.Contains(s.expected, name) {
		return newError(WrongPath, name, "%s is a placeholder. Write the file's real path.", name)
	}
	for other, f := range s.files {
		if f.exists && (strings.HasPrefix(other, name+"/") || strings.HasPrefix(name, other+"/")) {
			return newPathError(name, syscall.ENOTDIR)
		}
	}
	return nil
}
