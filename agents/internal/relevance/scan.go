package relevance

import (
	"bytes"
	"context"
	"io"
	"os"
	"path"
	"runtime"
	"slices"
	"sync"

	"github.com/orchestrator/orchestrator/agents/internal/worktree"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// identifierScanFactor is the ratio of the bytes that are scanned for identifiers to those scanned for
// words.
const identifierScanFactor = 16

// A document is a file as ranking sees it.
type document struct {
	path      string
	size      int
	length    int // of the part that was scanned
	isText    bool
	generated bool
	hits      []hit
	score     float64
}

type hit struct {
	term              uint8
	uses, definitions int32
}

// scanDocuments counts terms in the first limit bytes of each document. Links are skipped, since what they
// point to is ranked under its own name, and so are files that cannot be read.
func scanDocuments(ctx context.Context, root *os.Root, documents []*document, t *terms, limit int) error {
	byDirectory := map[string]map[string]*document{}
	for _, d := range documents {
		parent, base := path.Split(d.path)
		if byDirectory[parent] == nil {
			byDirectory[parent] = map[string]*document{}
		}
		byDirectory[parent][base] = d
	}
	reach := limit
	if len(t.names) > 0 {
		reach *= identifierScanFactor
	}
	buffers := sync.Pool{New: func() any { return new([]byte) }}
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for parent, byName := range byDirectory {
		group.Go(func() error {
			buffer := buffers.Get().(*[]byte)
			defer buffers.Put(buffer)
			return scanDirectory(ctx, root, path.Clean(parent), byName, func(d *document, file io.Reader) {
				size := min(d.size, reach)
				*buffer = slices.Grow((*buffer)[:0], size)[:size]
				if _, err := io.ReadFull(file, *buffer); err == nil {
					d.countTerms(*buffer, limit, t)
				}
			})
		})
	}
	return group.Wait()
}

// scanDirectory calls visit for each regular file in byName. It resolves the directory's path once,
// not for each file.
func scanDirectory(ctx context.Context, root *os.Root, name string, byName map[string]*document, visit func(*document, io.Reader)) error {
	if resolved, err := worktree.Resolve(root, name); err != nil || resolved != name {
		return ctx.Err()
	}
	parent, err := root.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return ctx.Err()
	}
	defer func() { _ = parent.Close() }()
	parentDescriptor := int(parent.Fd())
	for base, d := range byName {
		if ctx.Err() != nil {
			break
		}
		file, err := unix.Openat(parentDescriptor, base, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			continue
		}
		var stat unix.Stat_t
		isRegular := unix.Fstat(file, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG
		if isRegular && stat.Size <= worktree.MaxFileBytes && !worktree.IsGitDirectory(base) {
			d.size = int(stat.Size)
			visit(d, descriptorReader(file))
		}
		_ = unix.Close(file)
	}
	return ctx.Err()
}

// descriptorReader reads a regular file by its descriptor. An [os.File] costs more system calls than reading a small file does.
type descriptorReader int

func (r descriptorReader) Read(buffer []byte) (int, error) {
	count, err := unix.Read(int(r), buffer)
	if count == 0 && len(buffer) > 0 {
		return 0, io.EOF
	}
	return max(count, 0), err
}

func (d *document) countTerms(data []byte, limit int, t *terms) {
	if bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff")) {
		if text, _, err := worktree.Decode(data[:len(data)&^1]); err == nil {
			data = []byte(text)
		}
	}
	data, rest := data[:min(len(data), limit)], data[min(len(data), limit):]
	d.length, d.isText, d.generated, d.hits = len(data), !isBinary(data), isGenerated(data), nil
	if !d.isText {
		return
	}
	var counts termCounts
	t.count(data, &counts)
	t.countExact(rest, &counts)
	for term := range t.weights {
		if counts.uses[term] > 0 {
			d.hits = append(d.hits, hit{uint8(term), counts.uses[term], counts.definitions[term]})
		}
	}
}
