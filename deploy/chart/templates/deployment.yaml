{{- $v := .Values }}
{{- if and (or (gt (int $v.replicas) 1) $v.autoscaling.enabled) (not $v.sharedStores) }}
{{- fail "several replicas need sharedStores: true, or each would keep its own keys, limits and budgets" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "waypost.metadata" . | nindent 2 }}
spec:
  {{- if not $v.autoscaling.enabled }}
  replicas: {{ $v.replicas }}
  {{- end }}
  {{- if $v.sharedStores }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  {{- else }}
  # Without shared stores, two overlapping pods would each enforce a key's limits separately.
  strategy: {type: Recreate}
  {{- end }}
  selector:
    matchLabels: {{ include "waypost.selector" . }}
  template:
    metadata:
      labels: {{ include "waypost.selector" . }}
      annotations: {{ toJson $v.podAnnotations }}
    spec:
      # The extra 20 s cover the final flushes (up to 10 s) and stopping the plugins.
      terminationGracePeriodSeconds: {{ add $v.drain.delaySeconds $v.drain.timeoutSeconds 20 }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson $v.imagePullSecrets }}
      nodeSelector: {{ toJson $v.nodeSelector }}
      tolerations: {{ toJson $v.tolerations }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ include "waypost.selector" . }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: waypost
          image: {{ required "set image to where you pushed it" $v.image | quote }}
          args: [serve, --config, /etc/waypost/config.yaml]
          ports: [{name: http, containerPort: 4100}]
          envFrom: [{secretRef: {name: {{ quote $v.secret }}}}]
          env:
            - {name: WAYPOST__SERVER__DRAIN_DELAY, value: {{ quote $v.drain.delaySeconds }}}
            - {name: WAYPOST__SERVER__DRAIN_TIMEOUT, value: {{ quote $v.drain.timeoutSeconds }}}
            - name: WAYPOST__SERVER__ADMIN_KEY
              valueFrom: {secretKeyRef: {name: {{ quote $v.secret }}, key: WAYPOST_ADMIN_KEY}}
            {{- with $v.serviceMonitor.tokenKey }}
            - name: WAYPOST__SERVER__METRICS_TOKEN
              valueFrom: {secretKeyRef: {name: {{ quote $v.secret }}, key: {{ quote . }}}}
            {{- end }}
            {{- if $v.sharedStores }}
            {{- range list "DATABASE_URL" "REDIS_URL" }}
            - name: WAYPOST__STORE__{{ . }}
              valueFrom: {secretKeyRef: {name: {{ quote $v.secret }}, key: {{ . }}}}
            {{- end }}
            {{- end }}
            {{- range $v.env }}
            - {{ toJson . }}
            {{- end }}
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 10, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 3, timeoutSeconds: 3}
          resources: {{ toJson $v.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # Mount the whole folder, because Kubernetes never updates a file that is mounted with subPath.
            - {name: config, mountPath: /etc/waypost, readOnly: true}
            - {name: home, mountPath: /var/lib/waypost}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: {{ include "waypost.name" . }}}}
        - {name: tmp, emptyDir: {}}
        {{- if and $v.persistence.enabled (not $v.sharedStores) }}
        - {name: home, persistentVolumeClaim: {claimName: {{ include "waypost.name" . }}}}
        {{- else }}
        - {name: home, emptyDir: {}}
        {{- end }}
