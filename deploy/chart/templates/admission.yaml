{{/*
Takes root and the webhook's name. No path and no caBundle is rendered: the webhook injects both, and an upgrade
leaves them alone. Only a fixed path is kept, at which an earlier release's replicas answer until they are replaced.
*/}}
{{- define "trimtab.endpoint" -}}
name: {{ .name }}
admissionReviewVersions: [v1]
clientConfig:
  service:
    name: trimtab-webhook
    namespace: {{ .root.Release.Namespace | quote }}
    port: 8443
    {{- range (lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" "trimtab").webhooks }}
    {{- $path := dig "clientConfig" "service" "path" "" . }}
    {{- if and (eq .name $.name) (has $path (list "/mutate" "/warn")) }}
    path: {{ $path }}
    {{- end }}
    {{- end }}
{{- end -}}

{{/* Trimtab's own writes and the control plane's are nobody's hand edit. */}}
{{- define "trimtab.mayBeByHand" -}}
- name: may-be-by-hand
  expression: |-
    !request.options.?fieldManager.orValue('').startsWith('trimtab')
    && !request.userInfo.username.matches('^system:(apiserver$|kube-|node:|serviceaccount:kube-system:)')
{{- end -}}

{{/* Takes root and the webhook's name. */}}
{{- define "trimtab.notExempt" -}}
- key: kubernetes.io/metadata.name
  operator: NotIn
  values: {{ concat (list "kube-system" .root.Release.Namespace) .root.Values.webhook.excludedNamespaces | uniq | toJson }}
- {key: trimtab.dev/admission, operator: NotIn, values: [disabled]}
{{- /* Where AKS has already added to a selector it owns all of it, and only the same value is no conflict. */}}
{{- $added := list }}
{{- range (lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" "trimtab").webhooks }}
{{- if eq .name $.name }}
{{- range .namespaceSelector.matchExpressions }}
{{- if has .key (list "control-plane" "kubernetes.azure.com/managedby") }}
{{- $added = append $added . }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- if $added }}
{{ toYaml $added }}
{{- else }}
- {key: kubernetes.azure.com/managedby, operator: NotIn, values: [aks]}
{{- end }}
{{- end -}}

{{- /* A time from the year 2000 to 2999, and one child's pause as `trimtab pause --only` writes it. */}}
{{- $day := `2\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)` }}
{{- $leapDay := `20([02468][048]|[13579][26])-02-29` }}
{{- $time := printf `(%s|%s)T([01]\d|2[0-3])(:[0-5]\d){2}(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)` $day $leapDay }}
{{- $text := `"([^"\\\x00-\x1f]|\\["\\bfnrt]|\\u00[01][0-9a-f])*"` }}
{{- $pause := printf `\{("(group|kind|namespace|name)":%s,)+"until":"%s","reason":%s\}` $text $time $text -}}

apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: trimtab
  labels:
    {{- include "trimtab.labels" "admission" | nindent 4 }}
  annotations:
    # Or AKS rewrites each namespaceSelector, and the next apply conflicts: https://github.com/Azure/AKS/issues/4002
    admissions.enforcer/disabled: "true"
    {{- if .Values.certManager.enabled }}
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/trimtab-webhook
    {{- end }}
webhooks:
  - {{ include "trimtab.endpoint" (dict "root" . "name" "workloads.trimtab.dev") | indent 4 | trim }}
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun  # the loop radar counts real writes
    # Until a later webhook has made its usual edits, an unchanged template looks like a new one.
    reinvocationPolicy: IfNeeded
    rules:
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, statefulsets, daemonsets]
        operations: [CREATE, UPDATE, DELETE]  # a delete is only counted, by the loop radar
      - {apiGroups: [batch], apiVersions: [v1], resources: [cronjobs], operations: [CREATE, UPDATE, DELETE]}
      # Changing a Job's template later would make every update of it invalid.
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE, DELETE]}
      {{- include "trimtab.workloadKindRules" . | trim | nindent 6 }}
    namespaceSelector:
      matchExpressions:
        {{- include "trimtab.notExempt" (dict "root" . "name" "workloads.trimtab.dev") | nindent 8 }}
    objectSelector:
      matchExpressions:
        - {key: trimtab.dev/admission, operator: NotIn, values: [disabled]}

  - {{ include "trimtab.endpoint" (dict "root" . "name" "pods.trimtab.dev") | indent 4 | trim }}
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    namespaceSelector:
      matchExpressions:
        - {key: trimtab.dev/pod-defaults, operator: In, values: [enabled]}
        {{- include "trimtab.notExempt" (dict "root" . "name" "pods.trimtab.dev") | nindent 8 }}
    objectSelector:
      matchExpressions:
        - {key: trimtab.dev/admission, operator: NotIn, values: [disabled]}

  - {{ include "trimtab.endpoint" (dict "root" . "name" "renders.trimtab.dev") | indent 4 | trim }}
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    failurePolicy: Fail
    sideEffects: None
    rules:
      - {apiGroups: [trimtab.dev], apiVersions: [v1], resources: [renders], operations: [CREATE, UPDATE]}
    matchConditions:
      # It fails closed, so it is called only when it has work to do. Suspending, pausing and deleting a
      # Render then succeed while it is down.
      - name: has-work-for-admission
        expression: |-
          oldObject == null

          // What it reads or computes has changed.
          || object.?spec.?resources != oldObject.?spec.?resources
          || object.?spec.?normalized != oldObject.?spec.?normalized
          || object.?spec.?packedResources != oldObject.?spec.?packedResources
          || object.?spec.?packedNormalized != oldObject.?spec.?packedNormalized
          || object.?spec.?superseded != oldObject.?spec.?superseded
          || object.?spec.?dropped != oldObject.?spec.?dropped
          || object.?spec.?digest != oldObject.?spec.?digest
          || object.?spec.?ignore != oldObject.?spec.?ignore
          || (object.spec.adopt && !oldObject.spec.adopt)
          || ['trimtab.dev/restarted-at', 'trimtab.dev/restart-on-change'].exists(key,
               object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])

          // kubectl and kapp keep a JSON copy of the Render in an annotation. Secrets in a new copy must be sealed.
          || object.metadata.?annotations.orValue({}).exists(key,
               object.metadata.annotations[key].startsWith('{')
               && object.metadata.annotations[?key] != oldObject.metadata.?annotations[?key]
               && (object.metadata.annotations[key].contains('"Secret"')
                   || object.metadata.annotations[key].contains('packedResources')))

          // A new pause is not plainly readable, so it may have to be refused.
          || ['trimtab.dev/pause-until'].exists(key,
               object.metadata.?annotations[?key].hasValue()
               && object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key]
               && !object.metadata.annotations[key].matches(
                    r'^{{ $time }}$'))
          || ['trimtab.dev/paused-children'].exists(key,
               object.metadata.?annotations[?key].hasValue()
               && object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key]
               && (size(object.metadata.annotations[key]) > 30000  // to match more would pass CEL's limit on cost
                   || !object.metadata.annotations[key].matches(
                        r'^\[{{ $pause }}(,{{ $pause }})*\]$')))

          // The controller asks for a Render that was stored without admission to be admitted.
          || (!object.?spec.?digest.hasValue()
              && request.options.?fieldManager.orValue('') == 'trimtab'
              && !has(object.metadata.deletionTimestamp))

          // An orphaning delete ends. Trimtab's finalizer has to go with it, or the children would be pruned.
          || ('orphan' in oldObject.metadata.?finalizers.orValue([])
              && !('orphan' in object.metadata.?finalizers.orValue([]))
              && 'trimtab.dev/prune' in object.metadata.?finalizers.orValue([]))

  # A key that is misspelt or misplaced on the Render itself is worth a warning, and never worth a refusal.
  - {{ include "trimtab.endpoint" (dict "root" . "name" "render-keys.trimtab.dev") | indent 4 | trim }}
    timeoutSeconds: 2
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - {apiGroups: [trimtab.dev], apiVersions: [v1], resources: [renders], operations: [UPDATE]}
    matchConditions:
      - name: a-key-is-set
        expression: |-
          object.metadata.?labels != oldObject.metadata.?labels
          || object.metadata.?annotations.orValue({}).exists(key,
               !(key in ['trimtab.dev/pause-until', 'trimtab.dev/restarted-at', 'trimtab.dev/restart-on-change',
                         'kubectl.kubernetes.io/last-applied-configuration'])
               && object.metadata.annotations[?key] != oldObject.metadata.?annotations[?key])

  - {{ include "trimtab.endpoint" (dict "root" . "name" "workloaddefaults.trimtab.dev") | indent 4 | trim }}
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    failurePolicy: Fail
    sideEffects: None
    rules:
      - {apiGroups: [trimtab.dev], apiVersions: [v1], resources: [workloaddefaults], operations: [CREATE, UPDATE]}
    matchConditions:
      - name: spec-changes
        expression: oldObject == null || object.?spec != oldObject.?spec
  {{- if .Values.controller.enabled }}

  # In a foreground deletion the garbage collector would take a Render's children, and their claims, unchecked.
  - {{ include "trimtab.endpoint" (dict "root" . "name" "garbage.trimtab.dev") | indent 4 | trim }}
    timeoutSeconds: 10
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [DELETE], scope: Namespaced}
    objectSelector:
      matchExpressions:
        - {key: trimtab.dev/managed, operator: Exists}
    matchConditions:
      - name: by-the-garbage-collector
        expression: |-
          request.userInfo.username in
            ['system:serviceaccount:kube-system:generic-garbage-collector', 'system:kube-controller-manager']

  # Warns a person who edits a Render's child that the edit will be reverted. It changes and refuses nothing.
  - {{ include "trimtab.endpoint" (dict "root" . "name" "children.trimtab.dev") | indent 4 | trim }}
    timeoutSeconds: 2
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [UPDATE]}
    namespaceSelector:
      matchExpressions:
        {{- include "trimtab.notExempt" (dict "root" . "name" "children.trimtab.dev") | nindent 8 }}
    objectSelector:
      matchExpressions:
        - {key: trimtab.dev/managed, operator: Exists}
    matchConditions:
      {{- include "trimtab.mayBeByHand" . | nindent 6 }}

  # The same for an object of a Helm release, which has no mark of its Render's. Helm's own writes never wait for it.
  - {{ include "trimtab.endpoint" (dict "root" . "name" "releases.trimtab.dev") | indent 4 | trim }}
    timeoutSeconds: 2
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [UPDATE]}
    namespaceSelector:
      matchExpressions:
        {{- include "trimtab.notExempt" (dict "root" . "name" "releases.trimtab.dev") | nindent 8 }}
    objectSelector:
      matchExpressions:
        - {key: app.kubernetes.io/managed-by, operator: In, values: [Helm]}
        - {key: trimtab.dev/managed, operator: DoesNotExist}
    matchConditions:
      {{- include "trimtab.mayBeByHand" . | nindent 6 }}
      - name: not-by-helm
        expression: |-
          !request.options.?fieldManager.orValue('').contains('helm')
          && oldObject.metadata.?annotations['meta.helm.sh/release-name'].hasValue()

  # The same for a scale. A Scale has none of its object's labels, so no selector can pick out the children.
  - {{ include "trimtab.endpoint" (dict "root" . "name" "scales.trimtab.dev") | indent 4 | trim }}
    timeoutSeconds: 2
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*/scale"], operations: [UPDATE]}
    namespaceSelector:
      matchExpressions:
        {{- include "trimtab.notExempt" (dict "root" . "name" "scales.trimtab.dev") | nindent 8 }}
    matchConditions:
      {{- include "trimtab.mayBeByHand" . | nindent 6 }}
      - name: replicas-change
        expression: object.?spec.?replicas != oldObject.?spec.?replicas
  {{- end }}
