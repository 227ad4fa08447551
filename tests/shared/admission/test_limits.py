"""Input past the limits, and input that is simply wrong: a clear refusal, never a 500."""

import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.shared.admission.kit import (
    LATE,
    OPTED_IN,
    USES_CONFIG,
    context,
    cpu,
    patched,
    review,
    stamped,
    stored,
)
from tests.support import build
from trimtab import names
from trimtab.admission import admit_render, admit_workload
from trimtab.fields.objects import clone

MIB = 1024 * 1024
# On top of what the program has mapped once it is imported. Only Linux enforces such a cap.
CAP = """
import resource, trimtab_webhook.server
size = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize() + 200 * 1024 * 1024
resource.setrlimit(resource.RLIMIT_DATA, (size, size))
""" * (sys.platform == "linux")


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"kind: Deployment",
        b"\xff\xfe",
        b"[]",
        b'{"request": {"uid": "\\ud800"}}',
        json.dumps(stored()).encode(),
        json.dumps(review(stored(), uid=7)).encode(),
        json.dumps(review(stored(), operation=["CREATE"])).encode(),
        json.dumps(review(stored(), operation="UPDATE")).encode(),
        json.dumps(review("text")).encode(),
        json.dumps(review(stored()) | {"apiVersion": "admission.k8s.io/v1beta1"}).encode(),
    ],
    ids=range(11),
)
def test_a_malformed_review_gets_a_400_that_says_why(offline, body):
    response = offline.post("/mutate", content=body)
    assert response.status_code == 400
    assert response.json()["message"].startswith(("the body", "request."))


def test_only_oversized_input_is_refused_under_a_memory_cap(start_offline):
    aliases = "a0: &a0 [x, x]\n" + "".join(f"a{at + 1}: &a{at + 1} [*a{at}, *a{at}]\n" for at in range(60))
    commas = build.render(
        "shop", [build.config_map(data={"csv": '1,"' * 180_000 + "," * 10_000})], namespace="shop"
    )
    largest = admit_render(commas).object

    with start_offline(before=CAP) as (_, client):
        for path, body, status, cause in [
            ("/mutate", b" " * 9 * MIB, 413, "larger than 8 MiB"),
            ("/mutate", (b" " * MIB for _ in range(300)), 413, "larger than 8 MiB"),
            ("/mutate", b"[" + b"{}," * 2 * MIB + b"{}]", 413, "values"),
            ("/mutate", b"[" + b'"",' * 2 * MIB + b"{}]", 413, "values"),
            ("/mutate", b"[" * 100_000 + b"]" * 100_000, 400, "nested too deeply"),
            ("/normalize", b" " * 4 * MIB, 413, "larger than 3 MiB"),
            ("/normalize", b"a: " + b"[" * 100_000, 400, "nested"),
            ("/normalize", aliases, 400, "aliases"),
        ]:
            response = client.post(path, content=body)
            assert (response.status_code, cause in response.json()["message"]) == (status, True), cause

        response = client.post("/mutate", json=review(largest, largest)).json()["response"]
        assert response == {"uid": "u1", "allowed": True}


def _places(value, path=()):
    members = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, member in members:
        yield (*path, key)
        yield from _places(member, (*path, key))


_JUNK = st.sampled_from(
    [
        None,
        True,
        0,
        -1,
        1.5,
        2**63,
        "",
        "x",
        "\0\n",
        "true",
        [],
        [None],
        [[]],
        [{}],
        {},
        {"name": []},
        {"a": {}},
    ]
)


@st.composite
def damaged(draw, value):
    value = clone(value)
    for _ in range(draw(st.integers(1, 3))):
        *path, last = draw(st.sampled_from(list(_places(value)) or [(0,)]))
        holder = value
        for step in path:
            holder = holder[step]
        holder[last] = clone(draw(_JUNK))
    return value


_DEFAULTS = {
    **cpu("50m"),
    "pod": {"tolerations": [{"operator": "Exists"}], "securityContext": {"runAsUser": 1}},
}
_WORKLOAD = stored(container=USES_CONFIG, annotations=OPTED_IN | {names.RESTARTED_AT: LATE})
_STORED = admit_workload(
    stamped(_WORKLOAD, {names.KUBECTL_RESTARTED_AT: LATE}), None, context(_DEFAULTS)
).object
_ITEMS = [
    build.deployment(container=USES_CONFIG, labels={"a": "b"}),
    build.config_map(),
    build.secret(),
    build.crd(),
]
_RENDER = build.render("shop", _ITEMS, namespace="shop", annotations=OPTED_IN)
fuzzing = settings(derandomize=True, deadline=None, database=None, max_examples=300)


@fuzzing
@given(st.one_of(damaged(review(_WORKLOAD, _STORED)), damaged(review(_RENDER, admit_render(_RENDER).object))))
def test_a_damaged_review_gets_a_400_or_an_answer_whose_patch_applies(offline, document):
    response = offline.post("/mutate", json=document)
    assert response.status_code in (200, 400)
    if response.status_code == 200:
        answer, new = response.json()["response"], document["request"]["object"]
        assert answer["allowed"] or new["kind"] == names.RENDER_KIND
        patched(new, answer)


@fuzzing
@given(
    st.one_of(
        damaged(_RENDER["spec"]).map(lambda spec: _RENDER | {"spec": spec}),
        damaged(_DEFAULTS).map(lambda spec: build.workload_defaults("d", **spec)),
    )
)
def test_a_damaged_spec_is_admitted_or_refused_with_its_place(offline, obj):
    answer = offline.post("/mutate", json=review(obj)).json()["response"]
    assert answer["allowed"] or answer["status"]["message"].startswith("spec")


@fuzzing
@given(st.one_of(damaged(_STORED), damaged(_RENDER)))
def test_a_damaged_manifest_is_normalized_or_refused(offline, manifest):
    assert offline.post("/normalize", json=manifest).status_code in (200, 400)
