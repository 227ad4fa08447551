"""What the Dockerfile installs, started as a container would be. `make e2e` runs the whole image."""

import os
import shutil
import subprocess
import sys
from importlib.util import cache_from_source
from pathlib import Path

import pytest

from e2e.dockerfile import Copy, Run, parse
from e2e.image import copy_in
from tests.install.test_distribution import ROOT, run
from trimtab_cli.output import Failure
from trimtab_cli.sandbox.binaries import installed

pytestmark = pytest.mark.long

BUILD, FINAL = parse((ROOT / "deploy/Dockerfile").read_text())
USER = int(FINAL.user.partition(":")[0])


@pytest.fixture(scope="module")
def opt(tmp_path_factory):
    """The first stage's steps run in an empty folder, with another in the place of /opt."""
    opt, work, tools = map(tmp_path_factory.mktemp, ("opt", "src", "tools"))
    (tools / "strip").symlink_to(shutil.which("strip") or installed("binutils", ["binutils"]) / "strip")
    path = os.pathsep.join([str(Path(sys.executable).parent), str(tools), os.defpath])
    for step in BUILD.steps:
        match step:
            case Copy():
                copy_in([ROOT / source for source in step.sources], work / step.target)
            case Run():
                run(
                    "sh",
                    "-c",
                    step.script.replace("/opt/", f"{opt}/"),
                    cwd=work,
                    env=os.environ | {"PATH": path},
                )
    shutil.rmtree(work)
    return opt


@pytest.fixture
def container(opt):
    """Runs the entry point as the first process of a user who has no name and no home."""
    (entry_point,) = FINAL.entrypoint
    isolated = [shutil.which("unshare"), "--user", f"--map-user={USER}", "--pid", "--fork", "--kill-child"]

    def start(*args, **environment):
        command = [*isolated, opt / Path(entry_point).relative_to("/opt"), *args]
        environment["PYTHONDONTWRITEBYTECODE"] = "1"
        return subprocess.run(command, capture_output=True, text=True, cwd="/", env=environment, timeout=120)

    return start


def test_the_user_is_a_number_that_is_not_roots():
    assert USER > 0


def test_the_builder_is_sent_just_what_is_copied():
    let_in = {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    assert let_in == {source for step in BUILD.steps if isinstance(step, Copy) for source in step.sources}


@pytest.mark.parametrize("line", ["ENV A=b", "COPY --chown=1 a b", 'RUN ["true"]', "RUN --network=none true"])
def test_an_instruction_that_would_not_be_carried_out_is_refused(line):
    with pytest.raises(Failure, match="cannot be carried out"):
        parse(f"FROM python\n{line}")


def test_every_module_comes_with_its_bytecode(opt):
    modules = list(opt.rglob("*.py"))
    assert len(modules) > 100
    assert [module for module in modules if not Path(cache_from_source(module)).exists()] == []


def test_no_installer_or_tool_for_tests_is_installed(opt):
    packages = {folder.name for folder in opt.glob("trimtab/lib/*/site-packages/*")}
    assert "trimtab_webhook" in packages
    assert not packages & {"pip", "setuptools", "rattler", "pytest"}


def test_what_is_left_of_the_kubernetes_package_logs_in(opt, tmp_path):
    for name in ("token", "ca.crt"):
        (tmp_path / name).write_text(name)
    script = """
import pathlib, trimtab.kube.login.kubeconfig as it
it.SERVICE_ACCOUNT = pathlib.Path.cwd()
print(it.find(None, None).cluster.server)
"""
    pod = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": "6443"}
    assert run(opt / "trimtab/bin/python", "-c", script, cwd=tmp_path, env=pod) == "https://127.0.0.1:6443\n"


def test_trimtabs_layer_is_under_100_mb(opt):
    assert sum(file.lstat().st_size for file in opt.rglob("*")) < 100e6


def test_no_extension_keeps_its_debugging_symbols(opt):
    extensions = list(opt.rglob("*.cpython-*.so"))
    assert extensions
    assert [each.name for each in extensions if b"\0.debug_info\0" in each.read_bytes()] == []


def test_the_command_line_works_without_a_home(container):
    done = container("normalize", "-f", ROOT / "examples/shop")
    assert "cpu: 100m" in done.stdout, done.stderr


@pytest.mark.parametrize("program", ["webhook", "controller"])
def test_a_program_without_a_home_gets_as_far_as_logging_in(container, program):
    done = container(program, "--port=0")
    assert done.returncode == 2
    assert done.stderr.startswith("error: ") and "kubeconfig" in done.stderr, done.stderr


def test_the_sandbox_names_the_extra_that_it_lacks(container, tmp_path):
    done = container("sandbox", f"--dir={tmp_path / 'sandbox'}", HOME=str(tmp_path))
    assert done.returncode == 2
    assert "pip install '.[sandbox]'" in done.stderr


def test_a_sigterm_while_the_libraries_load_ends_the_first_process(container, tmp_path):
    (tmp_path / "typer.py").write_text(
        "import os; assert os.getpid() == 1; os.kill(os.getpid(), 15); exit('it was lost')"
    )
    done = container("webhook", PYTHONPATH=str(tmp_path))
    assert (done.returncode, done.stderr) == (128 + 15, "")
