"""How a workload is asked to restart, and what can keep it from doing so."""

from datetime import datetime, timedelta

from trimtab.fields.objects import Object, annotations_of, dig
from trimtab.fields.paths import with_value
from trimtab.fields.times import format_time, parse_time
from trimtab.kinds import kind_of
from trimtab.kinds.rollout import strategy_setting, why_held

# OpenKruise's kinds each have their own name for the setting that makes them update pods in place.
_POD_UPDATE_POLICIES = ("type", "podUpdatePolicy", "rollingUpdateType")


def restart_patch(workload: Object, stamp: str, now: datetime) -> Object:
    """A merge patch that restarts the workload: by its kind's own field, or else by this stamp."""
    kind = kind_of(workload)
    template = kind.template or ()
    if kind.restart_field:
        # The kind replaces the pods that were created before this time, and both count whole seconds.
        return with_value({}, kind.restart_field, format_time(now + timedelta(seconds=1)))
    # Only a newer stamp restarts anything, and the clock of whoever set the last one may be ahead.
    if last := parse_time(annotations_of(dig(workload, *template)).get(stamp)):
        now = max(now, last + timedelta(seconds=1))
    return with_value({}, (*template, "metadata", "annotations", stamp), format_time(now))


def restarts_by_variable(workload: Object) -> bool:
    """Whether a restart must change an environment variable, because a new annotation is applied in place.

    That has the pod replaced, so it is never done to a workload that would lose its claims by it.
    """
    return _in_place_policy(workload) == "InPlaceIfPossible" and not rollout_deletes_claims(workload)


def rollout_deletes_claims(workload: Object) -> bool:
    """A CloneSet deletes a pod's claims when its rollout replaces the pod."""
    return workload["kind"] == "CloneSet" and bool(dig(workload, "spec", "volumeClaimTemplates"))


def why_restart_waits(workload: Object) -> str | None:
    """Why the workload's own controller will leave some old pods running until somebody acts."""
    if kind_of(workload).restart_field:
        return None
    if (policy := _in_place_policy(workload)) and not restarts_by_variable(workload):
        return f"under {policy} a stamp restarts no container, so delete its pods"
    if held := why_held(workload):
        return held
    partition = strategy_setting(workload, "partition")
    return f"its partition of {partition} holds pods back" if partition not in (None, 0, "0%") else None


def _in_place_policy(workload: Object) -> str | None:
    for name in _POD_UPDATE_POLICIES:
        if (policy := strategy_setting(workload, name)) in ("InPlaceIfPossible", "InPlaceOnly"):
            return str(policy)
    return None
