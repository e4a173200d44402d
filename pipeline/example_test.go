package pipeline_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/orchestrator/orchestrator/pipeline"
)

func ExampleThen() {
	words := pipeline.Pure(strings.Fields)
	count := pipeline.Pure(func(words []string) int { return len(words) })
	fmt.Println(pipeline.Then(words, count)(context.Background(), "a stage is a function"))
	// Output: 5 <nil>
}

func ExampleLoop() {
	double := pipeline.Pure(func(n int) int { return 2 * n })
	grow := pipeline.Loop(double, func(n int) bool { return n > 100 }, 3)
	fmt.Println(grow(context.Background(), 30))
	fmt.Println(grow(context.Background(), 1))
	// Output:
	// 120 <nil>
	// 8 round limit reached (3)
}

func ExampleBranch() {
	shout := pipeline.Branch(func(s string) bool { return strings.HasSuffix(s, "!") }, pipeline.Pure(strings.ToUpper), pipeline.Identity)
	fmt.Println(pipeline.Map(shout, 2)(context.Background(), []string{"go!", "wait"}))
	// Output: [GO! wait] <nil>
}

func ExampleParallel() {
	both := pipeline.Parallel(pipeline.Pure(strings.ToUpper), pipeline.Pure(strconv.Quote))
	fmt.Println(both(context.Background(), "go"))
	// Output: [GO "go"] <nil>
}

func ExampleRetry() {
	calls := 0
	flaky := func(context.Context, string) (int, error) {
		if calls++; calls < 3 {
			return 0, errors.New("busy")
		}
		return calls, nil
	}
	fmt.Println(pipeline.Retry(pipeline.Timeout(flaky, time.Minute), 5)(context.Background(), ""))
	// Output: 3 <nil>
}

func ExampleStep() {
	shout := pipeline.Step("shout", "v1", pipeline.Pure(strings.ToUpper))
	ctx := pipeline.WithJournal(context.Background(), new(pipeline.MemoryJournal))
	ctx = pipeline.WithObserver(ctx, func(e pipeline.Event) { fmt.Println(e.Name, e.Kind) })
	fmt.Println(shout(ctx, "go"))
	fmt.Println(shout(ctx, "go"))
	// Output:
	// shout started
	// shout finished
	// GO <nil>
	// shout reused
	// GO <nil>
}
