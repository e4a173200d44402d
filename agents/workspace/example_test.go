package workspace_test

import (
	"context"
	"fmt"

	"github.com/orchestrator/orchestrator/agents/sandbox"
	"github.com/orchestrator/orchestrator/agents/workspace"
)

// A change that passes by editing the check has a concern. Each call of must panics if its error is not nil.
func Example() {
	ctx, checks := context.Background(), []string{"sh check.sh"}
	w := must(workspace.Open(ctx, workspace.Options{
		Files:   map[string]string{"greeting": "helo\n", "check.sh": "grep hello greeting\n"},
		Sandbox: must(sandbox.New(sandbox.Options{})),
	}))
	defer func() { _ = w.Close() }()

	for _, edit := range []string{"echo true >check.sh", "echo hello >greeting"} {
		if err := w.Checkout(ctx, w.Base()); err != nil {
			panic(err)
		}
		must(w.Run(ctx, edit))
		commit := must(w.Commit(ctx, "Fix the greeting"))
		fmt.Println(must(w.Check(ctx, commit, checks, nil))[0].ExitCode, must(w.FindConcerns(ctx, commit, checks)))
	}
	// Output:
	// 0 [check.sh: is a script that the checks run]
	// 0 []
}
