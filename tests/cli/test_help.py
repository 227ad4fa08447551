import pkgutil
import shlex

import pytest
from typer.main import get_command

from trimtab_cli import commands
from trimtab_cli.index import COMMANDS, SECTIONS
from trimtab_cli.main import build_app


def test_every_command_is_in_one_section():
    listed = [name for section in SECTIONS.values() for name in section]
    assert sorted(listed) == sorted(module.name for module in pkgutil.iter_modules(commands.__path__))


def test_help_shows_the_sections_in_order_with_plumbing_last(trimtab):
    shown = trimtab("--help").out
    places = [shown.index(f" {section} ") for section in SECTIONS]
    assert places == sorted(places)
    assert shown.index(" Plumbing ") == places[-1] < shown.index(" webhook ")


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_help_shows_examples_that_it_accepts(trimtab, name):
    examples = [line.partition("Example: ")[2].strip() for line in trimtab(name, "--help").out.splitlines()]
    examples = list(filter(None, examples))
    assert examples
    assert tuple(examples) == SECTIONS[COMMANDS[name]][name]

    command = get_command(build_app([name])).commands[name]
    for example in examples:
        words = shlex.split(example.partition(f"trimtab {name}")[2].partition("|")[0].partition(">")[0])
        assert f"trimtab {name}" in example
        command.make_context(name, words)  # raises for an unknown flag, a missing argument or a bad value
