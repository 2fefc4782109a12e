# Put the name of your image in the place of IMAGE: none is published.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: flatserve
spec:
  annotations:
    prometheus.kserve.io/port: "8080"
    prometheus.kserve.io/path: /metrics
  protocolVersions: [v2, grpc-v2]
  supportedModelFormats:
    - {name: samediff, version: "1", autoSelect: true}
    # Only with `runtime: flatserve`, so that these are not taken from the cluster's other runtimes.
    - {name: onnx, version: "1"}
    - {name: tensorflow, version: "1"}
    - {name: tensorflow, version: "2"}
  containers:
    - name: kserve-container
      image: IMAGE
      # KServe fills in the InferenceService's name, and appends its args.
      args: [serve, "{{.Name}}=/mnt/models"]
      env:
        # Both IPv6 and IPv4, or IPv4 alone on a node that has no IPv6.
        - {name: FLATSERVE_HOST, value: "::"}
        # Stating the ports also overrides what a Service named flatserve would put in them.
        - {name: FLATSERVE_HTTP_PORT, value: "8080"}
        - {name: FLATSERVE_PORT, value: "9000"}
        # No store and no admin token, so no call can change the model.
        - {name: FLATSERVE_STORE, value: ""}
        - {name: FLATSERVE_CREATE_ADMIN_TOKEN, value: "false"}
        # Within a pod's default 30 s of grace.
        - {name: FLATSERVE_DRAIN_DELAY, value: "5"}
        - {name: FLATSERVE_DRAIN_SECONDS, value: "20"}
      # Not /readyz, which stays 200 if the model is removed after the start.
      readinessProbe:
        httpGet: {path: "/v2/models/{{.Name}}/ready", port: 8080}
        periodSeconds: 5
        timeoutSeconds: 5
      resources:
        requests: {cpu: "1", memory: 2Gi}
        limits: {cpu: "1", memory: 2Gi}
      securityContext:
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
      volumeMounts:
        - {name: flatserve-tmp, mountPath: /tmp}
        - {name: flatserve-cache, mountPath: /var/cache/flatserve}
  volumes:
    - {name: flatserve-tmp, emptyDir: {}}
    - {name: flatserve-cache, emptyDir: {}}
