package session

import (
	"slices"
	"time"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/jobs"
)

// lastSaveValidFor limits how old the last save may be. An app with the sandbox's keys can still write while a pause or a delete fails.
const lastSaveValidFor = 10 * time.Second

// recoveryAttempts is how often the save of a sandbox whose container has died is tried, before the sandbox is used in place.
const recoveryAttempts = 3

// drainPoll is how often a stop asks whether the gateway's requests have ended.
const drainPoll = 50 * time.Millisecond

// DrainTime is how long the gateway's requests may go on once a stop has begun.
func DrainTime(want Want) time.Duration {
	switch want {
	case WantDeleted, WantExpired, WantRecovery:
		return 0
	case WantEvacuation, WantRewind:
		return 5 * time.Second
	}
	return 30 * time.Second
}

// stop is the one path of every stop: close, drain, end the other jobs, freeze and save, then pause or release.
func stop(o Observed, want Want) Action {
	release := o.Releases(want)
	switch {
	case o.Sandbox == Absent && (want == WantDeleted || want == WantExpired && !o.Status.MaxAgeReached):
		return Destroy
	case o.Sandbox == Absent:
		return None
	case want == WantRestart && o.SpecInvalid:
		return RefuseRestart
	case want == WantRecovery && o.Spec.SaveInterval == 0 && o.bound().Revision != "":
		return reuse(o) // Its folders are the only copy of the work.
	case want == WantRecovery && o.setupRanOutOfMemory():
		return reuse(o) // The step then counts as failed.
	case release && o.mayRelease(want):
		return finishRelease(o, want)
	case o.Sandbox == Paused && !o.mustResumeForStop(want):
		return finishPause(o, want)
	case !o.bound().Releasing, o.freezes(want) && !o.bound().Frozen:
		return Close
	}
	if next, pending := drain(o); pending {
		return next
	}
	switch {
	case o.otherJobsRun(), o.Rewind.running():
		return CancelJobs
	case !o.freezes(want):
		return Pause
	}
	switch o.lastSave() {
	case saveNeeded:
		return StartLastSave
	case saveRunning:
		return None
	}
	return stopWithoutRelease(o, want)
}

// drain is the step after Close. It is pending until the sandbox runs and the gateway's requests have ended.
func drain(o Observed) (next Action, pending bool) {
	switch {
	case o.Sandbox == Starting:
		return None, true // Nothing can be frozen, saved or paused until it runs.
	case o.Sandbox == Paused:
		return Resume, true
	case o.outOfTime():
		return Pause, true
	case o.Traffic == TrafficUnchecked:
		return Drain, true
	}
	return None, o.Traffic == Draining
}

// otherJobsRun reports whether a job is at work in the sandbox that no stop has started.
func (o Observed) otherJobsRun() bool {
	return slices.ContainsFunc([]Job{o.Prepare, o.Save, o.Thaw, o.Services, o.Snapshot}, Job.running)
}

// freezes reports whether a stop freezes the user's processes.
func (o Observed) freezes(want Want) bool {
	return want == WantRewind || o.HasWork() || o.Policy.SoftPause && !o.Releases(want)
}

// mayRelease reports whether deleting the sandbox loses nothing that must be kept.
// Only a deletion relies on the save before a pause: the store may have lost it since.
func (o Observed) mayRelease(want Want) bool {
	switch {
	case !o.HasWork(), o.lastSave() == saveDone:
		return true
	case want == WantRoom: // A batch must not stop for the sake of work that is only kept to be looked at.
		return o.lastSave() == saveFailed
	case want == WantIdle, want == WantRelease:
		return o.Policy.Idle.DiscardWork && o.lastSave() == saveFailed
	}
	return want == WantDeleted && o.Saved()
}

// stopWithoutRelease ends a stop that pauses, or a release whose save has failed. An idle release does not get here: it is dropped.
func stopWithoutRelease(o Observed, want Want) Action {
	switch {
	case want == WantDeleted:
		return Destroy
	case want == WantRestart:
		return RefuseRestart
	case want == WantRecovery && o.LastSave.Failures >= recoveryAttempts:
		return reuse(o)
	case o.Policy.CanPause && want != WantRecovery && want != WantEvacuation:
		return Pause // A pause loses nothing, so it goes ahead whatever became of its save.
	case o.reached(o.LastSave.RetryAt):
		return StartLastSave // The sandbox stays frozen until a save succeeds.
	}
	return None
}

func reuse(o Observed) Action {
	if o.Sandbox == Starting {
		return None
	}
	return Reuse
}

func finishRelease(o Observed, want Want) Action {
	if want == WantDeleted || ReleasedOnPurpose(o.Status.Sandbox) {
		return Destroy
	}
	return CommitRelease
}

// finishPause is for a sandbox that is paused already. Pause then only brings status up to date.
func finishPause(o Observed, want Want) Action {
	if sb := o.bound(); sb.State != v1alpha1.SandboxPaused || sb.Releasing || sb.PausedAt == nil || want == WantIdle && o.Status.Idle == nil {
		return Pause
	}
	return None
}

// mustResumeForStop reports whether a paused sandbox has to run again, to be saved before its release or to get a new egress rule.
// A change to Open can wait for the next resume.
func (o Observed) mustResumeForStop(want Want) bool {
	backingOff := (want == WantExpired || want == WantRelease) && o.LastSave.Phase == jobs.Failed && o.LastSave.Current && !o.reached(o.LastSave.RetryAt)
	return o.Releases(want) && !backingOff || o.Policy.Egress != "" && o.mustRestrict()
}

func (o Observed) outOfTime() bool { return !o.StopBy.IsZero() && o.reached(o.StopBy) }

// Saved reports whether the sandbox has been saved in full since it was frozen.
func (o Observed) Saved() bool {
	sb := o.bound()
	savedAtPause := o.Sandbox == Paused && sb.State == v1alpha1.SandboxPaused && sb.Frozen && o.isTrue(v1alpha1.ConditionCheckpointed) &&
		o.Policy != nil && !o.Policy.SoftPause
	return savedAtPause || o.lastSave() == saveDone
}

type saveProgress int

const (
	saveNeeded saveProgress = iota
	saveRunning
	saveDone
	saveFailed
)

// lastSave says how far the save of the present stop has come. A save from an earlier stop does not count.
func (o Observed) lastSave() saveProgress {
	switch job := o.LastSave; {
	case !o.bound().Releasing, !job.Current, job.StartedAt.Before(o.ClosedAt):
	case job.running():
		return saveRunning
	case job.Phase == jobs.Failed:
		return saveFailed
	case job.Phase == jobs.Succeeded && !o.reached(job.EndedAt.Add(lastSaveValidFor)):
		return saveDone
	}
	return saveNeeded
}
