"""A manifest that no Render lists, compared as if one kept it."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from trimtab import names
from trimtab.child import marks
from trimtab.child.decisions import Blocked, Delete, Update
from trimtab.child.model import Child, child_of
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Key, Object, clone
from trimtab.fields.paths import Path
from trimtab.kinds.autoscaling import scaled_field
from trimtab.kube import Resource
from trimtab.normal import normalize
from trimtab.render.model import parse_render
from trimtab.render.status import Entry, Status
from trimtab_cli.diff.effects import Effect, effect_of
from trimtab_cli.diff.proposals import last_applied
from trimtab_controller import gate
from trimtab_controller.cluster import Cluster
from trimtab_controller.dry_run import DryRunCluster, Written
from trimtab_controller.plan import Apply
from trimtab_controller.state import ChildState, RenderState
from trimtab_controller.sync import Sync
from trimtab_controller.turn import Setup, Turn


async def effect_on(cluster: Cluster, written: Written, child: Child, claimed: Sequence[Path]) -> Effect:
    """`child` has an owner with no name. Its write goes into `written`, for the manifests that follow."""
    view = _AsIfManaged(cluster, written, child)
    resource = await view.resource(child.form["apiVersion"], child.key.kind)
    if live := await view.get(resource, child.key):
        references = live["metadata"].get("ownerReferences")
        child = replace(
            child, form={**child.form, "metadata": {**child.form["metadata"], "ownerReferences": references}}
        )
    if claimed:
        claimed = [scaled_field(await view.definition(resource), resource.api_version)]

    entry = Entry(resource.api_version, child.key)
    # A recreate first has its replica count stored in status. With one there already, it need not wait.
    status = Status(entries={child.key: replace(entry, replicas=0)})
    nobody = replace(parse_render({"metadata": {"namespace": child.owner.namespace}}), status=status)
    turn = _Ungated(view, RenderState(nobody, nobody, rehearsed=written), Setup(), datetime.now(UTC))
    result = await Sync(
        turn, resource, Apply(entry, None, None, True, claimed=claimed), child, ChildState()
    ).run()
    return effect_of(child.key, result.accounts, result.entry)


class _Ungated(Turn):
    """Whoever applies a plain manifest passes no gate."""

    async def objection(self, step: Update | Delete, live: Object, evidence: gate.Evidence) -> Blocked | None:
        return None


class _AsIfManaged(DryRunCluster):
    """The object is read with a Render's marks on it, so that ownership is no obstacle, and written without them.

    With marks on it, the webhook would take it for a child and leave out the site's defaults.
    """

    def __init__(self, base: Cluster, written: Written, child: Child) -> None:
        super().__init__(base, written)
        self._child = child

    def acting_as(self, username: str) -> "_AsIfManaged":
        return self

    async def get(self, resource: Resource, key: Key) -> Object | None:
        live = await super().get(resource, key)
        return live and marks.marked(live, self._last_applied(live))

    async def create(self, resource: Resource, body: Object, *, dry_run: bool = False) -> Object:
        return await super().create(resource, _unmarked(body), dry_run=dry_run)

    async def update(
        self,
        resource: Resource,
        body: Object,
        live: Object,
        *,
        manager: str = names.FIELD_MANAGER,
        dry_run: bool = False,
    ) -> Object:
        return await super().update(
            resource, _unmarked(body), _unmarked(live), manager=manager, dry_run=dry_run
        )

    def _last_applied(self, live: Object) -> Child:
        """Where kubectl recorded the last manifest, that tells a label that was removed from one that others added."""
        child = self._child
        try:
            previous = last_applied(live)
            applied = normalize(previous) if previous else child.form
            applied = {**applied, "metadata": {**applied["metadata"], "name": child.key.name}}
            return child_of(child.owner, applied, applied, namespaced=bool(child.key.namespace))
        except InvalidInput:
            return child


def _unmarked(body: Object) -> Object:
    body = clone(body)
    for name in (names.RENDER, names.APPLIED):
        body["metadata"].get("annotations", {}).pop(name, None)
    body["metadata"].get("labels", {}).pop(names.MANAGED, None)
    return body
