apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: renderrevisions.trimtab.dev
  annotations:
    trimtab.dev/schema: "2"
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
            One past release of a Render, for `trimtab history` and `trimtab rollback`. The controller writes
            it, and it is deleted with its Render.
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
                digest:
                  description: A digest of the manifests, which tells one release from another.
                  type: string
                outcome:
                  description: Ready if it ever was, and otherwise how it stood when it was replaced.
                  type: string
                message:
                  description: The message of the Ready condition at that time.
                  type: string
                time:
                  description: When it became Ready, or was replaced.
                  type: string
                  format: date-time
                settings:
                  description: The Render's own settings, which a rollback brings back if it has lost them.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                resources:
                  description: The manifests, as their author wrote them.
                  type: array
                  x-kubernetes-list-type: atomic
                  items:
                    description: One manifest.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                packedResources:
                  description: In place of resources, packed as in a large Render.
                  type: string
