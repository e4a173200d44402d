package store

import "context"

const (
	maxDocumentSize = 4 << 20
	selectDocument  = "SELECT data FROM documents WHERE scope = $1 AND name = $2"
)

// Document returns a document, or nil if there is none. A scope is any name,
// such as a repository's; one that is a run's ID is pruned with the run.
func (s *Store) Document(ctx context.Context, scope, name string) ([]byte, error) {
	return s.readBytes(ctx, selectDocument, sanitizeText(scope), sanitizeText(name))
}

// PutDocument replaces a document of at most 4 MiB. Empty data deletes it.
func (s *Store) PutDocument(ctx context.Context, scope, name string, data []byte) error {
	return s.UpdateDocument(ctx, scope, name, func([]byte) ([]byte, error) { return data, nil })
}

// UpdateDocument replaces a document with the result of edit, under a lock that all processes share.
// edit must be fast and must not use the store. After an outage it may be called again, possibly with
// its own result.
func (s *Store) UpdateDocument(ctx context.Context, scope, name string, edit func(old []byte) ([]byte, error)) error {
	scope, name = sanitizeText(scope), sanitizeText(name)
	return s.writeWithGrace(ctx, synced, func(q session) error {
		if err := q.lock("document " + scope + " " + name); err != nil {
			return err
		}
		old, err := q.queryBytes(selectDocument, scope, name)
		if err != nil {
			return err
		}
		switch data, err := edit(old); {
		case err != nil:
			return rejectionError{err}
		case len(data) > maxDocumentSize:
			return newRejection("store: document %q has %d bytes: expected at most %d", name, len(data), maxDocumentSize)
		case len(data) == 0:
			return q.exec("DELETE FROM documents WHERE scope = $1 AND name = $2", scope, name)
		default:
			return q.exec(`INSERT INTO documents (scope, name, data) VALUES ($1, $2, $3)
				ON CONFLICT (scope, name) DO UPDATE SET data = excluded.data`, scope, name, data)
		}
	})
}
