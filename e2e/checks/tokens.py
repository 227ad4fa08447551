"""ServiceAccount tokens that expire within a test. The usual ones are honoured for a year."""

from e2e.checks.cluster import PROGRAMS
from tests.support import build

FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount"
_SHORTEST_SECONDS = 600


def shorten(release):
    """Mount such a token at the usual path, in both Deployments."""
    own_namespace = {"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}
    sources = [
        {"serviceAccountToken": {"path": "token", "expirationSeconds": _SHORTEST_SECONDS}},
        {"configMap": {"name": "kube-root-ca.crt"}},
        {"downwardAPI": {"items": [own_namespace]}},
    ]
    for program in PROGRAMS:
        pod = {
            "volumes": [{"name": "token", "projected": {"sources": sources}}],
            "containers": [{"name": program, "volumeMounts": [{"name": "token", "mountPath": FOLDER}]}],
        }
        deployment = build.deployment(f"trimtab-{program}")
        release.api.patch(deployment, {"spec": {"template": {"spec": pod}}}, strategic=True)


def is_accepted(api, token):
    review = build.manifest("authentication.k8s.io/v1", "TokenReview", "", spec={"token": token})
    return api.create(review)["status"].get("authenticated", False)
