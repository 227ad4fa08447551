"""One review, from request to answer. Workloads fail open; Trimtab's own kinds fail closed."""

import logging
import time
import traceback
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Protocol

from trimtab import names
from trimtab.admission import Admitted, Context, admit_pod, admit_render, admit_workload, parse_defaults
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Key, Object, dig
from trimtab.render.storage import manifests_in
from trimtab_webhook import metrics
from trimtab_webhook.metrics import Outcome
from trimtab_webhook.patches import patch_between
from trimtab_webhook.reviews import Answer, Review, refusal

logger = logging.getLogger(__name__)


class Surroundings(Protocol):
    """Where admission learns what is not in the review."""

    @property
    def context(self) -> Context: ...

    def unready(self) -> str | None:
        """Why an answer given now could be wrong."""

    async def wait_until_ready(self) -> bool:
        """Gives up after a moment."""

    def definitions_for(self, manifests: object) -> list[Object]: ...

    async def read(self, keys: Collection[Key]) -> tuple[dict[Key, Object | None], bool]: ...

    async def learn_namespace(self, name: str) -> None:
        """Reads one that is too new for the context to have."""

    async def lets_pass(self, review: Review, admitted: Admitted) -> bool:
        """Whether the writer insists, and gets its own template."""

    async def note_deletion(self, review: Review) -> None:
        """Keeps a restart from being lost with a workload that is deleted and created again."""


@dataclass(frozen=True)
class NoCluster:
    context: Context

    def unready(self) -> str | None:
        return None

    async def wait_until_ready(self) -> bool:
        return True

    def definitions_for(self, manifests: object) -> list[Object]:
        return []

    async def read(self, keys: Collection[Key]) -> tuple[dict[Key, Object | None], bool]:
        return {}, True

    async def learn_namespace(self, name: str) -> None:
        pass

    async def lets_pass(self, review: Review, admitted: Admitted) -> bool:
        return False

    async def note_deletion(self, review: Review) -> None:
        pass


class _Unreadable(Exception):
    """A read failed, and a guess would be stored for good."""


async def answer(review: Review, surroundings: Surroundings) -> tuple[Answer, Admitted]:
    """The answer, and what will be stored. Never raises."""
    started = time.perf_counter()
    try:
        admitted = await _admit(review, surroundings)
        if admitted.put_back and await surroundings.lets_pass(review, admitted):
            admitted = await _admit(review._replace(field_manager=names.GIVE_WAY), surroundings)
        result = Answer(patch_between(review.new, admitted.object), admitted.warnings, admitted.steps)
        outcome = (
            Outcome.PATCHED if result.patch else Outcome.OBSERVED if admitted.withheld else Outcome.UNCHANGED
        )
        if admitted.kept_restart and not review.request.get("dryRun"):
            (metrics.RESTARTS_REVERTED if admitted.withheld else metrics.RESTARTS_KEPT).inc()
    except Exception as error:
        admitted = Admitted(review.new)
        result, outcome = _failure(review, error)
    kind = review.new.get("kind") or str(dig(review.request, "kind", "kind"))
    metrics.count_review(kind, review.operation, outcome, time.perf_counter() - started)
    return result, admitted


def _is_ours(obj: Object) -> bool:
    return obj.get("apiVersion") == names.API_VERSION


async def _admit(review: Review, surroundings: Surroundings) -> Admitted:
    new = review.new
    if review.operation == "DELETE":
        await surroundings.note_deletion(review)
    if _is_ours(new) and new["kind"] == names.WORKLOAD_DEFAULTS_KIND:
        parse_defaults(new)
    if not new or (_is_ours(new) and new["kind"] != names.RENDER_KIND):
        return Admitted(new)

    is_informed = not surroundings.unready() or await surroundings.wait_until_ready()
    context, namespace = surroundings.context, new["metadata"].get("namespace")
    if _is_ours(new):
        context = replace(context, definitions=surroundings.definitions_for(manifests_in(new)))
    elif is_informed and namespace and namespace not in context.namespaces:
        await surroundings.learn_namespace(namespace)

    asked: frozenset[Key] = frozenset()
    while is_informed:
        admitted = _run_pipeline(review, context)
        # What is read can bring site defaults, and those can use more config: hence a loop.
        if not (keys := admitted.unread - asked):
            return admitted
        asked |= keys
        objects, is_informed = await surroundings.read(keys)
        if is_informed and not objects:
            return admitted
        context = replace(context, objects={**context.objects, **objects})

    if _is_ours(new):
        raise _Unreadable
    if surroundings.unready() or any(key.kind == "Namespace" for key in asked - context.objects.keys()):
        context = replace(context, defaults=None)
    admitted = _run_pipeline(review, context)
    warning = (
        "Trimtab could not read this workload's site defaults or config, and went on without; see its log"
    )
    return admitted._replace(warnings=[*admitted.warnings, warning])


def _run_pipeline(review: Review, context: Context) -> Admitted:
    if _is_ours(review.new):
        return admit_render(review.new, review.old, context)
    if (review.new["apiVersion"], review.new["kind"]) == ("v1", "Pod"):
        return Admitted(review.new) if review.old else admit_pod(review.new, context)
    return admit_workload(review.new, review.old, context, field_manager=review.field_manager)


def _failure(review: Review, error: Exception) -> tuple[Answer, Outcome]:
    if isinstance(error, _Unreadable):
        message = "Trimtab could not read what this Render depends on. Try again; its log has the cause."
        return refusal(503, "ServiceUnavailable", message), Outcome.ERROR
    if isinstance(error, InvalidInput):
        if _is_ours(review.new):
            return refusal(400, "BadRequest", str(error)), Outcome.REFUSED
        return Answer(warnings=[f"Trimtab let this write through unchanged: {error}"]), Outcome.ERROR

    # The type and the place only: the text of an exception can quote a value.
    about = {name: str(dig(review.new, "metadata", name))[:253] for name in ("namespace", "name")}
    logger.error(
        "admission failed with %s",
        type(error).__name__,
        extra={
            "kind": str(review.new.get("kind"))[:63],
            "object": f"{about['namespace']}/{about['name']}",
            "traceback": "".join(traceback.format_tb(error.__traceback__, limit=-12)),
        },
    )
    cause = f"an internal error ({type(error).__name__}); see the webhook's log"
    if _is_ours(review.new):
        return refusal(400, "BadRequest", f"Trimtab cannot admit this: {cause}"), Outcome.ERROR
    return Answer(warnings=[f"Trimtab let this write through unchanged after {cause}"]), Outcome.ERROR
