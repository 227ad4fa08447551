"""Certificates with no other component: kept in a Secret, and injected into the webhook configuration."""

import logging
import math
import time
from base64 import b64decode, b64encode
from datetime import UTC, datetime

from trimtab.fields.objects import Object, dig
from trimtab.kube import MUTATING_WEBHOOKS, SECRETS, Client, retrying
from trimtab.names import TLS_SECRET, WEBHOOK_CONFIGURATION, WEBHOOK_SERVICE
from trimtab_webhook.certificates.authority import BUNDLE, CA_KEY, CERTIFICATE, KEY, renewed
from trimtab_webhook.certificates.serving import Serving
from trimtab_webhook.keeping import keep

logger = logging.getLogger(__name__)


class Issued(Serving):
    """`settle` is how many seconds the API servers get to notice a new bundle before it is relied on."""

    def __init__(self, client: Client, namespace: str, configuration: str, settle: float) -> None:
        super().__init__()
        self._client = client
        self._namespace = namespace
        self._configuration = configuration
        self._settle = settle
        self._data: dict[str, bytes] = {}  # the Secret's, as last seen
        self._injected_at = math.inf  # since when the configuration is known to hold the bundle in `_data`

    async def run(self) -> None:
        await keep(
            self.converge,
            self._client,
            [(SECRETS, self._namespace, TLS_SECRET), (MUTATING_WEBHOOKS, "", self._configuration)],
            is_due=lambda: self._renewed(self._data) != self._data,
            every=self._settle,
        )

    async def converge(self) -> None:
        await retrying(self._converge_once, hint="Until then the certificates are not kept.")

    async def _converge_once(self) -> None:
        # The configuration first: then the bundle is no older than any that a replica put there.
        configuration = await self._client.get(MUTATING_WEBHOOKS, "", self._configuration)
        await self._keep_secret()
        await self._inject(configuration)

    async def _keep_secret(self) -> None:
        secret = await self._client.get(SECRETS, self._namespace, TLS_SECRET)
        if secret is None:
            # Replicas still serve the old certificate, so a deleted Secret starts an orderly change of CA.
            stored = {}
            data = self._renewed({name: value for name, value in self._data.items() if name != CA_KEY})
        else:
            stored = {name: b64decode(value or "") for name, value in (secret.get("data") or {}).items()}
            data = self._renewed(stored)

        if not data.items() <= stored.items():
            encoded = {name: b64encode(value).decode() for name, value in (stored | data).items()}
            if secret is None:
                metadata = {"namespace": self._namespace, "name": TLS_SECRET}
                body = {"metadata": metadata, "type": "kubernetes.io/tls", "data": encoded}
                await self._client.create(SECRETS, body)
            else:
                await self._client.update(SECRETS, {**secret, "data": encoded})
            logger.info("renewed the certificates", extra={"secret": TLS_SECRET})

        if data[BUNDLE] != self._data.get(BUNDLE):
            self._injected_at = math.inf
        self._data = data
        self._serve(data[CERTIFICATE], data[KEY])

    async def _inject(self, configuration: Object | None) -> None:
        bundle = b64encode(self._data[BUNDLE]).decode()
        lacking = [
            webhook["clientConfig"]
            for webhook in dig(configuration, "webhooks") or ()
            if webhook["clientConfig"].get("caBundle") != bundle
            # A Service elsewhere is another installation's, which would inject its own bundle in turn.
            and dig(webhook, "clientConfig", "service", "namespace") in (None, self._namespace)
        ]
        if configuration and lacking:
            self._injected_at = math.inf
            for client_config in lacking:
                client_config["caBundle"] = bundle
            await self._client.update(MUTATING_WEBHOOKS, configuration)
            logger.info("injected the CA bundle", extra={"configuration": self._configuration})
        self._injected_at = min(self._injected_at, time.monotonic())

    def _renewed(self, data: dict[str, bytes]) -> dict[str, bytes]:
        settled = time.monotonic() - self._injected_at >= self._settle
        trusted = settled and data.get(BUNDLE) == self._data.get(BUNDLE)
        return renewed(data, f"{WEBHOOK_SERVICE}.{self._namespace}.svc", datetime.now(UTC), trusted=trusted)


async def issued(
    client: Client, namespace: str, *, configuration: str = WEBHOOK_CONFIGURATION, settle: float = 60
) -> Issued:
    """Returns once there is a certificate to serve, and its CA is in the configuration if that exists."""
    certificates = Issued(client, namespace, configuration, settle)
    await certificates.converge()
    return certificates
