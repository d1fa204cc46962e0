package client

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kube "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/problem"
	"github.com/sessionsandbox/sessionsandbox/internal/retry"
	"github.com/sessionsandbox/sessionsandbox/internal/text"
	"github.com/sessionsandbox/sessionsandbox/internal/upload"
)

const (
	urlKey = "url"
	// annotationAttachment, on a Secret that Attach has made, names the attachment whose URL it holds.
	annotationAttachment = "sessionsandbox.dev/attachment"
)

// Attach adds an attachment, or changes the one of its name, and returns without waiting; see WaitAttachment.
// Each has a field manager of its own, so neither another attachment nor applying the session again removes it.
//
// An http.url may be signed, so it goes into a Secret that the session owns, and the spec refers to that.
// Only for a caller who may not create Secrets does a URL with no query and no password go into the spec.
func (s *Session) Attach(ctx context.Context, attachment v1alpha1.Attachment) error {
	current, err := s.Get(ctx)
	if err != nil {
		return err
	}
	attachment = *attachment.DeepCopy()
	earlier := s.urlSecretOf(ctx, current, attachment.Name)
	var made *corev1.Secret
	if source := attachment.HTTP; source != nil && source.URL != "" && source.URLSecretRef == nil {
		secret := earlier
		if earlier == nil || string(earlier.Data[urlKey]) != source.URL {
			if made, err = s.createURLSecret(ctx, current, attachment); err != nil {
				return err
			}
			secret = made
		}
		if secret != nil {
			source.URL, source.URLSecretRef = "", &v1alpha1.KeyReference{Reference: v1alpha1.Reference{Name: secret.Name}, Key: urlKey}
		}
	}
	change := &v1alpha1.SessionSandbox{Spec: v1alpha1.SessionSandboxSpec{Attachments: []v1alpha1.Attachment{attachment}}}
	change.UID = current.UID // Otherwise the apply would bring back a session that has just been deleted.
	err = s.apply(ctx, attachmentManager(attachment.Name), change)

	// A Secret that is left over goes with its session at the latest.
	switch {
	case made != nil && isPermanent(err):
		_ = s.client.kube.Delete(ctx, made)
	case earlier != nil && err == nil && urlSecretName(attachment) != earlier.Name:
		s.dropURLSecret(ctx, earlier)
	}
	return err
}

// dropURLSecret leaves a Secret that a fork owns too. The secret may be nil.
func (s *Session) dropURLSecret(ctx context.Context, secret *corev1.Secret) {
	if secret != nil && len(secret.OwnerReferences) == 1 {
		_ = s.client.kube.Delete(ctx, secret, kube.Preconditions{ResourceVersion: &secret.ResourceVersion})
	}
}

// AttachContent sends bytes into the sandbox as an attachment, and returns its status once a save holds them. The attachment needs a
// name, and no source. If it has a sha256, the content must match that. Other content under a name in use takes the old one's place.
// If the sandbox is replaced meanwhile, content is sent again if it can seek.
func (s *Session) AttachContent(ctx context.Context, attachment v1alpha1.Attachment, content io.Reader) (entry v1alpha1.EntryStatus, err error) {
	if err := upload.Check(attachment); err != nil {
		return entry, publicError(err)
	}
	source := &rewindable{source: content}
	for attempt := 1; ; attempt++ {
		var sent v1alpha1.Attachment
		var session *v1alpha1.SessionSandbox
		if err := s.writeWhole(ctx, func(conn *connection) (err error) {
			sent, err = upload.Send(ctx, conn.client, conn.class, attachment, source)
			session = conn.session
			return err
		}, source.rewind); err != nil {
			return entry, err
		}
		if err := s.Attach(ctx, sent); err != nil {
			return entry, err
		}
		if upload.NeedsRetry(session, sent.Name) {
			if _, err := s.request(ctx, v1alpha1.AnnotationRetry); err != nil {
				return entry, err
			}
		}
		if entry, err = s.awaitUpload(ctx, sent); Reason(err) != v1alpha1.ReasonSourceNotFound || ctx.Err() != nil || attempt == maxAttempts || !source.rewind() {
			return entry, err
		}
	}
}

func (s *Session) awaitUpload(ctx context.Context, sent v1alpha1.Attachment) (entry v1alpha1.EntryStatus, err error) {
	_, err = s.await(ctx, func(session *v1alpha1.SessionSandbox) readiness {
		found, done, err := upload.Outcome(session, sent)
		switch entry = found; {
		case err != nil:
			return readiness{refuse(problem.Reason(err), "%v", err), true}
		case done:
			return readiness{}
		case available(session).blocker != nil && !entry.Unsaved:
			return available(session)
		}
		return readiness{blocker: refuse(v1alpha1.ReasonSaving, "no save holds attachment %q yet", sent.Name)}
	})
	return entry, err
}

// Detach removes an attachment from the spec, and returns without waiting. The operator then removes its file; see Wait.
// One that the session does not have is an Error.
func (s *Session) Detach(ctx context.Context, name string) error {
	return retry.OnConflict(func() error {
		current, err := s.Get(ctx)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(current.Spec.Attachments, func(a v1alpha1.Attachment) bool { return a.Name == name })
		if i < 0 {
			return refuse(v1alpha1.ReasonSourceNotFound, "session %q has no attachment named %q", current.Name, name)
		}
		secret := s.urlSecretOf(ctx, current, name)
		removal := fmt.Sprintf(`[{"op":"replace","path":"/metadata/resourceVersion","value":%q},{"op":"remove","path":"/spec/attachments/%d"}]`, current.ResourceVersion, i)
		if err := s.client.kube.Patch(ctx, current, kube.RawPatch(types.JSONPatchType, []byte(removal)), kube.FieldOwner(fieldManager)); err != nil {
			return err
		}
		s.dropURLSecret(ctx, secret)
		return nil
	})
}

func urlSecretName(attachment v1alpha1.Attachment) string {
	if attachment.HTTP == nil || attachment.HTTP.URLSecretRef == nil {
		return ""
	}
	return attachment.HTTP.URLSecretRef.Name
}

// urlSecretOf returns the Secret that an earlier Attach made for an attachment, or nil.
func (s *Session) urlSecretOf(ctx context.Context, session *v1alpha1.SessionSandbox, name string) *corev1.Secret {
	i := slices.IndexFunc(session.Spec.Attachments, func(a v1alpha1.Attachment) bool { return a.Name == name && urlSecretName(a) != "" })
	secret := &corev1.Secret{}
	if i < 0 || s.client.kube.Get(ctx, kube.ObjectKey{Namespace: session.Namespace, Name: urlSecretName(session.Spec.Attachments[i])}, secret) != nil {
		return nil
	}
	owned := slices.ContainsFunc(secret.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == session.UID })
	if !owned || secret.Annotations[annotationAttachment] != name {
		return nil
	}
	return secret
}

// createURLSecret returns nil and no error if the URL has to go into the spec.
func (s *Session) createURLSecret(ctx context.Context, session *v1alpha1.SessionSandbox, attachment v1alpha1.Attachment) (*corev1.Secret, error) {
	address, err := url.Parse(strings.TrimSpace(attachment.HTTP.URL))
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Host == "" {
		return nil, refuse(v1alpha1.ReasonSourceNotAllowed, "the URL of attachment %q is not a valid http:// or https:// address", attachment.Name)
	}
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: session.Namespace, GenerateName: stem(session.Name) + "-url-",
			Labels: map[string]string{v1alpha1.LabelAllowUse: "true"}, Annotations: map[string]string{annotationAttachment: attachment.Name},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: v1alpha1.GroupVersion.String(), Kind: "SessionSandbox", Name: session.Name, UID: session.UID}},
		},
		Data: map[string][]byte{urlKey: []byte(attachment.HTTP.URL)},
	}
	switch err := s.client.kube.Create(ctx, secret, kube.FieldOwner(fieldManager)); {
	case err == nil:
		return secret, nil
	case apierrors.IsForbidden(err) && address.RawQuery == "" && address.User == nil:
		return nil, nil
	default:
		return nil, fmt.Errorf("keep the URL of attachment %q in a Secret, since it may be signed: %w", attachment.Name, err)
	}
}

// stem shortens a session's name for the start of another object's.
func stem(name string) string { return text.Stem(name, 50) }

// attachmentManager hashes the name, which may be longer than a manager's.
func attachmentManager(name string) string {
	return fmt.Sprintf("sessionsandbox-attachment-%.8x", sha256.Sum256([]byte(name)))
}
