import asyncio
import io
import json
import os
import sys
from itertools import count
from typing import NamedTuple

import pytest

from tests.support.background import hang_up
from trimtab.manifests import parse, to_yaml
from trimtab_cli.main import main


class Done(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def manifests(self):
        return parse(self.out)

    @property
    def outcomes(self):
        """Of `diff -o json`: what happens to each object that does not stay as it is."""
        return {
            f"{obj['kind']}/{obj['name']}": obj["action"] + " restarts" * obj["restartsPods"]
            for obj in self.json["objects"]
            if obj["action"] != "unchanged"
        }


def run_and_hang_up(work):
    """As the end of the command's own process would."""
    with asyncio.Runner() as runner:
        try:
            return runner.run(work)
        finally:
            runner.run(hang_up())


@pytest.fixture
def trimtab(capsys, monkeypatch, tmp_path):
    """Runs the command line in this process. An argument that is an object, or a list of them, becomes a file."""
    monkeypatch.setenv("KUBECONFIG", os.devnull)
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    monkeypatch.setattr(asyncio, "run", run_and_hang_up)
    numbers = count()

    def argument(value):
        if not isinstance(value, dict | list):
            return str(value)
        path = tmp_path / f"input-{next(numbers)}.yaml"
        path.write_text(to_yaml([value] if isinstance(value, dict) else value))
        return str(path)

    def run(*arguments, stdin="", code=0):
        capsys.readouterr()
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as end:
            patch.setattr(sys, "argv", ["trimtab", *map(argument, arguments)])
            patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
            main()
        done = Done(end.value.code, *capsys.readouterr())
        assert code in (None, done.code), f"exit code {done.code}\n{done.out}\n{done.err}"
        return done

    return run


@pytest.fixture
def online(trimtab, sandbox, namespace):
    """`trimtab`, as the sandbox's admin and in the test's namespace."""

    def run(*arguments, kubeconfig=sandbox.kubeconfig, **options):
        return trimtab("--kubeconfig", kubeconfig, "-n", namespace, *arguments, **options)

    return run
