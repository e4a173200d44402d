package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"time"
)

// An Amount is money and tokens. As a cap, a zero field means no limit.
type Amount struct {
	USD    float64 `json:"usd"`
	Tokens int64   `json:"tokens"`
}

func (a Amount) add(b Amount) Amount { return Amount{a.USD + b.USD, a.Tokens + b.Tokens} }

func (a Amount) exceeds(caps Amount) bool {
	const rounding = 1e-9
	return caps.USD > 0 && a.USD > caps.USD+rounding || caps.Tokens > 0 && a.Tokens > caps.Tokens
}

func (a Amount) validate() error {
	if a.Tokens < 0 || a.USD < 0 || math.IsNaN(a.USD) || math.IsInf(a.USD, 0) {
		return fmt.Errorf("store: invalid amount $%v and %d tokens: expected finite values of 0 or more", a.USD, a.Tokens)
	}
	return nil
}

// A Reservation holds an amount for one call. If its process dies, the whole amount keeps counting
// against the caps, because the call may have been billed.
type Reservation struct {
	store *Store
	hold  hold
	stop  func()
}

// Reserve reserves amount in account, so that all processes together stay within caps. If only other
// reservations prevent that, Reserve waits for them to be settled; otherwise the error is an
// [OverBudgetError]. The caller must call Settle before it reserves in that account again. An account
// that is named by a run ID is pruned with the run.
func (s *Store) Reserve(ctx context.Context, account string, amount, caps Amount) (*Reservation, error) {
	if err := errors.Join(amount.validate(), caps.validate()); err != nil {
		return nil, err
	}
	h := newHold(reservationHold, account)
	h.amount = amount
	var blockedSince time.Time // since when only expired reservations have exceeded caps
	err := pollUntil(ctx, func() (fits bool, err error) {
		err = s.write(ctx, func(q session) error {
			if err := q.lock("account " + h.name); err != nil {
				return err
			}
			spent, err := q.readSpent(h.name)
			if err != nil {
				return err
			}
			if spent.add(amount).exceeds(caps) {
				return rejectionError{&OverBudgetError{spent, amount, caps}}
			}
			expired, err := q.sumExpiredReservations(h.name)
			if err != nil {
				return err
			}
			spent = spent.add(expired)
			if spent.add(amount).exceeds(caps) {
				// After an outage every reservation appears expired until its next heartbeat.
				blockedSince = cmp.Or(blockedSince, time.Now())
				if time.Since(blockedSince) < s.opts.Lease/2 {
					return nil
				}
				return rejectionError{&OverBudgetError{spent, amount, caps}}
			}
			blockedSince = time.Time{}
			_, reserved, err := h.sumOthers(q)
			fits = !spent.add(reserved).add(amount).exceeds(caps)
			if err != nil || !fits {
				return err
			}
			return h.insert(q, s.opts.Lease)
		})
		return fits, err
	})
	if err != nil {
		return nil, err
	}
	return &Reservation{s, h, s.startRenewal(h, ignoreExpiry)}, nil
}

// An OverBudgetError reports a rejected reservation. It matches [ErrOverBudget].
type OverBudgetError struct {
	// Spent is what counted against the caps, which may include the reservations of dead processes.
	Spent, Requested, Caps Amount
}

func (e *OverBudgetError) Error() string {
	if e.Spent.add(e.Requested).exceeds(Amount{USD: e.Caps.USD}) {
		return fmt.Sprintf("%v: $%.4f of $%.4f is spent, and the next call may cost $%.4f",
			ErrOverBudget, e.Spent.USD, e.Caps.USD, e.Requested.USD)
	}
	return fmt.Sprintf("%v: %d of %d tokens are spent, and the next call may use %d",
		ErrOverBudget, e.Spent.Tokens, e.Caps.Tokens, e.Requested.Tokens)
}

func (e *OverBudgetError) Unwrap() error { return ErrOverBudget }

// Settle replaces the reservation with spent, which may be larger, smaller or zero. It also works
// after ctx is cancelled. Only the first successful call has an effect.
func (r *Reservation) Settle(ctx context.Context, spent Amount) error {
	r.stop()
	if err := spent.validate(); err != nil {
		return err
	}
	// If the settlement is lost, the whole reservation keeps counting.
	return r.store.writeWithGrace(ctx, unsynced, func(q session) error {
		if err := q.lock("account " + r.hold.name); err != nil {
			return err
		}
		// An expired hold keeps its row, so a missing row means that it was settled.
		if found, err := r.hold.remove(q); err != nil || !found {
			return err
		}
		return q.exec(`INSERT INTO accounts (name, usd, tokens) VALUES ($1, $2, $3) ON CONFLICT (name)
			DO UPDATE SET usd = accounts.usd + excluded.usd, tokens = accounts.tokens + excluded.tokens`, r.hold.name, spent.USD, spent.Tokens)
	})
}

// Spent returns what has been settled in an account.
func (s *Store) Spent(ctx context.Context, account string) (spent Amount, err error) {
	err = s.read(ctx, func(q session) error {
		spent, err = q.readSpent(sanitizeText(account))
		return err
	})
	return spent, err
}

func (q session) readSpent(account string) (a Amount, err error) {
	err = q.queryRow("SELECT usd, tokens FROM accounts WHERE name = $1", account).Scan(&a.USD, &a.Tokens)
	if errors.Is(err, sql.ErrNoRows) {
		return a, nil
	}
	return a, err
}

// sumExpiredReservations sums the reservations that are no longer renewed.
func (q session) sumExpiredReservations(account string) (a Amount, err error) {
	err = q.queryRow(`SELECT COALESCE(SUM(usd), 0), CAST(COALESCE(SUM(tokens), 0) AS BIGINT) FROM holds
		WHERE kind = $1 AND name = $2 AND expires <= {now}`, reservationHold, account).Scan(&a.USD, &a.Tokens)
	return a, err
}
