"""Restarts a workload whose pods have stale config.

Some workloads carry their own digest. For those the follower decides only when: its patch is empty, and admission
reads the config afresh and writes the digest, so a patch that is late, repeated or wrong restarts nothing.

The digest of any other workload is in a record. Its pods are left to the replacer, or to its kind's own restart.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

from prometheus_client import Counter

from trimtab import kube, names
from trimtab.admission import Context, opt_in
from trimtab.admission.config_digest import Digests, Freshness, Scope, digest_name, scope_of, watched_config
from trimtab.admission.loops import Loop, LoopType
from trimtab.admission.workloads import comparable_template, differs_beyond_stamps
from trimtab.fields.changes import name_fields
from trimtab.fields.objects import Key, Object, annotations_of, controller_of, dig, key_of
from trimtab.kinds import kind_of
from trimtab.kinds.restarting import restart_patch, why_restart_waits
from trimtab.kinds.sources import Source
from trimtab.kube import ApiError, Client, Recorder
from trimtab.kube.cache import is_newer
from trimtab_webhook.restarter.records import CONFIG, Restart, config_record, watch_records, workload_of
from trimtab_webhook.restarter.reports import tell
from trimtab_webhook.restarter.schedule import Action, PendingRestart, Schedule
from trimtab_webhook.restarter.watches import Watches

logger = logging.getLogger(__name__)

_TICK_SECONDS = 0.25
_FAILURES_BEFORE_WARNING = 4

_RESTARTS = Counter("trimtab_config_restarts", "Attempts to restart a workload for its config.", ["result"])
_RESTARTED, _FAILED, _OBSERVED = (_RESTARTS.labels(result) for result in ("restarted", "failed", "observed"))


class Follower:
    """Lives for one term as leader. The digests in the cluster say what is stale, so a successor needs no more."""

    def __init__(self, client: Client, context: Context, recorder: Recorder) -> None:
        self._client, self._context, self._recorder = client, context, recorder
        self._watches = Watches(client, context.key, self._on_config, self._on_workload)
        self._record_cache = watch_records(client, context.own_namespace, CONFIG, self._on_record)
        self._records: dict[Key, Object] = {}
        # The config that each workload uses, by namespace and then by workload.
        self._config_of: defaultdict[str, dict[Key, set[Key]]] = defaultdict(dict)
        self._to_check: defaultdict[Key, set[Key]] = defaultdict(set)  # by workload: its changed config
        self._opted_in: set[Key] = set()  # just now, by their namespace: any digest that they have is stale
        self._rollouts: dict[Key, tuple[Object, float]] = {}  # the version that began the last one, and when
        self._wake = asyncio.Event()
        self._schedule = Schedule()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._watches.run())
            tasks.create_task(self._record_cache.run())
            for cache in (*self._watches.built_in, self._record_cache):
                await cache.synced.wait()  # config that has not been listed yet would look deleted
            for causes in self._to_check.values():
                causes.clear()  # being listed is no change
            while True:
                self._wake.clear()
                self._check()
                if pending := self._schedule.take(time.monotonic()):
                    await self._act(pending)
                    continue
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._wake.wait(), _TICK_SECONDS if self._schedule else None)

    # Events

    def on_namespace(self, name: str, before: Mapping[str, str]) -> None:
        label = names.RESTART_ON_CHANGE
        opts_in = before.get(label) != "true" and self._context.namespaces[name].get(label) == "true"
        for key in self._config_of.get(name, ()):
            if opts_in and label not in annotations_of(self._watches.get(key)):
                self._opted_in.add(key)
            self._recheck(key)

    def _on_config(self, old: Object | None, new: Object | None) -> None:
        if any(dig(old, field) != dig(new, field) for field in ("digests", "controller")):
            config = key_of(new or old or {})
            for workload, used in self._config_of.get(config.namespace, {}).items():
                if config in used and not self._is_operators(workload, new or old):
                    self._recheck(workload, config)
                elif config in used and new:  # it is no cause, but a restart may have waited for it to exist
                    self._recheck(workload)

    def _on_workload(self, old: Object | None, new: Object | None) -> None:
        key = key_of(new or old or {})
        if new and (used := watched_config(new, by_default=True)):
            self._config_of[key.namespace][key] = set(used)
            self._recheck(key)
            if self._watches.has_listed(key) and self._rolls(old, new):
                self._rollouts[key] = {"metadata": new["metadata"]}, time.monotonic()
        elif self._config_of.get(key.namespace, {}).pop(key, None):
            self._rollouts.pop(key, None)
            self._recheck(key)

    def _on_record(self, old: Object | None, new: Object | None) -> None:
        self._records.pop(key := workload_of(new or old or {}), None)
        if new:
            self._records[key] = new
        self._recheck(key)

    def _recheck(self, workload: Key, *causes: Key) -> None:
        self._to_check[workload].update(causes)
        self._wake.set()

    def _rolls(self, old: Object | None, new: Object) -> bool:
        """Whether an update asks for new pods. Giving way only takes stamps off, and keeps the pods."""
        table, before, after = self._context.stamps, comparable_template(old), comparable_template(new)
        has_new_stamp = not table.on(after).items() <= table.on(before).items()
        return has_new_stamp or differs_beyond_stamps(after, before, table)

    # Deciding

    def _uses_record(self, workload: Object) -> bool:
        context = self._context
        return opt_in.is_observed(workload, context) or opt_in.has_digest_in_record(workload, context)

    def _scope(self, workload: Object) -> Scope | None:
        is_exempt = opt_in.is_exempt(workload, self._context)
        if self._uses_record(workload) and (is_exempt or not kind_of(workload).rolls):
            return None  # a CronJob's next pods read the config anew
        by_default = opt_in.follows_by_default(workload, self._context) and not is_exempt
        is_watched = watched_config(workload, by_default=by_default)
        return scope_of(workload, self._context.key, by_default=by_default) if is_watched else None

    def _is_operators(self, key: Key, config: Object | None) -> bool:
        """Whether this config is left to the workload's operator, which may delete it and create it again."""
        workload = self._watches.get(key) if dig(config, "controller") else None
        scope = self._scope(workload) if workload else None
        return bool(scope and config and scope.is_operators(Source(key_of(config), (), False), config))

    def _check(self) -> None:
        to_check, self._to_check = self._to_check, defaultdict(set)
        workloads = {key: self._watches.get(key) for key in to_check}
        # A workload that a pod controls goes last, so that the replacer knows whether that pod is to go too.
        for key in sorted(to_check, key=lambda it: dig(controller_of(workloads[it] or {}), "kind") == "Pod"):
            try:
                action, digest = self._due(key, workloads[key])
            except Exception:  # one odd workload must not stop the restarts of all others
                logger.exception("%s: cannot tell whether its config has changed", key)
                action = None
            if action:
                self._schedule.want(key, action, time.monotonic(), to_check[key], digest)
            else:
                self._schedule.drop(key)
                self._opted_in.discard(key)

    def _due(self, key: Key, workload: Object | None) -> tuple[Action | None, str | None]:
        """What to do about a workload, and the digest of its config."""
        record, scope = dig(self._records.get(key), "data"), workload and self._scope(workload)
        if workload is None:
            return Action.FORGET if record else None, None
        uses_record = self._uses_record(workload)
        if not scope or (record and not uses_record):
            return Action.NOTE if record else None, None
        running = (
            dig(record, "digest") if uses_record else Digests.of(workload, digest_name(workload)).running
        )
        current = scope.digest(self._watches.get, running)
        freshness = scope.freshness(running, current)
        # A digest of another scope shows no change, but one that was seen is still due if its config is followed.
        seen = self._schedule.restart_causes(key) if not scope.covers(running) else ()
        if uses_record and current and any(source.object in seen for source in scope.sources):
            freshness = Freshness.CHANGED
        # A workload that is created again may adopt old pods. Unless we saw it created, their config is unknown.
        is_successor = record and record.get("uid") != workload["metadata"]["uid"]
        is_known = key not in self._opted_in and (key in self._rollouts or not is_successor)
        if freshness is Freshness.CHANGED and is_known:
            return Action.RESTART, current
        needs_note = freshness is not Freshness.FRESH or (is_successor and current)
        return Action.NOTE if needs_note else None, current

    def _rollout_since_change(self, pending: PendingRestart, scope: Scope) -> float | None:
        """When a rollout began that is newer than all of the config, so that its pods have that config."""
        workload, began = self._rollouts.get(pending.workload, ({}, None))
        for source in scope.sources if workload else ():
            config = self._watches.get(source.object)
            has_changed_since = is_newer(config, than=workload) if config else source.object in pending.causes
            if has_changed_since and not scope.is_operators(source, config):
                return None
        return began

    # Acting

    async def _act(self, pending: PendingRestart) -> None:
        key = pending.workload
        workload = self._watches.get(key)
        try:
            if workload and (scope := self._scope(workload)) and self._uses_record(workload):
                await self._update_record(pending, workload, scope)
            elif not self._watches.has_listed(key):
                self._schedule.failed(pending, time.monotonic())
            elif key in self._records:
                await self._client.delete(kube.CONFIG_MAPS, self._records[key])
                self._records.pop(key, None)
                self._schedule.drop(key)
            elif workload:
                await self._send_empty_patch(pending, workload)
        except Exception as error:  # the text of any but an ApiError can quote a value
            cause = error if isinstance(error, ApiError) else type(error).__name__
            self._fail(pending, workload, f"a write failed ({cause})")
        self._recheck(key)  # the config may have changed again meanwhile

    async def _send_empty_patch(self, pending: PendingRestart, workload: Object) -> None:
        manager = names.CONFIG_RECORDER if pending.workload in self._opted_in else names.RESTARTER
        answer = await self._patch(workload, {}, manager)
        before, after = (Digests.of(it, digest_name(it)) for it in (workload, answer))
        if after.stamp != before.stamp:
            self._report(pending, answer, "stamped the pod template with a new digest")
        elif after != before:
            self._schedule.drop(pending.workload)
        else:
            remedy = "Check that the webhook is up and that this namespace is not exempt from it"
            self._fail(pending, workload, f"admission did not stamp it. {remedy}")

    async def _update_record(self, pending: PendingRestart, workload: Object, scope: Scope) -> None:
        key, stored = pending.workload, self._records.get(pending.workload)
        is_first = pending.action is Action.NOTE and scope.covers(pending.first_digest)
        if digest := pending.first_digest if is_first else scope.digest(self._watches.get):
            how = None
            if stored and pending.action is Action.RESTART:
                # First: if the digest then cannot be written, the restart is asked for again, and not lost.
                how = await self._restart(pending, workload, scope, stored["metadata"]["resourceVersion"])
            record = config_record(self._context.own_namespace, key, workload["metadata"]["uid"], digest)
            write = self._client.update if stored else self._client.create
            self._record_cache.put(
                await write(kube.CONFIG_MAPS, (stored or record) | {"data": record["data"]})
            )
            if how:
                self._report(pending, workload, how)
        self._schedule.drop(key)

    async def _restart(self, pending: PendingRestart, workload: Object, scope: Scope, version: str) -> str:
        """Returns what was done, in words. That is nothing if a rollout since the change does the work."""
        rollout, now = self._rollout_since_change(pending, scope), time.monotonic()
        if opt_in.is_observed(workload, self._context):
            return "" if rollout else "Trimtab only observes here, or it would have restarted the pods"
        if opt_in.can_replace_pods(workload, self._context):
            # Creation times count whole seconds. In doubt a pod is old, unless a rollout may have brought it.
            ago = now - pending.edited - 1 if rollout is None else now - min(rollout, pending.edited) + 2
            restart = Restart.of_workload(workload, seconds_ago=ago)
            await restart.store(self._client, self._context.own_namespace, f"config-{version}")
            return "replacing the pods from before that"
        if rollout is None:
            await self._patch(workload, restart_patch(workload, names.RESTARTED_AT, datetime.now(UTC)))
        return "" if rollout else "asked for a restart"

    async def _patch(self, workload: Object, patch: Object, manager: str = names.RESTARTER) -> Object:
        key = key_of(workload)
        cache = self._watches.caches[key[:2]]
        answer = await self._client.writing_as(manager).patch(cache.resource, key.namespace, key.name, patch)
        cache.put(answer)
        return answer

    def _report(self, pending: PendingRestart, workload: Object, how: str) -> None:
        self._schedule.restarted(pending.workload, time.monotonic())
        causes, is_observed = sorted(map(str, pending.causes)), opt_in.is_observed(workload, self._context)
        message = f"{name_fields(causes) or 'Its config'} changed: {how}."
        if not is_observed and (held := why_restart_waits(workload)):
            message += f" The restart waits: {held}."
        (_OBSERVED if is_observed else _RESTARTED).inc()
        about = Loop(LoopType.OBSERVED, (), tuple(causes[:5]), 0) if is_observed else "ConfigChanged"
        tell(self._recorder, workload, about, message, warning=False)

    def _fail(self, pending: PendingRestart, workload: Object | None, cause: str) -> None:
        self._schedule.failed(pending, time.monotonic())
        _FAILED.inc()
        if workload and pending.failures == _FAILURES_BEFORE_WARNING:
            message = f"Cannot follow its config: {cause}. Trimtab keeps trying."
            tell(self._recorder, workload, "ConfigNotFollowed", message, warning=True)
