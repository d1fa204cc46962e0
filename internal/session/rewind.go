package session

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/fingerprint"
	"github.com/sessionsandbox/sessionsandbox/internal/history"
	"github.com/sessionsandbox/sessionsandbox/internal/jobs"
	"github.com/sessionsandbox/sessionsandbox/internal/problem"
	"github.com/sessionsandbox/sessionsandbox/internal/text"
)

// A rewind has two halves. The first saves the present work and checks the snapshot. It changes no file, and can be given up.
// Then status records the snapshot's key. From there on the sandbox's files are not saved, and the second half is repeated
// until it succeeds, in this sandbox or in the next.

// historyAttempts is how often a snapshot, or the first half of a rewind, is tried while the session waits for it.
const historyAttempts = 3

// RewindRequested reports whether the annotation asks for a rewind that has not begun.
func (o Observed) RewindRequested() bool { return o.Spec.Rewind.IsNew(o.Status) }

func (o Observed) rewindCommitted() bool { return o.Status.Rewinding.IsCommitted() }

// wantsRewind lets a sandbox get its work and its declared files first, since the rewind keeps some of both.
func (o Observed) wantsRewind() bool {
	switch sb := o.bound(); {
	case !o.Status.Sandbox.Exists(), sb.Revision == "", o.outOfTime():
		return false
	case o.Status.Rewinding != nil && sb.Releasing:
		return true
	case sb.State != v1alpha1.SandboxRunning, o.Prepare.running(), o.needsPrepare() && !o.SpecInvalid:
		return false
	}
	return o.rewindCommitted() || o.RewindRequested() && o.RewindKey != ""
}

// rewind begins as a stop does, and ends with the same sandbox.
func rewind(o Observed) Action {
	switch sb := o.bound(); {
	case o.Sandbox == Absent:
		return None
	case !sb.Releasing, !sb.Frozen, o.Status.Rewinding == nil:
		return Close
	}
	if next, pending := drain(o); pending {
		return next
	}
	switch {
	case o.otherJobsRun(), o.LastSave.running():
		return CancelJobs
	case o.rewindCommitted():
		return layRewind(o)
	}
	return checkRewind(o)
}

func checkRewind(o Observed) Action {
	switch job := o.Rewind; {
	case o.SnapshotPending && o.Snapshot.gaveUp(), job.Current && job.gaveUp():
		return RefuseRewind
	case o.RewindKey == "":
		return None
	case job.isDue(o):
		return StartRewind
	case job.Phase == jobs.Succeeded:
		return CommitRewind
	}
	return None
}

func layRewind(o Observed) Action {
	switch job := o.Rewind; {
	case job.Current && job.Phase == jobs.Succeeded:
		return FinishRewind
	case job.Current && job.Failures > 0 && o.RewindRequested() && o.RewindKey != "":
		return CommitRewind // This is the way out if the snapshot has been damaged since it was checked.
	case job.isDue(o):
		return StartRewind
	}
	return None
}

// isDue reports whether a job has to be started, or started again.
func (j Job) isDue(o Observed) bool {
	return !j.Current || j.Phase == jobs.Cancelled || j.Phase == jobs.Failed && o.reached(j.RetryAt)
}

func (j Job) gaveUp() bool {
	return j.Phase == jobs.Failed && (j.Refused || j.Failures >= historyAttempts)
}

// RewindTarget names the snapshot whose key RewindKey should be, or is empty.
func (o Observed) RewindTarget() (name string, asked bool) {
	if rewinding := o.Status.Rewinding; rewinding != nil && !rewinding.IsCommitted() {
		return rewinding.SnapshotName, true
	}
	return o.Spec.Rewind.SnapshotName(), o.RewindRequested()
}

// RecordInheritedRewind deals with what a new object brings along from a manifest or a backup. Neither rewinds it.
func RecordInheritedRewind(o Observed) {
	if o.Status.ObservedGeneration <= 0 && o.Spec.Rewind != "" {
		recordRewindEnded(o, v1alpha1.Rewind{Request: string(o.Spec.Rewind)})
	}
	// The session may have finished this rewind and gone on. The sandbox's marker tells whether it needs the newest save.
	if rewinding := o.Status.Rewinding; rewinding != nil && rewinding.Time != nil && rewinding.Time.Time.Before(o.Spec.CreatedAt) {
		if rewinding.IsCommitted() && o.Status.Sandbox.Exists() {
			o.Status.Sandbox.Revision = ""
		}
		o.Status.Rewinding = nil
		recordRewindEnded(o, v1alpha1.Rewind{Request: rewinding.Request})
	}
}

func recordRewindBegun(o Observed) {
	if o.Status.Rewinding != nil {
		return
	}
	suffix := "-before-" + fingerprint.Of(8, o.Spec.Rewind, o.Now.UnixNano())
	stem := text.Stem(o.Spec.Name, validation.DNS1123SubdomainMaxLength-len(suffix))
	// The API server's clock may be ahead of this one.
	began := metav1.NewTime(later(o.Now, o.Spec.CreatedAt))
	o.Status.Rewinding = &v1alpha1.Rewind{Request: string(o.Spec.Rewind), SnapshotName: o.Spec.Rewind.SnapshotName(), Previous: stem + suffix, Time: &began}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// forgetUncommittedRewind is for the end of a stop. The annotation then has the rewind begun anew.
func forgetUncommittedRewind(status *v1alpha1.SessionSandboxStatus) {
	if !status.Rewinding.IsCommitted() {
		status.Rewinding = nil
	}
}

// RecordRewindCommitted notes that files are about to change. If a rewind was committed already, the annotation's takes its place.
func RecordRewindCommitted(o Observed) {
	rewinding := o.Status.Rewinding
	if rewinding.IsCommitted() {
		history.Remember(o.Status, rewinding)
		rewinding.Request, rewinding.SnapshotName = string(o.Spec.Rewind), o.Spec.Rewind.SnapshotName()
	}
	rewinding.Key = o.RewindKey
}

// RecordRewound ends a rewind, whose result is in that save.
func RecordRewound(o Observed, saved v1alpha1.SavedCheckpoint) {
	done := *o.Status.Rewinding
	o.Status.Rewinding, o.Status.Sandbox.Pristine = nil, false
	if o.Spec.SaveInterval > 0 {
		o.Status.LastCheckpoint = saved.DeepCopy()
	}
	recordRewindEnded(o, done)
	RecordReopened(o.Status)
	RecordUnverified(o.Status)
}

// RecordRewindRefused gives up the rewind that RewindTarget is for. It has changed no file.
func RecordRewindRefused(o Observed, err error) {
	refused := v1alpha1.Rewind{Request: string(o.Spec.Rewind), SnapshotName: o.Spec.Rewind.SnapshotName()}
	if rewinding := o.Status.Rewinding; rewinding != nil && !rewinding.IsCommitted() {
		refused.Request, refused.SnapshotName, o.Status.Rewinding = rewinding.Request, rewinding.SnapshotName, nil
	}
	refused.Refusal = &v1alpha1.Cause{Reason: cmp.Or(problem.Reason(err), v1alpha1.ReasonRestoreFailed), Message: text.Head(err.Error(), maxRefusal)}
	recordRewindEnded(o, refused)
}

func recordRewindEnded(o Observed, ended v1alpha1.Rewind) {
	if !history.Request(ended.Request).Is(o.Status.LastRewind) {
		history.Remember(o.Status, o.Status.LastRewind)
	}
	ended.Time = new(metav1.NewTime(o.Now))
	o.Status.LastRewind = &ended
}

// rewindRefusal shows a refusal for as long as a manifest asks for that rewind. A program has read it from lastRewind.
func (o Observed) rewindRefusal() error {
	last := o.Status.LastRewind
	if !o.Spec.Rewind.Is(last) || last.Refusal == nil || o.Spec.Rewind.IsChained() {
		return nil
	}
	reason := v1alpha1.ReasonRestoreFailed // Clients take some other reasons to mean that the session cannot be used.
	if last.Refusal.Reason == v1alpha1.ReasonSourceNotFound {
		reason = last.Refusal.Reason
	}
	return problem.New(reason, "the session was not rewound: %s. Remove the annotation %s, or give it a new value",
		last.Refusal.Message, v1alpha1.AnnotationRewind)
}
