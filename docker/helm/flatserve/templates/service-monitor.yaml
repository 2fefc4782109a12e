{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "flatserve.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- merge (dict) .Values.serviceMonitor.labels (include "flatserve.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name # job="flatserve", as the dashboard and the alerts expect
  selector:
    matchLabels:
      {{- include "flatserve.selector" . | nindent 6 }}
      app.kubernetes.io/component: headless # through both Services, each pod would count twice
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
      {{- with (include "flatserve.tokens" . | fromYaml).metrics }}
      authorization:
        credentials: {name: {{ quote .secret }}, key: {{ quote .key }}}
      {{- end }}
      {{- if .Values.tls.enabled }}
      scheme: https
      tlsConfig:
        serverName: {{ include "flatserve.serverName" . | quote }}
        ca:
          secret: {name: {{ include "flatserve.tlsSecret" . | quote }}, key: ca.crt}
      {{- end }}
{{- end }}
