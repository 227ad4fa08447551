import pytest

from trimtab.errors import InvalidInput
from trimtab_cli.report.accepted import Accepted, write_accepted

KEYS, TYPES = ("type", "object", "field"), ("drift", "loop")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_entry_covers_what_it_describes_and_the_fields_inside(tmp_path, encoding):
    file = tmp_path / "accepted.yaml"
    file.write_text(
        "- {type: drift, field: spec.a, reason: known}\r\n- {type: loop, object: Job/x}", encoding
    )
    accepted = Accepted.read(file, KEYS, TYPES)

    assert accepted.covers(type="drift", object="Job/y", field="spec.a[0].b")
    assert accepted.covers(type="loop", object="Job/x", field="")
    assert not accepted.covers(type="drift", object="Job/x", field="spec.ab")
    assert not accepted.covers(type="loop", object="Job/y", field="spec.a")


def test_a_written_file_reads_back(tmp_path):
    entry = {"type": "drift", "object": "", "field": 'data["a: é"]'}
    write_accepted(tmp_path / "accepted.yaml", [entry, entry])
    assert Accepted.read(tmp_path / "accepted.yaml", KEYS, TYPES).entries == [
        {"type": "drift", "field": 'data["a: é"]'}
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("type: drift", "must hold a list"),
        ("- [", "is not YAML"),
        ("- {field: spec}", "entry 1 needs a `type`: one of drift, loop"),
        ("- {type: drift, name: x}", "An entry takes type, object, field and reason"),
        ("- {type: drift, field: 1}", "`field` must be text"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, text, cause):
    (tmp_path / "accepted.yaml").write_text(text)
    with pytest.raises(InvalidInput, match=cause):
        Accepted.read(tmp_path / "accepted.yaml", KEYS, TYPES)
