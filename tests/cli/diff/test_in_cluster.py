"""What `trimtab diff` foretells is then applied, and must come true."""

import pytest

from tests.support import build, eventually
from tests.support.renders import wait_ready, wait_state
from tests.support.rights import may
from trimtab import names

USES_CONFIG = {"envFrom": [{"configMapRef": {"name": "config"}}]}
OTHER_SELECTOR = {"selector": {"matchExpressions": [{"key": "app", "operator": "In", "values": ["a", "b"]}]}}


def fields(done):
    return {
        field["path"]: (field["before"], field["after"])
        for obj in done.json["objects"]
        for field in obj["fields"]
    }


def test_a_render_differs_until_it_is_applied_and_a_restart_is_no_difference(api, online):
    render = build.render("shop", [build.deployment(), build.service(), build.secret()])
    assert set(online("diff", "-f", render, "-ojson", code=1).outcomes.values()) == {"created"}
    assert api.list("Render") == api.list("Service") == []

    wait_ready(api, api.apply(render))
    api.kubectl("rollout", "restart", "deployment/web")
    online("restart", "shop")
    wait_ready(api, render)
    assert online("diff", "-f", render).out == "No difference.\n"


def test_every_outcome_that_is_foretold_comes_true(api, online):
    recreate = {names.UPDATE: "RecreateIfImmutable"}
    old = [build.deployment(name) for name in ("a", "b", "rolled", "scaled")] + [
        build.service(),
        build.config_map(),
    ]
    new = [
        build.deployment("a", spec=OTHER_SELECTOR),
        build.deployment("b", spec=OTHER_SELECTOR, annotations=recreate),
        build.deployment("rolled", image="app:2"),
        build.deployment("scaled", spec={"replicas": 2}),
        build.config_map(),
        build.config_map("new"),
        build.config_map("foreign"),
        build.service("invalid", spec={"ports": [{"port": 99999}]}),
        build.manifest("example.test/v1", "Unheard", "of"),
        build.manifest("v1", "Namespace", "elsewhere"),
    ]
    api.create(build.config_map("foreign"))
    render = wait_ready(api, api.apply(build.render("shop", old, atomic=False)))
    before = {obj["metadata"]["name"]: obj for obj in api.list("Deployment")}

    held = online("diff", "-f", build.render("shop", new), "-ojson", code=1)
    assert not held.json["restartsPods"]
    foretold = online("diff", "-f", build.render("shop", new, atomic=False), "-ojson", code=1).outcomes

    blocked = ["Deployment/a", "ConfigMap/foreign", "Service/invalid", "Unheard/of", "Namespace/elsewhere"]
    assert foretold == dict.fromkeys(blocked, "blocked") | {
        "Deployment/b": "recreated restarts",
        "Deployment/rolled": "updated restarts",
        "Deployment/scaled": "updated",
        "ConfigMap/new": "created",
        "Service/web": "dropped",
    }
    assert api.get(render)["metadata"]["generation"] == render["metadata"]["generation"]

    api.apply(build.render("shop", new, atomic=False))
    for child in blocked:
        wait_state(api, render, *child.split("/"), "Blocked")
    for child in ("Deployment/b", "Deployment/rolled", "Deployment/scaled", "ConfigMap/new"):
        wait_state(api, render, *child.split("/"), "Ready")
    assert "pruned once" in wait_state(api, render, "Service", "web", "Progressing")["message"]
    assert api.get("Deployment", "b")["metadata"]["uid"] != before["b"]["metadata"]["uid"]
    assert api.get("Deployment", "rolled")["spec"]["template"] != before["rolled"]["spec"]["template"]
    assert api.get("Deployment", "scaled")["spec"]["template"] == before["scaled"]["spec"]["template"]


def test_plain_manifests_are_compared_without_the_noise_of_defaults_of_any_kind(api, online):
    selector = {"matchLabels": {"kubernetes.io/metadata.name": api.namespace}}
    defaults = api.create(
        build.workload_defaults(
            api.namespace, namespaceSelector=selector, pod={"nodeSelector": {"pool": "a"}}
        )
    )
    try:
        eventually(
            lambda: "nodeSelector" in build.template_of(api.create(build.deployment(), dry_run=True))["spec"]
        )
        manifests = [
            build.deployment(labels={"tier": "front"}),
            build.service(),
            build.workload("Job", "once"),
        ]
        for manifest in manifests:
            api.kubectl("apply", "-f-", stdin=manifest)
        api.kubectl("label", "deployment/web", "other=theirs")
        assert online("diff", "-f", manifests).out == "No difference.\n"

        done = online("diff", "-f", build.deployment(image="app:2"), "-ojson", code=1)
    finally:
        api.delete(defaults)
    assert done.outcomes == {"Deployment/web": "updated restarts"}
    assert fields(done) == {
        "metadata.labels.tier": ("front", None),
        "spec.template.spec.containers[name=app].image": (build.IMAGE, "app:2"),
    }


def test_one_config_map_shows_the_restarts_that_it_causes_inside_and_outside_its_render(api, online):
    follows = {names.RESTART_ON_CHANGE: "true"}
    children = [build.config_map(), build.deployment("inside", container=USES_CONFIG), build.service()]
    wait_ready(api, api.apply(build.render("shop", children, annotations=follows)))
    api.create(build.deployment("outside", container=USES_CONFIG, annotations=follows))

    assert online("diff", "-f", children).out == "No difference.\n"
    assert online("diff", "-f", build.config_map(data={"key": "new"}), "-ojson", code=1).outcomes == {
        "ConfigMap/config": "updated",
        "Deployment/inside": "updated restarts",
        "Deployment/outside": "restarted restarts",
    }


def test_a_namespace_that_does_not_exist_is_named_once(online):
    plain = [build.config_map(namespace="misspelt"), build.service(namespace="misspelt")]
    for manifests in (plain, build.render("shop", plain, namespace="misspelt")):
        done = online("diff", "-f", manifests, "-ojson", code=1)
        assert set(done.outcomes.values()) == {"created"}
        (warning,) = done.err.splitlines()
        assert "there is no namespace misspelt" in warning


def test_secret_values_stay_hidden_even_where_the_server_echoes_them(api, online):
    api.kubectl("apply", "-f-", stdin=build.secret(data={"password": "hunter1"}))
    malformed = build.secret("pull", {".dockerconfigjson": "hunter3"}) | {
        "type": "kubernetes.io/dockerconfigjson"
    }
    done = online("diff", "-f", [build.secret(data={"password": "hunter2"}), malformed], code=1)
    assert "data.password: (hidden) → (hidden)" in done.out
    assert "Secret/pull  blocked" in done.out
    assert "hunter" not in done.out + done.err
    assert "aHVudGVy" not in done.out + done.err


def test_someone_who_may_only_read_gets_a_forecast_and_is_told_so(api, online, sandbox):
    wait_ready(api, api.apply(build.render("shop", [build.deployment()])))
    api.create(build.service_account("reader"))
    api.kubectl("create", "role", "reader", "--verb=get,list", "--resource=renders,deployments,hpa")
    api.kubectl(
        "create", "rolebinding", "reader", "--role=reader", f"--serviceaccount={api.namespace}:reader"
    )
    reader = sandbox.plane.kubeconfig_for(api.namespace, "reader")
    eventually(lambda: online("status", kubeconfig=reader, code=None).code == 0)

    done = online(
        "diff",
        "-f",
        build.render("shop", [build.deployment(image="app:2")]),
        "-ojson",
        kubeconfig=reader,
        code=1,
    )
    assert done.outcomes == {"Deployment/web": "updated restarts"}
    assert "a dry run failed" in done.err

    unreadable = online("diff", "-f", build.secret(), kubeconfig=reader, code=2)
    assert 'cannot get resource "secrets"' in unreadable.err


def test_a_right_that_the_identity_lacks_is_foreseen(api, online):
    def shop(*children):
        return build.render("shop", children, serviceAccountName="deployer", atomic=False)

    api.kubectl("create", "role", "deployer", "--verb=get,create", "--resource=configmaps,roles,rolebindings")
    api.kubectl(
        "create", "rolebinding", "deployer", "--role=deployer", f"--serviceaccount={api.namespace}:deployer"
    )
    render = wait_ready(api, api.apply(shop(build.config_map(), build.config_map("old"))))
    rules = [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}]
    children = [
        build.config_map(data={"key": "new"}),
        build.config_map("old"),
        build.config_map("new"),
        build.service(),
        build.manifest("rbac.authorization.k8s.io/v1", "Role", "more", rules=rules),
        build.binding("more", "view", user="someone", namespace=api.namespace),
    ]
    blocked = ["ConfigMap/config", "Service/web", "Role/more", "RoleBinding/more"]

    done = online("diff", "-f", shop(*children), "-ojson", "--detailed-exit-code", code=3)
    assert done.outcomes == dict.fromkeys(blocked, "blocked") | {"ConfigMap/new": "created"}
    assert 'deployer" cannot get resource "services"' in done.json["objects"][-1]["message"]
    assert online("diff", "-f", shop(build.config_map()), "-ojson", code=1).outcomes == {
        "ConfigMap/old": "blocked"
    }

    api.apply(shop(*children))
    for child in blocked:
        wait_state(api, render, *child.split("/"), "Blocked")
    wait_state(api, render, "ConfigMap", "new", "Ready")


@pytest.mark.parametrize(
    ("right", "outcome"),
    [
        (("--verb=create", "--resource=localsubjectaccessreviews.authorization.k8s.io"), "blocked"),
        (("--verb=impersonate", "--resource=serviceaccounts"), "blocked"),
        (("--verb=get", "--resource=pods"), "created"),
    ],
    ids=["may review", "may impersonate", "may do neither"],
)
def test_the_identitys_rights_are_asked_for_in_a_way_that_is_open_to_the_user(
    api, online, sandbox, right, outcome
):
    api.create(build.service_account("user"))
    for name, rule in (("asker", right), ("reader", ("--verb=get,list", "--resource=renders,services"))):
        api.kubectl("create", "role", name, *rule)
        api.kubectl("create", "rolebinding", name, f"--role={name}", f"--serviceaccount={api.namespace}:user")
    eventually(lambda: may(api, f"system:serviceaccount:{api.namespace}:user", "list", "services"))
    render = build.render("shop", [build.service()], serviceAccountName="deployer")

    done = online(
        "diff", "-f", render, "-ojson", kubeconfig=sandbox.plane.kubeconfig_for(api.namespace, "user"), code=1
    )

    assert done.outcomes["Service/web"] == outcome
    assert ("is not foreseen" in done.err) == (outcome == "created")


def test_site_defaults_list_the_workloads_that_they_will_reach(api, online):
    wait_ready(api, api.apply(build.render("shop", [build.deployment("child")])))
    api.create(build.workload("CronJob", "plain"))
    api.create(build.deployment("own", pod={"nodeSelector": {"pool": "b"}}))
    api.create(build.deployment("exempt", labels={names.ADMISSION: "disabled"}))
    selector = {"matchLabels": {"kubernetes.io/metadata.name": api.namespace}}
    defaults = build.workload_defaults(
        "site", namespaceSelector=selector, pod={"nodeSelector": {"pool": "a"}}
    )

    done = online("diff", "-f", defaults, code=1)

    told = "unchanged: at its next rollout, WorkloadDefaults/site sets spec.nodeSelector[pool]"
    assert done.out.splitlines()[1:-1] == [f"= Deployment/child  {told}", f"= CronJob/plain  {told}"]


@pytest.mark.parametrize("flags", [("--server-side",), ()], ids=["server-side", "client-side"])
def test_a_setting_that_the_manifest_lacks_goes_only_if_an_apply_set_it(api, online, flags):
    earlier = build.render("shop", [build.config_map()], suspend=True, labels={"team": "a"})
    api.kubectl("apply", *flags, "-f", "-", stdin=earlier)
    api.patch(earlier, {"spec": {"mode": "Report"}}, manager="kubectl-patch")
    render = build.render("shop", [build.config_map()])
    foretold = fields(online("diff", "-f", render, "-ojson", code=1))
    assert foretold == {"spec.suspend": (True, False), "metadata.labels.team": ("a", None)}

    api.kubectl("apply", *flags, "-f", "-", stdin=render)
    stored = api.get(render)
    assert (stored["spec"]["mode"], stored["spec"]["suspend"]) == ("Report", False)
    assert not stored["metadata"].get("labels")


def test_a_change_to_what_a_follower_ignores_is_a_difference(trimtab):
    earlier = build.render("shop", []) | {"spec": {"helmRelease": "shop"}}
    render = earlier | {"spec": {"helmRelease": "shop", "ignore": [{"kind": "Job"}]}}
    assert list(fields(trimtab("diff", "-f", render, "--against", earlier, "-ojson", code=1))) == [
        "spec.ignore"
    ]


def test_a_shared_workload_that_passes_to_a_render_with_another_form_restarts(api, online):
    def web(image):
        return build.deployment(image=image, annotations={names.SHARED: "true"})

    wait_ready(api, api.apply(build.render("a", [web("app:1")])))
    wait_state(api, api.apply(build.render("b", [web("app:2")])), "Deployment", "web", "Deferred")
    told = online("diff", "-f", build.render("a", []), "-ojson", code=1).json
    assert told["restartsPods"] and "/b then enforces its own form" in told["objects"][-1]["message"]
    assert not online("diff", "-f", build.render("b", []), "-ojson", code=1).json["restartsPods"]
