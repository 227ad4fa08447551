from decimal import Decimal
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.shared.normal.oracle import mispredicted
from tests.support import Refused, build
from trimtab.errors import InvalidInput
from trimtab.fields.quantity import amount, spell, total
from trimtab.normal import normalize

SUFFIXES = ["", "", "n", "u", "m", "k", "M", "G", "T", "P", "E", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]


def spellings(random, count):
    def digits():
        length = random.choice((0, 1, 1, 2, 3, 4, 6, 12, 20))
        return random.choice(
            ("".join(random.choices("00123456789", k=length)), str(2 ** (length * 2)), "1000")
        )

    for _ in range(count):
        exponent = f"{random.choice('eE')}{random.choice(('', '+', '-'))}{random.randint(0, 24)}"
        number = digits() + random.choice(("", "", f".{digits()}"))
        yield (
            random.choice(("", "", "", "+", " "))
            + ((number.rstrip(".") and number) or "1")
            + random.choice([*SUFFIXES, exponent, exponent])
        )


def limits(values):
    entries = {f"example.test/r{index}": value for index, value in enumerate(values)}
    return build.manifest(
        "v1",
        "PersistentVolumeClaim",
        "sizes",
        spec={"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": 1}, "limits": entries}},
    )


def volumes(values):
    entries = [{"name": f"v{index}", "emptyDir": {"sizeLimit": value}} for index, value in enumerate(values)]
    return build.manifest(
        "v1", "PodTemplate", "sizes", template={"spec": build.pod_spec(pod={"volumes": entries})}
    )


@pytest.mark.parametrize("holder", [limits, volumes])
def test_any_quantity_is_spelt_as_the_server_spells_it(server, holder):
    numbers = [0, 1, 1000, 1024, 10**15, 2**63 - 1, 0.5, 0.1, 0.0001, 1.5, 100.25]
    assert mispredicted(server, holder([*numbers, *spellings(Random(1), 3000)])) == {}


def test_a_negative_quantity_is_stored_as_predicted(server):
    assert mispredicted(server, limits(f"-{text.lstrip(' +')}" for text in spellings(Random(2), 1000))) == {}


def test_what_the_server_takes_for_a_quantity_is_what_is_accepted(server):
    texts = [
        "",
        " ",
        ".",
        "+",
        "-",
        "m",
        "Ki",
        "e3",
        "1e",
        "1e1.5",
        "1K",
        "1mi",
        "1Gb",
        "1 Gi",
        "1..2",
        "1.2.3",
        "--1",
    ]
    for text in [
        *texts,
        "0x10",
        "1_000",
        "\N{ARABIC-INDIC DIGIT ONE}",
        "1e3Ki",
        ".Ki",
        "1.",
        ".5",
        "NaN",
        "Ei",
        "E",
    ]:
        try:
            server.create(limits([text]), dry_run=True)
        except Refused:
            with pytest.raises(InvalidInput, match="must be a quantity"):
                normalize(limits([text]))
        else:
            assert mispredicted(server, limits([text])) == {}


@pytest.mark.parametrize(
    ("number", "stored"), [(1e3, "1k"), (129e6, "129M"), (1e-5, "10u"), (1e-7, "100e-9"), (0.0, "0")]
)
def test_a_float_is_read_as_kubectl_would_send_it(number, stored):
    assert normalize(volumes([number]))["template"]["spec"]["volumes"][0]["emptyDir"]["sizeLimit"] == stored


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(st.text("0123456789.+-eEKMGimnu", max_size=12) | st.text(max_size=5))
def test_any_text_is_refused_or_has_a_stable_spelling(text):
    try:
        spelt = spell(text)
    except ValueError:
        return
    assert spell(spelt) == spelt


@pytest.mark.parametrize("text", ["1e999999999", "9" * 100_000, "0." + "0" * 100_000 + "1"], ids=len)
def test_an_absurd_quantity_is_refused_without_being_computed(text):
    with pytest.raises(ValueError, match="not a quantity"):
        spell(text)


def test_arithmetic_on_quantities_works_across_suffixes():
    assert amount("1Ki") == 1024
    assert amount("1500m") == Decimal("1.5")
    assert total(["512Mi", "0.5Gi"]) == "1Gi"
