{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "waypost.name" . }}
  labels: {{ merge dict (.Values.serviceMonitor.labels | default dict) (.Values.labels | default dict) | toJson }}
spec:
  selector:
    matchLabels: {{ include "waypost.selector" . }}
  endpoints:
    - port: http
      interval: 15s
      {{- if (.Values.tls).secret }}
      scheme: https
      tlsConfig: {{ required "with tls.secret, set serviceMonitor.tlsConfig so that Prometheus can check the certificate" (.Values.serviceMonitor.tlsConfig | default nil) | toJson }}
      {{- end }}
      authorization:
        credentials:
          name: {{ quote .Values.secret }}
          key: {{ .Values.serviceMonitor.tokenKey | default "WAYPOST_ADMIN_KEY" | quote }}
{{- end }}
