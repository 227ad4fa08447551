"""The annotation that names further config to follow."""

import pytest

from tests.shared.admission.kit import KEY, context, stored
from tests.support import build
from trimtab import names
from trimtab.admission import admit_workload
from trimtab.admission.config_digest import Freshness, fingerprint, opt_in_warnings, scope_of, watched_config
from trimtab.fields.objects import Key


def naming(text, **annotations):
    return stored(annotations={names.RESTART_ON: text, **annotations})


@pytest.mark.parametrize(
    "text",
    ["configmap/a\nsecret/b", "ConfigMap/a\r\nSecret/b\r\n", "  cm/a, secrets/b ", "secret/b\n\ncm/a\ncm/a"],
)
def test_it_is_read_as_people_type_it(text):
    assert list(map(str, watched_config(naming(text)))) == ["ConfigMap/a", "Secret/b"]
    assert opt_in_warnings(naming(text)) == []


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("token", "write configmap/NAME or secret/NAME"),
        ("service/web", "write configmap/NAME or secret/NAME"),
        ("secret/other/token", "own namespace"),
        ("secret/Token", "lower-case"),
        ("secret/*", "lower-case"),
    ],
)
def test_a_bad_entry_is_warned_of_with_its_cause(entry, cause):
    workload = naming(f"{entry}\nconfigmap/config")
    (warning,) = admit_workload(workload, None, context(config=[build.config_map()])).warnings
    assert entry in warning and cause in warning
    assert list(map(str, watched_config(workload))) == ["ConfigMap/config"]


def test_config_that_does_not_exist_is_warned_of():
    absent = context(objects={Key("", "Secret", "shop", "tokn"): None})
    (warning,) = admit_workload(naming("secret/tokn"), None, absent).warnings
    assert "there is no Secret/tokn" in warning


@pytest.mark.parametrize(
    ("values", "restarts"),
    [(["1", "2"], 1), ([None, "1"], 0), (["1", None, "1"], 0), (["1", None, "2"], 1), ([None, "1", "2"], 1)],
)
def test_only_a_new_value_restarts_when_named_config_comes_and_goes(values, restarts):
    """A CSI driver makes its Secret with the first pod, and deletes it with the last."""
    scope, running, seen = scope_of(naming("configmap/config"), KEY), None, []
    for value in values:
        config = value and fingerprint(build.config_map(data={"key": value}), KEY)
        current = scope.digest(lambda _, config=config: config, running)
        seen.append(scope.freshness(running, current))
        running = current or running
    assert seen.count(Freshness.CHANGED) == restarts
