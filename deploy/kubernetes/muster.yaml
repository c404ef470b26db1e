# Two replicas on a MongoDB replica set of yours. Set the image, and create the Secret "muster"
# with MUSTER_MONGODB_URI, MUSTER_ENCRYPTION_KEY and MUSTER_PASSWORD; see docs/deployment.md.
apiVersion: v1
kind: Namespace
metadata:
  name: muster
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: muster, namespace: muster}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: muster, namespace: muster}
data:
  muster.yaml: |
    listen: 0.0.0.0
    port: 8000
    dataDir: /var/lib/muster
    encryptionKey: "${MUSTER_ENCRYPTION_KEY}"
    database:
      databaseType: mongodb
      connPath: "${MUSTER_MONGODB_URI}"
    login: {username: admin, password: "${MUSTER_PASSWORD}"}
    log: {format: json}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: muster, namespace: muster}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: muster}
  template:
    metadata:
      labels: {app.kubernetes.io/name: muster}
    spec:
      serviceAccountName: muster
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: muster}
      containers:
        - name: muster
          image: registry.example.org/muster:1.0.0
          ports: [{name: http, containerPort: 8000}]
          envFrom: [{secretRef: {name: muster}}]
          # A database outage makes a replica unready. A restart would not help, so it stays live.
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 5, timeoutSeconds: 8}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5, failureThreshold: 6}
          # Gives the Service time to stop sending requests here.
          lifecycle: {preStop: {exec: {command: [sleep, "3"]}}}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/muster, readOnly: true}
            - {name: data, mountPath: /var/lib/muster}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: muster}}
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: muster, namespace: muster}
spec:
  selector: {app.kubernetes.io/name: muster}
  ports: [{name: http, port: 8000, targetPort: http}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: muster, namespace: muster}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: muster}
