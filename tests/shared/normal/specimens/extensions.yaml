# Nothing here matches a real request or names a reachable backend, so each is safe to create.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: specimen}
webhooks:
- name: specimen.example.test
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {namespace: default, name: absent}, caBundle: ""}
  rules: [{operations: [CREATE], apiGroups: [absent.example.test], apiVersions: [v1], resources: [things]}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: specimen}
webhooks:
- name: specimen.example.test
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {url: "https://127.0.0.1:1/"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: specimen}
spec:
  matchConstraints:
    resourceRules: [{operations: [CREATE], apiGroups: [absent.example.test], apiVersions: [v1], resources: [things]}]
  validations: [{expression: "true", message: ""}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: specimen}
spec: {policyName: specimen, validationActions: [Audit], matchResources: {}}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.specimen.example.test}
spec:
  group: specimen.example.test
  version: v1
  groupPriorityMinimum: 100
  versionPriority: 100
  insecureSkipTLSVerify: false
  service: {namespace: default, name: absent}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: specimens.example.test}
spec:
  group: example.test
  scope: Namespaced
  names: {kind: Specimen, plural: specimens, shortNames: []}
  preserveUnknownFields: false
  versions:
  - name: v1
    served: true
    storage: true
    deprecated: false
    subresources: {status: {}}
    additionalPrinterColumns: [{name: Size, type: integer, jsonPath: .spec.size, priority: 0}]
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            default: {}
            required: []
            properties:
              size: {type: integer, default: 0, minimum: 0.0, maximum: 10.5, exclusiveMinimum: false}
              mode: {type: string, default: fast, enum: [fast, ""], description: ""}
              note: {type: string}
              maybe: {type: string, nullable: true, default: something}
              free: {type: object, x-kubernetes-preserve-unknown-fields: true}
              open: {type: object, additionalProperties: true}
              port: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}
              steps:
                type: array
                items: {type: object, default: {}, nullable: false, properties: {retries: {type: integer, default: 3}}}
              routes:
                type: object
                additionalProperties: {type: object, nullable: false, properties: {weight: {type: integer, default: 1}}}
              pod: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
