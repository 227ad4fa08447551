"""Which values of a change may be shown."""

from typing import Any, TypeAlias

from trimtab import names
from trimtab.fields.changes import Change
from trimtab.fields.objects import Object, dig
from trimtab.fields.paths import Named, Path, Segment, name_of
from trimtab.render.storage import PACKED_FORMS, PACKED_RESOURCES

HIDDEN = "(hidden)"

# Some hold whole manifests. The digests, made offline and so with no key, would let a guess be tested.
_NEVER_SHOWN = (
    names.LAST_APPLIED,
    names.CONFIG_DIGEST,
    names.EXTERNAL_CONFIG_DIGEST,
    PACKED_RESOURCES,
    PACKED_FORMS,
)
# Not annotations: deployment tools keep copies of the whole Secret in them.
_SHOWN_OF_A_SECRET: tuple[Path, ...] = (
    ("type",),
    ("immutable",),
    ("name",),
    ("namespace",),
    ("metadata", "labels"),
    ("metadata", "name"),
)
_OF_ANY_SECRET = ("apiVersion", "kind", "name", "namespace", "type", "immutable")  # or of a reference to one
_SECRET_FIELDS = ("data", "stringData")

_Secrets: TypeAlias = "dict[Segment, _Secrets] | None"
"""The ways to the Secrets that a value embeds, by each segment that can name a step. None is a Secret."""


class Mask:
    """Made from an object before and after. A Secret can stand anywhere in it, as in a Render inside a Render."""

    def __init__(self, *versions: Object | None) -> None:
        self._secrets = [_secrets_in(version) for version in versions if version]

    def visible(self, change: Change) -> tuple[Any, Any]:
        """The values before and after. That one of them is absent is no secret."""
        path = change.path
        # Deeper in an object, these fields are those of a manifest that it embeds, which may be a Secret.
        is_suspect = any(it in _NEVER_SHOWN for it in path) or any(it in _SECRET_FIELDS for it in path[2:])
        if is_suspect or any(_is_in_secret(secrets, path) for secrets in self._secrets):
            return None if change.before is None else HIDDEN, None if change.after is None else HIDDEN
        return _masked(change.before), _masked(change.after)


def _secrets_in(value: Any) -> _Secrets:
    if dig(value, "kind") == "Secret":
        return None
    members = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    found: dict[Segment, _Secrets] = {}
    for segment, member in members:
        if isinstance(member, dict | list) and (below := _secrets_in(member)) != {}:
            found[segment] = below
            if isinstance(value, list) and (name := name_of(member)) is not None:
                found[Named(name)] = below
    return found


def _is_in_secret(secrets: _Secrets, path: Path) -> bool:
    for depth, segment in enumerate(path):
        if secrets is None:
            return not any(path[depth : depth + len(shown)] == shown for shown in _SHOWN_OF_A_SECRET)
        secrets = secrets.get(segment, {})
    return False


def _masked(value: Any) -> Any:
    if isinstance(value, list):
        return [_masked(item) for item in value]
    if not isinstance(value, dict):
        return value
    if dig(value, "kind") == "Secret":
        metadata = {field: dig(value, "metadata", field) for field in ("namespace", "name", "labels")}
        shown = {field: value[field] if field in _OF_ANY_SECRET else HIDDEN for field in value}
        return shown | (
            {"metadata": {field: it for field, it in metadata.items() if it}} if "metadata" in value else {}
        )
    return {field: HIDDEN if field in _NEVER_SHOWN else _masked(member) for field, member in value.items()}
