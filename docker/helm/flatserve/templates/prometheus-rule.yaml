{{- if .Values.prometheusRule.enabled }}
{{- /* The operator gives these labels to all that it scrapes through the ServiceMonitor. */}}
{{- $scope := dict "namespace" .Release.Namespace "service" (printf "%s-headless" (include "flatserve.name" .)) }}
{{- $matchers := printf "{namespace=%q, service=%q}" $scope.namespace $scope.service }}
{{- $groups := (.Files.Get "alerts.yaml" | fromYaml).groups }}
{{- range $groups }}
{{- range .rules }}
{{- /* Each metric's name gains the matchers, which are then joined to any that it had. */}}
{{- $expr := regexReplaceAll `\b(up|flatserve_\w+|process_\w+)\b` .expr (print "${1}" $matchers) }}
{{- $_ := set . "expr" (replace "}{" ", " $expr) }}
{{- /* A sum drops the scope's labels, and the alerts of two releases must differ. */}}
{{- $_ = set . "labels" (merge .labels $scope) }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "flatserve.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- merge (dict) .Values.prometheusRule.labels (include "flatserve.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
