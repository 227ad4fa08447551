# Generated from chart/ by generate.py. Do not edit.
# The CRDs are kept apart, in chart/crds/, so that deleting these objects leaves every Render in place.
apiVersion: v1
kind: Namespace
metadata:
  name: trimtab-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
# Source: trimtab/templates/webhook.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: trimtab-webhook
  namespace: "trimtab-system"
  labels:
    app.kubernetes.io/name: trimtab
    app.kubernetes.io/component: webhook
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: trimtab
      app.kubernetes.io/component: webhook

---
# Source: trimtab/templates/controller-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: trimtab-controller
  namespace: "trimtab-system"
  labels:
    app.kubernetes.io/name: trimtab
    app.kubernetes.io/component: controller
---
# Source: trimtab/templates/webhook-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: trimtab-webhook
  namespace: "trimtab-system"
  labels:
    app.kubernetes.io/name: trimtab
    app.kubernetes.io/component: webhook
---
# Source: trimtab/templates/controller-rbac.yaml
# The controller has no right to write a child. It does that only as the identity of the child's Render.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab-controller
  labels:
    app.kubernetes.io/name: trimtab
    app.kubernetes.io/component: controller
rules:
  # A Render may list any kind.
  - {apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch]}
  - {apiGroups: [trimtab.dev], resources: [renders, renders/status], verbs: [patch]}
  - {apiGroups: [trimtab.dev], resources: [renderrevisions], verbs: [create, update, delete]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [impersonate]}
  - {apiGroups: [""], resources: [users], resourceNames: ["trimtab:namespace-admin"], verbs: [impersonate]}
---
# Source: trimtab/templates/user-roles.yaml
# A Render acts with the rights of `admin`, so only `admin` may write one.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab-write-renders
  labels:
    app.kubernetes.io/name: trimtab
    app.kubernetes.io/component: roles
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - {apiGroups: [trimtab.dev], resources: [renders], verbs: [create, update, patch, delete, deletecollection]}
  # Some clusters demand this of whoever sets an owner reference that blocks deletion.
  - {apiGroups: [trimtab.dev], resources: [renders/finalizers], verbs: [update]}
---
# Source: trimtab/templates/user-roles.yaml
# A Render may list Roles and Secrets, which `view` may not read. So only `edit` and `admin` may read one.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab-read-renders
  labels:
    app.kubernetes.io/name: trimtab
    app.kubernetes.io/component: roles
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - {apiGroups: [trimtab.dev], resources: [renders, renderrevisions], verbs: [get, list, watch]}
---
# Source: trimtab/templates/user-roles.yaml
# WorkloadDefaults reach into every namespace, so no built-in role but `cluster-admin` may write them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab-read-defaults
  labels:
    app.kubernetes.io/name: trimtab
    app.kubernetes.io/component: roles
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [trimtab.dev], resources: [workloaddefaults], verbs: [get, list, watch]}

---
# Source: trimtab/templates/webhook-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab-webhook
  labels:
    app.kubernetes.io/name: trimtab
    app.kubernetes.io/component: webhook
rules:
  # What admission depends on.
  - {apiGroups: [trimtab.dev], resources: [workloaddefaults], verbs: [list, watch]}
  - {apiGroups: [trimtab.dev], resources: [renderrevisions], verbs: [get]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [get]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list, watch]}
  # To warn of a hand edit in a Helm release that a Render follows, and to tell whether a Render is still pruning.
  - {apiGroups: [trimtab.dev], resources: [renders], verbs: [get, list]}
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
  # To restart workloads when their config changes.
  - {apiGroups: [""], resources: [configmaps, secrets], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [get, list, watch, patch]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [get, list, watch, patch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [get]}
  - {apiGroups: [argoproj.io], resources: [rollouts], verbs: [get, list, watch, patch]}
  - {apiGroups: [apps.kruise.io], resources: [clonesets], verbs: [get, list, watch, patch]}
  - {apiGroups: [apps.kruise.io], resources: [statefulsets], verbs: [get, list, watch, patch]}
  - {apiGroups: [apps.kruise.io], resources: [daemonsets], verbs: [get, list, watch, patch]}
  # To finish a restart without a stamp, under an operator that will not have one.
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [get, patch]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [list, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, patch]}
---
# Source: trimtab/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trimtab-controller
  labels:
    app.kubernetes.io/name: trimtab
    app.kubernetes.io/component: controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trimtab-controller}
subjects:
  - {kind: ServiceAccount, name: trimtab-controller, namespace: "trimtab-system"}
---
# Source: trimtab/templates/controller-rbac.yaml
# The identity of a Render that names no ServiceAccount. The controller uses it only in that Render's namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trimtab-namespace-admin
  labels:
    app.kubernetes.io/name: trimtab
    app.kubernetes.io/component: controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: admin}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "trimtab:namespace-admin"}

---
# Source: trimtab/templates/webhook-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trimtab-webhook
  labels:
    app.kubernetes.io/name: trimtab
    app.kubernetes.io/component: webhook
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trimtab-webhook}
subjects:
  - {kind: ServiceAccount, name: trimtab-webhook, namespace: "trimtab-system"}
---
# Source: trimtab/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: trimtab-controller
  namespace: "trimtab-system"
  labels:
    app.kubernetes.io/name: trimtab
    app.kubernetes.io/component: controller
rules:
  # The digest key, if it starts before the webhook. RBAC cannot limit `create` to a name.
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, update]}
---
# Source: trimtab/templates/webhook-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: trimtab-webhook
  namespace: "trimtab-system"
  labels:
    app.kubernetes.io/name: trimtab
    app.kubernetes.io/component: webhook
rules:
  # RBAC cannot limit `create` to a name.
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [trimtab-digest-key], verbs: [get]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [trimtab-webhook-tls], verbs: [get, list, watch, update]}
  # To tell when its own rollout has ended.
  - {apiGroups: [apps], resources: [deployments], resourceNames: [trimtab-webhook], verbs: [get]}
  # The restarter's records, and its Lease.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [trimtab-restarter], verbs: [get, update]}

---
# Source: trimtab/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: trimtab-controller
  namespace: "trimtab-system"
  labels:
    app.kubernetes.io/name: trimtab
    app.kubernetes.io/component: controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: trimtab-controller}
subjects:
  - {kind: ServiceAccount, name: trimtab-controller, namespace: "trimtab-system"}
---
# Source: trimtab/templates/webhook-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: trimtab-webhook
  namespace: "trimtab-system"
  labels:
    app.kubernetes.io/name: trimtab
    app.kubernetes.io/component: webhook
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: trimtab-webhook}
subjects:
  - {kind: ServiceAccount, name: trimtab-webhook, namespace: "trimtab-system"}
---
# Source: trimtab/templates/webhook.yaml
apiVersion: v1
kind: Service
metadata:
  name: trimtab-webhook
  namespace: "trimtab-system"
  labels:
    app.kubernetes.io/name: trimtab
    app.kubernetes.io/component: webhook
spec:
  selector:
    app.kubernetes.io/name: trimtab
    app.kubernetes.io/component: webhook
  ports:
    - {name: https, port: 8443, targetPort: https}
---
# Source: trimtab/templates/controller.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trimtab-controller
  namespace: "trimtab-system"
  labels:
    app.kubernetes.io/name: trimtab
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: trimtab-controller
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: trimtab
      app.kubernetes.io/component: controller
      app.kubernetes.io/instance: trimtab-controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: trimtab
        app.kubernetes.io/component: controller
        app.kubernetes.io/instance: trimtab-controller
    spec:
      serviceAccountName: trimtab-controller
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: trimtab
              app.kubernetes.io/component: controller
              app.kubernetes.io/instance: trimtab-controller
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: trimtab
              app.kubernetes.io/component: controller
              app.kubernetes.io/instance: trimtab-controller
      containers:
        - name: controller
          args:
            - controller
            - --namespace=trimtab-system
            - "--host=::"
            - --log-level=info
            - --history=10
          image: "trimtab:0.1.0"
          imagePullPolicy: IfNotPresent
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: HTTP}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: HTTP}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: HTTP}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 2Gi
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}

---
# Source: trimtab/templates/webhook.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trimtab-webhook
  namespace: "trimtab-system"
  labels:
    app.kubernetes.io/name: trimtab
    app.kubernetes.io/component: webhook
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: trimtab
      app.kubernetes.io/component: webhook
  template:
    metadata:
      labels:
        app.kubernetes.io/name: trimtab
        app.kubernetes.io/component: webhook
    spec:
      serviceAccountName: trimtab-webhook
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: trimtab
              app.kubernetes.io/component: webhook
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: trimtab
              app.kubernetes.io/component: webhook
      containers:
        - name: webhook
          args:
            - webhook
            - --namespace=trimtab-system
            - "--host=::"
            - --port=8443
            - --log-level=info
          image: "trimtab:0.1.0"
          imagePullPolicy: IfNotPresent
          ports:
            - {name: https, containerPort: 8443}
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        # Python loads a TLS key only from a file. In memory, it never reaches the node's disk.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 8Mi}
---
# Source: trimtab/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: trimtab
  labels:
    app.kubernetes.io/name: trimtab
    app.kubernetes.io/component: admission
  annotations:
    # Or AKS rewrites each namespaceSelector, and the next apply conflicts: https://github.com/Azure/AKS/issues/4002
    admissions.enforcer/disabled: "true"
webhooks:
  - name: workloads.trimtab.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        name: trimtab-webhook
        namespace: "trimtab-system"
        port: 8443
    timeoutSeconds: 10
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
      - {apiGroups: [argoproj.io], apiVersions: ["*"], resources: [rollouts], operations: [CREATE, UPDATE, DELETE]}
      - {apiGroups: [apps.kruise.io], apiVersions: ["*"], resources: [clonesets], operations: [CREATE, UPDATE, DELETE]}
      - {apiGroups: [apps.kruise.io], apiVersions: ["*"], resources: [statefulsets], operations: [CREATE, UPDATE, DELETE]}
      - {apiGroups: [apps.kruise.io], apiVersions: ["*"], resources: [daemonsets], operations: [CREATE, UPDATE, DELETE]}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","trimtab-system"]
        - {key: trimtab.dev/admission, operator: NotIn, values: [disabled]}
        - {key: kubernetes.azure.com/managedby, operator: NotIn, values: [aks]}
    objectSelector:
      matchExpressions:
        - {key: trimtab.dev/admission, operator: NotIn, values: [disabled]}

  - name: pods.trimtab.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        name: trimtab-webhook
        namespace: "trimtab-system"
        port: 8443
    timeoutSeconds: 10
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    namespaceSelector:
      matchExpressions:
        - {key: trimtab.dev/pod-defaults, operator: In, values: [enabled]}
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","trimtab-system"]
        - {key: trimtab.dev/admission, operator: NotIn, values: [disabled]}
        - {key: kubernetes.azure.com/managedby, operator: NotIn, values: [aks]}
    objectSelector:
      matchExpressions:
        - {key: trimtab.dev/admission, operator: NotIn, values: [disabled]}

  - name: renders.trimtab.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        name: trimtab-webhook
        namespace: "trimtab-system"
        port: 8443
    timeoutSeconds: 10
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
                    r'^(2\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|20([02468][048]|[13579][26])-02-29)T([01]\d|2[0-3])(:[0-5]\d){2}(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$'))
          || ['trimtab.dev/paused-children'].exists(key,
               object.metadata.?annotations[?key].hasValue()
               && object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key]
               && (size(object.metadata.annotations[key]) > 30000  // to match more would pass CEL's limit on cost
                   || !object.metadata.annotations[key].matches(
                        r'^\[\{("(group|kind|namespace|name)":"([^"\\\x00-\x1f]|\\["\\bfnrt]|\\u00[01][0-9a-f])*",)+"until":"(2\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|20([02468][048]|[13579][26])-02-29)T([01]\d|2[0-3])(:[0-5]\d){2}(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)","reason":"([^"\\\x00-\x1f]|\\["\\bfnrt]|\\u00[01][0-9a-f])*"\}(,\{("(group|kind|namespace|name)":"([^"\\\x00-\x1f]|\\["\\bfnrt]|\\u00[01][0-9a-f])*",)+"until":"(2\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|20([02468][048]|[13579][26])-02-29)T([01]\d|2[0-3])(:[0-5]\d){2}(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)","reason":"([^"\\\x00-\x1f]|\\["\\bfnrt]|\\u00[01][0-9a-f])*"\})*\]$')))

          // The controller asks for a Render that was stored without admission to be admitted.
          || (!object.?spec.?digest.hasValue()
              && request.options.?fieldManager.orValue('') == 'trimtab'
              && !has(object.metadata.deletionTimestamp))

          // An orphaning delete ends. Trimtab's finalizer has to go with it, or the children would be pruned.
          || ('orphan' in oldObject.metadata.?finalizers.orValue([])
              && !('orphan' in object.metadata.?finalizers.orValue([]))
              && 'trimtab.dev/prune' in object.metadata.?finalizers.orValue([]))

  # A key that is misspelt or misplaced on the Render itself is worth a warning, and never worth a refusal.
  - name: render-keys.trimtab.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        name: trimtab-webhook
        namespace: "trimtab-system"
        port: 8443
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

  - name: workloaddefaults.trimtab.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        name: trimtab-webhook
        namespace: "trimtab-system"
        port: 8443
    timeoutSeconds: 10
    failurePolicy: Fail
    sideEffects: None
    rules:
      - {apiGroups: [trimtab.dev], apiVersions: [v1], resources: [workloaddefaults], operations: [CREATE, UPDATE]}
    matchConditions:
      - name: spec-changes
        expression: oldObject == null || object.?spec != oldObject.?spec

  # In a foreground deletion the garbage collector would take a Render's children, and their claims, unchecked.
  - name: garbage.trimtab.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        name: trimtab-webhook
        namespace: "trimtab-system"
        port: 8443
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
  - name: children.trimtab.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        name: trimtab-webhook
        namespace: "trimtab-system"
        port: 8443
    timeoutSeconds: 2
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [UPDATE]}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","trimtab-system"]
        - {key: trimtab.dev/admission, operator: NotIn, values: [disabled]}
        - {key: kubernetes.azure.com/managedby, operator: NotIn, values: [aks]}
    objectSelector:
      matchExpressions:
        - {key: trimtab.dev/managed, operator: Exists}
    matchConditions:
      - name: may-be-by-hand
        expression: |-
          !request.options.?fieldManager.orValue('').startsWith('trimtab')
          && !request.userInfo.username.matches('^system:(apiserver$|kube-|node:|serviceaccount:kube-system:)')

  # The same for an object of a Helm release, which has no mark of its Render's. Helm's own writes never wait for it.
  - name: releases.trimtab.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        name: trimtab-webhook
        namespace: "trimtab-system"
        port: 8443
    timeoutSeconds: 2
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [UPDATE]}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","trimtab-system"]
        - {key: trimtab.dev/admission, operator: NotIn, values: [disabled]}
        - {key: kubernetes.azure.com/managedby, operator: NotIn, values: [aks]}
    objectSelector:
      matchExpressions:
        - {key: app.kubernetes.io/managed-by, operator: In, values: [Helm]}
        - {key: trimtab.dev/managed, operator: DoesNotExist}
    matchConditions:
      - name: may-be-by-hand
        expression: |-
          !request.options.?fieldManager.orValue('').startsWith('trimtab')
          && !request.userInfo.username.matches('^system:(apiserver$|kube-|node:|serviceaccount:kube-system:)')
      - name: not-by-helm
        expression: |-
          !request.options.?fieldManager.orValue('').contains('helm')
          && oldObject.metadata.?annotations['meta.helm.sh/release-name'].hasValue()

  # The same for a scale. A Scale has none of its object's labels, so no selector can pick out the children.
  - name: scales.trimtab.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        name: trimtab-webhook
        namespace: "trimtab-system"
        port: 8443
    timeoutSeconds: 2
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*/scale"], operations: [UPDATE]}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","trimtab-system"]
        - {key: trimtab.dev/admission, operator: NotIn, values: [disabled]}
        - {key: kubernetes.azure.com/managedby, operator: NotIn, values: [aks]}
    matchConditions:
      - name: may-be-by-hand
        expression: |-
          !request.options.?fieldManager.orValue('').startsWith('trimtab')
          && !request.userInfo.username.matches('^system:(apiserver$|kube-|node:|serviceaccount:kube-system:)')
      - name: replicas-change
        expression: object.?spec.?replicas != oldObject.?spec.?replicas
