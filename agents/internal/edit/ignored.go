package edit

import (
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
)

// checkIgnored returns an error if git would ignore a file that the transaction creates, under the
// ignore rules as the transaction leaves them.
func (s *transaction) checkIgnored() (err error) {
	if s.options.Ignored == nil {
		return nil
	}
	names := slices.Sorted(maps.Keys(s.files))
	// Git reads the rules from disk, so the staged ones are written for the duration of the check.
	for _, name := range names {
		if path.Base(name) != ".gitignore" {
			continue
		}
		restore, err := s.previewFile(name)
		defer restore()
		if err != nil {
			return err
		}
	}
	for _, name := range names {
		if f := s.files[name]; f.exists && f.origin != name && s.options.Ignored(name) {
			return newError(WrongPath, name, "Git ignores %s, so it would not be part of the change. "+
				"Choose another path, or also edit .gitignore so that it does not match this one.", name)
		}
	}
	return nil
}

// previewFile writes the staged content of name, and returns a function that restores the file on disk.
func (s *transaction) previewFile(name string) (restore func(), err error) {
	original, readErr := s.root.ReadFile(name)
	restore = func() { _ = s.root.WriteFile(name, original, 0o644) } // commit or the caller's next write reports a failing disk
	if readErr != nil {
		restore = func() { _ = s.root.Remove(name) }
	}
	f := s.files[name]
	if f.exists {
		err = s.loadContent(name, f)
	}
	return restore, errors.Join(err, s.writeFile(name, f))
}

// FindReferencedFiles returns the paths in ignored that addedText, the lines that a change adds,
// appears to import or open: it contains the file's name, its directory and stem, or an import of its stem.
func FindReferencedFiles(ignored []string, addedText string) []string {
	return slices.DeleteFunc(slices.Clone(ignored), func(name string) bool {
		base, directory := path.Base(name), path.Base(path.Dir(name))
		stem := strings.TrimSuffix(base, path.Ext(base))
		references := []string{directory + "/" + stem, directory + "." + stem, directory + "::" + stem, directory + " import " + stem}
		if slices.Contains([]string{"py", "js"}, detectLanguage(name)) { // imported from its own directory
			references = append(references, "./"+stem, "import "+stem, "from "+stem, "from ."+stem)
		}
		if directory == "." {
			references = append(references, "./"+stem)
		}
		if stem != base { // a name with no extension is also a word
			references = append(references, base)
		}
		if path.Ext(base) == ".go" || stem == "__init__" || stem == "index" { // imported by directory
			references = append(references, "/"+directory+`"`, "/"+directory+"'", "import "+directory, "from "+directory)
		}
		return stem == "" || !slices.ContainsFunc(references, func(reference string) bool {
			return len(findWords(addedText, reference)) > 0
		})
	})
}
