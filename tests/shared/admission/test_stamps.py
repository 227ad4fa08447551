"""Other tools' stamps, taking one off on purpose, and only observing. With no cluster."""

from dataclasses import replace

import pytest

from tests.shared.admission.kit import (
    LATE,
    OPTED_IN,
    USES_CONFIG,
    container,
    context,
    cpu,
    stamped,
    stamps,
    stored,
)
from tests.support import build
from trimtab import names
from trimtab.admission import admit_workload
from trimtab.errors import InvalidInput
from trimtab.kinds.stamps import RESTART_STAMPS

KUBECTL = names.KUBECTL_RESTARTED_AT
RELOADED = {"name": "STAKATER_CONFIG_CONFIGMAP", "value": "abc"}
OWN = {"name": "OWN", "value": "1"}


@pytest.mark.parametrize(
    "name",
    [
        "keel.sh/update-time",
        "openshift.openshift.io/restartedAt",
        "reloader.stakater.com/last-reloaded-from",
        "secrets.doppler.com/secretsupdate.db",
    ],
)
def test_another_tools_stamp_is_kept(name):
    old = stamped(stored(), {name: "text"})
    assert admit_workload(stored(), old).object == old


def test_a_variable_that_is_a_stamp_is_kept_in_its_position():
    old = stored(container={"env": [RELOADED, OWN]})
    assert admit_workload(stored(container={"env": [OWN]}), old).object == old


def test_a_variable_that_is_a_stamp_outlasts_an_edit():
    admitted = admit_workload(stored(image="other:2"), stored(container={"env": [RELOADED]}))
    assert container(admitted.object)["env"] == [RELOADED]


def test_the_table_can_be_extended():
    known = replace(context(), stamps=RESTART_STAMPS.extended(["example.test/at-*", "env:OWN"]))
    old = stamped(stored(container={"env": [OWN]}), {"example.test/at-1": "x"})
    assert admit_workload(stored(), old, known).object == old
    assert admit_workload(stored(), old).object == stored()


@pytest.mark.parametrize("pattern", ["", "*", "env:*", "a b", "a*b"])
def test_a_pattern_that_names_no_stamp_is_refused(pattern):
    with pytest.raises(InvalidInput, match="neither an annotation key"):
        RESTART_STAMPS.extended([pattern])


@pytest.mark.parametrize(
    ("manager", "goes"),
    [
        ("kubectl-patch", True),
        ("kubectl-edit", True),
        ("kubectl-replace", False),
        ("kubectl-client-side-apply", False),
    ],
)
def test_a_stamp_goes_only_by_an_edit_of_the_live_object(manager, goes):
    admitted = admit_workload(stored(), stamped(stored(), {KUBECTL: LATE}), field_manager=manager)
    assert stamps(admitted.object) == ({} if goes else {KUBECTL: LATE})


def test_a_stamp_that_a_person_takes_off_is_not_asked_for_again():
    new = stored(container=USES_CONFIG, annotations=OPTED_IN | {names.RESTARTED_AT: LATE})
    known = context(config=[build.config_map()])
    old = admit_workload(new, None, known).object

    plain = admit_workload(new, old, known, field_manager="kubectl-patch").object

    assert (len(stamps(old)), stamps(plain)) == (2, {})
    assert admit_workload(plain, plain, known, field_manager=names.RESTARTER).object == plain


@pytest.mark.parametrize(
    ("everywhere", "label", "is_observed"),
    [(False, "observe", True), (True, None, True), (True, "enabled", False), (False, None, False)],
)
def test_an_observed_write_is_left_as_sent(everywhere, label, is_observed):
    known = replace(context(cpu("50m")), observes=everywhere, namespaces={"shop": {names.ADMISSION: label}})
    new = stored(image="other:2")

    admitted = admit_workload(new, stamped(stored(), {KUBECTL: LATE}), known)

    assert (admitted.object is new) == is_observed
    assert ["would have" in warning for warning in admitted.warnings] == (
        [True, True] if is_observed else [False]
    )


@pytest.mark.parametrize(("own", "is_followed"), [({}, True), ({names.RESTART_ON_CHANGE: "false"}, False)])
def test_a_namespace_opts_in_all_but_those_that_opt_out(own, is_followed):
    known = replace(context(config=[build.config_map()]), namespaces={"shop": OPTED_IN})
    workload = stored(container=USES_CONFIG, annotations=own)
    workload["metadata"]["managedFields"] = [{"manager": "helm", "fieldsV1": {"f:spec": {}}}]
    admitted = admit_workload(workload, None, known)
    assert (names.CONFIG_DIGEST in stamps(admitted.object)) == is_followed
