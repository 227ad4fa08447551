from trimtab import names
from trimtab.fields.objects import Key
from trimtab_cli.status.tree import draw

REPAIRED = {"lastRepair": {"time": "noon", "drift": [{"path": "data.key", "manager": "kubectl-edit"}]}}


def child(name, state="Ready", **more):
    return {"apiVersion": "v1", "kind": "Service", "namespace": "a", "name": name, "state": state, **more}


def render(name, *children, annotations=None):
    states = {it["state"] for it in children}
    conditions = [
        {"type": "Ready", "status": str(states <= {"Ready", "Deferred"})},
        {"type": "Stalled", "status": str("Blocked" in states)},
    ]
    metadata = {
        "namespace": "a",
        "name": name,
        "uid": name,
        "generation": 1,
        "annotations": annotations or {},
    }
    status = {"observedGeneration": 1, "conditions": conditions, "resources": list(children)}
    return {"metadata": metadata, "spec": {}, "status": status}


def lines(*renders, **options):
    return [line.plain for line in draw(renders, **options)]


def many(count, *state, **more):
    return [child(f"s{number}", *state, **more) for number in range(count)]


CLUSTER = [
    *(render(f"fine{number}", *many(10), child("web", **REPAIRED)) for number in range(8)),
    render("slow", *many(9), child("old", **REPAIRED), child("db", "Progressing", message="starting")),
    render("stuck", child("db", "Progressing"), *many(1), child("web", "Blocked", message="not ours")),
]


def test_problems_come_first_with_what_is_ready_folded():
    assert lines(*CLUSTER) == [
        "Render a/stuck  Not ready",
        "├── Service/web   Blocked  not ours",
        "├── Service/db    Progressing",
        "└── 1 more child  Ready  (--all shows each)",
        "",
        "Render a/slow  Not ready",
        "├── Service/db        Progressing  starting",
        "└── 10 more children  Ready  (--all shows each)",
        "",
        "8 Renders are Ready: a/fine0, a/fine1, a/fine2, a/fine3, a/fine4 and 3 more  (--all shows each)",
    ]


def test_all_shows_every_child():
    shown = lines(*CLUSTER, everything=True)
    assert shown[0] == "Render a/stuck  Not ready"
    assert sum("Service/" in line for line in shown) == sum(len(it["status"]["resources"]) for it in CLUSTER)
    assert sum("repaired noon" in line for line in shown) == 9


def test_a_render_by_itself_shows_the_ready_children_that_have_something_to_tell():
    deferred = child("shared", "Deferred", message="a/other enforces it")
    assert lines(render("shop", *many(4), deferred, child("web", **REPAIRED))) == [
        "Render a/shop  Ready",
        "├── Service/web      Ready",
        "│     repaired noon: data.key, changed by kubectl-edit",
        "├── Service/shared   Deferred  a/other enforces it",
        "└── 4 more children  Ready  (--all shows each)",
    ]


def test_children_that_wait_for_the_same_thing_share_a_line():
    drifted = child("web", "Progressing", message="held", drift=[{"path": "spec.type"}])
    assert lines(render("shop", *many(40, "Progressing", message="held"), drifted))[1:] == [
        "├── Service/web             Progressing  held",
        "│     drifted: spec.type",
        "└── Service/s0 and 39 more  Progressing  held  (--all shows each)",
    ]


def test_the_child_that_was_named_is_never_folded():
    for state in ("Ready", "Progressing"):
        shown = lines(render("shop", *many(9, state)), named=Key("", "Service", "a", "s5"))
        assert [line.split()[1:] for line in shown if "s5" in line] == [["Service/s5", state]]
        assert len(shown) == 3


def test_a_paused_render_is_never_folded():
    pause = {names.PAUSE_UNTIL: "2999-01-01T00:00:00Z", names.PAUSE_REASON: "hot fix"}
    shown = lines(render("fine", child("web")), render("paused", child("web"), annotations=pause))
    assert shown[0].startswith("Render a/paused  Ready (paused until")
    assert "hot fix" in shown[0]
    assert shown[-1].startswith("1 Render is Ready: a/fine")
