"""What a comparison asks about the place that the manifests would go to, each thing once."""

from collections.abc import Iterable, Sequence

from trimtab import names
from trimtab.child.model import Child
from trimtab.fields.objects import Key, Object, dig, group_of, key_of
from trimtab.kinds import CLAIMANTS
from trimtab.normal import is_namespaced
from trimtab.render.model import Render, marked_render, parse_render, rescoped
from trimtab_cli.diff.effects import Action, Effect
from trimtab_cli.diff.world import World
from trimtab_controller.claims import Claims


class Survey:
    def __init__(self, world: World, definitions: Sequence[Object]) -> None:
        self.world, self.definitions = world, definitions
        self._holders: dict[Key, Render | None] = {}

    async def is_namespaced(self, api_version: str, kind: str) -> bool:
        namespaced = await self.world.is_namespaced(api_version, kind)
        if namespaced is None:
            return is_namespaced(group_of(api_version), kind, self.definitions) is not False
        return namespaced

    async def parse(self, obj: Object) -> Render:
        render = parse_render(obj)
        kinds = {(item.api_version, item.key.kind) for item in render.items.values()}
        kinds |= {(entry.api_version, entry.key.kind) for _, entry in render.dropped}
        return rescoped(render, {(group_of(it[0]), it[1]): await self.is_namespaced(*it) for it in kinds})

    async def holder(self, live: Object | None) -> Render | None:
        """The Render that an object's mark names, if that lists it."""
        if live is None or (key := marked_render(live)) is None:
            return None
        if key not in self._holders:
            stored = await self.world.get(names.API_VERSION, key)
            self._holders[key] = await self.parse(stored) if stored else None
        render = self._holders[key]
        return render if render and render.lists(key_of(live)) else None

    async def unserved(self, child: Child) -> Effect | None:
        """The effect of an object whose kind is not served."""
        api_version, key = child.form["apiVersion"], child.key
        if await self.world.is_namespaced(api_version, key.kind) is not None:
            return None
        if any(
            (dig(it, "spec", "group"), dig(it, "spec", "names", "kind")) == key[:2] for it in self.definitions
        ):
            return Effect(key, Action.CREATED)
        message = f"the cluster serves no kind {key.kind} in {api_version}. Install its CRD, or correct it."
        return Effect(key, Action.BLOCKED, message=message)

    async def claims(self, keys: Iterable[Key], renders_in: str | None = None) -> Claims:
        """The autoscalers around these objects, and the Renders of a namespace, or with "" of all."""
        claims = Claims()
        for namespace in {key.namespace for key in keys if key.namespace and key.group}:
            for api_version, kind in CLAIMANTS:
                for autoscaler in await self.world.list(api_version, kind.name, namespace):
                    claims.set_autoscaler(autoscaler)
        if renders_in is not None:
            for obj in await self.world.list(names.API_VERSION, names.RENDER_KIND, renders_in):
                render = parse_render(obj)
                claims.set_render(render.name, render)
        return claims
