"""Built-in groups play aggregated APIs: one hangs, and one answers 500."""

import subprocess
import sys

from tests.controller.actions import apply, settle
from tests.support import build, eventually, wait_ready, wait_state

CONFIG = build.config_map()


def policy(name):
    return build.manifest("networking.k8s.io/v1", "NetworkPolicy", name, spec={"podSelector": {}})


def test_broken_apis_stall_neither_other_renders_nor_the_command_line(api, namespace, proxy):
    hanging, failing = proxy.hang(path="^/apis/networking.k8s.io/"), proxy.refuse(500, path="^/apis/policy/")
    for number in range(9):  # more than the controller has workers
        apply(api, [policy(f"policy-{number}")], f"hangs-{number}")
    budget = build.manifest("policy/v1", "PodDisruptionBudget", "budget", spec={"maxUnavailable": 1})
    fails = apply(api, [budget], "fails")
    eventually(lambda: hanging.hits and failing.hits)

    settle(api, [CONFIG])
    api.delete(CONFIG)
    eventually(lambda: api.get(CONFIG))
    status = ["status", "cm/config", f"--kubeconfig={proxy.kubeconfig()}", f"--namespace={namespace}"]
    said = subprocess.run(
        [sys.executable, "-m", "trimtab_cli", *status], capture_output=True, text=True, timeout=90
    )
    assert (said.returncode, said.stderr) == (0, "")
    assert "config" in said.stdout

    assert "500" in wait_state(api, fails, "PodDisruptionBudget", "budget", "Progressing")["message"]
    failing.heal()
    wait_ready(api, fails)
