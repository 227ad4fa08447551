import asyncio
import time

import pytest

from tests.support import build, consistently, eventually
from trimtab.kube import CONFIG_MAPS, ApiError, LeaseLost, LeaseTiming, lead

PATIENT = LeaseTiming(duration=600, deadline=300, interval=0.2)  # no test lasts until this one runs out
BRIEF = LeaseTiming(duration=5, deadline=3, interval=0.2)


@pytest.fixture
def story():
    return []


@pytest.fixture
def stand(loop, admin, story):
    def candidate(name, client, timing):
        async def work():
            story.append(f"{name} starts")
            try:
                await asyncio.Event().wait()
            finally:
                story.append(f"{name} stops")

        return loop.start(lead(client, admin.namespace, "lease", work, timing=timing))

    return candidate


def test_one_of_many_leads_and_hands_over_when_it_is_stopped(stand, client, story):
    candidates = {name: stand(name, client, PATIENT) for name in "abc"}
    leader = eventually(lambda: story)[0][0]
    consistently(lambda: len(story) == 1, seconds=1)
    candidates[leader].cancel()
    eventually(lambda: len(story) == 3)
    assert story[1] == f"{leader} stops"
    assert story[2].endswith("starts")


def test_a_leader_that_is_cut_off_stops_before_the_next_starts(
    stand, loop, client, control_plane, proxy, story
):
    first = stand("a", client, BRIEF)
    eventually(lambda: story)
    stand("b", loop.connect(control_plane.kubeconfig), BRIEF)
    proxy.hang()
    with pytest.raises(LeaseLost, match="could not be renewed"):
        first.result(90)
    eventually(lambda: story == ["a starts", "a stops", "b starts"])


@pytest.mark.parametrize("taken", [True, False], ids=["taken over", "deleted"])
def test_a_leader_stops_once_the_lease_is_no_longer_its_own(stand, client, admin, story, taken):
    leader = stand("a", client, PATIENT)
    eventually(lambda: story)
    lease = admin.get("Lease", "lease")
    if taken:
        admin.patch(lease, {"spec": {"holderIdentity": "other"}})
    else:
        admin.delete(lease)
    with pytest.raises(LeaseLost):
        leader.result(90)
    assert story == ["a starts", "a stops"]
    after = admin.get(lease)
    assert (after and after["spec"]["holderIdentity"]) == ("other" if taken else None)


def test_a_lost_answer_or_a_passing_error_does_not_cost_the_lease(stand, client, admin, proxy, story):
    stand("a", client, PATIENT)
    eventually(lambda: story)
    proxy.drop(delivered=True, method="PUT", times=2)
    last = proxy.refuse(500, method="PUT", times=2)
    eventually(lambda: last.hits == 2)
    renewed = admin.get("Lease", "lease")["spec"]["renewTime"]
    eventually(lambda: admin.get("Lease", "lease")["spec"]["renewTime"] != renewed)
    assert story == ["a starts"]


def test_a_leader_that_was_frozen_past_its_lease_writes_nothing_on_waking(loop, client, admin, proxy):
    errors = []

    async def work():
        time.sleep(BRIEF.deadline)  # noqa: ASYNC251 - the whole event loop stands still, as under SIGSTOP
        try:
            await client.create(CONFIG_MAPS, build.config_map(namespace=admin.namespace))
        except ApiError as error:
            errors.append(str(error))
        await asyncio.Event().wait()

    with pytest.raises(LeaseLost):
        loop.run(lead(client, admin.namespace, "lease", work, timing=BRIEF))
    assert errors == ["create ConfigMap/config: no answer: not sent, because this process no longer leads"]
    assert not any("configmaps" in request.path for request in proxy.requests)


def test_work_that_fails_releases_the_lease(loop, client, admin):
    async def work():
        raise RuntimeError("broken")

    with pytest.raises(RuntimeError, match="broken"):
        loop.run(lead(client, admin.namespace, "lease", work, timing=PATIENT))
    assert "holderIdentity" not in admin.get("Lease", "lease")["spec"]


def test_a_leader_writes_nothing_once_a_restore_is_noticed_and_leads_afresh(loop, client, admin):
    config = build.config_map(namespace=admin.namespace)

    async def stale():
        client.note_restore()  # as a cache does, ahead of the Lease's next renewal
        with pytest.raises(ApiError, match="no longer leads"):
            await client.create(CONFIG_MAPS, config)
        await asyncio.Event().wait()

    with pytest.raises(LeaseLost, match="gone back"):
        loop.run(lead(client, admin.namespace, "lease", stale, timing=PATIENT))
    assert admin.get(config) is None
    loop.run(lead(client, admin.namespace, "lease", lambda: client.create(CONFIG_MAPS, config)))
    assert admin.get(config)
