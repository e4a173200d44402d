package edit

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Limits on a response. Exceeding one is a [ResponseError] of kind [TooLarge].
const (
	MaxResponseBytes = 2 << 20
	MaxEdits         = 256
)

// Options describe the tree and the request. Paths are slash-separated and relative to the tree. The
// zero value protects the default paths and knows no files.
type Options struct {
	// Files are the tracked files, which distinguish paths from prose and reveal a wrong directory.
	Files []string
	// Planned are the files that the plan names. They may be created even if another file has the same
	// base name.
	Planned []string
	// Target is the one file that was asked for, if there was one. A lone block with no name is that file.
	Target string
	// Partial are the files that the model saw only in part, or not at all. A whole file may not replace them.
	Partial []string
	// MayBeSummary means that the response ends work that has changed the tree. A whole file is then an edit only under
	// its undecorated path or if it is planned and new, and is an error if it is shorter than the file: it may be a quotation.
	MayBeSummary bool
	// Allow lists protected paths that may be edited: CI workflows, orchestrator.yaml and .orchestrator/.
	// An entry is a file, a directory or a [path.Match] pattern. .git is always protected.
	Allow []string
	// Ignored reports whether git ignores path. It is called with the edited .gitignore files on disk, and
	// an ignored file is not created.
	Ignored func(path string) bool
	// OnSkipped, if set, is called with a description of each code block that is not applied because
	// it only illustrates the edits. Any other block is applied or is an error.
	OnSkipped func(description string)
}

// Apply makes the edits of response in the tree at dir, and returns the sorted paths that it changed, made
// or removed: none, if the edits leave everything as it was. The response must not start with reasoning.
//
// All edits are checked before any is written. A mistake in the response is a [*ResponseError], and leaves the tree
// untouched. Any other error comes from the file system, and may leave some edits written.
func Apply(dir, response string, options Options) (changed []string, err error) {
	if len(response) > MaxResponseBytes {
		return nil, newError(TooLarge, "", "The response is larger than %d MiB. Send less at once.", MaxResponseBytes>>20)
	}
	s := transaction{options: options, files: map[string]*file{}}
	for _, name := range options.Planned {
		s.expected = append(s.expected, path.Clean(name))
	}
	target := options.Target
	if target != "" {
		target = path.Clean(target)
		s.expected = slices.Insert(s.expected, 0, target)
	}
	known := knownPaths{}
	for _, name := range slices.Concat(options.Files, s.expected) {
		known.addFile(name)
	}
	response = strings.ReplaceAll(strings.TrimPrefix(response, bom), "\r\n", "\n")
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	if s.root, err = os.OpenRoot(dir); err != nil {
		return nil, err
	}
	defer func() { _ = s.root.Close() }()
	var skipped []block
	if s.edits, skipped, err = s.readEdits(response, known, target); err != nil {
		return nil, err
	}
	for i, b := range s.edits {
		if err := s.stageBlock(b); err != nil {
			if fault, ok := errors.AsType[*ResponseError](err); ok && len(s.edits) > 1 {
				fault.Message = fmt.Sprintf("Fix edit %d of %d and send them all again. %s", i+1, len(s.edits), fault.Message)
			}
			return nil, err
		}
	}
	if err := cmp.Or(s.checkSyntax(), s.checkIgnored()); err != nil {
		return nil, err
	}
	for _, b := range skipped {
		if options.OnSkipped != nil && !b.isCommands("") {
			options.OnSkipped(fmt.Sprintf("the code block that starts with %q names no file and was not applied", b.getFirstLine()))
		}
	}
	return s.commit()
}
