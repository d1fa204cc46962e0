package agent

import (
	"net/http"
	"sync"
	"time"

	"github.com/sessionsandbox/sessionsandbox/internal/agent/rest"
	"github.com/sessionsandbox/sessionsandbox/internal/sandbox/envd"
)

// lease is a deadline that only moves later.
type lease struct {
	mu       sync.Mutex
	deadline time.Time
	timer    *time.Timer
}

func newLease() *lease {
	timer := time.NewTimer(time.Hour)
	timer.Stop()
	return &lease{timer: timer}
}

func (l *lease) extend(d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if deadline := time.Now().Add(d); d > 0 && deadline.After(l.deadline) {
		l.deadline = deadline
		l.timer.Reset(d)
	}
}

// Expired fires when the lease has run out. The program should then exit, which ends the sandbox.
func (a *Agent) Expired() <-chan time.Time { return a.lease.timer.C }

func (a *Agent) serveLease(w http.ResponseWriter, r *http.Request) error {
	var req envd.LeaseRequest
	if err := rest.Read(r, &req); err != nil {
		return err
	}
	if req.Seconds <= 0 {
		return rest.Errorf(http.StatusBadRequest, "seconds must be above 0")
	}
	a.lease.extend(time.Duration(req.Seconds) * time.Second)
	w.WriteHeader(http.StatusNoContent)
	return nil
}
