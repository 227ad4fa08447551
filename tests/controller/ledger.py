"""The oracle of the model test. It knows what authors have asked for and what the server holds.

It shares no rule with the controller. Where the two could fairly differ, as on what a crash has lost, it works with
bounds: a write is wrong if the release must wait, and its absence is wrong if nothing may hold the release.
"""

import base64
from collections import Counter, defaultdict

from tests.controller.world import BROKEN, PAUSE_SECONDS, REFUSED, manifests_in
from trimtab import names
from trimtab.fields.objects import annotations_of, dig, is_terminating, labels_of

_DEFAULT_PRUNE_LIMIT = 5  # the model's Renders are too small for "more than half" to matter


def content(obj):
    """What the author chose, read alike from a manifest and from a live object."""
    match obj["kind"]:
        case "ConfigMap":
            return obj["data"]["key"]
        case "Secret":
            return dig(obj, "stringData", "key") or base64.b64decode(obj["data"]["key"]).decode()
        case "Service":
            return obj["spec"]["ports"][0]["targetPort"]
    pod = obj["spec"]["template"]["spec"]
    return pod["containers"][0]["image"], _track(obj), _mounted(obj)


def _track(obj):
    return dig(obj, "spec", "selector", "matchLabels", "track")


def _mounted(obj):
    volumes = dig(obj, "spec", "template", "spec", "volumes")
    return volumes[0]["configMap"]["name"] if volumes else None


def _stamp(workload, name):
    return annotations_of(workload["spec"]["template"]).get(name)


def _wave(manifest):
    return int(annotations_of(manifest).get(names.WAVE, 0))


def _rank(manifest):
    return _wave(manifest), {"ConfigMap": 0, "Secret": 0, "Service": 1}.get(manifest["kind"], 2)


def _is_shared(obj):
    return names.SHARED in annotations_of(obj)


def _is_hook(obj):
    return names.RUN_ON in annotations_of(obj)


def _is_kept(manifest):
    annotations = annotations_of(manifest)
    return annotations.get(names.PRUNE) == "false" or names.GENERATE in annotations


def _needs_confirming(manifest):
    return annotations_of(manifest).get(names.PRUNE) == "confirm"


def _is_broken(manifest):
    return manifest["kind"] in ("Deployment", "Job") and content(manifest)[0].endswith(BROKEN)


def _lingers(live):
    return live is not None and is_terminating(live)


def _must_be_recreated(manifest, live):
    return content(manifest) != content(live) if live["kind"] == "Job" else _track(manifest) != _track(live)


class Account:
    """What is known of one Render."""

    def __init__(self, ledger, name):
        self.ledger, self.world, self.name = ledger, ledger.world, name
        self.listed, self.spec = {}, {}
        self.last_listed = {}  # each child's manifest and the pruneLimit, when it was last listed
        self.suspended = self.deleted = False
        self.paused_until = {}  # by child, with None for the whole Render
        self.approved_generation = None
        self.files, self.restarts = [], []
        self.restart_due = {}  # the stamp that each workload must get
        self.may_be_untrimmed = False  # after a crash, surplus revisions wait for the next release
        self.release, self.rolled_back_to = 0, None
        self.first_written_in = self.first_ready_in = None

        # All of these are about the time since the last release that was complete.
        self.proposed = defaultdict(set)  # the contents that each child was listed with
        self.may_prune = set()  # dropped, and at some moment nothing held that
        self.called_off = (
            set()
        )  # of those, the ones listed again, until the controller shows that it has looked
        self.in_force = set()  # surely has a form in force
        self.hook_runs = Counter()

    def apply(self, manifests, spec, *, is_rollback=False):
        listed = {it["metadata"]["name"]: it for it in manifests}
        if listed != self.listed or not self.release:
            self.release += 1
            self.hook_runs.clear()
            self.may_be_untrimmed = False
        self.listed, self.spec = listed, spec
        self.files.append(manifests)
        self.rolled_back_to = listed if is_rollback else self.rolled_back_to
        self.called_off |= self.may_prune & listed.keys()
        self.may_prune = (self.may_prune | self.called_off) - listed.keys()
        for name, manifest in listed.items():
            self.last_listed[name] = manifest, spec.get("pruneLimit")
            self.proposed[name].add(content(manifest))

    def restart(self, time):
        self.restarts.append(time)
        self.restart_due |= {name: time for name in self.in_force if name.endswith(("web", "api"))}

    def pause(self, child=None):
        self.paused_until[child] = self.world.seconds + PAUSE_SECONDS

    def enforces(self, child=None):
        is_paused = any(self.paused_until.get(it, 0) > self.world.seconds for it in (None, child))
        return self.deleted or not (self.suspended or is_paused)

    @property
    def dropped(self):
        return self.proposed.keys() - self.listed.keys()

    def moves(self, name):
        manifest = self.listed[name]
        is_plain = not (_is_shared(manifest) or _is_hook(manifest))
        return is_plain and self.ledger.written.get(name) != content(manifest)

    # Why a release waits

    def awaits_approval(self, dropped):
        if self.approved_generation == self.world.render(self.name)["metadata"]["generation"]:
            return False
        pruned = [self.last_listed[name] for name in dropped if not _is_kept(self.last_listed[name][0])]
        inherited = min((limit for _, limit in pruned if limit is not None), default=_DEFAULT_PRUNE_LIMIT)
        limit = self.spec.get("pruneLimit", inherited)
        return len(pruned) > limit or any(_needs_confirming(manifest) for manifest, _ in pruned)

    def surely_awaits_approval(self):
        live, dropped = self.world.children(), self.dropped - self.may_prune
        return self.awaits_approval(
            [
                it
                for it in dropped & self.in_force
                if it in live and not (_is_shared(live[it]) or _lingers(live[it]))
            ]
        )

    def refused(self, when):
        """The manifests that the server refuses, `always` or `late`."""
        found = [it for it in self.listed.values() if labels_of(it).get(REFUSED) == when]
        for name, manifest in self.listed.items() if when == "always" else ():
            live = self.world.get(name)
            if live and not is_terminating(live) and _must_be_recreated(manifest, live) and self.moves(name):
                found += [manifest] if names.UPDATE not in annotations_of(manifest) else []
        return found

    @property
    def is_surely_atomic(self):
        return self.spec.get("atomic", (self.first_written_in or self.release) < self.release)

    def must_wait(self, manifest):
        """Why a child may not move to this manifest, if that is certain."""
        if self.surely_awaits_approval():
            return "the release needs approval"
        if self.is_surely_atomic:
            if any(it is not manifest for it in self.refused("always")):
                return "a dry run refuses the release"
            for late in self.refused("late"):
                name = late["metadata"]["name"]
                is_tried = self.enforces(name) and not _lingers(self.world.get(name))
                if is_tried and _rank(late) < _rank(manifest) and not _mounted(late):
                    return f"the write of {name} was refused"
        for name, earlier in self.listed.items():
            if _wave(earlier) < _wave(manifest) and not self.has_been_ready(name):
                return f"{name} of an earlier wave is not ready"
        return None

    def has_been_ready(self, name):
        manifest = self.listed[name]
        if _is_shared(manifest) or _is_hook(manifest):
            return True
        needs_pods = manifest["kind"] in ("Deployment", "Job")
        return not self.moves(name) and (not needs_pods or name in self.ledger.has_run)

    def note_what_may_be_pruned(self):
        if dig(self.world.render(self.name), "spec", "mode") == "Report":
            self._let_go(self.dropped)  # it forgets those that it would not have to delete
        if not (waiting := self.dropped - self.may_prune) or not self.enforces() or self.deleted:
            return
        if all(map(self.has_been_ready, self.listed)) and not self.surely_awaits_approval():
            self.may_prune |= set(filter(self.enforces, waiting))
            self._let_go(self.may_prune)

    def _let_go(self, children):
        self.in_force -= children
        for name in children:
            self.ledger.may_run_again.add(name)
            self.restart_due.pop(name, None)

    def may_wait(self):
        """Whether anything could keep the release from being complete."""
        live = self.world.children()
        sharing = [(name, it) for name in self.listed for it in self.ledger.sharers(name, but=self)]
        return (
            not all(map(self.enforces, (None, *self.proposed)))
            or self.awaits_approval(self.dropped)
            or any(REFUSED in labels_of(it) or _is_broken(it) for it in self.listed.values())
            or any(is_terminating(live[name]) for name in self.proposed.keys() & live.keys())
            or bool(self.refused("always"))
            or not all(other.enforces(name) and other.is_ready for name, other in sharing)
        )

    @property
    def is_ready(self):
        return (
            dig(self.world.render(self.name), "status")
            and self.world.ready_condition(self.name)["status"] == "True"
        )


class Ledger:
    def __init__(self, world):
        self.world, self.accounts = world, {}
        self.written = {}  # the content that the controller last gave each child
        self.has_run = set()  # the pods of that content have been ready
        self.finished = {}  # the content of each Job that ran to its end and was removed
        self.may_run_again = set()  # those of them whose end status may not have recorded
        self.generated = {}  # the password of each Secret
        self.config_of_pods = {}  # the config for which each workload last got a digest
        self.unrecorded = defaultdict(set)  # earlier contents, which status may still name
        self.doubtful = set()  # changed by hand while unrecorded, so that a crash would lose the evidence
        self.seen = Counter()  # how often each thing happened, to show that the checks had something to judge

    def open(self, name):
        for child in self.accounts[name].last_listed if name in self.accounts else ():
            for record in (self.written, self.finished, self.generated, self.unrecorded):
                record.pop(child, None)
        self.accounts[name] = Account(self, name)
        return self.accounts[name]

    def sharers(self, name, but):
        return [
            it for it in self.accounts.values() if it is not but and name in it.proposed and not it.deleted
        ]

    def touched_by_hand(self, name):
        if self.world.get(name) is None:
            self.generated.pop(name, None)
        for account in self.accounts.values():
            account.hook_runs.pop(name, None)
            if self.unrecorded[name]:
                self.doubtful.add(name)
                account.in_force.discard(name)

    def expired(self, name, job):
        self._note_pods(name, job)
        self.finished[name] = content(job)
        if any(name in it.in_force for it in self.accounts.values()):
            self.may_run_again.discard(name)
        else:
            self.may_run_again.add(name)
        self.seen["expired"] += 1

    # Each write

    def judge(self, write):
        account, name = self.accounts[write.render], write.key.name
        for child, live in self.world.children().items():
            self._note_pods(child, live)
        if write.is_of_child:
            self._note_pods(name, write.before)
            self.seen[write.verb] += 1
            if write.verb == "delete":
                self._judge_delete(account, name, write.before)
            else:
                self._judge_content(account, name, write.before, write.after)
        else:
            account.called_off.clear()
            account.note_what_may_be_pruned()
            self._check_revisions(account)

    def _note_pods(self, name, live):
        if live and live.get("status") and not _is_broken(live) and self.written.get(name) == content(live):
            is_current = (
                live["kind"] == "Job"
                or live["status"]["observedGeneration"] == live["metadata"]["generation"]
            )
            self.has_run |= {name} if is_current else set()

    def _judge_delete(self, account, name, live):
        assert account.enforces(name), f"{name} was deleted during a pause"
        assert names.GENERATE not in annotations_of(live), f"{name} was deleted with its generated values"
        manifest = account.last_listed[name][0]
        if live["kind"] == "Job" and live.get("status"):
            self.finished[name] = content(live)
            self.may_run_again.add(name)
        if account.deleted or name in account.may_prune:
            is_kept = _is_kept(manifest) or (account.deleted and _needs_confirming(manifest))
            assert not is_kept, f"{name} was to be kept"
            wanting = [it.name for it in self.sharers(name, but=account) if name in it.in_force]
            assert not wanting, f"{name} was deleted, though it is in force in {wanting}"
            self.seen["pruned"] += 1
        elif live["kind"] == "Service":
            successor = next((it for it in account.listed.values() if it["kind"] == "Service"), None)
            assert name not in account.listed and successor, f"{name} was deleted, and is in nothing's way"
            assert not (why := account.must_wait(successor)), f"{name} made room, though {why}"
            account.in_force.discard(name)
            self.seen["made room"] += 1
        elif _is_hook(live):
            assert name in account.listed, f"{name} was pruned early"
            self._judge_hook(account, manifest)
        else:
            is_edited = content(live) != self.written.get(name) or name in self.doubtful
            is_due = name in account.listed and names.UPDATE in annotations_of(manifest)
            is_due = is_due and not account.must_wait(manifest)
            assert is_edited or is_due, f"{name} was deleted unasked"
            self.touched_by_hand(name)
            self.seen["recreated"] += 1

    def _judge_content(self, account, name, before, after):
        new, manifest = content(after), account.listed.get(name)
        if names.GENERATE in annotations_of(after):
            value = after["data"]["password"]
            assert self.generated.setdefault(name, value) == value, f"{name} lost its generated value"
        if before and new == content(before) and dig(before, "spec") == dig(after, "spec"):
            return  # only marks
        assert account.enforces(name), f"{name} was written during a pause"
        if before and new == content(before) != self.written.get(name):
            self._judge_restart(account, name, before, after)  # of a child that someone has edited
            return
        if _is_hook(after):
            assert manifest and new == content(manifest), f"{name} ran in another form than the release's"
            self._judge_hook(account, manifest)
            account.hook_runs[name] += 1
            self.seen["hook"] += 1
            return
        if _is_shared(after):
            assert new in account.proposed[name], f"{name} got a form that {account.name} has left behind"
        elif new == self.written.get(name):
            assert self.finished.get(name) != new or name in self.may_run_again, (
                f"the finished {name} ran again"
            )
            self.seen["repair while held" if not manifest or new != content(manifest) else "repair"] += 1
        elif not (name in self.doubtful and new in self.unrecorded[name]):
            assert manifest and new == content(manifest), f"{name} got a form that is not in force: {new}"
            assert not (why := account.must_wait(manifest)), f"{name} moved, though {why}"
            latest = max(self.world.revisions(account.name), key=lambda it: it["spec"]["generation"])
            assert manifest in manifests_in(latest), f"{name} was written before its revision"
        if after["kind"] == "Deployment":
            self._judge_restart(account, name, before, after)
        if new != self.written.get(name):
            self.unrecorded[name].add(self.written.get(name))
            self.has_run.discard(name)
            outdated = self.written.get(name)
            self.config_of_pods = {user: it for user, it in self.config_of_pods.items() if it != outdated}
        self.finished.pop(name, None)
        self.may_run_again.discard(name)
        self.written[name] = new
        if before is None or new != content(before):  # its pods are new anyway
            account.restart_due.pop(name, None)
        account.first_written_in = account.first_written_in or account.release
        if name not in account.may_prune and name not in self.doubtful:
            account.in_force.add(name)

    def _judge_restart(self, account, name, before, after):
        config = (mounted := account.listed.get(_mounted(after))) and content(mounted)
        if before is None or _stamp(before, names.CONFIG_DIGEST) != _stamp(after, names.CONFIG_DIGEST):
            earlier, self.config_of_pods[name] = self.config_of_pods.get(name, False), before and config
            is_asked = before is None or earlier != config or content(before) != content(after)
            is_asked = is_asked or _stamp(before, names.RESTARTED_AT) != _stamp(after, names.RESTARTED_AT)
            assert is_asked, f"{name} restarted for config that has not changed"
        was, now = (it and _stamp(it, names.RESTARTED_AT) for it in (before, after))
        if before and was != now and content(before) == content(after):
            assert now in account.restarts and now > (was or ""), f"{name} restarted unasked"
            self.seen["restart"] += 1

    def _judge_hook(self, account, manifest):
        name, runs_on = manifest["metadata"]["name"], annotations_of(manifest)[names.RUN_ON].split(",")
        assert not (why := account.must_wait(manifest)), f"{name} ran, though {why}"
        types = {"install"} if (account.first_ready_in or account.release) == account.release else set()
        types |= {"rollback"} if account.rolled_back_to == account.listed else set()
        types |= {"upgrade"} if account.release > 1 or len(self.world.children()) > 1 else set()
        assert types.intersection(runs_on), f"{name} ran in a release that is one of {types}"
        assert not account.hook_runs[name], f"{name} ran twice in one release"

    def _check_revisions(self, account):
        stored = {it["spec"]["generation"] for it in self.world.revisions(account.name)}
        for name, entry in self.world.entries(account.name).items():
            assert entry.get("revision", 0) in {0, *stored}, f"the revision in force of {name} is not stored"

    # At rest

    def judge_rest(self):
        live = self.world.children()
        for account in self.accounts.values():
            if not account.deleted:
                self._check_forms_in_force(account, live)
                if account.may_wait():
                    self.seen["rests held"] += 1
                else:
                    self._check_complete(account, live)

    def _check_forms_in_force(self, account, live):
        entries = self.world.entries(account.name)
        for name in filter(account.enforces, account.proposed):
            if name in entries:
                self.unrecorded.pop(name, None)
                self.doubtful.discard(name)
            if name not in account.in_force or _lingers(live.get(name)):
                continue
            if _is_shared(account.last_listed[name][0]):
                if all(it.enforces(name) for it in self.sharers(name, but=account)):
                    assert name in live, f"{name} is in force in {account.name}, and does not exist"
                continue
            assert dig(entries, name, "revision"), f"status names no form in force for {name}"
            if name not in self.finished:
                assert name in live, f"{name} is in force, and does not exist"
                assert content(live[name]) == self.written[name], f"{name} differs from its form in force"
            if asked := account.restart_due.pop(name, None):
                assert (_stamp(live[name], names.RESTARTED_AT) or "") >= asked, f"{name} was not restarted"

    def _check_complete(self, account, live):
        condition = self.world.ready_condition(account.name)
        assert condition["status"] == "True", f"nothing holds {account.name}, but: {condition['message']}"
        for name, manifest in account.listed.items():
            if not (_is_hook(manifest) or self.finished.get(name) == content(manifest)):
                wanted = {content(manifest)}.union(
                    *(it.proposed[name] for it in self.sharers(name, but=account))
                )
                assert name in live and content(live[name]) in wanted, f"{name} is not as it is listed"
        for name in account.dropped:
            if _is_kept(account.last_listed[name][0]):
                assert not dig(live.get(name), "metadata", "ownerReferences"), (
                    f"{name} would go with its Render"
                )
            elif name in live:
                stays = (
                    _is_shared(live[name]) or annotations_of(live[name]).get(names.PRUNE, "true") != "true"
                )
                assert stays, f"{name} was not pruned"
            self.finished.pop(name, None)
        assert self.world.entries(account.name).keys() == account.listed.keys()
        is_trimmed = len(self.world.revisions(account.name)) <= self.world.history + 1
        assert is_trimmed or account.may_be_untrimmed, "revisions pile up"
        account.proposed = defaultdict(set, {name: {content(it)} for name, it in account.listed.items()})
        account.in_force = {name for name, it in account.listed.items() if not _is_hook(it)}
        account.may_prune.clear()
        if account.listed:  # an empty release installs nothing
            account.first_ready_in = account.first_ready_in or account.release
        self.seen["rests complete"] += 1
