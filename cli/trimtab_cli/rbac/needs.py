"""The permissions that writing one child takes."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

from trimtab.child.policy import policy_of
from trimtab.fields.objects import Key, Object
from trimtab.kinds import claim_templates
from trimtab.names import UpdatePolicy
from trimtab.render.item import run_on_of

RBAC = "rbac.authorization.k8s.io"
ROLES = ((RBAC, "Role"), (RBAC, "ClusterRole"))
BINDINGS = ((RBAC, "RoleBinding"), (RBAC, "ClusterRoleBinding"))


class Permission(NamedTuple):
    namespace: str
    """Empty for the whole cluster."""
    group: str
    resource: str
    """A plural, perhaps with `/SUBRESOURCE`, or the path of a URL."""
    verb: str
    name: str = ""
    """Empty for any."""
    is_url: bool = False

    def __str__(self) -> str:
        what = ".".join(filter(None, (self.resource, self.group)))
        return f"{self.verb} {what}" + (f" in namespace {self.namespace}" if self.namespace else "")


def on_child(key: Key, plural: str, verbs: Iterable[str]) -> list[Permission]:
    """A create has no name yet when it is authorized, and some dry runs use another."""
    return [
        Permission(key.namespace, key.group, plural, it, "" if it == "create" else key.name) for it in verbs
    ]


def to_keep(key: Key, plural: str, manifest: Object) -> list[Permission]:
    """All that its creation, repair and removal can take."""
    policy = policy_of(manifest)
    recreates = policy.update in (UpdatePolicy.RECREATE, UpdatePolicy.RECREATE_IF_IMMUTABLE)
    deletes = policy.prune or policy.confirms_prune or recreates or bool(run_on_of(manifest))
    needed = on_child(key, plural, ["create", "get", "update", "patch"])
    if deletes:
        needed += on_child(key, plural, ["delete"])
    if recreates and claim_templates.sizes_of(manifest):
        # A template can grow only by a recreate. Its claims' names depend on the replicas, so this names none.
        needed += (Permission(key.namespace, "", "persistentvolumeclaims", it) for it in ("get", "update"))
    return needed + to_grant(key, manifest)


def to_grant(key: Key, manifest: Object) -> list[Permission]:
    """What writing a role or a binding takes besides: nobody grants what they do not hold."""
    needed = []
    if key[:2] in BINDINGS:
        needed.append(to_bind(key, manifest))
    elif key[:2] in ROLES:
        # Holding a role's own rules is less than `escalate`, which allows any. Only that allows aggregation.
        needed += (
            [to_escalate(key)] if manifest.get("aggregationRule") else granted_by(manifest, key.namespace)
        )
    return needed


def role_of(key: Key, binding: Object) -> Key:
    reference = binding.get("roleRef") or {}
    kind = reference.get("kind") or ""
    return Key(RBAC, kind, key.namespace if kind == "Role" else "", reference.get("name") or "")


def to_bind(key: Key, binding: Object) -> Permission:
    role = role_of(key, binding)
    return Permission(key.namespace, RBAC, f"{role.kind.lower()}s", "bind", role.name)


def to_escalate(role: Key, name: str = "") -> Permission:
    return Permission(role.namespace, RBAC, f"{role.kind.lower()}s", "escalate", name)


def granted_by(role: Object, namespace: str) -> Iterator[Permission]:
    """What a role allows where it is bound."""
    for rule in role.get("rules") or ():
        groups, resources, verbs = (rule.get(field) or () for field in ("apiGroups", "resources", "verbs"))
        for group, resource, verb, name in product(
            groups, resources, verbs, rule.get("resourceNames") or [""]
        ):
            yield Permission(namespace, group, resource, verb, name)
        for url, verb in product(() if namespace else rule.get("nonResourceURLs") or (), verbs):
            yield Permission("", "", url, verb, is_url=True)


def covers(held: Permission, needed: Permission) -> bool:
    if held.is_url or needed.is_url:
        is_prefix = held.resource.endswith("*") and needed.resource.startswith(held.resource[:-1])
        is_alike = held.is_url == needed.is_url and (is_prefix or held.resource == needed.resource)
    else:
        is_alike = held.resource in ("*", needed.resource, f"*/{needed.resource.partition('/')[2]}")
    return (
        is_alike
        and held.namespace in ("", needed.namespace)
        and held.group in ("*", needed.group)
        and held.verb in ("*", needed.verb)
        and held.name in ("", needed.name)
    )


def groups_of(user: str) -> list[str]:
    """Those that the API server gives a user who is impersonated."""
    if user.startswith("system:serviceaccount:"):
        return [
            "system:authenticated",
            "system:serviceaccounts",
            f"system:serviceaccounts:{user.split(':')[2]}",
        ]
    return ["system:authenticated"]
