"""The curl commands of docs/sandbox.md run, and print what the page says."""

import os
import re
import subprocess
import sys
from pathlib import Path

from trimtab_cli.sandbox.network import free_port

ROOT = Path(__file__).parents[2]


def test_each_command_prints_what_follows_it(tmp_path):
    section = (ROOT / "docs/sandbox.md").read_text().partition("## The webhook with curl")[2]
    blocks = re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL)
    commands, expected = [], {}
    for language, text in blocks:
        if language == "sh":
            commands.append(f"{{ {text}}} > {tmp_path / str(len(commands))}")
        else:
            expected[len(commands) - 1] = text
    # The page's loop would wait for ever on a webhook that failed to start.
    sleep = "sleep() { kill -0 $! || exit 1; command sleep 0.2; }"
    prelude = f"set -eo pipefail; trap 'kill $! 2>/dev/null || true' EXIT; {sleep}"
    script = "\n".join([prelude, *commands, "wait $!"]).replace("8099", str(free_port("127.0.0.1")))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    subprocess.run(
        ["bash", "-c", script],
        cwd=ROOT,
        env=os.environ | {"PATH": path, "no_proxy": "*"},
        timeout=300,
        check=True,
    )

    assert len(expected) == 3
    for number, text in expected.items():
        pattern = ".*".join(re.escape(part.strip("\n")) for part in text.split("..."))
        assert re.search(pattern, (tmp_path / str(number)).read_text(), re.DOTALL), commands[number]
