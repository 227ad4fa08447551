import pytest

from tests.support import build
from trimtab.render.hooks import ARGO_HOOK, HELM_HOOK, is_never_run


@pytest.mark.parametrize(
    ("annotations", "never"),
    [
        ({}, False),
        ({HELM_HOOK: "test"}, True),
        ({HELM_HOOK: "test-success"}, True),
        ({HELM_HOOK: "Pre-Delete, post-delete"}, True),
        ({HELM_HOOK: "pre-rollback"}, True),
        ({HELM_HOOK: "pre-rollback, pre-upgrade"}, False),
        ({HELM_HOOK: "post-install"}, False),
        ({HELM_HOOK: "post-install", ARGO_HOOK: "Skip"}, False),
        ({ARGO_HOOK: "PostDelete"}, True),
        ({ARGO_HOOK: "SyncFail"}, True),
        ({ARGO_HOOK: "Skip"}, True),
        ({ARGO_HOOK: "PreSync"}, False),
    ],
)
def test_only_hooks_of_a_release_are_run(annotations, never):
    assert is_never_run(build.config_map(annotations=annotations)) is never
