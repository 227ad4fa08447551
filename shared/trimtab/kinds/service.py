"""Services: the kind with the most that is allocated, and what may be kept depends on its type."""

from collections.abc import Sequence

from trimtab.fields.managers import Owners
from trimtab.fields.objects import Object, dig, ensure
from trimtab.kinds.fields import changed, each, fill, inherit, inherit_unwritten
from trimtab.kinds.kind import Fields, Health, Kind, Stage
from trimtab.kinds.status import READY
from trimtab.names import State

_HEADLESS = "None"
_ALLOCATES = "allocateLoadBalancerNodePorts"
_ROLLOUT_HASH = "rollouts-pod-template-hash"


def _default(obj: Object) -> None:
    spec = obj["spec"]
    fill(spec, type="ClusterIP", sessionAffinity="None")
    if spec["sessionAffinity"] == "None":
        spec.pop("sessionAffinityConfig", None)
    elif spec["sessionAffinity"] == "ClientIP":
        fill(ensure(spec, "sessionAffinityConfig", "clientIP"), timeoutSeconds=10800)
    for port in spec.get("ports", ()):
        fill(port, protocol="TCP")
        port["targetPort"] = port["targetPort"] or port["port"]

    if spec["type"] == "ExternalName":
        spec.pop("internalTrafficPolicy", None)
        return
    fill(spec, internalTrafficPolicy="Cluster")
    if _has_node_ports(spec) or "externalIPs" in spec:
        fill(spec, externalTrafficPolicy="Cluster")
    if spec["type"] == "LoadBalancer":
        fill(spec, allocateLoadBalancerNodePorts=True)
    if "clusterIP" in spec:
        fill(spec, clusterIPs=[spec["clusterIP"]])
    unbound = spec.get("clusterIP") == _HEADLESS and "selector" not in spec
    fill(spec, ipFamilyPolicy="RequireDualStack" if unbound else "SingleStack")


def _has_node_ports(spec: Object) -> bool:
    return spec.get("type") in ("NodePort", "LoadBalancer")


def _allocated(body: Object, live: Object) -> None:
    spec, live_spec = ensure(body, "spec"), live.get("spec") or {}
    if "selector" in spec:
        inherit(spec, live_spec, "selector", _ROLLOUT_HASH)
    if spec.get("type") == "ExternalName":
        return
    _keep_addresses(spec, live_spec)
    if _has_node_ports(spec):
        _keep_node_ports(spec, _node_ports_in_use(spec, live))
    if spec.get("type") == "LoadBalancer":
        if spec.get("externalTrafficPolicy") == "Local":
            inherit(spec, live_spec, "healthCheckNodePort")
        # Load balancer controllers set their class by a webhook, on create only, and it cannot change.
        inherit_unwritten(body, live, "spec", "loadBalancerClass")


def _keep_addresses(spec: Object, live_spec: Object) -> None:
    lists = ["ipFamilies"]
    # `None` is the author's choice, not an allocation.
    if live_spec.get("clusterIP") != _HEADLESS:
        inherit(spec, live_spec, "clusterIP")
        lists.append("clusterIPs")
    families = 1 if spec.get("ipFamilyPolicy") == "SingleStack" else 2
    for field in lists:
        asked, given = spec.get(field, []), live_spec.get(field, [])[:families]
        if given and given[: len(asked)] == asked:
            spec[field] = given


def _node_ports_in_use(spec: Object, live: Object) -> list[Object]:
    """The live ports that have a node port. The write that turns their allocation off releases them."""
    ports = list(each(live, "spec", "ports"))
    if spec.get(_ALLOCATES) is False:
        if dig(live, "spec", _ALLOCATES) is not False:
            return []
        owners = Owners.of(live).at("spec", "ports")
        ports = [port for index, port in enumerate(ports) if not owners.at(index, "nodePort").naming]
    return [port for port in ports if "nodePort" in port]


def _keep_node_ports(spec: Object, given: list[Object]) -> None:
    """A port keeps the node port of the live one with its name, or failing that its number."""
    ports = spec.get("ports", ())
    numbers: dict[int, set[int]] = {}  # the numbers of the ports that pin each node port
    for port in ports:
        if "nodePort" in port:
            numbers.setdefault(port["nodePort"], set()).add(port["port"])
    for identity in (("name",), ("port", "protocol")):
        free = {tuple(map(old.get, identity)): old for old in reversed(given)}
        for port in ports:
            key = tuple(map(port.get, identity))
            # Ports of one number share a node port across protocols, so only then is a pinned one kept.
            if (
                "nodePort" not in port
                and key in free
                and numbers.get(free[key]["nodePort"], set()) <= {port["port"]}
            ):
                port["nodePort"] = free.pop(key)["nodePort"]
        given = list(free.values())


def _filled_in(live: Object) -> Sequence[Fields]:
    """Not its node ports: things outside the cluster come to depend on them."""
    return (
        () if dig(live, "spec", "clusterIP") == _HEADLESS else [("spec", "clusterIP"), ("spec", "clusterIPs")]
    )


def _immutable(body: Object, live: Object) -> Sequence[Fields]:
    types = {dig(body, "spec", "type"), dig(live, "spec", "type")}
    if "ExternalName" in types:
        return []
    fields = changed(body, live, "spec.clusterIP")
    if types == {"LoadBalancer"}:
        fields += changed(body, live, "spec.loadBalancerClass")
        if dig(body, "spec", "healthCheckNodePort") and dig(live, "spec", "healthCheckNodePort"):
            fields += changed(body, live, "spec.healthCheckNodePort")
    asked, given = dig(body, "spec", "ipFamilies"), dig(live, "spec", "ipFamilies")
    if asked and given and asked[0] != given[0] and dig(live, "spec", "clusterIP") != _HEADLESS:
        fields.append(("spec", "ipFamilies"))
    return fields


def _hazard(body: Object, live: Object) -> str | None:
    asked = {dig(body, "spec", "clusterIP"), *(dig(body, "spec", "clusterIPs") or ())} - {None, _HEADLESS}
    if asked.difference(dig(live, "spec", "clusterIPs") or ()):
        return (
            "no dry run can tell whether the newly pinned spec.clusterIP is free. "
            "Remove it from the manifest, or check the address and delete the Service yourself"
        )
    return None


def _held(body: Object, live: Object) -> Sequence[str]:
    taken = set(_node_ports(live).values())
    return [field for field, number in _node_ports(body).items() if number in taken]


def _node_ports(obj: Object) -> dict[str, int]:
    ports = enumerate(each(obj, "spec", "ports"))
    numbers = {f"spec.ports[{index}].nodePort": port.get("nodePort") for index, port in ports}
    numbers["spec.healthCheckNodePort"] = dig(obj, "spec", "healthCheckNodePort")
    return {field: number for field, number in numbers.items() if number}


def _health(live: Object) -> Health:
    # As in kstatus, it is Ready without an address: many clusters have nothing that would assign one.
    if dig(live, "spec", "type") == "LoadBalancer" and not dig(live, "status", "loadBalancer", "ingress"):
        return Health(State.READY, "its load balancer has no address yet")
    return READY


KINDS = (
    Kind(
        group="",
        name="Service",
        stage=Stage.SERVICE,
        defaults=_default,
        allocated=_allocated,
        filled_in=_filled_in,
        is_clusters_own=lambda key: (key.namespace, key.name) == ("default", "kubernetes"),
        health=_health,
        immutable=_immutable,
        sticky=[("spec", "clusterIP")],
        recreate_hazard=_hazard,
        held=_held,
    ),
)
