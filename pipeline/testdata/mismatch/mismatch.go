// Package mismatch must not compile: the first stage gives a string, the second takes an int.
package mismatch

import (
	"strconv"

	"github.com/orchestrator/orchestrator/pipeline"
)

var _ = pipeline.Then(pipeline.Pure(strconv.Itoa), pipeline.Pure(strconv.Itoa))
