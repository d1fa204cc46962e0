package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/controllers/internal/outcome"
	"github.com/sessionsandbox/sessionsandbox/internal/checkpoint"
	"github.com/sessionsandbox/sessionsandbox/internal/jobs"
	"github.com/sessionsandbox/sessionsandbox/internal/problem"
	"github.com/sessionsandbox/sessionsandbox/internal/retry"
	"github.com/sessionsandbox/sessionsandbox/internal/session"
	"github.com/sessionsandbox/sessionsandbox/internal/store"
)

// previousTTL is how long the work that a rewind has replaced is kept.
const previousTTL = 24 * time.Hour

// findRewindTarget looks up the snapshot that a rewind asks for, and refuses the rewind if there will be none.
func (p *pass) findRewindTarget(ctx context.Context) error {
	name, asked := p.observe().RewindTarget()
	if !asked {
		return nil
	}
	switch snapshot, err := takenSnapshot(ctx, p.Operator, p.object, name); {
	case err == nil:
		p.rewindKey = snapshot.Status.Key
	case checkpoint.IsRefusal(err):
		p.refuseRewind(err)
	case problem.Reason(err) == "":
		return err
	}
	return nil
}

func (p *pass) refuseRewind(err error) {
	session.RecordRewindRefused(p.observe(), err)
	p.rewindKey = ""
	p.events = append(p.events, outcome.Warning(v1alpha1.EventRewindRefused, "Rewind", "the session was not rewound: "+err.Error()))
}

// rewindFailure is why the first half of a rewind is given up.
func (p *pass) rewindFailure() error {
	if job := p.readings[rewindJob]; job.Phase == jobs.Failed && job.Version == p.jobVersion(rewindJob) {
		return job.Err
	}
	return fmt.Errorf("a snapshot that was asked for before it could not be taken: %w", p.readings[snapshotJob].Err)
}

// rewindErr says why a rewind that has to be finished is failing, or is nil.
func (p *pass) rewindErr() error {
	job, rewinding := p.readings[rewindJob], p.object.Status.Rewinding
	if !rewinding.IsCommitted() || job.Err == nil || job.Version != p.jobVersion(rewindJob) {
		return nil
	}
	return problem.New(cmp.Or(problem.Reason(job.Err), v1alpha1.ReasonRestoreFailed),
		"the rewind is half done, and is tried again: %w. A rewind to SandboxSnapshot %q would undo it", job.Err, rewinding.Previous)
}

func (p *pass) startRewind() {
	p.forgetJobs(p.object.UID, prepareJob) // Its result no longer describes the files.
	work := rewindWork{Rewind: *p.object.Status.Rewinding, key: p.rewindKey, diskBytes: p.sandbox.DiskBytes(), meter: &checkpoint.Meter{}}
	work.frozen = p.readings[rewindJob].Phase == jobs.Succeeded && p.readings[rewindJob].StartedAt.After(p.state.closedAt)
	p.state.rewindMeter = work.meter
	job := p.newJob(rewindJob, historyBackoff, work.run)
	job.Deadline = lastSaveDeadline
	p.Jobs.Submit(job)
}

func (p *pass) finishRewind() {
	rewound, rewinding := p.readings[rewindJob].Result.(checkpoint.Rewound), p.object.Status.Rewinding
	note := fmt.Sprintf("rewound to SandboxSnapshot %q; SandboxSnapshot %q has the work from before", rewinding.SnapshotName, rewinding.Previous)
	p.events = append(p.events, outcome.Normal(v1alpha1.EventRewound, "Rewind", note))
	if rewound.Killed > 0 {
		p.events = append(p.events, outcome.Warning(v1alpha1.EventProcessKilled, "Rewind",
			fmt.Sprintf("killed %d processes, since the rewind replaced files that they had open", rewound.Killed)))
	}
	p.forgetJobs(p.object.UID, saveJob, lastSaveJob) // Their checkpoints are from before.
	session.RecordRewound(p.observe(), rewound.Checkpoint)
	p.state.saveAskedAt.Store(new(time.Now().Add(afterTrafficDelay))) // A session's own bucket does not have the result yet.
}

// rewindWork is one half of a rewind.
type rewindWork struct {
	target
	v1alpha1.Rewind
	// key is that of the snapshot, for the first half.
	key       string
	diskBytes int64
	// frozen is true if the first half has just run in this sandbox.
	frozen bool
	meter  *checkpoint.Meter
}

func (w rewindWork) run(ctx context.Context, t target) (any, error) {
	w.target = t
	if err := w.confirmRewind(ctx); err != nil {
		return nil, err
	}
	snapshot, err := checkpoint.OpenSnapshot(ctx, t.Store, t.object.Namespace, w.SnapshotName, cmp.Or(w.Key, w.key))
	if err != nil {
		return nil, err
	}
	sandboxClient, err := t.open(ctx)
	if err != nil {
		return nil, problem.Or(v1alpha1.ReasonSandboxUnavailable, err)
	}
	request := t.checkpointRequest(sandboxClient)
	request.Meter = w.meter
	if !w.IsCommitted() {
		return nil, w.prepare(ctx, request, snapshot)
	}
	if !w.frozen {
		w.quiet(ctx, sandboxClient, true)
	}
	return checkpoint.Rewind(ctx, request, snapshot)
}

// prepare is the first half. It changes no file.
func (w rewindWork) prepare(ctx context.Context, request checkpoint.Request, snapshot *store.Root) error {
	if err := checkFit(snapshot.Bytes, w.diskBytes); err != nil {
		return checkpoint.Refuse(err)
	}
	w.quiet(ctx, request.Sandbox, true)
	request.Final = true
	present, err := checkpoint.SaveToStore(ctx, request)
	if err != nil {
		return err
	}
	if err := checkpoint.CheckRewind(ctx, request, snapshot); err != nil {
		return err
	}
	previous, err := w.createPrevious(ctx)
	if err != nil {
		return problem.New(v1alpha1.ReasonCheckpointFailed, "creating SandboxSnapshot %q for the present work: %w", w.Previous, err)
	}
	return w.keepAs(ctx, present, previous, snapshot)
}

// createPrevious returns the snapshot for the present work, once the cache has it.
func (w rewindWork) createPrevious(ctx context.Context) (*v1alpha1.SandboxSnapshot, error) {
	previous := &v1alpha1.SandboxSnapshot{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: w.object.Namespace, Name: w.Previous, Labels: map[string]string{v1alpha1.LabelBeforeRewind: "true"}, Finalizers: []string{v1alpha1.Finalizer},
		},
		Spec: v1alpha1.SandboxSnapshotSpec{SessionName: w.object.Name, TTLSeconds: new(int32(previousTTL.Seconds()))},
	}
	if key := w.object.Annotations[v1alpha1.AnnotationAPIKey]; key != "" {
		previous.Annotations = map[string]string{v1alpha1.AnnotationAPIKey: key}
	}
	if err := w.Client.Create(ctx, previous); client.IgnoreAlreadyExists(err) != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	for w.Client.Get(ctx, client.ObjectKeyFromObject(previous), previous) != nil {
		if err := retry.Sleep(ctx, 2*time.Millisecond); err != nil {
			return nil, err
		}
	}
	if previous.DeletionTimestamp != nil || previous.Refusal() != nil {
		return nil, checkpoint.Refuse(errors.New("it was deleted or refused"))
	}
	return previous, nil
}
