"""What extends the API: CustomResourceDefinitions, APIServices, and Trimtab's own kinds."""

from trimtab import names
from trimtab.fields.objects import Object, dig
from trimtab.kinds.bundles import keep_bundle
from trimtab.kinds.fields import fill, fixed, inherit
from trimtab.kinds.kind import Health, Kind, Stage
from trimtab.kinds.status import UNOBSERVED, by_convention, condition, explain, failed, is_observed, when_true


def _default_definition(obj: Object) -> None:
    spec = obj["spec"]
    if kind := spec["names"]["kind"]:
        fill(spec["names"], singular=kind.lower(), listKind=f"{kind}List")
    fill(spec, conversion={"strategy": "None"})
    fill(dig(spec, "conversion", "webhook", "clientConfig", "service"), port=443)


def _definition_allocated(body: Object, live: Object) -> None:
    client = ("spec", "conversion", "webhook", "clientConfig")
    keep_bundle(dig(body, *client), dig(live, *client), of=body)


def _definition_health(live: Object) -> Health:
    if clash := condition(live, "NamesAccepted", "False"):
        return failed(explain(clash, "its names are taken"))
    return when_true(live, "Established")


def _api_service_allocated(body: Object, live: Object) -> None:
    # The server refuses a bundle where it would not use one.
    if dig(body, "spec", "service") is not None and not dig(body, "spec", "insecureSkipTLSVerify"):
        keep_bundle(body["spec"], live.get("spec"), of=body)


def _render_allocated(body: Object, live: Object) -> None:
    """What the webhook computed. It computes them again if the update changes their inputs."""
    for field in ("normalized", "packedNormalized", "superseded", "dropped", "digest"):
        if dig(body, "spec", field) is not None:  # as in an export
            del body["spec"][field]
        inherit(body, live, "spec", field)


def _render_health(live: Object) -> Health:
    # By convention alone, a Render that has no status yet would count as Ready.
    return by_convention(live) if is_observed(live) and condition(live, "Ready") else UNOBSERVED


KINDS = (
    Kind(
        group="apiextensions.k8s.io",
        name="CustomResourceDefinition",
        stage=Stage.DEFINITION,
        defaults=_default_definition,
        allocated=_definition_allocated,
        health=_definition_health,
        immutable=fixed("spec.group", "spec.scope", "spec.names.kind", "spec.names.plural"),
        precious=True,
    ),
    Kind(
        group="apiregistration.k8s.io",
        name="APIService",
        stage=Stage.INTERCEPTOR,
        defaults=lambda obj: fill(obj["spec"].get("service"), port=443),
        allocated=_api_service_allocated,
        health=lambda live: when_true(live, "Available"),
    ),
    Kind(group=names.GROUP, name=names.RENDER_KIND, allocated=_render_allocated, health=_render_health),
    Kind(group=names.GROUP, name=names.WORKLOAD_DEFAULTS_KIND, stage=Stage.DEFINITION),
)
