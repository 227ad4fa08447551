"""Bytes to manifests: the encoding, YAML or JSON, and Lists."""

import io
import json
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from trimtab.errors import InvalidInput
from trimtab.fields.objects import Object, dig
from trimtab.manifests.from_json import NotJson, json_documents
from trimtab.manifests.from_yaml import YamlReader
from trimtab.manifests.limits import MAX_BYTES, MIB, Unreadable

ENCRYPTED = "this is encrypted with SOPS. Decrypt it first: sops decrypt FILE | trimtab ... -f -"

_STARTS_AS_JSON = re.compile(r"\s*+\{")
_SLIPS = (
    (r" *\t\s*+(?:- |[\w./-]++:)", "this line is indented with a tab. YAML takes only spaces."),
    (r"[ -]*+(?:[\w./-]++:)?\xa0", "a no-break space, as web pages have, stands for a space. Replace it."),
    (r"```", "this is a Markdown fence. Remove it, and the one at the end."),
    (r"\s*+/[/*]", "JSON has no comments. Remove this one, or use YAML and #."),
)


class Located(NamedTuple):
    """A manifest and where it starts, as `FILE:LINE`."""

    manifest: Object
    place: str


def parse(data: bytes | str, source: str = "<input>") -> list[Object]:
    """The manifests that kubectl would read from YAML or JSON. `source` names the input in errors."""
    return [located.manifest for located in parse_located(data, source)]


def parse_located(data: bytes | str, source: str = "<input>") -> list[Located]:
    if len(data) > MAX_BYTES:
        raise InvalidInput(f"{source}: larger than {MAX_BYTES // MIB} MiB. Split it into several inputs.")
    text = ""
    try:
        text = _decode(data if isinstance(data, bytes) else data.encode(errors="surrogatepass"))
        return [Located(manifest, f"{source}:{line}") for line, manifest in _read(text)]
    except Unreadable as error:
        raise InvalidInput(f"{source}:{error.line}: {_slip(text, error.line) or error}") from None


def _slip(text: str, line: int) -> str | None:
    """A likelier cause than the parser's own, for a line that was pasted or typed by hand."""
    faulty = next(islice(io.StringIO(text), line - 1, None), "")
    return next((cause for pattern, cause in _SLIPS if re.match(pattern, faulty)), None)


def _decode(data: bytes) -> str:
    try:
        return data.decode(json.detect_encoding(data))  # PowerShell's `>` writes UTF-16
    except UnicodeDecodeError as error:
        # kubectl would put U+FFFD in its place and carry on, and so damage the value.
        line = 1 + error.object[: error.start].decode(error.encoding).count("\n")
        raise Unreadable(line, f"not valid {error.encoding.upper()}. Save the file as UTF-8.") from None


def _read(text: str) -> list[tuple[int, Object]]:
    if not _STARTS_AS_JSON.match(text):
        return _read_yaml(text)
    try:
        return [found for line, value in json_documents(text) for found in _unpack(value, line, {})]
    except NotJson as error:
        as_json = Unreadable(error.line, str(error))
    try:
        return _read_yaml(text)  # flow style, or JSON documents between `---`
    except Unreadable as as_yaml:
        raise max(as_json, as_yaml, key=lambda error: error.line) from None  # whichever got further


def _read_yaml(text: str) -> list[tuple[int, Object]]:
    reader = YamlReader()
    return [
        found for line, value in reader.documents(text) for found in _unpack(value, line, reader.item_lines)
    ]


def _unpack(
    value: Any, line: int, item_lines: Mapping[int, int], at: str = ""
) -> Iterator[tuple[int, Object]]:
    """The manifests in a document. To kubectl, whatever has `items` is a list of them."""
    if value is None and not at:
        return
    what = at.rstrip(".") or "this document"
    if not isinstance(value, dict):
        remedy = " Put --- between manifests, or use kind: List." if isinstance(value, list) else ""
        raise Unreadable(line, f"{what} is not a manifest, which is a map with apiVersion and kind.{remedy}")
    # The items of a List, and a file that is no manifest, would not show that they are encrypted.
    if dig(value, "sops", "mac") and ("items" in value or "kind" not in value):
        raise Unreadable(line, ENCRYPTED)
    for field in ("apiVersion", "kind"):
        if not value.get(field) or not isinstance(value[field], str):
            raise Unreadable(
                line, f"{what} has no {field}. Every manifest needs apiVersion and kind, as text."
            )
    if "items" not in value and value["kind"] != "List":
        yield line, value
        return
    items = value.get("items")
    if not isinstance(items, list | None):
        raise Unreadable(line, f"{at}items must be a list of manifests.")
    for index, item in enumerate(items or ()):
        item_line = item_lines.get(id(item), line)
        if isinstance(item, dict) and not item.get("apiVersion") and not item.get("kind"):
            # The API server leaves both out of the items of a RoleList and its like.
            item = {**item, "apiVersion": value["apiVersion"], "kind": value["kind"].removesuffix("List")}
        yield from _unpack(item, item_line, item_lines, f"{at}items[{index}].")
