package plugin

import (
	"context"
	"os"
	"time"

	"golang.org/x/sys/windows"
)

// A console shows escape sequences as text until it is told otherwise.
func init() {
	for _, stream := range []*os.File{os.Stdout, os.Stderr} {
		var mode uint32
		if console := windows.Handle(stream.Fd()); windows.GetConsoleMode(console, &mode) == nil {
			_ = windows.SetConsoleMode(console, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING)
		}
	}
}

// onResize calls check whenever the terminal may have changed its size, until ctx ends. Windows has no signal for that.
func onResize(ctx context.Context, check func()) {
	for check(); ; check() {
		select {
		case <-time.After(250 * time.Millisecond):
		case <-ctx.Done():
			return
		}
	}
}
