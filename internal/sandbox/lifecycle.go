package sandbox

import (
	"context"
	"errors"
	"time"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/binding"
	"github.com/sessionsandbox/sessionsandbox/internal/problem"
)

// Lifecycle binds sessions to an account's sandboxes. The provider knows what exists, the binding decides
// between writers, and the status remembers, so that Redis can be rebuilt.
type Lifecycle struct {
	Account  *Account
	Bindings Bindings
}

// Bindings is the part of *binding.Store that the lifecycle uses.
type Bindings interface {
	Read(ctx context.Context, id binding.Identity) (binding.Record, error)
	Scan(ctx context.Context) ([]binding.Record, error)
	Write(ctx context.Context, old binding.Record, b binding.Binding) (binding.Record, error)
	Remove(ctx context.Context, old binding.Record) error
	Quarantine(ctx context.Context, old binding.Record) error
	Lock(ctx context.Context, id binding.Identity) (context.Context, func(), error)
}

// Look observes the sandbox in a session's status, and refuses one that is not the session's. It binds nothing.
func (l Lifecycle) Look(ctx context.Context, s Session) (Sandbox, error) {
	box, err := l.Account.Observe(ctx, s.current())
	if err != nil {
		return Sandbox{}, err
	}
	return box, s.mayTake(box, binding.Binding{})
}

// MarkReady tells the binding's readers whether the sandbox is usable.
func (l Lifecycle) MarkReady(ctx context.Context, record binding.Record, ready bool) error {
	if record.Binding.Ready == ready {
		return nil
	}
	b := record.Binding
	b.Ready = ready
	_, err := l.Bindings.Write(ctx, record, b)
	return storeProblem(err)
}

// lock takes the lock that WeKnora also holds around create, recover, replace and delete.
func (l Lifecycle) lock(ctx context.Context, id binding.Identity) (context.Context, func(), error) {
	held, unlock, err := l.Bindings.Lock(ctx, id)
	return held, unlock, storeProblem(err)
}

func storeProblem(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, binding.ErrLocked):
		return Undecided(Jitter(500*time.Millisecond), "another writer holds the session's lock")
	case errors.Is(err, binding.ErrChanged):
		return Undecided(Jitter(50*time.Millisecond), "another writer changed the session's binding")
	}
	return problem.New(v1alpha1.ReasonBindingStoreUnavailable, "nothing is created or replaced until Redis answers: %w", err)
}
