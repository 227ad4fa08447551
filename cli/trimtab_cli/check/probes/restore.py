"""`restore`: a deleted or edited child is not put back."""

import base64
from collections.abc import Callable, Coroutine, Iterator
from functools import partial
from typing import Any

from trimtab.fields.changes import Change, diff
from trimtab.fields.objects import Key, Object, clone, key_of
from trimtab.fields.paths import Path
from trimtab.kinds import kind_for
from trimtab.kube import ApiError
from trimtab_cli.check.edits import Pointer, compact, value_at
from trimtab_cli.check.findings import Probe
from trimtab_cli.check.lab import Lab, delete, kubectl
from trimtab_cli.check.snapshot import Noise, comparable, is_kept_true

# Fields that an operator sets and that nobody else has reason to change, the most telling first. Not
# `replicas`, labels or annotations: correct operators leave those to autoscalers and other tools.
_TELLING = (
    "image",
    "data",
    "port",
    "number",
    "verbs",
    "subjects",
    "minAvailable",
    "maxUnavailable",
    "maxReplicas",
)
_NOT_EDITED = ("metadata", "status", "apiVersion", "kind", "replicas", "selector", "normalized", "digest")
_MOST_ATTEMPTS = 5


def trials(lab: Lab) -> list[Callable[[], Coroutine[Any, Any, None]]]:
    """Each has a copy of its own: putting one child back may put the others back too."""
    children = lab.noise.keyed(lab.baseline)
    keys = [
        key
        for key in children
        if is_kept_true(key) and lab.noise.general(key) == key and "**" not in key.name
    ]
    keys.sort(key=lambda key: not kind_for(key.group, key.kind).rolls)
    return [
        partial(damage, lab, key)
        for key in keys
        for damage in (_delete, _edit)
        if not kind_for(key.group, key.kind).precious
    ]


async def _delete(lab: Lab, key: Key) -> None:
    async with lab.copy() as copy:
        if (child := copy.child(key)) is None:
            return

        def others() -> int:
            uids = [each["metadata"]["uid"] for each in copy.children() if copy.key_of(each) == key]
            return len(set(uids) - {child["metadata"]["uid"]})

        before, patience = others(), lab.patience
        copy.record.begin()
        await delete(lab.client, child)
        if not await copy.until(lambda: others() > before, patience):
            if key_of(child) in copy.record.objects:
                lab.coverage.note(f"{key} could not be deleted, so it is not known to be restored.")
                return
            steps = [lab.creation_step(), kubectl("delete", key), kubectl("get", key)]
            lab.report(Probe.RESTORE, key, f"It was deleted, and was not back after {patience:.0f} s.", steps)
        lab.coverage.add(Probe.RESTORE, f"{key} deleted")


async def _edit(lab: Lab, key: Key) -> None:
    if key.kind == "Pod" or not any(edits_of(key, lab.noise.keyed(lab.baseline)[key], lab.noise)):
        return  # a Pod is replaced, not mended
    async with lab.copy() as copy:
        if (child := copy.child(key)) is None:
            return
        original, live = comparable(child, copy.renames), key_of(child)
        copy.record.begin()
        for pointer, value in list(edits_of(key, child, lab.noise))[:_MOST_ATTEMPTS]:
            patch = [{"op": "replace", "path": _json_pointer(pointer), "value": value}]
            try:
                damaged = await lab.client.writing_as("kubectl-edit").patch(
                    lab.observer.resource_of(key), live.namespace, live.name, patch
                )
            except ApiError:
                continue
            if value_at(damaged, pointer) == value:
                break
        else:
            return

        def is_restored() -> bool:
            now = copy.child(key)
            has_news = any(revision.key == live for revision in copy.record.revisions)
            return (
                has_news and now is not None and _is_after(now, damaged) and value_at(now, pointer) != value
            )

        patience = lab.patience
        if not await copy.until(is_restored, patience):
            command = kubectl("patch", key, "--type=json", "-p", compact(patch))
            changes = _changes_at(pointer, diff(original, comparable(damaged, copy.renames)))
            message = f"It was edited, and was not put back in {patience:.0f} s."
            steps = [lab.creation_step(), command, kubectl("get", key, "-o", "yaml")]
            lab.report(Probe.RESTORE, key, message, steps, changes)
        lab.coverage.add(Probe.RESTORE, f"{key} edited")


def edits_of(key: Key, child: Object, noise: Noise) -> Iterator[tuple[Pointer, Any]]:
    """Places to edit, each with a new value."""
    noisy = [path for each, path in noise.paths if each == key]
    if key.kind == "Secret" and any(path[0] == "data" for path in noisy):
        return  # generated credentials are their user's to change
    leaves = [
        (pointer, value)
        for pointer, value in _leaves(clone(child), ())
        if not any(_fields(path) == _fields(pointer) for path in noisy)
    ]
    for word in _TELLING:
        for pointer, value in leaves:
            if word in pointer and (word != "subjects" or pointer[-1] == "name"):
                yield pointer, _another(key, pointer, value)
    if not kind_for(key.group, key.kind).health and "." in key.group and not key.group.endswith(".k8s.io"):
        yield from (
            (pointer, _another(key, pointer, value)) for pointer, value in leaves if pointer[0] == "spec"
        )


def _leaves(value: Any, pointer: Pointer) -> Iterator[tuple[Pointer, Any]]:
    if isinstance(value, dict):
        for key, member in value.items():
            if key not in _NOT_EDITED or pointer[-1:] == ("data",):
                yield from _leaves(member, (*pointer, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _leaves(item, (*pointer, index))
    elif isinstance(value, str | int) and not isinstance(value, bool):
        yield pointer, value


def _another(key: Key, pointer: Pointer, value: str | int) -> str | int:
    if isinstance(value, int):
        return value + 1
    if key.kind == "Secret":
        return base64.b64encode(b"edited").decode()
    return "registry.invalid/edited:1" if pointer[-1] == "image" else "edited"


def _fields(path: Path | Pointer) -> list[str]:
    """A path without its list items, which one kind of path names and the other numbers."""
    return [step for step in path if isinstance(step, str)]


def _changes_at(pointer: Pointer, changes: list[Change]) -> list[Change]:
    return [change for change in changes if _fields(change.path) == _fields(pointer)] or changes


def _is_after(obj: Object, earlier: Object) -> bool:
    return int(obj["metadata"]["resourceVersion"]) > int(earlier["metadata"]["resourceVersion"])


def _json_pointer(pointer: Pointer) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in pointer)
