package edit

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/orchestrator/orchestrator/agents/internal/worktree"
)

// A transaction holds the tree as the edits so far would leave it, until commit writes it.
type transaction struct {
	root     *os.Root
	options  Options
	edits    []block
	expected []string            // the target and the planned files
	byBase   map[string][]string // known paths by their last element, built on first use
	partial  map[string]bool     // Options.Partial with links followed, built on first use
	files    map[string]*file
	moves    []move
}

type file struct {
	exists           bool
	origin           string // where it is on disk now; empty for a new file
	isLink           bool
	loaded           bool
	content, initial string // decoded
	encoding         worktree.Encoding
	rewritten        bool        // by a whole-file edit
	mode             fs.FileMode // on disk; zero for a new file
	deleted          *file       // the regular file at this path that an earlier edit deletes
}

// A move renames a file on disk, or removes it if to is empty.
type move struct{ from, to string }

func (s *transaction) stageBlock(b block) error {
	isText := b.action == writeWhole || b.action == replaceText
	name, f, err := s.openFile(b.path, isText)
	if err != nil {
		return err
	}
	if !isText {
		return s.stageMove(name, f, b)
	}
	if err := s.loadContent(name, f); err != nil {
		return err
	}
	if slices.ContainsFunc(b.lines, func(line string) bool { return strings.Contains(line, "\x00") || !utf8.ValidString(line) }) {
		return newError(Rejected, name, "The text for %s holds binary data. Send text only.", name)
	}
	edited := s.rewriteFile
	if b.action == replaceText {
		edited = s.replaceInFile
	}
	content, err := edited(name, f, b)
	switch {
	case err != nil:
		return err
	case isEmpty(content) && !isEmpty(f.content):
		return newError(Incomplete, name, "That would empty %s. Send its content, or to remove it write:\nDELETE %s", name, name)
	case len(content) > worktree.MaxFileBytes:
		return newPathError(name, worktree.ErrTooLarge)
	case !f.exists:
		if err := s.checkCreate(name); err != nil {
			return err
		}
		content = s.inheritFormat(name, f, content)
	}
	f.exists, f.content = true, content
	return nil
}

// inheritFormat gives f, a new file, the mode and the encoding of the deleted file that it replaces, and returns content with
// that file's line endings. If the lines are the same, the edit is a conversion, and only the mode is kept.
func (s *transaction) inheritFormat(name string, f *file, content string) string {
	if f.deleted == nil {
		return content
	}
	f.mode = f.deleted.mode
	isText := s.loadContent(name, f.deleted) == nil
	old, lines := splitText(f.deleted.content), splitText(content).lines
	if !isText || slices.Equal(old.lines, lines) {
		return content
	}
	f.encoding = f.deleted.encoding
	return old.withFinalNewline().splice(0, len(old.lines), lines)
}

func isEmpty(content string) bool { return isBlank(strings.TrimPrefix(content, bom)) }

func (s *transaction) openFile(written string, follow bool) (string, *file, error) {
	name, err := s.resolvePath(written, follow)
	if err != nil {
		return "", nil, err
	}
	// On disk the path may still pass through a link that an earlier edit deletes.
	for other, f := range s.files {
		if f.isLink && strings.HasPrefix(path.Clean(written)+"/", other+"/") {
			return "", nil, newError(Rejected, written, "%s is a link that this response deletes. Do not use its path again.", other)
		}
	}
	if f := s.files[name]; f != nil {
		return name, f, nil
	}
	f := &file{}
	switch info, err := s.root.Lstat(name); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return "", nil, newPathError(name, err)
	case info.Mode().IsRegular() || info.Mode()&fs.ModeSymlink != 0:
		f = &file{exists: true, origin: name, isLink: !info.Mode().IsRegular(), mode: info.Mode().Perm()}
	default:
		return "", nil, newPathError(name, worktree.ErrNotRegular)
	}
	s.files[name] = f
	return name, f, nil
}

var binaryExtensions = strings.Fields(".png .jpg .jpeg .gif .ico .webp .pdf .zip .gz .jar .exe .so .wasm .woff .woff2 .ttf .mp3 .mp4")

func (s *transaction) loadContent(name string, f *file) error {
	if f.origin != "" && !f.loaded {
		data, err := worktree.ReadFile(s.root.Name(), f.origin)
		if err != nil {
			return newPathError(name, err)
		}
		if f.content, f.encoding, err = worktree.Decode(data); err != nil {
			return newError(Rejected, name, "%s %v. It can only be deleted or renamed.", name, err)
		}
		f.loaded, f.initial = true, f.content
	}
	if slices.Contains(binaryExtensions, strings.ToLower(path.Ext(name))) {
		return newError(Rejected, name, "%s is a binary file. It can only be deleted or renamed.", name)
	}
	return nil
}

func (s *transaction) rewriteFile(name string, f *file, b block) (string, error) {
	old := splitText(f.content)
	lines := b.lines
	if b.nameComment != "" && len(old.lines) > 0 && old.lines[0] == b.nameComment {
		lines = slices.Concat(old.lines[:1], lines)
	}
	content := old.withFinalNewline().splice(0, len(old.lines), lines)
	switch {
	case b.isDiff() && detectLanguage(name) != "diff":
		return "", newDiffError(name)
	case f.rewritten && content != f.content:
		return "", newError(Malformed, name, "%s is given twice, with different text. Send it once:\n%s", name, formatWholeExample(name))
	case s.isPartial(f):
		return "", newError(Incomplete, name, "You have not seen all of %s, so do not replace all of it. Write:\n%s", name, formatReplaceExample(name))
	case s.options.MayBeSummary && countNonBlank(lines) < countNonBlank(old.lines):
		return "", newError(Incomplete, name, "The block under %s is shorter than that file. If it is a quotation, leave it out. "+
			"To remove lines, write:\n%s", name, formatReplaceExample(name))
	case b.inferred && !isEmpty(f.content) && b.mayBeFragment(old.lines):
		return "", newError(Incomplete, name, "That looks like only a part of %s. Send all of it, old code included, under its path:\n%s", name, formatWholeExample(name))
	case !utf8.ValidString(f.content):
		return "", newEncodingError(name)
	case !f.exists:
		if err := s.checkDirectory(name); err != nil {
			return "", err
		}
	}
	f.rewritten = true
	if err := checkNewLines(name, old.lines, lines); err != nil {
		return "", err
	}
	if err := CheckLoss(name, f.content, content); err != nil && !isEmpty(content) {
		return "", newError(Incomplete, name, "Part of the file may be missing: %v. Write every line, or change only some:\n%s\n"+
			"To remove those lines on purpose, write the line DELETE %s before the new file.", err, formatReplaceExample(name), name)
	}
	return content, nil
}

// checkSyntax applies [CheckSyntax] to the staged content of each edited file.
func (s *transaction) checkSyntax() error {
	for _, name := range slices.Sorted(maps.Keys(s.files)) {
		if f := s.files[name]; f.exists && f.content != f.initial {
			if err := CheckSyntax(name, f.initial, f.content); err != nil {
				return newError(Malformed, name, "%v. Fix the edit and send it again.", err)
			}
		}
	}
	return nil
}

func (s *transaction) isPartial(f *file) bool {
	if f.origin != "" && s.partial == nil {
		s.partial = map[string]bool{}
		for _, name := range s.options.Partial {
			if resolved, err := worktree.Resolve(s.root, name); err == nil {
				s.partial[resolved] = true
			}
		}
		// A file that was shown under one path is not partial because a link to it was not shown.
		isListed := map[string]bool{}
		for _, name := range s.options.Partial {
			isListed[name] = true
		}
		for _, name := range slices.DeleteFunc(slices.Clone(s.options.Files), func(name string) bool { return isListed[name] }) {
			if resolved, err := worktree.Resolve(s.root, name); err == nil {
				delete(s.partial, resolved)
			}
		}
	}
	return s.partial[f.origin]
}

func newEncodingError(name string) error {
	return newError(Rejected, name, "%s is not UTF-8. Change only lines of plain ASCII in it:\n%s", name, formatReplaceExample(name))
}

func (s *transaction) replaceInFile(name string, f *file, b block) (string, error) {
	old := splitText(f.content)
	search, replacement, err := splitAtDivider(name, b.lines, old)
	if err != nil {
		return "", err
	}
	if err := checkNewLines(name, old.lines, replacement); err != nil {
		return "", err
	}
	if worktree.MixesEncodings(f.content, strings.Join(replacement, "")) {
		return "", newEncodingError(name)
	}
	if len(search) > 0 {
		search = slices.Concat([]string{strings.TrimPrefix(search[0], bom)}, search[1:])
	}
	switch creates := isBlank(strings.Join(search, "")); {
	case creates && isEmpty(f.content):
		return old.splice(0, len(old.lines), replacement), nil
	case creates && slices.Equal(old.lines, replacement):
		return "", newAlreadyAppliedError(name)
	case creates:
		return "", newError(WrongPath, name, "%s exists, and an empty SEARCH only creates files. Quote the lines to change:\n%s", name, formatReplaceExample(name))
	case !f.exists:
		return "", s.newMissingFileError(name)
	}
	return replaceMatch(name, old, search, replacement)
}

func (s *transaction) stageMove(name string, f *file, b block) error {
	if !f.exists {
		return s.newMissingFileError(name)
	}
	to := ""
	if b.action == renameFile {
		var occupant *file
		var err error
		if to, occupant, err = s.openFile(b.newPath, false); err != nil {
			return err
		}
		if occupant.exists {
			return newError(Rejected, to, "%s exists, so %s cannot be renamed to it. Choose another name.", to, name)
		}
		if f.isLink {
			return newError(Rejected, name, "%s is a link, which can be deleted but not renamed.", name)
		}
		if err := s.checkCreate(to); err != nil {
			return err
		}
		s.files[to] = f
	} else if f.rewritten || f.content != f.initial {
		return newError(Malformed, name, "%s is both edited and deleted. Do one or the other.", name)
	}
	s.files[name] = &file{isLink: f.isLink}
	if to == "" && f.origin == name && !f.isLink {
		s.files[name].deleted = f
	}
	if f.origin != "" {
		s.moves = append(s.moves, move{name, to})
	}
	return nil
}

func (s *transaction) commit() ([]string, error) {
	changed := map[string]bool{}
	for _, m := range s.moves {
		if err := s.moveOnDisk(m); err != nil {
			return nil, err
		}
		changed[m.from] = true
	}
	for name, f := range s.files {
		if !f.exists {
			continue
		}
		if f.origin != name {
			changed[name] = true
		}
		if f.origin == "" || f.content != f.initial {
			if err := s.writeFile(name, f); err != nil {
				return nil, err
			}
			changed[name] = true
		}
	}
	return slices.Sorted(maps.Keys(changed)), nil
}

func (s *transaction) moveOnDisk(m move) error {
	if m.to == "" {
		return s.root.Remove(m.from)
	}
	if err := s.root.MkdirAll(path.Dir(m.to), 0o755); err != nil {
		return err
	}
	return s.root.Rename(m.from, m.to)
}

// writeFile keeps the mode of a file that exists. A new script is made executable, because a response cannot set a mode.
func (s *transaction) writeFile(name string, f *file) error {
	if err := s.root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	mode := fs.FileMode(0o644)
	if strings.HasPrefix(f.content, "#!/") {
		mode = 0o755
	}
	return s.root.WriteFile(name, f.encoding.Encode(f.content), cmp.Or(f.mode, mode))
}
