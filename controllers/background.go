package controllers

import (
	"context"
	"sync"
	"time"
)

// task is work on one session that runs outside the reconcile workers.
type task struct {
	cancel context.CancelFunc
	done   chan struct{}
	// err and endedAt may be read once done is closed.
	err     error
	endedAt time.Time
}

// endedTask stands for work that is taken to have succeeded at the given time.
func endedTask(at time.Time) task {
	done := make(chan struct{})
	close(done)
	return task{cancel: func() {}, done: done, endedAt: at}
}

func (t *task) ended() bool {
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}

// background runs tasks for as long as the manager leads, and waits for them when it stops.
type background struct {
	ctx     context.Context
	cancel  context.CancelFunc
	mu      sync.Mutex
	running sync.WaitGroup
}

func newBackground() *background {
	ctx, cancel := context.WithCancel(context.Background())
	return &background{ctx: ctx, cancel: cancel}
}

// Start implements manager.Runnable.
func (b *background) Start(ctx context.Context) error {
	<-ctx.Done()
	b.mu.Lock()
	b.cancel()
	b.mu.Unlock()
	b.running.Wait()
	return nil
}

// run does work in t, and calls then when it has ended. After a shutdown has begun, t never ends.
func (b *background) run(t *task, work func(context.Context) error, then func()) {
	ctx, cancel := context.WithCancel(b.ctx)
	t.cancel, t.done = cancel, make(chan struct{})
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ctx.Err() != nil {
		return
	}
	b.running.Go(func() {
		defer cancel()
		err := work(ctx)
		if b.ctx.Err() != nil {
			return // an interruption is no result to report
		}
		t.err, t.endedAt = err, time.Now()
		close(t.done)
		then()
	})
}
