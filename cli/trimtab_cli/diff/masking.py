"""Which values of a change may be shown."""

from typing import Any

from trimtab import names
from trimtab.fields.changes import Change
from trimtab.fields.objects import Key, dig
from trimtab.fields.paths import Path
from trimtab.kinds import kind_for

HIDDEN = "(hidden)"

# One holds a whole manifest. The others, made offline and so with no key, would let a guess be tested.
_NEVER_SHOWN = (names.LAST_APPLIED, names.CONFIG_DIGEST, names.EXTERNAL_CONFIG_DIGEST)
# Not annotations: deployment tools keep copies of the whole Secret in them.
_SHOWN_OF_A_SECRET: tuple[Path, ...] = (("type",), ("immutable",), ("metadata", "labels"))
_SECRET_FIELDS = ("data", "stringData")


def visible(key: Key, change: Change) -> tuple[Any, Any]:
    """The values before and after. That one of them is absent is no secret."""
    if _is_secret(key, change.path):
        return None if change.before is None else HIDDEN, None if change.after is None else HIDDEN
    return _masked(change.before), _masked(change.after)


def _is_secret(key: Key, path: Path) -> bool:
    if kind_for(key.group, key.kind).secret:
        return not any(path[: len(shown)] == shown for shown in _SHOWN_OF_A_SECRET)
    # Deeper in an object, these fields are those of a manifest that it embeds, which may be a Secret.
    return any(segment in _NEVER_SHOWN for segment in path) or any(
        segment in _SECRET_FIELDS for segment in path[2:]
    )


def _masked(value: Any) -> Any:
    if isinstance(value, list):
        return [_masked(item) for item in value]
    if not isinstance(value, dict):
        return value
    hidden = (*_NEVER_SHOWN, *_SECRET_FIELDS) if dig(value, "kind") == "Secret" else _NEVER_SHOWN
    return {field: HIDDEN if field in hidden else _masked(member) for field, member in value.items()}
