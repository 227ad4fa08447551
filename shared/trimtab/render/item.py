"""One entry of a Render's resources, with all that planning needs to know of it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from trimtab import names
from trimtab.child.generated import generated_keys
from trimtab.child.model import Child, Owner, child_of
from trimtab.child.policy import Policy, policy_of
from trimtab.child.readiness import MAX_REPORTED_BYTES, criteria_of
from trimtab.errors import InvalidInput
from trimtab.fields.encoding import dumps, loads
from trimtab.fields.objects import Key, Object, annotations_of, dig
from trimtab.fields.paths import Path, with_value
from trimtab.fields.times import newest
from trimtab.kinds import kind_for
from trimtab.kinds.sources import sources_of
from trimtab.kinds.stamps import stamped
from trimtab.names import ReleaseType
from trimtab.normal import is_namespaced
from trimtab.render.sealing import Keyring

_NO_KEY = Keyring()
_FOREIGN_HOOKS = ("helm.sh/hook", "argocd.argoproj.io/hook")
_EVENTS_OF_A_RELEASE = {"crd-install", "pre-install", "pre-upgrade", "post-install", "post-upgrade"}
_EVENTS_OF_A_RELEASE |= {"presync", "sync", "postsync"}


class Rank(NamedTuple):
    """The order of writing. Pruning goes the other way."""

    wave: int
    stage: int

    @classmethod
    def of(cls, key: Key, wave: int) -> "Rank":
        return cls(wave, kind_for(key.group, key.kind).stage)


@dataclass(frozen=True, slots=True)
class Item:
    key: Key
    api_version: str
    rank: Rank
    text: bytes = field(repr=False)
    """Its manifest and its form, as JSON: a fifth of the memory of the dicts."""
    keep: bool = True
    """It stays when it is dropped."""
    confirm: bool = False
    """Pruning it needs approval."""
    shared: bool = False
    uses: Sequence[Key] = ()
    """The config that its pods read."""
    scales: Sequence[tuple[Key, Path]] = ()
    """The fields of other objects that it takes over."""
    needs_finalizer: bool = False
    run_on: frozenset[str] | None = None
    """For a hook: the types of release in which it runs. It is not kept true in between."""
    problem: str = ""
    """Why it cannot be used. Only a write that got past the webhook stores such an item."""

    @property
    def manifest(self) -> Object:
        manifest: Object = loads(self.text)[0]
        return manifest

    @property
    def form(self) -> Object:
        form: Object = loads(self.text)[1]
        return form

    @property
    def pair(self) -> tuple[Object, Object]:
        manifest, form = loads(self.text)
        return manifest, form

    @property
    def is_never_run(self) -> bool:
        return self.run_on == frozenset()

    def child(self, owner: Owner, keyring: Keyring = _NO_KEY) -> Child:
        """Raises InvalidInput if the item has a problem, or holds sealed values that this key does not open."""
        if self.problem:
            raise InvalidInput(self.problem)
        manifest, form = (keyring.open(each, owner.namespace) for each in self.pair)
        return child_of(owner, manifest, form, namespaced=bool(self.key.namespace), key=keyring.key)

    def restarted(self, time: str) -> "Item":
        """This item with a restart stamp on its pod template, if it has pods that a restart is for."""
        kind, (manifest, form) = kind_for(*self.key[:2]), self.pair
        if not kind.template or kind.runs_once or not (template := dig(form, *kind.template)):
            return self
        stamp = newest(annotations_of(template).get(names.RESTARTED_AT), time)
        form = with_value(form, kind.template, stamped(template, {names.RESTARTED_AT: stamp}))
        return replace(self, text=_text_of(manifest, form))


def item_of(key: Key, manifest: Object, form: Object, home: str) -> Item:
    """`home` is the Render's namespace."""
    bare = Item(key, form["apiVersion"], Rank.of(key, 0), _text_of(manifest, form))
    kind = kind_for(key.group, key.kind)
    try:
        policy, run_on = policy_of(form), run_on_of(form)
        sources = sources_of(dig(form, *kind.template), key.namespace) if kind.template else ()
        claims = kind.claims(form) if kind.claims else ()
        return replace(
            bare,
            rank=Rank.of(key, wave_of(form)),
            keep=not (policy.prune or policy.confirms_prune) or run_on == frozenset(),
            confirm=policy.confirms_prune,
            shared=policy.shared,
            uses=tuple(dict.fromkeys(source.object for source in sources)),
            scales=tuple((target._replace(namespace=key.namespace), path) for target, path in claims),
            run_on=run_on,
            needs_finalizer=policy.prune and _is_beyond_collection(key, form, policy, home),
        )
    except InvalidInput as error:
        return replace(bare, problem=str(error))
    except (AttributeError, TypeError):
        return replace(bare, problem="its normalized form was not written by the webhook. Apply it again.")


def check_form(form: Object) -> None:
    """Raises InvalidInput for an annotation that cannot be followed."""
    for read in (policy_of, wave_of, run_on_of, criteria_of, generated_keys):
        read(form)


def reported_bytes(manifest: Object) -> int:
    """The most that its values add to status."""
    return MAX_REPORTED_BYTES if names.REPORT in annotations_of(manifest) else 0


def wave_of(manifest: Object) -> int:
    text = annotations_of(manifest).get(names.WAVE, "0")
    if not isinstance(text, str) or not re.fullmatch(r"\s*[-+]?[0-9]{1,10}\s*", text):
        raise InvalidInput(
            f'annotation {names.WAVE} is {str(text)[:60]!r}. Write a whole number in quotes, such as "1" or "-5".'
        )
    return int(text)


def run_on_of(manifest: Object) -> frozenset[str] | None:
    """The types of release in which a hook runs, or None for a child that is no hook."""
    annotations = annotations_of(manifest)
    if (text := annotations.get(names.RUN_ON)) is None:
        # Another tool's hook for a test or a deletion would do harm at an install, so it is never run.
        events = frozenset().union(*(_words(annotations.get(name) or "") for name in _FOREIGN_HOOKS))
        return frozenset() if events and events.isdisjoint(_EVENTS_OF_A_RELEASE) else None
    if unknown := _words(text) - set(ReleaseType):
        raise InvalidInput(
            f"annotation {names.RUN_ON} names {min(unknown)[:60]!r}. "
            f"List some of {', '.join(ReleaseType)}, with commas between."
        )
    return _words(text)


def _words(text: object) -> frozenset[str]:
    return frozenset(word.strip().lower() for word in str(text).split(",")) - {""}


def _text_of(manifest: Object, form: Object) -> bytes:
    """Sorted, so that equal items have equal texts. Copied, because orjson hands out its whole buffer."""
    return bytes(memoryview(dumps([manifest, form], sort_keys=True)))


def is_identified(item: object) -> bool:
    """Whether an item says which object it is. Anyone who gets round the webhook can store one that does not."""
    required = (dig(item, "apiVersion"), dig(item, "kind"), dig(item, "metadata", "name"))
    return (
        all(isinstance(value, str) and value for value in required)
        and isinstance(dig(item, "metadata", "namespace") or "", str)
        and all(isinstance(dig(item, "metadata", name) or {}, dict) for name in ("annotations", "labels"))
    )


def _is_beyond_collection(key: Key, form: Object, policy: Policy, home: str) -> bool:
    """Whether its removal cannot be left to the garbage collector, which has no gate and no order."""
    is_out_of_reach = key.namespace != home or policy.shared or form["metadata"].get("ownerReferences")
    is_out_of_reach = is_out_of_reach or names.YIELD_TO_HELM in annotations_of(form)
    is_custom = is_namespaced(key.group, key.kind) is None  # it may own claims, or need its operator to go
    return bool(is_out_of_reach or is_custom or dig(form, "spec", "volumeClaimTemplates"))
