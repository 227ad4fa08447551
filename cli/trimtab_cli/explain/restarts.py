"""When a workload's pods were last replaced, for which change and by whom, from the revisions that Kubernetes keeps.

A value is shown only where it cannot be a password: not of a variable, an argument or an annotation.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from trimtab import names
from trimtab.admission.site.applied import AppliedDefault
from trimtab.admission.workloads import DIGESTS, template_of, template_path
from trimtab.fields.changes import Change, diff
from trimtab.fields.managers import Owners
from trimtab.fields.objects import Object, annotations_of, controller_of, dig, is_terminating, labels_of
from trimtab.fields.paths import Named
from trimtab.fields.times import format_time, parse_time
from trimtab.kinds import kind_of
from trimtab.kinds.stamps import RESTART_STAMPS
from trimtab_cli.pods import REVISION_LABEL, containers_of, ending
from trimtab_cli.reading import created
from trimtab_cli.site_defaults import in_effect

_NAMED = 10
_HASH_LABELS = ("pod-template-hash", "rollouts-pod-template-hash")
_EARLIER_NUMBERS = "deployment.kubernetes.io/revision-history"
_BOOKKEEPING = (names.SITE_DEFAULTS, names.OUTDATED)
_SHOWN = ("image", "imagePullPolicy", "resources", "serviceAccountName", "priorityClassName", "nodeSelector")


class _Revision(NamedTuple):
    number: int
    template: Object
    stored: Object

    @classmethod
    def of(cls, stored: Object) -> "_Revision":
        if stored["kind"] == "ControllerRevision":
            return cls(stored["revision"], _bare(dig(stored, "data", "spec", "template")), stored)
        number = annotations_of(stored).get(names.REVISION) or annotations_of(stored).get(
            names.ROLLOUT_REVISION, ""
        )
        return cls(int(number) if number.isdecimal() else 0, _bare(stored["spec"]["template"]), stored)

    def runs_in(self, pod: Object) -> bool:
        name, label = self.stored["metadata"]["name"], labels_of(pod).get(REVISION_LABEL)
        if self.stored["kind"] == "ControllerRevision":
            return label in (name, name.rpartition("-")[2])  # some kinds label a pod with the hash alone
        return bool(dig(controller_of(pod), "name") == name)


def last_rollout(workload: Object, stored: Sequence[Object], pods: Sequence[Object]) -> Iterator[str]:
    if not stored:
        return
    if workload["kind"] == "CronJob":
        job = max(stored, key=created)
        yield f"Its latest run, Job/{job['metadata']['name']}, began at {created(job)}."
        return
    *earlier, latest = sorted(map(_Revision.of, stored), key=lambda revision: revision.number)
    living = [pod for pod in pods if not is_terminating(pod)]
    running = [pod for pod in living if latest.runs_in(pod)]
    # A custom kind's controller adds to the template, so its revisions never equal it.
    waiting = [] if kind_of(workload).custom_plural else diff(latest.template, _bare(template_of(workload)))

    yield f"{_beginning(latest, earlier)}{':' if earlier else '.'}"
    if earlier:
        changes = diff(earlier[-1].template, latest.template)
        yield from _described(changes, workload, later=waiting) if changes else ["  the same template"]
    if living:
        since = f", the oldest since {min(map(created, running))}" if running else ""
        yield f"{len(running)} of {len(living)} pods have that revision{since}."
    if waiting:
        yield "Not rolled out yet:"
        yield from _described(waiting, workload)


def restart_by_field(workload: Object, pods: Sequence[Object]) -> Iterator[str]:
    """A restart by a field such as a Rollout's `restartAt`, which makes no revision."""
    field = kind_of(workload).restart_field
    if field and (asked := parse_time(dig(workload, *field))):
        older = sum(created(pod) < format_time(asked) for pod in pods)
        writer = "".join(f" by {manager}" for manager in Owners.of(workload).at(*field).managers[:1])
        yield f"A restart was asked for at {format_time(asked)}{writer}. {older} of {len(pods)} pods are older."


def container_restarts(pods: Sequence[Object]) -> Iterator[str]:
    """The latest restart inside a pod, which no revision shows."""
    ended = [
        (last.get("finishedAt") or "", pod["metadata"]["name"], container)
        for pod in pods
        for container in containers_of(pod)
        if (last := dig(container, "lastState", "terminated"))
    ]
    if ended:
        time, pod_name, container = max(ended, key=lambda each: each[:2])
        yield (
            f"Container {container['name']} of Pod/{pod_name} last ended at {time or 'an unknown time'} with "
            f"{ending(container['lastState']['terminated'])}. Its restarts: {container.get('restartCount', 0)}."
        )


def _beginning(latest: _Revision, earlier: Sequence[_Revision]) -> str:
    """An undo gives an old revision a new number, and nothing records when."""
    since = created(latest.stored)
    if _EARLIER_NUMBERS in annotations_of(latest.stored) or any(created(it.stored) > since for it in earlier):
        return f"Revision {latest.number} went back to the template of {since}"
    if earlier:
        return f"Revision {latest.number} began at {since}"
    if latest.number <= 1:
        return f"Its template has not been rolled out anew since {since}"
    return f"Revision {latest.number} began at {since}. No earlier one is kept, so the change is not known"


def _bare(template: Object | None) -> Object:
    """Less what Kubernetes and Trimtab add for their own use."""
    labels = {key: value for key, value in labels_of(template).items() if key not in _HASH_LABELS}
    annotations = {key: value for key, value in annotations_of(template).items() if key not in _BOOKKEEPING}
    metadata = {"labels": labels or None, "annotations": annotations or None}
    return {"metadata": metadata, "spec": dig(template, "spec")}


def _described(changes: Sequence[Change], workload: Object, later: Sequence[Change] = ()) -> Iterator[str]:
    """The holder of a field made the change, unless a `later` one has overwritten it."""
    owners, overwritten = Owners.of(workload).at(*template_path(workload)), {it.path for it in later}
    filled = {_path_of(default): default.source for default in in_effect(template_of(workload))}
    for change in changes[:_NAMED]:
        path = change.path
        source = next(
            (filled[path[:depth]] for depth in range(len(path) + 1) if path[:depth] in filled), None
        )
        if path[-1] in DIGESTS:
            cause = ", for the ConfigMaps and Secrets that its pods read"
        elif path in overwritten:
            cause = ""
        elif source:
            cause = f", by {names.WORKLOAD_DEFAULTS_KIND}/{source}"
        else:
            cause = (
                f", by {_writer(managers[0], workload)}" if (managers := owners.at(*path).managers) else ""
            )
        yield f"  {change}{_what(change)}{cause}"
    if changes[_NAMED:]:
        yield f"  and {len(changes) - _NAMED} more fields"


def _path_of(default: AppliedDefault) -> tuple[object, ...]:
    place: list[object] = [*default.place]
    if len(place) > 2:
        place[2] = Named(default.place[2])  # a container
    name = dig(default.value, "name")
    return (*place, default.key) if default.key else (*place, Named(name)) if name else tuple(place)


def _writer(manager: str, workload: Object) -> str:
    render = annotations_of(workload).get(names.RENDER)
    return f"Render {render}" if render and manager == names.FIELD_MANAGER else manager


def _what(change: Change) -> str:
    last = change.path[-1]
    if isinstance(last, str) and last in RESTART_STAMPS and parse_time(change.after):
        return f": a restart, asked for at {change.after}"
    is_plain = change.path[0] == "spec" and any(segment in _SHOWN for segment in change.path)
    if all(_may_show(value, is_plain) for value in (change.before, change.after)):
        before, after = ("(none)" if it is None else json.dumps(it) for it in (change.before, change.after))
        return f": {before} → {after}"
    return " added" if change.before is None else " removed" if change.after is None else " changed"


def _may_show(value: Any, is_plain: bool) -> bool:
    return isinstance(value, int | None) or (is_plain and isinstance(value, str))
