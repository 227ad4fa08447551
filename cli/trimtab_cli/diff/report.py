"""Effects, for people and for programs."""

import difflib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from rich.text import Text

from trimtab.fields.changes import Change
from trimtab.fields.objects import Object
from trimtab_cli.diff.effects import Action, Effect
from trimtab_cli.diff.masking import HIDDEN, Mask
from trimtab_cli.terminal import text

_MOST_WORK = 1_000_000
_MOST_LINES = 20_000
_MOST_KEPT = 10
_LOOKS = {
    Action.CREATED: ("+", "green"),
    Action.UPDATED: ("~", "yellow"),
    Action.ADOPTED: ("~", "yellow"),
    Action.RESTARTED: ("~", "yellow"),
    Action.RECREATED: ("±", "red"),
    Action.PRUNED: ("-", "red"),
    Action.DROPPED: ("-", "yellow"),
    Action.BLOCKED: ("!", "bold red"),
    Action.UNCHANGED: ("=", "dim"),
}


def as_data(effects: Sequence[Effect]) -> Object:
    return {
        "restartsPods": any(effect.restarts for effect in effects),
        "objects": [
            {
                **effect.key._asdict(),
                "action": effect.action.value,
                "restartsPods": effect.restarts,
                "message": effect.message,
                "fields": [_field_data(*shown) for shown in _visible(effect)],
                "kept": [{"path": str(each), "manager": each.manager} for each in effect.kept],
            }
            for effect in effects
        ],
    }


def _visible(effect: Effect) -> list[tuple[Change, Any, Any]]:
    mask = Mask({"kind": effect.key.kind}, effect.before, effect.after) if effect.changes else Mask()
    return [(change, *mask.visible(change)) for change in effect.changes]


def _field_data(change: Change, before: Any, after: Any) -> Object:
    return {"path": str(change), "before": before, "after": after}


def as_lines(effects: Sequence[Effect], namespace: str) -> Iterator[Text]:
    for effect in effects:
        if effect.action is Action.UNCHANGED and not (effect.message or effect.kept):
            continue
        sign, style = _LOOKS[effect.action]
        elsewhere = f" in {effect.key.namespace}" if effect.key.namespace not in ("", namespace) else ""
        yield text(
            (f"{sign} {effect.key}{elsewhere}  {effect.action}", style),
            (", pods will restart" if effect.restarts else "", "bold"),
            f": {effect.message}" if effect.message else "",
        )
        for shown in _visible(effect):
            yield from _field(*shown)
        for each in effect.kept[:_MOST_KEPT]:
            yield text((f"    {each}: kept, of {each.manager}", "dim"))
        if len(effect.kept) > _MOST_KEPT:
            yield text((f"    and {len(effect.kept) - _MOST_KEPT} more are kept", "dim"))
    yield text(_summary(effects))


def _field(change: Change, before: Any, after: Any) -> Iterator[Text]:
    is_text = isinstance(before, str | None) and isinstance(after, str | None)
    if is_text and "\n" in f"{before}{after}":
        yield text(f"    {change}:")
        old: list[str] = before.split("\n") if before else []
        new: list[str] = after.split("\n") if after else []
        for line in _changed_lines(old, new):
            yield text("      ", (line, {"+": "green", "-": "red"}.get(line[0], "dim")))
    else:
        yield text(f"    {change}: ", (_value(before), "red"), " → ", (_value(after), "green"))


def _changed_lines(old: list[str], new: list[str]) -> list[str]:
    """difflib's time grows with the product of length and changes, so past a limit order is not compared."""
    gone, added = Counter(old) - Counter(new), Counter(new) - Counter(old)
    length = len(old) + len(new)
    if length * (gone.total() + added.total()) < _MOST_WORK and length < _MOST_LINES:
        return list(difflib.unified_diff(old, new, n=2, lineterm=""))[2:]
    lines = [*(f"-{line}" for line in gone.elements()), *(f"+{line}" for line in added.elements())]
    return lines or [" the same lines, in another order"]


def _value(value: Any) -> str:
    if value is None:
        return "(none)"
    return HIDDEN if value is HIDDEN else json.dumps(value, ensure_ascii=False)


def _summary(effects: Sequence[Effect]) -> str:
    counts = Counter(effect.action for effect in effects)
    if set(counts) <= {Action.UNCHANGED}:
        return "No difference."
    restarting = ", ".join(str(effect.key) for effect in effects if effect.restarts)
    tally = ", ".join(f"{counts[action]} {action}" for action in Action if counts[action])
    return f"{tally}. {f'Pods will restart: {restarting}' if restarting else 'No pods will restart'}."
