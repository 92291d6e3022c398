# Set the image, the topic and the brokers, and then: kubectl apply -f deploy/kubernetes
apiVersion: v1
kind: ConfigMap
metadata:
  name: marginstream
data:
  # Any option can be set here; see docs/command-line.md.
  MARGINSTREAM_BROKERS: kafka:9092
  MARGINSTREAM_METRICS_PORT: "9464"
  MARGINSTREAM_METRICS_HOST: 0.0.0.0
  MARGINSTREAM_LOG_FORMAT: json
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: marginstream
spec:
  replicas: 2 # Workers beyond the number of partitions are idle standbys.
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: marginstream
  template:
    metadata:
      labels: *labels
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      # A Service's variables, such as MARGINSTREAM_METRICS_PORT, would be read as options.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 20
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: marginstream
          image: marginstream:0.1.0
          args: [kafka, readings]
          envFrom:
            - configMapRef: {name: marginstream}
            - secretRef: {name: marginstream, optional: true} # For MARGINSTREAM_PASSWORD.
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            # The leader has a second process for metric refreshes.
            requests: {cpu: 500m, memory: 768Mi}
            limits: {cpu: "2", memory: 1536Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 256Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: marginstream
  labels:
    app.kubernetes.io/name: marginstream
spec:
  # One DNS record per worker, ready or not, so that Prometheus can scrape them all.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: marginstream
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: marginstream
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: marginstream
