import pytest

from trimtab.kinds import replaces_pods


def workload(image, kind="Deployment", **spec):
    template = {"spec": {"containers": [{"name": "app", "image": image}]}}
    return {"apiVersion": "apps/v1", "kind": kind, "spec": {"template": template, **spec}}


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
def test_a_new_template_replaces_the_pods(kind):
    assert replaces_pods(workload("a", kind), workload("b", kind))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (None, workload("b")),
        (workload("a", replicas=1), workload("a", replicas=2)),
        (workload("a"), workload("b", paused=True)),
        (workload("a", replicas=0), workload("b", replicas=2)),
        (workload("a", replicas=2), workload("b", replicas=0)),
        (workload("a", "StatefulSet"), workload("b", "StatefulSet", updateStrategy={"type": "OnDelete"})),
        (workload("a", "ReplicaSet"), workload("b", "ReplicaSet")),
    ],
    ids=["created", "scaled", "paused", "had no pods", "keeps no pods", "OnDelete", "does not roll"],
)
def test_a_change_that_replaces_no_pod(before, after):
    assert not replaces_pods(before, after)
