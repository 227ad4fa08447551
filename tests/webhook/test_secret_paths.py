"""Only the API server gets an answer."""

import ssl

import httpx
import pytest

from tests.shared.admission.kit import review
from tests.support import Refused, build, eventually
from tests.support.background import Background
from trimtab import names
from trimtab_webhook.secret_paths import SecretPaths


def paths_in(api, name=names.WEBHOOK_CONFIGURATION):
    webhooks = api.get("MutatingWebhookConfiguration", name)["webhooks"]
    return {each["name"].partition(".")[0]: each["clientConfig"]["service"].get("path") for each in webhooks}


def post(replica, path, body):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return httpx.post(replica.url + path, json=body, verify=context, trust_env=False, timeout=60)


@pytest.mark.parametrize(
    "path", ["/", "/mutate", "/normalize", "/warn", "/workloads/", "/workloads/" + "0" * 32]
)
def test_a_caller_without_the_secret_is_refused(sandbox, path):
    answer = post(sandbox.webhook, path, review(build.deployment()))
    assert answer.status_code == 403
    assert "--offline" in answer.json()["message"]


def test_a_path_that_an_error_can_show_admits_no_workload(sandbox):
    paths, document = paths_in(sandbox.api), review(build.deployment())
    assert post(sandbox.webhook, paths["workloads"], document).json()["response"]["allowed"]
    assert post(sandbox.webhook, paths["renders"], document).status_code == 403


def test_a_path_that_an_outage_has_shown_is_replaced_when_the_webhook_is_back(sandbox, api):
    sandbox.webhook.stop()
    before = paths_in(api)
    with pytest.raises(Refused, match=before["renders"]):
        api.create(build.render("shop", []), dry_run=True)
    sandbox.webhook.start()
    assert not set(paths_in(api).values()) & set(before.values())


class Replicas:
    """`SecretPaths` alone, on a configuration that intercepts nothing."""

    def __init__(self, api, loop):
        self.api, self.loop = api, loop
        self._client = loop.connect(api.plane.kubeconfig)
        service = {"namespace": api.namespace, "name": names.WEBHOOK_SERVICE}
        entry = {"admissionReviewVersions": ["v1"], "sideEffects": "None"}
        webhooks = [
            entry | {"name": "ours.example.test", "clientConfig": {"service": service}},
            entry
            | {"name": "theirs.example.test", "clientConfig": {"service": service | {"namespace": "other"}}},
        ]
        kind = ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration")
        self.configuration = build.manifest(*kind, api.namespace, webhooks=webhooks)
        api.apply(self.configuration)

    def start(self, overlap=600):
        name = self.api.namespace
        replica = SecretPaths(self._client, name, configuration=name, overlap=overlap)
        self.loop.run(replica.converge())
        self.loop.start(replica.run())
        return lambda path: self.loop.run(replica.answers(path))

    @property
    def path(self):
        return paths_in(self.api, self.api.namespace)["ours"]


@pytest.fixture
def replicas(plain_api, plain_namespace):
    with Background() as loop:
        made = Replicas(plain_api.within(plain_namespace), loop)
        yield made
        plain_api.delete(made.configuration)


def test_replicas_answer_both_paths_while_one_replaces_the_other(replicas):
    first, earlier = replicas.start(), replicas.path
    second, later = replicas.start(), replicas.path
    assert earlier != later
    eventually(lambda: all(answers(path) for answers in (first, second) for path in (earlier, later)))
    assert replicas.path == later, "the replicas take turns at replacing it"


def test_a_replaced_path_is_refused_after_the_overlap(replicas):
    answers, earlier = replicas.start(overlap=0), replicas.path
    replicas.api.kubectl("replace", "-f-", stdin=replicas.configuration)
    later = eventually(lambda: replicas.path)
    eventually(lambda: answers(later))
    assert not answers(earlier)


def test_another_installations_entry_is_left_alone(replicas):
    replicas.start()
    assert paths_in(replicas.api, replicas.api.namespace)["theirs"] is None
