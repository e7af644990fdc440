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

# `labels` go on every object and on the pods, and `podLabels` on the pods alone. Neither changes a selector.
labels: {}
podLabels: {}
podAnnotations: {}

# With `create`, the chart makes the account, named after the release unless `name` is set. Without it, `name` picks
# an account of your own. Annotate it for a cloud's workload identity. Waypost itself never needs the API token.
serviceAccount: {create: false, name: "", annotations: {}, automountToken: false}

service: {type: ClusterIP, port: 4100, annotations: {}}
# Also: nodePort, loadBalancerClass, loadBalancerSourceRanges and externalTrafficPolicy.

# `secret` names a kubernetes.io/tls Secret, and turns HTTPS on. `clientCaSecret` names a Secret with a ca.crt, and
# makes clients present a certificate from that authority. Pods take up renewed files without a restart.
tls: {secret: "", clientCaSecret: ""}

# These are added to the pod as you write them. `extraVolumeMounts` are for Waypost's container.
extraVolumes: []
extraVolumeMounts: []
extraContainers: []
initContainers: []

nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
# If empty, replicas are spread over nodes where possible. An entry with no labelSelector gets this release's.
topologySpreadConstraints: []

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecret: ""
  annotations: {}
  # /metrics, /admin and /ui stay inside the cluster unless they are listed.
  paths: [/v1, /mcp]

# For the Prometheus Operator. `tokenKey` names the Secret's entry that becomes server.metrics_token. Without one,
# Prometheus scrapes with the admin key. With `tls`, give `tlsConfig` the certificate's serverName and its authority.
serviceMonitor: {enabled: false, labels: {}, tokenKey: "", tlsConfig: {}}

# For Grafana's sidecar.
dashboards: {enabled: false, labels: {grafana_dashboard: "1"}}
