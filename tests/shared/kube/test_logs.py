import json
import subprocess
import sys

import pytest

from trimtab import logs
from trimtab.errors import InvalidInput

PROGRAM = r"""
import logging
from trimtab import logs
logs.configure("info")
logging.debug("hidden")
logging.info("two\nlines \x1b[31m", extra={"render": "shop", "level": "forged"})
try:
    1 / 0
except ZeroDivisionError:
    logging.exception("failed")
"""


def test_each_record_is_one_line_of_json_with_its_extra_fields():
    printed = subprocess.run(
        [sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True
    ).stderr
    first, second = map(json.loads, printed.splitlines())
    assert (first["level"], first["message"], first["render"]) == ("info", "two\nlines \x1b[31m", "shop")
    assert "ZeroDivisionError" in second["exception"]
    assert "\x1b" not in printed


def test_an_unknown_level_is_refused_with_the_known_ones():
    with pytest.raises(InvalidInput, match="debug, info, warning, error"):
        logs.configure("loud")


@pytest.mark.parametrize(("cause", "lines"), [("the handler is closed", 0), ("anything else", 1)])
def test_only_a_write_to_a_cut_connection_is_left_out_of_the_log(cause, lines):
    program = (
        "import logging; from trimtab import logs; logs.configure(); "
        f"logging.getLogger('asyncio').error('Fatal error on SSL protocol', exc_info=RuntimeError({cause!r}))"
    )
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert len(printed.stderr.splitlines()) == lines
