"""The pace of restarts, in simulated time."""

import itertools

from trimtab.fields.objects import Key
from trimtab_webhook.restarter.schedule import Action, Schedule

CONFIG = Key("", "ConfigMap", "shop", "config")


def workload(number=0):
    return Key("apps", "Deployment", "shop", f"web-{number}")


def restart_times(edits, workloads=1):
    """When restarts happen, if a ConfigMap that all the workloads use is edited at these seconds."""
    schedule, times = Schedule(), []
    for now in (tick / 4 for tick in range(4 * 200)):
        if now in edits:
            for number in range(workloads):
                schedule.want(workload(number), Action.RESTART, now, causes=[CONFIG])
        while pending := schedule.take(now):
            schedule.restarted(pending.workload, now)
            times.append(now)
    assert not schedule
    return times


def test_a_burst_of_edits_makes_one_restart_once_it_is_over():
    assert restart_times(edits=range(10)) == [14]


def test_config_that_never_rests_still_gets_its_restarts():
    assert restart_times(edits=range(70)) == [30, 61, 76]


def test_one_workload_is_not_restarted_again_before_its_cooldown_ends():
    assert restart_times(edits=[0, 6]) == [5, 20]


def test_after_a_burst_of_five_workloads_restart_two_a_second():
    assert restart_times(edits=[0], workloads=50) == [5] * 5 + [5 + turn / 2 for turn in range(1, 46)]


def test_an_edit_that_is_taken_back_restarts_nothing():
    schedule = Schedule()
    schedule.want(workload(), Action.RESTART, 0, causes=[CONFIG])
    schedule.drop(workload())
    assert schedule.take(100) is None


def test_recording_a_first_digest_waits_for_nothing_but_a_change_after_it_does():
    schedule = Schedule()
    schedule.want(workload(), Action.NOTE, 0)
    assert schedule.take(0).workload == workload()
    schedule.want(workload(), Action.RESTART, 100)
    assert schedule.take(100) is None


def test_a_workload_that_cannot_be_stamped_backs_off_alone():
    schedule, attempts = Schedule(), []
    for number in range(2):
        schedule.want(workload(number), Action.RESTART, 0)
    for now in range(1200):
        while pending := schedule.take(now):
            if pending.workload == workload(0):
                schedule.failed(pending, now)
                attempts.append(now)
            else:
                assert now == 5
                schedule.restarted(pending.workload, now)
    assert len(schedule) == 1
    assert [b - a for a, b in itertools.pairwise(attempts)] == [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]
