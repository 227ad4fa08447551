"""The Flux recipe of docs/recipes.md, with Flux's own library applying, pruning and judging health."""

import base64

import pytest

from interop.kustomizations import Kustomization, encoded, reconcile
from tests.support import build, eventually, wait_ready, wait_state
from trimtab import names
from trimtab.fields.objects import annotations_of, key_of

UNCHANGED, CONFIGURED = {"Render/shop": "unchanged"}, {"Render/shop": "configured"}
SHOP = build.render("shop", [])
WEB = build.deployment()


class Flux:
    """One Kustomization with `prune: true`."""

    def __init__(self, kubeconfig, namespace):
        self.kubeconfig, self.namespace, self.git = kubeconfig, namespace, []

    def commit(self, *objects, wait=90):
        """Reconciles a new revision, and expects it to be healthy unless `wait` is 0."""
        earlier = self.git
        self.git = [it | {"metadata": it["metadata"] | {"namespace": self.namespace}} for it in objects]
        stale = [it for it in earlier if key_of(it) not in map(key_of, self.git)]
        return self.reconcile(stale, wait)

    def reconcile(self, stale=(), wait=0):
        actions, error = self._run(stale, wait)
        assert not error
        return actions

    def complaint(self, wait):
        return self._run((), wait).error

    def _run(self, stale, wait):
        wanted = Kustomization(self.namespace, "apps", self.git, stale, wait)
        return reconcile(self.kubeconfig, encoded([wanted]))[0]


@pytest.fixture
def flux(sandbox, namespace):
    return Flux(sandbox.kubeconfig, namespace)


@pytest.fixture
def wrap(online):
    return lambda resources, *flags: online("wrap", "shop", "-f", list(resources), *flags).manifests[0]


def web(version):
    return build.deployment(image=f"app:{version}")


def image_of(api):
    return build.template_of(api.get(WEB))["spec"]["containers"][0]["image"]


def configs(count, filler=""):
    return [build.config_map(f"config-{number}", {"key": filler}) for number in range(count)]


def too_large_to_store_plain():
    return configs(3, "x" * 300_000)


def job(outcome):
    manifest = build.workload("Job", "migrate", spec={"backoffLimit": 0}, annotations={names.WAVE: "-1"})
    build.template_of(manifest)["metadata"]["annotations"] = {"sandbox.trimtab.dev/pod": outcome}
    return manifest


def assert_flux_writes_nothing(flux, api, sandbox):
    sandbox.settle(api.namespace)
    before = api.get(SHOP)["metadata"]["resourceVersion"]
    assert flux.reconcile() == UNCHANGED
    assert api.get(SHOP)["metadata"]["resourceVersion"] == before


def test_a_second_reconciliation_changes_nothing(flux, wrap, api, sandbox):
    resources = [WEB, build.service(), build.secret(), build.config_map(), build.claim()]
    assert flux.commit(wrap(resources, "--restart-on-change"), wait=0) == {"Render/shop": "created"}
    wait_state(api, SHOP, "Deployment", "web", "Ready")
    assert_flux_writes_nothing(flux, api, sandbox)


def test_a_secret_that_changes_in_git_arrives_once(flux, wrap, api, sandbox):
    for value in ("first", "second"):
        flux.commit(wrap([build.manifest("v1", "Secret", "db", stringData={"password": value})]))
        assert base64.b64decode(api.get("Secret", "db")["data"]["password"]).decode() == value
        assert_flux_writes_nothing(flux, api, sandbox)


def test_nothing_changes_after_a_release_that_pruned(flux, wrap, api, sandbox):
    flux.commit(wrap([web(1), *configs(2)]))
    assert flux.commit(wrap([web(2), *configs(1)])) == CONFIGURED
    assert (image_of(api), api.get("ConfigMap", "config-1")) == ("app:2", None)
    assert_flux_writes_nothing(flux, api, sandbox)


def test_nothing_changes_while_a_release_is_held(flux, wrap, api, sandbox):
    flux.commit(wrap([web(1), *configs(1)]))
    flux.commit(wrap([web(2), job("Failed")]), wait=0)
    wait_state(api, SHOP, "Job", "migrate", "Failed")
    assert_flux_writes_nothing(flux, api, sandbox)
    assert image_of(api) == "app:1"


def test_a_new_site_default_restarts_nothing_at_the_next_reconciliation(flux, wrap, api, sandbox):
    flux.commit(wrap([WEB]))
    before = api.get(WEB)["spec"]
    selector = {"matchLabels": {"kubernetes.io/metadata.name": api.namespace}}
    defaults = build.workload_defaults(
        api.namespace, namespaceSelector=selector, pod={"priorityClassName": "x"}
    )
    api.create(defaults)
    eventually(lambda: "priorityClassName" in str(api.create(build.deployment("new"), dry_run=True)["spec"]))
    assert_flux_writes_nothing(flux, api, sandbox)
    assert api.get(WEB)["spec"] == before


@pytest.mark.parametrize("target", [["shop"], ["deploy/web", "--only"]], ids=["whole", "one child"])
def test_a_hot_fix_stands_for_as_long_as_its_pause(flux, wrap, api, sandbox, online, target):
    flux.commit(wrap([web(1)]))
    online("pause", *target)
    api.kubectl("set", "image", "deployment/web", "app=app:fixed")
    assert_flux_writes_nothing(flux, api, sandbox)

    assert flux.commit(wrap([web(2)]), wait=0) == CONFIGURED
    wait_state(api, SHOP, "Deployment", "web", "Drifted")
    assert image_of(api) == "app:fixed"
    assert "InProgress" in flux.complaint(wait=1)

    online("resume", *target[:1])
    assert flux.reconcile(wait=90) == UNCHANGED
    assert image_of(api) == "app:2"


def test_flux_ends_a_pause_that_kubectl_wrote(flux, wrap, api):
    flux.commit(wrap([WEB]))
    api.kubectl("annotate", "render/shop", f"{names.PAUSE_UNTIL}=2999-01-01T00:00:00Z")
    assert flux.reconcile() == CONFIGURED
    assert names.PAUSE_UNTIL not in annotations_of(api.get(SHOP))


@pytest.mark.parametrize("target", ["shop", "deploy/web"])
def test_a_restart_rolls_the_pods_once(flux, wrap, api, sandbox, online, target):
    flux.commit(wrap([WEB]))
    online("restart", target)
    eventually(lambda: len(api.list("ReplicaSet")) == 2)
    restarted = api.get(WEB)["spec"]
    assert flux.reconcile(wait=90) == UNCHANGED
    flux.commit(wrap([WEB, *configs(1)]))
    assert api.get(WEB)["spec"] == restarted


def test_an_approval_survives_until_the_controller_acts_on_it(flux, wrap, api, sandbox, online):
    flux.commit(wrap(configs(4), "--prune-limit=1"))
    flux.commit(wrap(configs(1), "--prune-limit=1"), wait=0)
    assert "stalled" in flux.complaint(wait=90)
    assert len(api.list("ConfigMap", selector=names.MANAGED)) == 4

    sandbox.controller.stop()
    online("approve", "shop")
    assert flux.reconcile() == UNCHANGED
    sandbox.controller.start()
    wait_ready(api, SHOP)
    assert len(api.list("ConfigMap", selector=names.MANAGED)) == 1


@pytest.mark.parametrize("others", [list, too_large_to_store_plain], ids=["plain", "packed"])
def test_flux_undoes_a_rollback_as_the_command_warns(flux, wrap, api, online, others):
    flux.commit(wrap([web(1), *others()]))
    eventually(lambda: api.list("RenderRevision"))
    flux.commit(wrap([web(2), *others()]))
    assert (
        "kustomize-controller writes this Render, and will put release 2 back"
        in online("rollback", "shop").err
    )
    wait_ready(api, SHOP)
    assert image_of(api) == "app:1"

    assert flux.reconcile(wait=90) == CONFIGURED
    assert image_of(api) == "app:2"


def test_a_rollback_that_git_follows_is_no_change(flux, wrap, api, online):
    flux.commit(good := wrap([web(1)]))
    eventually(lambda: api.list("RenderRevision"))
    flux.commit(wrap([web(2)]))
    online("rollback", "shop")
    assert flux.commit(good) == UNCHANGED


@pytest.mark.parametrize("is_new", [True, False], ids=["new", "changed"])
def test_a_render_that_the_controller_has_not_seen_is_not_healthy(flux, wrap, sandbox, is_new):
    if not is_new:
        flux.commit(wrap([web(1)]))
    sandbox.controller.stop()
    flux.commit(wrap([web(2)]), wait=0)
    assert "InProgress" in flux.complaint(wait=1)


def test_a_failed_child_ends_the_health_check_early(flux, wrap):
    flux.commit(wrap([job("Failed")]), wait=0)
    assert "failed early due to stalled resources" in flux.complaint(wait=90)


def test_the_mend_of_a_failed_release_is_never_taken_for_failed(flux, wrap, api):
    flux.commit(wrap([job("Failed"), WEB]), wait=0)
    wait_state(api, SHOP, "Job", "migrate", "Failed")
    flux.commit(wrap([WEB]))
    assert api.get(WEB)["status"]["availableReplicas"] == 1


def test_a_render_grows_into_a_packed_one_and_back(flux, wrap, api, sandbox):
    for resources, field in ((configs(1), "resources"), (too_large_to_store_plain(), "packedResources")) * 2:
        flux.commit(wrap(resources))
        assert {"resources", "packedResources"} & api.get(SHOP)["spec"].keys() == {field}
        stored = api.list("ConfigMap", selector=names.MANAGED)
        assert [it["data"] for it in stored] == [it["data"] for it in resources]
        assert_flux_writes_nothing(flux, api, sandbox)


def test_flux_takes_over_a_render_that_kubectl_applied(flux, wrap, api, sandbox):
    api.kubectl("apply", "-f", "-", stdin=(render := wrap([WEB])))
    generation = wait_ready(api, SHOP)["metadata"]["generation"]
    flux.commit(render)
    assert api.get(SHOP)["metadata"]["generation"] == generation
    assert_flux_writes_nothing(flux, api, sandbox)


def test_a_render_that_leaves_git_takes_all_but_its_kept_children(flux, wrap, api):
    kept = build.config_map("kept", annotations={names.PRUNE: "false"})
    flux.commit(wrap([WEB, job("Succeeded"), kept]))
    assert flux.commit() == {"Render/shop": "deleted"}
    eventually(lambda: not (api.get(SHOP) or api.get(WEB) or api.get("Job", "migrate")))
    assert api.get(kept)


def test_what_a_manifest_keeps_from_flux_is_kept_from_trimtab(flux, wrap, api):
    kept = build.config_map("kept", annotations={"kustomize.toolkit.fluxcd.io/prune": "disabled"})
    flux.commit(wrap([WEB, kept]))
    flux.commit(wrap([WEB]))
    assert api.get(kept)


def test_a_kustomizations_objects_move_into_a_render_untouched(flux, wrap, api):
    def application(**options):
        return [build.deployment(**options), build.service(**options)]

    def identities():
        return [(live["metadata"]["uid"], live["spec"]) for live in map(api.get, application())]

    flux.commit(*application())
    before = identities()
    flux.commit(*application(annotations={"kustomize.toolkit.fluxcd.io/prune": "disabled"}))
    moved = flux.commit(wrap(application(), "--adopt"))
    assert moved == {"Render/shop": "created", "Deployment/web": "skipped", "Service/web": "skipped"}
    assert identities() == before

    flux.commit(wrap(application()[:1]))
    assert api.get("Service", "web") is None
