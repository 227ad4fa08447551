"""The effects on workloads that the manifests need not mention: of config that they follow, and of site defaults."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from trimtab.admission.config_digest import Scope, fingerprint, used_by
from trimtab.fields.objects import Key, key_of
from trimtab.kinds import replaces_pods
from trimtab_cli.diff.defaults import DEFAULTS, with_reached
from trimtab_cli.diff.effects import Action, Effect
from trimtab_cli.diff.world import World
from trimtab_cli.installation import Installation
from trimtab_cli.output import note

_CONFIG = (("", "ConfigMap"), ("", "Secret"))
_UNWRITTEN = (Action.UNCHANGED, Action.BLOCKED, Action.DROPPED)
_RESTARTABLE = ("Deployment", "StatefulSet", "DaemonSet")


async def with_followers(world: World, effects: Sequence[Effect]) -> list[Effect]:
    by_key: dict[Key, Effect] = {}
    for effect in effects:  # an object that moves, or is shared, has more than one
        if effect.key not in by_key or by_key[effect.key].action in (Action.UNCHANGED, Action.DROPPED):
            by_key[effect.key] = effect
    changed = {it.key: it for it in effects if it.key[:2] in _CONFIG and _is_written(it)}
    direct = list(by_key.values())
    if not changed and not any(key[:2] == DEFAULTS for key in by_key):
        return direct
    installation = await world.installation()
    for namespace in dict.fromkeys(key.namespace for key in changed):
        by_key |= await _restarted(world, installation, namespace, by_key, changed)
    found = await with_reached(world, installation, list(by_key.values()))
    if found != direct and not installation.is_known:
        note(
            "warning: you may not read how Trimtab was installed, so this takes it that Trimtab excludes no "
            "namespace, and does more than observe."
        )
    return found


def _is_written(effect: Effect) -> bool:
    return effect.action not in _UNWRITTEN and not effect.is_held


async def _restarted(
    world: World,
    installation: Installation,
    name: str,
    effects: Mapping[Key, Effect],
    changed: Mapping[Key, Effect],
) -> dict[Key, Effect]:
    """In one namespace."""
    namespace, restarted = await world.namespace(name), {}
    built_in = [it for kind in _RESTARTABLE for it in await world.list("apps/v1", kind, name)]
    for live in [*built_in, *await world.custom_workloads(name)]:
        own = effects.get(key := key_of(live), Effect(key, Action.UNCHANGED))
        workload = own.after if own.after and _is_written(own) else live
        if own.action is Action.PRUNED or own.restarts or not replaces_pods(live, workload, restart=True):
            continue
        if (scope := installation.followed(workload, namespace)) and (cause := _cause(scope, changed)):
            action = Action.RESTARTED if own.action is Action.UNCHANGED else own.action
            restarted[key] = replace(own, action=action, restarts=True, message=f"it follows {cause}")
    return restarted


def _cause(scope: Scope, changed: Mapping[Key, Effect]) -> Key | None:
    """The first ConfigMap or Secret that changes in a part which the pods read."""
    for source in scope.sources:
        if config := changed.get(source.object):
            before, after = (obj and fingerprint(obj, b"") for obj in (config.before, config.after))
            if not scope.is_operators(source, after) and used_by(source, after) not in (
                None,
                used_by(source, before),
            ):
                return config.key
    return None
