// Package cube is the Provider for CubeSandbox. It holds what sets Cube apart from E2B; the protocol itself
// is in package wire.
//
// It is written for releases that issue a traffic token. Those of May 2026 and before work too, but
// have no lease and no token.
package cube

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/sandbox"
	"github.com/sessionsandbox/sessionsandbox/internal/sandbox/e2b/wire"
	"github.com/sessionsandbox/sessionsandbox/internal/sandbox/envd"
)

const (
	maxEnvName  = 256
	maxEnvValue = 4096
	// fillerVersion is the envd version that the releases without a lease give for every sandbox.
	fillerVersion = "0.2.0"
)

// refusedEnv is the known part of Cube's list. The server refuses the rest itself.
var refusedEnv = []string{"PATH", "LD_PRELOAD", "PYTHONPATH"}

// Config says where an installation is. The key may be empty.
type Config = wire.Config

// Provider is one Cube installation. It is safe for concurrent use and needs no closing.
type Provider struct {
	api *wire.Client
}

var _ sandbox.Provider = (*Provider)(nil)

// New returns a provider. It opens no connection.
func New(config Config) *Provider { return &Provider{api: wire.New(config)} }

func (p *Provider) Type() string { return "cube" }

func (p *Provider) Capabilities() []v1alpha1.Capability {
	return []v1alpha1.Capability{v1alpha1.CapabilityPause, v1alpha1.CapabilityEgressCIDRs, v1alpha1.CapabilityPorts}
}

// Create is the only call that returns the traffic token, and so the only one that can say Locked.
func (p *Provider) Create(ctx context.Context, spec sandbox.Spec) (sandbox.Sandbox, error) {
	if err := checkEnv(spec.Env); err != nil {
		return sandbox.Sandbox{}, err
	}
	request := wire.NewCreateRequest(spec)
	request.Lifecycle.OnTimeout = "kill"
	if sandbox.PausesOnExpiry(spec.Class) {
		request.Lifecycle.OnTimeout, request.Lifecycle.AutoResume = "pause", true
	}
	box, err := p.api.Create(ctx, request)
	if wire.Refused(err, http.StatusInternalServerError) != nil && p.lacksTemplate(ctx, request.TemplateID) {
		return box, fmt.Errorf("%w: Cube has no template %q", sandbox.ErrRejected, request.TemplateID)
	}
	if err != nil {
		return box, err
	}
	if box.Locked = box.TrafficToken != ""; !box.Locked && len(spec.Class.Spec.Ports) > 0 {
		return sandbox.Sandbox{}, cmp.Or(p.api.Delete(ctx, box.ID), fmt.Errorf(
			"%w: this Cube issues no traffic token, so the class's ports would be public; upgrade Cube or remove them", sandbox.ErrRejected))
	}
	return withoutDeadline(box), nil
}

func checkEnv(env map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		switch {
		case slices.Contains(refusedEnv, name):
			return fmt.Errorf("%w: Cube does not let a sandbox's environment set %s; set it in the template", sandbox.ErrRejected, name)
		case len(name) > maxEnvName || len(env[name]) > maxEnvValue:
			return fmt.Errorf("%w: the variable %s exceeds Cube's limit of %d bytes for a name or %d for a value; stage it as a file",
				sandbox.ErrRejected, name, maxEnvName, maxEnvValue)
		}
	}
	return nil
}

// lacksTemplate looks behind the 500 with which Cube answers both an unknown template and a fault of its own.
func (p *Provider) lacksTemplate(ctx context.Context, name string) bool {
	type template struct {
		TemplateID string
		Aliases    []string
	}
	var templates []template
	_, err := p.api.Do(ctx, wire.Request{Method: http.MethodGet, Path: "/templates", Into: &templates})
	return err == nil && !slices.ContainsFunc(templates, func(t template) bool {
		return t.TemplateID == name || slices.Contains(t.Aliases, name)
	})
}

// withoutDeadline drops endAt, which is a filler on old releases and moves with traffic on new ones.
func withoutDeadline(box sandbox.Sandbox) sandbox.Sandbox {
	box.EndAt = time.Time{}
	return box
}

func (p *Provider) Get(ctx context.Context, id string) (sandbox.Sandbox, error) {
	box, err := p.api.Get(ctx, id)
	return withoutDeadline(box), err
}

func (p *Provider) List(ctx context.Context, tags sandbox.Tags) ([]sandbox.Sandbox, error) {
	boxes, err := p.api.List(ctx, tags)
	for i := range boxes {
		boxes[i] = withoutDeadline(boxes[i])
	}
	return boxes, err
}

// Renew tries both of the routes that keep a sandbox alive, since a release may implement one or neither.
// With neither there is nothing to renew, which is no error.
func (p *Provider) Renew(ctx context.Context, id string, lease time.Duration) error {
	routes := []func() error{
		func() error { return p.api.Refresh(ctx, id, min(lease, wire.MaxRefresh)) },
		func() error { return p.api.SetTimeout(ctx, id, lease) },
	}
	if lease < wire.MinRefresh || lease > wire.MaxRefresh {
		slices.Reverse(routes)
	}
	var fault error
	for _, route := range routes {
		err := route()
		r := wire.Refused(err, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusInternalServerError, http.StatusNotImplemented)
		if r == nil {
			return err
		}
		if r.Status == http.StatusInternalServerError && !strings.Contains(strings.ToLower(r.Message), "implemented") {
			fault = err
		}
	}
	d, err := p.api.Describe(ctx, id)
	switch {
	case err != nil:
		return err
	case d.Paused():
		return fmt.Errorf("sandbox %s is paused, and has no deadline to move", id)
	case d.EnvdVersion == fillerVersion:
		return nil
	}
	return fault
}

func (p *Provider) Pause(ctx context.Context, id string) error { return p.api.Pause(ctx, id) }

func (p *Provider) Connect(ctx context.Context, id string, spec sandbox.Spec) (sandbox.Sandbox, error) {
	box, err := p.api.Connect(ctx, id, spec.Class.Spec.Lease.Value())
	return withoutDeadline(box), err
}

func (p *Provider) Restrict(context.Context, string, v1alpha1.Egress) error {
	return fmt.Errorf("%w: Cube cannot change the egress rule of a sandbox that exists", sandbox.ErrRejected)
}

func (p *Provider) Delete(ctx context.Context, id string) error { return p.api.Delete(ctx, id) }

func (p *Provider) Endpoint(box sandbox.Sandbox, port int) envd.Endpoint {
	return p.api.Endpoint(box, port)
}
