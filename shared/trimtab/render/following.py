"""A Render that follows a Helm release, as a value: its items are the objects in Helm's record."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from trimtab import helm, names
from trimtab.child.followed import Followed
from trimtab.child.policy import policy_of
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Key, Object, annotations_of, dig, key_of, labels_of
from trimtab.fields.paths import with_value
from trimtab.kinds import kind_of
from trimtab.names import Reason, UpdatePolicy
from trimtab.normal import is_namespaced, normalize
from trimtab.render.item import Item, Rank, item_of, reported_bytes
from trimtab.render.model import Render, Resources, Scopes
from trimtab.render.storage import MAX_ITEMS

FLUX_GROUP = "helm.toolkit.fluxcd.io"
# These ask for a release to be run, or for an object to be made anew. Both are Helm's business.
_NOT_FOLLOWED = (names.WAVE, names.RUN_ON, names.SHARED, names.GENERATE, names.UPDATE, names.YIELD_TO_HELM)


class Ignored(NamedTuple):
    """One entry of `spec.ignore`."""

    kind: str
    name: str = ""
    """Empty for every object of the kind."""
    fields: Sequence[str] = ()
    """As the lines of `trimtab.dev/ignore`. None at all stands for the whole object."""

    def covers(self, key: Key) -> bool:
        return self.kind.lower() == key.kind.lower() and self.name in ("", key.name)


def ignored_in(entries: Sequence[Object]) -> list[Ignored]:
    """Reads `spec.ignore`. Raises InvalidInput for a field that is no path."""
    ignored = [Ignored(it.get("kind", ""), it.get("name", ""), it.get("fields") or ()) for it in entries]
    for index, each in enumerate(ignored):
        annotations = {names.IGNORE: "\n".join(each.fields)}
        try:
            policy_of({"apiVersion": "v1", "kind": "", "metadata": {"annotations": annotations}})
        except InvalidInput as error:
            cause = str(error).removeprefix(f"annotation {names.IGNORE}: ")
            raise InvalidInput(f"spec.ignore[{index}]: {cause}") from None
    return ignored


class StandBack(Exception):
    """Why a release is not kept true for now."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def check_deployed(render: Render, latest: helm.Record | None) -> None:
    """Raises StandBack unless the release's latest record describes its objects."""
    release, namespace = render.helm_release, render.owner.namespace
    if latest is None:
        raise StandBack(
            Reason.NO_RELEASE,
            f"there is no Helm release {release} in namespace {namespace}. Install it, or delete this Render. "
            "A release that Helm keeps in SQL (HELM_DRIVER=sql) cannot be followed.",
        )
    state = (
        f"revision {latest.revision} of Helm release {release} is {latest.status[:40] or 'without a status'}"
    )
    match latest.phase:
        case helm.Phase.WORKING:
            remedy = f"If Helm was killed: helm rollback {release} -n {namespace}"
            raise StandBack(Reason.HELM_WORKING, f"{state}, so nothing is written until Helm ends. {remedy}")
        case helm.Phase.FAILED | helm.Phase.UNKNOWN:
            remedy = f"Upgrade it, or run: helm rollback {release} -n {namespace}"
            raise StandBack(Reason.HELM_FAILED, f"{state}, so it is left as Helm left it. {remedy}")
        case helm.Phase.UNINSTALLED:
            raise StandBack(Reason.NO_RELEASE, f"{state}. Install it again, or delete this Render.")


def flux_owner(release: helm.Release) -> Key | None:
    """The HelmRelease for which Flux made the release. Flux labels each object with it."""
    for labels in map(labels_of, release.objects):
        if (name := labels.get(f"{FLUX_GROUP}/name")) and (place := labels.get(f"{FLUX_GROUP}/namespace")):
            return Key(FLUX_GROUP, "HelmRelease", str(place), str(name))
    return None


def check_not_corrected_by_flux(owner: Key, live: Object | None) -> None:
    """Raises StandBack unless the HelmRelease is known to leave drift alone."""
    if live is None:
        why = "is not in this cluster, so Flux may be correcting its drift. Use mode: Report."
    elif dig(live, "spec", "driftDetection", "mode") == "enabled":
        why = "has Flux correct its drift. Set its spec.driftDetection.mode to warn, or use mode: Report."
    else:
        return
    raise StandBack(Reason.NOT_OURS, f"the release belongs to {owner} in {owner.namespace}, which {why}")


def custom_kinds(release: helm.Release) -> set[tuple[str, str]]:
    """The apiVersion and kind of the objects whose scope only discovery knows."""
    return {
        (it["apiVersion"], it["kind"]) for it in release.objects if is_namespaced(*key_of(it)[:2]) is None
    }


def with_release(render: Render, release: helm.Release, scopes: Scopes) -> Render:
    """The Render with the release's objects as its items. Raises InvalidInput if they are too many."""
    if len(release.objects) > MAX_ITEMS:
        raise InvalidInput(
            f"Helm release {render.helm_release} is too large: it has {len(release.objects)} objects, and a "
            f"Render takes {MAX_ITEMS}. Split the chart into several releases."
        )

    def place(manifest: Object) -> Key:
        key = key_of(manifest)
        is_cluster_wide = scopes.get(key[:2], is_namespaced(*key[:2])) is False
        return key._replace(namespace="" if is_cluster_wide else key.namespace or release.namespace)

    ignored, hooks = ignored_in(render.ignore), set(map(place, release.hooks))
    manifests = {place(it): it for it in release.objects}  # of twins, Helm's last write wins
    items = []
    for key, manifest in manifests.items():
        entries = [each for each in ignored if each.covers(key)]
        item = _item(key, manifest, [line for each in entries for line in each.fields], render)
        # Helm deletes a hook as it sees fit, even if the release lists the same object.
        is_left_alone = key in hooks or key == render.key or any(not each.fields for each in entries)
        items.append(replace(item, run_on=frozenset() if is_left_alone or runs_to_an_end(manifest) else None))
    resources = Resources(
        {item.key: item for item in sorted(items, key=lambda item: item.rank)},
        admitted=True,
        defines=any(item.key.kind == "CustomResourceDefinition" for item in items),
        reported_bytes=sum(map(reported_bytes, release.objects)),
        order=[item.key for item in items],
    )
    owner = replace(render.owner, followed=Followed.of(release))
    return replace(_with_resources(render, resources), owner=owner)


def standing_back(render: Render, why: StandBack) -> Render:
    """The Render with no items, and with the reason as its problem."""
    return _with_resources(render, Resources({}, admitted=True, problem=str(why), reason=why.reason))


def runs_to_an_end(manifest: Object) -> bool:
    """Whether creating the object again would run a task again."""
    is_task = manifest["kind"] == "Pod" and dig(manifest, "spec", "restartPolicy") in ("Never", "OnFailure")
    return is_task or kind_of(manifest).runs_once


def _with_resources(render: Render, resources: Resources) -> Render:
    own_problem = "" if render.problem == render.resources.problem else render.problem
    return replace(render, resources=resources, problem=resources.problem or own_problem)


def _item(key: Key, manifest: Object, ignored_fields: Sequence[str], render: Render) -> Item:
    metadata = {name: value for name, value in manifest["metadata"].items() if name != "namespace"}
    manifest = {**manifest, "metadata": metadata | ({"namespace": key.namespace} if key.namespace else {})}
    try:
        form = normalize(manifest)
    except InvalidInput as error:
        problem = (
            f"its manifest in the release cannot be read: {error}. Correct the chart, or ignore the object."
        )
        return Item(key, manifest["apiVersion"], Rank.of(key, 0), b"[{},{}]", problem=problem)
    written = annotations_of(form)
    annotations = {name: value for name, value in written.items() if name not in _NOT_FOLLOWED}
    if written.get(names.UPDATE) == UpdatePolicy.CREATE_ONLY:
        annotations[names.UPDATE] = UpdatePolicy.CREATE_ONLY.value
    if ignored_fields:
        annotations[names.IGNORE] = "\n".join([written.get(names.IGNORE, ""), *ignored_fields])
    form = with_value(form, ("metadata", "annotations"), annotations)
    return replace(item_of(key, manifest, form, render.owner.namespace), uses=(), keep=True, confirm=False)
