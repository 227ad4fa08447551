"""What whoever writes a Render should know of the write's effect."""

from datetime import datetime

from trimtab.fields.changes import name_fields
from trimtab.render.model import Render


def about_write(new: Render, old: Render, now: datetime | None) -> list[str]:
    """For a write that changes what the Render asks for. Without `now`, every pause counts as running."""
    name, warnings = f"{new.owner.name} -n {new.owner.namespace}", []
    pruned = [key for key, item in old.items.items() if not (new.lists(key) or item.keep)]
    if pruned and not new.reports_only:
        warnings.append(
            f"this write will prune {len(pruned)} of {len(old.items)} children: {name_fields(pruned, 5)}."
        )
        limit = old.prune_limit if new.prune_limit is None else new.prune_limit
        if limit is not None and len(pruned) > limit:
            warnings.append(
                f"that is over the pruneLimit of {limit}, so it waits for: trimtab approve {name}"
            )
    pauses = {key: pause for key, pause in new.pauses.items() if now is None or pause.until > now}
    if new.suspended or None in pauses:
        restraint = "suspended" if new.suspended else pauses[None]
        return [
            *warnings,
            f"the Render is {restraint}, so this change will wait. To go on: trimtab resume {name}",
        ]
    for key, pause in pauses.items():
        if key and (
            key not in new.items or key not in old.items or new.items[key].form != old.items[key].form
        ):
            warnings.append(f"{key} is {pause}, so its change will wait. To go on: trimtab resume {name}")
    return warnings
