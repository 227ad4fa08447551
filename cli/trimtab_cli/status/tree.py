"""A Render's status as lines for people."""

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from rich.text import Text

from trimtab.fields.objects import Object, dig
from trimtab.names import State
from trimtab.render.authoring import readiness
from trimtab.render.model import parse_render
from trimtab_cli.targets import owner_of
from trimtab_cli.terminal import text

_STYLES: dict[str, str] = {
    State.READY: "green",
    State.DEFERRED: "cyan",
    State.BLOCKED: "red",
    State.CONTESTED: "red",
    State.FAILED: "red",
}
_PENDING = "yellow"


def draw(renders: Sequence[Object]) -> list[Text]:
    lines: list[Text] = []
    for render in renders:
        lines += [Text()] if lines else []
        lines += _render(render)
    return lines


def _render(render: Object) -> Iterator[Text]:
    metadata, verdict = render["metadata"], readiness(render)
    headline = (State.READY, "green") if verdict else ("Not ready", "red" if verdict.stalled else _PENDING)
    name = f"Render {metadata['namespace']}/{metadata['name']}"
    restraint = f" ({why})" if (why := parse_render(render).restraint(datetime.now(UTC))) else ""
    owner = f" of {it}" if (it := owner_of(render)) else ""
    yield text((name, "bold"), owner, "  ", headline, (restraint, _PENDING), _spaced(verdict.message))

    entries = dig(render, "status", "resources") or []
    labels = [_label(entry, metadata["namespace"]) for entry in entries]
    width = max(map(len, labels), default=0)
    for entry, label in zip(entries, labels, strict=True):
        branch, trunk = ("└── ", "    ") if entry is entries[-1] else ("├── ", "│   ")
        state = entry.get("state", "")
        style = _STYLES.get(state, _PENDING)
        yield text(branch, label.ljust(width), "  ", (state, style), _spaced(entry.get("message")))
        for pod in entry.get("pods") or ():
            yield text(trunk, "  ", (f"Pod/{pod['pod']}: ", "red"), pod["cause"])
            if pod["remedy"]:
                yield text(trunk, "    ", pod["remedy"])
        for path, value in (entry.get("values") or {}).items():
            shown = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield text(trunk, "  ", (f"{path}: ", "dim"), shown)
        for field in entry.get("drift") or ():
            yield text(trunk, "  ", ("drifted: ", _PENDING), _field(field))
        for field in entry.get("kept") or ():
            yield text(trunk, "  ", ("kept: ", "dim"), f"{field.get('path')}, of {field.get('manager')}")
        for field in dig(entry, "lastRepair", "drift") or ():
            yield text(
                trunk, "  ", (f"repaired {entry['lastRepair'].get('time', '')}: ", "dim"), _field(field)
            )


def _label(entry: Object, home: str) -> str:
    elsewhere = f" in {entry['namespace']}" if entry.get("namespace") not in (None, "", home) else ""
    return f"{entry.get('kind')}/{entry.get('name')}{elsewhere}"


def _field(field: Object) -> str:
    blame = f", changed by {field['manager']}" if field.get("manager") else ""
    return f"{field.get('path')}{blame}"


def _spaced(message: str | None) -> str:
    return f"  {message}" if message else ""
