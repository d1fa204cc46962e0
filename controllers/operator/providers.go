package operator

import (
	"context"

	"k8s.io/client-go/rest"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/controllers"
	"github.com/sessionsandbox/sessionsandbox/internal/sandbox"
	"github.com/sessionsandbox/sessionsandbox/internal/sandbox/cube"
	"github.com/sessionsandbox/sessionsandbox/internal/sandbox/e2b"
	"github.com/sessionsandbox/sessionsandbox/internal/sandbox/pod"
)

func dialer(restConfig *rest.Config, options Options) controllers.Dialer {
	return func(ctx context.Context, object *v1alpha1.SandboxProvider, apiKey string, watchers controllers.Watchers) (sandbox.Provider, error) {
		switch spec := object.Spec; {
		case spec.E2B != nil:
			return e2b.New(e2b.Config{APIURL: spec.E2B.APIURL, Domain: spec.E2B.Domain, ProxyURL: spec.E2B.ProxyURL, APIKey: apiKey}), nil
		case spec.Cube != nil:
			return cube.New(cube.Config{APIURL: spec.Cube.APIURL, Domain: spec.Cube.Domain, ProxyURL: spec.Cube.ProxyURL, APIKey: apiKey}), nil
		default:
			return pod.New(ctx, pod.Options{
				Config:            restConfig,
				Namespace:         spec.Kubernetes.Namespace,
				OperatorNamespace: options.Namespace,
				Installation:      options.InstallationID,
				ProviderName:      object.Name,
				AgentImage:        options.AgentImage,
				Changed:           watchers.Sandbox,
				PoolChanged:       watchers.WarmPool,
			})
		}
	}
}
