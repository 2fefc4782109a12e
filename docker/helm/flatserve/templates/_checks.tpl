{{/* Combinations of values that would install, and then misbehave. */}}
{{- define "flatserve.checks" -}}
{{- $several := gt (include "flatserve.mostReplicas" . | int) 1 -}}
{{- with .Values -}}

{{- if not .image.repository -}}
{{- fail "set image.repository: no image is published, so build docker/Dockerfile and push it" -}}
{{- end -}}

{{- if and $several .uploads.enabled (not .store.enabled) -}}
{{- fail "an upload would reach only one of several replicas: set store.enabled=true with store.accessMode=ReadWriteMany, or uploads.enabled=false" -}}
{{- end -}}

{{- if and $several .store.enabled (ne .store.accessMode "ReadWriteMany") -}}
{{- fail "several replicas must share the store: set store.accessMode=ReadWriteMany, or both store.enabled=false and uploads.enabled=false" -}}
{{- end -}}

{{- if not (or .uploads.enabled .store.enabled .repository.volume .paths) -}}
{{- fail "there would be nothing to serve: set repository.volume, paths or uploads.enabled" -}}
{{- end -}}

{{- if and .uploads.open (not .uploads.enabled) -}}
{{- fail "uploads.open needs uploads.enabled" -}}
{{- end -}}

{{- if and .tokens.admin.existingSecret (or .uploads.open (not .uploads.enabled)) -}}
{{- fail "tokens.admin.existingSecret needs uploads.enabled, without uploads.open" -}}
{{- end -}}

{{- range $right := list "infer" "metrics" -}}
{{- $token := get $.Values.tokens $right -}}
{{- if and $token.existingSecret (not $token.enabled) -}}
{{- fail (printf "tokens.%s.existingSecret needs tokens.%s.enabled" $right $right) -}}
{{- end -}}
{{- end -}}

{{- if and (or .tls.existingSecret .tls.clientCaSecret) (not .tls.enabled) -}}
{{- fail "tls.existingSecret and tls.clientCaSecret need tls.enabled" -}}
{{- end -}}

{{- if and .store.existingClaim (not .store.enabled) -}}
{{- fail "store.existingClaim needs store.enabled" -}}
{{- end -}}

{{- if and .prometheusRule.enabled (not .serviceMonitor.enabled) -}}
{{- fail "prometheusRule.enabled needs serviceMonitor.enabled, whose labels the rules select" -}}
{{- end -}}

{{- if .autoscaling.enabled -}}
{{- if gt (int .autoscaling.minReplicas) (int .autoscaling.maxReplicas) -}}
{{- fail "autoscaling.minReplicas is above autoscaling.maxReplicas" -}}
{{- end -}}
{{- if not (or (dig "requests" "cpu" "" (.resources | default dict)) (dig "limits" "cpu" "" (.resources | default dict))) -}}
{{- fail "autoscaling needs resources.requests.cpu" -}}
{{- end -}}
{{- end -}}

{{- $options := keys .settings -}}
{{- range .extraEnv -}}
{{- if hasPrefix "FLATSERVE_" .name -}}
{{- $options = append $options (trimPrefix "FLATSERVE_" .name | lower | replace "_" "-") -}}
{{- end -}}
{{- end -}}
{{- range $options -}}
{{- if regexMatch "^(host|port|http-port|paths|store|open-admin|drain-.*|tls-.*|.*-token|.*-token-file)$" . -}}
{{- fail (printf "the chart sets --%s from its own values, so it cannot be in settings or extraEnv" .) -}}
{{- end -}}
{{- end -}}

{{- end -}}
{{- end }}
