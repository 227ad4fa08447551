apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.check.test
spec:
  group: check.test
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [image]
              properties:
                image: {type: string}
                expose: {type: boolean}
                tlsSecret: {type: string}
                className: {type: string, enum: [theirs]}
                comment: {type: string}
                route: {type: string}
                settings:
                  type: object
                  additionalProperties: {type: string}
                  default: {mode: fast}
                zone:
                  type: string
                  default: a
                  x-kubernetes-validations: [{rule: self == oldSelf}]
                pod:
                  type: object
                  properties:
                    ticket: {type: string, pattern: '^[A-Z]{3}-[0-9]{4}$'}
                    pullSecret: {type: string}
                    tolerations:
                      type: array
                      items:
                        type: object
                        properties:
                          key: {type: string}
                          operator: {type: string}
                          value: {type: string}
                          effect: {type: string}
                          tolerationSeconds: {type: integer}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: routes.check.test
spec:
  group: check.test
  scope: Namespaced
  names: {kind: Route, plural: routes}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                balancing: {type: string, default: random}
                host: {type: string}
---
apiVersion: check.test/v1
kind: Widget
metadata:
  name: w
spec:
  image: widget:1
  route: front
  pod: {}
