"""Valid objects of the kinds that no webhook is ever shown. Their fields are tried by plain dry runs."""

from trimtab.fields.objects import Object

_RULE = {
    "operations": ["CREATE"],
    "apiGroups": ["seed.example"],
    "apiVersions": ["v1"],
    "resources": ["seeds"],
}
_NAMED_EXPRESSIONS = [{"name": "seed", "expression": "true"}]
_WEBHOOKS = [
    {
        "name": "seed.trimtab.dev",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": "default", "name": "seed"}},
        "rules": [_RULE],
        "matchConditions": _NAMED_EXPRESSIONS,
    }
]

SEEDS: dict[str, Object] = {
    "MutatingWebhookConfiguration": {"webhooks": _WEBHOOKS},
    "ValidatingWebhookConfiguration": {"webhooks": _WEBHOOKS},
    "ValidatingAdmissionPolicy": {
        "spec": {
            "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
            "matchConstraints": {"resourceRules": [_RULE], "excludeResourceRules": [_RULE]},
            "matchConditions": _NAMED_EXPRESSIONS,
            "variables": _NAMED_EXPRESSIONS,
            "validations": [{"expression": "true"}],
            "auditAnnotations": [{"key": "seed", "valueExpression": "'seed'"}],
        }
    },
    "ValidatingAdmissionPolicyBinding": {
        "spec": {
            "policyName": "seed",
            "validationActions": ["Audit"],
            "paramRef": {"selector": {}, "parameterNotFoundAction": "Allow"},
            "matchResources": {"resourceRules": [_RULE], "excludeResourceRules": [_RULE]},
        }
    },
}
