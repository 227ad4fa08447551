"""When a stamp in the form reaches a workload. tests/controller/test_restarts.py shows it on a real server."""

from dataclasses import replace

import pytest

from tests.support import build
from tests.support.build import template_of
from trimtab import names
from trimtab.child.decide import decide
from trimtab.child.decisions import DryRun, Nothing, Situation, Update
from trimtab.child.drift import Comparison, hand_edits, new_body, remember
from trimtab.child.last_sync import LastSync
from trimtab.child.model import Owner, child_of
from trimtab.fields.objects import clone
from trimtab.kinds.stamps import RESTART_STAMPS, stamped
from trimtab.normal import normalize

EARLY, LATE = "2026-01-05T10:00:00Z", "2026-01-05T11:00:00Z"
PLAIN = {}
CREATE_ONLY = {names.UPDATE: "CreateOnly"}
IGNORING = {names.IGNORE: "spec.template"}
POLICIES = [PLAIN, CREATE_ONLY, IGNORING, {names.UPDATE: "Recreate"}]


def child(policy, stamp=None, **options):
    manifest = build.deployment(annotations=policy, **options)
    if stamp:
        template_of(manifest)["metadata"]["annotations"] = {names.RESTARTED_AT: stamp}
    return child_of(Owner("shop", "app", "render-uid"), manifest, normalize(manifest))


def created(wanted, stamps=None):
    live = normalize(new_body(wanted))
    live["metadata"]["uid"] = "child-uid"
    live["spec"]["template"] = stamped(template_of(live), stamps or {})
    return live


def stamps_after(wanted, live, last_sync):
    """With a server that stores what it is sent."""
    answers = {}
    while isinstance(step := decide(wanted, live, Situation(last_sync=last_sync, answers=answers)), DryRun):
        answers[step.trial] = step.body
    assert isinstance(step, Nothing | Update)
    return RESTART_STAMPS.on(template_of(step.body if isinstance(step, Update) else live))


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(("before", "after"), [(None, LATE), (EARLY, LATE), ("1", "2")])
@pytest.mark.parametrize("has_record", [True, False])
def test_a_new_stamp_arrives_by_an_update(policy, before, after, has_record):
    live = created(first := child(policy, before))
    last_sync = remember(first, Comparison(live, []))
    last_sync = last_sync if has_record else replace(last_sync, stamps="")
    assert stamps_after(child(policy, after), live, last_sync) == {names.RESTARTED_AT: after}


@pytest.mark.parametrize("policy", [CREATE_ONLY, IGNORING])
def test_a_stamp_that_an_earlier_release_held_back_is_never_replayed(policy):
    stale, live = child(policy, EARLY), created(child(policy))
    assert stamps_after(stale, live, LastSync("child-uid", stale.digest)) == {}
    assert stamps_after(stale, live, LastSync()) == {}
    assert stamps_after(child(PLAIN, EARLY), live, remember(stale, Comparison(live, []))) == {}


def test_the_authors_counter_yields_to_a_restart_until_it_changes():
    first = child(PLAIN, "1")
    live = created(first, {names.RESTARTED_AT: LATE})
    last_sync = remember(first, Comparison(live, []))
    assert stamps_after(child(PLAIN, "1", labels={"new": "1"}), live, last_sync) == {names.RESTARTED_AT: LATE}
    assert stamps_after(child(PLAIN, "2"), live, last_sync) == {names.RESTARTED_AT: "2"}


@pytest.mark.parametrize("name", ["env:app/STAKATER_CONFIG", "keel.sh/update-time"])
def test_another_tools_stamp_is_never_drift(name):
    wanted = child({names.ADDED_FIELDS: "Remove"})
    old, live = created(wanted), created(wanted, {name: "abc"})
    assert stamps_after(wanted, live, remember(wanted, Comparison(old, []))) == {name: "abc"}
    assert hand_edits(old, clone(live)) == []
