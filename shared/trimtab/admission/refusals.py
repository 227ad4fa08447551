"""What a Render is refused for, before any work is done on it. A message names the item and the remedy."""

from collections.abc import Iterator
from contextlib import contextmanager

from trimtab import names
from trimtab.admission import shapes
from trimtab.admission.items import key_in
from trimtab.admission.limits import check_depth
from trimtab.errors import InvalidInput
from trimtab.fields.encoding import dumps
from trimtab.fields.managers import entries_of
from trimtab.fields.objects import Object, annotations_of, dig, group_of
from trimtab.fields.paths import format_path
from trimtab.fields.times import parse_time
from trimtab.normal.misspelt import unknown_fields
from trimtab.render.following import ignored_in
from trimtab.render.storage import MAX_ITEMS, check_values, manifests_in

_TIME = shapes.must(parse_time, "be an RFC 3339 time, such as 2026-01-05T10:00:00Z")
_SWITCH = shapes.must(lambda value: value in ("true", "false"), 'be "true" or "false", in quotes')
_API_VERSION = shapes.text(r"([a-z0-9][-a-z0-9.]{0,252}/)?[a-z][-a-z0-9]{0,62}", "like v1 or apps/v1")
_KIND = shapes.text(r"[A-Za-z][-A-Za-z0-9]{0,62}", "a kind, such as Deployment")
# What the server asks of any name. Most kinds ask more, which their own write then reports.
_NAME = shapes.text(r"(?!\.\.?$)[^/%\x00-\x1f\x7f-\x9f]{1,253}", "at most 253 characters, without '/' or '%'")
_RELEASE = shapes.text(r"[a-z0-9]([-a-z0-9.]{0,51}[a-z0-9])?", "the name of a release, as helm list shows it")
_NAMESPACE = shapes.text(r"([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)?", "the name of a namespace")


def check_annotations(obj: Object) -> None:
    for name, shape in ((names.RESTARTED_AT, _TIME), (names.RESTART_ON_CHANGE, _SWITCH)):
        if (value := annotations_of(obj).get(name)) is not None:
            shape(value, f"annotation {name}")


def checked_manifests(render: Object) -> list[Object]:
    manifests = manifests_in(render)
    shapes.LIST(manifests, "spec.resources")
    if len(manifests) > MAX_ITEMS:
        raise InvalidInput(
            f"spec.resources has {len(manifests)} items, and a Render takes {MAX_ITEMS}. Split it into several."
        )
    for index, manifest in enumerate(manifests):
        with blaming(index, manifest):
            _check_identity(manifest)
            check_depth(manifest)
            if _is_itself(manifest, render):
                raise InvalidInput("a Render cannot hold itself. Apply it as it is, or leave it out.")
    check_values(dumps(manifests))
    return list(manifests)


def check_sealable(manifest: Object) -> None:
    """A misspelling must not leave a Secret's values plain in the Render, and in each revision that is kept."""
    api_version, kind = manifest["apiVersion"], manifest["kind"]
    may_be_custom = "." in group_of(api_version)
    why = "Its values could not be sealed."
    if (api_version, kind) == ("v1", "Secret"):
        if unknown := next(unknown_fields(manifest), None):
            hint = f"Did you mean {nearest}?" if (nearest := unknown.nearest()) else "Check its indentation."
            raise InvalidInput(f"a Secret has no field {format_path(unknown.path)[-160:]!a}. {hint} {why}")
    elif kind.lower() in ("secret", "secrets") and not may_be_custom:
        raise InvalidInput(f"a Secret has apiVersion v1 and kind Secret. {why}")


def check_follower(render: Object) -> None:
    """For a Render with `spec.helmRelease`."""
    spec = render["spec"]
    _RELEASE(spec["helmRelease"], "spec.helmRelease")
    if manifests_in(render):
        raise InvalidInput(
            "spec has both helmRelease and resources. A Render follows a release or lists manifests."
        )
    shapes.LIST(spec.get("ignore") or [], "spec.ignore")
    for index, entry in enumerate(spec.get("ignore") or ()):
        shapes.MAP(entry, f"spec.ignore[{index}]")
        _KIND(entry.get("kind"), f"spec.ignore[{index}].kind")
        shapes.LIST(fields := entry.get("fields") or [], f"spec.ignore[{index}].fields")
        for field in fields:
            shapes.TEXT(field, f"spec.ignore[{index}].fields")
    ignored_in(spec.get("ignore") or ())
    for name, remedy in (
        (names.RESTARTED_AT, "Run trimtab restart, which stamps the workloads themselves."),
        (names.RESTART_ON_CHANGE, "Put it on the workloads, or as a label on the namespace."),
    ):
        if name in annotations_of(render):
            raise InvalidInput(f"annotation {name} cannot reach the objects of a Helm release. {remedy}")


def check_not_helms(new: Object, manifests: list[Object]) -> None:
    """A `helm rollback` to a revision of the post-renderer creates its Render, and then deletes all that it lists.

    Helm stops before it deletes anything if that create fails.
    """
    if entries_of(new, ["helm"]) and any(names.YIELD_TO_HELM in annotations_of(each) for each in manifests):
        raise InvalidInput(
            "Helm's post-renderer made this Render, and Helm would delete the objects that it lists. Roll back to "
            "a later revision, or upgrade without the post-renderer."
        )


def _check_identity(manifest: object) -> None:
    if not isinstance(manifest, dict):
        raise InvalidInput("must be a whole manifest, with apiVersion, kind and metadata.name")
    if isinstance(manifest.get("items"), list) and str(manifest.get("kind")).endswith("List"):
        raise InvalidInput("is a list. Put its items into spec.resources one by one, as trimtab wrap does.")
    for path, shape in ((("apiVersion",), _API_VERSION), (("kind",), _KIND), (("metadata", "name"), _NAME)):
        if not dig(manifest, *path):
            raise InvalidInput(f"has no {'.'.join(path)}. Give it one.")
        shape(dig(manifest, *path), ".".join(path))
    _NAMESPACE(manifest["metadata"].get("namespace") or "", "metadata.namespace")
    for field in ("annotations", "labels"):
        shapes.MAP(manifest["metadata"].get(field) or {}, f"metadata.{field}")


def _is_itself(manifest: Object, render: Object) -> bool:
    """As when a folder is wrapped that holds the last Render. Applying that would prune every child."""
    group, kind, namespace, name = key_in(render, manifest)
    is_namesake = (group, kind, name) == (names.GROUP, names.RENDER_KIND, dig(render, "metadata", "name"))
    return is_namesake and dig(render, "metadata", "namespace") in (None, namespace)


@contextmanager
def blaming(index: int, manifest: object) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"{place_of(index, manifest)}: {error}") from None


def place_of(index: int, manifest: object) -> str:
    kind, name = dig(manifest, "kind"), dig(manifest, "metadata", "name")
    label = f"{kind}/{name}" if isinstance(kind, str) and isinstance(name, str) else ""
    return f"spec.resources[{index}]" + (
        f" ({label})" if label.isprintable() and 0 < len(label) < 320 else ""
    )
