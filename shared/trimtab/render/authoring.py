"""For those who leave the comparing to Trimtab: build a Render, and read how it is doing."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, ClassVar, NamedTuple, Protocol

from trimtab import names
from trimtab.child.readiness import criteria_of, health_by
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Object, clone, dig, is_terminating
from trimtab.fields.times import parse_time
from trimtab.names import Mode, Reason, State
from trimtab.render.model import Version
from trimtab.render.storage import with_manifests


class Model(Protocol):
    """A model of the `kubernetes` package, such as `V1Deployment`."""

    attribute_map: ClassVar[dict[str, str]]


def build_render(
    name: str,
    resources: Iterable[Object | Model],
    *,
    namespace: str | None = None,
    owner: Mapping[str, Any] | Model | None = None,
    labels: Mapping[str, str] | None = None,
    mode: str = Mode.ENFORCE,
    adopt: bool = False,
    service_account_name: str | None = None,
    atomic: bool | None = None,
    prune_limit: int | None = None,
    restart_on_change: bool = False,
    restarted_at: str | None = None,
) -> Object:
    """A Render of `resources`, to be sent with server-side apply. It holds only what was asked for.

    With an `owner`, a stored object, the Render is made in its namespace and is deleted along with it.
    """
    if not name:
        raise InvalidInput("a Render needs a name.")
    # Of one manifest, or of YAML text, this makes a list of strings.
    manifests = [None] if _is_model(resources) else [_manifest_of(resource) for resource in resources]
    if not all(isinstance(manifest, dict) for manifest in manifests):
        raise InvalidInput(
            "resources must be a list of manifests, each a dict or a model. Put a single one in a list too."
        )
    if not all(isinstance(word, str) for label in (labels or {}).items() for word in label):
        raise InvalidInput("labels and their values must be text. Put numbers and booleans in quotes.")
    stored: Mapping[str, Any] | None = _plain(owner)
    if mode not in tuple(Mode):
        raise InvalidInput(f"mode must be {Mode.ENFORCE} or {Mode.REPORT}.")
    if prune_limit is not None and (type(prune_limit) is not int or prune_limit < 0):
        raise InvalidInput("prune_limit must be a whole number, 0 or more.")
    if restarted_at is not None and parse_time(restarted_at) is None:
        raise InvalidInput(f"{names.RESTARTED_AT} must be an RFC 3339 time, such as 2026-01-05T10:00:00Z.")
    annotations = {
        names.RESTART_ON_CHANGE: "true" if restart_on_change else None,
        names.RESTARTED_AT: restarted_at,
    }
    metadata = {
        "name": name,
        "namespace": namespace if stored is None else _namespace_under(stored, namespace),
        "labels": dict(labels or {}),
        "annotations": _given(annotations),
        "ownerReferences": None if stored is None else [_reference_to(stored)],
    }
    spec = {
        "mode": None if mode == Mode.ENFORCE else str(mode),
        "adopt": adopt,
        "serviceAccountName": service_account_name,
    }
    # For these two, false and 0 are not the default.
    limits = {field: it for field, it in (("atomic", atomic), ("pruneLimit", prune_limit)) if it is not None}
    render = {
        "apiVersion": names.API_VERSION,
        "kind": names.RENDER_KIND,
        "metadata": _given(metadata),
        "spec": _given(spec) | limits,
    }
    return with_manifests(render, clone(manifests))


def _is_model(value: object) -> bool:
    return hasattr(type(value), "attribute_map")


def _manifest_of(resource: Object | Model) -> Any:
    manifest = _plain(resource)
    if _is_model(resource) and not (manifest.get("apiVersion") and manifest.get("kind")):
        raise InvalidInput(
            f"a {type(resource).__name__} does not know its type. Pass it api_version and kind."
        )
    return manifest


def _plain(value: Any) -> Any:
    """With each model, at any depth, as the JSON that its client would send."""
    if _is_model(value):
        return _serializer()(value)
    if isinstance(value, dict):
        return {key: _plain(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value


@cache
def _serializer() -> Callable[[Model], Any]:
    from kubernetes.client import ApiClient  # slow to import, so only those who pass a model pay for it

    return ApiClient().sanitize_for_serialization


def _given(fields: Object) -> Object:
    return {field: value for field, value in fields.items() if value}


def _namespace_under(owner: Mapping[str, Any], namespace: str | None) -> str:
    owners: str | None = owner.get("metadata", {}).get("namespace")
    if owners and namespace and owners != namespace:
        # The garbage collector would not find the owner there, and would delete the Render at once.
        raise InvalidInput(f"a Render must be in its owner's namespace, {owners}. Leave out namespace.")
    if not (chosen := owners or namespace):
        raise InvalidInput("the owner is cluster-scoped, so the Render needs a namespace. Pass one.")
    return chosen


def _reference_to(owner: Mapping[str, Any]) -> Object:
    metadata = owner.get("metadata", {})
    reference = {
        "apiVersion": owner.get("apiVersion"),
        "kind": owner.get("kind"),
        "name": metadata.get("name"),
        "uid": metadata.get("uid"),
    }
    if missing := [field for field, value in reference.items() if not value]:
        raise InvalidInput(f"the owner has no {missing[0]}. Pass the object as the API server returned it.")
    return {**reference, "controller": True}


class Readiness(NamedTuple):
    """How a Render or another object stands. It is true only when that is ready."""

    ready: bool
    stalled: bool
    """It will not become ready until somebody acts."""
    reason: str
    message: str

    def __bool__(self) -> bool:
        return self.ready


def readiness(render: Mapping[str, Any]) -> Readiness:
    """Whether a stored Render is ready in its present generation, whatever it was in an earlier one."""
    stored = {"metadata": dict(render.get("metadata") or {}), "status": dict(render.get("status") or {})}
    if is_terminating(stored):
        return Readiness(False, False, "Terminating", "It is being deleted.")
    conditions = {condition["type"]: condition for condition in dig(stored, "status", "conditions") or ()}
    ready = conditions.get("Ready")
    if ready is None or dig(stored, "status", "observedGeneration") != dig(stored, "metadata", "generation"):
        return Readiness(False, False, "Unobserved", "The controller has not seen this generation yet.")
    stalled = dig(conditions, "Stalled", "status") == "True"
    reasons = (entry.get("reason") for entry in dig(stored, "status", "resources") or ())
    if stalled and Reason.UNAPPROVED in reasons and Version.of(stored).is_approved:
        return Readiness(False, False, "Unobserved", "The controller has not seen the approval yet.")
    return Readiness(ready["status"] == "True", stalled, ready.get("reason", ""), ready.get("message", ""))


def readiness_of(obj: Mapping[str, Any]) -> Readiness:
    """Whether a live object of any kind is ready, as a Render would judge it. `reason` is its state."""
    if not isinstance(obj, Mapping) or not all(isinstance(obj.get(it), str) for it in ("apiVersion", "kind")):
        raise InvalidInput("the object needs apiVersion and kind. Pass it as the API server returned it.")
    live = dict(obj)
    state, message = health_by(criteria_of(live), live)
    return Readiness(state is State.READY, state is State.FAILED, state.value, message)
