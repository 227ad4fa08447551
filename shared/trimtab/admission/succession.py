"""What admission records and says of the version of a Render that a write replaces."""

from collections.abc import Mapping
from datetime import datetime

from trimtab.fields.changes import name_fields
from trimtab.fields.objects import Key, Object, dig
from trimtab.kinds import kind_for
from trimtab.names import Reason, State
from trimtab.render.item import Item
from trimtab.render.model import Render
from trimtab.render.revisions import earlier_forms
from trimtab.render.sealing import Keyring
from trimtab.render.status import Entry


def dropped_by(new: Render, old: Render) -> list[Object]:
    """`spec.dropped`: the dropped children whose last listing is not in status.

    Admission sees every version of a Render, and the controller does not. Without this record, a child that is
    marked to be kept and then dropped while the controller is down would be pruned.
    """
    records = {entry.key: (generation, entry) for generation, entry in old.dropped}
    records |= {
        key: (old.version.generation + 1, Entry.of(item, old.prune_limit)) for key, item in old.items.items()
    }
    return [
        entry.listing() | {"generation": generation}
        for key, (generation, entry) in records.items()
        if not new.lists(key)
        and ((known := old.status.entries.get(key)) is None or known.listed_like(entry) is not known)
    ]


def unstored_forms(new: Render, old: Render, keyring: Keyring) -> list[Object]:
    """`spec.superseded`, for a write that comes after an upgrade from format 2 and before the controller's pass.

    Such a Render's forms in force are in no revision yet, so they would be lost.
    """
    in_force = earlier_forms(old, keyring).values()
    changed = (
        item for item in in_force if item.key not in new.items or new.items[item.key].text != item.text
    )
    return [{"manifest": item.manifest, "form": item.form} for item in changed]


def newly_keeps_a_child(new: Render, old: Render) -> bool:
    """Whether a child that the garbage collector would take along with the Render is to stay from now on."""
    return any(
        (item.keep or item.confirm or item.shared) and not (before.keep or before.confirm or before.shared)
        for key, item in new.items.items()
        if (before := old.items.get(key)) and key in old.status.entries
    )


def about_write(new: Render, old: Render, now: datetime | None, in_force: Mapping[Key, Item]) -> list[str]:
    """Warnings for a write that changes what the Render asks for. Without `now`, every pause counts as running.

    `in_force` has the forms of the paused children, as far as they are known. To return to one is no change.
    """
    name = f"{new.owner.name} -n {new.owner.namespace}"
    warnings = [] if new.reports_only else [*_about_pruning(new, old, name), *_about_secrets(new, old)]
    pauses = {key: pause for key, pause in new.pauses.items() if now is None or pause.until > now}
    remedy = f"To go on: trimtab resume {name}"
    if new.suspended or None in pauses:
        restraint = "suspended" if new.suspended else pauses[None]
        return [*warnings, f"the Render is {restraint}, so this change will wait. {remedy}"]
    for key, pause in pauses.items():
        if key is None:
            continue
        known = [items[key].form for items in (old.items, in_force) if key in items]
        if key not in new.items or new.items[key].form not in known:
            warnings.append(f"{key} is {pause}, so its change will wait. {remedy}")
    return warnings


def secrets_of_stateful(render: Render) -> dict[Key, Key]:
    """Each listed Secret that a workload with claims uses, with that workload.

    A database reads its password once, when it sets up its volume. A chart that draws a new one at each
    `helm template` locks the application out.
    """
    used: dict[Key, Key] = {}
    for user in render.items.values():
        secrets = [key for key in user.uses if key.kind == "Secret" and key in render.items]
        if secrets and _has_claims(user.form, user.key):
            used |= dict.fromkeys(secrets, user.key)
    return used


def replaces_a_value(before: Object, after: Object) -> bool:
    old, new = before.get("data") or {}, after.get("data") or {}
    return any(value and new.get(name, value) != value for name, value in old.items())


def about_changed_secret(user: Key) -> str:
    return (
        f"a value changes that {user} uses, and its volumes may still need the old one. If a chart drew it at "
        "random, pass the chart the present value, or let Helm keep the release and use trimtab follow."
    )


def _about_secrets(new: Render, old: Render) -> list[str]:
    """A value that is held or blocked says nothing of the live one: it was never written, or its key is lost."""
    entries = old.status.entries.values()
    held = {entry.key for entry in entries if entry.reason == Reason.HELD or entry.state is State.BLOCKED}
    return [
        f"{key}: {about_changed_secret(user)}"
        for key, user in secrets_of_stateful(new).items()
        if key in old.items and key not in held and replaces_a_value(old.items[key].form, new.items[key].form)
    ]


def _has_claims(form: Object, key: Key) -> bool:
    volumes = dig(form, *(kind_for(*key[:2]).template or ()), "spec", "volumes") or ()
    return bool(dig(form, "spec", "volumeClaimTemplates")) or any(
        dig(it, "persistentVolumeClaim") for it in volumes
    )


def _about_pruning(new: Render, old: Render, name: str) -> list[str]:
    """It counts the children that exist, which are not those of `old` while that release waits."""
    children = {key: Entry.of(item, old.prune_limit) for key, item in old.items.items()}
    if old.is_observed and old.status.release:
        children = {key: it for key, it in old.status.entries.items() if it.last_sync.uid and not it.pruning}
    dropped = [entry for key, entry in children.items() if not new.lists(key)]
    if not (pruned := [entry.key for entry in dropped if not entry.keep]):
        return []
    warnings = [f"this write will prune {len(pruned)} of {len(children)} children: {name_fields(pruned, 5)}."]
    if why := new.approval_needed(dropped, len(children)):
        warnings.append(f"{why}, so it waits for: trimtab approve {name}")
    return warnings
