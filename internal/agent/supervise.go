package agent

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// Supervise makes the calling program the keeper of a sandbox, for good: it reaps every orphan, and
// commands, which run as the same user, can no longer read its memory. The program must start no
// children other than through the agent.
func (a *Agent) Supervise() error {
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("hide the agent's memory from commands: %w", err)
	}
	// Process 1 inherits orphans anyway; this is for an image that puts something else there.
	if os.Getpid() != 1 {
		if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
			return fmt.Errorf("adopt orphaned processes: %w", err)
		}
	}
	syscall.Umask(0o022)

	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	go func() {
		for {
			if !a.processes.reap(-1, syscall.WNOHANG) {
				<-exits
			}
		}
	}()
	return nil
}

// SetFrozen stops every other process of the sandbox and refuses new commands, or undoes that.
func (a *Agent) SetFrozen(frozen bool) error {
	if os.Getpid() != 1 {
		return errors.New("only process 1 of a sandbox may freeze it")
	}
	a.processes.mu.Lock()
	defer a.processes.mu.Unlock()
	if a.processes.frozen == frozen {
		return nil
	}
	a.processes.frozen = frozen
	signal := syscall.SIGCONT
	if frozen {
		signal = syscall.SIGSTOP
	}
	// The kernel signals the whole PID namespace in one step, so no fork slips through.
	if err := syscall.Kill(-1, signal); err != nil && !errors.Is(err, syscall.ESRCH) {
		return fmt.Errorf("signal the sandbox's processes: %w", err)
	}
	return nil
}
