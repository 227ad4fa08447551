apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: renders.trimtab.dev
  annotations:
    trimtab.dev/schema: "3"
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
              anyOf: [{required: [resources]}, {required: [packedResources]}, {required: [helmRelease]}]
              x-kubernetes-validations:
                - rule: >-
                    has(self.helmRelease) == has(oldSelf.helmRelease)
                    && (!has(self.helmRelease) || self.helmRelease == oldSelf.helmRelease)
                  message: helmRelease cannot change. Run trimtab release on this Render, and make another.
                - rule: has(self.helmRelease) || !has(self.ignore)
                  message: ignore is for helmRelease. Annotate a listed manifest with trimtab.dev/ignore.
              properties:
                helmRelease:
                  description: >-
                    In place of resources: the Helm release in this namespace whose deployed objects are kept
                    true between Helm's runs. They are never marked, pruned or recreated.
                  type: string
                  minLength: 1
                  maxLength: 53
                ignore:
                  description: The objects and fields of the Helm release that are left alone.
                  type: array
                  x-kubernetes-list-type: atomic
                  maxItems: 1000
                  items:
                    description: Some objects, or some of their fields.
                    type: object
                    required: [kind]
                    properties:
                      kind: {description: "Their kind, such as Deployment.", type: string}
                      name: {description: "Without it, every object of the kind.", type: string}
                      fields:
                        description: As the lines of trimtab.dev/ignore. Without any, the whole object.
                        type: array
                        x-kubernetes-list-type: atomic
                        items: {description: "A path, or manager:NAME.", type: string}
                resources:
                  description: >-
                    Whole manifests, as their author wrote them. Only the values of Secrets are changed: they are sealed. A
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
                  description: In place of normalized, where that would not fit. The webhook sets this.
                  type: string
                superseded:
                  description: >-
                    Forms in force that are not in a RenderRevision yet, after an upgrade from a release that
                    kept them here. The webhook sets this.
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
                    The dropped children whose last listing the controller has not seen, as they were listed.
                    The webhook sets this.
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
                      confirm: {description: Pruning it needs approval., type: boolean}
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
                    Try a release by dry run first. If a child is refused, write and prune none, and keep the
                    last release true. If this is absent, only a first release that adopts nothing goes untried.
                  type: boolean
                pruneLimit:
                  description: >-
                    A release that prunes more children than this waits for `trimtab approve`. If this is absent,
                    one waits that prunes more than five and more than half, unless an operator controls the Render.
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
                release:
                  description: The latest release, and the RenderRevision that stores it.
                  type: object
                  required: [number, revision, generation, type, wasReady]
                  properties:
                    number: {description: "Counts the Render's releases, from 1.", type: integer}
                    revision: {description: The spec.generation of its RenderRevision., type: integer, format: int64}
                    generation:
                      description: The latest generation of the Render that is known to ask for that revision.
                      type: integer
                      format: int64
                    type:
                      description: Which hooks it runs. It is install, upgrade or rollback, or empty for none.
                      type: string
                    wasReady: {description: Whether it has ever been Ready., type: boolean}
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
                        description: Not used. Earlier releases of Trimtab wrote it.
                        type: string
                      revision:
                        description: The spec.generation of the RenderRevision that holds the child's form in force.
                        type: integer
                        format: int64
                      pruning:
                        description: The number of the release that has begun to prune it.
                        type: integer
                      refusedReplacement:
                        description: For the controller. Its replacement was refused, so it is not deleted again.
                        type: object
                        properties:
                          release: {description: The number of that release., type: integer}
                          message: {description: The API server's reason., type: string}
                      growsClaims:
                        description: For the controller. Its claims have yet to follow their grown template.
                        type: boolean
                      confirm:
                        description: The Render lists it as one whose pruning needs approval.
                        type: boolean
                      pruneLimit:
                        description: The Render's pruneLimit when it last listed the child.
                        type: integer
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
