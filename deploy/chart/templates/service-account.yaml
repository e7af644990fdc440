{{- $account := .Values.serviceAccount | default dict }}
{{- if $account.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account.name | default (include "waypost.name" .) | quote }}
  labels: {{ include "waypost.labels" (list . dict) }}
  annotations: {{ $account.annotations | default dict | toJson }}
{{- else if $account.annotations }}
{{- fail "serviceAccount.annotations need serviceAccount.create: true; annotate an account of your own yourself" }}
{{- end }}
