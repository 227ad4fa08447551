apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: renders.trimtab.dev
  annotations:
    trimtab.dev/schema: "2"
spec:
  group: trimtab.dev
  scope: Namespaced
  names:
    kind: Render
    listKind: RenderList
    plural: renders
    singular: render
    categories: [trimtab]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Mode
          type: string
          jsonPath: .spec.mode
        - name: Paused
          type: string
          jsonPath: .status.conditions[?(@.type=="Paused")].message
        - name: Suspended
          type: boolean
          jsonPath: .spec.suspend
          priority: 1
        - name: Reason
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
      schema:
        openAPIV3Schema:
          description: >-
            A Render is a list of manifests that Trimtab keeps true. It creates the objects, repairs their
            drift, and prunes those that the list drops.
          type: object
          required: [spec]
          properties:
            apiVersion:
              description: The group and version of this object's schema, trimtab.dev/v1.
              type: string
            kind:
              description: The kind of this object, Render.
              type: string
            metadata:
              type: object
            spec:
              description: The objects to keep, and how to keep them.
              type: object
              anyOf: [{required: [resources]}, {required: [packedResources]}]
              properties:
                resources:
                  description: >-
                    Whole manifests, as their author wrote them. Trimtab never changes this list. A
                    namespaced object that names no namespace goes into the Render's. The annotations
                    under trimtab.dev/ on a manifest say how to treat that object.
                  type: array
                  x-kubernetes-list-type: atomic
                  # Not embedded resources: the API server would refuse a bad one without saying which.
                  items:
                    description: One manifest, with apiVersion, kind and metadata.name.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                packedResources:
                  description: >-
                    In place of resources, for a large Render: that list as JSON, packed with xz and then
                    base64. `trimtab wrap` and `build_render` write it when the list would not fit.
                  type: string
                packedNormalized:
                  description: In place of normalized and superseded, where they would not fit. The webhook sets this.
                  type: string
                superseded:
                  description: >-
                    Earlier forms of changed resources, which are kept true while their successors are held
                    back. The webhook sets this.
                  type: array
                  x-kubernetes-list-type: atomic
                  items:
                    description: One earlier manifest and its normalized form.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                normalized:
                  description: >-
                    The resources in the same order, as the API server will store them. The webhook sets
                    this, whatever a client sends.
                  type: array
                  x-kubernetes-list-type: atomic
                  items:
                    description: One manifest in canonical form, with its defaults and restart stamps.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                digest:
                  description: >-
                    Ties normalized to the inputs that it was made from. The webhook sets this. A Render
                    whose digest does not match is sent through admission again before anything is written.
                  type: string
                dropped:
                  description: >-
                    The children that recent writes have dropped, as they were last listed, and under a prune
                    limit those that still wait. The webhook sets this. Only these, and those in the status, are ever pruned.
                  type: array
                  x-kubernetes-list-type: atomic
                  items:
                    description: One child, named as in the status.
                    type: object
                    required: [apiVersion, kind, name]
                    properties:
                      apiVersion: {description: The child's group and version., type: string}
                      kind: {description: The child's kind., type: string}
                      namespace: {description: The child's namespace., type: string}
                      name: {description: The child's name., type: string}
                      keep: {description: It was listed as one to keep., type: boolean}
                      shared: {description: It was listed as shared., type: boolean}
                      wave: {description: The wave that it was in., type: integer}
                      pruneLimit: {description: The limit before that write., type: integer}
                      generation: {description: The generation that dropped it., type: integer, format: int64}
                mode:
                  description: Enforce repairs drift. Report shows it in the status and writes no child.
                  type: string
                  enum: [Enforce, Report]
                  default: Enforce
                suspend:
                  description: While true, the controller neither checks nor writes the children.
                  type: boolean
                  default: false
                atomic:
                  description: >-
                    Try each changed child of a new generation by dry run first. If one is refused, write and
                    prune none, and keep the last release true.
                  type: boolean
                pruneLimit:
                  description: Pruning more children than this waits for `trimtab approve`.
                  type: integer
                  minimum: 0
                adopt:
                  description: Take over listed objects that already exist and that nothing else controls.
                  type: boolean
                  default: false
                serviceAccountName:
                  description: >-
                    The ServiceAccount of the Render's namespace as which the children are written. Without
                    one, they are written with the rights of the admin role, inside that namespace only.
                  type: string
                  maxLength: 253
                  pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$'
            status:
              description: What the controller last found.
              type: object
              # kstatus reads an object with no observedGeneration as finished.
              default:
                observedGeneration: -1
              properties:
                observedGeneration:
                  description: The generation that this status describes, or -1 before the first pass.
                  type: integer
                  format: int64
                conditions:
                  description: Ready, Reconciling and Stalled, as kstatus reads them, and Paused during a pause.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    description: One aspect of the Render's state.
                    type: object
                    required: [type, status]
                    properties:
                      type:
                        description: Ready, Reconciling, Stalled or Paused.
                        type: string
                      status:
                        description: Whether the condition holds.
                        type: string
                        enum: ["True", "False", Unknown]
                      reason:
                        description: The cause, as one word for programs.
                        type: string
                      message:
                        description: The cause, as a sentence for people.
                        type: string
                      lastTransitionTime:
                        description: When the status last changed.
                        type: string
                        format: date-time
                      observedGeneration:
                        description: The generation that this condition describes.
                        type: integer
                        format: int64
                resources:
                  description: The inventory, with one entry for each child.
                  type: array
                  x-kubernetes-list-type: atomic
                  items:
                    description: One child, and how it stands.
                    type: object
                    required: [apiVersion, kind, name]
                    properties:
                      apiVersion:
                        description: The child's group and version.
                        type: string
                      kind:
                        description: The child's kind.
                        type: string
                      namespace:
                        description: The child's namespace. A cluster-scoped child has none.
                        type: string
                      name:
                        description: The child's name.
                        type: string
                      uid:
                        description: The UID of the live object.
                        type: string
                      state:
                        description: >-
                          Ready; Progressing; Drifted (in Report mode, or paused); Deferred (shared, and
                          another Render enforces it); Blocked (needs a person); Contested (another writer
                          keeps changing it); or Failed (the object itself failed).
                        type: string
                        enum: [Ready, Progressing, Drifted, Deferred, Blocked, Contested, Failed]
                      reason:
                        description: The cause of the state, as one word for programs.
                        type: string
                      message:
                        description: The cause of the state, and what to do about it.
                        type: string
                      drift:
                        description: The fields in which the live object differs now.
                        type: array
                        x-kubernetes-list-type: atomic
                        items: &field
                          description: One field. Its values are never recorded.
                          type: object
                          properties:
                            path:
                              description: The field's path, in the form that trimtab.dev/ignore takes.
                              type: string
                            manager:
                              description: The field manager that last wrote it, if that is known.
                              type: string
                      lastRepair:
                        description: The latest drift that the controller reverted.
                        type: object
                        properties:
                          time:
                            description: When it was reverted.
                            type: string
                            format: date-time
                          drift:
                            description: The fields that had changed.
                            type: array
                            x-kubernetes-list-type: atomic
                            items: *field
                      values:
                        description: The values that the manifest names in trimtab.dev/report, by path.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      replicas:
                        description: For the controller. The count that a child starts with once it is recreated.
                        type: integer
                      applied:
                        description: For the controller. A digest of the form that it last wrote.
                        type: string
                      admitted:
                        description: >-
                          For the controller. Digests of what the API server and other webhooks changed in
                          that form, which therefore is not drift.
                        type: string
                      kept:
                        description: The first of the fields that are left to other writers, and whose each is.
                        type: array
                        x-kubernetes-list-type: atomic
                        items: *field
                      others:
                        description: For the controller. By field manager, digests of the fields left to it.
                        type: object
                        additionalProperties:
                          type: string
                      outline:
                        description: For the controller. Digests of the parts of the form that it last wrote.
                        type: string
                      stamps:
                        description: For the controller. Digests of the restarts that it has dealt with.
                        type: string
                      server:
                        description: For the controller. A digest of the server version and CRD that admitted it.
                        type: string
                      stopped:
                        description: For the controller. The form that it last wrote asked for zero replicas.
                        type: boolean
                      finished:
                        description: >-
                          Ready or Failed, once the child has run to its end and will remove itself. It is
                          then not created again.
                        type: string
                      keep:
                        description: It is not pruned, whatever the marks on the object say.
                        type: boolean
                      shared:
                        description: The Render lists it as shared, and prunes it if it is the last to leave.
                        type: boolean
                      wave:
                        description: The wave that the Render lists it in, if that is not 0.
                        type: integer
