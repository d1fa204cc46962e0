package staging

import (
	"slices"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
)

// References lists the ConfigMaps and Secrets that a spec's files are read from or with.
func References(spec *v1alpha1.SessionSandboxSpec) (configMaps, secrets []string) {
	secret := func(ref *v1alpha1.Reference) {
		if ref != nil {
			secrets = append(secrets, ref.Name)
		}
	}
	for _, it := range declared(spec) {
		switch from := it.entry.Source; {
		case from.ConfigMap != nil:
			configMaps = append(configMaps, from.ConfigMap.Name)
		case from.Secret != nil:
			secret(&from.Secret.Reference)
		case from.S3 != nil:
			secret(from.S3.SecretRef)
		case from.Git != nil:
			secret(from.Git.SecretRef)
		case from.HTTP != nil:
			if secret(from.HTTP.HeadersSecretRef); from.HTTP.URLSecretRef != nil {
				secret(&from.HTTP.URLSecretRef.Reference)
			}
		}
	}
	slices.Sort(configMaps)
	slices.Sort(secrets)
	return slices.Compact(configMaps), slices.Compact(secrets)
}
