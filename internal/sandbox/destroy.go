package sandbox

import (
	"context"
	"errors"

	"github.com/sessionsandbox/sessionsandbox/internal/binding"
)

// Destroy deletes every sandbox of a session, then its binding. It works from status and tags, so it goes
// ahead without Redis; the sweep removes the binding later. It touches nothing that is somebody else's.
func (l Lifecycle) Destroy(ctx context.Context, s Session) error {
	record := binding.Record{State: binding.Absent}
	held, unlock, err := l.lock(ctx, s.Identity)
	if errors.Is(err, ErrUndecided) {
		return err
	}
	if err == nil {
		defer unlock()
		if found, err := l.Bindings.Read(held, s.Identity); err == nil {
			record = found
		}
	}

	ids := map[string]bool{}
	if s.current() != "" {
		ids[s.current()] = true
	}
	bound := s.holds(record, l.Account.Provider.Type())
	if bound {
		ids[record.Binding.SandboxID] = true
	}
	for id := range ids {
		ours, err := l.deleteOwn(ctx, s, id)
		if err != nil {
			return err
		}
		bound = bound && (ours || id != record.Binding.SandboxID)
	}
	if err := l.deleteTagged(ctx, s, ids); err != nil {
		return err
	}

	// A failure here is left to the sweep, as when Redis is down.
	if bound {
		_ = l.Bindings.Remove(ctx, record)
	} else if record.State == binding.Corrupt && s.current() != "" {
		_ = l.Bindings.Quarantine(ctx, record)
	}
	return nil
}

// holds reports whether a binding is the session's to remove: it wrote it, or WeKnora has rewritten it since.
func (s Session) holds(record binding.Record, provider string) bool {
	b := record.Binding
	if record.State != binding.Valid || b.Provider != provider {
		return false
	}
	sameConfig := s.ConfigID == "" || s.ConfigID == b.ConfigID // the class may be gone
	return b.Owner == s.owner() || b.Owner == "" && (s.remembers(b.SandboxID) || s.Named && s.current() != "" && sameConfig)
}

func (l Lifecycle) deleteOwn(ctx context.Context, s Session, id string) (ours bool, err error) {
	box := l.Account.recall(id).box
	if box.ID == "" {
		// One 404 may be a fault, so the delete is sent all the same.
		if box, err = l.Account.get(ctx, id); err != nil && !errors.Is(err, ErrGone) {
			return false, err
		}
	}
	if box.ID != "" && !s.owns(box) {
		return false, nil
	}
	return true, l.Account.delete(ctx, id)
}

// deleteTagged removes what a crash or a lost reply left out of status.
func (l Lifecycle) deleteTagged(ctx context.Context, s Session, done map[string]bool) error {
	boxes, err := l.Account.list(ctx, s.ownerTags())
	if err != nil {
		return err
	}
	for _, box := range boxes {
		if done[box.ID] || !box.Tags.Contain(s.ownerTags()) {
			continue
		}
		if err := l.Account.delete(ctx, box.ID); err != nil {
			return err
		}
	}
	return nil
}
