{{- define "hbmshim.labels" -}}
app.kubernetes.io/name: hbmshim
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "hbmshim.image" -}}
{{ required "set image to the one that you have built from the Containerfile" .Values.image }}
{{- end }}

{{- define "hbmshim.meetingPlace" -}}
{{ clean .Values.node.runtimeFolder }}/pods
{{- end }}

{{/* What Pod Security's level "restricted" asks of a container. Takes its uid. */}}
{{- define "hbmshim.confined" -}}
runAsUser: {{ . }}
runAsGroup: {{ . }}
runAsNonRoot: {{ ne . 0 }}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "hbmshim.policyVersion" -}}
{{- $version := .Values.policy.version }}
{{- /* Not v1alpha1: a newly started API server of 1.32 or 1.33 refuses a mutation that uses variables. */}}
{{- range list "v1" "v1beta1" }}
  {{- $kind := printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" . }}
  {{- if and (not $version) ($.Capabilities.APIVersions.Has $kind) }}{{ $version = . }}{{ end }}
{{- end }}
{{- /* helm template knows no kinds, only a release. */}}
{{- if and (not $version) (semverCompare ">=1.36.0-0" .Capabilities.KubeVersion.Version) }}
  {{- $version = "v1" }}
{{- end }}
{{- if not $version }}
  {{- fail (print
    "this cluster does not serve MutatingAdmissionPolicy as v1 or v1beta1. On 1.34 and 1.35, start kube-apiserver with "
    "--feature-gates=MutatingAdmissionPolicy=true and --runtime-config=admissionregistration.k8s.io/v1beta1=true. "
    "Otherwise set policy.enabled=false. Without a cluster, set policy.version") }}
{{- end }}
{{- $version }}
{{- end }}

{{/*
A value as a CEL literal. It is JSON, but for dyn(), without which the values of a map must have one type.
The policies build no Object{}, as one inside a list makes the API server panic.
*/}}
{{- define "hbmshim.cel" -}}
{{- if kindIs "map" . }}
  {{- $entries := list }}
  {{- range $key, $value := . }}
    {{- $entries = append $entries (printf "%s: %s" (toJson $key) (include "hbmshim.cel" $value)) }}
  {{- end -}}
  dyn({ {{- join ", " $entries -}} })
{{- else if kindIs "slice" . }}
  {{- $items := list }}
  {{- range . }}{{ $items = append $items (include "hbmshim.cel" .) }}{{ end -}}
  dyn([{{ join ", " $items }}])
{{- else -}}
  dyn({{ toJson . }})
{{- end }}
{{- end }}

{{/*
CEL for the hbmshim annotations of the metadata that the argument names, as a list of keys. Near misses such
as hbmshim.io/limit are among them, so that they are refused and not passed over.
*/}}
{{- define "hbmshim.keys" -}}
{{ . }}.?annotations.orValue({}).filter(key, key.matches('(?i)^hbm-?shim[./]'))
{{- end }}

{{/* CEL variables: the pod's annotations, and the containers that get the library. Takes the metadata. */}}
{{- define "hbmshim.choice" -}}
- name: asked
  expression: >-
    {{ . }}.?annotations.orValue({})
- name: named
  expression: >-
    'hbmshim/containers' in variables.asked
      ? variables.asked['hbmshim/containers'].split(',').map(name, name.trim()) : []
- name: containers
  expression: >-
    object.spec.containers.filter(c, size(variables.named) == 0 || c.name in variables.named)
- name: initContainers
  expression: >-
    object.spec.?initContainers.orValue([]).filter(c,
      c.name != 'hbmshim-install' && (size(variables.named) == 0 || c.name in variables.named))
{{- end }}
