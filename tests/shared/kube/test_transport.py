from contextlib import aclosing

import pytest

from tests.support import build, eventually
from trimtab.fields.encoding import TooDeep, dumps
from trimtab.kube import CONFIG_MAPS, NAMESPACES, ApiError, Cache, transport


def test_a_throttled_write_waits_as_long_as_it_is_told_and_then_succeeds(loop, client, admin, proxy):
    proxy.refuse(429, retry_after=2, times=1)
    loop.run(client.create(CONFIG_MAPS, build.config_map(namespace=admin.namespace)))
    first, second = proxy.requests
    assert second.time - first.time >= 2


@pytest.mark.parametrize(("retry_after", "attempts"), [(0, 5), (120, 1)])
def test_lasting_throttling_is_left_to_the_caller(loop, client, proxy, retry_after, attempts):
    fault = proxy.refuse(429, retry_after=retry_after)
    with pytest.raises(ApiError) as caught:
        loop.run(client.get(NAMESPACES, "", "default"))
    assert (caught.value.transient, caught.value.retry_after, fault.hits) == (True, retry_after, attempts)


def test_a_create_whose_answer_is_lost_is_not_sent_twice(loop, client, admin, proxy):
    proxy.drop(delivered=True, times=1)
    with pytest.raises(ApiError) as caught:
        loop.run(client.create(CONFIG_MAPS, build.config_map(namespace=admin.namespace)))
    assert (caught.value.status, caught.value.transient) == (0, True)
    assert len(proxy.requests) == 1
    assert admin.get("ConfigMap", "config")


def test_a_request_that_is_never_answered_times_out(loop, client, proxy, monkeypatch):
    monkeypatch.setattr(transport, "REQUEST_SECONDS", 0.3)
    proxy.hang()
    with pytest.raises(ApiError, match="get Namespace/default: no answer: timed out"):
        loop.run(client.get(NAMESPACES, "", "default"))


def test_a_success_that_is_not_json_is_no_answer(loop, client, proxy):
    proxy.refuse(200)
    with pytest.raises(ApiError, match="unreadable"):
        loop.run(client.get(NAMESPACES, "", "default"))


def test_many_watches_leave_room_for_requests(loop, client, admin, proxy):
    for _ in range(120):
        loop.start(Cache(client, CONFIG_MAPS, namespace=admin.namespace, watch_seconds=600).run())
    eventually(lambda: proxy.watching() == 120)
    assert loop.run(client.get(NAMESPACES, "", "default"))


@pytest.mark.parametrize("depth", [300, 9_900])
def test_a_deeply_nested_object_hides_no_other(loop, client, admin, depth):
    async def first_two(events):
        async with aclosing(events):
            return [(await anext(events))[1] for _ in range(2)]

    kind, group = "Well", f"depth-{depth}.test"
    admin.define(build.crd(kind, group))
    wells = loop.run(client.resource(f"{group}/v1", kind))
    everything = {"selector": "", "field_selector": "", "metadata_only": False}
    [(since, _)] = loop.collect(client.pages(wells, admin.namespace, **everything))
    path = f"/apis/{group}/v1/namespaces/{admin.namespace}/wells"
    try:
        for name, value in (("deep", "[" * depth + "]" * depth), ("plain", "1")):
            text = dumps(build.manifest(wells.api_version, kind, name, spec={"value": "VALUE"})).decode()
            admin.plane.kubectl("create", f"--raw={path}", "-f-", stdin=text.replace('"VALUE"', value))
        listed = loop.collect(client.list(wells, admin.namespace))
        watched = loop.run(
            first_two(client.watch(wells, admin.namespace, since=since, seconds=60, **everything))
        )
    finally:
        admin.delete("CustomResourceDefinition", f"wells.{group}")
    for deep, plain in (listed, watched):
        assert (deep["metadata"]["name"], plain["spec"]) == ("deep", {"value": 1})
        with pytest.raises(TooDeep):  # what was cut off can never be written back
            dumps(deep)
