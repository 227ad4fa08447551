import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import build
from trimtab.manifests import to_yaml

PROGRAMS = Path(sys.executable).parent
REPORT_IMPORTS = """
import atexit, sys
atexit.register(lambda: print(*{name.partition(".")[0] for name in sys.modules}, *sys.modules, file=sys.stderr))
from trimtab_cli.main import main
main()
"""


@pytest.fixture
def web(tmp_path):
    path = tmp_path / "web.yaml"
    path.write_text(to_yaml([build.deployment()]))
    return path


def imported_by(*arguments, code=0):
    done = subprocess.run([sys.executable, "-c", REPORT_IMPORTS, *arguments], capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    return set(done.stderr.split())


@pytest.mark.parametrize("command", ["normalize -f F", "wrap shop -f F", "review -f F", "-h"])
def test_offline_commands_load_neither_the_cluster_client_nor_the_web_server(web, command):
    modules = imported_by(*(web if word == "F" else word for word in command.split()))
    assert "typer" in modules
    assert not modules & {"trimtab.kube", "kubernetes", "aiohttp", "fastapi", "uvicorn"}


def test_an_offline_diff_loads_no_web_server(web):
    """It runs the controller's executor, which speaks in the client's types."""
    assert not imported_by("diff", "-f", web, "--against", web) & {"kubernetes", "fastapi", "aiohttp.web"}


@pytest.mark.parametrize("program", ["webhook", "controller"])
def test_the_programs_load_neither_rich_nor_other_commands(tmp_path, program):
    modules = imported_by(program, "--kubeconfig", tmp_path / "missing", code=2)
    assert "trimtab.kube" in modules
    assert not modules & {"rich", "trimtab_cli.sandbox", "trimtab_cli.diff"}


def test_a_folder_is_read_as_kubectl_reads_it(trimtab, tmp_path):
    (tmp_path / "app" / "inner").mkdir(parents=True)
    for name in ("b.yml", "a.json", "c.yaml", "notes.txt", "inner/d.yaml"):
        (tmp_path / "app" / name).write_text(json.dumps(build.config_map(Path(name).stem)))

    def names(*arguments, **options):
        return "".join(
            obj["metadata"]["name"] for obj in trimtab("normalize", *arguments, **options).manifests
        )

    assert names("-f", tmp_path / "app") == "abc"
    assert names("-Rf", tmp_path / "app") == "abcd"
    assert (
        names("-f", "-", "-f", tmp_path / "app/notes.txt", stdin=json.dumps(build.config_map("x")))
        == "xnotes"
    )


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("normalize -f absent.yaml", "error: absent.yaml: No such file or directory."),
        ("wrap shop -f -", "error: no manifests in standard input."),
        ("diff -f - --against -", "cannot both read standard input"),
        ("pause shop --for 2", "--for: '2' is not a duration"),
        ("pause shop --for 999999d", "more than ten years"),
        ("status -n a/b", "--namespace: 'a/b' is not a valid name"),
        ("-nMy_Shop normalize -f -", "--namespace: 'My_Shop' is not a valid name"),
        ("--namespace=a.b wrap shop -f -", "--namespace: 'a.b' is not a valid name"),
        ("status --watch --wait", "Choose one"),
        ("status --kubeconfig absent", "absent"),
    ],
)
def test_a_mistake_is_one_line_and_exit_code_2(trimtab, arguments, expected):
    done = trimtab(*arguments.split(), code=2)
    assert expected in done.err
    assert (done.out, done.err.count("\n")) == ("", 1)


@pytest.mark.parametrize("flag", [["-n", "shop"], ["-nshop"], ["--namespace=shop"], ["--namespace", "shop"]])
def test_the_namespace_may_come_before_the_command(trimtab, flag):
    (manifest,) = trimtab(*flag, "normalize", "-f", build.config_map()).manifests
    assert manifest["metadata"]["namespace"] == "shop"


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("Chart.yaml", "apiVersion: v2\nname: shop", "helm template DIR"),
        (
            "kustomization.yaml",
            "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization",
            "kustomize DIR",
        ),
    ],
)
def test_a_folder_that_must_be_built_first_is_refused_with_the_command_for_it(
    trimtab, tmp_path, name, text, expected
):
    (tmp_path / name).write_text(text)
    assert expected in trimtab("wrap", "shop", "-f", tmp_path, code=2).err


@pytest.mark.parametrize("kind", ["deployment", "DEPLOYMENT", "Deployment.", "\uff24eployment"])
def test_a_misspelt_built_in_kind_is_refused_and_another_groups_kind_is_not(trimtab, kind):
    misspelt = build.deployment() | {"kind": kind}
    assert "Write it as Deployment." in trimtab("wrap", "shop", "-f", misspelt, code=2).err
    custom = misspelt | {"apiVersion": "example.test/v1"}
    assert trimtab("normalize", "-f", custom).manifests[0]["kind"] == kind


def test_colour_appears_only_on_a_terminal_and_never_comes_from_the_input(tmp_path):
    old, new = tmp_path / "old.yaml", tmp_path / "new.yaml"
    old.write_text(to_yaml([build.config_map(data={"a": "plain", "b": "one\ntwo"})]))
    new.write_text(
        to_yaml([build.config_map(data={"a": "[blink]:smile:\x9b5m", "b": "one\n\x1b]0;title\x07"})])
    )
    command = [PROGRAMS / "kubectl-trimtab", "diff", "-f", new, "--against", old]
    environment = {"TERM": "xterm", "LANG": "C.UTF-8"}

    piped = subprocess.run(command, capture_output=True, text=True, env=environment).stdout
    screen, terminal = pty.openpty()
    subprocess.run(command, stdout=terminal, env=environment)
    shown = os.read(screen, 65536).decode()
    os.close(screen)
    os.close(terminal)

    assert "\x1b" not in piped
    assert "\x1b[32m" in shown
    for output in (piped, shown):
        assert r"[blink]:smile:\x9b5m" in output
        assert r"+\x1b]0;title\x07" in output


def test_bash_completes_commands_and_flags():
    script = """
        source <(trimtab completion bash)
        COMP_WORDS=(trimtab re) COMP_CWORD=1; _trimtab_completion trimtab; echo "${COMPREPLY[@]}"
        COMP_WORDS=(trimtab diff --ag) COMP_CWORD=2; _trimtab_completion trimtab; echo "${COMPREPLY[@]}"
    """
    path = f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, env={"PATH": path})
    assert done.stdout.splitlines() == ["restart resume release review", "--against"]
