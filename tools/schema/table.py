"""Tries each field on the server, and writes down the outcome in the notation of `trimtab.normal.schema`."""

import json
from dataclasses import dataclass
from typing import Any

from tools.schema import openapi
from tools.schema.openapi import Field, Place
from tools.schema.seeds import SEEDS
from tools.schema.server import Server
from trimtab.fields.objects import Object, clone

_ZEROS = {"string": "", "bool": False, "int": 0, "number": 0, "quantity": "0", "intstr": 0}
_REFUSED = object()


def generate(server: Server) -> str:
    """The table's text."""
    # Admission refuses a Pod whose ServiceAccount is missing, as it is where no controller manager runs.
    server.http.post("/api/v1/namespaces/default/serviceaccounts", json={"metadata": {"name": "default"}})
    roots, types = openapi.read(server)
    kinds = {f"{root.api_version} {root.kind}": [root.type, root.namespaced] for root in roots}
    table = {}
    for name, place in sorted(openapi.places(roots, types).items()):
        trial = _Trial(server, types, place)
        table[name] = {
            field: trial.describe(field, about)
            for field, about in types[name].items()
            if place.steps or field != "status"
        }
    version = server.get("/version")
    origin = f"by `python -m tools.schema` from Kubernetes {version['major']}.{version['minor']}: do not edit"
    return text_of(origin, kinds, table)


def text_of(origin: str, kinds: Object, types: Object) -> str:
    """One kind or type a line."""
    return f'{{"generated":"{origin}",\n"kinds":{_lines(kinds)},\n"types":{_lines(types)}}}\n'


def _lines(entries: Object) -> str:
    lines = (f'"{name}":{json.dumps(entry, separators=(",", ":"))}' for name, entry in entries.items())
    return "{\n" + ",\n".join(lines) + "\n}"


@dataclass
class _Trial:
    """Experiments on the type at one place."""

    server: Server
    types: dict[str, dict[str, Field]]
    place: Place

    def describe(self, field: str, about: Field) -> str:
        shape = about.shape
        if not self.place.steps and field in ("apiVersion", "kind"):
            return shape
        if shape == "{}quantity":
            return "{}milli" if self.outcome(field, {"cpu": "100u"}) == {"cpu": "1m"} else shape
        if shape in self.types:
            return ("!" if about.zero_default and self.outcome(field, None) is not None else "*") + shape
        if shape not in _ZEROS:
            return shape
        zero = _ZEROS[shape]
        if shape in ("quantity", "intstr"):  # structs in Go: their zero is never omitted
            return ("!" if self.outcome(field, None) == zero else "*") + shape
        if about.zero_default and self.outcome(field, None) in (zero, _REFUSED):
            return "!" + shape
        return "*" + shape if self.outcome(field, zero) in (zero, _REFUSED) else shape

    def outcome(self, field: str, value: object) -> Any:
        """What the field holds once the server has read `value` in it."""
        root = self.place.root
        obj = {"apiVersion": root.api_version, "kind": root.kind, "metadata": {"name": "trial"}}
        obj |= clone(SEEDS.get(root.kind, {}))
        self._reach(obj)[field] = value
        answer = self.server.decoded(obj)
        if answer is not None:
            return self._reach(answer).get(field)
        if root.kind not in SEEDS:
            raise RuntimeError(f"the server did not echo {obj}")
        return _REFUSED

    def _reach(self, obj: Object) -> Object:
        """The value at the place, made where it is missing."""
        for name, field in self.place.steps:
            shape = self.types[name][field].shape
            if shape.startswith("[]"):
                obj[field] = obj.get(field) or [{}]
                obj = obj[field][0]
            elif shape.startswith("{}"):
                obj = obj.setdefault(field, {}).setdefault("key", {})
            else:
                obj = obj.setdefault(field, {})
        return obj
