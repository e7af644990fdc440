# Required: where you pushed the image.
image: ""
imagePullSecrets: []

# A Secret of your own. It must hold WAYPOST_ADMIN_KEY. Each entry becomes a variable, so providers' keys go there too.
secret: waypost

# Waypost's config.yaml. Pods take up a change without a restart. Refer to the Secret's entries as ${NAME}.
config: {}
env: []

# If true, DATABASE_URL and REDIS_URL are read from the Secret. Required for more than one replica.
sharedStores: false
replicas: 1
autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 10, cpuPercent: 70}

# Holds the ledger and issued keys while the stores aren't shared. It outlives `helm uninstall`.
persistence: {enabled: true, size: 2Gi, storageClass: ""}

# These override server.drain_delay and server.drain_timeout, and the pod's grace period follows from them.
drain: {delaySeconds: 5, timeoutSeconds: 120}

resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 1536Mi}
podAnnotations: {}
nodeSelector: {}
tolerations: []

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecret: ""
  annotations: {}
  # /metrics, /admin and /ui stay inside the cluster unless they are listed.
  paths: [/v1, /mcp]

# For the Prometheus Operator. `tokenKey` names the Secret's entry that becomes server.metrics_token. Without one,
# Prometheus scrapes with the admin key.
serviceMonitor: {enabled: false, labels: {}, tokenKey: ""}

# For Grafana's sidecar.
dashboards: {enabled: false, labels: {grafana_dashboard: "1"}}
