"""The annotation that names further config to follow."""

import pytest

from tests.shared.admission.kit import KEY, OPTED_IN, USES_CONFIG, context, stamps, stored
from tests.support import build
from trimtab import names
from trimtab.admission import admit_render, admit_workload
from trimtab.admission.config_digest import Freshness, fingerprint, opt_in_warnings, scope_of, watched_config
from trimtab.child.drift import new_body
from trimtab.child.model import Owner, child_of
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


def _changes(workload, *states):
    """How many restarts it gets as its ConfigMaps pass through these states. The first is what its pods have."""
    scope, running, restarts = scope_of(workload, KEY, by_default=True), None, 0
    for state in states:
        known = {Key("", "ConfigMap", "shop", it["metadata"]["name"]): fingerprint(it, KEY) for it in state}
        current = scope.digest(known.get, running)
        if scope.freshness(running, current) is Freshness.CHANGED:
            restarts, current = restarts + 1, scope.digest(known.get)
        running = current or running
    return restarts


@pytest.mark.parametrize(("value", "restarts"), [("1", 0), ("2", 1)])
def test_named_config_that_first_appears_hides_no_change_of_the_rest(value, restarts):
    workload = stored(annotations={names.RESTART_ON: "cm/late"}, container=USES_CONFIG)
    before, after = (build.config_map(data={"key": it}) for it in ("1", value))
    late = build.config_map("late")
    assert _changes(workload, [before], [after, late], [after, late]) == restarts


@pytest.mark.parametrize(("value", "restarts"), [("1", 0), ("2", 1)])
def test_an_operator_that_recreates_its_own_config_hides_no_change_of_the_rest(value, restarts):
    rules = {"volumes": [{"name": "rules", "configMap": {"name": "rules", "optional": True}}]}
    workload, generated = stored(container=USES_CONFIG, pod=rules), build.config_map("rules")
    for owned in (workload, generated):
        owned["metadata"]["ownerReferences"] = [{"uid": "operator", "controller": True}]
    before, after = (build.config_map(data={"key": it}) for it in ("1", value))
    assert _changes(workload, [before, generated], [after], [after, generated]) == restarts


def test_a_child_follows_all_of_named_config_of_which_its_render_covers_one_key():
    one_key = {"env": [{"name": "X", "valueFrom": {"configMapKeyRef": {"name": "config", "key": "key"}}}]}
    workload = build.deployment(annotations={names.RESTART_ON: "cm/config"}, container=one_key)
    render = build.render("shop", [workload, build.config_map()], namespace="shop", annotations=OPTED_IN)
    form = admit_render(render, None, context()).object["spec"]["normalized"][0]
    child = new_body(child_of(Owner("shop", "shop", "uid"), workload, form))
    assert _changes(child, *([build.config_map(data={"key": "1", "other": it})] for it in "12")) == 1


@pytest.mark.parametrize(
    ("value", "named", "restarts"),
    [("2", "cm/config cm/more", True), ("1", "cm/config cm/more", False), ("2", "cm/more", False)],
)
def test_naming_more_config_keeps_a_restart_that_is_due(value, named, restarts):
    before, after = (
        context(config=[build.config_map(data={"key": it}), build.config_map("more")]) for it in ("1", value)
    )
    created = admit_workload(naming("cm/config"), None, before).object
    edited = admit_workload(naming(named), created, after).object
    assert stamps(edited) == stamps(created)

    nudged = admit_workload(edited, edited, after, field_manager=names.RESTARTER).object
    assert (stamps(nudged) != stamps(created)) == restarts
    assert admit_workload(nudged, nudged, after, field_manager=names.RESTARTER).object == nudged


@pytest.mark.parametrize("at_first", [stored(), naming("cm/more")], ids=["no-stamp", "earlier-stamp"])
def test_a_workload_that_is_recreated_from_its_export_keeps_its_template(at_first):
    """As when a StatefulSet is deleted around its pods, to change its claim templates."""
    cluster = context(config=[build.config_map(), build.config_map("more")])
    created = admit_workload(at_first, None, cluster).object
    exported = admit_workload(naming("cm/config"), created, cluster).object
    assert admit_workload(exported, None, cluster).object == exported
