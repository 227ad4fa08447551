"""The key of digests over Secrets, from which the key that seals their values is derived too."""

import base64
import secrets

from trimtab.errors import InvalidInput
from trimtab.fields.objects import Object, dig
from trimtab.kube.client import Client
from trimtab.kube.resources import SECRETS
from trimtab.kube.retries import retrying
from trimtab.names import KEY_SECRET


async def digest_key(client: Client, namespace: str) -> bytes:
    """Made by whichever program asks first, and never changed: a new key would change every digest."""

    async def read_or_create() -> Object:
        body = {
            "apiVersion": SECRETS.api_version,
            "kind": SECRETS.kind,
            "metadata": {"namespace": namespace, "name": KEY_SECRET},
            "immutable": True,
            "data": {"key": base64.b64encode(secrets.token_bytes(32)).decode()},
        }
        return await client.get(SECRETS, namespace, KEY_SECRET) or await client.create(SECRETS, body)

    # A conflict means that another replica created it first.
    secret = await retrying(read_or_create, when=lambda error: error.status == 409)
    if not (key := dig(secret, "data", "key")):
        raise InvalidInput(
            f"Secret {namespace}/{KEY_SECRET} has no data.key. Restore it, or delete it to get a new one."
        )
    return base64.b64decode(key)
