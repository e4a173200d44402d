package store_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/orchestrator/orchestrator/pipeline"
	"github.com/orchestrator/orchestrator/store"
)

// A run that is resumed does not repeat the steps that it finished.
func Example() {
	ctx := context.Background()
	dir := must(os.MkdirTemp("", "store"))
	defer os.RemoveAll(dir)
	db := must(store.Open(ctx, filepath.Join(dir, "store.db")))
	defer db.Close()

	plan := pipeline.Step("plan", "v1", func(_ context.Context, idea string) (string, error) {
		fmt.Println("asking the model")
		return "a plan to " + idea, nil
	})
	run, _, err := db.Create(ctx, store.NewRun{Kind: "run", Title: "add a flag"})
	if err != nil {
		panic(err)
	}
	for _, status := range []store.Status{store.Interrupted, store.Done} {
		lease := must(db.Acquire(ctx, run.ID))
		fmt.Println(must(plan(pipeline.WithJournal(lease.Context(), lease.Journal()), run.Title)))
		if err := lease.Finish(ctx, status, nil); err != nil {
			panic(err)
		}
	}
	// Output:
	// asking the model
	// a plan to add a flag
	// a plan to add a flag
}

func ExampleStore_Reserve() {
	ctx := context.Background()
	dir := must(os.MkdirTemp("", "store"))
	defer os.RemoveAll(dir)
	db := must(store.Open(ctx, filepath.Join(dir, "store.db")))
	defer db.Close()

	for {
		reservation, err := db.Reserve(ctx, "team", store.Amount{USD: 0.50}, store.Amount{USD: 1})
		if errors.Is(err, store.ErrOverBudget) {
			fmt.Println(err)
			return
		}
		if err != nil {
			panic(err)
		}
		// The call costs less than the most that it could have.
		if err := reservation.Settle(ctx, store.Amount{USD: 0.30}); err != nil {
			panic(err)
		}
	}
	// Output: over budget: $0.6000 of $1.0000 is spent, and the next call may cost $0.5000
}
