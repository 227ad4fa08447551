"""Stores a Render's spec as a revision before any of it is written, loads those in force, and deletes the rest."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace

from trimtab.child import marks
from trimtab.fields.objects import Key, Object
from trimtab.fields.paths import with_value
from trimtab.kube import REVISIONS, ApiError, UnknownKind
from trimtab.names import ReleaseType, State
from trimtab.render import revisions, storage
from trimtab.render.revisions import CURRENT, Record, Revision
from trimtab.render.status import Release
from trimtab_controller.turn import Turn

logger = logging.getLogger(__name__)

_EMPTY_RELEASE = revisions.release_digest({})


async def prepare(turn: Turn) -> None:
    """Gives the state its target and the revisions in force. At rest, and after a restart, it asks nothing."""
    state, render = turn.state, turn.render
    if (state.target and state.target.items is render.items) or (
        render.deleting and not render.has_finalizer
    ):
        return None
    release = state.release = state.release or render.status.release
    is_stored = release is not None and release.generation == render.version.generation
    if release and is_stored:
        state.revisions[release.revision] = Revision.of_target(render, release.revision, release.number)
        if all(it.entry.revision in (0, *state.revisions) for it in state.results.values()):
            return None
    is_usable = render.resources.admitted and not (render.problem or render.deleting)
    if not is_usable and state.records is not None:
        return _load(turn, None)
    stored: Sequence[Object] = []
    if not _is_new(turn):
        selector = revisions.selector_for(render)
        stored = await turn.cluster.list(REVISIONS, render.owner.namespace, selector=selector)
    _load(turn, stored)
    if is_stored or not is_usable:
        return None
    try:
        if release is None:
            stored = await _migrate(turn, stored)
        await _store(turn, stored)
    except ApiError as error:
        state.unstored = str(error)
        if error.transient or error.status == 409:
            raise
    else:
        state.unstored = ""
        state.start_over()


def _is_new(turn: Turn) -> bool:
    """A new Render has no revisions to list. If it has some after all, storing the first one conflicts."""
    state, render = turn.state, turn.render
    if state.rehearsed is not None and render.owner.uid:
        return False  # a rehearsal stores no revision, so nothing would conflict
    return render.version.generation == 1 and not render.status.conditions and not state.unstored


async def trim(turn: Turn) -> None:
    """Deletes the revisions that are no longer needed. Status must be saved first, since it names those in force."""
    state, render = turn.state, turn.render
    if state.records is None or state.target is None:
        return
    in_use = {entry.revision for entry in render.status.entries.values() if entry.revision}
    in_use.add(state.target.generation)
    state.revisions = {generation: it for generation, it in state.revisions.items() if generation in in_use}
    history = revisions.history_of(state.records, render)
    for record in revisions.surplus(state.records, history, turn.setup.history, in_use):
        try:
            await turn.cluster.delete(REVISIONS, {"metadata": record.metadata})
        except ApiError as error:
            if error.transient:
                raise
            logger.info("left a revision for the next release: %s", error, extra={"render": render.name})
        state.records.remove(record)
    if len(in_use) == 1:
        state.records = None


def _load(turn: Turn, stored: Sequence[Object] | None) -> None:
    """Takes in the revisions in force, and those from which children may have been written since the last status."""
    state, render = turn.state, turn.render
    if stored is not None:
        state.records = [Record.of(each) for each in stored]
    in_force = {result.entry.revision for result in state.results.values()}
    since = render.status.release.revision if render.status.release else 1
    for each in stored or ():
        generation = each["spec"].get("generation")
        if (
            generation
            and generation not in state.revisions
            and (generation in in_force or generation >= since)
        ):
            state.revisions[generation] = Revision.from_stored(each, render)
    for generation, revision in state.revisions.items():
        if generation >= since:
            state.list_also(revision.items.values(), revision.settings.get("pruneLimit"))
    for key, result in state.results.items():
        if result.entry.revision and result.entry.revision not in state.revisions:  # someone has deleted it
            state.results[key] = replace(result, entry=replace(result.entry, revision=0))


async def _store(turn: Turn, stored: Sequence[Object]) -> None:
    state, render = turn.state, turn.render
    generation, history = render.version.generation, revisions.history_of(map(Record.of, stored), render)
    last = history[-1] if history else None
    last_stored = next((it for it in stored if last and it["metadata"]["name"] == _name(last)), None)
    release_type = last_stored["spec"].get("type", "") if last_stored else None
    digest = revisions.release_digest(render.items)
    latest = state.revisions.get(last.generation) if last else None
    has_same_digest = last is not None and last.digest == digest
    # The digest depends on the order of the manifests. Another order is a new revision of the same release.
    is_same_release = has_same_digest or (latest is not None and latest.has_manifests_of(render))
    interrupted = _interrupted(turn, history)

    if last and latest and has_same_digest and latest.is_target_of(render):
        target = Revision.of_target(render, last.generation, last.number)
    else:
        # Status goes on counting though someone has deleted the revisions.
        highest = max(last.number if last else 0, state.release.number if state.release else 0)
        number = highest if is_same_release else highest + 1
        target = Revision.of_target(render, generation, number)
        if interrupted:
            earlier = next(it for it in stored if it["metadata"]["name"] == _name(interrupted))
            release_type = earlier["spec"].get("type")
        elif not is_same_release:
            release_type = await _type_of(turn, digest, history, release_type)
        await _create(turn, revisions.to_store(render, target, release_type or "", turn.now))

    for each in stored:
        ended = next((it for it in history if _name(it) == each["metadata"]["name"]), None)
        if ended and ended.number < target.number and each["spec"]["outcome"] == CURRENT:
            outcome = State.PROGRESSING.value if ended.outcome in (CURRENT, "") else ended.outcome
            await _update(
                turn, each, {**each, "spec": each["spec"] | {"outcome": outcome, "message": ended.message}}
            )
    was_ready = last is not None and is_same_release and last.was_ready
    state.release = Release(target.number, target.generation, generation, release_type or "", was_ready)
    state.revisions[target.generation] = target
    if interrupted:
        written = {at for at, revision in state.revisions.items() if revision.number == interrupted.number}
        for key, result in state.results.items():
            if result.entry.revision in written and render.items[key].run_on is not None:
                state.results[key] = replace(result, entry=replace(result.entry, revision=target.generation))


def _interrupted(turn: Turn, history: Sequence[Record]) -> Record | None:
    """An unfinished release of these very manifests, if those since have changed nothing, as a wrong file does not.

    It goes on where it stood, so the hooks that it has run do not run again.
    """
    state, render = turn.state, turn.render
    for record in reversed(history):
        if record.was_ready:
            return None
        revision = state.revisions.get(record.generation)
        if revision and revision.has_manifests_of(render):
            if state.release is None or record.number == state.release.number:
                return None
            if record.number > state.release.number:
                continue  # it is this release, stored just before a crash
            moved = (key for key, it in state.results.items() if it.entry.revision > record.generation)
            return record if _is_in_force(turn, moved) else None
    return None


async def _type_of(turn: Turn, digest: str, history: Sequence[Record], last_type: str | None) -> str:
    """Which hooks a new release runs."""
    state, render = turn.state, turn.render
    good = [record for record in history if record.was_ready]
    if render.items:  # an empty release has no hooks, and only passes on whether anything was installed
        is_return = good and good[-1].digest == digest
        if is_return and _is_in_force(turn, state.results.keys() | render.items.keys()):
            return ""  # the releases since have changed nothing, as when the wrong file was applied
        if render.rolled_back_to == digest:
            return ReleaseType.ROLLBACK
    ready = {record.number for record in good}
    if state.release and state.release.was_ready:
        ready.add(state.release.number)
    # A release that lists nothing is Ready at once, and has installed nothing.
    ready -= {record.number for record in history if record.digest == _EMPTY_RELEASE}
    if ready or last_type not in (None, ReleaseType.INSTALL):
        return ReleaseType.UPGRADE
    is_running = await _exists_already(turn, is_first=last_type is None)
    return ReleaseType.UPGRADE if is_running else ReleaseType.INSTALL


def _is_in_force(turn: Turn, keys: Iterable[Key]) -> bool:
    """Whether these children have the manifests that the Render lists."""
    for key in keys:
        in_force, listed = turn.state.in_force(key), turn.render.items.get(key)
        is_unrun_hook = in_force is None and listed and listed.run_on is not None
        if not is_unrun_hook and (in_force and in_force.manifest) != (listed and listed.manifest):
            return False
    return True


async def _exists_already(turn: Turn, *, is_first: bool) -> bool:
    """Whether an install finds its application running, as on an adoption or after a restore.

    That takes requests, so it is asked only once the answer matters: when hooks are first listed, or before an
    adoption makes the objects look like the Render's own work.
    """
    render, items = turn.render, turn.render.items.values()
    earlier = (item for revision in turn.state.revisions.values() for item in revision.items.values())
    was_asked = not is_first and any(item.run_on for item in earlier)
    if was_asked or not (render.owner.adopt or any(item.run_on for item in items)):
        return False
    for item in items:
        if item.run_on is None and not (item.keep or item.shared or turn.identity.objection(item.key)):
            try:
                resource = await turn.cluster.resource(item.api_version, item.key.kind)
                live = await turn.as_render.get(resource, item.key)
                if live and (is_first or not marks.is_ours(render.owner, live)):
                    return True
            except UnknownKind:
                continue
            except ApiError as error:
                if error.transient:
                    raise
    return False


async def _migrate(turn: Turn, stored: Sequence[Object]) -> list[Object]:
    """From format 2, whose revisions hold plain Secrets and no forms, and whose status names no revision."""
    state, render, keyring = turn.state, turn.render, turn.setup.keyring
    migrated = []
    for each in stored:
        if (sealed := keyring.seal(each, render.owner.namespace)) is not each:
            items = render.items_of((it, it) for it in storage.manifests_in(sealed))
            each = await _update(
                turn, each, with_value(sealed, ("spec", "digest"), revisions.release_digest(items))
            )
        migrated.append(each)

    forms, generation = revisions.earlier_forms(render, keyring), render.version.generation
    holders = {item.text: it.generation for it in state.revisions.values() for item in it.items.values()}
    holders = {item.text: generation for item in render.items.values()} | holders
    if earlier := {key: item for key, item in forms.items() if item.text not in holders}:
        # They may come from several releases, so this revision has no number and is no part of the history.
        revision = replace(
            Revision.of_target(render, min([generation, *state.revisions]) - 1, 0), items=earlier
        )
        await _create(turn, revisions.to_store(render, revision, "", turn.now))
        state.revisions[revision.generation] = revision
        holders |= {item.text: revision.generation for item in earlier.values()}
    for key in forms.keys() & state.results.keys():
        result = state.results[key]
        state.results[key] = replace(result, entry=replace(result.entry, revision=holders[forms[key].text]))
    return migrated


async def _create(turn: Turn, body: Object) -> None:
    answer = await turn.cluster.create(REVISIONS, body)
    turn.state.records = [*(turn.state.records or ()), Record.of({**body, "metadata": answer["metadata"]})]


async def _update(turn: Turn, before: Object, body: Object) -> Object:
    after = {**body, "metadata": (await turn.cluster.update(REVISIONS, body, before))["metadata"]}
    others = (it for it in turn.state.records or () if _name(it) != after["metadata"]["name"])
    turn.state.records = [*others, Record.of(after)]
    return after


def _name(record: Record) -> str:
    return str(record.metadata and record.metadata["name"])
