package relevance

import (
	"cmp"
	"context"
	"math"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/agents/internal/worktree"
)

const (
	scanBytes  = 192 << 20 // shared among the files in the first pass
	maxScanned = 100_000   // files; in a larger tree, those whose paths match best
	finalists  = 200       // files that are read whole in the second pass

	saturation = 1.2 // BM25's k1
	lengthBias = 0.5 // BM25's b; below the 0.75 usual for prose, as the file that matters is often a long one

	nameWeight       = 1.5
	directoryWeight  = 1.0
	definitionWeight = 1.0
)

// A ranking holds the text files of a tree, best first.
type ranking struct {
	terms       *terms
	termWeights []float64 // each term's weight times its inverse document frequency
	documents   []*document
}

// rankFiles ranks files against query. It reads only the maxFiles whose paths match best.
func rankFiles(ctx context.Context, root *os.Root, files []string, query string, maxFiles int) (*ranking, error) {
	r := &ranking{terms: newTerms(query)}
	r.termWeights = slices.Clone(r.terms.weights)
	for _, name := range files {
		if !isWithheld(name) {
			r.documents = append(r.documents, &document{path: name})
		}
	}
	if len(r.documents) > maxFiles {
		r.sortDocuments(r.documents, 1)
		r.documents = r.documents[:maxFiles]
	}
	if err := scanDocuments(ctx, root, r.documents, r.terms, scanBytes/max(1, len(r.documents))); err != nil {
		return nil, err
	}
	r.documents = slices.DeleteFunc(r.documents, func(d *document) bool { return !d.isText })

	documentCounts, length := make([]float64, len(r.termWeights)), 1.0
	for _, d := range r.documents {
		length += float64(d.size)
		for _, h := range d.hits {
			documentCounts[h.term]++
		}
	}
	n := float64(len(r.documents))
	for term := range r.termWeights {
		r.termWeights[term] *= math.Log(1 + (n-documentCounts[term]+0.5)/(documentCounts[term]+0.5))
	}
	r.sortDocuments(r.documents, length/max(1, n))

	r.documents = r.documents[:min(len(r.documents), finalists)]
	cut := slices.DeleteFunc(slices.Clone(r.documents), func(d *document) bool { return d.length == d.size })
	if err := scanDocuments(ctx, root, cut, r.terms, worktree.MaxFileBytes); err != nil {
		return nil, err
	}
	r.sortDocuments(r.documents, length/max(1, n))
	return r, nil
}

func (r *ranking) sortDocuments(documents []*document, meanLength float64) {
	for _, d := range documents {
		d.score = r.scorePath(d.path) + r.scoreContent(d, meanLength)
		if _, isTest := stripTestAffix(d.path); isTest {
			d.score *= 0.7
		} else if isInDirectory(d.path, testDirectories) { // test data matches many words by its sheer variety
			d.score *= 0.5
		}
		if isProse(d.path) { // it shares the words of any request
			d.score *= 0.7
		}
		if d.generated || isInDirectory(d.path, vendoredDirectories) {
			d.score *= 0.5
		}
	}
	slices.SortFunc(documents, func(a, b *document) int {
		if a.score != b.score {
			return cmp.Compare(b.score, a.score)
		}
		return compareDepth(a.path, b.path)
	})
}

func compareDepth(a, b string) int {
	return cmp.Or(cmp.Compare(strings.Count(a, "/"), strings.Count(b, "/")), cmp.Compare(a, b))
}

func (r *ranking) scoreContent(d *document, meanLength float64) (score float64) {
	damping := saturation * (1 - lengthBias + lengthBias*float64(d.length)/meanLength)
	for _, h := range d.hits {
		uses, definitions := float64(h.uses), float64(h.definitions)
		score += r.termWeights[h.term] * (uses*(saturation+1)/(uses+damping) + definitionWeight*definitions/(definitions+saturation))
	}
	return score
}

func (r *ranking) scorePath(name string) (score float64) {
	parent, base := path.Split(name)
	var inName, inDirectory termCounts
	r.terms.count([]byte(base), &inName)
	r.terms.count([]byte(parent), &inDirectory)
	for term, rarity := range r.termWeights {
		if inName.uses[term] > 0 {
			score += nameWeight * rarity
		} else if inDirectory.uses[term] > 0 {
			score += directoryWeight * rarity
		}
	}
	return score
}
