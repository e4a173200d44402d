package agents_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/orchestrator/orchestrator/agents"
	"github.com/orchestrator/orchestrator/agents/sandbox"
	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/pipeline"
	"github.com/orchestrator/orchestrator/specs"
)

func TestCascadeConfirmsOnlyTheEvidenceAndOnlyOnce(t *testing.T) {
	for name, c := range map[string]struct {
		condition        string // $n is the number of the run
		isAccepted       bool
		expectedRunCount int
	}{
		"stable":                    {"grep -q hello greet.txt", true, 3 + 12},
		"fails twice, then passes":  {"[ $n != 2 -a $n != 3 ]", false, 3 + 2},
		"fails later on the change": {"[ $n != 9 ] && grep -q hello greet.txt", false, 9},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			inspector := newInspector(t, sandbox.None, workspace.Options{Files: fileSet{"greet.txt": "bye\n"}})
			counter, otherCounter := filepath.Join(t.TempDir(), "runs"), filepath.Join(t.TempDir(), "runs")
			checks := []string{"printf x >>" + counter + "; n=$(wc -c <" + counter + "); " + c.condition, "printf x >>" + otherCounter}
			ctx := pipeline.WithJournal(t.Context(), new(pipeline.MemoryJournal))
			for range 2 {
				cheap := newStubStages(inspector.inspectChange(ctx, fileSet{"greet.txt": "hello\n"}, checks...))
				cheap.Confirmer = inspector.team.Confirmer()
				last := newStubStages(newPR("last", 0, specs.Unverified))
				delivery, err := agents.Cascade(cheap.Deliver(), last.Deliver())(ctx, idea)
				if err != nil || (delivery.PR.Commit != "last") != c.isAccepted || delivery.Mergeable() != c.isAccepted {
					t.Fatalf("got %+v, %v", delivery, err)
				}
			}
			runs, _ := os.ReadFile(counter)
			otherRuns, _ := os.ReadFile(otherCounter)
			if len(runs) != c.expectedRunCount || len(otherRuns) != 2 {
				t.Errorf("got %d and %d runs of the checks, expected %d and 2", len(runs), len(otherRuns), c.expectedRunCount)
			}
		})
	}
}
