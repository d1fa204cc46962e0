//go:build chaos

package chaos

import (
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
)

const idAnnotation = "sessionsandbox.dev/id"

// idOf returns what stays the same when a session is restored from a backup.
func idOf(session *v1alpha1.SessionSandbox) string {
	if id := session.Annotations[idAnnotation]; id != "" {
		return id
	}
	return string(session.UID)
}

// restoreAfter has a session removed, and then creates it again as from a backup: with its ID, a new UID and no status.
func restoreAfter(remove func(*injector, *v1alpha1.SessionSandbox) bool) func(*injector, attempt) {
	return func(in *injector, a attempt) {
		session := in.find(a.slot)
		if session == nil || session.Annotations[idAnnotation] == "" {
			return
		}
		in.creating.Lock()
		_, taken := in.restoring.LoadOrStore(session.Name, true)
		in.creating.Unlock()
		if taken {
			return
		}
		began := time.Now()
		if !remove(in, session) {
			in.restoring.Delete(session.Name)
			return
		}
		a.count()
		in.restores.Go(func() {
			defer GinkgoRecover()
			defer in.restoring.Delete(session.Name)
			restored := &v1alpha1.SessionSandbox{
				ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: session.Name, Annotations: map[string]string{idAnnotation: idOf(session)}},
				Spec:       session.Spec,
			}
			restored.Spec.Paused = false
			Eventually(func() error { return in.restore(restored, sandboxOf(session), began) }, settleLimit, 50*time.Millisecond).Should(Succeed(), "%s is not let go", session.Name)
		})
	}
}

// restore creates a session again. If a dropped one has been away for longer than the grace period, the sweep may have its sandbox.
func (in *injector) restore(session *v1alpha1.SessionSandbox, sandbox string, removedAt time.Time) error {
	err := in.kube.Create(ctx, session)
	if err == nil && sandbox != "" && !in.check.ended(sandbox) && time.Since(removedAt) >= orphanGrace.Value() {
		GinkgoWriter.Printf("%s was away for %s\n", session.Name, time.Since(removedAt))
		in.check.willKill(sandbox)
	}
	return err
}

// drop removes a session and its Secret without the operator's help, as the loss of a cluster does.
func (in *injector) drop(session *v1alpha1.SessionSandbox) bool {
	Expect(client.IgnoreNotFound(in.kube.Patch(ctx, session, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))))).To(Succeed())
	in.check.dropped.Store(sandboxOf(session), true)
	// This fails if the operator has put the finalizer back.
	if session.DeletionTimestamp == nil && in.kube.Delete(ctx, session, client.Preconditions{ResourceVersion: &session.ResourceVersion}) != nil {
		return false
	}
	if name := session.Status.ConnectionSecret; name != "" {
		Expect(client.IgnoreNotFound(in.kube.Delete(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}))).To(Succeed())
	}
	return true
}

// sawSessionDropped reports whether a run was given up in the moment between its session's loss and its restore.
func (c *checker) sawSessionDropped(run *v1alpha1.SandboxRun) bool {
	_, dropped := c.dropped.Load(run.Status.SandboxID)
	return dropped && strings.Contains(meta.FindStatusCondition(run.Status.Conditions, "Ready").Message, "its session was deleted")
}
