image:
  # No image is published: build one from deploy/Dockerfile and push it where your nodes can pull it.
  repository: trimtab
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

logLevel: info

# More annotations, or variables as env:NAME, that a tool puts on a pod template to restart it. A * may end one.
restartStamps: []

# More custom kinds of workload, besides Argo's Rollouts and OpenKruise's CloneSets, StatefulSets and DaemonSets:
#   - {group: example.com, kind: Game, resource: games, template: spec.template, restartAt: spec.restartAt}
# `template` is spec.template unless set. `restartAt` is for a kind that is restarted by a time in a field of its own.
workloadKinds: []

webhook:
  replicas: 2
  # How long the API server waits. After that a workload is admitted as it is, and a Render is refused.
  timeoutSeconds: 10
  # Namespaces whose workloads are left alone, besides kube-system and Trimtab's own.
  excludedNamespaces: []
  # false turns trimtab.dev/restart-on-change off for config outside a Render. The webhook then gets no
  # right to read ConfigMaps, Secrets or workloads, nor to patch workloads.
  restartOnChange: true
  # Rights over pods and ReplicaSets, and to patch workloads. Without them Trimtab still gives way to an operator
  # that insists on dropping a restart stamp, and reports the restart as lost. Unset, it is as restartOnChange.
  replacePods: null
  # true leaves all workload writes as sent, and only tells what would have been done. The namespace label
  # trimtab.dev/admission=enabled overrides it.
  observe: false
  # true where the API server cannot reach pods' addresses, as on EKS with an overlay network. Each replica then
  # needs a node of its own, and the namespace needs the Pod Security level `privileged`.
  hostNetwork: false
  # The pods' port. With hostNetwork it must be free on the nodes.
  port: 8443
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []

controller:
  # false installs the webhook alone, with none of the controller's permissions.
  enabled: true
  # For each shard. One leads, and the others stand by.
  replicas: 2
  # true blocks Renders that name no ServiceAccount, and leaves the built-in identity out.
  requireServiceAccount: false
  # How many releases of each Render are kept for `trimtab history` and `trimtab rollback`. 0 keeps none.
  history: 10
  # Empty means one controller for all Renders. Otherwise the first entry that matches a Render keeps it:
  #   - {name: blue, selector: "team=blue"}
  #   - {name: shops, namespaces: [shop, shop-staging]}
  shards: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 2Gi}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []

certManager:
  # true has cert-manager issue the webhook's certificate. Otherwise the webhook makes and renews its own.
  enabled: false
  # An issuer of yours, such as {kind: ClusterIssuer, name: internal}. Empty makes a CA for Trimtab alone.
  issuerRef: {}

monitoring:
  # true adds a dashboard for Grafana, and a PodMonitor and a PrometheusRule, which need the Prometheus Operator's CRDs.
  enabled: false
  # Labels by which your Prometheus selects the two.
  labels: {}
