"""Values that are likely to pass a schema, and to make sense to an operator, the likeliest first.

A schema says less than an operator demands: `cpu` is any string. So a field's name is a hint too. The API
server has the last word on each value, since only it knows the CEL rules and the webhooks.
"""

import math
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from random import Random
from typing import Any

from rstr.xeger import Xeger

from trimtab.fields.objects import Object, same
from trimtab_cli.check.known_types import real_values

_FURTHER_FIELDS = 8

# Hosts and addresses are reserved ones, so an operator that dials them reaches nobody.
_BY_NAME: dict[str, tuple[str, ...]] = {
    r"cpu$": ("300m", "400m"),
    r"(memory|storage|size|capacity|sizelimit)$": ("3Gi", "4Gi"),
    r"pullpolicy$": ("Always", "Never"),
    r"image$": ("registry.invalid/check:1", "registry.invalid/check:2"),
    r"(version|tag)$": ("1.2.3", "1.2.4"),
    r"(url|uri|endpoint|issuer)s?$": ("https://one.invalid", "https://two.invalid"),
    r"(host|hostname|domain|address)(es|s)?$": ("one.invalid", "two.invalid"),
    r"(cidr|range)s?$": ("192.0.2.0/28", "192.0.2.16/28"),
    r"(^|balancer|external|cluster)ips?$": ("192.0.2.1", "192.0.2.2"),
    r"subpath$": ("one", "two"),
    r"(path|dir|directory|prefix)$": ("/one", "/two"),
    r"(timeout|interval|period|duration|ttl|delay|retention)$": ("7m", "9m"),
    r"(schedule|cron)$": ("7 3 1 1 *", "9 3 1 1 *"),
    r"logformat$": ("json", "text"),
    r"level$": ("debug", "info"),
    r"port$": ("8181", "8282"),
    r"email$": ("one@mail.invalid", "two@mail.invalid"),
    # Kubernetes' own types come into a schema without their enums.
    r"^protocol$": ("UDP", "TCP"),
    r"^operator$": ("Exists", "In", "Equal"),
    r"^effect$": ("NoSchedule", "NoExecute"),
    r"^dnspolicy$": ("Default", "ClusterFirst"),
    r"^restartpolicy$": ("Always", "OnFailure"),
    r"^whenunsatisfiable$": ("ScheduleAnyway", "DoNotSchedule"),
    r"^accessmodes?$": ("ReadWriteOnce", "ReadWriteMany"),
    r"service\.?type$": ("NodePort", "ClusterIP"),
    r"trafficpolicy$": ("Local", "Cluster"),
    r"^terminationmessagepolicy$": ("FallbackToLogsOnError", "File"),
    r"^preemptionpolicy$": ("PreemptLowerPriority", "Never"),
    r"^fsgroupchangepolicy$": ("OnRootMismatch", "Always"),
    r"^node(affinity|taints)policy$": ("Honor", "Ignore"),
    r"^podmanagementpolicy$": ("Parallel", "OrderedReady"),
    r"^when(deleted|scaled)$": ("Delete", "Retain"),
    r"^volumemode$": ("Filesystem", "Block"),
    r"^sessionaffinity$": ("ClientIP", "None"),
    r"^ipfamilypolicy$": ("PreferDualStack", "SingleStack"),
    r"^scheme$": ("HTTPS", "HTTP"),
    r"(seccomp|apparmor)profile\.type$": ("RuntimeDefault", "Unconfined"),
    r"^fieldpath$": ("metadata.name", "metadata.namespace"),
}
_BY_FORMAT = {
    "date-time": ("2099-01-01T00:00:00Z", "2099-01-02T00:00:00Z"),
    "date": ("2099-01-01", "2099-01-02"),
    "duration": ("7m", "9m"),
    "byte": ("b25l", "dHdv"),
    "uri": ("https://one.invalid", "https://two.invalid"),
    "email": ("one@mail.invalid", "two@mail.invalid"),
    "ipv4": ("192.0.2.1", "192.0.2.2"),
    "ipv6": ("2001:db8::1", "2001:db8::2"),
    "cidr": ("192.0.2.0/28", "192.0.2.16/28"),
    "uuid": ("00000000-0000-4000-8000-000000000001", "00000000-0000-4000-8000-000000000002"),
}
_ANY_TEXT = ("7m", "3Gi", "3", "1.2.3", "https://one.invalid", "/one", "ONE")
_NUMBERS = {r"port$": 8181, r"(user|group|uid|gid)$": 1234, r"seconds$": 7}


def values_for(name: str, schema: Object, present: Any, random: Random) -> Iterator[Any]:
    """Values other than `present`, which is None for an absent field. Lists and maps gain one member."""
    candidates = _candidates(name, schema, present, random)
    return (value for value in candidates if not same(value, present))


def schema_of(value: Any) -> Object:
    """For the parts of a sample that its definition leaves open."""
    if isinstance(value, dict):
        return {"type": "object", "properties": {key: schema_of(member) for key, member in value.items()}}
    if isinstance(value, list):
        return {"type": "array", "items": schema_of(value[0]) if value else {}}
    return {"type": {bool: "boolean", int: "integer", float: "number", str: "string"}.get(type(value))}


def _candidates(name: str, schema: Object, present: Any, random: Random) -> Iterator[Any]:
    if "enum" in schema:
        yield from (value for value in schema["enum"] if value not in (None, ""))
    elif schema.get("x-kubernetes-int-or-string"):
        is_quantity = "KMGTPE" in schema.get("pattern", "")
        yield from _texts(name, schema, present, random) if is_quantity else _numbers(name, {}, present)
    elif schema.get("type") == "boolean":
        yield from (True, False)
    elif schema.get("type") in ("integer", "number"):
        yield from _numbers(name, schema, present)
    elif schema.get("type") == "string":
        yield from _texts(name, schema, present, random)
    elif schema.get("type") == "array":
        yield from _lists(name, schema, present or [], random)
    elif isinstance(schema.get("additionalProperties"), dict):
        yield from _maps(name, schema["additionalProperties"], present or {}, random)
    elif schema.get("x-kubernetes-preserve-unknown-fields") and not schema.get("properties"):
        yield from real_values(name, schema) if present is None else ()
    elif schema.get("type") == "object" and present is None:
        yield from real_values(name, schema)
        yield from _objects(name, schema, random)


def _numbers(name: str, schema: Object, present: Any) -> Iterator[float]:
    step = schema.get("multipleOf", 1)
    usual = next((value for hint, value in _NUMBERS.items() if re.search(hint, name.lower())), 2)
    near = (present + step, present - step) if isinstance(present, int | float) else (usual, usual + 1)
    low, high = schema.get("minimum", -math.inf), schema.get("maximum", math.inf)
    for value in (*near, step, low, low + step, high, high - step, (low + high) / 2):
        inside = (low < value or (low == value and not schema.get("exclusiveMinimum"))) and (
            value < high or (value == high and not schema.get("exclusiveMaximum"))
        )
        if math.isfinite(value) and inside and (schema.get("type") == "number" or value % step == 0):
            yield int(value) if value == int(value) else value


def _texts(name: str, schema: Object, present: Any, random: Random) -> Iterator[str]:
    # Named after its field, a value can be told again in a child or in a complaint.
    word = re.sub(r"[^a-z]", "", name.lower().removesuffix(".name").rpartition(".")[2])[:20] or "value"
    hinted = [
        value
        for hint, values in sorted(_BY_NAME.items(), key=lambda each: not each[0].startswith("^"))
        if re.search(hint, name.lower()) or re.search(hint, name.lower().rpartition(".")[2])
        for value in values
    ]
    likely = [
        *_like(present),
        *_BY_FORMAT.get(schema.get("format", ""), ()),
        *hinted,
        *(f"{word}-{suffix}".ljust(schema.get("minLength", 0), "x") for suffix in ("one", "two")),
        *_ANY_TEXT,
    ]
    try:
        # Go's syntax has classes that Python's lacks. Python only warns of [[:alpha:]], and misreads it.
        with warnings.catch_warnings(action="error", category=FutureWarning):
            pattern = re.compile(schema.get("pattern", ""))
    except (re.error, FutureWarning):
        yield from likely
        return
    for texts in (likely, _generated(pattern, schema.get("minLength", 0), random)):
        for text in texts:
            fits = max(1, schema.get("minLength", 0)) <= len(text) <= schema.get("maxLength", math.inf)
            if fits and pattern.search(text) and text.isprintable():
                yield text


def _generated(pattern: re.Pattern[str], shortest: int, random: Random) -> Iterator[str]:
    generator = Xeger(random, star_plus_limit=max(4, shortest))
    for _ in range(20):
        with suppress(IndexError):  # it knows only ASCII, and a class may hold none of that
            yield generator.xeger(pattern)


def _like(present: Any) -> Iterator[str]:
    """The sample's own value knows its format best: `100m` becomes `101m`, and `app:1.2` becomes `app:1.3`."""
    if isinstance(present, str) and (last := re.search(r"(\d{1,9})(\D*)$", present)):
        yield f"{present[: last.start()]}{int(last[1]) + 1}{last[2]}"


def _lists(name: str, schema: Object, present: list[Any], random: Random) -> Iterator[list[Any]]:
    items = schema.get("items") or {"type": "object"}
    choices = list(islice(_candidates(name, items, None, random), _FURTHER_FIELDS))
    if present and isinstance(present[0], dict):
        choices.insert(0, _sibling(present[0], items, random))
    # An empty item is valid in most schemas, and means something to hardly any operator.
    choices = sorted((choice for choice in choices if choice not in present), key=lambda choice: choice == {})
    needed = max(1, schema.get("minItems", 0) - len(present))
    for start in range(len(choices) - needed + 1):
        yield [*present, *choices[start : start + needed]]


def _sibling(item: Object, schema: Object, random: Random) -> Object:
    """Another item like this one, which differs in the fields that tell items apart."""
    properties = schema.get("properties") or {}
    telling = [key for key in item if re.search(r"(?i)(name|key|port|path)$", key) and key in properties]
    return item | {
        key: next(values_for(key, properties[key], item[key], random), item[key]) for key in telling
    }


def _maps(name: str, values: Object, present: Object, random: Random) -> Iterator[Object]:
    is_resources = name.lower().endswith(("limits", "requests"))
    keys = ("memory", "cpu", "ephemeral-storage") if is_resources else ("added", "further")
    for key in (key for key in keys if key not in present):
        for value in islice(_candidates(key, values, None, random), 3):
            yield present | {key: value}


def _objects(name: str, schema: Object, random: Random) -> Iterator[Object]:
    """The least that makes sense, and then that with one more field, for rules like "one of these"."""
    properties: Object = schema.get("properties") or {}

    def first(key: str) -> Any:
        return next(_candidates(f"{name}.{key}", properties[key], None, random), {})

    wanted = (*schema.get("required", ()), "name", "image", "enabled", "enable")
    least = {key: first(key) for key in wanted if key in properties}
    if not properties:
        return
    yield least
    for key in islice((key for key in properties if key not in least), _FURTHER_FIELDS):
        yield least | {key: first(key)}
    for key in least:
        for value in islice(values_for(key, properties[key], least[key], random), 2):
            yield least | {key: value}
