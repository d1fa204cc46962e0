// Package retry has the back-offs that the operator, the gateway and the client use. It does not know what is being retried.
package retry

import (
	"context"
	"math/rand/v2"
	"time"
)

// Backoff is a wait that doubles with each failure.
type Backoff struct {
	// First is the wait after one failure, and Limit is the longest wait.
	First, Limit time.Duration
}

// Delay returns the wait after that many failures in a row, with jitter.
func (b Backoff) Delay(failures int) time.Duration {
	const maxDoublings = 20 // More could overflow.
	return Jitter(min(b.First<<min(max(failures-1, 0), maxDoublings), b.Limit))
}

// Jitter shortens a wait by up to a third, so that callers that failed together do not return together.
func Jitter(wait time.Duration) time.Duration {
	return wait - rand.N(max(wait, 0)/3+1)
}

// Sleep waits that long. If ctx ends first, it returns the cause.
func Sleep(ctx context.Context, wait time.Duration) error {
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
