"""The order in which fields are tried."""

from trimtab_cli.check.agenda import Agenda, Trial, rank_of
from trimtab_cli.check.edits import Edit, Field


def trial(path, value="x", distance=0):
    edit = Edit(Field(tuple(path.split(".")), path, {}), value)
    return Trial((), edit, rank_of(edit, distance, is_first=True))


def agenda_of(*trials):
    agenda = Agenda()
    for each in trials:
        agenda.add(each)
    return agenda


def names(trials):
    return [each.edit.field.name for each in trials]


def order(agenda):
    return [name for taken in iter(agenda.take_one, []) for name in names(taken)]


def test_what_is_handed_on_to_pods_goes_first_and_deep_fields_last():
    fields = (
        trial("a.b.c", distance=2),
        trial("groupRef"),
        trial("port"),
        trial("env"),
        trial("pod.tolerations", distance=0.2),
    )
    assert order(agenda_of(*fields)) == ["pod.tolerations", "env", "port", "groupRef", "a.b.c"]


def test_a_batch_edits_no_field_twice_nor_one_inside_another():
    agenda = agenda_of(
        trial("mode", "a"), trial("mode", "b"), trial("tls"), trial("tls.port"), trial("db.port")
    )
    assert names(agenda.take_batch(spare=0)) == ["mode", "tls", "db.port"]


def test_a_batch_leaves_out_the_fields_whose_turn_is_near():
    assert names(agenda_of(*map(trial, "abcd")).take_batch(spare=2)) == ["c", "d"]


def test_a_refused_batch_is_tried_again_without_the_fields_that_the_refusal_names():
    agenda = agenda_of(trial("dnsPolicy"), trial("group", "group-one"), trial("b"), trial("c"))
    evidence = "spec.template.spec.dnsPolicy: Unsupported value. No such thing as 'group-one'"
    agenda.narrow(agenda.take_batch(spare=0), evidence, differs=False)
    assert names(agenda.take_batch(spare=0)) == ["b", "c"]


def test_a_batch_is_halved_when_nothing_is_named():
    agenda = agenda_of(*map(trial, "abcd"))
    agenda.narrow(agenda.take_batch(spare=0), "", differs=True)
    assert [names(agenda.take_batch(spare=0)) for _ in range(3)] == [["a", "b"], ["c", "d"], []]


def test_a_deep_suspect_moves_up_but_not_past_the_near_fields():
    agenda = agenda_of(trial("top"), trial("x.middle", distance=2), trial("x.y.deep", distance=5))
    agenda.narrow(agenda.take_batch(spare=1), "Deployment/a spec.deep 1 None", differs=True)
    assert order(agenda) == ["top", "x.y.deep", "x.middle"]


def test_the_fields_inside_a_suspect_are_put_off():
    agenda = agenda_of(trial("override.a"), trial("other", distance=1))
    agenda.put_off(("override",))
    assert order(agenda) == ["other", "override.a"]
