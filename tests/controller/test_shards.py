from urllib.parse import unquote

from tests.controller.actions import annotated, apply, settle, uid_of
from tests.support import build, eventually, wait_ready, wait_state
from trimtab import names

BLUE, GREEN = ("--shard=blue", "--selector=shard=blue"), ("--shard=green", "--selector=shard=green")


def is_repaired(api, config):
    api.patch(config, {"data": {"key": "edited"}})
    return eventually(lambda: api.get(config)["data"] == config["data"])


def test_two_shards_keep_their_own_renders_through_a_fail_over(sandbox, api, proxy):
    sandbox.controller.stop()
    before = len(proxy.requests)
    blue = sandbox.another(sandbox.controller, *BLUE, kubeconfig=proxy.for_controller)
    sandbox.another(sandbox.controller, *GREEN)
    configs = {shard: build.config_map(shard) for shard in ("blue", "green")}
    for shard, config in configs.items():
        settle(api, [config], shard, labels={"shard": shard})
        assert api.get(config)["metadata"]["labels"][names.MANAGED] == shard
        lease = api.get("Lease", f"trimtab-controller-{shard}", names.DEFAULT_NAMESPACE)
        assert lease["spec"]["holderIdentity"]
    nobodys = apply(api, [build.config_map("nobodys")], "nobodys")

    eventually(lambda: proxy.watching("/configmaps"))
    about_children = [unquote(each.path) for each in proxy.requests[before:] if "/configmaps" in each.path]
    assert any("watch=true" in path for path in about_children)
    assert all("/namespaces/" in path or f"{names.MANAGED}=blue" in path for path in about_children)
    assert not any("green" in path for path in about_children)

    standby = sandbox.another(sandbox.controller, *BLUE)
    blue.kill()
    assert is_repaired(api, configs["green"]) and is_repaired(api, configs["blue"])
    assert (
        standby.metric("trimtab_renders", reason="Ready") <= 1 == standby.metric("trimtab_controller_leader")
    )
    assert "resources" not in api.get(nobodys)["status"]

    uid = uid_of(api, configs["blue"])
    apply(api, [configs["blue"]], "blue", labels={"shard": "green"})
    eventually(lambda: api.get(configs["blue"])["metadata"]["labels"][names.MANAGED] == "green")
    assert is_repaired(api, configs["blue"]) and uid_of(api, configs["blue"]) == uid


def test_shards_by_namespace_agree_on_a_shared_object(sandbox, api, namespace, deployer):
    def config(value):
        return annotated(build.config_map(data={"key": value}, namespace=other.namespace), shared="true")

    other = api.within(api.new_namespace())
    sandbox.controller.restart("--shard=one", f"--watch-namespace={namespace}")
    first = settle(api, [config("one")], serviceAccountName=deployer)
    sandbox.another(sandbox.controller, "--shard=two", f"--watch-namespace={other.namespace}")
    eventually(
        lambda: (
            api.create(build.config_map("clock"), dry_run=True)["metadata"]["creationTimestamp"]
            > first["metadata"]["creationTimestamp"]
        )
    )
    second = apply(other, [config("two")])
    wait_state(other, second, "ConfigMap", "config", "Deferred")
    sandbox.assert_at_rest(other.namespace, seconds=1)

    api.kubectl("delete", "render/app")
    eventually(lambda: other.get(config(""))["data"] == {"key": "two"})
    wait_ready(other, second)
    other.kubectl("delete", "render/app")
    assert other.get(config("")) is None
