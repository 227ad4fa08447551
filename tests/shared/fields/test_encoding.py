import orjson
import pytest

from trimtab.fields.encoding import TooDeep, dumps, loads


def deep_text(depth):
    return b'{"n":[' * (depth // 2) + b'"]}\\""' + b"]}" * (depth // 2)


@pytest.mark.parametrize("depth", [300, 10_000])
def test_a_deep_item_leaves_its_neighbours_readable(depth):
    first, _, last = loads(b'[{"a":"[["},' + deep_text(depth) + b',{"b":[2]}]')
    assert (first, last) == ({"a": "[["}, {"b": [2]})


@pytest.mark.parametrize("depth", [300, 10_000])
def test_a_deep_value_cannot_be_written_back(depth):
    with pytest.raises(TooDeep):
        dumps(loads(deep_text(depth)))


def test_deep_text_that_is_no_json_is_refused():
    with pytest.raises(orjson.JSONDecodeError):
        loads(b"[" * 1100)
