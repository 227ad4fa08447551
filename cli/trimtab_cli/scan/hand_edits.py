"""Fields that a person holds on an object that a program deploys, found without any manifest."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from trimtab.child.traces import segments_of
from trimtab.fields.changes import Change
from trimtab.fields.managers import ManagerEntry, Owners, entries_of, is_person
from trimtab.fields.objects import Object, controller_of, key_of, labels_of
from trimtab.fields.pairing import leaves
from trimtab.fields.paths import MAX_SEGMENTS, Named, Path, format_path
from trimtab.kinds import kind_of
from trimtab.kinds.stamps import RESTART_STAMPS
from trimtab_cli.diff.masking import Mask
from trimtab_cli.report.differences import Difference
from trimtab_cli.scan.findings import Finding, FindingType, Origin, Source, marked_source
from trimtab_cli.scan.writers import can_edit, is_kubernetes, only_creates, only_edits


def hand_edit_of(live: Object, scaled: Sequence[Path] = ()) -> Finding | None:
    """`scaled` are the fields that an autoscaler has taken over."""
    entries = entries_of(live)
    if not any(is_person(entry.manager) and can_edit(entry) for entry in entries):
        return None
    source = _deployer(live, entries)
    if source is None:
        return None
    mask = Mask(live)
    fields = [
        Difference(
            format_path(path), None, mask.visible(Change(path, None, value))[1], by.manager, by.time or ""
        )
        for path, value, by in _held_by_hand(Owners.of(live, entries), ())
        if path not in scaled and not _is_restart(live, path)
    ]
    if not fields:
        return None
    message = (
        "It was edited by hand, and the program that deploys it stores no manifest that the scan could read."
    )
    return Finding(FindingType.HAND_EDIT, key_of(live), source, labels_of(live), message, fields)


def _is_restart(live: Object, path: Path) -> bool:
    """Whether a field only asks for new pods, as a Rollout's `restartAt` or a stamp among the variables does."""
    for holder, item in pairwise(path):
        if holder == "env" and isinstance(item, Named):
            return f"env:/{item.name}" in RESTART_STAMPS
    return path == kind_of(live).restart_field


def _deployer(live: Object, entries: list[ManagerEntry]) -> Source | None:
    """The program that deploys an object. None if a person or Kubernetes made it, or if nothing tells."""
    if any(map(only_creates, entries)) or kind_of(live).is_clusters_own(key_of(live)):
        return None
    # Programs also fill in a few fields of what people deploy. The deployer is whoever holds the most.
    makers = [entry for entry in reversed(entries) if not only_edits(entry)]
    maker = max(makers, key=lambda entry: len(list(leaves(entry.fields))), default=None)
    if maker and (is_person(maker.manager) or is_kubernetes(maker.manager) or not can_edit(maker)):
        return None
    source = marked_source(live)
    if controller_of(live) or source.origin in (Origin.HELM, Origin.RENDER):
        return source
    if maker is None or not _has_made(maker, live):
        return None
    return Source(Origin.MANAGER, maker.manager)


def _has_made(entry: ManagerEntry, live: Object) -> bool:
    """False for a program that has only put a finalizer or an annotation on an object that was there."""
    has_content = any(name not in ("f:metadata", "f:status") for name in entry.fields)
    return has_content or entry.time == live["metadata"].get("creationTimestamp")


def _held_by_hand(owners: Owners, path: Path) -> Iterator[tuple[Path, object, ManagerEntry]]:
    """As for drift, status and the metadata of the object and of its pod template do not count."""
    persons = [entry for entry in owners.naming if is_person(entry.manager) and can_edit(entry)]
    if not persons or path in (("metadata",), ("status",)) or path[-2:] == ("metadata", "annotations"):
        return
    value, is_theirs = owners.value, len(persons) == len(owners.naming)
    is_item = bool(path) and not isinstance(path[-1], str)
    if (
        not isinstance(value, dict | list)
        or len(path) == MAX_SEGMENTS
        or (is_theirs and (owners.whole or (is_item and owners.holding)))
    ):
        if is_theirs and value not in (None, {}):
            yield path, value, persons[0]
        return
    for segment in value if isinstance(value, dict) else segments_of(value):
        yield from _held_by_hand(owners.at(segment), (*path, segment))
