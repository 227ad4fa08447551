"""`shared`: two resources that differ have a child in common, and overwrite or delete it in turns."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from secrets import token_hex
from typing import Any

from trimtab.fields.changes import Change, name_fields
from trimtab.fields.objects import Key, Object, key_of
from trimtab.kube import ApiError
from trimtab_cli.check.edits import compact, edited, merge_patch
from trimtab_cli.check.files import strings_in
from trimtab_cli.check.findings import Probe
from trimtab_cli.check.lab import Copy, Lab, Layout, kubectl, repeated
from trimtab_cli.check.snapshot import comparable, is_kept_true, renamed

_SUFFIX = "-second"
_MOST_EDITS = 10
_TURNS = 3
_CAUSE = "Each resource writes its own version of a child that they share."


async def probe(lab: Lab) -> None:
    """The second resource gets another name. Where that is worth trying, it then gets another namespace."""
    ways = ["another name"]
    home = lab.sample.namespace
    if (
        home
        and lab.layout is not Layout.NAMESPACES
        and any(key.namespace != home for key in lab.baseline.children)
    ):
        ways.append("another namespace")
    for way in ways:
        lab.coverage.plan(Probe.SHARED, way)
    reported: set[Key] = set()
    for way in ways:
        tried = await repeated(lambda: _pair(lab, reported, by_name=way == ways[0]))  # noqa: B023
        if tried is not None:
            lab.coverage.finish(Probe.SHARED, way, f"{way} ({tried})")


def in_common(first: Iterable[Key], added: Iterable[Key]) -> list[Key]:
    """The children of the first resource of which the second, which `added` some, did not get its own."""
    first, added = list(first), list(added)
    lacking = Counter(key.kind for key in first) - Counter(key.kind for key in added)
    counterparts = {(key.kind, key.name.replace(_SUFFIX, "")) for key in added}
    return [key for key in first if lacking[key.kind] and (key.kind, key.name) not in counterparts]


async def _pair(lab: Lab, reported: set[Key], *, by_name: bool) -> str:
    async with lab.copy() as first:
        own = {
            key_of(child): first.key_of(child) for child in first.children() if is_kept_true(key_of(child))
        }
        restless = set(first.record.looping)
        place = {"name": first.key.name + _SUFFIX} if by_name else {"namespace": f"second-{token_hex(3)}"}
        try:
            second = await first.create_beside(first.key._replace(**place))
        except ApiError as error:
            return f"refused: {error.message}"

        def common() -> list[Key]:
            added = [key_of(child) for child in first.children() if key_of(child) not in own]
            # In another namespace, only what lies outside the first one's can be shared.
            keys = [key for key in in_common(own, added) if by_name or key.namespace != first.key.namespace]
            return [key for key in keys if key not in restless]

        if await first.eventually(lambda: not common(), 2 * lab.observer.quiet_seconds):
            return "no child in common"
        keys = [own[key] for key in common()]
        chosen = await _named_by_the_author(lab, second, keys)
        if not (keys := [key for key in keys if key not in chosen]):
            return "no child in common"
        contest = _Contest(lab, first, second, [key for key in keys if key not in reported])
        if contest.keys:
            reported |= await contest.run()
        return f"{name_fields(keys)} in common"


async def _named_by_the_author(lab: Lab, second: Copy, keys: list[Key]) -> list[Key]:
    """The children whose name is a field's value. Two resources share one only if their author makes them."""
    sample = lab.sample.manifest
    names = {key.name for key in keys} & set(strings_in(sample.get("spec")))

    def moved() -> list[Key]:
        present = {second.key_of(child) for child in second.children()}
        return [key for key in keys if key.name in names and key._replace(name=key.name + _SUFFIX) in present]

    if not names or not await second.edit(sample | {"spec": _suffixed(sample["spec"], names)}):
        return []
    await second.eventually(lambda: len(moved()) >= len(names), 2 * lab.observer.quiet_seconds)
    chosen = moved()
    await second.edit(sample)
    return chosen


def _suffixed(value: Any, names: set[str]) -> Any:
    if isinstance(value, dict):
        return {key: _suffixed(member, names) for key, member in value.items()}
    if isinstance(value, list):
        return [_suffixed(item, names) for item in value]
    return value + _SUFFIX if value in names else value


class _Contest:
    def __init__(self, lab: Lab, first: Copy, second: Copy, keys: list[Key]) -> None:
        self._lab, self._first, self._second, self.keys = lab, first, second, keys

    async def run(self) -> set[Key]:
        """Varies the second resource until the two fight over a child. Returns the children that are reported."""
        lab, second = self._lab, self._second
        if fought := await self._fights():
            return self._report(fought)
        async for edit in lab.simple_edits(_MOST_EDITS):
            before = self._forms()
            if not await second.edit(edited(lab.sample.manifest, [edit])):
                continue
            is_touched = self._touches() or self._differences(before, self._forms())
            if is_touched and (fought := await self._fights()):
                return self._report(fought, edit.field.label)
        await lab.control.vouch(self._first, lambda: False)
        return set()

    async def _fights(self) -> dict[Key, list[Change]]:
        """The children that go back and forth, by themselves or whenever either resource is reconciled."""
        lab, record = self._lab, self._first.record
        if max(self._touches().values(), default=0) >= _TURNS:
            record.begin()
            await asyncio.sleep(3 * lab.observer.quiet_seconds)
            if restless := [key for key, count in self._touches().items() if count >= _TURNS]:
                latest = {self._first.general(each.key): each.changes for each in record.revisions}
                return {key: self._telling(latest[key]) for key in restless}
        forms = []
        for copy in (self._second, self._first, self._second):
            await lab.control.wake(copy)
            forms.append(self._forms())
            if len(forms) == 2 and not self._differences(*forms):
                return {}
        unsteady = self._differences(forms[0], forms[2])
        return {key: it for key, it in self._differences(forms[1], forms[2]).items() if key not in unsteady}

    def _touches(self) -> Counter[Key]:
        """How often each shared child has changed since the last thing that was done, its status apart."""
        revisions = self._first.record.revisions
        keys = (
            self._first.general(it.key) for it in revisions if not it.changes or self._telling(it.changes)
        )
        return Counter(key for key in keys if key in self.keys)

    def _telling(self, changes: list[Change]) -> list[Change]:
        return [
            Change(each.path, *renamed([each.before, each.after], self._first.renames))
            for each in changes
            if each.path[0] != "status" and each.path[-1] not in ("generation", "resourceVersion")
        ]

    def _forms(self) -> dict[Key, Object]:
        """The shared children that exist, with their owners."""
        forms = {}
        for key in self.keys:
            if child := self._first.child(key):
                owners = sorted(each["name"] for each in child["metadata"].get("ownerReferences", ()))
                forms[key] = comparable(child, self._first.renames)
                forms[key]["metadata"]["ownerReferences"] = renamed(owners, self._first.renames)
        return forms

    def _differences(self, ours: dict[Key, Object], theirs: dict[Key, Object]) -> dict[Key, list[Change]]:
        """A child that only one side has is there with no changes."""
        changed = {
            key: self._lab.noise.changes(key, ours[key], theirs[key]) for key in ours.keys() & theirs.keys()
        }
        return {key: [] for key in ours.keys() ^ theirs.keys()} | {
            key: it for key, it in changed.items() if it
        }

    def _report(self, fought: dict[Key, list[Change]], field: str = "") -> set[Key]:
        lab, other = self._lab, self._first.general(self._second.key)
        where = (
            f"named {other.name}"
            if other.name != key_of(lab.sample.manifest).name
            else "in another namespace"
        )
        patch = merge_patch(lab.sample.manifest, self._second.manifest)
        steps = [
            lab.creation_step(),
            f"Create a second one {where}" + (f" with {compact(patch)}" if patch else ""),
            "Have each reconciled in turn, as by an edit that is taken back",
        ]
        for key, changes in fought.items():
            what = f"overwrite {name_fields(changes)}" if changes else "delete and create it"
            message = f"Two resources have it in common, and they {what} in turns."
            look = kubectl("get", key, "--watch", "-o", "yaml")
            lab.report(Probe.SHARED, key, message, [*steps, look], changes, field, _CAUSE)
        return set(fought)
