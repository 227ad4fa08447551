"""Where the API server keeps each kind."""

from dataclasses import dataclass, field
from urllib.parse import quote

from trimtab import names
from trimtab.kube.errors import ApiError


@dataclass(frozen=True, slots=True)
class Resource:
    group: str
    version: str
    kind: str
    plural: str
    namespaced: bool
    short_names: tuple[str, ...] = field(default=(), compare=False)

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    def collection_path(self, namespace: str = "") -> str:
        """With no namespace, the objects of all namespaces."""
        root = f"/apis/{self.group}/{self.version}" if self.group else f"/api/{self.version}"
        if self.namespaced and namespace:
            return f"{root}/namespaces/{self._segment('namespace', namespace)}/{self.plural}"
        return f"{root}/{self.plural}"

    def object_path(self, namespace: str, name: str, subresource: str = "") -> str:
        if self.namespaced and not namespace:
            raise self._invalid("namespace", "Required value")
        path = f"{self.collection_path(namespace)}/{self._segment('name', name)}"
        return f"{path}/{subresource}" if subresource else path

    def _segment(self, part: str, text: str) -> str:
        # Escaping is not enough: the server decodes %2F before it routes. No object can have such a name.
        if text in ("", ".", "..") or "/" in text or "%" in text:
            raise self._invalid(part, "Invalid value: may not be empty, '.' or '..', or contain '/' or '%'")
        return quote(text, safe=":", errors="replace")

    def _invalid(self, part: str, message: str) -> ApiError:
        cause = {"reason": "FieldValueInvalid", "field": f"metadata.{part}", "message": message}
        return ApiError(
            f"address a {self.kind}", 422, "Invalid", f"metadata.{part}: {message}", causes=(cause,)
        )


RENDERS = Resource(names.GROUP, "v1", names.RENDER_KIND, "renders", True)
REVISIONS = Resource(names.GROUP, "v1", names.REVISION_KIND, "renderrevisions", True)
WORKLOAD_DEFAULTS = Resource(names.GROUP, "v1", names.WORKLOAD_DEFAULTS_KIND, "workloaddefaults", False)

CONFIG_MAPS = Resource("", "v1", "ConfigMap", "configmaps", True)
EVENTS = Resource("", "v1", "Event", "events", True)
NAMESPACES = Resource("", "v1", "Namespace", "namespaces", False)
PODS = Resource("", "v1", "Pod", "pods", True)
SECRETS = Resource("", "v1", "Secret", "secrets", True)
DAEMON_SETS = Resource("apps", "v1", "DaemonSet", "daemonsets", True)
DEPLOYMENTS = Resource("apps", "v1", "Deployment", "deployments", True)
REPLICA_SETS = Resource("apps", "v1", "ReplicaSet", "replicasets", True)
STATEFUL_SETS = Resource("apps", "v1", "StatefulSet", "statefulsets", True)
CRON_JOBS = Resource("batch", "v1", "CronJob", "cronjobs", True)
LEASES = Resource("coordination.k8s.io", "v1", "Lease", "leases", True)
CRDS = Resource("apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions", False)
MUTATING_WEBHOOKS = Resource(
    "admissionregistration.k8s.io",
    "v1",
    "MutatingWebhookConfiguration",
    "mutatingwebhookconfigurations",
    False,
)


def version_number(resource_version: str) -> int:
    """An aggregated API may use versions with no order. They count as 0, and only the watch is believed."""
    return int(resource_version) if resource_version.isdecimal() else 0
