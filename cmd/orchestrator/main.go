// Command orchestrator turns ideas into reviewed branches, and tunes the pipeline that does it.
package main

import (
	"os"

	"github.com/orchestrator/orchestrator/internal/cli"
)

// version is set by the linker.
var version string

func main() { os.Exit(cli.Main(version, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }
