"""Authors, people and faults that act at random on a `World`, while a `Ledger` judges all that the controller does."""

import random
from itertools import count
from typing import NamedTuple

from tests.controller.ledger import Ledger, content
from tests.controller.world import (
    BROKEN,
    HOST,
    KEY,
    NAMESPACE,
    PAUSE_SECONDS,
    REFUSED,
    Crash,
    World,
    manifests_in,
)
from tests.support import build
from trimtab import names
from trimtab.child.decisions import Create, Delete, Update
from trimtab.fields.objects import annotations_of, clone, dig, is_terminating, labels_of
from trimtab.fields.times import format_time
from trimtab.kube import ApiError
from trimtab.render import storage
from trimtab.render.sealing import Keyring

SHARED = "common"
SERVICES = ("door", "gate")
"""Two names for one Service. They want the same host, so the old one must make room."""
ROLES = {
    "a": ("conf1", "conf2", "map1", "map2", "secret", "password", "door", "web", "api", "job", "hook"),
    "b": ("conf1", "web"),
}
_STUCK = "example.test/stuck"


class Model:
    def __init__(self, seed, favoured=(), roles=()):
        """`favoured` moves are made more often. With `roles`, the first Render has only those children."""
        self.dice, self.serial = random.Random(seed), count(1)
        self.world = World(history=self.dice.choice((0, 1, 2, 10)))
        self.ledger, self.log = Ledger(self.world), []
        self.world.on_write = self._on_write
        self.interruption = None  # after how many more writes, and by what
        self.is_at_rest = self.foretells = False
        self.told, self.has_failed = None, False
        # Each run favours other moves, so that rare ones meet.
        self.weights = [
            25 if move in favoured else weight * self.dice.choice((0.2, 1, 1, 4))
            for move, weight in _MOVES.items()
        ]
        self.mishaps = self.dice.choice((0.02, 0.06, 0.12))
        self.follows_config = {name: self.dice.choice((None, "true")) for name in ROLES}
        # Among few children the same ones meet more often. The default prune limit needs many.
        few = self.dice.sample(ROLES["a"], self.dice.choice((2, 3, 3, 4, 4, 5, len(ROLES["a"]))))
        self.roles = {"a": (*(roles or few), SHARED), "b": (*ROLES["b"], SHARED)}
        for name in ROLES:
            self.create_render(name)

    def step(self):
        """One change, and then the controller does nothing, takes one turn, or runs until all is at rest."""
        self.world.wait(61)  # so that no run of edits counts as a fight
        settles, start = self.dice.random() < 0.35, len(self.world.writes)
        self.foretells, self.told = settles and not self.has_failed and self.dice.random() < 0.8, None
        if not self.foretells and self.dice.random() < 0.5:
            interruptions = self.crash, self.crash, self.crash, self.act, self.lose_answer, self.start_outage
            self.interruption = self.dice.randrange(6), self.dice.choice(interruptions)
        self.act()
        self.is_at_rest = False
        if settles:
            self.log.append("settle")
            self.world.settle(choose=self.dice.choice)
            self.interruption = None
            while self.has_failed:  # give the retries their time
                self.has_failed, self.world.outage = False, 0
                self.world.wait(301).settle()
            self.is_at_rest = True
            self.ledger.judge_rest()
            if self.told:
                self._check_forecast(*self.told, self.world.writes[start:])
            if self.dice.random() < 0.1:
                self._check_silence()
        elif self.dice.random() < 0.5:
            self.log.append("turn")
            self.world.take_turn(self.dice.choice)
        self.interruption = None

    def act(self):
        for account in self.ledger.accounts.values() if self.has_failed else ():
            account.note_what_may_be_pruned()  # it may have begun, though the write that says so has failed
        (move,) = self.dice.choices([*_MOVES], self.weights)
        account = self.ledger.accounts[self.dice.choice("aaab")]
        if not account.deleted:
            move(self, account)
        elif self.world.render(account.name) is None and self.is_at_rest:
            self.create_render(account.name)
        elif move is Model.toggle_finalizer:
            move(self, account)

    def crash(self):
        self.log.append("crash")
        self.ledger.seen["crash"] += 1
        self._excuse_surplus_revisions()
        raise Crash

    def _excuse_surplus_revisions(self):
        for account in self.ledger.accounts.values():
            account.may_be_untrimmed = True

    def lose_answer(self):
        self.log.append("the answer is lost")
        self.has_failed = True
        raise ApiError("write", 504, "Timeout")

    def start_outage(self):
        self.log.append("outage")
        self.has_failed, self.world.outage = True, self.dice.randrange(1, 5)

    def _on_write(self, write):
        shown = write.is_of_child and write.after and content(write.after)
        self.log.append(f"    {write.render}: {write} {shown or ''}")
        self.ledger.judge(write)
        if self.interruption:
            writes_left, interrupt = self.interruption
            self.interruption = (writes_left - 1, interrupt) if writes_left else None
            if not writes_left:
                interrupt()

    # Checks that need more than the ledger

    def _check_forecast(self, account, told, unknown, writes):
        for key in {*told.accounts, *(it.key for it in writes if it.is_of_child)}:
            accounts = [
                it for it in told.accounts.get(key, ()) if isinstance(it.decision, Create | Update | Delete)
            ]
            foretold = _outcome(
                [(it.before, not isinstance(it.decision, Delete) and it.after) for it in accounts]
            )
            done = _outcome(
                [
                    (it.before, it.verb != "delete" and it.after)
                    for it in writes
                    if (it.render, it.key) == (account.name, key)
                ]
            )
            if key.kind == "Deployment" and foretold and foretold.content:
                foretold = foretold._replace(restarts=told.restarts(key))
            assert key.name in unknown or foretold == done, (
                f"diff foretold {foretold} for {key.name}, not {done}"
            )
        self.ledger.seen["foretold"] += 1

    def _check_silence(self):
        self.log.append("restart at rest")
        waiting = {it.name for it in self.ledger.accounts.values() if it.deleted or it.may_wait()}
        writes = self._writes_of_a_restart()
        # A fresh look may find another reason why a Render waits. Its status says so, once.
        if writes and all(
            not it.is_of_child and it.verb == "patch" and it.render in waiting for it in writes
        ):
            assert all(it.before["spec"] == it.after["spec"] for it in writes)
            self.ledger.seen["reason found on restart"] += 1
            writes = self._writes_of_a_restart()
        assert not writes, f"writes at rest: {[*map(str, writes)]}"
        if not waiting:
            requests = self.world.requests
            self.world.wait(3600).settle()
            assert self.world.requests == requests, "requests at rest"

    def _writes_of_a_restart(self):
        start = len(self.world.writes)
        self.world.restart_controller().settle()
        self.world.wait(301).settle()
        return self.world.writes[start:]

    def _foretell(self, account, sent):
        """No dry run can know that a write is refused after all, that pods fail, or that a finalizer is stuck."""
        self.told = None
        if self.foretells:
            live = self.world.children().values()
            surprises = (
                labels_of(it).get(REFUSED) == "late"
                or BROKEN in str(content(it))
                or it["metadata"].get("finalizers")
                for it in (*manifests_in(sent), *live)
            )
            # A forecast also expects the other sharer to create what the two share.
            awaits_sharer = not self.world.get(SHARED) and any(
                it.may_wait() for it in self.ledger.sharers(SHARED, but=account)
            )
            if not (any(surprises) or awaits_sharer):
                # A Render's forecast leaves out what another has yet to do.
                unknown = set() if self.is_at_rest else {SHARED}
                # Without the key, a sealed value is known only from the live Secret.
                for name in (f"{account.name}-secret", f"{account.name}-password"):
                    secret = self.world.get(name)
                    unknown |= (
                        set()
                        if secret and content(secret) == self.ledger.written.get(name)
                        else {name} & self.ledger.written.keys()
                    )
                self.told = account, self.world.foretell(Keyring(KEY).open(sent, NAMESPACE)), unknown

    # What authors do

    def manifest(self, app, role, mishaps=None):
        """A new version of a child. Its annotations are drawn anew too."""
        name, value, dice = role if role == SHARED else f"{app}-{role}", next(self.serial), self.dice
        annotations = {names.SHARED: "true"} if role == SHARED else {}
        if role != SHARED and dice.random() < 0.15:
            annotations[names.WAVE] = dice.choice(("-1", "1"))
        if role not in (SHARED, "password", *SERVICES) and dice.random() < 0.06:
            annotations[names.PRUNE] = dice.choice(("false", "confirm"))
        metadata = {"annotations": annotations}
        if role not in (SHARED, "hook") and dice.random() < (mishaps or self.mishaps):
            metadata["labels"] = {REFUSED: dice.choice(("always", "late"))}
        image = f"app:{value}" + (BROKEN if dice.random() < self.mishaps else "")
        if role in ("job", "hook"):
            annotations[names.UPDATE] = "RecreateIfImmutable"
            if role == "hook":
                annotations[names.RUN_ON] = dice.choice(("install", "upgrade", "rollback", "install,upgrade"))
            return build.workload("Job", name, image=image, spec={"ttlSecondsAfterFinished": 9}, **metadata)
        if role in ("web", "api"):
            mounted = {
                "name": "v",
                "configMap": {"name": f"{app}-{dice.choice(('conf1', 'conf1', 'conf2'))}"},
            }
            workload = build.deployment(
                name, image=image, pod={"volumes": [mounted]} if role == "web" else None, **metadata
            )
            if role == "api" and dice.random() < 0.8:
                annotations[names.UPDATE] = dice.choice(("Recreate", "RecreateIfImmutable"))
            if role == "api" and dice.random() < 0.3:
                workload["spec"]["selector"]["matchLabels"]["track"] = "new"
                build.template_of(workload)["metadata"]["labels"]["track"] = "new"
            return workload
        if role in SERVICES:
            metadata["labels"] = metadata.get("labels", {}) | {HOST: app}
            return build.service(name, spec={"ports": [{"port": 80, "targetPort": value}]}, **metadata)
        if role == "password":
            annotations[names.GENERATE] = "password"
        make = build.secret if role in ("secret", "password") else build.config_map
        return make(name, {"key": f"value-{value}"}, **metadata)

    def create_render(self, name):
        for child, live in self.world.children().items():  # what an earlier Render of this name has left
            if child.startswith(f"{name}-"):
                self.world.delete(live | {"metadata": live["metadata"] | {"finalizers": []}})
        roles = [role for role in self.roles[name] if self.dice.random() < 0.7]
        self._apply(self.ledger.open(name), [self.manifest(name, role) for role in roles], {})

    def _apply(self, account, manifests, spec=None):
        spec = account.spec if spec is None else spec
        mode = dig(self.world.render(account.name), "spec", "mode")
        annotations = {names.RESTART_ON_CHANGE: self.follows_config[account.name]}
        sent = self.world.proposal(manifests, account.name, annotations=annotations, mode=mode, **spec)
        self._log_release("apply", account, manifests, spec)
        self._write(account, sent)
        account.apply(manifests, spec)

    def _log_release(self, verb, account, manifests, spec):
        changed = [
            (it["metadata"]["name"], content(it), *annotations_of(it).items(), *labels_of(it).values())
            for it in manifests
            if account.listed.get(it["metadata"]["name"]) != it
        ]
        dropped = account.listed.keys() - {it["metadata"]["name"] for it in manifests}
        self.log.append(f"{verb} {account.name} {spec} {changed} drops {sorted(dropped)}")

    def _write(self, account, sent):
        self._foretell(account, sent)
        self.world.write(sent)
        stored = storage.pairs_in(self.world.render(account.name))
        assert not any("value-" in str(it) for it in stored if it[0]["kind"] == "Secret"), (
            "a Secret is not sealed"
        )

    def _annotate(self, account, annotations, **spec):
        self.log.append(f"annotate {account.name} {annotations} {spec}")
        self._write(account, self.world.amended(self.world.render(account.name), annotations, **spec))

    def change_children(self, account):
        roles = self.dice.sample(self.roles[account.name], self.dice.choice((1, 1, 2, 3)))
        new = {it["metadata"]["name"]: it for it in (self.manifest(account.name, role) for role in roles)}
        listed = account.listed | new
        if "a-door" in new:
            listed.pop("a-gate", None)
        if self.dice.random() < 0.3:
            listed.pop(self.dice.choice([*listed]))
        self._apply(account, [*listed.values()])

    def rename_service(self, account):
        if "door" in self.roles[account.name]:
            others = [it for it in account.listed.values() if it["kind"] != "Service"]
            self._apply(
                account, [*others, self.manifest("a", "gate" if "a-door" in account.listed else "door")]
            )

    def toggle_restart_on_change(self, account):
        self.follows_config[account.name] = None if self.follows_config[account.name] else "true"
        self._apply(account, [*account.listed.values()])

    def change_only_annotations(self, account):
        listed = clone(account.listed)
        if plain := [name for name in listed if not name.endswith((SHARED, "password", *SERVICES))]:
            key, values = self.dice.choice(
                ((names.WAVE, ("-1", "0", "1")), (names.PRUNE, ("true", "false", "confirm")))
            )
            listed[self.dice.choice(plain)]["metadata"]["annotations"][key] = self.dice.choice(values)
            self._apply(account, [*listed.values()])

    def mend(self, account):
        def mended(name, manifest):
            live = self.world.get(name)
            is_bad = REFUSED in labels_of(manifest) or BROKEN in str(content(manifest))
            is_bad = is_bad or (live and manifest in account.refused("always"))
            return self.manifest(account.name, name.partition("-")[2]) if is_bad else manifest

        self._apply(account, [mended(name, manifest) for name, manifest in account.listed.items()])

    def drop_children(self, account):
        share = self.dice.choice((0.2, 0.2, 0.9))
        self._apply(account, [it for it in account.listed.values() if self.dice.random() > share])

    def apply_an_earlier_file(self, account):
        self._apply(account, self.dice.choice(account.files[-3:]))

    def change_settings(self, account):
        spec = {
            "atomic": self.dice.choice((None, None, True, False)),
            "pruneLimit": self.dice.choice((None, None, 0, 1)),
        }
        self._apply(
            account, [*account.listed.values()], {name: it for name, it in spec.items() if it is not None}
        )

    def roll_back(self, account):
        if stored := self.world.revisions(account.name):
            revision = self.dice.choice(stored)
            manifests = manifests_in(revision)
            self._log_release("rollback", account, manifests, account.spec)
            self._write(account, self.world.rollback_to(revision, account.name))
            account.apply(manifests, account.spec, is_rollback=True)

    def restart_pods(self, account):
        self._annotate(account, {names.RESTARTED_AT: (time := format_time(self.world.now))})
        account.restart(time)

    def approve(self, account):
        self._annotate(account, self.world.approval(account.name))
        account.approved_generation = self.world.render(account.name)["metadata"]["generation"]

    def pause(self, account):
        child = self.dice.choice([None, self.dice.choice([None, *account.proposed])])
        self._annotate(account, self.world.pause(account.name, child and account.last_listed[child][0]))
        account.pause(child)

    def change_a_paused_child(self, account):
        """As when a release comes during a hot fix."""
        if plain := [name for name in account.listed if not name.endswith((SHARED, "hook"))]:
            name = self.dice.choice(plain)
            self._annotate(account, self.world.pause(account.name, account.listed[name]))
            account.pause(name)
            changed = self.manifest(account.name, name.partition("-")[2], mishaps=0.6)
            other = self.manifest(account.name, "conf1")
            self._apply(
                account, [*(account.listed | {other["metadata"]["name"]: other, name: changed}).values()]
            )

    def suspend(self, account):
        self._annotate(account, {}, **self.dice.choice(({"suspend": True}, {"mode": "Report"})))
        account.suspended = True

    def resume(self, account):
        self._annotate(
            account, {names.PAUSE_UNTIL: None, names.PAUSED_CHILDREN: None}, suspend=None, mode=None
        )
        account.suspended, account.paused_until = False, {}

    def delete_render(self, account):
        self.log.append(f"delete Render {account.name}")
        self.world.delete(self.world.render(account.name))
        account.deleted = True

    # What others do

    def _some_child(self, account):
        live = self.world.children()
        return live.get(self.dice.choice([None, *(name for name in live if name in account.proposed)]))

    def edit_by_hand(self, account):
        def change(obj):
            if obj["kind"] == "Deployment":
                build.template_of(obj)["spec"]["containers"][0]["image"] = "by-hand"
            elif obj["kind"] == "Service":
                obj["spec"]["ports"][0]["targetPort"] = "by-hand"
            else:
                obj["data"]["key"] = "aGFuZA=="

        if (live := self._some_child(account)) and live["kind"] != "Job":
            self.log.append(f"edit {(name := live['metadata']['name'])}")
            self.world.edit(name, change)
            self._after_touching(account, name)

    def delete_by_hand(self, account):
        if (live := self._some_child(account)) and not (live["kind"] == "Job" and live.get("status")):
            self.log.append(f"delete {(name := live['metadata']['name'])}")
            self.world.delete(live)
            self._after_touching(account, name)

    def _after_touching(self, account, name):
        self.ledger.touched_by_hand(name)
        self._foretell(account, self.world.render(account.name))

    def toggle_finalizer(self, account):
        stuck = [name for name, live in self.world.children().items() if live["metadata"].get("finalizers")]
        if live := (self.world.get(stuck[0]) if stuck else self._some_child(account)):
            self.log.append(
                f"{'free' if stuck else 'put a finalizer on'} {(name := live['metadata']['name'])}"
            )
            self.world.set_finalizers(name, *(() if stuck else (_STUCK,)))
            self.ledger.touched_by_hand(name)

    def expire_jobs(self, account):
        """Only once the controller has had its chance to see them finish. Otherwise nothing could tell."""
        for name, live in self.world.children().items() if self.is_at_rest and account.enforces() else ():
            is_over = live["kind"] == "Job" and live.get("status") and not is_terminating(live)
            if is_over and name in account.proposed and account.enforces(name):
                self.log.append(f"expire {name}")
                self.world.delete(live)
                self.ledger.expired(name, live)

    def run_pods(self, account):
        self.log.append("run pods")
        self.world.run_pods()

    def restart_controller(self, account):
        if not self.world.is_in_a_turn:
            self.log.append("restart the controller")
            if self.has_failed:
                self._excuse_surplus_revisions()
            self.world.restart_controller()

    def let_pauses_end(self, account):
        if not self.world.is_in_a_turn:
            self.log.append("a month passes")
            self.world.wait(PAUSE_SECONDS)


class _Outcome(NamedTuple):
    content: object
    was_deleted: bool = False
    restarts: bool = False


def _outcome(writes):
    """What the writes of one child, each as before and after, come to. None if they change only marks.

    A forecast takes pods to be ready at once. A repair before a child moves or is pruned leaves no trace here.
    """
    if not writes:
        return None
    first, last = writes[0][0], writes[-1][1]
    if not last:
        return _Outcome(None) if first else None
    if not first:
        return _Outcome(content(last))
    was_deleted = not all(after for _, after in writes)
    restarts = last["kind"] == "Deployment" and (
        was_deleted or build.template_of(first) != build.template_of(last)
    )
    is_changed = was_deleted or restarts or content(first) != content(last)
    return _Outcome(content(last), was_deleted, restarts) if is_changed else None


_MOVES = {
    Model.change_children: 20,
    Model.change_only_annotations: 3,
    Model.rename_service: 2,
    Model.toggle_restart_on_change: 2,
    Model.mend: 8,
    Model.drop_children: 4,
    Model.apply_an_earlier_file: 4,
    Model.change_settings: 3,
    Model.roll_back: 4,
    Model.restart_pods: 3,
    Model.approve: 4,
    Model.pause: 3,
    Model.change_a_paused_child: 1.5,
    Model.suspend: 1,
    Model.resume: 7,
    Model.delete_render: 0.4,
    Model.edit_by_hand: 9,
    Model.delete_by_hand: 9,
    Model.toggle_finalizer: 2,
    Model.expire_jobs: 5,
    Model.run_pods: 3,
    Model.restart_controller: 3,
    Model.let_pauses_end: 1,
}
