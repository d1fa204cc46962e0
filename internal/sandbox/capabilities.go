package sandbox

import (
	"crypto/sha256"
	"encoding/hex"
	"net/netip"
	"slices"
	"strings"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/problem"
)

// Supports refuses a class that asks for something its provider cannot enforce.
func Supports(provider Provider, class *v1alpha1.SandboxClass) error {
	spec := class.Spec
	for _, need := range []struct {
		asked      bool
		capability v1alpha1.Capability
		field      string
	}{
		{spec.OnLeaseExpiry == v1alpha1.ExpiryPause, v1alpha1.CapabilityPause, "onLeaseExpiry: Pause"},
		{spec.Idle != nil && spec.Idle.Action == v1alpha1.IdlePause, v1alpha1.CapabilityPause, "idle.action: Pause"},
		{spec.Egress.Mode == v1alpha1.EgressRestricted, v1alpha1.CapabilityEgressCIDRs, "egress.mode: Restricted"},
		{slices.ContainsFunc(spec.Egress.Allow, isDomain), v1alpha1.CapabilityEgressDomains, "a domain in egress.allow"},
		{len(spec.Ports) > 0, v1alpha1.CapabilityPorts, "ports"},
		{spec.Pod != nil, v1alpha1.CapabilityPodSettings, "pod"},
		{spec.WarmPool != nil && spec.WarmPool.Size > 0, v1alpha1.CapabilityWarmPool, "warmPool"},
	} {
		if need.asked && !Can(provider, need.capability) {
			return problem.New(v1alpha1.ReasonUnsupported,
				"SandboxClass %q asks for %s, which the %s provider cannot enforce; remove it or use another provider",
				class.Name, need.field, provider.Type())
		}
	}
	return nil
}

// Can reports whether a provider has a capability.
func Can(provider Provider, capability v1alpha1.Capability) bool {
	return slices.Contains(provider.Capabilities(), capability)
}

func isDomain(allowed string) bool {
	address, _, _ := strings.Cut(allowed, "/")
	_, err := netip.ParseAddr(address)
	return err != nil
}

// EgressFingerprint identifies an egress rule, whatever the order of its list. That of Open is "".
func EgressFingerprint(egress v1alpha1.Egress) string {
	if egress.Mode != v1alpha1.EgressRestricted {
		return ""
	}
	sum := sha256.Sum256([]byte(strings.Join(slices.Sorted(slices.Values(egress.Allow)), " ")))
	return hex.EncodeToString(sum[:8])
}
