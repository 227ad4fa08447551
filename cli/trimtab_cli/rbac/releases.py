"""The permissions that following a Helm release takes. Only the cluster knows what the release holds."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from trimtab.admission import admit_render
from trimtab.fields.objects import Object
from trimtab.kube import ApiError, Client, UnknownKind
from trimtab.render.identity import identity_of
from trimtab.render.item import Item
from trimtab.render.model import Render, parse_render
from trimtab_cli import helm_releases
from trimtab_cli.diff.in_cluster import UsersCluster
from trimtab_cli.output import Failure, note
from trimtab_cli.rbac.grants import Account, plural_of
from trimtab_cli.rbac.needs import Permission, to_grant
from trimtab_cli.targets import followers_of

_VERBS = ("create", "get", "patch", "update")  # only Helm deletes


async def with_releases(
    client: Client,
    *,
    renders: Sequence[Render],
    release: str | None,
    namespace: str | None,
    account: str | None,
) -> tuple[list[Render], dict[Account, list[Permission]]]:
    """The Renders, with one for `release` if that is named, and what their releases ask of each account."""
    if release:
        renders = [*renders, await _follower(client, release, namespace or client.namespace, account)]
    needed: dict[Account, list[Permission]] = {}
    for render in (it for it in renders if it.helm_release):
        if problem := identity_of(render).unusable:
            raise Failure(problem)
        needed.setdefault(Account.of(render), []).extend(await _to_follow(client, render))
    return list(renders), needed


async def _follower(client: Client, release: str, namespace: str, account: str | None) -> Render:
    """If a Render follows the release already, with that one's account and without what it ignores."""
    spec: Object = {}
    with suppress(ApiError):  # Trimtab may not be installed yet, and granting rights takes none over Renders
        if followers := await followers_of(client, namespace, release):
            spec = helm_releases.lasting_settings(followers[0])
    spec["serviceAccountName"] = account or spec.get("serviceAccountName") or f"{release}-follower"
    return parse_render(admit_render(helm_releases.follower(release, namespace, spec)).object)


async def _to_follow(client: Client, render: Render) -> list[Permission]:
    reading = await helm_releases.read(client, UsersCluster(client), render, helm_releases.AS_THE_USER)
    if reading.stored is None or reading.render.problem:
        raise Failure(reading.render.problem)
    # Each revision has a record of its own, so no list of names would outlast an upgrade.
    needed = [Permission(render.owner.namespace, "", reading.stored.resource.plural, "get")]
    for item in (it for it in reading.render.items.values() if not (it.is_never_run or it.problem)):
        try:
            plural = (await client.resource(item.api_version, item.key.kind)).plural
        except UnknownKind:
            plural = plural_of(*item.key[:2])[0]
        needed += _on_kind(item, plural)
    if any(it.verb == "escalate" for it in needed):
        note(
            "warning: a role of the release aggregates, which takes escalate: the account can give itself any right."
        )
    return needed


def _on_kind(item: Item, plural: str) -> Iterator[Permission]:
    """For any name, so that they hold for an object that an upgrade adds."""
    yield from (Permission(item.key.namespace, item.key.group, plural, verb) for verb in _VERBS)
    yield from to_grant(item.key, item.form)
