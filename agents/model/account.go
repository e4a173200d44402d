package model

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Account limits spending. Implementations must be safe for concurrent use.
type Account interface {
	// Reserve is called before each HTTP attempt, and reserves the maximum cost of request. It may block until other
	// reservations are settled. It rejects request with an error that matches [ErrBudget]; see [Limits.Allow].
	Reserve(ctx context.Context, request ReservationRequest) (Reservation, error)
}

// ReservationRequest describes an HTTP attempt before it is made.
type ReservationRequest struct {
	// Input is the estimated number of prompt tokens, and Output is the requested output limit.
	Input, Output int
	// Price is nil for a model that costs no money.
	Price *Price
}

// MaxUsage returns the usage of the attempt if it writes the whole prompt to the cache and generates output tokens.
func (r ReservationRequest) MaxUsage(output int) Usage {
	return Info{Price: r.Price}.Cost(Usage{Input: r.Input, Output: output, CacheWrite: r.Input})
}

// Reservation is a granted [ReservationRequest]. The zero value grants the request unchanged.
type Reservation struct {
	// Output, if not zero, lowers the output limit of the attempt.
	Output int
	// Deadline, if not zero, cancels the attempt. The account must reject every request after it.
	Deadline time.Time
	// Settle, if not nil, is called once. It records charge and releases the reservation. The charge is zero if no
	// attempt was made. The cancellation of the call does not cancel ctx.
	Settle func(ctx context.Context, charge Charge) error
}

// withDeadline returns a context that ends at r.Deadline, unless that is zero.
func (r Reservation) withDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	if r.Deadline.IsZero() {
		return context.WithCancel(ctx)
	}
	return context.WithDeadline(ctx, r.Deadline)
}

// isExpired reports whether r has a deadline that has passed.
func (r Reservation) isExpired() bool { return !r.Deadline.IsZero() && !time.Now().Before(r.Deadline) }

// Charge is the usage of one HTTP attempt, or of one step replayed from the journal.
type Charge struct {
	Agent, Model string
	// API is the protocol of the call. It is empty if Reused.
	API   API
	Usage Usage
	// Reused marks a replayed step, which was paid for earlier.
	Reused  bool
	Failed  bool
	Elapsed time.Duration
}

// ChargeObserver receives each charge after the accounts have settled it. An error fails the call after its response
// has been journalled.
type ChargeObserver func(context.Context, Charge) error

type (
	accountsKey  struct{}
	observersKey struct{}
)

// settleTimeout limits the time to record one charge.
const settleTimeout = 30 * time.Second

// WithAccount returns a context whose calls are reserved with account and with the accounts of ctx.
// Adding the same [Budget] again has no effect.
func WithAccount(ctx context.Context, account Account) context.Context {
	outer, _ := ctx.Value(accountsKey{}).([]Account)
	if budget, ok := account.(*Budget); ok {
		if slices.Contains(outer, account) {
			return ctx
		}
		ctx = WithChargeObserver(ctx, budget.addReplay)
	}
	return context.WithValue(ctx, accountsKey{}, append([]Account{account}, outer...))
}

// WithChargeObserver returns a context whose charges, including replays, go to observer and to the observers of ctx.
func WithChargeObserver(ctx context.Context, observer ChargeObserver) context.Context {
	outer, _ := ctx.Value(observersKey{}).([]ChargeObserver)
	return context.WithValue(ctx, observersKey{}, append([]ChargeObserver{observer}, outer...))
}

// RecordReplay reports charge as a replayed step to the observers and budgets of ctx.
func RecordReplay(ctx context.Context, charge Charge) error {
	charge.Reused = true
	return notifyObservers(context.WithoutCancel(ctx), charge)
}

func notifyObservers(ctx context.Context, charge Charge) error {
	observers, _ := ctx.Value(observersKey{}).([]ChargeObserver)
	var errs []error
	for _, observer := range observers {
		errs = append(errs, observer(ctx, charge))
	}
	return errors.Join(errs...)
}

// Reserve reserves request with every account of ctx, or with the client's default budget if ctx has none. The result
// has the lowest output limit and the earliest deadline. Its Settle is not nil, and also notifies the observers.
func (c *Client) Reserve(ctx context.Context, request ReservationRequest) (Reservation, error) {
	accounts, ok := ctx.Value(accountsKey{}).([]Account)
	if !ok {
		accounts = []Account{c.defaultBudget}
	}
	var granted []Reservation
	var deadline time.Time
	settle := func(ctx context.Context, charge Charge) error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleTimeout)
		defer cancel()
		var errs []error
		for _, reservation := range granted {
			if reservation.Settle != nil {
				errs = append(errs, reservation.Settle(ctx, charge))
			}
		}
		if charge.Usage.Calls > 0 {
			errs = append(errs, notifyObservers(ctx, charge))
		}
		if err := errors.Join(errs...); err != nil {
			return fmt.Errorf("recording the cost of a call: %w", err)
		}
		return nil
	}
	// Every call reserves from the innermost account to the outermost, so two calls cannot deadlock.
	for _, account := range accounts {
		reservation, err := account.Reserve(ctx, request)
		if err != nil {
			return Reservation{}, errors.Join(err, settle(ctx, Charge{}))
		}
		granted = append(granted, reservation)
		if reservation.Output > 0 {
			request.Output = min(request.Output, reservation.Output)
		}
		if deadline.IsZero() || !reservation.Deadline.IsZero() && reservation.Deadline.Before(deadline) {
			deadline = reservation.Deadline
		}
	}
	return Reservation{Output: request.Output, Deadline: deadline, Settle: settle}, nil
}

// explainDeadline returns the error for a call that reached the deadline of its reservation: the rejection by the
// account whose time cap has passed. The reservation must have been settled.
func (c *Client) explainDeadline(ctx context.Context) error {
	reservation, err := c.Reserve(ctx, ReservationRequest{})
	if err != nil {
		return err
	}
	return errors.Join(&BudgetError{Cap: "time", Detail: "the time cap passed during a call"}, reservation.Settle(ctx, Charge{}))
}
