"""`restore`: a deleted or edited child is not put back."""

import asyncio
import base64
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from trimtab.fields.changes import Change, diff
from trimtab.fields.objects import Key, Object, clone, is_terminating, key_of
from trimtab.fields.paths import Path
from trimtab.kinds import kind_for
from trimtab.kube import ApiError, is_newer
from trimtab.render.storage import COMPUTED
from trimtab_cli.check.edits import Pointer, value_at
from trimtab_cli.check.findings import Probe
from trimtab_cli.check.lab import Copy, Lab, Unanswered, delete, kubectl, repeated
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
_NOT_EDITED = ("metadata", "status", "apiVersion", "kind", "replicas", "selector", *COMPUTED)
_COPIES = 4
_MOST_ATTEMPTS = 5
_NEVER = "It leaves children as they are, even when the resource is edited."


class _Damage(NamedTuple):
    verb: str
    command: str
    is_mended: Callable[[], bool]
    changes: Sequence[Change] = ()
    deleted: Object | None = None


class _Task(NamedTuple):
    key: Key
    harm: Callable[[Lab, Copy, Key, Object], Awaitable[_Damage | None]]
    subject: str


async def probe(lab: Lab) -> None:
    """Damages one child at a time, since putting one back may put the others back too.

    A copy serves for as long as the operator mends it. One that stays damaged is left to wait, and the next
    child is tried on a new copy.
    """
    keys = [key for key in lab.noise.keyed(lab.baseline) if _is_restorable(key)]
    keys.sort(key=lambda key: not kind_for(key.group, key.kind).rolls)
    harms = {"edited": _edit, "deleted": _delete}
    pending = deque(_Task(key, harm, f"{key} {verb}") for key in keys for verb, harm in harms.items())
    for task in pending:
        lab.coverage.plan(Probe.RESTORE, task.subject)

    async def work() -> None:
        if not pending:
            return
        async with lab.copy() as copy:
            while pending:
                task = pending.popleft()
                try:
                    if (damage := await _damage(lab, copy, task)) is None:
                        continue
                    if pending:
                        tasks.create_task(repeated(work))
                    await _wait_for_repair(lab, copy, task, damage)
                except Unanswered:
                    tasks.create_task(repeated(partial(_alone, lab, task)))
                    if pending:
                        tasks.create_task(repeated(work))
                return

    async with asyncio.TaskGroup() as tasks:
        for _ in range(min(len(keys), _COPIES if lab.is_parallel else 1)):
            tasks.create_task(repeated(work))


def _is_restorable(key: Key) -> bool:
    """Of several children with one generated name, the first stands for all."""
    return is_kept_true(key) and not kind_for(key.group, key.kind).precious and "**" not in key.name


async def _alone(lab: Lab, task: _Task) -> None:
    async with lab.copy() as copy:
        if damage := await _damage(lab, copy, task):
            await _wait_for_repair(lab, copy, task, damage)


async def _damage(lab: Lab, copy: Copy, task: _Task) -> _Damage | None:
    """Does the harm, and gives the operator a moment. None if that settles the task."""
    # A reconcile that is still due, as for a pod that turns ready, would mend it by chance.
    await copy.settle()
    if (child := copy.child(task.key)) is None:
        raise Unanswered
    copy.record.begin()
    if (damage := await task.harm(lab, copy, task.key, child)) is None:
        lab.coverage.finish(Probe.RESTORE, task.subject)
        return None
    await copy.settle(done=damage.is_mended)
    if damage.is_mended():
        lab.coverage.finish(Probe.RESTORE, task.subject, task.subject)
        return None
    return damage


async def _wait_for_repair(lab: Lab, copy: Copy, task: _Task, damage: _Damage) -> None:
    key, patience = task.key, lab.patience
    if await copy.eventually(damage.is_mended, patience):
        pass
    elif any(is_terminating(child) for child in copy.children() if copy.key_of(child) == key):
        lab.coverage.note(f"A finalizer holds {key}, so it is not known to come back after a deletion.")
    else:
        cause = await _cause(lab, copy, task, damage)
        message = f"It was {damage.verb}, and was not put back in {patience:.0f} s."
        steps = [lab.creation_step(), damage.command, kubectl("get", key, "-o", "yaml")]
        lab.report(Probe.RESTORE, key, message, steps, damage.changes, cause=cause)
    lab.coverage.finish(Probe.RESTORE, task.subject, task.subject)


async def _cause(lab: Lab, copy: Copy, task: _Task, damage: _Damage) -> str:
    """Raises `Unanswered` unless the operator was listening to the copy."""

    def is_refused() -> bool:
        return any(copy.general(key) == task.key for key in copy.record.refused)

    if is_refused():
        return "The API server refuses the operator's write."
    try:
        await lab.control.vouch(copy, damage.is_mended, task.subject)
    except Unanswered:
        if damage.deleted is None or damage.is_mended() or not lab.control.has_test_edit:
            raise
        # Some operators give up on a resource that lacks a child. Such a one answers again once it is back.
        await copy.send_edit(lab.sample.manifest)
        await _put_back(lab, damage.deleted)
        await copy.settle()
        await lab.control.vouch(copy, lambda: True, task.subject)
        return _NEVER
    if not lab.control.has_test_edit:
        return "It looks at its children only when it creates them."
    has_tried = damage.is_mended() or is_refused()
    return "It puts children back only when the resource is edited." if has_tried else _NEVER


async def _put_back(lab: Lab, child: Object) -> None:
    kept = ("name", "namespace", "labels", "annotations", "ownerReferences")
    metadata = {key: value for key, value in child["metadata"].items() if key in kept}
    try:
        await lab.client.create(lab.observer.resource_of(key_of(child)), child | {"metadata": metadata})
    except ApiError:
        raise Unanswered from None


async def _delete(lab: Lab, copy: Copy, key: Key, child: Object) -> _Damage | None:
    def namesakes() -> set[str]:
        return {each["metadata"]["uid"] for each in copy.children() if copy.key_of(each) == key}

    before, resource = namesakes(), lab.observer.resource_of(key)

    async def request() -> None:
        if live := await lab.client.get(resource, *key_of(child)[2:]):
            await lab.client.delete(resource, live)

    try:
        await lab.send(request)
    except ApiError as error:
        if error.status != 409:
            return None  # a webhook protects it
        await delete(lab.client, child)
    return _Damage("deleted", kubectl("delete", key), lambda: bool(namesakes() - before), deleted=child)


async def _edit(lab: Lab, copy: Copy, key: Key, child: Object) -> _Damage | None:
    attempts = 0
    for pointer, value in edits_of(key, child, lab.noise):
        if await _is_default(lab, child, pointer):
            continue
        if (attempts := attempts + 1) > _MOST_ATTEMPTS:
            return None
        damaged = await overwrite(lab, child, pointer, value)
        if damaged and value_at(damaged, pointer) == value:
            break
    else:
        return None

    def is_mended() -> bool:
        """In place, or by a new child. With a generated name, that need not be the first of its key."""
        namesakes = [
            each for each in copy.children() if copy.key_of(each) == key and not is_terminating(each)
        ]
        same = [each for each in namesakes if key_of(each) == key_of(damaged)]
        return any(
            is_newer(each, than=damaged) and value_at(each, pointer) != value for each in same or namesakes
        )

    changes = diff(comparable(child, copy.renames), comparable(damaged, copy.renames))
    return _Damage("edited", edit_step(key), is_mended, changes)


async def _is_default(lab: Lab, child: Object, pointer: Pointer) -> bool:
    """Whether the server fills in this very value. The operator may then have no opinion on the field."""
    key, patch = key_of(child), [{"op": "remove", "path": _json_pointer(pointer)}]
    resource = lab.observer.resource_of(key)
    try:
        filled = await lab.send(lambda: lab.client.patch(resource, *key[2:], patch, dry_run=True))
    except ApiError:
        return False
    return bool(value_at(filled, pointer) == value_at(child, pointer))


async def overwrite(lab: Lab, child: Object, pointer: Pointer, value: Any) -> Object | None:
    """None if the server refuses."""
    key, patch = key_of(child), [{"op": "replace", "path": _json_pointer(pointer), "value": value}]
    client, resource = lab.client.writing_as("kubectl-edit"), lab.observer.resource_of(key)
    try:
        return await lab.send(lambda: client.patch(resource, key.namespace, key.name, patch))
    except ApiError:
        return None


def edit_step(key: Key) -> str:
    return f"{kubectl('edit', key)}  # as the + lines show"


def edits_of(key: Key, child: Object, noise: Noise) -> Iterator[tuple[Pointer, Any]]:
    """Places to edit, each with a new value."""
    if key.kind == "Pod":
        return  # it is replaced, not mended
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
    if "\n" in value:  # a file, which the operator may parse
        return "{}" if value.startswith("{") else f"{value}\n# edited"
    return "registry.invalid/edited:1" if pointer[-1] == "image" else "edited"


def _fields(path: Path | Pointer) -> list[str]:
    """A path without its list items, which one kind of path names and the other numbers."""
    return [step for step in path if isinstance(step, str)]


def _json_pointer(pointer: Pointer) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in pointer)
