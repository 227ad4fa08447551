"""A namespace in a dict, for driving the planner far more often than a cluster allows.

`World` holds the objects and takes the planner's steps with the library's own decisions. `Ledger` knows only
what the authors have asked for, shares no code with the planner, and judges every delete and every restart.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import count

from tests.shared.render.kit import NOW
from tests.support import build
from trimtab import names
from trimtab.admission import Context, admit_render
from trimtab.child import restarts
from trimtab.child.answers import read_answer
from trimtab.child.decisions import decide
from trimtab.child.drift import Comparison
from trimtab.child.marks import is_ours
from trimtab.child.refusals import Refusal
from trimtab.child.steps import Blocked, Create, Delete, DryRun, Nothing, Trial, Update, Wait
from trimtab.fields.objects import annotations_of, clone, key_of
from trimtab.names import Reason, State
from trimtab.render import gate, keeping, outcomes
from trimtab.render.claims import Claims
from trimtab.render.model import parse_render
from trimtab.render.plan import plan
from trimtab.render.preparing import form_in_force, prepared
from trimtab.render.results import Result, carry_over
from trimtab.render.status import entries_of, status_change, summarize
from trimtab.render.steps import Protect, Prune

INVALID = "invalid"
"""The server refuses an object whose name starts so."""


@dataclass
class App:
    """One Render, as its author has it."""

    name: str
    resources: dict = field(default_factory=dict)
    annotations: dict = field(default_factory=dict)
    suspended: bool = False
    has_rights: bool = True
    stored: dict | None = None
    # The controller's memory
    render: object = None
    results: dict = field(default_factory=dict)
    pending: set = field(default_factory=set)

    @property
    def is_stopped(self):
        return self.suspended or names.PAUSE_UNTIL in self.annotations


class Ledger:
    def __init__(self):
        self.last_listed = {}  # by the Render's UID and the child's name
        self.has_read = set()
        self.wishes = set()  # UIDs of live objects
        self.rollouts_asked = Counter()
        self.seen = Counter()

    def wrote(self, app, before):
        for name, manifest in app.resources.items():
            self.last_listed[app.stored["metadata"]["uid"], name] = manifest
            if manifest.get("spec") != before.get(name, {}).get("spec"):
                self.rollouts_asked[name] += 1

    def judge_delete(self, app, apps, live):
        name, uid = live["metadata"]["name"], app.stored["metadata"]["uid"]
        listed = self.last_listed.get((uid, name))
        assert listed, "this Render never listed it"
        assert name not in app.resources, "it is still listed, if only under a wrong apiVersion"
        assert not app.is_stopped, "the Render is paused or suspended"
        assert annotations_of(listed).get(names.PRUNE) != "false", "it was listed as one to keep"
        assert live["metadata"]["uid"] not in self.wishes, "someone asked on the object to keep it"
        assert not any(each.startswith(INVALID) for each in app.resources), "its replacement is invalid"
        for other in apps:
            wanted = other.resources.get(name)
            if wanted and names.SHARED in annotations_of(wanted) and names.SHARED in annotations_of(listed):
                has_claim = other.has_rights or (other.stored["metadata"]["uid"], name) in self.has_read
                assert not has_claim or wanted["apiVersion"] != live["apiVersion"], f"{other.name} shares it"
        self.seen["deletes"] += 1

    def judge_update(self, app, before, after):
        if before.get("spec", {}).get("template") != after.get("spec", {}).get("template"):
            name = before["metadata"]["name"]
            assert not app.is_stopped, "it restarted during a pause"
            assert self.rollouts_asked[name], "nobody asked for this restart"
            self.rollouts_asked[name] = 0
            self.seen["restarts"] += 1


class World:
    def __init__(self, *app_names):
        self.objects, self.claims, self.ledger, self.serial = {}, Claims(), Ledger(), count(1)
        self.apps = [App(name) for name in app_names]
        for app in self.apps:
            self.write(app)

    # Authors

    def write(self, app, before=None):
        sent = build.render(
            app.name,
            app.resources.values(),
            namespace="shop",
            annotations=dict(app.annotations),
            suspend=app.suspended,
        )
        old = app.stored
        earlier = old["metadata"] if old else {"uid": f"render-{next(self.serial)}", "generation": 0}
        sent["metadata"] |= {"uid": earlier["uid"], "generation": earlier["generation"] + 1}
        sent["metadata"] |= {"creationTimestamp": app.name, "resourceVersion": "1"}
        live = {key_of(obj): obj for obj in self.objects.values()}
        admitted = admit_render(sent, old)
        if admitted.unread:
            admitted = admit_render(
                sent, old, Context(objects={key: live.get(key) for key in admitted.unread})
            )
        app.stored = admitted.object | {"status": (old or {}).get("status")}
        self.ledger.wrote(app, app.resources if before is None else before)
        self.observe(app)

    def restore(self, app):
        """The Render comes back from a backup with a new UID and no status, and its children never stopped."""
        for obj in self.objects.values():
            if annotations_of(obj).get(names.RENDER) == f"shop/{app.name}":
                obj["metadata"].pop("ownerReferences", None)
        app.stored, app.results = None, {}
        self.write(app)

    def observe(self, app):
        app.render = parse_render(app.stored, earlier=app.render)
        app.results = carry_over(app.render, app.results)
        app.pending = {*app.render.items, *app.results}
        self.touch(self.claims.set_render(app.render.name, app.render))

    def touch(self, keys):
        for app in self.apps:
            app.pending.update(key for key in keys if key in app.results)

    def put(self, obj):
        obj = clone(obj)
        obj["metadata"].setdefault("uid", f"object-{next(self.serial)}")
        obj["metadata"] |= {"generation": 1, "resourceVersion": str(next(self.serial))}
        # What the server would record of the one field whose writer matters here.
        writer = "kubectl-annotate" if obj["metadata"]["uid"] in self.ledger.wishes else names.FIELD_MANAGER
        fields = {"f:metadata": {"f:annotations": {f"f:{names.PRUNE}": {}}}}
        obj["metadata"]["managedFields"] = [{"manager": writer, "operation": "Update", "fieldsV1": fields}]
        if obj["kind"] == "Deployment":
            obj["status"] = {"observedGeneration": 1, "updatedReplicas": 1, "availableReplicas": 1}
        self.objects[obj["metadata"]["name"]] = obj
        self.touch([key_of(obj)])
        return obj

    # The controller

    def turn(self, app):
        """One batch, or the end of a pass."""
        next_plan = plan(app.render, app.results, self.claims, app.pending, NOW)
        for step in next_plan.steps:
            key = step.entry.key
            app.results[key] = self.take(app, step)
            app.pending.discard(key)
            if app.results[key].gone:
                del app.results[key]
        if not next_plan.steps:
            entries = entries_of(app.render, app.results, next_plan.waiting, NOW)
            status = status_change(
                app.render, summarize(app.render, entries, next_plan.waiting), entries, NOW
            ).status
            resources = [entry.stored() for entry in entries]
            app.stored["status"] = {"observedGeneration": status.observed_generation, "resources": resources}
            app.render, app.pending = replace(app.render, status=status, dropped=()), set()
            self.touch(self.claims.set_render(app.render.name, app.render))
            uid = app.render.owner.uid
            self.ledger.has_read -= {each for each in self.ledger.has_read if each[0] == uid}
            self.ledger.has_read |= {(uid, each["name"]) for each in resources if each.get("uid")}
        return bool(next_plan.steps)

    def take(self, app, step):
        entry = step.entry
        if entry.api_version not in ("v1", "apps/v1") or (entry.key.kind == "Deployment") != (
            entry.key.group == "apps"
        ):
            failure = entry.now(State.BLOCKED, "no such kind", Reason.UNKNOWN_KIND)
            return (
                Result(entry, gone=True)
                if isinstance(step, Prune)
                else outcomes.unfinished(step, Result(failure))
            )
        if not app.has_rights:
            return outcomes.unfinished(step, Result(entry.now(State.BLOCKED, "no right", Reason.FORBIDDEN)))
        live = self.objects.get(entry.key.name)
        if isinstance(step, Prune):
            return self.prune(app, step, live)
        keep = live and (step.item.keep or keeping.others_wish(live) is not None)
        if live and (keep or step.item.shared):
            body = keeping.release_ownership(live, app.render.owner, keep=bool(keep), shared=step.item.shared)
            live = self.update(app, live, body) if body else live
        return Result(entry) if isinstance(step, Protect) else self.apply(app, step, live)

    def apply(self, app, step, live):
        entry, answers = step.entry, {}
        if (listed := form_in_force(app.render, step, b"")) is None:
            return outcomes.held_back(Result(entry.now(State.PROGRESSING)))
        child, live = prepared(app.render, step, listed, live, str)
        situation = step.situation(entry, answers)
        while isinstance(decision := decide(child, live, situation), DryRun):
            is_taken = decision.trial is Trial.REPLACEMENT
            answers[decision.trial] = Refusal(409, "AlreadyExists", "") if is_taken else decision.body
        match decision:
            case Create() | Nothing() if not step.enforcing and (live is None or decision.drift):
                result = Result(outcomes.left_alone(entry, live, live and decision.drift, step.defers_to))
            case Create() if entry.key.name.startswith(INVALID):
                result = Result(entry.now(State.BLOCKED, "invalid", Reason.INVALID))
            case Create(body):
                self.ledger.rollouts_asked[entry.key.name] = 0
                result = outcomes.created(
                    entry, child, read_answer(child, self.put(body), ()), situation, NOW
                )
            case Update(body):
                found = read_answer(child, self.update(app, live, body), (), decision.kept)
                result = outcomes.updated(entry, child, decision, live, found, situation, NOW)
            case Nothing():
                result = Result(
                    outcomes.in_sync(entry, child, Comparison(live, [], decision.kept), situation)
                )
            case Blocked():
                result = Result(outcomes.blocked(entry, live, decision))
            case Wait(message):
                result = Result(entry.now(State.PROGRESSING, message), held=bool(step.behind))
            case _:
                raise AssertionError(f"nobody asked for {decision}")
        if live and result.entry.drift and is_ours(child.owner, live):
            memory = restarts.noted(listed, live, result.entry.memory, is_blocked=False)
            result = replace(result, entry=replace(result.entry, memory=memory))
        is_superseded = listed.digest != step.item.child(app.render.owner).digest
        return outcomes.held_back(result) if is_superseded else outcomes.with_progress(result, listed)

    def prune(self, app, step, live):
        entry = step.entry
        if live is None:
            return Result(entry, gone=True)
        entry = replace(entry, memory=entry.memory.about(live))
        entitled = {f"shop/{each.name}" for each in self.apps if each.has_rights}
        has_heir = step.has_heir or any(listing.render in entitled for listing in step.claimants)
        match gate.decide_removal(app.render.owner, entry, live, has_heir=has_heir):
            case Update(body):
                self.update(app, live, body)
            case Delete() if not step.enforcing:
                return Result(entry.now(State.DRIFTED))
            case Delete() if step.held:
                return Result(entry.now(State.PROGRESSING), held=True)
            case Delete() as delete:
                assert gate.objection(delete, live, gate.Evidence(dropped=True, wanted=step.wanted)) is None
                self.ledger.judge_delete(app, self.apps, live)
                del self.objects[entry.key.name]
                self.touch([entry.key])
        return Result(entry, gone=True)

    def update(self, app, live, body):
        self.ledger.judge_update(app, live, body)
        return self.put(body)
