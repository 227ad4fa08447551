import json
import os
import subprocess

import pytest

from trimtab_cli.sandbox.binaries import kubernetes_binaries


@pytest.fixture(scope="session")
def kubectl_reads():
    """The objects that real kubectl reads from some bytes, or None if it refuses them. It needs no cluster."""
    command = [kubernetes_binaries() / "kubectl", "patch", "--local", "--type=merge", "-p{}", "-ojson", "-f-"]

    def read(data):
        done = subprocess.run(command, input=data, capture_output=True, env={"KUBECONFIG": os.devnull})
        if done.returncode:
            return None
        text, objects = done.stdout.decode(), []
        while text := text.lstrip():
            obj, end = json.JSONDecoder().raw_decode(text)
            objects.append(obj)
            text = text[end:]
        return objects

    return read
