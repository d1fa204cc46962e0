package session

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/bucket"
	"github.com/sessionsandbox/sessionsandbox/internal/checkpoint"
	"github.com/sessionsandbox/sessionsandbox/internal/freeze"
	"github.com/sessionsandbox/sessionsandbox/internal/problem"
	"github.com/sessionsandbox/sessionsandbox/internal/session"
	"github.com/sessionsandbox/sessionsandbox/internal/staging"
)

// errDoesNotFit is the cause when the saved work is larger than the sandbox's disk.
var errDoesNotFit = fmt.Errorf("%w: raise the limit of ephemeral-storage in the class's pod.resources", problem.ErrNeedsPerson)

// restore brings the saved work into a new sandbox. Every setup step that has run before is replayed, and the work is laid over
// what it leaves, so the agent's edits always win.
func (w *prepareWork) restore(ctx context.Context) error {
	if w.object.Status.Sandbox.Revision != "" {
		return nil
	}
	saved, err := w.findSave(ctx)
	switch {
	case err != nil:
		return err
	case saved == nil && w.object.Status.Sandbox.Inherited:
		if !w.adopted {
			w.steps.assumeBeforeWork()
		}
		w.reportRestored(session.Restoration{})
		return nil
	case saved == nil:
		w.pristine, w.nothingToRestore = true, true
		w.steps.forgetEarlierSandboxes()
		return nil
	}
	w.empty = false
	key := saved.Checkpoint().Key
	w.steps.recall(saved.Steps())
	staging.AdoptPins(&w.object.Status.FilesStatus, saved.Pins())
	inPlace, err := saved.IsIn(ctx, w.checkpointRequest(w.client))
	if err != nil {
		return err
	}
	if inPlace {
		err = w.takeOver(ctx)
	} else {
		err = w.bringBack(ctx, saved)
	}
	if err != nil {
		return err
	}
	w.steps.repeatAfterRestore()
	w.reportRestored(session.Restoration{
		Key: key, Last: new(saved.Checkpoint()), InPlace: inPlace, Forked: w.isFirstSandbox(), ReplayFailed: w.replayFailed, TryAgain: w.tryAgain,
	})
	return nil
}

func (w *prepareWork) isFirstSandbox() bool {
	return w.object.Status.Epoch <= 1 && w.object.ID() == string(w.object.UID)
}

// findSave asks for a session's first sandbox only if that is a fork's, so that a new session starts while the store is down.
func (w *prepareWork) findSave(ctx context.Context) (*checkpoint.Saved, error) {
	if first := w.isFirstSandbox(); first && w.object.Spec.From == nil || !first && checkpoint.SettingsOf(w.object, w.class).Disabled {
		return nil, nil
	}
	w.reportReason(v1alpha1.ReasonRestoring)
	saved, err := checkpoint.Find(ctx, w.checkpointRequest(w.client))
	// A bucket that refuses the session, which has never saved, has nothing for it. One that is only down could have a save that status missed.
	if errors.Is(err, bucket.ErrRefused) && w.object.Status.LastCheckpoint == nil && w.object.ID() == string(w.object.UID) {
		return nil, nil
	}
	return saved, err
}

// reportRestored hands over the steps in the same update, so that no save lacks them.
func (w *prepareWork) reportRestored(how session.Restoration) {
	w.attempt.update(func(p *progress) { p.restored, p.steps = &how, w.steps.statuses() })
}

// takeOver is for a sandbox that has its work although status does not say so: the operator crashed, or the object comes from a backup.
func (w *prepareWork) takeOver(ctx context.Context) error {
	if len(w.steps) == 0 {
		return nil
	}
	if err := w.loadSetup(ctx); err != nil {
		return err
	}
	w.replayFailed = w.steps.assumeReplayed(w.setup)
	return freeze.Thaw(ctx, w.client)
}

func (w *prepareWork) bringBack(ctx context.Context, saved *checkpoint.Saved) error {
	// The first size is known without reading the save, but for an archive it is too low.
	if err := checkFit(saved.Checkpoint().Bytes, w.diskBytes); err != nil {
		return err
	}
	if err := saved.Verify(ctx, w.checkpointRequest(w.client)); err != nil {
		return err
	}
	if err := checkFit(saved.Bytes(), w.diskBytes); err != nil {
		return err
	}
	early, late := w.steps.replays()
	if w.adopted && len(early)+len(late) > 0 {
		if err := saved.NoteExisting(ctx, w.checkpointRequest(w.client)); err != nil {
			return err
		}
	}
	doubtful := w.steps.failedOnWork()
	ranSteps := len(early) > 0 || doubtful != nil
	if ranSteps {
		if err := w.stageForReplay(ctx, saved); err != nil {
			return err
		}
		if err := w.replay(ctx, early); err != nil {
			return err
		}
		if err := w.tryBeforeWork(ctx, doubtful); err != nil {
			return err
		}
	}
	if _, late = w.steps.replays(); len(late) == 0 || w.replayFailed {
		return w.layWork(ctx, saved, checkpoint.RestoreOptions{KillHolders: ranSteps, Last: true})
	}

	// These steps first ran on the agent's work, and may need it.
	if err := w.layWork(ctx, saved, checkpoint.RestoreOptions{KillHolders: ranSteps}); err != nil {
		return err
	}
	if _, err := w.stageFiles(ctx, w.confirmUnrestored); isInterruption(ctx, err) {
		return err
	}
	if err := w.replay(ctx, late); err != nil {
		return err
	}
	w.tryAgain = !w.adopted && slices.ContainsFunc(late, func(s *step) bool { return s.State == v1alpha1.StepFailed && s != doubtful })
	return w.layWork(ctx, saved, checkpoint.RestoreOptions{KillHolders: true, Last: true})
}

// checkFit takes zero for a disk that has no limit.
func checkFit(bytes, diskBytes int64) error {
	if diskBytes == 0 || bytes <= diskBytes {
		return nil
	}
	const mebibyte = 1 << 20
	return problem.New(v1alpha1.ReasonDiskFull, "the saved work has %d MiB, and the sandbox's disk is limited to %s, so it is not restored; %w",
		(bytes+mebibyte-1)/mebibyte, resource.NewQuantity(diskBytes, resource.BinarySI), errDoesNotFit)
}

// stageForReplay gives the steps the declared files that they first ran on. One that cannot be had does not hold back the work.
func (w *prepareWork) stageForReplay(ctx context.Context, saved *checkpoint.Saved) error {
	if err := w.confirmUnrestored(ctx); err != nil {
		return err
	}
	request := w.checkpointRequest(w.client)
	if err := saved.RestoreDeclared(ctx, request); err != nil {
		return err
	}
	files, err := w.stageFiles(ctx, w.confirmUnrestored)
	if isInterruption(ctx, err) {
		return err
	}
	var missing []string
	for _, entry := range files.WorkspaceFiles {
		if entry.State != v1alpha1.EntryStaged && entry.Path != "" {
			missing = append(missing, entry.Path)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return saved.RestoreEntries(ctx, request, slices.Compact(missing))
}

// layWork lays the saved work over the sandbox's files. With KillHolders, the processes that steps have left are frozen meanwhile.
func (w *prepareWork) layWork(ctx context.Context, saved *checkpoint.Saved, options checkpoint.RestoreOptions) (err error) {
	w.reportReason(v1alpha1.ReasonRestoring)
	if err := w.confirmUnrestored(ctx); err != nil {
		return err
	}
	if options.KeepExisting = w.adopted; w.adopted {
		options.KillHolders = false // The other writer is at work in it.
	}
	if options.KillHolders {
		defer func() { err = errors.Join(err, w.thawUnlessCancelled(ctx)) }()
		if err := freeze.Freeze(ctx, w.client); err != nil && !errors.Is(err, freeze.ErrUnsettled) {
			return err
		}
	}
	request := w.checkpointRequest(w.client)
	request.Meter = &w.attempt.meter
	restored, err := saved.Restore(ctx, request, options)
	w.attempt.update(func(p *progress) { p.killed += restored.Killed })
	return err
}

// thawUnlessCancelled leaves the thaw of a cancelled job to the next attempt, which ends in layWork or takeOver.
func (w *prepareWork) thawUnlessCancelled(ctx context.Context) error {
	if ctx.Err() != nil {
		return nil
	}
	return freeze.Thaw(ctx, w.client)
}
