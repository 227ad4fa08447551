apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: models.check.test
spec:
  group: check.test
  scope: Namespaced
  names: {kind: Model, plural: models}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: check.test/v1
kind: Model
metadata:
  name: m
