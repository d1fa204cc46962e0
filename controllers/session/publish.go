package session

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/controllers/internal/lookup"
	"github.com/sessionsandbox/sessionsandbox/controllers/internal/outcome"
	"github.com/sessionsandbox/sessionsandbox/internal/fingerprint"
	"github.com/sessionsandbox/sessionsandbox/internal/problem"
	"github.com/sessionsandbox/sessionsandbox/internal/sandbox"
	"github.com/sessionsandbox/sessionsandbox/internal/sandbox/envd"
	"github.com/sessionsandbox/sessionsandbox/internal/text"
)

// annotationConnection, on a connection Secret, identifies what it was written for.
const annotationConnection = "sessionsandbox.dev/connection"

// publish writes the connection Secret, unless it is current.
func (p *pass) publish(ctx context.Context) error {
	p.published = true
	secretHash := fingerprint.Connection(p.sandbox.ID, p.object.Status.Epoch, p.class.Spec.User, p.exposed(), p.account.Address)
	if p.connectionIsCurrent(ctx, secretHash) {
		return nil
	}
	if err := p.connect(); err != nil {
		return err
	}
	p.object.Status.Sandbox.PublicPorts = p.sandbox.TrafficToken == "" && p.sandbox.Tags[sandbox.TagInstallation] == ""
	if len(p.object.Spec.Expose) > 0 && p.sandbox.TrafficToken == "" {
		return problem.New(v1alpha1.ReasonUnsupported,
			"sandbox %s has no traffic token, so its ports are public; remove expose, or get a locked sandbox with kubectl sandbox restart", p.sandbox.ID)
	}
	wanted := p.newSecret()
	wanted.Annotations[annotationConnection], wanted.Data = secretHash, p.connection()
	p.addGateway(wanted)
	names := connectionNames(p.object)
	for _, name := range names {
		secret := wanted.DeepCopy()
		secret.Name = name
		if ours, err := p.putSecret(ctx, secret); err != nil {
			return secretProblem(name, err)
		} else if ours {
			p.object.Status.ConnectionSecret, p.state.published, p.wroteSecret = name, publication{secretHash, secret.ResourceVersion}, true
			return nil
		}
		p.events = append(p.events, outcome.Warning(v1alpha1.EventSecretNameTaken, "Publish",
			fmt.Sprintf("Secret %q is not this session's, and is left alone; see status.connectionSecret", name)))
	}
	return problem.New(v1alpha1.ReasonSessionConflict, "the Secrets %q belong to somebody else; delete or rename one", names)
}

func (p *pass) newSecret() *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Namespace: p.object.Namespace, Name: p.object.Status.ConnectionSecret, Annotations: map[string]string{},
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(p.object, v1alpha1.GroupVersion.WithKind("SessionSandbox"))},
	}}
}

// secretProblem gives the API server's refusal its true reason.
func secretProblem(name string, err error) error {
	failure := fmt.Errorf("writing the connection Secret %q: %w", name, err)
	switch {
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota"):
		return problem.New(v1alpha1.ReasonQuotaExceeded, "%w; delete a Secret in this namespace, or raise its ResourceQuota", failure)
	case apierrors.IsForbidden(err) && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause), apierrors.IsInvalid(err):
		return problem.New(v1alpha1.ReasonUnsupported, "%w; the cluster must let the operator write Secrets in this namespace", failure)
	}
	return failure
}

// publication is a connection Secret that is known to be right.
type publication struct{ secretHash, version string }

// connectionIsCurrent decides from cached metadata alone.
func (p *pass) connectionIsCurrent(ctx context.Context, secretHash string) bool {
	known, cached := p.state.published, lookup.Metadata("Secret")
	if p.object.Status.ConnectionSecret == "" {
		return false
	}
	if p.Client.Get(ctx, client.ObjectKey{Namespace: p.object.Namespace, Name: p.object.Status.ConnectionSecret}, cached) != nil {
		return false
	}
	if known.secretHash == "" && metav1.IsControlledBy(cached, p.object) { // This is the first look after a restart.
		known = publication{cached.Annotations[annotationConnection], cached.ResourceVersion}
		p.state.published = known
	}
	return known.secretHash == secretHash && !lookup.IsOlder(known.version, cached.ResourceVersion)
}

// putSecret creates or updates secret, unless one of that name is not the session's.
func (p *pass) putSecret(ctx context.Context, secret *corev1.Secret) (ours bool, err error) {
	if p.object.Status.ConnectionSecret == "" {
		if err := p.Client.Create(ctx, secret); !apierrors.IsAlreadyExists(err) {
			return true, err
		}
	}
	var found corev1.Secret
	switch err := p.Reader.Get(ctx, client.ObjectKeyFromObject(secret), &found); {
	case apierrors.IsNotFound(err):
		return true, p.Client.Create(ctx, secret)
	case err != nil, !metav1.IsControlledBy(&found, p.object):
		return false, err
	}
	if annotations := labels.Merge(found.Annotations, secret.Annotations); !maps.Equal(annotations, found.Annotations) || !maps.EqualFunc(found.Data, secret.Data, bytes.Equal) {
		found.Annotations, found.Data = annotations, secret.Data
		err = p.Client.Update(ctx, &found)
	}
	secret.ResourceVersion = found.ResourceVersion
	return true, err
}

func (p *pass) exposed() []v1alpha1.Port {
	return slices.DeleteFunc(slices.Clone(p.class.Spec.Ports), func(port v1alpha1.Port) bool { return !slices.Contains(p.object.Spec.Expose, port.Name) })
}

func (p *pass) connection() map[string][]byte {
	endpoint := p.account.Provider.Endpoint(p.sandbox, envd.Port)
	data := map[string][]byte{
		v1alpha1.ConnectionSandboxID:          []byte(p.sandbox.ID),
		v1alpha1.ConnectionURL:                []byte(endpoint.URL),
		v1alpha1.ConnectionHost:               []byte(endpoint.Host),
		v1alpha1.ConnectionAccessToken:        []byte(endpoint.AccessToken),
		v1alpha1.ConnectionTrafficAccessToken: []byte(endpoint.TrafficAccessToken),
		v1alpha1.ConnectionUser:               []byte(p.class.Spec.User),
		v1alpha1.ConnectionEpoch:              []byte(strconv.FormatInt(p.object.Status.Epoch, 10)),
	}
	for _, port := range p.exposed() {
		// The URL carries the port's own host name. Behind a gateway, an app dials url and sends that name as Host.
		endpoint := p.account.Provider.Endpoint(p.sandbox, int(port.Port))
		address := endpoint.URL
		if scheme, _, _ := strings.Cut(endpoint.URL, "://"); endpoint.Host != "" {
			address = scheme + "://" + endpoint.Host
		}
		data[v1alpha1.ConnectionPortPrefix+port.Name] = []byte(address)
	}
	return data
}

// connectionNames lists the names to try: the one in use, or else <name>-sandbox, and then one that only this object can want.
func connectionNames(object *v1alpha1.SessionSandbox) []string {
	const suffix = "-sandbox"
	unique := "-" + fingerprint.Of(8, object.UID) + suffix
	names := []string{object.Name + suffix, text.Stem(object.Name, validation.DNS1123SubdomainMaxLength-len(unique)) + unique}
	if len(names[0]) > validation.DNS1123SubdomainMaxLength || object.Status.ConnectionSecret == names[1] {
		return names[1:]
	}
	return names
}

// publishedTrafficToken recovers a token that the provider issues once and Redis has lost.
func (p *pass) publishedTrafficToken(ctx context.Context) string {
	var secret corev1.Secret
	if p.object.Status.ConnectionSecret == "" || p.Reader.Get(ctx, client.ObjectKey{Namespace: p.object.Namespace, Name: p.object.Status.ConnectionSecret}, &secret) != nil {
		return ""
	}
	if !metav1.IsControlledBy(&secret, p.object) || string(secret.Data[v1alpha1.ConnectionSandboxID]) != p.object.Status.Sandbox.ID {
		return ""
	}
	return string(secret.Data[v1alpha1.ConnectionTrafficAccessToken])
}
