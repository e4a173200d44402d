package sandbox_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/orchestrator/orchestrator/agents/sandbox"
)

func Example() {
	s, err := sandbox.New(sandbox.Options{})
	if err != nil {
		log.Fatal(err)
	}
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	result, err := s.Run(context.Background(), sandbox.Command{Dir: dir, Script: "echo hello >note; cat note; exit 3"})
	fmt.Printf("%d %q %v %v\n", result.ExitCode, result.Output, err, sandbox.RemoveAll(dir))
	// Output: 3 "hello\n" <nil> <nil>
}
