import pytest

from trimtab.fields.times import newest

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
