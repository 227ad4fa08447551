"""One namespace in memory, with the real admission and the real controller at work in it.

Time is simulated, and nothing runs by itself: a test makes a change and calls `World.settle`. The watches and the
queue are played here. What wakes which Render is decided by the controller's own `Store`.
"""

from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from typing import NamedTuple

import jsonpatch

from tests.support import build
from trimtab import names
from trimtab.admission import Context, admit_render
from trimtab.admission.config_digest import fingerprint
from trimtab.fields.objects import Key, annotations_of, clone, dig, is_terminating, key_of, labels_of
from trimtab.fields.times import format_time
from trimtab.kube import ApiError, is_newer
from trimtab.render import revisions, storage
from trimtab.render.model import Version, parse_render
from trimtab.render.pauses import Pause, as_annotations, pauses_of
from trimtab.render.sealing import Keyring
from trimtab_cli.diff.children import stand_ins
from trimtab_controller.claims import Claims
from trimtab_controller.forecast import forecast, in_place_of, without_a_loop
from trimtab_controller.in_memory import InMemoryCluster
from trimtab_controller.live import LiveCluster
from trimtab_controller.reconcile import reconcile
from trimtab_controller.settings import Settings
from trimtab_controller.store import Store
from trimtab_controller.turn import Setup

NAMESPACE = "shop"
KEY = b"the key of the tests"
START = datetime(2026, 1, 1, tzinfo=UTC)
PAUSE_SECONDS = 30 * 86400

REFUSED = "example.test/refused"
"""A label. The server refuses an object with `always`. One with `late` passes a dry run, as a node port does."""
HOST = "example.test/host"
"""A label whose value only one object of a kind may have, as an Ingress controller's webhook sees to."""
BROKEN = "broken"
"""Pods never get ready, and a Job fails, if the image's name ends so."""

_MOST_TURNS = 200
_SOON = 1.0  # a timer of up to so many seconds belongs to settling


class Write(NamedTuple):
    """A write of the controller's that the server has carried out."""

    render: str
    verb: str
    key: Key
    before: dict | None
    after: dict | None

    def __str__(self):
        return f"{self.verb} {self.key.name}"

    @property
    def is_of_child(self):
        return self.key.group != names.GROUP


class Crash(BaseException):
    """The controller's process ends here."""


class Server(InMemoryCluster):
    """Adds generations, some validation, and a log of changes for the watches."""

    def __init__(self, definitions=()):
        super().__init__(definitions)
        self.changes = []
        self.put(build.manifest("v1", "Namespace", NAMESPACE))

    async def create(self, resource, body, *, dry_run=False):
        self._validate(body, dry_run)
        return await super().create(resource, body, dry_run=dry_run)

    async def update(self, resource, body, live, *, dry_run=False, **options):
        self._unchanged("update", body)
        self._validate(body, dry_run)
        return await super().update(resource, body, live, dry_run=dry_run, **options)

    def put(self, obj, *, dry_run=False):
        key = key_of(obj)
        before = self.objects.get(key)
        if "spec" in obj:
            is_new = dig(before, "spec") != obj["spec"] or is_terminating(obj) != is_terminating(before)
            generation = (dig(before, "metadata", "generation") or 0) + is_new
            obj = {**obj, "metadata": {**obj["metadata"], "generation": generation}}
        answer = super().put(obj, dry_run=dry_run)
        if self.objects.get(key) is not before:
            self.changes.append((before, self.objects.get(key)))
        return answer

    def _validate(self, body, dry_run):
        key, labels = key_of(body), labels_of(body)
        for other, obj in self.objects.items() if HOST in labels else ():
            if other[:2] == key[:2] and other != key and labels_of(obj).get(HOST) == labels[HOST]:
                raise ApiError(f"write {key}", 400, "BadRequest", "the host is taken", about=key.name)
        if labels.get(REFUSED) == "always" or (labels.get(REFUSED) == "late" and not dry_run):
            cause = {"field": "metadata.labels", "message": f"refused {labels[REFUSED]}"}
            raise ApiError(f"write {key}", 422, "Invalid", cause["message"], causes=(cause,), about=key.name)


class World:
    """Its methods are what people and other programs do. Children are known by name, so no two may share one."""

    def __init__(self, *, history=10, definitions=()):
        self.server, self.history, self.seconds = Server(definitions), history, 0.0
        self.writes = []
        self.requests, self.is_in_a_turn = 0, False
        self.outage = 0
        """So many of the controller's next requests get no answer."""
        self.on_write = lambda write: None
        """Is called after each of the controller's writes. It may raise Crash."""
        self.restart_controller()

    @property
    def now(self):
        return START + timedelta(seconds=self.seconds)

    # Looking

    def get(self, name):
        return self.children().get(name)

    def children(self):
        objects = self.server.objects.items()
        return {key.name: obj for key, obj in objects if key.group != names.GROUP and key.name != NAMESPACE}

    def render(self, name="app"):
        return self.server.objects.get(Key(names.GROUP, names.RENDER_KIND, NAMESPACE, name))

    def revisions(self, name="app"):
        uid = dig(self.render(name), "metadata", "uid")
        stored = (it for key, it in self.server.objects.items() if key.kind == names.REVISION_KIND)
        return [it for it in stored if labels_of(it)[names.REVISION_OF] == uid]

    def releases(self, name="app"):
        """As `trimtab history` lists them."""
        records = map(revisions.Record.of, self.revisions(name))
        return revisions.history_of(records, parse_render(self.render(name)))

    def entries(self, name="app"):
        return {it["name"]: it for it in dig(self.render(name), "status", "resources") or ()}

    def messages(self, name="app"):
        """Of the children that are not Ready."""
        return {
            child: it.get("message", "") for child, it in self.entries(name).items() if it["state"] != "Ready"
        }

    def ready_condition(self, name="app"):
        return next(it for it in self.render(name)["status"]["conditions"] if it["type"] == "Ready")

    # Writing a Render

    def proposal(self, resources, name="app", *, annotations=None, **spec):
        """What an apply would send. The annotations of other commands stay, and so does `suspend`."""
        stored = self.render(name) or build.render(name, [], namespace=NAMESPACE)
        spec = {"suspend": dig(stored, "spec", "suspend"), **spec, "resources": list(resources)}
        return self.amended({**stored, "spec": {}}, annotations or {}, **spec)

    @staticmethod
    def amended(render, annotations, **spec):
        """None removes an annotation or a field."""
        metadata = {**render["metadata"], "annotations": _given(annotations_of(render) | annotations)}
        return {**render, "metadata": metadata, "spec": _given(render["spec"] | spec)}

    def write(self, sent):
        stored = self.server.objects.get(key_of(sent))
        admitted = self._admit(sent, stored)
        created = {} if stored else {"creationTimestamp": format_time(self.now)}
        self.server.put({**admitted, "metadata": admitted["metadata"] | created})
        return self

    def apply(self, resources, name="app", **options):
        return self.write(self.proposal(resources, name, **options))

    def annotate(self, annotations, name="app", **spec):
        return self.write(self.amended(self.render(name), annotations, **spec))

    def approval(self, name="app"):
        return {names.APPROVED: Version.of(self.render(name)).approval}

    def pause(self, name="app", only=None):
        """The annotations of `trimtab pause`. `only` is a child's manifest."""
        key = only and key_of(only)._replace(namespace=NAMESPACE)
        pause = Pause(self.now + timedelta(seconds=PAUSE_SECONDS))
        return as_annotations(pauses_of(self.render(name)) | {key: pause})

    def rollback_to(self, revision, name="app"):
        """What `trimtab rollback` sends."""
        marked = self.amended(self.render(name), {names.ROLLED_BACK_TO: revision["spec"]["digest"]})
        return storage.with_manifests(marked, storage.manifests_in(revision))

    def foretell(self, sent):
        """The forecast that `trimtab diff` would show for this write. Like a user, it lacks Trimtab's key."""
        stored = self.server.objects.get(key_of(sent))
        admitted, earlier = self._admit(sent, stored), stored and parse_render(stored)
        render, claims = parse_render(in_place_of(stored, admitted)), Claims()
        for key, other in self.server.objects.items():
            if key.kind == names.RENDER_KIND and key != render.key:
                claims.set_render(f"{NAMESPACE}/{key.name}", parse_render(other))
        setup = Setup(claims=claims, keyring=without_a_loop(stand_ins(self.server, sent, admitted, earlier)))
        return without_a_loop(forecast(self.server, render, earlier, setup, self.now))[0]

    def _admit(self, sent, stored):
        read = {}
        while (admitted := admit_render(sent, stored, Context(key=KEY, objects=read))).unread:
            for key in admitted.unread:
                obj = self.server.objects.get(key)
                read[key] = fingerprint(obj, KEY) if obj and key.kind in ("ConfigMap", "Secret") else obj
        return admitted.object

    # Other writers

    def create(self, manifest):
        placed = {**manifest, "metadata": {**manifest["metadata"], "namespace": NAMESPACE}}
        self.server.put(self.server.stored_as(placed, None, "kubectl-create"))
        return self

    def edit(self, name, change):
        """`change` alters a copy of the child, as a person does in `kubectl edit`."""
        live = self.get(name)
        change(edited := clone(live))
        self.server.put(self.server.stored_as(edited, live, "kubectl-edit"))
        return self

    def set_finalizers(self, name, *finalizers):
        live = self.get(name)
        self.server.put(
            {**live, "metadata": _given({**live["metadata"], "finalizers": [*finalizers] or None})}
        )
        return self

    def delete(self, obj):
        self.server.put({**obj, "metadata": {**obj["metadata"], "deletionTimestamp": format_time(self.now)}})
        return self

    def run_pods(self):
        """Each rollout and each Job comes to its end."""
        for live in self.children().values():
            if (status := _final_status(live)) and status != live.get("status"):
                self.server.put({**live, "status": status})

    def collect_garbage(self):
        uids = {obj["metadata"]["uid"] for obj in self.server.objects.values()}
        for obj in [*self.server.objects.values()]:
            owners = {it["uid"] for it in obj["metadata"].get("ownerReferences") or ()}
            if owners and owners.isdisjoint(uids) and not is_terminating(obj):
                self.delete(obj)

    # The controller

    def restart_controller(self):
        """All that it had in memory is lost."""
        self.server.changes.clear()
        self.store = _Store(self)
        return self

    def take_turn(self, choose=min):
        """Gives one of the Renders that are due a turn. False if none is."""
        store = self.store
        store.catch_up()
        if not (due := sorted(name for name, time in store.queue.items() if time <= self.seconds)):
            return False
        del store.queue[name := choose(due)]
        if state := store.renders.get(name):
            self.is_in_a_turn = True
            try:
                again_in = without_a_loop(reconcile(_Home(self, state), state, store.setup, self.now))
            except Crash:
                self.restart_controller()
                return True
            finally:
                self.is_in_a_turn = False
            state.events.clear()
            if again_in is not None:
                store.queue.setdefault(name, self.seconds + again_in)
            if state.scopes:
                store.learn_scopes(state)
        return True

    def settle(self, *, pods=True, choose=min):
        """Lets everything run until it rests, and gives the writes of children as "VERB NAME"."""
        start = len(self.writes)
        for _ in range(_MOST_TURNS):
            if self.take_turn(choose):
                continue
            self.collect_garbage()
            if pods:
                self.run_pods()
            if not self.server.changes:
                soon = [time for time in self.store.queue.values() if time <= self.seconds + _SOON]
                if not soon:
                    return [str(write) for write in self.writes[start:] if write.is_of_child]
                self.seconds = min(soon)
        raise AssertionError(f"it does not come to rest: {[*map(str, self.writes[-10:])]}")

    def crash_after(self, write):
        """Runs until the controller has made this write, given as "VERB NAME", and ends it there."""

        def crash(made):
            if str(made) == write:
                raise Crash

        self.on_write, store = crash, self.store
        while self.store is store:
            assert self.take_turn(), f"it never came to {write}"
        self.on_write = lambda write: None
        return self

    def wait(self, seconds):
        self.seconds += seconds
        return self


def released(*releases, history=10, **options):
    """A world in which each of these lists of resources was applied in turn, and has settled."""
    world = World(history=history)
    for resources in releases:
        world.apply(resources, **options).settle()
    return world


def manifests_in(stored):
    """Of a Render or a revision, as their author wrote them."""
    return [Keyring(KEY).open(it, NAMESPACE) for it in storage.manifests_in(stored)]


def refused(manifest, when="always"):
    return labelled(manifest, {REFUSED: when})


def labelled(manifest, labels):
    return {**manifest, "metadata": {**manifest["metadata"], "labels": labels}}


def _given(fields):
    return {name: value for name, value in fields.items() if value is not None}


def _final_status(live):
    if not (containers := dig(live, "spec", "template", "spec", "containers")):
        return None
    works = not containers[0]["image"].endswith(BROKEN)
    if live["kind"] == "Job":
        return {"conditions": [{"type": "Complete" if works else "Failed", "status": "True"}]}
    count = live["spec"].get("replicas", 1)
    counts = {"replicas": count, "updatedReplicas": count, "availableReplicas": count if works else 0}
    return {"observedGeneration": live["metadata"]["generation"], **counts}


class _Queue(dict):
    """The time at which each Render is due."""

    def add(self, name, urgent=False):
        self[name] = 0


class _Watches:
    def __init__(self, store, objects):
        self._store, self._followers = store, defaultdict(set)
        self._cache = {key: obj for key, obj in objects.items() if key.group != names.GROUP}

    def followers(self, key):
        return self._followers[key]

    def cached(self, render, resource, key):
        self._followers[key].add(render)
        live = self._cache.get(key)
        return live if names.MANAGED in labels_of(live) else None

    def saw(self, render, resource, key, live):
        self._followers[key].add(render)
        if live is not None:
            self.take_in(None, live, by=render)

    def unfollow(self, render, *keys):
        for key in keys:
            self._followers[key].discard(render)

    def take_in(self, old, new, by=None):
        key = key_of(new or old)
        known = self._cache.get(key)
        if known is None or (is_newer(new, than=known) if new else not is_newer(known, than=old)):
            self._cache[key] = new
            self._store._child_changed(known or old, new, by)


class _Store(Store):
    def __init__(self, world):
        no_tasks = SimpleNamespace(create_task=lambda work: work.close())
        super().__init__(SimpleNamespace(restores=0), Settings(history=world.history), KEY, no_tasks)
        self.setup = replace(self.setup, clock=lambda: world.seconds, spare_workers=None, outlives_bugs=False)
        self.queue, self.watches, self._caches = _Queue(), _Watches(self, world.server.objects), []
        self._server = world.server
        for key, obj in world.server.objects.items():
            if key.kind == names.RENDER_KIND:
                self._render_seen(f"{NAMESPACE}/{key.name}", obj)

    def catch_up(self, *, children=True):
        """Delivers the changes. Within a turn only those of Renders arrive, so the cache of children lags."""
        changes = self._server.changes
        self._server.changes = []
        for old, new in changes:
            key = key_of(new or old)
            if key.kind == names.RENDER_KIND:
                state = self.renders.get(name := f"{NAMESPACE}/{key.name}")
                known = {"metadata": {"resourceVersion": state.latest.resource_version if state else "0"}}
                if new is None or is_newer(new, than=known):
                    self._render_seen(name, new)
            elif not children:
                self._server.changes.append((old, new))
            elif key.group != names.GROUP:
                self.watches.take_in(old, new)


class _Home(LiveCluster):
    """The controller's way to the server for one turn. It tells the world of each write."""

    def __init__(self, world, state):
        super().__init__(world.store, state)
        self._world, self._server = world, world.server
        self.resource, self.definition = world.server.resource, world.server.definition
        self.server_version = world.server.server_version

    def acting_as(self, username):
        return self

    async def get(self, resource, key):
        self._count_request()
        return await self._server.get(resource, key)

    async def list(self, *where, **options):
        self._count_request()
        return await self._server.list(*where, **options)

    async def create(self, resource, body, **options):
        return await self._send("create", key_of(body), self._server.create, resource, body, **options)

    async def update(self, resource, body, live, **options):
        return await self._send("update", key_of(body), self._server.update, resource, body, live, **options)

    async def delete(self, resource, live, **options):
        key = key_of({"apiVersion": resource.api_version, "kind": resource.kind, **live})
        return await self._send("delete", key, self._server.delete, resource, live, **options)

    async def patch_render(self, patch, status=None):
        key = self._state.render.key
        request = self._reported("patch", key, self._patch(key, patch))
        await self._store.write_through(self._state, request, status)

    async def _patch(self, key, patch):
        if (stored := self._server.objects.get(key)) is None:
            raise ApiError(f"patch {key}", 404, "NotFound", about=key.name)
        if isinstance(patch, dict):
            patched = {**stored, **{part: _given(stored[part] | fields) for part, fields in patch.items()}}
            patched = self._world._admit(patched, stored) if "spec" in patch else patched
        else:
            patched = {**stored, "metadata": {**stored["metadata"]}, "status": clone(stored.get("status"))}
            try:
                jsonpatch.apply_patch(patched, patch, in_place=True)
            except jsonpatch.JsonPatchException:
                raise ApiError(f"patch {key}", 422, "Invalid", about=key.name) from None
        self._server._unchanged("patch", patched)
        return self._server.put(patched)

    def _count_request(self):
        self._world.requests += 1
        if self._world.outage:
            self._world.outage -= 1
            raise ApiError("request", 503, "ServiceUnavailable")

    async def _send(self, verb, key, method, *arguments, **options):
        self.check()
        return await self._reported(verb, key, method(*arguments, **options))

    async def _reported(self, verb, key, request):
        world, before = self._world, self._server.objects.get(key)
        with closing(request):
            self._count_request()
            answer = await request
        if (after := self._server.objects.get(key)) is not before:
            world.writes.append(write := Write(self._state.render.owner.name, verb, key, before, after))
            world.on_write(write)
            self._store.catch_up(children=False)
        return answer
