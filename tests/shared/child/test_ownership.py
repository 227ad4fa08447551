"""Whose field is whose, on a real server."""

import pytest

from tests.shared.child.keeper import Keeper
from tests.support import build, eventually
from tests.support.build import template_of
from trimtab import names
from trimtab.child.decisions import Blocked
from trimtab.child.last_sync import LastSync
from trimtab.fields.managers import is_person

FILLED = {"tls.crt": "Y2VydA==", "tls.key": "a2V5"}


def ignoring(entry):
    return {names.IGNORE: entry}


def split(host, stable):
    destinations = ((f"{host}-stable", stable), (f"{host}-canary", 100 - stable))
    return {"route": [{"destination": {"host": name}, "weight": weight} for name, weight in destinations]}


def container_of(workload):
    return template_of(workload)["spec"]["containers"][0]


@pytest.mark.parametrize("manager", ["kubectl-edit", "kubectl", "oc.exe", "k9s", "Mozilla"])
def test_a_hand_tool_is_a_person(manager):
    assert is_person(manager)


@pytest.mark.parametrize(
    "manager", ["node-fetch", "manager", "argocd-server", "oc-mirror", "dashboard-operator"]
)
def test_anything_else_is_a_program(manager):
    assert not is_person(manager)


@pytest.mark.parametrize("manager", ["server", "kubectl-patch"])
def test_anyone_may_fill_a_secrets_empty_keys(keeper, server, manager):
    secret = build.secret(data=dict.fromkeys(FILLED, ""))
    keeper.keep(secret)
    server.patch(secret, {"data": FILLED}, manager=manager)
    assert keeper.keep()["data"] == FILLED


def test_a_key_that_the_author_empties_is_emptied(keeper):
    keeper.keep(build.secret(data={"key": "value"}))
    assert keeper.keep(build.secret(data={"key": ""}))["data"] == {"key": ""}


def test_adoption_keeps_what_a_program_added(keeper, server):
    server.create(build.config_map(data={"key": "old", "state": "1"}), manager="server")
    assert keeper.keep(build.config_map())["data"] == {"key": "value", "state": "1"}
    assert keeper.last_sync.kept == [{"path": "data.state", "manager": "server"}]


@pytest.mark.parametrize("count", [2, 300])
def test_a_field_that_the_author_drops_goes_though_an_earlier_deployer_holds_it(keeper, server, count):
    data = {f"key-{number}": "value" for number in range(count)}
    server.create(build.config_map(data=data | {"state": "1"}), manager="helm")
    keeper.keep(build.config_map(data=data))
    del data["key-0"]
    assert keeper.keep(build.config_map(data=data))["data"] == data | {"state": "1"}


def test_more_additions_than_status_can_list_outlast_the_authors_edit(keeper, server, widget):
    rules = [{"host": f"host-{number}", "port": 80} for number in range(200)]
    keeper.keep(widget({"rules": rules}))
    resolved = [rule | {"id": number} for number, rule in enumerate(rules)]
    server.patch(widget({}), {"spec": {"rules": resolved}}, manager="provider")
    keeper.keep()

    keeper.keep(widget({"rules": [{"host": "new"}, *rules]}))

    keeper.assert_at_rest()
    assert keeper.live["spec"]["rules"] == [{"host": "new"}, *resolved]
    assert len(str(keeper.last_sync.stored())) < 800


def test_an_addition_in_a_list_that_the_render_has_since_written_outlasts_a_loss_of_status(
    keeper, server, widget
):
    keeper.keep(widget({"rules": [{"host": "a", "port": 1}]}))
    server.patch(widget({}), {"spec": {"rules": [{"host": "a", "port": 1, "id": 7}]}}, manager="provider")
    keeper.keep(widget({"rules": [{"host": "a", "port": 2}]}))
    keeper.last_sync = LastSync()
    assert (keeper.keep()["spec"]["rules"], keeper.writes) == ([{"host": "a", "port": 2, "id": 7}], 0)


def test_a_zero_that_the_author_wrote_is_enforced(keeper, server):
    web = build.deployment(spec={"minReadySeconds": 0})
    keeper.keep(web)
    server.patch(web, {"spec": {"minReadySeconds": 5, "paused": True}}, manager="tuner")
    spec = keeper.keep()["spec"]
    assert (spec.get("minReadySeconds"), spec["paused"]) == (None, True)


def test_a_pod_template_in_a_custom_kind_takes_no_additions(keeper, server, widget):
    rollout = widget({"template": {"spec": build.pod_spec()}})
    keeper.keep(rollout)
    server.patch(rollout, {"spec": {"replicas": 3, "template": {"spec": {"hostPID": True}}}}, manager="agent")
    assert keeper.keep()["spec"] == rollout["spec"] | {"replicas": 3}


def test_an_empty_selector_that_opens_a_network_policy_is_removed(keeper, server):
    peer = {"podSelector": {"matchLabels": {"app": "web"}}}
    spec = {"podSelector": {}, "ingress": [{"from": [peer]}]}
    policy = build.manifest("networking.k8s.io/v1", "NetworkPolicy", "policy", spec=spec)
    keeper.keep(policy)
    server.patch(
        policy, {"spec": {"ingress": [{"from": [peer | {"namespaceSelector": {}}]}]}}, manager="mesh"
    )
    assert keeper.keep()["spec"]["ingress"] == spec["ingress"]


def test_a_typed_clients_round_trip_is_no_change(keeper, server, widget):
    thing = widget(
        {"note": "", "on": False, "tags": [], "log": {"level": 0}, "rules": [{"host": "a", "weight": 0}]}
    )
    keeper.keep(thing)
    typed = {"log": {}, "resources": {"limits": {}}, "rules": [{"host": "a", "tls": {}}]}
    server.edit(thing, lambda live: live.update(spec=typed), manager="operator")
    assert (keeper.keep()["spec"], keeper.writes, keeper.last_sync.kept) == (typed, 0, ())


def test_an_empty_map_that_a_typed_client_adds_rolls_no_pod(keeper, server):
    keeper.keep(build.deployment())
    server.edit(
        build.deployment(), lambda live: container_of(live).update(securityContext={}), manager="tool"
    )
    keeper.keep()
    assert keeper.writes == 0


def test_an_empty_value_that_the_author_adds_arrives(keeper, widget):
    keeper.keep(widget({"size": 1}))
    spec = {"size": 1, "selfSigned": {}, "enabled": False}
    assert keeper.keep(widget(spec))["spec"] == spec


@pytest.mark.parametrize("entry", ["spec.http[*].route[*].weight", "manager:rollouts"])
@pytest.mark.parametrize("weight", [70, 0])
@pytest.mark.parametrize("hosts", [["pay", "shop", "cart"], ["cart", "shop"], ["shop"], ["pay", "cart"]])
def test_an_ignored_value_stays_with_its_item(keeper, server, widget, entry, weight, hosts):
    def routes(hosts, shop):
        return {"http": [split(host, shop if host == "shop" else 100) for host in hosts]}

    keeper.keep(widget(routes(["shop", "cart"], 100), annotations=ignoring(entry)))
    server.patch(widget({}), {"spec": routes(["shop", "cart"], weight)}, manager="rollouts")
    keeper.keep()

    keeper.keep(widget(routes(hosts, 100), annotations=ignoring(entry)))

    keeper.assert_at_rest()
    assert keeper.live["spec"] == routes(hosts, weight)


def test_an_ignored_managers_change_outlasts_an_edit_made_before_any_pass_saw_it(keeper, server, widget):
    def route(timeout, stable):
        return widget(
            {"http": [split("shop", stable) | {"timeout": timeout}]}, annotations=ignoring("manager:rollouts")
        )

    keeper.keep(route("5s", 100))
    server.patch(widget({}), {"spec": route("5s", 70)["spec"]}, manager="rollouts")
    assert keeper.keep(route("9s", 100))["spec"] == route("9s", 70)["spec"]


def test_an_item_can_be_ignored_by_any_of_its_fields(keeper, server, widget):
    def thing(ours, theirs):
        rules = [{"type": "ours", "value": ours}, {"type": "theirs", "value": theirs}]
        return widget({"rules": rules}, annotations=ignoring("spec.rules[type=theirs].value"))

    keeper.keep(thing(1, 1))
    server.patch(widget({}), {"spec": thing(2, 2)["spec"]}, manager="kubectl-edit")
    assert keeper.keep()["spec"] == thing(1, 2)["spec"]


def test_an_addition_that_the_server_blames_gives_way(keeper, server):
    web = build.deployment(spec={"strategy": {"type": "Recreate"}})
    keeper.keep(web)
    server.patch(web, {"spec": {"strategy": {"type": "RollingUpdate"}, "paused": True}}, manager="tuner")
    spec = keeper.keep()["spec"]
    assert (spec["strategy"], spec["paused"]) == ({"type": "Recreate"}, True)
    keeper.assert_at_rest()


def test_an_addition_in_the_way_of_an_edit_never_causes_a_delete(keeper, server):
    rule = {"rule": "!(has(self.near) && has(self.far))"}
    fields = {name: {"type": "string"} for name in ("name", "near", "far")}
    schema = {"type": "object", "properties": fields, "x-kubernetes-validations": [rule]}
    server.define(build.crd("Store", "rule.test", spec_schema=schema))
    policy = {names.UPDATE: "RecreateIfImmutable"}
    store = build.manifest("rule.test/v1", "Store", "one", annotations=policy, spec={"name": "a"})
    keeper.keep(store)
    server.patch(store, {"spec": {"near": "x"}}, manager="provider")
    keeper.keep()

    decision = keeper.keep(store | {"spec": {"name": "a", "far": "y"}})

    assert isinstance(decision, Blocked)
    assert "provider has added spec.near" in decision.message


def test_a_program_that_calls_the_library_can_drop_its_own_fields(server):
    keeper = Keeper(server, manager="my-operator", uid="")
    keeper.keep(build.config_map(data={"a": "1", "b": "2"}))
    keeper.last_sync = LastSync()
    assert keeper.keep(build.config_map(data={"a": "1"}))["data"] == {"a": "1"}


def test_an_object_with_copied_marks_is_not_taken_without_adoption(keeper, server):
    marks = keeper.keep(build.config_map("parent"))["metadata"]["annotations"]
    server.create(build.config_map("copy", annotations=marks), manager="operator")
    keeper.owner = type(keeper.owner)(server.namespace, "app", "render-uid")
    assert keeper.keep(build.config_map("copy")).reason == names.Reason.NOT_OURS


def test_node_ports_are_released_when_the_manifest_stops_asking_for_them(keeper):
    keeper.keep(build.service(spec={"type": "LoadBalancer"}))
    live = keeper.keep(build.service(spec={"type": "LoadBalancer", "allocateLoadBalancerNodePorts": False}))
    assert "nodePort" not in live["spec"]["ports"][0]


def test_an_injected_bundle_goes_with_the_request_for_it(keeper, server):
    config = build.config_map(annotations={"service.beta.openshift.io/inject-cabundle": "true"})
    keeper.keep(config)
    server.patch(config, {"data": {"service-ca.crt": "bundle"}}, manager="service-ca-operator")
    assert "service-ca.crt" in keeper.keep()["data"]
    assert keeper.keep(build.config_map())["data"] == config["data"]


def test_a_default_that_the_definition_has_dropped_is_not_sent(server):
    def definition(**fields):
        schema = {"type": "object", "properties": {"size": {"type": "integer"}, **fields}}
        return build.crd("Store", "default.test", spec_schema=schema)

    keeper = Keeper(server, [server.define(definition(legacy={"type": "string", "default": "on"}))])
    store = build.manifest("default.test/v1", "Store", "one", spec={"size": 1})
    keeper.keep(store)
    server.define(definition())
    eventually(lambda: "legacy" not in keeper.live["spec"])

    server.patch(store, {"spec": {"size": 5}}, manager="kubectl-edit")
    assert (keeper.keep()["spec"], keeper.writes, keeper.dry_runs) == ({"size": 1}, 1, 0)
    server.delete(store)
    assert keeper.keep()["spec"] == {"size": 1}


def test_a_default_that_the_server_does_not_know_is_not_sent(keeper):
    def newer(form):
        form["spec"]["futureDefault"] = "on"

    keeper.keep(build.service(), newer)
    live = keeper.keep(build.service(spec={"ports": [{"port": 81}]}), newer)
    assert live["spec"]["ports"][0]["port"] == 81
    keeper.assert_at_rest()


def test_a_field_that_the_author_misspelt_is_still_refused(keeper):
    assert "unknown field" in keeper.keep(build.service(spec={"typ": "NodePort"})).message


# Cases that were reported against other tools.


def test_a_cloud_may_add_to_a_webhooks_selector(keeper, server):
    """https://github.com/SeldonIO/seldon-core/issues/2392"""

    def configuration(*keys):
        selector = {"matchExpressions": [{"key": key, "operator": "Exists"} for key in keys]}
        webhook = {"name": "a.example.test", "admissionReviewVersions": ["v1"], "sideEffects": "None"}
        webhook |= {"clientConfig": {"url": "https://127.0.0.1:1/"}, "namespaceSelector": selector}
        kind = "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"
        return build.manifest(*kind, server.namespace, webhooks=[webhook])

    keeper.keep(configuration("first"))
    server.patch(
        keeper.child.form, {"webhooks": configuration("first", "cloud")["webhooks"]}, manager="enforcer"
    )
    keeper.keep()
    selector = keeper.keep(configuration("second"))["webhooks"][0]["namespaceSelector"]
    keeper.assert_at_rest()
    server.delete(keeper.child.form)
    assert sorted(each["key"] for each in selector["matchExpressions"]) == ["cloud", "second"]


def test_a_platform_may_add_a_pull_secret_to_an_account(keeper, server):
    """https://github.com/stackrox/stackrox/issues/12124"""
    old, new, theirs = ({"name": name} for name in ("old", "new", "platform"))
    keeper.keep(build.service_account(imagePullSecrets=[old]))
    server.patch(build.service_account(), {"imagePullSecrets": [old, theirs]}, manager="platform")
    keeper.keep()
    assert keeper.keep(build.service_account(imagePullSecrets=[new]))["imagePullSecrets"] in (
        [new, theirs],
        [theirs, new],
    )


def test_an_ignored_managers_image_stands_until_the_author_changes_it(keeper, server):
    """https://github.com/argoproj/argo-cd/issues/9696, https://github.com/fluxcd/kustomize-controller/issues/1294"""

    def web(image, **options):
        return build.deployment(image=image, annotations=ignoring("manager:releaser"), **options)

    keeper.keep(web("app:1"))
    server.edit(web(""), lambda live: container_of(live).update(image="app:2"), manager="releaser")
    assert container_of(keeper.keep(web("app:1", container={"args": ["-v"]})))["image"] == "app:2"
    assert container_of(keeper.keep(web("app:3")))["image"] == "app:3"


def test_an_ignored_variable_hides_no_other_in_its_list(keeper, server):
    """https://github.com/argoproj/argo-cd/issues/9678"""

    def web(*env):
        entry = "spec.template.spec.containers[name=app].env[name=OPTIONS]"
        return build.deployment(container={"env": list(env)}, annotations=ignoring(entry))

    first, ours, theirs = {"name": "A", "value": "1"}, *({"name": "OPTIONS", "value": v} for v in "12")
    keeper.keep(web(ours))
    server.edit(web(), lambda live: container_of(live).update(env=[theirs]), manager="operator")
    assert container_of(keeper.keep(web(first, ours)))["env"] == [first, theirs]


def test_the_zero_divisor_that_the_server_writes_is_no_change(keeper, server):
    """https://github.com/argoproj/argo-cd/issues/18197"""
    variable = {"name": "CPU", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}}
    live = keeper.keep(build.deployment(container={"env": [variable]}))
    assert container_of(live)["env"][0]["valueFrom"]["resourceFieldRef"]["divisor"] == "0"
    assert keeper.last_sync.admitted == ""


def test_a_drivers_protected_annotation_survives_an_edit_of_the_claim(keeper, server, mutators):
    """https://github.com/carvel-dev/kapp-controller/issues/825"""
    keeper.keep(build.claim())
    server.patch(build.claim(), {"metadata": {"annotations": {"csi.test/health": "ok"}}}, manager="driver")
    mutators.add(
        lambda obj, request: None if "csi.test/health" in obj["metadata"]["annotations"] else "not mutable",
        ["persistentvolumeclaims"],
    )
    assert keeper.keep(build.claim(labels={"new": "1"}))["metadata"]["labels"]["new"] == "1"


def test_a_webhooks_own_server_may_fill_in_its_rules(keeper, server):
    """https://github.com/vmware-tanzu/servicebinding/pull/208"""
    service = {"name": "hook", "namespace": "nowhere"}
    webhook = {"name": "a.example.test", "admissionReviewVersions": ["v1"], "sideEffects": "None"}
    kind = "admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration"
    stub = build.manifest(
        *kind, server.namespace, webhooks=[webhook | {"clientConfig": {"service": service}}]
    )
    rules = [
        {"apiGroups": ["none.test"], "apiVersions": ["v1"], "resources": ["x"], "operations": ["CREATE"]}
    ]
    filled = webhook | {"rules": rules, "clientConfig": {"service": service | {"path": "/defaults"}}}
    keeper.keep(stub)
    server.patch(keeper.child.form, {"webhooks": [filled]}, manager="webhook")
    keeper.keep()
    stub["webhooks"][0]["timeoutSeconds"] = 5

    (live,) = keeper.keep(stub)["webhooks"]

    server.delete(keeper.child.form)
    assert (live["timeoutSeconds"], live["clientConfig"]["service"]["path"]) == (5, "/defaults")
    assert live["rules"] == [rules[0] | {"scope": "*"}]


def test_a_controllers_key_in_a_selector_outlasts_the_authors_edit(keeper, server):
    """https://github.com/fluxcd/flux2/issues/5898"""
    keeper.keep(build.service())
    server.patch(build.service(), {"spec": {"selector": {"revision": "7"}}}, manager="rollouts")
    keeper.keep()
    live = keeper.keep(build.service(spec={"selector": {"app": "shop"}}))
    assert live["spec"]["selector"] == {"app": "shop", "revision": "7"}


def test_a_key_from_kubectl_edit_is_removed(keeper, server):
    """https://github.com/fluxcd/flux2/issues/2099"""
    keeper.keep(config := build.config_map())
    server.patch(config, {"data": {"added": "1"}}, manager="kubectl-edit")
    assert keeper.keep()["data"] == config["data"]


@pytest.mark.parametrize("manager", ["kubectl-client-side-apply", "kustomize-controller"])
def test_a_field_can_be_dropped_after_a_move_from_another_tool(keeper, server, manager):
    """https://github.com/fluxcd/kustomize-controller/issues/486"""
    web = build.deployment(spec={"minReadySeconds": 5}, container={"env": [{"name": "OLD", "value": "1"}]})
    server.create(web, manager=manager)
    keeper.keep(web)
    live = keeper.keep(build.deployment())
    assert (live["spec"].get("minReadySeconds"), container_of(live).get("env")) == (None, None)
