{{- if and .Values.store.enabled (not .Values.store.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "flatserve.metadata" (list . "-store") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep # the graphs outlast `helm uninstall`
spec:
  accessModes: [{{ .Values.store.accessMode }}]
  {{- with .Values.store.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote .Values.store.size }}}
{{- end }}
