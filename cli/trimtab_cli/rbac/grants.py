"""The least ServiceAccount, roles and bindings for some Renders, worked out with no cluster."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from trimtab import names
from trimtab.fields.objects import Key, Object, dig
from trimtab.normal import is_namespaced
from trimtab.normal.custom import definition_of
from trimtab.render.item import Item
from trimtab.render.model import Render
from trimtab_cli.rbac.needs import RBAC, Permission, to_keep

_IRREGULAR = {
    ("", "Endpoints"): "endpoints",
    (names.GROUP, names.RENDER_KIND): "renders",
    (names.GROUP, names.WORKLOAD_DEFAULTS_KIND): "workloaddefaults",
}


class Account(NamedTuple):
    namespace: str
    name: str

    @classmethod
    def of(cls, render: Render) -> "Account":
        """The account that a Render names, or else the one to suggest.

        For a Helm release that is not the release's name, which most charts give to their pods' account.
        """
        unnamed = f"{render.owner.name}-follower" if render.helm_release else render.owner.name
        return cls(render.owner.namespace, render.service_account or unnamed)


class Grants(NamedTuple):
    manifests: list[Object]
    warnings: list[str]


def grants(
    account: Account,
    items: Sequence[Item],
    definitions: Sequence[Object],
    *,
    by_name: bool,
    also: Iterable[Permission] = (),
) -> Grants:
    """`items` are the children of all the Renders that are written as this account."""
    warnings, needed = [], set(also)
    for item in (item for item in items if not item.is_never_run):
        plural, is_certain = plural_of(item.key.group, item.key.kind, definitions)
        if not is_certain:
            warnings.append(
                f"{item.key.kind} is taken to have namespaces and the plural {plural}. "
                "To be sure, add its CustomResourceDefinition with another -f."
            )
        permissions = to_keep(item.key, plural, item.form)
        own = (item.key.namespace, item.key.group, plural)
        needed |= {
            it._replace(name="") if not by_name and it[:3] == own and it.name == item.key.name else it
            for it in permissions
        }
        if dig(item.form, "aggregationRule") and item.key.group == RBAC:
            warnings.append(
                f"{item.key} aggregates, which takes escalate: the account can give itself any right."
            )

    listed = {item.key for item in items}
    to_be_created = {key.name for key in listed if key[:2] == ("", "Namespace")} - {account.namespace}
    for namespace in sorted(to_be_created & {it.namespace for it in needed}):
        warnings.append(
            f"the Render creates namespace {namespace}, so no Role can be there first, and the rights for it are "
            "granted in every namespace. To narrow them, create that namespace by other means."
        )
    by_namespace: dict[str, set[Permission]] = defaultdict(set)
    for permission in needed:
        by_namespace["" if permission.namespace in to_be_created else permission.namespace].add(permission)

    # One that the Render lists is the Render's to create.
    is_listed = Key("", "ServiceAccount", *account) in listed
    metadata = {"name": account.name, "namespace": account.namespace}
    own_account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}
    manifests: list[Object] = [] if is_listed else [own_account]
    for namespace, held in sorted(by_namespace.items()):
        manifests += _role_and_binding(account, namespace, held)
    return Grants(manifests, list(dict.fromkeys(warnings)))


def plural_of(group: str, kind: str, definitions: Sequence[Object] = ()) -> tuple[str, bool]:
    """A kind's plural, and whether that is certain. A guess follows the rule of the built-in kinds."""
    defined = dig(definition_of(group, kind, definitions), "spec", "names", "plural")
    if known := _IRREGULAR.get((group, kind)) or defined:
        return str(known), True
    word = kind.lower()
    if word.endswith("y") and word[-2:-1] not in "aeiou":
        plural = f"{word[:-1]}ies"
    else:
        plural = word + ("es" if word.endswith(("s", "x", "ch", "sh")) else "s")
    return plural, is_namespaced(group, kind) is not None


def _role_and_binding(account: Account, namespace: str, held: Iterable[Permission]) -> list[Object]:
    kind, name = "Role" if namespace else "ClusterRole", f"trimtab:{account.namespace}:{account.name}"
    head = {"apiVersion": f"{RBAC}/v1", "kind": kind}
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    subject = {"kind": "ServiceAccount", "name": account.name, "namespace": account.namespace}
    reference = {"apiGroup": RBAC, "kind": kind, "name": name}
    return [
        {**head, "metadata": metadata, "rules": list(_rules(held))},
        {
            **head,
            "kind": f"{kind}Binding",
            "metadata": {**metadata},
            "roleRef": reference,
            "subjects": [subject],
        },
    ]


def _rules(held: Iterable[Permission]) -> Iterator[Object]:
    """One for the verbs on a resource that cover the same names."""
    covered: dict[tuple[bool, str, str, str], set[str]] = defaultdict(set)
    for it in held:
        covered[it.is_url, it.group, it.resource, it.verb].add(it.name)
    verbs: dict[tuple[bool, str, str, tuple[str, ...]], list[str]] = defaultdict(list)
    for (is_url, group, resource, verb), named in sorted(covered.items()):
        verbs[is_url, group, resource, () if "" in named else tuple(sorted(named))].append(verb)
    for (is_url, group, resource, only), allowed in sorted(verbs.items()):
        about = {"nonResourceURLs": [resource]} if is_url else {"apiGroups": [group], "resources": [resource]}
        yield about | ({"resourceNames": list(only)} if only else {}) | {"verbs": allowed}
