# Two daemons behind a Service, with the models of the claim `models`. Set `image` to where you pushed yours.
apiVersion: v1
kind: ConfigMap
metadata:
  name: computed
data:
  computed.yaml: |
    listen:
      - unix: /run/computed/computed.sock
      - tcp: 0.0.0.0:8001
    http: 0.0.0.0:8000
    state_dir: /var/lib/computed
    model_dir: /mnt/models
    limits:
      max_compile_memory: 4GiB
      shutdown_delay: 5s # for the Service to stop sending calls here
      shutdown_grace: 30s
    clients:
      admin: {users: [10001], admin: true}
      guest: {anonymous: true, upload: false}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: computed
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: computed}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  template:
    metadata:
      labels: {app.kubernetes.io/name: computed}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: computed
          image: computed:0.1.0
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 8001}
          startupProbe: # warm-up may compile
            grpc: {port: 8001}
            periodSeconds: 2
            failureThreshold: 450
          readinessProbe:
            grpc: {port: 8001}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {cpu: "4", memory: 8Gi} # for a card, add nvidia.com/gpu: 1
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: configuration, mountPath: /etc/computed, readOnly: true}
            - {name: models, mountPath: /mnt/models, readOnly: true}
            - {name: state, mountPath: /var/lib/computed}
            - {name: socket, mountPath: /run/computed}
            - {name: temporary, mountPath: /tmp}
      volumes:
        - {name: configuration, configMap: {name: computed}}
        - {name: models, persistentVolumeClaim: {claimName: models, readOnly: true}}
        - {name: state, emptyDir: {}}
        - {name: socket, emptyDir: {}}
        - {name: temporary, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: computed
spec:
  selector: {app.kubernetes.io/name: computed}
  ports:
    - {name: http, port: 8000, targetPort: http}
    - {name: grpc, port: 8001, targetPort: grpc, appProtocol: kubernetes.io/h2c}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: computed
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: computed}
