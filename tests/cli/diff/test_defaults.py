"""What `diff` says of a WorkloadDefaults where it does not simply apply."""

import pytest

from tests.support import build
from trimtab import names


def told(trimtab, labels, workload, **spec):
    namespace = build.manifest("v1", "Namespace", "shop", labels=labels)
    defaults = build.workload_defaults("site", **spec)
    done = trimtab("diff", "-f", [defaults, namespace, workload], "--against", [namespace, workload], code=1)
    (line,) = (each for each in done.out.splitlines() if "Deployment/web" in each)
    return line.partition("unchanged: ")[2]


@pytest.mark.parametrize(
    ("target", "when"), [("Templates", "at its next rollout"), ("Pods", "in its next pods")]
)
def test_an_observed_workload_is_listed_with_what_it_would_get(trimtab, target, when):
    labels = {names.ADMISSION: "observe", names.POD_DEFAULTS: "enabled"}
    said = told(
        trimtab, labels, build.deployment(namespace="shop"), applyTo=target, pod={"nodeSelector": {"a": "b"}}
    )
    assert (
        said
        == f"once Trimtab does more than observe here, {when}, WorkloadDefaults/site sets spec.nodeSelector[a]"
    )


def test_a_value_that_would_be_left_out_is_named_with_its_reason(trimtab):
    workload = build.deployment(namespace="shop", container={"envFrom": [{"secretRef": {"name": "any"}}]})
    said = told(trimtab, {}, workload, container={"env": [{"name": "A", "value": "b"}]})
    assert said.endswith("leaves out spec.containers.app.env[A], because it may come through envFrom")
