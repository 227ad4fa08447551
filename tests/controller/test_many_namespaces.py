"""Children that lack Trimtab's label are watched in any number of namespaces, over a bounded number of sockets."""

from tests.controller.actions import apply
from tests.support import build, entry, eventually

CONFIG = build.config_map()


def test_report_mode_in_many_namespaces_shares_its_watches(sandbox, api, proxy):
    # A shard of its own, so that no other test's Render keeps a watch open.
    sandbox.controller.stop()
    sandbox.another(
        sandbox.controller, "--shard=many", "--selector=shard=many", kubeconfig=proxy.for_controller
    )
    places = [api.within(api.new_namespace()) for _ in range(9)]
    try:
        for each in places:
            apply(each, [CONFIG], mode="Report", labels={"shard": "many"})

        def all_are(state, among=places):
            eventually(
                lambda: (
                    {entry(each.get("Render", "app"), "ConfigMap", "config").get("state") for each in among}
                    == {state}
                )
            )

        all_are("Drifted")
        for each in places:
            each.create(CONFIG)
        all_are("Ready")
        # Its own children, four namespaces, and all the rest.
        eventually(lambda: proxy.watching("/configmaps") == 6)

        for each in places[:5]:
            each.delete("Render", "app")
        for each in places[5:]:
            each.delete(CONFIG)
        all_are("Drifted", among=places[5:])
        sandbox.assert_at_rest(places[-1].namespace, seconds=1)
    finally:
        for each in places:
            each.delete("Render", "app", missing_ok=True)
    eventually(lambda: proxy.watching("/configmaps") == 0)
