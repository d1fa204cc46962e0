package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/jobs"
	"github.com/sessionsandbox/sessionsandbox/internal/problem"
	"github.com/sessionsandbox/sessionsandbox/internal/store"
	"github.com/sessionsandbox/sessionsandbox/internal/tree"
)

const (
	maxFinalSaves = 3
	// maxAttempts bounds how often one save starts again because the files or the destination changed under it.
	maxAttempts = 3
	// usualListMemory is enough for a few thousand files. A save of more asks again.
	usualListMemory = 2 << 20
)

// usualChange is what a save asks room for before it knows what has changed.
var usualChange = tree.Limits{Entries: 500, Bytes: 1 << 20}

// ErrStillChanging comes with the checkpoint of a final save whose files never stayed the same.
var ErrStillChanging = fmt.Errorf("the files were still changing after %d saves, so the latest changes are not saved; "+
	"stop what writes to them, such as a process of root or a client with the sandbox's direct keys", maxFinalSaves)

var errIncomplete = errors.New("the sandbox's find or stat failed on some files, which may not be saved; " +
	"if they are on a file system that is mounted in a saved folder, add that to checkpoint.exclude")

// Result is the outcome of Save.
type Result struct {
	// Checkpoint is the newest good save.
	Checkpoint *v1alpha1.SavedCheckpoint
	// Changed is true if this call made it.
	Changed bool
}

// Save returns the newest good save, after making one if the work has changed.
//
// It returns both a checkpoint and an error if that checkpoint lacks some of the work: what cannot be read or does not fit
// the limits, or changes that were made during a final save.
func Save(ctx context.Context, r Request) (Result, error) {
	s := &saver{Request: r, last: r.Memo.load()}
	err := s.saveIfChanged(ctx)
	if err == nil && r.Final {
		err = s.saveUntilUnchanged(ctx)
	}
	if err == nil && (r.Final || r.forHistory) && s.incomplete {
		err = Refuse(errIncomplete)
	}
	if err != nil {
		s.last.listing = tree.Digest{}
	}
	r.Memo.store(s.last)
	if err != nil && !s.saved {
		return Result{}, saveProblem(r, err)
	}
	if err == nil {
		err = Refuse(s.last.omitted)
	}
	return Result{Checkpoint: s.last.checkpoint.DeepCopy(), Changed: s.changed}, saveProblem(r, err)
}

func saveProblem(r Request, err error) error {
	if err == nil {
		return nil
	}
	return problem.New(v1alpha1.ReasonCheckpointFailed, "saving the work to %s: %w", placeName(r.settings().S3), err)
}

// saver makes the saves of one call of Save.
type saver struct {
	Request
	// to is nil until the destination has been asked.
	to   destination
	last lastSave
	// saved is true once last describes a save of this call, and changed if any of those wrote something.
	saved, changed bool
	// incomplete is true if the last listing failed on some files for no known cause.
	incomplete bool
}

func (s *saver) saveIfChanged(ctx context.Context) error {
	answers := s.last.answers(s.Request)
	if !answers || !s.last.steady {
		// After a change another one is likely, so the first listing is a whole one.
		return s.save(ctx, answers)
	}
	var same bool
	err := jobs.InStep(ctx, 0, func(ctx context.Context) (err error) {
		same, err = s.isUnchanged(ctx)
		return err
	})
	if err != nil || same {
		return err
	}
	return s.save(ctx, false)
}

// isUnchanged has the sandbox compare its files with the last listing.
func (s *saver) isUnchanged(ctx context.Context) (bool, error) {
	l := s.last.layout
	digest, err := s.newScan(l.listed(), s.newSelection(l, s.settings().Exclude).prune(), nil, nil).Digest(ctx, s.Sandbox)
	return digest == s.last.listing && digest != tree.Digest{}, err
}

// saveUntilUnchanged follows the first save of a stop. Root's processes and clients with direct keys escape the freeze.
func (s *saver) saveUntilUnchanged(ctx context.Context) error {
	for saves := 1; saves == 1 || !s.last.steady; saves++ {
		// This takes no room. It moves no data, so the runner would stop it in a step of a large tree.
		same, err := s.isUnchanged(ctx)
		if err != nil {
			return err
		}
		if same {
			break
		}
		if saves == maxFinalSaves {
			return Refuse(ErrStillChanging)
		}
		if err := s.save(ctx, false); err != nil {
			return err
		}
	}
	return nil
}

// save makes one save. With compare, it leaves the destination alone if the listing equals the last one.
func (s *saver) save(ctx context.Context, compare bool) (err error) {
	for attempt := 1; attempt <= maxAttempts; attempt++ {
		// This is outside the step, so that a destination which does not answer takes no room.
		if !compare {
			if err := s.open(ctx); err != nil {
				return err
			}
		}
		guess := s.last.memory
		if guess == 0 {
			guess = s.to.listMemory() + s.to.memory(usualChange)
		}
		err = jobs.InGrowingStep(ctx, tree.ReadMemory, guess, func(ctx context.Context, memory *jobs.Allowance) error {
			return s.saveInStep(ctx, compare, memory)
		})
		if !isDamage(err) && !errors.Is(err, store.ErrConflict) && !errors.Is(err, tree.ErrTooLarge) && !errors.Is(err, tree.ErrIncomplete) {
			return err
		}
		s.to, compare = nil, false
	}
	if errors.Is(err, tree.ErrTooLarge) {
		return errors.New("the files keep growing past the class's limits.workspaceBytes while they are read; add them to checkpoint.exclude")
	}
	return err
}

func (s *saver) open(ctx context.Context) error {
	if s.to != nil {
		return nil
	}
	if bound := s.Session.Status.Sandbox; bound == nil || bound.Revision == "" {
		if m, err := readMarker(ctx, s.Sandbox); err != nil {
			return err
		} else if m != nil && m.Restoring {
			return errors.New("the sandbox's restore did not finish, so its files would hide a better save")
		}
	}
	to, err := s.Request.open(ctx, s.settings().S3)
	if err != nil {
		return err
	}
	if folder, ok := to.(*archives); ok {
		folder.record = s.last.archive
	}
	s.to = to
	return nil
}

func (s *saver) saveInStep(ctx context.Context, compare bool, memory *jobs.Allowance) error {
	w, err := listWork(ctx, s.Request, s.last.layout, memory)
	if errors.Is(err, jobs.ErrNeedsMore) && w != nil && w.digest != (tree.Digest{}) && s.to != nil {
		return memory.TakeLast(s.to.memory(w.listed)) // The listing is counted whole. Without this, the step would fail once more.
	}
	if err != nil {
		return err
	}
	if compare && w.digest == s.last.listing {
		s.last.steady = true
		return nil
	}
	s.last.layout, w.readMapped = w.layout, (s.Final || s.forHistory) && !s.saved
	if err := s.open(ctx); err != nil {
		return err
	}
	previous, _ := s.to.newest() // A damaged save is of no use, and the next one must still be made.
	if err := w.prepare(ctx, previous, memory); err != nil {
		return err
	}
	listMemory := max(memory.Enough(), usualListMemory)
	result, err := s.to.write(ctx, w, memory)
	if err != nil {
		return err
	}
	nextMemory := listMemory + s.to.memory(tree.Limits{Entries: len(w.entries) + usualChange.Entries, Bytes: usualChange.Bytes})
	s.last = lastSave{
		request: s.digest(), listing: w.digest, checked: time.Now(), steady: !result.Changed,
		checkpoint: result.Checkpoint, omitted: w.omitted.err(s.limits()), layout: w.layout, memory: nextMemory,
	}
	if folder, ok := s.to.(*archives); ok {
		s.last.archive = folder.record
	}
	s.saved, s.changed, s.incomplete = true, s.changed || result.Changed, w.scanned.Incomplete
	return nil
}
