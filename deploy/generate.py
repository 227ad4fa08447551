"""Writes install.yaml from the chart's default values. Run it with `make generate`."""

import os
import subprocess
from pathlib import Path

from trimtab.names import DEFAULT_NAMESPACE
from trimtab_cli.sandbox.binaries import DEFAULT_VERSION, FOLDER_VARIABLE, installed

DEPLOY = Path(__file__).parent

# The Namespace lacks the label that all the rest has, so that an uninstall by label keeps the digest key.
HEADER = f"""\
# Generated from chart/ by generate.py. Do not edit.
# The CRDs are kept apart, in chart/crds/, so that deleting these objects leaves every Render in place.
apiVersion: v1
kind: Namespace
metadata:
  name: {DEFAULT_NAMESPACE}
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
"""


def helm_binary() -> Path:
    if (folder := os.environ.get(FOLDER_VARIABLE)) and Path(folder, "helm").exists():
        return Path(folder, "helm")
    return installed("helm-4.2.0", ["kubernetes-helm=4.2.0"]) / "helm"


def install_yaml() -> str:
    options = [f"--namespace={DEFAULT_NAMESPACE}", f"--kube-version={DEFAULT_VERSION}"]
    command = [str(helm_binary()), "template", "trimtab", str(DEPLOY / "chart"), *options]
    return HEADER + subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


if __name__ == "__main__":
    (DEPLOY / "install.yaml").write_text(install_yaml())
