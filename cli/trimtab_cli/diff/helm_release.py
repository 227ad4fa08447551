"""The drift that following a Helm release would undo: the controller's executor, with dry runs."""

from dataclasses import replace
from datetime import UTC, datetime

from trimtab_cli.diff.children import require_answers
from trimtab_cli.diff.effects import Effect, effect_of
from trimtab_controller.claims import Claims
from trimtab_controller.cluster import Cluster
from trimtab_controller.executor import rehearse
from trimtab_controller.following.reading import Reading, take_in
from trimtab_controller.forecast import told_by
from trimtab_controller.state import RenderState
from trimtab_controller.turn import Setup


async def repairs_of(cluster: Cluster, reading: Reading, claims: Claims) -> list[Effect]:
    """As if the Render enforced now, whatever its mode and its pauses."""
    render = replace(reading.render, reports_only=False, suspended=False, pauses={})
    state = RenderState(render, render)
    state.begin_turn((), 0)
    state.results.clear()  # the digests in status were made with Trimtab's key
    take_in(state, reading)
    told = await told_by(rehearse(cluster, state, Setup(claims=claims), datetime.now(UTC)))
    require_answers(told)
    effects = (effect_of(key, told.accounts.get(key, ()), told.entries.get(key)) for key in render.items)
    # What is left to others is news only beside a repair. Most objects have some default that nobody holds.
    return [effect if effect.changes else replace(effect, kept=()) for effect in effects]
