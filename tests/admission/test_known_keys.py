"""Keys that were meant for Trimtab and would do nothing."""

import pytest

from trimtab import names
from trimtab.fields.known_keys import PLACES, Place, nearest, strays


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        ("trimtab.dev/prun", names.PRUNE),
        ("trimtab.dev/Prune", names.PRUNE),
        ("trimtab.dev/keep", names.PRUNE),
        ("trimtab.dev/no-prune-please", names.PRUNE),
        ("trimtab.io/prune", names.PRUNE),
        ("trimtab/prune", names.PRUNE),
        ("trimtap.dev/prun", names.PRUNE),
        ("trimtab.dev.prune", names.PRUNE),
        ("render.trimtab.dev/shared", names.SHARED),
        ("trimtab.dev/restartOnChange", names.RESTART_ON_CHANGE),
        ("trimtab.dev/restartedAt", names.RESTARTED_AT),
        *((key, key) for key in PLACES),
    ],
)
def test_a_near_miss_names_the_known_key(key, meant):
    assert nearest(key) == meant


@pytest.mark.parametrize(
    "key",
    ["prune", "example.com/prune", "sandbox.trimtab.dev/pod", "trimtab", names.APPLIED, names.MANAGED, ""],
)
def test_a_key_that_is_no_wish_to_trimtab_has_no_nearest(key):
    assert nearest(key) is None


def test_a_known_key_is_stray_only_out_of_its_place():
    obj = {"metadata": {"annotations": {names.PRUNE: "false"}, "labels": {names.PRUNE: "false"}}}
    assert [stray.field for stray in strays(obj, Place.RESOURCE, Place.LABEL)] == ["labels"]
    assert [stray.field for stray in strays(obj, Place.RENDER)] == ["annotations", "labels"]
