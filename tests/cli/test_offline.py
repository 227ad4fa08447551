"""normalize, wrap and review."""

import pytest

from tests.support import build
from trimtab import names
from trimtab.manifests import to_yaml


def test_normalize_prints_the_stored_form_as_yaml_or_one_list(trimtab):
    manifests = [build.deployment(container={"resources": {"requests": {"cpu": 0.5}}}), build.service()]
    as_yaml = trimtab("normalize", "-f", manifests, "-n", "shop").manifests
    as_json = trimtab("normalize", "-f", manifests, "-n", "shop", "-o", "json").json

    assert as_json == {"apiVersion": "v1", "kind": "List", "items": as_yaml}
    assert as_yaml[0]["metadata"] == {"name": "web", "namespace": "shop"}
    assert build.template_of(as_yaml[0])["spec"]["containers"][0]["resources"] == {
        "requests": {"cpu": "500m"}
    }
    assert as_yaml[1]["spec"]["ports"] == [{"port": 80, "protocol": "TCP", "targetPort": 80}]


@pytest.mark.parametrize("command", [["normalize"], ["wrap", "shop"], ["diff", "--against", []]])
def test_a_field_of_the_wrong_type_is_named_with_its_place(trimtab, command):
    text = to_yaml([build.config_map(), build.deployment(spec={"replicas": "many"})])
    error = trimtab(*command, "-f", "-", stdin=text, code=2).err
    assert error.startswith("error: <stdin>:8")
    assert "spec.replicas" in error


def test_wrap_holds_only_the_manifests_as_written(trimtab):
    manifests = [build.deployment(), build.config_map()]
    done = trimtab("wrap", "shop", "-f", manifests)
    assert (done.manifests, done.err) == ([build.render("shop", manifests)], "")


def test_wrap_sets_the_fields_that_flags_ask_for(trimtab):
    flags = "-n prod --mode report --adopt --service-account deployer --restart-on-change -o json"
    flags += " --atomic --prune-limit 0"
    assert trimtab("wrap", "shop", "-f", build.service(), *flags.split()).json == build.render(
        "shop",
        [build.service()],
        namespace="prod",
        annotations={names.RESTART_ON_CHANGE: "true"},
        mode="Report",
        adopt=True,
        serviceAccountName="deployer",
        atomic=True,
        pruneLimit=0,
    )


def test_wrap_opts_out_of_atomic_releases(trimtab):
    assert (
        trimtab("wrap", "shop", "-f", build.service(), "--no-atomic").manifests[0]["spec"]["atomic"] is False
    )


@pytest.mark.parametrize(("second", "expected"), [("prod", "prod"), ("other", None), (None, None)])
def test_wrap_takes_a_namespace_only_from_manifests_that_all_name_it(trimtab, second, expected):
    manifests = [build.service(namespace="prod"), build.config_map(namespace=second), build.crd()]
    (render,) = trimtab("wrap", "shop", "-f", manifests).manifests
    assert render["metadata"].get("namespace") == expected


@pytest.mark.parametrize(
    ("name", "second", "expected"),
    [
        ("shop", build.config_map(), "<stdin>:8 (ConfigMap/config): is a duplicate of <stdin>:1."),
        ("shop", {"apiVersion": "v1", "kind": "Pod"}, "<stdin>:8: this Pod has no metadata.name"),
        ("shop", build.service(annotations={names.PRUNE: "no"}), "<stdin>:8 (Service/web): annotation"),
        ("My Shop", build.service(), "NAME: 'My Shop' is not a valid name"),
    ],
)
def test_wrap_refuses_what_admission_would(trimtab, name, second, expected):
    done = trimtab("wrap", name, "-f", "-", stdin=to_yaml([build.config_map(), second]), code=2)
    assert expected in done.err
    assert not done.out


@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        (build.crd(), "needs --service-account"),
        (build.config_map(data={"large": "x" * 300_000}), "--server-side"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrap_warns_of_what_would_surprise_later(trimtab, manifest, expected):
    done = trimtab("wrap", "shop", "-f", manifest)
    assert expected in done.err
    assert done.manifests == [build.render("shop", [manifest])]


def test_wrap_warns_of_manifests_in_several_namespaces_unless_an_account_is_named(trimtab):
    manifests = [build.service(namespace="a"), build.config_map(namespace="b")]
    assert "are in namespaces a, b" in trimtab("wrap", "shop", "-f", manifests).err
    assert trimtab("wrap", "shop", "-f", manifests, "--service-account", "deployer").err == ""


def test_wrap_refuses_to_put_a_render_inside_itself(trimtab):
    inner = build.render("shop", [build.config_map()], namespace="prod")
    assert "cannot hold itself" in trimtab("wrap", "shop", "-f", inner, code=2).err
    assert trimtab("wrap", "outer", "-f", inner).manifests[0]["spec"]["resources"] == [inner]
    assert trimtab("wrap", "shop", "-n", "hub", "-f", inner).manifests[0]["spec"]["resources"] == [inner]


def test_wrap_leaves_out_what_kubernetes_puts_in_a_namespace(trimtab):
    exported = [build.config_map("kube-root-ca.crt"), build.service("kubernetes"), build.service()]
    for manifest in exported:
        manifest["metadata"] |= {"namespace": "default", "uid": "1"}
    done = trimtab("wrap", "shop", "--adopt", "-f", exported)
    assert done.manifests[0]["spec"]["resources"] == [build.service(namespace="default")]
    assert done.err.count("which Kubernetes controls") == 2


def test_review_is_of_a_create_or_with_old_of_an_update(trimtab):
    new, old = build.deployment(image="app:2"), build.deployment()
    create = trimtab("review", "-f", new).json["request"]
    update = trimtab("review", "-f", new, "--old", old, "-n", "shop").json["request"]

    assert (create["operation"], create["namespace"], create["oldObject"]) == ("CREATE", "default", None)
    assert create["resource"] == {"group": "apps", "version": "v1", "resource": "deployments"}
    assert update["operation"] == "UPDATE"
    assert update["object"] == build.deployment(image="app:2", namespace="shop")
    assert update["oldObject"] == build.deployment(namespace="shop")


def test_review_refuses_anything_but_one_object(trimtab):
    assert "trimtab wrap" in trimtab("review", "-f", [build.deployment(), build.service()], code=2).err
    assert (
        "one object"
        in trimtab("review", "-f", build.deployment("a"), "--old", build.deployment("b"), code=2).err
    )
