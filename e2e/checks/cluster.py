"""The named cluster, and Trimtab's release in it. Everything goes through kubectl's and Helm's own login."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import httpx

from deploy.generate import helm_binary
from tests.support import Api, condition, eventually
from trimtab.fields.objects import is_terminating
from trimtab_cli.sandbox.cluster import DEPLOY

NAMESPACE = "trimtab-e2e"
PROGRAMS = ("webhook", "controller")
# Any step may take this long: an emulated node on a busy machine is some fifty times slower than a real one.
PATIENCE = 900


def until(check):
    __tracebackhide__ = True
    return eventually(check, timeout=PATIENCE, interval=2)


class ProxiedApi(Api):
    """The tests' client, behind a `kubectl proxy` that listens on a private socket."""

    def __init__(self, kubectl: list[str], socket: Path):
        super().__init__(SimpleNamespace(url="", certificate=None, token="", kubectl_command=lambda: kubectl))
        self._http.close()
        transport = httpx.HTTPTransport(uds=str(socket))
        self._http = httpx.Client(
            base_url="http://localhost", transport=transport, timeout=90, trust_env=False
        )


class Release:
    def __init__(self, api, context, image):
        self.api, self.context, self.image = api.within(NAMESPACE), context, image

    def helm(self, *args, values=None):
        command = [helm_binary(), *args, f"--kube-context={self.context}", f"--namespace={NAMESPACE}"]
        done = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def trimtab(self, *args):
        command = [sys.executable, "-m", "trimtab_cli", *args, f"--context={self.context}"]
        return subprocess.run(command, capture_output=True, text=True)

    def apply(self, each_program=None, **values):
        """Install or upgrade. One replica each: four that start at once are too much for an emulated node."""
        repository, _, tag = self.image.rpartition(":")
        values["image"] = {"repository": repository, "tag": tag}
        values |= {program: {"replicas": 1} | (each_program or {}) for program in PROGRAMS}
        self.helm("upgrade", "--install", "trimtab", DEPLOY / "chart", "--values=-", values=values)

    def pod(self, program):
        """The program's one pod, once its rollout is over."""

        def only_pod():
            deployment = self.api.get("Deployment", f"trimtab-{program}")
            assert deployment["status"]["observedGeneration"] == deployment["metadata"]["generation"]
            assert deployment["status"]["updatedReplicas"] == deployment["status"]["replicas"] == 1
            pods = self.api.list("Pod", selector=f"app.kubernetes.io/component={program}")
            assert len(pods) == 1 and is_ready(pods[0]), [pod["status"] for pod in pods]
            return pods[0]

        return until(only_pod)

    def run_in(self, program, *command):
        return self.api.kubectl("exec", self.pod(program)["metadata"]["name"], "--", *command).stdout

    def describe(self):
        """For the report of a failed check."""
        selector = "--selector=app.kubernetes.io/name=trimtab"
        commands = [
            ("get", "pods", "--output=wide"),
            ("events",),
            ("logs", selector, "--prefix", "--tail=40"),
        ]
        return "\n".join(self.api.kubectl(*command, check=False).stdout for command in commands)


def is_ready(pod):
    return condition(pod).get("status") == "True" and not is_terminating(pod)


def containers(pods):
    """What changes if a pod is replaced, or if its container is started again."""
    return {each["containerID"] for pod in pods for each in pod["status"]["containerStatuses"]}
