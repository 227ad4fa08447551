apiVersion: v1
kind: Namespace
metadata: {name: specimen, namespace: ignored}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: account}
secrets: [{name: s, namespace: ignored}]
imagePullSecrets: [{name: registry}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: role}
rules: [{apiGroups: [""], resources: [pods], verbs: [get], resourceNames: []}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: specimen}
aggregationRule: {clusterRoleSelectors: [{matchLabels: {kubernetes.io/bootstrapping: rbac-defaults}}]}
rules: []
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: binding}
roleRef: {kind: Role, name: role}
subjects: [{kind: User, name: u}, {kind: Group, name: g}, {kind: ServiceAccount, name: s, apiGroup: ""}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: specimen}
roleRef: {kind: ClusterRole, name: absent}
---
apiVersion: v1
kind: LimitRange
metadata: {name: limits}
spec:
  limits:
  - {type: Container, max: {cpu: 4000m}, min: {cpu: 0.001, memory: 1Mi}, default: {ephemeral-storage: 1Gi}}
  - {type: PersistentVolumeClaim, max: {storage: 1Ti}}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: quota}
spec: {hard: {pods: 1000, count/jobs.batch: "50"}}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: specimen}
globalDefault: false
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: specimen}
handler: runc
overhead: {podFixed: {cpu: 0.25}}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: lease}
spec: {renewTime: "2026-01-05T11:00:00.000000+01:00"}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: specimen}
spec: {priorityLevelConfiguration: {name: specimen}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: specimen}
spec: {type: Limited, limited: {limitResponse: {type: Queue, queuing: {}}}}
