package session

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/controllers/internal/lookup"
	"github.com/sessionsandbox/sessionsandbox/internal/checkpoint"
	"github.com/sessionsandbox/sessionsandbox/internal/jobs"
	"github.com/sessionsandbox/sessionsandbox/internal/problem"
	"github.com/sessionsandbox/sessionsandbox/internal/retry"
	"github.com/sessionsandbox/sessionsandbox/internal/store"
)

// seed gives a fork a save of its own, before it gets a sandbox. From then on it starts as a replacement does, and needs no snapshot.
func (p *pass) seed(ctx context.Context) error {
	if !lookup.NeedsSeed(p.object) {
		return nil
	}
	name, source := p.object.Spec.From.SnapshotName, &v1alpha1.SandboxSnapshot{}
	_ = p.Client.Get(ctx, client.ObjectKey{Namespace: p.object.Namespace, Name: name}, source) // The job tells of one that is missing.
	job := p.newJob(seedJob, historyBackoff, seedFork)
	job.Version = fmt.Sprint(source.UID, source.Status.Key, source.Refusal())
	switch last := p.Jobs.State(job.Key); {
	case last.Phase == jobs.Succeeded:
	case last.Version != job.Version, last.Phase != jobs.Failed, time.Now().After(last.RetryAt):
		p.submitAndWait(job)
	}
	switch state := p.Jobs.State(job.Key); {
	case state.Phase == jobs.Succeeded:
		p.object.Status.LastCheckpoint = state.Result.(*v1alpha1.SavedCheckpoint).DeepCopy()
		return nil
	case state.Err != nil:
		return problem.Or(v1alpha1.ReasonRestoreFailed, state.Err)
	}
	return problem.New(v1alpha1.ReasonRestoring, "copying SandboxSnapshot %q", name).After(progressInterval)
}

func seedFork(ctx context.Context, t target) (any, error) {
	return checkpoint.Seed(ctx, t.checkpointRequest(nil), func() (*store.Root, error) {
		snapshot, err := takenSnapshot(ctx, t.Operator, t.object, t.object.Spec.From.SnapshotName)
		if err != nil {
			return nil, err
		}
		if err := t.shareSecrets(ctx, snapshot.Spec.SessionName); err != nil {
			return nil, err
		}
		return checkpoint.OpenSnapshot(ctx, t.Store, snapshot.Namespace, snapshot.Name, snapshot.Status.Key)
	})
}

// shareSecrets makes the fork an owner of the Secrets that it reads and that would be deleted with its source,
// as those are in which the gateway and pkg/client keep variables and signed URLs.
func (t target) shareSecrets(ctx context.Context, source string) error {
	ownedBy := func(secret metav1.Object, name string) bool {
		return slices.ContainsFunc(secret.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
			return owner.Kind == "SessionSandbox" && owner.Name == name
		})
	}
	for _, reference := range lookup.SessionReferences(&t.object.Spec).Keys() {
		name, isSecret := strings.CutPrefix(reference, "Secret/")
		if !isSecret {
			continue
		}
		err := retry.OnConflict(func() error {
			var secret corev1.Secret
			err := t.Reader.Get(ctx, client.ObjectKey{Namespace: t.object.Namespace, Name: name}, &secret)
			if err != nil || !ownedBy(&secret, source) || ownedBy(&secret, t.object.Name) || secret.Annotations[annotationConnection] != "" {
				return err
			}
			secret.OwnerReferences = append(secret.OwnerReferences, metav1.OwnerReference{
				APIVersion: v1alpha1.GroupVersion.String(), Kind: "SessionSandbox", Name: t.object.Name, UID: t.object.UID,
			})
			return t.Client.Update(ctx, &secret)
		})
		if client.IgnoreNotFound(err) != nil {
			return problem.New(v1alpha1.ReasonSourceUnavailable, "sharing Secret %q with the fork: %w", name, err)
		}
	}
	return nil
}
