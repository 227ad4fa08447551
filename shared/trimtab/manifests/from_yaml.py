"""YAML text to JSON values.

libyaml does the syntax. The values are built here, from its events, because PyYAML's own loader reads scalars
and merge keys differently from kubectl, and bounds neither nesting nor aliases.
"""

import base64
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from trimtab.fields.objects import Object, clone
from trimtab.manifests import limits
from trimtab.manifests.limits import Unreadable
from trimtab.manifests.scalars import Scalar, as_key, as_sent, resolve

_SEPARATOR = re.compile(r"^---[ \t]*+(?:#.*)?\r?\n", re.MULTILINE)
_TAG = "tag:yaml.org,2002:"
_TAGGED: dict[str, tuple[type, ...]] = {
    f"{_TAG}null": (type(None),),
    f"{_TAG}bool": (bool,),
    f"{_TAG}int": (int,),
    f"{_TAG}float": (int, float),
}
_VALUE_COST = 16  # what an aliased value counts for beyond its text, so that empty ones are not free
_ITEM_DEPTH = 2  # of an item of a List


class _Anchor(NamedTuple):
    value: Any
    cost: int
    height: int


class YamlReader:
    """Reads one input. The limits hold across its documents; anchors do not."""

    def __init__(self) -> None:
        self.item_lines: dict[int, int] = {}
        """For the latest document: where each map that may be an item of a List starts, by its `id`."""
        self._events: Iterator[Any] = iter(())
        self._anchors: dict[str, _Anchor] = {}
        self._first_line = 1
        self._values = 0
        self._cost = 0
        self._alias_cost = 0
        self._deepest = 0

    def documents(self, text: str) -> Iterator[tuple[int, Any]]:
        """Each document, with the line that it starts on."""
        # kubectl cuts the text at separators before it parses, and ends the last line if nothing does. So a
        # byte order mark may start any document, and a block scalar at the very end keeps a newline.
        text = text if text.endswith("\n") else text + "\n"
        start = 0
        for separator in _SEPARATOR.finditer(text):
            if separator.start() > start:
                yield from self._parse(text[start : separator.start()])
            self._first_line += text.count("\n", start, separator.end())
            start = separator.end()
        yield from self._parse(text[start:])

    def _parse(self, text: str) -> Iterator[tuple[int, Any]]:
        data = text.encode()
        self._events = yaml.parse(data, Loader=yaml.CSafeLoader)
        try:
            for event in self._events:
                if isinstance(event, yaml.DocumentStartEvent):
                    self._anchors, self.item_lines = {}, {}
                    root = next(self._events)
                    yield self._line(root), self._value(root, 0)
                elif isinstance(event, yaml.StreamStartEvent):
                    self._count(event)  # documents that hold only comments take time too
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except yaml.reader.ReaderError as error:
            line = self._first_line + data.count(b"\n", 0, error.position)
            raise Unreadable(line, "a control character is not allowed here. Remove it.") from None

    def _syntax_error(self, error: yaml.MarkedYAMLError) -> Unreadable:
        line = self._first_line + (error.problem_mark.line if error.problem_mark else 0)
        if "nesting depth" in str(error.problem):  # libyaml reads ahead, and can meet its own limit first
            return Unreadable(line, limits.TOO_DEEP)
        if error.context_mark and "simple key" in str(error.context):  # noticed only on a later line
            cause = "not valid YAML: a key needs a colon and a space after it, and text needs indenting."
            return Unreadable(self._first_line + error.context_mark.line, cause)
        cause = f"not valid YAML: {error.problem}"
        if error.context and error.context_mark:
            cause += f" {error.context} that starts on line {self._first_line + error.context_mark.line}"
        return Unreadable(line, f"{cause}. Check the quotes and the indentation, which must be spaces.")

    def _line(self, event: Any) -> int:
        return self._first_line + int(event.start_mark.line)

    def _count(self, event: Any) -> None:
        self._values += 1
        if self._values > limits.MAX_VALUES:
            raise Unreadable(self._line(event), limits.TOO_MANY)

    def _value(self, event: Any, depth: int) -> Any:
        self._count(event)
        value = self._node(event, depth)
        if isinstance(value, bool) or not isinstance(value, int | float):
            return value
        if not math.isfinite(value):
            raise Unreadable(self._line(event), "JSON has no infinity and no NaN. Quote it if it is text.")
        return as_sent(value)

    def _node(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        cost_before, deepest_before, self._deepest = self._cost, self._deepest, depth
        self._cost += _VALUE_COST
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            self._cost += len(event.value)
            value = self._scalar(event)
        elif depth >= limits.MAX_DEPTH:
            raise Unreadable(self._line(event), limits.TOO_DEEP)
        else:
            self._deepest = depth + 1
            is_map = isinstance(event, yaml.MappingStartEvent)
            value = self._map(depth + 1) if is_map else self._list(depth + 1)
            if is_map and depth == _ITEM_DEPTH:
                self.item_lines[id(value)] = self._line(event)
        if event.anchor is not None:
            self._anchors[event.anchor] = _Anchor(value, self._cost - cost_before, self._deepest - depth)
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _alias(self, event: Any, depth: int) -> Any:
        anchor = self._anchors.get(event.anchor)
        if anchor is None:
            cause = "an alias needs a finished anchor earlier in its document. Quote text that starts with *."
            raise Unreadable(self._line(event), cause)
        self._cost += anchor.cost
        self._alias_cost += anchor.cost
        self._deepest = max(self._deepest, depth + anchor.height)
        if self._alias_cost > limits.MAX_ALIAS_BYTES:
            raise Unreadable(self._line(event), limits.TOO_ALIASED)
        if self._deepest > limits.MAX_DEPTH:
            raise Unreadable(self._line(event), limits.TOO_DEEP)
        return clone(anchor.value) if anchor.height else anchor.value

    def _list(self, depth: int) -> list[Any]:
        items = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.append(self._value(event, depth))
        return items

    def _map(self, depth: int) -> Object:
        # As in kubectl the later entry wins, be it a repeated key or a merge that follows a key.
        fields: Object = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key = self._node(event, depth)
            if key is None or isinstance(key, dict | list):
                cause = "a key must be text. Quote it, or if this is a {{ template }}, render it first."
                raise Unreadable(self._line(event), cause)
            value = self._value(next(self._events), depth)
            if key == "<<" and isinstance(event, yaml.ScalarEvent) and _is_merge(event):
                for merged in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(merged, dict):
                        raise Unreadable(self._line(event), "<< merges only a map or a list of maps.")
                    fields.update(merged)
            else:
                fields[as_key(key)] = value
        return fields

    def _scalar(self, event: Any) -> Scalar:
        text: str = event.value
        if event.tag is None:
            return text if event.style else resolve(text)
        if event.tag == f"{_TAG}binary":
            try:
                return base64.b64decode("".join(text.split()), validate=True).decode()
            except ValueError:
                cause = "!!binary must be the base64 of UTF-8 text. For other bytes, drop the tag."
                raise Unreadable(self._line(event), cause) from None
        if event.tag not in _TAGGED:
            return text
        value = resolve(text)
        if type(value) not in _TAGGED[event.tag]:
            raise Unreadable(
                self._line(event), f"not a valid !!{event.tag.removeprefix(_TAG)}. Drop the tag."
            )
        return value


def _is_merge(event: yaml.ScalarEvent) -> bool:
    return event.tag == f"{_TAG}merge" or (event.tag is None and not event.style)
