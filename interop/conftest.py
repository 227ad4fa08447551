"""The sandbox and the command line, as the tests have them."""

from tests.cli.conftest import online, trimtab
from tests.conftest import _restore_sandbox, api, namespace, pytest_runtest_makereport, sandbox

__all__ = [
    "_restore_sandbox",
    "api",
    "namespace",
    "online",
    "pytest_runtest_makereport",
    "sandbox",
    "trimtab",
]
