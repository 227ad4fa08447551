import orjson
import pytest

from tests.support import build
from trimtab import InvalidInput, names, readiness_of
from trimtab.child.readiness import MAX_REPORTED_BYTES, criteria_of, health_by, reported

SYNCED = "status.conditions[type=Synced].status=True"
SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "data": {"key": "aHVudGVyMg=="}}


def noted(obj, **notes):
    annotations = {f"{names.GROUP}/{key.replace('_', '-')}": value for key, value in notes.items()}
    return {**obj, "metadata": {**obj["metadata"], "generation": 2, "annotations": annotations}}


def widget(status=None, spec=None, **notes):
    return noted(build.manifest("example.test/v1", "Widget", "a", spec=spec, status=status), **notes)


def judge(live):
    return health_by(criteria_of(live), live)


def values(live):
    return reported(criteria_of(live), live)


@pytest.mark.parametrize(
    ("text", "status", "is_ready"),
    [
        ("status.stage=Serving", {"stage": "Serving"}, True),
        ("status.stage=Serving", {"stage": "serving"}, False),
        ("status.stage=Serving", None, False),
        ("status.stage=Serving", {"stage": {"Serving": 1}}, False),
        ('  status.stage = "Serving" \r\n\r\n', {"stage": "Serving"}, True),
        ("status.stage=Serving\nstatus.stage=Idle", {"stage": "Idle"}, True),
        ("status.stage=Serving\nstatus.members=3", {"stage": "Serving", "members": 2}, False),
        ("status.stage=Serving\nstatus.members=3", {"stage": "Serving", "members": 3}, True),
        ("status.up=True", {"up": True}, True),
        ("status.up=true", {"up": "True"}, True),
        ("status.up=1", {"up": True}, False),
        ("status.query=a=b", {"query": "a=b"}, True),
        ('status["a=]b"]=c', {"a=]b": "c"}, True),
        ("status.hosts[0].ip=*", {"hosts": [{"ip": "10.0.0.1"}]}, True),
        ("status.hosts[0].ip=*", {"hosts": [{"ip": ""}]}, False),
        ("status.hosts[0].ip=*", {"hosts": []}, False),
        ("status.parts[name=db].up=true", {"parts": [{"name": "web"}, {"name": "db", "up": True}]}, True),
        ("status.parts[*].up=true", {"parts": [{"up": True}, {"up": True}]}, True),
        ("status.parts[*].up=true", {"parts": [{"up": True}, {}]}, False),
        ("status.parts[*].up=true", {"parts": []}, False),
        ("status.stage=Serving", {"stage": "Serving", "observedGeneration": 1}, False),
        ("status.stage=Serving", {"stage": "Serving", "observedGeneration": "1"}, False),
        ("status.parts[0].up=true", {"parts": [{"up": True, "observedGeneration": 1}]}, False),
        (
            SYNCED,
            {"conditions": [{"type": "Ready", "status": "False"}, {"type": "Synced", "status": "True"}]},
            True,
        ),
        (SYNCED, {"conditions": [{"type": "Ready", "status": "True"}]}, False),
        (SYNCED, {"conditions": [{"type": "Synced", "status": "True", "observedGeneration": 1}]}, False),
        ("kind=Widget", {"observedGeneration": 1, "phase": "Failed"}, True),
    ],
)
def test_ready_when_decides_what_is_ready(text, status, is_ready):
    assert judge(widget(status, ready_when=text)).state == ("Ready" if is_ready else "Progressing")


def test_a_wait_shows_the_present_value():
    assert (
        'status.stage is "Copying"'
        in judge(widget({"stage": "Copying"}, ready_when="status.stage=Up")).message
    )


def test_one_failed_item_outranks_ready_when():
    status = {"up": True, "parts": [{"stage": "Up"}, {"stage": "Lost"}]}
    live = widget(status, ready_when="status.up=true", failed_when="status.parts[*].stage=Lost")
    assert judge(live).state == "Failed"


def test_the_failure_of_an_older_generation_is_none():
    live = widget({"stage": "Lost", "observedGeneration": 1}, failed_when="status.stage=Lost")
    assert judge(live).state == "Progressing"


@pytest.mark.parametrize(
    ("notes", "state"),
    [
        ({}, "Failed"),
        ({"ready_when": "status.up=true"}, "Failed"),
        ({"failed_when": "status.lost=true"}, "Failed"),
        ({"ready_when": "status.up=true", "failed_when": "status.lost=true"}, "Progressing"),
    ],
)
def test_conventions_fill_in_what_the_author_leaves_open(notes, state):
    assert judge(widget({"conditions": [{"type": "Stalled", "status": "True"}]}, **notes)).state == state


def test_ready_when_does_not_hold_for_what_is_being_deleted():
    live = widget({"up": True}, ready_when="status.up=true")
    live["metadata"]["deletionTimestamp"] = "2026-01-05T10:00:00Z"
    assert judge(live).state == "Progressing"


@pytest.mark.parametrize("key", ["ready_when", "failed_when"])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("status.up", "line 1 lacks a path or a value"),
        ("status.up=true\nstatus.stage=", "line 2 lacks a path or a value"),
        ("=true", "lacks a path"),
        ("status.up == true", "operator"),
        ("status.stage!=Lost", "operator"),
        ("status.members>=2", "operator"),
        ("status..up=true", "not a field path"),
        (True, "must be text"),
        ("\n".join(f"status.a{n}=1" for n in range(21)), "at most 20 lines"),
        ("[" * 100_000, "300 characters"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_line_is_refused_with_its_cause(key, text, cause):
    with pytest.raises(InvalidInput, match=f"{key.replace('_', '-')}.*{cause}"):
        criteria_of(widget(**{key: text}))


@pytest.mark.parametrize(
    "notes", [{"ready_when": "data.key=guess"}, {"failed_when": "data.key=aHVudGVyMg=="}]
)
def test_no_message_shows_a_value_of_a_secret(notes):
    found = judge(noted(SECRET, **notes))
    assert "data.key" in found.message
    assert "aHVud" not in found.message and "guess" not in found.message


def test_values_are_keyed_by_the_path_as_written():
    status = {"address": "db:5432", "up": False, "parts": [{"port": 1}, {}, {"port": 2}]}
    live = widget(status, report='status["address"]\nstatus.up\nstatus.absent\nstatus.parts[*].port')
    assert values(live) == {
        'status["address"]': "db:5432",
        "status.up": False,
        "status.parts[*].port": [1, 2],
    }


def test_a_value_too_large_to_report_is_named_instead():
    live = widget({"log": "x" * MAX_REPORTED_BYTES, "port": 1}, report="status.log\nstatus.port")
    assert values(live) == {"status.port": 1}
    assert judge(live).state == "Ready"
    assert "status.log is not reported" in judge(live).message


def test_values_stay_within_their_limit_together():
    live = widget(
        {f"a{n}": "é" * 200 for n in range(20)}, report="\n".join(f"status.a{n}" for n in range(20))
    )
    assert MAX_REPORTED_BYTES / 2 < len(orjson.dumps(values(live))) <= MAX_REPORTED_BYTES


@pytest.mark.parametrize(
    "manifest",
    [
        noted(SECRET, report="metadata.name"),
        widget(spec={"manifest": SECRET}, report="spec.manifest.data.key"),
        widget(spec={"manifests": [SECRET]}, report="spec"),
        widget(spec={"manifest": SECRET}, report="metadata.annotations"),
        noted(build.manifest(names.API_VERSION, names.RENDER_KIND, "a"), report="spec"),
    ],
)
def test_a_report_from_a_secret_is_refused(manifest):
    with pytest.raises(InvalidInput, match="Secret"):
        criteria_of(manifest)


def test_a_secret_that_turns_up_in_a_status_is_not_reported():
    criteria = criteria_of(widget(report="status.copy.data.key\nstatus.copy\nstatus.ref"))
    reference = {"kind": "Secret", "name": "a"}
    assert reported(criteria, widget({"copy": SECRET, "ref": reference})) == {"status.ref": reference}


def test_readiness_of_goes_by_the_objects_own_annotations():
    assert readiness_of(widget({"up": False}))
    assert readiness_of(widget({"up": False}, ready_when="status.up=true"))[:3] == (
        False,
        False,
        "Progressing",
    )


def test_readiness_of_refuses_an_object_without_a_kind():
    with pytest.raises(InvalidInput, match="apiVersion and kind"):
        readiness_of({"status": {}})
