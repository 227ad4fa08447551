import pytest

from tests.support import build
from trimtab.child.refusals import describe


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ('Invalid value: "hunter2": must be a number', "Invalid value: must be a number"),
        ('Invalid value: "a\\": hunter2": too long', "Invalid value: too long"),
        (
            'Invalid value: {"env":[{"value":"hunter2"}]}: field is immutable',
            "Invalid value: field is immutable",
        ),
        (
            'Invalid value: core.EnvVar{Value:"hunter2"}: field is immutable',
            "Invalid value: field is immutable",
        ),
        ("Invalid value: 70000: must be between 1 and 65535", "Invalid value: must be between 1 and 65535"),
        (
            'Unsupported value: "hunter2": supported values: "TCP", "UDP"',
            'Unsupported value: supported values: "TCP", "UDP"',
        ),
        ('Duplicate value: "hunter2"', "Duplicate value"),
        ('Duplicate value: {"a": "b", "password": "hunter2"}', "Duplicate value"),
        (
            "Forbidden: pod updates may not change fields\n- hunter2",
            "Forbidden: pod updates may not change fields",
        ),
    ],
)
def test_a_refusal_is_explained_without_the_echoed_value(message, shown):
    assert describe("", [{"field": "spec", "message": message}]) == f"spec: {shown}"


def test_a_third_partys_words_lose_the_values_that_were_sent():
    sent = build.deployment(container={"env": [{"name": "PASSWORD", "value": "hunter2"}]})
    assert (
        describe("webhook denied: PASSWORD=hunter2 is weak", (), sent)
        == "webhook denied: PASSWORD=*** is weak"
    )


def test_of_a_secret_only_the_field_is_named():
    causes = [{"field": "data[key]", "reason": "FieldValueInvalid", "message": "invalid character 'h'"}]
    assert describe("", causes, build.secret()) == "data[key] (FieldValueInvalid)"
    assert "aHVudGVy" not in describe("denied: aHVudGVy", (), build.secret())
