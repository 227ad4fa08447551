"""Other people's applications, each in one Render."""

import pytest

from tests.controller.actions import assert_at_rest_everywhere, content, settle
from tests.support import eventually
from trimtab.manifests import parse


def read(corpus, pattern, without=()):
    manifests = [
        each for path in sorted(corpus.glob(pattern)) for each in parse(path.read_bytes(), path.name)
    ]
    assert manifests
    return [each for each in manifests if each["kind"] not in without]


def test_online_boutique_is_stored_as_normalized_and_then_nothing_is_written(sandbox, api, namespace, corpus):
    render = settle(api, read(corpus, "online-boutique/*"))

    assert len(render["spec"]["normalized"]) == 35
    for form in render["spec"]["normalized"]:
        assert content(api.get(form)) == content(form)
    sandbox.assert_at_rest(namespace)

    requests = sandbox.requests(namespace)
    sandbox.controller.restart()
    eventually(lambda: len(requests.reads()) >= 35)
    sandbox.assert_at_rest(namespace)
    assert requests.writes() == requests.dry_runs() == []


@pytest.mark.parametrize(
    ("pattern", "without"),
    [
        ("ingress-nginx/*", ["ValidatingWebhookConfiguration"]),
        ("istio-bookinfo/bookinfo.yaml", []),
        ("voting-app/*", []),
        ("kube-prometheus/*", ["APIService"]),
    ],
)
def test_an_application_settles_and_then_causes_no_write(
    sandbox, api, namespace, deployer, corpus, pattern, without
):
    render = settle(api, read(corpus, pattern, without), serviceAccountName=deployer)

    assert [entry["name"] for entry in render["status"]["resources"] if "admitted" in entry] == []
    used = {entry["namespace"] for entry in render["status"]["resources"] if entry.get("namespace")}
    assert_at_rest_everywhere(sandbox, namespace, also_in=used, seconds=2.5)
