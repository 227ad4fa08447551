"""Workloads that CRDs define. No controller of theirs runs here, so these tests look at what is written."""

import pytest

from tests.support import build, eventually, wait_ready
from tests.webhook.restarter.workloads import OPTED_IN, env_from, let_the_restarter_catch_up
from trimtab import names
from trimtab.admission.loops import REASON
from trimtab.fields.objects import annotations_of

pytestmark = pytest.mark.usefixtures("restarter")

ROLLOUT, CLONE_SET = build.crd("Rollout", "argoproj.io"), build.crd("CloneSet", "apps.kruise.io")
STAMP = {names.KUBECTL_RESTARTED_AT: "2026-01-05T10:00:00Z"}


@pytest.fixture
def define(api):
    """Installs CRDs for one test."""
    defined = []
    yield lambda *crds: defined.extend(map(api.define, crds))
    for crd in defined:
        remove(api, crd)


def remove(api, crd):
    api.delete(crd, missing_ok=True)
    eventually(lambda: not api.get(crd))


def custom(crd, name="web", **options):
    workload = build.deployment(name, **{"container": env_from(), "annotations": OPTED_IN, **options})
    return workload | {"apiVersion": f"{crd['spec']['group']}/v1", "kind": crd["spec"]["names"]["kind"]}


def stamps(api, workload):
    return annotations_of(build.template_of(api.get(workload)))


def wait_for_record(api, workload):
    name = f"trimtab-config-{api.get(workload)['metadata']['uid']}"
    eventually(lambda: api.get("ConfigMap", name, names.DEFAULT_NAMESPACE))


def test_each_kind_restarts_in_its_own_way_beside_a_malformed_one(api, define):
    define(ROLLOUT, CLONE_SET)
    config = api.create(build.config_map())
    in_place = {"updateStrategy": {"type": "InPlaceIfPossible"}}
    malformed = custom(CLONE_SET, "malformed")
    build.template_of(malformed)["metadata"]["annotations"] = ["a list"]
    _, rollout, clones, updated_in_place = (
        api.create(it)
        for it in (malformed, custom(ROLLOUT), custom(CLONE_SET), custom(CLONE_SET, "quick", spec=in_place))
    )
    wait_for_record(api, rollout)

    api.patch(config, {"data": {"key": "changed"}})

    eventually(lambda: api.get(rollout)["spec"]["restartAt"])
    assert build.template_of(api.get(rollout)) == build.template_of(rollout)
    eventually(lambda: stamps(api, clones) != annotations_of(build.template_of(clones)))
    (variable,) = eventually(
        lambda: build.template_of(api.get(updated_in_place))["spec"]["containers"][0]["env"]
    )
    assert variable["name"] == "TRIMTAB_RESTART"


def test_a_namespaces_opt_in_passes_over_a_clone_set_that_would_lose_its_claims(api, define):
    define(CLONE_SET)
    api.patch(build.manifest("v1", "Namespace", api.namespace), {"metadata": {"labels": OPTED_IN}})
    config, claims = (
        api.create(build.config_map()),
        {"volumeClaimTemplates": [{"metadata": {"name": "data"}}]},
    )
    with_claims = api.create(custom(CLONE_SET, "db", annotations={}, spec=claims), manager="operator")
    stateless = api.create(custom(CLONE_SET, annotations={}), manager="operator")
    wait_for_record(api, stateless)

    api.patch(config, {"data": {"key": "changed"}})

    eventually(lambda: stamps(api, stateless))
    let_the_restarter_catch_up(api)
    assert stamps(api, with_claims) == {}


def test_a_kind_is_followed_again_when_its_crd_returns(api, define):
    config = api.create(build.config_map())
    for value in "12":
        define(ROLLOUT)
        rollout = api.create(custom(ROLLOUT, f"web-{value}"))
        wait_for_record(api, rollout)
        api.patch(config, {"data": {"key": value}})
        eventually(lambda rollout=rollout: api.get(rollout)["spec"]["restartAt"])
        remove(api, ROLLOUT)


def test_the_radar_reports_an_operator_that_keeps_dropping_a_restart(api, define):
    define(ROLLOUT)
    rollout = custom(ROLLOUT, annotations={})
    api.create(rollout)
    api.patch(rollout, {"spec": {"restartAt": STAMP[names.KUBECTL_RESTARTED_AT]}})

    def is_reported():
        assert api.edit(rollout, lambda live: live.update(spec=rollout["spec"]))["spec"]["restartAt"]
        return api.events(reason=REASON)

    assert "Admission puts back spec.restartAt" in eventually(is_reported, interval=0.01)[0]["message"]


def test_a_restart_of_its_render_gives_a_rollout_no_new_template(api, sandbox, define):
    define(ROLLOUT)
    api.create(build.binding("all", "cluster-admin", account=(api.namespace, "all"), namespace=api.namespace))
    rollout, asked = custom(ROLLOUT, annotations={}), "2026-01-05T10:00:00Z"
    for annotations in (None, {names.RESTARTED_AT: asked}):
        render = build.render("shop", [rollout], serviceAccountName="all", annotations=annotations)
        wait_ready(api, api.apply(render))

    eventually(lambda: api.get(rollout)["spec"]["restartAt"] == asked)
    sandbox.assert_at_rest(api.namespace, seconds=1)
    assert stamps(api, rollout) == {}


def test_children_of_a_render_keep_their_restarts(api, define):
    define(ROLLOUT, CLONE_SET)
    config = api.create(build.config_map())
    api.create(build.binding("all", "cluster-admin", account=(api.namespace, "all"), namespace=api.namespace))
    rollout, clones = custom(ROLLOUT), custom(CLONE_SET, annotations={})
    wait_ready(api, api.apply(build.render("shop", [rollout, clones], serviceAccountName="all")))
    wait_for_record(api, rollout)
    api.patch(clones, {"spec": {"template": {"metadata": {"annotations": STAMP}}}}, manager="kubectl-rollout")
    api.patch(config, {"data": {"key": "changed"}})
    restart_at = eventually(lambda: api.get(rollout)["spec"]["restartAt"])

    for child in (rollout, clones):
        child["spec"]["replicas"] = 2
    wait_ready(api, api.apply(build.render("shop", [rollout, clones], serviceAccountName="all")))

    assert [api.get(it)["spec"]["replicas"] for it in (rollout, clones)] == [2, 2]
    assert (api.get(rollout)["spec"]["restartAt"], stamps(api, rollout)) == (restart_at, {})
    assert stamps(api, clones) == STAMP
