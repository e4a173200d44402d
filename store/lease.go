package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
)

// A Lease is the exclusive right to write to one run. It renews itself until Finish or Release. After
// another process has taken the run over, every write fails with [ErrLeaseLost]. Writes record
// finished work, so they proceed even if their context has just been cancelled.
type Lease struct {
	store *Store
	run   Run
	ctx   context.Context
	// cancel ends ctx. The heartbeat continues, so that the holder can shut down cleanly.
	cancel        context.CancelCauseFunc
	stopHeartbeat func()
	ended         atomic.Bool
}

// Acquire takes the lease on the run with the full ID id, and marks the run as running. It waits for
// the lease of a dead holder to expire. Its error matches [ErrHeld] if the holder renews its lease,
// and [ErrFinished] if the run has ended. The caller must call Finish or Release.
func (s *Store) Acquire(ctx context.Context, id string) (*Lease, error) {
	host, _ := os.Hostname()
	holderName := sanitizeText(fmt.Sprintf("%s, process %d, lease %s", host, os.Getpid(), newID()))
	l := &Lease{store: s}
	var firstSeen int64 // the other holder's expiry time at the first poll
	var cancelling bool
	err := pollUntil(ctx, func() (taken bool, err error) {
		err = s.updateRun(ctx, id, func(q session, status Status) (err error) {
			var holder string
			var until int64
			err = q.queryRow("SELECT holder, lease_until, cancelling FROM runs WHERE id = $1", id).Scan(&holder, &until, &cancelling)
			if err != nil {
				return err
			}
			taken = status != Running || holder == holderName
			switch {
			case status.Finished():
				return newRejection("run %s is %w (%s)", id, ErrFinished, status)
			case !taken && firstSeen != 0 && until != firstSeen:
				return newRejection("run %s is %w (%s); wait for it, or stop that process", id, ErrHeld, holder)
			case !taken:
				firstSeen = until
				return nil
			}
			l.run, err = scanRun(q.queryRow(`UPDATE runs SET status = 'running', epoch = epoch + 1, holder = $2, lease_until = {now} + $3,
				updated = {now} WHERE id = $1 RETURNING `+runColumns+", input, result", id, holderName, s.opts.Lease.Milliseconds()))
			return err
		})
		return taken, err
	})
	if err != nil {
		return nil, err
	}
	l.ctx, l.cancel = context.WithCancelCause(ctx)
	if cancelling {
		l.cancel(ErrCancelled)
	}
	l.stopHeartbeat = s.startHeartbeat(l.renew, l.cancel)
	return l, nil
}

// Run returns the run as it was when it was acquired.
func (l *Lease) Run() Run { return l.run }

// Context is the context to work under. It ends with the one given to Acquire,
// or with [ErrCancelled], [ErrLeaseLost] or [ErrUnavailable] as its [context.Cause].
func (l *Lease) Context() context.Context { return l.ctx }

// renew extends the lease, even an expired one, unless another process has acquired the run.
func (l *Lease) renew(q session) error {
	var cancelling bool
	err := q.queryRow("UPDATE runs SET lease_until = {now} + $3 WHERE id = $1 AND epoch = $2 RETURNING cancelling",
		l.run.ID, l.run.Epoch, l.store.opts.Lease.Milliseconds()).Scan(&cancelling)
	if errors.Is(err, sql.ErrNoRows) {
		return l.markLost()
	}
	if cancelling {
		l.cancel(ErrCancelled)
	}
	return err
}

func (l *Lease) markLost() error {
	err := newRejection("run %s: %w", l.run.ID, ErrLeaseLost)
	l.cancel(err)
	return err
}

// write runs f in a transaction that locks the run's row and checks the lease's epoch.
func (l *Lease) write(ctx context.Context, f func(session) error) error {
	return l.writeAs(ctx, synced, f)
}

func (l *Lease) writeAs(ctx context.Context, level durability, f func(session) error) error {
	if l.ended.Load() {
		return l.markLost()
	}
	return l.store.writeWithGrace(ctx, level, func(q session) error {
		held, err := q.execCount("UPDATE runs SET updated = {now} WHERE id = $1 AND epoch = $2", l.run.ID, l.run.Epoch)
		if err != nil {
			return err
		}
		if held == 0 {
			return l.markLost()
		}
		return f(q)
	})
}

// maxSummarySize bounds the bytes that a listing reads for each run.
const maxSummarySize = 16 << 10

// Report replaces the run's progress. An empty Summary keeps the last one.
func (l *Lease) Report(ctx context.Context, p Progress) error {
	if len(p.Summary) > maxSummarySize {
		return fmt.Errorf("store: the summary has %d bytes: expected at most %d", len(p.Summary), maxSummarySize)
	}
	if err := checkJSON("summary", p.Summary); err != nil {
		return err
	}
	return l.writeAs(ctx, unsynced, func(q session) error {
		return q.exec("UPDATE runs SET stage = $2, tokens = $3, usd = $4, summary = COALESCE($5, summary) WHERE id = $1",
			l.run.ID, sanitizeText(p.Stage), p.Tokens, p.USD, nullIfEmpty(p.Summary))
	})
}

// Finish records status and result, and releases the lease. With [Paused], [Interrupted] or [Queued]
// the run can be acquired again, unless its cancellation was requested. An empty result keeps the
// previous one.
func (l *Lease) Finish(ctx context.Context, status Status, result json.RawMessage) error {
	if status == "" || status == Running {
		return fmt.Errorf("store: a run cannot finish with the status %q", status)
	}
	if err := checkJSON("result", result); err != nil {
		return err
	}
	err := l.write(ctx, func(q session) error {
		return q.exec(`UPDATE runs SET status = CASE WHEN cancelling AND NOT $4 THEN 'cancelled' ELSE $2 END,
			finished = CASE WHEN cancelling OR $4 THEN {now} END, result = COALESCE($3, result), cancelling = FALSE
			WHERE id = $1 AND status = 'running'`, l.run.ID, sanitizeText(string(status)), nullIfEmpty(result), status.Finished())
	})
	l.ended.Store(true)
	l.cancel(nil)
	l.stopHeartbeat()
	return err
}

// Release releases the lease and marks the run as interrupted, so that any process can resume it
// immediately. After Finish it does nothing, so it can be deferred.
func (l *Lease) Release(ctx context.Context) error {
	if l.ended.Load() {
		return nil
	}
	return l.Finish(ctx, Interrupted, nil)
}
