package controllers

import (
	"context"
	"errors"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/outputs"
	"github.com/sessionsandbox/sessionsandbox/internal/problem"
	"github.com/sessionsandbox/sessionsandbox/internal/sandbox/envd"
)

// collectPatience is how long outputs may fail before the run ends without them. Until then it keeps its session awake.
const collectPatience = time.Hour

func (r *RunReconciler) follow(ctx context.Context, e *execution) error {
	if e.Status.Result != "" {
		return nil
	}
	attempt, err := r.pursue(e, e.running(), func() (runWork, error) {
		_, job, err := r.job(ctx, e)
		return func(ctx context.Context, attempt *runAttempt) (err error) {
			attempt.outcome, err = job.Run(ctx)
			return err
		}, err
	})
	switch {
	case errors.Is(err, errSandboxGone):
		e.Status.Result = v1alpha1.RunUnknown
		e.fault = problem.New(v1alpha1.ReasonSandboxLost,
			"sandbox %s went away under the command, so its result is unknown; it is not run again", e.Status.SandboxID)
		return nil
	case err != nil:
		return err
	}
	outcome := attempt.outcome
	e.Status.Result, e.Status.ExitCode = outcome.Result, outcome.ExitCode
	e.Status.Stdout, e.Status.Stderr, e.Status.Truncated = outcome.Stdout, outcome.Stderr, outcome.Truncated
	if e.Spec.Outputs == nil {
		return nil
	}
	// The result must outlive this attempt, which the next one replaces.
	markProblem(&e.Status.Status, e.Generation, errCollecting)
	return r.record(ctx, e)
}

func (e *execution) running() error {
	return problem.New(v1alpha1.ReasonRunning, "the command is running in sandbox %s", e.Status.SandboxID)
}

var errCollecting = problem.New(v1alpha1.ReasonCollectingOutputs, "the command has ended; storing its outputs")

func (r *RunReconciler) collect(ctx context.Context, e *execution) error {
	if e.Spec.Outputs == nil {
		return nil
	}
	attempt, err := r.pursue(e, errCollecting, func() (runWork, error) {
		access, err := r.reach(ctx, e)
		request := outputs.Request{Run: e.DeepCopy(), Class: access.Class, Sandbox: access.Client, Objects: access.Objects}
		return func(ctx context.Context, attempt *runAttempt) (err error) {
			if attempt.outputs, err = outputs.Collect(ctx, request); attempt.outputs != nil {
				attempt.refusal, err = err, nil
			}
			return err
		}, err
	})
	switch {
	case err == nil:
		e.Status.Outputs, e.fault = attempt.outputs.DeepCopy(), attempt.refusal
	case errors.Is(err, errSandboxGone):
		e.fault = problem.New(v1alpha1.ReasonOutputsFailed, "sandbox %s went away before the outputs were stored", e.Status.SandboxID)
	case attempt != nil && attempt.failedFor(collectPatience):
		e.fault = problem.New(v1alpha1.ReasonOutputsFailed, "the outputs are only in the sandbox, after an hour of trying: %w", err)
	default:
		return err
	}
	return nil
}

// reach opens the sandbox for work that needs no environment, and so none of its Secrets.
func (r *RunReconciler) reach(ctx context.Context, e *execution) (Access, error) {
	access, err := r.Open(ctx, e.session)
	if access.Client != nil {
		return access, nil
	}
	return access, err
}

var errSandboxGone = errors.New("the run's sandbox is gone")

// absence says why the run's sandbox cannot be used now, if so. Only its session can declare it gone.
func (e *execution) absence() error {
	if e.session == nil || !e.session.Status.Sandbox.Exists() || e.session.Status.Sandbox.ID != e.Status.SandboxID {
		return errSandboxGone
	}
	if e.session.Status.Sandbox.State == v1alpha1.SandboxPaused {
		return e.paused()
	}
	return nil
}

func (e *execution) paused() error {
	return problem.New(v1alpha1.ReasonPaused, "SessionSandbox %q is paused; the run goes on when that is resumed", e.session.Name)
}

// pausing is true while a connection could resume a sandbox that has just been paused.
func (e *execution) pausing() bool {
	return e.session.Spec.Paused && condition(e.session.Status.Status, v1alpha1.ConditionReady).Reason != v1alpha1.ReasonUnsupported
}

// pursue keeps one attempt at a phase going until one succeeds. Until then it returns busy, or what is in the way.
func (r *RunReconciler) pursue(e *execution, busy error, plan func() (runWork, error)) (*runAttempt, error) {
	key := client.ObjectKeyFromObject(e)
	last := r.attempts.of(e.SandboxRun, problem.Reason(busy))
	if last != nil && last.ended() && last.err == nil {
		return last, nil
	}
	if err := e.absence(); err != nil {
		r.attempts.forget(key)
		return nil, err
	}
	switch {
	case last != nil && !last.ended():
		return last, last.report(e, busy)
	case e.pausing():
		return nil, e.paused()
	case last != nil && time.Now().Before(last.retryAt):
		e.wakeAfter = time.Until(last.retryAt) + time.Millisecond
		return last, last.report(e, busy)
	}

	work, err := plan()
	session := e.session
	attempt := r.attempts.begin(e.SandboxRun, problem.Reason(busy), last)
	r.background.run(&attempt.task, func(ctx context.Context) error {
		if err == nil {
			err = work(ctx, attempt)
		}
		attempt.schedule()
		r.doubt(ctx, session, err)
		return err
	}, func() { r.runs.wake(key) })
	return attempt, attempt.report(e, busy)
}

// doubt has the provider asked about a sandbox that did not answer.
func (r *RunReconciler) doubt(ctx context.Context, session *v1alpha1.SessionSandbox, err error) {
	if errors.Is(err, envd.ErrUnavailable) || errors.Is(err, envd.ErrUnauthorized) {
		r.Doubt(ctx, session)
	}
}
