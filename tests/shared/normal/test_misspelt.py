from pathlib import Path

import pytest

from tests.support import build
from trimtab.manifests import parse
from trimtab.normal.misspelt import misspelling_warnings, unknown_fields


def found(manifest):
    return [(field.path, field.nearest()) for field in unknown_fields(manifest)]


@pytest.mark.parametrize(
    ("written", "meant"),
    [("imagePullSecret", "imagePullSecrets"), ("NODESELECTOR", "nodeSelector"), ("zzz", None)],
)
def test_an_unknown_field_comes_with_the_nearest_known_one(written, meant):
    assert found(build.deployment(pod={written: "x"})) == [(("spec", "template", "spec", written), meant)]


def test_fields_are_found_inside_lists():
    assert found(build.service(spec={"ports": [{"port": 80}, {"port": 81, "targetport": 1}]})) == [
        (("spec", "ports", 1, "targetport"), "targetPort")
    ]


def test_fields_are_found_inside_a_definitions_schema():
    schema = {"type": "array", "items": {"type": "object", "properties": {"size": {"tpye": "string"}}}}
    ((path, nearest),) = found(build.crd(spec_schema=schema))
    assert (path[-3:], nearest) == (("properties", "size", "tpye"), "type")


def test_of_a_custom_kind_only_metadata_is_judged():
    widget = build.manifest("example.test/v1", "Widget", "w", spec={"anything": 1})
    widget["metadata"]["lables"] = {"a": "b"}
    assert found(widget) == [(("metadata", "lables"), "labels")]


def test_what_an_export_carries_is_no_misspelling():
    export = build.deployment() | {"status": {"replicas": 1}}
    export["metadata"] |= {
        "uid": "u",
        "resourceVersion": "1",
        "generation": 1,
        "creationTimestamp": "2026-01-05T10:00:00Z",
        "managedFields": [{"manager": "m", "fieldsV1": {"f:spec": {}}}],
    }
    assert found(export) == []


@pytest.mark.parametrize(
    "file", sorted(Path(__file__).with_name("specimens").iterdir()), ids=lambda it: it.name
)
def test_sound_manifests_get_no_warning(file):
    assert misspelling_warnings(("here", manifest) for manifest in parse(file.read_text())) == []


def test_warnings_stay_short_whatever_is_written():
    manifest = build.secret() | {f"\x1b{number}" + "x" * 9000: "hunter2" for number in range(1000)}
    warnings = misspelling_warnings([("here", manifest)])
    assert len(warnings) == 6
    assert len(told := "".join(warnings)) < 2000
    assert told.isprintable()
    assert "hunter2" not in told
