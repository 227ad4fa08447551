"""Real Helm, and the chart installed with it in a cluster of its own."""

import json
import subprocess

import yaml

from deploy.generate import helm_binary
from tests.support import eventually
from trimtab_cli.sandbox.binaries import installed
from trimtab_cli.sandbox.cluster import DEPLOY, start_programs

CHART = DEPLOY / "chart"
# Not the default one, so that nothing can work by having that built in.
NAMESPACE = "platform-tools"
ON_THE_HOST = {"webhook": {"hostNetwork": True, "port": 10260}}


def helm(*args, values=None, check=True, major=4):
    given = [] if values is None else ["--values=-"]
    binary = helm_binary() if major == 4 else installed("helm-3.19.0", ["kubernetes-helm=3.19.0"]) / "helm"
    command = [binary, *args, *given, f"--namespace={NAMESPACE}"]
    done = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True, timeout=300)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


def template(values=None, **options):
    return helm("template", "trimtab", CHART, "--kube-version=1.34.3", values=values or {}, **options)


def rendered(values=None):
    """The chart's objects, by kind and name."""
    objects = filter(None, yaml.safe_load_all(template(values).stdout))
    return {(each["kind"], each["metadata"]["name"]): each for each in objects}


class Release:
    """Helm's side of an installation, and the processes that stand in for its pods."""

    def __init__(self, api):
        self.api = api
        self.programs = {}
        self.major = 4  # of Helm

    def helm(self, *args, values=None):
        return helm(*args, f"--kubeconfig={self.api.plane.kubeconfig}", values=values, major=self.major)

    def apply(self, values=None, *flags):
        """Install or upgrade, and wait until the simulated pods are ready."""
        self.helm("upgrade", "--install", "trimtab", CHART, *flags, values=values or {})
        for deployment in self.api.list("Deployment", NAMESPACE):
            name = deployment["metadata"]["name"]
            self.api.within(NAMESPACE).kubectl("rollout", "status", f"deployment/{name}", "--timeout=90s")

    def start(self):
        self.programs = start_programs(self.api.plane, NAMESPACE)

    def stop(self):
        for program in self.programs.values():
            program.process.stop()

    def uninstall(self):
        self.stop()
        self.helm("uninstall", "trimtab", "--ignore-not-found")
        eventually(lambda: not self.api.list("Pod", NAMESPACE))

    def ca_bundles(self):
        webhooks = self.api.get("MutatingWebhookConfiguration", "trimtab")["webhooks"]
        return {webhook["clientConfig"].get("caBundle") for webhook in webhooks}

    def paths(self):
        webhooks = self.api.get("MutatingWebhookConfiguration", "trimtab")["webhooks"]
        return {webhook["name"]: webhook["clientConfig"]["service"].get("path") for webhook in webhooks}
