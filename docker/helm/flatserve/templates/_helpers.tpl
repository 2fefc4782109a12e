{{/* Short enough for the longest suffix, and a valid name for a Service. */}}
{{- define "flatserve.name" -}}
{{- $name := .Release.Name | replace "." "-" -}}
{{- if not (and (contains "flatserve" $name) (regexMatch "^[a-z]" $name)) -}}
{{- $name = printf "flatserve-%s" $name -}}
{{- end -}}
{{- if gt (len $name) 49 -}}
{{- $name = printf "%s-%s" (trunc 40 $name) (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- .Values.fullnameOverride | default $name -}}
{{- end }}

{{- define "flatserve.selector" -}}
app.kubernetes.io/name: flatserve
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "flatserve.labels" -}}
{{ include "flatserve.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}

{{/* Takes the root and the name's suffix. */}}
{{- define "flatserve.metadata" -}}
{{- $root := first . -}}
name: {{ include "flatserve.name" $root }}{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "flatserve.labels" $root | nindent 2 }}
{{- end }}

{{- define "flatserve.mostReplicas" -}}
{{- ternary .Values.autoscaling.maxReplicas .Values.replicas .Values.autoscaling.enabled | int -}}
{{- end }}

{{/* The rights that need a token, each with its Secret and key, as YAML. */}}
{{- define "flatserve.tokens" -}}
{{- $hasAdmin := and .Values.uploads.enabled (not .Values.uploads.open) -}}
{{- range $right, $token := .Values.tokens }}
{{- if or $token.enabled (and (eq $right "admin") $hasAdmin) }}
{{ $right }}:
  secret: {{ $token.existingSecret | default (printf "%s-%s-token" (include "flatserve.name" $) $right) | quote }}
  key: {{ $token.key | quote }}
  generated: {{ not $token.existingSecret }}
{{- end }}
{{- end }}
{{- end }}

{{- define "flatserve.tlsSecret" -}}
{{- .Values.tls.existingSecret | default (printf "%s-tls" (include "flatserve.name" .)) -}}
{{- end }}

{{- define "flatserve.serverName" -}}
{{- .Values.tls.serverName | default (printf "%s.%s.svc" (include "flatserve.name" .) .Release.Namespace) -}}
{{- end }}

{{- define "flatserve.probe" -}}
httpGet:
  path: {{ last . }}
  port: http
  scheme: {{ ternary "HTTPS" "HTTP" (first .).Values.tls.enabled }}
timeoutSeconds: 5
{{- end }}

{{- define "flatserve.ports" -}}
- {name: grpc, port: 40123, targetPort: grpc, appProtocol: {{ ternary "https" "kubernetes.io/h2c" .Values.tls.enabled }}}
- {name: http, port: 8000, targetPort: http, appProtocol: {{ ternary "https" "http" .Values.tls.enabled }}}
{{- end }}
