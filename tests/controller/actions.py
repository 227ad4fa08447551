"""What the controller's tests do over and over."""

import copy

from tests.support import build, consistently, eventually, wait_ready
from tests.support.build import template_of
from trimtab import names

_SERVER_METADATA = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields")


def apply(api, resources, name="app", **options):
    """Create the Render or change it, and give it as stored."""
    return api.apply(build.render(name, resources, **options))


def settle(api, resources, name="app", **options):
    return wait_ready(api, apply(api, resources, name, **options))


def annotated(manifest, **annotations):
    """A copy with `trimtab.dev/` annotations: `annotated(job, update="Recreate")`."""
    manifest = copy.deepcopy(manifest)
    added = {f"{names.GROUP}/{key}": value for key, value in annotations.items()}
    manifest["metadata"]["annotations"] = (manifest["metadata"].get("annotations") or {}) | added
    return manifest


def reselected(kind="Deployment", **options):
    """A workload with another selector, which cannot change in place."""
    workload = build.workload(kind, **options)
    workload["spec"]["selector"]["matchLabels"]["track"] = "new"
    template_of(workload)["metadata"]["labels"]["track"] = "new"
    return workload


def uid_of(api, obj):
    live = api.get(obj)
    return live and live["metadata"]["uid"]


def container_of(obj):
    return (obj if obj["kind"] == "Pod" else template_of(obj))["spec"]["containers"][0]


def set_image(api, obj, image, manager="someone"):
    return api.edit(obj, lambda live: container_of(live).update(image=image), manager=manager)


def rollouts(api, workload):
    """How many pod templates a workload has had, once its controller has seen the latest."""

    def observed():
        live = api.get(workload)
        return live["status"]["observedGeneration"] == live["metadata"]["generation"] and live

    uid = eventually(observed)["metadata"]["uid"]
    history = api.list("ReplicaSet" if workload["kind"] == "Deployment" else "ControllerRevision")
    return sum(any(owner["uid"] == uid for owner in each["metadata"]["ownerReferences"]) for each in history)


def is_rolled_out(api, deployment):
    """Whether Kubernetes is done with it. Until then Trimtab may be silent for a while, yet not at rest."""
    live = api.get(deployment)
    status = live["status"]
    counts = {status.get(name, 0) for name in ("replicas", "updatedReplicas", "availableReplicas")}
    is_observed = status.get("observedGeneration") == live["metadata"]["generation"]
    return is_observed and counts == {live["spec"]["replicas"]}


def wait_rolled_out(api, deployment):
    eventually(lambda: is_rolled_out(api, deployment))


def acts_for(namespace, request):
    """Whether a request impersonates an account of this namespace."""
    return request.acting_as.startswith(f"system:serviceaccount:{namespace}:")


def assert_at_rest_everywhere(sandbox, namespace, *, also_in=(), seconds=2):
    """For Renders with far children. Other tests' leftovers, and the programs' own reads, have no namespace too."""
    sandbox.settle(namespace)
    requests, places = sandbox.requests(), {namespace, *also_in}

    def is_silent():
        sent = [it for it in requests.all() if it.namespace in places or acts_for(namespace, it)]
        assert [it for it in sent if not it.is_upkeep] == []
        return True

    consistently(is_silent, seconds=seconds)


def event_about(api, reason, text):
    """The message of an Event with this reason that mentions `text`, once there is one."""
    return eventually(
        lambda: next((e["message"] for e in api.events(reason=reason) if text in e["message"]), None)
    )


def content(obj):
    """An object without status, the server's metadata, Trimtab's marks and what differs between any two creates."""
    obj = copy.deepcopy({key: value for key, value in obj.items() if key != "status"})
    metadata = obj["metadata"]
    for name in (*_SERVER_METADATA, "namespace", "ownerReferences"):
        metadata.pop(name, None)
    for where in ("labels", "annotations"):
        entries = metadata.pop(where, {}).items()
        if kept := {k: v for k, v in entries if not k.startswith(names.GROUP) and k != names.REVISION}:
            metadata[where] = kept
    spec = obj.get("spec", {})
    match obj["kind"]:
        case "Service":
            for name in (
                "ipFamilies",
                *(() if spec.get("clusterIP") == "None" else ("clusterIP", "clusterIPs")),
            ):
                spec.pop(name, None)
            for port in spec["ports"]:
                port.pop("nodePort", None)
        case "Job":
            spec.pop("selector", None)
            metadata.pop("labels", None)
            labels = spec["template"]["metadata"].get("labels", {})
            spec["template"]["metadata"] = {k: v for k, v in labels.items() if "controller-uid" not in k}
        case "Pod":
            spec.pop("nodeName", None)
            for named in (*spec["volumes"], *spec["containers"][0]["volumeMounts"]):
                named["name"] = named["name"].rpartition("-")[0]
        case "PersistentVolumeClaim":
            spec.pop("volumeName", None)
            metadata.pop("annotations", None)
    return obj
