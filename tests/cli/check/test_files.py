"""What a check takes from its files."""

from dataclasses import replace
from pathlib import Path

from trimtab_cli import inputs
from trimtab_cli.check.files import sort_files

HERE = Path(__file__).parent


def test_samples_that_share_a_name_are_never_created_together():
    files = sort_files(inputs.read([str(HERE / "widgets.yaml"), str(HERE / "model.yaml")]))
    widget, model = files.samples
    namesake = replace(widget, manifest=widget.manifest | {"spec": {"image": "w"}})
    files = replace(files, samples=[widget, namesake, model])
    assert (files.companions(namesake), files.companions(model)) == ([model], [widget])
