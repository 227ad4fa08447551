"""Config digests on workloads, with no cluster."""

from dataclasses import replace

import pytest

from tests.shared.admission.kit import KEY, OPTED_IN, USES_CONFIG, context, stamps, stored
from tests.support import build
from tests.support.config import freshness
from trimtab import names
from trimtab.admission import Context, admit_workload
from trimtab.admission.config_digest import Freshness, fingerprint
from trimtab.fields.objects import Key, annotations_of
from trimtab.normal import normalize

CONFIG = Key("", "ConfigMap", "shop", "config")


def holding(value, **options):
    return context(config=[build.config_map(data={"used": value})], **options)


def follower(**options):
    return stored(**{"annotations": OPTED_IN, "container": USES_CONFIG, **options})


def nudged(workload, known):
    return admit_workload(workload, workload, known, field_manager=names.RESTARTER).object


def state(workload, known):
    return freshness(workload, known.objects.get, known.key)


def _variable(kind):
    return {"env": [{"name": "X", "valueFrom": {kind: {"name": "config", "key": "used"}}}]}


_ITEMS = {"items": [{"key": "used", "path": "x"}]}


@pytest.mark.parametrize(
    ("make", "pod"),
    [
        (build.config_map, {"volumes": [{"name": "v", "configMap": {"name": "config", **_ITEMS}}]}),
        (build.secret, {"volumes": [{"name": "v", "secret": {"secretName": "config", **_ITEMS}}]}),
        (
            build.secret,
            {
                "volumes": [
                    {"name": "v", "projected": {"sources": [{"secret": {"name": "config", **_ITEMS}}]}}
                ]
            },
        ),
        (build.config_map, {"initContainers": [{"name": "i", "image": "i", **_variable("configMapKeyRef")}]}),
        (build.secret, {"initContainers": [{"name": "i", "image": "i", **_variable("secretKeyRef")}]}),
    ],
)
def test_only_the_keys_that_are_used_count(make, pod):
    def known(**data):
        return context(config=[make("config", data)])

    workload = admit_workload(stored(annotations=OPTED_IN, pod=pod), None, known(used="1", other="1")).object

    assert state(workload, known(used="1", other="2")) is Freshness.FRESH
    assert state(workload, known(used="2", other="1")) is Freshness.CHANGED


def test_admission_asks_for_config_only_when_it_can_matter():
    assert admit_workload(follower()).unread == {CONFIG}
    old = admit_workload(follower(), None, holding("1")).object

    unrelated = admit_workload(follower(labels={"a": "b"}), old, Context(key=KEY))
    assert (unrelated.unread, stamps(unrelated.object)) == (set(), stamps(old))
    assert admit_workload(follower(image="other:2"), old, Context(key=KEY)).unread == {CONFIG}


def test_only_a_change_after_opting_in_restarts():
    plain = follower(annotations=None)
    waiting = admit_workload(follower(), plain, holding("1")).object
    assert stamps(waiting) == {}
    assert state(waiting, holding("1")) is Freshness.FRESH

    restarted = nudged(waiting, holding("2"))
    assert list(stamps(restarted)) == [names.CONFIG_DIGEST]
    assert annotations_of(restarted) == OPTED_IN

    out = admit_workload(plain, restarted, holding("3")).object
    back = admit_workload(follower(), out, holding("3")).object
    assert stamps(nudged(back, holding("3"))) == stamps(out) == stamps(restarted)


def test_config_that_returns_to_what_an_outdated_stamp_names_still_restarts():
    first = admit_workload(follower(), None, holding("1")).object
    out = admit_workload(follower(annotations=None), first).object
    running_second = admit_workload(follower(), out, holding("2")).object

    restarted = nudged(running_second, holding("1"))

    assert stamps(restarted) != stamps(first)
    assert state(restarted, holding("1")) is Freshness.FRESH


def test_a_new_key_or_an_adoption_restarts_nothing():
    old = admit_workload(follower(), None, holding("1")).object
    rekeyed = holding("1", key=b"another")
    assert state(old, rekeyed) is Freshness.UNRECORDED
    assert stamps(nudged(old, rekeyed)) == stamps(old)
    assert state(nudged(old, rekeyed), rekeyed) is Freshness.FRESH

    child = admit_workload(
        follower(annotations=OPTED_IN | {names.RENDER: "shop/r"}), old, holding("1")
    ).object
    assert stamps(child) == stamps(old)
    assert names.EXTERNAL_CONFIG_DIGEST in stamps(nudged(child, holding("2")))


def test_missing_config_restarts_nothing_unless_it_is_optional():
    gone = context(objects={CONFIG: None})
    required = admit_workload(follower(), None, holding("1")).object
    assert nudged(required, gone) == required

    optional = follower(container={"envFrom": [{"configMapRef": {"name": "config", "optional": True}}]})
    assert state(admit_workload(optional, None, holding("1")).object, gone) is Freshness.CHANGED
    assert state(admit_workload(optional, None, gone).object, holding("1")) is Freshness.CHANGED


def test_config_that_arrives_after_its_workload_restarts_nothing():
    early = admit_workload(follower(), None, context(objects={CONFIG: None})).object
    assert stamps(nudged(early, holding("1"))) == {}


def test_a_digest_of_a_guess_says_nothing_about_a_secret_elsewhere():
    def digest(namespace, name="web", key=KEY):
        secret = build.secret("config", {"password": "hunter2"}, namespace=namespace)
        uses = {"envFrom": [{"secretRef": {"name": "config"}}]}
        workload = follower(namespace=namespace, name=name, container=uses)
        value = stamps(admit_workload(workload, None, context(config=[secret], key=key)).object)
        return value[names.CONFIG_DIGEST].partition("-")[2]

    assert len({digest("shop"), digest("mine"), digest("shop", "mine"), digest("shop", key=b"")}) == 4


def test_a_fingerprint_holds_no_value():
    secret = normalize(build.secret(data={"a": "hunter2"}, annotations={names.LAST_APPLIED: "hunter2"}))
    held = str(fingerprint(secret, KEY))
    assert "hunter2" not in held
    assert secret["data"]["a"] not in held


@pytest.mark.parametrize(("managers", "is_written"), [(["helm"], True), (["operator"], False), ([], False)])
def test_a_namespaces_opt_in_writes_only_where_the_writer_is_known_to_accept_it(managers, is_written):
    workload = follower(annotations={})
    workload["metadata"]["managedFields"] = [{"manager": it, "fieldsV1": {"f:spec": {}}} for it in managers]
    known = replace(holding("1"), namespaces={"shop": OPTED_IN})
    assert (admit_workload(workload, None, known).object != workload) is is_written
