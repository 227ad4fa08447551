"""What holds for any manifest, with no server."""

from collections import Counter
from datetime import date
from random import Random

import pytest

from tests.shared.normal.generated import skeleton, value_of
from tests.shared.normal.oracle import specimens
from tests.support import build
from trimtab.errors import InvalidInput
from trimtab.fields.changes import diff
from trimtab.fields.objects import clone
from trimtab.kinds import kind_of
from trimtab.kinds.health import health
from trimtab.normal import normalize
from trimtab.normal.schema import built_ins

MARKER = "hunter2"
HOSTILE = [
    None,
    True,
    0,
    -1,
    1.5,
    float("nan"),
    2**70,
    "",
    MARKER,
    [],
    [None],
    [[MARKER]],
    {},
    {MARKER[0]: MARKER},
]
NOT_JSON = [{1: MARKER}, date(2026, 1, 5), MARKER.encode(), {MARKER}]


def generated(api_version, kind):
    shape, random = built_ins()[api_version, kind].type, Random(kind)
    for fields in ({}, skeleton(shape), *(value_of(shape, random, depth=7) for _ in range(20))):
        yield fields | {"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}}


def slots(value):
    """Every `(map or list, key or index)` in a value."""
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


def parts(value):
    """The identity of every map and list in a value, once for each place that holds it."""
    return Counter(
        [id(value), *(id(at[key]) for at, key in slots(value) if isinstance(at[key], dict | list))]
    )


@pytest.mark.parametrize(("api_version", "kind"), built_ins())
def test_normalizing_is_a_pure_idempotent_function(api_version, kind):
    for manifest in generated(api_version, kind):
        before = clone(manifest)
        form = normalize(manifest, namespace="shop")
        assert manifest == before
        assert normalize(form, namespace="shop") == form
        assert set((parts(form) + parts(manifest)).values()) == {1}


@pytest.mark.parametrize(("api_version", "kind"), built_ins())
def test_a_kind_answers_for_any_pair_without_changing_the_live_object(api_version, kind):
    forms = [normalize(manifest) for manifest in generated(api_version, kind)]
    for body, live in zip(clone(forms), [*forms[1:], forms[0]], strict=True):
        known, before = kind_of(live), clone(live)
        known.allocated(body, live)
        for question in (known.immutable, known.recreate_hazard, known.held):
            question(body, live)
        assert health(live).state in ("Ready", "Progressing")
        assert live == before


@pytest.mark.parametrize("name", specimens())
def test_a_change_to_any_one_field_is_seen(name):
    form = normalize(specimens()[name])
    live = clone(form)
    for holder, key in slots(live):
        value = holder[key]
        if isinstance(value, dict | list) or (form["kind"], holder) == ("Namespace", ["kubernetes"]):
            continue  # only a subresource can change a Namespace's finalizers
        holder[key] = (
            not value if isinstance(value, bool) else value + (1 if isinstance(value, int | float) else "x")
        )
        body = clone(form)
        kind_of(form).allocated(body, live)
        assert diff(body, live), key
        holder[key] = value


@pytest.mark.parametrize("name", specimens())
def test_a_value_of_any_type_in_any_place_is_accepted_or_refused_without_being_shown(name):
    manifest, refused = clone(specimens()[name]), 0
    for holder, key in list(slots(manifest)):
        value = holder[key]
        for holder[key] in (*HOSTILE, *NOT_JSON):
            try:
                normalize(manifest)
            except InvalidInput as error:
                assert MARKER not in str(error)
                refused += 1
        holder[key] = value
    assert refused


def test_a_definition_nested_without_end_is_refused():
    schema = {"type": "string"}
    for _ in range(2000):
        schema = {"type": "object", "properties": {"a": schema}}
    with pytest.raises(InvalidInput, match="nested too deeply"):
        normalize(build.crd(spec_schema=schema))
    with pytest.raises(InvalidInput, match="254 levels"):
        normalize(build.manifest("example.test/v1", "Widget", "a", spec=schema))
