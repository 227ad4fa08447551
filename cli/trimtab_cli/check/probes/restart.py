"""`restart`: `kubectl rollout restart` is reverted.

An operator may drop kubectl's annotation and yet replace every pod, as by recreating the workload. That is a
restart all the same, so the verdict goes by the pods.
"""

import asyncio
import time
from datetime import UTC, datetime

from trimtab import names
from trimtab.fields.changes import Change
from trimtab.fields.objects import Key, Object, annotations_of, dig, is_terminating, key_of
from trimtab.fields.times import format_time
from trimtab.kinds import kind_for
from trimtab.kube import PODS, is_newer
from trimtab_cli.check.findings import Probe
from trimtab_cli.check.lab import NUDGE, Copy, Lab, Unanswered, kubectl, repeated
from trimtab_cli.check.snapshot import comparable

_STAMP = ("spec", "template", "metadata", "annotations", names.KUBECTL_RESTARTED_AT)
_LEAST_ROLLOUT_SECONDS = 15


async def probe(lab: Lab) -> None:
    async def try_one(key: Key) -> None:
        if await repeated(lambda: _restart(lab, key)):
            lab.coverage.finish(Probe.RESTART, str(key), str(key))

    async with asyncio.TaskGroup() as tasks:
        for key in lab.noise.keyed(lab.baseline):
            if kind_for(key.group, key.kind).rolls:
                lab.coverage.plan(Probe.RESTART, str(key))
                tasks.create_task(try_one(key))


async def _restart(lab: Lab, key: Key) -> bool:
    async with lab.copy() as copy:
        if (workload := copy.child(key)) is None:
            raise Unanswered
        old_pods, stamp = await _pods_of(lab, workload), format_time(datetime.now(UTC))
        patch = {"spec": {"template": {"metadata": {"annotations": {names.KUBECTL_RESTARTED_AT: stamp}}}}}
        copy.record.begin()
        client, resource = lab.client.writing_as("kubectl-rollout"), lab.observer.resource_of(key)
        restarted = await lab.send(lambda: client.patch(resource, *key_of(workload)[2:], patch))

        def is_dropped() -> bool:
            now = copy.child(key)
            if now is None or not is_newer(now, than=restarted):
                return False
            # An operator that hands the resource's annotations to its pods has been asked to roll them.
            return dig(now, *_STAMP) != stamp and NUDGE not in annotations_of(now["spec"]["template"])

        steps, when = [lab.creation_step(), kubectl("rollout restart", key)], "at once"
        await copy.settle(done=is_dropped)
        if not is_dropped():
            # One that does not watch its children reverts the restart whenever it next reconciles.
            await copy.nudge()
            steps.append(kubectl("annotate", key_of(lab.sample.manifest), f"{NUDGE}=1"))
            when = "when it next reconciled"
        if not await copy.eventually(is_dropped, lab.patience if lab.is_parallel else 0):
            await lab.control.vouch(copy, is_dropped, (Probe.RESTART, key))
            if is_dropped():
                lab.coverage.note(f"A restart of {key} stays only until the resource's spec is next edited.")
        elif harm := await _harm_to_pods(lab, copy, key, workload, old_pods):
            lab.report(
                Probe.RESTART,
                key,
                f"The operator reverted a rollout restart {when}. {harm}",
                [*steps, kubectl("get", key, "-o", "yaml")],
                [Change(_STAMP, stamp, dig(copy.child(key), *_STAMP))],
                cause="It overwrites the annotations of pod templates.",
            )
        else:
            lab.coverage.note(f"The operator drops the restart annotation of {key}, but replaces every pod.")
    return True


async def _harm_to_pods(lab: Lab, copy: Copy, key: Key, before: Object, old_pods: set[str]) -> str:
    """What the dropped annotation means for the pods. Empty if all were replaced as part of the restart."""
    await copy.settle()
    now = copy.child(key) or before
    is_as_before = now["metadata"]["uid"] == before["metadata"]["uid"] and _template(now) == _template(before)
    if is_as_before and not any(each.kind == "Pod" for each in copy.record.deleted):
        # Simulated pods are ready at once, so this rollout may have been quick enough. A real one is not.
        return "That rolls the pods back, so those that the restart had not reached keep running."
    deadline = time.monotonic() + max(lab.patience, _LEAST_ROLLOUT_SECONDS)
    while old_pods & await _pods_of(lab, before) and time.monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(0.5)
    await copy.eventually(lambda: False, 0)
    left = old_pods & await _pods_of(lab, before)
    return f"{len(left)} of its {len(old_pods)} pods were not replaced." if left else ""


def _template(workload: Object) -> Object:
    template: Object = comparable(workload, {})["spec"]["template"]
    return template


async def _pods_of(lab: Lab, workload: Object) -> set[str]:
    """The uids of its pods, apart from those that are being deleted."""
    labels = dig(workload, "spec", "selector", "matchLabels") or dig(
        workload, "spec", "template", "metadata", "labels"
    )
    selector = ",".join(f"{key}={value}" for key, value in labels.items())
    pods = lab.client.list(PODS, key_of(workload).namespace, selector=selector, metadata_only=True)
    return {pod["metadata"]["uid"] async for pod in pods if not is_terminating(pod)}
