"""Two replicas behind a real API server. Each write calls both, fails closed, and makes new handshakes."""

import socket
import ssl
from base64 import b64decode, b64encode
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web

from tests.support import Refused, build, eventually
from tests.support.background import Background
from trimtab.names import TLS_SECRET, WEBHOOK_SERVICE
from trimtab_webhook.certificates import issued
from trimtab_webhook.certificates.authority import BUNDLE, CERTIFICATE, renewed


async def allow(request):
    review = await request.json()
    answer = {"uid": review.pop("request")["uid"], "allowed": True, "warnings": [f"seen by {request.host}"]}
    response = web.json_response(review | {"response": answer})
    response.force_close()
    return response


class Installation:
    def __init__(self, api, loop):
        self.api, self.loop, self.runners = api, loop, []
        self.host = f"{WEBHOOK_SERVICE}.{api.namespace}.svc"
        service = api.create(build.service(WEBHOOK_SERVICE))
        self.listeners = [socket.create_server((service["spec"]["clusterIP"], 0)) for _ in range(2)]
        ports = [listener.getsockname()[1] for listener in self.listeners]
        api.patch(service, {"spec": {"ports": [{"name": f"port-{port}", "port": port} for port in ports]}})
        webhooks = [self._webhook(port) for port in ports]
        self.configuration = build.manifest(
            "admissionregistration.k8s.io/v1",
            "MutatingWebhookConfiguration",
            api.namespace,
            webhooks=webhooks,
        )
        api.create(self.configuration)

    def _webhook(self, port):
        namespace = self.api.namespace
        return {
            "name": f"port-{port}.example.test",
            "clientConfig": {"service": {"namespace": namespace, "name": WEBHOOK_SERVICE, "port": port}},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "objectSelector": {"matchLabels": {"probe": "yes"}},
            "rules": [
                {"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["*"]}
            ],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
        }

    def start(self):
        client = self.loop.connect(self.api.plane.kubeconfig)
        for starting in [self.loop.start(self._replica(client, listener)) for listener in self.listeners]:
            starting.result(90)
        eventually(self.is_reached)

    async def _replica(self, client, listener):
        namespace = self.api.namespace
        certificates = await issued(client, namespace, configuration=namespace, settle=3)
        self.loop.start(certificates.run())
        self.runners.append(runner := web.ServerRunner(web.Server(allow)))
        await runner.setup()
        await web.SockSite(runner, listener, ssl_context=certificates.context).start()

    def close(self):
        self.api.delete(self.configuration, missing_ok=True)
        for runner in self.runners:
            self.loop.run(runner.cleanup())

    def write(self):
        self.api.create(build.config_map(labels={"probe": "yes"}), dry_run=True)
        assert len(self.api.warnings) == 2

    def is_reached(self):
        try:
            self.write()
        except Refused as refusal:
            raise AssertionError(refusal.message) from None
        return True

    def stored(self):
        secret = self.api.get("Secret", TLS_SECRET)
        return secret and {name: b64decode(value) for name, value in secret["data"].items()}

    def store(self, data):
        encoded = {name: b64encode(value).decode() for name, value in data.items()}
        self.api.apply(build.manifest("v1", "Secret", TLS_SECRET, type="kubernetes.io/tls", data=encoded))

    def served(self):
        return {ssl.get_server_certificate(it.getsockname(), timeout=60).encode() for it in self.listeners}

    def write_until_all_serve_another_than(self, old):
        """A refused write fails the test: `eventually` does not forgive `Refused`."""

        def renewed_everywhere():
            self.write()
            stored = self.stored()
            return (
                stored and stored[CERTIFICATE] != old[CERTIFICATE] and self.served() == {stored[CERTIFICATE]}
            )

        eventually(renewed_everywhere, interval=0)
        self.write()


@pytest.fixture
def installation(plain_api, plain_namespace):
    with Background() as loop:
        made = Installation(plain_api.within(plain_namespace), loop)
        yield made
        made.close()


def test_replicas_that_start_together_serve_one_certificate_that_the_api_server_trusts(installation):
    installation.start()
    assert installation.served() == {installation.stored()[CERTIFICATE]}


def test_the_bundle_is_injected_again_when_the_configuration_is_replaced(installation):
    installation.start()
    api, configuration = installation.api, installation.configuration
    bundle = b64encode(installation.stored()[BUNDLE]).decode()

    def is_injected():
        return [it["clientConfig"]["caBundle"] for it in api.get(configuration)["webhooks"]] == [bundle] * 2

    api.kubectl("replace", "-f", "-", stdin=configuration)
    eventually(is_injected)
    api.delete(configuration)
    api.create(configuration)
    eventually(is_injected)
    eventually(installation.is_reached)


def test_a_certificate_that_comes_of_age_is_renewed_with_no_failed_request(installation):
    # Two thirds of its life, which counts from an hour before it was made, end in a few seconds.
    due_after = (timedelta(days=365, hours=1)) * 2 / 3 - timedelta(hours=1)
    old = renewed({}, installation.host, datetime.now(UTC) - due_after + timedelta(seconds=4), trusted=False)
    installation.store(old)
    installation.start()
    installation.write_until_all_serve_another_than(old)
    assert installation.stored()[BUNDLE] == old[BUNDLE]


def test_an_ageing_ca_is_replaced_with_no_failed_request(installation):
    now = datetime.now(UTC)
    old = renewed({}, installation.host, now - timedelta(days=2500), trusted=False)
    old = renewed(old, installation.host, now - timedelta(days=100), trusted=False)
    installation.store(old)
    installation.start()
    installation.write_until_all_serve_another_than(old)
    assert installation.stored()[BUNDLE].count(b"BEGIN CERTIFICATE") == 2


def test_deleting_the_secret_replaces_the_ca_with_no_failed_request(installation):
    installation.start()
    old = installation.stored()
    installation.api.delete("Secret", TLS_SECRET)
    installation.write_until_all_serve_another_than(old)
    assert installation.stored()[BUNDLE].count(b"BEGIN CERTIFICATE") == 2
