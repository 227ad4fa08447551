"""Whether a child is refused only because an object that its Render has dropped is still there."""

from collections.abc import Mapping

from trimtab.child.drift import new_body
from trimtab.child.model import Child
from trimtab.child.refusals import Refusal
from trimtab.child.steps import DryRun, Trial
from trimtab.fields.objects import Object

_QUOTA = "exceeded quota"


def is_in_the_way(
    old: Object, new: Child, refusal: Refusal, answers: Mapping[Trial, Object | Refusal]
) -> bool | DryRun:
    """The new content must be acceptable in the old one's place, and a second of the old one must not be.

    The first rules out a child that is invalid in itself, and the second a rule that is only about its name.
    """
    if refusal.is_about_fields:
        return set(refusal.fields) <= set(new.kind.held(new.form, old))
    metadata = old["metadata"]
    in_its_place = _renamed(new_body(new), metadata, "")
    if _QUOTA in refusal.message:
        # An update is charged only for what it adds.
        if (answer := answers.get(Trial.UPDATE)) is None:
            in_its_place["metadata"]["resourceVersion"] = metadata["resourceVersion"]
            return DryRun(Trial.UPDATE, in_its_place)
        fits = not isinstance(answer, Refusal) or answer.is_about_fields
    else:
        if (answer := answers.get(Trial.REPLACEMENT)) is None:
            return DryRun(Trial.REPLACEMENT, in_its_place)
        fits = isinstance(answer, Refusal) and answer.reason == "AlreadyExists"
    if fits and Trial.TWIN not in answers:
        kept = {name: metadata[name] for name in ("labels", "annotations") if name in metadata}
        return DryRun(Trial.TWIN, _renamed({**old, "metadata": kept}, metadata, "-dry-run"))
    return fits and isinstance(answers[Trial.TWIN], Refusal)


def _renamed(obj: Object, like: Object, suffix: str) -> Object:
    name = like["name"][:40].rstrip(".-") + suffix if suffix else like["name"]
    return {**obj, "metadata": {**obj["metadata"], "name": name, "namespace": like.get("namespace")}}
