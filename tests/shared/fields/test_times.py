import pytest

from trimtab.fields.times import newest, parse_time

EARLY, LATE = "2026-01-05T10:00:00Z", "2026-01-05T11:00:00Z"


@pytest.mark.parametrize(
    ("stored", "offered", "kept"),
    [
        (EARLY, LATE, LATE),
        (LATE, EARLY, LATE),
        (EARLY, "2026-01-05T12:00:00+02:00", EARLY),
        (EARLY, None, EARLY),
        (None, EARLY, EARLY),
        ("1", "2", "2"),
        (LATE, "2", "2"),
    ],
)
def test_a_stamp_stands_until_a_newer_one_is_offered(stored, offered, kept):
    assert newest(stored, offered) == kept


@pytest.mark.parametrize("text", ["9999-12-31T23:59:59-05:00", "0001-01-01T00:00:00+05:00"])
def test_a_time_that_utc_cannot_spell_is_no_time(text):
    assert parse_time(text) is None
