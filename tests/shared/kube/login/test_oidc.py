import base64
import json
import ssl

import pytest
import yaml
from aiohttp import web

from tests.shared.kube.login.certificates import ROOT, Certificate, encoded
from trimtab.kube.login import Login, oidc

EXPIRED = f"e30.{base64.urlsafe_b64encode(json.dumps({'exp': 1000}).encode()).decode().rstrip('=')}.x"


class Provider:
    """An identity provider whose refresh tokens are good for one use."""

    def __init__(self, id_token):
        self.id_token, self.spent, self.reads_header = id_token, 0, True

    async def handle(self, request):
        if request.path == "/.well-known/openid-configuration":
            return web.json_response({"token_endpoint": f"{self.url}/token"})
        form = await request.post()
        in_header = request.headers.get("Authorization") == f"Basic {encoded('cli:a%2Bb')}"
        if not (in_header if self.reads_header else form.get("client_secret") == "a+b"):
            return web.json_response({"error": "invalid_client"}, status=401)
        if form["refresh_token"] != f"MARKER-{self.spent}":
            return web.json_response({"error": "invalid_grant"}, status=400)
        self.spent += 1
        tokens = {"access_token": "x", "id_token": self.id_token, "refresh_token": f"MARKER-{self.spent}"}
        return web.json_response(tokens)

    async def start(self, folder):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*Certificate("provider", ROOT).save(folder / "provider"))
        runner = web.ServerRunner(web.Server(self.handle), shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        self.url = f"https://127.0.0.1:{runner.addresses[0][1]}"
        return runner

    def user(self, changes=None):
        config = {
            "idp-issuer-url": self.url,
            "idp-certificate-authority-data": encoded(ROOT.pem),
            "client-id": "cli",
            "client-secret": "a+b",
            "id-token": EXPIRED,
            "refresh-token": "MARKER-0",
        }
        return {"auth-provider": {"name": "oidc", "config": config | (changes or {})}}


@pytest.fixture
def provider(desk, loop, tokens):
    provider = Provider(tokens["ann"])
    runner = loop.run(provider.start(desk.folder))
    yield provider
    loop.run(runner.cleanup())


def saved(file):
    return yaml.safe_load(file.read_text())["users"][0]["user"]["auth-provider"]["config"]


def test_a_valid_token_needs_no_provider(desk, provider, tokens):
    desk.write(provider.user({"id-token": tokens["bob"]}))
    assert (desk.agreed(), provider.spent) == ("bob", 0)


@pytest.mark.parametrize("reads_header", [True, False])
def test_a_refreshed_token_serves_kubectl_too(desk, provider, reads_header):
    provider.reads_header = reads_header
    desk.write(provider.user())
    assert (desk.agreed(), provider.spent) == ("ann", 1)


def test_kubectl_can_spend_the_rotated_refresh_token(desk, provider):
    desk.write(provider.user())
    desk.connect()
    desk.kubectl("config", "set-credentials", "u", f"--auth-provider-arg=id-token={EXPIRED}")
    assert (desk.kubectl().returncode, provider.spent) == (0, 2)


def test_a_refresh_changes_only_the_tokens_in_the_users_own_file(desk, provider, tokens, monkeypatch):
    other, real = desk.folder / "first", desk.write(provider.user(), file="real", unknown="kept")
    other.write_text("current-context: here # mine\n")
    real.chmod(0o640)
    desk.file.symlink_to(real)
    monkeypatch.setenv("KUBECONFIG", f"{other}:{desk.file}")
    desk.connect()
    fresh = provider.user({"id-token": tokens["ann"], "refresh-token": "MARKER-1"})
    assert yaml.safe_load(real.read_text()) == desk.config(fresh, unknown="kept")
    assert (real.stat().st_mode & 0o777, other.read_text()) == (0o640, "current-context: here # mine\n")
    assert not list(desk.folder.glob("*.lock"))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"idp-certificate-authority-data": ""}, "is not trusted"),
        ({"refresh-token": "MARKER-used"}, "refused the refresh-token"),
        ({"refresh-token": ""}, "no refresh-token"),
        ({"id-token": "MARKER"}, "not a JWT"),
    ],
)
def test_a_refresh_that_kubectl_gives_up_on_is_refused_with_the_cause(desk, provider, changes, cause):
    desk.write(provider.user(changes))
    assert cause in desk.both_refuse()
    assert provider.spent == 0


def test_a_refresh_token_is_not_spent_while_its_successor_cannot_be_saved(desk, provider, monkeypatch):
    monkeypatch.setattr(oidc, "LOCK_SECONDS", 0)
    desk.write(provider.user())
    (desk.folder / "kubeconfig.lock").touch()
    assert "kubeconfig.lock" in desk.refusal()
    assert provider.spent == 0


def test_a_rotated_refresh_token_is_saved_even_without_an_id_token(desk, provider):
    provider.id_token = None
    desk.write(provider.user())
    assert "no id_token" in desk.refusal()
    assert saved(desk.file)["refresh-token"] == "MARKER-1"


def test_programs_that_start_together_refresh_once(desk, provider, loop):
    desk.write(provider.user())
    for login in [loop.start(Login.find(None, None)) for _ in range(3)]:
        login.result(60)
    assert provider.spent == 1
