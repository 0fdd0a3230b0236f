# Workers that KEDA scales, and one watcher that tells KEDA how many are needed. The watcher also sends the alerts
# while there is no worker. The image holds your application, watchbill[dashboard] and watchbill.toml; the Secret
# `shop` holds REDIS_URL and SLACK_WEBHOOK_URL.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop-workers
  namespace: shop
spec:
  selector:
    matchLabels: {app: shop-workers}
  template:
    metadata:
      labels: {app: shop-workers}
    spec:
      # Above shutdown_grace, so that Watchbill and not the kubelet deals with a job that is still running.
      terminationGracePeriodSeconds: 120
      containers:
        - name: watchbill
          image: shop:1.0
          command: [watchbill, run, --json-logs]
          envFrom:
            - secretRef: {name: shop}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 1Gi}
          # `alive` passes while the broker does not answer: an outage must not restart pods with running jobs.
          startupProbe:
            exec: {command: [watchbill, alive]}
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 36
          livenessProbe:
            exec: {command: [watchbill, alive]}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 3
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop-watcher
  namespace: shop
spec:
  replicas: 1
  selector:
    matchLabels: {app: shop-watcher}
  template:
    metadata:
      labels: {app: shop-watcher}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9377"}
    spec:
      containers:
        - name: watchbill
          image: shop:1.0
          command: [watchbill, watch, --json-logs, --metrics-host, 0.0.0.0, --metrics-port, "9377"]
          envFrom:
            - secretRef: {name: shop}
          ports:
            - {name: metrics, containerPort: 9377}
          resources:
            requests: {cpu: 50m, memory: 192Mi}
          # /healthz fails while Redis is away, which is when the watcher is needed, so it decides readiness alone.
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
          livenessProbe:
            tcpSocket: {port: metrics}
            initialDelaySeconds: 60
---
apiVersion: v1
kind: Service
metadata:
  name: shop-watcher
  namespace: shop
spec:
  selector: {app: shop-watcher}
  ports:
    - {name: metrics, port: 9377, targetPort: metrics}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: shop-workers
  namespace: shop
spec:
  scaleTargetRef: {name: shop-workers}
  minReplicaCount: 1
  maxReplicaCount: 20
  pollingInterval: 15
  triggers:
    # The value is already a number of hosts, so the target is one for each pod.
    - type: metrics-api
      metricType: AverageValue
      metadata:
        url: http://shop-watcher.shop.svc:9377/api/hosts?supervisor=default
        valueLocation: hosts
        targetValue: "1"
