"""The routes of the real program, offline."""

import json
import signal
import socket

import pytest
import yaml

from tests.shared.admission.kit import (
    LATE,
    container,
    cpu,
    patch_of,
    patched,
    review,
    stamped,
    stamps,
    stored,
)
from tests.support import build, eventually
from trimtab import names
from trimtab.normal import normalize

RESTARTED = stamped(stored(), {names.KUBECTL_RESTARTED_AT: LATE})


def mutate(client, document):
    return client.post("/mutate", json=document).raise_for_status().json()["response"]


def test_a_patch_holds_exactly_what_changes_even_in_a_dry_run(offline):
    new, old = stamped(stored(), {"own": "x"}), stamped(RESTARTED, {"own": "x"})
    response = mutate(offline, review(new, old))

    path = "/spec/template/metadata/annotations/kubectl.kubernetes.io~1restartedAt"
    assert patch_of(response) == [{"op": "add", "path": path, "value": LATE}]
    assert (response["uid"], response["allowed"], response["patchType"]) == ("u1", True, "JSONPatch")
    assert mutate(offline, review(new, old, dryRun=True)) == response


@pytest.mark.parametrize(
    "document",
    [
        review(RESTARTED, RESTARTED),
        review(build.service()),
        review(None, RESTARTED, operation="DELETE"),
        review(stored(), RESTARTED, subResource="status"),
    ],
)
def test_with_nothing_to_do_there_is_no_patch(offline, document):
    assert mutate(offline, document) == {"uid": "u1", "allowed": True}


@pytest.mark.parametrize(
    "document",
    [
        review(build.deployment(annotations={names.RESTARTED_AT: LATE}), RESTARTED),
        review(build.render("shop", [build.deployment(), build.service()])),
    ],
)
def test_explain_gives_the_same_patch_with_a_reason_for_each_operation(offline, document):
    explained = offline.post("/mutate?explain=1", json=document).json()

    assert explained["patch"] == patch_of(mutate(offline, document)) != []
    places = [step["path"] for step in explained["steps"] if step["reason"]]
    for operation in explained["patch"]:
        assert any(
            operation["path"].startswith(place) or place.startswith(operation["path"]) for place in places
        )


def test_normalize_answers_in_the_format_that_it_is_sent_or_asked_for(offline):
    manifests = [build.deployment(), build.service()]
    expected = [normalize(manifest, namespace="shop") for manifest in manifests]
    text = yaml.safe_dump_all(manifests)

    def post(content, **headers):
        return offline.post("/normalize?namespace=shop", content=content, headers=headers)

    assert list(yaml.safe_load_all(post(text).text)) == expected
    assert post(text, accept="application/json").json()["items"] == expected
    assert post(json.dumps(manifests[0])).json() == {
        "apiVersion": "v1",
        "kind": "List",
        "items": expected[:1],
    }
    refused = post(yaml.safe_dump(build.deployment(spec={"replicas": "many"})))
    assert refused.status_code == 400
    assert "Deployment/web" in refused.json()["message"]


def test_defaults_from_a_file_apply_on_both_routes(start_offline, tmp_path):
    (file := tmp_path / "defaults.yaml").write_text(
        yaml.safe_dump(build.workload_defaults("site", **cpu(0.05)))
    )
    with start_offline("--defaults", file) as (_, client):
        mutated = patched(build.deployment(), mutate(client, review(build.deployment())))
        (normalized,) = client.post("/normalize", json=build.deployment()).json()["items"]

    assert container(mutated)["resources"] == {"requests": {"cpu": "50m"}}
    assert normalized["spec"] == mutated["spec"]


def test_an_internal_error_fails_open_only_for_a_workload(start_offline, tmp_path):
    fault = (
        "import trimtab.admission.site.templates as site, trimtab.admission.opt_in as opt_in\n"
        "site.selecting = opt_in.is_exempt = lambda workload, *_: {}[workload['metadata']['labels']['value']]"
    )
    workload = stored(labels={"value": "s3cr3t"})
    with start_offline(before=fault) as (_, client):
        passed = mutate(client, review(workload))
        stopped = mutate(client, review(build.render("shop", [workload])))
        metrics = client.get("/metrics").text

    assert (passed["allowed"], patch_of(passed), stopped["allowed"]) == (True, [], False)
    assert "internal error (KeyError)" in passed["warnings"][0]
    assert (
        'trimtab_admission_reviews_total{kind="Deployment",operation="CREATE",outcome="error"} 1.0' in metrics
    )
    log = (tmp_path / "log").read_text()
    assert "KeyError" in log
    assert "s3cr3t" not in f"{log}{passed}{stopped}"


def test_a_request_cannot_add_a_label_value_to_the_metrics(offline):
    mutate(offline, review(build.manifest("v1", "InventedKind", "x")))
    assert offline.post("/mutate", json=review(stored(), operation="INVENTED")).status_code == 400
    metrics = offline.get("/metrics").text
    assert 'kind="other"' in metrics
    assert "invented" not in metrics.lower()


def test_after_sigterm_it_turns_unready_but_answers_until_it_has_drained(start_offline):
    with start_offline("--drain-seconds=600") as (process, client):
        assert client.get("/readyz").status_code == 200
        process.send_signal(signal.SIGTERM)
        eventually(lambda: client.get("/readyz").status_code == 503)

        eventually(lambda: client.get("/healthz").headers["connection"] == "close")
        assert stamps(patched(stored(), mutate(client, review(stored(), RESTARTED)))) == stamps(RESTARTED)
        process.send_signal(signal.SIGTERM)
        assert process.wait(90) == 0


def test_a_review_in_flight_at_sigterm_is_answered(start_offline):
    body = json.dumps(review(stored())).encode()
    with start_offline() as (process, client):
        address = client.base_url.host, client.base_url.port

        def refuses_connections():
            try:
                socket.create_connection(address).close()
            except ConnectionError:
                return True

        with socket.create_connection(address, timeout=90) as connection:
            head = b"POST /mutate HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n"
            connection.sendall(head % len(body))
            assert b"100 Continue" in connection.recv(4096)
            process.send_signal(signal.SIGTERM)
            eventually(refuses_connections)
            connection.sendall(body)
            assert b"200 OK" in connection.recv(4096)
        assert process.wait(90) == 0


def test_an_idle_connection_outlasts_the_five_seconds_that_servers_default_to(offline):
    with socket.create_connection((offline.base_url.host, offline.base_url.port), timeout=90) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n")
        received = b""
        while not received.endswith(b"ok\n"):
            received += connection.recv(4096)
        connection.settimeout(7)
        with pytest.raises(TimeoutError):
            connection.recv(1)
