import asyncio

import pytest

from tests.support import build, eventually
from trimtab.kube import DEPLOYMENTS, ApiError, Resource, UnknownKind, discovery

FAULTS = {
    "hangs": lambda proxy, path: proxy.hang(path=path),
    "500": lambda proxy, path: proxy.refuse(500, path=path),
    "503": lambda proxy, path: proxy.refuse(503, path=path),
    "is not JSON": lambda proxy, path: proxy.refuse(200, path=path),
}


@pytest.fixture(params=FAULTS)
def broken(request, proxy):
    """Breaks the group `batch`, as if it were an aggregated API."""
    return FAULTS[request.param](proxy, "^/apis/batch/")


def test_a_kind_is_found_once_its_definition_arrives(loop, client, admin):
    with pytest.raises(UnknownKind, match="Gauge"):
        loop.run(client.resource("discovery.test/v1", "Gauge"))
    admin.define(build.crd("Gauge", "discovery.test", scope="Cluster"))
    gauges = Resource("discovery.test", "v1", "Gauge", "gauges", False)
    assert loop.run(client.resource("discovery.test/v1", "Gauge")) == gauges
    eventually(lambda: gauges in loop.run(client.resources()))


def test_a_known_kind_costs_no_request(loop, client, proxy):
    assert [loop.run(client.resource("apps/v1", "Deployment")) for _ in range(2)] == [DEPLOYMENTS] * 2
    assert len(proxy.requests) == 1


@pytest.mark.parametrize("api_version", ["", "../v1", "v1/namespaces/default", "v1?x"])
def test_a_malformed_api_version_is_unknown_without_a_request(loop, client, proxy, api_version):
    with pytest.raises(UnknownKind):
        loop.run(client.resource(api_version, "Pod"))
    assert proxy.requests == []


def test_a_survey_gives_each_watchable_kind_in_its_preferred_version(loop, client):
    found = {resource.kind: resource for resource in loop.run(client.resources())}
    assert (found["Deployment"], found["Deployment"].short_names) == (DEPLOYMENTS, ("deploy",))
    assert found["HorizontalPodAutoscaler"].version == "v2"
    assert not {"Binding", "Scale"} & found.keys()


def test_a_broken_api_is_not_asked_on_behalf_of_others(loop, client, broken):
    assert DEPLOYMENTS in loop.run(client.resources())
    assert loop.run(client.resource_in_any_version("apps", "Deployment")) == DEPLOYMENTS
    assert loop.run(client.resource_in_any_version("absent.test", "Gauge")) is None
    assert broken.hits == 0


def test_a_kind_of_a_broken_api_is_not_taken_for_gone(loop, client, broken, monkeypatch):
    monkeypatch.setattr(discovery, "PATIENCE", 1)
    for question in (client.resource("batch/v1", "Job"), client.resource_in_any_version("batch", "Job")):
        with pytest.raises(ApiError) as caught:
            loop.run(question)
        assert caught.value.transient


def test_a_kind_is_gone_when_every_version_of_its_group_lacks_it(loop, client):
    assert loop.run(client.resource_in_any_version("autoscaling", "Gauge")) is None


def test_a_kind_is_found_in_one_version_while_another_is_broken(loop, client, proxy):
    proxy.refuse(500, path="^/apis/autoscaling/v2")
    assert loop.run(client.resource_in_any_version("autoscaling", "HorizontalPodAutoscaler")).version == "v1"


def test_a_registered_version_that_answers_404_proves_nothing(loop, client, proxy):
    proxy.refuse(404, path="^/apis/batch/")
    with pytest.raises(ApiError, match="registered, but not served"):
        loop.run(client.resource_in_any_version("batch", "Job"))


def test_callers_share_one_wait_for_an_api_that_hangs(loop, client, proxy, monkeypatch):
    async def crowd():
        questions = [client.resource("batch/v1", "Job") for _ in range(20)]
        return await asyncio.gather(*questions, return_exceptions=True)

    monkeypatch.setattr(discovery, "PATIENCE", 1)
    fault = proxy.hang(path="^/apis/batch/")
    assert {type(answer) for answer in loop.run(crowd())} == {ApiError}
    assert fault.hits == 1


def test_an_aggregated_api_without_its_server_is_in_doubt(loop, client, admin):
    service = {"namespace": admin.namespace, "name": "absent"}
    spec = {"group": "down.test", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
    registration = build.manifest(
        "apiregistration.k8s.io/v1", "APIService", "v1.down.test", spec={**spec, "service": service}
    )
    admin.create(registration)
    try:
        eventually(lambda: "down.test/v1" in admin.kubectl("get", "--raw=/apis").stdout)
        assert DEPLOYMENTS in loop.run(client.resources())
        with pytest.raises(ApiError, match="503"):
            loop.run(client.resource_in_any_version("down.test", "Gauge"))
    finally:
        admin.delete("APIService", "v1.down.test")
