package storetest

import (
	"path/filepath"
	"testing"

	"github.com/orchestrator/orchestrator/store"
)

// SQLite returns the location of a new, empty SQLite store.
func SQLite(t testing.TB) string { return filepath.Join(t.TempDir(), "store.db") }

// Open opens a store until the test ends.
func Open(t testing.TB, location string) *store.Store {
	t.Helper()
	return OpenWith(t, location, store.Options{})
}

// OpenWith is like [Open], with options.
func OpenWith(t testing.TB, location string, opts store.Options) *store.Store {
	t.Helper()
	s, err := opts.Open(t.Context(), location)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// A Runner is a *testing.T or a *testing.B.
type Runner[T any] interface {
	testing.TB
	Run(name string, f func(T)) bool
}

// Each runs a test or a benchmark once on each engine. Every call of location gives a new, empty store.
func Each[T Runner[T]](t T, test func(t T, location func(testing.TB) string)) {
	t.Run("sqlite", func(t T) { test(t, SQLite) })
	t.Run("postgres", func(t T) { test(t, StartPostgres(t).Database) })
}
