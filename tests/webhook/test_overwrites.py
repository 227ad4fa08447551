"""When a writer that overwrites a template counts as insisting."""

import pytest

from tests.support import build
from trimtab.admission.context import PutBack
from trimtab_webhook.overwrites import OverwriteCounter, RecreateCounter

A_STAMP, SITE_DEFAULTS = PutBack({"stamp": None}, False), PutBack({}, True)


@pytest.mark.parametrize(
    ("kept", "gap", "is_stored", "insists_at"),
    [
        (A_STAMP, 0.01, False, 3),
        (A_STAMP, 1000, False, 3),
        (A_STAMP, 3600, False, None),
        (A_STAMP, 2, True, 3),
        (A_STAMP, 0.01, True, None),
        (SITE_DEFAULTS, 1, False, 8),
        (SITE_DEFAULTS, 15, False, None),
        (SITE_DEFAULTS, 2, True, None),
    ],
)
def test_a_writer_insists_when_it_comes_back(kept, gap, is_stored, insists_at):
    """`is_stored`: the workload has another version at each write, as in the retries of one overwrite."""
    counter = OverwriteCounter()

    def insists(number):
        workload = {"metadata": {"uid": "u", "resourceVersion": str(number if is_stored else 1)}}
        return counter.count(workload, workload, "same", kept, number * gap)

    assert next(filter(insists, range(1, 20)), None) == insists_at


def test_writes_that_have_a_purpose_of_their_own_insist_much_later():
    counter, old = OverwriteCounter(), {"metadata": {"uid": "u", "resourceVersion": "1"}}

    def insists(replicas):
        return counter.count(old | {"spec": {"replicas": replicas}}, old, "same", A_STAMP, replicas * 60)

    assert next(filter(insists, range(1, 20))) == 8


def test_one_overwrite_of_each_restart_is_not_insisting():
    counter, workload = OverwriteCounter(), {"metadata": {"uid": "u", "resourceVersion": "1"}}
    assert not any(counter.count(workload, workload, restart, A_STAMP, restart) for restart in range(10))


@pytest.mark.parametrize(
    ("deletions", "insists"),
    [(["a1"], False), (["a1", "a1"], False), (["a1", "b2", "c3"], False), (["a1", "b1"], True)],
)
def test_a_writer_insists_when_it_deletes_the_same_spec_twice(deletions, insists):
    """Each deletion is a UID and a number of replicas."""
    counter = RecreateCounter()
    for uid, replicas in deletions:
        deleted = build.deployment(spec={"replicas": int(replicas)})
        deleted["metadata"]["uid"] = uid
        counter.count(deleted, 0)
    assert (counter.insists(build.deployment(), 1), counter.insists(build.deployment(), 3600)) == (
        insists,
        False,
    )
