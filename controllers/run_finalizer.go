package controllers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/command"
	"github.com/sessionsandbox/sessionsandbox/internal/problem"
)

// How long a sandbox that does not answer holds up the deletion of a run: one whose command may be running, and one that has ended.
const (
	killPatience = 15 * time.Minute
	tidyPatience = 15 * time.Second
)

var errRemoving = problem.New(v1alpha1.ReasonDeleting, "killing the command and removing its files")

// finalize kills the command's process group and removes its files, unless they went with their sandbox.
func (r *RunReconciler) finalize(ctx context.Context, e *execution) (reconcile.Result, error) {
	_, err := r.pursue(e, errRemoving, func() (runWork, error) {
		access, err := r.reach(ctx, e)
		dir := command.RunDir(string(e.UID))
		return func(ctx context.Context, _ *runAttempt) error { return command.Remove(ctx, access.Client, dir) }, err
	})
	ended, paused := e.Status.Result != "", problem.Reason(err) == v1alpha1.ReasonPaused
	patience := killPatience
	if ended {
		patience = tidyPatience
	}
	switch {
	case err == nil, errors.Is(err, errSandboxGone), ended && paused:
	case !paused && !errors.Is(err, errRemoving) && time.Since(e.DeletionTimestamp.Time) > patience:
		event{true, "Abandoned", "Delete", fmt.Sprintf("the run's processes and files may remain in sandbox %s: %v", e.Status.SandboxID, err)}.
			send(r.Recorder, e.SandboxRun)
	case ended || errors.Is(err, errRemoving):
		return reconcile.Result{RequeueAfter: min(max(e.wakeAfter, time.Second), tidyPatience)}, nil
	default:
		// Letting go of a paused command would have it go on, unowned, at the resume.
		e.conclude(problem.New(v1alpha1.ReasonDeleting, "the command cannot be killed yet: %w", err), time.Now())
		return afterWrite(reconcile.Result{RequeueAfter: e.wakeAfter}, r.record(ctx, e))
	}
	return afterWrite(reconcile.Result{}, setFinalizer(ctx, r.Client, e.SandboxRun, false))
}
