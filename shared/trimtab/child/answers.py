"""Reading the API server's answer to a write, and what to remember of an object that is in sync."""

from collections.abc import Sequence
from itertools import islice

from trimtab.child import traces
from trimtab.child.drift import Comparison, compare
from trimtab.child.memory import Memory, admit, ending_of
from trimtab.child.model import Child
from trimtab.child.steps import Situation
from trimtab.child.traces import Kept
from trimtab.fields.objects import Object
from trimtab.fields.paths import Path, value_at
from trimtab.kinds.fields import REPLICAS
from trimtab.names import UpdatePolicy

_NOTHING_KNOWN = Situation()
_MOST_SHOWN = 5
_LONGEST_PATH = 120


def read_answer(
    child: Child, answer: Object, claimed: Sequence[Path] = (), kept: Sequence[Kept] = ()
) -> Comparison:
    """The answer, and what the server changed in the form, which was sent along with `kept`."""
    if child.policy.update is UpdatePolicy.CREATE_ONLY:
        return Comparison(answer, [])  # an update of it sends no form
    uid, others = answer["metadata"].get("uid", ""), traces.carried(child, kept)
    memory = Memory(uid, child.digest, stamps=Memory.of_stamps(child), others=others)
    return compare(child, answer, claimed, memory)._replace(body=answer)


def remember(child: Child, found: Comparison, situation: Situation = _NOTHING_KNOWN) -> Memory:
    """The memory of an object, `found.body`, that is in sync though it differs from its form."""
    live, admitted, kept = found
    earlier, outline = situation.memory, ""
    others = traces.others_of(child, live, kept)
    if others or child.is_custom or child.policy.ignored_managers:
        outline = (earlier.applied == child.digest and earlier.outline) or traces.outline_of(child)
    shown = islice((each for each in kept if each.is_news), _MOST_SHOWN)
    return Memory(
        uid=live["metadata"].get("uid", ""),
        applied=child.digest,
        admitted=admit(child, admitted),
        finished=ending_of(live),
        stamps=Memory.of_stamps(child),
        server=situation.server if any(change.before is None for change in admitted) else "",
        stopped=any(value_at(child.form, *path) == 0 for path in situation.claimed or [REPLICAS]),
        kept=[{"path": str(each)[:_LONGEST_PATH], "manager": each.manager} for each in shown] or (),
        others=others,
        outline=outline,
    )
