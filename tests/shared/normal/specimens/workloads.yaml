# Valid manifests that between them reach every rule. The property tests start from these.
apiVersion: apps/v1
kind: Deployment
metadata: {name: containers, labels: {}, annotations: {empty: null}, creationTimestamp: null}
spec:
  selector: {matchLabels: {app: a}}
  minReadySeconds: 0
  template:
    metadata: {labels: {app: a}, creationTimestamp: null}
    spec:
      serviceAccount: old-spelling
      hostNetwork: true
      automountServiceAccountToken: false
      tolerations: []
      initContainers:
      - {name: sidecar, image: "registry.example:5000/side", restartPolicy: Always, startupProbe: {grpc: {port: 9}}}
      containers:
      - name: app
        image: app:1
        tty: false
        ports: [{containerPort: 80}, {containerPort: 53, protocol: UDP}]
        resources: {limits: {cpu: 0.5, memory: 1024Mi}, requests: {cpu: 0.0001, memory: 129e6}}
        securityContext: {privileged: false, runAsUser: 0, capabilities: {drop: []}}
        env:
        - {name: EMPTY, value: ""}
        - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
        - {name: CPU, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
        - {name: KEY, valueFrom: {secretKeyRef: {name: s, key: k, optional: false}}}
        envFrom: [{prefix: "", configMapRef: {name: c}}]
        livenessProbe: {httpGet: {port: http}, initialDelaySeconds: 0, timeoutSeconds: 0}
        readinessProbe: {exec: {command: [check, ""]}}
        lifecycle: {preStop: {httpGet: {port: 80}}, postStart: {exec: {command: [start]}}}
status: {}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: volumes}
spec:
  selector: {matchLabels: {app: a}}
  template:
    metadata: {labels: {app: a}}
    spec:
      containers: [{name: app, image: "<placeholder>", volumeMounts: [{name: bare, mountPath: /a, readOnly: false}]}]
      volumes:
      - {name: bare}
      - {name: null-source, emptyDir: null}
      - {name: sized, emptyDir: {medium: "", sizeLimit: 0.5Gi}}
      - {name: host, hostPath: {path: /tmp}}
      - {name: config, configMap: {name: c, items: [{key: k, path: p, mode: 0}]}}
      - {name: secret, secret: {secretName: s}}
      - {name: downward, downwardAPI: {items: [{path: n1, fieldRef: {fieldPath: metadata.name}}]}}
      - name: projected
        projected:
          sources:
          - serviceAccountToken: {path: token}
          - downwardAPI: {items: [{path: n1, fieldRef: {fieldPath: metadata.name}}]}
      - name: ephemeral
        ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}
      - {name: iscsi, iscsi: {targetPortal: "127.0.0.1", iqn: "iqn.2001-04.example.test:a"}}
      - {name: rbd, rbd: {monitors: ["127.0.0.1"], image: i}}
      - {name: azure, azureDisk: {diskName: d, diskURI: "https://disks.example/d"}}
      - {name: scale, scaleIO: {gateway: g, system: s, volumeName: v, secretRef: {name: s}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: claims}
spec:
  selector: {matchLabels: {app: a}}
  template:
    metadata: {labels: {app: a}}
    spec: {containers: [{name: app, image: "app:latest"}]}
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], storageClassName: "", resources: {requests: {storage: 1000M}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: named-strategy}
spec:
  replicas: 0
  serviceName: db
  updateStrategy: {type: RollingUpdate}
  persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}
  selector: {matchLabels: {app: a}}
  template:
    metadata: {labels: {app: a}}
    spec: {containers: [{name: app, image: "app@sha256:0000000000000000000000000000000000000000000000000000000000000000"}]}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: replicas}
spec:
  selector: {matchExpressions: [{key: set, operator: Exists, values: []}]}
  template:
    metadata: {labels: {set: a}}
    spec: {containers: [{name: app, image: Upper/Case}]}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: replicas}
spec:
  template:
    metadata: {labels: {controller: a}}
    spec: {containers: [{name: app, image: app}]}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: template}
template:
  spec: {containers: [{name: app, image: app}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: bare
  labels: {app: bare}
  annotations: {container.apparmor.security.beta.kubernetes.io/app: localhost/strict}
spec:
  hostNetwork: true
  tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists}]
  volumes: [{name: scratch}]
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {}}]
  initContainers: [{name: setup, image: setup, resources: {limits: {cpu: 2}}}]
  containers:
  - name: app
    image: app:1
    ports: [{containerPort: 8080}]
    resources: {limits: {cpu: 1, memory: 1Gi}, requests: {cpu: 100m}}
    volumeMounts: [{name: scratch, mountPath: /scratch}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: once}
spec:
  template:
    spec: {restartPolicy: Never, containers: [{name: app, image: app}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: indexed}
spec:
  completionMode: Indexed
  completions: 3
  backoffLimitPerIndex: 0
  podFailurePolicy:
    rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}]
  template:
    metadata: {labels: {app: indexed}}
    spec: {restartPolicy: Never, containers: [{name: app, image: app}]}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: yearly}
spec:
  schedule: "0 0 1 1 *"
  jobTemplate:
    spec:
      template:
        spec: {restartPolicy: OnFailure, containers: [{name: app, image: app}]}
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata: {name: first}
spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: absent}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: second}
spec:
  maxReplicas: 3
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: absent}
  behavior: {scaleDown: {stabilizationWindowSeconds: 0}}
  metrics: [{type: Pods, pods: {metric: {name: load}, target: {type: AverageValue, averageValue: 0.0005}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: budget}
spec: {maxUnavailable: 0, selector: {}}
