"""A Secret's values that are made once, at random, and exist only in the live object."""

import base64
import re
from collections.abc import Callable
from dataclasses import replace

from trimtab import names
from trimtab.child.model import Child
from trimtab.child.policy import AddedFields, policy_of
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Object, annotations_of, dig
from trimtab.fields.paths import with_value
from trimtab.kinds import kind_of
from trimtab.names import UpdatePolicy

_KEY = re.compile(r"(?!\.$|\.\.)[-._a-zA-Z0-9]{1,253}")
_MOST_KEYS = 100


def generated_keys(form: Object) -> list[str]:
    """Raises InvalidInput for an annotation that cannot be followed."""
    if (text := annotations_of(form).get(names.GENERATE)) is None:
        return []
    where = f"annotation {names.GENERATE}"
    keys = list(dict.fromkeys(filter(None, map(str.strip, text.splitlines()))))
    if not kind_of(form).secret:
        raise InvalidInput(f"{where} works only on a Secret. Remove it.")
    if not 0 < len(keys) <= _MOST_KEYS:
        raise InvalidInput(f"{where} names {len(keys)} keys. Name 1 to {_MOST_KEYS}, one a line.")
    for number, key in enumerate(keys, 1):
        if not _KEY.fullmatch(key):  # not quoted: it may be KEY=VALUE
            raise InvalidInput(
                f"{where}: line {number} is no key. Write one a line, of letters, digits, '-', '_' and '.'."
            )
        if dig(form, "data", key):
            raise InvalidInput(f"{where}: the manifest has a value for {key}. Remove the one or the other.")
    return keys


def with_generated(child: Child, live: Object | None, new_value: Callable[[], str]) -> Child:
    """The child as if its manifest held the generated values that the live Secret has, and new ones for the rest.

    A value that was generated once stays though the manifest stops asking for it, since a rollback could not
    bring it back. The live annotation goes on naming such keys.
    """
    keys = list(dict.fromkeys([*generated_keys(child.form), *_generated_earlier(child, live)]))
    if not keys:
        return child
    values = {key: dig(live, "data", key) or base64.b64encode(new_value().encode()).decode() for key in keys}
    form = {**child.form, "data": {**child.form.get("data", {}), **values}}
    if keys != generated_keys(child.form):
        form = with_value(form, ("metadata", "annotations", names.GENERATE), "\n".join(keys))
    policy = policy_of(form)
    if policy.update is UpdatePolicy.RECREATE:  # deleting it would lose the values
        policy = replace(policy, update=UpdatePolicy.RECREATE_IF_IMMUTABLE)
    return replace(child, form=form, policy=policy)


def _generated_earlier(child: Child, live: Object | None) -> list[str]:
    if not child.kind.secret or child.policy.added_fields is AddedFields.REMOVE:
        return []
    named = named_as_generated(live)
    return [key for key in named if dig(live, "data", key) and not dig(child.form, "data", key)]


def named_as_generated(live: Object | None) -> list[str]:
    """The keys that a live Secret's annotation names. Anyone may have edited it, so nothing is refused."""
    return [line.strip() for line in annotations_of(live).get(names.GENERATE, "").splitlines()]
