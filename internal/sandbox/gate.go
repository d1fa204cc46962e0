package sandbox

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/problem"
)

const (
	maxCreatesInFlight = 16
	// gateWait is how long a create may wait in the gate, holding a worker and its session's lock.
	gateWait = time.Second
	// maxHold is short because one class's bad template must not starve the others.
	maxHold = 2 * time.Second
)

// gate paces an account's creates. A failure holds them all back and narrows them to one at a time,
// and each success admits one more, so that the end of an outage brings no storm.
type gate struct {
	account string

	mu        sync.Mutex
	most      *int32
	rate      *rate.Limiter
	nextTurn  time.Time
	window    int
	inFlight  int
	left      chan struct{} // closed when a create leaves
	failures  int
	heldUntil time.Time
	heldFor   error
}

func newGate(account string) *gate {
	return &gate{account: account, rate: rate.NewLimiter(rate.Inf, 1), window: 4, left: make(chan struct{})}
}

func (g *gate) configure(limits v1alpha1.ProviderLimits) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.most = limits.MaxSandboxes
	if limits.CreatesPerSecond > 0 {
		g.rate.SetLimit(rate.Limit(limits.CreatesPerSecond))
	} else {
		g.rate.SetLimit(rate.Inf)
	}
}

// enter admits one create, or says why it has to wait. The caller passes the create's result to leave.
func (g *gate) enter(ctx context.Context, held func() int) (leave func(error), err error) {
	ctx, cancel := context.WithTimeout(ctx, gateWait)
	defer cancel()
	for {
		left, err := g.try(held)
		if err != nil {
			return nil, err
		}
		if left == nil {
			break
		}
		select {
		case <-left:
		case <-ctx.Done():
			return nil, Undecided(Jitter(gateWait), "other sandboxes are being created")
		}
	}
	if g.rate.Wait(ctx) != nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.vacate()
		// Each session that is turned away gets a turn of its own to come back at.
		g.nextTurn = later(g.nextTurn, time.Now()).Add(time.Duration(float64(time.Second) / float64(g.rate.Limit())))
		return nil, problem.New(v1alpha1.ReasonProvisioning,
			"waiting for a turn under limits.createsPerSecond of SandboxProvider %q", g.account).After(time.Until(g.nextTurn))
	}
	return g.leave, nil
}

// try takes a place, or returns a channel that closes when one may be free.
func (g *gate) try(held func() int) (<-chan struct{}, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if wait := time.Until(g.heldUntil); wait > 0 {
		return nil, problem.New(problem.Reason(g.heldFor), "%s", g.heldFor)
	}
	if g.most != nil && held()+g.inFlight >= int(*g.most) {
		if g.inFlight > 0 {
			return g.left, nil // it may fail, or be counted twice just now
		}
		return nil, problem.New(v1alpha1.ReasonQuotaExceeded,
			"SandboxProvider %q holds its limit of %d sandboxes; delete a session or raise limits.maxSandboxes", g.account, *g.most)
	}
	if g.inFlight >= g.window {
		return g.left, nil
	}
	g.inFlight++
	return nil, nil
}

func (g *gate) leave(err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.vacate()
	switch {
	case err == nil:
		g.failures, g.window = 0, min(g.window+1, maxCreatesInFlight)
	case !errors.Is(err, ErrRejected):
		g.failures, g.window = g.failures+1, 1
		g.heldUntil, g.heldFor = later(g.heldUntil, time.Now().Add(Backoff(g.failures, maxHold))), err
	}
}

// vacate needs g.mu.
func (g *gate) vacate() {
	g.inFlight--
	close(g.left)
	g.left = make(chan struct{})
}

func (g *gate) hold(wait time.Duration, cause error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.heldUntil, g.heldFor = later(g.heldUntil, time.Now().Add(wait)), cause
}

// madeRoom ends a hold that waited for room in the account.
func (g *gate) madeRoom() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if errors.Is(g.heldFor, ErrQuota) {
		g.heldUntil = time.Time{}
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// Backoff is the jittered wait after a number of failures in a row: about 200 ms after the first, doubling up to limit.
func Backoff(failures int, limit time.Duration) time.Duration {
	return Jitter(min(100*time.Millisecond<<min(failures, 20), limit))
}

// Jitter shortens a wait by up to a third, so that sessions that failed together do not return together.
func Jitter(wait time.Duration) time.Duration {
	return wait - rand.N(max(wait, 0)/3+1) // a wait until a moment just past is negative
}
