# Three hosts on one PostgreSQL. UNTRIED: no cluster has run this. docs/hosts.md has the steps.
#
# The Secret `reeve` is yours to make, with DATABASE_URL, DEEPSEEK_API_KEY and a long random REEVE_TOKEN.
apiVersion: v1
kind: ConfigMap
metadata:
  name: reeve
data:
  reeve.toml: |
    database = { env = "DATABASE_URL" }
    public_url = "https://reeve.example"

    [models.router]
    api = "openai"
    url = "https://api.deepseek.com"
    name = "deepseek-flash"
    key = { env = "DEEPSEEK_API_KEY" }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reeve
spec:
  replicas: 3
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app: reeve }
  template:
    metadata:
      labels: { app: reeve }
    spec:
      automountServiceAccountToken: false
      # Else the Service would set variables that start with REEVE_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        fsGroup: 7340
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: host
          image: registry.example/reeve:0.1.0
          envFrom:
            - secretRef: { name: reeve }
          ports:
            - { name: http, containerPort: 7340 }
          # A first start compiles the plugins.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 2
          # Not /healthz, which fails while the database is down: a restart would not help.
          livenessProbe:
            httpGet: { path: /, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
          lifecycle:
            # Time for the Service to stop sending here.
            preStop:
              exec: { command: [sleep, "5"] }
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/reeve, readOnly: true }
            - { name: scratch, mountPath: /var/lib/reeve }
      volumes:
        - { name: config, configMap: { name: reeve } }
        - { name: scratch, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: reeve
spec:
  selector: { app: reeve }
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: reeve
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: reeve }
