"""Whom the controller acts as. It never writes a child, or reports on one, with its own rights."""

import re
from typing import NamedTuple

from trimtab import names
from trimtab.fields.objects import Key
from trimtab.render.model import Render

_ACCOUNT_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")
_REMEDY = "Set spec.serviceAccountName to a ServiceAccount that may manage it."


class Identity(NamedTuple):
    username: str
    confined_to: str | None = None
    """The built-in identity is admin everywhere, so it is the controller that must keep it at home."""
    unusable: str = ""

    def objection(self, key: Key) -> str | None:
        """Why this identity may not be used for the object at all."""
        if self.unusable:
            return self.unusable
        if self.confined_to is None or key.namespace == self.confined_to:
            return None
        where = f"in namespace {key.namespace}" if key.namespace else "cluster-scoped"
        return f"it is {where}, and the built-in identity may only write in {self.confined_to}. {_REMEDY}"


def identity_of(render: Render, *, require_account: bool = False) -> Identity:
    namespace, account = render.owner.namespace, render.service_account
    if account and _ACCOUNT_NAME.fullmatch(account):
        return Identity(f"system:serviceaccount:{namespace}:{account}")
    if account:
        return Identity(
            names.BUILT_IN_IDENTITY, unusable=f"spec.serviceAccountName is no valid name. {_REMEDY}"
        )
    if require_account:
        return Identity(
            names.BUILT_IN_IDENTITY, unusable=f"this cluster requires a ServiceAccount. {_REMEDY}"
        )
    return Identity(names.BUILT_IN_IDENTITY, confined_to=namespace)
