"""A whole operator: it says what a Server consists of, and Trimtab keeps that true.

kubectl apply -f crd.yaml
kopf run --standalone --all-namespaces server_operator.py
kubectl apply -f server.yaml
"""

import json
import threading

import kopf
import kubernetes

import trimtab

SERVERS = ("example.trimtab.dev", "v1", "servers")
RENDERS = ("trimtab.dev", "v1", "renders")
RESTARTED_AT = "trimtab.dev/restarted-at"
MANAGED_BY = {"app.kubernetes.io/managed-by": "server-operator"}


def resources(name, spec):
    labels = {"app.kubernetes.io/name": "server", "app.kubernetes.io/instance": name}

    def manifest(api_version, kind, **fields):
        return {
            "apiVersion": api_version,
            "kind": kind,
            "metadata": {"name": name, "labels": labels},
            **fields,
        }

    container = {
        "name": "server",
        "image": spec["image"],
        "ports": [{"name": "http", "containerPort": 8080}],
        "envFrom": [{"configMapRef": {"name": name}}],
    }
    pod = {
        "serviceAccountName": spec.get("serviceAccountName") or name,
        # On the pod, not on the ServiceAccount: that may be the user's, and editing one restarts nothing.
        "imagePullSecrets": spec.get("imagePullSecrets", []),
        "containers": [container],
    }
    template = {"metadata": {"labels": labels}, "spec": pod}
    yield manifest("apps/v1", "Deployment", spec={"selector": {"matchLabels": labels}, "template": template})
    yield manifest("v1", "Service", spec={"selector": labels, "ports": [{"port": 80, "targetPort": "http"}]})
    yield manifest("v1", "ConfigMap", data=spec.get("settings", {}))

    if not spec.get("serviceAccountName"):
        rbac = "rbac.authorization.k8s.io"
        rule = {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [name], "verbs": ["get"]}
        yield manifest("v1", "ServiceAccount")
        yield manifest(f"{rbac}/v1", "Role", rules=[rule])
        yield manifest(
            f"{rbac}/v1",
            "RoleBinding",
            roleRef={"apiGroup": rbac, "kind": "Role", "name": name},
            subjects=[{"kind": "ServiceAccount", "name": name}],
        )


@kopf.on.startup()
def connect(memo, settings, **_):
    kubernetes.config.load_config()
    memo.api = kubernetes.client.CustomObjectsApi()
    memo.lock = threading.Lock()
    settings.scanning.disabled = True  # so that it needs no right to watch CRDs and namespaces


@kopf.on.resume(*SERVERS)
@kopf.on.create(*SERVERS)
@kopf.on.update(*SERVERS)
@kopf.on.event(*RENDERS, labels=MANAGED_BY)
def reconcile(name, namespace, memo, **_):
    """Whichever of the two has changed, it reads the present Server and applies the whole Render."""
    with memo.lock:  # kopf takes a Server's events and its Render's side by side
        try:
            server = memo.api.get_namespaced_custom_object(*address(SERVERS, namespace, name))
        except kubernetes.client.ApiException as error:
            if error.status != 404:
                raise
            return
        if "deletionTimestamp" not in server["metadata"]:
            set_ready(memo.api, server, *apply_render(memo.api, server))


def apply_render(api, server):
    """Returns whether the Server is ready, a reason and a message. An unchanged Render is not stored again."""
    metadata = server["metadata"]
    try:
        render = trimtab.build_render(
            metadata["name"],
            resources(metadata["name"], server["spec"]),
            owner=server,
            labels=MANAGED_BY,
            restart_on_change=True,
            restarted_at=metadata.get("annotations", {}).get(RESTARTED_AT),
        )
        stored = api.patch_namespaced_custom_object(
            *address(RENDERS, metadata["namespace"], metadata["name"]),
            render,
            field_manager="server-operator",
            force=True,
            _content_type="application/apply-patch+yaml",
        )
    except trimtab.InvalidInput as error:
        return False, "RenderRefused", str(error)
    except kubernetes.client.ApiException as error:
        if error.status not in (400, 403, 422):
            raise
        # The stored Render may still be ready, but it describes an earlier Server.
        return False, "RenderRefused", json.loads(error.body)["message"]
    readiness = trimtab.readiness(stored or render)  # the client returns nothing for a new one
    return readiness.ready, readiness.reason, readiness.message


def set_ready(api, server, ready, reason, message):
    metadata = server["metadata"]
    condition = {
        "type": "Ready",
        "status": str(ready),
        "reason": reason,
        "message": message,
        "observedGeneration": metadata["generation"],
    }
    api.patch_namespaced_custom_object_status(
        *address(SERVERS, metadata["namespace"], metadata["name"]),
        {"status": {"conditions": [condition]}},
        _content_type="application/merge-patch+json",
    )


def address(resource, namespace, name):
    group, version, plural = resource
    return group, version, namespace, plural, name
