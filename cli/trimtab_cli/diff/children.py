"""The effects on a Render's children: the controller's forecast, in words."""

import base64
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime

from trimtab.admission.succession import about_changed_secret, replaces_a_value, secrets_of_stateful
from trimtab.fields.digests import digest
from trimtab.fields.encoding import dumps
from trimtab.fields.objects import Key, Object, dig
from trimtab.kinds import kind_for
from trimtab.kube import REVISIONS
from trimtab.names import Reason
from trimtab.render import revisions, sealing, storage
from trimtab.render.item import Item
from trimtab.render.model import Render
from trimtab_cli.diff.effects import Action, Effect, effect_of
from trimtab_cli.output import Failure
from trimtab_cli.restraints import restraint_on
from trimtab_controller.claims import Claims
from trimtab_controller.cluster import Cluster
from trimtab_controller.forecast import Forecast, StandIns, forecast
from trimtab_controller.turn import Setup


async def effects_on_children(
    cluster: Cluster, render: Render, stored: Render | None, claims: Claims, keyring: StandIns
) -> list[Effect]:
    now = datetime.now(UTC)
    actual, unheld = await forecast(cluster, render, stored, Setup(claims=claims, keyring=keyring), now)
    require_answers(actual, unheld)
    keys = dict.fromkeys([*render.items, *sorted({*actual.accounts, *unheld.accounts}, reverse=True)])
    effects = [_effect(key, render, actual, unheld, now) for key in keys]
    users = secrets_of_stateful(render)
    return [
        _with_password_warning(it, users.get(it.key))
        for it in effects
        if it.key in render.items or it.action is not Action.UNCHANGED
    ]


def require_answers(*forecasts: Forecast) -> None:
    """Raises Failure if the cluster gave no final answer about some child."""
    for entry in (entry for told in forecasts for entry in told.failed):
        raise Failure(f"{entry.key} cannot be compared: {entry.message.removesuffix('; trying again')}")


def _with_password_warning(effect: Effect, user: Key | None) -> Effect:
    """`user` is a workload with volumes that reads this Secret. Its data may open only with the old value."""
    is_replaced = effect.before and effect.after and replaces_a_value(effect.before, effect.after)
    return effect.saying(about_changed_secret(user)) if user and is_replaced else effect


def _effect(key: Key, render: Render, actual: Forecast, unheld: Forecast, now: datetime) -> Effect:
    """A change that has to wait is shown as it will be, with what it waits for."""
    hold, restraint = actual.waiting.get(key), restraint_on(render, key, now)
    told = unheld if hold or restraint else actual
    effect = effect_of(key, told.accounts.get(key, ()), told.entries.get(key))
    if key not in render.items and key in told.waiting:
        effect = Effect(key, Action.DROPPED, message=told.waiting[key].message)
    if effect.action in (Action.BLOCKED, Action.UNCHANGED) and not (hold and actual.restarts(key)):
        return effect
    if restraint:
        return replace(effect, message=f"not while it is {restraint}").saying(effect.message)
    if hold is None:
        return effect
    restarts = actual.restarts(key)
    effect = replace(effect, message=hold.message if effect.action is not Action.BLOCKED else effect.message)
    if effect.restarts and not restarts:
        effect = effect.saying("its pods restart once it goes on")
    return replace(effect, restarts=restarts, is_held=hold.reason != Reason.UNAPPROVED or key in render.items)


async def stand_ins(cluster: Cluster, sent: Object, admitted: Object, stored: Render | None) -> StandIns:
    """What the sealed values of a Render stand for, as far as the user knows without Trimtab's key.

    The user has the values that they send. One that is in force is taken to be what the live Secret holds. Any
    other, as in a rollback, gets a small JSON object, since the API server refuses a pull secret that holds no JSON.
    """
    keyring = StandIns()
    for plain, sealed in zip(storage.manifests_in(sent), storage.manifests_in(admitted), strict=True):
        for (value, field), (token, _) in zip(
            sealing.values_in(plain), sealing.values_in(sealed), strict=True
        ):
            if token != value:
                keyring.known[token] = sealing.bytes_of(value, field) or b""
    for key, item in (await _forms_in_force(cluster, stored)).items() if stored else ():
        values = item.form.get("data") or {} if kind_for(*key[:2]).secret else {}
        unknown = {
            name: it for name, it in values.items() if sealing.is_sealed(it) and it not in keyring.known
        }
        if unknown:
            live = await cluster.get(await cluster.resource(item.api_version, key.kind), key)
            keyring.known |= {
                it: base64.b64decode(dig(live, "data", name) or "") for name, it in unknown.items()
            }
    for manifest in storage.manifests_in(admitted):
        for token, _ in sealing.values_in(manifest):
            if sealing.is_sealed(token) and not keyring.known.get(token):
                keyring.known[token] = dumps({"sealed": digest(token)})
    return keyring


async def _forms_in_force(cluster: Cluster, stored: Render) -> Mapping[Key, Item]:
    """While a release waits, these differ from the Render's items. Revisions are read only if a Secret needs one."""
    named = {entry.revision for entry in stored.status.entries.values() if entry.key.kind == "Secret"} - {0}
    release = stored.status.release
    if release is None:
        return stored.items
    is_current = release.generation == stored.version.generation and named <= {release.revision}
    selector = revisions.selector_for(stored)
    found = (
        []
        if is_current or not named
        else await cluster.list(REVISIONS, stored.owner.namespace, selector=selector)
    )
    return revisions.forms_in_force(stored, found)
