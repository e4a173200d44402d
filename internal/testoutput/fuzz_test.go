package testoutput_test

import (
	"testing"

	"github.com/orchestrator/orchestrator/internal/testoutput"
)

func FuzzListFailedTests(f *testing.F) {
	for _, seed := range []string{"--- FAIL: TestA (0.1s)\n", "FAILED a.py::test_b - x\r\n", "test c ... FAILED\n", "not ok 1 - d"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, output string) {
		for _, name := range testoutput.ListFailedTests(output) {
			if name == "" {
				t.Fatalf("%q gave an empty name", output)
			}
		}
	})
}
