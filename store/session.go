package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"strings"
	"time"
)

// A session runs the statements of one attempt, in the engine's dialect.
type session struct {
	ctx     context.Context
	db      querier
	dialect *strings.Replacer
}

// A querier is a database or a transaction.
type querier interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	QueryRowContext(context.Context, string, ...any) *sql.Row
}

type scanner interface{ Scan(...any) error }

func (s *Store) newSession(ctx context.Context, db querier) session {
	if !s.Shared() {
		// SQLite's statements are short, and a cancellable context costs a goroutine for each.
		ctx = context.WithoutCancel(ctx)
	}
	return session{ctx, db, s.dialect}
}

func (s *Store) read(ctx context.Context, f func(session) error) error {
	return s.retry(ctx, func(ctx context.Context) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return f(s.newSession(ctx, s.reader))
	})
}

// durability is when a committed transaction reaches the disk.
type durability int

const (
	// synced means before the commit returns.
	synced durability = iota
	// unsynced means, in SQLite, with the next synced transaction. Until then it survives a crash of
	// the process but not of the machine, so it is for writes whose loss is harmless.
	unsynced
)

// write runs f in a synced transaction, and retries it during an outage.
func (s *Store) write(ctx context.Context, f func(session) error) error {
	return s.writeAs(ctx, synced, f)
}

// writeAs is write with the given durability.
func (s *Store) writeAs(ctx context.Context, level durability, f func(session) error) error {
	return s.retry(ctx, func(ctx context.Context) error {
		conn, err := s.writer.Conn(ctx)
		if err != nil {
			return err
		}
		defer conn.Close()
		if level == unsynced && !s.Shared() {
			q := s.newSession(ctx, conn)
			if err := q.exec("PRAGMA synchronous = NORMAL"); err != nil {
				return err
			}
			defer restoreSynchronous(q, conn)
		}
		tx, err := conn.BeginTx(s.newSession(ctx, conn).ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		if err := f(s.newSession(ctx, tx)); err != nil {
			return err
		}
		return tx.Commit()
	})
}

// restoreSynchronous makes the later transactions of conn synced, or else discards conn.
func restoreSynchronous(q session, conn *sql.Conn) {
	if q.exec("PRAGMA synchronous = FULL") != nil {
		_ = conn.Raw(func(any) error { return driver.ErrBadConn })
	}
}

// writeWithGrace is writeAs for finished work: it continues for saveGracePeriod after ctx ends.
func (s *Store) writeWithGrace(ctx context.Context, level durability, f func(session) error) error {
	ctx, cancel := withGracePeriod(ctx)
	defer cancel()
	return s.writeAs(ctx, level, f)
}

func (q session) exec(query string, args ...any) error {
	_, err := q.execCount(query, args...)
	return err
}

// execCount runs a statement and returns the number of affected rows.
func (q session) execCount(query string, args ...any) (int64, error) {
	result, err := q.db.ExecContext(q.ctx, q.dialect.Replace(query), args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (q session) queryRow(query string, args ...any) *sql.Row {
	return q.db.QueryRowContext(q.ctx, q.dialect.Replace(query), args...)
}

// lock blocks other transactions that lock name until this transaction ends.
func (q session) lock(name string) error { return q.exec("SELECT {lock}", name) }

// queryBytes reads one value, or nil if there is no row.
func (q session) queryBytes(query string, args ...any) (data []byte, err error) {
	err = q.queryRow(query, args...).Scan(&data)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	return data, err
}

func (s *Store) readBytes(ctx context.Context, query string, args ...any) (data []byte, err error) {
	err = s.read(ctx, func(q session) error {
		data, err = q.queryBytes(query, args...)
		return err
	})
	return data, err
}

// readAll returns every row of a query.
func readAll[T any](ctx context.Context, s *Store, scan func(scanner) (T, error), query string, args ...any) (all []T, err error) {
	err = s.read(ctx, func(q session) error {
		all, err = q.collectRows(scan, query, args...)
		return err
	})
	return all, err
}

func (q session) collectRows[T any](scan func(scanner) (T, error), query string, args ...any) (items []T, err error) {
	err = q.forEachRow(query, args, func(row scanner) error {
		item, err := scan(row)
		items = append(items, item)
		return err
	})
	if err != nil {
		return nil, err
	}
	return items, nil
}

func (q session) forEachRow(query string, args []any, visit func(scanner) error) error {
	rows, err := q.db.QueryContext(q.ctx, q.dialect.Replace(query), args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := visit(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// sanitizeText replaces NUL and invalid UTF-8 in s, which PostgreSQL rejects in a TEXT column.
func sanitizeText(s string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(s, "\x00", "\uFFFD"), "\uFFFD")
}

// nullIfEmpty stores empty data as NULL.
func nullIfEmpty(data []byte) sql.Null[[]byte] {
	return sql.Null[[]byte]{V: data, Valid: len(data) > 0}
}

// millis scans milliseconds since 1970 as a time. NULL is the zero time.
type millis time.Time

func (m *millis) Scan(value any) error {
	if ms, ok := value.(int64); ok {
		*m = millis(time.UnixMilli(ms))
	}
	return nil
}
