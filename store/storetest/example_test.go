package storetest_test

import (
	"fmt"
	"testing"

	"github.com/orchestrator/orchestrator/store"
	"github.com/orchestrator/orchestrator/store/storetest"
)

func ExampleOpen() {
	// An example has no testing.TB of its own. In a test, pass t.
	testing.Benchmark(func(b *testing.B) {
		db := storetest.Open(b, storetest.SQLite(b))
		run, _, err := db.Create(b.Context(), store.NewRun{Kind: "run"})
		fmt.Println(run.Status, err)
		b.SkipNow() // once is enough
	})
	// Output: queued <nil>
}
