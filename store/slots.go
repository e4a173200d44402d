package store

import (
	"context"
	"fmt"
	"time"
)

// Limits bound the use of an endpoint by all processes together. Zero means no limit.
type Limits struct {
	Concurrent int `json:"concurrent"`
	PerMinute  int `json:"per_minute"` // requests started in any 60 s
	// Yield gives priority to waiting requests whose Yield is false.
	Yield bool `json:"yield"`
}

// Slot waits until limits allow one more request to endpoint. Call release when the request has ended.
// The slot of a dead process expires.
func (s *Store) Slot(ctx context.Context, endpoint string, limits Limits) (release func(), err error) {
	if limits.Concurrent < 0 || limits.PerMinute < 0 {
		return nil, fmt.Errorf("store: invalid limits %+v: expected 0 or more", limits)
	}
	if limits.Concurrent == 0 && limits.PerMinute == 0 {
		return func() {}, nil
	}
	slot, request, waiter := newHold(slotHold, endpoint), newHold(requestHold, endpoint), newHold(waiterHold, endpoint)
	err = pollUntil(ctx, func() (free bool, err error) {
		err = s.writeAs(ctx, unsynced, func(q session) error {
			if err := q.lock("endpoint " + slot.name); err != nil {
				return err
			}
			free, err = slot.isWithinLimit(q, limits.Concurrent)
			if err == nil && free {
				free, err = request.isWithinLimit(q, limits.PerMinute)
			}
			if err == nil && free && limits.Yield {
				free, err = waiter.isWithinLimit(q, 1)
			}
			switch {
			case err != nil, !free && limits.Yield:
				return err
			case !free: // each poll renews the waiter
				return waiter.insert(q, s.opts.Lease/4)
			}
			err := q.exec("DELETE FROM holds WHERE kind IN ($1, $2, $3) AND name = $4 AND (expires <= {now} OR id = $5)",
				slotHold, requestHold, waiterHold, slot.name, waiter.id)
			if err == nil && limits.PerMinute > 0 {
				err = request.insert(q, time.Minute)
			}
			if err != nil {
				return err
			}
			return slot.insert(q, s.opts.Lease)
		})
		return free, err
	})
	if err != nil {
		return nil, err
	}
	return s.maintainHold(ctx, slot, ignoreExpiry), nil
}

func (h hold) isWithinLimit(q session, limit int) (bool, error) {
	if limit == 0 {
		return true, nil
	}
	n, _, err := h.sumOthers(q)
	return n < limit, err
}
