"""Secrets' values: they stand only in Secrets, and what exists nowhere else is never lost."""

import json
from base64 import b64encode

import pytest

from tests.controller.actions import annotated, apply, settle
from tests.support import build, eventually, observed, wait_ready, wait_state
from trimtab import names
from trimtab.render import storage

BARE = build.manifest("v1", "Secret", "db")
GENERATED = annotated(BARE, generate="password")


def encoded(text):
    return b64encode(text.encode()).decode()


def test_no_render_or_revision_holds_a_value(api):
    for value in ("first-hunter", "second-hunter"):
        render = build.render("app", [build.secret(data={"key": value})])
        api.kubectl("apply", "-f", "-", stdin=render)
        wait_ready(api, render)
        assert api.get(build.secret())["data"] == {"key": encoded(value)}
    stored = [*api.list("Render"), *api.list("RenderRevision")]
    text = json.dumps([storage.unpacked(each) for each in stored])
    assert len(stored) == 3 and names.LAST_APPLIED in text
    assert [it for it in ("hunter", encoded("first-hunter"), encoded("second-hunter")) if it in text] == []


def test_applying_the_same_secret_again_makes_no_new_generation(api):
    first = settle(api, [build.secret()])
    api.kubectl("apply", "-f", "-", stdin=build.render("app", [build.secret()]))
    assert apply(api, [build.secret()])["metadata"]["generation"] == first["metadata"]["generation"]


def test_a_value_that_cannot_be_opened_harms_no_live_secret(api):
    settle(api, [build.secret()])
    render = apply(
        api, [build.secret(data={"key": "trimtab-sealed:" + encoded("with another key, long ago")})]
    )
    assert names.KEY_SECRET in wait_state(api, render, "Secret", "secret", "Blocked")["message"]
    assert api.get(build.secret())["data"] == {"key": encoded("value")}


@pytest.mark.parametrize("between", [[], [BARE], [annotated(BARE, generat="password")]])
def test_a_generated_value_outlives_a_release_that_lacks_it(api, between):
    settle(api, [GENERATED])
    before = api.get(BARE)["data"]
    settle(api, between)
    settle(api, [GENERATED])
    assert api.get(BARE)["data"] == before


def test_a_generated_value_outlives_its_render(api):
    render = settle(api, [GENERATED, build.config_map()])
    before = api.get(BARE)["data"]
    api.delete(render)
    eventually(lambda: api.get(render) is None and api.get(build.config_map()) is None, timeout=120)
    settle(api, [GENERATED])
    assert api.get(BARE)["data"] == before


@pytest.mark.parametrize(("policy", "kept"), [({}, {"added"}), ({"added-fields": "Remove"}, set())])
def test_a_key_that_a_person_added_stays_unless_the_author_says_otherwise(api, policy, kept):
    secret = annotated(build.secret(), **policy)
    render = settle(api, [secret])
    api.patch(secret, {"stringData": {"key": "edited", "added": "by a Job"}}, manager="kubectl-patch")
    eventually(lambda: api.get(secret)["data"]["key"] == encoded("value") and observed(api, render))
    assert api.get(secret)["data"].keys() == {"key", *kept}


@pytest.mark.parametrize(
    "slip",
    [
        {"stringdata": {"key": "hunter2"}},
        {"metadata": {"name": "db", "stringData": {"key": "hunter2"}}},
        {"apiVersion": "core/v1", "stringData": {"key": "hunter2"}},
        {"kind": "Secrets", "stringData": {"key": "hunter2"}},
    ],
)
def test_a_secret_whose_values_a_slip_would_leave_plain_is_refused(api, slip):
    answer = api.kubectl("create", "-f", "-", stdin=build.render("app", [BARE | slip]), check=False)
    assert "could not be sealed" in answer.stderr and "hunter2" not in answer.stderr
