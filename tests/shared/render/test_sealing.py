"""A Secret's value can be read only from a Secret."""

import json
from base64 import b64encode

import pytest

from tests.support import build
from trimtab import InvalidInput, names
from trimtab.admission import Context, admit_render
from trimtab.render import storage
from trimtab.render.model import parse_render
from trimtab.render.sealing import Keyring

KEY, VALUE = b"k" * 32, "hunter2"
ENCODED = b64encode(VALUE.encode()).decode()
SECRET = build.secret(data={"password": VALUE})
IN_DATA = build.manifest("v1", "Secret", "secret", data={"password": ENCODED})


def render_of(*resources, namespace="shop"):
    render = build.render("app", resources, namespace=namespace)
    render["metadata"] |= {"uid": "uid", "generation": 1}
    return render


def packed(render):
    manifests = render["spec"]["resources"]
    spec = {storage.PACKED_RESOURCES: storage.packed_pairs([(it, it) for it in manifests])["packedResources"]}
    return render | {"spec": spec}


def with_copy(obj, annotation=names.LAST_APPLIED):
    return obj | {"metadata": obj["metadata"] | {"annotations": {annotation: json.dumps(obj)}}}


def admitted(render, old=None, key=KEY):
    return admit_render(render, old, Context(key=key)).object


def readable(render):
    """All text in a Render, with what is packed opened, in its annotations too."""
    copies = (json.loads(text) for text in render["metadata"].get("annotations", {}).values())
    return json.dumps(storage.unpacked(render)) + "".join(map(readable, copies))


def values_written(render, key=KEY):
    parsed = parse_render(render)
    return [item.child(parsed.owner, Keyring(key)).form["data"] for item in parsed.items.values()]


@pytest.mark.parametrize(
    "render",
    [
        render_of(SECRET),
        render_of(IN_DATA),
        render_of(with_copy(SECRET)),
        packed(render_of(SECRET)),
        with_copy(render_of(SECRET)),
        with_copy(packed(render_of(IN_DATA)), "kapp.k14s.io/original"),
    ],
)
def test_only_the_child_holds_the_value(render):
    stored = admitted(render)
    assert VALUE not in readable(stored) and ENCODED not in readable(stored)
    assert values_written(stored) == [{"password": ENCODED}]


def test_a_render_inside_a_render_is_sealed_too():
    assert VALUE not in readable(admitted(render_of(build.render("inner", [SECRET]))))


def test_a_copy_that_is_added_during_a_deletion_is_sealed():
    render = render_of(SECRET)
    old = admitted(render)
    old["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    new = old | {"metadata": old["metadata"] | with_copy(render)["metadata"]}
    assert VALUE not in readable(admitted(new, old))


@pytest.mark.parametrize("render", [render_of(SECRET), with_copy(packed(render_of(SECRET)))])
def test_applying_again_changes_nothing(render):
    stored = admitted(render)
    assert admitted(render, stored) == stored == admitted(stored, stored)


def test_a_placeholder_stays_empty():
    assert admitted(render_of(build.secret(data={"key": ""})))["spec"]["resources"][0]["stringData"] == {
        "key": ""
    }


def test_a_sealed_value_does_not_open_in_another_namespace():
    copied = render_of(*admitted(render_of(SECRET))["spec"]["resources"], namespace="thief")
    with pytest.raises(InvalidInput, match="for another namespace"):
        values_written(admitted(copied))


def test_a_lost_key_is_named_with_the_remedy():
    with pytest.raises(InvalidInput, match=f"Restore Secret {names.KEY_SECRET}"):
        values_written(admitted(render_of(SECRET)), key=b"another")
