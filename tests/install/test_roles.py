"""Who may do what, by the real authorizer."""

import pytest

from tests.support import build, eventually
from tests.support.rights import may
from trimtab import names

WEBHOOK, CONTROLLER = (
    f"system:serviceaccount:{names.DEFAULT_NAMESPACE}:trimtab-{name}" for name in ("webhook", "controller")
)
READ, WRITE = {"get", "list", "watch"}, {"create", "update", "patch", "delete", "deletecollection"}
CONFIGURATIONS = "mutatingwebhookconfigurations.admissionregistration.k8s.io"


def verbs(api, user, resource, **where):
    return {verb for verb in READ | WRITE if may(api, user, verb, resource, **where)}


@pytest.mark.parametrize(("role", "on_renders"), [("admin", READ | WRITE), ("edit", READ), ("view", set())])
def test_each_built_in_role_has_its_rights_over_renders(api, role, on_renders):
    api.create(build.binding("person", role, user="person", namespace=api.namespace))
    eventually(lambda: may(api, "person", "get", "pods"))
    assert verbs(api, "person", "renders.trimtab.dev") == on_renders
    assert may(api, "person", "get", "secrets") == bool(on_renders)
    assert not verbs(api, "person", "renders.trimtab.dev/status")
    assert not verbs(api, "person", "workloaddefaults.trimtab.dev") & WRITE


@pytest.mark.parametrize(
    "resource", ["deployments.apps", "secrets", "pods", "rolebindings.rbac.authorization.k8s.io"]
)
def test_the_controller_itself_may_write_no_child(api, resource):
    assert verbs(api, CONTROLLER, resource) == READ


def test_the_controller_may_impersonate_no_person_and_no_group(api):
    assert may(api, CONTROLLER, "impersonate", "users", name=names.BUILT_IN_IDENTITY, namespace="")
    assert not may(api, CONTROLLER, "impersonate", "users", name="admin", namespace="")
    assert not may(api, CONTROLLER, "impersonate", "groups", name="system:masters", namespace="")


def test_the_webhook_may_not_impersonate_nor_change_renders_or_other_webhooks(api):
    assert not may(api, WEBHOOK, "impersonate", "serviceaccounts")
    assert verbs(api, WEBHOOK, "renders.trimtab.dev") == {"get", "list"}
    assert not verbs(api, WEBHOOK, "secrets") & WRITE
    assert not verbs(api, WEBHOOK, CONFIGURATIONS, name="other", namespace="")
    assert verbs(api, WEBHOOK, CONFIGURATIONS, name="trimtab", namespace="") == READ | {"update"}
