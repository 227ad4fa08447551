import pytest

from tests.support import build
from trimtab.errors import InvalidInput
from trimtab.normal import canonical, canonical_part, is_namespaced, normalize


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ([], "the manifest must be a map, not a list"),
        ({"kind": "Pod"}, "apiVersion must be a string that is not empty"),
        (
            build.deployment(spec={"replicas": "many"}),
            "spec.replicas must be a whole number, not a string; write it in digits, without quotes",
        ),
        (
            build.deployment(container={"env": [{"name": "PORT", "value": 80}]}),
            "spec.template.spec.containers[0].env[0].value must be a string, not a number; put it in quotes",
        ),
        (
            build.bare_pod(container={"resources": {"limits": {"memory": "1GB"}}}),
            "spec.containers[0].resources.limits.memory must be a quantity such as 500m or 1Gi",
        ),
        (
            build.manifest("v1", "Secret", "db", data={"tls.key": "not base64"}),
            'data["tls.key"] must be base64; encode it, with its padding',
        ),
        (
            build.manifest("example.test/v1", "Widget", "a", labels={"on": True}),
            "metadata.labels.on must be a string, not a boolean; put it in quotes",
        ),
    ],
)
def test_an_error_says_what_the_field_must_be(manifest, message):
    with pytest.raises(InvalidInput) as error:
        normalize(manifest)
    assert str(error.value) == message


def test_an_error_in_a_part_starts_with_where_the_part_is():
    with pytest.raises(InvalidInput, match=r"^spec\.pod\.tolerations must be a list, not a map$"):
        canonical_part("core.v1.PodSpec", {"tolerations": {}}, "spec.pod")


def test_unknown_fields_pass_through_untouched():
    future = {"empty": [], "zero": 0, "nothing": None, "cpu": 0.5}
    assert (
        normalize(build.bare_pod(container={"future": future}))["spec"]["containers"][0]["future"] == future
    )


@pytest.mark.parametrize("api_version", ["apps/v1", "apps/v1beta1", "example.test/v1"])
def test_what_the_server_writes_is_dropped(api_version):
    exported = build.manifest(api_version, "Deployment", "web", status={"replicas": 1})
    exported["metadata"] |= {"uid": "u", "resourceVersion": "7", "generation": 2, "managedFields": [{}]}
    form = normalize(exported)
    assert form["metadata"] == {"name": "web"}
    assert "status" not in form


def test_only_a_namespaced_kind_that_names_no_namespace_is_given_one():
    def namespace_of(manifest, *definitions):
        return canonical(manifest, namespace="shop", definitions=definitions)["metadata"].get("namespace")

    widget = build.manifest("example.test/v1", "Widget", "a")
    assert namespace_of(build.config_map()) == "shop"
    assert namespace_of(build.config_map(namespace="")) == "shop"
    assert namespace_of(build.config_map(namespace="other")) == "other"
    assert namespace_of(build.manifest("v1", "Namespace", "a", namespace="other")) is None
    assert namespace_of(widget) is None
    assert namespace_of(widget, build.crd()) == "shop"
    assert namespace_of(widget, build.crd(scope="Cluster")) is None
    assert is_namespaced("example.test", "Widget") is None
