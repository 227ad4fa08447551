"""What a Render's admission keeps and what it recomputes, with no cluster."""

import pytest

from tests.shared.admission.kit import (
    EARLY,
    LATE,
    OPTED_IN,
    USES_CONFIG,
    container,
    context,
    cpu,
    pod,
    stamped,
    stamps,
    stored,
)
from tests.support import build
from trimtab import names
from trimtab.admission import admit_render, admit_workload
from trimtab.errors import InvalidInput
from trimtab.fields.objects import annotations_of, clone, key_of
from trimtab.render.storage import MAX_ITEMS, is_admitted, render_digest


def admit(resources, old=None, known=None, **options):
    new = build.render("shop", resources, namespace="shop", **options)
    before = clone([new, old])
    admitted = admit_render(new, old, known or context()).object
    assert [new, old] == before
    assert is_admitted(admitted)
    assert admit_render(admitted, old, known or context()).object == admitted
    assert admit_render(new, admitted, known or context()).object == admitted
    return admitted


def web(render):
    return render["spec"]["normalized"][0]


def app(value="1", **options):
    return [build.deployment(container=USES_CONFIG, **options), build.config_map(data={"key": value})]


def test_an_item_keeps_what_an_earlier_release_made_of_it():
    old = admit([build.deployment(), build.service()])
    del pod(web(old))["schedulerName"], old["spec"]["normalized"][1]["spec"]["sessionAffinity"]
    old["spec"]["digest"] = render_digest(old)

    reordered = admit([build.service(), build.config_map(), build.deployment(spec={"replicas": 5})], old)

    service, _, deployment = reordered["spec"]["normalized"]
    assert service == old["spec"]["normalized"][1]
    assert (deployment["spec"]["replicas"], pod(deployment)) == (5, pod(web(old)))
    assert "schedulerName" in pod(web(admit([build.deployment(image="other:2")], old)))


def test_forms_that_do_not_belong_to_the_resources_are_not_reused():
    old = admit([build.deployment()])
    container(web(old))["image"] = "forged:1"
    assert container(web(admit([build.deployment()], old)))["image"] == build.IMAGE


def test_a_change_from_one_to_true_is_a_change():
    old, new = (build.manifest("example.test/v1", "Gadget", "g", spec={"on": value}) for value in (1, True))
    assert web(admit([new], admit([old])))["spec"]["on"] is True


def test_new_site_defaults_wait_for_a_rollout():
    old = admit(app(), known=context(cpu("50m")), annotations=OPTED_IN)

    def requests(resources, annotations=OPTED_IN):
        render = admit(resources, old, context(cpu("75m")), annotations=annotations)
        return container(web(render))["resources"]["requests"]["cpu"]

    assert requests(app(spec={"replicas": 3}, labels={"a": "b"})) == "50m"
    assert requests(app(image="other:2")) == "75m"
    assert requests(app("2")) == "75m"
    assert requests(app(), OPTED_IN | {names.RESTARTED_AT: LATE}) == "75m"


def test_a_renders_restart_stays_on_every_workload_but_jobs():
    resources = [build.deployment(), build.workload("CronJob"), build.workload("Job")]
    restarted = admit(resources, admit(resources), annotations={names.RESTARTED_AT: LATE})
    forms = restarted["spec"]["normalized"]
    assert [stamps(form) for form in forms] == [{names.RESTARTED_AT: LATE}] * 2 + [{}]

    for annotations in (None, {names.RESTARTED_AT: EARLY}):
        assert admit(resources, restarted, annotations=annotations)["spec"]["normalized"] == forms


def test_only_a_change_of_config_while_opted_in_restarts():
    waiting = admit(app(), admit(app()), annotations=OPTED_IN)
    assert stamps(web(waiting)) == {}
    assert names.CONFIG_DIGEST in annotations_of(web(waiting))

    changed = admit(app("2"), waiting, annotations=OPTED_IN)
    assert list(stamps(web(changed))) == [names.CONFIG_DIGEST]

    out = admit(app("3"), changed)
    assert stamps(web(admit(app("3"), out, annotations=OPTED_IN))) == stamps(web(out)) == stamps(web(changed))


def test_one_item_can_opt_out_of_its_render():
    form = web(admit(app(annotations={names.RESTART_ON_CHANGE: "false"}), annotations=OPTED_IN))
    assert (stamps(form), annotations_of(form)) == ({}, {names.RESTART_ON_CHANGE: "false"})


def test_without_the_key_a_change_is_still_told_from_none():
    old = admit(app(), annotations=OPTED_IN)
    assert web(admit(app(), old, context(key=b""), annotations=OPTED_IN)) == web(old)
    assert stamps(web(admit(app("2"), old, context(key=b""), annotations=OPTED_IN))) != stamps(web(old))


def test_config_that_moves_out_of_and_into_the_render_restarts_nothing():
    inside = admit(app(), annotations=OPTED_IN)
    outside = admit(app()[:1], inside, annotations=OPTED_IN)
    back = admit(app("edited while outside"), outside, annotations=OPTED_IN, adopt=True)

    assert names.CONFIG_IN_RENDER not in annotations_of(web(outside))
    assert stamps(web(back)) == stamps(web(outside)) == stamps(web(inside))


def test_optional_config_that_is_new_restarts():
    optional = build.deployment(
        container={"envFrom": [{"configMapRef": {"name": "config", "optional": True}}]}
    )
    old = admit([optional], annotations=OPTED_IN)
    assert names.CONFIG_DIGEST in stamps(
        web(admit([optional, build.config_map()], old, annotations=OPTED_IN))
    )


def test_config_that_is_only_created_is_not_digested_from_its_manifest():
    seed = build.config_map(annotations={names.UPDATE: "CreateOnly"})
    form = web(admit([app()[0], seed], annotations=OPTED_IN))
    assert (stamps(form), annotations_of(form)) == ({}, OPTED_IN)


@pytest.mark.parametrize("earlier", [(), (cpu("50m"),)])
def test_an_adopted_workload_keeps_the_template_that_it_runs_with(earlier):
    live = admit_workload(stored(container=USES_CONFIG), None, context(*earlier)).object
    known = context(cpu("75m"), objects={key_of(live): live})

    form = web(admit(app(), None, known, annotations=OPTED_IN, adopt=True))

    assert build.template_of(form) == build.template_of(live)


def test_a_restart_from_before_an_adoption_does_not_restart_the_adopted_workload():
    options = {"adopt": True, "annotations": {names.RESTARTED_AT: EARLY}}
    adopted = admit([build.deployment()], admit([], **options), **options)
    assert stamps(web(adopted)) == {}

    restarted = admit([build.deployment()], adopted, annotations={names.RESTARTED_AT: LATE})
    assert stamps(web(restarted)) == {names.RESTARTED_AT: LATE}


def _restored(render, known):
    return admit_render(clone(render), None, known).object


@pytest.mark.parametrize("is_readable", [True, False])
@pytest.mark.parametrize(
    ("then", "today"), [((), (cpu("75m"),)), ((cpu("50m"),), ()), ((cpu("50m"),), (cpu("75m"),))]
)
def test_a_restore_leaves_a_running_template_as_it_is(then, today, is_readable):
    asking = {"annotations": OPTED_IN | {names.RESTARTED_AT: EARLY}, "adopt": True}
    adopted = admit_workload(stored(container=USES_CONFIG), None, context(*then)).object
    saved = admit(app(), admit([], **asking), context(*then, objects={key_of(adopted): adopted}), **asking)
    saved["spec"]["adopt"] = False

    known = context(*today, objects={key_of(adopted): web(saved)} if is_readable else {})

    assert build.template_of(web(_restored(saved, known))) == build.template_of(adopted)


def test_a_restore_keeps_the_site_defaults_of_a_workload_that_others_have_added_to():
    saved = admit(app(), known=context(cpu("50m")))
    live = clone(web(saved))
    pod(live)["containers"].append({"name": "sidecar", "image": "sidecar:1"})
    container(live)["env"] = [{"name": "STAKATER_CONFIG_CONFIGMAP", "value": "abc"}]

    assert web(_restored(saved, context(cpu("75m"), objects={key_of(live): live}))) == web(saved)


def test_a_restore_into_an_empty_cluster_gets_todays_defaults():
    saved = admit(app(), known=context(cpu("50m")))
    restored = _restored(saved, context(cpu("75m"), objects={key_of(web(saved)): None}))
    assert container(web(restored))["resources"] == {"requests": {"cpu": "75m"}}


def test_an_authors_unchanged_stamp_that_is_no_time_does_not_undo_a_restart():
    resources = [stamped(build.deployment(), {names.RESTARTED_AT: "41"})]
    restarted = admit(resources, admit(resources), annotations={names.RESTARTED_AT: LATE})
    assert stamps(web(restarted)) == {names.RESTARTED_AT: LATE}


def test_the_answer_does_not_say_whether_config_equals_that_of_a_running_workload():
    live = web(admit(app("right"), annotations=OPTED_IN))
    known = context(objects={key_of(live): live})
    right, wrong = (web(admit(app(guess), None, known, annotations=OPTED_IN)) for guess in ("right", "wrong"))
    assert stamps(right) == stamps(wrong) == {}


def test_a_render_never_has_a_workload_of_another_namespace_read():
    new = build.render("shop", [build.deployment(namespace="theirs")], namespace="shop", adopt=True)
    assert admit_render(new).unread == set()


def test_a_definition_and_a_namespace_in_the_render_apply_to_its_other_items():
    schema = {"type": "object", "properties": {"size": {"type": "integer", "default": 3}}}
    resources = [
        build.deployment(namespace="new"),
        build.manifest("example.test/v1", "Widget", "w", spec={}),
        build.crd(spec_schema=schema),
        build.manifest("v1", "Namespace", "new", labels={"team": "a"}),
    ]
    render = admit(
        resources, known=context(cpu("50m") | {"namespaceSelector": {"matchLabels": {"team": "a"}}})
    )

    assert container(web(render))["resources"] == {"requests": {"cpu": "50m"}}
    assert render["spec"]["normalized"][1]["spec"] == {"size": 3}


def _nested(depth):
    return {"a": _nested(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    ("resources", "message"),
    [
        ([build.deployment() | {"kind": "deployment"}], r"resources\[0\].*Write it as Deployment"),
        ([build.render("shop", [])], r"resources\[0\].*cannot hold itself"),
        (["text"], r"resources\[0\]: must be a whole manifest"),
        ([build.config_map("../x")], r"resources\[0\].*metadata.name: must"),
        ([build.config_map("a\x1b[2J")], r"resources\[0\]: metadata.name: must"),
        ([build.config_map(namespace="a/b")], r"metadata.namespace: must"),
        ([build.manifest("v1", "List", "l", items=[])], r"is a list"),
        ([build.config_map(), build.config_map(namespace="shop")], r"resources\[1\].*duplicate"),
        (
            [build.manifest("v1", "Namespace", "n", namespace=each) for each in "ab"],
            r"resources\[1\].*duplicate",
        ),
        ([build.deployment(annotations={names.RESTART_ON_CHANGE: "yes"})], r'must be "true" or "false"'),
        ([build.manifest("x.test/v1", "X", "x", spec=_nested(100))], r"nested more than 100"),
        ([build.config_map(f"c{at}") for at in range(MAX_ITEMS + 1)], r"1001 items"),
    ],
)
def test_a_malformed_item_is_refused(resources, message):
    with pytest.raises(InvalidInput, match=message):
        admit(resources)


@pytest.mark.parametrize("name", [names.RESTARTED_AT, names.PAUSE_UNTIL, names.RESTART_ON_CHANGE])
def test_a_bad_annotation_on_the_render_is_refused(name):
    with pytest.raises(InvalidInput, match=name):
        admit([], annotations={name: "tomorrow"})


@pytest.mark.parametrize(("before", "after"), [(["orphan"], []), ([], [names.FINALIZER])])
def test_the_end_of_an_orphaning_delete_drops_the_finalizer_even_of_a_bad_render(before, after):
    old = build.render("shop", ["never admitted"], namespace="shop")
    old["metadata"] |= {"deletionTimestamp": EARLY, "finalizers": [*before, names.FINALIZER]}
    new = {**old, "metadata": {**old["metadata"], "finalizers": [names.FINALIZER]}}

    assert admit_render(new, old).object["metadata"]["finalizers"] == after
