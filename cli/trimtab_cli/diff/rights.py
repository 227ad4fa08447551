"""What a Render's identity may not do. Dry runs are sent as the user, so they cannot tell."""

from collections.abc import Iterable

from trimtab.fields.objects import Key, Object, key_of
from trimtab.kube import ApiError, Client, Resource
from trimtab_cli.output import note
from trimtab_cli.rbac import needs
from trimtab_cli.rbac.needs import Permission, groups_of
from trimtab_cli.rbac.reviews import Reviews
from trimtab_controller.cluster import Cluster
from trimtab_controller.dry_run import FORESEEN

_RBAC_VERSION = f"{needs.RBAC}/v1"


class Rights:
    def __init__(self, client: Client, cluster: Cluster) -> None:
        self._reviews, self._cluster = Reviews(client), cluster
        self._coming: dict[Key, Object] = {}
        self._granted: dict[str, list[Permission]] = {}
        self._unreviewed: set[str] = set()

    def expect(self, key: Key, form: Object) -> None:
        """A role or a binding that is applied along with the rest counts as if it were there."""
        if key[:2] in (*needs.ROLES, *needs.BINDINGS):
            self._coming[key] = form
            self._granted.clear()

    async def check(
        self, user: str, verb: str, resource: Resource, key: Key, body: Object | None = None
    ) -> None:
        """Raises what the API server would answer this user. With no user, it checks nothing."""
        if not user:
            return
        lacking = await self._first_lacking(user, needs.on_child(key, resource.plural, [verb]))
        if lacking := lacking or (await self._escalation(user, verb, key, body) if body else None):
            where = f'in the namespace "{lacking.namespace}"' if lacking.namespace else "at the cluster scope"
            what = f'resource "{lacking.resource}" in API group "{lacking.group}"'
            message = f'User "{user}" cannot {lacking.verb.replace("*", "use")} {what} {where}'
            raise ApiError(f"{verb} {key}", 403, FORESEEN, message, about=key.name)

    async def _escalation(self, user: str, verb: str, key: Key, form: Object) -> Permission | None:
        """Nobody grants what they do not hold, unless they may `escalate` or `bind`."""
        role = form
        if key[:2] in needs.ROLES:
            waiver = needs.to_escalate(key, key.name if verb == "update" else "")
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

    async def _allows(self, user: str, permission: Permission) -> bool | None:
        answer = await self._reviews.allows(user, permission)
        if answer is None and user not in self._unreviewed:
            self._unreviewed.add(user)
            where = f"in namespace {permission.namespace}" if permission.namespace else "cluster-wide"
            note(
                f"warning: you may not ask what {user} may do {where}, so a right that it lacks is not foreseen."
            )
        return answer

    async def _first_lacking(self, user: str, needed: Iterable[Permission]) -> Permission | None:
        for permission in needed:
            # The answer for any name serves all the children of a kind.
            for asked in dict.fromkeys([permission._replace(name=""), permission]):
                if await self._allows(user, asked) is not False:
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
        listed = await self._cluster.list(
            await self._cluster.resource(_RBAC_VERSION, key.kind), key.namespace
        )
        return next((role for role in listed if key_of(role) == key), None)


def _binds(key: Key, binding: Object, user: str) -> bool:
    for subject in binding.get("subjects") or ():
        kind, name = subject.get("kind"), subject.get("name")
        if kind == "ServiceAccount":
            name = f"system:serviceaccount:{subject.get('namespace') or key.namespace}:{name}"
        if name in (groups_of(user) if kind == "Group" else [user]):
            return True
    return False
