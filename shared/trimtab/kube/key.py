"""The key of digests over Secrets."""

import base64
import secrets

from trimtab.errors import InvalidInput
from trimtab.fields.objects import dig
from trimtab.kube.backoff import Backoff
from trimtab.kube.client import Client
from trimtab.kube.errors import ApiError
from trimtab.kube.resources import SECRETS

SECRET_NAME = "trimtab-digest-key"


async def digest_key(client: Client, namespace: str) -> bytes:
    """Made by whichever program asks first, and never changed: a new key would change every digest."""
    backoff = Backoff()
    while (secret := await client.get(SECRETS, namespace, SECRET_NAME)) is None:
        body = {
            "apiVersion": SECRETS.api_version,
            "kind": SECRETS.kind,
            "metadata": {"namespace": namespace, "name": SECRET_NAME},
            "immutable": True,
            "data": {"key": base64.b64encode(secrets.token_bytes(32)).decode()},
        }
        try:
            await client.create(SECRETS, body)
        except ApiError as error:
            if error.status != 409:  # another replica was first
                raise
            await backoff.wait()
    if not (key := dig(secret, "data", "key")):
        raise InvalidInput(
            f"Secret {namespace}/{SECRET_NAME} has no data.key. Restore it, or delete it to get a new one."
        )
    return base64.b64decode(key)
