"""A Render's past releases, each kept as a RenderRevision that is read with the same rights as the Render."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from trimtab import names
from trimtab.fields.digests import digest
from trimtab.fields.objects import Object
from trimtab.fields.times import format_time
from trimtab.names import State
from trimtab.render import storage
from trimtab.render.model import Render

_LONGEST_MESSAGE = 300


class Release(NamedTuple):
    """One list of manifests, and how it ended. A restart or a pause makes no new one."""

    number: int
    digest: str
    outcome: str
    """`Ready` if it ever was. Otherwise the reason of the Ready condition when it was replaced."""
    message: str = ""
    time: str = ""
    revision: Object | None = None

    @property
    def was_ready(self) -> bool:
        return self.outcome == State.READY

    @classmethod
    def of(cls, revision: Object) -> "Release":
        spec = revision["spec"]
        return cls(
            spec["number"], spec["digest"], spec["outcome"], spec.get("message", ""), spec["time"], revision
        )


class Recording(NamedTuple):
    write: Object | None = None
    """To be updated if it has a resourceVersion, and else created."""
    delete: Sequence[Object] = ()


def selector_for(render: Render) -> str:
    return f"{names.REVISION_OF}={render.owner.uid}"


def releases_in(revisions: Sequence[Object]) -> list[Release]:
    """The oldest first."""
    return sorted(map(Release.of, revisions), key=lambda release: release.number)


def current(render: Render) -> Release:
    """The release that the Render holds now, by its status. It has no number until it is recorded."""
    outcome, message = render.outcome
    return Release(0, digest([item.manifest for item in render.items.values()]), outcome, message)


def is_replaced(before: Render, after: Render) -> bool:
    """Whether a release that the controller had seen has ended."""
    is_seen = before.status.observed_generation == before.version.generation and before.resources.admitted
    return is_seen and before.resources is not after.resources and before.manifests != after.manifests


def last_ready(releases: Sequence[Release], present: Release) -> Release | None:
    return next((it for it in reversed(releases) if it.was_ready and it.digest != present.digest), None)


def recording(render: Render, revisions: Sequence[Object], length: int, now: datetime) -> Recording:
    """One write that adds the Render's release. Once history is full, it overwrites the oldest."""
    if render.deleting:  # the garbage collector leaves them if the deletion orphans the children
        return Recording(delete=revisions)
    releases, release = releases_in(revisions), current(render)
    if releases and (last := releases[-1]).digest == release.digest:
        if last.was_ready or last.outcome == release.outcome:
            return Recording()
        number, oldest = last.number, [last]
    else:
        # A run of bad releases must not push out the one to go back to.
        good = None if release.was_ready else last_ready(releases, release)
        number, oldest = releases[-1].number + 1 if releases else 1, [it for it in releases if it is not good]
        oldest = oldest[: max(len(releases) + 1 - length, 0)]
        if len(releases) - len(oldest) >= length:
            return Recording()
    surplus = [it.revision for it in oldest if it.revision]
    metadata = surplus.pop()["metadata"] if surplus else _metadata(render, number)
    spec = {
        "render": render.owner.name,
        "number": number,
        "digest": release.digest,
        "outcome": str(release.outcome),
        "message": release.message[:_LONGEST_MESSAGE],
        "time": format_time(now),
        "settings": render.settings,
    }
    revision = {
        "apiVersion": names.API_VERSION,
        "kind": names.REVISION_KIND,
        "metadata": metadata,
        "spec": spec,
    }
    return Recording(storage.with_manifests(revision, render.manifests), surplus)


def _metadata(render: Render, number: int) -> Object:
    owner = render.owner
    reference = {
        "apiVersion": names.API_VERSION,
        "kind": names.RENDER_KIND,
        "name": owner.name,
        "uid": owner.uid,
    }
    return {
        "namespace": owner.namespace,
        "name": f"{owner.name[:200].rstrip('.-')}-{digest([owner.uid, number])[:10]}",
        "labels": {names.REVISION_OF: owner.uid},
        "ownerReferences": [reference],
    }
