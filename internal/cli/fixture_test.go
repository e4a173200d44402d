package cli_test

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/orchestrator/orchestrator/internal/testutil"
	"github.com/orchestrator/orchestrator/internal/worker/workertest"
	"github.com/orchestrator/orchestrator/store"
	"github.com/orchestrator/orchestrator/store/storetest"
)

var release = flag.String("write-fixture", "", "write testdata/`VERSION`.db, a store that every later release must read")

// TestFixtures reads the run and the tuning that each release left in testdata.
func TestFixtures(t *testing.T) {
	t.Parallel()
	if *release != "" {
		writeFixture(t, filepath.Join("testdata", *release+".db"))
	}
	paths, _ := filepath.Glob("testdata/*.db")
	if len(paths) == 0 {
		t.Fatal("there is no store in testdata")
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		location := storetest.SQLite(t)
		testutil.RequireNoError(t, errors.Join(err, os.WriteFile(location, data, 0o600)))
		r := workertest.New(t, "orchestrator", location)
		dir := r.CreateRepository(0)
		_, err = r.DB.Backend().DB.ExecContext(t.Context(), "UPDATE runs SET repo = $1", dir)
		testutil.RequireNoError(t, err)
		for command, expected := range map[string]string{
			"runs list": "approved", "archive list --json": `"elites":[{"params":{`,
			"runs show " + r.ListRuns(store.Filter{Kind: "run"})[0].ID: "greet.txt +1 -0, checks passed",
		} {
			if output := r.Start(dir, strings.Fields(command)...).ExpectExitCode(0); !strings.Contains(output, expected) {
				t.Errorf("%s: %s does not print %q:\n%s", path, command, expected, output)
			}
		}
	}
}

func writeFixture(t *testing.T, path string) {
	r := workertest.New(t, "orchestrator", storetest.SQLite(t))
	dir := r.CreateRepository(1)
	r.Start(dir, "run", r.NewIdea()).ExpectExitCode(0)
	r.Start(dir, "tune", "--tasks", "tasks.jsonl", "--trials", "2").ExpectExitCode(0)
	// A fixture names no machine.
	for _, statement := range []string{
		"UPDATE runs SET holder = '', repo = ''",
		"UPDATE documents SET data = CAST(replace(CAST(data AS TEXT), '" + dir + "', '/app') AS BLOB)",
		"VACUUM INTO '" + path + "'",
	} {
		_, err := r.DB.Backend().DB.ExecContext(t.Context(), statement)
		testutil.RequireNoError(t, err)
	}
}
