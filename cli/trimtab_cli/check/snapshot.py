"""The children of one copy of a sample, in a form in which two copies can be compared.

Two copies never have the same children to the letter. Their own names are replaced by the sample's, and times
are dropped. Whatever else differs between two copies that were made alike is noise: passwords, addresses,
generated names.
"""

import base64
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from trimtab import names
from trimtab.fields.changes import Change, diff
from trimtab.fields.objects import Key, Object, dig, is_terminating, key_of
from trimtab.fields.paths import Named, Path
from trimtab.kinds import kind_for
from trimtab.render.storage import unpacked, without_computed
from trimtab_cli.check.files import strings_in
from trimtab_cli.diff.masking import HIDDEN

TIME = "(time)"

_GZIP = b"\x1f\x8b"
_TIMES = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)? ?(Z|[+-]\d\d:?\d\d)?")
_BOOKKEEPING = (names.LAST_APPLIED, names.REVISION, names.APPLIED, "deprecated.daemonset.template.generation")
_FAILURE = re.compile(r"(?i)fail|error|invalid|not ?found|missing|unsupported|denied|refused|degraded|cannot")
_PASSING = re.compile(r"(?i)has been modified|already exists|conflict")


@dataclass(frozen=True)
class Snapshot:
    children: Mapping[Key, Object]
    complaints: frozenset[str] = frozenset()
    """How the operator says that something is wrong, in the resource's status and in Warning events."""
    refused: bool = False
    """The API server refuses one of the operator's writes."""
    conditions: frozenset[str] = frozenset()
    """Those of the resource's conditions that are true."""
    reasons: str = field(default="", compare=False)
    """The words of the complaints and refusals, which may name a field or a value."""

    def kinds(self) -> Counter[str]:
        return Counter(key.kind for key in self.children)


@dataclass(frozen=True)
class Noise:
    prefixes: frozenset[Key] = frozenset()
    """Each is what the generated names of some children start with."""
    stable: frozenset[Key] = frozenset()
    """Names that are not generated, however they start."""
    paths: frozenset[tuple[Key, Path]] = frozenset()

    def __or__(self, other: "Noise") -> "Noise":
        return Noise(self.prefixes | other.prefixes, self.stable | other.stable, self.paths | other.paths)

    def keyed(self, snapshot: Snapshot) -> dict[Key, Object]:
        """The children, under names that two copies share."""
        keyed: dict[Key, Object] = {}
        for key, child in snapshot.children.items():
            key = self.general(key)
            while key in keyed:
                key = key._replace(name=f"{key.name}*")
            keyed[key] = child
        return keyed

    def matched(self, snapshot: Snapshot, expected: Mapping[Key, Object]) -> dict[Key, Object]:
        """Like `keyed`, but of children with one generated name, each has the key of the most similar expected one.

        Their age does not tell them apart after an edit, since one that is replaced becomes the youngest.
        """
        actual = self.keyed(snapshot)
        matched = {key: actual.pop(key) for key in list(actual) if not key.name.endswith("*")}
        pairs = [(ours, theirs) for ours in expected for theirs in actual if are_namesakes(ours, theirs)]
        pairs.sort(key=lambda pair: len(self.changes(pair[0], expected[pair[0]], actual[pair[1]])))
        for ours, theirs in pairs:
            if ours not in matched and theirs in actual:
                matched[ours] = actual.pop(theirs)
        for key, child in actual.items():
            while key in matched:
                key = key._replace(name=f"{key.name}*")
            matched[key] = child
        return matched

    def general(self, key: Key) -> Key:
        starts = [
            each.name for each in self.prefixes if each[:3] == key[:3] and key.name.startswith(each.name)
        ]
        return key._replace(name=f"{max(starts, key=len)}*") if starts and key not in self.stable else key

    def covers(self, key: Key, path: Path) -> bool:
        starts = (path[:length] for length in range(1, len(path) + 1))
        return any((key, start) in self.paths or (key, _any_suffix(start)) in self.paths for start in starts)

    def changes(self, key: Key, expected: Object, found: Object) -> list[Change]:
        return [change for change in diff(expected, found) if not self.covers(key, change.path)]


def are_namesakes(first: Key, second: Key) -> bool:
    """Whether both have a generated name, with the same start."""
    is_generated = first.name.endswith("*") and second.name.endswith("*")
    return is_generated and first[:3] == second[:3] and first.name.rstrip("*") == second.name.rstrip("*")


def snapshot_of(
    objects: Iterable[Object],
    renames: Mapping[str, str],
    *,
    status: Any = None,
    warnings: Iterable[str] = (),
    refused: bool = False,
    reasons: Iterable[str] = (),
) -> Snapshot:
    """`objects` come oldest first. `renames` leads from the copy's own names to the sample's."""
    children: dict[Key, Object] = {}
    for obj in (obj for obj in objects if not is_terminating(obj)):
        key = child_key(obj, renames)
        while key in children:
            key = key._replace(name=f"{key.name}*")
        children[key] = comparable(obj, renames)
    conditions = (each for each in dig(status, "conditions") or () if dig(each, "status") == "True")
    return Snapshot(
        children,
        frozenset((*complaints_in(status), *warnings)),
        refused,
        frozenset(str(each.get("type")) for each in conditions),
        " ".join((*reasons, *filter(_FAILURE.search, strings_in(status)))),
    )


def child_key(obj: Object, renames: Mapping[str, str]) -> Key:
    key, prefix = key_of(obj), obj["metadata"].get("generateName")
    name = f"{prefix}*" if prefix else key.name
    return key._replace(namespace=renamed(key.namespace, renames), name=renamed(name, renames))


def comparable(obj: Object, renames: Mapping[str, str]) -> Object:
    """What the operator decides about an object."""
    content: Object = {
        key: value for key, value in obj.items() if key not in ("apiVersion", "kind", "status")
    }
    annotations = dig(obj, "metadata", "annotations") or {}
    content["metadata"] = {
        "labels": dig(obj, "metadata", "labels") or {},
        "annotations": {key: value for key, value in annotations.items() if key not in _BOOKKEEPING},
    }
    if obj["kind"] == names.RENDER_KIND and obj["apiVersion"] == names.API_VERSION:
        content["spec"] = without_computed(unpacked(obj))["spec"]
    if (obj["apiVersion"], obj["kind"]) in (("v1", "ConfigMap"), ("v1", "Secret")):
        encoded = content.pop("binaryData" if obj["kind"] == "ConfigMap" else "data", None) or {}
        texts = (content.get("data") or {}) | {key: _decoded(value) for key, value in encoded.items()}
        # By line, so that one password in a file does not make noise of the whole file.
        content["data"] = {key: text.split("\n") if "\n" in text else text for key, text in texts.items()}
    return dict(_timeless(renamed(content, renames)))


def _decoded(value: str) -> str:
    """The text in a value of base64, gzipped or not. It may hold the copy's own name, which must be replaced."""
    data = base64.b64decode(value)
    try:
        return (gzip.decompress(data) if data.startswith(_GZIP) else data).decode()
    except (OSError, EOFError, zlib.error, UnicodeDecodeError):
        return value


def renamed(value: Any, renames: Mapping[str, str]) -> Any:
    if isinstance(value, str):
        for old, new in renames.items():
            value = value.replace(old, new)
    elif isinstance(value, list):
        return [renamed(item, renames) for item in value]
    elif isinstance(value, dict):
        return {renamed(key, renames): renamed(member, renames) for key, member in value.items()}
    return value


def hiding(value: Any, secrets: Iterable[str]) -> Any:
    """The longest go first, since one secret may hold another."""
    return renamed(value, dict.fromkeys(sorted(secrets, key=len, reverse=True), HIDDEN)) if value else value


def _timeless(value: Any) -> Any:
    if isinstance(value, str):
        return _TIMES.sub(TIME, value)
    if isinstance(value, list):
        return [_timeless(item) for item in value]
    if isinstance(value, dict):
        members = {key: _timeless(member) for key, member in value.items()}
        for key in ("labels", "annotations"):  # an empty map and none are the same there
            if members.get(key) == {}:
                del members[key]
        return members
    return value


def noise_between(first: Snapshot, second: Snapshot) -> Noise:
    """What differs between two copies that were made alike."""
    prefixes = set()
    unmatched = [key for key in second.children if key not in first.children]
    for key in (key for key in first.children if key not in second.children):
        if starts := [_shared_words(key.name, other.name) for other in unmatched if other[:3] == key[:3]]:
            prefixes.add(key._replace(name=max(starts, key=len)))
    named = Noise(frozenset(prefixes), frozenset(first.children.keys() & second.children.keys()))
    ours, theirs = named.keyed(first), named.keyed(second)
    paths = {
        (key, _any_suffix(change.path))
        for key in ours.keys() & theirs.keys()
        for change in diff(ours[key], theirs[key])
    }
    return replace(named, paths=frozenset(paths))


def _any_suffix(path: Path) -> Path:
    """An item that only one copy has, such as a Pod's `kube-api-access-x7k2p`, has another name in each."""
    if path and isinstance(item := path[-1], Named):
        return (*path[:-1], Named(re.sub(r"[^-.:_]*$", "*", item.name, count=1)))
    return path


def _shared_words(first: str, second: str) -> str:
    """The whole words that two names start with: two random suffixes may start with the same letter."""
    starts = (first[: separator.end()] for separator in re.finditer(r"[-.:_]", first))
    return max((start for start in starts if second.startswith(start)), key=len, default="")


def is_kept_true(key: Key) -> bool:
    """Whether operators are expected to keep such an object as it should be. Others record what has happened."""
    return not kind_for(key.group, key.kind).runs_once and key.kind != "ControllerRevision"


def effects_between(before: Snapshot, after: Snapshot, noise: Noise) -> dict[Key, list[Change]]:
    """The differences that the probes compare. A child that only one side has is there with no changes."""
    ours, theirs = noise.keyed(before), noise.keyed(after)
    effects: dict[Key, list[Change]] = {}
    for key in filter(is_kept_true, ours | theirs):
        if key not in ours or key not in theirs:
            effects[key] = []
        elif changes := noise.changes(key, ours[key], theirs[key]):
            effects[key] = changes
    return effects


def is_accepted(before: Snapshot, after: Snapshot, *, made_up: bool) -> bool:
    """Whether the operator got far enough with a new resource for its children, `after`, to be a standard.

    A value can pass the schema and still stop the operator: it names a Secret that is not there.
    """
    if not after.children or (after.refused and not before.refused):
        return False
    lost = before.kinds() - after.kinds()
    if lost and after.complaints - before.complaints:
        return False
    has_workloads = any(kind_for(key.group, key.kind).template for key in after.children)
    kept_workloads = not any(
        kind_for(key.group, key.kind).template for key in before.children if key.kind in lost
    )
    return is_complete(before, after, made_up=made_up) or (has_workloads and kept_workloads)


def is_complete(before: Snapshot, after: Snapshot, *, made_up: bool) -> bool:
    """Whether the children that `after` lacks are lacking on purpose, and not because the operator is stuck.

    That is believed of a switch or a removal. For a made-up value, the resource must say that all is well.
    """
    is_well = bool(before.conditions) and before.conditions <= after.conditions
    return not made_up or is_well or not before.kinds() - after.kinds()


def complaints_in(status: Any, path: str = "status") -> Iterator[str]:
    """The places in a status that speak of a failure."""
    if isinstance(status, dict) and {"type", "status"} <= status.keys():
        words = f"{status.get('reason', '')} {status.get('message', '')}"
        is_true, is_bad = status["status"] == "True", _FAILURE.search(str(status["type"]))
        if (is_true if is_bad else not is_true and _FAILURE.search(words)) and not is_passing(words):
            yield f"{path}.{status['type']}"
    elif isinstance(status, dict):
        for key, member in status.items():
            if isinstance(member, str) and member and _FAILURE.search(key) and not is_passing(member):
                yield f"{path}.{key}"
            else:
                yield from complaints_in(member, f"{path}.{key}")
    elif isinstance(status, list):
        for item in status:
            yield from complaints_in(item, path)
    elif isinstance(status, str) and _FAILURE.search(status) and not is_passing(status):
        yield path


def is_passing(message: str) -> bool:
    """Whether a failure is one that the next reconcile mends."""
    return bool(_PASSING.search(message))
