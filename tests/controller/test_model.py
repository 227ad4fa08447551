"""The seeded model test: the real controller, at random, against a ledger of what was asked for.

`make model` runs 100,000 steps. A failure names its seed and shows the steps that led to it.
"""

import os
from collections import Counter
from dataclasses import replace

import pytest

from tests.controller.model import Model
from trimtab.child.decisions import Create
from trimtab.render.model import Render
from trimtab.render.revisions import Revision
from trimtab_controller import apply, claims, executor, plan, prune
from trimtab_controller.state import Result
from trimtab_controller.sync import Sync

SEED = int(os.environ.get("TRIMTAB_MODEL_SEED", "1"))
STEPS = int(os.environ.get("TRIMTAB_MODEL_STEPS", "2000"))
STEPS_A_SEED = 100


def run(seeds, **options):
    """Gives the counts of what happened."""
    seen = Counter()
    for seed in seeds:
        model = Model(seed, **options)
        try:
            for _ in range(STEPS_A_SEED):
                model.step()
        except Exception as error:
            error.add_note("\n".join([f"Seed {seed} ended with:", *model.log[-60:]]))
            raise
        seen += model.ledger.seen
    return seen


def test_the_controller_does_what_was_asked_and_nothing_else(record_property, caplog):
    caplog.set_level("ERROR")  # pytest keeps each warning, and with it the whole world of its seed
    seen = run(range(SEED, SEED + STEPS // STEPS_A_SEED))
    record_property("summary", f"model test, {STEPS} steps: {dict(sorted(seen.items()))}")
    assert seen.keys() >= {"crash", "foretold", "hook", "pruned", "recreated", "repair while held", "restart"}


# Faults that Trimtab once had. Each is put back, to show that the model test would find it.


def nothing_is_created_while_a_release_waits(patch):
    put_off = Sync._put_off

    def faulty(sync, child, write):
        if isinstance(write, Create) and sync.step.target is None:
            return Result(sync.entry)
        return put_off(sync, child, write)

    patch.setattr(Sync, "_put_off", faulty)


def a_paused_child_is_not_tried(patch):
    def faulty(state, now):
        return [key for key in plan.to_try(state, now) if key not in state.render.paused(now)]

    patch.setattr(executor, "to_try", faulty)


def what_a_waiting_release_drops_is_not_kept_true(patch):
    let_go = plan._Planner.let_go
    patch.setattr(plan._Planner, "let_go", lambda *it, **held: let_go(*it, **held)._replace(meanwhile=None))


def a_dropped_job_forgets_that_it_has_finished(patch):
    def faulty(turn, resource, step):
        entry = replace(step.entry, last_sync=replace(step.entry.last_sync, finished=""))
        return apply.apply(turn, resource, step._replace(entry=entry))

    patch.setattr(prune, "apply", faulty)


def a_shared_object_is_given_up_before_its_drop_goes_on(patch):
    set_render = claims.Claims.set_render

    def faulty(index, name, render):
        if render:
            listed = {key: it for key, it in render.status.entries.items() if key in render.items}
            render = replace(render, status=replace(render.status, entries=listed))
        return set_render(index, name, render)

    patch.setattr(claims.Claims, "set_render", faulty)


def a_restart_waits_with_the_release(patch):
    patch.setattr(Revision, "in_force", lambda revision, key, render: revision.items.get(key))


def the_wrong_file_takes_the_prune_limit_away(patch):
    needed = Render.approval_needed

    def faulty(render, dropped, children):
        return needed(render, [replace(it, prune_limit=None) for it in dropped], children)

    patch.setattr(Render, "approval_needed", faulty)


def diff_promises_a_release_that_is_held(patch):
    patch.setattr(
        executor, "to_try", lambda state, now: [] if state.rehearsed == {} else plan.to_try(state, now)
    )


# Each with the moves that bring it out soonest, and the seed at which to start looking.
FAULTS = [
    (nothing_is_created_while_a_release_waits, [Model.delete_by_hand], 5),
    (a_paused_child_is_not_tried, [Model.change_a_paused_child, Model.resume], 0),
    (what_a_waiting_release_drops_is_not_kept_true, [Model.drop_children, Model.edit_by_hand], 0),
    (a_dropped_job_forgets_that_it_has_finished, [Model.expire_jobs, Model.drop_children], 11),
    (a_shared_object_is_given_up_before_its_drop_goes_on, [Model.drop_children, Model.change_settings], 0),
    (a_restart_waits_with_the_release, [Model.restart_pods], 7),
    (the_wrong_file_takes_the_prune_limit_away, [Model.drop_children, Model.change_settings], 11),
    (diff_promises_a_release_that_is_held, [Model.change_a_paused_child, Model.resume], 18),
]


@pytest.mark.parametrize(("fault", "favoured", "start"), FAULTS, ids=[it[0].__name__ for it in FAULTS])
def test_a_fault_that_is_put_back_is_found(fault, favoured, start):
    options = {"favoured": favoured, "roles": ("conf1", "web", "job")}
    with pytest.MonkeyPatch.context() as patch, pytest.raises(AssertionError):
        fault(patch)
        for seed in range(start, start + 100):
            run([seed], **options)
    run([seed], **options)  # without the fault, the same seed passes
