package session

import (
	"cmp"
	"context"
	"math"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/batch"
	"github.com/sessionsandbox/sessionsandbox/internal/command"
	"github.com/sessionsandbox/sessionsandbox/internal/problem"
	"github.com/sessionsandbox/sessionsandbox/internal/sandbox/envd"
	"github.com/sessionsandbox/sessionsandbox/internal/session"
	"github.com/sessionsandbox/sessionsandbox/internal/staging"
)

// prepareWork is the part of a preparation that runs as a job.
type prepareWork struct {
	target
	stager  *staging.Stager
	attempt *preparation
	client  *envd.Client
	// empty is true for a sandbox that is known to have no files, and adopted for one that another writer made.
	empty, adopted bool
	// diskBytes is the limit of the sandbox's disk, or zero.
	diskBytes int64

	// setup is nil until the sandbox's records of its steps are needed.
	setup *command.Setup
	steps steps
	// pristine is true while no work exists, and replayFailed if the steps can only be repaired in a new sandbox.
	pristine, replayFailed bool
	// tryAgain is true if a step failed on the work, and has not been tried before it.
	tryAgain bool
	// nothingToRestore is true for a new sandbox of a session that has no save.
	nothingToRestore bool
	// skipped is set if an optional entry failed for a cause that may pass.
	skipped bool
}

func (w prepareWork) run(ctx context.Context, t target) (_ any, err error) {
	w.target = t
	if w.client, err = t.open(ctx); err != nil {
		return nil, err
	}
	sb := t.object.Status.Sandbox
	w.steps, w.pristine, w.replayFailed = declaredSteps(t.object), sb.Pristine, sb.FailedReplay != ""
	for _, step := range []func(context.Context) error{w.restore, w.stage, w.setUp} {
		if err = problem.Or(v1alpha1.ReasonSandboxUnavailable, cmp.Or(step(ctx), ctx.Err())); err != nil {
			break
		}
	}
	// A first setup that was cut off has left no work. If it were saved, the step would meet its own remains in the next sandbox.
	if w.nothingToRestore && !isInterruption(ctx, err) {
		w.reportRestored(session.Restoration{})
	}
	if err == nil && w.skipped {
		return nil, errSkipped
	}
	return nil, err
}

// isInterruption tells a failure of the sandbox or of the operator from one of an entry or a step.
func isInterruption(ctx context.Context, err error) bool {
	reason := problem.Reason(err)
	return err != nil && (ctx.Err() != nil || reason == "" || reason == v1alpha1.ReasonSandboxUnavailable || problem.InProgress(reason))
}

// interrupted reports whether an earlier attempt may have left something half done.
func (w *prepareWork) interrupted() bool {
	revision := w.object.Status.Sandbox.Revision
	return revision == session.Unverified || revision == "" && !w.empty
}

func (w *prepareWork) reportReason(reason string) {
	w.attempt.update(func(p *progress) { p.reason = reason })
}

func (w *prepareWork) stage(ctx context.Context) error {
	w.reportReason(v1alpha1.ReasonStaging)
	_, err := w.stageFiles(ctx, w.confirmSpec)
	if isInterruption(ctx, err) {
		return err
	}
	return cmp.Or(err, w.hideSecrets(ctx))
}

func (w *prepareWork) hideSecrets(ctx context.Context) error {
	if !staging.HasSecretFiles(&w.object.Spec) {
		return nil
	}
	return w.stager.HideSecrets(ctx, staging.Request{Session: w.object, Class: w.class, Sandbox: w.client})
}

// awaitsTask reports whether all edits in the sandbox are those of the snapshot that a batch's task is about to start from.
func (w *prepareWork) awaitsTask(ctx context.Context) bool {
	if w.object.Spec.From == nil || !batch.Owns(w.object) || batch.IsKept(w.object) {
		return false
	}
	var run v1alpha1.SandboxRun
	_ = w.Client.Get(ctx, client.ObjectKeyFromObject(w.object), &run) // It may not have been created yet.
	return run.Status.StartTime == nil
}

func (w *prepareWork) stageFiles(ctx context.Context, confirm func(context.Context) error) (v1alpha1.FilesStatus, error) {
	showFiles := func(files v1alpha1.FilesStatus) { w.attempt.update(func(p *progress) { p.files = &files }) }
	w.inside.stagingUntil.Store(math.MaxInt64)
	defer func() { w.inside.stagingUntil.Store(time.Now().UnixNano()) }()
	report, err := w.stager.Stage(ctx, staging.Request{
		Session: w.object, Class: w.class, Sandbox: w.client, Objects: w.Objects(w.object.Namespace), Secrets: w.inside.secrets,
		Fresh: w.empty, Overwrite: w.awaitsTask(ctx), Verify: w.interrupted(), Progress: showFiles, Confirm: confirm,
	})
	showFiles(report.Files)
	w.attempt.update(func(p *progress) { p.restaged = append(p.restaged, report.Missing...) })
	// A second staging in this job must find the pins of the first.
	w.object.Status.FilesStatus, w.skipped = report.Files, report.Retry
	return report.Files, err
}
