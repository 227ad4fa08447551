"""The defaults of a pod's spec, wherever it stands. Those that only a bare Pod gets are in `pod`."""

import re
from functools import lru_cache

from trimtab.fields.objects import Object, annotations_of, dig
from trimtab.kinds.fields import each, fill
from trimtab.kinds.kind import Fields, Kind
from trimtab.kinds.storage import default_claim_spec, default_volume_source

CONTAINER_LISTS = ("initContainers", "containers", "ephemeralContainers")

_LABEL = r"[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?"
_HOST = rf"(?:{_LABEL}(?:\.{_LABEL})*|\[[a-fA-F0-9:]+\])(?::[0-9]+)?"
_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_IMAGE = re.compile(
    rf"(?![a-f0-9]{{64}}$)(?:{_HOST}/)?(?P<path>{_PART}(?:/{_PART})*)"
    r"(?::(?P<tag>\w[\w.-]{0,127}))?"
    r"(?:@(?P<digest>sha256:[a-f0-9]{64}|sha384:[a-f0-9]{96}|sha512:[a-f0-9]{128}))?",
    re.ASCII,
)
_LONGEST_IMAGE = 1024
_LONGEST_PATH = 255
_FILE_MODE = 0o644
_RETIRED = [
    f"pod.{stage}.kubernetes.io/{name}"
    for stage in ("alpha", "beta")
    for name in ("init-containers", "init-container-statuses")
]


def is_template(value: object) -> bool:
    """Whether a part of an object of any kind is a pod template."""
    return isinstance(dig(value, "spec", "containers"), list)


def templates_in(kind: Kind, obj: Object) -> list[Fields]:
    """Where the parts are whose change replaces or restarts pods."""
    if (kind.group, kind.name) == ("", "Pod"):
        return [("spec",)]
    found: list[Fields] = []
    pending: list[tuple[Fields, Object]] = [((), obj)]
    while pending:
        place, value = pending.pop()
        if place and is_template(value):
            found.append(place)
        else:
            pending += (((*place, key), member) for key, member in value.items() if isinstance(member, dict))
    return sorted(found)


def default_template(template: Object | None) -> None:
    if template is not None:
        drop_retired_annotations(template)
        default_pod_spec(template["spec"])


def drop_retired_annotations(template: Object) -> None:
    """Init containers were once written as annotations, which the server discards."""
    if annotations := annotations_of(template):
        for key in _RETIRED:
            annotations.pop(key, None)
        if not annotations:
            del template["metadata"]["annotations"]


def default_pod_spec(spec: Object) -> None:
    fill(
        spec,
        dnsPolicy="ClusterFirst",
        restartPolicy="Always",
        schedulerName="default-scheduler",
        securityContext={},
        terminationGracePeriodSeconds=30,
    )
    if account := spec.get("serviceAccountName") or spec.get("serviceAccount"):
        spec["serviceAccountName"] = spec["serviceAccount"] = account
    for containers in CONTAINER_LISTS:
        for container in spec.get(containers, ()):
            _default_container(container)
    for volume in spec.get("volumes", ()):
        _default_volume(volume)


def _default_container(container: Object) -> None:
    fill(
        container,
        imagePullPolicy=_pull_policy(container.get("image", "")),
        terminationMessagePath="/dev/termination-log",
        terminationMessagePolicy="File",
    )
    for port in container.get("ports", ()):
        fill(port, protocol="TCP")
    for variable in container.get("env", ()):
        if source := variable.get("valueFrom"):
            fill(source.get("fieldRef"), apiVersion="v1")
            fill(source.get("fileKeyRef"), optional=False)
    for name in ("livenessProbe", "readinessProbe", "startupProbe"):
        if (probe := container.get(name)) is not None:
            fill(probe, timeoutSeconds=1, periodSeconds=10, successThreshold=1, failureThreshold=3)
            fill(probe.get("httpGet"), path="/", scheme="HTTP")
            fill(probe.get("grpc"), service="")
    if lifecycle := container.get("lifecycle"):
        for hook in ("postStart", "preStop"):
            fill(dig(lifecycle, hook, "httpGet"), path="/", scheme="HTTP")


def _pull_policy(image: str) -> str:
    return "Always" if len(image) <= _LONGEST_IMAGE and _is_latest(image) else "IfNotPresent"


@lru_cache(maxsize=1024)
def _is_latest(image: str) -> bool:
    """An image that does not parse, such as the placeholder `<image>`, has no tag at all."""
    match = _IMAGE.fullmatch(image)
    if match is None or len(match["path"]) > _LONGEST_PATH:
        return False
    return match["tag"] == "latest" or not (match["tag"] or match["digest"])


def _default_volume(volume: Object) -> None:
    if len(volume) == 1:  # only a name
        volume["emptyDir"] = {}
    default_volume_source(volume)
    for source in ("configMap", "secret", "downwardAPI", "projected"):
        fill(volume.get(source), defaultMode=_FILE_MODE)
    projections = dig(volume, "projected", "sources") or []
    for projection in projections:
        fill(projection.get("serviceAccountToken"), expirationSeconds=3600)
    for reference in each([volume, *projections], "downwardAPI", "items", "fieldRef"):
        fill(reference, apiVersion="v1")
    if claim := dig(volume, "ephemeral", "volumeClaimTemplate"):
        default_claim_spec(claim["spec"])
    if (image := volume.get("image")) is not None:
        fill(image, pullPolicy=_pull_policy(image.get("reference", "")))
