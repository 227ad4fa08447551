"""What holds for any history of writes, site defaults and config."""

import jsonpatch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.shared.admission.kit import (
    EARLY,
    LATE,
    OPTED_IN,
    UPDATABLE,
    USES_CONFIG,
    context,
    cpu,
    stamped,
    stored,
)
from tests.support import build
from trimtab import names
from trimtab.admission import admit_render, admit_workload
from trimtab.fields.objects import clone, same
from trimtab_webhook.patches import patch_between

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)

_VARIABLE = {"name": "SITE", "valueFrom": {"configMapKeyRef": {"name": "config", "key": "key"}}}
DEFAULTS = st.lists(
    st.sampled_from(
        [
            cpu("50m"),
            cpu(0.2),
            {"container": {"resources": {"limits": {"cpu": "100m", "memory": "1Gi"}}, "env": [_VARIABLE]}},
            {"container": {"securityContext": {"capabilities": {"drop": ["ALL"]}}, "env": [{"name": "A"}]}},
            {"pod": {"labels": {"team": "a"}, "annotations": {"a/b": "c"}, "serviceAccountName": "site"}},
            {"pod": {"imagePullSecrets": [{"name": "site"}], "tolerations": [{"operator": "Exists"}]}},
            {"pod": {"nodeSelector": {"pool": "a"}, "securityContext": {"runAsNonRoot": True}}},
        ]
    ),
    max_size=4,
)
AUTHORED = st.fixed_dictionaries(
    {"kind": st.sampled_from(UPDATABLE)},
    optional={
        "container": st.sampled_from(
            [
                USES_CONFIG,
                {"securityContext": {}},
                {"resources": {"requests": {"cpu": "150m"}}, "env": [{"name": "A", "value": "own"}]},
            ]
        ),
        "pod": st.sampled_from(
            [
                {"imagePullSecrets": [{"name": "own"}]},
                {"initContainers": [{"name": "init", "image": "init:1"}]},
            ]
        ),
    },
)
# Each write comes under other site defaults, and perhaps another key: as from another replica or release.
WRITES = st.lists(
    st.tuples(
        st.sampled_from(["manifest", "read", "stale", "nudge"]),
        DEFAULTS,
        st.booleans(),
        st.sampled_from([b"1", b"2"]),
    ),
    min_size=1,
    max_size=5,
)


@seeded
@given(AUTHORED, DEFAULTS, st.booleans(), WRITES)
def test_a_write_that_asks_for_nothing_never_changes_the_template(authored, defaults, opted_in, writes):
    known = context(*defaults, config=[build.config_map()])
    manifest = stored(**authored, annotations=OPTED_IN if opted_in else None)
    first = admit_workload(stamped(manifest, {names.KUBECTL_RESTARTED_AT: EARLY}), None, known).object
    live = admit_workload(stamped(first, {names.KUBECTL_RESTARTED_AT: LATE}), first, context(cpu("1"))).object
    template = clone(build.template_of(live))

    for number, (style, defaults, opted_in, key) in enumerate(writes):
        new = clone({"manifest": manifest, "stale": first}.get(style, live))
        new["metadata"] |= {"labels": {"write": str(number)}, "annotations": OPTED_IN if opted_in else {}}
        known = context(*defaults, config=[build.config_map()], key=key)
        live = admit_workload(new, live, known, field_manager=names.RESTARTER * (style == "nudge")).object
        assert build.template_of(live) == template


@seeded
@given(AUTHORED, AUTHORED, DEFAULTS, DEFAULTS, st.booleans())
def test_admitting_twice_is_admitting_once(first, second, earlier, later, is_create):
    annotations = OPTED_IN | {names.RESTARTED_AT: LATE}
    old = admit_workload(stored(**first), None, context(*earlier)).object
    new = stored(**second | {"kind": first["kind"]}, annotations=annotations)
    old, known = None if is_create else old, context(*later, config=[build.config_map()])
    arguments = clone([new, old])

    once = admit_workload(new, old, known).object

    assert [new, old] == arguments
    assert admit_workload(once, old, known).object == once
    assert admit_workload(new, once, known).object == once


@seeded
@given(AUTHORED, DEFAULTS, WRITES)
def test_a_render_always_has_the_template_of_a_direct_write(authored, defaults, writes):
    def render(number, opted_in):
        resources = [build.workload(**authored, labels={"write": str(number)}), build.config_map()]
        return build.render("shop", resources, namespace="shop", annotations=OPTED_IN if opted_in else None)

    template = build.template_of(admit_workload(stored(**authored), None, context(*defaults)).object)
    live = admit_render(render(-1, False), None, context(*defaults)).object
    for number, (_, defaults, opted_in, key) in enumerate(writes):
        live = admit_render(render(number, opted_in), live, context(*defaults, key=key)).object
        assert build.template_of(live["spec"]["normalized"][0]) == template


JSON = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 1.5, "", "a"]),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["a", "/", "~", "~1", "", "0"]), inner)
    ),
    max_leaves=12,
)


@seeded
@given(JSON, JSON)
def test_a_patch_turns_one_value_into_the_other(before, after):
    before, after = {"value": before}, {"value": after}
    patch = patch_between(before, after)
    assert same(jsonpatch.apply_patch(before, patch), after)
    assert bool(patch) != same(before, after)


def test_an_insertion_into_a_list_is_one_operation():
    assert patch_between({"a/b": [1, 2, 3]}, {"a/b": [1, 9, 2, 3]}) == [
        {"op": "add", "path": "/a~1b/1", "value": 9}
    ]
