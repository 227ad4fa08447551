"""The chart's life in a real cluster: install, upgrade, uninstall, and each way to set it up."""

import base64
import subprocess
import tarfile
from io import BytesIO

import pytest
from cryptography import x509

from tests.install.helm import CHART, NAMESPACE, ON_THE_HOST, rendered
from tests.support import Refused, build, consistently, eventually, wait_ready
from tests.support.mutator import self_signed
from tests.support.rights import may
from trimtab import names
from trimtab_cli.sandbox.cluster import wait_for_admission
from trimtab_cli.sandbox.programs import Program
from trimtab_webhook.secret_paths import SECRET_PATH

pytestmark = [pytest.mark.long, pytest.mark.slow]

BEFORE_AKS_OPT_OUT, BEFORE_SECRET_PATHS = "870bfb6", "93870b3"
WEBHOOK = f"system:serviceaccount:{NAMESPACE}:trimtab-webhook"
AKS_ADDS = [
    {"key": "control-plane", "operator": "NotIn", "values": ["true"]},
    {"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]},
]
NO_PODS = {"controller": {"replicas": 0}, "webhook": {"replicas": 1}}
RESTART = {
    "spec": {"template": {"metadata": {"annotations": {names.KUBECTL_RESTARTED_AT: "2026-01-05T10:00:00Z"}}}}
}


def run_applications(api):
    """A Render and a workload outside one, whose templates both hold a digest of a Secret."""
    opted_in = {"annotations": {names.RESTART_ON_CHANGE: "true"}}

    def user_of(secret):
        return {"container": {"envFrom": [{"secretRef": {"name": secret}}]}}

    api.create(build.secret("outside"))
    standalone = api.create(build.deployment("standalone", **user_of("outside"), **opted_in))
    assert names.CONFIG_DIGEST in build.template_of(standalone)["metadata"]["annotations"]
    resources = [build.secret("inside"), build.deployment("child", **user_of("inside"))]
    render = build.render("shop", resources, **opted_in)
    wait_ready(api, api.create(render))
    return render


def templates(api):
    return {each["metadata"]["uid"]: build.template_of(each) for each in api.list("Deployment")}


def keeps_restarts(api):
    api.patch(api.apply(build.deployment("plain")), RESTART)
    stored = build.template_of(api.replace(build.deployment("plain")))
    return names.KUBECTL_RESTARTED_AT in stored["metadata"].get("annotations", {})


def wait_for_a_repair(api):
    """Proof that the controller is at work on the Render."""
    api.delete("Secret", "inside")
    eventually(lambda: api.get("Secret", "inside"))


def test_the_pods_meet_the_restricted_level(release):
    release.apply()
    assert len(release.api.list("Pod", NAMESPACE)) == 4
    with pytest.raises(Refused, match="violates PodSecurity"):
        release.api.create(build.bare_pod(), NAMESPACE)


def test_upgrading_disturbs_nothing_that_runs(release):
    api = release.api
    release.apply()
    release.start()
    render = run_applications(api)
    before, bundles = templates(api), release.ca_bundles()
    assert None not in bundles

    release.stop()  # so that nothing could put a lost bundle back
    paths = release.paths()
    release.apply({"image": {"tag": "next"}, "webhook": {"timeoutSeconds": 20}})
    assert (release.ca_bundles(), release.paths()) == (bundles, paths)
    release.apply({"image": {"tag": "next"}, "webhook": {"timeoutSeconds": 25}}, "--server-side=false")
    assert (release.ca_bundles(), release.paths()) == (bundles, paths)
    release.start()
    wait_for_a_repair(api)
    wait_ready(api, api.edit(render, lambda live: live.update(spec=render["spec"])))
    consistently(lambda: templates(api) == before)

    release.apply({}, "--server-side=false", "--force-replace")  # this one does drop the bundle
    eventually(lambda: release.ca_bundles() == bundles)
    eventually(lambda: keeps_restarts(api))


def test_uninstalling_leaves_workloads_free_to_go_on(release):
    api = release.api
    release.apply()
    release.start()
    render = run_applications(api)
    before = templates(api)

    release.uninstall()
    for kind in ("MutatingWebhookConfiguration", "ClusterRole", "ClusterRoleBinding"):
        assert not [each for each in api.list(kind) if "trimtab" in each["metadata"]["name"]]
    with pytest.raises(Refused, match="trimtab uninstall"):
        api.delete("CustomResourceDefinition", "renders.trimtab.dev")
    consistently(lambda: templates(api) == before)
    changed = render["spec"]["resources"] + [build.config_map("added")]
    eventually(
        lambda: (
            api.kubectl(
                "apply",
                "-f-",
                stdin=build.render("shop", changed, annotations=render["metadata"]["annotations"]),
                check=False,
            ).returncode
            == 0
        )
    )

    release.apply()
    release.start()
    eventually(lambda: api.get("ConfigMap", "added"))
    wait_ready(api, render)
    consistently(lambda: templates(api) == before)


def test_the_webhook_works_alone_with_no_right_to_config_or_workloads(release):
    api = release.api
    release.apply({"controller": {"enabled": False}, "webhook": {"restartOnChange": False}})
    release.start()
    assert list(release.programs) == ["trimtab-webhook"]
    assert keeps_restarts(api)
    bindings = {each["metadata"]["name"] for each in api.list("ClusterRoleBinding")}
    assert {name for name in bindings if "trimtab" in name} == {"trimtab-webhook"}
    for verb, resource in [("get", "secrets"), ("list", "configmaps"), ("patch", "deployments.apps")]:
        assert not may(api, WEBHOOK, verb, resource)
    assert "forbidden" not in release.programs["trimtab-webhook"].process.log().lower()


def test_the_first_shard_that_matches_keeps_a_render(release):
    api = release.api
    other = api.within(api.new_namespace())
    shards = [{"name": "blue", "selector": "team=blue"}, {"name": "shop", "namespaces": [other.namespace]}]
    release.apply({"controller": {"shards": shards}})
    release.start()
    unclaimed = api.create(build.render("unclaimed", [build.config_map("unclaimed")]))
    wait_ready(api, api.create(build.render("blue", [build.config_map()], labels={"team": "blue"})))
    wait_ready(other, other.create(build.render("shop", [build.config_map()])))

    both = other.create(build.render("both", [build.config_map("both")], labels={"team": "blue"}))
    wait_ready(other, both)
    child = other.get("ConfigMap", "both")
    assert child["metadata"]["labels"][names.MANAGED] == "blue"
    consistently(lambda: other.get(child) == child)
    assert "/both" not in release.programs["trimtab-controller-shop"].process.log()
    other.patch(both, {"metadata": {"labels": None}})
    eventually(lambda: other.get(child)["metadata"]["labels"][names.MANAGED] == "shop")

    marks = [each.get("ConfigMap", "config")["metadata"]["labels"][names.MANAGED] for each in (api, other)]
    assert marks == ["blue", "shop"]
    assert api.get(unclaimed)["status"] == {"observedGeneration": -1}
    assert all(api.get("Lease", f"trimtab-controller-{shard}", NAMESPACE) for shard in marks)


def test_requiring_a_service_account_leaves_the_built_in_identity_out(release):
    api = release.api
    release.apply({"controller": {"requireServiceAccount": True}})
    release.start()
    assert not may(api, names.BUILT_IN_IDENTITY, "create", "configmaps")
    api.create(build.service_account())
    api.create(
        build.binding("deployer", "edit", account=(api.namespace, "deployer"), namespace=api.namespace)
    )
    unnamed = api.create(build.render("unnamed", [build.config_map("unnamed")]))
    wait_ready(api, api.create(build.render("named", [build.config_map()], serviceAccountName="deployer")))
    eventually(lambda: "serviceAccountName" in str(api.get(unnamed)["status"]))
    assert api.get("ConfigMap", "unnamed") is None


def test_with_cert_manager_the_webhook_serves_the_mounted_certificate(release, tmp_path):
    """cert-manager itself cannot run here, so the test does what its objects ask of it."""
    api = release.api
    for kind in ("Certificate", "Issuer"):
        api.define(build.crd(kind, "cert-manager.io"))
    release.apply({"certManager": {"enabled": True}, "controller": {"enabled": False}})

    configuration = api.get("MutatingWebhookConfiguration", "trimtab")
    namespace, name = configuration["metadata"]["annotations"]["cert-manager.io/inject-ca-from"].split("/")
    wanted = api.get("cert-manager.io/v1/Certificate", name, namespace)["spec"]
    assert api.get("cert-manager.io/v1/Issuer", wanted["issuerRef"]["name"], namespace)
    certificate, key = self_signed(x509.DNSName(*wanted["dnsNames"]))
    (tmp_path / "tls.crt").write_bytes(certificate)
    (tmp_path / "tls.key").write_bytes(key)
    for webhook in configuration["webhooks"]:
        webhook["clientConfig"]["caBundle"] = base64.b64encode(certificate).decode()
    api.replace(configuration)

    deployment = api.get("Deployment", "trimtab-webhook", NAMESPACE)
    pod = build.template_of(deployment)["spec"]
    (volume,) = (
        each["name"]
        for each in pod["volumes"]
        if each.get("secret", {}).get("secretName") == wanted["secretName"]
    )
    (mount,) = (each["mountPath"] for each in pod["containers"][0]["volumeMounts"] if each["name"] == volume)
    arguments = pod["containers"][0]["args"]
    arguments[arguments.index(f"--tls-dir={mount}")] = f"--tls-dir={tmp_path}"
    program = release.programs["trimtab-webhook"] = Program.of(api.plane, deployment)
    program.process.start()
    wait_for_admission(api.plane, program.process)

    assert keeps_restarts(api)
    assert all(map(SECRET_PATH.fullmatch, release.paths().values()))
    assert release.ca_bundles() == {base64.b64encode(certificate).decode()}


def check_out(commit, folder, *paths):
    command = ["git", "archive", commit, *paths]
    archive = subprocess.run(command, cwd=CHART.parents[1], stdout=subprocess.PIPE, check=True).stdout
    with tarfile.open(fileobj=BytesIO(archive)) as files:
        files.extractall(folder, filter="data")


@pytest.mark.parametrize("major", [3, 4])
def test_replicas_without_secret_paths_are_called_until_the_rollout_ends(release, tmp_path, major):
    api, packages, alone = (
        release.api,
        ("shared", "webhook", "controller", "cli"),
        {"controller": {"enabled": False}},
    )
    release.major = major
    check_out(BEFORE_SECRET_PATHS, tmp_path, "deploy/chart", *packages)
    release.helm("install", "trimtab", tmp_path / "deploy" / "chart", values=alone)
    deployment = api.get("Deployment", "trimtab-webhook", NAMESPACE)
    old = release.programs["old"] = Program.of(api.plane, deployment)
    search_path = ":".join(str(tmp_path / each) for each in packages)
    old.process.command = ["env", f"PYTHONPATH={search_path}", *old.command()]
    old.process.start()
    wait_for_admission(api.plane, old.process)

    # A paused Deployment stands for a rollout that is under way.
    eventually(lambda: api.get(deployment)["status"].get("replicas"))
    api.patch(deployment, {"spec": {"paused": True}})
    release.helm("upgrade", "trimtab", CHART, values=alone | {"image": {"tag": "next"}})
    consistently(lambda: keeps_restarts(api))
    old.process.stop()
    release.start()
    assert keeps_restarts(api)
    assert release.paths()["workloads.trimtab.dev"] == "/mutate"

    api.patch(deployment, {"spec": {"paused": None}})

    def has_secret_paths():
        if not keeps_restarts(api):
            pytest.fail("a write was stored without admission")
        return all(map(SECRET_PATH.fullmatch, release.paths().values()))

    eventually(has_secret_paths)
    release.apply(alone)
    eventually(lambda: all(release.paths().values()) and keeps_restarts(api))
    paths = release.paths()
    release.apply(alone | {"logLevel": "debug"})
    assert release.paths() == paths


def enforce_as_aks(api):
    """As https://github.com/Azure/AKS/issues/4002 describes it, under the field manager that AKS uses."""

    def rewrite(configuration):
        if configuration["metadata"].get("annotations", {}).get("admissions.enforcer/disabled") != "true":
            for webhook in configuration["webhooks"]:
                present = webhook["namespaceSelector"].setdefault("matchExpressions", [])
                present += [each for each in AKS_ADDS if each not in present]

    return api.edit(api.get("MutatingWebhookConfiguration", "trimtab"), rewrite, manager="admissionsenforcer")


def selectors(api):
    webhooks = api.get("MutatingWebhookConfiguration", "trimtab")["webhooks"]
    return [
        each["namespaceSelector"]["matchExpressions"]
        for name in ("workloads", "pods")
        for each in webhooks
        if each["name"] == f"{name}.trimtab.dev"
    ]


def test_on_aks_an_upgrade_can_change_the_selectors(release):
    release.helm("install", "trimtab", CHART, values=NO_PODS)
    enforce_as_aks(release.api)
    release.helm("upgrade", "trimtab", CHART, "--set=webhook.excludedNamespaces={legacy}", values=NO_PODS)
    workloads, pods = selectors(release.api)
    assert "legacy" in workloads[0]["values"]
    assert workloads[-1] == pods[-1] == AKS_ADDS[-1], "AKS's own namespaces are still left alone"


def test_the_last_release_is_upgraded_after_aks_has_rewritten_it(release, tmp_path):
    check_out(BEFORE_AKS_OPT_OUT, tmp_path, "deploy/chart")
    api, last = release.api, tmp_path / "deploy" / "chart"
    release.helm("install", "trimtab", last, values=NO_PODS)
    enforce_as_aks(api)
    (rewritten,) = selectors(api)
    with pytest.raises(AssertionError, match=r'conflicts? with \\?"admissionsenforcer'):
        release.helm("upgrade", "trimtab", last, values=NO_PODS)

    api.kubectl("apply", "--server-side", "--force-conflicts", f"--filename={CHART / 'crds'}")
    release.helm("upgrade", "trimtab", CHART, "--reuse-values")
    assert selectors(api)[0] == rewritten
    for deployment in api.list("Deployment", NAMESPACE):
        (container,) = build.template_of(deployment)["spec"]["containers"]
        assert not [each for each in container["args"] if each.endswith("=")], "a new value has no default"


def test_on_the_hosts_network_each_replica_holds_its_port_on_a_node(release):
    """The scheduler keeps pods with the same host port apart, so no anti-affinity is needed."""
    template = build.template_of(rendered(ON_THE_HOST)["Deployment", "trimtab-webhook"])
    pod = build.manifest("v1", "Pod", "webhook", spec=template["spec"] | {"serviceAccountName": "default"})
    stored = release.api.create(pod, dry_run=True)["spec"]
    (container,) = stored["containers"]
    assert container["ports"] == [
        {"name": "https", "containerPort": 10260, "hostPort": 10260, "protocol": "TCP"}
    ]
    assert "--port=10260" in container["args"]
    assert stored["dnsPolicy"] == "ClusterFirstWithHostNet"
    with pytest.raises(Refused, match="violates PodSecurity"):
        release.api.create(pod, NAMESPACE, dry_run=True)
