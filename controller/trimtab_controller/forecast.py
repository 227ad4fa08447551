"""What the controller would do about a Render, found by running its executor with dry runs."""

from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar

from trimtab import names
from trimtab.admission import admit_render
from trimtab.child import marks
from trimtab.child.decisions import Delete, Update
from trimtab.child.drift import Comparison, remember
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Key, Object, clone, dig
from trimtab.kinds import kind_of, replaces_pods
from trimtab.kinds.health import health
from trimtab.names import ReleaseType, State
from trimtab.render import revisions
from trimtab.render.model import Render, Scopes, parse_render
from trimtab.render.revisions import Revision
from trimtab.render.sealing import Keyring
from trimtab.render.status import Entry, Release
from trimtab_controller import history, recreating
from trimtab_controller.cluster import Cluster
from trimtab_controller.executor import Executor, rehearse
from trimtab_controller.in_memory import LONG_AGO, InMemoryCluster
from trimtab_controller.plan import Hold
from trimtab_controller.state import Account, RenderState
from trimtab_controller.turn import Setup

_Answer = TypeVar("_Answer")
_COMPLETE = {"conditions": [{"type": "Complete", "status": "True"}]}


class StandIns(Keyring):
    """For a program without Trimtab's key. A sealed value opens to what is `known` of it, or else to itself."""

    def __init__(self) -> None:
        super().__init__()
        self.known: dict[str, bytes] = {}

    def open_value(self, value: str, namespace: str) -> bytes:
        return self.known.get(value) or value.encode()


class Forecast(NamedTuple):
    accounts: Mapping[Key, Sequence[Account]]
    """What would be found and done, for each child in turn."""
    entries: Mapping[Key, Entry]
    """How the children would stand in the end, if all that is written becomes Ready."""
    waiting: Mapping[Key, Hold]
    failed: Sequence[Entry]
    """The children about which the cluster gave no final answer."""

    def restarts(self, key: Key) -> bool:
        return any(map(restarts_pods, self.accounts.get(key, ())))


async def forecast(
    cluster: Cluster, render: Render, stored: Render | None, setup: Setup, now: datetime
) -> tuple[Forecast, Forecast]:
    """What would happen once this Render replaces the stored one, and what would if nothing held its release."""
    state = RenderState(render, render)
    state.begin_turn(render.paused(now), 0)
    if stored and (release := stored.status.release) and release.generation == stored.version.generation:
        # It is known even to a user who may not read revisions.
        state.revisions[release.revision] = Revision.of_target(stored, release.revision, release.number)
    executor = rehearse(cluster, state, setup, now)
    await history.prepare(executor.turn)
    unheld = state.for_trial({*render.items, *state.results})
    actual = await told_by(executor)
    if not (actual.waiting or render.restraint(now) or render.paused(now)):
        return actual, actual
    return actual, await told_by(rehearse(cluster, unheld, setup, now))


async def told_by(executor: Executor) -> Forecast:
    accounts: dict[Key, list[Account]] = {}
    executor.on_result = lambda result: accounts.setdefault(result.entry.key, []).extend(result.accounts)
    last, results = await executor.run(), executor.state.results
    assert last is not None, "it has no budget to run out of"
    entries = {key: result.entry for key, result in results.items()}
    return Forecast(accounts, entries, last.waiting, [it.entry for it in results.values() if it.failed])


def restarts_pods(account: Account) -> bool:
    """Whether a write replaces running pods."""
    decision, before, after, child = account
    if before is None or child is None:
        return False
    is_pod = child.key[:2] == ("", "Pod")
    if isinstance(decision, Update) and after:
        return _images(before) != _images(after) if is_pod else replaces_pods(before, after)
    if not isinstance(decision, Delete):
        return False
    if recreating.leaves_pods(child, before):
        return replaces_pods(before, decision.body or child.form)
    kind = kind_of(before)
    if kind.runs_once and health(before).state is not State.PROGRESSING:
        return False  # a Job that has ended runs again, and has no pods to restart
    return is_pod or (kind.template == ("spec", "template") and dig(before, "spec", "replicas") != 0)


def _images(pod: Object) -> list[str | None]:
    return [container.get("image") for container in dig(pod, "spec", "containers") or ()]


def approval_of_next(name: str) -> str:
    """What approves all pruning of the write that follows `settle`."""
    return f"uid-{name}/2"


def settle(cluster: InMemoryCluster, manifest: Object, scopes: Scopes | None = None) -> Object:
    """Stores a Render as if it had long been Ready: admitted, with its revision, its children and its status."""
    metadata = {**manifest["metadata"], "uid": f"uid-{manifest['metadata']['name']}", "generation": 1}
    stored = admit_render({**manifest, "metadata": metadata | {"creationTimestamp": LONG_AGO}}).object
    render, entries = parse_render(stored, scopes=scopes), []
    for item in render.items.values():
        child = item.child(render.owner, StandIns())
        if item.key not in cluster.objects and not item.is_never_run:
            ended = {"status": _COMPLETE} if child.kind.runs_once else {}
            cluster.put(cluster.stored_as(marks.marked(child.form, child), None) | ended)
        entry = replace(Entry.of(item, render.prune_limit), state=State.READY, revision=1)
        if live := cluster.objects.get(item.key):
            entry = replace(entry, last_sync=remember(child, Comparison(live, [])))
        entries.append(entry.stored())
    cluster.put(
        revisions.to_store(render, Revision.of_target(render, 1, 1), ReleaseType.INSTALL, datetime.now(UTC))
    )
    release, ready = (
        Release(1, 1, 1, ReleaseType.INSTALL, True),
        {"type": "Ready", "reason": State.READY.value},
    )
    status = {
        "observedGeneration": 1,
        "conditions": [ready],
        "release": release.stored(),
        "resources": entries,
    }
    return cluster.put({**stored, "status": status})


def in_place_of(stored: Object | None, admitted: Object) -> Object:
    """An admitted Render with what the API server would keep of the stored one, and make up for no new one."""
    generation = (dig(stored, "metadata", "generation") or 0) + (dig(stored, "spec") != admitted["spec"])
    kept = {
        "uid": dig(stored, "metadata", "uid") or "",
        "creationTimestamp": dig(stored, "metadata", "creationTimestamp"),
    }
    metadata = {**admitted["metadata"], **kept, "generation": generation}
    return {**admitted, "metadata": metadata, "status": dig(stored, "status")}


class Admission(NamedTuple):
    """What a cluster with Trimtab would make of a Render."""

    resources: list[Object]
    """Its resources, as the API server will store them."""
    warnings: list[str]
    restarts: list[str]
    """The workloads whose pods this change replaces, each as KIND/NAME."""


def admit(render: Object, *, previous: Object | None = None) -> Admission:
    """Admits a Render, as an update of `previous` if there is one. Raises InvalidInput if it would be refused."""
    cluster = InMemoryCluster()
    stored = None if previous is None else settle(cluster, _placed(previous))
    admitted = admit_render(_placed(render), stored)
    parsed = parse_render(in_place_of(stored, admitted.object))
    children = [parsed.items[key].child(parsed.owner, StandIns()) for key in parsed.resources.order]
    told, _ = without_a_loop(forecast(cluster, parsed, None, Setup(keyring=StandIns()), datetime.now(UTC)))
    restarts = [str(child.key) for child in children if child.kind.rolls and told.restarts(child.key)]
    return Admission(clone([child.form for child in children]), list(admitted.warnings), restarts)


def _placed(render: Object) -> Object:
    if (dig(render, "apiVersion"), dig(render, "kind")) != (names.API_VERSION, names.RENDER_KIND):
        raise InvalidInput("this is no Render. Make one of your manifests with build_render.")
    if not dig(render, "metadata", "name"):
        raise InvalidInput("a Render needs a name.")
    return render | {"metadata": {"namespace": "default"} | render["metadata"]}


def without_a_loop(work: Coroutine[Any, Any, _Answer]) -> _Answer:
    """Runs work on an in-memory cluster, which never waits. `asyncio.run` would fail inside a caller's own loop."""
    try:
        work.send(None)
    except StopIteration as end:
        answer: _Answer = end.value
        return answer
    raise AssertionError("an in-memory cluster does not wait")
