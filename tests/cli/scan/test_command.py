"""What a scan asks of the API server, how it bears failures, and what it prints."""

import base64
import json

import pytest

from tests.support import build, eventually
from tests.support.build import config_map, manifest, secret, service
from tests.support.helm import Helm, record
from tests.support.proxy import FaultyProxy
from trimtab import helm, names
from trimtab_cli.scan import reader
from trimtab_cli.scan.releases import Releases


@pytest.fixture
def proxy(control_plane):
    with FaultyProxy(control_plane) as running:
        yield running


def unread_of(done):
    return {each["what"]: each["reason"] for each in done.json["unread"]}


def account(api, role=None):
    """The kubeconfig of a ServiceAccount that has a ClusterRole in the test's namespace, or no right at all."""
    if role:
        api.create(build.binding("scan", role, account=(api.namespace, "default"), namespace=api.namespace))
        user = f"--as=system:serviceaccount:{api.namespace}:default"
        eventually(
            lambda: api.kubectl("auth", "can-i", "list", "services", user, check=False).returncode == 0
        )
    return api.plane.kubeconfig_for(api.namespace, "default")


def test_a_scan_only_reads_and_asks_by_the_page(api, scan, proxy):
    def requests():
        proxy.requests.clear()
        scan(kubeconfig=proxy.kubeconfig(), code=0)
        assert {seen.method for seen in proxy.requests} == {"GET"}
        return [seen.path for seen in proxy.requests if "/configmaps" in seen.path]

    few = requests()
    for number in range(300):
        api.create(config_map(f"c{number}"))
    many = requests()
    assert len(many) == len(few) + 2
    assert all("limit=" in path for path in many)


def test_a_forbidden_kind_is_named_and_its_objects_are_not_missing(api, scan):
    role = manifest("rbac.authorization.k8s.io/v1", "ClusterRole", api.namespace)
    role["rules"] = [{"apiGroups": [""], "resources": ["secrets", "services"], "verbs": ["list"]}]
    api.create(role)
    api.create(record([config_map(), service()]))

    done = scan(kubeconfig=account(api, api.namespace), code=1)

    assert [each["kind"] for each in done.json["findings"]] == ["Service"]
    assert unread_of(done)["configmaps"] == "forbidden"
    api.delete(role)


def test_a_scan_that_could_read_nothing_is_an_error(api, scan):
    assert "nothing could be read" in scan(kubeconfig=account(api), code=2).err
    assert "there is no namespace absent" in scan("-n", "absent", code=2).err


def test_the_scan_goes_on_past_apis_that_hang_or_fail(api, scan, proxy, monkeypatch):
    monkeypatch.setattr(reader, "PATIENCE", 4)
    api.create(record([service()]))
    proxy.hang(path="^/apis/networking.k8s.io/v1/")
    proxy.refuse(500, path="/cronjobs")
    spec = {"group": "down.example.test", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
    spec |= {"service": {"namespace": api.namespace, "name": "absent"}, "insecureSkipTLSVerify": True}
    down = api.create(manifest("apiregistration.k8s.io/v1", "APIService", "v1.down.example.test", spec=spec))
    try:
        eventually(lambda: "down.example.test" in str(api.request("GET", "/apis")))
        done = scan(kubeconfig=proxy.kubeconfig(), code=1)
    finally:
        api.delete(down)
    assert [each["kind"] for each in done.json["findings"]] == ["Service"]
    assert unread_of(done).items() >= {
        ("ingresses.networking.k8s.io", "no answer within 4 s"),
        ("cronjobs.batch", "500 InternalServerError"),
        ("down.example.test/v1", "this aggregated API is unavailable"),
    }


def test_the_scan_goes_on_past_bad_records(api, scan):
    api.create(record(release="damaged", content=b"{"))
    api.create(record(release="bomb", content=b" " * (helm.MAX_UNPACKED_BYTES + 1)))
    api.create(record([config_map(data=["no map"]), service()], release="invalid"))
    api.create(config_map())

    done = scan(code=1)

    unread = unread_of(done)
    assert "is damaged" in unread[f"Helm release {api.namespace}/damaged"]
    assert "more than 32 MiB" in unread[f"Helm release {api.namespace}/bomb"]
    assert "is not valid" in unread[f"ConfigMap/config in namespace {api.namespace}"]
    assert [each["kind"] for each in done.json["findings"]] == ["Service"]


def test_a_release_that_changes_during_the_scan_is_not_judged(api, scan, monkeypatch):
    load = Releases.load

    async def load_and_upgrade(*arguments):
        await load(*arguments)
        api.create(record([], revision=2))

    api.create(record([service()]))
    monkeypatch.setattr(Releases, "load", load_and_upgrade)
    assert [each["reason"] for each in scan(code=0).json["skipped"]] == ["it changed during the scan"]


@pytest.mark.parametrize("output", [None, "json", "yaml", "html"])
def test_no_format_shows_the_value_of_a_secret(api, scan, output):
    first, second = "first-hunter2", "second-hunter2"
    api.kubectl("apply", "-f-", stdin=secret("applied", {"a": first, "gone": first}))
    api.create(secret("operated", {"a": first, "b": first}), manager="operator")
    api.create(record([secret("missing", {"a": first}), secret("released", {"a": first})]))
    api.create(secret("released", {"a": first}), manager="helm")
    for name in ("applied", "operated", "released"):
        api.patch(secret(name), {"stringData": {"a": second}, "data": {"gone": None}}, manager="kubectl-edit")

    done = scan(output=output, code=1)

    assert done.out.count("data.a") == 3
    for value in (first, second):
        assert value not in done.out + done.err
        assert base64.b64encode(value.encode()).decode() not in done.out + done.err


def test_people_get_the_gravest_first_with_a_diff_and_a_remedy(api, scan, tmp_path):
    api.create(config_map("operated", {"a": "1", "b": "2"}), manager="operator")
    Helm(api, tmp_path).upgrade([config_map(data={"file": "a\nb"}), service()])
    api.patch(config_map(), {"data": {"file": "a\n\x1b[2Jc"}}, manager="kubectl-edit")
    api.patch(config_map("operated"), {"data": {"a": "3"}}, manager="kubectl-edit")
    api.delete(service())

    lines = [line.partition(" at 2")[0] for line in scan(output=None, code=1).out.splitlines()]

    assert lines[:7] == [
        f"Helm release app  {api.namespace}",
        "  missing Service/web: Its Helm release lists it, but it does not exist.",
        "  drift ConfigMap/config: It differs from its Helm release.",
        "    data.file  by kubectl-edit",
        "        a",
        "      - b",
        "      + \\x1b[2Jc",
    ]
    assert lines[7].endswith(f"trimtab follow app -n {api.namespace}")
    assert lines[9] == f"field manager operator  {api.namespace}"
    assert lines[-1] == "3 findings: 1 missing, 1 drift, 1 hand-edit."


def test_findings_can_be_narrowed_and_accepted(api, scan, found, tmp_path):
    config = config_map(data={"a": "1", "b": "1"}, labels={"tier": "db"})
    api.create(record([service(labels={"tier": "web"})]))
    api.create(
        config | {"metadata": config["metadata"] | {"annotations": {names.LAST_APPLIED: json.dumps(config)}}}
    )
    api.patch(config, {"data": {"a": "2"}}, manager="script")

    assert found("-l", "tier=web").keys() == found("--type=missing").keys() == {"missing Service/web"}
    narrowed = scan("-l", "tier=web", "--type=drift", output=None, code=0).out
    assert narrowed.endswith("Narrowed by --type drift -l tier=web.\n")
    everywhere = scan("-A", "-l", "tier=db").json["findings"]
    assert [each["name"] for each in everywhere if each["namespace"] == api.namespace] == ["config"]

    file = tmp_path / "accepted.yaml"
    scan("--write-accept", file, code=1)
    assert len(scan("--accept", file, code=0).json["accepted"]) == 2
    api.patch(config, {"data": {"b": "2"}}, manager="script")
    assert found("--accept", file) == {"drift ConfigMap/config": {"data.b": "script"}}


def test_a_record_in_a_config_map_is_never_shown(api, found):
    """It holds the release's Secrets. People edit one to free a stuck release, or to rename a removed API."""
    stored = record([], status="uninstalled")
    config = config_map(stored["metadata"]["name"], {"release": "a"}, labels=stored["metadata"]["labels"])
    config["data"]["other"] = "b"
    api.create(config, manager="Helm")
    api.patch(config, {"data": stored["data"]}, manager="kubectl-edit")
    assert found() == {}
