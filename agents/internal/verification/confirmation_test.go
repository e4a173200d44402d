package verification

import (
	"context"
	"math/rand/v2"
	"testing"

	"github.com/orchestrator/orchestrator/specs"
)

// simulatedCheck reports whether command fails in the run with the given number, from 1.
type simulatedCheck func(command string, number int, isControl bool) bool

// confirmSimulated confirms a change for which each of commands is evidence.
func confirmSimulated(t *testing.T, fails simulatedCheck, commands ...string) (pr specs.PR, runCount int) {
	t.Helper()
	pr.Verification = specs.FailToPass
	for _, command := range commands {
		pr.Checks = append(pr.Checks, specs.Check{Command: command, Evidence: true})
	}
	simulateRun := func(commands []string, isControl bool) (checks []specs.Check, _ error) {
		runCount++
		for _, command := range commands {
			checks = append(checks, specs.Check{Command: command, TimedOut: fails(command, runCount, isControl)})
		}
		return checks, nil
	}
	run := func(_ context.Context, _, _ string, commands []string) ([]specs.Check, error) {
		return simulateRun(commands, false)
	}
	control := func(_ context.Context, _ string, commands []string) ([]specs.Check, error) {
		return simulateRun(commands, true)
	}
	pr, err := Confirm(t.Context(), run, control, pr)
	if err != nil {
		t.Fatal(err)
	}
	return pr, runCount
}

func TestRandomFailuresAreRarelyConfirmed(t *testing.T) {
	const trialCount = 20_000
	random := rand.New(rand.NewPCG(1, 2))
	for name, fails := range map[string]simulatedCheck{
		"on both commits":    func(string, int, bool) bool { return random.IntN(2) == 0 },
		"only on the change": func(_ string, _ int, isControl bool) bool { return isControl || random.IntN(2) == 0 },
	} {
		confirmedCount, totalRunCount := 0, 0
		for range trialCount {
			pr, runCount := confirmSimulated(t, fails, "test")
			totalRunCount += runCount
			if pr.Confirmed {
				confirmedCount++
			} else if !pr.Checks[0].Flaky || pr.Verification != specs.Unverified {
				t.Fatalf("%s: got %+v, expected a flaky check and no evidence", name, pr)
			}
		}
		t.Logf("%s: %d of %d confirmed, in %d runs", name, confirmedCount, trialCount, totalRunCount)
		if confirmedCount > trialCount/500 || totalRunCount > 3*trialCount {
			t.Errorf("%s: expected at most 0.2%% confirmed, in 3 runs on average", name)
		}
	}
}

func TestPeriodicFailuresAreNotConfirmed(t *testing.T) {
	for period := 2; period <= 7; period++ {
		for phase := range period {
			fails := func(_ string, number int, isControl bool) bool { return isControl || number%period == phase }
			if pr, _ := confirmSimulated(t, fails, "test"); pr.Confirmed {
				t.Errorf("confirmed a check that fails in run %d of every %d", phase, period)
			}
		}
	}
}

func TestOnlyAnotherTestReplacesFlakyEvidence(t *testing.T) {
	fails := func(command string, number int, isControl bool) bool {
		return isControl || command == "flaky test" && number == 3
	}
	for other, expected := range map[string]bool{"stable test": true, "go vet ./...": false} {
		pr, _ := confirmSimulated(t, fails, "flaky test", other)
		if pr.Confirmed != expected || !pr.Checks[0].Flaky || pr.Checks[1].Flaky {
			t.Errorf("with %q: got %+v, expected Confirmed = %t", other, pr, expected)
		}
	}
}
