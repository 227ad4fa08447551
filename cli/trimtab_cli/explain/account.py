"""The account of a workload, from what was read. It holds no value of a Secret, a variable or an argument."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from trimtab import names
from trimtab.admission import Context, opt_in
from trimtab.admission.config_digest import opt_in_warnings
from trimtab.admission.loops import WRITE_LOOPS, Loop, LoopType
from trimtab.admission.site.applied import less
from trimtab.admission.workloads import DIGESTS, stamps_of, template_of, template_path
from trimtab.child import argo
from trimtab.child.marks import is_child
from trimtab.child.refusals import describe
from trimtab.fields.changes import name_fields
from trimtab.fields.managers import Owners
from trimtab.fields.objects import (
    Key,
    Object,
    annotations_of,
    controller_of,
    dig,
    is_terminating,
    key_of,
    labels_of,
)
from trimtab.fields.times import parse_time
from trimtab.kinds import kind_of
from trimtab.kinds.health import health
from trimtab.kinds.status import condition
from trimtab.names import Reason, State
from trimtab.render.model import Render, marked_render, parse_render
from trimtab_cli import site_defaults
from trimtab_cli.events import event_order, time_if_current
from trimtab_cli.explain.facts import Facts
from trimtab_cli.explain.restarts import container_restarts, last_rollout, restart_by_field
from trimtab_cli.pods import troubles
from trimtab_cli.reading import created
from trimtab_cli.restraints import restraint_on
from trimtab_cli.targets import has_child, owner_of

# The annotation or label by which each tool marks what it deploys.
_DEPLOYERS = {
    names.HELM_RELEASE: "Helm release",
    "helm.toolkit.fluxcd.io/name": "Flux HelmRelease",
    "kustomize.toolkit.fluxcd.io/name": "Flux Kustomization",
    argo.TRACKING_ID: "Argo CD application",
    "argocd.argoproj.io/instance": "Argo CD application",
}
_UNKNOWN_WITHOUT = {
    "controllerrevisions": "its last rollout",
    "events": "write loops, reverted edits and restarts that leave no revision",
    "horizontalpodautoscalers": "whether it is autoscaled",
    "jobs": "its runs and their pods",
    "namespaces": "what its namespace's labels decide, pending site defaults included",
    "pods": "how its pods are doing",
    "renders": "its Render's state, pauses and owner",
    "replicasets": "its last rollout and its pods",
    "workloaddefaults": "pending site defaults",
}


class Section(NamedTuple):
    name: str
    """For programs."""
    title: str
    lines: list[str]


def headline(workload: Object) -> str:
    key, found = key_of(workload), health(workload)
    return f"{key} in {key.namespace}: {found.state}" + (f", {found.message}" if found.message else "")


def account(facts: Facts, now: datetime) -> list[Section]:
    """A section that has nothing to tell says so, unless something that it rests on could not be read."""
    context = facts.installation.context_for(
        facts.workload, facts.namespace, site_defaults.valid(facts.defaults)
    )
    sections = []
    for name, title, lines, sources in (
        ("control", "Controlled by", _control(facts, now), ()),
        ("restart", "Last restart", _restart(facts), ("replicasets", "controllerrevisions", "jobs", "pods")),
        ("pods", "Failing pods", _pods(facts), ("pods", "replicasets", "jobs")),
        ("stamps", "Stamps", _stamps(facts, context), ()),
        ("defaults", "Site defaults", _defaults(facts, context), ("workloaddefaults", "namespaces")),
        ("admission", "Admission", _admission(facts, context), ("namespaces",)),
        ("loops", "Write loops", _loops(facts, now), ("events",)),
    ):
        nothing = "Not known." if any(source in facts.refused for source in sources) else "None."
        sections.append(Section(name, title, list(lines) or [nothing]))
    unread = [
        f"You may not read {plural}, so this leaves out {_UNKNOWN_WITHOUT.get(plural, 'what they would tell')}."
        for plural in sorted(facts.refused)
    ]
    if not facts.installation.is_known:
        unread.append(
            "You may not read how Trimtab was installed, so this takes it that Trimtab neither excludes this "
            "namespace nor only observes the cluster."
        )
    return [*sections, Section("unread", "Not read", unread)]


def _control(facts: Facts, now: datetime) -> Iterator[str]:
    workload, key = facts.workload, key_of(facts.workload)
    if is_child(workload):
        yield from _render(facts, now)
    elif facts.render:
        yield from _follower(parse_render(facts.render), key, now)
    if (owner := controller_of(workload)) and owner["apiVersion"] != names.API_VERSION:
        yield f"{owner['kind']}/{owner['name']} owns it."
    marks = labels_of(workload) | annotations_of(workload)
    yield from (
        f"{tool} {marks[mark].partition(':')[0]} deployed it."
        for mark, tool in _DEPLOYERS.items()
        if mark in marks
    )
    for autoscaler in facts.autoscalers:
        target = autoscaler["spec"]["scaleTargetRef"]
        if (target["kind"], target["name"]) == (key.kind, key.name):
            yield f"{key_of(autoscaler)} scales it."
    writers = [
        it.manager + (f" (last at {it.time})" if it.time else "")
        for it in Owners.of(workload).at("spec").naming
    ]
    if writers:
        yield f"Its spec was written by {name_fields(writers, 6)}."
    if reverted := _latest([event for event in facts.events if event.get("reason") == Reason.REPAIRED]):
        yield f"At {reverted.get('lastTimestamp')}: {reverted.get('message')}"


def _render(facts: Facts, now: datetime) -> Iterator[str]:
    key, name = key_of(facts.workload), annotations_of(facts.workload).get(names.RENDER)
    if facts.render is None:
        is_unread = "renders" in facts.refused and marked_render(facts.workload)
        yield f"It is marked as a child of Render {name}{'' if is_unread else ', which does not exist'}."
        return
    render = parse_render(facts.render)
    if not has_child(render, key):
        yield f"It is marked as a child of Render {name}, which does not list it."
        return
    restraint = restraint_on(render, key, now)
    yield (
        f"Render {name} lists it, and edits stand: it is {restraint}."
        if restraint
        else f"Render {name} enforces it."
    )
    if not render.lists(key):
        yield "The Render's latest release drops it."
    if owner := owner_of(facts.render):
        yield f"{owner} owns that Render: make lasting changes there."
    if (entry := render.status.entries.get(key)) and entry.state not in (State.READY, State.PROGRESSING):
        yield f"The Render reports it as {entry.state}: {entry.message}"


def _follower(render: Render, key: Key, now: datetime) -> Iterator[str]:
    entry = render.status.entries[key]
    follows = f"Render {render.name} follows Helm release {render.helm_release}"
    if restraint := restraint_on(render, key, now):
        yield f"{follows}, and edits stand: it is {restraint}."
    elif entry.reason == Reason.HELD:
        yield f"{follows}, and edits stand: {render.status.outcome[1]}"
    elif entry.state is State.READY and not entry.last_sync.uid:
        yield f"{follows}, and leaves this object alone."
    else:
        yield f"{follows}, and enforces it. Make lasting changes with helm upgrade."
    if entry.state not in (State.READY, State.PROGRESSING):
        yield f"The Render reports it as {entry.state}: {entry.message}"


def _restart(facts: Facts) -> Iterator[str]:
    yield from last_rollout(facts.workload, facts.revisions, facts.pods)
    yield from restart_by_field(facts.workload, facts.pods)
    told = [event for event, loop in _reports(facts) if loop.type in (LoopType.GAVE_WAY, LoopType.CONFIG)]
    by_reason = {event.get("reason"): event for event in told}  # the latest of each
    for event in sorted(by_reason.values(), key=event_order):
        yield f"At {event.get('lastTimestamp')}: {event.get('message')}"
    if not facts.revisions and facts.pods:
        newest = max(facts.pods, key=created)
        yield f"{key_of(newest)} was created at {created(newest)}."
    yield from container_restarts(facts.pods)


def _pods(facts: Facts) -> Iterator[str]:
    yield from map(str, troubles(facts.workload, facts.pods, facts.pod_warnings))
    creations = [
        event for event in facts.events if event.get("reason") in ("FailedCreate", "SuccessfulCreate")
    ]
    last = _latest(creations)
    # A Deployment's Events about this are on its ReplicaSets.
    failure = (
        last
        if last and last["reason"] == "FailedCreate"
        else condition(facts.workload, "ReplicaFailure", "True")
    )
    if failure and health(facts.workload).state is not State.READY:
        yield f"Pods cannot be created: {describe(failure.get('message') or '', sent=facts.workload)}."


def _stamps(facts: Facts, context: Context) -> Iterator[str]:
    """Some tools' stamps are digests of Secrets, so only a time is shown."""
    workload = facts.workload
    for name, value in stamps_of(template_of(workload), context.stamps).items():
        what = "a digest of its config" if name in DIGESTS else value if parse_time(value) else "set"
        yield f"{name}: {what}"
    if (field := kind_of(workload).restart_field) and parse_time(time := dig(workload, *field)):
        yield f"{'.'.join(field)}: {time}"
    yield from (f"{warning}." for warning in opt_in_warnings(workload))
    scope = facts.installation.followed(workload, facts.namespace)
    followed = dict.fromkeys(source.object for source in scope.sources) if scope else ()
    in_render = annotations_of(workload).get(names.CONFIG_IN_RENDER, "") if is_child(workload) else ""
    if template_path(workload) and (config := [*filter(None, in_render.split(",")), *followed]):
        yield f"It follows changes of {name_fields(config, 10)}."
        if scope and scope.operator:
            yield "Config that has the same controller as the workload is left to that operator."


def _defaults(facts: Facts, context: Context) -> Iterator[str]:
    workload = facts.workload
    in_template = site_defaults.in_effect(template_of(workload))
    yield from (
        f"In effect: {source} set {fields}." for source, fields in site_defaults.by_source(in_template)
    )
    newest = max((pod for pod in facts.pods if not is_terminating(pod)), key=created, default=None)
    # A pod inherits the record of its template, which may be an earlier one.
    templates = [dig(it, "spec", "template") or dig(it, "data", "spec", "template") for it in facts.revisions]
    inherited = in_template + [it for template in templates for it in site_defaults.in_effect(template)]
    in_pod = less(site_defaults.in_effect(newest), inherited)
    yield from (
        f"In its newest pod: {source} set {fields}." for source, fields in site_defaults.by_source(in_pod)
    )
    if "workloaddefaults" in facts.refused or "namespaces" in facts.refused or not template_path(workload):
        return
    yield from (
        f"At its next rollout: {it}." for it in site_defaults.at_next_rollout(workload, context).in_words()
    )
    coming = site_defaults.Pending.between(in_pod, site_defaults.for_next_pod(workload, context))
    yield from (f"In its next pods: {it}." for it in coming.in_words())


def _admission(facts: Facts, context: Context) -> Iterator[str]:
    workload = facts.workload
    observed = [event for event, loop in _reports(facts) if loop.type is LoopType.OBSERVED]
    if not facts.installation.exists:
        yield "Trimtab's webhook is not installed."
    elif opt_in.is_exempt(workload, context):
        yield "It is exempt: its writes are stored as sent."
    elif opt_in.is_observed(workload, context):
        yield "It is only observed: its writes are stored as sent."
    elif facts.namespace is not None and template_path(workload):
        yield (
            "Its writes go through Trimtab's admission."
            if facts.installation.is_known
            else "No label exempts it or sets it to be observed."
        )
        if opt_in.gives_way(workload, context) and kind_of(workload).rolls:
            yield "Trimtab gives way to a writer that insists on dropping a restart stamp."
    if observed:
        yield f"At {observed[-1].get('lastTimestamp')}: {observed[-1].get('message')}"


def _loops(facts: Facts, now: datetime) -> Iterator[str]:
    current = {
        loop.type: loop
        for event, loop in _reports(facts)
        if loop.type in WRITE_LOOPS and time_if_current(event, now)
    }
    return map(str, current.values())


def _reports(facts: Facts) -> list[tuple[Object, Loop]]:
    """The webhook's Events, the oldest first."""
    return [
        (event, loop) for event in sorted(facts.events, key=event_order) if (loop := Loop.from_event(event))
    ]


def _latest(events: list[Object]) -> Object | None:
    return max(events, key=event_order, default=None)
