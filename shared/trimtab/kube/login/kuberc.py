"""The credential plugin policy of kubectl's preferences file, kuberc.

A kubeconfig can run any program. A person who has told kubectl which ones it may run means that for Trimtab too.
https://kubernetes.io/docs/reference/kubectl/kuberc/
"""

import os
import shutil
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from trimtab.errors import InvalidInput
from trimtab.fields.objects import dig
from trimtab.kube.login.kubeconfig import documents, kube_folder
from trimtab.kube.login.model import Shape, contents, parse


class _Allowed(Shape):
    command: str = ""
    name: str = ""
    """What Kubernetes 1.35 called `command`."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len({self.command, self.name} - {""}) != 1:
            raise ValueError("must name one command")
        return self


class _Preference(Shape):
    policy: Literal["", "AllowAll", "DenyAll", "Allowlist"] = Field("", alias="credentialPluginPolicy")
    allowlist: list[_Allowed] | None = Field(None, alias="credentialPluginAllowlist")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.policy == "Allowlist") != (self.allowlist is not None):
            raise ValueError(
                "credentialPluginPolicy: Allowlist and credentialPluginAllowlist need each other"
            )
        return self


def check_allowed(program: str) -> None:
    """Raises InvalidInput unless the plugin at this path may run.

    A kuberc that cannot be read allows nothing. kubectl would warn, and run the plugin that it was meant to stop.
    """
    named = os.environ.get("KUBERC", "")
    file = Path(named) if named else kube_folder() / "kuberc"
    if (
        named == "off"
        or os.environ.get("KUBECTL_KUBERC", "").lower() == "false"
        or not (named or file.exists())
    ):
        return
    preference = _read(file)
    # As in kubectl, both sides are looked up on $PATH, and no link is followed.
    allowed = [shutil.which(entry.command or entry.name) for entry in preference.allowlist or ()]
    if preference.policy in ("DenyAll", "Allowlist") and program not in allowed:
        raise InvalidInput(
            f"{file} does not allow the credential plugin {program}: its credentialPluginPolicy is {preference.policy}"
        )


def _read(file: Path) -> _Preference:
    """The first Preference in the file. One file may hold several, for several versions of kubectl."""
    found = list(documents(contents(b"", str(file)), file))
    for document in found:
        if dig(document, "kind") == "Preference":
            return parse(_Preference, document, str(file))
    if found:
        raise InvalidInput(f"{file} holds no document of kind Preference")
    return parse(_Preference, {}, str(file))
