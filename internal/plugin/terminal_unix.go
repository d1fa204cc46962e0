//go:build !windows

package plugin

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// onResize calls check whenever the terminal may have changed its size, until ctx ends.
func onResize(ctx context.Context, check func()) {
	changes := make(chan os.Signal, 1)
	signal.Notify(changes, syscall.SIGWINCH)
	defer signal.Stop(changes)
	for check(); ; check() {
		select {
		case <-changes:
		case <-ctx.Done():
			return
		}
	}
}
