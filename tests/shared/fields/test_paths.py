import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trimtab.errors import InvalidInput
from trimtab.fields.changes import diff
from trimtab.fields.paths import Every, Named, format_path, graft, parse_path

quick = settings(derandomize=True, deadline=None, database=None, max_examples=300)
segments = st.text() | st.integers(0, 10**6) | st.builds(Named, st.text()) | st.just(Every.ITEM)
keys = st.sampled_from(["a", "b", "name"])
values = st.recursive(
    st.sampled_from([0, 1, True, False, "", "x", "y"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=12,
)
objects = st.dictionaries(keys, values, max_size=3)


@quick
@given(st.lists(segments, min_size=1, max_size=6).map(tuple))
def test_a_path_reads_back_from_plain_ascii(path):
    text = format_path(path)
    assert parse_path(text) == path
    assert text.isascii() and "\n" not in text and "\x1b" not in text


@quick
@given(st.text(alphabet='a.[]"\\*=0u namé\n', max_size=14) | st.text())
def test_any_text_is_a_path_or_is_refused_clearly(text):
    try:
        path = parse_path(text)
    except InvalidInput as error:
        assert "is not a field path" in str(error)
    else:
        assert parse_path(format_path(path)) == path


@pytest.mark.parametrize(
    "text", ["", ".a", "a.", "a..b", "a[", "a[-1]", "a[app]", "/spec/replicas", "a[0]b", "a." * 200 + "a"]
)
def test_what_is_no_path_is_refused(text):
    with pytest.raises(InvalidInput):
        parse_path(text)


@quick
@given(objects, objects)
def test_a_diff_is_empty_only_for_equal_objects(before, after):
    originals = copy.deepcopy((before, after))
    changes = diff(before, after)
    for change in changes:
        graft(before, after, change.path)
    assert (before, after) == originals
    assert diff(before, before) == []
    if not changes:
        assert before == after


@pytest.mark.parametrize(
    ("before", "after", "paths"),
    [
        ({"a": None}, {}, []),
        ({"a": {}}, {}, ["a"]),
        ({"a": {"b": 1}}, {"a": {"b": True}}, ["a.b"]),
        ({"a": [1.0]}, {"a": [1]}, []),
        ({}, {"a": {"x.y": 1}}, ['a["x.y"]']),
        ({"a": [1, 2]}, {"a": [2, 1]}, ["a[0]", "a[1]"]),
        ({"a": [{"name": "x"}, {"name": "y"}]}, {"a": [{"name": "y"}, {"name": "x"}]}, ["a"]),
        ({"a": [{"name": "x"}]}, {"a": [{"name": "y"}, {"name": "x", "b": 1}]}, ["a[name=x].b", "a[name=y]"]),
        ({"a": [{"name": "x"}, {"name": "x"}]}, {"a": [{"name": "x"}]}, ["a"]),
    ],
)
def test_a_diff_names_the_smallest_field(before, after, paths):
    assert [str(change) for change in diff(before, after)] == paths


def test_a_change_does_not_print_its_values():
    (change,) = diff({"data": "old-secret"}, {"data": "new-secret"})
    assert "secret" not in f"{change} {change!r}"


@pytest.mark.parametrize(
    ("path", "target", "source", "result"),
    [
        ("a.b", {}, {"a": {"b": 1, "c": 2}}, {"a": {"b": 1}}),
        ("a.b", {"a": {"b": 1}, "c": 1}, {}, {"c": 1}),
        ("a.b", {"a": {"b": 1}}, {"a": {}}, {"a": {}}),
        ("a.b", {"c": 1}, {"a": {}}, {"c": 1}),
        ("a[name=y]", {"a": [{"name": "x"}]}, {"a": [{"name": "y"}]}, {"a": [{"name": "y"}, {"name": "x"}]}),
        ("a[name=y].b", {"a": [{"name": "x"}]}, {"a": [{"name": "y", "b": 1}]}, {"a": [{"name": "x"}]}),
        ("a.b", {"a": "text"}, {"a": {"b": 1}}, {"a": "text"}),
    ],
)
def test_a_graft_takes_one_field_from_the_source(path, target, source, result):
    assert graft(target, source, parse_path(path)) == result
