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
from trimtab.fields.paths import Path
from trimtab.kinds import kind_for
from trimtab.kinds.sources import sources_of
from trimtab.normal import is_namespaced
from trimtab.render.hooks import is_never_run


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
    shared: bool = False
    uses: Sequence[Key] = ()
    """The config that its pods read."""
    scales: Sequence[tuple[Key, Path]] = ()
    """The fields of other objects that it takes over."""
    needs_finalizer: bool = False
    is_never_run: bool = False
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

    def child(self, owner: Owner, digest_key: bytes = b"") -> Child:
        if self.problem:
            raise InvalidInput(self.problem)
        manifest, form = loads(self.text)
        return child_of(owner, manifest, form, namespaced=bool(self.key.namespace), key=digest_key)


def item_of(key: Key, manifest: Object, form: Object, home: str) -> Item:
    """`home` is the Render's namespace."""
    # Copied, because orjson hands out its whole buffer, which can be several times the text.
    bare = Item(key, form["apiVersion"], Rank.of(key, 0), bytes(memoryview(dumps([manifest, form]))))
    kind = kind_for(key.group, key.kind)
    try:
        policy = policy_of(form)
        sources = sources_of(dig(form, *kind.template), key.namespace) if kind.template else ()
        claims = kind.claims(form) if kind.claims else ()
        return replace(
            bare,
            rank=Rank.of(key, wave_of(form)),
            keep=not policy.prune,
            shared=policy.shared,
            uses=tuple(dict.fromkeys(source.object for source in sources)),
            scales=tuple((target._replace(namespace=key.namespace), path) for target, path in claims),
            is_never_run=is_never_run(form),
            needs_finalizer=policy.prune and _is_beyond_collection(key, form, policy, home),
        )
    except InvalidInput as error:
        return replace(bare, problem=str(error))
    except (AttributeError, TypeError):
        return replace(bare, problem="its normalized form was not written by the webhook. Apply it again.")


def check_form(form: Object) -> None:
    """Raises InvalidInput for an annotation that cannot be followed."""
    for read in (policy_of, wave_of, criteria_of, generated_keys):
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
