"""Workloads that run to completion."""

from collections.abc import Sequence

from trimtab.fields.objects import Object, dig, labels_of
from trimtab.kinds.fields import changed, each, fill, inherit
from trimtab.kinds.kind import Fields, Health, Kind, Stage
from trimtab.kinds.status import READY, condition, count, explain, failed, progressing
from trimtab.kinds.template import default_template
from trimtab.names import State

_UID_LABELS = ("controller-uid", "batch.kubernetes.io/controller-uid")
_GENERATED_LABELS = (*_UID_LABELS, "job-name", "batch.kubernetes.io/job-name")
_NO_LIMIT = 2**31 - 1


def _default_job_spec(spec: Object) -> None:
    """The part that a CronJob's template gets too."""
    for pattern in each(spec, "podFailurePolicy", "rules", "onPodConditions"):
        fill(pattern, status="True")
    default_template(spec["template"])


def _default_job(obj: Object) -> None:
    spec = obj["spec"]
    if "parallelism" not in spec:
        fill(spec, completions=1, parallelism=1)
    fill(
        spec,
        backoffLimit=_NO_LIMIT if "backoffLimitPerIndex" in spec else 6,
        completionMode="NonIndexed",
        manualSelector=False,
        podReplacementPolicy="Failed" if "podFailurePolicy" in spec else "TerminatingOrFailed",
        suspend=False,
    )
    if labels := labels_of(spec["template"]):
        fill(obj["metadata"], labels=dict(labels))
    _default_job_spec(spec)


def _generated(job: Object) -> Sequence[Fields]:
    """What ties a Job to its pods."""
    if dig(job, "spec", "manualSelector"):
        return ()
    return [
        *(("spec", "selector", "matchLabels", label) for label in _UID_LABELS),
        *(("spec", "template", "metadata", "labels", label) for label in _GENERATED_LABELS),
    ]


def _job_allocated(body: Object, live: Object) -> None:
    for fields in _generated(body):
        inherit(body, live, *fields)


def _job_filled_in(live: Object) -> Sequence[Fields]:
    if not (generated := _generated(live)):
        return ()
    return [*generated, ("spec", "selector"), *(("metadata", "labels", label) for label in _GENERATED_LABELS)]


def _job_immutable(body: Object, live: Object) -> Sequence[Fields]:
    names = [
        "backoffLimitPerIndex",
        "completionMode",
        "managedBy",
        "podFailurePolicy",
        "selector",
        "successPolicy",
    ]
    spec = body.get("spec", {})
    # An indexed Job can be resized, if both numbers move together.
    if spec.get("completionMode") != "Indexed" or spec.get("completions") != spec.get("parallelism"):
        names.append("completions")
    if dig(live, "spec", "suspend") and not dig(live, "status", "startTime"):
        # Until it first runs, where its pods go can still change.
        pod = {*(dig(spec, "template", "spec") or ()), *(dig(live, "spec", "template", "spec") or ())}
        pod -= {"affinity", "nodeSelector", "schedulingGates", "tolerations"}
        names += (f"template.spec.{field}" for field in sorted(pod))
    else:
        names.append("template")
    return changed(body, live, *(f"spec.{name}" for name in names))


def _job_health(live: Object) -> Health:
    if failure := condition(live, "Failed", "True"):
        return failed(explain(failure, "it failed"))
    if condition(live, "Complete", "True"):
        return READY
    if dig(live, "spec", "suspend"):
        return Health(State.READY, "it is suspended")
    return progressing(
        f"{count(live, 'active')} pods are running and {count(live, 'succeeded')} have succeeded"
    )


def _job_expires(live: Object) -> bool:
    finished = condition(live, "Complete", "True") or condition(live, "Failed", "True")
    return finished is not None and dig(live, "spec", "ttlSecondsAfterFinished") is not None


def _default_cron_job(obj: Object) -> None:
    spec = obj["spec"]
    fill(
        spec, concurrencyPolicy="Allow", suspend=False, successfulJobsHistoryLimit=3, failedJobsHistoryLimit=1
    )
    _default_job_spec(spec["jobTemplate"]["spec"])


KINDS = (
    Kind(
        group="batch",
        name="Job",
        stage=Stage.WORKLOAD,
        defaults=_default_job,
        allocated=_job_allocated,
        filled_in=_job_filled_in,
        health=_job_health,
        template=("spec", "template"),
        runs_once=True,
        expires=_job_expires,
        immutable=_job_immutable,
    ),
    Kind(
        group="batch",
        name="CronJob",
        stage=Stage.WORKLOAD,
        defaults=_default_cron_job,
        template=("spec", "jobTemplate", "spec", "template"),
    ),
)
