"""Asking a cluster what another user may do, in whichever way the one who asks is allowed to."""

from trimtab.fields.objects import Object
from trimtab.kube import ApiError, Client, Resource
from trimtab_cli.rbac.needs import Permission, groups_of

_GROUP = "authorization.k8s.io"
_ANYWHERE = Resource(_GROUP, "v1", "SubjectAccessReview", "subjectaccessreviews", False)  # a cluster admin
_LOCAL = Resource(_GROUP, "v1", "LocalSubjectAccessReview", "localsubjectaccessreviews", True)  # `admin`
_SELF = Resource(_GROUP, "v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews", False)  # `edit`, as it


class Reviews:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._answers: dict[tuple[str, Permission], bool | None] = {}
        self._refused: set[tuple[Resource, str]] = set()

    async def allows(self, user: str, permission: Permission) -> bool | None:
        """None if the cluster will not tell."""
        if (user, permission) not in self._answers:
            self._answers[user, permission] = await self._ask(user, permission)
        return self._answers[user, permission]

    async def _ask(self, user: str, permission: Permission) -> bool | None:
        question, namespace = _attributes(permission), permission.namespace
        about = {"user": user, "groups": groups_of(user), **question}
        ways = [
            (_ANYWHERE, "", self._client, {"metadata": {}, "spec": about}),
            (_LOCAL, namespace, self._client, {"metadata": {"namespace": namespace}, "spec": about}),
            (_SELF, user, self._client.acting_as(user), {"metadata": {}, "spec": question}),
        ]
        for resource, scope, client, body in ways:
            if (resource, scope) in self._refused or (resource.namespaced and not namespace):
                continue
            try:
                return bool((await client.create(resource, body))["status"]["allowed"])
            except ApiError as error:
                if error.status != 403:
                    raise
                self._refused.add((resource, scope))
        return None


def _attributes(permission: Permission) -> Object:
    if permission.is_url:
        return {"nonResourceAttributes": {"path": permission.resource, "verb": permission.verb}}
    resource, _, subresource = permission.resource.partition("/")
    named = {field: getattr(permission, field) for field in ("namespace", "group", "verb", "name")}
    return {"resourceAttributes": {**named, "resource": resource, "subresource": subresource}}
