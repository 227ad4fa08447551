"""The chart's life in a real cluster: install, upgrade, uninstall, and each way to set it up."""

import base64

import pytest
from cryptography import x509

from tests.install.helm import NAMESPACE
from tests.support import Refused, build, consistently, eventually, wait_ready
from tests.support.mutator import self_signed
from tests.support.rights import may
from trimtab import names
from trimtab_cli.sandbox.cluster import wait_for_admission
from trimtab_cli.sandbox.programs import Program

WEBHOOK = f"system:serviceaccount:{NAMESPACE}:trimtab-webhook"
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
    release.apply({"image": {"tag": "next"}, "webhook": {"timeoutSeconds": 20}})
    assert release.ca_bundles() == bundles
    release.apply({"image": {"tag": "next"}, "webhook": {"timeoutSeconds": 25}}, "--server-side=false")
    assert release.ca_bundles() == bundles
    release.start()
    wait_for_a_repair(api)
    wait_ready(api, api.replace(api.get(render) | {"spec": render["spec"]}))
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


def test_each_shard_keeps_its_own_renders(release):
    api = release.api
    other = api.within(api.new_namespace())
    shards = [{"name": "blue", "selector": "team=blue"}, {"name": "shop", "namespaces": [other.namespace]}]
    release.apply({"controller": {"shards": shards}})
    release.start()
    unclaimed = api.create(build.render("unclaimed", [build.config_map("unclaimed")]))
    wait_ready(api, api.create(build.render("blue", [build.config_map()], labels={"team": "blue"})))
    wait_ready(other, other.create(build.render("shop", [build.config_map()])))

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
    assert not may(
        api, WEBHOOK, "update", "mutatingwebhookconfigurations.admissionregistration.k8s.io", name="trimtab"
    )
