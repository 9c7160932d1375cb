{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  namespace: {{ .Release.Namespace }}
  labels: {{ merge (include "hbmshim.labels" . | fromYaml) .Values.dashboard.labels | toJson }}
data:
  hbmshim.json: {{ .Files.Get "dashboard.json" | toJson }}
{{- end }}
