"""What applying some manifests would do."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial

from trimtab import names
from trimtab.child.model import Child, Owner, child_of
from trimtab.child.steps import Situation
from trimtab.errors import InvalidInput
from trimtab.fields.changes import diff
from trimtab.fields.objects import Key, Object, key_of
from trimtab.manifests import Located
from trimtab.render.claims import Claims
from trimtab.render.inventory import Entry
from trimtab.render.model import Render
from trimtab_cli import inputs
from trimtab_cli.diff import proposals
from trimtab_cli.diff.children import effect_on
from trimtab_cli.diff.effects import Action, Effect
from trimtab_cli.diff.rehearsal import Rehearsal
from trimtab_cli.diff.survey import Survey, afresh
from trimtab_cli.diff.world import World
from trimtab_cli.output import Failure


class RenderDiff:
    def __init__(self, world: World, manifests: Sequence[Located], namespace: str) -> None:
        self._world, self._manifests, self._namespace = world, manifests, namespace
        self._survey = Survey(world, inputs.definitions_in(manifests))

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
                    self._survey.rights.expect(child.key, child.form)
        for manifest, place in renders:
            with inputs.at(place):
                effects += await afresh(self._of_render, manifest)
        for key, replacements in edits.items():
            effects += await afresh(partial(self._of_edit, key), replacements)
        claims = await self._survey.claims(child.key for child in plain)
        for child in plain:
            claims.set_autoscaler(child.form)
        return effects + [await afresh(partial(self._of_plain, claims), child) for child in plain]

    async def _of_render(self, manifest: Object) -> list[Effect]:
        key = key_of(manifest)
        stored = await self._world.get(names.API_VERSION, key)
        admitted = await self._world.admit(proposals.applied(manifest, stored), stored)
        changes = diff(proposals.settings(stored), proposals.settings(admitted)) if stored else []
        action = Action.CREATED if stored is None else Action.UPDATED if changes else Action.UNCHANGED
        render = await self._survey.parse(proposals.in_place_of(stored, admitted))
        restraint = render.restraint(datetime.now(UTC))
        message = f"it is {restraint}, so its children change only once it enforces" if restraint else ""
        return [Effect(key, action, changes, message=message), *await self._of_children(render)]

    async def _of_edit(self, key: Key, replacements: dict[Key, Object]) -> list[Effect]:
        if (stored := await self._world.get(names.API_VERSION, key)) is None:
            raise Failure(f"{key} was deleted meanwhile. Run this again.")
        admitted = await self._world.admit(proposals.edited(stored, replacements), stored)
        before, after = (
            await self._survey.parse(stored),
            await self._survey.parse(proposals.in_place_of(stored, admitted)),
        )
        affected = {
            *replacements,
            *(key for key, item in after.items.items() if item.form != before.items[key].form),
        }
        return [effect for effect in await self._of_children(after) if effect.key in affected]

    async def _of_children(self, render: Render) -> list[Effect]:
        listings = [
            *map(Entry.of, render.items.values()),
            *render.status.entries.values(),
            *(it for _, it in render.dropped),
        ]
        renders_in = "" if any(each.shared for each in listings) else render.owner.namespace
        claims = await self._survey.claims(render.items, renders_in)
        claims.set_render(render.name, None)  # as it is stored
        return await Rehearsal(self._survey, render, claims).effects()

    async def _of_plain(self, claims: Claims, child: Child) -> Effect:
        live = await self._world.get(child.form["apiVersion"], child.key)
        situation = Situation(claimed=claims.scaled(child.key))
        return await self._survey.unserved(child) or await effect_on(self._world, child, live, situation)
