"""Carries out the library's decisions about one child on a real API server, with no controller between."""

import json
from dataclasses import replace

from tests.support import Refused
from trimtab import names
from trimtab.child.decide import decide
from trimtab.child.decisions import Create, DryRun, Nothing, Situation, Update
from trimtab.child.drift import Comparison, read_answer, remember
from trimtab.child.last_sync import LastSync
from trimtab.child.model import Owner, child_of
from trimtab.child.refusals import Refusal
from trimtab.normal import normalize


class Keeper:
    def __init__(self, api, definitions=(), manager=names.FIELD_MANAGER, uid="render-uid"):
        self.api, self.definitions, self.manager = api, definitions, manager
        self.owner = Owner(api.namespace, "app", uid, adopt=True)
        self.last_sync, self.child, self.in_force = LastSync(), None, None
        self.writes = self.dry_runs = 0

    @property
    def live(self):
        return self.api.get(self.child.form)

    def want(self, manifest, form=None):
        """Changes the Render, which the controller has yet to see."""
        manifest = json.loads(json.dumps(manifest))
        # No Render exists, so the garbage collector would remove a child that refers to one.
        manifest["metadata"].setdefault("annotations", {})[names.PRUNE] = "false"
        normal = normalize(manifest, definitions=self.definitions)
        if form:
            form(normal)
        namespaced = "/namespaces/" in self.api.path(manifest)
        self.child = child_of(self.owner, manifest, normal, key=b"key", namespaced=namespaced)

    def keep(self, manifest=None, form=None, **situation):
        """One pass. Gives the live object, or else the decision that is not carried out."""
        if manifest:
            self.want(manifest, form)
        child, live, answers = self.child, self.live, {}
        self.writes = self.dry_runs = 0
        while True:
            known = Situation(
                last_sync=replace(self.last_sync, form=self.in_force), answers=answers, **situation
            )
            match step := decide(child, live, known):
                case Nothing(drift=()):
                    return self._in_sync(live, step.admitted, step.kept, known)
                case DryRun(trial, body):
                    self.dry_runs += 1
                    answers[trial] = self._send(body, trial.creates, dry_run=True)
                case Create() | Update():
                    self.writes += 1
                    answer = self._send(step.body, isinstance(step, Create))
                    if not isinstance(answer, Refusal):
                        _, admitted, kept = read_answer(
                            child, answer, known.claimed, getattr(step, "kept", ())
                        )
                        return self._in_sync(answer, admitted, kept, known)
                    if answer.status == 409:
                        live, answers, self.writes, self.dry_runs = self.live, {}, 0, 0
                    else:
                        assert step.trial, answer.message
                        answers[step.trial] = answer
                case _:
                    return step

    def assert_at_rest(self, **situation):
        last_sync = self.last_sync
        self.keep(**situation)
        assert (self.writes, self.dry_runs, self.last_sync) == (0, 0, last_sync)

    def _in_sync(self, live, admitted, kept, situation):
        stored = remember(
            self.child, Comparison(live, admitted, kept), situation.claimed, situation.server
        ).stored()
        self.last_sync = LastSync.from_stored(json.loads(json.dumps(stored)))
        self.in_force = self.child.form
        return live

    def _send(self, body, creates, dry_run=False):
        send = self.api.create if creates else self.api.replace
        if dry_run and not creates:  # Kubernetes' own controllers may have written its status meanwhile
            version = self.live["metadata"]["resourceVersion"]
            body = body | {"metadata": body["metadata"] | {"resourceVersion": version}}
        try:
            return send(body, dry_run=dry_run, manager=self.manager, strict=True)
        except Refused as refusal:
            if refusal.reason == "Conflict" and dry_run:
                return self._send(body, creates, dry_run)
            causes = (refusal.body.get("details") or {}).get("causes", ())
            return Refusal(refusal.status, refusal.reason, refusal.message, causes)
