"""Small inputs on which other tools have failed. Each file's `about` says how.

`resources` is a Render's first version and `then` its second. `immutable`: the second cannot be reached in place.
"""

from pathlib import Path

import pytest
import yaml

from tests.controller.actions import annotated, apply, assert_at_rest_everywhere, content, settle, uid_of
from tests.support import condition, eventually, observed, wait_ready

pytestmark = pytest.mark.long

CASES = {
    path.stem: yaml.safe_load(path.read_text()) for path in sorted(Path(__file__).parent.glob("cases/*.yaml"))
}


def assert_as_if_fresh(api, resources):
    for manifest in resources:
        twin = {
            **manifest,
            "metadata": {**manifest["metadata"], "name": f"{manifest['metadata']['name']}-twin"},
        }
        fresh, live = content(api.create(twin, dry_run=True)), content(api.get(manifest))
        for obj in (fresh, live):
            del obj["metadata"]["name"]
            if "aggregationRule" in obj:
                del obj["rules"]
            if obj["kind"] == "Job":
                obj["spec"]["template"]["metadata"] = sorted(obj["spec"]["template"]["metadata"])
            if obj["kind"] == "Deployment" and api.list("HorizontalPodAutoscaler"):
                del obj["spec"]["replicas"]
        assert live == fresh


@pytest.mark.parametrize("name", CASES)
def test_each_version_ends_as_a_fresh_create_would(sandbox, api, namespace, request, name):
    case = CASES[name]
    beyond_admin = case["resources"][0]["kind"] in ("ClusterRole", "ResourceQuota")
    options = {"serviceAccountName": request.getfixturevalue("deployer")} if beyond_admin else {}

    def reach(resources):
        render = settle(api, resources, **options)
        assert_as_if_fresh(api, resources)
        assert [
            entry for entry in render["status"]["resources"] if "admitted" in entry or "lastRepair" in entry
        ] == [
            entry
            for entry in render["status"]["resources"]
            if case.get("immutable") and "lastRepair" in entry
        ]
        sandbox.settle(namespace, seconds=0.3)
        requests = sandbox.requests(namespace)
        sandbox.settle(namespace, seconds=0.5)
        assert {each.resource for each in requests.writes()} <= {
            "renders/status",
            "renderrevisions",
            "events",
        }

    reach(case["resources"])
    if "then" not in case:
        return
    if not case.get("immutable"):
        reach(case["then"])
        assert len(api.get("Render", "app")["status"]["resources"]) == len(case["then"])
        return

    changed = case["then"][-1]
    before = api.get(changed)
    assert "cannot change in place" in blocked(api, apply(api, case["then"]))["message"]
    assert (uid_of(api, changed), content(api.get(changed))) == (before["metadata"]["uid"], content(before))

    allowed = [annotated(each, update="RecreateIfImmutable") for each in case["then"]]
    if changed["kind"] == "PersistentVolumeClaim":
        assert "never recreates" in blocked(api, apply(api, allowed))["message"]
        assert uid_of(api, changed) == before["metadata"]["uid"]
        sandbox.assert_at_rest(namespace, seconds=1)
    else:
        reach(allowed)
        assert uid_of(api, changed) != before["metadata"]["uid"]


def blocked(api, render):
    def stalled():
        live = observed(api, render)
        return condition(live, "Stalled")["status"] == "True" and live

    (entry,) = [each for each in eventually(stalled)["status"]["resources"] if each["state"] == "Blocked"]
    assert entry["reason"] == "Immutable"
    return entry


def test_the_autoscalers_count_outlasts_a_new_image(api):
    case = CASES["hpa-owns-replicas"]
    settle(api, case["resources"])
    eventually(lambda: api.get("Deployment", "app")["spec"]["replicas"] == 3)
    generation = api.get("Deployment", "app")["metadata"]["generation"]

    settle(api, case["then"])

    live = api.get("Deployment", "app")
    assert (live["spec"]["replicas"], live["metadata"]["generation"]) == (3, generation + 1)


def test_aggregated_rules_are_left_in_place(sandbox, api, namespace, deployer):
    aggregate, part = (annotated(each) for each in CASES["clusterrole-aggregated"]["resources"])
    for role in (aggregate, part):
        role["metadata"]["name"] += f"-{namespace}"
    render = settle(api, [aggregate, part], serviceAccountName=deployer)
    eventually(lambda: api.get(aggregate)["rules"])

    aggregate["metadata"]["labels"] = {"changed": "yes"}
    settle(api, [aggregate, part], serviceAccountName=deployer)

    assert api.get(aggregate)["rules"] == part["rules"]
    assert_at_rest_everywhere(sandbox, namespace, seconds=1)
    assert "lastRepair" not in wait_ready(api, render)["status"]["resources"][0]


def test_config_in_a_projected_volume_restarts_its_user(api):
    case, opted_in = CASES["config-in-projected-volume"], {"trimtab.dev/restart-on-change": "true"}
    settle(api, case["resources"], annotations=opted_in)
    settle(api, case["then"], annotations=opted_in)
    assert len(api.list("ReplicaSet")) == 2
