"""Faults at random among ordinary use. TRIMTAB_CHAOS_STEPS and TRIMTAB_CHAOS_SEED choose the run: `make chaos`.

The seed fixes what is done and in which order, but not where in the controller's work each fault lands.
"""

import base64
import os
import random
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from tests.controller.actions import annotated, apply, container_of, content, is_rolled_out
from tests.support import Refused, build, eventually, wait_ready
from tests.support.build import template_of
from tests.webhook.restarter.operators import OnDeleteOperator, Operator, RecreatingOperator
from trimtab import names
from trimtab.fields.times import format_time
from trimtab_cli.sandbox.cluster import wait_for_admission

pytestmark = pytest.mark.long

STEPS = int(os.environ.get("TRIMTAB_CHAOS_STEPS", "70"))
SEED = int(os.environ.get("TRIMTAB_CHAOS_SEED", "1"))
OWN_KINDS = ("ConfigMap", "Deployment", "Service", "Secret")


class App:
    """One Render, and all that has been asked of it."""

    def __init__(self, name):
        self.name = name
        self.image = self.setting = self.token = 0
        self.extras = set()
        self.restarted_at = None
        self.restart = None  # the latest `rollout restart`
        self.allowed_deletes = Counter()
        self.templates_asked_for = 1
        self.web, self.config = build.deployment(name), build.config_map(name)

    def resources(self):
        token = build.secret(self.name, {"token": str(self.token)}) | {"immutable": True}
        return [
            build.deployment(
                self.name, image=f"example.test/app:{self.image}", spec={"revisionHistoryLimit": 9999}
            ),
            build.config_map(self.name, {"setting": str(self.setting)}),
            build.service(self.name),
            annotated(token, update="RecreateIfImmutable"),
            annotated(build.config_map("shared", {"by": self.name}), shared="true"),
            *(build.config_map(extra) for extra in sorted(self.extras)),
        ]


class Chaos:
    def __init__(self, sandbox, api, proxy, operators=()):
        self.operators, self.restarted_pods = operators, set()
        self.sandbox, self.api, self.proxy = sandbox, api, proxy
        self.random = random.Random(SEED)
        self.apps = [App(name) for name in ("a", "b", "c")]
        self.clock = datetime(2026, 1, 1, tzinfo=UTC)
        self.faults, self.restarts = Counter(), Counter()

    def run(self):
        uses = [self.new_image, self.new_setting, self.new_token, self.add_or_drop, self.stamp_render]
        uses += [self.rollout_restart, self.edit_by_hand, self.add_by_hand, self.delete_by_hand]
        uses += [self.restart_under_an_operator]
        faults = [self.refuse, self.throttle, self.lose_answers, self.end_watches] * 3
        faults += [self.kill_controller, self.kill_webhook] * 2 + [self.kill_api_server]
        due = list(dict.fromkeys(faults))  # even a short run has each kind
        for _ in range(STEPS):
            self.random.choice(uses)(self.random.choice(self.apps))
            time.sleep(self.random.random() ** 2 / 5)
            if self.random.random() < 0.4:
                fault = due.pop() if due else self.random.choice(faults)
                fault()
                self.faults[fault.__name__] += 1
        self.proxy.heal()

    def apply(self, app):
        annotations = app.restarted_at and {names.RESTARTED_AT: app.restarted_at}
        return apply(self.api, app.resources(), app.name, annotations=annotations)

    def later(self):
        self.clock += timedelta(seconds=1)
        return format_time(self.clock)

    # Ordinary use

    def new_image(self, app):
        app.image += 1
        app.templates_asked_for += 1
        self.apply(app)

    def new_setting(self, app):
        app.setting += 1
        self.apply(app)

    def new_token(self, app):
        app.token += 1
        app.allowed_deletes["secrets", app.name] += 1
        self.apply(app)

    def add_or_drop(self, app):
        extra = f"{app.name}-{self.random.randrange(3)}"
        app.allowed_deletes["configmaps", extra] += extra in app.extras
        app.extras ^= {extra}
        self.apply(app)

    def stamp_render(self, app):
        app.restarted_at = self.later()
        app.templates_asked_for += 1
        self.apply(app)

    def rollout_restart(self, app):
        stamp = self.later()
        patch = {"spec": {"template": {"metadata": {"annotations": {names.KUBECTL_RESTARTED_AT: stamp}}}}}
        self.api.patch(app.web, patch, manager="kubectl-rollout")
        app.restart = stamp
        app.templates_asked_for += 1

    def restart_under_an_operator(self, _):
        """Goes on once Trimtab has given way, so that the next faults land while pods are being replaced."""
        operator = self.operators[self.restarts.total() % len(self.operators)]  # a short run has each too
        self.restarts[operator.name] += 1
        self.restarted_pods |= operator.pods().keys()
        operator.restart(self.later())
        operator.wait_to_get_past()

    def edit_by_hand(self, app):
        self.api.edit(app.web, lambda live: container_of(live).update(env=[{"name": "BY_HAND"}]))
        app.templates_asked_for += 2  # the edit and its repair

    def add_by_hand(self, app):
        with suppress(Refused):  # it may have been deleted
            self.api.patch(app.config, {"data": {"by-hand": "1"}}, manager="kubectl-patch")

    def delete_by_hand(self, app):
        kind = self.random.choice(["ConfigMap", "Service", "Secret"])
        self.api.delete(kind, self.random.choice([app.name, app.name, "shared"]), missing_ok=True)

    # Faults

    def some_requests(self):
        method = self.random.choice(["GET", "POST", "PUT", "DELETE", "PATCH", ".*"])
        return {"method": method, "path": "^(?!.*/leases)", "times": self.random.randint(1, 4)}

    def refuse(self):
        self.proxy.refuse(self.random.choice([500, 502, 503, 504]), **self.some_requests())

    def throttle(self):
        self.proxy.refuse(429, retry_after=1, **self.some_requests())

    def lose_answers(self):
        self.proxy.drop(delivered=self.random.random() < 0.5, **self.some_requests())

    def end_watches(self):
        end = self.random.choice(
            [self.proxy.expire_watches, self.proxy.cut_watches, self.proxy.stall_watches]
        )
        end(self.random.choice(["", "/renders", "/configmaps", "/deployments"]))

    def kill_controller(self):
        self.sandbox.controller.kill()
        self.sandbox.expire_leases()
        self.sandbox.controller.start(kubeconfig=self.proxy.for_controller)

    def kill_webhook(self):
        self.restart_under_an_operator(None)
        self.sandbox.webhook.kill()
        for use in (self.rollout_restart, self.edit_by_hand):
            use(self.random.choice(self.apps))
        lease = self.api.get("Lease", names.RESTARTER, names.DEFAULT_NAMESPACE)
        self.api.patch(lease, {"spec": {"holderIdentity": None}})
        self.sandbox.webhook.start()
        wait_for_admission(self.sandbox.plane, self.sandbox.webhook.process)

    def kill_api_server(self):
        self.sandbox.restart_api_server()
        wait_for_admission(self.sandbox.plane, self.sandbox.webhook.process)


@pytest.fixture
def operators(api):
    spec = {"replicas": 2, "minReadySeconds": 1}
    running = [
        *(Operator(api, kind, kind.lower(), spec=spec) for kind in ("Deployment", "StatefulSet")),
        RecreatingOperator(api, "StatefulSet", "recreated", spec=spec),
        OnDeleteOperator(api, "on-delete", spec=spec),
    ]
    yield [operator.start() for operator in running]
    for operator in running:
        operator.stop()


def test_whatever_fails_all_ends_as_asked(sandbox, api, namespace, proxy, operators, record_property):
    chaos = Chaos(sandbox, api, proxy, operators)
    renders = [wait_ready(api, chaos.apply(app)) for app in chaos.apps]
    requests = sandbox.requests(namespace)

    chaos.run()

    def converged():
        wanted = {("ConfigMap", "shared"), ("ConfigMap", "kube-root-ca.crt")}
        for operator in operators:
            wanted |= {(operator.manifest["kind"], operator.name), ("ConfigMap", f"{operator.name}-parent")}
            assert not chaos.restarted_pods & operator.pods().keys()
        records = api.list("ConfigMap", names.DEFAULT_NAMESPACE, selector=f"{names.RECORD}=restart")
        assert not [record for record in records if namespace in record["data"]["restart"]]
        for app, render in zip(chaos.apps, renders, strict=True):
            assert is_rolled_out(api, app.web)
            for form in wait_ready(api, render, timeout=0)["spec"]["normalized"]:
                wanted.add((form["kind"], form["metadata"]["name"]))
                if form["kind"] == "Deployment" and app.restart:  # no restart is lost
                    stamps = template_of(form)["metadata"].setdefault("annotations", {})
                    stamps[names.KUBECTL_RESTARTED_AT] = app.restart
                if form["kind"] == "Secret":  # the Render holds its value sealed
                    form["data"] = {"token": base64.b64encode(str(app.token).encode()).decode()}
                if form["metadata"]["name"] != "shared" or app is chaos.apps[0]:
                    assert (live := api.get(form)) and content(live) == content(form)
        assert {(kind, each["metadata"]["name"]) for kind in OWN_KINDS for each in api.list(kind)} <= wanted
        return True

    eventually(converged, timeout=600, interval=0.5)  # many hand edits of one field count as a fight
    sandbox.assert_at_rest(namespace, seconds=3)
    assert converged()

    deletes = Counter(
        (each.resource, each.name) for each in requests.writes() if each.verb == "delete" and each.code == 200
    )
    history = ("replicasets", "renderrevisions")
    deletes = Counter({deleted: count for deleted, count in deletes.items() if deleted[0] not in history})
    assert not deletes - sum((app.allowed_deletes for app in chaos.apps), Counter())
    for app, render in zip(chaos.apps, renders, strict=True):
        live = api.get(app.web)
        assert live["metadata"]["uid"] == next(
            e["uid"] for e in render["status"]["resources"] if e["kind"] == "Deployment"
        )
        # Only a change of template raises the generation here, and a rollout needs one.
        assert live["metadata"]["generation"] <= app.templates_asked_for
    for operator in operators:
        assert chaos.restarts[operator.name]
        assert operator.creations <= 1 + chaos.restarts[operator.name]
    assert "Traceback" not in sandbox.controller.log() + sandbox.webhook.log()
    survived = f"{chaos.faults.total()} faults survived: {dict(chaos.faults)}"
    record_property("summary", f"chaos, seed {SEED}: {STEPS} actions, {survived}")
