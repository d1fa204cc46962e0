package controllers

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/binding"
	"github.com/sessionsandbox/sessionsandbox/internal/sandbox"
	"github.com/sessionsandbox/sessionsandbox/internal/staging"
)

// +kubebuilder:rbac:groups=sessionsandbox.dev,resources=sessionsandboxes,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=sessionsandbox.dev,resources=sessionsandboxes/status;sessionsandboxes/finalizers,verbs=update
// +kubebuilder:rbac:groups=sessionsandbox.dev,resources=sandboxruns,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=namespaces;configmaps,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;list;watch;create;update;delete

// SessionReconciler gives each SessionSandbox one sandbox with its files in it.
type SessionReconciler struct {
	*Sandboxes
	Recorder events.EventRecorder
	Stager   *staging.Stager

	background *background
	seating    sync.Mutex
}

// session is one reconcile of a SessionSandbox: the object, whose status the steps change, and what they learn.
type session struct {
	*v1alpha1.SessionSandbox
	memory *memory
	now    time.Time

	class   *v1alpha1.SandboxClass
	account *openAccount
	// refusal is a fault in the spec or class. It stops new work, but not the care of a sandbox that exists.
	refusal error
	// barred is a tenant grant that has been withdrawn. It stops everything but maxAge.
	barred  error
	wanted  contents
	intent  intent
	box     sandbox.Sandbox
	binding binding.Record

	// unfinished says why the sandbox does not have this generation's files and setup yet.
	unfinished error
	published  bool
	events     []event
	wakeAfter  time.Duration
}

// errAtRest ends the steps for a session that is paused or released, as its spec or class asks.
var errAtRest = errors.New("at rest")

// converge is the whole life of a session, up to its deletion.
func (r *SessionReconciler) converge(ctx context.Context, s *session) error {
	defer r.save(ctx, s) // checkpoint the agent's work, whatever else is wrong
	for _, step := range []func(context.Context, *session) error{
		r.admit,    // is the session allowed, and can its class be served?
		r.plan,     // should it be running?
		r.bind,     // find or make its one sandbox
		r.rest,     // pause or release it, if it should not run
		r.rouse,    // resume it, if it should
		r.restrict, // hold it to the class's egress rule
		r.fill,     // restore the checkpoint, stage the files, run the setup
		r.publish,  // write the connection Secret
	} {
		if err := step(ctx, s); err != nil {
			return err
		}
	}
	return s.unfinished
}

// Reconcile implements reconcile.Reconciler.
func (r *SessionReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	if ctx.Err() != nil {
		return reconcile.Result{}, nil
	}
	ctx, cancel := outlasting(ctx)
	defer cancel()

	s := &session{SessionSandbox: &v1alpha1.SessionSandbox{}}
	if err := r.Client.Get(ctx, request.NamespacedName, s.SessionSandbox); err != nil {
		if apierrors.IsNotFound(err) {
			r.memories.forget(request.NamespacedName)
		}
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	s.memory = r.memories.of(s.SessionSandbox)
	s.memory.mu.Lock()
	defer s.memory.mu.Unlock()
	if err := r.catchUp(ctx, s); err != nil || s.UID != s.memory.uid || s.DeletionTimestamp != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}

	s.now = time.Now()
	before := s.Status.DeepCopy()
	err := r.converge(ctx, s)
	if apierrors.IsConflict(err) {
		return afterWrite(reconcile.Result{}, err)
	}
	s.conclude(err)
	if s.binding.State == binding.Valid {
		// Before the status, so that whoever sees Available finds the binding ready. A failure is mended by the next sync.
		_ = r.lifecycle(s.account.Account).MarkReady(ctx, s.binding, holds(s.Status.Status, v1alpha1.ConditionAvailable))
	}
	return afterWrite(reconcile.Result{RequeueAfter: s.wakeAfter}, r.record(ctx, s, before))
}

// catchUp replaces a cached object that is older than the last write with the live one.
func (r *SessionReconciler) catchUp(ctx context.Context, s *session) error {
	if !older(s.ResourceVersion, s.memory.written) {
		return nil
	}
	key := client.ObjectKeyFromObject(s)
	s.SessionSandbox = &v1alpha1.SessionSandbox{}
	return r.Reader.Get(ctx, key, s.SessionSandbox)
}

func older(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order < 0
}

// record writes the status if it changed, and then tells of the changes.
func (r *SessionReconciler) record(ctx context.Context, s *session, before *v1alpha1.SessionSandboxStatus) error {
	if equality.Semantic.DeepEqual(before, &s.Status) {
		return nil
	}
	if err := r.Client.Status().Update(ctx, s.SessionSandbox); err != nil {
		return err
	}
	s.memory.written = s.ResourceVersion
	for _, e := range append(s.events, sessionEvents(before, &s.Status)...) {
		e.send(r.Recorder, s.SessionSandbox)
	}
	s.measure(before)
	return nil
}

// wakeIn asks for another reconcile after wait at the latest.
func (s *session) wakeIn(wait time.Duration) {
	wait = max(wait, time.Millisecond)
	if s.wakeAfter == 0 || wait < s.wakeAfter {
		s.wakeAfter = wait
	}
}

// wakeLater returns a function that has the session reconciled, and keeps nothing else of it alive.
func (r *SessionReconciler) wakeLater(s *session) func() {
	key := client.ObjectKeyFromObject(s)
	return func() { r.sessions.wake(key) }
}
