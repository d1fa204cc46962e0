package controllers

import (
	"context"
	"fmt"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	ctrlevent "sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
)

const (
	runWorkers = 32
	// runNeedIndex lists what a run that has not ended may be waiting for: anyClass, and <kind>/<name> for what it reads.
	runNeedIndex = "need"
	anyClass     = "SandboxClass"
)

// SetupWithManager registers the run controller and everything that wakes a run.
func (r *RunReconciler) SetupWithManager(mgr ctrl.Manager) error {
	r.background = newBackground()
	if err := mgr.Add(r.background); err != nil {
		return err
	}
	if err := mgr.GetFieldIndexer().IndexField(context.Background(), &v1alpha1.SandboxRun{}, runNeedIndex, needsOfRun); err != nil {
		return err
	}
	sessionChanged := predicate.Funcs{UpdateFunc: func(e ctrlevent.UpdateEvent) bool { return seenByRuns(e.ObjectOld) != seenByRuns(e.ObjectNew) }}
	return ctrl.NewControllerManagedBy(mgr).
		For(&v1alpha1.SandboxRun{}, builder.WithPredicates(predicate.Funcs{UpdateFunc: runChanged})).
		Watches(&v1alpha1.SessionSandbox{}, handler.EnqueueRequestsFromMapFunc(r.runsOfSession), builder.WithPredicates(sessionChanged)).
		Watches(&v1alpha1.SandboxClass{}, r.runsInNeed(func(client.Object) string { return anyClass }), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(metadataOf("ConfigMap"), r.runsInNeed(func(o client.Object) string { return "ConfigMap/" + o.GetName() })).
		Watches(metadataOf("Secret"), r.runsInNeed(func(o client.Object) string { return "Secret/" + o.GetName() })).
		WatchesRawSource(&r.runs).
		WithOptions(controller.Options{MaxConcurrentReconciles: runWorkers}).
		Complete(r)
}

// runChanged passes a deletion, a new object of the same name, and a run's end, after which its last attempt is forgotten.
func runChanged(e ctrlevent.UpdateEvent) bool {
	before, after := e.ObjectOld.(*v1alpha1.SandboxRun), e.ObjectNew.(*v1alpha1.SandboxRun)
	return before.UID != after.UID || before.Generation != after.Generation || needsCare(before) != needsCare(after)
}

// seenByRuns sums up the part of a session that a run acts on.
func seenByRuns(o client.Object) string {
	session := o.(*v1alpha1.SessionSandbox)
	seen := fmt.Sprint(session.UID, session.Generation, unavailable(session), condition(session.Status.Status, v1alpha1.ConditionReady).Reason)
	if last := session.Status.Sandbox; last != nil {
		seen += last.ID + string(last.State)
	}
	return seen
}

func needsOfRun(o client.Object) []string {
	object := o.(*v1alpha1.SandboxRun)
	if object.Status.CompletionTime != nil {
		return nil
	}
	var refs references
	refs.addEnv(object.Spec.Env)
	if outputs := object.Spec.Outputs; outputs != nil && outputs.S3.SecretRef != nil {
		refs.secrets = append(refs.secrets, outputs.S3.SecretRef.Name)
	}
	return append(refs.keys(), anyClass)
}

func (r *RunReconciler) runsOfSession(ctx context.Context, session client.Object) []reconcile.Request {
	return requestsFor(ctx, r.Client, &v1alpha1.SandboxRunList{},
		client.InNamespace(session.GetNamespace()), client.MatchingFields{runSessionIndex: session.GetName()})
}

func (r *RunReconciler) runsInNeed(need func(client.Object) string) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, o client.Object) []reconcile.Request {
		return requestsFor(ctx, r.Client, &v1alpha1.SandboxRunList{}, client.InNamespace(o.GetNamespace()), client.MatchingFields{runNeedIndex: need(o)})
	})
}
