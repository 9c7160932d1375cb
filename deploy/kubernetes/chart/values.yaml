# The image that you have built from the Containerfile, with its tag. A new one replaces the library.
image: ""
imagePullSecrets: []

node:
  # Holds the library. It must not be mounted noexec.
  libraryFolder: /var/lib/hbmshim
  # Its subfolder "pods" is where the pods of a node meet. It should be in memory.
  runtimeFolder: /run/hbmshim-kubernetes
  # The selector and the tolerations must cover every node on which an annotated pod can run.
  selector: {}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists}
  # Set it where NVIDIA's runtime is not the default one, or the exporter has no NVML.
  runtimeClassName: ""
  priorityClassName: ""

policy:
  # Off, the chart only installs the library and the exporter, and annotations have no effect.
  enabled: true
  # The version of MutatingAdmissionPolicy: v1 or v1beta1. Empty takes the newest that the cluster serves.
  version: ""
  # The highest hbmshim/priority in a namespace that has no label hbmshim/max-priority.
  maxPriority: 0
  # More variables for the containers that get the library, such as HBMSHIM_TURN: 60s.
  env: {}
  # Existing namespaces in which Pod Security forbids hostPath. Their pods get the library from an init
  # container, and the meeting place through a claim.
  restrictedNamespaces: []

exporter:
  enabled: true
  port: 9410
  # Who may connect, as the peers of a NetworkPolicy. An empty list admits nobody.
  scrapeFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  # Command lines can hold secrets, and the exporter asks for no password.
  showCommands: false
  # For the Prometheus Operator.
  podMonitor: {enabled: false, labels: {}}

# A ConfigMap with the dashboard, labelled for the sidecar of Grafana's chart.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

# Of each container of the chart. Requests equal limits, so that an init container lowers no pod's QoS class.
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {cpu: 100m, memory: 128Mi}
