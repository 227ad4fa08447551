"""WorkloadDefaults that fill pods, and values that an author applies inside a map that is held whole."""

import pytest

from tests.shared.admission.kit import LATE, context, pod, stored
from tests.support import build, eventually
from trimtab import names
from trimtab.admission import admit_pod, admit_workload
from trimtab.errors import InvalidInput
from trimtab.fields.objects import key_of

FOR_PODS = {"applyTo": "Pods", "pod": {"nodeSelector": {"pool": "a"}, "imagePullSecrets": [{"name": "site"}]}}


def owned(obj, owner):
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"]}
    obj["metadata"]["ownerReferences"] = [reference | {"controller": True}]
    return obj


def test_defaults_for_pods_leave_templates_alone():
    assert admit_workload(stored(), None, context(FOR_PODS)).object == stored()


@pytest.mark.parametrize(
    ("top", "include_owned", "is_filled"),
    [
        (None, False, True),
        (build.render("shop", []), False, True),
        (build.manifest("example.test/v1", "Server", "s"), False, False),
        (build.manifest("example.test/v1", "Server", "s"), True, True),
    ],
)
def test_a_pod_counts_as_owned_if_its_workload_is_an_operators(top, include_owned, is_filled):
    deployment = owned(stored(), top) if top else stored()
    replica_set = owned(build.manifest("apps/v1", "ReplicaSet", "web-1", namespace="shop"), deployment)
    known = context(
        FOR_PODS | {"includeOwned": include_owned},
        objects={key_of(it): it for it in (deployment, replica_set)},
    )
    admitted = admit_pod(owned(build.bare_pod(namespace="shop"), replica_set), known).object
    assert ("imagePullSecrets" in admitted["spec"]) == is_filled


def test_a_pod_whose_node_is_settled_gets_no_node_selector():
    known = context(FOR_PODS | {"includeOwned": True})
    spec = admit_pod(owned(build.bare_pod(namespace="shop"), stored("DaemonSet")), known).object["spec"]
    assert ("imagePullSecrets" in spec, "nodeSelector" in spec) == (True, False)


@pytest.mark.parametrize("field", ["serviceAccountName", "priorityClassName"])
def test_a_value_that_comes_too_late_for_a_pod_is_refused(field):
    with pytest.raises(InvalidInput, match=f"spec.pod.{field}.*applyTo: Templates"):
        context({"applyTo": "Pods", "pod": {field: "site"}})


def test_only_the_pods_of_a_labelled_namespace_reach_the_webhook(api, sandbox, site_defaults):
    site_defaults(**FOR_PODS)
    before = sandbox.webhook.metric("trimtab_admission_reviews_total", kind="Pod")
    assert "nodeSelector" not in api.create(build.bare_pod(), dry_run=True)["spec"]
    assert sandbox.webhook.metric("trimtab_admission_reviews_total", kind="Pod") == before

    api.patch(
        build.manifest("v1", "Namespace", api.namespace),
        {"metadata": {"labels": {names.POD_DEFAULTS: "enabled"}}},
    )
    eventually(lambda: api.create(build.bare_pod(), dry_run=True)["spec"]["nodeSelector"])
    assert "nodeSelector" not in pod(api.create(build.deployment()))
    (made,) = eventually(lambda: api.list("Pod"))
    assert made["spec"]["nodeSelector"] == {"pool": "a"}


@pytest.mark.parametrize("next_rollout", ["apply", "restart"])
def test_a_value_in_a_map_held_whole_is_the_authors_once_applied(api, site_defaults, next_rollout):
    site_defaults(pod={"nodeSelector": {"pool": "a", "zone": "a"}})
    api.apply(build.deployment(pod={"nodeSelector": {"disk": "ssd"}}))
    own = {"nodeSelector": {"disk": "ssd", "pool": "a"}}
    adopted = api.apply(build.deployment(pod=own))
    site_defaults(pod={"nodeSelector": {"pool": "b", "zone": "b"}})

    if next_rollout == "apply":
        rolled = api.apply(build.deployment(image="other:2", pod=own))
    else:
        rolled = api.patch(adopted, {"metadata": {"annotations": {names.RESTARTED_AT: LATE}}})

    assert pod(adopted)["nodeSelector"] == {"disk": "ssd", "pool": "a", "zone": "a"}
    assert pod(rolled)["nodeSelector"] == {"disk": "ssd", "pool": "a", "zone": "b"}
    assert names.APPLIED_DEFAULTS not in rolled["metadata"].get("annotations", {})
