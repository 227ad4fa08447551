"""A Render gains nothing beyond its identity, with the API server's own RBAC deciding."""

import base64
from contextlib import contextmanager

import pytest

from tests.controller.actions import annotated, apply, event_about, settle
from tests.support import Refused, build, condition, entry, eventually, observed, wait_ready, wait_state
from trimtab import names
from trimtab.render.storage import render_digest

RBAC = "rbac.authorization.k8s.io/v1"
CONFIG = build.config_map()


@pytest.fixture
def other(api):
    """The admin's client in a second namespace."""
    return api.within(api.new_namespace())


def account(api, name, *verbs, resources=("configmaps",), within=None):
    """A ServiceAccount of the test's namespace with these rights, there or `within` another."""
    within = within or api
    within.create(
        build.manifest(
            RBAC, "Role", name, rules=[{"apiGroups": [""], "resources": resources, "verbs": verbs}]
        )
    )
    binding = build.binding(name, name, account=(api.namespace, name), namespace=within.namespace)
    binding["roleRef"]["kind"] = "Role"
    within.create(binding)
    user = within.acting_as(f"system:serviceaccount:{api.namespace}:{name}")
    eventually(lambda: user.kubectl("auth", "can-i", verbs[0], resources[0], check=False).returncode == 0)
    return name


@contextmanager
def without_admission(api):
    """Writes of Renders go past the webhook, as when an admin has taken its configuration away."""

    def skipped():
        return "normalized" not in api.create(build.render("probe", [CONFIG]), dry_run=True)["spec"]

    def swap(old, new):
        def change(configuration):
            for rule in (rule for webhook in configuration["webhooks"] for rule in webhook["rules"]):
                rule["resources"] = [new if each == old else each for each in rule["resources"]]

        api.edit(api.get("MutatingWebhookConfiguration", "trimtab"), change)

    swap("renders", "nothings")
    try:
        eventually(skipped)
        yield
    finally:
        swap("nothings", "renders")
        eventually(lambda: not skipped())


def test_children_are_read_and_written_only_by_impersonation(sandbox, api, namespace):
    requests = sandbox.requests(namespace)
    settle(api, [CONFIG])
    settle(api, [build.config_map(data={"a": "b"})], serviceAccountName=account(api, "writer", "*"))
    settle(api, [], serviceAccountName="writer")

    about_children = [each for each in requests.all() if each.resource == "configmaps" and each.name]
    assert {(each.verb, each.acting_as) for each in about_children if each.is_write} == {
        ("create", names.BUILT_IN_IDENTITY),
        ("update", f"system:serviceaccount:{namespace}:writer"),
        ("delete", f"system:serviceaccount:{namespace}:writer"),
    }
    assert all(each.acting_as for each in about_children)
    own = api.acting_as(f"system:serviceaccount:{names.DEFAULT_NAMESPACE}:trimtab-controller")
    assert own.kubectl("auth", "can-i", "create", "configmaps", check=False).returncode == 1


@pytest.mark.parametrize(("role", "allowed"), [("admin", True), ("edit", False), ("view", False)])
def test_only_admin_may_write_renders_and_nobody_their_status(api, namespace, role, allowed):
    api.create(build.binding(role, role, user="person", namespace=namespace))
    person = api.acting_as("person")
    eventually(lambda: person.kubectl("auth", "can-i", "get", "pods", check=False).returncode == 0)
    assert (person.kubectl("auth", "can-i", "create", "renders", check=False).returncode == 0) is allowed
    with pytest.raises(Refused, match="403"):
        person.patch(build.render("app", []), {"status": {}}, subresource="status")


def test_the_built_in_identity_is_admin_of_its_own_namespace_and_no_more(api, namespace, other):
    api.define(build.crd("Gizmo"))
    beyond = {
        "may only write in": build.config_map(namespace=other.namespace),
        "cluster-scoped": build.manifest(RBAC, "ClusterRole", namespace),
        "permissions not currently held": build.binding(
            "up", "cluster-admin", user="me", namespace=namespace
        ),
        'cannot create resource "resourcequotas"': build.manifest("v1", "ResourceQuota", "more", spec={}),
        'resource "gizmos"': build.manifest("example.test/v1", "Gizmo", "one"),
    }
    render = eventually(lambda: observed(api, apply(api, beyond.values())))

    for words, manifest in beyond.items():
        blocked = entry(render, manifest["kind"], manifest["metadata"]["name"])
        assert (blocked["state"], blocked["reason"]) == ("Blocked", "Forbidden")
        assert "spec.serviceAccountName" in blocked["message"]
        assert words in blocked["message"]
        assert api.get(manifest) is None


def test_a_named_account_is_blocked_until_it_is_granted_what_the_message_names(api, other):
    far = build.config_map(namespace=other.namespace)
    render = apply(api, [far], serviceAccountName="later")
    assert 'resource "configmaps"' in wait_state(api, render, "ConfigMap", "config", "Blocked")["message"]
    account(api, "later", "*", within=other)
    wait_ready(api, render)


def test_the_webhook_replaces_a_forged_normalized_form(api):
    render = build.render("app", [CONFIG], normalized=[build.config_map("forged")])
    render["spec"]["digest"] = render_digest(render)
    wait_ready(api, api.create(render))
    assert api.get(CONFIG) and api.get("ConfigMap", "forged") is None


def test_a_form_forged_past_the_webhook_gains_nothing(api, namespace, other):
    forged = [
        build.config_map(namespace=other.namespace),
        build.binding(namespace, "cluster-admin", user="me"),
        build.config_map(f"../../{other.namespace}/configmaps/config"),
        build.deployment() | {"spec": {"template": "nonsense"}},
    ]
    render = build.render("app", forged, normalized=forged)
    render["spec"]["digest"] = render_digest(render)
    with without_admission(api):
        api.create(render)
        stored = eventually(lambda: observed(api, render))
    assert [each["state"] for each in stored["status"]["resources"]] == ["Blocked"] * 4
    assert api.get(forged[0]) is None and api.get(forged[1]) is None


def test_a_render_that_missed_admission_prunes_nothing_and_is_sent_through_it(api):
    render = settle(api, [CONFIG])
    with without_admission(api):
        api.edit(render, lambda live: live.update(spec={"resources": [CONFIG, build.config_map("new")]}))
        eventually(lambda: condition(observed(api, render))["reason"] == "NotAdmitted")
        assert api.get(CONFIG) and api.get("ConfigMap", "new") is None
    assert len(wait_ready(api, render)["spec"]["normalized"]) == 2


@pytest.mark.parametrize("named", [False, True])
def test_a_forged_status_or_mark_deletes_nothing(sandbox, api, namespace, other, named):
    marks = {"labels": {names.MANAGED: "true"}, "annotations": {names.RENDER: f"{namespace}/app"}}
    render = settle(api, [], **({"serviceAccountName": account(api, "local", "*")} if named else {}))
    marked = other.create(build.config_map("marked", **marks))
    unmarked = api.create(build.config_map("unmarked"))
    sandbox.settle(other.namespace)
    assert api.get(render)["status"]["resources"] == []

    inventory = [
        {"apiVersion": "v1", "kind": "ConfigMap", "state": "Ready"}
        | {name: victim["metadata"][name] for name in ("namespace", "name", "uid")}
        for victim in (marked, unmarked)
    ]
    api.patch(render, {"status": {"resources": inventory}}, subresource="status")

    wait_state(api, render, "ConfigMap", "marked", "Blocked")
    assert (api.get(marked), api.get(unmarked)) == (marked, unmarked)


@pytest.mark.parametrize("named", [False, True])
def test_report_mode_cannot_probe_another_namespaces_secret(api, other, named):
    settle(other, [build.secret("real", {"password": "right"})])
    spec = {"serviceAccountName": account(api, "local", "*", resources=("secrets",))} if named else {}

    def probe(name, guess):
        guessed = build.secret(name, {"password": guess}, namespace=other.namespace)
        blocked = wait_state(api, apply(api, [guessed], mode="Report", **spec), "Secret", name, "Blocked")
        return {field: value for field, value in blocked.items() if field != "name"}

    assert probe("real", "right") == probe("real", "wrong") == probe("absent", "right")
    other.delete("Render", "app")


def test_nothing_more_is_reported_once_the_right_to_read_is_gone(api):
    settle(api, [CONFIG], serviceAccountName=account(api, "brief", "*"))
    render = settle(api, [CONFIG], serviceAccountName="brief", mode="Report")
    api.delete("RoleBinding", "brief")
    user = api.acting_as(f"system:serviceaccount:{api.namespace}:brief")
    eventually(lambda: user.kubectl("auth", "can-i", "get", "configmaps", check=False).returncode == 1)

    api.patch(CONFIG, {"data": {"new-key": "1"}})

    assert "new-key" not in str(wait_state(api, render, "ConfigMap", "config", "Blocked"))


def test_a_reader_can_report_drift(api):
    api.create(build.config_map(data={"key": "other"}))
    render = apply(api, [CONFIG], mode="Report", serviceAccountName=account(api, "reader", "get"))
    assert wait_state(api, render, "ConfigMap", "config", "Drifted")["drift"][0]["path"] == "data.key"


def test_a_flag_requires_a_named_account(sandbox, api):
    sandbox.controller.restart("--require-service-account")
    blocked = wait_state(api, apply(api, [CONFIG]), "ConfigMap", "config", "Blocked")
    assert "requires a ServiceAccount" in blocked["message"] and api.get(CONFIG) is None
    settle(api, [CONFIG], serviceAccountName=account(api, "writer", "*"))


def test_a_secret_value_appears_nowhere(sandbox, api, namespace, mutators):
    marker = "plantedMarker7f3a"
    for program in (sandbox.webhook, sandbox.controller):
        program.restart("--log-level=debug")

    def echo(obj, request):
        return f"refused: {obj}" if obj["metadata"]["name"] == "denied" else None

    mutators.add(echo, ["secrets", "deployments"])
    said = []

    def version(suffix):
        value = {"password": marker + suffix}
        env = [{"name": "PASSWORD", "value": marker + suffix}]
        both = [{**env[0], "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]
        resources = [
            build.secret("plain", value),
            annotated(build.secret("recreated", value), update="Recreate"),
            build.secret("frozen", value) | {"immutable": True},
            build.secret("denied", value),
            build.secret("malformed", {".dockerconfigjson": marker})
            | {"type": "kubernetes.io/dockerconfigjson"},
            build.deployment(container={"envFrom": [{"secretRef": {"name": "plain"}}]}),
            build.deployment("denied", container={"env": env}),
            build.deployment("invalid", container={"env": both}),
            build.workload("Job", container={"env": env}),
            build.bare_pod(container={"env": env}),
        ]
        render = apply(api, resources, annotations={names.RESTART_ON_CHANGE: "true"})
        said.extend(api.warnings)
        said.append(eventually(lambda: observed(api, render))["status"])
        return render

    version("1")
    render = version("2")
    api.patch(build.secret("plain"), {"stringData": {"password": marker + "3"}})
    event_about(api, "Repaired", "Secret/plain: data.password")
    for kind, name in (("Secret", "frozen"), ("Secret", "denied"), ("Job", "web"), ("Pod", "agent")):
        wait_state(api, render, kind, name, "Blocked")
    for broken in ({"data": {"password": f"{marker}!"}}, {"stringData": [marker]}):
        try:
            apply(api, [build.secret("broken") | broken], "broken")
        except Refused as refusal:
            said.append(refusal.message)

    assert any("Secret" in str(warning) for warning in said[:3])
    said += [api.get(render)["status"], api.events(), api.get("Deployment", "web")]
    said += [text for program in sandbox.replicas for text in (program.log(), program.metrics())]
    for spelling in (marker, base64.b64encode(marker.encode()).decode()[:20]):
        assert spelling not in str(said)
