"""Asks an API server what it makes of an object, valid or not. Every question is a dry run."""

import base64
import json
import ssl
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import httpx
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from kubernetes import client, config

from trimtab.fields.objects import Object

_ECHO = "trimtab-echo"
_ECHOED = "echo:"
_WEBHOOKS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"


class Server:
    def __init__(self, http: httpx.Client) -> None:
        self.http = http
        self._resources: dict[str, dict[str, Object]] = {}

    def get(self, path: str) -> Any:
        return self.http.get(path).raise_for_status().json()

    def resources(self, api_version: str) -> dict[str, Object]:
        """The discovery entries of the kinds that can be stored, by kind."""
        if api_version not in self._resources:
            self._resources[api_version] = {
                resource["kind"]: resource
                for resource in self.get(f"/{root_of(api_version)}")["resources"]
                if {"create", "list"} <= set(resource["verbs"])
            }
        return self._resources[api_version]

    def collection(self, obj: Object) -> str:
        resource = self.resources(obj["apiVersion"])[obj["kind"]]
        namespace = (obj.get("metadata") or {}).get("namespace") or "default"
        scope = f"/namespaces/{namespace}" if resource["namespaced"] else ""
        return f"/{root_of(obj['apiVersion'])}{scope}/{resource['name']}"

    def decoded(self, obj: Object) -> Object | None:
        """`obj` decoded, defaulted and encoded again, or None if the server refuses it first."""
        query = {"dryRun": "All", "fieldManager": _ECHO}
        response = self.http.post(self.collection(obj), json=obj, params=query)
        answer: Object = response.json()
        if response.is_success:
            return answer
        _, echoed, text = answer["message"].partition(_ECHOED)
        return json.loads(text) if echoed else None


def root_of(api_version: str) -> str:
    return f"apis/{api_version}" if "/" in api_version else f"api/{api_version}"


@contextmanager
def connect(kubeconfig: Path) -> Iterator[Server]:
    settings = client.Configuration()
    config.load_kube_config(str(kubeconfig), client_configuration=settings)  # type: ignore[no-untyped-call]
    tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
    if settings.cert_file:
        tls.load_cert_chain(settings.cert_file, settings.key_file)
    logins: Any = settings.auth_settings()
    headers = {login["key"]: login["value"] for login in logins.values()}
    with httpx.Client(
        base_url=settings.host, verify=tls, headers=headers, timeout=60, trust_env=False
    ) as http:
        yield Server(http)


@contextmanager
def echoing(server: Server) -> Iterator[None]:
    """Lets `Server.decoded` see invalid objects too: a mutating webhook is called before validation."""
    tls, certificate = _self_signed()
    with ThreadingHTTPServer(("127.0.0.1", 0), _Echo) as listener:
        listener.socket = tls.wrap_socket(listener.socket, server_side=True)
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        try:
            server.http.post(_WEBHOOKS, json=_webhook(listener.server_port, certificate)).raise_for_status()
            deadline = time.monotonic() + 60
            while server.decoded({"apiVersion": "v1", "kind": "ConfigMap"}) is None:
                if time.monotonic() > deadline:
                    raise TimeoutError("the API server does not reach this machine's loopback address")
                time.sleep(0.05)
            yield
        finally:
            server.http.delete(f"{_WEBHOOKS}/{_ECHO}")
            listener.shutdown()


class _Echo(BaseHTTPRequestHandler):
    """Refuses every request, giving the object that it was sent as the reason."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        message = _ECHOED + json.dumps(request["object"])
        review["response"] = {"uid": request["uid"], "allowed": False, "status": {"message": message}}
        body = json.dumps(review).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Thousands of requests are expected."""


def _webhook(port: int, certificate: bytes) -> Object:
    rule = {"operations": ["CREATE"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"]}
    ours = f"has(request.options.fieldManager) && request.options.fieldManager == '{_ECHO}'"
    endpoint = {"url": f"https://127.0.0.1:{port}", "caBundle": base64.b64encode(certificate).decode()}
    return {
        "metadata": {"name": _ECHO},
        "webhooks": [
            {
                "name": "echo.trimtab.dev",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "timeoutSeconds": 30,
                "clientConfig": endpoint,
                "rules": [rule],
                "matchConditions": [{"name": "ours", "expression": ours}],
            }
        ],
    }


def _self_signed() -> tuple[ssl.SSLContext, bytes]:
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, _ECHO)])
    now, day = datetime.now(UTC), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
        .public_bytes(serialization.Encoding.PEM)
    )
    secret = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.TemporaryDirectory() as folder:
        chain = Path(folder, "chain.pem")
        chain.write_bytes(certificate + secret)
        tls.load_cert_chain(chain)
    return tls, certificate
