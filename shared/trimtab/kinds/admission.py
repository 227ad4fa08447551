"""Webhook configurations and admission policies."""

from trimtab.fields.objects import Object
from trimtab.kinds.bundles import keep_bundle
from trimtab.kinds.fields import each, fill
from trimtab.kinds.kind import Kind, Stage

_GROUP = "admissionregistration.k8s.io"


def _default_matching(match: Object | None) -> None:
    fill(match, matchPolicy="Equivalent", namespaceSelector={}, objectSelector={})


def _default_webhooks(obj: Object) -> None:
    for webhook in each(obj, "webhooks"):
        _default_matching(webhook)
        fill(webhook, failurePolicy="Fail", timeoutSeconds=10)
        fill(webhook["clientConfig"].get("service"), port=443)
        if obj["kind"] == "MutatingWebhookConfiguration":
            fill(webhook, reinvocationPolicy="Never")
        for rule in each(webhook, "rules"):
            fill(rule, scope="*")


def _keep_ca_bundles(body: Object, live: Object) -> None:
    injected = {webhook.get("name"): webhook.get("clientConfig") for webhook in each(live, "webhooks")}
    for webhook in each(body, "webhooks"):
        keep_bundle(webhook.get("clientConfig"), injected.get(webhook.get("name")), of=body)


def _default_resources(match: Object | None) -> None:
    _default_matching(match)
    for field in ("resourceRules", "excludeResourceRules"):
        for rule in each(match, field):
            fill(rule, scope="*")


def _default_policy(obj: Object) -> None:
    fill(obj["spec"], failurePolicy="Fail")
    _default_resources(obj["spec"].get("matchConstraints"))


KINDS = (
    *(
        Kind(
            group=_GROUP,
            name=name,
            stage=Stage.INTERCEPTOR,
            defaults=_default_webhooks,
            allocated=_keep_ca_bundles,
        )
        for name in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
    ),
    *(
        Kind(group=_GROUP, name=name, defaults=_default_policy)
        for name in ("MutatingAdmissionPolicy", "ValidatingAdmissionPolicy")
    ),
    *(
        Kind(
            group=_GROUP,
            name=name,
            stage=Stage.INTERCEPTOR,
            defaults=lambda obj: _default_resources(obj["spec"].get("matchResources")),
        )
        for name in ("MutatingAdmissionPolicyBinding", "ValidatingAdmissionPolicyBinding")
    ),
)
