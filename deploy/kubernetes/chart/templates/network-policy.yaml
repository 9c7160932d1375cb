apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "hbmshim.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "hbmshim.labels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- /* A rule without peers would admit everybody. */}}
  {{- if and .Values.exporter.enabled .Values.exporter.scrapeFrom }}
  ingress:
    - from: {{ toJson .Values.exporter.scrapeFrom }}
      ports:
        - {protocol: TCP, port: {{ int .Values.exporter.port }}}
  {{- end }}
