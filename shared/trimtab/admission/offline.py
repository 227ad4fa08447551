"""Admission of a Render with no cluster, for the unit tests of an operator."""

from collections.abc import Iterator
from typing import NamedTuple

from trimtab import names
from trimtab.admission import admit_render
from trimtab.child import marks
from trimtab.child.decisions import decide
from trimtab.child.model import Child, Owner, child_of
from trimtab.child.refusals import Refusal
from trimtab.child.steps import Delete, DryRun, Situation, Trial, Update
from trimtab.errors import InvalidInput
from trimtab.fields.changes import diff
from trimtab.fields.objects import Object, clone, dig
from trimtab.fields.paths import format_path
from trimtab.render.storage import pairs_in

_LONG_AGO = "1970-01-01T00:00:00Z"


class Admission(NamedTuple):
    """What a cluster with Trimtab would make of a Render."""

    resources: list[Object]
    """Its resources, as the API server will store them."""
    warnings: list[str]
    restarts: list[str]
    """The workloads whose pods this change replaces, each as KIND/NAME."""


def admit(render: Object, *, previous: Object | None = None) -> Admission:
    """Admits a Render, as an update of `previous` if there is one. Raises InvalidInput if it would be refused."""
    stored = None if previous is None else admit_render(_as_stored(previous)).object
    admitted = admit_render(_as_stored(render), stored)
    children = list(_children(admitted.object))
    live = {child.key: marks.marked(child.form, child) for child in (_children(stored) if stored else ())}
    is_enforced = dig(render, "spec", "mode") != names.Mode.REPORT and not dig(render, "spec", "suspend")
    return Admission(
        clone([child.form for child in children]),
        list(admitted.warnings),
        [str(child.key) for child in children if is_enforced and _restarts(child, live.get(child.key))],
    )


def _as_stored(render: Object) -> Object:
    if (dig(render, "apiVersion"), dig(render, "kind")) != (names.API_VERSION, names.RENDER_KIND):
        raise InvalidInput("this is no Render. Make one of your manifests with build_render.")
    if not dig(render, "metadata", "name"):
        raise InvalidInput("a Render needs a name.")
    return render | {
        "metadata": {"namespace": "default", "creationTimestamp": _LONG_AGO} | render["metadata"]
    }


def _children(render: Object) -> Iterator[Child]:
    owner = Owner(render["metadata"]["namespace"], render["metadata"]["name"])
    for manifest, form in pairs_in(render):
        yield child_of(owner, manifest, form, namespaced="namespace" in form["metadata"])


def _restarts(child: Child, live: Object | None) -> bool:
    """By the controller's own decision, so that update policies and ignored fields count."""
    if (
        live is None
        or not child.kind.rolls
        or 0 in (dig(each, "spec", "replicas") for each in (live, child.form))
    ):
        return False
    answers: dict[Trial, Object | Refusal] = {}
    while isinstance(decision := decide(child, live, Situation(answers=answers)), DryRun):
        answers[decision.trial] = _forecast(child, decision.trial, decision.body, live)
    if not isinstance(decision, Update):
        return isinstance(decision, Delete)
    if child.kind.immutable(decision.body, live):
        return child.policy.update == names.UpdatePolicy.RECREATE_IF_IMMUTABLE
    spec = decision.body["spec"]
    waits = spec.get("paused") or dig(spec, "updateStrategy", "type") == "OnDelete"
    return not waits and bool(diff(live["spec"]["template"], spec["template"]))


def _forecast(child: Child, trial: Trial, body: Object, live: Object) -> Object | Refusal:
    fixed = () if trial.creates else child.kind.immutable(body, live)
    return (
        Refusal(422, "Invalid", "", [{"field": format_path(fields)} for fields in fixed]) if fixed else body
    )
