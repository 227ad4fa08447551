"""Other tools' instructions, from `trimtab wrap` to what the controller then does."""

import pytest

from tests.support import build, eventually, wait_ready, wait_state
from trimtab_cli.wrap.instructions import ARGO_HOOK, ARGO_OPTIONS, FLUX, HELM_HOOK

SHOP = build.render("shop", [])


@pytest.fixture
def release(online, api):
    def run(manifests, *flags, wait=True):
        api.kubectl(
            "apply", "--server-side", "-f-", stdin=online("wrap", "shop", "-f", manifests, *flags).out
        )
        if wait:
            wait_ready(api, SHOP)

    return run


def hook(name, events, key=HELM_HOOK):
    return build.workload("Job", name, annotations={key: events})


def test_each_release_runs_the_hooks_of_its_type(release, api, online):
    hooks = [
        hook("seed", "post-install"),
        hook("migrate", "post-install,pre-upgrade"),
        hook("undo", "pre-rollback"),
        hook("smoke", "PostSync", ARGO_HOOK),
    ]
    seen = set()

    def new_runs():
        jobs = [job["metadata"] for job in api.list("Job") if job["metadata"]["uid"] not in seen]
        seen.update(job["uid"] for job in jobs)
        return {job["name"] for job in jobs}

    release([*hooks, build.config_map(data={"v": "1"})])
    assert new_runs() == {"seed", "migrate-2", "smoke"}
    release([*hooks, build.config_map(data={"v": "1"})])
    assert new_runs() == set()
    release([*hooks, build.config_map(data={"v": "2"})])
    assert new_runs() == {"migrate", "smoke"}
    online("rollback", "shop", "--to", "1")
    wait_ready(api, SHOP)
    assert new_runs() == {"undo", "smoke"}


def test_adopting_an_application_runs_no_install_hook(release, api):
    api.create(build.config_map())
    release([hook("seed", "pre-install"), build.config_map()], "--adopt")
    assert api.get("Job", "seed") is None


def test_what_flux_only_creates_is_not_overwritten(release, api):
    api.create(build.config_map(data={"key": "rotated"}))
    release([build.config_map(annotations={f"{FLUX}/ssa": "IfNotPresent"})], "--adopt")
    assert api.get(build.config_map())["data"] == {"key": "rotated"}


def test_what_flux_ignores_is_left_as_it_is(release, api):
    ignored = {f"{FLUX}/ssa": "Ignore"}
    release([build.config_map("old", {"v": "1"})])
    release([build.config_map(name, {"v": "2"}, annotations=ignored) for name in ("old", "new")])
    assert (api.get("ConfigMap", "old")["data"], api.get("ConfigMap", "new")) == ({"v": "1"}, None)

    api.kubectl("delete", "render/shop", "--cascade=foreground")
    assert api.get("ConfigMap", "old")


def test_what_argo_cd_prunes_only_when_confirmed_waits_for_approval(release, api, online):
    release([build.config_map("db", annotations={ARGO_OPTIONS: "Prune=confirm"}), build.service()])
    release([build.service()], wait=False)
    wait_state(api, SHOP, "ConfigMap", "db", "Blocked")
    assert api.get("ConfigMap", "db")
    online("approve", "shop")
    eventually(lambda: not api.get("ConfigMap", "db"))


def test_a_job_that_flux_would_force_is_replaced(release, api):
    for image in ("app:1", "app:2"):
        release([build.workload("Job", "job", image=image, annotations={f"{FLUX}/force": "enabled"})])
    assert build.template_of(api.get("Job", "job"))["spec"]["containers"][0]["image"] == "app:2"
