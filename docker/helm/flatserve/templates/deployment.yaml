{{- include "flatserve.checks" . -}}
{{- $name := include "flatserve.name" . -}}
{{- $tokens := include "flatserve.tokens" . | fromYaml -}}
{{- $hasSecrets := or $tokens .Values.tls.enabled -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "flatserve.metadata" (list . "") | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    {{- if and .Values.store.enabled (ne .Values.store.accessMode "ReadWriteMany") }}
    # A new pod on another node could not mount the store while the old one has it. A rolling
    # update would need maxUnavailable: 1, and Helm would then count no ready pod as enough.
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
    {{- end }}
  progressDeadlineSeconds: {{ add .Values.startupSeconds 600 }}
  selector:
    matchLabels:
      {{- include "flatserve.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "flatserve.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      # A Service named flatserve would otherwise set FLATSERVE_PORT=tcp://... in every pod.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # As process 1, Python would miss a SIGTERM that came while it was importing.
      shareProcessNamespace: true
      terminationGracePeriodSeconds: {{ add .Values.drain.delaySeconds .Values.drain.seconds 10 }}
      securityContext: {{ toJson .Values.podSecurityContext }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $key := list "serviceAccountName" "nodeSelector" "affinity" "tolerations" "topologySpreadConstraints" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- if not .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "flatserve.selector" . | nindent 14 }}
      {{- end }}
      containers:
        - name: flatserve
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          # Flags, because a misspelt one stops the server, where a variable would be ignored.
          args:
            - serve
            {{- if .Values.repository.volume }}
            - /models
            {{- end }}
            {{- range .Values.paths }}
            - {{ quote . }}
            {{- end }}
            - --drain-delay={{ int .Values.drain.delaySeconds }}
            - --drain-seconds={{ int .Values.drain.seconds }}
            {{- if .Values.uploads.open }}
            - --open-admin
            {{- end }}
            {{- range $right, $_ := $tokens }}
            - --{{ $right }}-token-file=/etc/flatserve/{{ $right }}-token
            {{- end }}
            {{- if .Values.tls.enabled }}
            - --tls-cert=/etc/flatserve/tls.crt
            - --tls-key=/etc/flatserve/tls.key
            {{- end }}
            {{- if .Values.tls.clientCaSecret }}
            - --tls-client-ca=/etc/flatserve/client-ca.crt
            {{- end }}
            {{- range $option, $values := .Values.settings }}
            {{- range kindIs "slice" $values | ternary $values (list $values) }}
            {{- if kindIs "string" . }}
            - {{ printf "--%s=%s" $option . | quote }}
            {{- else if not (kindIs "bool" .) }}
            - --{{ $option }}={{ toJson . }}
            {{- else if . }}
            - --{{ $option }}
            {{- end }}
            {{- end }}
            {{- end }}
          env:
            # Both IPv6 and IPv4, or IPv4 alone on a node that has no IPv6.
            - {name: FLATSERVE_HOST, value: "::"}
            # An empty value undoes the image's.
            - {name: FLATSERVE_STORE, value: {{ ternary "/var/lib/flatserve" "" .Values.store.enabled | quote }}}
            - {name: FLATSERVE_CREATE_ADMIN_TOKEN, value: "false"}
            {{- if $tokens.admin }}
            # For client commands under `kubectl exec`.
            - {name: FLATSERVE_TOKEN_FILE, value: /etc/flatserve/admin-token}
            {{- end }}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 40123}
            - {name: http, containerPort: 8000}
          startupProbe:
            {{- include "flatserve.probe" (list . "/readyz") | nindent 12 }}
            periodSeconds: 2
            failureThreshold: {{ div (add1 .Values.startupSeconds) 2 }}
          readinessProbe:
            {{- include "flatserve.probe" (list . "/readyz") | nindent 12 }}
            periodSeconds: 5
          livenessProbe:
            {{- include "flatserve.probe" (list . "/healthz") | nindent 12 }}
            periodSeconds: 10
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          securityContext: {{ toJson .Values.securityContext }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: cache, mountPath: /var/cache/flatserve}
            {{- if .Values.store.enabled }}
            - {name: store, mountPath: /var/lib/flatserve}
            {{- end }}
            {{- if .Values.repository.volume }}
            - {name: repository, mountPath: /models, readOnly: true, subPath: {{ quote .Values.repository.subPath }}}
            {{- end }}
            {{- if $hasSecrets }}
            - {name: secrets, mountPath: /etc/flatserve, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {{ merge (dict "name" "cache") (.Values.cache.volume | default (dict "emptyDir" dict)) | toJson }}
        {{- if .Values.store.enabled }}
        - name: store
          persistentVolumeClaim:
            claimName: {{ .Values.store.existingClaim | default (printf "%s-store" $name) | quote }}
        {{- end }}
        {{- with .Values.repository.volume }}
        - {{ merge (dict "name" "repository") . | toJson }}
        {{- end }}
        {{- if $hasSecrets }}
        - name: secrets
          projected:
            defaultMode: 288 # 0440: its group is the pod's fsGroup
            sources:
              {{- range $right, $token := $tokens }}
              - secret:
                  name: {{ quote $token.secret }}
                  items: [{key: {{ quote $token.key }}, path: {{ $right }}-token}]
              {{- end }}
              {{- if .Values.tls.enabled }}
              - secret:
                  name: {{ include "flatserve.tlsSecret" . | quote }}
                  items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
              {{- end }}
              {{- with .Values.tls.clientCaSecret }}
              - secret:
                  name: {{ quote . }}
                  items: [{key: ca.crt, path: client-ca.crt}]
              {{- end }}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
