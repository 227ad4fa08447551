import json

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trimtab.fields.changes import diff
from trimtab.fields.digests import digest
from trimtab.fields.encoding import dumps, loads, stable_dumps
from trimtab.fields.objects import clone, same

DEPTH = 1100
values = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.text('a"\\[]{},: é'),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text('a"}', max_size=2), inner, max_size=3)
    ),
    max_leaves=8,
)


def buried(value, depth=DEPTH):
    for _ in range(depth // 2):
        value = {"n": [value]}
    return value


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(values)
def test_a_deep_value_is_spelt_like_a_shallow_one(value):
    inner = json.dumps(value, sort_keys=True, separators=(",", ":")).encode()
    text = b'{"n":[' * (DEPTH // 2) + inner + b"]}" * (DEPTH // 2)
    assert stable_dumps(buried(value)) == text
    assert dumps(loads(text)) == text.replace(inner, orjson.dumps(json.loads(inner)))


@pytest.mark.parametrize(
    "end", [b"", b"]" * (DEPTH + 1), b"1 2" + b"]" * DEPTH, b"}" * DEPTH, b'"' + b"]" * DEPTH]
)
def test_deep_text_that_is_no_json_is_refused(end):
    with pytest.raises(orjson.JSONDecodeError):
        loads(b"[" * DEPTH + end)


@pytest.mark.parametrize("depth", [300, 10_000])
def test_values_compare_at_any_depth(depth):
    one, other = buried(1, depth), buried(True, depth)
    assert same(one, clone(one)) and not same(one, other)
    assert digest(one) != digest(other)
    assert len(diff({}, one)) == 1
