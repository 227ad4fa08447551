import pytest

from trimtab_cli.report.differences import Difference


@pytest.mark.parametrize(
    ("expected", "found", "lines"),
    [
        (1, "1", ["- 1", '+ "1"']),
        (None, False, ["+ false"]),
        ("a\nb\nc\nd\ne", "a\nb\nC\nd\ne", ["  b", "- c", "+ C", "  d"]),
        ("a\n", "a", ["  a", "- "]),
        ("a\nb\n", None, ["- a", "- b"]),
        (["-v"], ["-v", "-x"], ['  "-v"', '+ "-x"']),
    ],
)
def test_lines_show_what_differs(expected, found, lines):
    assert Difference("spec", expected, found).lines() == lines


def test_one_change_in_a_long_text_is_shown_alone():
    old = [str(number) for number in range(50_000)]
    new = [*old[:700], "new", *old[700:]]
    assert Difference("data", "\n".join(old), "\n".join(new)).lines() == ["  699", "+ new", "  700"]


def test_a_long_diff_says_what_it_leaves_out():
    lines = Difference("data", "a\n" * 5000, "b\n" * 5000).lines()
    assert (len(lines), lines[-1]) == (41, "  and 9960 more lines, which -o json has")
