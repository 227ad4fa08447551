"""`trimtab rbac`. What it prints is applied, and the Render then lives its whole life on those rights."""

from tests.support import build, eventually
from tests.support.renders import wait_ready
from tests.support.rights import may
from trimtab import names
from trimtab.normal.schema import built_ins
from trimtab_cli.rbac.grants import plural_of

RBAC = "rbac.authorization.k8s.io"
READ_PODS = [{"apiGroups": [""], "resources": ["pods", "pods/log"], "verbs": ["get"]}]


def shop(*resources, namespace="shop"):
    return build.render("shop", resources, namespace=namespace, serviceAccountName="deployer")


def rules(done):
    return {
        (role["metadata"].get("namespace", ""), *rule["resources"], *rule.get("resourceNames", ())): rule[
            "verbs"
        ]
        for role in done.manifests
        for rule in role.get("rules", ())
    }


def test_a_render_lives_its_whole_life_on_the_printed_rights(api, trimtab, online):
    home, other = api.namespace, api.new_namespace()
    definition = build.crd("Octopus", f"{home}.example.test")
    definition["spec"]["names"]["plural"] = "octopodes"
    definition["metadata"]["name"] = f"octopodes.{home}.example.test"
    binding = build.binding("reader", "reader", account=(home, "app"), namespace=home)
    binding["roleRef"]["kind"] = "Role"
    health = [{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]
    children = [
        build.config_map("far", namespace=other),
        build.manifest(f"{RBAC}/v1", "ClusterRole", home, rules=health),
        build.deployment(),
        build.secret(),
        build.manifest(f"{RBAC}/v1", "Role", "reader", rules=READ_PODS),
        binding,
        build.binding("viewer", "view", account=(home, "app"), namespace=other),
        build.binding(home, home, account=(home, "app")),
        build.manifest(f"{home}.example.test/v1", "Octopus", "paul", spec={"arms": 8}),
    ]
    api.define(definition)
    render = shop(*children, namespace=home)
    printed = trimtab("rbac", "-f", render, "-f", definition)
    assert printed.err == ""
    assert "blocked" not in online("diff", "-f", [*printed.manifests, render], code=1).out
    for manifest in printed.manifests:
        api.create(manifest)

    wait_ready(api, api.apply(render))
    assert online("diff", "-f", render).out == "No difference.\n"

    api.patch(children[0], {"data": {"key": "edited"}})
    api.kubectl("set", "image", "deployment/web", "app=edited")
    api.patch(children[4], {"rules": []})
    api.delete(children[6])
    eventually(lambda: api.get(children[0])["data"] == {"key": "value"})
    eventually(lambda: build.IMAGE in str(api.get(children[2])["spec"]))
    eventually(lambda: api.get(children[4])["rules"] == READ_PODS and api.get(children[6]))

    wait_ready(api, api.apply(shop(*children[:5], namespace=home)))
    api.apply(shop(*children[:2], namespace=home))
    eventually(lambda: not any(map(api.get, children[2:])))
    api.delete(render)
    eventually(lambda: not any(map(api.get, [render, *children])))

    user = f"system:serviceaccount:{home}:deployer"
    assert may(api, user, "get", "secrets", name="secret")
    for verb, resource in [
        ("get", "secrets"),
        ("list", "secrets"),
        ("escalate", f"roles.{RBAC}"),
        ("create", "configmaps"),
    ]:
        assert not may(api, user, verb, resource, name="another")
    for manifest in printed.manifests:
        api.delete(manifest)


def test_every_built_in_kind_gets_the_plural_that_the_server_has(plain_api):
    versions = {api_version for api_version, _ in built_ins()}
    for api_version in versions.intersection(plain_api.kubectl("api-versions").stdout.split()):
        group = api_version.rpartition("/")[0]
        for served in plain_api.request("GET", f"/apis/{api_version}" if group else "/api/v1")["resources"]:
            if "/" not in served["name"] and (api_version, served["kind"]) in built_ins():
                assert plural_of(group, served["kind"]) == (served["name"], True)


def test_a_child_that_is_never_deleted_gets_no_delete(trimtab):
    kept = build.config_map(annotations={names.PRUNE: "false"})
    assert rules(trimtab("rbac", "-f", shop(kept))) == {
        ("shop", "configmaps"): ["create"],
        ("shop", "configmaps", "config"): ["get", "patch", "update"],
    }


def test_two_versions_of_a_render_get_the_rights_for_both(trimtab):
    done = trimtab("rbac", "-f", shop(build.service("old")), "-f", shop(build.service("new")))
    assert [manifest["kind"] for manifest in done.manifests] == ["ServiceAccount", "Role", "RoleBinding"]
    assert "delete" in rules(done)["shop", "services", "new", "old"]


def test_any_name_widens_the_rights_on_children_but_not_the_roles_to_bind(trimtab):
    found = rules(
        trimtab("rbac", "--any-name", "-f", shop(build.binding("b", "view", user="u", namespace="shop")))
    )
    assert found == {
        ("shop", "rolebindings"): ["create", "delete", "get", "patch", "update"],
        ("shop", "clusterroles", "view"): ["bind"],
    }


def test_a_guessed_plural_is_warned_of(trimtab):
    done = trimtab("rbac", "-f", shop(build.manifest("example.test/v1", "Gateway", "g")))
    assert ("shop", "gateways") in rules(done)
    assert "add its CustomResourceDefinition" in done.err


def test_no_role_is_put_in_a_namespace_that_the_render_has_yet_to_create(trimtab):
    done = trimtab(
        "rbac", "-f", shop(build.manifest("v1", "Namespace", "new"), build.service(namespace="new"))
    )
    assert {place[0] for place in rules(done)} == {""}
    assert "granted in every namespace" in done.err


def test_a_render_without_an_account_is_told_to_name_one(trimtab):
    done = trimtab("rbac", "-n", "a", "-f", build.render("shop", [build.service()]))
    assert done.manifests[0]["metadata"] == {"name": "shop", "namespace": "a"}
    assert "spec.serviceAccountName: shop" in done.err


def test_plain_manifests_are_sent_to_wrap(trimtab):
    assert "trimtab wrap" in trimtab("rbac", "-f", build.service(), code=2).err


def test_an_account_that_pods_already_use_keeps_its_token(trimtab):
    account = trimtab("rbac", "-f", shop(build.config_map())).manifests[0]
    assert account == build.service_account("deployer", namespace="shop")
