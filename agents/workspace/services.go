package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/orchestrator/orchestrator/agents/sandbox"
	"github.com/orchestrator/orchestrator/internal/lazy"
)

// ErrService reports that an entry of Options.Services cannot be started on this machine.
var ErrService = errors.New("cannot start a service")

// serviceDataDir is the sandbox's path of the initialized data directories.
const serviceDataDir = "/run/orchestrator-services"

// service is a server that starts in the sandbox's network namespace before each command, with empty data.
type service struct {
	// initScript writes the initial data under serviceDataDir, once. startScript returns when the server accepts connections.
	initScript, startScript string
	env                     []string
}

var identifier = lazy.Regexp(`^[\w.-]{0,63}$`)

// ValidateServices returns an error for an invalid entry. An entry is "postgres", "redis", or the
// URL at which the tests expect one of them, such as "postgres://app:secret@localhost:5433/app_test".
func ValidateServices(entries []string) error {
	_, err := parseServices(entries)
	return err
}

func parseServices(entries []string) (urls []url.URL, err error) {
	for _, entry := range entries {
		address, err := parseServiceURL(strings.TrimSpace(entry))
		if err != nil {
			return nil, fmt.Errorf("invalid service %q: %w", entry, err)
		}
		if slices.ContainsFunc(urls, func(other url.URL) bool { return other.Port() == address.Port() }) {
			return nil, fmt.Errorf("invalid service %q: port %s is used twice", entry, address.Port())
		}
		urls = append(urls, *address)
	}
	return urls, nil
}

// parseServiceURL returns the URL of entry with the default host, port, user and database filled in.
func parseServiceURL(entry string) (*url.URL, error) {
	if !strings.Contains(entry, "://") {
		entry += "://"
	}
	address, err := url.Parse(entry)
	if err != nil {
		return nil, errors.New("expected postgres, redis, or a URL such as postgres://app@localhost:5432/app_test")
	}
	if address.Opaque != "" {
		return nil, errors.New("the installed server is used, so give no version; give a port in a URL such as redis://localhost:6380")
	}
	defaultPort := "6379"
	switch kind, _, _ := strings.Cut(address.Scheme, "+"); { // SQLAlchemy names a driver, as in postgresql+psycopg
	case kind == "postgres" || kind == "postgresql":
		defaultPort = "5432"
		if address.User.Username() == "" {
			address.User = url.User("postgres")
		}
		address.Path = "/" + cmp.Or(strings.TrimPrefix(address.Path, "/"), address.User.Username())
	case address.Scheme == "redis":
	default:
		return nil, errors.New("expected postgres or redis")
	}
	host := cmp.Or(address.Hostname(), "127.0.0.1")
	if host != "127.0.0.1" && host != "localhost" {
		return nil, fmt.Errorf("the host is %q: expected localhost or 127.0.0.1", host)
	}
	port, _ := strconv.Atoi(cmp.Or(address.Port(), defaultPort)) // url.Parse accepts only digits
	if port < 1024 || port > 65535 {
		return nil, fmt.Errorf("the port is %s: expected 1024 to 65535", address.Port())
	}
	if !identifier().MatchString(address.User.Username()) || !identifier().MatchString(strings.TrimPrefix(address.Path, "/")) {
		return nil, errors.New("the user and the database may have up to 63 letters, digits, dots, hyphens and underscores")
	}
	address.Host = host + ":" + strconv.Itoa(port)
	return address, nil
}

// prepareServices locates the servers of Options.Services and initializes their data.
func (w *Workspace) prepareServices(ctx context.Context) error {
	urls, err := parseServices(w.opts.Services)
	if err != nil || len(urls) == 0 {
		return err
	}
	if !w.opts.Sandbox.Remaps() {
		return fmt.Errorf("%w: services need the private network of bubblewrap, and the sandbox is %s", ErrService, w.opts.Sandbox.Name())
	}
	dataDir := filepath.Join(w.originRoot, "services")
	if err := os.Mkdir(dataDir, 0o755); err != nil {
		return err
	}
	for _, address := range urls {
		newService := newPostgresService
		if address.Scheme == "redis" {
			newService = newRedisService
		}
		s, err := newService(address)
		if err != nil {
			return err
		}
		w.reportProgress("service: preparing %s on port %s", address.Scheme, address.Port())
		result, err := w.opts.Sandbox.Run(ctx, sandbox.Command{
			Dir: dataDir, At: serviceDataDir, Unprivileged: true, Script: "set -e\n" + s.initScript + "\n" + s.startScript,
		})
		if err != nil {
			return err
		}
		if result.ExitCode != 0 {
			return fmt.Errorf("%w: %s exited with %d:\n%s", ErrService, address.Scheme, result.ExitCode, strings.TrimSpace(result.Output))
		}
		w.services = append(w.services, s)
	}
	return nil
}

// addServices makes c start the services first. The variables of the first service of each kind take precedence.
func (w *Workspace) addServices(c sandbox.Command) sandbox.Command {
	if len(w.services) == 0 || c.Network {
		return c
	}
	c.Unprivileged = true
	c.Binds = append(slices.Clip(c.Binds), sandbox.Bind{Source: filepath.Join(w.originRoot, "services"), Target: serviceDataDir})
	c.Prelude = "set -e"
	for _, s := range w.services {
		c.Prelude += "\n" + s.startScript
		c.Env = slices.Concat(s.env, c.Env)
	}
	return c
}

func newPostgresService(address url.URL) (service, error) {
	binDir := findPostgresBinDir()
	if binDir == "" {
		return service{}, fmt.Errorf("%w: PostgreSQL is not installed; install it (apt install postgresql) or add initdb to PATH", ErrService)
	}
	user, database := address.User.Username(), address.Path[1:]
	password, _ := address.User.Password()
	var statements []string
	if user != "postgres" {
		statements = append(statements, `CREATE ROLE "`+user+`" SUPERUSER LOGIN`)
	}
	if database != "postgres" {
		statements = append(statements, `CREATE DATABASE "`+database+`" OWNER "`+user+`"`)
	}
	variables := fmt.Sprintf("bin=%s port=%s; template=%s/$port data=/tmp/.postgres-$port\n", quoteWord(binDir), address.Port(),
		serviceDataDir)
	return service{
		initScript: variables + `"$bin/initdb" -D $template -U postgres --auth=trust --encoding=UTF8 --no-locale --no-sync >/dev/null
			"$bin/postgres" --single -F -c exit_on_error=on -D $template postgres >/dev/null <<<` + quoteWord(strings.Join(statements, "\n")),
		startScript: variables + `mkdir -p /var/run/postgresql; cp -R $template $data; chmod 700 $data
			"$bin/pg_ctl" start --silent --wait -D $data -l $data.log -o "-F -p $port -k /tmp,/var/run/postgresql" || { cat $data.log; exit 1; }`,
		env: []string{
			"DATABASE_URL=" + address.String(), "PGHOST=" + address.Hostname(), "PGPORT=" + address.Port(),
			"PGUSER=" + user, "PGPASSWORD=" + password, "PGDATABASE=" + database,
		},
	}, nil
}

// findPostgresBinDir returns the directory of initdb: on PATH, or else where Debian or Red Hat install it.
func findPostgresBinDir() string {
	program, err := exec.LookPath("initdb")
	if err != nil {
		debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // the patterns are well formed
		redHat, _ := filepath.Glob("/usr/pgsql-*/bin/initdb")
		program = slices.Max(slices.Concat(debian, redHat, []string{""}))
	}
	resolved, err := filepath.EvalSymlinks(program)
	if program == "" || err != nil {
		return ""
	}
	return filepath.Dir(resolved)
}

func newRedisService(address url.URL) (service, error) {
	program, err := exec.LookPath("redis-server")
	if err != nil {
		program, err = exec.LookPath("valkey-server")
	}
	if err != nil {
		return service{}, fmt.Errorf("%w: Redis is not installed; install it (apt install redis-server)", ErrService)
	}
	password, _ := address.User.Password()
	script := fmt.Sprintf(`port=%s; log=/tmp/.redis-$port.log
		%s --port $port --bind 127.0.0.1 --save '' --dir /tmp --requirepass %s >$log 2>&1 &
		until (: </dev/tcp/127.0.0.1/$port) 2>/dev/null; do kill -0 $! 2>/dev/null || { cat $log; exit 1; }; sleep 0.01; done`,
		address.Port(), quoteWord(program), quoteWord(password))
	return service{startScript: script, env: []string{"REDIS_URL=" + address.String()}}, nil
}

// quoteWord returns text as one literal shell word.
func quoteWord(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
