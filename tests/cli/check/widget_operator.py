"""The operator of widgets.yaml. Its arguments plant bugs, each named after the probe that should find it.

With none it is correct, but does all that might be taken for a bug: it generates a password and a name, records
times and generations, holds a finalizer, waits for ready pods, and stops at a Secret that is missing.
With `singleton` it keeps one ClusterRole for all Widgets, and with `stale-singleton` it never updates that.
With `rewrites` every edit changes the container. With `stuck-render` it makes a Render that can write nothing.
With `idle` it creates nothing, and with `confined` nothing outside one namespace. With WEBHOOK_PORT in its
environment, it serves a webhook that refuses comments.
"""

import base64
import json
import os
import queue
import secrets
import ssl
import sys
import threading
import time
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import yaml

BUGS = set(sys.argv[1:])
WIDGETS = "/apis/check.test/v1", "widgets"
KINDS = {
    "Deployment": ("/apis/apps/v1", "deployments"),
    "ConfigMap": ("/api/v1", "configmaps"),
    "Secret": ("/api/v1", "secrets"),
    "Service": ("/api/v1", "services"),
    "ClusterRole": ("/apis/rbac.authorization.k8s.io/v1", "clusterroles"),
    "Render": ("/apis/trimtab.dev/v1", "renders"),
}

config = yaml.safe_load(Path(os.environ["KUBECONFIG"]).read_text())
cluster = config["clusters"][0]["cluster"]
api = httpx.Client(
    base_url=cluster["server"],
    verify=ssl.create_default_context(
        cadata=base64.b64decode(cluster["certificate-authority-data"]).decode()
    ),
    headers={"Authorization": f"Bearer {config['users'][0]['user']['token']}"},
    timeout=None,
    trust_env=False,
)


def path(resource, namespace="", name=""):
    root, plural = resource
    return "/".join(filter(None, [root, namespace and f"namespaces/{namespace}", plural, name]))


def get(*place):
    response = api.get(path(*place))
    return None if response.status_code == 404 else response.raise_for_status().json()


def patch(url, body, style="merge-patch+json", **params):
    headers = {"Content-Type": f"application/{style}"}
    return api.patch(url, content=json.dumps(body), headers=headers, params=params).raise_for_status().json()


def reconcile(namespace, name):
    if ("confined" in BUGS and namespace != "default") or (widget := get(WIDGETS, namespace, name)) is None:
        return
    if "idle" in BUGS:
        print("idle")
        return
    metadata, spec, url = widget["metadata"], widget["spec"], path(WIDGETS, namespace, name)
    if "deletionTimestamp" in metadata:
        patch(url, {"metadata": {"finalizers": None}})
        return
    if "finalizers" not in metadata:
        patch(url, {"metadata": {"finalizers": ["check.test/clean-up"]}})
    owner = {"apiVersion": "check.test/v1", "kind": "Widget", "name": name, "uid": metadata["uid"]}

    def apply(kind, child=name, annotations=None, **fields):
        meta = {"name": child, "labels": {"widget": name}}
        if annotations:  # Kubernetes 1.30 stores a new version for each apply of an empty map
            meta["annotations"] = annotations
        if home := "" if kind == "ClusterRole" else namespace:
            meta["ownerReferences"] = [owner]
        body = {"apiVersion": KINDS[kind][0].split("/", 2)[2], "kind": kind, "metadata": meta, **fields}
        return patch(
            path(KINDS[kind], home, child), body, "apply-patch+yaml", fieldManager="widgets", force=True
        )

    def status(**fields):
        patch(f"{url}/status", {"status": fields})

    if "stuck-render" in BUGS:
        unknown = {"apiVersion": "check.test/v1", "kind": "Gadget", "metadata": {"name": name}}
        apply("Render", spec={"resources": [unknown]})
        return

    # Neither the name nor the password is the same for two Widgets.
    secret = f"{name}-{zlib.crc32(f'{namespace}/{name}'.encode()):x}"
    stored = get(KINDS["Secret"], namespace, secret)
    password = stored["data"]["password"] if stored else base64.b64encode(secrets.token_bytes(18)).decode()
    apply("Secret", secret, data={"password": password})

    # A hash shortcut: what has been written for this generation is believed to be there still.
    if "restore" not in BUGS or widget.get("status", {}).get("written") != metadata["generation"]:
        history = {"generation": str(metadata["generation"]), "created": metadata["creationTimestamp"]}
        apply(
            "ConfigMap",
            annotations=history,
            data={"mode": "fast", "app.conf": f"image={spec['image']}\nid={metadata['uid']}"},
        )
        status(written=metadata["generation"])
    if "at-rest" in BUGS:
        apply("ConfigMap", f"{name}-clock", annotations={"synced": str(int(time.time() * 3))})
    if BUGS & {"singleton", "stale-singleton"}:
        rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["get"], "resourceNames": [spec["image"]]}
        if "singleton" in BUGS or not get(KINDS["ClusterRole"], "", "widgets"):
            apply("ClusterRole", "widgets", rules=[rule])

    if "tlsSecret" in spec and not get(KINDS["Secret"], namespace, spec["tlsSecret"]):
        return

    options = spec.get("pod", {})
    env = [{"name": "TICKET", "value": options.get("ticket", "none")}]
    container = {
        "name": "app",
        "image": spec["image"],
        "env": env,
        "envFrom": [{"secretRef": {"name": secret}}],
    }
    if "rewrites" in BUGS:
        env.append({"name": "GENERATION", "value": str(metadata["generation"])})
    pod = {"containers": [container]}
    if "pullSecret" in options:
        pod["imagePullSecrets"] = [{"name": options["pullSecret"]}]
    template = {"metadata": {"labels": {"widget": name}}, "spec": pod}
    live = get(KINDS["Deployment"], namespace, name)
    if live and "restart" in BUGS and live["spec"]["template"]["metadata"].get("annotations"):
        patch(
            path(KINDS["Deployment"], namespace, name),
            {"spec": {"template": {"metadata": {"annotations": None}}}},
        )
    # It compares the container, and forgets the pull secrets beside it.
    running = live and live["spec"]["template"]["spec"]["containers"][0]
    if not (live and "update" in BUGS and container.items() <= running.items()):
        live = apply("Deployment", spec={"selector": {"matchLabels": {"widget": name}}, "template": template})

    if not spec.get("expose"):
        if "prune" not in BUGS and get(KINDS["Service"], namespace, name):
            api.delete(path(KINDS["Service"], namespace, name))
    elif live.get("status", {}).get("readyReplicas"):
        apply("Service", spec={"type": "NodePort", "selector": {"widget": name}, "ports": [{"port": 80}]})


def watch(resource, notice):
    selector = {} if resource == WIDGETS else {"labelSelector": "widget"}
    while True:
        listing = api.get(path(resource), params=selector).json()
        for item in listing["items"]:
            notice(item["metadata"])
        since = {"watch": True, "resourceVersion": listing["metadata"]["resourceVersion"]}
        with api.stream("GET", path(resource), params=selector | since) as events:
            if events.status_code == 429:  # the API server is still filling its cache of a new kind
                continue
            for line in events.iter_lines():
                notice(json.loads(line)["object"]["metadata"])


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        review["response"] = {"uid": request["uid"], "allowed": "comment" not in request["object"]["spec"]}
        body = json.dumps(review).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def serve_webhook(port):
    certificates = Path(os.environ["TMPDIR"], "k8s-webhook-server", "serving-certs")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates / "tls.crt", certificates / "tls.key")
    server = ThreadingHTTPServer(("127.0.0.1", port), Webhook)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()


def main():
    if port := os.environ.get("WEBHOOK_PORT"):
        serve_webhook(int(port))
    work, waiting = queue.Queue(), set()

    def enqueue(key):
        if key not in waiting:
            waiting.add(key)
            work.put(key)

    def notice(metadata):
        if "namespace" in metadata:
            enqueue((metadata["namespace"], metadata.get("labels", {}).get("widget", metadata["name"])))
        elif "labels" in metadata:
            enqueue(("default", metadata["labels"]["widget"]))

    for resource in (WIDGETS, *KINDS.values()):
        threading.Thread(target=watch, args=(resource, notice), daemon=True).start()
    while True:
        waiting.discard(key := work.get())
        try:
            reconcile(*key)
        except httpx.HTTPStatusError as error:
            print(key, error.response.text)
        if "at-rest" in BUGS and get(WIDGETS, *key):
            threading.Timer(0.4, enqueue, [key]).start()


main()
