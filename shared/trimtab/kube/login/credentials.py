"""What a request presents to the server, and its renewal."""

import asyncio
import base64
import logging
import math
import os
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self
from urllib.parse import quote

from yarl import URL

from trimtab.errors import InvalidInput
from trimtab.kube.login import kubeconfig
from trimtab.kube.login.kubeconfig import Choice
from trimtab.kube.login.model import User, contents
from trimtab.kube.login.oidc import id_token
from trimtab.kube.login.plugin import run_plugin
from trimtab.kube.login.proxies import proxy_for
from trimtab.kube.login.tls import Tls

logger = logging.getLogger(__name__)

FILE_SECONDS = 60.0
"""How long a token or certificate from a file is used before the file is read again."""
_RENEWAL_INTERVAL = 1.0


@dataclass(frozen=True)
class Credentials:
    tls: Tls
    authorization: str = field(default="", repr=False)
    expires: float = math.inf


class Login:
    """One user on one cluster, for as long as the program runs. Only the credentials ever change."""

    def __init__(self, choice: Choice, proxy: URL | None, credentials: Credentials) -> None:
        self.namespace = choice.namespace
        self.server = str(URL(choice.cluster.server).with_query(None).with_fragment(None)).rstrip("/")
        self.proxy = proxy
        self.impersonation = _impersonation(choice.user)
        """The headers for the kubeconfig's `as`."""
        self._choice = choice
        self._credentials = credentials
        self._renewal: asyncio.Task[None] | None = None
        self._renewed = -math.inf

    @classmethod
    async def find(cls, file: Path | None, context: str | None) -> Self:
        """Raises `InvalidInput` rather than go on as nobody, or as somebody else."""
        choice = kubeconfig.find(file, context)
        try:
            proxy = proxy_for(URL(choice.cluster.server), choice.cluster.proxy_url, os.environ)
            return cls(choice, proxy, await _obtain(choice))
        except InvalidInput as error:
            raise InvalidInput(f"{choice.source}: {error}. Correct that, or log in again.") from None

    async def credentials(self) -> Credentials:
        if self._credentials.expires <= time.time():
            await self.renew(self._credentials)
        return self._credentials

    async def renew(self, old: Credentials) -> bool:
        """Whether there are other credentials than `old`. Many callers share one run of a plugin."""
        if self._credentials is old:
            if not self._renewal and time.monotonic() - self._renewed >= _RENEWAL_INTERVAL:
                self._renewal = asyncio.create_task(self._renew())
            if self._renewal:
                # A request that gives up must not cut a person's login short, nor lose a rotated token.
                await asyncio.shield(self._renewal)
        return self._credentials != old

    async def close(self) -> None:
        if renewal := self._renewal:
            renewal.cancel()
            await asyncio.wait([renewal])

    async def _renew(self) -> None:
        try:
            self._choice = kubeconfig.again(self._choice)
            self._credentials = await _obtain(self._choice, self._credentials.tls)
        except InvalidInput as error:  # whether the old ones still hold is for the server to say
            logger.warning("cannot renew credentials: %s", error)
        finally:
            self._renewal, self._renewed = None, time.monotonic()


async def _obtain(choice: Choice, in_use: Tls | None = None) -> Credentials:
    """In client-go's order. A plugin runs only for a user who has nothing else."""
    cluster, user = choice.cluster, choice.user
    if URL(cluster.server).scheme == "http":  # nothing secret travels in the clear
        return Credentials(Tls(insecure=True))
    named = cluster.certificate_authority_data or cluster.certificate_authority
    authority = contents(cluster.certificate_authority_data, cluster.certificate_authority) if named else None
    tls = Tls(authority, cluster.insecure_skip_tls_verify, cluster.tls_server_name)
    if user.has_certificate:
        certificate = contents(user.client_certificate_data, user.client_certificate)
        tls = replace(tls, certificate=certificate, key=contents(user.client_key_data, user.client_key))
        if not certificate:
            raise InvalidInput(f"{user.client_certificate} is empty")

    scheme, secret, expires = "Bearer", "", math.inf
    if user.token or user.token_file:
        secret = _token(user)
    elif user.username:
        scheme, secret = "Basic", base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
    elif user.auth_provider:
        secret, expires = await id_token(choice)
    elif user.exec and not user.has_certificate:
        issued = await run_plugin(user.exec, cluster)
        secret, expires = issued.token, issued.expires.timestamp() if issued.expires else math.inf
        tls = replace(tls, certificate=issued.certificate.encode(), key=issued.key.encode())
    elif not user.has_certificate:
        raise InvalidInput("its user has no token, client-certificate, exec plugin or auth-provider")
    if user.token_file or user.client_certificate:
        expires = min(expires, time.time() + FILE_SECONDS)

    # Connections are pooled by TLS context: the same one keeps them, and a new certificate gets its own.
    tls = in_use if in_use == tls else tls
    _ = tls.context  # so that a bad certificate is refused here
    return Credentials(tls, secret and f"{scheme} {secret}", expires)


def _token(user: User) -> str:
    """The file's, if it has one."""
    try:
        token = contents(b"", user.token_file).decode(errors="replace").strip()
    except InvalidInput:
        if not user.token:
            raise
        token = ""
    if not (token := token or user.token) or not token.isprintable():
        raise InvalidInput(f"{user.token_file} must hold a token, on one line")
    return token


def _impersonation(user: User) -> list[tuple[str, str]]:
    headers = [("Impersonate-User", user.as_user), ("Impersonate-Uid", user.as_uid)]
    return [
        *(header for header in headers if header[1]),
        *(("Impersonate-Group", group) for group in user.as_groups),
        *(
            (f"Impersonate-Extra-{quote(key, safe='')}", value)
            for key, values in user.as_user_extra.items()
            for value in values
        ),
    ]
