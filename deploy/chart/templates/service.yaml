{{- $service := .Values.service | default dict }}
apiVersion: v1
kind: Service
metadata: {{- include "waypost.metadata" . | nindent 2 }}
  annotations: {{ $service.annotations | default dict | toJson }}
spec:
  type: {{ $service.type | default "ClusterIP" }}
  {{- range $name, $value := pick $service "loadBalancerClass" "loadBalancerSourceRanges" "externalTrafficPolicy" }}
  {{ $name }}: {{ toJson $value }}
  {{- end }}
  selector: {{ include "waypost.selector" . }}
  ports:
    - name: http
      port: {{ $service.port | default 4100 }}
      targetPort: http
      {{- if (.Values.tls).secret }}
      appProtocol: https
      {{- end }}
      {{- with $service.nodePort }}
      nodePort: {{ . }}
      {{- end }}
