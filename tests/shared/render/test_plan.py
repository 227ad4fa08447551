"""The rules about whole Renders, with no cluster."""

from dataclasses import replace

import pytest

from tests.controller.actions import annotated
from tests.shared.render.kit import NOW, Pass, blocked, live_child, render_of, stored
from tests.support import build
from trimtab import names
from trimtab.child.drift import Comparison
from trimtab.child.refusals import Refusal
from trimtab.child.steps import Situation
from trimtab.fields.objects import Key
from trimtab.names import State
from trimtab.render.claims import Claims
from trimtab.render.inventory import Entry
from trimtab.render.model import Status, parse_render
from trimtab.render.outcomes import in_sync
from trimtab.render.pauses import Pause, as_annotations
from trimtab.render.plan import BATCH, plan
from trimtab.render.results import Result, carry_over

CONFIG, WEB = build.config_map(), build.deployment()
WIDGET = build.manifest("example.test/v1", "Widget", "widget")
FAR = build.manifest("v1", "Namespace", "far")
DELETING = {"deletionTimestamp": "2026-01-01T00:00:00Z", "finalizers": [names.FINALIZER]}


def autoscaler(target="web"):
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": target},
        "maxReplicas": 3,
    }
    return build.manifest("autoscaling/v2", "HorizontalPodAutoscaler", "scaler", spec=spec)


def claims_of(*renders, has_read=True):
    claims = Claims()
    for render in renders:
        entries = {key: result.entry for key, result in Pass(render).results.items()} if has_read else {}
        claims.set_render(render.name, replace(render, status=Status(entries=entries)))
    return claims


def test_what_is_used_is_written_before_what_uses_it():
    assert Pass(render_of([WIDGET, WEB, CONFIG])).done == ["apply config", "apply web", "apply widget"]


def test_a_wave_comes_before_the_order_of_kinds():
    render = render_of([annotated(CONFIG, wave="1"), WEB, annotated(WIDGET, wave="-1")])
    assert Pass(render).done == ["apply widget", "apply web", "apply config"]


@pytest.mark.parametrize("state", [State.PROGRESSING, State.FAILED, State.BLOCKED])
def test_a_wave_that_is_not_ready_holds_the_later_ones(state):
    done = Pass(render_of([CONFIG, annotated(WEB, wave="1")]), config=state)
    assert done.waiting == {"web": "its new form waits for ConfigMap/config of wave 0 to be Ready"}


def test_a_held_wave_goes_on_once_what_it_awaited_is_ready():
    render = render_of([CONFIG, annotated(WEB, wave="1")])
    results = Pass(render, config=State.PROGRESSING).results
    config = next(iter(render.items))
    results[config] = replace(results[config], entry=results[config].entry.now(State.READY))
    (step,) = plan(render, results, Claims(), (), NOW).steps
    assert (step.entry.key.name, step.held) == ("web", False)


def test_a_workload_does_not_wait_for_config_of_a_later_wave():
    user = build.deployment(container={"envFrom": [{"configMapRef": {"name": "config", "optional": True}}]})
    assert Pass(render_of([annotated(CONFIG, wave="1"), user])).steps["web"].behind == []


def test_a_batch_is_bounded():
    render = render_of([build.config_map(f"c{n}") for n in range(3 * BATCH)])
    assert len(plan(render, {}, Claims(), (), NOW).steps) == BATCH


def test_only_the_child_that_changed_is_looked_at():
    render = render_of([build.config_map(f"c{n}") for n in range(50)])
    changed = list(render.items)[7]
    steps = plan(render, Pass(render).results, Claims(), {changed}, NOW).steps
    assert [step.entry.key for step in steps] == [changed]


def test_pruning_goes_in_reverse():
    render = render_of([build.crd(), CONFIG, WEB, WIDGET], [])
    assert Pass(render).done == ["prune widget", "prune web", "prune config", "prune widgets.example.test"]


def test_an_operator_is_not_pruned_while_its_custom_resource_lingers():
    done = Pass(render_of([WEB, WIDGET], []), widget=State.PROGRESSING)
    assert done.waiting == {"web": "it is pruned once Widget/widget is gone"}


@pytest.mark.parametrize("state", [State.PROGRESSING, State.BLOCKED])
def test_nothing_is_pruned_until_what_replaces_it_is_ready(state):
    done = Pass(render_of([CONFIG], [build.config_map("new")]), new=state)
    assert done.waiting == {"config": "it is pruned once ConfigMap/new is Ready"}


def mounting(name, kind="Deployment", **spec):
    return build.workload(
        kind, "web", spec=spec, pod={"volumes": [{"name": "v", "configMap": {"name": name}}]}
    )


def held_prunes(workload, live, status):
    """Of two dropped ConfigMaps, those that must wait although this workload is Ready."""
    render = render_of([CONFIG, build.config_map("other")], [workload])
    (item,) = render.items.values()
    found = Comparison(live_child(live) | {"status": status}, [])
    entry = in_sync(Entry.of(item), item.child(render.owner), found, Situation())
    assert entry.is_ready
    results = carry_over(render, {item.key: Result(entry)})
    steps = plan(render, results, Claims(), results.keys() - {item.key}, NOW).steps
    return {step.entry.key.name for step in steps if step.held}


@pytest.mark.parametrize("updated", [0, 1])
@pytest.mark.parametrize(
    "workload",
    [
        mounting("new", paused=True),
        mounting("new", "StatefulSet", updateStrategy={"type": "OnDelete"}),
        mounting("new", "StatefulSet", updateStrategy={"rollingUpdate": {"partition": 1}}),
        mounting("new", "DaemonSet", updateStrategy={"type": "OnDelete"}),
    ],
)
def test_config_outlives_the_pods_of_a_rollout_that_is_held_back(workload, updated):
    status = {"replicas": 1, "availableReplicas": 1, "updatedReplicas": updated}
    if workload["kind"] == "DaemonSet":
        status = {"currentNumberScheduled": 1, "updatedNumberScheduled": updated}
    assert held_prunes(workload, workload, status) == (set() if updated else {"config", "other"})


def test_config_outlives_a_template_that_is_not_written():
    status = {"replicas": 1, "availableReplicas": 1, "updatedReplicas": 1}
    assert held_prunes(annotated(mounting("new"), update="CreateOnly"), mounting("config"), status) == {
        "config"
    }


def test_a_dropped_child_is_tried_against_a_refused_one_of_its_kind():
    refusal = Refusal(403, "Forbidden", "the host is taken")
    done = Pass(render_of([CONFIG, WEB], [build.config_map("new")]), new=blocked(refusal))
    assert (done.steps["config"].blocks[1], done.steps["web"].blocks) == (refusal, None)


def test_a_child_that_was_listed_only_between_two_passes_is_pruned():
    assert Pass(render_of([], [CONFIG], [])).done == ["prune config"]


def test_a_drop_that_status_reflects_is_not_acted_on_again():
    dropped = stored([], over=stored([CONFIG]))
    assert Pass(parse_render(dropped | {"status": {"observedGeneration": 2}})).done == []


def test_a_restored_render_prunes_nothing_by_its_backups_record():
    backup = stored([], over=stored([CONFIG]))
    assert Pass(parse_render(stored([], dropped=backup["spec"]["dropped"]))).done == []


def test_a_wish_to_keep_is_known_though_no_pass_saw_it():
    assert Pass(render_of([CONFIG], [annotated(CONFIG, prune="false")], [])).steps["config"].entry.keep


@pytest.mark.parametrize(
    "options", [{"mode": "Report"}, {"annotations": {names.PAUSE_UNTIL: "2099-01-01T00:00:00Z"}}]
)
def test_a_render_that_does_not_enforce_gives_no_step_leave_to_write(options):
    steps = Pass(render_of([CONFIG], [WEB], **options)).steps
    assert {name: step.enforcing for name, step in steps.items()} == {"web": False, "config": False}


def test_a_suspended_render_only_protects():
    results = Pass(render_of([CONFIG, WEB])).results
    assert Pass(render_of([CONFIG, WEB], [CONFIG], suspend=True), results=results).done == ["protect config"]


def test_a_listed_autoscaler_holds_the_replicas_before_it_exists():
    assert Pass(render_of([WEB, autoscaler()])).steps["web"].claimed == [("spec", "replicas")]


@pytest.mark.parametrize(("has_read", "claimed"), [(True, [("spec", "replicas")]), (False, [])])
def test_another_renders_autoscaler_holds_only_if_that_render_could_read_it(has_read, claimed):
    claims = claims_of(render_of([autoscaler()], name="other"), has_read=has_read)
    assert Pass(render_of([WEB]), claims).steps["web"].claimed == claimed


def test_the_oldest_sharer_enforces():
    older, younger = (render_of([annotated(CONFIG, shared="true")], name=name) for name in "ab")
    claims = claims_of(older, younger)
    assert [Pass(it, claims).steps["config"].defers_to for it in (older, younger)] == [None, "shop/a"]


@pytest.mark.parametrize("options", [{"adopt": True}, {"suspend": True, "adopt": True}])
def test_a_render_that_would_adopt_a_dropped_child_may_be_its_heir(options):
    claims = claims_of(render_of([CONFIG], name="heir", **options), has_read=False)
    assert [it.render for it in Pass(render_of([CONFIG], []), claims).steps["config"].claimants] == [
        "shop/heir"
    ]


def test_a_render_that_is_confined_to_another_namespace_is_no_heir():
    shared = annotated(build.config_map(namespace="shop"), shared="true")
    claims = claims_of(render_of([shared], name="stranger", namespace="elsewhere"), has_read=False)
    step = Pass(render_of([shared], []), claims).steps["config"]
    assert (step.has_heir, step.claimants) == (False, [])


@pytest.mark.parametrize(
    ("resources", "needed"),
    [
        ([CONFIG, WEB], False),
        ([CONFIG, annotated(WEB, wave="1")], True),
        ([WIDGET], True),
        ([annotated(CONFIG, shared="true")], True),
        ([build.config_map(namespace="far")], True),
        ([annotated(build.config_map(namespace="far"), prune="false")], False),
    ],
)
def test_a_render_has_a_finalizer_only_where_the_garbage_collector_will_not_do(resources, needed):
    assert Pass(render_of(resources)).finalizer is needed


def test_a_deletion_waits_for_a_child_that_lingers():
    done = Pass(render_of([WEB, WIDGET], metadata=DELETING), widget=State.PROGRESSING)
    assert (done.done, done.finalizer) == (["prune widget"], None)


def test_a_deletion_does_not_wait_for_a_child_that_it_may_not_remove():
    done = Pass(render_of([WEB, WIDGET], metadata=DELETING), widget=State.BLOCKED)
    assert (done.done, done.finalizer) == (["prune widget", "prune web"], False)


def test_an_orphaning_deletion_prunes_nothing():
    done = Pass(render_of([WIDGET], metadata=DELETING | {"finalizers": ["orphan", names.FINALIZER]}))
    assert (done.done, done.finalizer) == ([], False)


def test_an_atomic_release_is_tried_whole_before_any_of_it_is_written():
    assert Pass(render_of([WEB, CONFIG], atomic=True)).done == [
        "try config",
        "try web",
        "apply config",
        "apply web",
    ]


def test_a_refused_child_holds_every_write_and_every_prune_of_an_atomic_release():
    done = Pass(render_of([WIDGET], [WEB, CONFIG], atomic=True), refused=["web"])
    veto = "the release is held, since Deployment/web would not be accepted"
    assert done.waiting == {"config": veto, "widget": veto, "web": "the release is held: no"}


@pytest.mark.parametrize(
    ("limit", "approval", "pruned"), [(2, None, 2), (1, None, 0), (1, "uid-app/2", 2), (1, "uid-app/1", 0)]
)
def test_pruning_past_the_limit_needs_approval_of_that_generation(limit, approval, pruned):
    annotations = {names.APPROVED: approval} if approval else {}
    assert len(Pass(render_of([WEB, CONFIG], [], pruneLimit=limit, annotations=annotations)).done) == pruned


@pytest.mark.parametrize(("is_pruned", "limit"), [(False, 1), (True, None)])
def test_a_limit_that_was_dropped_lasts_until_its_children_are_pruned(is_pruned, limit):
    wrong = stored([WIDGET], over=stored([WEB, CONFIG], pruneLimit=1))
    for edit in "ab":
        left = [] if is_pruned else [it.entry.stored() for it in Pass(parse_render(wrong)).results.values()]
        wrong["status"] = {"observedGeneration": wrong["metadata"]["generation"], "resources": left}
        wrong = stored([WIDGET | {"spec": edit}], over=wrong) | {"status": wrong["status"]}
    assert parse_render(wrong).prune_limit == limit


@pytest.mark.parametrize(
    ("holder", "child", "is_kept"),
    [
        (FAR, build.claim(namespace="far"), True),
        (FAR, annotated(build.config_map(namespace="far"), prune="false"), True),
        (FAR, build.config_map(namespace="far"), False),
        (FAR, build.claim(), False),
        (build.crd(), annotated(WIDGET, prune="false"), True),
        (build.crd(), WIDGET, False),
    ],
)
def test_a_dropped_definition_is_kept_with_a_kept_child_that_it_holds(holder, child, is_kept):
    steps = Pass(render_of([annotated(holder, prune="true"), child], [])).steps
    assert steps[holder["metadata"]["name"]].entry.keep is is_kept


def test_a_pause_of_one_child_stops_only_that_child():
    pause = as_annotations({Key("apps", "Deployment", "shop", "web"): Pause(NOW.replace(year=2099))})
    steps = Pass(
        render_of([WEB, CONFIG], annotations={names.PAUSED_CHILDREN: pause[names.PAUSED_CHILDREN]})
    ).steps
    assert {name: step.enforcing for name, step in steps.items()} == {"web": False, "config": True}
