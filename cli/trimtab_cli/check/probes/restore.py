"""`restore`: a deleted or edited child is not put back."""

import asyncio
import base64
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from trimtab.fields.changes import Change, diff
from trimtab.fields.objects import Key, Object, clone, is_terminating, key_of
from trimtab.fields.paths import Path
from trimtab.kinds import kind_for
from trimtab.kube import ApiError, is_newer
from trimtab.render.storage import COMPUTED
from trimtab_cli.check.edits import Pointer, value_at
from trimtab_cli.check.findings import Probe
from trimtab_cli.check.lab import Copy, Lab, delete, kubectl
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


class _Damage(NamedTuple):
    verb: str
    command: str
    is_mended: Callable[[], bool]
    changes: Sequence[Change] = ()


async def probe(lab: Lab) -> None:
    """Damages one child at a time, since putting one back may put the others back too.

    A copy serves for as long as the operator mends it. One that stays damaged is left to wait, and the next
    child is tried on a new copy.
    """
    keys = [key for key in lab.noise.keyed(lab.baseline) if _is_restorable(key)]
    keys.sort(key=lambda key: not kind_for(key.group, key.kind).rolls)
    pending = deque((key, harm) for key in keys for harm in (_edit, _delete))
    # Where copies take turns, the fields need some of the time.
    reserve = lab.time_left / 2 if lab.coverage.fields and not lab.is_parallel else 0

    async def work() -> None:
        async with lab.copy() as copy:
            while pending:
                key, harm = pending.popleft()
                # A reconcile that is still due, as for a pod that turns ready, would mend it by chance.
                await copy.settle()
                copy.record.begin()
                if (child := copy.child(key)) and (damage := await harm(lab, copy, key, child)):
                    await copy.settle(done=damage.is_mended)
                    if pending and lab.time_left < reserve:
                        pending.clear()
                        lab.coverage.note("The budget ran out before every child was edited and deleted.")
                    if not (is_mended := damage.is_mended()):
                        if pending:
                            tasks.create_task(work())
                        await _wait_for_repair(lab, copy, key, damage)
                    lab.coverage.add(Probe.RESTORE, f"{key} {damage.verb}")
                    if not is_mended:
                        return

    async with asyncio.TaskGroup() as tasks:
        for _ in range(min(len(keys), _COPIES if lab.is_parallel else 1)):
            tasks.create_task(work())


def _is_restorable(key: Key) -> bool:
    """Of several children with one generated name, the first stands for all."""
    return is_kept_true(key) and not kind_for(key.group, key.kind).precious and "**" not in key.name


async def _wait_for_repair(lab: Lab, copy: Copy, key: Key, damage: _Damage) -> None:
    patience = lab.patience
    if await copy.until(damage.is_mended, patience):
        return
    if any(is_terminating(child) for child in copy.children() if copy.key_of(child) == key):
        lab.coverage.note(f"A finalizer holds {key}, so it is not known to come back after a deletion.")
        return
    message = f"It was {damage.verb}, and was not put back in {patience:.0f} s."
    steps = [lab.creation_step(), damage.command, kubectl("get", key, "-o", "yaml")]
    lab.report(Probe.RESTORE, key, message, steps, damage.changes)


async def _delete(lab: Lab, copy: Copy, key: Key, child: Object) -> _Damage:
    def namesakes() -> set[str]:
        return {each["metadata"]["uid"] for each in copy.children() if copy.key_of(each) == key}

    before = namesakes()
    await delete(lab.client, child)
    return _Damage("deleted", kubectl("delete", key), lambda: bool(namesakes() - before))


async def _edit(lab: Lab, copy: Copy, key: Key, child: Object) -> _Damage | None:
    for pointer, value in islice(edits_of(key, child, lab.noise), _MOST_ATTEMPTS):
        damaged = await overwrite(lab, child, pointer, value)
        if damaged and value_at(damaged, pointer) == value:
            break
    else:
        return None

    def is_mended() -> bool:
        now = copy.child(key)
        return now is not None and is_newer(now, than=damaged) and value_at(now, pointer) != value

    changes = diff(comparable(child, copy.renames), comparable(damaged, copy.renames))
    return _Damage("edited", edit_step(key), is_mended, changes)


async def overwrite(lab: Lab, child: Object, pointer: Pointer, value: Any) -> Object | None:
    """None if the server refuses."""
    key, patch = key_of(child), [{"op": "replace", "path": _json_pointer(pointer), "value": value}]
    try:
        return await lab.client.writing_as("kubectl-edit").patch(
            lab.observer.resource_of(key), key.namespace, key.name, patch
        )
    except ApiError as error:
        if error.transient:
            raise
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
