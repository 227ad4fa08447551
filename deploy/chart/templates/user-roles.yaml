{{- $labels := include "trimtab.labels" "roles" -}}
# A Render acts with the rights of `admin`, so only `admin` may write one.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab-write-renders
  labels:
    {{- $labels | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - {apiGroups: [trimtab.dev], resources: [renders], verbs: [create, update, patch, delete, deletecollection]}
  # Some clusters demand this of whoever sets an owner reference that blocks deletion.
  - {apiGroups: [trimtab.dev], resources: [renders/finalizers], verbs: [update]}
---
# A Render may list Roles and Secrets, which `view` may not read. So only `edit` and `admin` may read one.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab-read-renders
  labels:
    {{- $labels | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - {apiGroups: [trimtab.dev], resources: [renders, renderrevisions], verbs: [get, list, watch]}
---
# WorkloadDefaults reach into every namespace, so no built-in role but `cluster-admin` may write them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab-read-defaults
  labels:
    {{- $labels | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [trimtab.dev], resources: [workloaddefaults], verbs: [get, list, watch]}
