"""docs/releases.md, run from top to bottom."""

import re
from pathlib import Path

from tests.support import eventually

ROOT = Path(__file__).parents[2]


def test_each_step_prints_what_is_quoted_after_it(api, shell, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    printed = ""
    for language, block in re.findall(
        r"```(\w+)\n(.*?)```", (ROOT / "docs/releases.md").read_text(), re.DOTALL
    ):
        if language == "sh":
            printed = shell(block).stdout
        else:
            assert block.strip() in printed
    eventually(lambda: not api.list("DaemonSet"))
