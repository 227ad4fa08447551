{{- $labels := include "trimtab.labels" "webhook" -}}
{{- $chosen := kindIs "bool" .Values.webhook.replacePods -}}
{{- $replacePods := ternary .Values.webhook.replacePods .Values.webhook.restartOnChange $chosen -}}
{{ include "trimtab.account" (dict "root" . "component" "webhook") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab-webhook
  labels:
    {{- $labels | nindent 4 }}
rules:
  # What admission depends on.
  - {apiGroups: [trimtab.dev], resources: [workloaddefaults], verbs: [list, watch]}
  - {apiGroups: [trimtab.dev], resources: [renderrevisions], verbs: [get]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [get]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list, watch]}
  {{- if .Values.controller.enabled }}
  # To warn of a hand edit in a Helm release that a Render follows, and to tell whether a Render is still pruning.
  - {apiGroups: [trimtab.dev], resources: [renders], verbs: [get, list]}
  {{- end }}
  # The loop radar's findings, and what became of a restart.
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # To inject the secret paths at which the API server calls it, and its CA bundle.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [trimtab]
    verbs: [get, list, watch, update]
  # To keep the policy that refuses the deletion of Trimtab's CRDs. RBAC cannot limit `create` to a name.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [trimtab-protect-crds]
    verbs: [get, list, watch, update]
  {{- if .Values.webhook.restartOnChange }}
  # To restart workloads when their config changes.
  - {apiGroups: [""], resources: [configmaps, secrets], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [get, list, watch, patch]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [get, list, watch, patch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [get]}
  {{- range include "trimtab.workloadKinds" . | fromJsonArray }}
  - {apiGroups: [{{ .group }}], resources: [{{ .resource }}], verbs: [get, list, watch, patch]}
  {{- end }}
  {{- end }}
  {{- if $replacePods }}
  # To finish a restart without a stamp, under an operator that will not have one.
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [get, patch]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [list, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, patch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: trimtab-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- $labels | nindent 4 }}
rules:
  # RBAC cannot limit `create` to a name.
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [trimtab-digest-key], verbs: [get]}
  {{- if not .Values.certManager.enabled }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [trimtab-webhook-tls], verbs: [get, list, watch, update]}
  {{- end }}
  # To tell when its own rollout has ended.
  - {apiGroups: [apps], resources: [deployments], resourceNames: [trimtab-webhook], verbs: [get]}
  {{- if or .Values.webhook.restartOnChange $replacePods }}
  # The restarter's records, and its Lease.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [trimtab-restarter], verbs: [get, update]}
  {{- end }}
