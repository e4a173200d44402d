// Package workertest runs the real binary as many processes, on one store and one
// scripted model, and checks the model's calls against the journal.
package workertest

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/orchestrator/orchestrator/agents/model/modeltest"
	"github.com/orchestrator/orchestrator/internal/tasks"
	"github.com/orchestrator/orchestrator/internal/testutil"
	"github.com/orchestrator/orchestrator/internal/testutil/gittest"
	"github.com/orchestrator/orchestrator/store"
	"github.com/orchestrator/orchestrator/store/storetest"
)

// timeout bounds every wait. It is far above any expected duration, even on a loaded machine.
const timeout = 5 * time.Minute

// Cluster is a store and a scripted model, shared by processes. It is safe for concurrent use once its fields are set.
type Cluster struct {
	// Command starts the binary, Env is added to its environment, and Temp holds its checkouts.
	Command, Env []string
	Temp         string
	DB           *store.Store
	Model

	t        testing.TB
	location string
	home     string
	serial   atomic.Int64
}

// New returns a cluster for a binary and a store's location.
func New(t testing.TB, binary, location string) *Cluster {
	r := &Cluster{Command: []string{binary}, Temp: t.TempDir(), DB: storetest.Open(t, location), t: t, location: location, home: t.TempDir()}
	r.server = modeltest.New(t).Handle(modeltest.Anyone, r.respond)
	return r
}

// BuildBinary builds the binary and returns its path, unless ORCHESTRATOR_TEST_BINARY names one.
func BuildBinary(t testing.TB) string {
	if binary := os.Getenv("ORCHESTRATOR_TEST_BINARY"); binary != "" {
		return binary
	}
	binary := filepath.Join(t.TempDir(), "orchestrator")
	cmd := exec.CommandContext(t.Context(), "go", "build", "-o", binary, "./cmd/orchestrator")
	root, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/orchestrator/orchestrator").Output()
	testutil.RequireNoError(t, err)
	cmd.Dir, cmd.Stderr = strings.TrimSpace(string(root)), os.Stderr
	testutil.RequireNoError(t, cmd.Run())
	return binary
}

// WaitUntil polls done until it returns true, and fails the test after timeout.
func WaitUntil(t testing.TB, description string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(timeout); !done(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", description)
		}
	}
}

// ConfigureEndpoint writes the user's settings file, with the default endpoint having the additional YAML fields in endpoint.
func (r *Cluster) ConfigureEndpoint(endpoint string) {
	path := filepath.Join(r.home, "config.yaml")
	testutil.RequireNoError(r.t, os.WriteFile(path,
		fmt.Appendf(nil, "endpoints:\n  default: {base_url: %q, key_env: OPENAI_API_KEY, %s}\n", r.server.URL, endpoint), 0o600))
	r.Env = append(r.Env, "ORCHESTRATOR_CONFIG="+path)
}

// NewFiles returns the files of a repository whose check the scripted coder passes. Its studies repeat no call.
func NewFiles() map[string]string {
	return map[string]string{
		"test.sh": "grep -q hello greet.txt\n",
		"orchestrator.yaml": `checks: [sh test.sh]
tune: {confirm: 1, reflector: {enabled: false}, space: {coder.attempts: 1}}
`,
	}
}

// CreateRepository returns a new repository of [NewFiles], with a tasks.jsonl of n tasks that start from its commit.
func (r *Cluster) CreateRepository(n int) string {
	dir, err := filepath.EvalSymlinks(gittest.New(r.t, NewFiles()))
	testutil.RequireNoError(r.t, err)
	var lines []byte
	for i := range n {
		line, err := json.Marshal(tasks.Task{ID: fmt.Sprint("t", i), Idea: r.NewIdea(), Checks: []string{"sh test.sh"}, Commit: "HEAD"})
		testutil.RequireNoError(r.t, err)
		lines = append(append(lines, line...), '\n')
	}
	testutil.RequireNoError(r.t, os.WriteFile(filepath.Join(dir, "tasks.jsonl"), lines, 0o600))
	return dir
}

// NewIdea returns a unique idea, so that equal requests can only be repeats.
func (r *Cluster) NewIdea() string { return fmt.Sprintf("Say hello to guest %d.", r.serial.Add(1)) }

// ListRuns returns the runs that match filter.
func (r *Cluster) ListRuns(filter store.Filter) []store.Run {
	filter.Limit = 1 << 30
	found, err := r.DB.List(r.t.Context(), filter)
	testutil.RequireNoError(r.t, err)
	return found
}

// WaitForWorkers waits until n workers are listed.
func (r *Cluster) WaitForWorkers(n int) {
	WaitUntil(r.t, "the workers are listed", func() bool {
		workers, err := r.DB.Workers(r.t.Context())
		return err == nil && len(workers) >= n
	})
}
