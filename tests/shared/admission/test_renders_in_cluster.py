"""Render admission on a real API server."""

import json

import pytest

from tests.support import Refused, build, eventually
from trimtab import names
from trimtab.render.storage import is_admitted

MARKER = "s3cr3t-marker"


def test_a_render_is_stored_with_its_normalized_form_and_untouched_resources(api):
    resources = [build.deployment(container={"resources": {"requests": {"cpu": 0.5}}}), build.service()]
    forged = {"normalized": [build.config_map("forged")], "digest": "forged"}

    stored = api.create(build.render("shop", resources, suspend=True, **forged))

    assert stored["spec"]["resources"] == resources
    assert is_admitted(stored)
    deployment, service = stored["spec"]["normalized"]
    assert deployment["spec"] == api.create(resources[0], dry_run=True)["spec"]
    assert service["metadata"] == {"name": "web", "namespace": api.namespace}


@pytest.mark.parametrize("first", ["apply", "apply --server-side", "create"])
def test_writing_the_same_render_again_changes_no_generation(api, first):
    widget = build.manifest("example.test/v1", "Gadget", "g", spec={"ratio": 1.0, "html": "<&>", "none": {}})
    workload = build.deployment(container={"envFrom": [{"secretRef": {"name": "secret"}}]})
    annotations = {names.RESTARTED_AT: "2026-01-05T10:00:00Z", names.RESTART_ON_CHANGE: "true"}
    render = build.render("shop", [build.secret(), workload, widget], annotations=annotations, suspend=True)
    api.kubectl(*first.split(), "-f-", stdin=render)

    for verb in ("replace", "apply --server-side --force-conflicts", "apply", "replace", "apply"):
        # `kubectl replace` reads and then writes, and gives up if the controller wrote status in between.
        while (done := api.kubectl(*verb.split(), "-f-", stdin=render, check=False)).returncode:
            assert verb == "replace" and "the object has been modified" in done.stderr, done.stderr
        assert api.get(render)["metadata"]["generation"] == 1, verb
    assert is_admitted(api.get(render))


def test_a_dry_run_gets_the_same_answer(api):
    render = build.render("shop", [build.deployment(), build.config_map()], suspend=True)
    assert api.create(render, dry_run=True)["spec"] == api.create(render)["spec"]


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        ({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {}}, "has no metadata.name"),
        ({"apiVersion": "v1", "metadata": {"name": "x"}}, "has no kind"),
        (build.config_map("first"), "is a duplicate of spec.resources[0]"),
        (build.config_map(annotations={names.UPDATE: "Sometimes"}), names.UPDATE),
        (build.config_map(annotations={names.PRUNE: "no"}), names.PRUNE),
        (build.deployment(annotations={names.RESTARTED_AT: "today"}), "RFC 3339"),
        (build.deployment(spec={"replicas": "many"}), "spec.replicas"),
        (build.manifest("v1", "Secret", "s", data={"key": f"{MARKER}!"}), "data.key"),
        (build.config_map(data={"big": "x" * 1536 * 1024}), "too large"),
        (build.config_map(data={"escaped": "<" * 260 * 1024}), "too large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_render_is_refused_with_the_index_and_the_cause(api, item, cause):
    with pytest.raises(Refused) as refused:
        api.create(build.render("shop", [build.config_map("first"), item]))

    assert refused.value.status == 400
    assert "spec.resources[1]" in refused.value.message
    assert cause in refused.value.message
    assert MARKER not in refused.value.message


def test_the_largest_render_that_is_admitted_can_be_stored_with_a_status(api):
    def render(size):
        return build.render("shop", [build.config_map(data={"big": "x" * size * 1024})], suspend=True)

    def is_admitted_at(size):
        try:
            return api.create(render(size), dry_run=True)
        except Refused as refusal:
            assert "too large" in refusal.message

    size = next(size for size in range(1536, 1300, -16) if is_admitted_at(size))
    assert size < 1536
    stored = api.create(render(size))
    condition = {"type": "Padding", "status": "True", "reason": "Padding", "message": "x" * 30_000}
    status = {"conditions": [condition | {"lastTransitionTime": "2026-01-05T10:00:00Z"}]}
    assert api.patch(stored, {"status": status}, subresource="status")["status"]["conditions"]


def test_a_secret_is_sealed_and_so_needs_no_warning(api):
    stored = api.create(build.render("shop", [build.secret(data={"password": MARKER})], suspend=True))

    assert api.warnings == []
    assert stored["spec"]["normalized"][0]["data"]["password"].startswith("trimtab-sealed:")


def test_a_custom_kind_gets_the_defaults_of_its_installed_definition(api):
    schema = {"type": "object", "properties": {"size": {"type": "integer", "default": 3}}}
    api.define(build.crd("Sprocket", "admission.test", spec_schema=schema))
    render = build.render("shop", [build.manifest("admission.test/v1", "Sprocket", "s", spec={})])

    eventually(lambda: api.create(render, dry_run=True)["spec"]["normalized"][0]["spec"] == {"size": 3})


def test_only_changes_to_what_is_computed_need_the_webhook(api, sandbox):
    render = api.create(build.render("shop", [build.config_map()]))
    sandbox.webhook.stop()

    assert api.patch(render, {"spec": {"suspend": True}})["spec"]["suspend"]
    api.patch(render, {"spec": {"suspend": False, "mode": "Report"}})
    api.patch(render, {"metadata": {"annotations": {names.PAUSE_UNTIL: "2099-01-05T10:00:00Z"}}})
    for change in ({"resources": [build.config_map("other")]}, {"normalized": []}):
        with pytest.raises(Refused, match="failed calling webhook"):
            api.patch(render, {"spec": change})
    api.delete(render)

    eventually(lambda: api.get(render) is None)


def test_the_log_and_metrics_hold_no_value_of_a_refused_render(api, sandbox):
    with pytest.raises(Refused):
        api.create(build.render("shop", [build.manifest("v1", "Secret", "s", stringData={"key": [MARKER]})]))

    assert sandbox.webhook.metric("trimtab_admission_reviews_total", kind="Render", outcome="refused") >= 1
    assert MARKER not in sandbox.webhook.log() + sandbox.webhook.metrics()
    assert all(json.loads(line)["level"] for line in sandbox.webhook.process.log().splitlines())
