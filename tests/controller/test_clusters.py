"""The three forms of `Cluster` give the same answers. Each test runs on the real API server too."""

from types import SimpleNamespace

import pytest

from tests.controller.actions import reselected
from tests.support import build
from tests.support.background import Background
from trimtab import names
from trimtab.fields.managers import managers_of
from trimtab.fields.objects import is_terminating, key_of
from trimtab.kube import ApiError, is_newer
from trimtab_controller.cluster import as_refusal
from trimtab_controller.dry_run import DryRunCluster
from trimtab_controller.in_memory import InMemoryCluster
from trimtab_controller.live import LiveCluster

CONFIG = build.config_map(labels={"app": "shop"})
REAL = pytest.param("real", marks=pytest.mark.slow)
DRY_RUN = pytest.param("dry run", marks=pytest.mark.slow)
EVERY_FORM = (REAL, DRY_RUN, "in memory", "dry run in memory")

only_where_writes_are_stored = pytest.mark.parametrize("cluster", [REAL, "in memory"], indirect=True)
only_with_validation = pytest.mark.parametrize("cluster", [REAL, DRY_RUN], indirect=True)


class WithoutARender(LiveCluster):
    def __init__(self, client):
        render = SimpleNamespace(name="", owner=SimpleNamespace(uid=""))
        super().__init__(SimpleNamespace(client=client), SimpleNamespace(render=render))

    def check(self):
        pass

    async def _confirm(self):
        pass


class Blocking:
    """A cluster whose methods take manifests, and wait for the answer."""

    def __init__(self, loop, cluster, namespace, base=None):
        self._run, self._cluster, self._namespace = loop.run, cluster, namespace
        self.base = Blocking(loop, base, namespace) if base else self
        """What is written here exists for real, also under a dry run."""

    def resource(self, obj):
        return self._run(self._cluster.resource(obj["apiVersion"], obj["kind"]))

    def get(self, obj):
        return self._run(self._cluster.get(self.resource(obj), key_of(self._placed(obj))))

    def names(self, obj, selector):
        listed = self._run(self._cluster.list(self.resource(obj), self._namespace, selector=selector))
        return [it["metadata"]["name"] for it in listed]

    def create(self, obj, **options):
        return self._run(self._cluster.create(self.resource(obj), self._placed(obj), **options))

    def update(self, live, changes, **options):
        return self._run(self._cluster.update(self.resource(live), live | changes, live, **options))

    def delete(self, live):
        return self._run(self._cluster.delete(self.resource(live), live))

    def _placed(self, obj):
        return obj | {"metadata": obj["metadata"] | {"namespace": self._namespace}}


@pytest.fixture(scope="module")
def loop():
    with Background() as running:
        yield running


@pytest.fixture(scope="module")
def real(loop, control_plane):
    return WithoutARender(loop.connect(control_plane.kubeconfig))


@pytest.fixture
def cluster(request, loop):
    if "in memory" in request.param:
        base, namespace = InMemoryCluster(), "shop"
    else:
        base, namespace = map(request.getfixturevalue, ("real", "plain_namespace"))
    if "dry run" in request.param:
        return Blocking(loop, DryRunCluster(base, {}), namespace, base)
    return Blocking(loop, base, namespace)


in_every_form = pytest.mark.parametrize("cluster", EVERY_FORM, indirect=True)


def error_of(request, *arguments, **options):
    with pytest.raises(ApiError) as raised:
        request(*arguments, **options)
    return raised.value.status, raised.value.reason, raised.value.about


@in_every_form
def test_only_some_kinds_have_namespaces(cluster):
    assert [cluster.resource(it).namespaced for it in (CONFIG, build.crd())] == [True, False]


@in_every_form
def test_what_is_created_can_be_read(cluster):
    assert cluster.get(CONFIG) is None
    created = cluster.create(CONFIG)
    assert (cluster.get(CONFIG), created["data"]) == (created, CONFIG["data"])


@in_every_form
@pytest.mark.parametrize("dry_run", [False, True])
def test_a_new_object_has_a_uid(cluster, dry_run):
    assert cluster.create(CONFIG, dry_run=dry_run)["metadata"]["uid"]


@in_every_form
@pytest.mark.parametrize("dry_run", [False, True])
def test_a_name_is_taken_only_once(cluster, dry_run):
    cluster.create(CONFIG)
    assert error_of(cluster.create, CONFIG, dry_run=dry_run) == (409, "AlreadyExists", "config")


@only_with_validation
def test_an_invalid_object_is_refused_as_such_though_its_name_is_taken(cluster):
    cluster.create(build.service())
    invalid = build.service(spec={"ports": [{"port": 700000}]})
    assert error_of(cluster.create, invalid, dry_run=True) == (422, "Invalid", "web")


@in_every_form
def test_a_dry_run_stores_nothing(cluster):
    cluster.create(build.secret(), dry_run=True)
    live = cluster.base.create(CONFIG)
    assert cluster.update(live, {"data": {"key": "new"}}, dry_run=True)["data"] == {"key": "new"}
    assert (cluster.get(build.secret()), cluster.get(CONFIG)) == (None, live)


@in_every_form
@pytest.mark.parametrize("manifest", [build.deployment(), build.workload("StatefulSet"), build.secret()])
def test_an_object_is_stored_with_the_servers_defaults(cluster, manifest):
    stored = cluster.create(manifest)
    if manifest["kind"] == "Secret":
        assert (stored["type"], stored["data"], "stringData" in stored) == (
            "Opaque",
            {"key": "dmFsdWU="},
            False,
        )
    else:
        pod = build.template_of(stored)["spec"]
        assert (stored["spec"]["revisionHistoryLimit"], pod["dnsPolicy"]) == (10, "ClusterFirst")


@in_every_form
@pytest.mark.parametrize("is_older", [False, True])
def test_an_update_keeps_the_object(cluster, is_older):
    live = (cluster.base if is_older else cluster).create(CONFIG)
    cluster.update(live, {"data": {"key": "new"}})
    updated = cluster.get(CONFIG)
    assert (updated["data"], updated["metadata"]["uid"]) == ({"key": "new"}, live["metadata"]["uid"])


@only_where_writes_are_stored
def test_only_a_change_makes_a_new_version(cluster):
    live = cluster.create(CONFIG)
    answers = [cluster.update(live, changes) for changes in ({}, {"data": {"key": "new"}})]
    assert [is_newer(it, than=live) for it in answers] == [False, True]


@in_every_form
def test_an_update_of_an_earlier_version_conflicts(cluster):
    stale = cluster.base.create(CONFIG)
    cluster.base.update(stale, {"data": {"key": "new"}})
    assert error_of(cluster.update, stale, {"data": {}}) == (409, "Conflict", "config")


@only_where_writes_are_stored
def test_a_delete_of_an_earlier_version_conflicts(cluster):
    stale = cluster.create(CONFIG)
    cluster.update(stale, {"data": {"key": "new"}})
    assert error_of(cluster.delete, stale)[:2] == (409, "Conflict")


@in_every_form
def test_an_update_does_not_bring_an_object_back(cluster):
    cluster.base.delete(live := cluster.base.create(CONFIG))
    assert error_of(cluster.update, live, {"data": {}})[0] in (404, 409)


@in_every_form
def test_a_field_that_cannot_change_is_blamed(cluster):
    live = cluster.base.create(build.deployment())
    # The Deployment controller writes a new one several times, and the server checks for a conflict first.
    live["metadata"] = {key: it for key, it in live["metadata"].items() if key != "resourceVersion"}
    with pytest.raises(ApiError) as raised:
        cluster.update(live, {"spec": reselected()["spec"]})
    assert (raised.value.status, as_refusal(raised.value).fields) == (422, ["spec.selector"])


@in_every_form
def test_a_writer_takes_over_only_the_fields_that_it_changes(cluster):
    live = cluster.base.create(build.config_map(data={"a": "1", "b": "1"}))
    live = cluster.update(live, {"data": {"a": "1", "b": "2"}}, manager="other")
    assert [[*managers_of(live, ("data", it))] for it in "ab"] == [[names.FIELD_MANAGER], ["other"]]


@in_every_form
def test_a_deleted_object_is_gone(cluster):
    cluster.delete(cluster.base.create(CONFIG))
    assert (cluster.get(CONFIG), cluster.names(CONFIG, "app=shop")) == (None, [])


@in_every_form
def test_an_object_that_is_created_again_is_another(cluster):
    cluster.delete(first := cluster.base.create(CONFIG))
    assert cluster.create(CONFIG)["metadata"]["uid"] != first["metadata"]["uid"]


@only_where_writes_are_stored
def test_a_finalizer_holds_an_object_until_it_is_removed(cluster):
    held = CONFIG | {"metadata": CONFIG["metadata"] | {"finalizers": ["example.test/cleanup"]}}
    assert is_terminating(cluster.delete(cluster.create(held)))
    live = cluster.get(CONFIG)
    cluster.update(live, {"metadata": live["metadata"] | {"finalizers": []}})
    assert cluster.get(CONFIG) is None


@in_every_form
def test_a_list_goes_by_label(cluster):
    for manifest in (
        CONFIG,
        build.config_map("other", labels={"app": "other"}),
        build.secret(labels={"app": "shop"}),
    ):
        cluster.base.create(manifest)
    assert cluster.names(CONFIG, "app=shop") == ["config"]
