"""Real kubectl is the oracle for what a file means."""

import codecs
import json
import random

import pytest

from trimtab.errors import InvalidInput
from trimtab.manifests import parse

HEAD = "apiVersion: example.test/v1\nkind: Widget\nmetadata: {name: a}\n"
TEXT = HEAD + "note: |\n  größe\n  ---\n  two\n"
JSON = (
    '{"apiVersion": "example.test/v1", "kind": "Widget", "metadata": {"name": "a"}, "n": [1.0, 1e3, -0, 0.5]}'
)
ITEM = "{apiVersion: v1, kind: ConfigMap, metadata: {name: b}}"

INPUTS = {
    "several documents": f"{TEXT}---\n{HEAD}",
    "empty and comment-only documents": f"---\n\n---\n# nothing\n--- # here\n{HEAD}---\nnull\n---",
    "helm output": f"---\n# Source: a/templates/a.yaml\n{HEAD}---\n# Source: a/templates/off.yaml\n",
    "document end markers": f"{HEAD}...\n---\n{HEAD}...\n",
    "no final newline": TEXT.rstrip(),
    "kept blank lines": f"{HEAD}a: |+\n  x\n\n---\n{HEAD}b: >-\n  x\n  y\n\n  z\n",
    "crlf": f"{TEXT}---\n{HEAD}".replace("\n", "\r\n"),
    "utf-8 bom": "\ufeff" + TEXT,
    "files with boms, joined": f"\ufeff{TEXT}---\n\ufeff{HEAD}",
    "utf-16 le": codecs.BOM_UTF16_LE + TEXT.replace("\n", "\r\n").encode("utf-16-le"),
    "utf-16 be": codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
    "utf-16 json": JSON.encode("utf-16"),
    "json": JSON,
    "json with tabs and escapes": JSON.replace(", ", ",\n\t").replace("0.5", r'"\ud83d\ude00\/"'),
    "json stream": f"{JSON}\n{JSON}{JSON}",
    "json between separators": f"{JSON}\n---\n{JSON}\n",
    "json then yaml": f"{JSON}\n---\n{HEAD}",
    "flow style": ITEM,
    "List": f"apiVersion: v1\nkind: List\nitems: [{ITEM}, {JSON}]\n",
    "empty List": f"apiVersion: v1\nkind: List\nitems: []\n---\n{HEAD}",
    "RoleList": "apiVersion: rbac.authorization.k8s.io/v1\nkind: RoleList\nitems: [{metadata: {name: a}}]\n",
    "a kind that only ends in List": HEAD.replace("Widget", "AllowList"),
    "anchors": HEAD + "a: &a {x: &one 1, z: [*one]}\nb: *a\nc: &a [2]\nd: *a\n*one : key\n",
    "merge keys": HEAD + "a: &a {p: 1, q: 1}\nb: &b {q: 2, r: 2}\nc: {<<: [*a, *b], r: 3}\nd: {'<<': *a}\n",
    "a merge after a key": HEAD + "a: &a {p: 1}\nb: {p: 2, <<: *a}\n",
    "repeated keys": HEAD + "a: {p: 1}\na: {q: 2}\n",
    "tags": HEAD
    + "a: [!!str 1, !!int '2', !!float 3, !!bool 'yes', !!binary aGk=, !Ref 5, ! 6, !!null '']\n",
    "keys that are not text": HEAD
    + "a: {80: a, on: b, n: c, 0x10: d, 1.10: e, 3.14159265: f, 1e7: g, 2e2: h}\n",
}

SCALARS = """
    yes Yes YES yEs no y Y n on off ON true True tRUE null Null ~ nil = << 0644 0o644 0O17 089 00 -0 +1 0x1F 0X1f
    -0x10 0b101 1_000 1__0 _1 1_ 12:30:45 1:30 22:22 2026-01-05 2026-01-05T10:00:00Z 1e3 1E3 1e+3 1e-3 1.0 1.10 1.
    .5 -.5 +.5 ._5 .5_0 1.2.3 1e999 1e21 123456789e10 9223372036854775807 -9223372036854775808 0xFFFFFFFFFFFFFFFFF
    inf nan .infinity 500m 1Gi 1e 0x 10.0.0.1 ١٢ 1٢
""".split()  # noqa: SIM905


def spelt(objects):
    """Python holds True, 1 and 1.0 equal. Their JSON is not."""
    return json.dumps(objects, sort_keys=True, indent=0)


@pytest.mark.pinned  # an older kubectl refuses YAML that starts like JSON
@pytest.mark.parametrize("data", INPUTS.values(), ids=INPUTS)
def test_a_file_means_what_it_means_to_kubectl(kubectl_reads, data):
    data = data if isinstance(data, bytes) else data.encode()
    assert spelt(parse(data)) == spelt(kubectl_reads(data))


def test_plain_scalars_mean_what_they_mean_to_kubectl(kubectl_reads):
    chance = random.Random(1)
    generated = ("".join(chance.choices("0011789._eExXbo+-", k=chance.randint(2, 6))) for _ in range(8000))
    scalars = [*SCALARS, *generated]
    data = (HEAD + "values:\n" + "".join(f"- {scalar}\n" for scalar in scalars)).encode()
    ours, theirs = parse(data)[0]["values"], kubectl_reads(data)[0]["values"]
    differing = [
        (scalar, our, their)
        for scalar, our, their in zip(scalars, ours, theirs, strict=True)
        # Beyond 64 bits Go still prints a float as digits, which Python reads as an integer.
        if spelt(our) != spelt(their)
        and not (isinstance(our, float) and our == float(their) and abs(our) >= 2**63)
    ]
    assert differing == []


@pytest.mark.parametrize(
    "data",
    [
        HEAD + "a: .inf\n",
        HEAD + "a: *nowhere\n",
        HEAD + "a: &a [*a]\n",
        HEAD + "a: &a 1\n---\n" + HEAD + "b: *a\n",
        HEAD + "a: {<<: 1}\n",
        HEAD + "~: 1\n",
        HEAD + "a: {{ .Values.a }}\n",
        HEAD + "a:\n\tb: 1\n",
        HEAD + "a: !!int x\n",
        f"[{JSON}]",
        "metadata: {name: a}\n",
    ],
)
def test_what_kubectl_refuses_is_refused(kubectl_reads, data):
    assert kubectl_reads(data.encode()) is None
    with pytest.raises(InvalidInput):
        parse(data)


def test_public_manifests_mean_what_they_mean_to_kubectl(kubectl_reads, corpus):
    data = b"\n---\n".join(path.read_bytes() for path in sorted(corpus.rglob("*.yaml")))
    ours = parse(data)
    assert len(ours) > 100
    assert spelt(ours) == spelt(kubectl_reads(data))
