{{- if .Values.dashboards.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "waypost.name" . }}-dashboards
  labels: {{ merge dict (.Values.dashboards.labels | default dict) (.Values.labels | default dict) | toJson }}
data:
  {{- range $path, $json := .Files.Glob "dashboards/*.json" }}
  waypost-{{ base $path }}: {{ toString $json | toJson }}
  {{- end }}
{{- end }}
