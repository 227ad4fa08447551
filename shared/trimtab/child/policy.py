"""What the annotations on one resource ask of the controller."""

from dataclasses import dataclass
from enum import StrEnum

from trimtab import names
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Object, annotations_of, dig
from trimtab.fields.paths import Path, parse_path
from trimtab.kinds import kind_of
from trimtab.names import UpdatePolicy

ANNOTATIONS = (names.UPDATE, names.SHARED, names.PRUNE, names.YIELD_TO_HELM, names.IGNORE, names.ADDED_FIELDS)

CONFIRM = "confirm"

_MANAGER = "manager:"
_IDENTITY = {("apiVersion",), ("kind",), ("metadata",), ("metadata", "name"), ("metadata", "namespace")}


class AddedFields(StrEnum):
    """The values of `trimtab.dev/added-fields`."""

    KEEP = "Keep"
    REMOVE = "Remove"


@dataclass(frozen=True, slots=True)
class Policy:
    update: UpdatePolicy
    shared: bool
    prune: bool
    """Whether it goes with its Render."""
    confirms_prune: bool
    """It stays when its Render goes, and is pruned only once someone has approved that."""
    ignored_paths: tuple[Path, ...]
    ignored_managers: frozenset[str]
    added_fields: AddedFields | None = None
    """None: it depends on who added what."""


def policy_of(manifest: Object) -> Policy:
    """Raises InvalidInput for a value that it does not know: a misspelt `prune` must not read as yes."""
    annotations = annotations_of(manifest)
    lines = [line.strip() for line in _text(annotations, names.IGNORE, "").splitlines() if line.strip()]
    prune = _choice(annotations, names.PRUNE, ("true", "false", CONFIRM), _default_prune(manifest))
    return Policy(
        update=UpdatePolicy(_choice(annotations, names.UPDATE, tuple(UpdatePolicy), UpdatePolicy.IN_PLACE)),
        shared=_choice(annotations, names.SHARED, ("true", "false"), "false") == "true",
        prune=prune == "true",
        confirms_prune=prune == CONFIRM,
        ignored_paths=tuple(_ignored_path(line) for line in lines if not line.startswith(_MANAGER)),
        ignored_managers=frozenset(_ignored_manager(line) for line in lines if line.startswith(_MANAGER)),
        added_fields=_added_fields(annotations),
    )


def is_shared(obj: Object) -> bool:
    return bool(dig(obj, "metadata", "annotations", names.SHARED) == "true")


def is_create_only(obj: Object) -> bool:
    return annotations_of(obj).get(names.UPDATE) == UpdatePolicy.CREATE_ONLY


def may_prune(live: Object) -> bool:
    """Read from the live object, since a dropped one has no manifest. Anything but a clear yes is a no."""
    is_allowed = annotations_of(live).get(names.PRUNE, _default_prune(live)) == "true"
    return is_allowed and not is_back_with_helm(live, live)


def is_back_with_helm(manifest: Object, live: Object) -> bool:
    """A rollback to before the Render claims it for Helm, then deletes the Render. It must not go along."""
    return names.YIELD_TO_HELM in annotations_of(manifest) and names.HELM_RELEASE in annotations_of(live)


def _added_fields(annotations: Object) -> AddedFields | None:
    if annotations.get(names.ADDED_FIELDS) is None:
        return None
    return AddedFields(_choice(annotations, names.ADDED_FIELDS, tuple(AddedFields), ""))


def _default_prune(obj: Object) -> str:
    """What exists nowhere else is kept: the content of a volume, or a generated password."""
    return "false" if kind_of(obj).precious or names.GENERATE in annotations_of(obj) else "true"


def _text(annotations: Object, key: str, default: str) -> str:
    value = annotations.get(key)
    if value is not None and not isinstance(value, str):
        raise InvalidInput(f"annotation {key} must be text. Put its value in quotes.")
    return default if value is None else value


def _choice(annotations: Object, key: str, choices: tuple[str, ...], default: str) -> str:
    value = _text(annotations, key, default)
    if value not in choices:
        allowed = ", ".join(f'"{choice}"' for choice in choices)
        raise InvalidInput(f"annotation {key} is {value[:60]!r}. Use one of {allowed}.")
    return value


def _ignored_path(line: str) -> Path:
    try:
        path = parse_path(line)
    except InvalidInput as error:
        raise InvalidInput(f"annotation {names.IGNORE}: {error}") from None
    if path in _IDENTITY:
        raise InvalidInput(f"annotation {names.IGNORE}: {line} identifies the object. Name a field below it.")
    return path


def _ignored_manager(line: str) -> str:
    manager = line.removeprefix(_MANAGER).strip()
    if not manager:
        raise InvalidInput(f"annotation {names.IGNORE}: {_MANAGER} names nobody. Write {_MANAGER}NAME.")
    return manager
