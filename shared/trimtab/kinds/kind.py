"""What Trimtab can know about a kind. A kind that says nothing gets the answers that suit a custom one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, TypeAlias

from trimtab.fields.objects import Key, Object
from trimtab.names import State

Fields: TypeAlias = tuple[str, ...]
"""The way to a nested field, such as `("spec", "replicas")`."""


class Health(NamedTuple):
    """How an object itself is doing: `Ready`, `Progressing` or `Failed`."""

    state: State
    message: str = ""


class Stage(IntEnum):
    """The order of writing: what is used comes before what uses it. Pruning goes the other way."""

    DEFINITION = 0  # Namespaces, CRDs, classes, quotas
    IDENTITY = 1  # ServiceAccounts, roles
    BINDING = 2
    CONFIG = 3  # ConfigMaps, Secrets, volumes, claims
    SERVICE = 4
    WORKLOAD = 5
    OTHER = 6
    INTERCEPTOR = 7  # webhook configurations and APIServices, which break things until their backend runs


@dataclass(frozen=True, kw_only=True)
class Kind:
    group: str
    name: str
    stage: Stage = Stage.OTHER

    defaults: Callable[[Object], None] = lambda obj: None
    """Fills the API server's defaults into an object in canonical form, in place."""

    allocated: Callable[[Object, Object], None] = lambda body, live: None
    """Copies into `body`, in place, what the cluster allocated or filled in on `live` and `body` leaves open."""

    filled_in: Callable[[Object], Sequence[Fields]] = lambda live: ()
    """The fields of a live object that the cluster wrote, and that a manifest made from it should lack."""

    is_clusters_own: Callable[[Key], bool] = lambda key: False
    """Whether Kubernetes itself makes this object, though it has no owner."""

    unasked: Callable[[Object], Sequence[Fields]] = lambda manifest: ()
    """Fields that get a default, yet are left to others because the author's manifest omits them."""

    health: Callable[[Object], Health] | None = None
    """Reads a live object's status. None: by the conventions of kstatus."""

    template: Fields | None = None
    """Where its pod template is."""

    rolls: bool = False
    """A change of the pod template replaces its running pods."""

    restart_field: Fields = ()
    """A field that takes a time, and has the kind's own controller replace every pod that is older."""

    custom_plural: str = ""
    """Set for a workload that a CRD defines, to the name of its resource."""

    runs_once: bool = False
    """Its template is fixed at creation."""

    expires: Callable[[Object], bool] = lambda live: False
    """Whether it has finished and the cluster will remove it, after which it is done rather than missing."""

    immutable: Callable[[Object, Object], Sequence[Fields]] = lambda body, live: ()
    """Fields that an update of `live` to `body` may not change. A forecast: the server has the last word."""

    sticky: Sequence[Fields] = ()
    """Fields whose change the server can accept and then ignore."""

    precious: bool = False
    """Deleting it loses data: it is never recreated, and is pruned only on request."""

    recreate_hazard: Callable[[Object, Object], str | None] = lambda body, live: None
    """Why replacing `live` by `body` is unsafe in a way that no dry run shows, with the remedy."""

    held: Callable[[Object, Object], Sequence[str]] = lambda body, live: ()
    """Fields of `body`, spelt as the server's errors spell them, that ask for what `live` itself holds."""

    grants_access: bool = False
    """What is added to it lets someone in."""

    secret: bool = False
    """Its values are never shown, and digests over it are keyed."""

    claims: Callable[[Object], Sequence[tuple[Key, Fields]]] | None = None
    """Fields of other objects that an object of this kind takes over, as an autoscaler takes `replicas`."""
