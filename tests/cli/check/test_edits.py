"""Which fields are varied, and to what."""

import re
from random import Random

import pytest

from trimtab import InvalidInput
from trimtab_cli.check.edits import (
    changed_fields,
    choices,
    edited,
    field_names,
    merge_patch,
    resolve,
    root_of,
)
from trimtab_cli.check.values import values_for

TEXT = {"type": "string"}


def record(*required, **properties):
    return {"type": "object", "required": list(required), "properties": properties}


SPEC = record(
    "image",
    image=TEXT,
    mode={"type": "string", "enum": ["a", "b", "c"], "default": "a"},
    env={"type": "array", "items": record("name", name=TEXT, value=TEXT)},
    labels={"type": "object", "additionalProperties": TEXT},
    extra={"type": "object", "x-kubernetes-preserve-unknown-fields": True},
)
ROOT = root_of(record(spec=SPEC, status=record(phase=TEXT), metadata={"type": "object"}))
SAMPLE = {"spec": {"image": "app:1", "labels": {"a": "b"}, "extra": {"depth": 3}}}


def first(schema, name="field", present=None, seed=0):
    return next(values_for(name, schema, present, Random(seed)), None)


def edits_of(name):
    (spec,) = ROOT.members(SAMPLE)
    (field,) = (each for each in spec.members(SAMPLE["spec"]) if each.name == name)
    return [choice[0] for choice in choices(field, SAMPLE, Random(0), may_remove=True)]


def test_fields_come_from_the_schema_or_else_from_the_sample():
    assert list(field_names(ROOT, SAMPLE)) == [
        "spec.image",
        "spec.mode",
        "spec.env",
        "spec.env[*].name",
        "spec.env[*].value",
        "spec.labels",
        "spec.extra",
        "spec.extra.depth",
    ]


@pytest.mark.parametrize("asked", ["spec.env[*].name", ".spec.env.name", "env.name"])
def test_a_field_may_be_named_loosely(asked):
    assert resolve(asked, list(field_names(ROOT, SAMPLE))).replace("[*]", "") == "spec.env.name"


def test_a_misspelt_field_is_refused_with_the_nearest():
    with pytest.raises(InvalidInput, match=r"Did you mean spec\.image"):
        resolve("spec.imag", list(field_names(ROOT, SAMPLE)))


@pytest.mark.parametrize(
    ("name", "patches"),
    [
        ("spec.image", [{"image": "app:2"}]),
        ("spec.mode", [{"mode": "b"}, {"mode": "c"}]),
        ("spec.env", [{"env": [{"name": "env-one"}]}]),
        ("spec.labels", [{"labels": {"added": "added-one"}}, {"labels": None}]),
    ],
)
def test_a_field_is_changed_in_each_way_that_its_schema_allows(name, patches):
    assert [merge_patch(SAMPLE, edited(SAMPLE, [edit]))["spec"] for edit in edits_of(name)] == patches


@pytest.mark.parametrize(
    "pattern", [r"^[A-Z]{3}-\d{4}$", r"^(\d+(ms|s|m))+$", r"^arn:aws:iam::\d{12}:role/.+$"]
)
@pytest.mark.parametrize("seed", range(3))
def test_a_text_matches_its_pattern(pattern, seed):
    schema = TEXT | {"pattern": pattern}
    assert re.search(pattern, first(schema, seed=seed))


@pytest.mark.filterwarnings("ignore::FutureWarning")  # as outside the tests, it is no error
@pytest.mark.parametrize(
    ("pattern", "expected"), [("^[[:alnum:]_-]+$", "field-one"), (r"^[^\x00-\x7f]$", None)]
)
def test_no_text_is_generated_from_a_class_that_python_cannot_fill(pattern, expected):
    assert first(TEXT | {"pattern": pattern}) == expected


def test_a_seed_repeats_a_generated_text():
    schema = TEXT | {"pattern": "^[A-Z]{9}$"}
    assert first(schema, seed=1) == first(schema, seed=1) != first(schema, seed=2)


@pytest.mark.parametrize(
    ("schema", "present", "expected"),
    [
        ({"type": "integer", "minimum": 10, "exclusiveMinimum": True}, None, 11),
        ({"type": "integer", "maximum": 5}, 5, 4),
        ({"type": "integer", "minimum": 3, "maximum": 3}, 3, None),
        ({"type": "integer", "multipleOf": 512}, None, 512),
        (
            {
                "type": "number",
                "minimum": 0,
                "maximum": 1,
                "exclusiveMinimum": True,
                "exclusiveMaximum": True,
            },
            None,
            0.5,
        ),
        (TEXT | {"minLength": 12}, None, "field-onexxx"),
        (TEXT | {"maxLength": 2}, None, "7m"),
        (TEXT | {"pattern": r"^\p{L}+-[[:alpha:]]+$"}, None, "field-one"),
        ({"type": "array", "minItems": 2, "items": TEXT}, None, ["field-one", "field-two"]),
    ],
)
def test_a_value_keeps_to_its_limits(schema, present, expected):
    assert first(schema, present=present) == expected


TOLERATION = record(key=TEXT, operator=TEXT, value=TEXT, effect=TEXT, tolerationSeconds={"type": "integer"})


@pytest.mark.parametrize(
    ("name", "item"),
    [
        ("anyName", TOLERATION),
        ("tolerations", {"type": "object", "x-kubernetes-preserve-unknown-fields": True}),
    ],
    ids=["by its fields", "by its name"],
)
def test_a_toleration_gets_a_value_that_a_pod_accepts(name, item):
    (toleration,) = first({"type": "array", "items": item}, name)
    assert toleration["key"] and toleration["operator"] == "Equal"


def test_changed_fields_are_those_that_a_schema_adds_or_alters():
    old = record(spec=record(same=TEXT, mode=TEXT, documented=TEXT, gone=TEXT))
    fields = {"mode": TEXT | {"enum": ["a"]}, "documented": TEXT | {"description": "New words"}}
    new = record(spec=record(same=TEXT, tls=record(secret=TEXT), **fields))
    assert sorted(changed_fields(old, new)) == ["spec.mode", "spec.tls", "spec.tls.secret"]


def test_a_value_of_the_wrong_type_is_left_for_the_server_to_refuse():
    assert "spec.labels" in list(field_names(ROOT, {"spec": {"labels": 3}}))
