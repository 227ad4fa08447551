{{- if .Values.controller.enabled }}
{{- $labels := include "trimtab.labels" "controller" -}}
{{ include "trimtab.account" (dict "root" . "component" "controller") }}
---
# The controller has no right to write a child. It does that only as the identity of the child's Render.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab-controller
  labels:
    {{- $labels | nindent 4 }}
rules:
  # A Render may list any kind.
  - {apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch]}
  - {apiGroups: [trimtab.dev], resources: [renders, renders/status], verbs: [patch]}
  - {apiGroups: [trimtab.dev], resources: [renderrevisions], verbs: [create, update, delete]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [impersonate]}
  {{- if not .Values.controller.requireServiceAccount }}
  - {apiGroups: [""], resources: [users], resourceNames: ["trimtab:namespace-admin"], verbs: [impersonate]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: trimtab-controller
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- $labels | nindent 4 }}
rules:
  # The digest key, if it starts before the webhook. RBAC cannot limit `create` to a name.
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, update]}
{{- if not .Values.controller.requireServiceAccount }}
---
# The identity of a Render that names no ServiceAccount. The controller uses it only in that Render's namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trimtab-namespace-admin
  labels:
    {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: admin}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "trimtab:namespace-admin"}
{{- end }}
{{- end }}
