"""CA bundles that are injected into webhook configurations, APIServices and CustomResourceDefinitions."""

from trimtab.fields.objects import Object, annotations_of, dig

_REQUESTS = (
    "cert-manager.io/inject-apiserver-ca",
    "cert-manager.io/inject-ca-from",
    "cert-manager.io/inject-ca-from-secret",
    "service.beta.openshift.io/inject-cabundle",
)
_PLACEHOLDER = "Cg=="  # a newline, from the days when the field was required


def keep_bundle(client: Object | None, live_client: Object | None, *, of: Object) -> None:
    """Keeps the live `caBundle`, unless the manifest `of` gives a real one and asks for no injection."""
    injected = dig(live_client, "caBundle")
    if client is None or injected is None:
        return
    if client.get("caBundle") in (None, _PLACEHOLDER) or any(key in annotations_of(of) for key in _REQUESTS):
        client["caBundle"] = injected
