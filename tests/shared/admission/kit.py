"""What the admission tests share."""

import base64
import json

import jsonpatch

from tests.support import build
from trimtab import names
from trimtab.admission import Context, parse_defaults
from trimtab.admission.config_digest import fingerprint
from trimtab.fields.objects import annotations_of, clone, ensure, key_of
from trimtab.normal import normalize

ROLLING = ("Deployment", "StatefulSet", "DaemonSet")
UPDATABLE = (*ROLLING, "CronJob")
INTERCEPTED = (*UPDATABLE, "Job")

EARLY, LATE = "2026-01-05T10:00:00Z", "2026-01-05T11:00:00Z"
OPTED_IN = {names.RESTART_ON_CHANGE: "true"}
USES_CONFIG = {"envFrom": [{"configMapRef": {"name": "config"}}]}
KEY = b"a key for tests"


def stored(kind="Deployment", **options):
    """A workload as an API server hands it to a webhook."""
    return normalize(build.workload(kind, **options), namespace="shop")


def stamped(workload, stamps):
    workload = clone(workload)
    ensure(build.template_of(workload), "metadata", "annotations").update(stamps)
    return workload


def stamps(workload):
    return annotations_of(build.template_of(workload))


def pod(workload):
    return build.template_of(workload)["spec"]


def container(workload):
    return pod(workload)["containers"][0]


def context(*defaults, config=(), objects=None, key=KEY):
    """`defaults` are specs, named a, b, c and so on; `config` are ConfigMaps and Secrets."""
    parsed = [
        parse_defaults(build.workload_defaults(chr(97 + at), **spec)) for at, spec in enumerate(defaults)
    ]
    forms = [normalize(each, namespace="shop") for each in config]
    read = {key_of(form): fingerprint(form, key) for form in forms}
    return Context(defaults=parsed, objects=read | (objects or {}), key=key)


def cpu(quantity):
    return {"container": {"resources": {"requests": {"cpu": quantity}}}}


def review(new, old=None, **request):
    operation = "CREATE" if old is None else "UPDATE"
    body = {"uid": "u1", "operation": operation, "namespace": "shop", "object": new, "oldObject": old}
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": body | request}


def patch_of(response):
    return json.loads(base64.b64decode(response["patch"])) if "patch" in response else []


def patched(obj, response):
    return jsonpatch.apply_patch(obj, patch_of(response))
