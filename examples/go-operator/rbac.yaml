# All that the operator needs. It has no right on Deployments or Services: Trimtab writes those.
# Bind it to the operator's ServiceAccount.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: site-operator
rules:
  - {apiGroups: [example.trimtab.dev], resources: [sites], verbs: [get, list, watch]}
  - {apiGroups: [example.trimtab.dev], resources: [sites/status], verbs: [update]}
  - {apiGroups: [trimtab.dev], resources: [renders], verbs: [list, watch, create, patch]}
