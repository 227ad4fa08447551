"""The application that every measurement uses: a ConfigMap, a Service and a Deployment of no replicas."""

from collections.abc import Iterable

from trimtab.fields.objects import Object
from trimtab.render.authoring import build_render

# The Deployment controller scans a namespace's ReplicaSets on every pass. With all applications in one
# namespace, that would be what is measured.
_PER_NAMESPACE = 100


def deployment(namespace: str, name: str, image: str = "registry.example/shop:1") -> Object:
    probe = {"httpGet": {"path": "/healthz", "port": "http"}}
    container = {
        "name": "shop",
        "image": image,
        "ports": [{"name": "http", "containerPort": 8080}],
        "env": [
            {"name": "LOG_LEVEL", "value": "info"},
            {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        ],
        "resources": {"requests": {"cpu": "50m", "memory": "32Mi"}, "limits": {"memory": "256Mi"}},
        "readinessProbe": probe,
        "livenessProbe": probe,
        "volumeMounts": [{"name": "config", "mountPath": "/etc/shop"}],
    }
    pod = {"containers": [container], "volumes": [{"name": "config", "configMap": {"name": name}}]}
    spec = {
        "replicas": 0,
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": {"app": name}}, "spec": pod},
    }
    return _object("apps/v1", "Deployment", namespace, name) | {"spec": spec}


def application(namespace: str, name: str) -> list[Object]:
    service = {"selector": {"app": name}, "ports": [{"name": "http", "port": 80, "targetPort": "http"}]}
    return [
        _object("v1", "ConfigMap", namespace, name) | {"data": {"greeting": "hello", "currency": "EUR"}},
        _object("v1", "Service", namespace, name) | {"spec": service},
        deployment(namespace, name),
    ]


def render(namespace: str, name: str, applications: int = 1) -> Object:
    resources = [each for index in range(applications) for each in application(namespace, f"{name}-{index}")]
    return build_render(name, resources, namespace=namespace)


def fleet(count: int, prefix: str = "fleet") -> list[Object]:
    return [render(f"{prefix}-{index // _PER_NAMESPACE}", f"shop-{index}") for index in range(count)]


def deployments_in(renders: Iterable[Object]) -> list[Object]:
    return [it for render in renders for it in render["spec"]["resources"] if it["kind"] == "Deployment"]


def namespace(name: str, labels: dict[str, str] | None = None) -> Object:
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels or {}}}


def _object(api_version: str, kind: str, namespace: str, name: str) -> Object:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace, "name": name}}
