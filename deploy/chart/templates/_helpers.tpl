{{- define "waypost.name" -}}
{{ ternary .Release.Name (printf "%s-waypost" .Release.Name) (contains "waypost" .Release.Name) | trunc 63 }}
{{- end }}

{{- define "waypost.selector" -}}
{app.kubernetes.io/name: waypost, app.kubernetes.io/instance: {{ quote .Release.Name }}}
{{- end }}

{{- /* Takes the root and an object's own labels. The selector's labels win, so that a Service still finds its pods. */}}
{{- define "waypost.labels" -}}
{{- $root := first . }}
{{- merge (include "waypost.selector" $root | fromYaml) (last . | default dict) ($root.Values.labels | default dict) | toJson }}
{{- end }}

{{- define "waypost.metadata" -}}
name: {{ include "waypost.name" . }}
labels: {{ include "waypost.labels" (list . dict) }}
{{- end }}
