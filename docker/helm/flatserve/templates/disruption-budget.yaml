{{- if and .Values.disruptionBudget.enabled (gt (include "flatserve.mostReplicas" . | int) 1) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "flatserve.metadata" (list . "") | nindent 2 }}
spec:
  maxUnavailable: {{ .Values.disruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "flatserve.selector" . | nindent 6 }}
{{- end }}
