import pytest

from tests.support import build, consistently, eventually
from trimtab.kube import CONFIG_MAPS, SECRETS, Cache, Resource

LABELS = {"watched": "yes"}


def config(name, value="1"):
    return build.config_map(name, {"key": value}, labels=LABELS)


@pytest.fixture
def changes():
    """What the cache reported, as (name, value before, value after)."""
    return []


@pytest.fixture
def watch(loop, client, admin, proxy, changes):
    def on_change(old, new):
        values = (obj and obj.get("data", {}).get("key", "?") for obj in (old, new))
        changes.append(((old or new)["metadata"]["name"], *values))

    def start(resource=CONFIG_MAPS, **options):
        options = {"on_change": on_change, "watch_seconds": 600} | options
        cache = Cache(client, resource, namespace=admin.namespace, selector="watched", **options)
        loop.start(cache.run())
        eventually(lambda: cache.synced.is_set() and proxy.watching())
        return cache

    return start


def listings(proxy):
    return sum(not request.watch and "labelSelector" in request.path for request in proxy.requests)


def test_every_change_is_reported_with_what_was_before(watch, admin, changes):
    first = admin.create(config("first"))
    cache = watch()
    admin.patch(first, {"data": {"key": "2"}})
    second = admin.create(config("second"))
    admin.patch(second, {"metadata": {"labels": None}})
    admin.delete(first)
    eventually(lambda: len(changes) == 5)
    assert changes == [
        ("first", None, "1"),
        ("first", "1", "2"),
        ("second", None, "1"),
        ("second", "1", None),
        ("first", "2", None),
    ]
    assert len(cache) == 0


def test_a_reader_gets_its_own_copy_even_of_a_huge_object(watch, admin):
    cache = watch()
    admin.create(config("huge", "x" * 1_000_000))
    eventually(lambda: cache.get(admin.namespace, "huge"))["data"].clear()
    assert [len(obj["data"]["key"]) for obj in cache.values()] == [1_000_000]


def test_a_change_to_what_was_trimmed_away_is_not_reported(watch, admin, changes):
    made = admin.create(config("a"))
    watch(keep=lambda obj: {"metadata": {"name": obj["metadata"]["name"]}, "data": obj["data"]})
    admin.patch(made, {"metadata": {"annotations": {"other": "x"}}})
    admin.patch(made, {"data": {"key": "2"}})
    eventually(lambda: changes == [("a", None, "1"), ("a", "1", "2")])


def test_a_cache_of_metadata_holds_no_data(watch, loop, admin):
    admin.create(config("listed"))
    cache = watch(metadata_only=True)
    admin.create(config("watched"))
    loop.call(cache.put, admin.create(config("put")))
    eventually(lambda: len(cache) == 3)
    assert [(obj["kind"], "data" in obj) for obj in cache.values()] == [("ConfigMap", False)] * 3


def test_listing_again_after_an_expiry_reports_only_what_was_missed(watch, admin, proxy, changes):
    _, edited, deleted = (admin.create(config(name)) for name in ("same", "edited", "deleted"))
    watch()
    changes.clear()
    assert proxy.stall_watches() == 1
    admin.patch(edited, {"data": {"key": "2"}})
    admin.delete(deleted)
    admin.create(config("new"))
    assert changes == []
    assert proxy.expire_watches() == 1
    eventually(lambda: len(changes) >= 3)
    assert sorted(changes) == [("deleted", "1", None), ("edited", "1", "2"), ("new", None, "1")]


def test_a_watch_that_silently_stalls_is_replaced(watch, admin, proxy, changes):
    watch(watch_seconds=2)
    eventually(proxy.stall_watches)
    admin.create(config("late"))
    eventually(lambda: changes == [("late", None, "1")])


def test_a_watch_that_ends_resumes_without_a_listing(watch, admin, proxy, changes):
    watch(watch_seconds=1)
    eventually(lambda: sum(request.watch for request in proxy.requests) >= 2)
    admin.create(config("late"))
    eventually(lambda: changes == [("late", None, "1")])
    assert listings(proxy) == 1


def test_a_watch_that_is_cut_before_its_time_resumes_without_a_listing(watch, admin, proxy, changes):
    watch()
    assert proxy.cut_watches() == 1
    admin.create(config("late"))
    eventually(lambda: changes == [("late", None, "1")])
    assert listings(proxy) == 1


def test_a_failing_listing_is_shown_and_deletes_nothing(watch, admin, proxy):
    admin.create(config("kept"))
    cache = watch()
    proxy.refuse(500)
    proxy.expire_watches()
    assert eventually(lambda: cache.error).status == 500
    assert len(cache) == 1
    proxy.heal()
    eventually(lambda: cache.error is None)


def test_a_put_is_seen_at_once_and_its_echo_is_not_reported(watch, loop, admin, proxy, changes):
    cache = watch()
    proxy.stall_watches()
    made = admin.create(config("a"))
    admin.delete(made)
    again = admin.create(config("a", "2"))
    loop.call(cache.put, again)
    loop.call(cache.put, made)
    assert cache.get(admin.namespace, "a") == again

    proxy.cut_watches()
    admin.create(config("last"))
    eventually(lambda: ("last", None, "1") in changes)
    assert changes == [("a", None, "2"), ("last", None, "1")]
    assert len(cache) == 2


def test_a_late_put_does_not_bring_a_deleted_object_back(watch, loop, admin, changes):
    cache = watch()
    made = admin.create(config("a"))
    admin.delete(made)
    eventually(lambda: len(changes) == 2)
    loop.call(cache.put, made)
    assert len(cache) == 0


def test_a_failing_handler_does_not_stop_the_cache(watch, admin):
    cache = watch(on_change=lambda old, new: 1 / 0)
    admin.create(config("a"))
    admin.create(config("b"))
    eventually(lambda: len(cache) == 2)


def test_a_kind_that_is_removed_and_defined_again_is_followed(watch, admin):
    definition = admin.define(build.crd("Lamp", "cache.test"))
    admin.create(build.manifest("cache.test/v1", "Lamp", "old", labels=LABELS))
    cache = watch(Resource("cache.test", "v1", "Lamp", "lamps", True))
    admin.delete(definition)
    eventually(lambda: cache.error and cache.error.status == 404 and not admin.get(definition))
    admin.define(build.crd("Lamp", "cache.test"))
    admin.create(build.manifest("cache.test/v1", "Lamp", "new", labels=LABELS))
    eventually(lambda: [lamp["metadata"]["name"] for lamp in cache.values()] == ["new"] and not cache.error)


def test_a_throttled_watch_waits_as_long_as_it_is_told(watch, proxy):
    watch()
    fault = proxy.refuse(429, retry_after=30)
    proxy.cut_watches()
    eventually(lambda: fault.hits)
    consistently(lambda: fault.hits == 1)


@pytest.fixture
def rewind(loop, admin, proxy):
    """Leaves a cache as it would be if the server had gone on, and then come back. `test_restore` has a real one."""

    def rewind(cache, *, is_overtaken=False):
        restored = admin.get("ConfigMap", "a")
        proxy.stall_watches()
        future = {"resourceVersion": str(10**12)}
        for name in ("a", "never backed up"):
            metadata = restored["metadata"] | future | {"name": name}
            loop.call(cache.put, config(name, "lost") | {"metadata": metadata})
        if not is_overtaken:
            cache._position = future["resourceVersion"]
        assert cache.get(admin.namespace, "a")["data"] == {"key": "lost"}
        return restored

    admin.create(config("a", "from the backup"))
    return rewind


@pytest.mark.parametrize("ending", ["expire_watches", "cut_watches"])
def test_a_restored_etcd_replaces_what_seems_newer(watch, proxy, rewind, ending):
    cache = watch()
    restored = rewind(cache)
    getattr(proxy, ending)()
    eventually(lambda: list(cache.values()) == [restored])


def test_a_restore_is_made_good_even_if_versions_have_caught_up(watch, proxy, rewind):
    cache = watch()
    restored = rewind(cache, is_overtaken=True)
    outage = proxy.drop()
    proxy.cut_watches()
    eventually(lambda: cache.error)
    outage.heal()
    eventually(lambda: list(cache.values()) == [restored])


def test_a_restore_that_one_cache_notices_is_made_good_in_all(watch, loop, client, admin, rewind, proxy):
    unaware = Cache(client, SECRETS, namespace=admin.namespace, watch_seconds=1)
    cache = watch()
    rewind(cache)
    loop.start(unaware.run())
    eventually(unaware.synced.is_set)
    loop.call(
        unaware.put,
        build.manifest("v1", "Secret", "lost") | {"metadata": cache.get(admin.namespace, "a")["metadata"]},
    )
    assert len(unaware) == 1
    proxy.cut_watches("configmaps")
    eventually(lambda: len(unaware) == 0)
