"""The README's commands run, and its output is real. `.ci/run` itself calls `make demo` and `make test`."""

import re
from pathlib import Path

from examples.demo.scenes import SCENES
from examples.demo.stage import Stage, perform
from tests.support import entry, eventually

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text()


def block_after(words):
    return re.search(rf"{words}.*?```\w+\n(.*?)```", README, re.DOTALL)[1]


def test_ci_runs_the_first_commands():
    commands = [line.partition("#")[0].strip() for line in block_after("In a clone").splitlines()]
    assert commands == ["make demo", "make test"]
    assert all(f"\n{command}" in (ROOT / ".ci/run").read_text() for command in commands)


def test_the_demo_prints_what_is_quoted(sandbox, namespace, capsys):
    assert perform(Stage(sandbox.plane, sandbox.controller.program, namespace), SCENES) == 0
    printed = capsys.readouterr().out
    for paragraph in block_after("Part of what `make demo` prints").split("\n\n"):
        assert paragraph in printed


def test_the_commands_to_try_do_what_their_comments_say(api, shell):
    wrap, wait, edit, status, pause = block_after("## Try it").splitlines()
    assert "will revert" in shell("\n".join([wrap, wait, edit]), cwd=ROOT).stderr
    eventually(lambda: entry(api.get("Render", "shop"), "Deployment", "web")["lastRepair"])
    assert "image, changed by kubectl-set" in shell(status).stdout

    shell(f"{pause}\n{edit}")

    eventually(lambda: entry(api.get("Render", "shop"), "Deployment", "web")["state"] == "Drifted")
