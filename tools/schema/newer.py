"""`python -m tools.schema.newer FOLDER` writes what a Kubernetes that cannot be run here adds to the table.

FOLDER holds the Go module k8s.io/api, and is named as Go's module cache names it: `api@v0.37.3`. A field's Go type
and JSON tag say what a server would have shown: whether its zero value is dropped, kept or always there.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import orjson

from tools.schema.openapi import SPECIAL
from tools.schema.table import text_of
from trimtab.fields.objects import Object
from trimtab.normal.schema import NEWER, TABLE

_SCALARS = {
    "string": "string",
    "bool": "bool",
    "int32": "int",
    "int64": "int",
    "int": "int",
    "[]byte": "bytes",
}
_FOREIGN = {
    **SPECIAL,
    "core.v1.ResourceList": "{}milli",  # rounded by its defaulter
    "meta.v1.GroupResource": "any",  # of another module, and not in the table
    "pkg.types.UID": "string",
    "pkg.types.NodeName": "string",
}
_UNMARKED = ("[]", "{}", "bytes", "time", "microtime", "any")

_IMPORT = re.compile(r'^(?:import |\t)(?:(\w+) )?"(k8s\.io/[^"]+)"', re.MULTILINE)
_STRUCT = re.compile(r"^type (\w+) struct ?\{(?:\}|(.*?)^\})", re.MULTILINE | re.DOTALL)
_ALIAS = re.compile(r"^type (\w+) (?:= )?(?!struct)(\S+)", re.MULTILINE)
_FIELD = re.compile(r'^\t(?:\w+ +)?([^\s/]+) +`[^`]*?json:"([^"]*)"', re.MULTILINE)
_KIND = re.compile(r"^// \+genclient$(.*?)^type (\w+) ", re.MULTILINE | re.DOTALL)


@dataclass
class _Source:
    """A type is known by the table's name for it, such as `apps.v1.Deployment`."""

    kinds: Object = field(default_factory=dict)
    structs: dict[str, list[tuple[str, str]]] = field(
        default_factory=dict
    )  # of each field, its type and its tag
    aliases: dict[str, str] = field(default_factory=dict)

    def add(self, file: Path) -> None:
        text, package = file.read_text(), ".".join(file.parts[-3:-1])
        imports = {name or path.split("/")[-1]: path.split("/")[-2:] for name, path in _IMPORT.findall(text)}

        def qualified(go_type: str) -> str:
            go_type = re.sub(r"map\[[\w.]+\]", "{}", go_type)
            inner = go_type.lstrip("*[]{}")
            alias, _, name = inner.rpartition(".")
            home = ".".join(imports[alias]) if alias else package
            return go_type.removesuffix(inner) + (name if name.islower() else f"{home}.{name}")

        self.aliases |= {f"{package}.{name}": qualified(meaning) for name, meaning in _ALIAS.findall(text)}
        for name, body in _STRUCT.findall(text):
            self.structs[f"{package}.{name}"] = [(qualified(it), tag) for it, tag in _FIELD.findall(body)]
        for markers, kind in _KIND.findall(text):
            is_stored = not re.search("onlyVerbs|noVerbs", markers) and kind != "ComponentStatus"
            if is_stored and re.fullmatch(r"v\d+", file.parent.name):
                (group,) = re.findall(r'GroupName = "(.*)"', file.with_name("register.go").read_text())
                api_version = f"{group}/{file.parent.name}".lstrip("/")
                self.kinds[f"{api_version} {kind}"] = [f"{package}.{kind}", "nonNamespaced" not in markers]

    def fields(self, name: str) -> Iterator[tuple[str, str]]:
        for go_type, tag in self.structs[name]:
            key, *options = tag.split(",")
            if go_type == "meta.v1.TypeMeta":
                yield from (("apiVersion", "string"), ("kind", "string"))
            elif not key:
                yield from self.fields(go_type)
            elif key != "-":
                yield key, self._marked(go_type, options)

    def _marked(self, go_type: str, options: list[str]) -> str:
        shape = self._shape(go_type)
        if shape.startswith(_UNMARKED):
            return shape
        if go_type.startswith("*"):
            return f"*{shape}"
        is_omitted = "omitzero" in options or ("omitempty" in options and shape in _SCALARS.values())
        return shape if is_omitted else f"!{shape}"

    def _shape(self, go_type: str) -> str:
        go_type = go_type.lstrip("*")
        if known := _SCALARS.get(go_type) or _FOREIGN.get(go_type):
            return known
        if go_type.startswith(("[]", "{}")):
            return go_type[:2] + self._shape(go_type[2:])
        return self._shape(self.aliases[go_type]) if go_type in self.aliases else go_type


def read(folder: Path) -> tuple[Object, Object]:
    """The kinds, and the types that their manifests can hold."""
    source = _Source()
    for file in sorted(folder.glob("*/v*/types*.go")):
        source.add(file)
    types: Object = {}
    pending: list[str] = []
    for name, _ in source.kinds.values():
        types[name] = {key: shape for key, shape in sorted(source.fields(name)) if key != "status"}
        pending += types[name].values()
    held = set()  # a kind inside another, as a claim is in a StatefulSet, has its status
    while pending:
        if (name := pending.pop().lstrip("*![]{}")) in source.structs and name not in held:
            held.add(name)
            types[name] = dict(sorted(source.fields(name)))
            pending += types[name].values()
    return source.kinds, types


def additions(folder: Path) -> str:
    """Nothing that the table has is changed: stored forms, and so their digests, rest on it."""
    table, (kinds, types) = orjson.loads(TABLE.read_bytes()), read(folder)
    added = {
        name: {key: shape for key, shape in fields.items() if key not in table["types"].get(name, ())}
        for name, fields in sorted(types.items())
    }
    return text_of(
        f"by `python -m tools.schema.newer` from k8s.io/{folder.name}: do not edit",
        {name: entry for name, entry in sorted(kinds.items()) if name not in table["kinds"]},
        {name: fields for name, fields in added.items() if fields or name not in table["types"]},
    )


if __name__ == "__main__":
    if len(sys.argv) != 2 or not Path(sys.argv[1], "core", "v1", "types.go").is_file():
        sys.exit(__doc__)
    NEWER.write_text(additions(Path(sys.argv[1])))
