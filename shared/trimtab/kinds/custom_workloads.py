"""Workloads that other projects define: where each has its pod template, and how it is restarted.

The chart lists the same kinds in `_workload-kinds.tpl`, for the webhook's rules and rights.
"""

import re

from trimtab.errors import InvalidInput
from trimtab.kinds.fields import unasked_replicas
from trimtab.kinds.kind import Fields, Kind

_PATH = r"spec(?:\.[A-Za-z][A-Za-z0-9]*)+"
_DESCRIPTION = re.compile(
    rf"(?P<name>[A-Z][A-Za-z0-9]*):(?P<plural>[a-z][a-z0-9]*)\.(?P<group>[-a-z0-9]+(?:\.[-a-z0-9]+)+)"
    rf":(?P<template>{_PATH})(?::(?P<restart>{_PATH}))?"
)


def _workload(
    group: str, name: str, plural: str, template: Fields = ("spec", "template"), restart_field: Fields = ()
) -> Kind:
    return Kind(
        group=group,
        name=name,
        custom_plural=plural,
        template=template,
        restart_field=restart_field,
        rolls=True,
        unasked=unasked_replicas,
    )


KINDS = (
    # A new template would go through all the steps of a canary. `restartAt` only replaces the pods.
    _workload("argoproj.io", "Rollout", "rollouts", restart_field=("spec", "restartAt")),
    _workload("apps.kruise.io", "CloneSet", "clonesets"),
    _workload("apps.kruise.io", "StatefulSet", "statefulsets"),
    _workload("apps.kruise.io", "DaemonSet", "daemonsets"),
)


def parse_workload_kind(text: str) -> Kind:
    """Reads the value of `--workload-kind`: KIND:PLURAL.GROUP:TEMPLATE, and perhaps :RESTART_FIELD."""
    found = _DESCRIPTION.fullmatch(text)
    if found is None:
        raise InvalidInput(
            f"the workload kind {text[:120]!r} must give a kind, the name of its CRD and the path of its pod "
            "template under spec, like Game:games.example.com:spec.template. "
            "A field that takes the time of a restart may follow, like :spec.restartAt."
        )
    template = tuple(found["template"].split("."))
    restart_field = tuple(found["restart"].split(".")) if found["restart"] else ()
    return _workload(found["group"], found["name"], found["plural"], template, restart_field)
