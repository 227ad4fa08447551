"""Admission of a workload: a Deployment, StatefulSet, DaemonSet, CronJob or Job, or a custom kind of the table."""

from trimtab import names
from trimtab.admission import opt_in, strays
from trimtab.admission.context import API_DEFAULTS, OFFLINE, STAMPS, Admission, Admitted, Context, PutBack
from trimtab.admission.workload_update import WorkloadUpdate
from trimtab.admission.workloads import WORKLOADS, replaced
from trimtab.admission.writers import as_no_op, edits_live_object
from trimtab.child.marks import is_child
from trimtab.fields.managers import managers_of
from trimtab.fields.objects import Object, annotations_of, controller_of, dig, is_terminating
from trimtab.fields.paths import format_path
from trimtab.fields.times import newest, parse_time
from trimtab.kinds import kind_of
from trimtab.kinds.kind import Fields
from trimtab.kinds.stamps import annotated
from trimtab.normal import normalize

# Counters that controllers keep in annotations. Dropping the revision bumps a Deployment's generation, the
# Deployment controller puts it back, and the operator that dropped it writes again.
COUNTERS = (names.REVISION, "deprecated.daemonset.template.generation", names.ROLLOUT_REVISION)

_ALWAYS_DEFAULTED = {"dnsPolicy", "schedulerName", "securityContext", "terminationGracePeriodSeconds"}


def admit_workload(
    new: Object, old: Object | None = None, context: Context = OFFLINE, *, field_manager: str = ""
) -> Admitted:
    """What to store for a write of `new` over `old`. Any other kind comes back as it is."""
    kind = kind_of(new)
    path = kind.template
    is_workload = kind.custom_plural or (kind.group, kind.name) in WORKLOADS
    if not (path and is_workload) or _is_left_alone(new, old, context):
        return Admitted(new)
    admission = Admission(context)
    admission.is_observed = opt_in.is_observed(new, context)
    workload = new if kind.custom_plural else _with_api_defaults(new, path)
    if workload is not new:
        admission.step(API_DEFAULTS, ("spec",), "spelt and defaulted as the API server would store it")
    admitted, template = workload, dig(workload, *path)
    if kind.custom_plural:
        # A Rollout with a `workloadRef` has no template, and Argo refuses one that has anything in it.
        template = template if dig(template, "spec", "containers") else None
    elif template is None:
        return admission.result(workload)
    elif old is not None:
        old = _with_api_defaults(old, path) if dig(old, *path) is not None else None

    if template is not None:
        admitted = WorkloadUpdate(workload, old, kind, field_manager, admission).settled()
        admission.warnings += strays.about_workload(workload, template)
    if old is not None and "spec" in admitted and "spec" in old:
        if kind.restart_field:
            admitted = _with_restart_field(admitted, old, kind.restart_field, field_manager, admission)
        admitted = _with_counters(admitted, old, admission)
        if admitted is not workload and (no_op := as_no_op(admitted, old, field_manager)) is not admitted:
            admission.step(STAMPS, ("metadata", "managedFields"), "kept: nothing else changes")
            admitted = no_op
    if admitted is not new and admission.is_observed:
        return admission.observed(new, admitted)
    return admission.result(admitted)


def _is_left_alone(new: Object, old: Object | None, context: Context) -> bool:
    if is_terminating(old or new) or opt_in.is_exempt(new, context):
        return True
    if new["kind"] != "Job" or new["apiVersion"] != "batch/v1":
        return False
    # A Job's template cannot change, and one from a CronJob or a Render was admitted there.
    from_cron_job = dig(controller_of(new), "kind") == "CronJob"
    return old is not None or from_cron_job or is_child(new)


def _with_api_defaults(workload: Object, path: Fields) -> Object:
    """Defaults a bare manifest, as `curl` brings it.

    What an API server sends is already defaulted, by the only rules that count. Ours may be those of another
    version, and adding one value of ours would restart every workload at its next write.
    """
    pod = dig(workload, *path, "spec")
    if isinstance(pod, dict) and pod.keys() >= _ALWAYS_DEFAULTED and isinstance(pod.get("containers"), list):
        for container in pod["containers"]:
            if not (isinstance(container, dict) and container.get("terminationMessagePolicy")):
                break
        else:
            return workload
    normalized = normalize(workload)
    return {**workload, "spec": normalized["spec"]} if "spec" in normalized else workload


def _with_restart_field(
    workload: Object, old: Object, field: Fields, field_manager: str, admission: Admission
) -> Object:
    """Treats a field such as a Rollout's `restartAt` like a stamp: to drop it would end the restart half done."""
    offered, stored = dig(workload, *field), dig(old, *field)
    asked = annotations_of(workload).get(names.RESTARTED_AT)
    is_new = parse_time(asked) and asked != annotations_of(old).get(names.RESTARTED_AT)
    if is_new and newest(newest(stored, offered), asked) == asked:
        admission.step(STAMPS, field, "copied from the workload's annotation, which asks for a restart")
        return replaced(workload, field, asked)
    if not stored or stored == offered or newest(stored, offered) != stored:
        return workload
    # The stored time may be a restart that is planned for later, which must not put off one that is due.
    if field_manager == names.RESTARTER or any(
        map(edits_live_object, [field_manager, *managers_of(workload, field)])
    ):
        return workload
    admission.step(STAMPS, field, "kept: dropping it, or setting it back, would call the restart off")
    admission.kept_restart = True
    if opt_in.gives_way(old, admission.context):
        stamps, site_defaults = admission.put_back or PutBack({}, False)
        admission.put_back = PutBack({**stamps, format_path(field): offered}, site_defaults)
    return replaced(workload, field, stored)


def _with_counters(workload: Object, old: Object, admission: Admission) -> Object:
    offered, stored = annotations_of(workload), annotations_of(old)
    for name in COUNTERS:
        if name not in stored or (value := offered.get(name, "")) == stored[name]:
            continue
        # Numbers without leading zeros are in order by length, then by text.
        if not value.isdecimal() or (len(value), value) < (len(stored[name]), stored[name]):
            workload = annotated(workload, {name: stored[name]})
            admission.step(STAMPS, ("metadata", "annotations", name), "kept: Kubernetes would write it back")
    return workload
