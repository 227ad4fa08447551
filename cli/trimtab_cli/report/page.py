"""A report as one HTML page that can be sent to anyone: it loads nothing, and reads the same with scripts off.

The page is built as a tree of elements and then serialized, so a cluster's text can only ever be text. Its
content security policy is a second guard: it allows nothing but the page's own style and script, by their hashes.
"""

import base64
import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

from trimtab_cli.output import printable
from trimtab_cli.report.differences import Difference

_LANE_HEIGHT = 26
_AXIS_HEIGHT = 18
_COLOURS = 6  # as many as page.css has


class Write(NamedTuple):
    """One mark on a timeline."""

    seconds: float
    """Since the watch began."""
    writer: str


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One finding."""

    type: str
    section: str
    """The outer grouping, such as a namespace."""
    group: str
    """The inner one, such as a release."""
    subject: str
    """As KIND/NAME."""
    message: str
    steps: Sequence[str] = ()
    differences: Sequence[Difference] = ()
    timeline: Sequence[Write] = ()
    remedy: str = ""
    command: str = ""
    """A command line that carries out the remedy."""


class Table(NamedTuple):
    """An appendix, such as what was read."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True, kw_only=True)
class Page:
    title: str
    subtitle: str
    verdict: str
    tone: Literal["good", "doubtful", "bad"]
    types: Mapping[str, str]
    """What each type of finding means, the gravest first."""
    headings: tuple[str, str]
    """What a section and a group are, such as `("Namespace", "Release or owner")`."""
    entries: Sequence[Entry]
    """Groups are shown in the order of their first entries."""
    tables: Sequence[Table] = ()


def to_html(page: Page) -> bytes:
    style, script = (files(__package__).joinpath(name).read_text("utf-8") for name in ("page.css", "page.js"))
    policy = f"default-src 'none'; base-uri 'none'; style-src {_hash(style)}; script-src {_hash(script)}"
    root = Element("html", lang="en")
    head = SubElement(root, "head")
    SubElement(head, "meta", charset="utf-8")
    SubElement(head, "meta", {"http-equiv": "Content-Security-Policy", "content": policy})
    SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    _add(head, "title", f"{page.title}: {page.verdict}")
    SubElement(head, "style").text = style

    body = SubElement(root, "body")
    header = _add(body, "header")
    _add(header, "h1", page.title)
    _add(header, "p", page.subtitle, "muted")
    _add(header, "p", page.verdict, f"verdict {page.tone}")
    main = _add(body, "main")
    if page.entries:
        _add_findings(main, page)
    for table in page.tables:
        _add_appendix(main, table)
    SubElement(body, "script").text = script
    return b"<!doctype html>\n" + tostring(root, encoding="unicode", method="html").encode() + b"\n"


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _add(parent: Element, tag: str, text: str = "", classes: str = "", **attributes: object) -> Element:
    """An element with text. In the name of an attribute, `_` stands for `-`."""
    named = {name.replace("_", "-"): printable(str(value)) for name, value in attributes.items()}
    element = SubElement(parent, tag, {"class": classes, **named} if classes else named)
    element.text = printable(text)
    return element


def _add_findings(main: Element, page: Page) -> None:
    groups: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry in page.entries:
        groups[entry.section, entry.group].append(entry)
    counts = Counter(entry.type for entry in page.entries)
    colours = {name: f"c{rank % _COLOURS}" for rank, name in enumerate(page.types) if counts[name]}

    _add_filters(main, page, counts, colours)
    _add_overview(main, page, groups, colours)
    for number, ((section, group), entries) in enumerate(groups.items()):
        part = _add(main, "section", classes="group", id=f"group-{number}", data_section=section)
        _add(_add(part, "h2", f"{group} "), "span", section, "muted")
        for entry in entries:
            _add_entry(part, entry, colours[entry.type])


def _add_filters(main: Element, page: Page, counts: Counter[str], colours: Mapping[str, str]) -> None:
    filters = _add(main, "div", id="filters", role="search", hidden="")  # the script shows them
    for name, colour in colours.items():
        label = _add(filters, "label", classes=f"type {colour}", title=page.types[name])
        _add(label, "input", type="checkbox", value=name, checked="").tail = f" {name} {counts[name]}"
    choice = _add(filters, "select", id="section", aria_label=page.headings[0])
    _add(choice, "option", f"Every {page.headings[0].lower()}", value="")
    for section in sorted({entry.section for entry in page.entries}):
        _add(choice, "option", section, value=section)
    hint = "Name, field or writer"
    _add(filters, "input", id="search", type="search", placeholder=hint, aria_label=hint)
    _add(filters, "output", classes="muted", id="shown")


def _add_overview(
    main: Element, page: Page, groups: Mapping[tuple[str, str], list[Entry]], colours: Mapping[str, str]
) -> None:
    rows = _add_table(_add(main, "div", classes="card", id="overview"), [*page.headings, *colours])
    numbers = {place: number for number, place in enumerate(groups)}
    for section, group in sorted(groups):
        target = f"group-{numbers[section, group]}"
        row = _add(rows, "tr", data_group=target)
        _add(row, "td", section)
        _add(_add(row, "td"), "a", group, href=f"#{target}")
        counts = Counter(entry.type for entry in groups[section, group])
        for name, colour in colours.items():
            cell = _add(row, "td")
            if counts[name]:
                _add(cell, "span", str(counts[name]), f"type {colour}")


def _add_entry(part: Element, entry: Entry, colour: str) -> None:
    article = _add(part, "article", classes=f"card {colour}", data_type=entry.type)
    heading = _add(article, "header")
    _add(_add(heading, "h3"), "span", entry.type, "type").tail = printable(f" {entry.subject}")
    _add(heading, "p", entry.message)
    if entry.steps:
        steps = _add(article, "ol")
        for step in entry.steps:
            _add(steps, "li", step)
    for difference in entry.differences:
        block = _add(article, "div", classes="difference")
        caption = _add(block, "div", classes="path")
        _add(caption, "code", difference.path).tail = " "
        _add(caption, "span", difference.attribution, "muted")
        for line in difference.lines():
            _add(block, "div", line, {"-": "line expected", "+": "line found"}.get(line[0], "line"))
    if entry.timeline:
        _add_timeline(article, entry.timeline)
    if entry.remedy or entry.command:
        remedy = _add(article, "p", f"{entry.remedy} ", "remedy")
        if entry.command:
            _add(remedy, "code", entry.command)


def _add_timeline(article: Element, writes: Sequence[Write]) -> None:
    """A lane for each writer, with a mark for each write."""
    lanes: dict[str, list[float]] = defaultdict(list)
    for write in writes:
        lanes[write.writer].append(write.seconds)
    length = max(1.0, *(write.seconds for write in writes))
    timeline = _add(article, "div", classes="timeline")
    for number, (writer, times) in enumerate(lanes.items()):
        _add(timeline, "span", writer, "writer")
        label = f"{len(times)} writes by {writer}"
        colour = f"c{(number + 3) % _COLOURS}"
        lane = _add(timeline, "svg", classes=colour, height=_LANE_HEIGHT, role="img", aria_label=label)
        _add(lane, "line", x1="0", x2="100%", y1="50%", y2="50%")
        for seconds in times:
            mark = _add(lane, "circle", cx=f"{100 * seconds / length:.2f}%", cy="50%", r=4)
            _add(mark, "title", f"{seconds:.1f} s")
    _add(timeline, "span")
    axis = _add(timeline, "svg", height=_AXIS_HEIGHT)
    for share, anchor in ((0, "start"), (0.5, "middle"), (1, "end")):
        _add(axis, "text", f"{length * share:.3g} s", x=f"{share:.0%}", y=13, text_anchor=anchor)


def _add_appendix(main: Element, table: Table) -> None:
    part = _add(main, "section", classes="appendix")
    _add(part, "h2", table.title)
    rows = _add_table(_add(part, "div", classes="card"), table.headers)
    for cells in table.rows:
        row = _add(rows, "tr")
        for cell in cells:
            _add(row, "td", cell)


def _add_table(parent: Element, headers: Sequence[str]) -> Element:
    """Returns the element that takes its rows."""
    table = _add(parent, "table")
    row = _add(_add(table, "thead"), "tr")
    for header in headers:
        _add(row, "th", header, scope="col")
    return _add(table, "tbody")
