"""ServiceAccounts and RBAC."""

import re

from trimtab.fields.objects import Object, clone
from trimtab.kinds.fields import each, fill, fixed
from trimtab.kinds.kind import Kind, Stage

_RBAC = "rbac.authorization.k8s.io"


def _default_service_account(obj: Object) -> None:
    if "secrets" in obj:
        obj["secrets"] = [{"name": entry["name"]} if "name" in entry else {} for entry in obj["secrets"]]


def _service_account_allocated(body: Object, live: Object) -> None:
    """Keeps the token Secrets of old clusters and OpenShift's registry Secrets, which are known by name."""
    # The server shortens a generated name's prefix to 58 characters.
    prefixes = (f"{live['metadata']['name']}-{purpose}-"[:58] for purpose in ("token", "dockercfg"))
    generated = re.compile(f"({'|'.join(map(re.escape, prefixes))})[a-z0-9]{{5}}")
    for field in ("secrets", "imagePullSecrets"):
        for index, entry in enumerate(live.get(field) or ()):
            if generated.fullmatch(entry.get("name", "")) and entry not in body.get(field, ()):
                body.setdefault(field, []).insert(index, dict(entry))


def _cluster_role_allocated(body: Object, live: Object) -> None:
    # The aggregation controller overwrites whatever rules the author gave.
    if "aggregationRule" in body:
        body.pop("rules", None)
        if live.get("rules"):
            body["rules"] = clone(live["rules"])


def _default_binding(obj: Object) -> None:
    fill(obj["roleRef"], apiGroup=_RBAC)
    for subject in each(obj, "subjects"):
        if subject["kind"] in ("User", "Group"):
            fill(subject, apiGroup=_RBAC)


KINDS = (
    Kind(
        group="",
        name="ServiceAccount",
        stage=Stage.IDENTITY,
        defaults=_default_service_account,
        allocated=_service_account_allocated,
    ),
    Kind(group=_RBAC, name="Role", stage=Stage.IDENTITY, grants_access=True),
    Kind(
        group=_RBAC,
        name="ClusterRole",
        stage=Stage.IDENTITY,
        allocated=_cluster_role_allocated,
        grants_access=True,
    ),
    *(
        Kind(
            group=_RBAC,
            name=name,
            stage=Stage.BINDING,
            defaults=_default_binding,
            immutable=fixed("roleRef"),
            grants_access=True,
        )
        for name in ("RoleBinding", "ClusterRoleBinding")
    ),
)
