"""Real Helm 3 and 4 with a chart of given manifests, and release records made without Helm."""

import base64
import gzip
import json
import subprocess

import yaml

from deploy.generate import helm_binary
from tests.support.build import manifest
from trimtab_cli.sandbox.binaries import installed


def helm_of(major):
    return helm_binary() if major == 4 else installed("helm-3", ["kubernetes-helm=3"]) / "helm"


class Helm:
    """One release in `api.namespace`. `folder` takes its chart and Helm's own files."""

    def __init__(self, api, folder, major=4, *, release="app", driver="secret"):
        self.release, self.chart = release, folder / release
        self._command = [
            helm_of(major),
            f"--kubeconfig={api.plane.kubeconfig}",
            f"--namespace={api.namespace}",
        ]
        self._environment = {"HOME": str(folder), "HELM_DRIVER": driver}
        (self.chart / "templates").mkdir(parents=True)
        (self.chart / "Chart.yaml").write_text("{apiVersion: v2, name: app, version: 1.0.0}")

    def run(self, *args, works=True):
        done = subprocess.run(
            [*self._command, *args], env=self._environment, capture_output=True, text=True, timeout=300
        )
        assert (done.returncode == 0) == works, done.stdout + done.stderr
        return done

    def upgrade(self, manifests, *flags, works=True):
        """Install or upgrade."""
        (self.chart / "templates/all.yaml").write_text(yaml.safe_dump_all(manifests))
        return self.run("upgrade", "--install", self.release, self.chart, *flags, works=works)


def record(manifests=(), *, release="app", revision=1, status="deployed", namespace=None, content=None):
    """A record's Secret. `content` replaces the JSON that Helm would pack into it."""
    text = yaml.safe_dump_all(manifests)
    content = content or json.dumps({"name": release, "version": revision, "manifest": text}).encode()
    return manifest(
        "v1",
        "Secret",
        f"sh.helm.release.v1.{release}.v{revision}",
        namespace=namespace,
        labels={"owner": "helm", "name": release, "version": str(revision), "status": status},
        type="helm.sh/release.v1",
        data={"release": base64.b64encode(base64.b64encode(gzip.compress(content, 1))).decode()},
    )


def follower(release="app", *, name=None, **spec):
    """A Render that follows a release."""
    return manifest("trimtab.dev/v1", "Render", name or release, spec={"helmRelease": release, **spec})
