apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sites.example.trimtab.dev
spec:
  group: example.trimtab.dev
  scope: Namespaced
  names: {kind: Site, plural: sites}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [image]
              properties:
                image: {type: string}
                replicas: {type: integer, format: int32, minimum: 0, default: 1}
                imagePullSecrets:
                  type: array
                  items: {type: object, required: [name], properties: {name: {type: string}}}
                settings:
                  description: The site's environment. A change restarts it.
                  type: object
                  additionalProperties: {type: string}
                port:
                  description: With a port, the site gets a Service.
                  type: integer
                  minimum: 1
                  maximum: 65535
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
