"""Restarts, undo and operators that overwrite, on a real API server with no Render involved."""

import pytest

from tests.shared.admission.kit import (
    EARLY,
    LATE,
    OPTED_IN,
    ROLLING,
    UPDATABLE,
    USES_CONFIG,
    container,
    cpu,
    stamped,
    stamps,
)
from tests.support import Refused, build, eventually
from trimtab import names
from trimtab.fields.objects import annotations_of, clone

KUBECTL = names.KUBECTL_RESTARTED_AT
DISABLED = {names.ADMISSION: "disabled"}


def observed(api, workload):
    """The live workload, once its controller has recorded its present template as a revision."""

    def check():
        live = api.get(workload)
        # Going back to an earlier ReplicaSet, a Deployment gets its number only in the pass after its status.
        assert live["kind"] != "Deployment" or names.REVISION in annotations_of(live)
        return live["status"]["observedGeneration"] == live["metadata"]["generation"] and live

    return eventually(check)


def rollout(api, verb, workload, *args):
    observed(api, workload)
    done = api.kubectl("rollout", verb, f"{workload['kind']}/{workload['metadata']['name']}", *args)
    return observed(api, workload), done.stderr


def overwrite(api, desired):
    """What a naive operator does on every event. Gives the object before and after."""
    before = {}

    def change(live):
        before.update(clone(live))
        live["spec"] = desired["spec"]
        live["metadata"]["annotations"] = annotations_of(desired)

    return before, api.edit(desired, change)


@pytest.mark.parametrize("kind", ROLLING)
def test_an_overwrite_changes_a_restarted_workload_only_without_the_webhook(api, kind):
    outcomes = {}
    for name, labels in (("with", None), ("without", DISABLED)):
        desired = build.workload(kind, name, labels=labels)
        api.create(desired)
        restarted, _ = rollout(api, "restart", desired)
        for _ in range(3):
            overwrite(api, desired)
            live = observed(api, desired)
        outcomes[name] = (
            KUBECTL in stamps(live),
            live["metadata"]["generation"] - restarted["metadata"]["generation"],
        )

    assert outcomes["with"] == (True, 0)
    # Only a Deployment's controller answers, by writing its revision back, so that every pass counts.
    assert outcomes["without"] == (False, 3 if kind == "Deployment" else 1)


@pytest.mark.parametrize("kind", UPDATABLE)
def test_an_operators_very_first_put_stores_nothing(api, site_defaults, kind):
    site_defaults(**cpu("50m"), pod={"serviceAccountName": "default", "labels": {"team": "a"}})
    api.create(build.config_map())
    desired = build.workload(kind, container=USES_CONFIG, annotations=OPTED_IN)
    api.create(desired)
    api.patch(desired, {"spec": stamped(api.get(desired), {KUBECTL: LATE})["spec"]}, manager="a-person")
    if kind != "CronJob":
        observed(api, desired)

    before, after = overwrite(api, desired)

    assert after == before
    assert set(stamps(after)) == {KUBECTL, names.CONFIG_DIGEST, names.SITE_DEFAULTS}
    assert KUBECTL in api.warnings[0]
    assert api.replace(desired)["metadata"]["generation"] == before["metadata"]["generation"]


@pytest.mark.parametrize("kind", ROLLING)
def test_a_rollout_restart_outranks_any_applied_stamp(api, kind):
    desired = stamped(build.workload(kind), {KUBECTL: "2001-01-01T00:00:00Z"})
    api.apply(desired)
    restarted, _ = rollout(api, "restart", desired)
    assert api.apply(desired)["spec"] == restarted["spec"]

    api.apply(stamped(desired, {KUBECTL: "2099-01-01T00:00:00Z"}))
    assert stamps(rollout(api, "restart", desired)[0])[KUBECTL] < "2099"


@pytest.mark.parametrize("kind", UPDATABLE)
def test_the_restart_annotation_restarts_exactly_once(api, kind):
    def write(at):
        return api.replace(build.workload(kind, annotations=at and {names.RESTARTED_AT: at}))["spec"]

    created = api.create(build.workload(kind))["spec"]
    restarted = write(LATE)

    assert restarted != created
    assert [write(LATE), write(EARLY), write(None), write(LATE)] == [restarted] * 4


@pytest.mark.parametrize("kind", ROLLING)
def test_undo_restores_an_earlier_template_to_the_letter(api, site_defaults, kind):
    site_defaults(**cpu("50m"))
    config = api.create(build.config_map())
    workload = api.create(build.workload(kind, container=USES_CONFIG, annotations=OPTED_IN))
    first = build.template_of(observed(api, workload))
    site_defaults(**cpu("75m"))
    rollout(api, "restart", workload)
    api.patch(config, {"data": {"key": "changed"}})
    image = {"spec": {"template": {"spec": {"containers": [{"name": "app", "image": "other:2"}]}}}}
    api.patch(workload, {"metadata": {"annotations": {names.RESTARTED_AT: LATE}}, **image}, strategic=True)
    assert container(observed(api, workload))["resources"]["requests"] == {"cpu": "75m"}

    undone, warnings = rollout(api, "undo", workload, "--to-revision=1")

    assert build.template_of(undone) == first
    assert "kept" not in warnings
    # Its pods have read today's config, and neither the restarter nor another write redoes what was undone.
    assert build.template_of(api.patch(workload, {}, manager=names.RESTARTER)) == first
    assert build.template_of(api.patch(workload, {"metadata": {"labels": {"a": "b"}}})) == first


@pytest.mark.parametrize("kind", ROLLING)
def test_undo_goes_back_as_far_as_the_first_restart(api, kind):
    workload = api.create(build.workload(kind))
    for at in (EARLY, LATE):
        observed(api, workload)
        api.patch(workload, {"spec": {"template": {"metadata": {"annotations": {KUBECTL: at}}}}})

    assert stamps(rollout(api, "undo", workload)[0]) == {KUBECTL: EARLY}
    live, warnings = rollout(api, "undo", workload, "--to-revision=1")
    assert stamps(live) == {KUBECTL: EARLY}
    assert "`rollout undo` that would only remove it" in warnings


def test_a_namespace_can_opt_out(api):
    api.patch(api.get("Namespace", api.namespace), {"metadata": {"labels": DISABLED}})
    asking = build.deployment(annotations={names.RESTARTED_AT: LATE})
    eventually(lambda: not stamps(api.create(asking, dry_run=True)))


def test_with_the_webhook_stopped_only_workloads_can_be_written(api, sandbox):
    sandbox.webhook.stop()
    for kind in (*UPDATABLE, "Job"):
        created = api.create(build.workload(kind, annotations={names.RESTARTED_AT: LATE}))
        assert stamps(api.patch(created, {"metadata": {"labels": {"a": "b"}}})) == {}
    with pytest.raises(Refused, match="failed calling webhook"):
        api.create(build.workload_defaults("unchecked", **cpu("50m")))
