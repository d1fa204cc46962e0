{{- define "sessionsandbox.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "sessionsandbox.podSettings" -}}
serviceAccountName: sessionsandbox
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- include "sessionsandbox.placement" . }}
{{- end }}

{{- define "sessionsandbox.placement" -}}
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
{{- with get $.Values $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "sessionsandbox.containerSettings" -}}
image: {{ include "sessionsandbox.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{- define "sessionsandbox.redisPassword" -}}
- name: REDIS_PASSWORD
  valueFrom:
    secretKeyRef:
      name: {{ .Values.redis.passwordSecret.name | default "sessionsandbox-redis" | quote }}
      key: {{ ternary "password" .Values.redis.passwordSecret.key (empty .Values.redis.passwordSecret.name) | quote }}
{{- end }}

{{- define "sessionsandbox.defaults" -}}
{{- $type := .Values.provider.type }}
{{- if ne $type "none" }}
{{- if and (eq $type "cube") (not .Values.provider.cube.apiURL) }}{{ fail "provider.type cube needs provider.cube.apiURL" }}{{ end }}
{{- $template := .Values.defaultClass.template | default (get (dict "kubernetes" "python:3.13-slim" "e2b" "base") $type) -}}
apiVersion: sessionsandbox.dev/v1alpha1
kind: SandboxProvider
metadata:
  name: default
spec:
  {{- merge (dict $type (get .Values.provider $type)) .Values.provider.spec | toYaml | nindent 2 }}
---
apiVersion: sessionsandbox.dev/v1alpha1
kind: SandboxClass
metadata:
  name: default
spec:
  {{- $fixed := dict "providerRef" (dict "name" "default") "template" (required "provider.type cube needs defaultClass.template" $template) }}
  {{- merge $fixed .Values.defaultClass | toYaml | nindent 2 }}
{{- end }}
{{- end }}
