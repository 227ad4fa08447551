import json
import tracemalloc

import pytest

from tests.support.build import config_map, service_account
from tests.support.helm import Helm, record
from trimtab import helm
from trimtab.errors import InvalidInput
from trimtab.helm import Phase


@pytest.mark.parametrize(
    ("status", "phase"),
    [
        ("deployed", Phase.DEPLOYED),
        ("pending-install", Phase.WORKING),
        ("pending-upgrade", Phase.WORKING),
        ("pending-rollback", Phase.WORKING),
        ("uninstalling", Phase.WORKING),
        ("failed", Phase.FAILED),
        ("uninstalled", Phase.UNINSTALLED),
        ("superseded", Phase.UNKNOWN),
    ],
)
def test_a_records_status_tells_how_its_release_stands(status, phase):
    assert helm.Record.of(record(status=status)).phase == phase


@pytest.mark.parametrize(
    ("writer", "manager"),
    [("Helm", "helm"), ("kubectl-create", "helm"), ("helm-controller", "helm-controller")],
)
def test_a_program_that_labels_a_record_is_not_taken_for_helm(writer, manager):
    stored = record()
    stored["metadata"]["managedFields"] = [
        {"manager": writer, "time": "2026-01-05T10:00:00Z", "fieldsV1": {"f:data": {"f:release": {}}}},
        {"manager": "a-backup", "time": "2026-01-06T10:00:00Z", "fieldsV1": {"f:metadata": {"f:labels": {}}}},
    ]
    release = helm.unpack(stored)
    assert (release.manager, release.finished) == (manager, "2026-01-05T10:00:00Z")


def test_a_copy_of_a_record_is_no_record():
    copy = record()
    copy["metadata"]["name"] = "backup"
    assert (helm.Record.of(copy), helm.Record.of(config_map())) == (None, None)


@pytest.mark.parametrize(
    "content",
    [
        b"hunter2",
        b'["hunter2"]',
        b'{"name": "other", "manifest": "hunter2"}',
        b'{"name": "app", "manifest": {"hunter2": 1}}',
        b'{"name": "app", "manifest": "password: [hunter2"}',
    ],
)
def test_a_damaged_record_is_refused_without_quoting_it(content):
    with pytest.raises(InvalidInput, match=r"sh\.helm\.release\.v1\.app\.v1") as refusal:
        helm.unpack(record(content=content))
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("data", [None, {"release": "é"}, {"release": "SDRzSUFBQUFBQUFBLy8vLw=="}])
def test_a_record_that_is_not_gzip_in_base64_is_refused(data):
    with pytest.raises(InvalidInput, match="is damaged"):
        helm.unpack(record() | {"data": data})


@pytest.mark.parametrize(("unit", "count"), [(b" ", 5 * helm.MAX_UNPACKED_BYTES), (b"[],", 5_000_000)])
def test_a_record_that_unpacks_past_the_limit_is_refused_in_bounded_memory(unit, count):
    bomb = record(content=b"[" + unit * count + b"0]")
    tracemalloc.start()
    try:
        with pytest.raises(InvalidInput, match="more than 32 MiB or 1,000,000 values"):
            helm.unpack(bomb)
        assert tracemalloc.get_traced_memory()[1] < 3 * helm.MAX_UNPACKED_BYTES
    finally:
        tracemalloc.stop()


def test_a_hook_that_is_no_manifest_does_not_spoil_the_release():
    content = {"name": "app", "manifest": json.dumps(config_map()), "hooks": [{"manifest": "a: b"}]}
    release = helm.unpack(record(content=json.dumps(content).encode()))
    assert (len(release.objects), release.hooks) == (1, [])


@pytest.mark.parametrize(("major", "kind"), [(3, "ConfigMap"), (4, "Secret")])
def test_objects_are_as_real_helm_sent_them(plain_api, plain_namespace, tmp_path, major, kind):
    api = plain_api.within(plain_namespace)
    objects = [
        config_map("plain", labels={"tier": "web", "app.kubernetes.io/managed-by": "me"}),
        config_map("null", annotations={"tier": "web", "note": None}),
    ]
    hook = service_account(annotations={"helm.sh/hook": "pre-install"})
    Helm(api, tmp_path, major, driver=kind.lower()).upgrade([*objects, hook])

    (stored,) = api.list(kind, selector=helm.record_selector("app"))
    release = helm.unpack(stored)

    assert (release.record.phase, release.manager) == (Phase.DEPLOYED, "helm")
    assert release.server_side == (major == 4)
    assert release.hooks == [hook]
    assert len(release.objects) == len(objects)
    for sent in release.objects:
        live = api.get(sent)
        assert sent["metadata"] == {
            name: live["metadata"][name] for name in ("name", "labels", "annotations")
        }
        assert helm.release_of(live) == (plain_namespace, "app")
