"""What routes and filters traffic, Services aside."""

from trimtab.fields.objects import Object
from trimtab.kinds.fields import each, fill, fixed, inherit_unwritten
from trimtab.kinds.kind import Kind, Stage

_GROUP = "networking.k8s.io"


def _default_policy(obj: Object) -> None:
    spec = obj["spec"]
    fill(spec, policyTypes=["Ingress", "Egress"] if "egress" in spec else ["Ingress"])
    for port in each([spec.get("ingress"), spec.get("egress")], "ports"):
        fill(port, protocol="TCP")


def _default_endpoints(obj: Object) -> None:
    for port in each(obj, "subsets", "ports"):
        fill(port, protocol="TCP")


def _default_slice(obj: Object) -> None:
    for port in each(obj, "ports"):
        fill(port, name="", protocol="TCP")
    for endpoint in each(obj, "endpoints"):
        endpoint.pop("deprecatedTopology", None)  # the v1 API ignores writes to it


KINDS = (
    # A policy goes in before the pods that it is to protect.
    Kind(
        group=_GROUP, name="NetworkPolicy", stage=Stage.SERVICE, defaults=_default_policy, grants_access=True
    ),
    Kind(
        group=_GROUP,
        name="Ingress",
        allocated=lambda body, live: inherit_unwritten(body, live, "spec", "ingressClassName"),
    ),
    Kind(
        group=_GROUP,
        name="IngressClass",
        stage=Stage.DEFINITION,
        defaults=lambda obj: fill(obj["spec"].get("parameters"), scope="Cluster"),
        immutable=fixed("spec.controller"),
    ),
    Kind(group=_GROUP, name="IPAddress", immutable=fixed("spec.parentRef")),
    Kind(group=_GROUP, name="ServiceCIDR", stage=Stage.DEFINITION),
    Kind(group="", name="Endpoints", stage=Stage.SERVICE, defaults=_default_endpoints),
    Kind(
        group="discovery.k8s.io",
        name="EndpointSlice",
        stage=Stage.SERVICE,
        defaults=_default_slice,
        immutable=fixed("addressType"),
    ),
)
