"""The order in which fields are tried."""

from trimtab_cli.check.agenda import Agenda, Trial, rank_of, shown_by
from trimtab_cli.check.edits import Edit, Field


def trial(path, value="x", is_set=False):
    edit = Edit(Field(("spec", *path.split(".")), f"spec.{path}", {}), value)
    return Trial((), edit, rank_of(edit, is_first=True, is_set=is_set))


def agenda_of(*trials):
    agenda = Agenda()
    for each in trials:
        agenda.add(each)
    return agenda


def names(trials):
    return [each.edit.field.name.removeprefix("spec.") for each in trials]


def order(agenda):
    return [name for taken in iter(agenda.take_one, []) for name in names(taken)]


def test_what_is_handed_on_to_pods_goes_first_and_deep_fields_last():
    fields = (
        trial("a.b.c"),
        trial("groupRef"),
        trial("port"),
        trial("env"),
        trial("pod.tolerations"),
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
    agenda = agenda_of(trial("top"), trial("x.middle"), trial("x.y.deep"))
    agenda.narrow(agenda.take_batch(spare=1), "Deployment/a spec.deep 1 None", differs=True)
    assert order(agenda) == ["top", "x.y.deep", "x.middle"]


def test_the_fields_inside_a_suspect_are_put_off():
    agenda = agenda_of(trial("override.a"), trial("other.b"))
    agenda.put_off(("spec", "override"))
    assert order(agenda) == ["other.b", "override.a"]


def test_a_field_near_the_top_goes_before_any_number_of_deep_ones():
    deep = [trial(f"template.spec.volumes.v{number}.securityContext") for number in range(2000)]
    assert names(agenda_of(*deep, trial("replicas")).take_one()) == ["replicas"]


def test_a_batch_covers_only_the_fields_whose_own_value_shows():
    batch = [
        trial("a", "value-one"),
        trial("b", "value-one-more"),
        trial("c", True),
        trial("d", "absent-one"),
    ]
    assert names(shown_by(batch, '["value-one-more", true]')) == ["b"]


def test_a_field_that_names_another_object_spoils_no_batch():
    assert names(agenda_of(trial("a"), trial("tlsSecret"), trial("b")).take_batch(spare=0)) == ["a", "b"]


def test_a_field_that_was_never_edited_goes_before_those_of_a_good_batch():
    agenda = agenda_of(trial("a"), trial("b"), trial("tls.secretRef"))
    agenda.note_edited(agenda.take_batch(spare=0))
    assert order(agenda) == ["tls.secretRef", "a", "b"]
