"""Finer points of what site defaults fill, with no cluster."""

import pytest

from tests.shared.admission.kit import LATE, container, context, cpu, pod, stamped, stamps, stored
from trimtab import names
from trimtab.admission import admit_workload
from trimtab.fields.objects import Key, clone

RESTART = {names.KUBECTL_RESTARTED_AT: LATE}


def filled(*defaults, **options):
    return admit_workload(stored(**options), None, context(*defaults)).object


def test_a_setting_on_the_pod_is_not_overridden_through_its_containers():
    defaults = {"container": {"securityContext": {"runAsUser": 1, "runAsGroup": 1}}}
    workload = filled(defaults, pod={"securityContext": {"runAsUser": 5}})
    assert container(workload)["securityContext"] == {"runAsGroup": 1}


def test_a_container_that_runs_as_root_is_not_told_never_to():
    never = {"securityContext": {"runAsNonRoot": True}}
    own = {"container": {"securityContext": {"runAsUser": 0}}}
    assert filled({"pod": never, "container": never}, **own) == stored(**own)


def test_the_authors_toleration_of_a_taint_stands_alone():
    own = {"key": "spot", "operator": "Exists"}
    brief = own | {"effect": "NoExecute", "tolerationSeconds": 5}
    other = {"key": "gpu", "operator": "Exists"}
    assert pod(filled({"pod": {"tolerations": [brief, other]}}, pod={"tolerations": [own]}))[
        "tolerations"
    ] == [own, other]


def test_a_filled_value_that_someone_changes_becomes_theirs():
    old = filled(cpu("50m"))
    new = clone(old)
    container(new)["resources"]["requests"]["cpu"] = "1"

    admitted = admit_workload(new, old, context(cpu("75m"))).object

    assert (container(admitted), stamps(admitted)) == (container(new), {})


def test_the_values_of_a_deleted_one_go_with_the_next_restart():
    old = filled(
        cpu("50m"), {"container": {"securityContext": {"runAsUser": 1}}, "pod": {"serviceAccountName": "x"}}
    )
    assert admit_workload(stamped(old, RESTART), old).object == stamped(stored(), RESTART)


@pytest.mark.parametrize(
    "record", ["{", "[1]", '{"a":{"spec.containers":{"x":1},"":[2],"spec.env":3}}', "[" * 5000]
)
def test_a_damaged_record_removes_nothing(record):
    old = stamped(stored(), {names.SITE_DEFAULTS: record})
    assert pod(admit_workload(stamped(old, RESTART), old).object) == pod(old)


def test_the_namespace_is_read_only_when_site_defaults_could_apply():
    assert admit_workload(stored(), None, context(cpu("1"))).unread == {Key("", "Namespace", "", "shop")}
    assert admit_workload(stored(), stored(), context(cpu("1"))).unread == set()
    assert admit_workload(stored(), None, context()).unread == set()
