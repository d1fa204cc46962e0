package sandbox

import (
	"context"
	"time"
)

// statusLag is how long a sandbox is remembered and renewed without a status that names it.
const statusLag = 30 * time.Second

// Sync lists the account once and compares it with what was known. A list proves nothing by itself:
// a sandbox that it lacks, or shows in another state, is only marked for a get.
// It keeps this installation's sandboxes and those in bound, which sessions have adopted.
func (a *Account) Sync(ctx context.Context, bound map[string]bool) error {
	began := time.Now()
	boxes, err := a.list(ctx, nil)
	if err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	listed := make(map[string]bool, len(boxes))
	for _, box := range boxes {
		if bound[box.ID] || box.Tags[TagInstallation] == a.Installation || a.sightings[box.ID] != nil {
			listed[box.ID] = true
			a.sightingOf(box.ID).listed(box, began)
		}
	}
	for id, seen := range a.sightings {
		if !bound[id] && began.Sub(seen.lease.heldAt) > statusLag {
			seen.lease.length = 0 // an orphan's lease runs out
		}
		switch {
		case listed[id] || seen.at.After(began):
		case bound[id]:
			seen.doubted = true
		case began.Sub(seen.at) > statusLag:
			delete(a.sightings, id)
		}
	}
	return nil
}

func (s *sighting) listed(box Sandbox, began time.Time) {
	switch {
	case s.box.ID == "" && !s.gone:
		s.box, s.lease.notBefore = box, time.Time{}
		s.lease.learn(box)
	case s.at.After(began):
	case s.gone:
		*s = sighting{box: box, doubted: true}
	case s.box.State != box.State:
		s.doubted = true
	default:
		s.box.EndAt = box.EndAt
		s.lease.learn(box)
	}
}

// Seen returns a sandbox's state if the account knows it beyond doubt, or "". It makes no request.
func (a *Account) Seen(id string) State {
	if seen := a.recall(id); !seen.doubted {
		return seen.box.State
	}
	return ""
}

// Recognizes reports whether one of the sandboxes can be seen with the account's key, which proves that it is theirs.
func (a *Account) Recognizes(ctx context.Context, ids map[string]bool) bool {
	for id := range ids {
		if a.recall(id).box.ID != "" {
			return true
		}
	}
	// A list can be incomplete. Map order varies, so later calls try others.
	tries := 3
	for id := range ids {
		if _, err := a.get(ctx, id); err == nil {
			return true
		}
		if tries--; tries == 0 {
			break
		}
	}
	return false
}

// held counts the sandboxes that this installation has in the account.
func (a *Account) held() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	count := 0
	for _, seen := range a.sightings {
		if !seen.gone && (seen.box.Tags[TagInstallation] == a.Installation || seen.lease.length > 0) {
			count++
		}
	}
	return count
}

// tagged returns the sandboxes that carry this installation's tag.
func (a *Account) tagged() []Sandbox {
	a.mu.Lock()
	defer a.mu.Unlock()
	boxes := make([]Sandbox, 0, len(a.sightings))
	for _, seen := range a.sightings {
		if seen.box.Tags[TagInstallation] == a.Installation && !seen.gone {
			boxes = append(boxes, seen.box)
		}
	}
	return boxes
}
