"""The webhook while it cannot see its cluster, and its warning on hand edits."""

import pytest

from tests.shared.admission.kit import LATE, OPTED_IN, USES_CONFIG, container, cpu, stamped, stamps
from tests.support import Refused, build, eventually
from tests.support.proxy import FaultyProxy
from trimtab import names


@pytest.fixture
def proxy(sandbox):
    with FaultyProxy(sandbox.plane) as proxy:
        yield proxy
        sandbox.webhook.stop()


def test_a_webhook_with_empty_caches_guesses_nothing(api, sandbox, site_defaults, proxy):
    site_defaults(**cpu("50m"))
    workload = api.create(stamped(build.deployment(), {names.KUBECTL_RESTARTED_AT: LATE}))
    webhook = sandbox.webhook
    fault = proxy.refuse(503, path="/workloaddefaults")
    webhook.restart(kubeconfig=proxy.kubeconfig(webhook.kubeconfig), wait=False)
    eventually(lambda: fault.hits and "listening" in webhook.log())

    assert webhook.get("/healthz").status_code == 200
    assert (webhook.get("/readyz").status_code, "workloaddefaults" in webhook.get("/readyz").text) == (
        503,
        True,
    )
    assert api.replace(build.deployment())["spec"] == workload["spec"]
    restarted = api.patch(workload, {"metadata": {"annotations": {names.RESTARTED_AT: LATE}}})
    assert container(restarted) == container(workload)
    with pytest.raises(Refused, match="Try again"):
        api.create(build.render("shop", [build.deployment()]))

    fault.heal()
    eventually(lambda: webhook.get("/readyz").status_code == 200)


def test_config_that_cannot_be_read_costs_no_second_rollout(api, sandbox, proxy):
    sandbox.webhook.restart(kubeconfig=proxy.kubeconfig(sandbox.webhook.kubeconfig))
    config = api.create(build.config_map())
    api.create(build.deployment(container=USES_CONFIG, annotations=OPTED_IN))
    fault = proxy.refuse(500, method="GET", path=f"/namespaces/{api.namespace}/configmaps/")
    api.patch(config, {"data": {"key": "changed"}})

    rolled = api.replace(build.deployment(image="other:2", container=USES_CONFIG, annotations=OPTED_IN))

    assert "could not read" in api.warnings[0]
    assert sandbox.webhook.metric("trimtab_admission_read_failures_total") >= 1
    fault.heal()
    assert stamps(api.patch(rolled, {}, manager=names.RESTARTER)) == stamps(rolled)
