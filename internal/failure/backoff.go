package failure

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Backoff spaces out the retries of one piece of work.
type Backoff struct{ delays *backoff.ExponentialBackOff }

// NewBackoff starts at 20 ms and grows to about 5 s.
func NewBackoff() Backoff {
	return Backoff{&backoff.ExponentialBackOff{
		InitialInterval:     20 * time.Millisecond,
		MaxInterval:         4 * time.Second,
		Multiplier:          2,
		RandomizationFactor: 0.25,
	}}
}

// Reset returns to the shortest delay, after a success.
func (b Backoff) Reset() { b.delays.Reset() }

// Next returns the next delay, or as long as cause asks for if that is longer.
func (b Backoff) Next(cause error) time.Duration {
	delay := b.delays.NextBackOff()
	if classified, ok := errors.AsType[*Error](cause); ok {
		return max(delay, classified.After)
	}
	return delay
}

// Wait sleeps for the next delay.
func (b Backoff) Wait(ctx context.Context, cause error) error { return Sleep(ctx, b.Next(cause)) }

// Sleep returns early, with an error, if ctx ends.
func Sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
