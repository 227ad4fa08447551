apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloaddefaults.trimtab.dev
  annotations:
    trimtab.dev/schema: "3"
spec:
  group: trimtab.dev
  scope: Cluster
  names:
    kind: WorkloadDefaults
    listKind: WorkloadDefaultsList
    plural: workloaddefaults
    singular: workloaddefaults
    categories: [trimtab]
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: Namespaces
          type: string
          jsonPath: .spec.namespaceSelector
        - name: Workloads
          type: string
          jsonPath: .spec.selector
        - name: Include-Owned
          type: boolean
          jsonPath: .spec.includeOwned
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: >-
            WorkloadDefaults fill in what a workload's pod template leaves out. They come in when a workload
            is created or its template changes anyway, so writing them restarts nothing.
          type: object
          required: [spec]
          properties:
            apiVersion:
              description: The group and version of this object's schema, trimtab.dev/v1.
              type: string
            kind:
              description: The kind of this object, WorkloadDefaults.
              type: string
            metadata:
              type: object
            spec:
              description: Which workloads get which values.
              type: object
              properties:
                namespaceSelector:
                  description: Selects namespaces by their labels. Empty or absent, it matches all.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties: &selector
                    matchLabels:
                      description: Labels that must all be present with these values.
                      type: object
                      additionalProperties: {type: string}
                    matchExpressions:
                      description: Requirements that must all hold.
                      type: array
                      items:
                        description: One requirement on a label.
                        type: object
                        required: [key, operator]
                        properties:
                          key:
                            description: The label's key.
                            type: string
                          operator:
                            description: How the label relates to the values.
                            type: string
                            enum: [In, NotIn, Exists, DoesNotExist]
                          values:
                            description: At least one for In and NotIn; none for Exists and DoesNotExist.
                            type: array
                            items: {type: string}
                selector:
                  description: Selects workloads by their own labels. Empty or absent, it matches all.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties: *selector
                applyTo:
                  description: >-
                    Templates, the default, fills the pod templates of workloads. Pods fills pods as they are
                    created, in namespaces labelled trimtab.dev/pod-defaults=enabled, and `selector` then
                    looks at the pod's labels.
                  type: string
                  enum: [Templates, Pods]
                includeOwned:
                  description: Also fill in workloads that another operator controls.
                  type: boolean
                  default: false
                # Kubernetes' own types are left open here, so that they follow the server's version.
                # The webhook checks them.
                pod:
                  description: Values for the pod template.
                  type: object
                  properties:
                    labels:
                      description: Labels of the pods.
                      type: object
                      additionalProperties: {type: string}
                    annotations:
                      description: Annotations of the pods.
                      type: object
                      additionalProperties: {type: string}
                    imagePullSecrets:
                      description: Secrets of the workload's namespace with which to pull images.
                      type: array
                      items:
                        description: A reference to one Secret.
                        type: object
                        required: [name]
                        properties:
                          name:
                            description: The Secret's name.
                            type: string
                    tolerations:
                      description: Tolerations of the pods.
                      type: array
                      items:
                        description: One toleration, as in a Pod's spec.tolerations.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    nodeSelector:
                      description: Labels that a node must have to run the pods.
                      type: object
                      additionalProperties: {type: string}
                    serviceAccountName:
                      description: The ServiceAccount as which the pods run.
                      type: string
                    priorityClassName:
                      description: The PriorityClass of the pods.
                      type: string
                    securityContext:
                      description: Fields of the pods' security context, as in a Pod's spec.securityContext.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                container:
                  description: Values for each container.
                  type: object
                  properties:
                    resources:
                      description: Requests and limits, as in a container's resources.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    env:
                      description: Environment variables, for a container that has none of the same name.
                      type: array
                      items:
                        description: One variable, as in a container's env.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    securityContext:
                      description: Fields of the security context, as in a container's securityContext.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
