"""Drift from a stored manifest, by the controller's rule, with managedFields in place of its dry runs.

The controller asks the API server what admission makes of a manifest. A scan sends no dry run, so it needs
evidence that a difference came after the deployment. The server updates managedFields before admission runs:

- a value that a webhook set is held by the deployer or by nobody, and an edited one by its editor;
- a field that a webhook removed is still in the deployer's entry, and one that an editor removed is not.

For a Render's child, a field that the controller has reported is evidence too.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from trimtab import helm, names
from trimtab.child.drift import compare
from trimtab.child.last_sync import LastSync, unexplained
from trimtab.child.model import Child, Owner, child_of
from trimtab.fields.changes import diff
from trimtab.fields.managers import ManagerEntry, Owners
from trimtab.fields.objects import Object, annotations_of, key_of
from trimtab.fields.pairing import leaves, pair
from trimtab.fields.paths import Path, value_at
from trimtab.kinds import kind_of
from trimtab.kinds.status import condition
from trimtab.names import UpdatePolicy
from trimtab.normal import normalize
from trimtab.render.sealing import Keyring, is_sealed
from trimtab_cli.diff.masking import Mask
from trimtab_cli.report.differences import Difference
from trimtab_cli.scan.manifests import Enforced, Stored
from trimtab_cli.scan.writers import can_edit


class Drifted(NamedTuple):
    difference: Difference
    removed: Sequence[Path] = ()
    """If no writer is known: the fields that are gone. It is drift only if the server would store one of them."""


def drift_of(stored: Stored, live: Object, scaled: Sequence[Path] = ()) -> list[Drifted]:
    """`scaled` are the fields that an autoscaler has taken over. Raises InvalidInput for a bad manifest."""
    key = key_of(live)
    form = stored.form or normalize(stored.manifest)
    unknown = Enforced(Owner(key.namespace, ""), LastSync(), frozenset(), Keyring())
    owner, last_sync, reported, keyring = stored.enforced or unknown
    child = child_of(owner, stored.manifest, form, namespaced=bool(key.namespace), key=keyring.key)
    if child.policy.update is UpdatePolicy.CREATE_ONLY or _has_finished(live):
        return []
    last_sync = last_sync if last_sync.recalls(child, live) else LastSync()
    comparison = compare(child, live, scaled, last_sync)
    changes = unexplained(child, comparison.changes, last_sync.admitted)
    if not changes:
        return []

    deployers = stored.deployers(live)
    evidence, mask = _Evidence(child, comparison.body, live, deployers), Mask(live, form)
    # If a Render only reports, another tool deploys, and what admission did to its write looks like an edit.
    is_traceable = bool(deployers) or not stored.enforced
    drifted = []
    for change in changes:
        is_reported = str(change) in reported
        if not (is_reported or (is_traceable and not is_sealed(change.after))):
            continue
        parts = list(_parts(change.path, change.path, change.before, change.after))
        editor = next(filter(None, map(evidence.editor, parts)), None)
        is_proven = editor or is_reported
        removed = [] if is_proven else [part.wanted_path for part in parts if evidence.was_removed(part)]
        if is_proven or removed:
            found, expected = mask.visible(change)
            writer = (editor.manager, editor.time or "") if editor else ()
            drifted.append(Drifted(Difference(str(change), expected, found, *writer), removed))
    return drifted


def _has_finished(live: Object) -> bool:
    return kind_of(live).runs_once and any(condition(live, end, "True") for end in ("Complete", "Failed"))


class _Part(NamedTuple):
    """A piece of a change. A list's item may have one position in the live object and another in the form."""

    live_path: Path
    wanted_path: Path
    live: Any
    wanted: Any


def _parts(live_path: Path, wanted_path: Path, live: Any, wanted: Any) -> Iterator[_Part]:
    """A change of a whole list, taken apart, since the list's items can have different writers."""
    if not (isinstance(live, list) and isinstance(wanted, list)):
        yield _Part(live_path, wanted_path, live, wanted)
        return
    pairs = pair(wanted, live)
    for position in sorted(set(range(len(live))) - set(pairs.values())):
        yield _Part((*live_path, position), wanted_path, live[position], None)
    for index, item in enumerate(wanted):
        if index not in pairs:
            yield _Part((*live_path, len(live)), (*wanted_path, index), None, item)
            continue
        for change in diff({"item": live[pairs[index]]}, {"item": item}):
            below = change.path[1:]
            paths = (*live_path, pairs[index], *below), (*wanted_path, index, *below)
            yield from _parts(*paths, change.before, change.after)
    if any(index != position for index, position in pairs.items()):
        yield _Part((*live_path, len(live)), wanted_path, None, None)  # items have moved


class _Evidence:
    def __init__(self, child: Child, body: Object, live: Object, deployers: list[ManagerEntry]) -> None:
        self._child, self._live, self._deployers = child, live, deployers
        self._owners = Owners.of(live)
        self._sent = Owners.of(body, deployers)

    def editor(self, part: _Part) -> ManagerEntry | None:
        """Who made this difference after the deployment, if managedFields tells."""
        if part.live is None:
            entries = self._holders_of_whole(part.live_path)
        else:
            entries = self._owners.at(*part.live_path).naming or self._holders_of_whole(part.live_path)
        is_divisible = isinstance(part.live, dict | list)
        if not is_divisible and any(entry in self._deployers for entry in entries):
            return None
        return next((entry for entry in entries if entry not in self._deployers and can_edit(entry)), None)

    def was_removed(self, part: _Part) -> bool:
        """Whether the author wrote this field and a later write took it away, which leaves no trace of its writer."""
        if part.live is not None or part.wanted is None or not self._deployers:
            return False
        path = part.wanted_path
        if path[0] != "metadata" and self._live["metadata"].get("generation") == 1:
            return False  # it has never changed
        if not self._child.kind.secret and value_at(self._child.manifest, *path) is None:
            return False  # a default that this server does not have
        if part.wanted == "" or (self._child.is_custom and not any(leaf for _, leaf in leaves(part.wanted))):
            return False  # kubectl drops a null, and an operator's typed client any empty value
        is_marked = annotations_of(self._live).keys() & {names.HELM_RELEASE, helm.RELEASE_NAMESPACE}
        if path in helm.MARKS and not is_marked:
            return False  # older versions of Helm leave all their marks out of a rollback
        return not self._sent.at(*path).naming and not self._holders_of_whole(part.live_path)

    def _holders_of_whole(self, path: Path) -> list[ManagerEntry]:
        """Who holds the list or map around a path, if the server tracks that only as a whole.

        An entry looks the same for a map that its manager once made, and whose members are gone or are others'.
        """
        owners = self._owners
        for segment in path[:-1]:
            owners = owners.at(segment)
            if not owners.value:
                return []
            if owners.whole and len(owners.whole) == len(owners.naming):
                return owners.whole
        return []
