"""Operators that know nothing of Trimtab, each with one workload."""

import threading
import time
from contextlib import suppress
from datetime import UTC, datetime

import httpx

from tests.support import Refused, build, eventually
from trimtab import names
from trimtab.fields.objects import annotations_of, is_terminating, labels_of
from trimtab.fields.times import format_time
from trimtab.kinds.health import health
from trimtab.kinds.status import condition, is_observed


class Operator:
    """Writes its own template whenever the live one differs, and only otherwise gets on with its work.

    It also notes every pod that it sees, and the fewest that were ready at once.
    """

    sets_owner = True

    def __init__(self, api, kind="Deployment", name="web", **options):
        self.api, self.name = api.within(api.namespace), name
        self.manifest = build.workload(kind, name, **options)
        parent = api.create(build.config_map(f"{name}-parent"))["metadata"]
        owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": parent["name"], "uid": parent["uid"]}
        self.owners = [owner | {"controller": True}]
        if self.sets_owner:
            self.manifest["metadata"]["ownerReferences"] = self.owners
        api.create(self.manifest, manager="operator")
        self.got_past, self.seen, self.fewest_ready = 0, set(), None
        self.creations = 1
        self._stopped, self._thread = threading.Event(), threading.Thread(target=self._run, daemon=True)

    def start(self):
        eventually(self.is_settled)
        self.first_pods = self.pods().keys()
        self._thread.start()
        return self

    def stop(self):
        self._stopped.set()
        if self._thread.is_alive():
            self._thread.join()

    def live(self):
        return self.api.get(self.manifest)

    def pods(self):
        pods = self.api.list("Pod", selector=f"app={self.name}")
        return {pod["metadata"]["uid"]: pod for pod in pods if not is_terminating(pod)}

    def is_settled(self):
        return health(self.live()).state is names.State.READY

    def old_pods(self):
        return sorted(pod["metadata"]["name"] for uid, pod in self.pods().items() if uid in self.first_pods)

    def restart(self, stamp=None):
        stamps = {names.KUBECTL_RESTARTED_AT: stamp or format_time(datetime.now(UTC))}
        patch = {"spec": {"template": {"metadata": {"annotations": stamps}}}}
        self.api.patch(self.manifest, patch, manager="kubectl-rollout")

    def wait_to_get_past(self):
        since = time.monotonic()
        eventually(lambda: self.got_past > since)

    def told(self, reason):
        return [event["message"] for event in self.api.events(reason=reason, name=self.name)]

    def _run(self):
        while not self._stopped.wait(0.1):
            with suppress(Refused, httpx.TransportError):  # a conflict, or the API server is being restarted
                self._reconcile()

    def _reconcile(self):
        pods, started = self.pods(), time.monotonic()
        ready = sum(bool(condition(pod, "Ready", "True")) for pod in pods.values())
        self.seen |= pods.keys()
        self.fewest_ready = ready if self.fewest_ready is None else min(ready, self.fewest_ready)
        live = self.live()
        if live is None:
            self.creations += bool(self.api.create(self.manifest, manager="operator"))
        elif is_terminating(live):
            pass
        elif self._differs(live):
            self._correct(live)
        else:
            self.got_past = started
            self._go_on(live, list(pods.values()), ready)

    def _differs(self, live):
        return annotations_of(build.template_of(live)) != annotations_of(build.template_of(self.manifest))

    def _correct(self, live):
        live["spec"]["template"] = build.template_of(self.manifest)
        self.api.replace(live, manager="operator")

    def _go_on(self, live, pods, ready):
        pass


class RecreatingOperator(Operator):
    """Sets no owner reference. Over any foreign annotation it recreates its workload, and leaves the pods."""

    sets_owner = False

    def _differs(self, live):
        return super()._differs(live) or any(key.startswith(names.GROUP) for key in annotations_of(live))

    def _correct(self, live):
        self.api.delete(live, propagation="Orphan")


class OnDeleteOperator(Operator):
    """Replaces its StatefulSet's pods itself: while all are ready, it deletes one whose revision is old."""

    def __init__(self, api, name="web", *, spec=(), **options):
        spec = {**dict(spec), "updateStrategy": {"type": "OnDelete"}}
        super().__init__(api, "StatefulSet", name, spec=spec, **options)

    def _go_on(self, live, pods, ready):
        revision = live["status"].get("updateRevision")
        stale = [pod for pod in pods if labels_of(pod)["controller-revision-hash"] != revision]
        if stale and is_observed(live) and ready == live["spec"]["replicas"]:
            self.api.delete(stale[0])
