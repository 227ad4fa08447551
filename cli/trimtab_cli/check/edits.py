"""The edits that a schema allows on a resource."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from random import Random
from typing import Any, TypeAlias

from trimtab.errors import InvalidInput
from trimtab.fields.objects import Object, clone
from trimtab.fields.paths import Every, format_path
from trimtab_cli.check.findings import level_of
from trimtab_cli.check.values import schema_of, values_for
from trimtab_cli.report.accepted import is_within

Pointer: TypeAlias = tuple[str | int, ...]

_NOT_THE_AUTHORS = ("apiVersion", "kind", "metadata", "status")
_NO_RULES = ("description", "properties", "items", "additionalProperties", "required", "example", "title")
_TELLING = re.compile(r"(?i)(replicas|instances|\.size|image|cpu|memory)$")
_MOST_CANDIDATES = 12
_MOST_ENUM_VALUES = 4


@dataclass(frozen=True)
class Field:
    pointer: Pointer
    name: str
    """Its path in the schema, such as `spec.env[*].value`."""
    schema: Object
    required: bool = False

    def members(self, value: Any) -> Iterator["Field"]:
        """The fields directly inside it. The first member of a list or a map stands for all."""
        schema = self.schema
        if not schema.keys() & {"properties", "items", "additionalProperties"}:
            schema = schema_of(value)
        if properties := schema.get("properties"):
            for key, member in properties.items():
                if self.pointer or key not in _NOT_THE_AUTHORS:
                    step = format_path(("_", key))[1:]
                    name = f"{self.name}{step}".removeprefix(".")
                    yield Field((*self.pointer, key), name, member, key in schema.get("required", ()))
        elif isinstance(member := schema.get("items") or schema.get("additionalProperties"), dict):
            first = 0 if "items" in schema else next(iter(value if isinstance(value, dict) else ()), "")
            yield Field((*self.pointer, first), self.name + format_path((Every.ITEM,)), member, True)

    @property
    def label(self) -> str:
        """What reports call it. A member of a list or a map goes by the name of the whole."""
        return self.name.removesuffix("[*]")

    @property
    def is_item(self) -> bool:
        return self.name.endswith("[*]")

    @property
    def is_scalar(self) -> bool:
        is_open = "type" not in self.schema and self.schema.get("x-kubernetes-preserve-unknown-fields")
        return self.schema.get("type") not in ("object", "array") and not is_open


@dataclass(frozen=True)
class Edit:
    field: Field
    value: Any
    """None takes the field away."""

    @property
    def is_made_up(self) -> bool:
        """Whether the value may name something that does not exist, or mean nothing to the operator."""
        return not (self.value is None or isinstance(self.value, bool) or "enum" in self.field.schema)


def root_of(schema: Object) -> Field:
    return Field((), "", schema)


def field_names(field: Field, value: Any) -> Iterator[str]:
    """Every field below this one. A list or a map is one field, apart from the fields of its members."""
    for member in field.members(value):
        if not member.is_item and (field.pointer or member.is_scalar or member.name != "spec"):
            yield member.name
        yield from field_names(member, value_at(value, member.pointer[-1:]))


def simple_fields(schema: Object, resource: Object) -> list[Field]:
    """The scalars that a resource sets, and those beside them at the top. The likeliest to show come first."""

    def scalars(parent: Field) -> Iterator[Field]:
        for field in parent.members(value_at(resource, parent.pointer)):
            is_set = value_at(resource, field.pointer) is not None
            if field.is_scalar and (is_set or level_of(field.name) == 1):
                yield field
            elif is_set:
                yield from scalars(field)

    def unlikeliness(field: Field) -> tuple[bool, bool, int]:
        is_set = value_at(resource, field.pointer) is not None
        return not _TELLING.search(field.name), not is_set, level_of(field.name)

    return sorted(scalars(root_of(schema)), key=unlikeliness)


def changed_fields(old: Object, new: Object) -> list[str]:
    """The fields that a schema adds or alters. Of a new object, only those directly inside it are listed too."""

    def rules(field: Field) -> Object:
        return {key: value for key, value in field.schema.items() if key not in _NO_RULES}

    def changes(before: Field, after: Field) -> Iterator[str]:
        known = {field.name: field for field in before.members(None)}
        for field in after.members(None):
            if (was := known.get(field.name)) is None:
                yield from (
                    name for name in field_names(field, None) if level_of(name) <= level_of(field.name) + 1
                )
            else:
                yield from changes(was, field)
            if was is None or rules(was) != rules(field) or was.required != field.required:
                yield field.label

    return [name for name in dict.fromkeys(changes(root_of(old), root_of(new))) if name != "spec"]


def resolve(asked: str, known: Sequence[str]) -> str:
    """The field that `--field` means. It may leave out `spec.` and `[*]`."""
    for name in (asked.removeprefix("."), f"spec.{asked.removeprefix('.')}"):
        if name and any(is_within(each, name) for each in known):
            return name
    close = get_close_matches(asked, known, 1) or [each for each in known if each.endswith(f".{asked}")]
    hint = f"Did you mean {close[0]}?" if close else "Write it like spec.template.image."
    raise InvalidInput(f"no sample has a field {asked!r} in its schema. {hint}")


def choices(field: Field, resource: Object, random: Random, *, may_remove: bool) -> Iterator[list[Edit]]:
    """Each choice is one thing to try with the field, as edits of which the first valid one will do."""
    present = value_at(resource, field.pointer)
    name = ".".join(step for step in field.pointer[-2:] if isinstance(step, str))
    default = field.schema.get("default") if field.is_scalar else None
    values = values_for(name, field.schema, default if present is None else present, random)
    if "enum" in field.schema or field.schema.get("type") == "boolean":
        yield from ([Edit(field, value)] for value in islice(values, _MOST_ENUM_VALUES))
    elif edits := [Edit(field, value) for value in islice(values, _MOST_CANDIDATES)]:
        yield edits
    if may_remove and present is not None and not field.required and field.name != "spec":
        yield [Edit(field, None)]


def value_at(value: Any, pointer: Pointer) -> Any:
    for step in pointer:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return None
    return value


def edited(resource: Object, edits: Iterable[Edit]) -> Object:
    resource = clone(resource)
    for edit in edits:
        parent, last = value_at(resource, edit.field.pointer[:-1]), edit.field.pointer[-1]
        if edit.value is None:
            del parent[last]
        else:
            parent[last] = clone(edit.value)
    return resource


def merge_patch(before: Object, after: Object, stored: Any = None) -> Object:
    """`stored` is `before` with the server's defaults. A new object replaces its default, as on creation."""
    patch: Object = dict.fromkeys(before.keys() - after.keys())
    for key, value in after.items():
        filled = value_at(stored, (key,))
        if isinstance(value, dict) and isinstance(before.get(key), dict):
            if inner := merge_patch(before[key], value, filled):
                patch[key] = inner
        elif isinstance(value, dict) and isinstance(filled, dict):
            patch[key] = merge_patch(filled, value)
        elif value != before.get(key):
            patch[key] = value
    return patch


def compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
