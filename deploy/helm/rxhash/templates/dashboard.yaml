{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "rxhash.name" . }}-dashboard
  labels: {{- merge (include "rxhash.labels" . | fromYaml) .Values.dashboard.labels | toYaml | nindent 4 }}
data:
  rxhash.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
