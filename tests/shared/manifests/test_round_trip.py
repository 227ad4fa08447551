import json
import random

import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from trimtab.manifests import parse, to_json, to_yaml

AWKWARD = [
    "y",
    "on",
    "~",
    "null",
    "<<",
    "=",
    "---",
    "...",
    "1e3",
    "0o7",
    "089",
    "1:30",
    "2026-01-05",
    ".inf",
    "a",
]
AWKWARD += [*"\n\n\n  \t\r#:-'\"\\|>*&!%{}[],\x00\x1b\x7f\x85\xa0\u2028\ufeff\ufffeé😀"]

texts = st.text() | st.lists(st.sampled_from(AWKWARD), max_size=5).map("".join)
fractions = st.floats(allow_nan=False, allow_infinity=False).filter(lambda number: not number.is_integer())
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | fractions | texts,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(texts, inner, max_size=4),
    max_leaves=12,
)


def widget(spec):
    return {"apiVersion": "example.test/v1", "kind": "Widget", "metadata": {"name": "a"}, "spec": spec}


@settings(
    max_examples=150, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
@given(st.lists(values.map(widget), max_size=3))
def test_what_is_written_reads_back_the_same(objects):
    assert json.dumps(parse(to_yaml(objects))) == json.dumps(objects)
    assert json.dumps(parse("".join(map(to_json, objects)))) == json.dumps(objects)


def test_awkward_text_reads_back_the_same_in_kubectl_and_in_yaml_1_1(kubectl_reads):
    chance = random.Random(1)
    awkward = ("".join(chance.choices(AWKWARD, k=chance.randint(0, 5))) for _ in range(3000))
    objects = [widget({text: [text], "last": text}) for text in [*AWKWARD, *awkward]]
    written = to_yaml(objects)
    assert kubectl_reads(written.encode()) == objects
    assert list(yaml.load_all(written, yaml.CSafeLoader)) == objects


def test_scripts_stay_readable_and_nothing_is_aliased():
    shared = {"script": "set -e\necho größe\n"}
    assert to_yaml([{"a": shared, "b": shared}]).count("  script: |\n    set -e\n    echo größe\n") == 2
