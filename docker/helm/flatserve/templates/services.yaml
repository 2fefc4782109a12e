apiVersion: v1
kind: Service
metadata:
  {{- include "flatserve.metadata" (list . "") | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  {{- with .Values.service.ipFamilyPolicy }}
  ipFamilyPolicy: {{ . }}
  {{- end }}
  selector:
    {{- include "flatserve.selector" . | nindent 4 }}
  ports:
    {{- include "flatserve.ports" . | nindent 4 }}
---
# Its name resolves to every ready pod, for clients that spread their own requests.
apiVersion: v1
kind: Service
metadata:
  {{- include "flatserve.metadata" (list . "-headless") | nindent 2 }}
    app.kubernetes.io/component: headless
spec:
  clusterIP: None
  {{- with .Values.service.ipFamilyPolicy }}
  ipFamilyPolicy: {{ . }}
  {{- end }}
  selector:
    {{- include "flatserve.selector" . | nindent 4 }}
  ports:
    {{- include "flatserve.ports" . | nindent 4 }}
