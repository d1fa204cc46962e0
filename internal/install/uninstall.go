package install

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
)

// Uninstall deletes what Defaults made, while the operator is still there to let it go. It refuses, and
// changes nothing, while a user's object needs the operator: its sandbox would leak and its finalizer stick.
func Uninstall(ctx context.Context, c client.Client) error {
	var defaults []*metav1.PartialObjectMetadata
	var held []string
	for _, kind := range []string{"SessionSandbox", "SandboxRun", "SandboxClass", "SandboxProvider"} {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind + "List"))
		if err := c.List(ctx, list); err != nil && !meta.IsNoMatchError(err) {
			return fmt.Errorf("list the objects of kind %s: %w", kind, err)
		}
		for _, object := range list.Items {
			object.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
			if object.Namespace == "" && metav1.HasAnnotation(object.ObjectMeta, annotationInstalled) {
				defaults = append(defaults, &object)
			} else if slices.Contains(object.Finalizers, v1alpha1.Finalizer) {
				held = append(held, kind+" "+path.Join(object.Namespace, object.Name))
			}
		}
	}
	if len(held) > 0 {
		return fmt.Errorf("objects still need the operator (%d in all): %s; delete them, then uninstall again",
			len(held), strings.Join(held[:min(len(held), 5)], ", "))
	}
	for _, object := range defaults {
		err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
			err := c.Delete(ctx, object.DeepCopy())
			return apierrors.IsNotFound(err), client.IgnoreNotFound(err)
		})
		if err != nil {
			return fmt.Errorf("delete %s %q: %w", object.Kind, object.Name, err)
		}
	}
	return nil
}
