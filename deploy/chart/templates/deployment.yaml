{{- $v := .Values }}
{{- if and (or (gt (int $v.replicas) 1) $v.autoscaling.enabled) (not $v.sharedStores) }}
{{- fail "several replicas need sharedStores: true, or each would keep its own keys, limits and budgets" }}
{{- end }}
{{- /* `helm upgrade --reuse-values` leaves out the defaults of values that the installed chart did not have. */}}
{{- $account := $v.serviceAccount | default dict }}
{{- $tls := $v.tls | default dict }}
{{- if and $tls.clientCaSecret (not $tls.secret) }}
{{- fail "tls.clientCaSecret needs tls.secret, the server's own certificate" }}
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
      labels: {{ include "waypost.labels" (list . $v.podLabels) }}
      annotations: {{ toJson $v.podAnnotations }}
    spec:
      # The extra 20 s cover the final flushes (up to 10 s) and stopping the plugins.
      terminationGracePeriodSeconds: {{ add $v.drain.delaySeconds $v.drain.timeoutSeconds 20 }}
      {{- if or $account.name $account.create }}
      serviceAccountName: {{ $account.name | default (include "waypost.name" .) | quote }}
      {{- end }}
      automountServiceAccountToken: {{ $account.automountToken | default false }}
      enableServiceLinks: false
      imagePullSecrets: {{ toJson $v.imagePullSecrets }}
      nodeSelector: {{ toJson $v.nodeSelector }}
      tolerations: {{ toJson $v.tolerations }}
      {{- range $name := list "affinity" "priorityClassName" "initContainers" }}
      {{- with get $v $name }}
      {{ $name }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- $overNodes := dict "topologyKey" "kubernetes.io/hostname" "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway" }}
        {{- $ours := dict "labelSelector" (dict "matchLabels" (include "waypost.selector" . | fromYaml)) }}
        {{- range $v.topologySpreadConstraints | default (list $overNodes) }}
        - {{ ternary . (merge dict . $ours) (hasKey . "labelSelector") | toJson }}
        {{- end }}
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
            {{- if $tls.secret }}
            - {name: WAYPOST__SERVER__TLS__CERT, value: /etc/waypost-tls/tls.crt}
            - {name: WAYPOST__SERVER__TLS__KEY, value: /etc/waypost-tls/tls.key}
            {{- end }}
            {{- if $tls.clientCaSecret }}
            - {name: WAYPOST__SERVER__TLS__CLIENT_CA, value: /etc/waypost-client-ca/ca.crt}
            {{- end }}
            {{- range $v.env }}
            - {{ toJson . }}
            {{- end }}
          # Waypost answers probes over plain HTTP even when it serves TLS.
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
            {{- if $tls.secret }}
            - {name: tls, mountPath: /etc/waypost-tls, readOnly: true}
            {{- end }}
            {{- if $tls.clientCaSecret }}
            - {name: client-ca, mountPath: /etc/waypost-client-ca, readOnly: true}
            {{- end }}
            {{- range $v.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
        {{- range $v.extraContainers }}
        - {{ toJson . }}
        {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ include "waypost.name" . }}}}
        - {name: tmp, emptyDir: {}}
        {{- if and $v.persistence.enabled (not $v.sharedStores) }}
        - {name: home, persistentVolumeClaim: {claimName: {{ include "waypost.name" . }}}}
        {{- else }}
        - {name: home, emptyDir: {}}
        {{- end }}
        {{- with $tls.secret }}
        - {name: tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- with $tls.clientCaSecret }}
        - {name: client-ca, secret: {secretName: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}}
        {{- end }}
        {{- range $v.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
