"""Keys that were meant for Trimtab and would do nothing."""

import pytest

from tests.shared.admission.kit import OPTED_IN, stamped, stored
from tests.support import build
from trimtab import names
from trimtab.admission import admit_render, admit_workload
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


PRUNE_FALSE = {names.PRUNE: "false"}


def _on_template(keys):
    return stamped(build.deployment(), keys)


@pytest.mark.parametrize(
    ("item", "own", "words"),
    [
        (
            build.config_map(annotations={"trimtab.dev/prun": "false"}),
            {},
            "nearest known key is trimtab.dev/prune",
        ),
        (
            build.config_map(labels=PRUNE_FALSE),
            {},
            "(ConfigMap/config): label trimtab.dev/prune has no effect",
        ),
        (_on_template(PRUNE_FALSE), {}, "pod template: annotation trimtab.dev/prune has no effect"),
        (build.config_map(), {"annotations": PRUNE_FALSE}, "the Render's annotation trimtab.dev/prune"),
        (build.config_map(annotations=OPTED_IN), {}, "or an annotation on a workload"),
    ],
)
def test_a_render_is_warned_of_a_stray_key_at_every_write(item, own, words):
    render = build.render("shop", [item], namespace="shop", **own)
    first = admit_render(render)
    (warning,) = admit_render(render, first.object).warnings
    assert words in warning
    assert first.warnings == [warning]


def test_keys_in_their_places_get_no_warning():
    items = [
        build.deployment(annotations=PRUNE_FALSE | OPTED_IN, labels={names.ADMISSION: "disabled"}),
        build.manifest("v1", "Namespace", "n", labels=OPTED_IN | {names.RESTARTS: "give-way"}),
        build.render("inner", [], annotations=PRUNE_FALSE | OPTED_IN),
    ]
    assert admit_render(build.render("shop", items, namespace="shop", annotations=OPTED_IN)).warnings == []


def test_a_wish_to_keep_is_named_however_many_other_keys_are_stray():
    keys = {f"trimtab.dev/wave{number}": "1" for number in range(50)} | {"trimtab.dev/prun": "false"}
    warnings = admit_render(build.render("shop", [build.config_map(annotations=keys)])).warnings
    assert "trimtab.dev/prun is unknown" in warnings[0]
    assert len(warnings) == 6


def test_a_workload_is_warned_of_a_stray_key():
    (warning,) = admit_workload(stored(labels=OPTED_IN)).warnings
    assert warning.startswith("label trimtab.dev/restart-on-change has no effect here")


def test_an_edit_of_only_a_renders_own_keys_gets_a_warning(api):
    render = api.create(build.render("shop", [build.config_map()]))
    for field in ("annotations", "labels"):
        api.patch(render, {"metadata": {field: PRUNE_FALSE}})
        assert any(f"{field[:-1]} {names.PRUNE} has no effect" in warning for warning in api.warnings)
