"""Custom kinds get their definition's defaults."""

import pytest

from tests.shared.normal.oracle import mispredicted, specimens
from tests.shared.normal.test_properties import HOSTILE, slots
from tests.support import build
from trimtab.fields.objects import clone
from trimtab.normal import normalize, trim_definition


def specimen(group="example.test", **fields):
    return build.manifest(f"{group}/v1", "Specimen", "a", **fields)


@pytest.fixture(scope="module")
def definition(plain_api):
    definition = clone(specimens()["CustomResourceDefinition/specimens.example.test"])
    definition["metadata"]["name"], definition["spec"]["group"] = "specimens.custom.test", "custom.test"
    yield plain_api.define(definition)
    plain_api.delete(definition)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"spec": None},
        {"spec": {"size": 3, "mode": "", "note": ""}},
        {"spec": {"size": None, "note": None, "maybe": None}},
        {"spec": {"steps": [{}, None, {"retries": 0}]}},
        {"spec": {"steps": [], "routes": {}}},
        {"spec": {"routes": {"a": {}, "b": None, "c": {"weight": None}}}},
        {"spec": {"free": {"zero": 0, "empty": [], "deep": {"cpu": 0.5}}}},
        {"spec": {"pod": build.bare_pod(labels={}, namespace="")}},
    ],
    ids=str,
)
def test_a_custom_object_is_predicted_from_its_definition_whole_or_trimmed(server, definition, fields):
    manifest = specimen("custom.test", **fields)
    assert mispredicted(server, manifest, [definition]) == {}
    form = normalize(manifest, definitions=[definition])
    assert normalize(manifest, definitions=[trim_definition(definition)]) == form
    assert normalize(form, definitions=[definition]) == form


def test_without_its_definition_or_version_a_custom_object_passes_through():
    definition = specimens()["CustomResourceDefinition/specimens.example.test"]
    manifest = specimen(spec={"note": None})
    assert normalize(manifest) == manifest
    other_version = manifest | {"apiVersion": "example.test/v2"}
    assert normalize(other_version, definitions=[definition]) == other_version


def test_a_malformed_definition_is_left_for_the_server_to_refuse():
    definition = clone(specimens()["CustomResourceDefinition/specimens.example.test"])
    manifest = specimen(spec={"steps": [None], "routes": {"a": None}, "note": "kept"})
    for holder, key in list(slots(definition["spec"])):
        value = holder[key]
        for holder[key] in (hostile for hostile in HOSTILE if hostile != 2**70):
            for given in (definition, trim_definition(definition)):
                assert normalize(manifest, definitions=[given])["spec"]["note"] == "kept"
        holder[key] = value
