"""`restart`: `kubectl rollout restart` is reverted."""

import asyncio
from datetime import UTC, datetime

from trimtab import names
from trimtab.fields.changes import Change
from trimtab.fields.objects import Key, annotations_of, dig, key_of
from trimtab.fields.times import format_time
from trimtab.kinds import kind_for
from trimtab.kube import is_newer
from trimtab_cli.check.findings import Probe
from trimtab_cli.check.lab import Lab, kubectl

_STAMP = ("spec", "template", "metadata", "annotations", names.KUBECTL_RESTARTED_AT)
_NUDGE = "example.com/reconcile"


async def probe(lab: Lab) -> None:
    async with asyncio.TaskGroup() as tasks:
        for key in lab.noise.keyed(lab.baseline):
            if kind_for(key.group, key.kind).rolls:
                tasks.create_task(_restart(lab, key))


async def _restart(lab: Lab, key: Key) -> None:
    async with lab.copy() as copy:
        if (workload := copy.child(key)) is None:
            return
        stamp, live = format_time(datetime.now(UTC)), key_of(workload)
        patch = {"spec": {"template": {"metadata": {"annotations": {names.KUBECTL_RESTARTED_AT: stamp}}}}}
        copy.record.begin()
        restarted = await lab.client.writing_as("kubectl-rollout").patch(
            lab.observer.resource_of(key), live.namespace, live.name, patch
        )

        def is_reverted() -> bool:
            now = copy.child(key)
            if now is None or not is_newer(now, than=restarted):
                return False
            # An operator that hands the resource's annotations to its pods has been asked to roll them.
            return dig(now, *_STAMP) != stamp and _NUDGE not in annotations_of(now["spec"]["template"])

        steps = [lab.creation_step(), kubectl("rollout restart", key)]
        when = "at once"
        await copy.settle(done=is_reverted)
        if not is_reverted():
            # One that does not watch its children reverts the restart whenever it next reconciles.
            await copy.annotate(_NUDGE, "1")
            steps.append(kubectl("annotate", key_of(lab.sample.manifest), f"{_NUDGE}=1"))
            when = "when it next reconciled"
        if await copy.until(is_reverted, lab.patience if lab.is_parallel else 0):
            message = f"The operator reverted a rollout restart {when}."
            steps.append(kubectl("get", key, "-o", "yaml"))
            lab.report(
                Probe.RESTART, key, message, steps, [Change(_STAMP, stamp, dig(copy.child(key), *_STAMP))]
            )
        lab.coverage.add(Probe.RESTART, str(key))
