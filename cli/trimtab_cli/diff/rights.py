"""What a Render's identity may not do. Dry runs are sent as the user, so they cannot tell."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from trimtab.fields.objects import Key, Object, dig, key_of
from trimtab.normal.custom import definition_of
from trimtab_cli.diff.effects import Action, Effect
from trimtab_cli.diff.world import World
from trimtab_cli.rbac import needs
from trimtab_cli.rbac.needs import Permission, groups_of

_VERBS = {
    Action.CREATED: ("create", "get"),
    Action.UPDATED: ("get", "update"),
    Action.ADOPTED: ("get", "update"),
    Action.RECREATED: ("get", "delete", "create"),
    Action.PRUNED: ("get", "delete"),
    Action.UNCHANGED: ("get",),
}
_RBAC_VERSION = f"{needs.RBAC}/v1"


class Rights:
    def __init__(self, world: World, definitions: Sequence[Object]) -> None:
        self._world, self._definitions = world, definitions
        self._coming: dict[Key, Object] = {}
        self._granted: dict[str, list[Permission]] = {}

    def expect(self, key: Key, form: Object) -> None:
        """A role or a binding that is applied along with the rest counts as if it were there."""
        if key[:2] in (*needs.ROLES, *needs.BINDINGS):
            self._coming[key] = form
            self._granted.clear()

    async def checked(self, user: str, api_version: str, effect: Effect) -> Effect:
        """The effect on a child, or that it is blocked."""
        key, verbs = effect.key, _VERBS.get(effect.action, ())
        if not verbs or (plural := await self._plural(api_version, key)) is None:
            return effect
        lacking = await self._first_lacking(user, needs.on_child(key, plural, verbs))
        if not lacking and effect.after and effect.action is not Action.UNCHANGED:
            lacking = await self._escalation(user, effect, effect.after)
        if not lacking:
            if effect.after:
                self.expect(key, effect.after)
            return effect
        message = f"{user} may not {lacking}. See what the Render needs with: trimtab rbac -f FILE"
        if effect.action is Action.PRUNED:
            message = f"it is not pruned: {user} may not {lacking}."
        return replace(effect, action=Action.BLOCKED, restarts=False, message=message)

    async def _plural(self, api_version: str, key: Key) -> str | None:
        defined = dig(definition_of(key.group, key.kind, self._definitions), "spec", "names", "plural")
        return await self._world.plural(api_version, key.kind) or defined

    async def _escalation(self, user: str, effect: Effect, form: Object) -> Permission | None:
        """Nobody grants what they do not hold, unless they may `escalate` or `bind`."""
        key, role = effect.key, form
        if key[:2] in needs.ROLES:
            waiver = needs.to_escalate(
                key, key.name if effect.action in (Action.UPDATED, Action.ADOPTED) else ""
            )
        elif key[:2] in needs.BINDINGS:
            waiver = needs.to_bind(key, form)
        else:
            return None
        if not await self._first_lacking(user, [waiver]):
            return None
        if key[:2] in needs.BINDINGS:
            role = await self._role(needs.role_of(key, form)) or {}
        lacking = await self._first_lacking(user, needs.granted_by(role, key.namespace))
        return waiver if lacking and key[:2] in needs.BINDINGS else lacking

    async def _first_lacking(self, user: str, needed: Iterable[Permission]) -> Permission | None:
        for permission in needed:
            # The answer for any name serves all the children of a kind.
            for asked in dict.fromkeys([permission._replace(name=""), permission]):
                if await self._world.allows(user, asked) is not False:
                    break
            else:
                if not any(needs.covers(held, permission) for held in await self._about_to_hold(user)):
                    return permission
        return None

    async def _about_to_hold(self, user: str) -> list[Permission]:
        if user not in self._granted:
            held: list[Permission] = []
            for key, binding in self._coming.items():
                if key[:2] in needs.BINDINGS and _binds(key, binding, user):
                    held += needs.granted_by(
                        await self._role(needs.role_of(key, binding)) or {}, key.namespace
                    )
            self._granted[user] = held
        return self._granted[user]

    async def _role(self, key: Key) -> Object | None:
        if key in self._coming or key[:2] not in needs.ROLES:
            return self._coming.get(key)
        listed = await self._world.list(_RBAC_VERSION, key.kind, key.namespace)
        return next((role for role in listed if key_of(role) == key), None)


def _binds(key: Key, binding: Object, user: str) -> bool:
    for subject in binding.get("subjects") or ():
        kind, name = subject.get("kind"), subject.get("name")
        if kind == "ServiceAccount":
            name = f"system:serviceaccount:{subject.get('namespace') or key.namespace}:{name}"
        if name in (groups_of(user) if kind == "Group" else [user]):
            return True
    return False
