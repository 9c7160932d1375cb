{{- /*
Gives an annotated pod the library and its settings. It runs again when a webhook adds a container, and pods
are made from copies of admitted ones, so it replaces whatever has one of its names.

The library is named in /etc/ld.so.preload and not in LD_PRELOAD. The variable would hide the one of the image
or of envFrom, which admission cannot see; entry points overwrite it; and it stops the programs of an image
with musl, whose loader does not read the file.
*/}}

{{- define "hbmshim.fromNode" }}
{{- /* Of type File, so that the kubelet holds the pod back until the library is there. */}}
volumes:
  - name: hbmshim-library
    hostPath: {path: {{ print (clean .Values.node.libraryFolder) "/libhbmshim.so" | quote }}, type: File}
  - name: hbmshim-preload
    hostPath: {path: {{ print (clean .Values.node.libraryFolder) "/ld.so.preload" | quote }}, type: File}
  - name: hbmshim-pods
    hostPath: {path: {{ include "hbmshim.meetingPlace" . | quote }}, type: Directory}
mounts:
  - {name: hbmshim-library, mountPath: /.hbmshim/libhbmshim.so, readOnly: true}
  - {name: hbmshim-preload, mountPath: /etc/ld.so.preload, readOnly: true}
  - {name: hbmshim-pods, mountPath: /.hbmshim/pods}
{{- end }}

{{- define "hbmshim.fromImage" }}
volumes:
  - {name: hbmshim-library, emptyDir: {}}
  - {name: hbmshim-pods, persistentVolumeClaim: {claimName: hbmshim}}
mounts:
  - {name: hbmshim-library, subPath: libhbmshim.so, mountPath: /.hbmshim/libhbmshim.so, readOnly: true}
  - {name: hbmshim-library, subPath: ld.so.preload, mountPath: /etc/ld.so.preload, readOnly: true}
  - {name: hbmshim-pods, mountPath: /.hbmshim/pods}
{{- end }}

{{- define "hbmshim.installer" }}
name: hbmshim-install
image: {{ include "hbmshim.image" . | quote }}
command: [sh, /usr/local/share/hbmshim/install.sh, /library]
volumeMounts: [{name: hbmshim-library, mountPath: /library}]
securityContext: {{- include "hbmshim.confined" 65534 | nindent 2 }}
resources: {{ toJson .Values.resources }}
{{- end }}

{{- define "hbmshim.commonVariables" }}
# A name that began with HBMSHIM_ would be taken for a misspelt setting.
- name: POD_UID_FOR_HBMSHIM
  valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.uid}}
- {name: HBMSHIM_RUNTIME_DIR, value: /.hbmshim/pods}
- {name: HBMSHIM_SHARE_GROUP, value: "1"}
{{- range $name, $value := .Values.policy.env }}
{{- if regexMatch "^HBMSHIM_(LIMIT|SWAP|PRIORITY|GROUP|SHARE_GROUP|RUNTIME_DIR)$" $name }}
{{- fail (printf "policy.env cannot set %s, which the policy sets for each pod" $name) }}
{{- end }}
- {name: {{ quote $name }}, value: {{ quote $value }}}
{{- end }}
{{- end }}

{{- if .Values.policy.enabled }}
{{- $version := include "hbmshim.policyVersion" . }}
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "hbmshim.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  matchConditions:
    - name: annotated
      expression: size({{ include "hbmshim.keys" "object.?metadata" }}) > 0
  variables:
    {{- include "hbmshim.choice" "object.metadata" | nindent 4 }}
    - name: isRestricted
      expression: request.namespace in {{ toJson .Values.policy.restrictedNamespaces }}
    - name: files
      expression: >-
        variables.isRestricted
          ? {{ include "hbmshim.cel" (include "hbmshim.fromImage" . | fromYaml) }}
          : {{ include "hbmshim.cel" (include "hbmshim.fromNode" . | fromYaml) }}
    - name: ourVolumes
      expression: "['hbmshim-library', 'hbmshim-preload', 'hbmshim-pods']"
    # The priority is always set, so that the namespace's highest also holds against env and envFrom.
    - name: settings
      expression: >-
        {{ include "hbmshim.cel" (include "hbmshim.commonVariables" . | fromYamlArray) }}
        + [dyn({'name': 'HBMSHIM_PRIORITY', 'value': string(variables.asked[?'hbmshim/priority'].orValue('0'))})]
        + ['limit', 'swap'].filter(key, ('hbmshim/' + key) in variables.asked).map(key,
          dyn({'name': 'HBMSHIM_' + key.upperAscii(), 'value': string(variables.asked['hbmshim/' + key])}))
    - name: ourVariables
      expression: variables.settings.map(variable, string(variable.name)) + ['HBMSHIM_GROUP']
    # The pod's uid keeps groups apart, and what is left of 64 bytes tells people whose it is.
    - name: title
      expression: >-
        (request.namespace + '/' + object.metadata.?name.orValue(object.metadata.?generateName.orValue('')))
    - name: isOneGroup
      expression: "'hbmshim/limit' in variables.asked"
    - name: group
      expression: >-
        variables.title.find(variables.isOneGroup ? '^[a-z0-9./-]{0,27}' : '^[a-z0-9./-]{0,23}')
        + '@$(POD_UID_FOR_HBMSHIM)'
    - name: containersNames
      expression: object.spec.containers.map(c, c.name)
    - name: initContainersNames
      expression: object.spec.?initContainers.orValue([]).map(c, c.name)
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        # Without a limit for the pod, each container is a group, since it may bring a limit of its own. The
        # installer goes first, before any init container that has been put in front of it.
        expression: >-
          [JSONPatch{
            op: 'add', path: '/spec/volumes',
            value: object.spec.?volumes.orValue([]).filter(volume, !(volume.name in variables.ourVolumes))
              .map(volume, dyn(volume)) + variables.files.volumes
          }]
          {{- range $list, $mark := dict "containers" "." "initContainers" ".i" }}
          {{- $index := printf "string(variables.%sNames.indexOf(c.name))" $list }}
          + variables.{{ $list }}.map(c, JSONPatch{
            op: 'add', path: '/spec/{{ $list }}/' + {{ $index }} + '/env',
            value: variables.settings
              + [dyn({
                'name': 'HBMSHIM_GROUP',
                'value': variables.group + (variables.isOneGroup ? '' : '{{ $mark }}' + {{ $index }})
              })]
              + c.?env.orValue([]).filter(variable, !(variable.name in variables.ourVariables))
          })
          + variables.{{ $list }}.map(c, JSONPatch{
            op: 'add', path: '/spec/{{ $list }}/' + {{ $index }} + '/volumeMounts',
            value: c.?volumeMounts.orValue([]).filter(mount, !(mount.name in variables.ourVolumes))
              .map(mount, dyn(mount)) + variables.files.mounts
          })
          {{- end }}
          + (has(object.spec.initContainers) ? [] : [JSONPatch{op: 'add', path: '/spec/initContainers', value: []}])
          + variables.initContainersNames.filter(name, name == 'hbmshim-install').map(name, JSONPatch{
            op: 'remove', path: '/spec/initContainers/' + string(variables.initContainersNames.indexOf(name))
          })
          + (!variables.isRestricted ? [] : [JSONPatch{
            op: 'add', path: '/spec/initContainers/0',
            value: {{ include "hbmshim.cel" (include "hbmshim.installer" . | fromYaml) }}
          }])
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "hbmshim.labels" . | nindent 4 }}
spec:
  policyName: {{ .Release.Name }}
{{- end }}
