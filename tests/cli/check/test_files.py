"""What a check takes from its files."""

import base64
from dataclasses import replace
from pathlib import Path

import pytest

from trimtab_cli import inputs
from trimtab_cli.check.files import Files, secret_values, sort_files
from trimtab_cli.check.snapshot import hiding

HERE = Path(__file__).parent
SECRET = {"apiVersion": "v1", "kind": "Secret"}


def test_samples_that_share_a_name_are_never_created_together():
    files = sort_files(inputs.read([str(HERE / "widgets.yaml"), str(HERE / "model.yaml")]))
    widget, model = files.samples
    namesake = replace(widget, manifest=widget.manifest | {"spec": {"image": "w"}})
    files = replace(files, samples=[widget, namesake, model])
    assert (files.companions(namesake), files.companions(model)) == ([model], [widget])


def test_a_sample_loses_the_nulls_that_no_edit_could_put_back():
    definition, model = inputs.read([str(HERE / "model.yaml")])
    model[0]["spec"] = {"free": {"empty": None, "list": [None]}}
    assert sort_files([definition, model]).samples[0].manifest["spec"] == {"free": {"list": [None]}}


@pytest.mark.parametrize(
    ("value", "shown"),
    [("hunter22\n", "hunter22"), ("first-line\nsecond-line", "second-line"), ('hun"ter22', r"hun\"ter22")],
    ids=["without its newline", "one of its lines", "in JSON"],
)
def test_a_given_secret_is_hidden_in_the_forms_that_it_takes(value, shown):
    files = Files([], [], [SECRET | {"stringData": {"a": value}}], [])
    assert hiding(shown, files.secret_values()) == "(hidden)"


def test_a_short_generated_value_is_hidden_only_if_it_is_a_credential():
    plain = {"username": b"postgres", "password": b"x7k2p9qw"}
    secret = SECRET | {"data": {key: base64.b64encode(value).decode() for key, value in plain.items()}}
    assert hiding("postgres:x7k2p9qw", secret_values(secret, is_generated=True)) == "postgres:(hidden)"
