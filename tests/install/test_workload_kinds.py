"""A kind of workload that the chart's value adds, with the rules, rights and arguments that the chart renders."""

from tests.support import build, eventually
from trimtab import names
from trimtab.fields.objects import annotations_of

GAME = {"group": "example.test", "kind": "Game", "resource": "games", "template": "spec.server.pod"}


def test_an_added_kind_restarts_when_its_config_changes(release):
    api = release.api
    release.apply({"workloadKinds": [GAME]})
    release.start()
    api.define(build.crd("Game"))
    config = api.create(build.config_map())
    pod = build.template_of(build.deployment(container={"envFrom": [{"configMapRef": {"name": "config"}}]}))
    opt_in = {names.RESTART_ON_CHANGE: "true"}
    game = api.create(
        build.manifest("example.test/v1", "Game", "a", annotations=opt_in, spec={"server": {"pod": pod}})
    )

    def digest():
        return annotations_of(api.get(game)["spec"]["server"]["pod"])[names.CONFIG_DIGEST]

    first = digest()
    api.patch(config, {"data": {"key": "changed"}})
    eventually(lambda: digest() != first)
