"""What applying some manifests would do."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from trimtab import names
from trimtab.child import drift
from trimtab.child.model import Child, Owner, child_of
from trimtab.errors import InvalidInput
from trimtab.fields.changes import diff
from trimtab.fields.objects import Key, Object, key_of
from trimtab.kinds import replaces_pods
from trimtab.kube import ApiError
from trimtab.manifests import Located
from trimtab.render.model import Render
from trimtab.render.status import Entry
from trimtab_cli import inputs
from trimtab_cli.diff import proposals
from trimtab_cli.diff.children import effects_on_children, stand_ins
from trimtab_cli.diff.effects import Action, Effect
from trimtab_cli.diff.followers import with_followers
from trimtab_cli.diff.plain import effect_on
from trimtab_cli.diff.survey import Survey
from trimtab_cli.diff.world import Stale, World
from trimtab_cli.output import Failure
from trimtab_controller.claims import Claims
from trimtab_controller.dry_run import DryRunCluster, Written
from trimtab_controller.forecast import StandIns, in_place_of

_ATTEMPTS = 10


async def direct_effects(world: World, manifests: Sequence[Located], namespace: str) -> list[Effect]:
    """The effects on the manifests' own objects, and on the children of the Renders among them."""
    await world.installation()  # first, for the kinds of workload that the chart adds
    return await _Comparison(world, manifests, namespace).effects()


async def compare(world: World, manifests: Sequence[Located], namespace: str) -> list[Effect]:
    """Those, and the effects on the workloads that they reach."""
    return await with_followers(world, await direct_effects(world, manifests, namespace))


class _Comparison:
    def __init__(self, world: World, manifests: Sequence[Located], namespace: str) -> None:
        self._world, self._manifests, self._namespace = world, manifests, namespace
        self._survey = Survey(world, inputs.definitions_in(manifests))
        self._written: Written = {}

    async def effects(self) -> list[Effect]:
        """A plain manifest of a Render's child is taken as an edit of that Render, since nothing else lasts."""
        effects: list[Effect] = []
        seen: set[Key] = set()
        edits: dict[Key, dict[Key, Object]] = {}
        plain, renders = [], []
        for manifest, place in self._manifests:
            with inputs.at(place):
                form = inputs.form_of(manifest, self._namespace, self._survey.definitions)
                namespaced = await self._survey.is_namespaced(form["apiVersion"], form["kind"])
                child = child_of(Owner(self._namespace, ""), manifest, form, namespaced=namespaced)
                if child.key in seen:
                    raise InvalidInput(f"{child.key} is there twice. Remove one of the two.")
                seen.add(child.key)
                if inputs.is_render(manifest):
                    renders.append(Located({**manifest, "metadata": child.form["metadata"]}, place))
                elif holder := await self._survey.holder(
                    await self._world.get(form["apiVersion"], child.key)
                ):
                    edits.setdefault(holder.key, {})[child.key] = manifest
                else:
                    plain.append(child)
        # Plain manifests go first, since a Render may need one, such as its CRD or its role.
        claims = await self._survey.claims(child.key for child in plain)
        for child in plain:
            claims.set_autoscaler(child.form)
        of_plain = [await self._of_plain(claims, child) for child in plain]
        for manifest, place in renders:
            with inputs.at(place):
                effects += await _retrying_stale(partial(self._of_render, manifest))
        for key, replacements in edits.items():
            effects += await _retrying_stale(partial(self._of_edit, key, replacements))
        return effects + of_plain

    async def _of_render(self, manifest: Object) -> list[Effect]:
        key = key_of(manifest)
        stored = await self._world.get(names.API_VERSION, key)
        admitted = await self._world.admit(proposals.applied(manifest, stored), stored)
        changes = diff(proposals.settings(stored), proposals.settings(admitted)) if stored else []
        action = Action.CREATED if stored is None else Action.UPDATED if changes else Action.UNCHANGED
        render, children = await self._of_children(manifest, admitted, stored)
        restraint = render.restraint(datetime.now(UTC))
        message = f"it is {restraint}, so its children change only once it enforces" if restraint else ""
        message = render.problem if render.helm_release and render.problem else message
        return [Effect(key, action, changes, message=message), *children]

    async def _of_edit(self, key: Key, replacements: dict[Key, Object]) -> list[Effect]:
        if (stored := await self._world.get(names.API_VERSION, key)) is None:
            raise Failure(f"{key} was deleted meanwhile. Run this again.")
        sent, before = proposals.edited(stored, replacements), await self._survey.parse(stored)
        after, children = await self._of_children(sent, await self._world.admit(sent, stored), stored)
        affected = {
            *replacements,
            *(key for key, it in after.items.items() if it.form != before.items[key].form),
        }
        return [effect for effect in children if effect.key in affected]

    async def _of_children(
        self, sent: Object, admitted: Object, stored: Object | None
    ) -> tuple[Render, Sequence[Effect]]:
        render = await self._survey.parse(in_place_of(stored, admitted))
        if render.helm_release:
            return await self._world.effects_on_release(render)
        earlier = await self._survey.parse(stored) if stored else None
        listings = [*map(Entry.of, render.items.values()), *render.status.entries.values()]
        renders_in = "" if any(each.shared for each in listings) else render.owner.namespace
        claims = await self._survey.claims(render.items, renders_in)
        claims.set_render(render.name, None)  # as it is stored
        cluster = DryRunCluster(self._world.cluster, self._written)
        keyring = await stand_ins(cluster, sent, admitted, earlier)
        effects = await effects_on_children(cluster, render, earlier, claims, keyring)
        return render, [await self._with_handover(it, render, claims) for it in effects]

    async def _with_handover(self, effect: Effect, render: Render, claims: Claims) -> Effect:
        """A shared child that its enforcer drops gets the form of the next Render, which may differ."""
        key = effect.key
        if effect.action is not Action.DROPPED or effect.is_held or claims.enforcer(render, key):
            return effect
        if (listing := claims.oldest_other(render, key)) is None:
            return effect
        namespace, _, name = listing.render.partition("/")
        stored = await self._world.get(names.API_VERSION, render.key._replace(namespace=namespace, name=name))
        if stored is None:
            return effect
        heir = await self._survey.parse(stored)
        item, entry = heir.items.get(key), heir.status.entries.get(key)
        if not (item and entry and entry.state is names.State.DEFERRED):
            return effect
        live, restarts = await self._world.get(item.api_version, key), effect.restarts
        if live and not heir.restraint(datetime.now(UTC)):
            body = drift.compare(item.child(heir.owner, StandIns()), live, last_sync=entry.last_sync).body
            restarts = restarts or replaces_pods(live, body)
        return replace(effect, restarts=restarts).saying(
            f"Render {heir.name} then enforces its own form, which differs"
        )

    async def _of_plain(self, claims: Claims, child: Child) -> Effect:
        try:
            unserved = await self._survey.unserved(child)
            return unserved or await effect_on(
                self._world.cluster, self._written, child, claims.scaled(child.key)
            )
        except ApiError as error:
            if error.status != 409:
                raise
            raise Failure(
                f"{child.key} keeps changing faster than it can be compared. See: trimtab loops"
            ) from None


async def _retrying_stale(step: Callable[[], Awaitable[list[Effect]]]) -> list[Effect]:
    """Repeats a step whose Render was written while it ran, as its status is during a rollout."""
    for _ in range(_ATTEMPTS):
        with suppress(Stale):
            return await step()
    raise Failure("a Render keeps changing faster than it can be compared. See who writes it: trimtab loops")
