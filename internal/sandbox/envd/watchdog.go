package envd

import (
	"context"
	"time"
)

// watchdog ends its context when the sandbox keeps the caller waiting for too long. It is armed only
// while the next move is the sandbox's, so a slow source or a slow reader never trips it.
type watchdog struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	timer   *time.Timer
	timeout time.Duration
}

// watch returns an armed watchdog.
func (c *Client) watch(ctx context.Context) *watchdog {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(c.stallTimeout, func() {
		cancel(c.fail(ErrUnavailable, "no progress for "+c.stallTimeout.String()))
	})
	return &watchdog{ctx: ctx, cancel: cancel, timer: timer, timeout: c.stallTimeout}
}

func (w *watchdog) arm()    { w.timer.Reset(w.timeout) }
func (w *watchdog) disarm() { w.timer.Stop() }

func (w *watchdog) stop() {
	w.disarm()
	w.cancel(nil)
}
