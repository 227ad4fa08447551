"""The `oidc` auth-provider: an ID token, refreshed when it runs out and saved where kubectl will find it."""

import asyncio
import base64
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

import aiohttp
import orjson
from yarl import URL

from trimtab.errors import InvalidInput
from trimtab.fields.objects import Object, dig
from trimtab.kube.login.kubeconfig import Choice, document
from trimtab.kube.login.model import HeaderText, Shape, contents, from_base64, parse
from trimtab.kube.login.proxies import cause_of, proxy_for, session_through
from trimtab.kube.login.tls import Tls
from trimtab.manifests import to_yaml

LOCK_SECONDS = 10.0
_MARGIN = 10
_TIMEOUT = aiohttp.ClientTimeout(total=30)
_OAUTH_ERRORS = ("invalid_client", "invalid_grant", "invalid_request", "unauthorized_client")


class _Provider(Shape):
    idp_issuer_url: str
    client_id: str
    client_secret: str = ""
    idp_certificate_authority: str = ""
    idp_certificate_authority_data: str = ""
    id_token: HeaderText = ""
    refresh_token: str = ""


async def id_token(choice: Choice) -> tuple[str, float]:
    """The token, and the time at which to ask again."""
    provider = parse(_Provider, choice.user.auth_provider and choice.user.auth_provider.config, "oidc")
    token = provider.id_token
    if _expiry(token) <= time.time():
        try:
            token = await _refresh_in(choice.user_file, choice.user_name, provider)
        except OSError as error:
            raise InvalidInput(f"cannot save a refreshed OIDC token ({error.strerror})") from None
    return token, _expiry(token)


async def _refresh_in(file: Path, user_name: str, provider: _Provider) -> str:
    """A refresh token may be good for one use. So it is spent only once its successor is sure of a place."""
    if not provider.refresh_token:
        raise InvalidInput("the OIDC id-token has expired, and there is no refresh-token")
    discovery = f"{provider.idp_issuer_url.removesuffix('/')}/.well-known/openid-configuration"
    status, answer = await _ask(provider, "GET", discovery)
    if not isinstance(endpoint := answer.get("token_endpoint"), str):
        raise InvalidInput(f"the identity provider names no token_endpoint (it answered {status})")

    async with _locked(file):
        with file.open("r+b") as stream:  # in place, as kubectl writes: links, owner and mode stay
            whole = document(stream.read(), file)
            user = next((it for it in dig(whole, "users") or () if dig(it, "name") == user_name), None)
            config = dig(user, "user", "auth-provider", "config")
            saved = parse(_Provider, config, "oidc")
            if (saved.idp_issuer_url, saved.client_id) != (provider.idp_issuer_url, provider.client_id):
                raise InvalidInput("the user's identity provider was changed meanwhile")
            if _expiry(saved.id_token) > time.time():  # another program was quicker
                return saved.id_token
            tokens = await _exchange(saved, endpoint)
            config.update(tokens)
            text = to_yaml([whole]).encode()
            stream.seek(0)
            stream.write(text)
            stream.truncate()
    if "id-token" not in tokens:
        raise InvalidInput("the identity provider sent no id_token, which takes the scope openid")
    return parse(_Provider, config, "oidc").id_token


async def _exchange(provider: _Provider, endpoint: str) -> dict[str, str]:
    """Some providers want the client's secret in a header, and others in the form. Go tries them in this order."""
    form = {"grant_type": "refresh_token", "refresh_token": provider.refresh_token}
    pair = f"{quote_plus(provider.client_id)}:{quote_plus(provider.client_secret)}"
    headers = {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}
    status, answer = await _ask(provider, "POST", endpoint, data=form, headers=headers)
    if status != 200:
        form["client_id"] = provider.client_id
        form |= {"client_secret": provider.client_secret} if provider.client_secret else {}
        status, answer = await _ask(provider, "POST", endpoint, data=form)
    if status != 200:
        reason = f" {answer['error']}" if answer.get("error") in _OAUTH_ERRORS else ""
        raise InvalidInput(f"the identity provider refused the refresh-token ({status}{reason})")
    tokens = {"id-token": answer.get("id_token"), "refresh-token": answer.get("refresh_token")}
    return {field: token for field, token in tokens.items() if token and isinstance(token, str)}


async def _ask(provider: _Provider, method: str, address: str, **options: Any) -> tuple[int, Object]:
    try:
        url, data = URL(address), from_base64(provider.idp_certificate_authority_data)
    except ValueError:
        raise InvalidInput("the identity provider's URL or certificate authority is malformed") from None
    tls = Tls(contents(data, provider.idp_certificate_authority) or None).context
    try:
        async with (
            session_through(proxy_for(url, "", os.environ)) as session,
            session.request(
                method, url, ssl=tls, timeout=_TIMEOUT, allow_redirects=method == "GET", **options
            ) as response,
        ):
            body = await response.read()
    except (aiohttp.ClientError, OSError) as error:
        raise InvalidInput(f"cannot reach the identity provider: {cause_of(error)}") from None
    try:
        answer = orjson.loads(body)
    except orjson.JSONDecodeError:
        answer = None
    return response.status, answer if isinstance(answer, dict) else {}


@asynccontextmanager
async def _locked(file: Path) -> AsyncIterator[None]:
    """With the lock file that kubectl uses."""
    lock, deadline = file.with_name(f"{file.name}.lock"), time.monotonic() + LOCK_SECONDS
    while True:
        try:
            lock.touch(exist_ok=False)
            break
        except FileExistsError:
            if time.monotonic() > deadline:
                raise InvalidInput(f"{lock} is in the way; delete it unless kubectl is running") from None
            await asyncio.sleep(0.05)
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)


def _expiry(token: str) -> float:
    if not token:
        return 0
    try:
        _, claims, _ = token.split(".")
        return float(orjson.loads(base64.urlsafe_b64decode(claims + "==")).get("exp", 0)) - _MARGIN
    except (AttributeError, TypeError, ValueError):
        raise InvalidInput("the OIDC id-token is not a JWT") from None
