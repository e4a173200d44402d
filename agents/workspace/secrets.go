package workspace

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/orchestrator/orchestrator/internal/git"
	"github.com/orchestrator/orchestrator/internal/lazy"
	"github.com/orchestrator/orchestrator/internal/secret"
)

// The blob of a secret file is stored in the private object directory, and a replace ref maps it to a redacted
// blob. Git therefore checks out, diffs and prints the redacted content, while trees keep the original blob ID.

const placeholderPrefix = "REDACTED_SECRET_"

// secretStore maps secret values to placeholders. It is safe for concurrent use.
type secretStore struct {
	mu                 sync.Mutex
	placeholders       map[string]string // by value
	paths              map[string]bool   // the files that are redacted in any commit
	redactor, restorer *strings.Replacer
}

func (s *secretStore) addValues(values []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.placeholders == nil {
		s.placeholders = map[string]string{}
	}
	for _, value := range values {
		if s.placeholders[value] == "" {
			s.placeholders[value] = fmt.Sprintf("%s%03d", placeholderPrefix, len(s.placeholders)+1)
		}
	}
	s.redactor = newReplacer(s.placeholders)
	valueByPlaceholder := map[string]string{}
	for value, placeholder := range s.placeholders {
		valueByPlaceholder[placeholder] = value
	}
	s.restorer = newReplacer(valueByPlaceholder)
}

// newReplacer returns a replacer that prefers the longest key of replacements.
func newReplacer(replacements map[string]string) *strings.Replacer {
	var pairs []string
	for _, key := range slices.SortedFunc(maps.Keys(replacements), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		pairs = append(pairs, key, replacements[key])
	}
	return strings.NewReplacer(pairs...)
}

func (s *secretStore) addPath(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.paths == nil {
		s.paths = map[string]bool{}
	}
	s.paths[name] = true
}

func (s *secretStore) listPaths() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.paths))
}

func (s *secretStore) getReplacers() (redactor, restorer *strings.Replacer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.redactor, strings.NewReplacer()), cmp.Or(s.restorer, strings.NewReplacer())
}

// Redact replaces the values of the repository's secret files in text with placeholders. A value that
// also occurs in another tracked file is not secret, so the content of such files never changes. w may be nil.
func (w *Workspace) Redact(text string) string {
	if w == nil {
		return text
	}
	redactor, _ := w.secrets.getReplacers()
	return redactor.Replace(text)
}

// placeholderPattern matches the placeholders of secret files' values and of API keys.
var placeholderPattern = lazy.Regexp(placeholderPrefix + `\d{3,}|\[redacted(:[0-9a-f]{12})?\]`)

// FindPlaceholders returns, by path, the placeholders that commit stores in place of a secret and that the changed files
// did not contain in base. The argument redactKeys replaces API keys with "[redacted]". Programs use that text too,
// so it counts only if a changed file contained a key.
func (w *Workspace) FindPlaceholders(ctx context.Context, base, commit string, redactKeys func(string) string) (map[string][]string, error) {
	baseRevision, err := w.resolveCommit(ctx, base)
	if err != nil {
		return nil, err
	}
	changes, err := w.listChanges(ctx, baseRevision.commit, commit)
	if err != nil {
		return nil, err
	}
	isAllowed, hadKey := map[string]bool{}, false
	for _, c := range changes {
		hadKey = hadKey || redactKeys(c.before.text) != c.before.text
		for _, placeholder := range w.listStoredPlaceholders(c.path, c.before.text) {
			isAllowed[placeholder] = true
		}
	}
	isAllowed["[redacted]"] = isAllowed["[redacted]"] || !hadKey
	found := map[string][]string{}
	for _, c := range changes {
		for _, placeholder := range w.listStoredPlaceholders(c.path, c.after.text) {
			if !isAllowed[placeholder] && !slices.Contains(found[c.path], placeholder) {
				found[c.path] = append(found[c.path], placeholder)
			}
		}
	}
	return found, nil
}

// listStoredPlaceholders returns the placeholders in content that a commit of the file called name does not restore.
func (w *Workspace) listStoredPlaceholders(name, content string) []string {
	secretPaths := w.secrets.listPaths()
	if slices.Contains(secretPaths, name) {
		_, restorer := w.secrets.getReplacers()
		content = restorer.Replace(content)
	}
	content, _ = decodeUTF16(content)
	if !strings.Contains(content, placeholderPrefix) && !strings.Contains(content, "[redacted") { // much faster than the regexp
		return nil
	}
	return slices.DeleteFunc(placeholderPattern().FindAllString(content, -1), func(placeholder string) bool {
		return len(secretPaths) == 0 && strings.HasPrefix(placeholder, placeholderPrefix)
	})
}

var fixtureDirectory = lazy.Regexp(`(?i)(^|/)(_*fixtures_*|testdata)/`)

// isSecretFile reports whether the file called name is redacted. Test fixtures are not, but a test suite's dotenv file is.
func (w *Workspace) isSecretFile(name string) bool {
	if !secret.IsSecretPath(name) || fixtureDirectory().MatchString(name) || IsTest(name) && !secret.IsEnvFile(name) {
		return false
	}
	return !slices.ContainsFunc(w.opts.NotSecret, func(pattern string) bool {
		for prefix := name; prefix != "."; prefix = path.Dir(prefix) {
			if matched, _ := path.Match(path.Clean(pattern), prefix); matched { // a malformed pattern matches nothing
				return true
			}
		}
		return false
	})
}

// redactSecrets adds a replace ref for each secret file of commit, and returns the IDs of the replaced blobs.
func (w *Workspace) redactSecrets(ctx context.Context, commit string) (secretBlobs []string, err error) {
	repo := w.withSource().WithReplaceRefs(false)
	files, contents, err := w.readSecretFiles(ctx, repo, commit)
	if err != nil || len(files) == 0 {
		return nil, err
	}
	var values []string
	for _, content := range contents {
		values = append(values, secret.FindValues(content)...)
	}
	values, err = dropPublicValues(ctx, repo, commit, files, values)
	if err != nil {
		return nil, err
	}
	w.secrets.addValues(values)
	for i, file := range files {
		redacted := w.Redact(contents[i])
		if redacted == contents[i] {
			continue
		}
		w.secrets.addPath(file.Path)
		secretBlobs = append(secretBlobs, file.blob)
		if err := w.replaceBlob(ctx, file.blob, redacted); err != nil {
			return nil, err
		}
	}
	return secretBlobs, nil
}

// readSecretFiles returns the secret files of commit with their contents. For a symbolic link it returns the target.
func (w *Workspace) readSecretFiles(ctx context.Context, repo git.Repo, commit string) (files []entry, contents []string, err error) {
	entries, err := w.listEntries(ctx, commit)
	if err != nil {
		return nil, nil, err
	}
	var candidates []entry
	for _, e := range entries {
		if w.isSecretFile(e.Path) {
			candidates = append(candidates, e)
		}
	}
	for i := 0; i < len(candidates); {
		batch := candidates[i:]
		i = len(candidates)
		texts, err := readObjects(ctx, repo, listBlobIDs(batch))
		if err != nil {
			return nil, nil, err
		}
		for j, e := range batch {
			switch {
			case e.mode == symlinkMode:
				target, found := findEntry(entries, path.Join(path.Dir(e.Path), texts[j]))
				if found && !slices.Contains(candidates, target) && !strings.Contains(target.Path, ".example") {
					candidates = append(candidates, target)
				}
			case path.Ext(e.Path) != "" || !strings.HasPrefix(texts[j], "#!"): // a script such as rotate-secrets is code
				files, contents = append(files, e), append(contents, texts[j])
			}
		}
	}
	return files, contents, nil
}

// dropPublicValues returns those of values that occur in no file of commit other than secretFiles.
func dropPublicValues(ctx context.Context, repo git.Repo, commit string, secretFiles []entry, values []string) ([]string, error) {
	patterns := slices.DeleteFunc(slices.Clone(values), func(value string) bool { return strings.ContainsAny(value, "\n\x00") })
	if len(patterns) == 0 {
		return values, nil
	}
	args := []string{"grep", "--fixed-strings", "--only-matching", "-h", "-I", "-f", "-", commit, "--", "."}
	for _, file := range secretFiles {
		args = append(args, ":(exclude,literal)"+file.Path)
	}
	out, err := repo.Pipe(ctx, joinLines(patterns), args...)
	if err != nil && !git.Exited(err, 1) {
		return nil, err
	}
	public := map[string]bool{}
	for match := range strings.SplitSeq(string(out), "\n") {
		public[match] = true
	}
	return slices.DeleteFunc(values, func(value string) bool { return public[value] }), nil
}

// replaceBlob makes git read redacted in place of the blob with the given ID, unless that blob is already replaced.
func (w *Workspace) replaceBlob(ctx context.Context, id, redacted string) error {
	w.importing.Lock()
	defer w.importing.Unlock()
	if exists(filepath.Join(w.gitDir(), "refs", "replace", id)) {
		return nil
	}
	replacement, err := writeBlob(ctx, w.git, redacted)
	if err != nil {
		return err
	}
	_, err = w.git.Run(ctx, "update-ref", "refs/replace/"+id, replacement)
	return err
}

// stageSecretFile stages the file called name with its placeholders restored. It returns false,
// and stages nothing, unless the file is a regular secret file that contains a placeholder.
func (w *Workspace) stageSecretFile(ctx context.Context, repo git.Repo, name string, info os.FileInfo) (bool, error) {
	secretPaths := w.secrets.listPaths()
	if len(secretPaths) == 0 || !info.Mode().IsRegular() || !w.isSecretFile(name) && !slices.Contains(secretPaths, name) {
		return false, nil
	}
	redacted, err := os.ReadFile(filepath.Join(w.Dir(), name))
	if err != nil {
		return false, err
	}
	_, restorer := w.secrets.getReplacers()
	content := restorer.Replace(string(redacted))
	if content == string(redacted) {
		return false, nil
	}
	id, err := writeBlob(ctx, w.writePrivately(), content)
	if err != nil {
		return false, err
	}
	w.secrets.addPath(name)
	if err := w.replaceBlob(ctx, id, string(redacted)); err != nil {
		return false, err
	}
	mode := regularMode
	if info.Mode()&0o100 != 0 {
		mode = executableMode
	}
	_, err = repo.Run(ctx, "update-index", "--add", "--replace", "--cacheinfo", mode, id, name, "--assume-unchanged", "--", name)
	return true, err
}

// markSecretsUnchanged stops git status in the sandbox from listing the redacted files of commit as modified.
func (w *Workspace) markSecretsUnchanged(ctx context.Context, repo git.Repo) error {
	names := w.secrets.listPaths()
	if len(names) == 0 {
		return nil
	}
	tracked, err := repo.With("GIT_LITERAL_PATHSPECS=1").Run(ctx, append([]string{"ls-files", "-z", "--"}, names...)...)
	if err != nil {
		return err
	}
	_, err = repo.Pipe(ctx, strings.NewReader(tracked), "update-index", "--assume-unchanged", "-z", "--stdin")
	return err
}
