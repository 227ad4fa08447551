"""What a Service keeps through a change, on the real server."""

from itertools import permutations

import pytest

from tests.shared.normal.oracle import body_for, differences
from tests.support import Refused, build
from trimtab.fields.changes import diff
from trimtab.kinds import kind_for
from trimtab.normal import normalize

SERVICE = kind_for("", "Service")
TYPES = {
    "ClusterIP": {"type": "ClusterIP"},
    "NodePort": {"type": "NodePort"},
    "LoadBalancer": {"type": "LoadBalancer"},
    "LocalLoadBalancer": {"type": "LoadBalancer", "externalTrafficPolicy": "Local"},
    "ExternalName": {"type": "ExternalName", "externalName": "db.example"},
}


def node_port(*ports):
    return build.service(spec={"type": "NodePort", "ports": list(ports)})


def node_ports(service):
    return [port["nodePort"] for port in service["spec"]["ports"]]


@pytest.mark.parametrize(("first", "second"), list(permutations(TYPES, 2)))
def test_after_a_change_of_type_it_equals_a_new_one(server, first, second):
    live, manifest = server.create(build.service(spec=TYPES[first])), build.service(spec=TYPES[second])
    body = body_for(manifest, live)
    assert SERVICE.immutable(body, live) == []
    updated = server.replace(body)
    assert differences(normalize(manifest, namespace=server.namespace), updated) == {}
    assert diff(updated, body_for(manifest, updated)) == []
    if "ExternalName" not in (first, second):
        assert updated["spec"]["clusterIP"] == live["spec"]["clusterIP"]


def test_ports_keep_their_node_ports_when_reordered_renamed_or_renumbered(server):
    live = server.create(node_port({"name": "a", "port": 1}, {"name": "b", "port": 2}))
    changed = node_port({"name": "renamed", "port": 2}, {"name": "a", "port": 3})
    assert node_ports(server.replace(body_for(changed, live))) == node_ports(live)[::-1]


def test_a_node_port_that_is_pinned_on_another_port_is_given_up(server):
    live = server.create(node_port({"name": "a", "port": 1}))
    [taken] = node_ports(live)
    changed = node_port({"name": "a", "port": 1}, {"name": "b", "port": 2, "nodePort": taken})
    first, second = node_ports(server.replace(body_for(changed, live)))
    assert first != taken == second


def test_being_headless_is_not_kept_as_if_it_were_allocated(server):
    live = server.create(build.service(spec={"clusterIP": "None"}))
    body = body_for(build.service(), live)
    assert "clusterIP" not in body["spec"]
    assert server.replace(body)["spec"]["clusterIP"] == "None"
    assert SERVICE.immutable(body, live) == SERVICE.sticky == [("spec", "clusterIP")]


def test_held_names_the_field_that_the_server_blames_on_a_replacement(server):
    live = server.create(node_port({"name": "a", "port": 1}))
    pinned = normalize(
        node_port({"name": "b", "port": 2}, {"name": "a", "port": 1, "nodePort": node_ports(live)[0]})
    )
    with pytest.raises(Refused) as refused:
        server.create(pinned, dry_run=True)
    assert SERVICE.held(pinned, live) == [cause["field"] for cause in refused.value.body["details"]["causes"]]


def test_only_a_newly_pinned_address_makes_recreating_it_unsafe():
    def pinned(address):
        return normalize(build.service(spec={"clusterIP": address}))

    live = pinned("127.96.0.5")
    assert "newly pinned" in SERVICE.recreate_hazard(pinned("127.96.0.6"), live)
    assert [SERVICE.recreate_hazard(pinned(address), live) for address in ("127.96.0.5", "None", "")] == [
        None
    ] * 3


def test_only_the_hash_of_argo_rollouts_counts_as_allocated_in_a_selector(server):
    live = server.create(build.service())
    live = server.patch(live, {"spec": {"selector": {"rollouts-pod-template-hash": "abc", "by": "hand"}}})
    assert [str(change) for change in diff(live, body_for(build.service(), live))] == ["spec.selector.by"]
