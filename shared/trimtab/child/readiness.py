"""What an author says of a child's readiness, and which of its values come back in the Render's status."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson

from trimtab import names
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Object, annotations_of, clone, dig, is_terminating
from trimtab.fields.paths import Every, Named, Path, Segment, format_path, parse_path
from trimtab.kinds import kind_of
from trimtab.kinds.health import Health, health
from trimtab.kinds.status import READY, UNOBSERVED, failed, is_outdated, progressing
from trimtab.names import State

ANNOTATIONS = (names.READY_WHEN, names.FAILED_WHEN, names.REPORT)
MAX_LINES = 20
MAX_LINE_LENGTH = 300
MAX_REPORTED_BYTES = 2048
"""The most that one child's `values` take as JSON."""

# An = inside brackets belongs to the path.
_CRITERION = re.compile(r'(?P<path>(?:[^\[=]|\[(?:"(?:[^"\\]|\\.)*"|[^\]"])*\])+)=(?P<value>.*)')
_FORM = "Write PATH=VALUE, such as status.phase=Running or status.conditions[type=Synced].status=True."


class Criterion(NamedTuple):
    """A field, and the values of which it must have one. None stands for any value that is not empty."""

    path: Path
    values: tuple[str | None, ...]


@dataclass(frozen=True, slots=True)
class Criteria:
    ready: tuple[Criterion, ...] = ()
    """All must hold."""
    failed: tuple[Criterion, ...] = ()
    """One is enough."""
    report: tuple[tuple[str, Path], ...] = ()
    """Each path with its text as the author wrote it."""


class _Found(NamedTuple):
    value: Any
    parents: tuple[Object, ...]
    """The maps that the path went through, outermost first."""


def criteria_of(manifest: Object) -> Criteria:
    """Raises InvalidInput for a line that it cannot read, or that would report from a Secret."""
    return Criteria(
        ready=_criteria(manifest, names.READY_WHEN),
        failed=_criteria(manifest, names.FAILED_WHEN),
        report=tuple((line, _reportable(manifest, line)) for line in _lines(manifest, names.REPORT)),
    )


def health_by(criteria: Criteria, live: Object) -> Health:
    """How the object is doing by the author's word, and by its own status where the author is silent."""
    verdict = _verdict(criteria, live)
    if left_out := _report(criteria, live)[1]:
        return Health(verdict.state, "; ".join(filter(None, (verdict.message, left_out[0]))))
    return verdict


def is_queued(form: Object, live: Object) -> bool:
    """Whether someone else has suspended a Job, as a queue does until it has room. Such a Job has not run."""
    return kind_of(live).runs_once and bool(dig(live, "spec", "suspend")) and not dig(form, "spec", "suspend")


def reported(criteria: Criteria, live: Object) -> dict[str, Any]:
    """The values that are there, whole or not at all. `health_by` says why one is left out."""
    return _report(criteria, live)[0]


def _lines(manifest: Object, key: str) -> list[str]:
    text: object = annotations_of(manifest).get(key)
    if not isinstance(text, str | None):
        raise InvalidInput(f"annotation {key} must be text, with one entry a line.")
    lines = list(dict.fromkeys(filter(None, map(str.strip, (text or "").splitlines()))))
    if len(lines) > MAX_LINES or any(len(line) > MAX_LINE_LENGTH for line in lines):
        raise InvalidInput(
            f"annotation {key} takes at most {MAX_LINES} lines of {MAX_LINE_LENGTH} characters. Shorten it."
        )
    return lines


def _criteria(manifest: Object, key: str) -> tuple[Criterion, ...]:
    """Lines about one field are alternatives: it cannot have two values at once."""
    values: dict[Path, list[str | None]] = {}
    for number, line in enumerate(_lines(manifest, key), 1):
        # The messages do not quote the line: on a Secret its value could be one of the Secret's.
        match = _CRITERION.fullmatch(line)
        if match is None or not (value := match["value"].strip()):
            raise InvalidInput(f"annotation {key}: line {number} lacks a path or a value. {_FORM}")
        if value.startswith("=") or match["path"].endswith(("!", "<", ">")):
            raise InvalidInput(f"annotation {key}: line {number} has an operator other than =. {_FORM}")
        values.setdefault(_path(key, match["path"].strip()), []).append(_wanted(value))
    return tuple(Criterion(path, tuple(wanted)) for path, wanted in values.items())


def _wanted(text: str) -> str | None:
    if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
        return text[1:-1]
    return None if text == "*" else text


def _path(key: str, text: str) -> Path:
    try:
        return parse_path(text)
    except InvalidInput as error:
        raise InvalidInput(f"annotation {key}: {error}") from None


def _reportable(manifest: Object, line: str) -> Path:
    why = "Whoever reads the Render would see it."
    if kind_of(manifest).secret:
        raise InvalidInput(f"annotation {names.REPORT} is not allowed on a Secret. {why} Remove it.")
    path = _path(names.REPORT, line)
    if _may_be_secret(manifest, path):
        raise InvalidInput(
            f"annotation {names.REPORT}: {line} could show a Secret that the object holds. {why} "
            "Name a field of its status."
        )
    return path


def _may_be_secret(obj: Object, path: Path) -> bool:
    # Outside status a Secret can also be there as text: packed in a Render, or in kubectl's last-applied copy.
    if path[0] != "status" and (obj["kind"] == names.RENDER_KIND or _holds_secret(obj)):
        return True
    return any(
        _holds_secret(found.value) or any(map(_is_secret, found.parents)) for found in _find(obj, path)
    )


def _is_secret(value: Object) -> bool:
    """Not a reference to one, which has the kind too."""
    return value.get("kind") == "Secret" and ("data" in value or "stringData" in value)


def _holds_secret(value: Any) -> bool:
    pending = [value]
    while pending:
        if isinstance(value := pending.pop(), dict):
            if _is_secret(value):
                return True
            pending += value.values()
        elif isinstance(value, list):
            pending += value
    return False


def _find(live: Object, path: Path) -> list[_Found]:
    """What is at the path: one value, or with `[*]` one for each item. None where there is nothing."""
    found = [_Found(live, ())]
    for segment in path:
        found = [
            _Found(inner, (*parents, value) if isinstance(value, dict) else parents)
            for value, parents in found
            for inner in list(_step(value, segment)) or [None]
        ]
    return found


def _step(value: Any, segment: Segment) -> Iterator[Any]:
    match value, segment:
        case dict(), str():
            yield value.get(segment)
        case list(), int():
            yield from value[segment : segment + 1]
        case list(), Named():
            yield next((item for item in value if segment.selects(item)), None)
        case list(), Every.ITEM:
            yield from value


def _verdict(criteria: Criteria, live: Object) -> Health:
    own = health(live)
    if is_terminating(live) and not kind_of(live).expires(live):
        return own
    for criterion in criteria.failed:
        for found in _find(live, criterion.path):
            if _matches(criterion, found.value) and not _is_stale(found, live):
                return failed(f"{_describe(criterion, found, live)}, which {names.FAILED_WHEN} lists")
    if not criteria.ready:
        return own
    waiting = next(_unmet(criteria, live), READY)
    return own if waiting != READY and own.state is State.FAILED and not criteria.failed else waiting


def _unmet(criteria: Criteria, live: Object) -> Iterator[Health]:
    for criterion in criteria.ready:
        for found in _find(live, criterion.path):
            if _is_stale(found, live):
                yield UNOBSERVED
            elif not _matches(criterion, found.value):
                yield progressing(f"waiting for {names.READY_WHEN}: {_describe(criterion, found, live)}")


def _is_stale(found: _Found, live: Object) -> bool:
    """Whether the status, or the condition, that the value stands in describes an older generation."""
    return any(is_outdated(parent, live) for parent in found.parents[1:])


def _matches(criterion: Criterion, value: Any) -> bool:
    return any(_equals(wanted, value) for wanted in criterion.values)


def _equals(wanted: str | None, value: Any) -> bool:
    if wanted is None:
        return value not in (None, "", [], {})
    if not isinstance(value, str | int | float):
        return False
    # A condition says "True" and a boolean true, and nobody remembers which is which.
    return (
        str(value).lower() == wanted.lower() if wanted.lower() in ("true", "false") else str(value) == wanted
    )


def _describe(criterion: Criterion, found: _Found, live: Object) -> str:
    path = format_path(criterion.path)
    if found.value is None:
        return f"{path} is not set"
    if criterion.path[0] != "status" or _may_be_secret(live, criterion.path):
        return f"{path} has {'a' if _matches(criterion, found.value) else 'another'} value"
    shown = json.dumps(found.value)
    return f"{path} is {shown if len(shown) <= 100 else shown[:100] + '...'}"


def _report(criteria: Criteria, live: Object) -> tuple[dict[str, Any], list[str]]:
    """The values, and why any was left out."""
    values: dict[str, Any] = {}
    left_out = []
    for text, path in criteria.report:
        present = [found.value for found in _find(live, path) if found.value is not None]
        if not present:
            continue
        value = present if Every.ITEM in path else present[0]
        if kind_of(live).secret or _may_be_secret(live, path):
            left_out.append(f"{text} is not reported, since it could show a Secret")
        elif len(orjson.dumps({**values, text: value})) > MAX_REPORTED_BYTES:
            left_out.append(
                f"{text} is not reported, since values may take {MAX_REPORTED_BYTES} bytes in all"
            )
        else:
            values[text] = clone(value)
    return values, left_out
