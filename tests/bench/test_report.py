import pytest

from bench.__main__ import Measurement
from bench.report import PAGE, Result, Row, verdict, with_result

EMPTY = """Before.

| Measure | Trimtab | Beside | Target | Holds |
|---|---|---|---|---|

Between.
<!-- measured: a -->
<!-- end -->
<!-- measured: b -->
<!-- end -->
"""


def written(page, name, *measures):
    return with_result(page, name, Result([Row(it, "1", "", "2", True) for it in measures], [name]), "ab")


def measures_on(page):
    return [line.split(" | ")[0][2:] for line in page.splitlines() if line.startswith("| ")][1:]


def test_a_measurement_replaces_all_its_rows_and_no_others():
    page = written(written(EMPTY, "b", "other"), "a", "old name", "dropped")
    assert measures_on(written(page, "a", "new name")) == ["new name", "other"]


def test_a_page_does_not_depend_on_earlier_results():
    assert written(written(EMPTY, "a", "x", "y"), "a", "z") == written(EMPTY, "a", "z")


@pytest.mark.parametrize(
    ("rounds", "word"), [([True, True], "yes"), ([False], "**no**"), ([True, False, True], "**undecided**")]
)
def test_a_target_is_decided_only_if_all_rounds_agree(rounds, word):
    assert Row("a", "1", "", "2", verdict(rounds)).line().endswith(f"| {word} |")


def test_a_missing_section_is_named():
    with pytest.raises(LookupError, match="measured: c"):
        written(EMPTY, "c")


@pytest.mark.parametrize("name", Measurement)
def test_the_manual_has_a_place_for_every_measurement(name):
    assert "a result" in with_result(PAGE.read_text(), name, Result([], ["a result"]), list(Measurement))
