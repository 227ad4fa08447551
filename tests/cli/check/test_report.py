from dataclasses import replace
from xml.etree import ElementTree

import pytest

from trimtab import InvalidInput
from trimtab.fields.changes import Change
from trimtab.fields.paths import Named
from trimtab_cli.check.findings import Coverage, Finding, Outcome, Probe, Report, distinct, read_accepted
from trimtab_cli.check.report import junit_of, lines_of

ADDED = Change(("env", Named("a")), {"name": "a"}, None)
FINDING = Finding(
    Probe.UPDATE, "Widget/w", "Deployment/w", "Stale \x1b<.", ["Create it"], [ADDED], "spec.env"
)
FIELDS = {"spec.env": Outcome.ALONE, "spec.tls": Outcome.NOT_REACHED, "spec.tls.name": Outcome.NOT_REACHED}
REPORT = Report([FINDING], [], [Coverage("Widget/w", ["Deployment/w"], {}, FIELDS)], list(Probe), 7, 1.0)


def accepted(tmp_path, text):
    (tmp_path / "accepted.yaml").write_text(text)
    return read_accepted(tmp_path / "accepted.yaml")


def test_the_report_names_what_was_not_covered():
    assert {"  update, prune: 1 of 3 fields covered", "    2 not reached: spec.tls"} <= set(lines_of(REPORT))


def test_junit_has_a_case_for_each_probe():
    cases = ElementTree.fromstring(junit_of(REPORT)).iter("testcase")
    assert {case.get("name"): [each.tag for each in case] for case in cases} == {
        "at-rest": ["skipped"],
        "restore": ["skipped"],
        "update": ["failure"],
        "prune": [],
        "restart": ["skipped"],
    }


def test_a_finding_about_a_list_explains_those_about_its_items():
    inner = replace(FINDING, field="spec.env[*].value", changes=[Change(("env", Named("b"), "value"), 1, 2)])
    elsewhere = replace(inner, changes=[Change(("image",), 1, 2)])
    assert distinct([inner, elsewhere, FINDING]) == [FINDING, elsewhere]


@pytest.mark.parametrize(
    ("entry", "matches"),
    [
        ("{probe: update}", True),
        ("{probe: update, object: Deployment/w, field: spec, reason: known}", True),
        ("{probe: update, field: spec.en}", False),
        ("{probe: update, object: Service/w}", False),
        ("{probe: prune}", False),
    ],
)
def test_an_accepted_entry_matches_on_all_that_it_names(tmp_path, entry, matches):
    (only,) = accepted(tmp_path, f"- {entry}")
    assert only.matches(FINDING) == matches


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("probe: update", "must hold a list"),
        ("- {probe: drift}", "one of at-rest"),
        ("- {probe: prune, feild: a}", "`feild`"),
        ("- [", "not YAML"),
    ],
)
def test_a_faulty_list_of_accepted_findings_is_refused(tmp_path, text, expected):
    with pytest.raises(InvalidInput, match=expected):
        accepted(tmp_path, text)
