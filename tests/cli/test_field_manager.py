import json

from tests.support import build
from tests.support.renders import wait_ready
from trimtab import names


def test_a_pause_is_held_by_no_manager_that_flux_takes_over(api, online):
    render = wait_ready(api, api.apply(build.render("shop", [build.config_map()])))
    online("pause", "shop")
    entries = api.get(render)["metadata"]["managedFields"]
    assert [it["manager"] for it in entries if names.PAUSE_UNTIL in json.dumps(it)] == ["trimtab-cli"]
