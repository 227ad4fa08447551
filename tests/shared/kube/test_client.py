import pytest

from tests.support import build
from trimtab.errors import InvalidInput
from trimtab.kube import CONFIG_MAPS, DEPLOYMENTS, ApiError, Resource


def refusal(loop, request):
    with pytest.raises(ApiError) as caught:
        loop.run(request)
    return caught.value


def test_writes_carry_the_field_manager_and_reach_the_server(loop, client, admin):
    made = loop.run(client.create(CONFIG_MAPS, build.config_map(namespace=admin.namespace)))
    loop.run(client.update(CONFIG_MAPS, made | {"data": {"put": "1"}}))
    loop.run(client.patch(CONFIG_MAPS, admin.namespace, "config", {"data": {"merged": "2"}}))
    added = [{"op": "add", "path": "/data/added", "value": "3"}]
    loop.run(client.writing_as("other").patch(CONFIG_MAPS, admin.namespace, "config", added))

    stored = admin.get(made)
    assert stored["data"] == {"put": "1", "merged": "2", "added": "3"}
    assert {entry["manager"] for entry in stored["metadata"]["managedFields"]} == {"trimtab", "other"}


def test_a_dry_run_stores_nothing(loop, client, admin):
    made = admin.create(build.config_map())
    loop.run(client.create(CONFIG_MAPS, build.config_map("new", namespace=admin.namespace), dry_run=True))
    answer = loop.run(client.update(CONFIG_MAPS, made | {"data": {"a": "b"}}, dry_run=True))
    assert answer["data"] == {"a": "b"}
    assert admin.get("ConfigMap", "new") is None
    assert admin.get(made) == made


def test_a_misspelt_field_is_refused(loop, client, admin):
    body = build.config_map(namespace=admin.namespace) | {"dta": {}}
    error = refusal(loop, client.create(CONFIG_MAPS, body))
    assert (error.status, error.transient) == (400, False)
    assert "dta" in error.message


def test_an_error_as_text_holds_no_value_that_the_server_echoes(loop, client, admin):
    body = build.deployment(namespace=admin.namespace, pod={"hostname": "MARKER_VALUE"})
    error = refusal(loop, client.create(DEPLOYMENTS, body))
    assert "MARKER_VALUE" in error.message
    assert [cause["field"] for cause in error.causes] == ["spec.template.spec.hostname"]
    assert str(error) == "create Deployment/web: 422 Invalid"
    assert "MARKER_VALUE" not in repr(error)


def test_a_delete_spares_an_object_that_has_changed_since(loop, client, admin):
    made = admin.create(build.config_map())
    edited = admin.patch(made, {"data": {"key": "edited"}})
    assert refusal(loop, client.delete(CONFIG_MAPS, made)).status == 409
    loop.run(client.delete(CONFIG_MAPS, edited))
    assert admin.get(made) is None


def test_only_the_objects_own_not_found_means_absent(loop, client, admin, proxy):
    assert loop.run(client.get(CONFIG_MAPS, admin.namespace, "absent")) is None
    unserved = Resource("nowhere.test", "v1", "Thing", "things", True)
    assert refusal(loop, client.get(unserved, admin.namespace, "absent")).status == 404
    for status in (403, 404, 500):
        proxy.refuse(status, times=1)
        assert refusal(loop, client.get(CONFIG_MAPS, admin.namespace, "absent")).status == status


@pytest.mark.parametrize("name", ["", ".", "..", "config/status", "a%2Fb"])
def test_a_name_that_would_be_another_path_is_never_sent(loop, client, proxy, name):
    assert refusal(loop, client.get(CONFIG_MAPS, "default", name)).status == 422
    assert refusal(loop, client.get(CONFIG_MAPS, name, "config")).status == 422
    assert proxy.requests == []


@pytest.mark.parametrize("name", ["reader?watch=true", "a#b", "two words", "system:größe"])
def test_an_odd_name_reaches_its_own_object(loop, client, admin, name):
    roles = loop.run(client.resource("rbac.authorization.k8s.io/v1", "Role"))
    loop.run(client.create(roles, {"metadata": {"namespace": admin.namespace, "name": name}}))
    assert loop.run(client.get(roles, admin.namespace, name))["metadata"]["name"] == name


@pytest.mark.parametrize("metadata_only", [False, True])
def test_a_long_list_comes_whole_and_typed(loop, client, admin, proxy, metadata_only):
    for number in range(105):
        admin.create(build.config_map(f"c{number}", labels={"chosen": "yes"}))
    listing = client.list(
        CONFIG_MAPS, admin.namespace, selector="chosen in (yes)", metadata_only=metadata_only
    )
    items = loop.collect(listing)
    assert len({item["metadata"]["name"] for item in items}) == 105
    assert {(it["apiVersion"], it["kind"], "data" in it) for it in items} == {
        ("v1", "ConfigMap", not metadata_only)
    }
    assert len(proxy.requests) == 2


def test_impersonation_stays_with_the_client_that_asked_for_it(loop, client, admin):
    body = build.config_map(namespace=admin.namespace)
    assert refusal(loop, client.acting_as("nobody").create(CONFIG_MAPS, body)).status == 403
    assert loop.run(client.create(CONFIG_MAPS, body))["metadata"]["uid"]


@pytest.mark.parametrize("name", ["", " ", "two\nlines"])
def test_a_name_that_no_header_can_carry_is_not_impersonated(client, name):
    with pytest.raises(InvalidInput, match="Cannot act as"):
        client.acting_as(name)
