"""The workloads that a WorkloadDefaults will reach. It changes none by being applied, so each is `unchanged`."""

from collections.abc import Container, Sequence
from dataclasses import replace

from trimtab import names
from trimtab.admission import Context, parse_defaults
from trimtab.admission.workloads import WORKLOADS
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Object, key_of
from trimtab_cli import site_defaults
from trimtab_cli.diff.effects import Action, Effect
from trimtab_cli.diff.world import World
from trimtab_cli.installation import Installation
from trimtab_cli.site_defaults import Pending

DEFAULTS = (names.GROUP, names.WORKLOAD_DEFAULTS_KIND)


async def with_reached(world: World, installation: Installation, effects: Sequence[Effect]) -> list[Effect]:
    given = {it.key.name: it for it in effects if it.key[:2] == DEFAULTS and it.action is not Action.BLOCKED}
    if not given:
        return list(effects)
    stored = site_defaults.valid(await world.list(names.API_VERSION, names.WORKLOAD_DEFAULTS_KIND, ""))
    coming = {each.name: each for each in stored}
    for name, effect in given.items():
        if effect.action is Action.PRUNED:
            coming.pop(name, None)
        elif effect.after:
            try:
                coming[name] = parse_defaults(effect.after)
            except InvalidInput as error:
                raise InvalidInput(f"{effect.key}: {error}") from None

    by_key = {effect.key: effect for effect in effects}
    namespaces = {key_of(it).name: it for it in await world.list("v1", "Namespace", "")}
    for workload in await _workloads(world):
        key = key_of(workload)
        own = by_key.get(key, Effect(key, Action.UNCHANGED))
        if own.action is Action.PRUNED:
            continue
        before = installation.context_for(workload, namespaces.get(key.namespace), stored)
        after = replace(before, defaults=list(coming.values()))
        told = _in_words(workload, before, after, given)
        if told:
            by_key[key] = replace(own, message="; ".join(filter(None, [own.message, *told])))
    return list(by_key.values())


def _in_words(workload: Object, before: Context, after: Context, given: Container[str]) -> list[str]:
    """Where Trimtab only observes, it says what would happen: that is the time at which people ask."""

    def at_rollout(even_if_observed: bool) -> Pending:
        return site_defaults.at_next_rollout(workload, after, even_if_observed=even_if_observed)

    def in_pods(even_if_observed: bool) -> Pending:
        earlier, later = (
            site_defaults.for_next_pod(workload, context, even_if_observed=even_if_observed)
            for context in (before, after)
        )
        return Pending.between(earlier, later)

    told = []
    for when, pending in (("at its next rollout", at_rollout), ("in its next pods", in_pods)):
        if happens := pending(False).of(given).in_words():
            told += [f"{when}, {words}" for words in happens]
        else:
            withheld = pending(True).of(given).in_words()
            told += [f"once Trimtab does more than observe here, {when}, {words}" for words in withheld]
    return told


async def _workloads(world: World) -> list[Object]:
    """All of them but Jobs, which have no next rollout."""
    kinds = [(api_version, kind) for (_, kind), api_version in WORKLOADS.items() if kind != "Job"]
    built_in = [workload for kind in kinds for workload in await world.list(*kind, "")]
    return [*built_in, *await world.custom_workloads("")]
