package controllers

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/command"
	"github.com/sessionsandbox/sessionsandbox/internal/problem"
)

// +kubebuilder:rbac:groups=sessionsandbox.dev,resources=sandboxruns,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=sessionsandbox.dev,resources=sandboxruns/status,verbs=update

// runRetry is a safety net: what a run waits for wakes it by a watch.
const runRetry = 30 * time.Second

// RunReconciler runs each SandboxRun's command in its session's sandbox, at most once.
type RunReconciler struct {
	*Sandboxes
	Recorder events.EventRecorder

	background *background
	attempts   runAttempts
	runs       waker
}

// execution is one reconcile of a SandboxRun: the object, whose status the steps change, and what they learn.
type execution struct {
	*v1alpha1.SandboxRun
	// recorded is the status as the API server has it.
	recorded *v1alpha1.SandboxRunStatus
	// session is nil if there is none, or it is being deleted.
	session *v1alpha1.SessionSandbox
	// fault is why the run has ended without being Ready, other than its command's own result.
	fault     error
	wakeAfter time.Duration
}

// converge is the whole life of a run, up to its deletion. A step returns nil once it has no more to do.
func (r *RunReconciler) converge(ctx context.Context, e *execution) error {
	for _, step := range []func(context.Context, *execution) error{
		r.start,   // wait for the session, and tie the run to its sandbox
		r.follow,  // start the command or find it again, and wait for its result
		r.collect, // store the outputs
	} {
		if err := step(ctx, e); err != nil || e.fault != nil {
			return err
		}
	}
	return nil
}

// Reconcile implements reconcile.Reconciler.
func (r *RunReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	e, err := r.load(ctx, request.NamespacedName)
	if e == nil {
		if err == nil {
			r.attempts.forget(request.NamespacedName)
		}
		return reconcile.Result{}, err
	}
	if e.DeletionTimestamp != nil {
		return r.finalize(ctx, e)
	}
	err = r.converge(ctx, e)
	if apierrors.IsConflict(err) || ctx.Err() != nil {
		return afterWrite(reconcile.Result{}, err)
	}
	e.conclude(err, time.Now())
	return afterWrite(reconcile.Result{RequeueAfter: e.wakeAfter}, r.record(ctx, e))
}

// load returns nil for a run that needs nothing more. Others are read past the cache, and so is their session:
// a stale run would be prepared twice, and a stale session would show its sandbox as lost.
func (r *RunReconciler) load(ctx context.Context, key client.ObjectKey) (*execution, error) {
	var object *v1alpha1.SandboxRun
	for _, reader := range []client.Reader{r.Client, r.Reader} {
		object = &v1alpha1.SandboxRun{}
		if err := reader.Get(ctx, key, object); err != nil || !needsCare(object) {
			return nil, client.IgnoreNotFound(err)
		}
	}
	e := &execution{SandboxRun: object, recorded: object.Status.DeepCopy()}
	if object.Status.StartTime == nil {
		r.awaitSession(ctx, sessionKeyOf(object))
	}
	session := &v1alpha1.SessionSandbox{}
	switch err := r.Reader.Get(ctx, sessionKeyOf(object), session); {
	case client.IgnoreNotFound(err) != nil:
		return nil, err
	case err == nil && session.DeletionTimestamp == nil:
		e.session = session
	}
	return e, nil
}

func needsCare(object *v1alpha1.SandboxRun) bool {
	if object.DeletionTimestamp != nil {
		return controllerutil.ContainsFinalizer(object, v1alpha1.Finalizer)
	}
	return object.Status.CompletionTime == nil
}

func sessionKeyOf(object *v1alpha1.SandboxRun) client.ObjectKey {
	return client.ObjectKey{Namespace: object.Namespace, Name: object.Spec.SessionName}
}

// conclude turns the outcome of the steps into conditions.
func (e *execution) conclude(err error, now time.Time) {
	status := &e.Status.Status
	if err != nil {
		markProblem(status, e.Generation, problem.Or(v1alpha1.ReasonSandboxUnavailable, err))
		if e.wakeAfter == 0 {
			e.wakeAfter = runRetry
		}
		return
	}

	e.Status.CompletionTime, e.wakeAfter = new(metav1.NewTime(now)), 0
	message := "the command " + command.Outcome{Result: e.Status.Result, ExitCode: e.Status.ExitCode}.Describe(e.Spec.Timeout)
	switch {
	case e.fault != nil && (e.Status.ExitCode != nil || e.Status.Result == v1alpha1.RunTimedOut):
		markNotReady(status, e.Generation, true, problem.Reason(e.fault), fmt.Sprintf("%s, but %v", message, e.fault))
	case e.fault != nil:
		markNotReady(status, e.Generation, true, problem.Reason(e.fault), e.fault.Error())
	case e.Status.Result == v1alpha1.RunSucceeded:
		markReady(status, e.Generation, v1alpha1.ReasonSucceeded, message)
	default:
		markNotReady(status, e.Generation, true, reasonOfResult[e.Status.Result], message)
	}
}

var reasonOfResult = map[v1alpha1.RunResult]string{
	v1alpha1.RunFailed:   v1alpha1.ReasonFailed,
	v1alpha1.RunTimedOut: v1alpha1.ReasonTimedOut,
	v1alpha1.RunUnknown:  v1alpha1.ReasonResultUnknown,
}

// record writes the status if it changed, and then tells of the change.
func (r *RunReconciler) record(ctx context.Context, e *execution) error {
	if equality.Semantic.DeepEqual(e.recorded, &e.Status) {
		return nil
	}
	if err := r.Client.Status().Update(ctx, e.SandboxRun); err != nil {
		return err
	}
	if told, news := readinessEvent(e.recorded.Status, e.Status.Status); news {
		switch told.reason {
		case v1alpha1.ReasonSessionNotReady, v1alpha1.ReasonRunning, v1alpha1.ReasonCollectingOutputs:
			told.warning = false
		}
		told.send(r.Recorder, e.SandboxRun)
	}
	e.recorded = e.Status.DeepCopy()
	return nil
}
