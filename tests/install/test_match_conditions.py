"""Which writes the fail-closed webhooks are called for. With the webhook down, exactly those fail."""

import json
from datetime import UTC, datetime

import pytest

from tests.support import Refused, build, eventually
from trimtab import names
from trimtab.fields.objects import Key
from trimtab.render import sealing
from trimtab.render.pauses import Pause, as_annotations


def annotated(key, value):
    return {"metadata": {"annotations": {key: value}}}


def children_paused(*reasons, until=datetime(2031, 1, 1, tzinfo=UTC)):
    pauses = {Key("apps", "Deployment", "shop", f"web-{n}"): Pause(until, it) for n, it in enumerate(reasons)}
    return annotated(names.PAUSED_CHILDREN, as_annotations(pauses)[names.PAUSED_CHILDREN])


def copy_of(render, key=names.LAST_APPLIED):
    return annotated(key, json.dumps(render))


UNREADABLE = [
    annotated(names.PAUSE_UNTIL, "9999-12-31T23:59:59-01:00"),
    annotated(names.PAUSED_CHILDREN, "web"),
    annotated(names.PAUSED_CHILDREN, '[{"name":"web"}]'),
    annotated(names.PAUSED_CHILDREN, '[{"name":"web","until":"soon","reason":""}]'),
    annotated(names.PAUSED_CHILDREN, '[{"name":"web","until":"9999-12-31T23:59:59-01:00","reason":""}]'),
    annotated(names.PAUSED_CHILDREN, '[{"name":"web","until":"2031-01-01T00:00:00Z","reason":"\\x"}]'),
    annotated(names.PAUSED_CHILDREN, '[{"name":"web","until":"2031-01-01T00:00:00Z","reason":"a\nb"}]'),
]
WITHOUT_WEBHOOK = [
    {"spec": {"suspend": True}},
    {"spec": {"mode": "Report"}},
    {"metadata": {"labels": {"team": "blue"}}},
    {"metadata": {"finalizers": [names.FINALIZER]}},
    annotated("example.test/note", "text"),
    annotated(names.PAUSE_UNTIL, "2031-12-31T23:59:59Z"),
    annotated(names.PAUSE_UNTIL, "2031-04-30T00:00:00.5-07:00"),
    annotated(names.PAUSE_UNTIL, "2032-02-29T12:00:00Z"),
    copy_of(build.render("shop", [build.config_map(data={"key": "x" * 250_000})])),
    annotated(names.PAUSE_REASON, 'the "Secret" was wrong'),
    children_paused(""),
    children_paused('a "quoted" \\ reason,\non two lines \x1b', "größer 🙂"),
    children_paused(*["x" * 100] * 120),
]
ONLY_WITH_WEBHOOK = [
    *UNREADABLE,
    children_paused(*["x" * 200] * 600),
    copy_of(build.render("shop", [build.secret()])),
    copy_of(build.render("shop", [build.secret()]), "kapp.k14s.io/original"),
    copy_of({"spec": {"packedResources": "x" * 250_000}}),
    {"spec": {"resources": []}},
    {"spec": {"resources": [build.config_map(data={"key": "other"})]}},
    {"spec": {"normalized": [build.config_map(data={"key": "forged"})]}},
    {"spec": {"normalized": None}},
    {"spec": {"digest": None}},
    {"spec": {"adopt": True}},
    annotated(names.RESTARTED_AT, "2026-01-05T10:00:00Z"),
    annotated(names.RESTART_ON_CHANGE, "true"),
    annotated(names.PAUSE_UNTIL, "tomorrow"),
    annotated(names.PAUSE_UNTIL, "2031-02-29T12:00:00Z"),
    annotated(names.PAUSE_UNTIL, "2031-04-31T12:00:00Z"),
    annotated(names.PAUSE_UNTIL, "2031-01-01T24:00:00Z"),
    annotated(names.PAUSE_UNTIL, "2031-01-01T12:00:00Z\n"),
]


def needs_webhook(write, *args):
    try:
        write(*args, dry_run=True)
    except Refused as refusal:
        assert "failed calling webhook" in refusal.message
        return True
    return False


@pytest.fixture
def defaults(api):
    made = api.create(
        build.workload_defaults(api.namespace, selector={"matchLabels": {"matches": "nothing"}})
    )
    yield made
    api.delete(made)


def test_only_writes_that_admission_has_work_for_need_the_webhook(sandbox, api, defaults):
    render = api.create(build.render("shop", [build.config_map()]))
    api.patch(render, copy_of(build.render("shop", [build.secret()]), "example.test/unchanged"))
    sandbox.webhook.stop()

    assert [patch for patch in WITHOUT_WEBHOOK if needs_webhook(api.patch, render, patch)] == []
    assert [patch for patch in ONLY_WITH_WEBHOOK if not needs_webhook(api.patch, render, patch)] == []
    assert needs_webhook(api.create, build.render("new", []))
    assert needs_webhook(api.patch, defaults, {"spec": {"includeOwned": True}})
    assert not needs_webhook(api.patch, defaults, annotated("example.test/note", "text"))
    assert not needs_webhook(api.create, build.deployment())

    api.delete(render, propagation="Foreground")
    eventually(lambda: api.get(render) is None)


def test_a_secret_in_a_copy_that_changes_by_itself_is_sealed(api):
    render = build.render("shop", [])
    api.kubectl("apply", "-f-", stdin=render)
    with_secret = build.render("shop", [build.secret(data={"password": "hunter2"})])
    api.kubectl("apply", "set-last-applied", "-f-", stdin=with_secret)
    (secret,) = json.loads(api.get(render)["metadata"]["annotations"][names.LAST_APPLIED])["spec"][
        "resources"
    ]
    ((value, _),) = sealing.values_in(secret)
    assert sealing.is_sealed(value)


@pytest.mark.parametrize("patch", UNREADABLE)
def test_an_unreadable_pause_is_refused(api, patch):
    render = api.create(build.render("shop", []))
    with pytest.raises(Refused, match=r"denied the request: annotation trimtab\.dev/pause"):
        api.patch(render, patch)
