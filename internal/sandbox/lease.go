package sandbox

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	renewalTick    = 100 * time.Millisecond
	renewalTimeout = 15 * time.Second
	// renewalWorkers spares the provider. When that is too slow and leases run low, urgentWorkers take over.
	renewalWorkers = 32
	urgentWorkers  = 256
)

// lease is the deadline of a sandbox at its provider.
type lease struct {
	// length is zero while no session holds the sandbox.
	length time.Duration
	// heldAt is when a session last said so.
	heldAt time.Time
	// deadline is zero when unknown.
	deadline time.Time
	// reported is the deadline that the provider last gave, and reportedAt when it first gave it.
	reported, reportedAt time.Time
	// suspect is set when the provider reported an earlier deadline than a renewal should have given.
	suspect bool
	// capped is set when renewals no longer move the deadline: the plan's maximum lifetime is near.
	capped    bool
	notBefore time.Time
}

func (l *lease) learn(box Sandbox) {
	if box.State != Running {
		*l = lease{length: l.length, heldAt: l.heldAt}
		return
	}
	if box.EndAt.IsZero() {
		return
	}
	if !box.EndAt.Equal(l.reported) {
		l.reported, l.reportedAt, l.capped = box.EndAt, time.Now(), false
	}
	l.suspect = l.suspect || box.EndAt.Before(l.deadline.Add(-time.Second))
	l.deadline = box.EndAt
}

// short reports whether a third of the lease has passed, which leaves two thirds for retries.
func (l *lease) short(now time.Time) bool {
	return l.length > 0 && l.deadline.Sub(now) < l.length*2/3
}

// share is how much of the pool of urgentWorkers the lease's renewal takes.
func (l *lease) share(now time.Time) int64 {
	if !l.deadline.IsZero() && l.deadline.Sub(now) < l.length/2 {
		return 1
	}
	return urgentWorkers / renewalWorkers
}

// Hold has the account renew a sandbox's lease whenever it runs, until it is paused or deleted,
// or no status names it any more.
func (a *Account) Hold(id string, length time.Duration) {
	a.update(id, func(s *sighting) {
		if s.box.ID == "" && s.lease.length == 0 { // after a restart, the first list will soon tell whether a renewal is due
			s.lease.notBefore = time.Now().Add(min(length/12, 5*time.Second))
		}
		s.lease.length, s.lease.heldAt = length, time.Now()
	})
}

// Capped returns the deadline of a sandbox that renewals can no longer extend.
func (a *Account) Capped(id string) (time.Time, bool) {
	seen := a.recall(id)
	return seen.lease.deadline, seen.lease.capped
}

// KeepLeases renews leases until ctx ends. It has workers of its own, so that no create or transfer delays it.
func (a *Account) KeepLeases(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	pool := semaphore.NewWeighted(urgentWorkers)
	ticker := time.NewTicker(renewalTick)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			for _, id := range a.due(now) {
				seen := a.recall(id)
				share := seen.lease.share(time.Now())
				if pool.Acquire(ctx, share) != nil {
					return
				}
				workers.Go(func() {
					defer pool.Release(share)
					a.renew(ctx, id)
				})
			}
		}
	}
}

// due claims the leases to renew, the most urgent first.
func (a *Account) due(now time.Time) []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	var ids []string
	for id, seen := range a.sightings {
		// A sandbox of unknown state is renewed too: the list may be failing while renewals work.
		if seen.lease.short(now) && now.After(seen.lease.notBefore) && seen.box.State != Paused && !seen.gone {
			seen.lease.notBefore = now.Add(renewalTimeout)
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, func(x, y string) int {
		return a.sightings[x].lease.deadline.Compare(a.sightings[y].lease.deadline)
	})
	return ids
}

func (a *Account) renew(ctx context.Context, id string) {
	before, began := a.recall(id), time.Now()
	length := before.lease.length
	if length == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, min(renewalTimeout, max(length/4, time.Second)))
	defer cancel()
	err := a.call("renew", func() error { return a.Provider.Renew(ctx, id, length) })
	pause := Jitter(min(length/12, renewalTimeout))
	if throttled, ok := errors.AsType[*ThrottledError](err); ok {
		pause = max(pause, throttled.RetryAfter)
	} else if err != nil {
		a.checkRefusal(ctx, id)
	}
	a.update(id, func(s *sighting) {
		s.lease.notBefore = time.Now().Add(pause)
		if err == nil && s.box.State != Starting {
			s.at, s.lease.deadline = time.Now(), began.Add(length)
		}
	})
	// The next list shows whether the deadline moved. Ask at once only if that would be too late, or one showed that it did not.
	if err == nil && !before.lease.reported.IsZero() && (before.lease.suspect || length < 4*a.SyncInterval()) {
		a.checkRenewal(ctx, id)
	}
}

// checkRefusal notices a sandbox that is gone or paused, also while lists fail. An outage wakes no session.
func (a *Account) checkRefusal(ctx context.Context, id string) {
	if box, err := a.get(ctx, id); errors.Is(err, ErrGone) || box.State == Paused {
		a.Doubt(id)
		a.Notify(id)
	}
}

// checkRenewal notices the plan's maximum lifetime, at which renewals succeed and move nothing.
func (a *Account) checkRenewal(ctx context.Context, id string) {
	if _, err := a.get(ctx, id); err != nil {
		return
	}
	var capped bool
	a.update(id, func(s *sighting) {
		short := s.box.State == Running && s.lease.short(time.Now())
		// Some providers report whole seconds.
		capped = short && time.Since(s.lease.reportedAt) > time.Second
		s.lease.suspect, s.lease.capped = short, capped
	})
	if capped {
		a.Notify(id)
	}
}
