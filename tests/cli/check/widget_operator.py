"""The operator of widgets.yaml. Its arguments choose how it behaves.

With none it is correct, but does all that might be taken for a bug: it generates a password and a name, records
times and generations, holds a finalizer, waits for ready pods, stops at a Secret that is missing, and ignores
Widgets of another class.

    restore, update, prune, restart, at-rest, shared    each plants a bug for the probe of that name
    resends           it takes a Deployment's defaults for drift, and so updates it five times a second
    resyncs           it reconciles every three seconds
    runaway           it makes a new child on each pass
    singleton         it keeps one ClusterRole for all Widgets, and never updates it
    recreates         it answers a restart by recreating the Deployment
    rewrites          every edit changes the container
    waits             each of its three workers waits for a pod with the label role=primary
    hangs             with that, a worker goes on waiting when the Deployment is gone
    freezes           it is stopped for a while when it first sees a restart, and a Deployment's image edited
    slow              it dawdles over a Widget, while another of its controllers answers Models at once
    gzips             it puts the comment into a gzipped file
    replaces          it keeps two ConfigMaps of one generateName, and replaces one that is not as it should be
    routes            it applies a Route of the name that the Widget gives, and leaves a field of it to its default
    stamps            for each Model, it keeps restamping a ConfigMap that lies elsewhere under a hashed name
    confined          it creates nothing outside one namespace
    idle              it creates nothing
    stuck-render      it makes a Render that can write nothing

With WEBHOOK_PORT in its environment, it serves a webhook that refuses comments.
"""

import base64
import gzip
import json
import os
import queue
import secrets
import ssl
import subprocess
import sys
import threading
import time
import zlib
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path

import httpx
import yaml

BUGS = set(sys.argv[1:])
WIDGETS = "/apis/check.test/v1", "widgets"
MODELS = "/apis/check.test/v1", "models"
PODS = "/api/v1", "pods"
FROZEN_SECONDS = 6
PERIODS = {"at-rest": 0.4, "resends": 0.2, "runaway": 0.1, "resyncs": 3}
KINDS = {
    "Deployment": ("/apis/apps/v1", "deployments"),
    "ConfigMap": ("/api/v1", "configmaps"),
    "Secret": ("/api/v1", "secrets"),
    "Service": ("/api/v1", "services"),
    "ClusterRole": ("/apis/rbac.authorization.k8s.io/v1", "clusterroles"),
    "Route": ("/apis/check.test/v1", "routes"),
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


frozen_for = set()


def freeze_once(reason):
    if "freezes" in BUGS and reason not in frozen_for:
        frozen_for.add(reason)
        script = f"kill -STOP {os.getpid()}; sleep {FROZEN_SECONDS}; kill -CONT {os.getpid()}"
        subprocess.run(["sh", "-c", script], check=True)


def reconcile(namespace, name):
    if ("confined" in BUGS and namespace != "default") or (widget := get(WIDGETS, namespace, name)) is None:
        return
    metadata, spec, url = widget["metadata"], widget["spec"], path(WIDGETS, namespace, name)
    if "deletionTimestamp" in metadata:
        patch(url, {"metadata": {"finalizers": None}})
        return
    if "finalizers" not in metadata:
        patch(url, {"metadata": {"finalizers": ["check.test/clean-up"]}})
    if "idle" in BUGS:
        print("idle")
        return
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

    if spec.get("className", "ours") != "ours":
        return
    if "runaway" in BUGS:
        apply("ConfigMap", f"{name}-{secrets.token_hex(4)}")
        return
    if "slow" in BUGS and not get(KINDS["ConfigMap"], namespace, name):
        if not get(MODELS, namespace, "m"):
            return
        time.sleep(0.5)
    if "stuck-render" in BUGS:
        unknown = {"apiVersion": "check.test/v1", "kind": "Gadget", "metadata": {"name": name}}
        apply("Render", spec={"resources": [unknown]})
        return

    if "resends" in BUGS:
        labels = {"widget": name}
        pod = {"containers": [{"name": "app", "image": spec["image"]}]}
        wanted = {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        }
        live = get(KINDS["Deployment"], namespace, name) or apply("Deployment", spec=wanted)
        if live["spec"] != wanted:
            api.put(path(KINDS["Deployment"], namespace, name), json=live | {"spec": wanted})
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
            data={**spec["settings"], "app.conf": f"image={spec['image']}\nid={metadata['uid']}"},
        )
        status(written=metadata["generation"])
        if "gzips" in BUGS:
            packed = gzip.compress(f"home: {namespace}\ncomment: {spec.get('comment')}".encode(), mtime=0)
            apply("Secret", f"{name}-config", data={"conf.gz": base64.b64encode(packed).decode()})
    if "routes" in BUGS:
        apply("Route", spec["route"], spec={"host": name})
    if "replaces" in BUGS:
        maps = path(KINDS["ConfigMap"], namespace)
        for part, data in (("first", {"image": spec["image"]}), ("second", {"fixed": "yes"})):
            parts = api.get(maps, params={"labelSelector": f"widget={name},part={part}"}).json()["items"]
            if [each["data"] for each in parts] != [data]:
                for each in parts:
                    api.delete(f"{maps}/{each['metadata']['name']}")
                meta = {"generateName": f"{name}-part-", "labels": {"widget": name, "part": part}}
                api.post(maps, json={"metadata": meta | {"ownerReferences": [owner]}, "data": data})
    if "at-rest" in BUGS:
        apply("ConfigMap", f"{name}-clock", annotations={"synced": str(int(time.time() * 3))})
    if "shared" in BUGS:
        apply("ConfigMap", "settings", data={"image": spec["image"]})
    if "singleton" in BUGS and not get(KINDS["ClusterRole"], "", "widgets"):
        rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["get"], "resourceNames": [spec["image"]]}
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
    if "tolerations" in options:
        pod["tolerations"] = options["tolerations"]
    template = {"metadata": {"labels": {"widget": name}}, "spec": pod}
    live = get(KINDS["Deployment"], namespace, name)
    is_restarted = live and live["spec"]["template"]["metadata"].get("annotations")
    if is_restarted:
        freeze_once("restart")
    if live and "edited" in live["spec"]["template"]["spec"]["containers"][0]["image"]:
        freeze_once("edit")
    if is_restarted and "recreates" in BUGS:
        api.delete(path(KINDS["Deployment"], namespace, name))
        live = None
    elif is_restarted and "restart" in BUGS:
        patch(
            path(KINDS["Deployment"], namespace, name),
            {"spec": {"template": {"metadata": {"annotations": None}}}},
        )
    # It compares the container, and forgets the pull secrets beside it.
    running = live and live["spec"]["template"]["spec"]["containers"][0]
    if not (live and "update" in BUGS and container.items() <= running.items()):
        live = apply("Deployment", spec={"selector": {"matchLabels": {"widget": name}}, "template": template})

    while (
        "waits" in BUGS
        and not api.get(path(PODS, namespace), params={"labelSelector": "role=primary"}).json()["items"]
    ):
        if "hangs" not in BUGS and not get(KINDS["Deployment"], namespace, name):
            return
        time.sleep(0.3)

    if not spec.get("expose"):
        if "prune" not in BUGS and get(KINDS["Service"], namespace, name):
            api.delete(path(KINDS["Service"], namespace, name))
    elif live.get("status", {}).get("readyReplicas"):
        apply("Service", spec={"type": "NodePort", "selector": {"widget": name}, "ports": [{"port": 80}]})


def watch(resource, notice):
    selector = {} if resource in (WIDGETS, MODELS) else {"labelSelector": "widget"}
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


def stamp_models():
    while True:
        time.sleep(0.4)
        for model in api.get(path(MODELS)).json().get("items", []):
            home = "{namespace}.{name}".format(**model["metadata"])
            meta = {"name": f"model-{zlib.crc32(home.encode()):x}", "labels": {"model": home}}
            body = {
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": meta,
                "data": {"at": str(time.time())},
            }
            url = path(KINDS["ConfigMap"], "kube-public", meta["name"])
            patch(url, body, "apply-patch+yaml", fieldManager="widgets")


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
    # Like some real operators, it gives each resource to one of its workers for good.
    queues, turns = [queue.Queue() for _ in range(3 if "waits" in BUGS else 1)], count()
    queue_of, waiting, timed = defaultdict(lambda: queues[next(turns) % len(queues)]), set(), set()

    def enqueue(key):
        if key not in waiting:
            waiting.add(key)
            queue_of[key].put(key)

    def notice(metadata):
        if "namespace" in metadata:
            enqueue((metadata["namespace"], metadata.get("labels", {}).get("widget", metadata["name"])))
        elif "labels" in metadata:
            enqueue(("default", metadata["labels"]["widget"]))

    def answer_model(metadata):
        place = path(MODELS, metadata["namespace"], metadata["name"])
        with suppress(httpx.HTTPStatusError):
            patch(place, {"status": {"accepted": True}})

    def work(keys):
        while True:
            waiting.discard(key := keys.get())
            try:
                reconcile(*key)
            except httpx.HTTPStatusError as error:
                print(key, error.response.text)
            if period and key not in timed and get(WIDGETS, *key):
                timed.add(key)
                threading.Timer(period, lambda key=key: (timed.discard(key), enqueue(key))).start()

    period = min((seconds for bug, seconds in PERIODS.items() if bug in BUGS), default=0)
    for keys in queues:
        threading.Thread(target=work, args=(keys,), daemon=True).start()
    for resource in (WIDGETS, *KINDS.values()):
        threading.Thread(target=watch, args=(resource, notice), daemon=True).start()
    if "stamps" in BUGS:
        stamp_models()
    if "slow" in BUGS:
        watch(MODELS, answer_model)
    threading.Event().wait()


main()
