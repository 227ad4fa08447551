apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: widgets
webhooks:
  - name: widgets.check.test
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: webhook, namespace: system, path: /validate}
    rules:
      - {apiGroups: [check.test], apiVersions: [v1], resources: [widgets], operations: [CREATE, UPDATE]}
