package workspace_test

import (
	"errors"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/orchestrator/orchestrator/agents/sandbox"
	"github.com/orchestrator/orchestrator/agents/workspace"
	"github.com/orchestrator/orchestrator/internal/testutil"
)

func TestServicesStartEmptyInThePrivateNetwork(t *testing.T) {
	for _, program := range []string{"bwrap", "psql", "initdb", "redis-server", "redis-cli"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip(err)
		}
	}
	// PostgreSQL can bind the port of this listener only in another network namespace.
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	defer func() { _ = listener.Close() }()
	otherListener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	defer func() { _ = otherListener.Close() }()
	w := openWorkspace(t, workspace.Options{Services: []string{fmt.Sprintf("postgres://app:it's@%s/app-test", listener.Addr()), "Redis"}})
	script := `psql -qAt "$DATABASE_URL" -c 'create table t (n int)' -c 'select current_user, current_database()'
		redis-cli -u "$REDIS_URL" incr count; echo x >file
		! (: </dev/tcp/` + strings.Replace(otherListener.Addr().String(), ":", "/", 1) + `) 2>/dev/null`
	for range 2 {
		assertEqual(t, runScript(t, w, script), "app|app-test\n1")
	}
	assertEqual(t, len(must(w.Diff(t.Context(), w.Base(), commitFiles(t, w, nil))).Paths), 1)
}

func TestServicesNeedBubblewrap(t *testing.T) {
	box := must(sandbox.New(sandbox.Options{Kind: sandbox.None}))
	_, err := workspace.Open(t.Context(), workspace.Options{Sandbox: box, Services: []string{"redis"}})
	assertEqual(t, errors.Is(err, workspace.ErrService), true)
}

func TestInvalidServicesAreRejected(t *testing.T) {
	for entries, expected := range map[string]string{
		"mysql": "expected postgres or redis", "postgres://db.invalid/x": "expected localhost", "redis://localhost:80": "1024 to 65535",
		"redis redis": "used twice", `postgres://localhost/a"b`: "letters", "redis://localhost:x": "a URL such as",
		"postgres:17": "no version", "redis:6380": "a port in a URL",
	} {
		if err := workspace.ValidateServices(strings.Fields(entries)); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: got %v, expected %q", entries, err, expected)
		}
	}
	testutil.RequireNoError(t, workspace.ValidateServices([]string{"postgresql", "postgresql+psycopg://localhost:5433/a", "redis://:pw@localhost:6380/2"}))
}
