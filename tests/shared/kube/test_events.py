from tests.support import build, eventually
from trimtab.kube import Recorder


def test_an_event_shows_in_kubectl_describe(loop, client, admin):
    made = admin.create(build.config_map())
    recorder = Recorder(client, "trimtab-test")
    loop.start(recorder.run())
    loop.call(recorder.record, made, "Repaired", "Put data.key back.", warning=True)
    eventually(lambda: admin.events(reason="Repaired"))
    line = admin.kubectl("describe", "configmap", "config").stdout.splitlines()[-1]
    assert line.split()[:2] == ["Warning", "Repaired"]
    assert line.endswith("trimtab-test  Put data.key back.")


def test_each_event_arrives_once_through_errors_and_lost_answers(loop, client, admin, proxy):
    made = admin.create(build.config_map("n" * 253))
    proxy.refuse(503, times=1)
    proxy.drop(delivered=True, times=1)
    recorder = Recorder(client, "trimtab-test")
    for message in ("one", "two", "x" * 5000):
        recorder.record(made, "Created", message)
    loop.start(recorder.run())
    eventually(lambda: len(admin.events()) >= 3)
    assert [event["message"] for event in admin.events()] == ["one", "two", "x" * 1021 + "..."]


def test_flush_sends_what_waits_past_an_event_that_is_refused(loop, client, admin):
    recorder = Recorder(client, "trimtab-test")
    recorder.record(build.config_map(namespace="no-such-namespace"), "Created", "lost")
    recorder.record(admin.create(build.config_map()), "Created", "kept")
    loop.run(recorder.flush())
    assert [event["message"] for event in admin.events()] == ["kept"]


def test_events_still_arrive_while_the_program_stays_busy(loop, client, admin):
    made = admin.create(build.config_map())
    recorder = Recorder(client, "trimtab-test", is_busy=lambda: True)
    loop.start(recorder.run())
    for message in "abc":
        loop.call(recorder.record, made, "Created", message)
    eventually(lambda: [event["message"] for event in admin.events()] == list("abc"))
