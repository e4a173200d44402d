package relevance

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/orchestrator/orchestrator/agents/internal/worktree"
)

const (
	framing            = 8    // tokens set aside for the fence around each excerpt
	minExcerpt         = 150  // tokens; a smaller piece of a ranked file is not shown
	maxNamed           = 256  // paths of a query that are read
	maxRanked          = 40   // files that are tried after the named ones
	maxWithCounterpart = 3    // top-ranked files whose test or source is shown too
	minLineBytes       = 400  // lines up to this length are never truncated
	maxLineBytes       = 2000 // longer lines are truncated in a file that does not fit
	smallTree          = 12   // files; up to here all are shown that fit, matching or not
	weakMatch          = 0.25 // of the best score; files below it are left out
)

// A Query describes the task that the context is for.
type Query struct {
	// Text is the task in words. Files that it names, by path or by a name that only one has, follow Paths.
	Text string
	// Paths are files to show first. Those that do not exist are skipped.
	Paths []string
	// Found, if not nil, is what [Search] returned for this tree. It takes the place of another scan.
	Found []string
	// MaxScanned limits the files that are read to those whose paths match best. Zero means 100,000.
	MaxScanned int
}

// Context is what a model is shown of a repository.
type Context struct {
	// Listing has a path on each line, or for a large tree a directory on each line with its first entries.
	Listing string `json:"listing"`
	// Excerpts come in order of importance.
	Excerpts []Excerpt `json:"excerpts"`
	// Omitted are the named files that exist but are not shown, for lack of tokens or because they are withheld.
	Omitted []string `json:"omitted,omitempty"`
}

// An Excerpt is a file, or parts of it, with LF line endings and no byte order mark.
type Excerpt struct {
	Path string `json:"path"`
	Text string `json:"text"`
	// Partial says that Text is not all of the file. Gaps read "[... omitted: lines 10-40 ...]".
	Partial bool `json:"partial,omitempty"`
	// Note lists the properties of the file that Text does not show, such as a missing final newline.
	Note string `json:"note,omitempty"`
}

// Partial returns the files that were cut or omitted, which a model must not rewrite whole.
func (c Context) Partial() []string {
	paths := slices.Clone(c.Omitted)
	for _, e := range c.Excerpts {
		if e.Partial {
			paths = append(paths, e.Path)
		}
	}
	return paths
}

// Choose picks from files, the slash-separated paths of the tree at dir, what matters most for the query.
// The listing and the excerpts with their paths take at most budgetTokens, as counted by tokens. The
// same tree and query give the same result, in whatever order files come. Unreadable files are skipped.
func Choose(ctx context.Context, dir string, files []string, query Query, budgetTokens int, tokens func(string) int) (Context, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return Context{}, err
	}
	defer func() { _ = root.Close() }()
	files = filterUsablePaths(files)
	scanned, found := files, query.Found
	if found != nil {
		scanned = filterUsablePaths(found) // for the weights of the terms, by which long files are cut
	}
	r, err := rankFiles(ctx, root, scanned, query.Text, cmp.Or(query.MaxScanned, maxScanned))
	if err != nil {
		return Context{}, err
	}
	if found == nil {
		found = r.listMatches()
	}
	named := listNamedPaths(query, files)
	ranked := listCandidates(named, found, files)

	// Named files get their tokens first: an edit depends on them more than on the listing.
	c := chooser{root: root, ranking: r, tokens: tokens, remaining: budgetTokens, shown: map[string]bool{}}
	c.addNamed(named, budgetTokens-budgetTokens/20)
	available := min(c.remaining, budgetTokens/5)
	listed, focus := slices.DeleteFunc(slices.Clone(files), isProjectMetadata), slices.Concat(named, ranked[:min(len(ranked), 8)])
	c.Listing = formatListing(listed, focus, func(s string) bool { return tokens(s) <= available })
	c.remaining -= tokens(c.Listing)
	c.addRanked(ranked)
	return c.Context, ctx.Err()
}

func listNamedPaths(query Query, files []string) []string {
	var named []string
	for _, name := range query.Paths {
		named = append(named, path.Clean(name))
	}
	words := strings.FieldsFunc(query.Text[:min(len(query.Text), maxQueryBytes)], func(r rune) bool {
		return unicode.IsSpace(r) || strings.ContainsRune("`'\"(),:;*?!", r)
	})
	var byBase map[string][]string
	for _, word := range removeDuplicates(words) {
		if word = path.Clean(strings.TrimRight(word, ".")); word == "." || !strings.ContainsAny(word, "./") {
			continue
		}
		if byBase == nil {
			byBase = map[string][]string{}
			for _, name := range files {
				byBase[path.Base(name)] = append(byBase[path.Base(name)], name)
			}
		}
		matches := slices.DeleteFunc(slices.Clone(byBase[path.Base(word)]), func(name string) bool { return !strings.HasSuffix(name, "/"+word) })
		if _, exact := slices.BinarySearch(files, word); exact {
			named = append(named, word)
		} else if len(matches) == 1 {
			named = append(named, matches[0])
		}
	}
	return removeDuplicates(named)
}

// Search returns the files that match text well, best first and never nil, for [Query.Found].
func Search(ctx context.Context, dir string, files []string, text string) ([]string, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	r, err := rankFiles(ctx, root, filterUsablePaths(files), text, maxScanned)
	if err != nil {
		return nil, err
	}
	return r.listMatches(), nil
}

// filterUsablePaths returns, sorted, one copy of each path that is safe to read and to show.
func filterUsablePaths(files []string) []string {
	files = slices.DeleteFunc(slices.Clone(files), func(name string) bool {
		return !filepath.IsLocal(name) || strings.ContainsFunc(name, unicode.IsControl)
	})
	slices.Sort(files)
	return slices.Compact(files)
}

func (r *ranking) listMatches() []string {
	paths := []string{}
	for _, d := range r.documents[:min(len(r.documents), maxRanked)] {
		if len(r.documents) > smallTree && d.score < weakMatch*r.documents[0].score {
			break
		}
		paths = append(paths, d.path)
	}
	return paths
}

// listCandidates returns the files worth showing after the named ones, best first.
func listCandidates(named, found, files []string) []string {
	var paths []string
	for _, name := range named[:min(len(named), maxRanked)] {
		paths = append(paths, findTestCounterpart(name, files))
	}
	for i, name := range found {
		paths = append(paths, name)
		if i < maxWithCounterpart {
			paths = append(paths, findTestCounterpart(name, files))
		}
	}
	return slices.DeleteFunc(removeDuplicates(paths), func(name string) bool { return name == "" || slices.Contains(named, name) || isProjectMetadata(name) })
}

type chooser struct {
	Context
	root      *os.Root
	ranking   *ranking
	tokens    func(string) int
	remaining int
	shown     map[string]bool // by resolved path
}

// addNamed divides available tokens among the named files, smallest first, so that unused tokens go to
// the larger ones.
func (c *chooser) addNamed(named []string, available int) {
	var excerpts []Excerpt
	for i, name := range named {
		if i >= maxNamed {
			c.Omitted = append(c.Omitted, name)
		} else if e, err := c.readExcerpt(name); err == nil {
			excerpts = append(excerpts, e)
		} else if errors.Is(err, errWithheld) || errors.Is(err, worktree.ErrTooLarge) {
			c.Omitted = append(c.Omitted, name)
		}
	}
	slices.SortStableFunc(excerpts, func(a, b Excerpt) int { return cmp.Compare(len(a.Text), len(b.Text)) })
	costs, rest := make([]int, len(excerpts)), 0
	for i, e := range excerpts {
		costs[i] = c.countTokens(e.Path+e.Note, e.Text)
		rest += costs[i]
	}
	reserve := c.remaining - available
	for i, e := range excerpts {
		available, rest = c.remaining-reserve, rest-costs[i]
		if !c.addExcerpt(e, max(available-rest, available/(len(excerpts)-i), min(available, minExcerpt))) {
			c.Omitted = append(c.Omitted, e.Path)
		}
	}
	slices.SortFunc(c.Excerpts, func(a, b Excerpt) int { return slices.Index(named, a.Path) - slices.Index(named, b.Path) })
}

// addRanked adds the ranked files whole if all of them fit, and otherwise gives each at most a third
// of the remaining tokens.
func (c *chooser) addRanked(ranked []string) {
	var excerpts []Excerpt
	for _, name := range ranked {
		if e, err := c.readExcerpt(name); err == nil && strings.TrimSpace(e.Text) != "" {
			excerpts = append(excerpts, e)
		}
	}
	rest := 0
	for _, e := range excerpts {
		if rest <= c.remaining {
			rest += c.countTokens(e.Path+e.Note, e.Text)
		}
	}
	allFit := rest <= c.remaining
	for i, e := range excerpts {
		available := max(c.remaining/min(3, len(excerpts)-i), min(c.remaining, 2*minExcerpt))
		if allFit {
			available = c.remaining
		}
		if available >= minExcerpt || c.countTokens(e.Path+e.Note, e.Text) <= available {
			c.addExcerpt(e, available)
		}
	}
}

func (c *chooser) countTokens(name, text string) int {
	return c.tokens(name) + c.tokens(text) + framing
}

func (c *chooser) addExcerpt(e Excerpt, available int) bool {
	fits := func(text string) bool { return c.countTokens(e.Path+e.Note, text) <= available }
	if !fits(e.Text) {
		// One long line, such as an embedded image, must not displace the rest of the file.
		e.Text, e.Partial = worktree.TruncateLongLines(e.Text, min(maxLineBytes, max(minLineBytes, available))), true
		if !fits(e.Text) {
			e.Text = c.ranking.selectWindows(e.Text, fits)
		}
		if e.Text == "" {
			return false
		}
	}
	c.remaining -= c.countTokens(e.Path+e.Note, e.Text)
	c.Excerpts = append(c.Excerpts, e)
	return true
}

var errWithheld = errors.New("is never shown to a model")

// readExcerpt returns the file name, unless it is withheld or was already read under another path.
func (c *chooser) readExcerpt(name string) (Excerpt, error) {
	resolved, err := worktree.Resolve(c.root, name)
	if err != nil {
		return Excerpt{}, err
	}
	if c.shown[resolved] {
		return Excerpt{}, fs.ErrExist
	}
	data, err := worktree.ReadFile(c.root.Name(), resolved)
	if err != nil {
		return Excerpt{}, err
	}
	display, err := worktree.NewDisplay(data)
	if err != nil || isWithheld(name) || isWithheld(resolved) || privateKey.MatchString(display.Text) {
		return Excerpt{}, errWithheld
	}
	c.shown[resolved] = true
	return Excerpt{Path: name, Text: display.Text, Partial: display.Lossy, Note: display.Note}, nil
}
