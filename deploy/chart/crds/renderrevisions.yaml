apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: renderrevisions.trimtab.dev
  annotations:
    trimtab.dev/schema: "3"
spec:
  group: trimtab.dev
  scope: Namespaced
  names:
    kind: RenderRevision
    listKind: RenderRevisionList
    plural: renderrevisions
    singular: renderrevision
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Render, type: string, jsonPath: .spec.render}
        - {name: Release, type: integer, jsonPath: .spec.number}
        - {name: Outcome, type: string, jsonPath: .spec.outcome}
        - {name: Recorded, type: date, jsonPath: .spec.time}
      schema:
        openAPIV3Schema:
          description: >-
            One revision of a Render. The controller stores it before it writes any of it, and keeps it while any
            of it is in force, and for `trimtab history` and `trimtab rollback`. It is deleted with its Render.
          type: object
          required: [spec]
          properties:
            apiVersion:
              description: The group and version of this object's schema, trimtab.dev/v1.
              type: string
            kind:
              description: The kind of this object, RenderRevision.
              type: string
            metadata:
              type: object
            spec:
              description: What the release held, and how it ended.
              type: object
              required: [render, number, digest, outcome, time]
              properties:
                render:
                  description: The name of its Render.
                  type: string
                number:
                  description: Counts the Render's releases, from 1.
                  type: integer
                generation:
                  description: The generation of the Render from which it was stored.
                  type: integer
                  format: int64
                type:
                  description: Whether the release is an install, an upgrade or a rollback.
                  type: string
                restartedAt:
                  description: The Render's trimtab.dev/restarted-at at that time.
                  type: string
                packedNormalized:
                  description: The normalized forms, packed as in a large Render.
                  type: string
                digest:
                  description: A digest of the manifests, which tells one release from another.
                  type: string
                outcome:
                  description: Current until it is replaced. Then Ready if it ever was, and otherwise how it stood.
                  type: string
                message:
                  description: The message of the Ready condition at that time.
                  type: string
                time:
                  description: When it was stored.
                  type: string
                  format: date-time
                settings:
                  description: The Render's own settings, which a rollback brings back if it has lost them.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                resources:
                  description: In place of packedResources, in a revision that holds no forms.
                  type: array
                  x-kubernetes-list-type: atomic
                  items:
                    description: One manifest.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                packedResources:
                  description: The manifests, packed as in a large Render.
                  type: string
