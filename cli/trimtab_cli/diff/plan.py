"""What applying some manifests would do."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from trimtab import names
from trimtab.child.decisions import Situation, decide_prune
from trimtab.child.memory import Memory
from trimtab.child.model import Child, Owner, child_of
from trimtab.child.policy import is_shared
from trimtab.child.steps import Delete
from trimtab.errors import InvalidInput
from trimtab.fields.changes import diff
from trimtab.fields.objects import Key, Object, dig, group_of, key_of
from trimtab.fields.paths import Path
from trimtab.kinds import CLAIMANTS, kind_of
from trimtab.manifests import Located
from trimtab.normal import is_namespaced
from trimtab.render.claims import Listing, enforcer, listings_of
from trimtab.render.model import items_of, lists, owner_of
from trimtab_cli import inputs
from trimtab_cli.diff import proposals
from trimtab_cli.diff.children import effect_on
from trimtab_cli.diff.effects import Action, Effect, follows
from trimtab_cli.diff.world import Stale, World
from trimtab_cli.output import Failure
from trimtab_cli.standing import marked_render, restraint_of
from trimtab_controller.identity import identity_of
from trimtab_controller.inventory import Entry, inventory_of

_Result = TypeVar("_Result")

_ATTEMPTS = 10
_CONFIG = (("", "ConfigMap"), ("", "Secret"))
_UNWRITTEN = (Action.UNCHANGED, Action.BLOCKED, Action.DROPPED)
_RESTARTABLE = ("Deployment", "StatefulSet", "DaemonSet")


class Plan:
    def __init__(self, world: World, manifests: Sequence[Located], namespace: str) -> None:
        self._world, self._manifests, self._namespace = world, manifests, namespace
        self._definitions = inputs.definitions_in(manifests)

    async def effects(self) -> list[Effect]:
        """A plain manifest of a Render's child is taken as an edit of that Render, since nothing else lasts."""
        effects: list[Effect] = []
        seen: set[Key] = set()
        edits: dict[Key, dict[Key, Object]] = {}
        plain = []
        for manifest, place in self._manifests:
            with inputs.at(place):
                form = inputs.form_of(manifest, self._namespace, self._definitions)
                child = await self._child(Owner(self._namespace, ""), manifest, form)
                if child.key in seen:
                    raise InvalidInput(f"{child.key} is there twice. Remove one of the two.")
                seen.add(child.key)
                if inputs.is_render(manifest):
                    effects += await _afresh(
                        partial(self._of_render, {**manifest, "metadata": child.form["metadata"]})
                    )
                elif holder := await self._holder(await self._world.get(form["apiVersion"], child.key)):
                    edits.setdefault(key_of(holder), {})[child.key] = manifest
                else:
                    plain.append(child)
        for key, replacements in edits.items():
            effects += await _afresh(partial(self._of_edit, key, replacements))
        claims = await self._claims(plain)
        for child in plain:
            effects.append(await _afresh(partial(self._of_child, child, Memory(), claims)))
        return effects

    async def with_followers(self, effects: Sequence[Effect]) -> list[Effect]:
        """Adds the restarts of workloads that follow config which changes, wherever they are defined."""
        by_key: dict[Key, Effect] = {}
        for effect in effects:  # an object that moves, or is shared, has more than one
            if effect.key not in by_key or by_key[effect.key].action in (Action.UNCHANGED, Action.DROPPED):
                by_key[effect.key] = effect
        for config in effects:
            if config.key[:2] not in _CONFIG or config.action in _UNWRITTEN:
                continue
            for kind in _RESTARTABLE:
                for live in await self._world.list("apps/v1", kind, config.key.namespace):
                    own = by_key.get(key := key_of(live), Effect(key, Action.UNCHANGED))
                    if (
                        own.action is not Action.PRUNED
                        and not own.restarts
                        and follows(own.after or live, config)
                    ):
                        action = Action.RESTARTED if own.action is Action.UNCHANGED else own.action
                        by_key[key] = replace(
                            own, action=action, restarts=True, message=f"it follows {config.key}"
                        )
        return list(by_key.values())

    async def _of_render(self, manifest: Object) -> list[Effect]:
        key = key_of(manifest)
        stored = await self._world.get(names.API_VERSION, key)
        render = await self._world.admit(proposals.applied(manifest, stored), stored)
        changes = diff(proposals.settings(stored), proposals.settings(render)) if stored else []
        action = Action.CREATED if stored is None else Action.UPDATED if changes else Action.UNCHANGED
        children = await self._of_children(render, stored)
        dropped = await self._of_dropped(stored, {effect.key for effect in children}) if stored else []
        restraint = restraint_of(render)
        message = f"it is {restraint}, so its children change only once it enforces" if restraint else ""
        return [Effect(key, action, changes, message=message), *children, *dropped]

    async def _of_edit(self, key: Key, replacements: dict[Key, Object]) -> list[Effect]:
        if (stored := await self._world.get(names.API_VERSION, key)) is None:
            raise Failure(f"{key} was deleted meanwhile. Run this again.")
        render = await self._world.admit(proposals.edited(stored, replacements), stored)
        affected = set(replacements) | {
            (await self._child(owner_of(render), manifest, form)).key
            for manifest, form in items_of(render)
            if form not in (dig(stored, "spec", "normalized") or ())
        }
        return [effect for effect in await self._of_children(render, stored) if effect.key in affected]

    async def _of_children(self, render: Object, stored: Object | None) -> list[Effect]:
        owner = replace(owner_of(render), uid=dig(stored, "metadata", "uid") or "")
        children = [await self._child(owner, manifest, form) for manifest, form in items_of(render)]
        identity, inventory = identity_of(render, require_account=False), inventory_of(stored or {})
        claims = await self._claims(children)
        effects = []
        for child in children:
            if objection := identity.objection(child.key):
                effects.append(Effect(child.key, Action.BLOCKED, message=objection))
            elif child.policy.shared and (other := await self._other_enforcer(child, stored)):
                effects.append(Effect(child.key, Action.UNCHANGED, message=f"Render {other} enforces it"))
            else:
                memory = inventory[child.key].memory if child.key in inventory else Memory()
                effects.append(await _afresh(partial(self._of_child, child, memory, claims)))
        return effects

    async def _of_child(self, child: Child, memory: Memory, claims: Sequence[tuple[Key, Path]]) -> Effect:
        api_version, key = child.form["apiVersion"], child.key
        if await self._world.is_namespaced(api_version, key.kind) is None:
            if self._defines(key):
                return Effect(key, Action.CREATED)
            message = (
                f"the cluster serves no kind {key.kind} in {api_version}. Install its CRD, or correct it."
            )
            return Effect(key, Action.BLOCKED, message=message)
        live = await self._world.get(api_version, key)
        abandoned = child.owner.adopt and await self._holder(live) is None
        claimed = [path for target, path in claims if target == key]
        return await effect_on(
            self._world, child, live, Situation(memory=memory, claimed=claimed, abandoned=abandoned)
        )

    async def _of_dropped(self, stored: Object, wanted: set[Key]) -> list[Effect]:
        owner = owner_of(stored)
        earlier = [await self._child(owner, manifest, form) for manifest, form in items_of(stored)]
        entries = inventory_of(stored)
        entries |= {it.key: Entry(it.form["apiVersion"], it.key).listed_with(it.policy) for it in earlier}
        effects = []
        for key, entry in entries.items():
            if key not in wanted and (live := await self._world.get(entry.api_version, key)) is not None:
                others = any(listing.render != str(owner) for listing in await self._listings(live))
                step = decide_prune(
                    owner, live, listed_elsewhere=others, keep=entry.keep, shared=entry.shared
                )
                if isinstance(step, Delete):
                    effects.append(Effect(key, Action.PRUNED, before=live))
                elif lists(stored, live):
                    effects.append(Effect(key, Action.DROPPED, message="it is left in place"))
        return effects

    async def _child(self, owner: Owner, manifest: Object, form: Object) -> Child:
        namespaced = await self._world.is_namespaced(form["apiVersion"], form["kind"])
        if namespaced is None:
            namespaced = (
                is_namespaced(group_of(form["apiVersion"]), form["kind"], self._definitions) is not False
            )
        return child_of(owner, manifest, form, namespaced=namespaced)

    def _defines(self, key: Key) -> bool:
        return any(
            (dig(crd, "spec", "group"), dig(crd, "spec", "names", "kind")) == key[:2]
            for crd in self._definitions
        )

    async def _holder(self, live: Object | None) -> Object | None:
        if live is None or (key := marked_render(live)) is None:
            return None
        render = await self._world.get(names.API_VERSION, key)
        return render if render and lists(render, live) else None

    async def _claims(self, children: Sequence[Child]) -> list[tuple[Key, Path]]:
        claimants = [child.form for child in children]
        for namespace in {child.key.namespace for child in children if child.kind.template}:
            for api_version, kind in CLAIMANTS:
                claimants += await self._world.list(api_version, kind.name, namespace)
        return [claim for obj in claimants if (claims := kind_of(obj).claims) for claim in claims(obj)]

    async def _listings(self, obj: Object) -> list[Listing]:
        if not is_shared(obj):
            return []
        renders = await self._world.list(names.API_VERSION, names.RENDER_KIND, "")
        return [
            listing for render in renders for listing in listings_of(render) if listing.is_for(key_of(obj))
        ]

    async def _other_enforcer(self, child: Child, stored: Object | None) -> str | None:
        created = dig(stored, "metadata", "creationTimestamp") or "9"  # a new one is the youngest
        own = Listing(created, str(child.owner), child.key, active=True, permitted=True)
        first = enforcer([own, *await self._listings(child.form)], own.render)
        return None if first == own.render else first


async def _afresh(step: Callable[[], Awaitable[_Result]]) -> _Result:
    """Repeats a step whose object was written while it ran, as a status is during a rollout."""
    for _ in range(_ATTEMPTS):
        try:
            return await step()
        except Stale:
            continue
    raise Failure("an object keeps changing faster than it can be compared. See who writes it: trimtab loops")
