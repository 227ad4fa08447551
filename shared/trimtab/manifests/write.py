"""Manifests to text that kubectl, and parsers of YAML 1.1 and 1.2, all read back the same."""

import re
from collections.abc import Iterable
from typing import Any

import orjson
import yaml

from trimtab.fields.objects import Object
from trimtab.manifests.scalars import resolve

_UNFOLDED = 2**30
_OTHER_LINE_BREAKS = re.compile("[\r\x85\u2028\u2029]")
_CONTROLS_BEYOND_JSONS = re.compile("[\x7f-\x9f]")  # JSON lets them stand, and a terminal acts on them


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    # PyYAML quotes what it would misread itself, and drops the block style where that cannot hold the text.
    style = "|" if "\n" in text else None
    if _OTHER_LINE_BREAKS.search(text) or text.lstrip("\n").startswith("\t") or resolve(text) is not text:
        style = '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def to_yaml(objects: Iterable[Object]) -> str:
    """One document for each object, keys in their own order."""
    return "---\n".join(
        yaml.dump(obj, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=_UNFOLDED)
        for obj in objects
    )


def to_json(value: object) -> str:
    text = orjson.dumps(value, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE).decode()
    return _CONTROLS_BEYOND_JSONS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
