apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "hbmshim.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "hbmshim.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "hbmshim.labels" . | nindent 8 }}
      {{- if .Values.exporter.enabled }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: {{ .Values.exporter.port | int | quote }}
      {{- end }}
    spec:
      # NVML names the node's pids, which mean nothing in another namespace.
      hostPID: true
      automountServiceAccountToken: false
      # A Service whose name begins with hbmshim would add variables that look like settings.
      enableServiceLinks: false
      nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") .Values.node.selector | toJson }}
      tolerations: {{ toJson .Values.node.tolerations }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      {{- with .Values.node.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.node.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      volumes:
        - name: library
          hostPath: {path: {{ quote .Values.node.libraryFolder }}, type: DirectoryOrCreate}
        - name: runtime
          hostPath: {path: {{ quote .Values.node.runtimeFolder }}, type: DirectoryOrCreate}
      initContainers:
        - name: install
          image: {{ include "hbmshim.image" . | quote }}
          command: [sh, /usr/local/share/hbmshim/install.sh, /node/library, /node/runtime/pods]
          volumeMounts:
            - {name: library, mountPath: /node/library}
            - {name: runtime, mountPath: /node/runtime}
          securityContext: {{- include "hbmshim.confined" 0 | nindent 12 }}
          resources: {{ toJson .Values.resources }}
          terminationMessagePolicy: FallbackToLogsOnError
      containers:
        # For kubectl exec. Only root may suspend another user's job, and what listens should not be root.
        - name: tools
          image: {{ include "hbmshim.image" . | quote }}
          command: [sleep, infinity]
          env:
            - &meeting-place {name: HBMSHIM_RUNTIME_DIR, value: /node/runtime/pods}
            # NVML for every card, without taking one from the scheduler.
            - &all-cards {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - &only-nvml {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
          volumeMounts:
            - {name: runtime, mountPath: /node/runtime}
          securityContext: {{- include "hbmshim.confined" 0 | nindent 12 }}
          resources: {{ toJson .Values.resources }}
        {{- if .Values.exporter.enabled }}
        - name: exporter
          image: {{ include "hbmshim.image" . | quote }}
          command:
            - sh
            - -c
            - |
              case $POD_IP in *:*) POD_IP=[$POD_IP] ;; esac
              exec hbmshim metrics --listen "$POD_IP:{{ int .Values.exporter.port }}"
              {{- if not .Values.exporter.showCommands }} --hide-commands{{ end }}
          env:
            - *meeting-place
            - *all-cards
            - *only-nvml
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: metrics, containerPort: {{ int .Values.exporter.port }}}
          readinessProbe:
            tcpSocket: {port: metrics}
          volumeMounts:
            - {name: runtime, mountPath: /node/runtime}
          securityContext: {{- include "hbmshim.confined" 65534 | nindent 12 }}
          resources: {{ toJson .Values.resources }}
        {{- end }}
