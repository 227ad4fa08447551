"""The restarter under load, across restarts and among replicas."""

from tests.support import build, eventually
from tests.webhook.restarter.workloads import (
    KINDS,
    env_from,
    following,
    let_the_restarter_catch_up,
    rollouts,
    wait_rollouts,
)
from trimtab import names
from trimtab.fields.times import parse_time
from trimtab_webhook.restarter.schedule import BURST, RESTARTS_PER_SECOND


def holder(api):
    return api.get("Lease", names.RESTARTER, names.DEFAULT_NAMESPACE)["spec"].get("holderIdentity")


def test_fifty_workloads_of_one_config_map_restart_once_each_at_a_pace(api):
    config = api.create(build.config_map())
    for number in range(50):
        api.create(following("CronJob", f"web-{number}"))
    api.patch(config, {"data": {"key": "new"}})
    eventually(lambda: len(api.events(reason="ConfigChanged")) >= 50, interval=1)

    assert [workload["metadata"]["generation"] for workload in api.list("CronJob")] == [2] * 50
    times = [parse_time(event["lastTimestamp"]) for event in api.events(reason="ConfigChanged")]
    # Half of what the pace demands: an Event is timed by the answer, and the first may have been slow.
    assert (max(times) - min(times)).total_seconds() >= (50 - BURST) / RESTARTS_PER_SECOND / 2


def test_a_restart_of_trimtab_restarts_only_what_changed_meanwhile(api, sandbox):
    api.create(build.config_map())
    changing = api.create(build.config_map("changing"))
    same = [api.create(following(kind, "same")) for kind in KINDS]
    stale = [api.create(following(kind, "stale", container=env_from("changing"))) for kind in KINDS]
    sandbox.webhook.stop()
    api.patch(changing, {"data": {"key": "new"}})
    unseen = api.create(following(name="made-meanwhile"))
    sandbox.webhook.start()

    wait_rollouts(api, stale, 1)
    eventually(lambda: api.get(unseen)["metadata"]["annotations"][names.CONFIG_DIGEST])
    let_the_restarter_catch_up(api)
    assert [rollouts(api, workload) for workload in [*same, unseen, *stale]] == [0] * 5 + [1] * 4


def test_another_replica_takes_over_when_the_restarter_stops(api, sandbox):
    config, workload = api.create(build.config_map()), api.create(following())
    first = eventually(lambda: holder(api))
    other = sandbox.another(sandbox.webhook)
    sandbox.webhook.restart()
    eventually(lambda: holder(api) not in (None, first))

    api.patch(config, {"data": {"key": "new"}})
    eventually(lambda: api.events(reason="ConfigChanged"))
    restarts = [
        it.metric("trimtab_config_restarts_total", result="restarted") for it in (sandbox.webhook, other)
    ]
    assert sorted(restarts) == [0, 1]
    assert rollouts(api, workload) == 1


def test_a_workload_that_admission_does_not_reach_is_reported_until_it_does(api):
    namespace = build.manifest("v1", "Namespace", api.namespace)
    config, workload = api.create(build.config_map()), api.create(following())
    api.patch(namespace, {"metadata": {"labels": {names.ADMISSION: "disabled"}}})
    api.patch(config, {"data": {"key": "new"}})
    (warning,) = eventually(lambda: api.events(reason="ConfigNotFollowed"))
    assert "admission did not stamp it" in warning["message"]
    assert rollouts(api, workload) == 0

    api.patch(namespace, {"metadata": {"labels": {names.ADMISSION: None}}})
    wait_rollouts(api, [workload], 1)
