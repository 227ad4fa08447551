"""Restart stamps on a child. Each one in the form is a request, and is offered to the workload once.

No update policy and no `ignore` stands in its way. Status records those that have been dealt with, so a
change of policy replays none.
"""

from dataclasses import replace

from trimtab import names
from trimtab.child import marks, policy
from trimtab.child.last_sync import LastSync, stamp_mark
from trimtab.child.model import Child, digest_of
from trimtab.fields.managers import Owners, without_managed_fields
from trimtab.fields.objects import Object, dig
from trimtab.fields.paths import Path, overlaps, with_value
from trimtab.fields.times import newest, parse_time
from trimtab.kinds.stamps import Stamps, stamped


def pending(child: Child, live: Object, last_sync: LastSync) -> Stamps:
    """The form's stamps that have yet to reach the workload."""
    if not (wanted := child.stamps_on(child.form)):
        return {}
    stored = child.stamps_on(live)
    if (field := child.kind.restart_field) and parse_time(restarted := dig(live, *field)):
        stored[names.RESTARTED_AT] = newest(stored.get(names.RESTARTED_AT), restarted) or restarted
    ahead = {
        name: stamp for name, stamp in wanted.items() if newest(stored.get(name), stamp) != stored.get(name)
    }
    if not child.kind.rolls:
        ahead = {name: stamp for name, stamp in ahead.items() if not _is_shielded(child, name)}
    if policy.is_create_only(child.form):
        ahead.pop(names.CONFIG_DIGEST, None)  # it also changes with the template, which is not written
    if seen := last_sync.for_object(live).stamps:
        return {name: stamp for name, stamp in ahead.items() if stamp_mark(name, stamp) not in seen.split()}
    return {name: stamp for name, stamp in ahead.items() if _is_surely_new(child, live, last_sync, name)}


def as_live(body: Object, child: Child, live: Object, offered: Stamps) -> Object:
    """`body` with the stamps of `live`, and these on top.

    A kind with a field such as `restartAt` gets the Render's restart there, since a new template would be a
    release to it. That field never goes back either.
    """
    if field := child.kind.restart_field:
        offered = dict(offered)
        if restarted := newest(dig(live, *field), offered.pop(names.RESTARTED_AT, None)):
            body = with_value(body, field, newest(restarted, dig(body, *field)))
    stamps = {**dict.fromkeys(child.stamps_on(body)), **child.stamps_on(live), **offered}
    if not (stamps and child.kind.template and (template := dig(body, *child.kind.template))):
        return body
    return with_value(body, child.kind.template, stamped(template, stamps))


def alone(child: Child, live: Object, last_sync: LastSync) -> Object | None:
    """The body of an update that restarts the workload and changes nothing else, if a restart is due."""
    offered = pending(child, live, last_sync)
    offered.pop(names.CONFIG_DIGEST, None)
    return as_live(without_managed_fields(live), child, live, offered) if offered else None


def despite_block(child: Child, live: Object, last_sync: LastSync) -> Object | None:
    """The same for a workload whose update is blocked. A stamp of unknown age waits with that update."""
    is_due = (
        child.kind.rolls
        and last_sync.for_object(live).stamps
        and not marks.obstacle(child, live, abandoned=False)
    )
    return alone(child, live, last_sync) if is_due else None


def noted(child: Child, live: Object, last_sync: LastSync, *, is_blocked: bool = False) -> LastSync:
    """The record of a workload that is not in sync. From here on, a new stamp is known to be new."""
    due = pending(child, live, last_sync)
    if is_blocked and not last_sync.for_object(live).stamps:
        due = {name: stamp for name, stamp in due.items() if name == names.CONFIG_DIGEST}  # of unknown age
    return replace(last_sync.for_object(live), stamps=LastSync.of_stamps(child, but=due))


def _is_surely_new(child: Child, live: Object, last_sync: LastSync, name: str) -> bool:
    """With no record of stamps, as after a restore. One may have been in the form all along, and held back."""
    if last_sync.recalls(child, live):
        return False
    if last_sync.knows(live) and last_sync.applied == digest_of(as_live(child.form, child, live, {}), None):
        return True  # nothing but stamps has changed
    if _is_shielded(child, name) or policy.is_create_only(live):
        return False
    stored, wanted = child.stamps_on(live).get(name), child.stamps_on(child.form)[name]
    if stored is None or name == names.CONFIG_DIGEST or (parse_time(stored) and parse_time(wanted)):
        return True
    return set(Owners.of(live).at(*_path(child, name)).managers) <= child.own_managers(live)


def _is_shielded(child: Child, name: str) -> bool:
    is_ignored = any(overlaps(path, _path(child, name)) for path in child.policy.ignored_paths)
    return is_ignored or policy.is_create_only(child.form)


def _path(child: Child, name: str) -> Path:
    return (*(child.kind.template or ()), "metadata", "annotations", name)
