"""A Render's status as lines for people."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from rich.text import Text

from trimtab.fields.objects import Key, Object, dig, group_of
from trimtab.names import State
from trimtab.render.authoring import readiness
from trimtab.render.model import parse_render
from trimtab_cli.targets import owner_of
from trimtab_cli.terminal import text

_WELL = (State.READY, State.DEFERRED)
_NEED_A_PERSON = (State.BLOCKED, State.CONTESTED, State.FAILED)
_STYLES: dict[str, str] = {State.READY: "green", State.DEFERRED: "cyan"} | dict.fromkeys(
    _NEED_A_PERSON, "red"
)
_PENDING = "yellow"
_UNFOLD = ("  (--all shows each)", "dim")

_NAMED = 5  # how many of the folded Renders are named
_MOST_ALIKE = 3  # more children than this that say the same share a line


def draw(renders: Sequence[Object], *, everything: bool = False, named: Key | None = None) -> list[Text]:
    """Problems come first. Unless `everything` is asked for, what is Ready is folded into one line.

    A Render that is shown alone also tells what it has to say of Ready children, such as their last repair.
    The child that was `named` is never folded.
    """
    is_alone, now = len(renders) == 1, datetime.now(UTC)
    blocks, folded = [], []
    for render in sorted(renders, key=lambda it: (readiness(it).ready, not readiness(it).stalled)):
        if everything or is_alone or not readiness(render) or parse_render(render).paused(now):
            blocks.append([_headline(render, now), *_tree(_branches(render, everything, is_alone, named))])
        else:
            folded.append(f"{render['metadata']['namespace']}/{render['metadata']['name']}")
    if folded:
        more = f" and {len(folded) - _NAMED} more" if len(folded) > _NAMED else ""
        count = "1 Render is" if len(folded) == 1 else f"{len(folded)} Renders are"
        some = ", ".join(folded[:_NAMED]) + more
        blocks.append([text((f"{count} Ready", "green"), f": {some}", _UNFOLD)])
    return [line for block in blocks for line in (Text(), *block)][1:]


def _headline(render: Object, now: datetime) -> Text:
    metadata, verdict = render["metadata"], readiness(render)
    state = (State.READY, "green") if verdict else ("Not ready", "red" if verdict.stalled else _PENDING)
    name = f"Render {metadata['namespace']}/{metadata['name']}"
    restraint = f" ({why})" if (why := parse_render(render).restraint(now)) else ""
    owner = f" of {it}" if (it := owner_of(render)) else ""
    owner += f", following Helm release {it}" if (it := dig(render, "spec", "helmRelease")) else ""
    return text((name, "bold"), owner, "  ", state, (restraint, _PENDING), _spaced(verdict.message))


class _Branch(NamedTuple):
    label: str
    state: str
    message: str
    details: Sequence[Text] = ()
    is_named: bool = False
    is_folded: bool = False


def _branches(render: Object, everything: bool, is_alone: bool, named: Key | None) -> list[_Branch]:
    home = render["metadata"]["namespace"]
    children = [
        _Branch(
            _label(it, home),
            it.get("state", ""),
            it.get("message", ""),
            list(_details(it)),
            _key(it) == named,
        )
        for it in dig(render, "status", "resources") or ()
    ]
    children.sort(key=lambda it: (it.state in _WELL, it.state not in _NEED_A_PERSON, not it.details))
    if everything:
        return children

    alike = Counter((it.state, it.message) for it in children if not (it.details or it.is_named))
    branches, ready = [], 0
    for child in children:
        has_news = child.details or child.is_named or child.state == State.DEFERRED
        count = alike[child.state, child.message]
        if child.state in _WELL and not (is_alone and has_news):
            ready += 1
        elif child.details or child.is_named or 0 < count <= _MOST_ALIKE:
            branches.append(child)
        elif count:
            branches.append(child._replace(label=f"{child.label} and {count - 1} more", is_folded=True))
            del alike[child.state, child.message]
    if ready:
        label = f"{ready} {'more ' if branches else ''}{'child' if ready == 1 else 'children'}"
        branches.append(_Branch(label, State.READY, "", is_folded=True))
    return branches


def _tree(branches: Sequence[_Branch]) -> Iterator[Text]:
    width = max((len(it.label) for it in branches), default=0)
    for it in branches:
        fork, trunk = ("└── ", "    ") if it is branches[-1] else ("├── ", "│   ")
        state = (it.state, _STYLES.get(it.state, _PENDING))
        hint = _UNFOLD if it.is_folded else ""
        yield text(fork, it.label.ljust(width), "  ", state, _spaced(it.message), hint)
        for detail in it.details:
            yield text(trunk, "  ") + detail


def _details(entry: Object) -> Iterator[Text]:
    for pod in entry.get("pods") or ():
        yield text((f"Pod/{pod['pod']}: ", "red"), pod["cause"])
        if pod["remedy"]:
            yield text("  ", pod["remedy"])
    for path, value in (entry.get("values") or {}).items():
        shown = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        yield text((f"{path}: ", "dim"), shown)
    for field in entry.get("drift") or ():
        yield text(("drifted: ", _PENDING), _field(field))
    for field in entry.get("kept") or ():
        yield text(("kept: ", "dim"), f"{field.get('path')}, of {field.get('manager')}")
    for field in dig(entry, "lastRepair", "drift") or ():
        yield text((f"repaired {entry['lastRepair'].get('time', '')}: ", "dim"), _field(field))


def _key(entry: Object) -> Key:
    return Key(group_of(entry["apiVersion"]), entry["kind"], entry.get("namespace") or "", entry["name"])


def _label(entry: Object, home: str) -> str:
    elsewhere = f" in {entry['namespace']}" if entry.get("namespace") not in (None, "", home) else ""
    return f"{entry.get('kind')}/{entry.get('name')}{elsewhere}"


def _field(field: Object) -> str:
    blame = f", changed by {field['manager']}" if field.get("manager") else ""
    return f"{field.get('path')}{blame}"


def _spaced(message: str | None) -> str:
    return f"  {message}" if message else ""
