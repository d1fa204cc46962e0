// Package install does the steps of an install that Helm and kubectl cannot do in one pass, and
// their reverse. It runs before and beside the operator, and knows nothing of sandboxes.
package install

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// annotationInstalled marks the objects that Defaults made, with the digest of what it applied.
	annotationInstalled = "sessionsandbox.dev/installed"
	fieldOwner          = "sessionsandbox-install"
	pollInterval        = 200 * time.Millisecond
)

// Password makes a Secret with a random password, unless it exists.
func Password(ctx context.Context, c client.Client, name client.ObjectKey) error {
	err := whenInstalled(ctx, func() error {
		return client.IgnoreAlreadyExists(c.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name},
			StringData: map[string]string{"password": rand.Text()},
		}))
	})
	if err != nil {
		return fmt.Errorf("create Secret %s: %w", name, err)
	}
	return nil
}

// Defaults applies the objects in manifests that are missing or whose manifest has changed.
// So an administrator's edits outlast restarts, and an object that somebody else made is never touched.
func Defaults(ctx context.Context, c client.Client, manifests io.Reader) error {
	decoder := yaml.NewYAMLToJSONDecoder(manifests)
	for {
		object := &unstructured.Unstructured{}
		if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read the defaults: %w", err)
		}
		if len(object.Object) == 0 {
			continue
		}
		if err := whenInstalled(ctx, func() error { return apply(ctx, c, object.DeepCopy()) }); err != nil {
			return fmt.Errorf("apply %s %q: %w", object.GetKind(), object.GetName(), err)
		}
	}
}

func apply(ctx context.Context, c client.Client, object *unstructured.Unstructured) error {
	manifest, err := object.MarshalJSON()
	if err != nil {
		return err
	}
	digest := fmt.Sprintf("%x", sha256.Sum256(manifest))
	stored := object.DeepCopy()
	if err := c.Get(ctx, client.ObjectKeyFromObject(object), stored); err == nil {
		if last, ours := stored.GetAnnotations()[annotationInstalled]; !ours || last == digest {
			return nil
		}
	} else if !apierrors.IsNotFound(err) {
		return err
	}
	if err := unstructured.SetNestedField(object.Object, digest, "metadata", "annotations", annotationInstalled); err != nil {
		return err
	}
	return c.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), client.FieldOwner(fieldOwner), client.ForceOwnership)
}

// whenInstalled repeats step, until ctx ends, while the CRDs or roles from the same apply are not in effect yet.
func whenInstalled(ctx context.Context, step func() error) error {
	var last error
	_ = wait.PollUntilContextCancel(ctx, pollInterval, true, func(context.Context) (bool, error) {
		if err := step(); ctx.Err() == nil || last == nil {
			last = err // which says more than the end of ctx does
		}
		return !meta.IsNoMatchError(last) && !apierrors.IsNotFound(last) && !apierrors.IsForbidden(last), nil
	})
	return last
}
