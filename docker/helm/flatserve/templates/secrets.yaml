{{- /* An upgrade looks up what an earlier one generated, and keeps it. */ -}}
{{- range $right, $token := include "flatserve.tokens" . | fromYaml }}
{{- if $token.generated }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "flatserve.metadata" (list $ (printf "-%s-token" $right)) | nindent 2 }}
data:
  {{- $old := lookup "v1" "Secret" $.Release.Namespace $token.secret }}
  {{ quote $token.key }}: {{ dig "data" $token.key (randAlphaNum 48 | b64enc) $old | quote }}
{{- end }}
{{- end }}

{{- if and .Values.tls.enabled (not .Values.tls.existingSecret) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "flatserve.metadata" (list . "-tls") | nindent 2 }}
type: kubernetes.io/tls
{{- with (lookup "v1" "Secret" .Release.Namespace (include "flatserve.tlsSecret" .)).data }}
data: {{ toJson . }}
{{- else }}
{{- $name := include "flatserve.name" . }}
{{- $names := list (include "flatserve.serverName" .) "localhost" }}
{{- range $service := list $name (printf "%s-headless" $name) }}
{{- $inNamespace := printf "%s.%s" $service $.Release.Namespace }}
{{- $names = concat $names (list $service $inNamespace (printf "%s.svc" $inNamespace) (printf "%s.svc.cluster.local" $inNamespace)) }}
{{- end }}
{{- $authority := genCA (printf "%s authority" $name) 825 }}
{{- $certificate := genSignedCert $name (list "127.0.0.1") (uniq $names) 825 $authority }}
data:
  ca.crt: {{ b64enc $authority.Cert }}
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
{{- end }}
{{- end }}
