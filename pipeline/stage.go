package pipeline

import (
	"context"
	"errors"
	"fmt"
)

// Stage turns an A into a B. A stage leaves its input unchanged, and returns
// soon after its context ends.
type Stage[A, B any] func(context.Context, A) (B, error)

// Pure makes a stage of a function that cannot fail or wait.
func Pure[A, B any](f func(A) B) Stage[A, B] {
	return func(_ context.Context, a A) (B, error) { return f(a), nil }
}

// Identity returns its input. It replaces a stage that is disabled.
func Identity[A any](_ context.Context, a A) (A, error) { return a, nil }

// Then feeds the result of f to g. If f fails, g does not run.
func Then[A, B, C any](f Stage[A, B], g Stage[B, C]) Stage[A, C] {
	return func(ctx context.Context, a A) (c C, err error) {
		b, err := f(ctx, a)
		if err != nil {
			return c, err
		}
		return g(ctx, b)
	}
}

// Then returns a stage that runs f and passes its result to next, as the function [Then] does.
func (f Stage[A, B]) Then[C any](next Stage[B, C]) Stage[A, C] {
	return Then(f, next)
}

// Chain joins any number of stages of one type, and stops at the first failure.
func Chain[S any](stages ...Stage[S, S]) Stage[S, S] {
	return func(ctx context.Context, s S) (_ S, err error) {
		for _, stage := range stages {
			if s, err = stage(ctx, s); err != nil {
				break
			}
		}
		return s, err
	}
}

// Branch runs yes on the inputs that test accepts, and no on the others.
func Branch[A, B any](test func(A) bool, yes, no Stage[A, B]) Stage[A, B] {
	return func(ctx context.Context, a A) (B, error) {
		if test(a) {
			return yes(ctx, a)
		}
		return no(ctx, a)
	}
}

// ErrLimit reports that a [Loop] used all its rounds.
var ErrLimit = errors.New("round limit reached")

// Loop applies step until done accepts the state, which it checks before each round. After limit
// rounds it returns an error that matches [ErrLimit]. With any error it returns the state after the
// last complete round. Each round has its own steps in the journal, even if the state is unchanged.
func Loop[S any](step Stage[S, S], done func(S) bool, limit int) Stage[S, S] {
	return func(ctx context.Context, s S) (S, error) {
		for round := 1; !done(s); round++ {
			if round > limit {
				return s, fmt.Errorf("%w (%d)", ErrLimit, limit)
			}
			if err := context.Cause(ctx); err != nil {
				return s, err
			}
			next, err := step(withRound(ctx, round), s)
			if err != nil {
				return s, fmt.Errorf("round %d: %w", round, err)
			}
			s = next
		}
		return s, nil
	}
}
