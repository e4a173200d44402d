package forge_test

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/orchestrator/orchestrator/agents/forge"
)

func ExampleOpenLocal() {
	dir := must(os.MkdirTemp("", "example"))
	defer func() { _ = os.Remove(dir) }()

	_, err := forge.OpenLocal(context.Background(), dir)
	fmt.Println(errors.Is(err, forge.ErrNoRepository))
	fmt.Println(err)
	// Output:
	// true
	// not in a git repository; go to your project's checkout, or start one with git init and a first commit
}
