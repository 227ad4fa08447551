"""Which filled-in values have since become the author's, by appearing in a manifest that was applied.

managedFields holds some maps and lists only as a whole, such as `nodeSelector` and `tolerations`. An apply
replaces those, so only the apply itself shows which members are the author's. A note on the workload carries
that to the next rollout: on the template, it would cause one.
"""

import json
from typing import NamedTuple

from trimtab import names
from trimtab.admission.site.applied import AppliedDefault, Places, recorded
from trimtab.admission.writers import is_apply
from trimtab.fields.digests import digest
from trimtab.fields.managers import Owners, entries_of
from trimtab.fields.objects import Object, annotations_of, dig
from trimtab.fields.paths import Named, Segment
from trimtab.kinds.kind import Fields
from trimtab.kinds.template import CONTAINER_LISTS


class AuthorsValues(NamedTuple):
    named: list[AppliedDefault]
    """The author's manifest names each of these."""

    in_applied_whole: list[AppliedDefault]
    """In a map or list that the author applied as a whole.

    That is weaker evidence: when the webhook is called again for one write, it finds its own values here too.
    """


def note_of(values: list[AppliedDefault]) -> str | None:
    return ",".join(sorted(map(_token, values))) or None


def applied_by_author(new: Object, old: Object, path: Fields, field_manager: str) -> AuthorsValues:
    applied = AuthorsValues([], [])
    if not (values := recorded(dig(new, *path))):
        return applied
    sent, last_applied = Places(dig(new, *path)), Places(_last_applied(new, path))
    owners = Owners.of(new, [it for it in entries_of(new) if it.operation == "Apply" and not it.subresource])
    applier = field_manager if is_apply(new, field_manager) else None
    noted = set(annotations_of(old).get(names.APPLIED_DEFAULTS, "").split(","))
    for default in filter(sent.holds, values):
        holder = owners.at(*path, *_path(default.place))
        member = holder.at(default.key or Named(str(dig(default.value, "name"))))
        if member.naming or last_applied.holds(default):
            applied.named.append(default)
            continue
        any_member = holder.at(default.key or 0)
        wholly = {entry.manager for entry in any_member.entries if entry not in any_member.naming}
        if wholly and (applier in wholly or _token(default) in noted):
            applied.in_applied_whole.append(default)
    return applied


def _token(default: AppliedDefault) -> str:
    return digest(default[1:])[:8]


def _path(place: Fields) -> list[Segment]:
    return [
        Named(name) if holder in CONTAINER_LISTS else name
        for holder, name in zip(("", *place), place, strict=False)
    ]


def _last_applied(workload: Object, path: Fields) -> Object:
    try:
        return dig(json.loads(annotations_of(workload).get(names.LAST_APPLIED, "{}")), *path) or {}
    except (ValueError, RecursionError):
        return {}
