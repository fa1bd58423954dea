# A runtime for KServe, which puts an InferenceService's storageUri at /mnt/models, the image's model_dir.
# Set `image` to where you pushed yours.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: computed
spec:
  supportedModelFormats:
    - {name: onnx, version: "1", autoSelect: false}
  protocolVersions: [v2, grpc-v2]
  containers:
    - name: kserve-container
      image: computed:0.1.0
      ports:
        - {containerPort: 8000, protocol: TCP}
      readinessProbe:
        httpGet: {path: /v2/health/ready, port: 8000}
      resources:
        requests: {cpu: "2", memory: 4Gi}
        limits: {cpu: "2", memory: 4Gi}
      securityContext:
        allowPrivilegeEscalation: false
        runAsNonRoot: true
        capabilities: {drop: [ALL]}
