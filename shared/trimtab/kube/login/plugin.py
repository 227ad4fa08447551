"""Runs a credential plugin: the `exec` of a kubeconfig's user."""

import asyncio
import base64
import os
import shutil
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress
from typing import Annotated, Literal

import orjson
from pydantic import AwareDatetime, Field

from trimtab.errors import InvalidInput
from trimtab.kube.login import kuberc
from trimtab.kube.login.model import Cluster, HeaderText, Plugin, Shape, contents, parse

_EXTENSION = "client.authentication.k8s.io/exec"
_SECONDS = 900  # a person may have to find their phone, but a plugin that hangs must not end all renewals


class Issued(Shape):
    token: HeaderText = ""
    certificate: str = Field("", alias="clientCertificateData")
    key: str = Field("", alias="clientKeyData")
    expires: Annotated[AwareDatetime, Field(strict=False)] | None = Field(None, alias="expirationTimestamp")


class _ExecCredential(Shape):
    api_version: str = Field(alias="apiVersion")
    kind: Literal["ExecCredential"] = "ExecCredential"
    status: Issued


async def run_plugin(plugin: Plugin, cluster: Cluster) -> Issued:
    name = f"the credential plugin {plugin.command}"
    try:
        answer = parse(_ExecCredential, orjson.loads(await _output(plugin, cluster, name)), f"{name} printed")
    except orjson.JSONDecodeError:
        raise InvalidInput(f"{name} printed no ExecCredential in JSON") from None
    issued = answer.status
    if answer.api_version != plugin.api_version:
        raise InvalidInput(f"{name} answered in another apiVersion than {plugin.api_version}")
    if bool(issued.certificate) != bool(issued.key) or not (issued.token or issued.key):
        raise InvalidInput(f"{name} must give a token, or a certificate with its key")
    return issued


async def _output(plugin: Plugin, cluster: Cluster, name: str) -> bytes:
    """Its stderr is ours, so that a person sees its prompt."""
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise InvalidInput(f"{name} has interactiveMode Always, but standard input is not a terminal")
    # On our own $PATH, not on one that the kubeconfig gives the plugin.
    if not (command := shutil.which(plugin.command)):
        hint = "".join(it for it in " ".join(plugin.install_hint.split()) if it.isprintable())
        raise InvalidInput(f"{name} is missing or not executable" + (hint and f" ({hint})"))
    kuberc.check_allowed(command)
    spec = {
        "interactive": interactive,
        **({"cluster": _info(cluster)} if plugin.provide_cluster_info else {}),
    }
    request = orjson.dumps({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec})
    environment = os.environ | {variable.name: variable.value for variable in plugin.env}
    try:
        process = await asyncio.create_subprocess_exec(
            command,
            *plugin.args,
            env=environment | {"KUBERNETES_EXEC_INFO": request.decode()},
            stdin=None if interactive else DEVNULL,
            stdout=PIPE,
        )
    except (OSError, ValueError) as error:
        raise InvalidInput(f"{name} cannot be started ({error})") from None
    try:
        output, _ = await asyncio.wait_for(process.communicate(), _SECONDS)
    except TimeoutError:
        raise InvalidInput(f"{name} gave no answer in {_SECONDS // 60} minutes") from None
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    if process.returncode:
        raise InvalidInput(f"{name} failed with exit code {process.returncode}")
    return output


def _info(cluster: Cluster) -> dict[str, object]:
    authority = contents(cluster.certificate_authority_data, cluster.certificate_authority)
    fields = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(authority).decode(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    config = next((each.extension for each in cluster.extensions if each.name == _EXTENSION), None)
    return {field: value for field, value in fields.items() if value} | {"config": config}
