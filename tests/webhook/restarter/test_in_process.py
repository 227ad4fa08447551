import base64
import json

from tests.support import build, eventually
from tests.support.background import Background
from trimtab.admission import Context
from trimtab.kube import SECRETS, Cache, Recorder
from trimtab_webhook.restarter import leader, watches


def restarter(client, namespace):
    context = Context(own_namespace=namespace, key=b"key")
    return leader.run_restarter(client, context, Recorder(client, "tests"), follows_config=True)


def test_the_watch_cache_holds_no_value_of_a_secret(plain_api, plain_namespace, monkeypatch):
    caches = {}

    def spy(client, resource, **options):
        return caches.setdefault(resource, Cache(client, resource, **options))

    monkeypatch.setattr(watches, "Cache", spy)
    api = plain_api.within(plain_namespace)
    # kubectl copies the values into an annotation as well.
    api.kubectl("apply", "-f", "-", stdin=build.secret(data={"password": "MARKER-VALUE"}))
    with Background() as loop:
        client = loop.connect(api.plane.kubeconfig)
        loop.start(restarter(client, api.namespace))
        held = json.dumps(eventually(lambda: caches[SECRETS].get(api.namespace, "secret")))
    assert "password" in held
    assert "MARKER-VALUE" not in held
    assert base64.b64encode(b"MARKER-VALUE").decode() not in held


def test_a_restarter_that_loses_the_lease_stands_for_it_again(plain_api, plain_namespace):
    api = plain_api.within(plain_namespace)
    with Background() as loop:
        client = loop.connect(api.plane.kubeconfig)
        loop.start(restarter(client, api.namespace))
        (lease,) = eventually(lambda: api.list("Lease"))
        api.patch(lease, {"spec": {"holderIdentity": "other", "leaseDurationSeconds": 1}})
        eventually(lambda: api.get(lease)["spec"]["holderIdentity"] != "other")


def test_a_restarter_that_fails_starts_over(plain_api, plain_namespace, monkeypatch):
    """It runs in the process that answers admission, so an error that left it would end that too."""
    terms = []

    async def fail(self):
        terms.append(self)
        raise RuntimeError

    monkeypatch.setattr(leader.Follower, "run", fail)
    monkeypatch.setattr(leader, "_PAUSE_AFTER_FAILURE", 0)
    with Background() as loop:
        client = loop.connect(plain_api.plane.kubeconfig)
        loop.start(restarter(client, plain_namespace))
        eventually(lambda: len(terms) >= 2)
