package controllers

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/problem"
)

// +kubebuilder:rbac:groups="";events.k8s.io,resources=events,verbs=create;patch

// The API server refuses longer texts.
const (
	maxMessage     = 16 << 10
	maxEventNote   = 1 << 10
	maxEventAction = 128
)

// markReady records that an object is as its spec asks.
func markReady(status *v1alpha1.Status, generation int64, reason, message string) {
	status.ObservedGeneration = generation
	setCondition(status, generation, v1alpha1.ConditionReady, true, reason, message)
	meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionReconciling)
	meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionStalled)
}

// markNotReady records why an object is not, as Stalled if that needs a person and otherwise as Reconciling.
func markNotReady(status *v1alpha1.Status, generation int64, stalled bool, reason, message string) {
	set, unset := v1alpha1.ConditionReconciling, v1alpha1.ConditionStalled
	if stalled {
		set, unset = unset, set
	}
	status.ObservedGeneration = generation
	setCondition(status, generation, v1alpha1.ConditionReady, false, reason, message)
	setCondition(status, generation, set, true, reason, message)
	meta.RemoveStatusCondition(&status.Conditions, unset)
}

// markProblem is markNotReady for an error.
func markProblem(status *v1alpha1.Status, generation int64, err error) {
	reason := cmp.Or(problem.Reason(err), v1alpha1.ReasonProvisioning)
	markNotReady(status, generation, problem.Stalls(reason), reason, err.Error())
}

func setCondition(status *v1alpha1.Status, generation int64, conditionType string, holds bool, reason, message string) {
	value := metav1.ConditionFalse
	if holds {
		value = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type: conditionType, Status: value, ObservedGeneration: generation, Reason: reason, Message: clip(message, maxMessage),
	})
}

// condition returns a condition, or the zero value.
func condition(status v1alpha1.Status, conditionType string) metav1.Condition {
	if found := meta.FindStatusCondition(status.Conditions, conditionType); found != nil {
		return *found
	}
	return metav1.Condition{}
}

func holds(status v1alpha1.Status, conditionType string) bool {
	return meta.IsStatusConditionTrue(status.Conditions, conditionType)
}

// event is an Event that is yet to be sent. Events of one reason are merged unless their actions differ.
type event struct {
	warning              bool
	reason, action, note string
}

func (e event) send(recorder events.EventRecorder, object client.Object) {
	eventType := corev1.EventTypeNormal
	if e.warning {
		eventType = corev1.EventTypeWarning
	}
	recorder.Eventf(object, nil, eventType, e.reason, clip(e.action, maxEventAction), "%s", clip(e.note, maxEventNote))
}

// readinessEvent reports a change of Ready's reason. Work in progress is no news.
func readinessEvent(before, after v1alpha1.Status) (event, bool) {
	was, is := condition(before, v1alpha1.ConditionReady), condition(after, v1alpha1.ConditionReady)
	news := is.Reason != was.Reason && is.Reason != "" && !inProgress(is.Reason)
	return event{warning: is.Status != metav1.ConditionTrue, reason: is.Reason, action: "Reconcile", note: is.Message}, news
}

func inProgress(reason string) bool {
	switch reason {
	case v1alpha1.ReasonProvisioning, v1alpha1.ReasonRestoring, v1alpha1.ReasonStaging,
		v1alpha1.ReasonSettingUp, v1alpha1.ReasonSaving, v1alpha1.ReasonDeleting:
		return true
	}
	return false
}

// clip returns valid UTF-8 of at most limit bytes. Anything else would come back from the API server changed,
// and be written again at every reconcile.
func clip(text string, limit int) string {
	text = strings.ToValidUTF8(text, "\uFFFD")
	if len(text) > limit {
		text = strings.ToValidUTF8(text[:limit-len("…")], "") + "…"
	}
	return text
}

// setFinalizer adds or removes the finalizer, without writing anything else.
func setFinalizer(ctx context.Context, c client.Client, object client.Object, present bool) error {
	if controllerutil.ContainsFinalizer(object, v1alpha1.Finalizer) == present {
		return nil
	}
	changed := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		Namespace: object.GetNamespace(), Name: object.GetName(),
		ResourceVersion: object.GetResourceVersion(), Finalizers: append([]string(nil), object.GetFinalizers()...),
	}}
	kind, err := c.GroupVersionKindFor(object)
	if err != nil {
		return err
	}
	changed.SetGroupVersionKind(kind)
	patch := client.MergeFromWithOptions(changed.DeepCopy(), client.MergeFromWithOptimisticLock{})
	if present {
		controllerutil.AddFinalizer(changed, v1alpha1.Finalizer)
	} else {
		controllerutil.RemoveFinalizer(changed, v1alpha1.Finalizer)
	}
	if err := c.Patch(ctx, changed, patch); err != nil {
		return err
	}
	object.SetFinalizers(changed.Finalizers)
	object.SetResourceVersion(changed.ResourceVersion)
	return nil
}

// afterWrite turns the error of a write into a result. A conflict is no failure: the cache was behind, and will catch up.
func afterWrite(result reconcile.Result, err error) (reconcile.Result, error) {
	switch {
	case apierrors.IsConflict(err):
		return reconcile.Result{RequeueAfter: 10 * time.Millisecond}, nil
	case err != nil:
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	return result, nil
}

// retryAfter returns the wait that a problem asks for, or zero.
func retryAfter(err error) time.Duration {
	if p, ok := errors.AsType[*problem.Error](err); ok {
		return p.RetryAfter
	}
	return 0
}

// outlasting returns a context that ends a while after ctx does, so that a shutdown lets a reconcile
// record what it has done and release its lock.
func outlasting(ctx context.Context) (context.Context, context.CancelFunc) {
	const reconcileTimeout, shutdownGrace = 2 * time.Minute, 10 * time.Second
	lasting, cancel := context.WithTimeout(context.WithoutCancel(ctx), reconcileTimeout)
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(shutdownGrace, cancel) })
	return lasting, func() { stop(); cancel() }
}
