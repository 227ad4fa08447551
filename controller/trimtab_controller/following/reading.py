"""Reads a release from Helm's record into a Render's state. The controller and the command line both do this."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace

from trimtab import helm
from trimtab.child.refusals import describe
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Key, Object
from trimtab.kube import SECRETS, ApiError, UnknownKind
from trimtab.names import Reason, State
from trimtab.render import following
from trimtab.render.following import StandBack
from trimtab.render.identity import Identity
from trimtab.render.model import Render
from trimtab.render.revisions import Revision
from trimtab.render.status import Entry, Release
from trimtab_controller.cluster import Cluster, Outdated, is_refusal
from trimtab_controller.following.records import Stored
from trimtab_controller.pacing import Retry
from trimtab_controller.state import RenderState, Result


@dataclass(slots=True)
class Reading:
    """What came of reading one version of a release."""

    render: Render
    """With the release's objects as its items, or with the reason to stand back as its problem."""
    stored: Stored | None
    server_side: bool = False
    manager: str = helm.FIELD_MANAGER
    """The field manager under which Helm writes the release's objects."""
    flux_owner: Key | None = None
    is_final: bool = True
    """False if no watch would tell when the reason to stand back has ended."""
    retry: Retry | None = None
    """When to read it again for that reason."""
    enforcer: str | None = None
    """The older Render that follows the same release."""


async def read_release(
    cluster: Cluster, render: Render, identity: Identity, latest: Stored | None
) -> Reading:
    """`latest` is the release's latest record. Raises Outdated if the server has another version of it."""
    reading = Reading(render, latest)
    try:
        record = await _get_record(cluster, reading, identity)
        following.check_deployed(render, latest and latest.record)
        assert record is not None
        await _read_objects(cluster, reading, record)
    except StandBack as why:
        reading.render = following.standing_back(render, why)
    except InvalidInput as error:
        reading.render = following.standing_back(render, StandBack(Reason.UNREADABLE, str(error)))
    return reading


async def _get_record(cluster: Cluster, reading: Reading, identity: Identity) -> Object | None:
    """An absent record is asked for too: only one who may read the records is told how the release stands."""
    render, latest = reading.render, reading.stored
    first = Key("", SECRETS.kind, render.owner.namespace, helm.record_name(render.helm_release, 1))
    resource, key = (latest.resource, latest.key) if latest else (SECRETS, first)
    if objection := identity.objection(key):
        raise StandBack(Reason.UNREADABLE, f"Helm's record cannot be read: {objection}")
    try:
        record = await cluster.acting_as(identity.username).get(resource, key)
    except ApiError as error:
        if not is_refusal(error, key.name):
            raise
        reading.is_final = False
        remedy = f"trimtab rbac {render.helm_release} -n {key.namespace} prints the rights that it needs."
        why = describe(error.message).replace(f' "{key.name}"', "")
        raise StandBack(Reason.UNREADABLE, f"Helm's record cannot be read: {why}. {remedy}") from None
    if (Stored.of(record) if record else None) != latest:
        raise Outdated
    return record


async def _read_objects(cluster: Cluster, reading: Reading, record: Object) -> None:
    # A large chart takes a second to parse, in which other Renders must not wait.
    release, scopes = await asyncio.to_thread(helm.unpack, record), {}
    if reading.render.is_active and (owner := following.flux_owner(release)):
        await _check_flux(cluster, reading, owner)
    for api_version, kind in following.custom_kinds(release):
        with suppress(UnknownKind):  # its objects will say so
            resource = await cluster.resource(api_version, kind)
            scopes[resource.group, kind] = resource.namespaced
    reading.render = await asyncio.to_thread(following.with_release, reading.render, release, scopes)
    reading.server_side, reading.manager = release.server_side, release.manager


async def _check_flux(cluster: Cluster, reading: Reading, owner: Key) -> None:
    live, reading.flux_owner = None, owner
    if resource := await cluster.resource_in_any_version(owner.group, owner.kind):
        cluster.cached(resource, owner)  # from here on, a change of it wakes the Render
        live = await cluster.get(resource, owner)
        cluster.saw(resource, owner, live)
    reading.is_final = resource is not None
    following.check_not_corrected_by_flux(owner, live)


def take_in(state: RenderState, reading: Reading) -> list[Key]:
    """Makes the release the state's target and its only form in force. Gives the keys that have left it."""
    render, results = state.render, state.results
    if render.resources.reason in (Reason.HELM_WORKING, Reason.HELM_FAILED):
        for key, result in results.items():
            results[key] = Result(result.entry.now(State.PROGRESSING, "it is left to Helm", Reason.HELD))
        return []
    if reading.stored and not render.resources.problem:
        number = reading.stored.record.revision
        if state.target is None or state.target.number != number:
            release, stored = Release(number, number, render.version.generation), render.status.release
            state.release = stored if stored and stored[:3] == release[:3] else release
        state.revisions = {number: Revision.of_target(render, number, number)}
        for key, item in render.items.items():
            known = results[key].entry if key in results else None
            # What was known of an earlier revision's object says nothing about what Helm has made of it since.
            if known is None or known.revision != number or (item.is_never_run and known.last_sync.uid):
                entry = replace(
                    Entry.of(item), revision=number, last_repair=known.last_repair if known else None
                )
                results[key] = Result(entry)
                state.pending.add(key)
    dropped = [key for key in results if key not in render.items]
    for key in dropped:
        state.record(key, Result(results[key].entry, gone=True), 0)
    return dropped
