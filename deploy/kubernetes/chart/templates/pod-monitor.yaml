{{- if and .Values.exporter.enabled .Values.exporter.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{ merge (include "hbmshim.labels" . | fromYaml) .Values.exporter.podMonitor.labels | toJson }}
spec:
  selector:
    matchLabels: {{- include "hbmshim.labels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      relabelings:
        # The node's name says more than the pod's address, and outlasts an upgrade.
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
{{- end }}
