{{- /*
Refuses what would otherwise fail at cuInit, or run without a limit. Workloads are checked too, since the
refusal of a controller's pod shows only in its events.
*/}}

{{- /* CEL for the metadata of the pod that an object is or makes. Takes "object" or "oldObject". */}}
{{- define "hbmshim.podMetadata" -}}
(request.kind.kind == 'Pod' ? dyn({{ . }}).?metadata
  : request.kind.kind == 'CronJob' ? dyn({{ . }}).?spec.?jobTemplate.?spec.?template.?metadata
  : dyn({{ . }}).?spec.?template.?metadata)
{{- end }}

{{- if .Values.policy.enabled }}
{{- $new := include "hbmshim.podMetadata" "object" | replace "\n " "" }}
{{- $old := include "hbmshim.podMetadata" "oldObject" | replace "\n " "" }}
{{- $number := "([0-9]{1,7}|[0-9]{0,7}[.][0-9]{1,3})" }}
{{- /* Not with (?i), under which k is also the Kelvin sign. */}}
{{- $size := printf "%s ?[KMGTkmgt][Ii]?[Bb]?" $number }}
{{- $share := "(100|[0-9]{1,2}|[0-9]{0,2}[.][0-9]{1,3}) ?%" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "hbmshim.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, statefulsets, daemonsets]
        operations: [CREATE, UPDATE]
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE]}
  matchConditions:
    # Other updates pass, so that an object from before a rule can still be scaled, relabelled and deleted.
    - name: annotations-are-new
      expression: >-
        request.operation == 'CREATE'
          ? size({{ include "hbmshim.keys" $new }}) + size({{ include "hbmshim.keys" "dyn(object).?metadata" }}) > 0
          : ({{ include "hbmshim.keys" $new }} + {{ include "hbmshim.keys" $old }}).exists(key,
              {{ $new }}.?annotations[?key] != {{ $old }}.?annotations[?key])
            || {{ include "hbmshim.keys" "dyn(object).?metadata" }}.exists(key,
              !dyn(oldObject).?metadata.?annotations[?key].hasValue())
  variables:
    {{- include "hbmshim.choice" $new | nindent 4 }}
    - name: isPod
      expression: request.kind.kind == 'Pod'
    - name: unknown
      expression: >-
        {{ include "hbmshim.keys" $new }}.filter(key,
          !(key in ['hbmshim/limit', 'hbmshim/swap', 'hbmshim/priority', 'hbmshim/containers']))
    - name: misplaced
      expression: >-
        {{ include "hbmshim.keys" "dyn(object).?metadata" }}.filter(key, !(key in variables.asked))
    - name: limits
      expression: >-
        'hbmshim/limit' in variables.asked ? variables.asked['hbmshim/limit'].split(',').map(one, one.trim()) : []
    - name: priority
      expression: string(variables.asked[?'hbmshim/priority'].orValue('0'))
    - name: isPriorityANumber
      expression: variables.priority.matches('^[+-]?(1000000|[0-9]{1,6})$')
    - name: maxPriority
      expression: >-
        has(namespaceObject.metadata.labels) && 'hbmshim/max-priority' in namespaceObject.metadata.labels
          && namespaceObject.metadata.labels['hbmshim/max-priority'].matches('^[0-9]{1,7}$')
          ? int(namespaceObject.metadata.labels['hbmshim/max-priority']) : {{ int .Values.policy.maxPriority }}
    - name: missing
      expression: >-
        variables.named.filter(name, !(variables.containers + variables.initContainers).exists(c, c.name == name))
  validations:
    - expression: "!variables.isPod || request.operation == 'CREATE'"
      message: >-
        the hbmshim annotations of a pod count only when it is created; hbmshim limit changes a running pod's limit
    - expression: size(variables.unknown) == 0
      messageExpression: >-
        variables.unknown[0] + ' is not known; the annotations are hbmshim/limit, hbmshim/swap, '
        + 'hbmshim/priority and hbmshim/containers'
    - expression: size(variables.misplaced) == 0
      messageExpression: >-
        variables.misplaced[0] + ' has no effect on a ' + request.kind.kind
        + '; put it in the metadata of its pod template'
    - expression: >-
        variables.limits.all(one,
          one.matches('^((0|[1-9][0-9]?)=)?({{ $size }}|{{ $share }})$') && one.matches('[1-9][^=]*$')
          && variables.limits.exists_one(other, other.find('^.*=') == one.find('^.*=')))
        && !variables.asked[?'hbmshim/limit'].orValue('').matches('[^ -~]')
      messageExpression: >-
        'hbmshim/limit: cannot read ' + strings.quote(variables.asked['hbmshim/limit'])
        + '; expected a size with its unit (20Gi) or a percentage of the card (25%) above 0, or a list that '
        + 'names each card once (0=20Gi,1=8Gi)'
    - expression: variables.asked[?'hbmshim/swap'].orValue('none').matches('^ *((?i:none)|{{ $size }}) *$')
      messageExpression: >-
        'hbmshim/swap: cannot read ' + strings.quote(variables.asked['hbmshim/swap'])
        + '; expected a size with its unit (40Gi), or none'
    - expression: variables.isPriorityANumber
      messageExpression: >-
        'hbmshim/priority: cannot read ' + strings.quote(variables.priority)
        + '; expected a whole number from -1000000 to 1000000'
    - expression: "!variables.isPriorityANumber || int(variables.priority) <= variables.maxPriority"
      reason: Forbidden
      messageExpression: >-
        'hbmshim/priority: the highest in namespace ' + request.namespace + ' is ' + string(variables.maxPriority)
        + '; an administrator can raise it with the label hbmshim/max-priority on the namespace'
    # A webhook may add the named container to a workload's pods, so only those can tell.
    - expression: "!variables.isPod || size(variables.missing) == 0"
      messageExpression: "'hbmshim/containers: the pod has no container ' + strings.quote(variables.missing[0])"
    - expression: >-
        !variables.isPod || (variables.containers + variables.initContainers).all(c,
          c.?volumeMounts.orValue([]).exists(mount,
            mount.name.startsWith('hbmshim-') && mount.mountPath == '/etc/ld.so.preload'))
      message: >-
        a container has not been given hbmshim, and would run without its limit; see whether the
        MutatingAdmissionPolicy {{ .Release.Name }} is in force
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "hbmshim.labels" . | nindent 4 }}
spec:
  policyName: {{ .Release.Name }}
  validationActions: [Deny]
{{- end }}
