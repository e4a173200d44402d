package storetest

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/jackc/pgx/v5"

	"github.com/orchestrator/orchestrator/internal/testutil"
)

// Postgres is a real server that listens only on a socket in a private directory.
type Postgres struct {
	bin, dir  string
	owner     *syscall.Credential // set under root, because PostgreSQL does not run as root
	stop      func()
	databases atomic.Int64
}

// StartPostgres starts a server that lasts until the test ends. Without
// PostgreSQL installed it skips the test, or fails it if CI is "true".
func StartPostgres(t testing.TB) *Postgres {
	t.Helper()
	bin, err := findPostgres()
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	testutil.RequireNoError(t, err)
	// Not t.TempDir: a socket's path must be short, and reachable by the server's user.
	dir, err := os.MkdirTemp("/tmp", "pg")
	testutil.RequireNoError(t, err)
	p := &Postgres{bin: bin, dir: dir, stop: func() {}}
	t.Cleanup(func() {
		p.Stop()
		testutil.RequireNoError(t, os.RemoveAll(dir))
	})
	if os.Geteuid() == 0 {
		testutil.RequireNoError(t, p.chownToNobody())
	}
	initdb := p.newCommand(filepath.Join(bin, "initdb"), "-D", "data", "-U", "test", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
	out, err := initdb.CombinedOutput()
	if err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	p.Start(t)
	return p
}

func findPostgres() (bin string, err error) {
	debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	for _, name := range append([]string{"initdb"}, debian...) {
		if path, err := exec.LookPath(name); err == nil {
			path, err = filepath.EvalSymlinks(path)
			return filepath.Dir(path), err
		}
	}
	return "", errors.New("no initdb on PATH or under /usr/lib/postgresql: install PostgreSQL")
}

func (p *Postgres) chownToNobody() error {
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return err
	}
	uid, errUser := strconv.Atoi(nobody.Uid)
	gid, errGroup := strconv.Atoi(nobody.Gid)
	p.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return errors.Join(errUser, errGroup, os.Chown(p.dir, uid, gid))
}

func (p *Postgres) newCommand(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = p.dir, []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: p.owner}
	return cmd
}

// Start starts the server again after Stop, and waits until it answers.
func (p *Postgres) Start(t testing.TB) {
	t.Helper()
	// The shell stops the server when its input closes, even if the test is killed.
	// Without fsync only a crash of the machine could lose data.
	cmd := p.newCommand("sh", "-c", `"$@" >>log 2>&1 & read -r _; kill -QUIT $!; wait`, "sh",
		filepath.Join(p.bin, "postgres"), "-D", "data", "-k", p.dir, "-p", "5432", "-h", "", "-c", "fsync=off", "-c", "max_connections=200")
	input, err := cmd.StdinPipe()
	testutil.RequireNoError(t, err)
	testutil.RequireNoError(t, cmd.Start())
	p.stop = func() {
		_ = input.Close()
		_ = cmd.Wait()
	}
	_, err = backoff.Retry(t.Context(), func() (struct{}, error) { return struct{}{}, p.exec(t.Context(), "SELECT 1") },
		backoff.WithBackOff(backoff.NewConstantBackOff(20*time.Millisecond)), backoff.WithMaxElapsedTime(time.Minute))
	if err != nil {
		log, _ := os.ReadFile(filepath.Join(p.dir, "log"))
		t.Fatalf("PostgreSQL did not start: %v\n%s", err, log)
	}
}

// Stop ends the server without a checkpoint, as a crash would.
func (p *Postgres) Stop() { p.stop() }

// Database returns the URL of a new, empty database.
func (p *Postgres) Database(t testing.TB) string {
	t.Helper()
	name := fmt.Sprint("test", p.databases.Add(1))
	testutil.RequireNoError(t, p.exec(t.Context(), "CREATE DATABASE "+name))
	return p.formatURL(name)
}

func (p *Postgres) formatURL(database string) string {
	return "postgres://test@/" + database + "?port=5432&host=" + url.QueryEscape(p.dir)
}

func (p *Postgres) exec(ctx context.Context, statement string) error {
	conn, err := pgx.Connect(ctx, p.formatURL("postgres"))
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, statement)
	return errors.Join(err, conn.Close(ctx))
}
