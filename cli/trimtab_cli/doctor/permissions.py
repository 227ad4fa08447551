"""The permissions without which a program cannot work, whatever options it was installed with."""

from collections.abc import Sequence
from typing import NamedTuple

from trimtab import names
from trimtab.kube import Client, Resource
from trimtab_cli.rbac.needs import groups_of

_ADMISSION = "admissionregistration.k8s.io"
_REVIEWS = Resource("authorization.k8s.io", "v1", "SubjectAccessReview", "subjectaccessreviews", False)


class Permission(NamedTuple):
    verb: str
    resource: str
    group: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        what = "/".join(filter(None, (self.resource, self.subresource)))
        return f"{self.verb} {'every kind' if what == '*' else what}"


def of_webhook(home: str) -> list[Permission]:
    return [
        Permission("watch", "workloaddefaults", names.GROUP),
        Permission("watch", "namespaces"),
        Permission("watch", "customresourcedefinitions", "apiextensions.k8s.io"),
        Permission("create", "events"),
        Permission("create", "secrets", namespace=home),
        Permission("update", "mutatingwebhookconfigurations", _ADMISSION, name=names.WEBHOOK_CONFIGURATION),
        Permission("create", "validatingadmissionpolicies", _ADMISSION),
    ]


def of_controller(home: str) -> list[Permission]:
    return [
        Permission("watch", "*", "*"),
        Permission("patch", "renders", names.GROUP),
        Permission("patch", "renders", names.GROUP, "status"),
        Permission("create", "events"),
        Permission("impersonate", "serviceaccounts"),
        Permission("update", "leases", "coordination.k8s.io", namespace=home),
    ]


async def lacking(client: Client, user: str, permissions: Sequence[Permission]) -> list[Permission]:
    missing = []
    for permission in permissions:
        spec = {"user": user, "groups": groups_of(user), "resourceAttributes": permission._asdict()}
        answer = await client.create(_REVIEWS, {"metadata": {}, "spec": spec})
        if not answer["status"]["allowed"]:
            missing.append(permission)
    return missing
