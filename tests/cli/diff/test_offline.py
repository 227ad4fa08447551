import json

import pytest

from tests.shared.admission.test_succession import database
from tests.support import build
from trimtab import names

USES_CONFIG = {"envFrom": [{"configMapRef": {"name": "config"}}]}
FOLLOWS = {names.RESTART_ON_CHANGE: "true"}
OTHER_SELECTOR = {"selector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]}}
RECREATE = {names.UPDATE: "RecreateIfImmutable"}


def test_defaults_and_spelling_are_no_difference(trimtab):
    short = [build.deployment(container={"resources": {"limits": {"memory": "1024Mi"}}}), build.service()]
    stored = trimtab("normalize", "-f", short, "-n", "prod").manifests
    stored[1]["spec"]["clusterIP"] = "10.0.0.7"
    stored[1]["metadata"] |= {"uid": "1", "resourceVersion": "2"}
    assert trimtab("diff", "-f", short, "--against", stored).out == "No difference.\n"
    assert trimtab("diff", "-f", build.render("shop", short), "--against", stored).out == "No difference.\n"


def test_the_report_shows_fields_and_values_and_says_whether_pods_restart(trimtab):
    old = [build.deployment(), build.config_map(data={"conf": "a\nb\nc\n"}), build.service()]
    new = [build.deployment(image="app:2"), build.config_map(data={"conf": "a\nB\nc\n"}), build.claim()]
    assert trimtab("diff", "-f", new, "--against", old, code=1).out.splitlines() == [
        "~ Deployment/web  updated, pods will restart",
        '    spec.template.spec.containers[name=app].image: "example.test/app:1" → "app:2"',
        "~ ConfigMap/config  updated",
        "    data.conf:",
        "      @@ -1,4 +1,4 @@",
        "       a",
        "      -b",
        "      +B",
        "       c",
        "       ",
        "+ PersistentVolumeClaim/data  created",
        "- Service/web  pruned",
        "1 created, 2 updated, 1 pruned. Pods will restart: Deployment/web.",
    ]


CASES = {
    "scaling": (build.deployment(spec={"replicas": 1}), build.deployment(spec={"replicas": 3}), "updated"),
    "a label removed": (build.deployment(labels={"a": "b"}), build.deployment(), "updated"),
    "a pull secret": (
        build.deployment(),
        build.deployment(pod={"imagePullSecrets": [{"name": "a"}]}),
        "updated restarts",
    ),
    "a restart": (
        build.deployment(),
        build.deployment(annotations={names.RESTARTED_AT: "2026-01-05T10:00:00Z"}),
        "updated restarts",
    ),
    "opting in": (
        build.deployment(container=USES_CONFIG),
        build.deployment(container=USES_CONFIG, annotations=FOLLOWS),
        "updated",
    ),
    "no replicas": (
        build.deployment(spec={"replicas": 0}),
        build.deployment(image="b", spec={"replicas": 0}),
        "updated",
    ),
    "a paused rollout": (build.deployment(), build.deployment(image="b", spec={"paused": True}), "updated"),
    "a CronJob": (build.workload("CronJob"), build.workload("CronJob", image="b"), "updated"),
    "a Pod's image": (build.bare_pod(), build.bare_pod(image="b:1"), "updated restarts"),
    "an immutable field": (build.deployment(), build.deployment(spec=OTHER_SELECTOR), "blocked"),
    "leave to recreate": (
        build.deployment(),
        build.deployment(spec=OTHER_SELECTOR, annotations=RECREATE),
        "recreated restarts",
    ),
    "a Job": (build.workload("Job"), build.workload("Job", image="b"), "blocked"),
    "a headless Service": (build.service(spec={"clusterIP": "None"}), build.service(), "blocked"),
}


@pytest.mark.parametrize(
    "wrap", [lambda obj: obj, lambda obj: build.render("shop", [obj])], ids=["plain", "Render"]
)
@pytest.mark.parametrize(("old", "new", "expected"), CASES.values(), ids=CASES)
def test_a_change_has_the_outcome_that_the_controller_would_give_it(trimtab, wrap, old, new, expected):
    done = trimtab("diff", "-f", wrap(new), "--against", wrap(old), "-ojson", code=1)
    assert list(done.outcomes.values()) == [expected]


def test_a_config_change_restarts_only_the_workloads_that_follow_the_changed_key(trimtab):
    one_key = {"env": [{"name": "A", "valueFrom": {"configMapKeyRef": {"name": "config", "key": "a"}}}]}
    workloads = [
        build.deployment("all", container=USES_CONFIG, annotations=FOLLOWS),
        build.deployment("other-key", container=one_key, annotations=FOLLOWS),
        build.deployment("not-opted-in", container=USES_CONFIG),
    ]
    old, new = ([build.config_map(data={"a": "1", "b": b}), *workloads] for b in "12")

    plain = trimtab("diff", "-f", new, "--against", old, "-ojson", code=1)
    wrapped = trimtab(
        "diff", "-f", build.render("a", new), "--against", build.render("a", old), "-ojson", code=1
    )

    assert plain.outcomes == {"ConfigMap/config": "updated", "Deployment/all": "restarted restarts"}
    assert wrapped.outcomes == {"ConfigMap/config": "updated", "Deployment/all": "updated restarts"}


def test_a_dropped_child_is_pruned_unless_it_is_kept(trimtab):
    old = build.render("shop", [build.service(), build.claim(), build.config_map()])
    new = build.render("shop", [build.config_map()], mode="Report")
    done = trimtab("diff", "-f", new, "--against", old, "-ojson", code=1)
    assert done.outcomes == {
        "Render/shop": "updated",
        "Service/web": "pruned",
        "PersistentVolumeClaim/data": "dropped",
    }
    assert "only once it enforces" in done.json["objects"][0]["message"]


def test_the_pods_of_an_export_are_compared_but_neither_created_nor_pruned(trimtab):
    def pod(name, **options):
        owner = {
            "apiVersion": "apps/v1",
            "kind": "ReplicaSet",
            "name": "web-1",
            "uid": "1",
            "controller": True,
        }
        exported = build.bare_pod(name, namespace="prod", **options)
        exported["metadata"] |= {"uid": name, "ownerReferences": [owner]}
        return exported

    old = [build.deployment(), pod("gone"), pod("both")]
    same = trimtab("diff", "-f", build.deployment(), "--against", old)
    assert same.out == "No difference.\n"
    assert "left out Pod/gone, Pod/both" in same.err

    new = [build.deployment(), pod("new"), pod("both", image="b:1")]
    assert trimtab("diff", "-f", new, "--against", old, "-ojson", code=1).outcomes == {
        "Pod/both": "updated restarts"
    }


def test_an_autoscaler_takes_replicas_out_of_the_comparison(trimtab):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    scaler = build.manifest(
        "autoscaling/v2", "HorizontalPodAutoscaler", "web", spec={"scaleTargetRef": target, "maxReplicas": 9}
    )
    old, new = ([build.deployment(spec={"replicas": replicas}), scaler] for replicas in (1, 2))
    assert trimtab("diff", "-f", new, "--against", old).out == "No difference.\n"


@pytest.mark.parametrize("output", [[], ["-ojson"], ["-oyaml"]])
def test_secret_values_are_never_shown(trimtab, output):
    def side(word, extra):
        secret = build.secret(data={"password": f"{word}\nmore"} | extra, annotations={"copy": word})
        applied = {names.LAST_APPLIED: json.dumps(secret)}
        embedding = build.manifest(
            "example.test/v1",
            "Bundle",
            "b",
            spec={"list": [secret] * (1 + len(extra)), "one": secret | {"metadata": {}}},
        )
        embedding["spec"]["list"] = [
            item | {"metadata": {"annotations": applied}} for item in embedding["spec"]["list"]
        ]
        return [secret, embedding, build.config_map(annotations=applied)]

    done = trimtab(
        "diff", "-f", side("hunter2", {"new": "hunter2"}), "--against", side("hunter1", {}), *output, code=1
    )
    assert "data.password" in done.out
    assert "(hidden)" in done.out
    assert "hunter" not in done.out + done.err
    assert "aHVudGVy" not in done.out + done.err


@pytest.mark.parametrize("setting", [{"serviceAccountName": 3}, {"adopt": "yes"}, {"mode": "Audit"}])
def test_a_malformed_render_is_an_error_and_not_a_difference(trimtab, setting):
    done = trimtab("diff", "-f", build.render("a", [], **setting), "--against", build.render("a", []), code=2)
    assert f"input-0.yaml:1: spec.{next(iter(setting))} must be" in done.err


def test_the_detailed_exit_code_tells_a_blocked_change_from_an_ordinary_one(trimtab):
    old, moved = build.deployment(), build.deployment(spec={"selector": {"matchLabels": {"app": "edge"}}})
    for new, code in ((old, 0), (build.deployment(image="app:2"), 1), (moved, 3)):
        assert trimtab("diff", "--detailed-exit-code", "-f", new, "--against", old, code=None).code == code
    assert trimtab("diff", "-f", moved, "--against", old, code=None).code == 1


@pytest.mark.parametrize(
    ("labels", "annotations", "restarts"),
    [
        (FOLLOWS, None, True),
        (FOLLOWS, {names.RESTART_ON_CHANGE: "false"}, False),
        ({names.ADMISSION: "observe"}, FOLLOWS, False),
        ({names.ADMISSION: "disabled"}, FOLLOWS, False),
    ],
)
def test_the_labels_of_its_namespace_decide_whether_a_workload_follows_config(
    trimtab, labels, annotations, restarts
):
    rest = [
        build.manifest("v1", "Namespace", "default", labels=labels),
        build.deployment(container=USES_CONFIG, annotations=annotations),
    ]
    old, new = ([*rest, build.config_map(data={"key": value})] for value in "ab")
    assert trimtab("diff", "-f", new, "--against", old, "-ojson", code=1).json["restartsPods"] is restarts


def test_config_restarts_a_custom_workload_but_not_the_workload_of_its_own_operator(trimtab):
    owner = {"apiVersion": "example.test/v1", "kind": "Server", "name": "s", "uid": "1", "controller": True}
    rollout = build.deployment(container=USES_CONFIG) | {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Rollout",
    }
    operated, config = build.deployment(container=USES_CONFIG), build.config_map()
    for obj in (operated, config):
        obj["metadata"]["ownerReferences"] = [owner]
    rest = [build.manifest("v1", "Namespace", "default", labels=FOLLOWS), rollout, operated]
    old, new = ([*rest, config | {"data": {"key": value}}] for value in "ab")
    done = trimtab("diff", "-f", new, "--against", old, "-ojson", code=1)
    assert done.outcomes == {"ConfigMap/config": "updated", "Rollout/web": "restarted restarts"}


def test_a_definition_whose_kind_is_no_text_is_refused(trimtab):
    definition, render = build.crd(), build.render("shop", [])
    definition["spec"]["names"]["kind"] = ["Widget"]
    error = trimtab("diff", "-f", render, "--against", [render, definition], code=2).err
    assert error.startswith("error: ")
    assert "spec.names.kind" in error


def test_an_empty_owner_reference_in_an_export_is_no_crash(trimtab):
    export = build.config_map()
    export["metadata"] |= {"uid": "1", "ownerReferences": [None]}
    assert trimtab("diff", "-f", export, "--against", export).out == "No difference.\n"


def test_json_escapes_the_control_characters_that_json_itself_allows(trimtab):
    done = trimtab(
        "diff",
        "-f",
        build.config_map(data={"key": "\x9b2J"}),
        "--against",
        build.config_map(),
        "-ojson",
        code=1,
    )
    assert "\x9b" not in done.out
    assert done.json["objects"][0]["fields"][0]["after"] == "\x9b2J"


def test_config_that_an_atomic_release_holds_back_restarts_no_follower(trimtab):
    outside = build.deployment("outside", container=USES_CONFIG, annotations=FOLLOWS)
    old = build.render("shop", [build.config_map(), build.deployment()], atomic=True)
    new = build.render(
        "shop", [build.config_map(data={"key": "new"}), build.deployment(spec=OTHER_SELECTOR)], atomic=True
    )
    done = trimtab("diff", "-f", [new, outside], "--against", [old, outside], "-ojson", code=1)
    assert done.outcomes == {"ConfigMap/config": "updated", "Deployment/web": "blocked"}


def test_a_change_to_a_paused_child_is_said_to_wait(trimtab):
    paused = [
        {
            "group": "",
            "kind": "ConfigMap",
            "namespace": "default",
            "name": "config",
            "until": "2999-01-01T00:00:00Z",
        }
    ]
    old = build.render("shop", [build.config_map()], annotations={names.PAUSED_CHILDREN: json.dumps(paused)})
    new = build.render("shop", [build.config_map(data={"key": "new"})])
    shown = trimtab("diff", "-f", new, "--against", old, code=1).out
    assert "ConfigMap/config  updated: not while it is paused until 2999" in shown


def test_a_new_password_for_a_database_is_pointed_out(trimtab):
    old, new = (build.render("shop", database({"password": value})) for value in "12")
    assert (
        "a value changes that StatefulSet/db uses" in trimtab("diff", "-f", new, "--against", old, code=1).out
    )


@pytest.mark.parametrize("is_wrapped", [True, False], ids=["render", "plain"])
@pytest.mark.parametrize(
    "manifest",
    [
        build.secret(annotations={names.GENERATE: "password"}),
        build.workload("Job", annotations={names.RUN_ON: "install,upgrade"}),
        build.deployment(annotations={names.RUN_ON: ""}),
        build.deployment(annotations={names.UPDATE: "Recreate", names.WAVE: "2"}),
        build.config_map(annotations={names.SHARED: "true", names.PRUNE: "confirm"}),
    ],
    ids=["generated", "hook", "never-written", "recreated", "shared"],
)
def test_a_file_does_not_differ_from_itself(trimtab, manifest, is_wrapped):
    file = build.render("shop", [manifest]) if is_wrapped else manifest
    assert trimtab("diff", "-f", file, "--against", file).out.endswith("No difference.\n")
