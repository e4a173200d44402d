package toolset

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"github.com/orchestrator/orchestrator/agents/internal/edit"
	"github.com/orchestrator/orchestrator/agents/internal/worktree"
)

var (
	errProtected = errors.New("is protected; make the change without it")
	errIgnored   = errors.New("is ignored by git, so it would not be part of the change; choose another path or edit .gitignore")
	errNotUTF8   = errors.New("is not UTF-8, so only ASCII text can be inserted; use bash")
)

func (e Executor) editFile(ctx context.Context, arguments editArguments) (Result, error) {
	return e.changeFile(ctx, Edit, arguments.Path, func(file file, before string) (string, error) {
		if !file.exists {
			return "", fmt.Errorf("%w; use write to create it", fs.ErrNotExist)
		}
		if worktree.MixesEncodings(before, arguments.NewText) {
			return "", errNotUTF8
		}
		return replaceUnique(before, arguments.OldText, arguments.NewText)
	})
}

func (e Executor) writeFile(ctx context.Context, arguments writeArguments) (Result, error) {
	return e.changeFile(ctx, Write, arguments.Path, func(file file, before string) (string, error) {
		after := convertLineEndings(arguments.Content, before)
		if bom := "\uFEFF"; strings.HasPrefix(before, bom) {
			after = bom + strings.TrimPrefix(after, bom)
		}
		if edit.CheckLoss(file.path, before, after) != nil {
			return "", errors.New("the new content drops or abbreviates much of the file; use edit, or remove the file first")
		}
		if worktree.MixesEncodings(before, after) {
			return "", errNotUTF8
		}
		return after, nil
	})
}

// changeFile replaces the text of the file name with the result of transform, in the file's encoding.
func (e Executor) changeFile(ctx context.Context, tool, name string, transform func(file, string) (string, error)) (Result, error) {
	command := tool + " " + name
	file, err := e.loadWritableFile(ctx, name)
	if err != nil {
		return rejectPath(command, name, err), nil
	}
	before, encoding, err := worktree.Decode(file.data)
	if err != nil {
		return rejectPath(command, name, err), nil
	}
	after, err := transform(file, before)
	if err != nil {
		return rejectPath(command, name, err), nil
	}
	if line, found := edit.FindElision(file.path, before, after); found {
		return rejectPath(command, name, fmt.Errorf("%q stands for text that is left out; send that text, or use bash if the line is intended", line)), nil
	}
	switch err := e.storeFile(file.path, encoding.Encode(after)); {
	case errors.Is(err, syscall.ENOSPC):
		return Result{}, err
	case err != nil:
		return rejectPath(command, name, err), nil
	}
	output := "Wrote " + file.path + "."
	if err := edit.CheckSyntax(file.path, before, after); err != nil {
		output += "\nWarning: " + err.Error()
	}
	return Result{Command: command, Output: output}, nil
}

func (e Executor) loadWritableFile(ctx context.Context, name string) (file, error) {
	loaded, err := e.loadFile(name)
	switch {
	case err != nil:
		return loaded, err
	case edit.IsProtected(loaded.requested, e.Allow) || edit.IsProtected(loaded.path, e.Allow):
		return loaded, errProtected
	}
	isIgnored, err := e.Workspace.IsIgnored(ctx, loaded.path)
	if isIgnored {
		err = errIgnored
	}
	return loaded, err
}

// storeFile keeps the mode of an existing file, and makes a new script executable.
func (e Executor) storeFile(name string, data []byte) error {
	root, err := os.OpenRoot(e.Workspace.Dir())
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	mode := fs.FileMode(0o644)
	if strings.HasPrefix(string(data), "#!/") {
		mode = 0o755
	}
	return root.WriteFile(name, data, mode)
}

// convertLineEndings gives text CRLF line endings if most lines of original have them.
func convertLineEndings(text, original string) string {
	if 2*strings.Count(original, "\r\n") <= strings.Count(original, "\n") {
		return text
	}
	return strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\n", "\r\n")
}

// replaceUnique replaces the only occurrence of oldText in content. Its errors are written for the model.
func replaceUnique(content, oldText, newText string) (string, error) {
	if converted := convertLineEndings(oldText, content); strings.Contains(content, converted) {
		oldText, newText = converted, convertLineEndings(newText, content)
	}
	start := strings.Index(content, oldText)
	switch {
	case oldText == "" && content != "":
		return "", errors.New("old_text is empty; quote the text to replace, or use write")
	case oldText == newText:
		return "", errors.New("old_text and new_text are identical")
	case start < 0:
		return "", errors.New("old_text was not found" + describeNearestLine(content, oldText))
	}
	if last := strings.LastIndex(content, oldText); last != start {
		return "", fmt.Errorf("old_text occurs more than once, first at line %d and last at line %d; include more surrounding lines",
			findLineNumber(content, start), findLineNumber(content, last))
	}
	return content[:start] + newText + content[start+len(oldText):], nil
}

// describeNearestLine locates the first line of oldText that occurs exactly once in content, ignoring indentation.
func describeNearestLine(content, oldText string) string {
	for line := range strings.Lines(oldText) {
		if line = strings.TrimSpace(line); line != "" && strings.Count(content, line) == 1 {
			return fmt.Sprintf("; one of its lines is at line %d, so read that range and copy the text exactly, whitespace included",
				findLineNumber(content, strings.Index(content, line)))
		}
	}
	return "; read the file and copy the text exactly"
}

func findLineNumber(content string, offset int) int { return strings.Count(content[:offset], "\n") + 1 }
