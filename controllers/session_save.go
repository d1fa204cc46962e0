package controllers

import (
	"context"
	"time"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/checkpoint"
	"github.com/sessionsandbox/sessionsandbox/internal/problem"
	"github.com/sessionsandbox/sessionsandbox/internal/sandbox"
)

// saving is one attempt at a checkpoint.
type saving struct {
	task
	// occasion is what the save has to precede, or "" for one at the interval.
	occasion string
	failures int
	saved    *v1alpha1.SavedCheckpoint
}

func (a *saving) retryAt() time.Time {
	return a.endedAt.Add(min(time.Second<<min(a.failures, 20), time.Minute))
}

// saveable is false until the sandbox has had its checkpoint restored, so that an empty one never replaces a good one.
func (s *session) saveable() bool {
	return s.Spec.Checkpoint != nil && s.Status.Sandbox.Revision != ""
}

// save takes a checkpoint at the interval.
func (r *SessionReconciler) save(ctx context.Context, s *session) error {
	if !s.saveable() {
		return nil
	}
	last := s.memory.saving
	if last == nil { // the first interval is jittered, so that the sessions of a restarted operator do not all save at once
		last = &saving{task: endedTask(s.now.Add(sandbox.Jitter(s.Spec.Checkpoint.Interval.Value()) - s.Spec.Checkpoint.Interval.Value()))}
		s.memory.saving = last
	}
	if !last.ended() {
		return nil
	}
	s.noteSave(last)
	due := last.endedAt.Add(s.Spec.Checkpoint.Interval.Value())
	if last.err != nil && last.retryAt().Before(due) && last.occasion == "" {
		due = last.retryAt()
	}
	switch {
	case s.now.Before(due):
		s.wakeIn(due.Sub(s.now))
	case s.memory.filling == nil || s.memory.filling.ended(): // otherwise its end wakes the session
		r.startSave(ctx, s, "")
	}
	return nil
}

// saveLast takes the checkpoint that precedes a pause or release, and reports whether it has ended, and how.
func (r *SessionReconciler) saveLast(ctx context.Context, s *session, occasion string) (ended bool, err error) {
	if f := s.memory.filling; f != nil && !f.ended() && s.intent != run {
		f.cancel()
		return false, nil
	}
	if !s.saveable() {
		return true, nil
	}
	last := s.memory.saving
	if last != nil && !last.ended() {
		return false, nil
	}
	if last != nil {
		s.noteSave(last)
	}
	switch {
	case last == nil || last.occasion != occasion:
	case last.err == nil:
		return true, nil
	case s.now.Before(last.retryAt()):
		s.wakeIn(last.retryAt().Sub(s.now))
		return true, last.err
	default:
		r.startSave(ctx, s, occasion)
		return true, last.err // it stays the answer until there is a better one
	}
	r.startSave(ctx, s, occasion)
	return false, nil
}

func (r *SessionReconciler) startSave(ctx context.Context, s *session, occasion string) {
	attempt := &saving{occasion: occasion}
	if last := s.memory.saving; last != nil && last.err != nil {
		attempt.failures = last.failures + 1
	}
	s.memory.saving = attempt
	box, err := r.connect(ctx, s.account.Account, s.SessionSandbox, s.class)
	request := checkpoint.Request{
		Session: s.DeepCopy(), Class: s.class, Objects: r.objects(s.SessionSandbox), Sandbox: s.account.DataPlane(box, s.class.Spec.User),
	}
	r.background.run(&attempt.task, func(ctx context.Context) error {
		if err == nil {
			attempt.saved, err = checkpoint.Save(ctx, request)
		}
		return problem.Or(v1alpha1.ReasonCheckpointFailed, err)
	}, r.wakeLater(s))
}

func (s *session) noteSave(attempt *saving) {
	// A save that had to leave files out has both a checkpoint and an error.
	if last := s.Status.LastCheckpoint; attempt.saved != nil && (last == nil || last.Key != attempt.saved.Key) {
		s.Status.LastCheckpoint = attempt.saved.DeepCopy()
	}
	status := &s.Status.Status
	switch {
	case attempt.err != nil:
		setCondition(status, s.Generation, v1alpha1.ConditionCheckpointed, false, v1alpha1.ReasonCheckpointFailed, attempt.err.Error())
	case attempt.saved != nil:
		setCondition(status, s.Generation, v1alpha1.ConditionCheckpointed, true, "Saved", "the last attempt to save the work succeeded")
	}
}
