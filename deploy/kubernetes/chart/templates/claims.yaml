{{- /*
Pod Security allows a claim where it forbids hostPath. The library is not offered in this way, since whoever
has a claim can mount it for writing.
*/}}
{{- range .Values.policy.restrictedNamespaces }}
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: {{ $.Release.Name }}-{{ . }}
  labels: {{- include "hbmshim.labels" $ | nindent 4 }}
spec:
  hostPath: {path: {{ include "hbmshim.meetingPlace" $ | quote }}, type: Directory}
  claimRef: {namespace: {{ quote . }}, name: hbmshim}
  storageClassName: ""
  accessModes: [ReadWriteMany]
  capacity: {storage: 1Mi}
  persistentVolumeReclaimPolicy: Retain
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: hbmshim
  namespace: {{ quote . }}
  labels: {{- include "hbmshim.labels" $ | nindent 4 }}
spec:
  volumeName: {{ $.Release.Name }}-{{ . }}
  storageClassName: ""
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 1Mi}}
{{- end }}
