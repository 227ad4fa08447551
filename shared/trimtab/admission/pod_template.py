"""The one rule for when a pod template rolls, for a workload and for an item of a Render alike.

Pods are replaced when the template is edited, a restart is asked for, or config that they follow has changed.
They then get today's site defaults and config digest too. Otherwise the stored template is given back as it is.
"""

from typing import NamedTuple, Protocol

from trimtab.admission.config_digest import Digests, Freshness
from trimtab.fields.objects import Object
from trimtab.kinds.stamps import Stamps


class TemplateState(NamedTuple):
    """What the pods are running, or about to."""

    template: Object
    stamps: Stamps
    digests: Digests


class Proposal(Protocol):
    """What one write says about a template. Some answers cost a read, so each is asked for only when it counts."""

    def is_edited(self) -> bool:
        """Whether its author has changed the template, stamps and site defaults aside."""

    def stamps(self, *, rolls: bool) -> Stamps:
        """The stamps to end with. An old request for a restart comes along only with a rollout."""

    def freshness(self, stored: TemplateState) -> Freshness: ...

    def with_todays_defaults(self) -> Object: ...

    def digest(self, template: Object) -> str | None:
        """Of the config that this template follows."""


def settle(stored: TemplateState | None, proposal: Proposal) -> TemplateState:
    """What to store. The caller puts the stamps and the digests in their places."""
    stamps = proposal.stamps(rolls=False)
    if stored is None or stamps != stored.stamps or proposal.is_edited():
        replace = (stored.digests if stored else Digests()).rolling
    elif (freshness := proposal.freshness(stored)) is Freshness.CHANGED:
        replace = stored.digests.restarting
    elif freshness is Freshness.UNRECORDED:
        return stored._replace(digests=stored.digests.noting(proposal.digest(stored.template)))
    else:
        return stored
    template = proposal.with_todays_defaults()
    return TemplateState(template, proposal.stamps(rolls=True), replace(proposal.digest(template)))
