import pytest
import yaml

from tests.install.helm import CHART
from tests.support import build, wait_state
from trimtab import names
from trimtab.fields.objects import annotations_of
from trimtab.kube.definitions import NEEDED_SCHEMA

SCHEMAS = {
    path.stem: yaml.safe_load(path.read_text())["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    for path in sorted((CHART / "crds").iterdir())
}


def fields(schema, path=""):
    for name, field in schema.get("items", schema).get("properties", {}).items():
        yield f"{path}.{name}", field
        yield from fields(field, f"{path}.{name}")


@pytest.mark.parametrize("plural", SCHEMAS)
def test_every_field_is_described(plural):
    # The API server describes `metadata` itself, and refuses a description of it.
    assert [path for path, field in fields(SCHEMAS[plural]) if not field.get("description")] == [".metadata"]


def test_the_schema_and_the_code_agree_on_modes_and_states():
    found = dict(fields(SCHEMAS["renders"]))
    assert found[".spec.mode"]["enum"] == list(names.Mode)
    assert found[".status.resources.state"]["enum"] == list(names.State)


def test_kubectl_explains_a_field(api):
    assert "The field manager" in api.kubectl("explain", "render.status.resources.lastRepair.drift").stdout


def test_kubectl_understands_a_renders_status(api):
    api.create(build.config_map("taken"))
    api.create(build.render("good", [build.config_map()]))
    wait_state(
        api, api.create(build.render("bad", [build.config_map("taken")])), "ConfigMap", "taken", "Blocked"
    )
    api.kubectl("wait", "--for=condition=Ready", "render/good", "--timeout=90s")

    header, bad, good = api.kubectl("get", "renders").stdout.splitlines()
    assert header.split() == ["NAME", "READY", "MODE", "PAUSED", "AGE", "MESSAGE"]
    assert good.split()[:3] == ["good", "True", "Enforce"]
    assert bad.split()[:2] == ["bad", "False"]
    assert "ConfigMap/taken" in bad


def test_the_schema_number_grows_with_the_fields():
    """If this fails, raise the number in the CRDs and in `NEEDED_SCHEMA`, and then here."""
    paths = sorted(path for plural, schema in SCHEMAS.items() for path, _ in fields(schema, plural))
    assert (NEEDED_SCHEMA, len(paths)) == (3, 137)
    for path in (CHART / "crds").iterdir():
        assert annotations_of(yaml.safe_load(path.read_text()))[names.SCHEMA] == str(NEEDED_SCHEMA)
