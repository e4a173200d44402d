package store

import (
	"context"
	"errors"
	"time"
)

// startHeartbeat calls renew every quarter of Options.Lease until stop is called. If renew fails
// permanently or the store is closed, it calls onFailure with the cause.
func (s *Store) startHeartbeat(renew func(session) error, onFailure func(error)) (stop func()) {
	ctx, cancel := context.WithCancel(s.lifetime)
	done := make(chan struct{})
	go func() {
		defer close(done)
		var err error
		for err == nil {
			select {
			case <-ctx.Done():
				err = context.Cause(ctx)
			case <-time.After(s.opts.Lease / 4):
				err = s.write(ctx, renew)
			}
		}
		if !errors.Is(err, context.Canceled) {
			onFailure(err)
		}
	}()
	return func() { cancel(); <-done }
}

// The kinds of hold.
const (
	reservationHold = "reservation"
	slotHold        = "slot"
	requestHold     = "request"
	waiterHold      = "waiter"
	workerHold      = "worker"
)

// A hold is a row that counts until it expires, so that a dead process blocks no resource.
type hold struct {
	id, kind, name string
	amount         Amount
}

func newHold(kind, name string) hold { return hold{id: newID(), kind: kind, name: sanitizeText(name)} }

func (h hold) insert(q session, lifetime time.Duration) error {
	return q.exec(`INSERT INTO holds (id, kind, name, usd, tokens, created, expires) VALUES ($1, $2, $3, $4, $5, {now}, {now} + $6)
		ON CONFLICT (id) DO UPDATE SET expires = excluded.expires`, h.id, h.kind, h.name, h.amount.USD, h.amount.Tokens, lifetime.Milliseconds())
}

func (h hold) remove(q session) (found bool, err error) {
	n, err := q.execCount("DELETE FROM holds WHERE id = $1", h.id)
	return n > 0, err
}

// sumOthers counts and sums the live holds of the same kind and name.
func (h hold) sumOthers(q session) (n int, sum Amount, err error) {
	err = q.queryRow(`SELECT COUNT(*), COALESCE(SUM(usd), 0), CAST(COALESCE(SUM(tokens), 0) AS BIGINT) FROM holds
		WHERE kind = $1 AND name = $2 AND id <> $3 AND expires > {now}`, h.kind, h.name, h.id).Scan(&n, &sum.USD, &sum.Tokens)
	return n, sum, err
}

// maintainHold renews h until release is called, which deletes it. A hold that cannot be deleted
// expires.
func (s *Store) maintainHold(ctx context.Context, h hold, onFailure func(error)) (release func()) {
	stop := s.startRenewal(h, onFailure)
	return func() {
		stop()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.opts.Lease)
		defer cancel()
		_ = s.writeAs(ctx, unsynced, func(q session) error {
			_, err := h.remove(q)
			return err
		})
	}
}

func (s *Store) startRenewal(h hold, onFailure func(error)) (stop func()) {
	return s.startHeartbeat(func(q session) error { return h.insert(q, s.opts.Lease) }, onFailure)
}

// ignoreExpiry is the onFailure callback of holds whose expiry needs no handling.
func ignoreExpiry(error) {}
