"""ConfigMaps and Secrets."""

import base64
from collections.abc import Sequence

from trimtab.fields.objects import Object, annotations_of, labels_of
from trimtab.kinds.fields import changed, fill, inherit
from trimtab.kinds.kind import Fields, Kind, Stage

_TOKEN = "kubernetes.io/service-account-token"


def _default_secret(obj: Object) -> None:
    fill(obj, type="Opaque")
    for key, text in obj.pop("stringData", {}).items():
        obj.setdefault("data", {})[key] = base64.b64encode(text.encode(errors="replace")).decode()


def _secret_allocated(body: Object, live: Object) -> None:
    if body.get("type") == _TOKEN:
        for key in ("ca.crt", "namespace", "token"):
            inherit(body, live, "data", key)


def _config_map_allocated(body: Object, live: Object) -> None:
    """The CA bundles that OpenShift injects on request."""
    if annotations_of(body).get("service.beta.openshift.io/inject-cabundle") == "true":
        inherit(body, live, "data", "service-ca.crt")
    if labels_of(body).get("config.openshift.io/inject-trusted-cabundle") == "true":
        inherit(body, live, "data", "ca-bundle.crt")


def _immutable(body: Object, live: Object) -> Sequence[Fields]:
    sealed = ("immutable", "data", "binaryData") if live.get("immutable") else ()
    return changed(body, live, "type", *sealed)


KINDS = (
    Kind(
        group="",
        name="ConfigMap",
        stage=Stage.CONFIG,
        allocated=_config_map_allocated,
        is_clusters_own=lambda key: key.name == "kube-root-ca.crt",
        immutable=_immutable,
    ),
    Kind(
        group="",
        name="Secret",
        stage=Stage.CONFIG,
        defaults=_default_secret,
        allocated=_secret_allocated,
        immutable=_immutable,
        secret=True,
    ),
)
